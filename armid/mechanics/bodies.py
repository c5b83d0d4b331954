"""Rigid bodies in space. Twists are ordered (v, ω) and wrenches (f, τ), both about the frame's origin; all is SI."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError

_ORTHOGONALITY_TOLERANCE = 1e-6  # on the entries of R Rᵀ, so that a rotation that was rounded still passes
_QUADRATURE_NODES = 3  # Gauss–Legendre is then exact to fifth degree, and a cone's integrands are at most of fourth
_DISC_INERTIA = np.diag([0.5, 0.25, 0.25])  # of a thin disc with unit mass and radius, whose axis is x


def _cross_matrix(vector: ArrayLike) -> Array:
    """Return the matrix M with M u = vector × u."""
    return np.cross(np.eye(3), np.asarray(vector, dtype=float))


def _point_inertia(offset: Array) -> Array:
    """Return |r|² 1 − r rᵀ, the inertia tensor (..., 3, 3) of a unit mass at each offset r (..., 3)."""
    distance_squared = np.square(offset).sum(axis=-1)
    outer_product = offset[..., :, None] * offset[..., None, :]
    return distance_squared[..., None, None] * np.eye(3) - outer_product


def _check_positive(**values: ArrayLike) -> None:
    for name, value in values.items():
        if not (np.isfinite(value) & (np.asarray(value) > 0)).all():
            raise ArmidError(f"{name} is {value!r}, but must be positive, in SI units.")


def _as_array(values: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    """Return `values` as floats of this shape, or raise an error that calls them `name`."""
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        raise ArmidError(f"{name} has shape {array.shape}, but must have {shape}.")
    return array


@dataclass(frozen=True, eq=False)
class RigidBody:
    """A rigid body in space. `first + second` joins two bodies into one.

    Args:
        mass: In kg.
        centre: The centre of mass in m, shape (3,).
        inertia: The inertia tensor about that centre in kg m², shape (3, 3).
    """

    mass: float
    centre: Array
    inertia: Array

    def __post_init__(self) -> None:
        _check_positive(mass=self.mass)
        # A frozen dataclass can convert its arguments only in this way.
        object.__setattr__(self, "centre", _as_array(self.centre, "centre", (3,)))
        object.__setattr__(self, "inertia", _as_array(self.inertia, "inertia", (3, 3)))

    @classmethod
    def particles(cls, masses: ArrayLike, positions: ArrayLike) -> "RigidBody":
        """Return a body of point masses.

        Args:
            masses: In kg: one for each particle, or one for all.
            positions: In m, shape (particles, 3).

        Returns:
            The `RigidBody`.
        """
        _check_positive(masses=masses)
        points = np.atleast_2d(np.asarray(positions, dtype=float))
        point_masses = np.broadcast_to(np.asarray(masses, dtype=float), len(points))
        total_mass = float(point_masses.sum())
        centre = point_masses @ points / total_mass
        inertia = np.tensordot(point_masses, _point_inertia(points - centre), 1)
        return cls(total_mass, centre, inertia)

    @classmethod
    def cuboid(cls, size: ArrayLike, density: float) -> "RigidBody":
        """Return a solid block, centred on the origin.

        Args:
            size: Its edges along x, y and z in m.
            density: In kg/m³.

        Returns:
            The `RigidBody`.
        """
        _check_positive(size=size, density=density)
        mass = density * float(np.prod(np.asarray(size)))
        edges_squared = np.square(size)
        moments = mass / 12 * (edges_squared.sum() - edges_squared)  # about x it is m (y² + z²) / 12, and so on
        return cls(mass, np.zeros(3), np.diag(moments))

    @classmethod
    def tapered_cylinder(cls, length: float, radii: tuple[float, float], density: float) -> "RigidBody":
        """Return a solid cone with its tip cut off, which runs from the origin along +x, as a limb's segment does.

        Args:
            length: In m.
            radii: In m: at the origin, and at the far end.
            density: In kg/m³.

        Returns:
            The `RigidBody`.
        """
        _check_positive(length=length, radii=radii, density=density)
        # The integral along the axis becomes a sum over thin discs at the quadrature's nodes.
        nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODES)
        share_of_length = (nodes + 1) / 2
        disc_radii = radii[0] + (radii[1] - radii[0]) * share_of_length
        disc_masses = density * np.pi * disc_radii**2 * length * weights / 2
        disc_centres = cls.particles(disc_masses, np.outer(length * share_of_length, [1, 0, 0]))
        inertia = disc_centres.inertia + (disc_masses @ disc_radii**2) * _DISC_INERTIA
        return cls(disc_centres.mass, disc_centres.centre, inertia)

    def inertia_about(self, point: ArrayLike) -> Array:
        """Return the inertia tensor about another point, by the parallel-axis theorem.

        Args:
            point: In m, shape (3,).

        Returns:
            The tensor in kg m², shape (3, 3).
        """
        return self.inertia + self.mass * _point_inertia(self.centre - np.asarray(point))

    def moved(self, rotation: ArrayLike | None = None, translation: ArrayLike = (0.0, 0.0, 0.0)) -> "RigidBody":
        """Return the body turned about the origin, and then shifted.

        Args:
            rotation: An orthogonal matrix, shape (3, 3), or None for no turn.
            translation: In m, shape (3,).

        Returns:
            A new `RigidBody`.
        """
        matrix = np.eye(3) if rotation is None else np.asarray(rotation, dtype=float)
        if matrix.shape != (3, 3) or not np.allclose(matrix @ matrix.T, np.eye(3), atol=_ORTHOGONALITY_TOLERANCE):
            raise ArmidError("rotation must be an orthogonal 3×3 matrix.")
        centre = matrix @ self.centre + np.asarray(translation)
        return RigidBody(self.mass, centre, matrix @ self.inertia @ matrix.T)

    def __add__(self, other: "RigidBody") -> "RigidBody":
        centres = RigidBody.particles([self.mass, other.mass], [self.centre, other.centre])
        return RigidBody(centres.mass, centres.centre, centres.inertia + self.inertia + other.inertia)

    @property
    def spatial_inertia(self) -> Array:
        """The matrix M, shape (6, 6), with momentum = M twist. Its blocks are in kg, kg m and kg m².

        The moved body has the matrix Adᵀ M Ad, where Ad takes its twists back to this body's.
        """
        first_moment = self.mass * _cross_matrix(self.centre)
        return np.block([[self.mass * np.eye(3), -first_moment], [first_moment, self.inertia_about((0, 0, 0))]])

    def momentum(self, twist: ArrayLike) -> Array:
        """Return the body's momentum in a given motion.

        Args:
            twist: (v, ω) in m/s and rad/s, shape (..., 6), where v is the velocity of the body's point at the origin.

        Returns:
            The linear momentum in kg m/s, then the angular momentum about the origin in kg m²/s, shape (..., 6).
        """
        return np.asarray(twist) @ self.spatial_inertia

    def kinetic_energy(self, twist: ArrayLike) -> Array:
        """Return the body's kinetic energy in a given motion.

        Args:
            twist: (v, ω) in m/s and rad/s, shape (..., 6), where v is the velocity of the body's point at the origin.

        Returns:
            The energy in J, shape (...).
        """
        return (self.momentum(twist) * np.asarray(twist)).sum(axis=-1) / 2


def wrench_in_frame(wrench: ArrayLike, rotation: ArrayLike, translation: ArrayLike) -> Array:
    """Carry a force and a torque from their own frame, such as a sensor's, into another: (R f, R τ + t × R f).

    Args:
        wrench: (f, τ) in N and N m, in its own frame and about that frame's origin, shape (..., 6).
        rotation: R, shape (3, 3), whose columns are the axes of the wrench's frame as seen in the other.
        translation: t, the origin of the wrench's frame in the other, in m, shape (3,).

    Returns:
        The wrench in the other frame and about its origin, shape (..., 6).
    """
    force, torque = np.split(np.asarray(wrench, dtype=float), 2, axis=-1)
    turned_force = force @ np.asarray(rotation).T
    turned_torque = torque @ np.asarray(rotation).T
    moment_of_force = np.cross(np.asarray(translation, dtype=float), turned_force)
    return np.concatenate([turned_force, turned_torque + moment_of_force], axis=-1)


def power(wrenches: ArrayLike, twist: ArrayLike) -> float:
    """Return the rate at which forces and torques do work on a moving body.

    Args:
        wrenches: One or more (f, τ) in N and N m about the origin, shape (..., 6).
        twist: The body's (v, ω) in m/s and rad/s in the same frame, shape (6,).

    Returns:
        The power of all the wrenches together, in W.
    """
    return float(np.sum(np.asarray(wrenches) @ np.asarray(twist)))


def arm_parameters(upper_arm: RigidBody, forearm: RigidBody, upper_arm_length: float) -> dict[str, float]:
    """Return the two-link arm's parameters, from its segments. Each lies along +x from its own joint, and turns about z.

    Args:
        upper_arm: A `RigidBody` with the shoulder at the origin.
        forearm: A `RigidBody` with the elbow at the origin, the hand included.
        upper_arm_length: From shoulder to elbow, in m.

    Returns:
        A dictionary of a1+a4, a2, a3, a1, a4 and a3_offaxis in kg m², and of g1 and g2 in kg m.
    """
    _check_positive(upper_arm_length=upper_arm_length)
    a1 = float(upper_arm.inertia_about((0, 0, 0))[2, 2])
    a2 = float(forearm.inertia_about((0, 0, 0))[2, 2])
    a4 = forearm.mass * upper_arm_length**2
    # The first moments of mass, along each segment's axis and across the forearm's.
    upper_moment = upper_arm.mass * float(upper_arm.centre[0])
    fore_moment_along, fore_moment_across = (forearm.mass * forearm.centre[:2]).tolist()
    return {
        "a1+a4": a1 + a4,
        "a2": a2,
        "a3": upper_arm_length * fore_moment_along,
        "a1": a1,
        "a4": a4,
        "a3_offaxis": upper_arm_length * fore_moment_across,
        "g1": upper_moment + forearm.mass * upper_arm_length,
        "g2": fore_moment_along,
    }

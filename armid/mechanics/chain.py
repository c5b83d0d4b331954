"""A planar chain of any number of links: D(q) q̈ + C(q, q̇) q̇ + g(q) + b q̇ = τ, in relative angles from +x."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.equations import newton_euler
from armid.settings import NonNegative, Settings, Within

_SWING_TOLERANCE = 1e-11  # relative and absolute; tight, so that `swing` can serve as a reference for other integrators


@dataclass(frozen=True, kw_only=True)
class Chain(Settings):
    """A planar chain of any number of links: D(q) q̈ + C(q, q̇) q̇ + g(q) + b q̇ = τ.

    The first angle counts from +x, and each other from the link before it. The methods take one state at a time.

    Args:
        lengths: Each link's length in m.
        masses: Each link's mass in kg.
        centres: How far along each link its centre of mass lies from its joint, in m.
        inertias: Each link's inertia about that centre in kg m².
        viscosity: b, each joint's damping in N m s/rad. None by default.
        gravity: In m/s², pulling along −y. It is 0 for a horizontal plane.
    """

    lengths: tuple[Annotated[float, Within(1e-3, 10, "m")], ...]
    masses: tuple[Annotated[float, Within(1e-4, 1e3, "kg")], ...]
    centres: tuple[Annotated[float, Within(-10, 10, "m")], ...]
    inertias: tuple[NonNegative, ...]
    viscosity: tuple[NonNegative, ...] = ()
    gravity: NonNegative = 0.0

    def _check(self) -> None:
        per_link = [self.masses, self.centres, self.inertias]
        if self.viscosity:
            per_link.append(self.viscosity)
        if not self.lengths or any(len(values) != len(self.lengths) for values in per_link):
            raise ArmidError("lengths, masses, centres, inertias and any viscosity must each have one entry per link.")

    def _per_joint(self, values: ArrayLike) -> Array:
        """Return `values` as floats of shape (links,), or raise an error."""
        array = np.atleast_1d(np.asarray(values, dtype=float))
        if array.shape != (len(self.lengths),):
            raise ArmidError(f"a state has shape {array.shape}, but the chain has {len(self.lengths)} links.")
        return array

    def _directions(self, q: ArrayLike) -> Array:
        """Return each link's unit vector as a complex number x + iy."""
        return np.exp(1j * np.cumsum(self._per_joint(q)))

    def _levers(self, q: ArrayLike) -> Array:
        """Return the vector from each joint to each link's centre of mass in m, as complex numbers [link, joint].

        It is 0 where the joint lies beyond the link. Times the imaginary unit, which turns it by 90°, a row is J_v: the
        Jacobian of that link's centre.
        """
        directions = self._directions(q)
        links = self.lengths * directions
        joints = np.cumsum(links) - links
        centres = joints + self.centres * directions
        return np.tril(centres[:, None] - joints)

    def inertia_matrix(self, q: ArrayLike) -> Array:
        """Return the inertia matrix D = Σ m J_vᵀ J_v + I J_ωᵀ J_ω, summed over the links.

        Args:
            q: Joint angles in rad, shape (links,).

        Returns:
            D in kg m², shape (links, links).
        """
        levers = self._levers(q)
        angular_jacobian = np.tri(len(self.lengths))  # J_ω: a link turns with its joint and all those before it
        translation = ((levers.conj().T * self.masses) @ levers).real
        rotation = (angular_jacobian.T * self.inertias) @ angular_jacobian
        return translation + rotation

    def coriolis_matrix(self, q: ArrayLike, velocity: ArrayLike) -> Array:
        """Return C, from the Christoffel symbols: C_kj = Σ_i ½ (∂D_kj/∂q_i + ∂D_ki/∂q_j − ∂D_ij/∂q_k) q̇_i.

        Args:
            q: Joint angles in rad, shape (links,).
            velocity: Joint velocities in rad/s, shape (links,).

        Returns:
            C in kg m²/s, shape (links, links). C q̇ is the Coriolis and centripetal torque.
        """
        levers = self._levers(q)
        joints = np.arange(len(self.lengths))
        # Turning joint i turns the part of lever j that lies beyond both joints: this is ∂ levers[link, j] / ∂q_i.
        lever_derivatives = 1j * levers[:, np.maximum.outer(joints, joints)]
        one_sided = np.einsum("l,lk,lji->kji", self.masses, levers.conj(), lever_derivatives).real
        inertia_derivatives = one_sided + one_sided.swapaxes(0, 1)  # [k, j, i] is ∂D_kj/∂q_i, by the product rule
        christoffel = (
            inertia_derivatives + inertia_derivatives.swapaxes(1, 2) - inertia_derivatives.swapaxes(0, 2)
        ) / 2
        return christoffel @ self._per_joint(velocity)

    def gravity_torque(self, q: ArrayLike) -> Array:
        """Return g(q), the torque that holds the chain still against gravity.

        Args:
            q: Joint angles in rad, shape (links,).

        Returns:
            The torque at each joint in N m, shape (links,).
        """
        return self.gravity * (self.masses @ self._levers(q).real)

    def inverse_dynamics(self, q: ArrayLike, velocity: ArrayLike, acceleration: ArrayLike) -> Array:
        """Return the torque that gives the chain a motion, by recursive Newton–Euler.

        Args:
            q: Joint angles in rad, shape (links,).
            velocity: Joint velocities in rad/s, shape (links,).
            acceleration: Joint accelerations in rad/s², shape (links,).

        Returns:
            The torque at each joint in N m, shape (links,).
        """
        masses = np.array(self.masses)
        centres = np.array(self.centres)
        first_moments = masses * centres
        inertias_about_joints = self.inertias + masses * centres**2
        links = np.column_stack([self.lengths, masses, first_moments, inertias_about_joints])

        directions = self._directions(q)
        joint_velocity = self._per_joint(velocity)
        torque = np.empty(len(self.lengths))
        newton_euler(links, directions, joint_velocity, self._per_joint(acceleration), self.gravity, torque)
        if self.viscosity:
            torque += self.viscosity * joint_velocity
        return torque

    def forward_dynamics(self, q: ArrayLike, velocity: ArrayLike, torque: ArrayLike) -> Array:
        """Return the chain's acceleration under a torque.

        Args:
            q: Joint angles in rad, shape (links,).
            velocity: Joint velocities in rad/s, shape (links,).
            torque: The torque applied to each joint in N m, shape (links,).

        Returns:
            The joint accelerations in rad/s², shape (links,).
        """
        needed_without_acceleration = self.inverse_dynamics(q, velocity, np.zeros(len(self.lengths)))
        net_torque = self._per_joint(torque) - needed_without_acceleration
        return np.linalg.solve(self.inertia_matrix(q), net_torque)

    def energy(self, q: ArrayLike, velocity: ArrayLike) -> float:
        """Return the kinetic plus potential energy, with the potential zero at the first joint's height.

        Args:
            q: Joint angles in rad, shape (links,).
            velocity: Joint velocities in rad/s, shape (links,).

        Returns:
            The energy in J.
        """
        joint_velocity = self._per_joint(velocity)
        kinetic = joint_velocity @ self.inertia_matrix(q) @ joint_velocity / 2
        heights = self._levers(q)[:, 0].imag
        potential = self.gravity * (self.masses @ heights)
        return float(kinetic + potential)

    def swing(
        self, q: ArrayLike, velocity: ArrayLike, time: ArrayLike, torque: ArrayLike | None = None
    ) -> tuple[Array, Array]:
        """Simulate the chain from a state, free or under a constant torque, with SciPy's DOP853 integrator.

        Args:
            q: Joint angles in rad at `time[0]`, shape (links,).
            velocity: Joint velocities in rad/s at `time[0]`, shape (links,).
            time: The rising times in s at which the state is wanted.
            torque: The torque applied to each joint in N m, shape (links,), or None.

        Returns:
            The angles in rad and the velocities in rad/s, each of shape (times, links).
        """
        from scipy.integrate import solve_ivp

        times = np.asarray(time, dtype=float)
        link_count = len(self.lengths)
        applied = np.zeros(link_count) if torque is None else torque

        def slope(_time: float, state: Array) -> Array:
            angles, velocities = state[:link_count], state[link_count:]
            return np.append(velocities, self.forward_dynamics(angles, velocities, applied))

        start = np.append(self._per_joint(q), self._per_joint(velocity))
        solution = solve_ivp(
            slope, (times[0], times[-1]), start, "DOP853", t_eval=times, rtol=_SWING_TOLERANCE, atol=_SWING_TOLERANCE
        )
        states = solution.y.T
        return states[:, :link_count], states[:, link_count:]

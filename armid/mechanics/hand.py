"""Joint mechanics as felt at the hand."""

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.mechanics.angles import as_pairs
from armid.mechanics.arm import Arm
from armid.mechanics.kinematics import jacobian, link_vectors


def hand_matrix(matrix: ArrayLike, q: ArrayLike, arm: Arm, *, force: ArrayLike = (0.0, 0.0)) -> Array:
    """Return a joint inertia, damping or stiffness as it is felt at the hand: J⁻ᵀ (matrix − ∂(JᵀF)/∂q) J⁻¹.

    Args:
        matrix: In kg m², N m s/rad or N m/rad, shape (..., 2, 2).
        q: The shoulder's and the elbow's angle in rad at one posture, shape (2,). The elbow must not be straight.
        arm: An `Arm` with both lengths.
        force: For a stiffness only: the steady force F on the hand in N, whose lever arms change as the arm moves.

    Returns:
        The matrix in kg, N s/m or N/m, shape (..., 2, 2). A row is a force's axis, and a column a motion's.
    """
    posture = as_pairs(q, "q")
    upper, fore = link_vectors(posture, arm)
    steady_force = as_pairs(force, "force")
    from_upper = upper @ steady_force
    from_fore = fore @ steady_force
    geometric_stiffness = np.array([[from_upper + from_fore, from_fore], [from_fore, from_fore]])  # −∂(JᵀF)/∂q
    inverse_jacobian = np.linalg.inv(jacobian(posture, arm))
    return inverse_jacobian.T @ (np.asarray(matrix) + geometric_stiffness) @ inverse_jacobian


def ellipse(matrix: ArrayLike) -> dict[str, Array]:
    """Return the measures of the ellipse that a matrix makes of a unit circle.

    The ellipse is that of the matrix's symmetric part, whose eigenvalues are λ1 ≥ λ2. Describing the hand's stiffness by
    size, shape and orientation follows Mussa-Ivaldi, Hogan and Bizzi (1985), J Neurosci 5:2732. Papers differ in how
    they define the first two.

    Args:
        matrix: Such as a stiffness from `hand_matrix`, shape (..., 2, 2).

    Returns:
        A dictionary of arrays of shape (...). `size` is π λ1 λ2, in the matrix's unit squared, and `shape` is λ2 / λ1.
        `orientation_deg` is the major axis's angle counter-clockwise from +x, from 0 to 180. `curl` is (xy − yx) / 2.
    """
    matrices = np.asarray(matrix, dtype=float)
    (xx, xy), (yx, yy) = np.moveaxis(matrices, (-2, -1), (0, 1))
    mean_eigenvalue = (xx + yy) / 2
    half_difference = np.hypot(xx - yy, xy + yx) / 2
    major = mean_eigenvalue + half_difference
    minor = mean_eigenvalue - half_difference
    return {
        "size": np.pi * major * minor,
        "shape": minor / np.where(major == 0, 1, major),
        "orientation_deg": np.degrees(np.arctan2(xy + yx, xx - yy)) / 2 % 180,
        "curl": (xy - yx) / 2,
    }


def ellipsoid(matrix: ArrayLike) -> dict[str, Array]:
    """Return the measures of the ellipsoid that a matrix makes of a unit sphere.

    Args:
        matrix: Shape (..., 3, 3). Its symmetric part has the eigenvalues λ1 ≥ λ2 ≥ λ3.

    Returns:
        A dictionary of arrays of shape (...). `size` is 4/3 π λ1 λ2 λ3, `shape` is λ3 / λ1, and `major`, `middle` and
        `minor` are the three eigenvalues. Seen from above, the major axis has the `orientation_deg` from 0 to 180, and
        that end of it rises by `elevation_deg`.
    """
    matrices = np.asarray(matrix, dtype=float)
    eigenvalues, eigenvectors = np.linalg.eigh((matrices + matrices.swapaxes(-1, -2)) / 2)
    minor, middle, major = np.moveaxis(eigenvalues, -1, 0)
    major_axis = eigenvectors[..., -1]
    x, y, z = np.moveaxis(major_axis, -1, 0)
    azimuth = np.degrees(np.arctan2(y, x)) % 360
    elevation = np.degrees(np.arctan2(z, np.hypot(x, y)))
    end_sign = np.where(azimuth < 180, 1, -1)  # −1 where the orientation names the eigenvector's other end
    return {
        "size": 4 / 3 * np.pi * major * middle * minor,
        "shape": minor / np.where(major == 0, 1, major),
        "major": major,
        "middle": middle,
        "minor": minor,
        "orientation_deg": azimuth % 180,
        "elevation_deg": end_sign * elevation,
    }


def axial_difference(degrees: ArrayLike) -> Array:
    """Wrap a difference of two orientations, which repeat every 180°, into the range from −90 to 90."""
    return (np.asarray(degrees) + 90) % 180 - 90

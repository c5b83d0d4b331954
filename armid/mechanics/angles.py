"""Convert between the two conventions for the arm's angles, and compare angles that may be whole turns apart.

Relative angles q are the shoulder's and the elbow's. Absolute angles θ are each link's angle from +x, so that θ = A q with
A = [[1, 0], [1, 1]]. The generalised torques that go with θ are A⁻ᵀ τ = (τ1 − τ2, τ2).
"""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError

Angles: TypeAlias = Literal["relative", "absolute"]

TURN = 2 * np.pi


def conversion_matrix(angles: Angles) -> Array:
    """Return T with q = T θ, for θ in the given convention. Torques follow as Tᵀ τ, and joint matrices as Tᵀ M T."""
    if angles == "relative":
        return np.eye(2)
    if angles == "absolute":
        return np.array([[1.0, 0.0], [-1.0, 1.0]])
    raise ArmidError(f"angles is {angles!r}, but must be 'relative' or 'absolute'.")


def as_pairs(values: ArrayLike, name: str) -> Array:
    """Return `values` as floats of shape (..., 2), or raise an error that calls them `name`."""
    array = np.asarray(values, dtype=float)
    if array.shape[-1:] != (2,):
        raise ArmidError(f"{name} has shape {array.shape}, but its last axis must have length 2. Is it transposed?")
    return array


def to_relative(values: ArrayLike, angles: Angles, name: str = "q") -> Array:
    """Convert angles, velocities or accelerations (..., 2) from the given convention to relative ones."""
    array = as_pairs(values, name)
    if angles == "relative":
        return array
    return array @ conversion_matrix(angles).T


def to_joint_torque(torque: Array, angles: Angles) -> Array:
    """Convert the generalised torques (..., 2) of the given convention to joint torques."""
    return torque @ np.linalg.inv(conversion_matrix(angles))


def whole_turns(angle: ArrayLike) -> Array:
    """Return the multiple of 2π that is nearest to each angle in rad. Taking it off leaves the angle within ±π."""
    return TURN * np.round(np.asarray(angle) / TURN)


def turns_apart(postures: Array) -> Array:
    """Return the whole turns, in rad, to take off `postures` (postures, joints) so that each joint's angles lie together.

    They are brought to within half a turn of the one that is nearest to 0. So 359° and 1° become −1° and 1°.
    """
    nearest_to_zero = np.take_along_axis(postures, np.abs(postures).argmin(axis=0, keepdims=True), axis=0)
    return whole_turns(postures - nearest_to_zero)

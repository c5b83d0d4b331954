"""Relative angles q, and absolute angles θ = A q with generalised torques A⁻ᵀ τ, where A = [[1, 0], [1, 1]]."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError

Angles: TypeAlias = Literal["relative", "absolute"]


def to_relative(angles: Angles) -> Array:
    """T with q = T θ. Torques follow as τ_θ = Tᵀ τ, and joint-space matrices as Tᵀ M T."""
    if angles not in ("relative", "absolute"):
        raise ArmidError(f"angles is {angles!r}, but must be 'relative' or 'absolute'.")
    return np.eye(2) if angles == "relative" else np.array([[1.0, 0.0], [-1.0, 1.0]])


def pairs(values: ArrayLike, name: str) -> Array:
    """`values` as floats of shape (..., 2)."""
    array = np.asarray(values, dtype=float)
    if array.shape[-1:] != (2,):
        raise ArmidError(f"{name} has shape {array.shape}, but its last axis must have length 2. Is it transposed?")
    return array


def relative(values: ArrayLike, angles: Angles, name: str = "q") -> Array:
    """Angles, velocities or accelerations (..., 2) in relative terms."""
    array = pairs(values, name)
    return array if angles == "relative" else array @ to_relative(angles).T


def relative_torque(torque: Array, angles: Angles) -> Array:
    """Joint torques (..., 2) from the generalised torques of `angles`: (τ1 − τ2, τ2) → (τ1, τ2)."""
    return torque @ np.linalg.inv(to_relative(angles))

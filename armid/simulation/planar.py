"""Arithmetic on vectors of two numbers and on 2×2 matrices, for compiled code.

NumPy's operators would allocate an array for each result, which costs far more than the arithmetic. These functions
return tuples, which stay in the processor's registers. They take tuples or arrays.
"""

from typing import TypeAlias

from armid.arrays import Array, Pair
from armid.simulation.compiling import compile_inline

Vector: TypeAlias = Pair | Array
Symmetric: TypeAlias = tuple[float, float, float]  # the entries 11, 12 and 22 of a symmetric matrix


@compile_inline
def add(first: Vector, second: Vector) -> Pair:
    return first[0] + second[0], first[1] + second[1]


@compile_inline
def subtract(first: Vector, second: Vector) -> Pair:
    return first[0] - second[0], first[1] - second[1]


@compile_inline
def scale(factor: float, vector: Vector) -> Pair:
    return factor * vector[0], factor * vector[1]


@compile_inline
def combine(first_factor: float, first: Vector, second_factor: float, second: Vector) -> Pair:
    """Return first_factor × first + second_factor × second."""
    return first_factor * first[0] + second_factor * second[0], first_factor * first[1] + second_factor * second[1]


@compile_inline
def dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1]


@compile_inline
def quarter_turn(vector: Vector) -> Pair:
    """Return the vector turned by 90° counter-clockwise."""
    return -vector[1], vector[0]


@compile_inline
def multiply(matrix: Array, vector: Vector) -> Pair:
    """Return matrix @ vector, for a matrix of shape (2, 2)."""
    return matrix[0, 0] * vector[0] + matrix[0, 1] * vector[1], matrix[1, 0] * vector[0] + matrix[1, 1] * vector[1]


@compile_inline
def multiply_symmetric(matrix: Symmetric, vector: Vector) -> Pair:
    """Return matrix @ vector."""
    m11, m12, m22 = matrix
    return m11 * vector[0] + m12 * vector[1], m12 * vector[0] + m22 * vector[1]


@compile_inline
def solve_symmetric(matrix: Symmetric, vector: Vector) -> Pair:
    """Return matrix⁻¹ @ vector."""
    m11, m12, m22 = matrix
    determinant = m11 * m22 - m12 * m12
    return scale(1 / determinant, multiply_symmetric((m22, -m12, m11), vector))

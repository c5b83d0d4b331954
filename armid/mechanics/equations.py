"""The two-link equations in plain arithmetic, so that NumPy and the compiled simulator share one statement of them.

Arguments are floats or equally shaped arrays, in SI units and relative angles.
"""

from typing import Any

GRAVITY = 9.81  # m/s²


def coupling_terms(a3: Any, a3_offaxis: Any, cos2: Any, sin2: Any) -> tuple[Any, Any]:
    """The links' inertial coupling h = a3 cos q2 − a3_offaxis sin q2, and −∂h/∂q2."""
    return a3 * cos2 - a3_offaxis * sin2, a3 * sin2 + a3_offaxis * cos2


def inertia_entries(a14: Any, a2: Any, coupling: Any) -> tuple[Any, Any, Any]:
    """I11, I12 and I22 of the symmetric inertia matrix."""
    return a14 + a2 + 2 * coupling, a2 + coupling, a2


def coriolis_entries(slope: Any, v1: Any, v2: Any) -> tuple[Any, Any, Any]:
    """C11, C12 and C21 (C22 is 0), where slope = −∂h/∂q2."""
    return -slope * v2, -slope * (v1 + v2), slope * v1


def velocity_torque(slope: Any, v1: Any, v2: Any) -> tuple[Any, Any]:
    """C q̇: the Coriolis and centripetal torque at each joint."""
    c11, c12, c21 = coriolis_entries(slope, v1, v2)
    return c11 * v1 + c12 * v2, c21 * v1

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


def newton_euler(links: Any, axes: Any, velocity: Any, acceleration: Any, gravity: float, torque: Any) -> None:
    """Recursive Newton–Euler for a planar chain; fills `torque` with what each joint must supply.

    Row i of `links` is that link's length, mass, first moment along it and inertia about its own joint. Vectors are
    complex numbers, and `axes` holds each link's direction. The way back undoes the way out, so nothing is stored.
    """
    spin = swing = 0.0
    joint = 1j * gravity
    for i in range(len(links)):
        spin, swing = spin + velocity[i], swing + acceleration[i]
        joint += links[i][0] * (1j * swing - spin * spin) * axes[i]
    force, moment = 0j, 0.0
    for i in range(len(links) - 1, -1, -1):
        length, mass, first_moment, inertia = links[i][0], links[i][1], links[i][2], links[i][3]
        turning = (1j * swing - spin * spin) * axes[i]
        joint -= length * turning
        moment += inertia * swing + (axes[i].conjugate() * (first_moment * joint + length * force)).imag
        force += mass * joint + first_moment * turning
        torque[i] = moment
        spin, swing = spin - velocity[i], swing - acceleration[i]

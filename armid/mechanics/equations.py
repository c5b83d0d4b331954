"""The equations of linked segments in plain arithmetic, so that NumPy and the compiled simulator share one statement.

Arguments are floats or equally shaped arrays, in SI units and relative angles. For the two-link arm,

    I(q) = [[a1+a4 + a2 + 2h, a2 + h], [a2 + h, a2]]
    C(q, q̇) = −∂h/∂q2 × [[−q̇2, −(q̇1 + q̇2)], [q̇1, 0]]

where h(q2) is the inertial coupling between the links.
"""

from typing import Any

GRAVITY = 9.81  # m/s²

# The columns of the table of links that `newton_euler` takes.
LENGTH = 0  # m
MASS = 1  # kg
FIRST_MOMENT = 2  # kg m: the mass times the distance along the link from its joint to its centre of mass
INERTIA = 3  # kg m², about the link's joint


def coupling_terms(a3: Any, a3_offaxis: Any, cos2: Any, sin2: Any) -> tuple[Any, Any]:
    """Return h = a3 cos q2 − a3_offaxis sin q2 and −∂h/∂q2, both in kg m²."""
    return a3 * cos2 - a3_offaxis * sin2, a3 * sin2 + a3_offaxis * cos2


def inertia_entries(a14: Any, a2: Any, coupling: Any) -> tuple[Any, Any, Any]:
    """Return I11, I12 and I22 of the symmetric inertia matrix in kg m², for the coupling h."""
    return a14 + a2 + 2 * coupling, a2 + coupling, a2


def coriolis_entries(coriolis_factor: Any, v1: Any, v2: Any) -> tuple[Any, Any, Any]:
    """Return C11, C12 and C21 in kg m²/s, for the factor −∂h/∂q2 and the joints' velocities. C22 is 0."""
    return -coriolis_factor * v2, -coriolis_factor * (v1 + v2), coriolis_factor * v1


def velocity_torque(coriolis_factor: Any, v1: Any, v2: Any) -> tuple[Any, Any]:
    """Return C q̇, the Coriolis and centripetal torque at each joint in N m, for the factor −∂h/∂q2."""
    c11, c12, c21 = coriolis_entries(coriolis_factor, v1, v2)
    return c11 * v1 + c12 * v2, c21 * v1


def newton_euler(links: Any, directions: Any, velocity: Any, acceleration: Any, gravity: float, torque: Any) -> None:
    """Fill `torque` with what each joint of a planar chain must supply, by the recursive Newton–Euler method.

    A vector is a complex number x + iy. On a link with unit vector e that turns at ω with angular acceleration α, a point
    at distance r from the joint accelerates by r (iα − ω²) e more than the joint does. The outward pass adds these up to
    the tip. The inward pass takes them off again, so that nothing needs storing, and sums the forces and moments.

    Args:
        links: Shape (links, 4), with the columns LENGTH, MASS, FIRST_MOMENT and INERTIA.
        directions: Each link's unit vector.
        velocity: Each joint's velocity in rad/s.
        acceleration: Each joint's acceleration in rad/s².
        gravity: In m/s², pulling along −y. It acts as an upward acceleration of the base would.
        torque: Shape (links,), to be filled in N m.
    """
    angular_velocity = 0.0
    angular_acceleration = 0.0
    joint_acceleration = 1j * gravity
    for link in range(len(links)):
        angular_velocity += velocity[link]
        angular_acceleration += acceleration[link]
        acceleration_per_metre = (1j * angular_acceleration - angular_velocity**2) * directions[link]
        joint_acceleration += links[link, LENGTH] * acceleration_per_metre

    # What the joint reached so far must exert on all the links beyond it.
    force = 0j
    moment = 0.0
    for link in range(len(links) - 1, -1, -1):
        acceleration_per_metre = (1j * angular_acceleration - angular_velocity**2) * directions[link]
        joint_acceleration -= links[link, LENGTH] * acceleration_per_metre

        lever_times_force = links[link, FIRST_MOMENT] * joint_acceleration + links[link, LENGTH] * force
        cross_product = (directions[link].conjugate() * lever_times_force).imag
        moment += links[link, INERTIA] * angular_acceleration + cross_product
        force += links[link, MASS] * joint_acceleration + links[link, FIRST_MOMENT] * acceleration_per_metre
        torque[link] = moment

        angular_velocity -= velocity[link]
        angular_acceleration -= acceleration[link]

"""The robot as the hand feels it.

The force on the hand is F = F₀ − Λ ẍ, where ẍ is the hand's acceleration and Λ the robot's apparent mass. F₀ is all
that does not depend on ẍ: the command, the servo, viscosity, friction, a force field and a steady load.

Everything here is in the frame of a right arm with its shoulder at the origin. A left arm's rig is mirrored into it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from armid.arrays import Array, Pair
from armid.mechanics.equations import inertia_entries, velocity_torque
from armid.simulation.compiling import compile_inline
from armid.simulation.design import Design
from armid.simulation.planar import (
    Symmetric,
    Vector,
    add,
    combine,
    dot,
    multiply,
    multiply_symmetric,
    quarter_turn,
    scale,
    subtract,
)

SLIP_SPEED = 0.005  # m/s over which Coulomb friction builds up; a jump at zero speed could not be integrated

ROBOT = np.dtype(
    [
        ("mass", float),  # kg at the handle
        ("viscosity", float),  # N s/m, the servo's damping included
        ("friction", float),  # N, of Coulomb friction
        ("servo_stiffness", float),  # N/m; 0 under a force drive
        ("command_gain", float),  # N for a unit of command: 1 under a force drive, else the servo's stiffness
        ("steady_force", float, 2),  # N
        ("field", float, (2, 2)),  # N s/m: the force field is this times the hand's velocity
        ("stiffness_field", float, (2, 2)),  # N/m: a further one is this times its displacement from home
        # The rest describe a two-link robot, and are 0 for one without links.
        ("a14", float),  # kg m², as for an arm
        ("a2", float),
        ("a3", float),
        ("upper_length", float),  # m
        ("fore_length", float),
        ("base", float, 2),  # m
        ("elbow_sign", float),  # of the sine of the robot's elbow angle
    ]
)


class HandleLaw(NamedTuple):
    """The force on the hand at one instant, as F = force − mass ẍ."""

    mass: Symmetric  # Λ in kg
    force: Pair  # F₀ in N


def robot_constants(design: Design) -> Array:
    """Return the design's robot as one ROBOT record. A torque drive has no handle, so all of its record is zero."""
    constants = np.zeros((), ROBOT)
    if design.protocol.drive == "torque":
        return constants

    robot = design.robot
    mirror = design.arm.mirror
    servo_stiffness, servo_damping = design.active_servo
    constants["mass"] = robot.point_mass
    constants["viscosity"] = robot.damping + servo_damping
    constants["friction"] = robot.friction
    constants["servo_stiffness"] = servo_stiffness
    constants["command_gain"] = servo_stiffness if design.protocol.drive == "position" else 1.0
    constants["steady_force"] = np.multiply(design.protocol.steady_load, [mirror, 1])
    constants["field"] = np.multiply(robot.field, [[1, mirror], [mirror, 1]])
    constants["stiffness_field"] = np.multiply(robot.stiffness_field, [[1, mirror], [mirror, 1]])
    if robot.inertia and robot.lengths and robot.base:
        constants["a14"], constants["a2"], constants["a3"] = robot.inertia
        constants["upper_length"], constants["fore_length"] = robot.lengths
        constants["base"] = np.subtract(robot.base, design.arm.origin) * [mirror, 1]
        constants["elbow_sign"] = mirror
    return constants


@compile_inline
def is_linear(robot: Any) -> bool:
    """Return whether a ROBOT record has neither friction nor links."""
    return robot.friction == 0 and robot.upper_length == 0


@compile_inline
def handle_law(
    robot: Any, home: Vector, position: Pair, velocity: Pair, command: Pair, known_linear: bool
) -> HandleLaw:
    """Return Λ and F₀ for the handle's position x in m and velocity ẋ in m/s.

        F₀ = steady force + gain × command − k_servo (x − home) − b ẋ − friction ẋ / √(|ẋ|² + SLIP_SPEED²)
             + field ẋ + stiffness_field (x − home)

    Args:
        robot: A ROBOT record.
        home: Where the servo pulls to when the command is zero, in m.
        position: x.
        velocity: ẋ.
        command: In N under a force drive, and in m under a position drive.
        known_linear: True leaves friction and links out of the compiled code, and is for a robot that `is_linear`.
            Vectorised code computes both sides of every branch, and would else pay for them though they are absent.
    """
    drag = robot.viscosity
    if not known_linear and robot.friction:
        drag += robot.friction / math.sqrt(dot(velocity, velocity) + SLIP_SPEED**2)
    drive = add(robot.steady_force, scale(robot.command_gain, command))
    displacement = subtract(position, home)
    resistance = combine(robot.servo_stiffness, displacement, drag, velocity)
    fields = add(multiply(robot.field, velocity), multiply(robot.stiffness_field, displacement))
    force = add(subtract(drive, resistance), fields)
    if known_linear or robot.upper_length == 0:
        return HandleLaw((robot.mass, 0.0, robot.mass), force)

    links = _links_at_handle(robot, position, velocity)
    mass_xx, mass_xy, mass_yy = links.mass
    return HandleLaw((robot.mass + mass_xx, mass_xy, robot.mass + mass_yy), add(force, links.force))


@compile_inline
def _links_at_handle(robot: Any, position: Pair, velocity: Pair) -> HandleLaw:
    """Return what a two-link robot's links add at the handle: Λ = J⁻ᵀ I J⁻¹ and F₀ = Λ J̇ ṗ − J⁻ᵀ C ṗ.

    Here p are the robot's joint angles, and J, I and C its Jacobian, inertia and Coriolis matrix. The result is NaN
    where the handle is out of the robot's reach.
    """
    l1, l2 = robot.upper_length, robot.fore_length
    tip = subtract(position, robot.base)
    distance_squared = dot(tip, tip)
    cos_elbow = (distance_squared - l1 * l1 - l2 * l2) / (2 * l1 * l2)
    sin_elbow = robot.elbow_sign * math.sqrt(1 - cos_elbow * cos_elbow)
    determinant = l1 * l2 * sin_elbow  # of J

    # The first link's parts along the line from base to tip and across it, as shares of that line.
    along = l1 * (l1 + l2 * cos_elbow) / distance_squared
    across = -determinant / distance_squared
    upper = combine(along, tip, across, quarter_turn(tip))
    fore = subtract(tip, upper)

    # The columns of J⁻¹: how far the joints turn for a metre along x, and for a metre along y.
    turn_per_x = (fore[0] / determinant, -tip[0] / determinant)
    turn_per_y = (fore[1] / determinant, -tip[1] / determinant)

    inertia = inertia_entries(robot.a14, robot.a2, robot.a3 * cos_elbow)
    torque_per_x = multiply_symmetric(inertia, turn_per_x)
    torque_per_y = multiply_symmetric(inertia, turn_per_y)
    mass = (dot(turn_per_x, torque_per_x), dot(turn_per_x, torque_per_y), dot(turn_per_y, torque_per_y))

    v1, v2 = combine(velocity[0], turn_per_x, velocity[1], turn_per_y)
    centripetal = combine(-(v1**2), upper, -((v1 + v2) ** 2), fore)  # J̇ ṗ
    coriolis_torque = velocity_torque(robot.a3 * sin_elbow, v1, v2)
    coriolis_force = (dot(turn_per_x, coriolis_torque), dot(turn_per_y, coriolis_torque))
    return HandleLaw(mass, subtract(multiply_symmetric(mass, centripetal), coriolis_force))

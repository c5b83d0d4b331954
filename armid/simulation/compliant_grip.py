"""The two-link subject who holds the handle through a spring k and a damper b.

The force on the hand is F = k (x_handle − x_hand) + b (ẋ_handle − ẋ_hand), and the handle obeys Λ ẍ_handle = F₀ − F with
the robot's Λ and F₀. The sensors see the handle's position, and not the hand's.

To the arm, the grip is just another robot: one with no mass, whose servo has the stiffness k and the damping b. Commanded
with the force k (x_handle − home) + b ẋ_handle, it gives exactly F, so two_link.py moves the arm unchanged.

The state is that of two_link.py, followed by the handle's position and velocity.
"""

import math
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.mechanics.kinematics import link_vectors
from armid.simulation import two_link
from armid.simulation.compiling import compile_cached, compile_inline
from armid.simulation.design import Design
from armid.simulation.integrator import OdeProblem, runge_kutta
from armid.simulation.planar import combine, solve_symmetric, subtract
from armid.simulation.robots import ROBOT, handle_law
from armid.simulation.two_link import (
    COMMAND,
    OBSERVED_LOAD,
    OBSERVED_POSITION,
    move_links,
    read_pair,
    subject_torque,
    write_pair,
)

# kg. The least that a hand, or a robot's links, are taken to weigh in any direction. It only sets the step's length.
_LIGHTEST_MASS = 0.3

# Where the handle's pairs start, counted back from the end of the state, since the arm's part varies in length.
_HANDLE_POSITION = -4
_HANDLE_VELOCITY = -2

_CONSTANTS = np.dtype(
    [
        ("arm", two_link.CONSTANTS),  # whose "robot" is the grip
        ("robot", ROBOT),  # the real one
        ("handle_home", float, 2),  # m, where the handle starts
    ]
)


def initial_state(design: Design, postures: Array) -> Array:
    """Return the state at rest in each posture (trials, 2). A steady load has already stretched the grip."""
    assert design.subject.grip
    grip_stiffness, _ = design.subject.grip
    upper, fore = link_vectors(postures, design.arm)
    stretch = np.divide(design.protocol.steady_load, grip_stiffness)
    handle = (upper + fore + stretch) * [design.arm.mirror, 1]
    return np.column_stack([two_link.initial_state(design, postures), handle, np.zeros_like(handle)])


def trial_constants(design: Design, start: Array, step: float, random: np.random.Generator) -> Array:
    """Return a record for each initial state in `start`, for integration steps of `step` s."""
    assert design.subject.grip
    grip = np.zeros((), ROBOT)
    grip["servo_stiffness"], grip["viscosity"] = design.subject.grip
    grip["command_gain"] = 1

    constants = np.zeros(len(start), _CONSTANTS)
    constants["arm"] = two_link.trial_constants(design, start, step, random)
    constants["robot"] = constants["arm"]["robot"]
    constants["arm"]["robot"] = grip
    constants["handle_home"] = start[:, _HANDLE_POSITION:_HANDLE_VELOCITY]
    return constants


def fastest_rate(design: Design) -> float:
    """Return the rate in 1/s at which hand and handle move against each other.

    With the reduced mass m it is the larger of √(k / m) and b / 2m, where k and b include the servo's.
    """
    assert design.subject.grip
    inverse_mass = 1 / _LIGHTEST_MASS + 1 / (design.robot.point_mass or _LIGHTEST_MASS)
    stiffness, damping = np.add(design.subject.grip, design.active_servo)
    return float(max(math.sqrt(stiffness * inverse_mass), damping * inverse_mass / 2))


@compile_inline
def _derivative(
    state: Array, constants: Any, inputs: Array, noise: Array, history: Array, now: float, slope: Array, observed: Array
) -> None:
    arm = constants.arm
    grip = arm.robot
    position_entry = len(state) + _HANDLE_POSITION
    velocity_entry = len(state) + _HANDLE_VELOCITY
    handle = read_pair(state, position_entry)
    handle_velocity = read_pair(state, velocity_entry)

    grip_command = combine(grip.servo_stiffness, subtract(handle, arm.home), grip.viscosity, handle_velocity)
    torque = subject_torque(state, arm, inputs, noise, history, now, slope)
    move_links(state, arm, grip_command, torque, slope, observed)
    hand_force = read_pair(observed, OBSERVED_LOAD)

    command = read_pair(inputs, COMMAND)
    robot = handle_law(constants.robot, constants.handle_home, handle, handle_velocity, command, False)
    handle_acceleration = solve_symmetric(robot.mass, subtract(robot.force, hand_force))
    write_pair(slope, position_entry, handle_velocity)
    write_pair(slope, velocity_entry, handle_acceleration)
    write_pair(observed, OBSERVED_POSITION, handle)


@compile_cached
def integrate(problem: OdeProblem, out: Array) -> None:
    """Fill `out` (trials, steps, channels) with what `two_link.integrate` observes, but with the handle's position."""
    runge_kutta(_derivative, problem, out)

"""A subject whose wrist is not braced: a chain of three links that, with the wrist straight, has the design's inertia.

    (D + Jᵀ Λ J) q̈ = τ − C q̇ + Jᵀ (F₀ − Λ J̇ q̇)

This is the equation of two_link.py with a third joint, where D is the chain's inertia matrix. The wrist has a spring and
a damper. The state is the three relative angles and then their velocities. With a muscle lag, the three velocities that
the dampers feel follow. The recording knows nothing of the wrist.

A vector in the plane is a complex number x + iy here, as `newton_euler` takes it. Multiplying by i turns it by 90°.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError
from armid.mechanics.anthropometry import HAND_SHARE
from armid.mechanics.equations import INERTIA, LENGTH, newton_euler
from armid.mechanics.kinematics import jacobian
from armid.simulation import two_link
from armid.simulation.compiling import compile_cached, compile_inline, make_stack_allocator
from armid.simulation.design import Design
from armid.simulation.integrator import OdeProblem, runge_kutta
from armid.simulation.planar import Symmetric, add, multiply_symmetric, scale, subtract
from armid.simulation.robots import SLIP_SPEED, handle_law
from armid.simulation.two_link import (
    COMMAND,
    OBSERVED_ANGLE,
    OBSERVED_LOAD,
    OBSERVED_POSITION,
    applied_torque,
    impedance_torque,
    lag_velocity,
    read_pair,
    write_pair,
)

HAND_MASS = 0.4  # kg, spread evenly from the wrist to the handle

# The forearm gives way when the wrist moves, so the wrist's mode feels less inertia than if it were clamped. In choosing
# the step's length, only these shares of the hand's inertia and of the robot's mass are counted.
_HAND_INERTIA_SHARE = 0.5
_ROBOT_MASS_SHARE = 0.25

_JOINTS = 3
_SHOULDER, _ELBOW, _WRIST = range(_JOINTS)  # and the link beyond each
_AT_REST = (0.0, 0.0, 0.0)
_UNIT_ACCELERATIONS = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))

_CONSTANTS = np.dtype(
    [
        ("arm", two_link.CONSTANTS),  # for the robot, and the springs and dampers of shoulder and elbow
        ("links", float, (_JOINTS, 4)),  # as `newton_euler` takes them
        ("wrist_stiffness", float),  # N m/rad
        ("wrist_damping", float),  # N m s/rad
        ("wrist_holding_torque", float),  # N m, which balances the steady load
    ]
)

# The equation of motion at one instant, as inertia @ q̈ = torque.
_EQUATION = np.dtype([("inertia", float, (_JOINTS, _JOINTS)), ("torque", float, _JOINTS)])
_allocate_equation = make_stack_allocator(_EQUATION)


class _HandMotion(NamedTuple):
    position: complex  # m
    velocity: complex  # m/s
    centripetal: complex  # J̇ q̇ in m/s²
    jacobian: tuple[complex, complex, complex]  # the columns of J in m/rad


def _link_table(design: Design) -> Array:
    """Return the three links as `newton_euler` takes them: the design's inertia, with a hand split off the forearm.

    The first two links are given no mass, since their mass only ever acts through their first moment and their inertia.
    """
    a14, a2, a3 = np.ravel(design.subject.inertia)
    upper_length, elbow_to_handle = design.arm.lengths
    hand_length = HAND_SHARE * elbow_to_handle
    hand_centre = elbow_to_handle - hand_length / 2  # from the elbow

    upper_inertia = a14 - HAND_MASS * upper_length**2
    fore_inertia = a2 - HAND_MASS * (hand_centre**2 + hand_length**2 / 12)
    fore_moment = a3 / upper_length - HAND_MASS * hand_centre
    coupling = upper_length * fore_moment
    if min(upper_inertia, fore_inertia) <= 0 or coupling**2 >= upper_inertia * fore_inertia:
        raise ArmidError(
            f"[subject] inertia is too small to include a hand of {HAND_MASS} kg. Raise it, or brace the wrist."
        )
    return np.array(
        [
            [upper_length, 0, 0, upper_inertia],
            [elbow_to_handle - hand_length, 0, fore_moment, fore_inertia],
            [hand_length, HAND_MASS, HAND_MASS * hand_length / 2, HAND_MASS * hand_length**2 / 3],
        ]
    )


def initial_state(design: Design, postures: Array) -> Array:
    """Return the state at rest in each posture (trials, 2), with the wrist straight."""
    states_per_joint = 3 if design.subject.muscle_lag else 2
    state = np.zeros((len(postures), states_per_joint * _JOINTS))
    state[:, :_WRIST] = postures
    return state


def trial_constants(design: Design, start: Array, step: float, random: np.random.Generator) -> Array:
    """Return a record for each initial state in `start`, for integration steps of `step` s."""
    postures = start[:, :_WRIST]
    constants = np.zeros(len(start), _CONSTANTS)
    constants["arm"] = two_link.trial_constants(design, two_link.initial_state(design, postures), step, random)
    constants["links"] = _link_table(design)
    constants["wrist_stiffness"] = design.subject.wrist_stiffness
    constants["wrist_damping"] = design.subject.wrist_damping
    if design.protocol.drive != "torque":
        wrist_column = HAND_SHARE * jacobian(postures, design.arm)[:, :, _ELBOW]
        constants["wrist_holding_torque"] = -wrist_column @ design.protocol.steady_load
    return constants


def fastest_rate(design: Design) -> float:
    """Return the rate of the wrist's mode in 1/s: the larger of √(k / I) and b / I, with the robot's part in each."""
    assert design.subject.wrist_stiffness
    hand = _link_table(design)[_WRIST]
    inertia = _HAND_INERTIA_SHARE * hand[INERTIA]
    stiffness = design.subject.wrist_stiffness
    damping = design.subject.wrist_damping
    if design.protocol.drive != "torque":
        robot = design.robot
        servo_stiffness, servo_damping = design.active_servo
        lever_squared = hand[LENGTH] ** 2
        inertia += lever_squared * _ROBOT_MASS_SHARE * robot.point_mass
        stiffness += lever_squared * servo_stiffness
        damping += lever_squared * (robot.damping + servo_damping + robot.friction / SLIP_SPEED)
    return max(math.sqrt(stiffness / inertia), damping / inertia)


@compile_inline
def _as_pair(vector: complex) -> Pair:
    return vector.real, vector.imag


@compile_inline
def _dot(first: complex, second: complex) -> float:
    return (first.conjugate() * second).real


@compile_inline
def _inertial_force(mass: Symmetric, acceleration: complex) -> complex:
    """Return Λ ẍ in N."""
    force_x, force_y = multiply_symmetric(mass, _as_pair(acceleration))
    return complex(force_x, force_y)


@compile_inline
def _hand_motion(links: Array, directions: Any, velocity: Any) -> _HandMotion:
    """Return the hand's motion, from each link's unit vector and each joint's velocity in rad/s."""
    upper = links[_SHOULDER, LENGTH] * directions[_SHOULDER]
    fore = links[_ELBOW, LENGTH] * directions[_ELBOW]
    hand = links[_WRIST, LENGTH] * directions[_WRIST]
    upper_spin = velocity[_SHOULDER]
    fore_spin = upper_spin + velocity[_ELBOW]
    hand_spin = fore_spin + velocity[_WRIST]
    return _HandMotion(
        position=upper + fore + hand,
        velocity=1j * (upper * upper_spin + fore * fore_spin + hand * hand_spin),
        centripetal=-(upper * upper_spin**2 + fore * fore_spin**2 + hand * hand_spin**2),
        jacobian=(1j * (upper + fore + hand), 1j * (fore + hand), 1j * hand),
    )


@compile_inline
def _damper_velocity(state: Array, arm: Any, slope: Array, joint: int) -> float:
    return lag_velocity(state[_JOINTS + joint], arm.lag_rate, state, slope, 2 * _JOINTS + joint)


@compile_inline
def _subject_torque(state: Array, constants: Any, noise: Array, slope: Array) -> tuple[float, float, float]:
    """Return the subject's torque at shoulder, elbow and wrist in N m, and write the slopes of any lag."""
    arm = constants.arm
    velocity = (_damper_velocity(state, arm, slope, _SHOULDER), _damper_velocity(state, arm, slope, _ELBOW))
    wrist_velocity = _damper_velocity(state, arm, slope, _WRIST)
    displacement = subtract(read_pair(state, _SHOULDER), arm.rest)
    impedance = impedance_torque(arm, arm.stiffness_factor, displacement, velocity)
    motor_noise = scale(arm.motor_noise, read_pair(noise, 0))
    shoulder, elbow = add(subtract(arm.holding_torque, impedance), motor_noise)
    wrist_impedance = constants.wrist_stiffness * state[_WRIST] + constants.wrist_damping * wrist_velocity
    return shoulder, elbow, constants.wrist_holding_torque - wrist_impedance


@compile_inline
def _solve_in_place(matrix: Array, vector: Array) -> None:
    """Replace `vector` by matrix⁻¹ @ vector, by Gauss–Jordan elimination, which spoils the matrix.

    An inertia matrix is positive definite, so no rows need swapping. For three unknowns this is far faster than LAPACK.
    """
    for pivot in range(_JOINTS):
        for row in range(_JOINTS):
            if row != pivot:
                factor = matrix[row, pivot] / matrix[pivot, pivot]
                for column in range(pivot, _JOINTS):
                    matrix[row, column] -= factor * matrix[pivot, column]
                vector[row] -= factor * vector[pivot]
    for row in range(_JOINTS):
        vector[row] /= matrix[row, row]


@compile_inline
def _derivative(
    state: Array, constants: Any, inputs: Array, noise: Array, history: Array, now: float, slope: Array, observed: Array
) -> None:
    arm = constants.arm
    command = read_pair(inputs, COMMAND)
    velocity = (state[_JOINTS + _SHOULDER], state[_JOINTS + _ELBOW], state[_JOINTS + _WRIST])
    fore_angle = state[_SHOULDER] + state[_ELBOW]
    directions = (np.exp(1j * state[_SHOULDER]), np.exp(1j * fore_angle), np.exp(1j * (fore_angle + state[_WRIST])))
    hand = _hand_motion(constants.links, directions, velocity)

    # The force on the hand is F = free_force − Λ J q̈.
    robot = handle_law(arm.robot, arm.home, _as_pair(hand.position), _as_pair(hand.velocity), command, False)
    free_force = complex(robot.force[0], robot.force[1]) - _inertial_force(robot.mass, hand.centripetal)

    # The left-hand side. A row of D is the torque for a unit acceleration of that joint from rest.
    equation = _allocate_equation()
    for row in range(_JOINTS):
        newton_euler(constants.links, directions, _AT_REST, _UNIT_ACCELERATIONS[row], 0.0, equation.inertia[row])
        robot_reaction = _inertial_force(robot.mass, hand.jacobian[row])
        for column in range(_JOINTS):
            equation.inertia[row, column] += _dot(hand.jacobian[column], robot_reaction)

    # The right-hand side. C q̇ is the torque for the present velocity with no acceleration.
    newton_euler(constants.links, directions, velocity, _AT_REST, 0.0, equation.torque)
    applied = applied_torque(arm, command)
    shoulder, elbow, wrist = _subject_torque(state, constants, noise, slope)
    torque = (shoulder + applied[0], elbow + applied[1], wrist)
    for joint in range(_JOINTS):
        coriolis = equation.torque[joint]
        equation.torque[joint] = torque[joint] - coriolis + _dot(hand.jacobian[joint], free_force)

    _solve_in_place(equation.inertia, equation.torque)
    hand_force = free_force
    for joint in range(_JOINTS):
        acceleration = equation.torque[joint]
        slope[joint] = velocity[joint]
        slope[_JOINTS + joint] = acceleration
        hand_force -= _inertial_force(robot.mass, hand.jacobian[joint]) * acceleration

    write_pair(observed, OBSERVED_ANGLE, read_pair(state, _SHOULDER))
    write_pair(observed, OBSERVED_POSITION, _as_pair(hand.position))
    write_pair(observed, OBSERVED_LOAD, add(applied, _as_pair(hand_force)))  # one of the two is zero


@compile_cached
def integrate(problem: OdeProblem, out: Array) -> None:
    """Fill `out` (trials, steps, channels) with what `two_link.integrate` observes, which leaves out the wrist."""
    runge_kutta(_derivative, problem, out)

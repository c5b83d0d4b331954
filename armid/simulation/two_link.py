"""The two-link subject, whose hand moves with the robot's handle.

    (I + Jᵀ Λ J) q̈ = τ_subject + τ_applied − C q̇ + Jᵀ (F₀ − Λ J̇ q̇)

I, C and J are the arm's inertia, Coriolis matrix and Jacobian, and Λ and F₀ are the robot's (robots.py). τ_applied is
the torque of a torque drive. `subject_torque` gives τ_subject, and `link_slopes` solves the equation. The other subjects
with a hand build on those two.

Beside q and q̇, the state carries the cosine and sine of each link's angle from +x. Integrating those four spares every
trigonometric call, which would otherwise take most of the time.
"""

import math
from typing import Any

import numpy as np

from armid.arrays import Array, Pair
from armid.mechanics.equations import inertia_entries, velocity_torque
from armid.mechanics.kinematics import joint_torque
from armid.simulation.compiling import compile_cached, compile_inline
from armid.simulation.design import Design
from armid.simulation.feedforward import FEEDFORWARD_TORQUE, PLANNED_DISPLACEMENT, PLANNED_VELOCITY, STIFFNESS_GAIN
from armid.simulation.integrator import OdeProblem, delayed_state, runge_kutta
from armid.simulation.planar import (
    Vector,
    add,
    combine,
    dot,
    multiply,
    multiply_symmetric,
    quarter_turn,
    scale,
    solve_symmetric,
    subtract,
)
from armid.simulation.robots import ROBOT, handle_law, robot_constants

CORRECTION_LAG = 0.1  # s, the time constant with which a voluntary correction builds up

# Where each pair of numbers starts in the state.
ANGLE = 0  # shoulder and elbow, rad
VELOCITY = 2  # rad/s
UPPER_DIRECTION = 4  # the cosine and sine of q1
FORE_DIRECTION = 6  # the cosine and sine of q1 + q2
LINK_STATES = 8
_CORRECTION = LINK_STATES  # N m; only a subject with a voluntary correction has this pair
# A subject with a muscle lag has one more pair after those: the velocity that the dampers feel, in rad/s.

# Where each pair starts in what is observed.
OBSERVED_ANGLE = 0  # rad
OBSERVED_POSITION = 2  # of the hand, m
OBSERVED_LOAD = 4  # the force on the hand in N, or under a torque drive the joint torques in N m
OBSERVED_CHANNELS = 6

# The inputs start with the command. Any further channels are those of feedforward.py.
COMMAND = 0
COMMAND_CHANNELS = 2

CONSTANTS = np.dtype(
    [
        # The links.
        ("a14", float),  # kg m²
        ("a2", float),
        ("a3", float),
        ("upper_length", float),  # m
        ("fore_length", float),
        # What drives them.
        ("robot", ROBOT),
        ("home", float, 2),  # m, where the hand starts
        ("torque_gain", float),  # N m at the joints for a unit of command: 1 under a torque drive, else 0
        ("steady_torque", float, 2),  # N m, the steady load of a torque drive
        # The subject's springs and dampers.
        ("rest", float, 2),  # rad, the posture at the start
        ("holding_torque", float, 2),  # N m, which balances the steady load in that posture
        ("stiffness", float, (2, 2)),  # N m/rad
        ("stiffness_factor", float),  # on the stiffness in this trial
        ("damping", float, (2, 2)),  # N m s/rad
        ("lag_rate", float),  # 1/s, see `lag_velocity`; 0 for no lag
        ("softening_share", float),  # see `soften`
        ("softening_knee", float),  # rad
        # Feedback.
        ("reflex_stiffness", float, (2, 2)),  # N m/rad
        ("reflex_damping", float, (2, 2)),  # N m s/rad
        ("reflex_delay_steps", float),  # 0 for no reflex
        ("correction_gain", float),  # a multiple of the stiffness
        ("correction_delay_steps", float),
        # Motor noise.
        ("motor_noise", float),  # N m, standard deviation
        ("noise_per_torque", float),  # further standard deviation, as a share of the subject's torque
    ]
)


def initial_state(design: Design, postures: Array) -> Array:
    """Return the state (trials, states) at rest in each trial's posture (trials, 2), in rad."""
    upper_angle = postures[:, 0]
    fore_angle = postures.sum(axis=1)
    zero_pair = np.zeros_like(postures)
    columns = [postures, zero_pair, np.cos(upper_angle), np.sin(upper_angle), np.cos(fore_angle), np.sin(fore_angle)]
    if design.subject.correction_gain:
        columns.append(zero_pair)
    if design.subject.muscle_lag:
        columns.append(zero_pair)
    return np.column_stack(columns)


def trial_constants(design: Design, start: Array, step: float, random: np.random.Generator) -> Array:
    """Return a CONSTANTS record for each initial state in `start`, for integration steps of `step` s."""
    subject = design.subject
    upper_length, fore_length = design.arm.lengths
    postures = start[:, ANGLE : ANGLE + 2]
    upper = upper_length * start[:, UPPER_DIRECTION : UPPER_DIRECTION + 2]
    fore = fore_length * start[:, FORE_DIRECTION : FORE_DIRECTION + 2]
    steady_load = np.array(design.protocol.steady_load)

    constants = np.zeros(len(start), CONSTANTS)
    constants["a14"], constants["a2"], constants["a3"] = np.ravel(subject.inertia)
    constants["upper_length"] = upper_length
    constants["fore_length"] = fore_length

    constants["robot"] = robot_constants(design)
    constants["home"] = upper + fore
    if design.protocol.drive == "torque":
        constants["torque_gain"] = 1
        constants["steady_torque"] = steady_load
        constants["holding_torque"] = -steady_load
    else:
        constants["holding_torque"] = -joint_torque(postures, steady_load, design.arm)

    constants["rest"] = postures
    constants["stiffness"] = subject.stiffness_by_trial(len(start))
    constants["stiffness_factor"] = subject.draw_stiffness_factors(len(start), random)
    constants["damping"] = subject.damping
    constants["lag_rate"] = subject.lag_rate
    constants["softening_share"], constants["softening_knee"] = subject.softening_in_radians

    if subject.has_reflex:
        constants["reflex_stiffness"] = subject.reflex_stiffness
        constants["reflex_damping"] = subject.reflex_damping
        constants["reflex_delay_steps"] = subject.reflex_delay / step
    constants["correction_gain"] = subject.correction_gain
    constants["correction_delay_steps"] = subject.correction_delay / step

    constants["motor_noise"] = subject.motor_noise
    constants["noise_per_torque"] = subject.noise_per_torque
    return constants


def fastest_rate(design: Design) -> float:
    """Return 0, since this subject has no mode beyond those of its two links, which motion.py counts."""
    return 0.0


@compile_inline
def read_pair(values: Any, first: int) -> Pair:
    return values[first], values[first + 1]


@compile_inline
def write_pair(values: Array, first: int, pair: Pair) -> None:
    values[first], values[first + 1] = pair


@compile_inline
def applied_torque(constants: Any, command: Pair) -> Pair:
    """Return τ_applied in N m. It is zero unless the drive is a torque drive."""
    return add(constants.steady_torque, scale(constants.torque_gain, command))


@compile_inline
def link_slopes(
    state: Any, constants: Any, home: Vector, command: Pair, torque: Pair, known_linear: bool
) -> tuple[Any, Any]:
    """Solve the module's equation of motion.

    Args:
        state: An array or a tuple that starts with the LINK_STATES.
        constants: A CONSTANTS record.
        home: As for `handle_law`.
        command: The drive's command at this instant.
        torque: τ_subject in N m.
        known_linear: As for `handle_law`.

    Returns:
        A tuple of the rates of change of the LINK_STATES, and a tuple of the OBSERVED_CHANNELS.
    """
    v1, v2 = read_pair(state, VELOCITY)
    upper_direction = read_pair(state, UPPER_DIRECTION)
    fore_direction = read_pair(state, FORE_DIRECTION)

    # The hand's motion.
    upper = scale(constants.upper_length, upper_direction)
    fore = scale(constants.fore_length, fore_direction)
    hand = add(upper, fore)
    shoulder_column = quarter_turn(hand)  # of J
    elbow_column = quarter_turn(fore)
    hand_velocity = combine(v1, shoulder_column, v2, elbow_column)
    centripetal = combine(-(v1**2), upper, -((v1 + v2) ** 2), fore)  # J̇ q̇

    # The force on the hand is F = free_force − Λ J q̈.
    robot = handle_law(constants.robot, home, hand, hand_velocity, command, known_linear)
    free_force = subtract(robot.force, multiply_symmetric(robot.mass, centripetal))
    force_per_shoulder = multiply_symmetric(robot.mass, shoulder_column)  # the columns of Λ J
    force_per_elbow = multiply_symmetric(robot.mass, elbow_column)

    # The left-hand side: I + Jᵀ Λ J.
    cos_elbow = dot(upper_direction, fore_direction)
    i11, i12, i22 = inertia_entries(constants.a14, constants.a2, constants.a3 * cos_elbow)
    inertia = (
        i11 + dot(shoulder_column, force_per_shoulder),
        i12 + dot(shoulder_column, force_per_elbow),
        i22 + dot(elbow_column, force_per_elbow),
    )

    # The right-hand side.
    sin_elbow = dot(quarter_turn(upper_direction), fore_direction)
    coriolis = velocity_torque(constants.a3 * sin_elbow, v1, v2)
    applied = applied_torque(constants, command)
    from_handle = (dot(shoulder_column, free_force), dot(elbow_column, free_force))
    net_torque = add(subtract(add(torque, applied), coriolis), from_handle)

    acceleration1, acceleration2 = solve_symmetric(inertia, net_torque)
    upper_turning = scale(v1, quarter_turn(upper_direction))
    fore_turning = scale(v1 + v2, quarter_turn(fore_direction))
    slopes = (v1, v2, acceleration1, acceleration2, *upper_turning, *fore_turning)

    hand_force = subtract(free_force, combine(acceleration1, force_per_shoulder, acceleration2, force_per_elbow))
    load = add(applied, hand_force)  # one of the two is zero, whichever the drive
    return slopes, (*read_pair(state, ANGLE), *hand, *load)


@compile_inline
def move_links(state: Array, constants: Any, command: Pair, torque: Pair, slope: Array, observed: Array) -> None:
    """Write the results of `link_slopes` into the arrays that `runge_kutta` reads."""
    slopes, observation = link_slopes(state, constants, constants.home, command, torque, False)
    for entry in range(LINK_STATES):
        slope[entry] = slopes[entry]
    for channel in range(OBSERVED_CHANNELS):
        observed[channel] = observation[channel]


@compile_inline
def soften(displacement: float, share: float, knee: float) -> float:
    """Return the displacement at which a linear spring gives the torque of a softening one, in rad.

    It is (1 − share) d + share × knee × tanh(d / knee): the spring loses `share` of its stiffness beyond `knee` rad.
    """
    return (1 - share) * displacement + share * knee * math.tanh(displacement / knee)


@compile_inline
def lag_velocity(velocity: float, lag_rate: float, state: Array, slope: Array, entry: int) -> float:
    """Return the velocity u in rad/s that a joint's damper feels through a tendon, and write u̇ into `slope`.

    u obeys τ u̇ + u = q̇, so that B u is the torque of the impedance B s / (1 + τ s). `lag_rate` is 1 / τ, and `entry` is
    u's place in the state. With a `lag_rate` of 0 there is no lag: u is q̇, and the state has no such entry.
    """
    if not lag_rate:
        return velocity
    slope[entry] = lag_rate * (velocity - state[entry])
    return state[entry]


@compile_inline
def impedance_torque(constants: Any, stiffness_factor: float, displacement: Pair, velocity: Pair) -> Pair:
    """Return factor × K Δq + B q̇ in N m, with which the joints' springs and dampers resist a motion."""
    elastic = multiply(constants.stiffness, displacement)
    viscous = multiply(constants.damping, velocity)
    return add(scale(stiffness_factor, elastic), viscous)


@compile_inline
def _delayed_pair(history: Array, instant: float, first: int) -> Pair:
    return delayed_state(history, instant, first), delayed_state(history, instant, first + 1)


@compile_inline
def _reflex_torque(constants: Any, history: Array, now: float) -> Pair:
    """Return K_reflex Δq(t − delay) + B_reflex q̇(t − delay) in N m, with which the reflex resists a motion."""
    instant = now - constants.reflex_delay_steps
    displacement = subtract(_delayed_pair(history, instant, ANGLE), constants.rest)
    velocity = _delayed_pair(history, instant, VELOCITY)
    return add(multiply(constants.reflex_stiffness, displacement), multiply(constants.reflex_damping, velocity))


@compile_inline
def _correction_slope(correction: Pair, constants: Any, history: Array, now: float) -> Pair:
    """Return ċ in N m/s, where the voluntary correction c obeys CORRECTION_LAG ċ + c = −gain K Δq(t − delay)."""
    instant = now - constants.correction_delay_steps
    displacement = subtract(_delayed_pair(history, instant, ANGLE), constants.rest)
    gain = constants.correction_gain * constants.stiffness_factor
    target = scale(-gain, multiply(constants.stiffness, displacement))
    return scale(1 / CORRECTION_LAG, subtract(target, correction))


@compile_inline
def _noise_deviation(constants: Any, torque: float) -> float:
    """Return the motor noise's standard deviation in N m, at a joint where the subject exerts `torque`."""
    if constants.noise_per_torque:
        return math.hypot(constants.motor_noise, constants.noise_per_torque * torque)
    return constants.motor_noise


@compile_inline
def subject_torque(
    state: Array, constants: Any, inputs: Array, noise: Array, history: Array, now: float, slope: Array
) -> Pair:
    """Return τ_subject in N m, and write the slopes of any lag and correction. `runge_kutta` explains the arguments.

    τ_subject = holding + feedforward − K Δq − B Δq̇ − reflex + correction + noise, where Δq and Δq̇ count from the planned
    motion if there is one, and else from rest. With a muscle lag, B acts on the lagged Δq̇.
    """
    displacement = subtract(read_pair(state, ANGLE), constants.rest)
    velocity = read_pair(state, VELOCITY)
    torque = read_pair(constants.holding_torque, 0)
    stiffness_factor = constants.stiffness_factor

    has_feedforward = len(inputs) > COMMAND_CHANNELS
    if has_feedforward:
        displacement = subtract(displacement, read_pair(inputs, PLANNED_DISPLACEMENT))
        velocity = subtract(velocity, read_pair(inputs, PLANNED_VELOCITY))
        torque = add(torque, read_pair(inputs, FEEDFORWARD_TORQUE))
        stiffness_factor *= inputs[STIFFNESS_GAIN]

    if constants.softening_share:
        displacement = (
            soften(displacement[0], constants.softening_share, constants.softening_knee),
            soften(displacement[1], constants.softening_share, constants.softening_knee),
        )
    if constants.lag_rate:
        entry = _CORRECTION + 2 if constants.correction_gain else LINK_STATES
        velocity = (
            lag_velocity(velocity[0], constants.lag_rate, state, slope, entry),
            lag_velocity(velocity[1], constants.lag_rate, state, slope, entry + 1),
        )
    torque = subtract(torque, impedance_torque(constants, stiffness_factor, displacement, velocity))

    if constants.reflex_delay_steps:
        torque = subtract(torque, _reflex_torque(constants, history, now))

    if constants.correction_gain:
        correction = read_pair(state, _CORRECTION)
        write_pair(slope, _CORRECTION, _correction_slope(correction, constants, history, now))
        torque = add(torque, correction)

    return (
        torque[0] + _noise_deviation(constants, torque[0]) * noise[0],
        torque[1] + _noise_deviation(constants, torque[1]) * noise[1],
    )


@compile_inline
def _derivative(
    state: Array, constants: Any, inputs: Array, noise: Array, history: Array, now: float, slope: Array, observed: Array
) -> None:
    torque = subject_torque(state, constants, inputs, noise, history, now, slope)
    move_links(state, constants, read_pair(inputs, COMMAND), torque, slope, observed)


@compile_cached
def integrate(problem: OdeProblem, out: Array) -> None:
    """Fill `out` (trials, steps, OBSERVED_CHANNELS) with each trial's motion."""
    runge_kutta(_derivative, problem, out)

"""One joint on a rotary actuator.

With Δq the joint's angle from rest and θ the actuator's, both in rad:

    I q̈ = τ_subject + τ,     τ_subject = noise − K Δq − B q̇ − reflex
    I_rotor θ̈ = τ_motor − τ,   τ_motor = gain × command − k_servo θ − b θ̇

τ is the torque on the limb. Through a grip it is k_grip (θ − Δq) + b_grip (θ̇ − q̇). Without one, limb and actuator move as
one body of inertia I + I_rotor. A torque drive is ideal: it has no rotor and no servo, so that τ is the command. With a
muscle lag, B acts on the lagged q̇ of `two_link.lag_velocity`.
"""

import math
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.simulation.compiling import compile_cached, compile_inline
from armid.simulation.design import Design
from armid.simulation.integrator import OdeProblem, delayed_state, runge_kutta
from armid.simulation.two_link import lag_velocity, soften

DEFAULT_ROTOR_INERTIA = 0.1  # kg m², the actuator's inertia unless [robot] mass gives it

# The entries of the state.
_ANGLE, _VELOCITY, _ROTOR_ANGLE, _ROTOR_VELOCITY = range(4)
_LAGGED_VELOCITY = 4  # only a subject with a muscle lag has this one

# What is observed: the actuator's angle from its start in rad, and the torque on the limb in N m.
OBSERVED_ANGLE, OBSERVED_TORQUE = range(2)
OBSERVED_CHANNELS = 2

_CONSTANTS = np.dtype(
    [
        # The subject.
        ("inertia", float),  # kg m²
        ("stiffness", float),  # N m/rad in this trial
        ("damping", float),  # N m s/rad
        ("lag_rate", float),  # 1/s; 0 for no lag
        ("softening_share", float),  # see `two_link.soften`
        ("softening_knee", float),  # rad
        ("reflex_stiffness", float),  # N m/rad
        ("reflex_damping", float),  # N m s/rad
        ("reflex_delay_steps", float),  # 0 for no reflex
        ("motor_noise", float),  # N m, standard deviation
        ("grip_stiffness", float),  # N m/rad; 0 for no grip, which is a rigid one
        ("grip_damping", float),  # N m s/rad
        # The actuator.
        ("rotor_inertia", float),  # kg m²
        ("servo_stiffness", float),  # N m/rad
        ("viscosity", float),  # N m s/rad, the servo's damping included
        ("command_gain", float),  # N m for a unit of command
    ]
)


def initial_state(design: Design, postures: Array) -> Array:
    """Return the state at rest in each posture (trials, 1). It is zero, since angles count from the posture."""
    last_entry = _LAGGED_VELOCITY if design.subject.muscle_lag else _ROTOR_VELOCITY
    return np.zeros((len(postures), last_entry + 1))


def _shared_constants(design: Design) -> Array:
    """Return one record with all that depends neither on the trial nor on the step."""
    subject, robot = design.subject, design.robot
    constants = np.zeros((), _CONSTANTS)
    constants["inertia"] = subject.inertia
    constants["stiffness"] = subject.stiffness
    constants["damping"] = subject.damping
    constants["lag_rate"] = subject.lag_rate
    constants["softening_share"], constants["softening_knee"] = subject.softening_in_radians
    constants["reflex_stiffness"], constants["reflex_damping"], _ = subject.reflex_parameters.values()
    constants["motor_noise"] = subject.motor_noise
    if subject.grip:
        constants["grip_stiffness"], constants["grip_damping"] = subject.grip

    if design.protocol.drive == "position":
        servo_stiffness, servo_damping = robot.servo
        constants["rotor_inertia"] = DEFAULT_ROTOR_INERTIA if robot.mass is None else robot.mass
        constants["servo_stiffness"] = servo_stiffness
        constants["viscosity"] = servo_damping + robot.damping
        constants["command_gain"] = servo_stiffness
    else:
        constants["command_gain"] = 1
    return constants


def trial_constants(design: Design, start: Array, step: float, random: np.random.Generator) -> Array:
    """Return a record for each initial state in `start`, for integration steps of `step` s."""
    subject = design.subject
    constants = np.full(len(start), _shared_constants(design))
    factors = subject.draw_stiffness_factors(len(start), random)
    constants["stiffness"] = subject.stiffness_by_trial(len(start))[:, 0, 0] * factors
    if subject.has_reflex:
        constants["reflex_delay_steps"] = subject.reflex_delay / step
    return constants


def fastest_rate(design: Design) -> float:
    """Return a bound in 1/s on the fastest mode: the larger of √(Σ k / I) and Σ b / I, summed over limb and rotor."""
    constants = _shared_constants(design)
    if design.subject.grip:
        limb_inertia = constants["inertia"]
        rotor_inertia = constants["rotor_inertia"]
    else:
        limb_inertia = rotor_inertia = constants["inertia"] + constants["rotor_inertia"]

    limb_stiffness = abs(constants["stiffness"]) + constants["grip_stiffness"]
    rotor_stiffness = constants["servo_stiffness"] + constants["grip_stiffness"]
    oscillation_rate = math.sqrt(limb_stiffness / limb_inertia + rotor_stiffness / rotor_inertia)

    limb_damping = abs(constants["damping"]) + constants["grip_damping"]
    rotor_damping = constants["viscosity"] + constants["grip_damping"]
    decay_rate = limb_damping / limb_inertia + rotor_damping / rotor_inertia
    return max(oscillation_rate, float(decay_rate))


@compile_inline
def _subject_torque(state: Array, constants: Any, noise: Array, history: Array, now: float, slope: Array) -> float:
    """Return τ_subject in N m, and write the slope of any lag."""
    displacement = soften(state[_ANGLE], constants.softening_share, constants.softening_knee)
    velocity = lag_velocity(state[_VELOCITY], constants.lag_rate, state, slope, _LAGGED_VELOCITY)
    torque = constants.motor_noise * noise[0] - constants.stiffness * displacement - constants.damping * velocity
    if constants.reflex_delay_steps:
        instant = now - constants.reflex_delay_steps
        torque -= constants.reflex_stiffness * delayed_state(history, instant, _ANGLE)
        torque -= constants.reflex_damping * delayed_state(history, instant, _VELOCITY)
    return torque


@compile_inline
def _derivative(
    state: Array, constants: Any, inputs: Array, noise: Array, history: Array, now: float, slope: Array, observed: Array
) -> None:
    subject_torque = _subject_torque(state, constants, noise, history, now, slope)
    motor_torque = (
        constants.command_gain * inputs[0]
        - constants.servo_stiffness * state[_ROTOR_ANGLE]
        - constants.viscosity * state[_ROTOR_VELOCITY]
    )
    if constants.grip_stiffness:
        grip_torque = constants.grip_stiffness * (state[_ROTOR_ANGLE] - state[_ANGLE])
        grip_torque += constants.grip_damping * (state[_ROTOR_VELOCITY] - state[_VELOCITY])
        acceleration = (subject_torque + grip_torque) / constants.inertia
        rotor_acceleration = (motor_torque - grip_torque) / constants.rotor_inertia
    else:
        acceleration = (subject_torque + motor_torque) / (constants.inertia + constants.rotor_inertia)
        rotor_acceleration = acceleration

    slope[_ANGLE] = state[_VELOCITY]
    slope[_VELOCITY] = acceleration
    slope[_ROTOR_ANGLE] = state[_ROTOR_VELOCITY]
    slope[_ROTOR_VELOCITY] = rotor_acceleration
    observed[OBSERVED_ANGLE] = state[_ROTOR_ANGLE]
    observed[OBSERVED_TORQUE] = motor_torque - constants.rotor_inertia * rotor_acceleration


@compile_cached
def integrate(problem: OdeProblem, out: Array) -> None:
    """Fill `out` (trials, steps, OBSERVED_CHANNELS) with each trial's motion. The one input is the command."""
    runge_kutta(_derivative, problem, out)

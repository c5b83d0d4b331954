"""What the subject does by plan and not by feedback: a reach with its feedforward torque, and a change of stiffness."""

from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.mechanics.dynamics import inverse_dynamics
from armid.mechanics.kinematics import forward_kinematics, joint_torque
from armid.simulation.design import Design
from armid.simulation.protocols import minimum_jerk
from armid.simulation.sections import Subject

_STIFFNESS_CHANGE_DURATION = 0.05  # s, centred on the time that [subject] stiffness_change gives

# Where each part of the plan starts among the integrator's input channels. The first two channels are the command.
PLANNED_DISPLACEMENT = 2  # rad from the start, at each joint
PLANNED_VELOCITY = 4  # rad/s at each joint
FEEDFORWARD_TORQUE = 6  # N m at each joint
STIFFNESS_GAIN = 8  # the factor on K
_INPUT_CHANNELS = 9

_MINIMUM_JERK = np.polynomial.Polynomial([0, 0, 0, 10, -15, 6])  # `minimum_jerk` in a form that can be differentiated


class _Reach(NamedTuple):
    """A planned motion of the joints. Each array is (times, 2)."""

    displacement: Array  # rad from the start
    velocity: Array  # rad/s
    acceleration: Array  # rad/s²


def stiffness_gain(subject: Subject, time: Array) -> Array:
    """Return the factor on K at each time in s. It is 1 until any `stiffness_change`, and then goes smoothly to that."""
    change_time, final_gain = subject.stiffness_change or (0.0, 1.0)
    progress = minimum_jerk(time - change_time + _STIFFNESS_CHANGE_DURATION / 2, _STIFFNESS_CHANGE_DURATION)
    return 1 + (final_gain - 1) * progress


def has_feedforward(design: Design) -> bool:
    return design.protocol.kind == "reach" or design.subject.stiffness_change is not None


def inputs_with_feedforward(design: Design, commands: Array, time: Array) -> Array:
    """Return the integrator's inputs for each waveform at each of the protocol's places.

    Args:
        design: One that `has_feedforward`.
        commands: Shape (waveforms, times, 2).
        time: In s, shape (times,).

    Returns:
        Shape (places × waveforms, times, 9), with all the waveforms of the first place first.
    """
    places = design.protocol.places
    inputs = np.zeros((len(places), len(commands), len(time), _INPUT_CHANNELS))
    inputs[..., :PLANNED_DISPLACEMENT] = commands
    inputs[..., STIFFNESS_GAIN] = stiffness_gain(design.subject, time)
    if design.protocol.kind == "reach":
        for place, target_deg in enumerate(places):
            target = np.radians(target_deg)
            reach = _plan_reach(design, target, time)
            torque = _driving_torque(design, reach, time) + _reflex_compensation(design, target, time)
            inputs[place, ..., PLANNED_DISPLACEMENT : PLANNED_DISPLACEMENT + 2] = reach.displacement
            inputs[place, ..., PLANNED_VELOCITY : PLANNED_VELOCITY + 2] = reach.velocity
            inputs[place, ..., FEEDFORWARD_TORQUE : FEEDFORWARD_TORQUE + 2] = torque
    return inputs.reshape(-1, len(time), _INPUT_CHANNELS)


def _start_of_reach(design: Design) -> Array:
    return np.radians(design.protocol.postures_deg[0])


def _plan_reach(design: Design, target: Array, time: Array) -> _Reach:
    """Plan a minimum-jerk motion of the joints, which takes the whole trial to reach `target` in rad."""
    duration = design.protocol.duration
    distance = target - _start_of_reach(design)
    phase = np.clip(time / duration, 0, 1)
    return _Reach(
        displacement=np.outer(_MINIMUM_JERK(phase), distance),
        velocity=np.outer(_MINIMUM_JERK.deriv(1)(phase), distance) / duration,
        acceleration=np.outer(_MINIMUM_JERK.deriv(2)(phase), distance) / duration**2,
    )


def _driving_torque(design: Design, reach: _Reach, time: Array) -> Array:
    """Return the torque (times, 2) in N m that moves arm and handle along a reach: I q̈ + C q̇ − Jᵀ F.

    F is the force that the subject expects from the handle: that of its mass, its damping and the steady load, and of
    the force fields if the subject is adapted to them.
    """
    start = _start_of_reach(design)
    angle = start + reach.displacement
    a14, a2, a3 = np.ravel(design.subject.inertia)
    torque = inverse_dynamics(angle, reach.velocity, reach.acceleration, {"a1+a4": a14, "a2": a2, "a3": a3})
    if design.protocol.drive == "torque":
        return torque

    robot = design.robot
    steady_load = np.array(design.protocol.steady_load)
    hand = forward_kinematics(angle, design.arm)
    hand_velocity = np.gradient(hand, time, axis=0)
    hand_acceleration = np.gradient(hand_velocity, time, axis=0)
    expected_force = steady_load - robot.point_mass * hand_acceleration - robot.damping * hand_velocity
    if design.subject.adapted:
        expected_force += hand_velocity @ np.transpose(robot.field)
        expected_force += (hand - hand[0]) @ np.transpose(robot.stiffness_field)
    already_held = joint_torque(start, steady_load, design.arm)
    return torque - joint_torque(angle, expected_force, design.arm) + already_held


def _reflex_compensation(design: Design, target: Array, time: Array) -> Array:
    """Return the torque (times, 2) in N m that cancels the reflex's answer to the reach itself.

    The reflex then resists only what was not planned.
    """
    subject = design.subject
    delayed = _plan_reach(design, target, time - subject.reflex_delay)
    elastic = delayed.displacement @ np.transpose(subject.reflex_stiffness)
    viscous = delayed.velocity @ np.transpose(subject.reflex_damping)
    return elastic + viscous

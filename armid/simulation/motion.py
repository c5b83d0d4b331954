"""What really happens in a designed experiment, before any sensor sees it."""

import functools
import math
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.dynamics import inertia_matrix
from armid.mechanics.kinematics import jacobian
from armid.signals.resampling import interpolate
from armid.simulation import batched, compliant_grip, muscle_arm, one_joint, patient, three_link, two_link
from armid.simulation.design import LONGEST_STEP, MAX_STEPS, Design
from armid.simulation.feedforward import has_feedforward, inputs_with_feedforward
from armid.simulation.integrator import OdeProblem
from armid.simulation.noise import first_order_noise
from armid.simulation.protocols import Schedule, commands, schedule_trials
from armid.simulation.robots import SLIP_SPEED

NOISE_CORNER = 2.0  # Hz, of the first-order low-pass filter that shapes the motor noise

# The most that the step times the fastest mode's rate may be. Runge–Kutta's error in one step of that mode is then about
# 0.3⁵ / 120, or 2 parts in 100,000.
_LARGEST_STEP_TIMES_RATE = 0.3
_STRIDE_ROUNDING = 1e-9  # so that a whole number of steps to a sample is not rounded up to the next

# rad. A joint that turns this far from where it started has left any limb's range, so the simulation has diverged.
_ONE_JOINT_RANGE = np.pi / 2
_SHOULDER_RANGE = np.pi


@dataclass(frozen=True)
class TrueMotion:
    """The noise-free signals at every integration step, in the recording's frame.

    Each array has the shape (trials, steps, joints), but `command` has a row for each waveform and not for each trial.
    """

    schedule: Schedule
    step: float  # s
    stride: int  # steps from one sample to the next
    angle: Array  # rad
    position: Array  # of the handle in m; one joint has no hand, so there it is the angle
    load: Array  # the force on the hand in N; for a torque drive or one joint, the joint torque in N m
    command: Array


@dataclass(frozen=True)
class _Preparation:
    """The part of a simulation that no seed changes. The last three fields are those of an `OdeProblem`."""

    schedule: Schedule
    step: float  # s
    stride: int  # steps from one sample to the next
    commands: Array  # (waveforms, 2 steps + 1, joints), at every half step and in the recording's frame
    initial_state: Array
    inputs: Array
    input_index: Array

    @property
    def step_count(self) -> int:
        return self.commands.shape[1] // 2


class _Signals(NamedTuple):
    """The fields of `TrueMotion` that come from the integrator."""

    angle: Array
    position: Array
    load: Array


def true_motion(design: Design, random: np.random.Generator) -> TrueMotion:
    """Integrate every trial from rest, with motor noise that is stationary from the start."""
    if design.protocol.is_clinical:
        return _motion_of_patient(design, random)
    return _integrate(design, _prepare(design), random)


def _motion_of_patient(design: Design, random: np.random.Generator) -> TrueMotion:
    protocol = design.protocol
    stride = math.ceil(1 / (design.measurement.rate * LONGEST_STEP) - _STRIDE_ROUNDING)
    step = 1 / (design.measurement.rate * stride)
    noise = np.zeros((protocol.trials, design.samples * stride, 1))
    first_order_noise(random, math.exp(-2 * math.pi * NOISE_CORNER * step), noise)
    motor_noise = design.subject.motor_noise * noise[..., 0]

    names = [f"s{speed:g}" for speed in protocol.speeds_deg] if protocol.kind == "stretch" else ["drop"]
    waveform = np.tile(np.arange(len(names)), protocol.repeats)
    if protocol.kind == "stretch":
        angle, torque = patient.stretch(design, np.radians(protocol.speeds_deg)[waveform], motor_noise, step, random)
        command = angle[: len(names)] - angle[0, 0]
    else:
        angle = patient.swing(design, motor_noise, step, random)
        torque, command = np.zeros_like(angle), np.zeros_like(angle[:1])
    schedule = Schedule(np.zeros_like(waveform), waveform, [{"perturbation": names[index]} for index in waveform])
    return TrueMotion(schedule, step, stride, angle[..., None], angle[..., None], torque[..., None], command[..., None])


def continuous_motion(design: Design, played: Array, random: np.random.Generator) -> TrueMotion:
    """Integrate one long trial at each of the design's postures, under the commands `played` (postures, samples, joints)."""
    stride = _steps_per_sample(design)
    step = 1 / (design.measurement.rate * stride)
    samples = np.arange(played.shape[1])
    half_steps = np.minimum(np.arange(2 * stride * len(samples) + 1) / (2 * stride), samples[-1])
    waveforms = interpolate(samples, played.swapaxes(0, 1), half_steps).swapaxes(0, 1).copy()
    inputs = waveforms.copy()
    inputs[..., 0] *= _load_mirror(design)
    each = np.arange(len(played))
    initial_state = _subject_module(design).initial_state(design, np.radians(design.protocol.postures_deg))
    prepared = _Preparation(Schedule(each, each, []), step, stride, waveforms, initial_state, inputs, each)
    return _integrate(design, prepared, random)


def _integrate(design: Design, prepared: _Preparation, random: np.random.Generator) -> TrueMotion:
    noise = _draw_motor_noise(design, prepared, random)
    constants = _subject_module(design).trial_constants(design, prepared.initial_state, prepared.step, random)
    problem = OdeProblem(prepared.initial_state, constants, prepared.inputs, prepared.input_index, noise, prepared.step)

    step_count = prepared.step_count
    if design.protocol.joints == 1:
        signals = _integrate_one_joint(design, problem, step_count, prepared.schedule)
    else:
        signals = _integrate_arm(design, problem, step_count)
    return TrueMotion(
        schedule=prepared.schedule,
        step=prepared.step,
        stride=prepared.stride,
        angle=signals.angle,
        position=signals.position,
        load=signals.load,
        command=prepared.commands[:, :-1:2],
    )


def _subject_module(design: Design) -> ModuleType:
    """Return the module that simulates the design's subject. Each has these four functions:

    initial_state(design, postures)               the state (trials, states) at rest
    trial_constants(design, start, step, random)  a record of constants for each trial
    fastest_rate(design)                          in 1/s, of any mode beyond those of two links with K and B
    integrate(problem, out)                       fills `out`; all with a hand observe two_link.py's channels
    """
    subject = design.subject
    if design.protocol.joints == 1:
        return one_joint
    if subject.grip:
        return compliant_grip
    if subject.co_contraction:
        return muscle_arm
    if subject.wrist_stiffness:
        return three_link
    return two_link


@functools.lru_cache(maxsize=1)
def _prepare(design: Design) -> _Preparation:
    """Work out all that no seed changes.

    The result for the last design is cached, since a Monte Carlo run simulates one design with many seeds. Those
    simulations share its arrays and labels, so nothing may write into them.
    """
    protocol = design.protocol
    schedule = schedule_trials(protocol)
    stride = _steps_per_sample(design)
    step = 1 / (design.measurement.rate * stride)
    half_step_count = 2 * design.samples * stride
    waveforms = commands(protocol, half_step_count, step / 2)

    inputs = waveforms.copy()
    inputs[..., 0] *= _load_mirror(design)
    input_index = schedule.waveform
    if has_feedforward(design):
        inputs = inputs_with_feedforward(design, inputs, step / 2 * np.arange(half_step_count + 1))
        input_index = schedule.waveform + len(waveforms) * schedule.posture

    # Every reach starts from the first posture, and its place is its target.
    start_index = np.zeros_like(schedule.posture) if protocol.kind == "reach" else schedule.posture
    postures = np.radians(protocol.postures_deg)[start_index]
    initial_state = _subject_module(design).initial_state(design, postures)
    return _Preparation(schedule, step, stride, waveforms, initial_state, inputs, input_index)


def _load_mirror(design: Design) -> float:
    """Return the factor on the first channel of command and load, between the recording's frame and the integrator's.

    The integrator's arm is always a right one. A left arm's x is mirrored, but its joint torques are not.
    """
    return 1.0 if design.on_joints else design.arm.mirror


def _draw_motor_noise(design: Design, prepared: _Preparation, random: np.random.Generator) -> Array:
    """Return motor noise of unit variance, shape (trials, steps + 1, joints), or zeros for a subject who has none."""
    noise = np.zeros((len(prepared.initial_state), prepared.step_count + 1, design.protocol.joints))
    if design.subject.motor_noise or design.subject.noise_per_torque:
        correlation = math.exp(-2 * math.pi * NOISE_CORNER * prepared.step)
        first_order_noise(random, correlation, noise)
    return noise


def _integrate_one_joint(design: Design, problem: OdeProblem, step_count: int, schedule: Schedule) -> _Signals:
    observed = np.empty((len(problem.initial_state), step_count, one_joint.OBSERVED_CHANNELS))
    one_joint.integrate(problem, observed)
    displacement = observed[..., one_joint.OBSERVED_ANGLE, None]
    torque = observed[..., one_joint.OBSERVED_TORQUE, None]
    if not np.abs(displacement).max() < _ONE_JOINT_RANGE:  # written so that a NaN fails too
        raise ArmidError(
            "the simulation diverges, with the joint past its range. Lower [protocol] amplitude and [subject] "
            "motor_noise, or make its stiffness and damping restoring (positive)."
        )
    angle = displacement + np.radians(design.protocol.postures_deg)[schedule.posture, None]
    return _Signals(angle=angle, position=angle, load=torque)


def _integrate_arm(design: Design, problem: OdeProblem, step_count: int) -> _Signals:
    """Integrate any subject with a hand, and bring the result into the recording's frame."""
    # Each channel is contiguous in memory, which makes all later work on one channel faster.
    by_channel = np.empty((two_link.OBSERVED_CHANNELS, len(problem.initial_state), step_count))
    observed = by_channel.transpose(1, 2, 0)
    subject_module = _subject_module(design)
    if subject_module is two_link and batched.can_integrate(problem):
        batched.integrate(problem, observed)
    else:
        subject_module.integrate(problem, observed)

    angle = observed[..., two_link.OBSERVED_ANGLE : two_link.OBSERVED_ANGLE + 2]
    position = observed[..., two_link.OBSERVED_POSITION : two_link.OBSERVED_POSITION + 2]
    load = observed[..., two_link.OBSERVED_LOAD : two_link.OBSERVED_LOAD + 2]
    _check_arm_in_range(design, observed, problem.step)

    shoulder_x, shoulder_y = design.arm.origin
    position[..., 0] *= design.arm.mirror
    position[..., 0] += shoulder_x
    position[..., 1] += shoulder_y
    load[..., 0] *= _load_mirror(design)
    return _Signals(angle, position, load)


def _check_arm_in_range(design: Design, observed: Array, step: float) -> None:
    """Refuse a run that diverged, or that took the elbow where hand data no longer give its angle."""
    shoulder = observed[..., two_link.OBSERVED_ANGLE]
    elbow = observed[..., two_link.OBSERVED_ANGLE + 1]
    elbow_is_flexed = (elbow > 0) & (elbow < np.pi)
    shoulder_in_range = np.abs(shoulder - shoulder[:, :1]) < _SHOULDER_RANGE
    is_valid = elbow_is_flexed & shoulder_in_range & np.isfinite(observed[..., two_link.OBSERVED_LOAD])
    if is_valid.all():
        return

    trial, index = np.argwhere(~is_valid)[0]
    if design.robot.lengths and np.isnan(observed[trial, index]).any():
        cause = "the hand is out of the robot's reach. Check [robot] base and lengths against the postures."
    else:
        cause = (
            "the simulation diverges, with a joint past its range. Lower [protocol] amplitude, bend the elbow more, "
            "or make [subject] stiffness and damping restoring (positive)."
        )
        if np.any(design.robot.stiffness_field):
            cause += (
                " A divergent [robot] stiffness_field must be weaker than the hand's stiffness, or the trials brief."
            )
    raise ArmidError(f"trial {trial + 1}, at {index * step:.3f} s: {cause}")


def _steps_per_sample(design: Design) -> int:
    """Return the fewest integration steps to a sample that are short enough for the fastest mode."""
    fastest_rate = max(_subject_module(design).fastest_rate(design), design.subject.lag_rate)
    if design.protocol.joints == 2:
        fastest_rate = max(_fastest_link_rate(design), fastest_rate)
    step = 1 / max(1 / LONGEST_STEP, fastest_rate / _LARGEST_STEP_TIMES_RATE)
    if design.protocol.trials * design.protocol.duration / step > MAX_STEPS:
        raise ArmidError(
            f"the arm and robot are so stiff that they need steps of {step:.2g} s, too many to simulate. "
            "Check the units of [subject] stiffness, damping, inertia and any muscle_lag, and of [robot] servo."
        )
    return math.ceil(1 / (design.measurement.rate * step) - _STRIDE_ROUNDING)


def _fastest_link_rate(design: Design) -> float:
    """Return a bound in 1/s on the fastest mode of the two links, over the design's postures.

    It is the larger of √|eig(I⁻¹ K)| and |eig(I⁻¹ B)|. A spring or damper c at the handle adds c Jᵀ J to K or B. The
    robot's mass is left out, which can only raise the bound.
    """
    postures = np.radians(design.protocol.postures_deg)
    stiffness, damping = design.subject.matrices
    stiffness = np.maximum(stiffness, design.subject.learned_stiffness or stiffness)
    if design.protocol.drive != "torque":
        servo_stiffness, servo_damping = design.active_servo
        servo_stiffness += np.abs(design.robot.stiffness_field).max()
        handle_damping = servo_damping + design.robot.damping + design.robot.friction / SLIP_SPEED
        jacobians = jacobian(postures, design.arm)
        handle_to_joints = jacobians.swapaxes(-1, -2) @ jacobians
        stiffness = stiffness + servo_stiffness * handle_to_joints
        damping = damping + handle_damping * handle_to_joints

    inverse_inertia = np.linalg.inv(inertia_matrix(postures, design.subject.parameters))
    oscillation_rate = math.sqrt(np.abs(np.linalg.eigvals(inverse_inertia @ stiffness)).max())
    decay_rate = np.abs(np.linalg.eigvals(inverse_inertia @ damping)).max()
    return max(oscillation_rate, decay_rate)

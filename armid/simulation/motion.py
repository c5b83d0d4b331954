"""What really happens in a designed experiment, before any sensor sees it."""

import functools
import math
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.dynamics import inertia_matrix
from armid.mechanics.kinematics import jacobian
from armid.simulation import gripped, muscled, one_joint, side_by_side, three_link, two_link
from armid.simulation.design import MAX_SAMPLES, Design
from armid.simulation.feedforward import intentions
from armid.simulation.noise import first_order_noise
from armid.simulation.protocols import Schedule, commands, schedule
from armid.simulation.robots import SLIP_SPEED

NOISE_CORNER = 2.0  # Hz
_LONGEST_STEP = 1e-3  # s
_STEP_TIMES_FASTEST_RATE = 0.3


@dataclass(frozen=True)
class TrueMotion:
    """Each array is (trials, steps, joints) in the recording's frame, at every integration step of `step` s.

    `load` is the force on the hand, or the joint torque under a torque drive. `command` has a row per waveform, not
    per trial. One joint has no hand, so its `position` is its angle. Every `stride`-th step is a sample.
    """

    schedule: Schedule
    step: float
    stride: int
    angle: Array
    position: Array
    load: Array
    command: Array


@dataclass(frozen=True)
class _Course:
    """What no seed changes. Trial i takes `inputs[which[i]]`, which like the `waveforms` are at every half step."""

    schedule: Schedule
    step: float
    stride: int
    waveforms: Array
    start: Array
    inputs: Array
    which: Array


@functools.lru_cache(maxsize=1)
def _course(design: Design) -> _Course:
    plan, stride = schedule(design.protocol), _steps_per_sample(design)
    step, steps = 1 / (design.measurement.rate * stride), design.samples * stride
    waveforms = commands(design.protocol, 2 * steps, step / 2)
    if design.protocol.joints == 1:
        return _Course(
            plan, step, stride, waveforms, np.zeros((len(plan.labels), one_joint.STATES)), waveforms, plan.waveform
        )
    postures = np.radians(design.protocol.postures_deg)[plan.posture * (design.protocol.kind != "reach")]
    inputs, which = np.stack([_load_mirror(design) * waveforms[..., 0], waveforms[..., 1]], axis=-1), plan.waveform
    if (intended := intentions(design, step / 2 * np.arange(2 * steps + 1))) is not None:
        inputs = np.array([np.hstack([command, own]) for own in intended for command in inputs])
        which = which + len(waveforms) * plan.posture
    return _Course(plan, step, stride, waveforms, _body(design).initial_state(design, postures), inputs, which)


def _load_mirror(design: Design) -> float:
    return 1.0 if design.protocol.drive == "torque" else design.arm.mirror


def true_motion(design: Design, random: np.random.Generator) -> TrueMotion:
    """Integrate every trial from rest, with motor noise that is stationary from the start."""
    course = _course(design)
    noise = np.zeros((len(course.start), design.samples * course.stride + 1, design.protocol.joints))
    if design.subject.motor_noise or design.subject.noise_per_torque:
        first_order_noise(random, math.exp(-2 * math.pi * NOISE_CORNER * course.step), noise)
    signals = (_of_one_joint if design.protocol.joints == 1 else _of_two_links)(design, course, noise, random)
    return TrueMotion(course.schedule, course.step, course.stride, *signals, course.waveforms[:, :-1:2])


def _of_one_joint(
    design: Design, course: _Course, noise: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The angle, the position and the load."""
    constants = one_joint.trial_constants(design, design.subject.stiffness_factors(len(noise), random), course.step)
    out = np.empty((len(noise), noise.shape[1] - 1, one_joint.OBSERVED))
    one_joint.integrate(course.start, constants, course.inputs, course.which, noise, course.step, out)
    if not np.abs(out[..., 0]).max() < np.pi / 2:
        raise ArmidError(
            "the simulation diverges, with the joint past its range. Lower [protocol] amplitude and [subject] "
            "motor_noise, or make its stiffness and damping restoring (positive)."
        )
    angle = out[..., :1] + np.radians(design.protocol.postures_deg)[course.schedule.posture, None]
    return angle, angle, out[..., 1:]


def _of_two_links(
    design: Design, course: _Course, noise: Array, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    body, step = _body(design), course.step
    out = np.empty((two_link.OBSERVED, len(noise), noise.shape[1] - 1)).transpose(1, 2, 0)  # each channel contiguous
    constants = body.trial_constants(design, course.start, step, random)
    is_plain = body is two_link and side_by_side.is_plain(constants, course.inputs)
    (side_by_side if is_plain else body).integrate(
        course.start, constants, course.inputs, course.which, noise, step, out
    )
    _check_course(out, step, design)
    out[..., two_link.X] *= design.arm.mirror
    out[..., two_link.X] += design.arm.origin[0]
    out[..., two_link.Y] += design.arm.origin[1]
    out[..., two_link.FX] *= _load_mirror(design)
    angle, position, load = (out[..., first : first + 2] for first in (two_link.Q1, two_link.X, two_link.FX))
    return angle, position, load


def _body(design: Design) -> ModuleType:
    """Each has `initial_state`, `trial_constants`, `quickest_mode` and `integrate`, and observes the same."""
    if design.subject.grip:
        return gripped
    return muscled if design.subject.co_contraction else three_link if design.subject.wrist_stiffness else two_link


def _quickest_mode(design: Design) -> float:
    """Of the limb and servo in 1/s, bounded above by leaving out the robot's mass."""
    if design.protocol.joints == 1:
        return one_joint.quickest_mode(design)
    postures = np.radians(design.protocol.postures_deg)
    stiffness, damping = design.subject.matrices
    if design.protocol.drive != "torque":
        lever = jacobian(postures, design.arm)
        reach = lever.swapaxes(-1, -2) @ lever
        servo = design.robot.servo if design.protocol.drive == "position" else (0.0, 0.0)
        stiffness = stiffness + servo[0] * reach
        damping = damping + (servo[1] + design.robot.damping + design.robot.friction / SLIP_SPEED) * reach
    mobility = np.linalg.inv(inertia_matrix(postures, design.subject.parameters))
    springs, dampers = (np.abs(np.linalg.eigvals(mobility @ matrix)).max() for matrix in (stiffness, damping))
    return max(math.sqrt(springs), dampers, _body(design).quickest_mode(design))


def _steps_per_sample(design: Design) -> int:
    step = 1 / max(1 / _LONGEST_STEP, _quickest_mode(design) / _STEP_TIMES_FASTEST_RATE)
    if design.protocol.trials * design.protocol.duration / step > MAX_SAMPLES:
        raise ArmidError(
            f"the arm and robot are so stiff that they need steps of {step:.2g} s, too many to simulate. "
            "Check the units of [subject] stiffness, damping and inertia, and of [robot] servo."
        )
    return math.ceil(1 / (design.measurement.rate * step) - 1e-9)


def _check_course(out: Array, step: float, design: Design) -> None:
    """Refuse a run that diverged, or that took the elbow where hand data no longer give its angle."""
    shoulder, elbow = out[..., two_link.Q1], out[..., two_link.Q2]
    sound = (
        (elbow > 0)
        & (elbow < np.pi)
        & (np.abs(shoulder - shoulder[:, :1]) < np.pi)
        & np.isfinite(out[..., two_link.FX])
    )
    if sound.all():
        return
    trial, index = np.argwhere(~sound)[0]
    if design.robot.lengths and np.isnan(out[trial, index]).any():
        cause = "the hand is out of the robot's reach. Check [robot] base and lengths against the postures."
    else:
        cause = (
            "the simulation diverges, with a joint past its range. Lower [protocol] amplitude, bend the elbow more, "
            "or make [subject] stiffness and damping restoring (positive)."
        )
    raise ArmidError(f"trial {trial + 1}, at {index * step:.3f} s: {cause}")

"""`armid.simulate`: pass a design's true motion through its sensors, and give the recording."""

import numbers
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, located, system_faults
from armid.files import digest, read_bytes
from armid.mechanics.arm import Arm
from armid.recordings.recording import Recording
from armid.setup import Motors, Setup
from armid.signals.resampling import interpolate
from armid.signals.trial import Trial
from armid.simulation.design import Design, DesignLike, as_design
from armid.simulation.feedforward import has_feedforward
from armid.simulation.motion import TrueMotion, continuous_motion, true_motion
from armid.simulation.noise import add_white_noise

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class _RigFlaws:
    """How the force sensor and the stated geometry are off in one recording."""

    delay: float  # s by which the load is read late
    force_gain: float  # the share by which the load is read too large
    rotation_deg: float  # of the sensor's axes, counter-clockwise
    handle_mass: float  # kg between the sensor and the hand
    shoulder_error: Array  # m, stated minus true x and y
    length_error: Array  # m, stated minus true upper arm and forearm
    angle_error: Array | float = 0.0  # rad, recorded minus true joint angles


@system_faults()
def simulate(design: DesignLike, seed: int = 0) -> Recording:
    """Simulate an experiment, and give what its sensors would have recorded.

    The limb and the robot are integrated together by fourth-order Runge–Kutta, in steps of at most 1 ms.

    Args:
        design: A `Design`, the path of a design file, or a dictionary with that file's sections.
        seed: A whole number from 0. It changes only what is random, such as the noise, and not the perturbations.

    Returns:
        A `Recording` in SI units with its setup, ready for `fit`.

    Raises:
        ArmidError: If the design is not valid, or takes the elbow past 0° or 180°.
    """
    check_seed(seed)
    settings = as_design(design)
    random = np.random.default_rng(seed)
    if isinstance(design, str | os.PathLike):
        path = str(design)
        with located(path):
            trials = _record_trials(settings, random)
        inputs = {path: digest(read_bytes(path))}
    else:
        trials = _record_trials(settings, random)
        inputs = {}

    setup = Setup(
        arm=trials[0].arm,
        robot=Motors(base=settings.robot.base, lengths=settings.robot.lengths),
        model=settings.model,
        fit=settings.fit,
        uncertainty=settings.uncertainty,
    )
    return Recording(trials, setup, inputs=inputs)


def check_seed(seed: int) -> None:
    """Raise an ArmidError unless the seed is a whole number from 0."""
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise ArmidError(f"the seed is {seed!r}, but must be a whole number from 0.")


def _record_trials(design: Design, random: np.random.Generator) -> tuple[Trial, ...]:
    """Run the experiment and measure it. The order of the random draws decides which recording a seed gives."""
    motion = true_motion(design, random)
    flaws = _rig_flaws(design, random)
    signals = _measure(motion, design, flaws, random)

    time = np.arange(design.samples) / design.measurement.rate
    template = Trial("", time, {}, _stated_arm(design.arm, flaws))
    trials = []
    for index, scheduled_labels in enumerate(motion.schedule.labels):
        labels = dict(scheduled_labels)  # a copy, since the schedule is shared with the next simulation
        if not design.measurement.labels:
            del labels["perturbation"]
        trial_signals = {name: values[index] for name, values in signals.items()}
        trials.append(template.on_the_same_clock(str(index + 1), trial_signals, labels))
    return tuple(trials)


def record_continuously(design: Design, played: Sequence[Array], random: np.random.Generator) -> "pd.DataFrame":
    """Return the table of signals that a rig logs while it plays commands (samples, joints) at each posture in turn."""
    subject = design.subject
    changes_by_trial = subject.drift or subject.stiffness_variability or subject.learned_stiffness
    if has_feedforward(design) or changes_by_trial:
        raise ArmidError(
            "a continuous recording is not simulated for a reach, or for a K that changes within or between trials. Use "
            "armid.simulate, which gives separate trials."
        )
    longest = max(map(len, played))
    padded = np.array([np.pad(commands, ((0, longest - len(commands)), (0, 0))) for commands in played])
    signals = _measure(continuous_motion(design, padded, random), design, _rig_flaws(design, random), random)
    trials = []
    for index, commands in enumerate(played):
        at_posture = {name: values[index, : len(commands)] for name, values in signals.items()}
        trials.append(Trial(str(index), np.arange(len(commands)), at_posture, design.arm))
    return Recording(tuple(trials), Setup()).to_frame().drop(columns=["trial", "time"])


def _measure(motion: TrueMotion, design: Design, flaws: _RigFlaws, random: np.random.Generator) -> dict[str, Array]:
    """Return each recorded signal by name, with the shape (trials, samples, channels)."""
    measurement = design.measurement
    if design.on_joints:
        pose_name, load_name = "angle", "torque"
        pose = motion.angle[:, :: motion.stride]
    else:
        pose_name, load_name = "position", "force"
        pose = motion.position[:, :: motion.stride]
    load = _load_at_sensor(motion, flaws)[:, :: motion.stride]

    signals = {
        pose_name: _digitise(pose, measurement.position_noise, measurement.position_resolution, random),
        load_name: _digitise(load, measurement.force_noise, measurement.force_resolution, random),
    }
    if design.arm.geometry == "angles":
        if not design.on_joints:
            angle_noise = measurement.position_noise / design.arm.lengths[1]
            signals["angle"] = _digitise(motion.angle[:, :: motion.stride], angle_noise, 0.0, random)
        signals["angle"] = signals["angle"] + flaws.angle_error
    if measurement.command:
        # With the samples as the last axis, the copy has each channel contiguous, as the other signals do.
        by_channel = motion.command[:, :: motion.stride].swapaxes(1, 2)
        signals["command"] = by_channel[motion.schedule.waveform].swapaxes(1, 2)
    return signals


def _rig_flaws(design: Design, random: np.random.Generator) -> _RigFlaws:
    """Return the flaws that [measurement] gives. With `draw_rig`, each gains a normal draw with [uncertainty]'s spread."""
    measurement = design.measurement
    flaws = _RigFlaws(
        delay=measurement.force_delay,
        force_gain=measurement.force_gain,
        rotation_deg=measurement.rotation_deg,
        handle_mass=measurement.handle_mass,
        shoulder_error=np.array(measurement.shoulder_error),
        length_error=np.array(measurement.length_error),
    )
    if not measurement.draw_rig:
        return flaws

    spread = design.uncertainty
    flaws.delay += random.normal(0, spread.delay)
    flaws.force_gain += random.normal(0, spread.force_gain)
    if not design.on_joints:
        flaws.rotation_deg += random.normal(0, spread.rotation_deg)
        flaws.handle_mass += random.normal(0, spread.handle_mass)
    if design.protocol.joints == 2:
        flaws.shoulder_error += random.normal(0, spread.shoulder, size=2)
        flaws.length_error += random.normal(0, spread.lengths, size=2)
        if design.arm.geometry == "angles":
            flaws.angle_error = np.radians(random.normal(0, spread.angles_deg, size=2))
    return flaws


def _stated_arm(true_arm: Arm, flaws: _RigFlaws) -> Arm:
    """Return the arm as the experimenter measured it, which is what the recording's setup states."""
    if not (flaws.shoulder_error.any() or flaws.length_error.any()):
        return true_arm
    upper_arm, forearm = true_arm.lengths + flaws.length_error
    shoulder_x, shoulder_y = true_arm.origin + flaws.shoulder_error
    with located("[arm] with the errors of [measurement]"):
        return replace(true_arm, upper_arm=upper_arm, forearm=forearm, shoulder=(shoulder_x, shoulder_y))


def _load_at_sensor(motion: TrueMotion, flaws: _RigFlaws) -> Array:
    """Return the load (trials, steps, channels) as a flawed sensor reads it: (1 + gain) Rᵀ (F + m ẍ)(t − delay).

    The sensor also pushes the handle's mass m, and R is the rotation of its axes. This shares no code with the fit's
    corrections for the same flaws, so that a simulated flaw is an independent check of them.
    """
    load = motion.load
    if flaws.handle_mass:
        acceleration = np.diff(motion.position, 2, axis=1) / motion.step**2
        acceleration = np.pad(acceleration, ((0, 0), (1, 1), (0, 0)), "edge")
        load = load + flaws.handle_mass * acceleration
    if flaws.rotation_deg:
        angle = np.radians(flaws.rotation_deg)
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        load = load @ rotation
    if flaws.delay:
        time = motion.step * np.arange(load.shape[1])
        delayed_time = np.clip(time - flaws.delay, 0, time[-1])
        load = interpolate(time, load.swapaxes(0, 1), delayed_time).swapaxes(0, 1)
    if flaws.force_gain:
        load = load * (1 + flaws.force_gain)
    return load


def _digitise(values: Array, noise: float, resolution: float, random: np.random.Generator) -> Array:
    """Return `values` (trials, samples, channels) with white noise added, and then rounded to any resolution.

    `noise` is a standard deviation. It and `resolution` are in the unit of the values.
    """
    by_channel = values.transpose(2, 0, 1).copy()
    add_white_noise(random, float(noise), by_channel.reshape(-1))
    noisy = by_channel.transpose(1, 2, 0)
    if resolution:
        return resolution * np.round(noisy / resolution)
    return noisy

"""`armid.simulate`: a design in, the Recording that its sensors would give out."""

import contextlib
import numbers
import os
from dataclasses import dataclass, replace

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
from armid.simulation.motion import TrueMotion, true_motion
from armid.simulation.noise import add_white_noise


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
    path = str(design) if isinstance(design, str | os.PathLike) else None
    settings, random = as_design(design), np.random.default_rng(seed)
    with located(path) if path else contextlib.nullcontext():
        trials = measure(true_motion(settings, random), settings, random)
    setup = Setup(
        arm=trials[0].arm,
        robot=Motors(base=settings.robot.base, lengths=settings.robot.lengths),
        model=settings.model,
        fit=settings.fit,
        uncertainty=settings.uncertainty,
    )
    return Recording(trials, setup, inputs={path: digest(read_bytes(path))} if path else {})


def check_seed(seed: int) -> None:
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise ArmidError(f"the seed is {seed!r}, but must be a whole number from 0.")


def measure(motion: TrueMotion, design: Design, random: np.random.Generator) -> tuple[Trial, ...]:
    """Sample the motion, and add each sensor's noise and quantisation."""
    sensors, every = design.measurement, slice(None, None, motion.stride)
    on_joints, flaws = design.on_joints, _rig_flaws(design, random)
    pose = (motion.angle if on_joints else motion.position)[:, every]
    signals = {
        "angle" if on_joints else "position": _sensed(
            pose, sensors.position_noise, sensors.position_resolution, random
        ),
        "torque" if on_joints else "force": _sensed(
            _at_sensor(motion, flaws)[:, every], sensors.force_noise, sensors.force_resolution, random
        ),
    }
    if sensors.command:
        signals["command"] = motion.command[:, every].swapaxes(1, 2)[motion.schedule.waveform].swapaxes(1, 2)
    clock = Trial("", np.arange(design.samples) / sensors.rate, {}, _stated_arm(design.arm, flaws))
    return tuple(
        clock.on_the_same_clock(
            str(index + 1),
            {signal: values[index] for signal, values in signals.items()},
            {key: text for key, text in labels.items() if sensors.labels or key != "perturbation"},
        )
        for index, labels in enumerate(motion.schedule.labels)
    )


@dataclass
class _RigFlaws:
    """How the force sensor and the stated geometry are off in one recording."""

    delay: float  # s by which the load is read late
    force_gain: float  # the share by which the load is read too large
    rotation_deg: float  # of the sensor's axes, counter-clockwise
    handle_mass: float  # kg between the sensor and the hand
    shoulder_error: Array  # m, stated minus true x and y
    length_error: Array  # m, stated minus true upper arm and forearm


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
    return flaws


def _stated_arm(true_arm: Arm, flaws: _RigFlaws) -> Arm:
    """Return the arm as the experimenter measured it, which is what the recording's setup states."""
    if not (flaws.shoulder_error.any() or flaws.length_error.any()):
        return true_arm
    upper_arm, forearm = true_arm.lengths + flaws.length_error
    shoulder_x, shoulder_y = true_arm.origin + flaws.shoulder_error
    with located("[arm] with the errors of [measurement]"):
        return replace(true_arm, upper_arm=upper_arm, forearm=forearm, shoulder=(shoulder_x, shoulder_y))


def _at_sensor(motion: TrueMotion, sensors: _RigFlaws) -> Array:
    """The load as a sensor reads it that also pushes the handle, is turned, is late, and has the wrong gain."""
    load = motion.load
    if sensors.handle_mass:
        acceleration = np.diff(motion.position, 2, axis=1) / motion.step**2
        load = load + sensors.handle_mass * np.pad(acceleration, ((0, 0), (1, 1), (0, 0)), "edge")
    if sensors.rotation_deg:
        cos, sin = np.cos(np.radians(sensors.rotation_deg)), np.sin(np.radians(sensors.rotation_deg))
        load = load @ [[cos, -sin], [sin, cos]]
    if sensors.delay:
        time = motion.step * np.arange(load.shape[1])
        load = interpolate(time, load.swapaxes(0, 1), np.clip(time - sensors.delay, 0, time[-1])).swapaxes(0, 1)
    return load * (1 + sensors.force_gain) if sensors.force_gain else load


def _sensed(values: Array, noise: float, resolution: float, random: np.random.Generator) -> Array:
    by_channel = values.transpose(2, 0, 1).copy()
    add_white_noise(random, float(noise), by_channel.reshape(-1))
    read = by_channel.transpose(1, 2, 0)
    return resolution * np.round(read / resolution) if resolution else read

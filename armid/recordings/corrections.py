"""Applies the setup's [sensor] section, which turns what the force sensor read into the force on the hand.

With forces in N as complex numbers fx + i fy, and the hand's position x in m,

    F(t) = ± e^(i angle) × scale × (reading(t + delay) − bias) − handle_mass × ẍ(t)

The sign is negative for a sensor that reads the force on the handle. The angle is the sensor's rotation, plus that of
whatever carries it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armid.arrays import Array, per_axis
from armid.columns import MOMENTS
from armid.errors import ArmidError, located
from armid.mechanics.arm import Arm
from armid.mechanics.kinematics import forward_kinematics, inverse_kinematics, out_of_reach
from armid.setup import Sensor, Setup
from armid.signals.resampling import TIME_TOLERANCE, interpolate, typical_step
from armid.signals.smoothing import derivatives
from armid.signals.trial import Trial

_LOADS = ("force", "fz", "torque", "moment", *MOMENTS)
_TORQUE_SETTINGS = {"force_on", "delay", "scale", "bias"}  # the others need a force


def correct_sensor(trial: Trial, setup: Setup) -> Trial:
    """Return the trial with [sensor] applied. Of a torque, only the sign, bias, scale and delay can be corrected."""
    sensor = setup.sensor
    if "force" in trial.signals:
        trial = _calibrate_force(trial, setup)
    elif "torque" in trial.signals:
        trial = _calibrate_torque(trial, setup)
    trial = _move_moment_to_grip(trial, sensor)
    if sensor.delay:
        trial = _remove_delay(trial, sensor.delay)
    if "force" in trial.signals:
        trial = _rotate_force(trial, sensor_angle(trial, setup) + np.radians(sensor.rotation_deg))
    trial = _drop_signal(trial, "sensor_angle")
    if "force" in trial.signals and sensor.handle_mass:
        trial = _subtract_handle_inertia(trial, sensor.handle_mass)
    return trial


def _sign(sensor: Sensor) -> float:
    return -1.0 if sensor.force_on == "handle" else 1.0


def _drop_signal(trial: Trial, signal: str) -> Trial:
    return replace(trial, signals={name: values for name, values in trial.signals.items() if name != signal})


def _calibrate_force(trial: Trial, setup: Setup) -> Trial:
    """Apply bias, scale and sign to the force. An fz that is not to be fitted is dropped if its scale is not given."""
    sensor = setup.sensor
    force = trial.signals["force"]
    planar_axes = force.shape[1]
    scale = (1.0, 1.0, 1.0) if sensor.scale == Sensor.scale else sensor.scale
    needed_axes = planar_axes
    if "fz" in trial.signals and setup.uses_z:
        needed_axes = 3
    if not needed_axes <= len(scale) <= 3:
        raise ArmidError(
            f"{trial.place}: [sensor] scale is {list(scale)}, but the force has {needed_axes} axes. Give one for each."
        )
    is_rotated = sensor.rotation_deg or sensor.on_link or "sensor_angle" in trial.signals
    if planar_axes == 1 and (is_rotated or "moment" in trial.signals):
        raise ArmidError(f"{trial.place}: a sensor's rotation or moment needs both fx and fy. Remove it, or add fy.")

    gains = _sign(sensor) * np.array(scale[:planar_axes])
    is_calibrated = not any(sensor.bias) and (gains == 1).all()
    calibrated = {"force": force if is_calibrated else (force - per_axis(sensor.bias, force)) * gains}
    if "fz" in trial.signals and len(scale) == 3:
        vertical = trial.signals["fz"]
        calibrated["fz"] = _sign(sensor) * (vertical - per_axis(sensor.bias[2:], vertical)) * scale[-1]
    calibrated |= {name: _sign(sensor) * trial.signals[name] for name in MOMENTS if name in trial.signals}
    return _drop_signal(trial, "fz").having(**calibrated)


def _calibrate_torque(trial: Trial, setup: Setup) -> Trial:
    """Apply bias, scale and sign to the torque, and refuse settings that cannot apply to one."""
    sensor = setup.sensor
    torque = trial.signals["torque"]
    joints = torque.shape[1]
    force_settings = sorted(set(sensor.to_dict()) - _TORQUE_SETTINGS)
    if force_settings:
        raise ArmidError(f"{trial.place}: [sensor] {force_settings[0]} corrects a force, and there is none. Remove it.")
    scale = (1.0,) * joints if sensor.scale == Sensor.scale else sensor.scale
    if len(scale) < joints:
        raise ArmidError(f"{trial.place}: [sensor] scale is {list(sensor.scale)}, but there are {joints} torques.")
    if (sensor.scale != Sensor.scale or any(sensor.bias)) and setup.recording.angles == "absolute":
        raise ArmidError(
            f"{trial.place}: [sensor] scale and bias do not apply to absolute angles' torques. Convert them."
        )
    return trial.having(torque=_sign(sensor) * (torque - per_axis(sensor.bias, torque)) * scale[:joints])


def _move_moment_to_grip(trial: Trial, sensor: Sensor) -> Trial:
    """Take the moment about the grip, which is at the offset r from the sensor: M = ±reading − r × F, in N m."""
    if "moment" in trial.signals and "force" in trial.signals:
        offset_x, offset_y = sensor.offset
        moment_of_force = trial.signals["force"] @ [[-offset_y], [offset_x]]
        return trial.having(moment=_sign(sensor) * trial.signals["moment"] - moment_of_force)
    if any(sensor.offset):
        raise ArmidError(
            f"{trial.place}: [sensor] offset moves the moment to the grip, and there is no moment column. A force is "
            "the same at any point of the handle: remove offset, or add [columns] moment."
        )
    return trial


def _remove_delay(trial: Trial, delay: float) -> Trial:
    """Move the loads `delay` s earlier, and drop the samples for which that leaves no load."""

    def shift_piece(piece: Trial, step: float) -> Trial:
        time = piece.time
        later = time + delay
        loads = {name: interpolate(time, piece.signals[name], later) for name in _LOADS if name in piece.signals}
        was_recorded = (later >= time[0] - TIME_TOLERANCE) & (later <= time[-1] + TIME_TOLERANCE)
        return piece.having(**loads).part(was_recorded)

    return apply_between_gaps(trial, shift_piece)


def _rotate_force(trial: Trial, angle: Array | float) -> Trial:
    """Turn the force anticlockwise by an angle in rad, which is one for the trial or one for each sample."""
    if not np.any(angle):
        return trial
    complex_force = trial.signals["force"] @ [1, 1j]
    rotated = complex_force * np.exp(1j * angle)
    trial = trial.having(force=np.column_stack([rotated.real, rotated.imag]))
    if "mx" not in trial.signals or "my" not in trial.signals:
        return trial
    moment = (trial.signals["mx"] + 1j * trial.signals["my"]) * np.exp(1j * np.reshape(angle, (-1, 1)))
    return trial.having(mx=moment.real, my=moment.imag)


def _subtract_handle_inertia(trial: Trial, handle_mass: float) -> Trial:
    """Subtract the force that accelerates the handle, whose mass is in kg."""

    def subtract_from_piece(piece: Trial, step: float) -> Trial:
        anywhere = piece.arm.completed_by(Arm(shoulder=(0.0, 0.0)))  # since the acceleration does not depend on it
        paths = {"force": hand_path(replace(piece, arm=anywhere))}
        if "z" in piece.signals and "fz" in piece.signals:
            paths["fz"] = piece.signals["z"]
        forces = {}
        for name, path in paths.items():
            force = piece.signals[name]
            _, acceleration = derivatives(path, step)
            forces[name] = force - handle_mass * acceleration[:, : force.shape[1]]
        return piece.having(**forces)

    return apply_between_gaps(trial, subtract_from_piece)


def hand_path(trial: Trial) -> Array:
    """Return the hand's position in m, (samples, axes): as recorded, or else from the joint angles."""
    if "position" in trial.signals:
        return trial.signals["position"]
    with located(trial.place):
        if "angle" not in trial.signals:
            raise ArmidError("the position is blank throughout. Drop the trial with [trials] exclude.")
        return forward_kinematics(trial.signals["angle"], trial.arm)


def robot_angles(trial: Trial, links: Arm) -> Array:
    """Return the joint angles in rad, (samples, 2), of a two-link robot whose tip is at the hand."""
    hand = hand_path(trial)
    if out_of_reach(hand, links).any():
        raise ArmidError(f"{trial.place}: the handle is out of the robot's reach. Check [robot] base and lengths.")
    return inverse_kinematics(hand, links)


def sensor_angle(trial: Trial, setup: Setup) -> Array | float:
    """Return the angle in rad of whatever carries the sensor: as recorded, that of the robot's outer link, or 0."""
    if "sensor_angle" in trial.signals:
        return trial.signals["sensor_angle"][:, 0]
    links = setup.robot.links if setup.sensor.on_link else None
    if links is None:
        return 0.0
    outer_link_angle = robot_angles(trial, links).sum(axis=1)
    return np.pi - outer_link_angle if links.side == "left" else outer_link_angle


def apply_between_gaps(trial: Trial, change: Callable[[Trial, float], Trial]) -> Trial:
    """Apply `change(piece, step)` to each evenly sampled piece of a trial, so that nothing reaches across a gap."""
    step = typical_step(trial.time) if len(trial.time) > 1 else 0.0
    pieces = trial.even_pieces(step) if step else []
    changed = [change(piece, step) for piece in pieces if len(piece.time) > 1]
    if not changed:
        raise ArmidError(f"{trial.place}: the trial has too few samples to correct. Drop it with [trials] exclude.")
    signals = {}
    for name in changed[0].signals:
        signals[name] = np.concatenate([piece.signals[name] for piece in changed])
    return replace(trial, time=np.concatenate([piece.time for piece in changed]), signals=signals)


def describe_corrections(setup: Setup) -> list[str]:
    """Return the corrections that a setup asks for, as phrases for a methods section."""
    sensor = setup.sensor
    phrases = []
    if any(sensor.bias):
        phrases.append(f"a bias of {list(sensor.bias)}")
    if set(sensor.scale) != {1}:
        phrases.append(f"a scale of {list(sensor.scale)}")
    if sensor.delay:
        phrases.append(f"a delay of {1000 * sensor.delay:g} ms")
    if sensor.rotation_deg:
        phrases.append(f"a rotation of {sensor.rotation_deg:g}°")
    if sensor.on_link or "sensor_angle" in setup.columns:
        phrases.append("the turning of the robot's link")
    if sensor.handle_mass:
        phrases.append(f"a handle mass of {sensor.handle_mass:g} kg")
    if setup.robot.subtract == "file":
        phrases.append("the robot's inertia as its maker gives it")
    elif setup.robot.subtract not in (None, "none"):
        phrases.append("the robot's dynamics as fitted without an arm")
    return phrases

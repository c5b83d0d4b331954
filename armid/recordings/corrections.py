"""From what the force sensor read to the force on the hand. As complex numbers,

F(t) = ± e^(i angle) (scale × (reading(t + delay) − bias)) − handle_mass × ẍ(t)
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armid.arrays import Array, per_axis
from armid.errors import ArmidError, located
from armid.mechanics.arm import Arm
from armid.mechanics.kinematics import forward_kinematics, inverse_kinematics, out_of_reach
from armid.setup import Sensor, Setup
from armid.signals.resampling import interpolate, typical_step
from armid.signals.smoothing import derivatives
from armid.signals.trial import Trial

_LOADS = ("force", "fz", "torque", "moment")


def correct_sensor(trial: Trial, setup: Setup) -> Trial:
    """The trial with `[sensor]` applied. Of a torque, only the sign, bias, scale and delay can be corrected."""
    sensor = setup.sensor
    signals, sign = dict(trial.signals), -1.0 if sensor.force_on == "handle" else 1.0
    if "force" in signals:
        signals = _in_newtons(trial, setup, sign)
    elif "torque" in signals:
        if extra := sorted(set(sensor.to_dict()) - {"force_on", "delay", "scale", "bias"}):
            raise ArmidError(f"{trial.place}: [sensor] {extra[0]} corrects a force, and there is none. Remove it.")
        if len(sensor.scale) < (joints := signals["torque"].shape[1]):
            raise ArmidError(f"{trial.place}: [sensor] scale is {list(sensor.scale)}, but there are {joints} torques.")
        if (sensor.scale != Sensor.scale or any(sensor.bias)) and setup.recording.angles == "absolute":
            raise ArmidError(
                f"{trial.place}: [sensor] scale and bias do not apply to absolute angles' torques. Convert them."
            )
        signals["torque"] = (
            sign * (signals["torque"] - per_axis(sensor.bias, signals["torque"])) * sensor.scale[:joints]
        )
    if "moment" in signals and "force" in signals:
        signals["moment"] = sign * signals["moment"] - signals["force"] @ [[-sensor.offset[1]], [sensor.offset[0]]]
    elif any(sensor.offset):
        raise ArmidError(
            f"{trial.place}: [sensor] offset moves the moment to the grip, and there is no moment column. A force is "
            "the same at any point of the handle: remove offset, or add [columns] moment."
        )
    trial = delayed(replace(trial, signals=signals), sensor.delay)
    signals = {name: values for name, values in trial.signals.items() if name != "sensor_angle"}
    if "force" not in signals:
        return replace(trial, signals=signals)
    if np.any(angle := sensor_angle(trial, setup) + np.radians(sensor.rotation_deg)):
        turned = signals["force"] @ [1, 1j] * np.exp(1j * angle)
        signals["force"] = np.column_stack([turned.real, turned.imag])
    trial = replace(trial, signals=signals)
    if not sensor.handle_mass:
        return trial

    def without_handle(piece: Trial, step: float) -> Trial:
        paths = {"force": hand_path(piece)} | (
            {"fz": piece.signals["z"]} if {"z", "fz"} <= piece.signals.keys() else {}
        )
        inertial = {name: sensor.handle_mass * derivatives(path, step)[1] for name, path in paths.items()}
        forces = {name: piece.signals[name] for name in paths}
        return piece.having(**{name: own - inertial[name][:, : own.shape[1]] for name, own in forces.items()})

    return piece_by_piece(trial, without_handle)


def _in_newtons(trial: Trial, setup: Setup, sign: float) -> dict[str, Array]:
    """The trial's signals with bias, scale and sign applied. A spare fz whose scale is not given is dropped."""
    sensor, signals = setup.sensor, dict(trial.signals)
    planar = signals["force"].shape[1]
    scale = (1.0,) * 3 if sensor.scale == Sensor.scale else sensor.scale
    if len(scale) < (needed := max(planar, len(setup.model.axes) * ("fz" in signals and "z" in setup.model.axes))):
        raise ArmidError(
            f"{trial.place}: [sensor] scale is {list(scale)}, but the force has {needed} axes. Give one for each."
        )
    turned = sensor.rotation_deg or sensor.on_link or "sensor_angle" in signals
    if planar == 1 and (turned or "moment" in signals):
        raise ArmidError(f"{trial.place}: a sensor's rotation or moment needs both fx and fy. Remove it, or add fy.")
    signals["force"] = sign * (signals["force"] - per_axis(sensor.bias, signals["force"])) * scale[:planar]
    if (vertical := signals.pop("fz", None)) is not None and len(scale) == 3:
        signals["fz"] = sign * (vertical - per_axis(sensor.bias[2:], vertical)) * scale[-1]
    return signals


def hand_path(trial: Trial) -> Array:
    with located(trial.place):
        if not {"position", "angle"} & trial.signals.keys():
            raise ArmidError("the position is blank throughout. Drop the trial with [trials] exclude.")
        return (
            trial.signals["position"]
            if "position" in trial.signals
            else forward_kinematics(trial.signals["angle"], trial.arm)
        )


def robot_angles(trial: Trial, links: Arm) -> Array:
    """The joint angles of a two-link robot whose tip is at the hand."""
    hand = hand_path(trial)
    if out_of_reach(hand, links).any():
        raise ArmidError(f"{trial.place}: the handle is out of the robot's reach. Check [robot] base and lengths.")
    return inverse_kinematics(hand, links)


def sensor_angle(trial: Trial, setup: Setup) -> Array | float:
    """The angle in rad of whatever carries the sensor: 0, or that of the robot's moving link."""
    if "sensor_angle" in trial.signals:
        return trial.signals["sensor_angle"][:, 0]
    if not (setup.sensor.on_link and (links := setup.robot.links)):
        return 0.0
    outer = robot_angles(trial, links).sum(axis=1)
    return np.pi - outer if links.side == "left" else outer


def delayed(trial: Trial, delay: float) -> Trial:
    """The trial with its loads moved `delay` s earlier, less the samples for which that leaves none."""

    def shift(piece: Trial, step: float) -> Trial:
        wanted = piece.time + delay
        loads = {name: interpolate(piece.time, piece.signals[name], wanted) for name in _LOADS if name in piece.signals}
        return piece.having(**loads).part((wanted >= piece.time[0] - 1e-9) & (wanted <= piece.time[-1] + 1e-9))

    return piece_by_piece(trial, shift) if delay else trial


def piece_by_piece(trial: Trial, change: Callable[[Trial, float], Trial]) -> Trial:
    """Apply `change(piece, step)` to each evenly sampled stretch, so that nothing reaches across a gap."""
    step = typical_step(trial.time) if len(trial.time) > 1 else 0.0
    pieces = [change(piece, step) for piece in trial.even_pieces(step) if len(piece.time) > 1] if step else []
    if not pieces:
        raise ArmidError(f"{trial.place}: the trial has too few samples to correct. Drop it with [trials] exclude.")
    signals = {name: np.concatenate([piece.signals[name] for piece in pieces]) for name in pieces[0].signals}
    return replace(trial, time=np.concatenate([piece.time for piece in pieces]), signals=signals)


def describe_corrections(setup: Setup) -> list[str]:
    """The corrections that a setup asks for, as phrases for a methods section."""
    sensor, subtract = setup.sensor, setup.robot.subtract
    phrases = {
        f"a bias of {list(sensor.bias)}": any(sensor.bias),
        f"a scale of {list(sensor.scale)}": set(sensor.scale) != {1},
        f"a delay of {1000 * sensor.delay:g} ms": sensor.delay,
        f"a rotation of {sensor.rotation_deg:g}°": sensor.rotation_deg,
        "the turning of the robot's link": sensor.on_link or "sensor_angle" in setup.columns,
        f"a handle mass of {sensor.handle_mass:g} kg": sensor.handle_mass,
        "the robot's inertia as its maker gives it": subtract == "file",
        "the robot's dynamics as fitted without an arm": subtract not in (None, "none", "file"),
    }
    return [phrase for phrase, applied in phrases.items() if applied]

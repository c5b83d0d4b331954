"""From a robot's motor torques to what is left of them for the arm: τ − (I_r p̈ + C_r ṗ + ...)."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, Notice
from armid.files import digest, read_bytes
from armid.mechanics.arm import Arm
from armid.mechanics.dynamics import inverse_dynamics
from armid.mechanics.kinematics import jacobian
from armid.mechanics.regressor import TERM_OF
from armid.recordings.corrections import piece_by_piece
from armid.results.storage import load
from armid.setup import Motors
from armid.signals.smoothing import derivatives
from armid.signals.trial import Trial

TROUGHS = Notice(
    "robot_subtracted",
    "The robot's inertia was taken from the file's own values, which leave out the arm troughs and friction: those are "
    "counted as arm. To remove them too, record the empty robot and give its fit as [robot] subtract.",
)


def load_robot_model(motors: Motors, source: str, inputs: dict[str, str], notices: list[Notice]) -> Mapping[str, float]:
    """The parameters that `subtract` names; none for "none" or where it is unset."""
    if motors.subtract in (None, "none"):
        return {}
    if motors.subtract == "file":
        if not motors.inertia:
            raise ArmidError(
                f'{source}: [robot] subtract is "file", but the file does not describe its robot. Read the KINARM\'s '
                "own exam file, or give a saved fit of the empty robot."
            )
        notices.append(TROUGHS)
        return motors.inertia
    path = str(motors.subtract)
    inputs[path], saved = digest(read_bytes(path)), load(path)
    values, stiffness = dict(zip(saved.names, saved.values.tolist(), strict=True)), saved.model.stiffness
    if (
        any(cell.force for cell in saved.cells)
        or any(
            value and (name not in TERM_OF or (stiffness and name in stiffness.names)) for name, value in values.items()
        )
        or not np.isfinite(list(values.values())).all()
    ):
        raise ArmidError(
            f"{path}: a fit of the empty robot must be in its own joints (no [arm] geometry), of one condition, and "
            'without stiffness, whose rest angle is not known. Fit it with terms = ["inertia", "offaxis", "damping"].'
        )
    return values


def subtract_robot(trial: Trial, model: Mapping[str, float]) -> Trial:
    """The trial with the torque that `model` takes removed."""
    if trial.signals.get("angle", np.empty((0, 2))).shape[1] == 1:
        raise ArmidError(
            f"{trial.place}: [robot] subtract takes off a robot of two links, and this is one joint. Fit the empty "
            "actuator alone, and subtract its i11 and b11 from those of the limb."
        )
    if not {"angle", "torque"} <= trial.signals.keys():
        raise ArmidError(
            f"{trial.place}: [robot] subtract needs the robot's angles and motor torques, and the file has none or "
            "has a force sensor's reading instead. Remove it, or apply it to the robot's own file."
        )

    def subtracted(piece: Trial, step: float) -> Trial:
        angle = np.unwrap(piece.signals["angle"], axis=0)
        velocity, acceleration = derivatives(angle, step)
        return piece.having(torque=piece.signals["torque"] - inverse_dynamics(angle, velocity, acceleration, model))

    return piece_by_piece(trial, subtracted)


def to_handle_force(trial: Trial, links: Arm) -> Trial:
    """An end-point robot's joint torques as the force J⁻ᵀ τ. Its angles, which are not the subject's, are dropped."""
    signals = {name: values for name, values in trial.signals.items() if name not in ("angle", "torque")}
    if {"angle", "torque"} <= trial.signals.keys():
        if not links.has_lengths or np.abs(np.sin(trial.signals["angle"][:, 1])).min(initial=1) < 1e-3:
            raise ArmidError(
                f"{trial.place}: the robot's link lengths are missing, or its elbow is straight, so its torques give no "
                "force. Read the whole exam file, or drop the trial with [trials] exclude."
            )
        lever = jacobian(trial.signals["angle"], links).swapaxes(1, 2)
        signals["force"] = np.linalg.solve(lever, trial.signals["torque"][..., None])[..., 0]
    return replace(trial, signals=signals)

"""Turns a robot's motor torques into the load on the arm, by subtracting what moves the robot itself."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, Notice
from armid.files import digest, read_bytes
from armid.mechanics.arm import Arm
from armid.mechanics.dynamics import inverse_dynamics
from armid.mechanics.kinematics import jacobian
from armid.mechanics.regressor import TERM_OF
from armid.recordings.corrections import apply_between_gaps
from armid.results.storage import load
from armid.setup import Motors
from armid.signals.smoothing import derivatives
from armid.signals.trial import Trial

_MIN_ELBOW_SINE = 1e-3  # det J is proportional to sin q₂, so a straighter elbow gives no force

_TROUGHS_COUNT_AS_ARM = Notice(
    "robot_subtracted",
    "The robot's inertia was taken from the file's own values, which leave out the arm troughs and friction: those are "
    "counted as arm. To remove them too, record the empty robot and give its fit as [robot] subtract.",
)


def load_robot_model(motors: Motors, source: str, inputs: dict[str, str], notices: list[Notice]) -> Mapping[str, float]:
    """Return the robot's parameters that [robot] subtract names; none if it is "none" or unset.

    Args:
        source: The recording, for messages.
        inputs: The digests of the files that were read, to which that of a saved fit is added.
    """
    if motors.subtract in (None, "none"):
        return {}
    if motors.subtract == "file":
        if not motors.inertia:
            raise ArmidError(
                f'{source}: [robot] subtract is "file", but the file does not describe its robot. Read the KINARM\'s '
                "own exam file, or give a saved fit of the empty robot."
            )
        notices.append(_TROUGHS_COUNT_AS_ARM)
        return motors.inertia
    path = str(motors.subtract)
    inputs[path] = digest(read_bytes(path))
    return _load_empty_robot_fit(path)


def _load_empty_robot_fit(path: str) -> dict[str, float]:
    """Return the parameters of a saved fit, and refuse one that `inverse_dynamics` could not apply to other motions."""
    fit = load(path)
    parameters = dict(zip(fit.names, fit.values.tolist(), strict=True))
    nonzero_names = {name for name, value in parameters.items() if value}
    stiffness_names = set(fit.model.stiffness.names) if fit.model.stiffness else set()
    usable_names = TERM_OF.keys() - stiffness_names
    is_from_hand_force = any(cell.force for cell in fit.cells)
    if is_from_hand_force or not nonzero_names <= usable_names or not np.isfinite(fit.values).all():
        raise ArmidError(
            f"{path}: a fit of the empty robot must be in its own joints (no [arm] geometry), of one condition, and "
            'without stiffness, whose rest angle is not known. Fit it with terms = ["inertia", "offaxis", "damping"].'
        )
    return parameters


def subtract_robot(trial: Trial, parameters: Mapping[str, float]) -> Trial:
    """Return the trial without the torque that moves the robot, in N m.

    τ_arm = τ_motor − (I(q) q̈ + C(q, q̇) q̇ + ...), with the robot's angles q and whichever terms `parameters` has.
    """
    if "angle" in trial.signals and trial.signals["angle"].shape[1] == 1:
        raise ArmidError(
            f"{trial.place}: [robot] subtract takes off a robot of two links, and this is one joint. Fit the empty "
            "actuator alone, and subtract its i11 and b11 from those of the limb."
        )
    if not {"angle", "torque"} <= trial.signals.keys():
        raise ArmidError(
            f"{trial.place}: [robot] subtract needs the robot's angles and motor torques, and the file has none or "
            "has a force sensor's reading instead. Remove it, or apply it to the robot's own file."
        )

    def subtract_from_piece(piece: Trial, step: float) -> Trial:
        angle = np.unwrap(piece.signals["angle"], axis=0)
        velocity, acceleration = derivatives(angle, step)
        robot_torque = inverse_dynamics(angle, velocity, acceleration, parameters)
        return piece.having(torque=piece.signals["torque"] - robot_torque)

    return apply_between_gaps(trial, subtract_from_piece)


def to_handle_force(trial: Trial, links: Arm) -> Trial:
    """Replace an end-point robot's joint torques τ by the force at its handle, F = J(q)⁻ᵀ τ, in N.

    Its angles q are dropped, since they are not the subject's.
    """
    signals = dict(trial.signals)
    angle = signals.pop("angle", None)
    torque = signals.pop("torque", None)
    if angle is not None and torque is not None:
        if not links.has_lengths or (np.abs(np.sin(angle[:, 1])) < _MIN_ELBOW_SINE).any():
            raise ArmidError(
                f"{trial.place}: the robot's link lengths are missing, or its elbow is straight, so its torques give no "
                "force. Read the whole exam file, or drop the trial with [trials] exclude."
            )
        jacobian_transposed = jacobian(angle, links).swapaxes(1, 2)  # (samples, 2, 2)
        signals["force"] = np.linalg.solve(jacobian_transposed, torque[..., None])[..., 0]
    return replace(trial, signals=signals)

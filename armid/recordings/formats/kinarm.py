"""A KINARM's trials in armid's terms, whichever container they came in.

Only parameters that the KINARM modules name are looked at. The EXPERIMENT group also holds names and dates of birth.
"""

import math
from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.mechanics.kinematics import forward_kinematics
from armid.recordings.formats.kinarm_pieces import whole_trials
from armid.recordings.formats.kinarm_robot import robot_rig, robot_side
from armid.recordings.formats.kinarm_trial import RawTrial, Side
from armid.recordings.formats.limits import damaged
from armid.recordings.mixed_trials import ERROR
from armid.recordings.sheet import Sheet
from armid.recordings.stated_rig import StatedRig
from armid.setup import Setup

_UNITS = {"x": "m", "y": "m", "q1": "rad", "q2": "rad", "fx": "N", "fy": "N", "tau1": "N m", "tau2": "N m"}
_RECORDED, _COMMANDED = ("RecTorque_M1", "RecTorque_M2"), ("M1TorCMD", "M2TorCMD")
_LEAST_COMMAND = 0.1  # N m, root mean square: ten times the noise of a recorded torque
_MOST_GAIN_ERROR = 0.2
_MOST_HAND_ERROR = 0.005  # m
_COMMANDS = '[columns] tau1 = "commanded_tau1" and tau2 = "commanded_tau2"'


def kinarm_sheets(trials: Sequence[RawTrial], source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """A sheet per trial of one exam, in the order they were run: armid's columns first, then the file's own channels."""
    ordered = sorted(trials, key=lambda t: (t.number("TRIAL:TRIAL_NUM", math.inf), t.number("TRIAL:BREAK_ID", 0)))
    filled = [trial for trial in ordered if trial.frames]
    if not filled:
        raise ArmidError(
            f"{source}: no trial has samples of a KINARM's hand or angles. Name an exam or a trial's file."
        )
    if empty := [trial.name for trial in ordered if trial not in filled]:
        notices.append(Notice("skipped", f"{source}: trials {listing(empty)} have no samples and were left out."))
    side = robot_side(filled[0], source, setup, notices)
    whole = whole_trials(filled, side, source, notices)
    rig = robot_rig(whole, side, source, notices)
    torques = _torque_channels(whole, side, source, [] if "tau1" in setup.columns else notices) if rig.motors else ()
    sheets = [_sheet(trial, source, side, rig, torques) for trial in whole]
    if not rig.links:
        _check_hand(sheets[0], rig, notices)
    return sheets


def _torque_channels(trials: Sequence[RawTrial], side: Side, source: str, notices: list[Notice]) -> tuple[str, ...]:
    """The recorded torques where the exam has them, since the motors follow their commands some 2 ms late."""
    lacking, sums, count = [], np.zeros((2, 2)), 0
    for trial in trials:
        for motor, names in enumerate(zip(_RECORDED, _COMMANDED, strict=True)):
            recorded, commanded = (np.nan_to_num(trial.samples(side, name), posinf=0, neginf=0) for name in names)
            if not recorded.size or (commanded.any() and not recorded.any()):
                lacking.append(trial.name)
            elif recorded.shape == commanded.shape:
                sums[motor] += recorded @ commanded, commanded @ commanded
        count += trial.frames
    if lacking:
        if any(trial.samples(side, name).size for trial in trials for name in _RECORDED):
            notices.append(
                Notice(
                    "assumed",
                    f"{source}: a recorded torque is blank or zero in trials {listing(dict.fromkeys(lacking))}, so the "
                    "commanded ones are read throughout. The motors follow them about 2 ms late: see [sensor] delay.",
                )
            )
        return _COMMANDED
    for name, (product, square) in zip(_RECORDED, sums, strict=True):
        if square > count * _LEAST_COMMAND**2 and abs(product / square - 1) > _MOST_GAIN_ERROR:
            notices.append(
                Notice(
                    "assumed",
                    f"{source}: {name} is {product / square:.2f} times its command, and is taken as the true torque. "
                    f"If that channel is faulty, read the commands: {_COMMANDS}.",
                )
            )
    return _RECORDED


def _check_hand(first: Sheet, rig: StatedRig, notices: list[Notice]) -> None:
    """An exoskeleton's hand is recorded as well as its angles, so the two test the geometry."""
    if rig.arm.shoulder and first.names[:4] == ["x", "y", "q1", "q2"]:
        rows = np.column_stack([first.cells(column, False) for column in range(4)])
        rows = rows[np.isfinite(rows).all(axis=1)]
        apart = np.hypot(*(forward_kinematics(rows[:, 2:], rig.arm) - rows[:, :2]).T)
        if apart.size and np.median(apart) > _MOST_HAND_ERROR:
            notices.append(
                Notice(
                    "assumed",
                    f"{first.source}: the file's geometry puts the hand {1000 * np.median(apart):.0f} mm from where it "
                    "was recorded. The angles are trusted; quantities at the hand may be off. Check [arm].",
                )
            )


def _wrapped(angle: Array, lowest: float) -> Array:
    return (angle - lowest) % (2 * np.pi) + lowest


def _joint_torques(raw: dict[str, Array], motors: Sequence[str], sign: int, prefix: str = "") -> dict[str, Array]:
    if not (motors and set(motors) <= raw.keys()):
        return {}
    first, second = (raw[name] for name in motors)
    return {f"{prefix}tau1": sign * (first + second), f"{prefix}tau2": sign * second}


def _sheet(trial: RawTrial, source: str, side: Side, rig: StatedRig, torques: tuple[str, ...]) -> Sheet:
    place, sign, rate = f"{source}, trial {trial.name}", 1 if side == "right" else -1, trial.rate
    loads = ("L1Ang", "L2Ang", *torques, *_COMMANDED) if rig.motors else ("FS_ForceX", "FS_ForceY")
    raw = {name: values for name in ("HandX", "HandY", *loads) if (values := trial.samples(side, name)).size}
    if len({len(values) for values in raw.values()}) != 1 or not (1 <= rate <= 1e6 or math.isnan(rate)):
        raise damaged(place, "its channels differ in length, or its rate is impossible")
    ours = {
        name: raw[theirs]
        for name, theirs in (("x", "HandX"), ("y", "HandY"), ("fx", "FS_ForceX"), ("fy", "FS_ForceY"))
        if theirs in raw
    }
    with np.errstate(invalid="ignore"):
        if {"L1Ang", "L2Ang"} <= raw.keys():
            ours["q1"] = _wrapped(raw["L1Ang"] if side == "right" else np.pi - raw["L1Ang"], -np.pi)
            # Each is cut where its elbow cannot go: a person's bends one way, and an end-point robot's the other.
            ours["q2"] = _wrapped(sign * (raw["L2Ang"] - raw["L1Ang"]), -np.pi if rig.links else -np.pi / 2)
        ours |= _joint_torques(raw, torques, sign)
        commands = _joint_torques(raw, _COMMANDED, sign, "commanded_")
    names, count = [*ours, *trial.channels, *commands], len(next(iter(raw.values())))

    def cells(column: int, as_text: bool) -> Array:
        name = names[column]
        values = ours[name] if column < len(ours) else commands[name] if name in commands else trial.channels[name]()
        if len(values) != count:
            raise damaged(place, f"channel {name} differs in length from the others")
        return values

    events: dict[str, list[float]] = {}
    for label, time in trial.events:
        events.setdefault(label, []).append(time)
    numbers = {"perturbation": trial.number("TRIAL:TP"), ERROR: trial.number("TRIAL:IS_ERROR")}
    return Sheet(
        source,
        names,
        cells,
        units=[*(_UNITS[name] for name in ours), *[""] * len(trial.channels), *["N m"] * len(commands)],
        rate=None if math.isnan(rate) else rate,
        labels={"trial": trial.name} | {key: f"{value:.0f}" for key, value in numbers.items() if not math.isnan(value)},
        events=events,
        rig=rig,
    )

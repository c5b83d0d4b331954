"""Convert a KINARM's trials to sheets in armid's conventions, whichever container they came in.

Only parameters that the KINARM modules name are looked at. The EXPERIMENT group also holds names and dates of birth.
"""

import math
from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.mechanics.kinematics import forward_kinematics
from armid.recordings.formats.kinarm_pieces import join_split_trials
from armid.recordings.formats.kinarm_robot import choose_robot, describe_robot
from armid.recordings.formats.kinarm_trial import RawTrial, Side, mirror_sign
from armid.recordings.formats.limits import damaged
from armid.recordings.mixed_trials import ERROR
from armid.recordings.sheet import Sheet
from armid.recordings.stated_rig import StatedRig
from armid.setup import Setup

# A motor's gain is judged only if its command has a root mean square of this many N m: ten times a recorded torque's noise.
_MIN_COMMAND_RMS = 0.1
# A recorded torque that differs from its command by more than this share may come from a faulty channel.
_MAX_GAIN_ERROR = 0.2
# In m. A sound geometry gives the recorded hand almost exactly, since the KINARM works that out from the same angles.
_MAX_HAND_ERROR = 0.005
# In Hz. A rate beyond these comes from damage.
_MIN_RATE = 1.0
_MAX_RATE = 1e6

_RECORDED_TORQUES = ("RecTorque_M1", "RecTorque_M2")
_COMMANDED_TORQUES = ("M1TorCMD", "M2TorCMD")
_UNCHANGED_CHANNELS = {"x": "HandX", "y": "HandY", "fx": "FS_ForceX", "fy": "FS_ForceY"}
_UNITS = {"x": "m", "y": "m", "q1": "rad", "q2": "rad", "fx": "N", "fy": "N", "tau1": "N m", "tau2": "N m"}


def convert_exam(trials: Sequence[RawTrial], source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """Return a sheet for each trial of one exam, in the order they were run."""
    trials = _drop_empty_trials(sorted(trials, key=_running_order), source, notices)
    side = choose_robot(trials[0], source, setup, notices)
    trials = join_split_trials(trials, side, source, notices)
    rig = describe_robot(trials, side, source, notices)
    torque_channels: tuple[str, ...] = ()
    if rig.motors:
        torque_channels, warnings = _choose_torque_channels(trials, side, source)
        if "tau1" not in setup.columns:  # or else the setup has made the choice
            notices.extend(warnings)
    sheets = [_make_sheet(trial, source, side, rig, torque_channels) for trial in trials]
    if not rig.links:
        _check_geometry(sheets[0], rig, notices)
    return sheets


def _running_order(trial: RawTrial) -> tuple[float, float]:
    return trial.number("TRIAL:TRIAL_NUM", math.inf), trial.number("TRIAL:BREAK_ID", 0)


def _drop_empty_trials(trials: list[RawTrial], source: str, notices: list[Notice]) -> list[RawTrial]:
    filled = [trial for trial in trials if trial.frames]
    if not filled:
        raise ArmidError(
            f"{source}: no trial has samples of a KINARM's hand or angles. Name an exam or a trial's file."
        )
    empty = [trial.name for trial in trials if trial not in filled]
    if empty:
        notices.append(Notice("skipped", f"{source}: trials {listing(empty)} have no samples and were left out."))
    return filled


def _choose_torque_channels(
    trials: Sequence[RawTrial], side: Side, source: str
) -> tuple[tuple[str, ...], list[Notice]]:
    """Return the names of the two motors' channels, and any warnings about them.

    The recorded torques are taken where every trial has them, since the motors follow their commands some 2 ms late.
    The gain of each on its command is Σ recorded · commanded / Σ commanded², and should be near 1.
    """
    trials_lacking = []
    products = np.zeros(2)
    command_squares = np.zeros(2)
    for trial in trials:
        for motor in range(2):
            recorded = _finite_samples(trial, side, _RECORDED_TORQUES[motor])
            commanded = _finite_samples(trial, side, _COMMANDED_TORQUES[motor])
            if not recorded.size or (commanded.any() and not recorded.any()):
                trials_lacking.append(trial.name)
            elif recorded.shape == commanded.shape:
                products[motor] += recorded @ commanded
                command_squares[motor] += commanded @ commanded

    warnings = []
    if trials_lacking:
        if any(trial.samples(side, name).size for trial in trials for name in _RECORDED_TORQUES):
            message = (
                f"{source}: a recorded torque is blank or zero in trials {listing(dict.fromkeys(trials_lacking))}, so the "
                "commanded ones are read throughout. The motors follow them about 2 ms late: see [sensor] delay."
            )
            warnings.append(Notice("assumed", message))
        return _COMMANDED_TORQUES, warnings

    frames = sum(trial.frames for trial in trials)
    for motor, name in enumerate(_RECORDED_TORQUES):
        if command_squares[motor] <= frames * _MIN_COMMAND_RMS**2:
            continue
        gain = products[motor] / command_squares[motor]
        if abs(gain - 1) > _MAX_GAIN_ERROR:
            message = (
                f"{source}: {name} is {gain:.2f} times its command, and is taken as the true torque. If that channel "
                'is faulty, read the commands: [columns] tau1 = "commanded_tau1" and tau2 = "commanded_tau2".'
            )
            warnings.append(Notice("assumed", message))
    return _RECORDED_TORQUES, warnings


def _finite_samples(trial: RawTrial, side: Side, channel: str) -> Array:
    return np.nan_to_num(trial.samples(side, channel), posinf=0, neginf=0)


def _check_geometry(sheet: Sheet, rig: StatedRig, notices: list[Notice]) -> None:
    """Warn if an exoskeleton's angles and geometry do not give the hand that it recorded."""
    if not rig.arm.shoulder or sheet.names[:4] != ["x", "y", "q1", "q2"]:
        return
    rows = np.column_stack([sheet.cells(column, False) for column in range(4)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    hand, angles = rows[:, :2], rows[:, 2:]
    distances = np.linalg.norm(forward_kinematics(angles, rig.arm) - hand, axis=1)
    if distances.size and np.median(distances) > _MAX_HAND_ERROR:
        message = (
            f"{sheet.source}: the file's geometry puts the hand {1000 * np.median(distances):.0f} mm from where it "
            "was recorded. The angles are trusted; quantities at the hand may be off. Check [arm]."
        )
        notices.append(Notice("assumed", message))


def _make_sheet(trial: RawTrial, source: str, side: Side, rig: StatedRig, torque_channels: tuple[str, ...]) -> Sheet:
    """Return a sheet of armid's columns, then the file's channels as they are, and last the commanded torques."""
    place = f"{source}, trial {trial.name}"
    channels = _load_channels(trial, side, rig, torque_channels)
    lengths = {len(samples) for samples in channels.values()}
    has_rate = not math.isnan(trial.rate)
    if len(lengths) != 1 or (has_rate and not _MIN_RATE <= trial.rate <= _MAX_RATE):
        raise damaged(place, "its channels differ in length, or its rate is impossible")
    (frames,) = lengths

    signals = {name: channels[channel] for name, channel in _UNCHANGED_CHANNELS.items() if channel in channels}
    with np.errstate(invalid="ignore"):
        signals |= _joint_angles(channels, side, rig)
        signals |= _joint_torques(channels, torque_channels, side)
        commanded_torques = _joint_torques(channels, _COMMANDED_TORQUES, side)
    commands = {f"commanded_{name}": torque for name, torque in commanded_torques.items()}
    names = [*signals, *trial.channels, *commands]
    units = [_UNITS[name] for name in signals] + [""] * len(trial.channels) + ["N m"] * len(commands)

    def cells(column: int, as_text: bool) -> Array:
        name = names[column]
        if column < len(signals):
            return signals[name]
        if name in commands:
            return commands[name]
        samples = trial.channels[name]()
        if len(samples) != frames:
            raise damaged(place, f"channel {name} differs in length from the others")
        return samples

    events: dict[str, list[float]] = {}
    for event in trial.events:
        events.setdefault(event.label, []).append(event.time)
    rate = trial.rate if has_rate else None
    return Sheet(source, names, cells, units=units, rate=rate, labels=_trial_labels(trial), events=events, rig=rig)


def _load_channels(trial: RawTrial, side: Side, rig: StatedRig, torque_channels: tuple[str, ...]) -> dict[str, Array]:
    """Return the channels that armid's columns are made from, as far as the trial has them."""
    names = ["HandX", "HandY"]
    if rig.motors:
        names += ["L1Ang", "L2Ang", *torque_channels, *_COMMANDED_TORQUES]
    else:
        names += ["FS_ForceX", "FS_ForceY"]
    channels = {name: trial.samples(side, name) for name in names}
    return {name: samples for name, samples in channels.items() if samples.size}


def _joint_angles(channels: dict[str, Array], side: Side, rig: StatedRig) -> dict[str, Array]:
    """Return q1 and q2 in rad from the links' angles θ1 and θ2 to the x axis, or nothing if those are absent.

    On the right q1 = θ1 and q2 = θ2 − θ1. The left is the mirror image: q1 = π − θ1 and q2 = θ1 − θ2.
    """
    if "L1Ang" not in channels or "L2Ang" not in channels:
        return {}
    upper_link = channels["L1Ang"]
    shoulder = upper_link if side == "right" else np.pi - upper_link
    elbow = mirror_sign(side) * (channels["L2Ang"] - upper_link)
    # The turn is cut where the elbow cannot go: a person's bends one way, and an end-point robot's the other.
    lowest_elbow = -np.pi if rig.links else -np.pi / 2
    return {"q1": _wrap(shoulder, -np.pi), "q2": _wrap(elbow, lowest_elbow)}


def _wrap(angle: Array, lowest: float) -> Array:
    """Return the same angle within the one turn that starts at `lowest`."""
    return (angle - lowest) % (2 * np.pi) + lowest


def _joint_torques(channels: dict[str, Array], motors: Sequence[str], side: Side) -> dict[str, Array]:
    """Return tau1 and tau2 in N m from the channels of the two `motors`, or nothing if those are absent.

    Each motor turns one link against the ground, so τ1 = M1 + M2 and τ2 = M2, with both signs reversed on the left.
    """
    if not motors or not all(name in channels for name in motors):
        return {}
    motor1 = channels[motors[0]]
    motor2 = channels[motors[1]]
    sign = mirror_sign(side)
    return {"tau1": sign * (motor1 + motor2), "tau2": sign * motor2}


def _trial_labels(trial: RawTrial) -> dict[str, str]:
    labels = {"trial": trial.name}
    for label, parameter in (("perturbation", "TRIAL:TP"), (ERROR, "TRIAL:IS_ERROR")):
        number = trial.number(parameter)
        if not math.isnan(number):
            labels[label] = f"{number:.0f}"
    return labels

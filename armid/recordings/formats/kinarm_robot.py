"""What a KINARM's exam says of its robot: which one was used, its kind, its geometry and its inertia."""

import cmath
import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, Notice
from armid.mechanics.arm import Arm
from armid.recordings.formats.kinarm_trial import SIDES, RawTrial, Side
from armid.recordings.stated_rig import StatedRig
from armid.setup import Setup

_END_POINT, _EXOSKELETON = "KINARM_EP", ("KINARM_H", "KINARM_M")


def robot_side(trial: RawTrial, source: str, setup: Setup, notices: list[Notice]) -> Side:
    """An exoskeleton is on the subject's side; an end-point robot may be held by either hand."""
    # A lab with one robot still writes the channels of both.
    present = [side for side in SIDES if trial.frames_of(side) and trial.number(_key(side, "IS_PRESENT")) != 0]
    if not present:
        raise ArmidError(f"{source}: the robot whose channels it holds is marked as absent. Export the exam again.")
    worn = setup.arm.side if any(trial.text(_key(s, "VERSION")).startswith(_EXOSKELETON) for s in present) else None
    if asked := setup.robot.side or worn:
        if asked not in present:
            key = "[robot] side" if setup.robot.side else "[arm] side"
            raise ArmidError(f"{source}: there are no channels of the {asked} robot. Set {key} to the other.")
        if worn not in (None, asked):
            raise ArmidError(
                f"{source}: [robot] side is {asked} and [arm] side is {worn}, but an exoskeleton holds the arm of its "
                "own side. Remove one."
            )
        return asked
    named = [side for side in SIDES if trial.text("EXPERIMENT:ACTIVE_ARM").startswith(side.upper())]
    for side in (*named, setup.arm.side):
        if side and side in present:
            return side
    with np.errstate(invalid="ignore"):
        side = max(present, key=lambda s: np.nan_to_num(np.abs(np.diff(trial.samples(s, "HandX")))).sum())
    if len(present) > 1:
        notices.append(
            Notice(
                "assumed",
                f"{source} does not name one active robot, so the {side} one, which moves more, is read. Set [robot] side.",
            )
        )
    return side


def robot_rig(trials: Sequence[RawTrial], side: Side, source: str, notices: list[Notice]) -> StatedRig:
    first, version = trials[0], trials[0].text(_key(side, "VERSION"))
    sensed = first.number(_key(side, "FORCE_TORQUE_SENSOR")) != 0 and any(
        np.nan_to_num(trial.samples(side, axis)).any() for trial in trials for axis in ("FS_ForceX", "FS_ForceY")
    )
    if version.startswith(_END_POINT) or (sensed and not version.startswith(_EXOSKELETON)):
        links = _geometry(first, side, _key(side, "L1_L"), _key(side, "L2_L"))
        inertia = _inertia(first, side, first.number(_key(side, "L1_L")), 0.0)
        return StatedRig(Arm(side=side), not sensed, inertia, links, _bends_clockwise(first, side))
    if not version.startswith(_EXOSKELETON):
        notices.append(
            Notice(
                "assumed",
                f"{source} does not say which KINARM made it, so it is read as an exoskeleton. Keep common.c3d beside it.",
            )
        )
    calibration = f"CALIBRATION:{side.upper()}_"
    arm = _geometry(first, side, calibration + "L1", calibration + "L2")
    if arm.has_lengths:
        with contextlib.suppress(ArmidError):
            arm = replace(arm, hand_offset=first.number(calibration + "PTR_ANTERIOR", 0) or None)
    bend = first.number(_key(side, "L2_L5_ANGLE"), 0)
    return StatedRig(arm, True, _inertia(first, side, first.number(calibration + "L1"), bend), None)


def _key(side: Side, name: str) -> str:
    return f"{side.upper()}_KINARM:{name}"


def _geometry(trial: RawTrial, side: Side, upper: str, fore: str) -> Arm:
    """With as much as the file gives soundly."""
    arm = Arm(side=side)
    with contextlib.suppress(ArmidError):
        arm = replace(arm, upper_arm=trial.number(upper), forearm=trial.number(fore))
        x, y = (trial.number(f"CALIBRATION:{side.upper()}_SHO_{axis}") for axis in "XY")
        arm = replace(arm, shoulder=(x, y))
    return arm


def _bends_clockwise(trial: RawTrial, side: Side) -> bool:
    """By the angles where there are any. The maker's right robot does, and its left does not."""
    upper, fore = trial.samples(side, "L1Ang"), trial.samples(side, "L2Ang")
    with np.errstate(invalid="ignore"):
        turn = np.nansum(np.sin(fore - upper)) if upper.shape == fore.shape else 0.0
    return bool(turn < 0) if turn else side == "right"


def _inertia(trial: RawTrial, side: Side, upper: float, bend: float) -> dict[str, float]:
    """The linkage's a1+a4, a2, a3 and a3_offaxis in kg m² from its links and motors; empty if the file lacks any.

    `upper` is the first link's length in m, and `bend` the angle in rad between the forearm and its crank.
    """

    def value(name: str, default: float = math.nan) -> float:
        return trial.number(_key(side, name), default)

    sign = 1 if side == "right" else -1
    mass = {n: value(f"L{n}_M") for n in (1, 2, 3, 4)}
    centre = {n: complex(value(f"L{n}_C_AXIAL"), sign * value(f"L{n}_C_ANTERIOR", 0)) for n in mass}
    about_joint = {n: value(f"L{n}_I") + mass[n] * abs(centre[n]) ** 2 for n in mass}
    crank = value("L3_L")
    coupling = mass[2] * upper * centre[2] + mass[4] * crank * centre[4].conjugate() * cmath.exp(-1j * sign * bend)
    inertia = {
        "a1+a4": about_joint[1] + about_joint[4] + value("MOTOR1_I") + mass[2] * upper**2,
        "a2": about_joint[2] + about_joint[3] + value("MOTOR2_I") + mass[4] * crank**2,
        "a3": coupling.real,
        "a3_offaxis": sign * coupling.imag,
    }
    return inertia if all(map(math.isfinite, inertia.values())) else {}

"""Work out from a KINARM's exam which robot was used, and its kind, geometry and inertia."""

import cmath
import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.errors import ArmidError, Notice
from armid.mechanics.arm import Arm
from armid.recordings.formats.kinarm_trial import SIDES, RawTrial, Side, mirror_sign
from armid.recordings.stated_rig import StatedRig
from armid.setup import Setup

# How the parameter VERSION starts for each kind of robot.
_END_POINT_VERSIONS = ("KINARM_EP",)
_EXOSKELETON_VERSIONS = ("KINARM_H", "KINARM_M")


@dataclass(frozen=True)
class _Link:
    """One link of the robot.

    Attributes:
        mass: In kg.
        centre: Its centre of mass in m from its joint, as a complex number: along the link, and across it.
        inertia: About that joint, in kg m².
    """

    mass: float
    centre: complex
    inertia: float


def choose_robot(trial: RawTrial, source: str, setup: Setup, notices: list[Notice]) -> Side:
    """Return the side of the robot to read: the one asked for, the exam's active one, or the one that moves more."""
    # A lab with one robot still writes the channels of both.
    present = [side for side in SIDES if trial.frames_of(side) and trial.number(_key(side, "IS_PRESENT")) != 0]
    if not present:
        raise ArmidError(f"{source}: the robot whose channels it holds is marked as absent. Export the exam again.")
    requested = _requested_side(trial, present, source, setup)
    if requested:
        return requested
    for side in present:
        if trial.text("EXPERIMENT:ACTIVE_ARM").startswith(side.upper()):
            return side
    if setup.arm.side and setup.arm.side in present:
        return setup.arm.side

    side = max(present, key=lambda side: _distance_moved(trial, side))
    if len(present) > 1:
        message = (
            f"{source} does not name one active robot, so the {side} one, which moves more, is read. Set [robot] side."
        )
        notices.append(Notice("assumed", message))
    return side


def _requested_side(trial: RawTrial, present: list[Side], source: str, setup: Setup) -> Side | None:
    """Return the side that the setup requires, if any.

    An exoskeleton is on the side of the subject's arm, but an end-point robot may be held by either hand.
    """
    is_exoskeleton = any(_is_version(trial, side, _EXOSKELETON_VERSIONS) for side in present)
    worn = setup.arm.side if is_exoskeleton else None
    requested = setup.robot.side or worn
    if not requested:
        return None
    if requested not in present:
        key = "[robot] side" if setup.robot.side else "[arm] side"
        raise ArmidError(f"{source}: there are no channels of the {requested} robot. Set {key} to the other.")
    if worn not in (None, requested):
        raise ArmidError(
            f"{source}: [robot] side is {requested} and [arm] side is {worn}, but an exoskeleton holds the arm of its "
            "own side. Remove one."
        )
    return requested


def _distance_moved(trial: RawTrial, side: Side) -> float:
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.abs(np.diff(trial.samples(side, "HandX")))).sum()


def describe_robot(trials: Sequence[RawTrial], side: Side, source: str, notices: list[Notice]) -> StatedRig:
    """Return what the exam says of the robot on this side."""
    first = trials[0]
    has_sensor = _has_force_sensor(trials, side)
    if _is_version(first, side, _EXOSKELETON_VERSIONS):
        return _describe_exoskeleton(first, side)
    if _is_version(first, side, _END_POINT_VERSIONS) or has_sensor:
        return _describe_end_point_robot(first, side, has_sensor)
    message = f"{source} does not say which KINARM made it, so it is read as an exoskeleton. Keep common.c3d beside it."
    notices.append(Notice("assumed", message))
    return _describe_exoskeleton(first, side)


def _key(side: Side, name: str) -> str:
    """Return the key of one of the robot's parameters."""
    return f"{side.upper()}_KINARM:{name}"


def _calibration_key(side: Side, name: str) -> str:
    """Return the key of a parameter that was calibrated for the exam."""
    return f"CALIBRATION:{side.upper()}_{name}"


def _is_version(trial: RawTrial, side: Side, versions: tuple[str, ...]) -> bool:
    return trial.text(_key(side, "VERSION")).startswith(versions)


def _has_force_sensor(trials: Sequence[RawTrial], side: Side) -> bool:
    """Return whether any force was measured, by a sensor that is not marked as absent."""
    if trials[0].number(_key(side, "FORCE_TORQUE_SENSOR")) == 0:
        return False
    for trial in trials:
        for channel in ("FS_ForceX", "FS_ForceY"):
            if np.nan_to_num(trial.samples(side, channel)).any():
                return True
    return False


def _describe_end_point_robot(trial: RawTrial, side: Side, has_sensor: bool) -> StatedRig:
    upper_length = trial.number(_key(side, "L1_L"))
    fore_length = trial.number(_key(side, "L2_L"))
    return StatedRig(
        arm=Arm(side=side),
        motors=not has_sensor,
        inertia=_linkage_inertia(trial, side, upper_length, crank_angle=0.0),
        links=_geometry(trial, side, upper_length, fore_length),
        clockwise=_bends_clockwise(trial, side),
    )


def _describe_exoskeleton(trial: RawTrial, side: Side) -> StatedRig:
    upper_length = trial.number(_calibration_key(side, "L1"))
    fore_length = trial.number(_calibration_key(side, "L2"))
    arm = _geometry(trial, side, upper_length, fore_length)
    if arm.has_lengths:
        with contextlib.suppress(ArmidError):  # an offset that no arm can have is left out
            arm = replace(arm, hand_offset=trial.number(_calibration_key(side, "PTR_ANTERIOR"), 0) or None)
    crank_angle = trial.number(_key(side, "L2_L5_ANGLE"), 0)
    return StatedRig(arm=arm, motors=True, inertia=_linkage_inertia(trial, side, upper_length, crank_angle), links=None)


def _geometry(trial: RawTrial, side: Side, upper_length: float, fore_length: float) -> Arm:
    """Return two links with as much as the file gives soundly: the side, then the lengths, then the shoulder."""
    shoulder = (trial.number(_calibration_key(side, "SHO_X")), trial.number(_calibration_key(side, "SHO_Y")))
    arm = Arm(side=side)
    with contextlib.suppress(ArmidError):
        arm = replace(arm, upper_arm=upper_length, forearm=fore_length)
        arm = replace(arm, shoulder=shoulder)
    return arm


def _bends_clockwise(trial: RawTrial, side: Side) -> bool:
    """Return whether the robot's elbow bends clockwise, by its angles where there are any.

    The maker's right robot does, and its left does not.
    """
    upper_angle = trial.samples(side, "L1Ang")
    fore_angle = trial.samples(side, "L2Ang")
    if upper_angle.shape == fore_angle.shape:
        with np.errstate(invalid="ignore"):
            bend = np.nansum(np.sin(fore_angle - upper_angle))
        if bend:
            return bool(bend < 0)
    return side == "right"


def _linkage_inertia(trial: RawTrial, side: Side, upper_length: float, crank_angle: float) -> dict[str, float]:
    """Return the linkage's inertial parameters in kg m², or none if the file lacks any link or motor.

    The linkage is a parallelogram. Motor 1 turns the upper link (1), and the rod (4) stays parallel to that. Motor 2
    turns the crank (3), and through the rod the fore link (2). With masses m, complex centres c, inertias I about the
    links' joints, the motors' inertias J, and the lengths l1 and l3, a right robot has

        a1+a4             = I1 + I4 + J1 + m2 l1²
        a2                = I2 + I3 + J2 + m4 l3²
        a3 + i a3_offaxis = m2 l1 c2 + m4 l3 conj(c4) e^(−i crank_angle).

    Args:
        upper_length: l1, in m.
        crank_angle: The angle between the fore link and its crank, in rad.
    """
    sign = mirror_sign(side)
    upper, fore, crank, rod = [_read_link(trial, side, number) for number in (1, 2, 3, 4)]
    crank_length = trial.number(_key(side, "L3_L"))
    motor1_inertia = trial.number(_key(side, "MOTOR1_I"))
    motor2_inertia = trial.number(_key(side, "MOTOR2_I"))

    coupling_of_fore = fore.mass * upper_length * fore.centre
    coupling_of_rod = rod.mass * crank_length * rod.centre.conjugate() * cmath.exp(-1j * sign * crank_angle)
    coupling = coupling_of_fore + coupling_of_rod
    inertia = {
        "a1+a4": upper.inertia + rod.inertia + motor1_inertia + fore.mass * upper_length**2,
        "a2": fore.inertia + crank.inertia + motor2_inertia + rod.mass * crank_length**2,
        "a3": coupling.real,
        "a3_offaxis": sign * coupling.imag,
    }
    return inertia if all(map(math.isfinite, inertia.values())) else {}


def _read_link(trial: RawTrial, side: Side, number: int) -> _Link:
    mass = trial.number(_key(side, f"L{number}_M"))
    axial = trial.number(_key(side, f"L{number}_C_AXIAL"))
    anterior = trial.number(_key(side, f"L{number}_C_ANTERIOR"), 0)
    centre = complex(axial, mirror_sign(side) * anterior)
    inertia_about_centre = trial.number(_key(side, f"L{number}_I"))
    return _Link(mass, centre, inertia_about_centre + mass * abs(centre) ** 2)

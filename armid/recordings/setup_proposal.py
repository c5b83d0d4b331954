"""Proposes, for `inspect`, a setup to read a file with, and writes what the user must still supply as comments."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from armid.errors import ArmidError
from armid.mechanics.arm import Arm
from armid.mechanics.kinematics import out_of_reach
from armid.recordings.column_mapping import map_columns
from armid.recordings.role_guessing import Channels, find_if_unique, has_one_axis, repeated_columns, unique_names
from armid.recordings.sheet import Sheet
from armid.recordings.stated_rig import StatedRig
from armid.recordings.streams import merge_streams
from armid.recordings.triggers import propose_trigger
from armid.setup import Setup
from armid.signals.onsets import count_separate_pushes

# A unit is proposed where a channel's median size, in the file's numbers, is above its threshold. The largest go first.
_UNIT_THRESHOLDS: dict[str, dict[str, float]] = {
    "time": {"ns": 9e4, "us": 90, "ms": 0.09},  # for the step, so that rates from about 11 Hz to 11 kHz come out right
    "position": {"mm": 150, "cm": 5},  # a hand is neither 150 cm nor 5 m from the origin
    "angle": {"deg": 12},  # 12 rad would be about two turns
}
# A step under this may be in s, from a slow log, or in ms, from one of over 2 kHz. A fast one would have many samples.
_SLOWEST_LOG = 0.45
_FEWEST_FAST_SAMPLES = 1000
_METRES_PER_UNIT = {"mm": 1e-3, "cm": 1e-2}
_MAX_SHARE_OUT_OF_REACH = 0.5  # of the samples. A unit of position that puts more there gives way to one that does not

# What a fit needs: one of each of these sets of roles.
_NEEDED_FOR_ONE_AXIS = (("time",), ("x", "q1"), ("fx", "tau1"))
_NEEDED_FOR_TWO_AXES = (("time",), ("x", "q1"), ("y", "q2"), ("fx", "tau1"), ("fy", "tau2"))

_EXAMPLE_GEOMETRY = {"upper_arm": "0.33", "forearm": "0.34", "shoulder": "[0.0, -0.3]"}
_TOML_SECTION = re.compile(r"(?ms)^\[(.+?)\]\n(.*?)(?=^\[|\Z)")  # its name, and its lines


def propose_setup(
    sheet: Sheet, setup: Setup, roles: Mapping[str, str], channels: Channels, units: Mapping[str, str]
) -> Setup:
    """Return `setup` with guesses at the columns, the units and the trigger that it leaves open.

    Args:
        sheet: The file's first sheet.
        setup: What the user has said so far.
        roles: The file's heading for each of armid's columns.
        channels: The file's numbers.
        units: The unit that the file states for each channel, or "".
    """
    guesses: dict[str, Any] = {"columns": _guess_columns(sheet, roles) | setup.columns}
    if has_one_axis(roles) and "q1" not in roles:
        guesses |= {"model.space": "hand", "model.axes": "x"}
    for quantity, unit in _guess_units(setup, roles, channels, units).items():
        guesses[f"units.{quantity}"] = unit
    proposal = setup.changed(guesses)
    if setup.trials.trigger is None:
        trigger = _guess_trigger(sheet, roles, proposal)
        if trigger:
            return proposal.changed({"trials.trigger": trigger})
    return proposal


def _guess_columns(sheet: Sheet, roles: Mapping[str, str]) -> dict[str, str | int]:
    """Return the [columns] section: the roles that armid's names do not find, by number where no name will do."""
    repeated = repeated_columns(sheet)
    columns: dict[str, str | int] = {}
    for role, name in roles.items():
        if find_if_unique(sheet, role) is not None:
            continue
        if name in repeated:
            columns[role] = repeated[name]
        else:
            columns[role] = int(name) if name.isdecimal() else name
    return columns


def _guess_units(
    setup: Setup, roles: Mapping[str, str], channels: Channels, stated_units: Mapping[str, str]
) -> dict[str, str]:
    """Guess from the size of its numbers the unit of each quantity that has none in the file or the setup."""
    telling_roles = {"time": "time", "position": "y", "angle": "q2" if "q2" in roles else "q1"}
    units = {}
    for quantity, role in telling_roles.items():
        name = roles.get(role)
        if name is None or name not in channels or stated_units[name] or quantity in setup.units.to_dict():
            continue
        values = np.nan_to_num(channels[name][0])
        if quantity == "time" and len(values) > 1:
            values = np.diff(values)
        size = np.median(np.abs(values))
        if quantity == "time" and size < _SLOWEST_LOG and len(values) < _FEWEST_FAST_SAMPLES:
            continue
        for unit, threshold in _UNIT_THRESHOLDS[quantity].items():
            if size > threshold:
                units[quantity] = unit
                break
    if "position" in units and roles.get("x") in channels and setup.arm.has_lengths and setup.arm.shoulder:
        units["position"] = _unit_within_reach(units["position"], roles, channels, setup.arm)
    return units


def _unit_within_reach(guessed_unit: str, roles: Mapping[str, str], channels: Channels, arm: Arm) -> str:
    """Return the guessed unit of position, unless it puts the hand out of the arm's reach and another does not."""
    hand = np.column_stack([np.nan_to_num(channels[roles[axis]][0]) for axis in "xy"])
    share_out_of_reach = {unit: out_of_reach(metres * hand, arm).mean() for unit, metres in _METRES_PER_UNIT.items()}
    best_unit = min(share_out_of_reach, key=lambda unit: share_out_of_reach[unit])
    if share_out_of_reach[best_unit] < _MAX_SHARE_OUT_OF_REACH < share_out_of_reach[guessed_unit]:
        return best_unit
    return guessed_unit


def _guess_trigger(sheet: Sheet, roles: Mapping[str, str], setup: Setup) -> str | None:
    """For a recording that is not in trials yet, return a column or an event, or "onset" if it has many separate pushes."""
    if "trial" in roles or "trial" in sheet.labels or sheet.rig:
        return None
    names = unique_names(sheet)
    trigger = propose_trigger(sheet, [names.index(name) for name in roles.values()])
    if trigger:
        return trigger
    try:
        segments, _ = map_columns(sheet, setup, [])
        trial, _ = merge_streams(segments[0], [])
        return "onset" if count_separate_pushes(trial) else None
    except ArmidError:  # the setup does not yet say enough to read the file
        return None


def format_proposal(setup: Setup, roles: Mapping[str, str], rig: StatedRig | None, has_rate: bool) -> str:
    """Return a setup as TOML, with what the user must supply as comments in the sections where it belongs.

    Args:
        setup: What is known or guessed.
        roles: The file's heading for each of armid's columns.
        rig: What the file says of its robot.
        has_rate: Whether the sampling rate is known, from a clock or otherwise.
    """
    hints = _list_hints(setup, roles, rig, has_rate)
    if rig:
        setup = _without_facts_of(rig, setup)
    # These keys are set by the readers, and are not for a user's file.
    setup = setup.changed({"robot.inertia": {}, "robot.motors": False, "recording.converted": False})
    settings = dict(_TOML_SECTION.findall(setup.to_toml()))
    sections = []
    for name in dict.fromkeys([*hints, *settings]):
        lines = settings.get(name, "").strip().splitlines()
        lines += [f"# {hint}" for hint in hints.get(name, [])]
        if lines:
            sections.append("\n".join([f"[{name}]", *lines, ""]))
    return "\n".join(sections)


def _without_facts_of(rig: StatedRig, setup: Setup) -> Setup:
    """Remove what came from the file: each file brings that itself, and this setup may serve other subjects' too."""
    arm = {key: value for key, value in setup.arm.to_dict().items() if value != getattr(rig.arm, key)}
    robot = {"subtract": setup.robot.subtract, "side": setup.robot.side}
    return setup.changed({"arm": arm, "robot": robot, "sensor.force_on": "hand"})


def _list_hints(setup: Setup, roles: Mapping[str, str], rig: StatedRig | None, has_rate: bool) -> dict[str, list[str]]:
    """Return the lines that the user may have to fill in, by section, in the order in which the sections are written."""
    hints = {
        "arm": _arm_hints(setup.arm, roles, rig),
        "columns": _column_hints(roles, has_rate),
        "recording": [],
        "sensor": [],
        "robot": [],
        "fit": [],
    }
    if not has_rate:
        hints["recording"] = ["rate = 1000  # Hz, if no channel is the time"]
    if setup.sensor.force_on == "hand" and not setup.robot.motors and not setup.recording.converted:
        hints["sensor"] = ['force_on = "handle"  # if the file holds the hand\'s push on the robot']
    if setup.robot.undecided:
        hints["robot"] = ['subtract = "file"  # or "none", or a saved fit of the empty robot: required']
    if not setup.fit.align:
        hints["fit"] = ['align = "onset"  # or the name of an event', "window = [-0.1, 0.25]"]
    if "z" in roles and "fz" in roles and "z" not in setup.model.axes:
        hints["model"] = [
            'space = "hand"  # with the next line, to fit z too; no geometry is needed then',
            'axes = "xyz"',
        ]
    if "q2" in roles and "x" not in roles and not setup.model.joints:
        hints["model"] = [
            "joints = 4  # if there are more than two. Then check the order of q1, q2 and so on under [columns]"
        ]
    if setup.trials.trigger is not None and not setup.trials.cut:
        hints["trials"] = ["cut = [-0.15, 0.65]  # s about each trigger; else up to the next"]
    return hints


def _arm_hints(arm: Arm, roles: Mapping[str, str], rig: StatedRig | None) -> list[str]:
    hints = []
    has_only_angles = "q1" in roles and "x" not in roles
    if not has_only_angles and not has_one_axis(roles):
        for key, example in _EXAMPLE_GEOMETRY.items():
            if getattr(arm, key) is None and not (key == "shoulder" and arm.geometry):
                hints.append(f"{key} = {example}  # m: measure it")
        if "q1" in roles and not (arm.geometry or rig):
            hints.append('geometry = "angles"  # in place of shoulder, if q1 and q2 are of the subject')
    if rig and rig.links:
        hints.append(f"side = \"{rig.arm.side}\"  # the subject's; this is the robot's")
    return hints


def _column_hints(roles: Mapping[str, str], has_rate: bool) -> list[str]:
    supplied = set(roles)
    if has_rate:
        supplied.add("time")
    needed = _NEEDED_FOR_ONE_AXIS if has_one_axis(roles) else _NEEDED_FOR_TWO_AXES
    missing = [alternatives[0] for alternatives in needed if supplied.isdisjoint(alternatives)]
    return [f'{role} = "..."  # the channel\'s name or number' for role in missing]

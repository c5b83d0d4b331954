"""Guesses, for `inspect`, which of a file's columns plays the role of each of armid's: time, x, fx and so on."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from armid.arrays import Array
from armid.columns import LABELS, split_unit
from armid.errors import ArmidError
from armid.recordings.column_mapping import is_another_vector
from armid.recordings.sheet import Sheet
from armid.setup import Setup

Channels: TypeAlias = dict[str, list[Array]]  # by heading, the samples of each trial

# A column with no telling heading is taken for the clock if it rises in steps this many and this even.
_MIN_CLOCK_STEPS = 5
_MAX_CLOCK_JITTER = 0.2  # the steps' standard deviation over their mean

# The headings that are likely for each role, in lower case and with nothing but letters and digits.
_LIKELY_HEADINGS = {
    "time": r"t|time.*|clock|secs?|seconds|ms",
    "trial": r"trial(no|num|number|id|index)?",
    "x": r"(hand|handle|pos|position|p)+x|x(hand|pos|position)",
    "y": r"(hand|handle|pos|position|p)+y|y(hand|pos|position)",
    "z": r"(hand|handle|pos|position|p)+z|z(hand|pos|position)",
    "fx": r"(hand|handle)?((f|force)x|xforce)",
    "fy": r"(hand|handle)?((f|force)y|yforce)",
    "fz": r"(hand|handle)?((f|force)z|zforce)",
    "q1": r"(q|theta|angle|pos|posmeas)1|shoulder(angle|ang|pos)?",
    "q2": r"(q|theta|angle|pos|posmeas)2|elbow(angle|ang|pos)?",
    "tau1": r"(tau|torque|taumeas)1|shoulder(torque|tau)",
    "tau2": r"(tau|torque|taumeas)2|elbow(torque|tau)",
}
_ROLES = (*_LIKELY_HEADINGS, *LABELS, "command1", "command2")

# The first words of headings in a recording of one axis, from the likeliest down.
_POSITION_WORDS = ("angle", "theta", "position", "pos", "displacement")
_TORQUE_WORDS = ("torque", "tau", "tau1")
_FORCE_WORDS = ("force", "fx")


def numbered_name(name: str, column: int) -> str:
    """Return a name as in 'Mz (column 8)', whether or not it has that ending already."""
    ending = f" (column {column})"
    return name.removesuffix(ending) + ending


def unique_names(sheet: Sheet) -> list[str]:
    """Return the headings, with its column's number added to each that repeats an earlier one."""
    names = []
    seen = set()
    for column, name in enumerate(sheet.names):
        names.append(numbered_name(name, column) if name in seen else name)
        seen.add(name)
    return names


def repeated_columns(sheet: Sheet) -> dict[str, int]:
    """Return, by their unique names, the numbers of the columns that share a heading."""
    counts = Counter(sheet.names)
    return {name: column for column, name in enumerate(unique_names(sheet)) if counts[sheet.names[column]] > 1}


def find_if_unique(sheet: Sheet, name: str | int) -> int | None:
    """Return the one column of this name. Of several none is chosen, so that the setup asks for its number."""
    try:
        return sheet.find(name)
    except ArmidError:
        return None


def guess_roles(sheet: Sheet, setup: Setup) -> dict[str, str]:
    """Return the file's name for each of armid's columns that it has: by the setup, an equal name, or a likely one."""
    names = unique_names(sheet)
    columns_by_heading = _columns_by_simplified_heading(sheet)
    roles = {}
    for role in _ROLES:
        column = find_if_unique(sheet, setup.columns.get(role, role))
        if column is None and sheet.nested and sum(name.endswith(f".{role}") for name in sheet.names) > 1:
            continue  # every vector in a ROS bag has an x, so the user must choose
        if column is None or (role not in setup.columns and is_another_vector(sheet, column)):
            column = _find_likely_column(role, columns_by_heading)
        if column is not None:
            roles[role] = names[column]
    if "x" not in roles and "q1" not in roles:
        roles |= _guess_one_axis_roles(sheet)
    return roles


def _columns_by_simplified_heading(sheet: Sheet) -> dict[str, int]:
    """Simplify headings and aliases, as 'data.Hand_X [mm]' to 'handx'. Of those that become equal, the first counts."""
    repeated = repeated_columns(sheet)
    columns = {name: column for column, name in enumerate(unique_names(sheet)) if name not in repeated}
    columns.update(sheet.aliases)
    simplified: dict[str, int] = {}
    for name, column in columns.items():
        last_part = split_unit(name)[0].rpartition(".")[2]
        simplified.setdefault(re.sub(r"[\W_]", "", last_part.casefold()), column)
    return simplified


def _find_likely_column(role: str, columns_by_heading: Mapping[str, int]) -> int | None:
    if role not in _LIKELY_HEADINGS:
        return None
    likely = [column for name, column in columns_by_heading.items() if re.fullmatch(_LIKELY_HEADINGS[role], name)]
    return min(likely, default=None)


def _guess_one_axis_roles(sheet: Sheet) -> dict[str, str]:
    """Take a lone position for an angle if there is a torque beside it, and for x if there is a force."""
    position = _find_by_first_word(sheet, _POSITION_WORDS)
    torque = _find_by_first_word(sheet, _TORQUE_WORDS)
    force = _find_by_first_word(sheet, _FORCE_WORDS)
    if position and torque:
        return {"q1": position, "tau1": torque}
    if position and force:
        return {"x": position, "fx": force}
    return {}


def _find_by_first_word(sheet: Sheet, words: tuple[str, ...]) -> str | None:
    for word in words:
        for name in sheet.names:
            if re.split(r"[\W_]", name.strip().casefold())[0] == word:
                return name
    return None


def has_one_axis(roles: Mapping[str, str]) -> bool:
    """Return whether these roles are those of a single joint or a single direction."""
    has_first_axis = "x" in roles or "q1" in roles
    has_second_axis = any(role in roles for role in ("y", "q2", "fy", "tau2"))
    return has_first_axis and not has_second_axis


def guess_clock(channels: Channels) -> str | None:
    """Return the first channel that rises evenly in the first trial, and does not merely count its rows."""
    for name, trials in channels.items():
        steps = np.diff(trials[0])
        if len(steps) < _MIN_CLOCK_STEPS or not (steps > 0).all():
            continue
        if steps.std() < _MAX_CLOCK_JITTER * steps.mean() and steps.mean() != 1:
            return name
    return None

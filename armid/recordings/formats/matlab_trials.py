"""Find the trials among a MAT file's variables.

Labs keep trials in two ways, and a file may use both. A container, which is a struct array or a cell array, has an
element for each trial. Or each channel is a matrix or a cell array, with a row, a column or a cell for each trial.

A record here is a flattened tree: all that a file, or one trial of it, holds under dotted names.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.formats.matlab_clocks import group_by_clock
from armid.recordings.formats.matlab_values import Tree, find_named, flatten, is_matrix
from armid.setup import Setup

# A shorter vector is a setting, such as a target's position, and no channel.
MIN_CHANNEL_SAMPLES = 5
# A matrix with no more columns or rows than this may hold the axes of one signal.
_MAX_SIGNAL_AXES = 3
# A matrix's smoothness tells which way time runs only if both its sides are at least this long.
_MIN_SIDE_FOR_SMOOTHNESS = 4 * MIN_CHANNEL_SAMPLES
# A container that is this many times smaller than the one that is read is not warned of as a second set of trials.
_MINOR_CONTAINER_RATIO = 10


@dataclass(frozen=True)
class _MatrixLayout:
    """The shape of the matrices that hold one channel each, and the axis along which their trials lie."""

    shape: tuple[int, ...]
    trial_axis: int


def find_position(record: Tree, setup: Setup) -> Any:
    """Return the value that holds x or q1, whose layout the other channels follow; or None."""
    return find_named(record, [setup.columns.get("x", "x"), setup.columns.get("q1", "q1")])


def find_containers(variables: Tree, source: str, setup: Setup, notices: list[Notice]) -> list[str]:
    """Return the name of the container to read, which is the largest, and then those of any others that are warned of.

    There is none if the position is a variable by itself.
    """
    sizes = {name: _count_numbers(value) for name, value in variables.items() if _is_container(value)}
    if not sizes or find_position(variables, setup) is not None:
        return []
    largest = max(sizes, key=lambda name: sizes[name])
    others = [name for name in sizes if name != largest and _MINOR_CONTAINER_RATIO * sizes[name] > sizes[largest]]
    if others:
        unread = listing(f"'{name}'" for name in others)
        notices.append(
            Notice("skipped", f"{source}: only '{largest}' was read, not {unread}. Save each in its own file.")
        )
    return [largest, *others]


def split_container(variables: Tree, container: str, source: str) -> list[Tree]:
    """Return a record for each element of the container, with its share of the file's other variables."""
    elements = variables[container]
    check_count(len(elements), MAX_TRIALS, "trials", source)
    records = []
    for index, element in enumerate(elements):
        fields = element if isinstance(element, dict) else {container: element}
        records.append(flatten(_take_trial(variables, index, len(elements)) | fields))
    return records


def split_channels(record: Tree, source: str, setup: Setup) -> list[Tree]:
    """Return the trials of a record that has a matrix or a cell array for each channel, or else the record itself."""
    if _has_timed_matrix(record):  # the columns of such a signal are its axes, and not trials
        return [record]
    channel = _find_typical_channel(record, setup)
    if isinstance(channel, list):
        layout = None
        count = len(channel)
    elif is_matrix(channel):
        time = find_named(record, [setup.columns.get("time", "time")])
        layout = _MatrixLayout(channel.shape, _find_trial_axis(channel, time))
        count = channel.shape[layout.trial_axis]
    else:
        return [record]
    check_count(count, MAX_TRIALS, "trials", source)
    return [_take_trial(record, index, count, layout) for index in range(count)]


def _count_numbers(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_count_numbers, value.values()))
    if isinstance(value, list):
        return sum(map(_count_numbers, value))
    return value.size if isinstance(value, np.ndarray) else 0


def _is_container(value: Any) -> bool:
    """Return whether this is an array of structs or of matrices, one of which has room for a few channels."""
    if not isinstance(value, list):
        return False
    for element in value:
        if (isinstance(element, dict) or is_matrix(element)) and _count_numbers(element) > 2 * MIN_CHANNEL_SAMPLES:
            return True
    return False


def _has_timed_matrix(record: Tree) -> bool:
    """Return whether a matrix is as long as the clock of its struct or timetable."""
    for clock, fields in group_by_clock(record).items():
        if any(is_matrix(value) and max(value.shape) == len(record[clock]) for value in fields.values()):
            return True
    return False


def _find_typical_channel(record: Tree, setup: Setup) -> Any:
    """Return a value that shows how the channels are laid out, or None.

    That is the position, or else one of several like matrices, or else a cell array of vectors.
    """
    position = find_position(record, setup)
    if position is not None:
        return position
    matrices = [value for value in record.values() if is_matrix(value) and min(value.shape) > _MAX_SIGNAL_AXES]
    shape_counts = Counter(matrix.shape for matrix in matrices)
    for matrix in matrices:
        if shape_counts[matrix.shape] > 1:
            return matrix
    for value in record.values():
        if isinstance(value, list) and _count_numbers(value) > MIN_CHANNEL_SAMPLES * len(value):
            return value
    return None


def _find_trial_axis(matrix: Array, time: Any) -> int:
    """Return the axis of a channel's matrix along which the trials lie.

    Time runs along the other: the one that a time vector fits, or else the one along which the channel bends least.
    """
    if isinstance(time, np.ndarray) and time.ndim == 1 and matrix.shape.count(len(time)) == 1:
        return 1 - matrix.shape.index(len(time))
    if min(matrix.shape) < _MIN_SIDE_FOR_SMOOTHNESS:
        return int(np.argmin(matrix.shape))
    roughness = []
    with np.errstate(all="ignore"):
        for axis in (0, 1):
            second_differences = np.diff(matrix.astype(float), 2, axis=axis)
            roughness.append(np.nan_to_num(np.abs(second_differences)).mean())
    return int(np.argmax(roughness))


def _take_trial(record: Tree, index: int, count: int, layout: _MatrixLayout | None = None) -> Tree:
    """Return what belongs to one of `count` trials.

    That is its slice of each matrix of this `layout`, its entry of each list or vector that has one for every trial,
    and the whole of any other value. Other matrices, and containers, are left out.
    """
    is_square = layout is not None and layout.shape[0] == layout.shape[1]
    trial = {}
    for name, value in record.items():
        if is_matrix(value):
            if layout and value.shape == layout.shape:
                trial[name] = value.take(index, layout.trial_axis)
            elif layout and value.T.shape == layout.shape:
                trial[name] = value.T.take(index, layout.trial_axis)
        elif isinstance(value, list) or np.ndim(value) == 1:
            if _is_container(value):
                continue
            # With as many samples as trials, a vector of times would pass for a value per trial.
            is_time = is_square and name.casefold() == "time"
            trial[name] = value[index] if len(value) == count and not is_time else value
        else:
            trial[name] = value
    return trial

"""Turn the variables of one trial in a MAT file into a sheet of columns."""

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.columns import split_unit, to_si
from armid.errors import Notice
from armid.recordings.formats.limits import MAX_COLUMNS, check_count
from armid.recordings.formats.matlab_clocks import group_by_clock
from armid.recordings.formats.matlab_trials import MIN_CHANNEL_SAMPLES, find_position
from armid.recordings.formats.matlab_values import (
    Tree,
    find_named,
    is_constant,
    is_filled,
    is_matrix,
    is_vector_or_matrix,
    spellings,
)
from armid.recordings.formats.streams import Stream, join_streams
from armid.recordings.sheet import Sheet
from armid.setup import Setup

# Constants under these names may identify a person, so they are read only if [columns] asks for them.
_PERSONAL_NAMES = {"experiment", "subject"}


@dataclass(frozen=True)
class TrialSheet:
    """A trial's sheet, and the names of the variables that went into it."""

    sheet: Sheet
    used: list[str]


def requested_names(setup: Setup) -> set[str]:
    """Return the names that [columns] asks for, in lower case."""
    return {str(name).casefold() for name in setup.columns.values()}


def is_personal(name: str) -> bool:
    return not _PERSONAL_NAMES.isdisjoint(name.casefold().split("."))


def make_trial_sheet(record: Tree, trial: str, source: str, setup: Setup, notices: list[Notice]) -> TrialSheet | None:
    """Return the sheet of a trial's flattened record, or None if it has no samples.

    Its columns are the vectors of the trial's length, each column of such matrices, and then the constants.
    """
    fields_by_clock = group_by_clock(record)
    clocks = [record[name] for name in fields_by_clock]
    channels: TrialSheet | None
    if all(np.array_equal(first, second) for first, second in itertools.pairwise(clocks)):
        channels = _channels_on_one_clock(record, list(fields_by_clock), source, setup)
    else:
        channels = _channels_on_several_clocks(record, fields_by_clock, source, notices)
    if channels is None:
        return None

    constants = _find_constants(record, setup)
    triggers = _find_trigger_times(record, channels.used, setup)
    events = {str(setup.trials.trigger): times.tolist() for times in triggers.values()}
    sheet = replace(_append_constants(channels.sheet, constants), labels={"trial": trial}, events=events)
    return TrialSheet(_move_units_from_names(sheet), [*channels.used, *constants, *triggers])


def _channels_on_several_clocks(
    record: Tree, fields_by_clock: dict[str, Tree], source: str, notices: list[Notice]
) -> TrialSheet:
    streams = []
    used = list(fields_by_clock)
    for clock, fields in fields_by_clock.items():
        time = np.asarray(record[clock])
        columns, names = _collect_columns(fields, len(time), source)
        struct_name = clock.rpartition(".")[0]
        streams.append(Stream(struct_name, time, {name: values.view for name, values in columns.items()}))
        used += names
    return TrialSheet(join_streams(streams, source, [], notices), used)


def _channels_on_one_clock(record: Tree, clocks: list[str], source: str, setup: Setup) -> TrialSheet | None:
    """Return the channels side by side, or None if there are no samples. `clocks` name row times that are all equal."""
    duplicates = _duplicate_clocks(clocks, setup)
    record = {name: value for name, value in record.items() if name not in duplicates}
    arrays = {name: value for name, value in record.items() if is_vector_or_matrix(value)}
    if not arrays:
        return None

    # The trial is as long as its position, or else its clock, or else its largest array.
    guide = find_position(arrays, setup)
    if guide is None:
        guide = next((record[name] for name in clocks if name in record), None)
    length = max(max(arrays.values(), key=np.size).shape) if guide is None else max(guide.shape)
    if length < MIN_CHANNEL_SAMPLES:
        return None
    columns, used = _collect_columns(record, length, source)
    if guide is None or guide.ndim > 1:
        guide = next(iter(columns.values()))
    rows = _length_without_padding(guide)
    if not rows:
        return None

    # Signals that [clocks] gives another clock are as long as that clock.
    clock_lengths = {np.size(find_named(arrays, [name])) for name in setup.clocks.values()}
    for other_length in sorted(clock_lengths - {length, 1}):
        other_columns, other_names = _collect_columns(record, other_length, source)
        columns |= other_columns
        used += other_names
        rows = max(rows, other_length)

    values = [_resize(column, rows) for column in columns.values()]
    sheet = Sheet(source, list(columns), lambda column, as_text: values[column], nested=True)
    return TrialSheet(sheet, used + duplicates)


def _duplicate_clocks(clocks: list[str], setup: Setup) -> list[str]:
    """Return which of some equal clocks to drop: all but those that [columns] asks for, or else all but the first."""
    requested = requested_names(setup)
    unrequested = [name for name in clocks if split_unit(name)[0].casefold() not in requested]
    return clocks[1:] if unrequested == clocks else unrequested


def _length_without_padding(column: Array) -> int:
    """Return the length without the NaNs at the end, with which a matrix pads its shorter trials."""
    samples = np.flatnonzero(column == column)  # only NaN differs from itself, and this works for text too
    return int(samples[-1]) + 1 if samples.size else 0


def _resize(column: Array, rows: int) -> Array:
    """Return the column cut to this many rows, or filled up with blanks."""
    if len(column) >= rows:
        return column[:rows]
    blank = "" if column.dtype.kind == "O" else np.nan
    return np.append(column, np.full(rows - len(column), blank))


def _collect_columns(record: Tree, length: int, source: str) -> tuple[dict[str, Array], list[str]]:
    """Return the columns that have `length` samples, and the names of the variables that they come from."""
    columns: dict[str, Array] = {}
    used = []
    # Matrices come first, so that [columns] can count their columns from 0.
    for name, value in record.items():
        if is_matrix(value) and length in value.shape:
            columns |= _split_matrix(name, value, length, source)
            used.append(name)
    for name, value in record.items():
        if isinstance(value, np.ndarray) and value.shape == (length,):
            columns[name] = np.asarray(value)
            used.append(name)
        elif isinstance(value, list) and len(value) == length and all(map(_is_label, value)):
            columns[name] = np.array([item if isinstance(item, str) else "" for item in value], dtype=object)
            used.append(name)
    return columns, used


def _split_matrix(name: str, matrix: Array, length: int, source: str) -> dict[str, Array]:
    """Return the matrix's rows or columns, whichever have `length` samples, as `name[0]`, `name[1]` and so on."""
    channels = matrix if matrix.shape[1] == length else matrix.T
    check_count(len(channels), MAX_COLUMNS, "columns", source)
    bare_name, unit = _split_heading(name)
    suffix = f" [{unit}]" if unit else ""
    return {f"{bare_name}[{index}]{suffix}": channel for index, channel in enumerate(channels)}


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or not is_filled(value)


def _find_constants(record: Tree, setup: Setup) -> dict[str, Array]:
    requested = requested_names(setup)
    constants = {}
    for name, value in record.items():
        if is_constant(value) and (name.casefold() in requested or not is_personal(name)):
            constants[name] = np.array(value, dtype=object if isinstance(value, str) else None)
    return constants


def _append_constants(sheet: Sheet, constants: dict[str, Array]) -> Sheet:
    """Return the sheet with a column for each constant, which has its value in every row."""
    channel_count = len(sheet.names)
    rows = len(sheet.cells(0, False))
    values = list(constants.values())

    def cells(column: int, as_text: bool) -> Array:
        if column < channel_count:
            return sheet.cells(column, as_text)
        return np.broadcast_to(values[column - channel_count], rows)

    return replace(sheet, names=[*sheet.names, *constants], cells=cells)


def _move_units_from_names(sheet: Sheet) -> Sheet:
    headings = [_split_heading(name) for name in sheet.names]
    names = [name for name, _ in headings]
    units = [unit for _, unit in headings]
    if sheet.units:  # joined streams state the unit of their time
        units[0] = sheet.units[0]
    return replace(sheet, names=names, units=units)


def _split_heading(name: str) -> tuple[str, str]:
    """Return the name and the unit, where decoding has put one behind it."""
    return split_unit(name) if " [" in name else (name, "")


def _find_trigger_times(record: Tree, channels: Collection[str], setup: Setup) -> dict[str, Array]:
    """Return the vector that [trials] trigger names, in s, if it is a list of times and none of the `channels`."""
    trigger = str(setup.trials.trigger).casefold()
    triggers = {}
    for name, value in record.items():
        is_vector = isinstance(value, np.ndarray) and value.ndim == 1
        if is_vector and name not in channels and trigger in spellings(name):
            seconds_per_unit = to_si(setup.units.time, "time") or 1.0
            triggers[name] = value[np.isfinite(value)] * seconds_per_unit
    return triggers

"""Joins files or worksheets that hold different signals of one recording into one sheet."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import LABELS
from armid.errors import ArmidError, Notice
from armid.recordings.cell_text import is_value
from armid.recordings.clocks import read_clock, unwrap_clock
from armid.recordings.formats.streams import STAMP_DECIMALS
from armid.recordings.sheet import Sheet
from armid.setup import UNUSED, Setup

_WORKSHEET_MARK = ", sheet '"  # in a worksheet's source, as in "data.xlsx, sheet 'force'"
_TEXT_SAMPLE_CELLS = 100  # looked at to see whether a column holds only text

# Where a joined column comes from: for the index of each sheet that has it, its column there.
_Origins: TypeAlias = dict[int, int]


class _SourceNames(NamedTuple):
    """How messages name the joined sheet, and what goes in front of the headings of each of its parts."""

    source: str
    prefixes: list[str]


def are_motion_and_load(sheets: Sequence[Sheet], setup: Setup) -> bool:
    """Return whether one sheet alone has the motion and another the load, so that they can only be meant together."""
    has_motion = [_has_any(sheet, setup, "x", "q1") for sheet in sheets]
    has_load = [_has_any(sheet, setup, "fx", "tau1") for sheet in sheets]
    if sum(has_motion) != 1 or sum(has_load) != 1 or has_motion == has_load:
        return False
    return all(_find_clock_name(sheet, setup) is not None for sheet in sheets)


def are_motion_and_further_signals(sheets: Sequence[Sheet], setup: Setup) -> bool:
    """Return whether one sheet alone has the motion, and another a column that is to be kept, such as an EMG."""
    with_motion = [sheet for sheet in sheets if _has_any(sheet, setup, "x", "q1")]
    if len(with_motion) != 1 or any(_find_clock_name(sheet, setup) is None for sheet in sheets):
        return False
    lacking = [name for name in setup.recording.keep if with_motion[0].find(name) is None]
    return any(sheet.find(name) is not None for sheet in sheets for name in lacking)


def _has_any(sheet: Sheet, setup: Setup, *roles: str) -> bool:
    """Return whether a sheet has one of armid's columns. One that is mapped by number counts for every sheet."""
    names = [setup.columns.get(role, role) for role in roles]
    return any(isinstance(name, int) or sheet.find(name) is not None for name in names)


def _find_clock_name(sheet: Sheet, setup: Setup) -> str | int | None:
    """Return the name of a sheet's column of time: that of `time`, or else one that [clocks] gives."""
    names = [setup.columns.get("time", "time")]
    names += [name for signal, name in setup.clocks.items() if signal != UNUSED]
    present = [name for name in names if sheet.find(name) is not None]
    return present[0] if present else None


def join_sheets(sheets: Sequence[Sheet], setup: Setup, notices: list[Notice]) -> Sheet:
    """Return one sheet with the rows of all in order of time, each blank in the columns of the others.

    Its first column is `time`, in s. Labels keep their headings, and any other column is FILE.COLUMN or SHEET.COLUMN.
    """
    sheets = [_with_clock_from_rate(sheet, setup, notices) for sheet in sheets]
    clock_columns = _require_clocks(sheets, setup)
    origin = read_clock(sheets[0], clock_columns[0], setup, notices).origin
    clocks = [
        read_clock(sheet, column, setup, notices, origin) for sheet, column in zip(sheets, clock_columns, strict=True)
    ]
    if all(_has_any(sheet, setup, "trial") for sheet in sheets):
        sheet_times = [clock.seconds for clock in clocks]
        order = _order_by_trial(sheets, sheet_times, setup)
    else:
        sheet_times = [unwrap_clock(clock.seconds, clock) for clock in clocks]
        order = _order_by_time(sheet_times, sheets[0].source)
    times = np.concatenate(sheet_times)
    row_bounds = np.cumsum([0, *map(len, sheet_times)])

    source, prefixes = _name_sources(sheets)
    origins_by_name = _gather_columns(sheets, prefixes, clock_columns, setup)
    column_origins = list(origins_by_name.values())

    def cells(column: int, as_text: bool) -> Array:
        if column == 0:
            return times[order]
        return _stack_column(sheets, column_origins[column - 1], row_bounds, as_text)[order]

    units = ["s"]
    for origins in column_origins:
        first_index = min(origins)
        units.append(sheets[first_index].unit(origins[first_index]))
    return Sheet(source, ["time", *origins_by_name], cells, units, nested=True)


def _with_clock_from_rate(sheet: Sheet, setup: Setup, notices: list[Notice]) -> Sheet:
    """Give a sheet that states its rate, and has no column of time, a last column that counts from its first row."""
    if not sheet.rate or _find_clock_name(sheet, setup) is not None:
        return sheet
    cause = "there is no column of time, so its first row was taken to be at 0 s"
    notices.append(Notice("assumed", f"{sheet.source}: {cause}. Check that the joined files began together."))
    width = len(sheet.names)
    time = np.round(np.arange(len(sheet.cells(0, False))) / sheet.rate, STAMP_DECIMALS)
    return replace(
        sheet,
        names=[*sheet.names, "time"],
        units=[*map(sheet.unit, range(width)), "s"],
        cells=lambda column, as_text: time if column == width else sheet.cells(column, as_text),
    )


def _require_clocks(sheets: Sequence[Sheet], setup: Setup) -> list[int]:
    """Return each sheet's column of time."""
    columns = []
    for sheet in sheets:
        name = _find_clock_name(sheet, setup)
        if name is None:
            name = setup.columns.get("time", "time")
        columns.append(sheet.require(name, "by which [recording] join matches the files"))
    return columns


def _order_by_time(sheet_times: Sequence[Array], source: str) -> Array:
    """Return the order by time of the rows of all sheets, laid end to end."""
    if any((np.diff(times) < 0).any() for times in sheet_times):
        raise ArmidError(
            f"{source}: time runs backwards in a file that is to be joined. Put the files on one clock, or give "
            "each a trial column."
        )
    return np.argsort(np.concatenate(sheet_times), kind="stable")


def _order_by_trial(sheets: Sequence[Sheet], sheet_times: Sequence[Array], setup: Setup) -> Array:
    """Return their order by trial and then by time, or leave them as they are if a name serves for several trials."""
    heading = setup.columns.get("trial", "trial")
    sheet_trials = [sheet.texts(sheet.require(heading, "in every file")) for sheet in sheets]
    times = np.concatenate(sheet_times)
    if any(map(_reuses_trial_names, sheet_trials, sheet_times)):
        return np.arange(len(times))
    row_trials = list(itertools.chain(*sheet_trials))
    rank_by_name = {name: rank for rank, name in enumerate(dict.fromkeys(row_trials))}
    trial_ranks = np.array([rank_by_name[name] for name in row_trials])
    return np.lexsort((times, trial_ranks))


def _reuses_trial_names(trial_names: Array, times: Array) -> bool:
    """Return whether a trial's name comes back after another's, or time starts afresh under one name."""
    run_count = len(run_bounds(trial_names)) - 1
    if run_count > len(set(trial_names)):
        return True
    is_same_trial = trial_names[1:] == trial_names[:-1]
    return bool((is_same_trial & (np.diff(times) < 0)).any())


def _name_sources(sheets: Sequence[Sheet]) -> _SourceNames:
    """Name the worksheets of one workbook by their titles, and files by their stems."""
    paths = [sheet.source.partition(_WORKSHEET_MARK)[0] for sheet in sheets]
    if len(set(paths)) == 1:
        titles = [sheet.source.partition(_WORKSHEET_MARK)[2].removesuffix("'") for sheet in sheets]
        return _SourceNames(paths[0], titles)
    return _SourceNames(str(Path(paths[0]).parent), [Path(path).stem for path in paths])


def _gather_columns(
    sheets: Sequence[Sheet], prefixes: Sequence[str], clock_columns: Sequence[int], setup: Setup
) -> dict[str, _Origins]:
    """Name every column but the clocks. The sheets share a column of labels, and no other."""
    label_headings = [str(setup.columns.get(label, label)).casefold() for label in ("trial", *LABELS)]
    origins_by_name: dict[str, _Origins] = {}
    for index, sheet in enumerate(sheets):
        for column, heading in enumerate(sheet.names):
            if column == clock_columns[index]:
                continue
            is_label = heading.strip().casefold() in label_headings
            name = heading if is_label else f"{prefixes[index]}.{heading}"
            origins_by_name.setdefault(name, {})[index] = column
    return origins_by_name


def _stack_column(sheets: Sequence[Sheet], origins: _Origins, row_bounds: Array, as_text: bool) -> Array:
    """Return one column over the rows of all sheets, laid end to end, and blank for the sheets that lack it."""
    as_text = as_text or any(_holds_only_text(sheets[index], column) for index, column in origins.items())
    row_count = row_bounds[-1]
    cells = np.full(row_count, "", dtype=object) if as_text else np.full(row_count, np.nan)
    for index, column in origins.items():
        rows = slice(row_bounds[index], row_bounds[index + 1])
        cells[rows] = sheets[index].texts(column) if as_text else sheets[index].numbers(column)
    return cells


def _holds_only_text(sheet: Sheet, column: int) -> bool:
    """Return whether a column holds markers, and not numbers among which one is damaged."""
    if sheet.cells(column, False).dtype.kind in "fiub":
        return False
    texts = sheet.texts(column)
    filled = texts[texts != ""]
    return not any(map(is_value, filled[:_TEXT_SAMPLE_CELLS]))


def adapt_setup_to_joined(sheet: Sheet, setup: Setup) -> Setup:
    """Return the setup for a joined sheet, whose clock is already named `time` and in seconds."""
    columns = {role: name for role, name in setup.columns.items() if role != "time"}
    if any(isinstance(name, int) for name in columns.values()):
        raise ArmidError(
            '[recording] join needs columns by name, such as fx = "wrench.x", since each file counts its own.'
        )
    clocks = {signal: name for signal, name in setup.clocks.items() if sheet.find(name) is not None}
    return setup.changed({"columns": columns, "clocks": clocks, "units.time": "s"})

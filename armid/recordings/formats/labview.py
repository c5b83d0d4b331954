"""Reads LabVIEW measurement files (.lvm): segments, each under lines of keys and the headings X_Value ... Comment."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from armid.errors import ArmidError, Notice
from armid.recordings.cell_text import is_value, number_or_nan
from armid.recordings.formats.grid import Grid, cell_or_blank, trim_cells
from armid.recordings.formats.headers import Header
from armid.recordings.formats.limits import MAX_TRIALS, MIN_SAMPLING_INTERVAL, check_count
from armid.recordings.formats.table import build_sheet
from armid.recordings.sheet import Sheet

_TIME_HEADING = "X_Value"
_UNTIMED_INTERVAL = 1  # the Delta_X that LabVIEW writes for a signal that has no timing
_SAME_START = 0.05  # in samples, within which channels count as starting together
_MAX_GAP = 0.5  # in samples, between the end of a segment and the start of one that continues it


@dataclass(frozen=True)
class _Segment:
    """A header and the rows of the grid under it. When it starts is stated twice, in s: as X0, and as the time of day."""

    header: Header
    rows: range
    start_x0: float
    start_time_of_day: float


def read_labview(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Return one sheet for each run of segments that continue each other, or none if this is another format."""
    if grid.cell(0, 0) != "LabVIEW Measurement":
        return []
    grid = _drop_special_blocks(grid)
    trials: list[list[_Segment]] = []
    for segment in _find_segments(grid):
        if trials and _continues(grid, trials[-1][-1], segment):
            trials[-1].append(segment)
        else:
            trials.append([segment])
    check_count(len(trials), MAX_TRIALS, "trials", grid.source)
    return [_read_trial(grid, segments, expected) for segments in trials]


def _drop_special_blocks(grid: Grid) -> Grid:
    """Leave out the blocks of extra information that LabVIEW may put anywhere."""
    rows = []
    is_inside = False
    for row, line in enumerate(grid.lines):
        if line.startswith("***Start_Special***"):
            is_inside = True
        if not is_inside:
            rows.append(row)
        if line.startswith("***End_Special***"):
            is_inside = False
    return grid.take(rows)


def _find_segments(grid: Grid) -> Iterator[_Segment]:
    """Yield the segments that have samples. A key keeps its values until a later segment gives others."""
    heading_rows = [row for row, line in enumerate(grid.lines) if line.startswith(_TIME_HEADING + grid.separator)]
    next_heading_rows = [*heading_rows[1:], len(grid.lines)]
    properties: dict[str, list[str]] = {}
    first_key_row = 0
    for heading_row, next_heading_row in zip(heading_rows, next_heading_rows, strict=False):
        properties |= _read_properties(grid, range(first_key_row, heading_row))
        header = _read_header(grid, heading_row, properties)
        rows = _sample_rows(grid, heading_row, next_heading_row)
        if rows:
            start_x0 = number_or_nan(cell_or_blank(properties.get("X0", []), 0))
            start_time_of_day = _seconds_of_day(cell_or_blank(properties.get("Time", []), 0))
            yield _Segment(header, rows, start_x0, start_time_of_day)
        first_key_row = rows.stop


def _read_properties(grid: Grid, rows: range) -> dict[str, list[str]]:
    """Return the cells after each key in these rows."""
    properties = {}
    for row in rows:
        cells = grid.cells(row)
        first_filled = next((cell for cell in cells if cell), "")
        if is_value(first_filled):
            raise ArmidError(
                f"{grid.place(row)}: there are samples, but no row {_TIME_HEADING} above them. Restore it."
            )
        properties[cells[0]] = cells[1:]
    return properties


def _sample_rows(grid: Grid, heading_row: int, next_heading_row: int) -> range:
    """Return the rows between two rows of headings, without the keys that belong to the second."""
    first_row = heading_row + 1
    stop = next_heading_row
    if stop < len(grid.lines):
        while stop > first_row and _is_key(grid.cell(stop - 1, 0)):
            stop -= 1
    return range(first_row, stop)


def _is_key(cell: str) -> bool:
    return bool(cell) and not is_value(cell)


def _read_header(grid: Grid, heading_row: int, properties: Mapping[str, list[str]]) -> Header:
    names = trim_cells(grid.cells(heading_row))
    timed = _timed_channels(properties)
    intervals = {number_or_nan(properties["Delta_X"][channel]) for channel in timed}
    starts = [number_or_nan(cell_or_blank(properties.get("X0", []), channel)) for channel in timed]
    shares_one_clock = names.count(_TIME_HEADING) == 1
    if shares_one_clock and len(intervals) == 1 and np.ptp(starts) > _SAME_START * min(intervals):
        grid.warn(
            Notice(
                "clocks_differ",
                f"{grid.source}: by their X0, the channels start up to {1000 * np.ptp(starts):.3g} ms apart, but each row "
                "was taken as one instant. Save the file with one X column per channel, or set [sensor] delay to the "
                "position's X0 minus the force's.",
            )
        )
    if shares_one_clock and len(intervals) > 1:
        raise ArmidError(
            f"{grid.place(heading_row)}: the channels differ in Delta_X, but share one column of time. "
            "Save the file with one X column per channel."
        )
    interval = intervals.pop() if len(intervals) == 1 else math.nan
    rate = 1 / interval if MIN_SAMPLING_INTERVAL < interval < _UNTIMED_INTERVAL else None
    return Header(names, units=["", *properties.get("Y_Unit_Label", [])], rate=rate)


def _timed_channels(properties: Mapping[str, list[str]]) -> list[int]:
    """Return the places of the channels that have samples and a timing."""
    timed = []
    for channel, interval in enumerate(properties.get("Delta_X", [])):
        is_empty = cell_or_blank(properties.get("Samples", []), channel) == "0"
        if interval and number_or_nan(interval) != _UNTIMED_INTERVAL and not is_empty:
            timed.append(channel)
    return timed


def _seconds_of_day(time_of_day: str) -> float:
    """Convert hours:minutes:seconds to seconds."""
    parts = map(number_or_nan, time_of_day.split(":"))
    return sum(part * seconds for part, seconds in zip(parts, (3600, 60, 1), strict=False))


def _continues(grid: Grid, earlier: _Segment, later: _Segment) -> bool:
    """Return whether a segment carries on from another: by their X_Value or, if that is blank, by their stated starts."""
    if earlier.header != later.header:
        return False
    last_time = number_or_nan(grid.cell(earlier.rows[-1], 0))
    first_time = number_or_nan(grid.cell(later.rows[0], 0))
    if not math.isnan(last_time + first_time):
        return first_time > last_time
    if earlier.header.rate is None:
        return False
    for elapsed in (later.start_x0 - earlier.start_x0, later.start_time_of_day - earlier.start_time_of_day):
        gap = elapsed * earlier.header.rate - len(earlier.rows)
        if abs(gap) < _MAX_GAP:
            return True
    return False


def _read_trial(grid: Grid, segments: list[_Segment], expected: Collection[str]) -> Sheet:
    header = segments[0].header
    rows: list[int] = []
    for segment in segments:
        rows += segment.rows
    has_time_for_each_channel = header.names.count(_TIME_HEADING) > 1  # then the channels may differ in length
    return _mark_time_column(build_sheet(grid.take(rows), header, expected, ragged=has_time_for_each_channel))


def _mark_time_column(sheet: Sheet) -> Sheet:
    """Make X_Value the time, unless it is blank, only counts the rows, or is not the same for all channels."""
    time_columns = [sheet.numbers(column) for column, name in enumerate(sheet.names) if name == _TIME_HEADING]
    times = time_columns[0]
    if not all(np.array_equal(times, other_times, equal_nan=True) for other_times in time_columns[1:]):
        return replace(sheet, rate=None)
    if np.isnan(times).all() or (np.diff(times) == 1).all():
        return sheet
    return replace(sheet, aliases={"time": 0})

"""Reads Vicon's ASCII export: sections such as Devices and Trajectories, each at its rate and counted in frames.

A section has its title, its rate in Hz, an optional row of devices or markers, its headings, and optional units.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice
from armid.recordings.cell_text import is_value, positive_number
from armid.recordings.formats.grid import MAX_PREAMBLE_LINES, Grid, filled_width
from armid.recordings.formats.headers import Header, LocatedHeader, stack_headings
from armid.recordings.formats.streams import STAMP_DECIMALS
from armid.recordings.formats.table import build_sheet
from armid.recordings.sheet import Sheet

_SECTION_TITLES = ("Devices", "Trajectories", "Model Outputs", "Objects", "Joints", "Segments", "Events")
_COUNTER_HEADINGS = ("Frame", "Sub Frame")
_RATE_ROW = 1  # within a section
_GROUP_ROW = 2
_STEP_TOLERANCE = 0.01  # in samples, within which a step of time counts as one sample


class _Section(NamedTuple):
    header: Header
    sheet: Sheet


class _SectionColumn(NamedTuple):
    """Where a column of the merged sheet comes from: the index of its section, and its index there."""

    section: int
    column: int


def read_vicon(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Return one sheet with all sections side by side, or none if this is another format."""
    if not _find_section_starts(grid, MAX_PREAMBLE_LINES):
        return []
    starts = _find_section_starts(grid, len(grid.lines))
    if any(is_value(grid.cell(row, 0)) for row in range(starts[0])):
        grid.warn(Notice("skipped", f"{grid.place(starts[0])}: the rows above this section were left out."))
    sections = []
    for start, stop in zip(starts, [*starts[1:], None], strict=True):
        section = _read_section(grid.slice(start, stop), expected)
        if section is not None:
            sections.append(section)
        elif stop is None and not sections:  # not one section has samples
            return []
        else:
            grid.warn(Notice("skipped", f"{grid.place(start)}: the section {grid.cell(start, 0)} was left out."))
    return [_merge_sections(sections)]


def _find_section_starts(grid: Grid, searched_count: int) -> list[int]:
    return [
        row
        for row, line in enumerate(grid.lines[:searched_count])
        if line.lstrip().startswith(_SECTION_TITLES) and _starts_section(grid, row)
    ]


def _starts_section(grid: Grid, row: int) -> bool:
    """Return whether a row holds only a section's title, and the next only a rate."""
    title_cells = grid.cells(row)
    rate_cells = grid.cells(row + _RATE_ROW)
    if filled_width(title_cells) != 1 or filled_width(rate_cells) != 1:
        return False
    return title_cells[0] in _SECTION_TITLES and positive_number(rate_cells[0]) is not None


def _read_section(grid: Grid, expected: Collection[str]) -> _Section | None:
    """Return None for a section that has no frames, as that of the events has none."""
    located_header = _read_header(grid)
    if located_header is None:
        return None
    header, first_data_row = located_header
    if first_data_row >= len(grid.lines):
        return None
    return _Section(header, build_sheet(grid.slice(first_data_row), header, expected, ragged=True))


def _read_header(grid: Grid) -> LocatedHeader | None:
    if grid.cell(_GROUP_ROW, 0) == "Frame":
        heading_row = _GROUP_ROW
        groups = []
    elif grid.cell(_GROUP_ROW + 1, 0) == "Frame":
        heading_row = _GROUP_ROW + 1
        groups = [cell.rpartition(":")[2] for cell in grid.cells(_GROUP_ROW)]  # without the subject's name
    else:
        return None
    units = [] if is_value(grid.cell(heading_row + 1, 0)) else grid.cells(heading_row + 1)
    header = stack_headings(groups, grid.cells(heading_row))
    header = replace(header, units=units, rate=positive_number(grid.cell(_RATE_ROW, 0)))
    return LocatedHeader(header, heading_row + 2 if units else heading_row + 1)


def _sample_times(sheet: Sheet) -> Array:
    """Return each row's time in s: ((frame − 1) × subframes per frame + subframe) / rate."""
    frames = sheet.numbers(0)
    has_subframes = sheet.names[1:2] == ["Sub Frame"]
    subframes = np.nan_to_num(sheet.numbers(1)) if has_subframes else np.zeros(len(frames))
    samples = (frames - 1) * (subframes.max() + 1) + subframes
    advances = np.diff(samples, prepend=-np.inf) > 0
    if not advances.all():
        row = np.flatnonzero(~advances)[0]
        raise ArmidError(
            f"{sheet.place(row)}: the frame is blank, or does not follow the one before. Export one trial to a file."
        )
    return np.round(samples / (sheet.rate or 1), STAMP_DECIMALS)


def _merge_sections(sections: Sequence[_Section]) -> Sheet:
    """Set the sections side by side, with a last column of time. A slower section is blank between its samples.

    A lone section is returned as it is, unless it skips frames and has no column of time or trials.
    """
    sheets = [section.sheet for section in sections]
    if len(sheets) == 1 and any(name.casefold() in ("time", "trial") for name in sheets[0].names):
        return sheets[0]
    section_times = [_sample_times(sheet) for sheet in sheets]
    times = np.unique(np.concatenate(section_times))
    rate = max(sheet.rate or 0 for sheet in sheets)
    if len(sheets) == 1 and np.allclose(np.diff(times) * rate, 1, atol=_STEP_TOLERANCE):
        return sheets[0]

    merged_rows = [np.searchsorted(times, sample_times) for sample_times in section_times]
    line_numbers = np.zeros(len(times), dtype=int)
    for index in reversed(range(len(sheets))):  # a message gives the line of the first section that has the row
        line_numbers[merged_rows[index]] = sheets[index].lines
    origins = _merged_columns(sections)
    header = _merged_header(sections, origins)

    def cells(column: int, as_text: bool) -> Array:
        if column == len(origins):
            return times - times[0]
        origin = origins[column]
        values = np.full(len(times), np.nan)
        values[merged_rows[origin.section]] = sheets[origin.section].numbers(origin.column)
        return values

    return Sheet(
        sheets[0].source, header.distinct_names, cells, header.units, line_numbers, rate=rate, aliases=header.aliases
    )


def _merged_columns(sections: Sequence[_Section]) -> list[_SectionColumn]:
    """List all columns, but the counters of frames only for the first section."""
    origins = []
    for index, section in enumerate(sections):
        for column, name in enumerate(section.header.names):
            if index == 0 or name not in _COUNTER_HEADINGS:
                origins.append(_SectionColumn(index, column))
    return origins


def _merged_header(sections: Sequence[_Section], origins: Sequence[_SectionColumn]) -> Header:
    names = [sections[index].header.names[column] for index, column in origins]
    units = [sections[index].sheet.unit(column) for index, column in origins]
    groups = [sections[index].header.groups[column] for index, column in origins]
    return Header([*names, "time"], [*units, "s"], groups)

"""Reads the text files of OpenSim and Motion Analysis: markers in .trc, and motions in .mot and .sto."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from armid.recordings.cell_text import is_value, positive_number
from armid.recordings.formats.grid import MAX_PREAMBLE_LINES, Grid, trim_cells
from armid.recordings.formats.headers import Header, stack_headings
from armid.recordings.formats.table import build_sheet, read_plain_table
from armid.recordings.sheet import Sheet

_LEADING_COLUMNS = 2  # of a .trc file: Frame# and Time, which have neither an axis nor the markers' unit
_STATED_ANGLE_UNIT = re.compile(r"indegrees\s*=\s*(yes|no)|angles are in (degrees|radians)\.", re.IGNORECASE)


def read_trc(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Return the sheet of a .trc file, or none if this is another format.

    After an optional title, such a file has a row of keys, one of their values, one of markers, and one of axes. The
    columns keep their headings X1, Y1, ..., and also answer to the marker's name, as in 'Hand X'.
    """
    key_row = 0 if grid.cell(0, 0) == "DataRate" else 1
    marker_row = key_row + 2
    if grid.is_space_separated or grid.cell(key_row, 0) != "DataRate" or grid.cell(marker_row, 0) != "Frame#":
        return []
    properties = dict(zip(grid.cells(key_row), grid.cells(key_row + 1), strict=False))
    markers = [cell.rpartition(":")[2] for cell in grid.cells(marker_row)]  # without the subject's name
    axes = _read_axes(grid.cells(marker_row + 1))
    header = stack_headings(markers, axes)
    marker_units = [properties.get("Units", "")] * (len(header.names) - _LEADING_COLUMNS)
    header = replace(header, units=[""] * _LEADING_COLUMNS + marker_units, rate=positive_number(properties["DataRate"]))
    first_data_row = marker_row + 2 if axes else marker_row + 1
    sheet = build_sheet(grid.slice(first_data_row), header, expected, ragged=True)
    return [replace(sheet, aliases=_marker_aliases(axes, header.groups) | dict(sheet.aliases))]


def _read_axes(cells: list[str]) -> list[str]:
    """Return the headings X1, Y1, ... in their columns, or none if the row under the markers already holds data."""
    if any(map(is_value, cells)):
        return []
    if cells and cells[0]:  # some writers leave out the blanks under Frame# and Time
        return [""] * _LEADING_COLUMNS + cells
    return cells


def _marker_aliases(axes: list[str], markers: Sequence[str]) -> dict[str, int]:
    """Return the column of each name such as 'Hand X'."""
    axis_letters = [name[:1] for name in trim_cells(axes)]
    aliases = Header(axis_letters, groups=markers).aliases
    return {name: column for name, column in aliases.items() if column >= _LEADING_COLUMNS}


def read_motion(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Return the table under 'endheader' in a .mot or .sto file, or none if this is another format.

    The file says whether angles are in degrees, but not which columns are angles.
    """
    searched_count = min(MAX_PREAMBLE_LINES, len(grid.lines) - 1)  # the last line has no table under it
    lines = [line.replace(grid.separator, " ").strip() for line in grid.lines[:searched_count]]
    for row, line in enumerate(lines):
        if line.casefold() == "endheader":
            sheet = read_plain_table(grid.slice(row + 1), expected)
            return [replace(sheet, angle_unit=_stated_angle_unit(lines[:row]))]
    return []


def _stated_angle_unit(preamble: list[str]) -> str:
    """Return "deg" or "rad", or "" if the preamble does not say."""
    for line in preamble:
        match = _STATED_ANGLE_UNIT.fullmatch(line)
        if match:
            answer = match[1] or match[2]
            return "deg" if answer.casefold() in ("yes", "degrees") else "rad"
    return ""

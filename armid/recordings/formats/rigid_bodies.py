"""Reads the exports of rigid bodies by Qualisys and OptiTrack, whose headings repeat for each body."""

from collections.abc import Collection

from armid.recordings.cell_text import is_value, positive_number
from armid.recordings.formats.grid import MAX_PREAMBLE_LINES, Grid, pad_cells, trim_cells
from armid.recordings.formats.headers import Header
from armid.recordings.formats.table import build_sheet
from armid.recordings.sheet import Sheet

_AXES = ("X", "Y", "Z")
_QUALISYS_UNITS = dict.fromkeys(_AXES, "mm") | dict.fromkeys(("Roll", "Pitch", "Yaw"), "deg") | {"Time": "s"}


def read_qualisys(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Read a 6D export that heads only its first body. A blank cell parts each body from the next."""
    if grid.cell(0, 0) != "NO_OF_FRAMES":
        return []
    first_data_row = _find_first_data_row(grid)
    keys = {grid.cell(row, 0): trim_cells(grid.cells(row)[1:]) for row in range(first_data_row)}
    headings = trim_cells(grid.cells(first_data_row - 1))
    if not keys.get("BODY_NAMES") or not keys.get("FREQUENCY") or headings.count("X") != 1:
        return []
    names = headings[: headings.index("X")]
    groups = [""] * len(names)
    of_a_body = headings[len(names) :]
    for body in keys["BODY_NAMES"]:
        names += [*of_a_body, ""]
        groups += [body] * len(of_a_body) + [""]
    names = trim_cells(names)
    units = [_QUALISYS_UNITS.get(name, "") for name in names]
    header = Header(names, units, groups, rate=positive_number(keys["FREQUENCY"][0]))
    return [build_sheet(grid.slice(first_data_row), header, expected)]


def read_optitrack(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Read Motive's CSV. Its first line has keys and values in turn, and rows above the headings describe each column."""
    if grid.cell(0, 0) != "Format Version":
        return []
    keys = dict(zip(grid.cells(0)[::2], grid.cells(0)[1::2], strict=False))
    first_data_row = _find_first_data_row(grid)
    name_rows = [row for row in range(1, first_data_row - 2) if grid.cell(row, 1) == "Name"]
    if not name_rows:
        return []
    headings = trim_cells(grid.cells(first_data_row - 1))
    kinds = pad_cells(grid.cells(first_data_row - 2), len(headings))
    bodies = pad_cells(["", "", *grid.cells(name_rows[0])[2:]], len(headings))
    names = [f"{kind} {heading}".strip() for kind, heading in zip(kinds, headings, strict=True)]
    units = [keys.get("Length Units", "") if kind == "Position" else "" for kind in kinds]
    header = Header(names, units, bodies, rate=positive_number(keys.get("Export Frame Rate", "")))
    return [build_sheet(grid.slice(first_data_row), header, expected, ragged=True)]


def _find_first_data_row(grid: Grid) -> int:
    return next((row for row in range(1, MAX_PREAMBLE_LINES) if is_value(grid.cell(row, 0))), 1)

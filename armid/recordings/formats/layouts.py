"""Chooses how a grid is read: as the export of a known program, or else as a plain table."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeAlias

from armid.recordings.formats.grid import Grid
from armid.recordings.formats.labchart import read_labchart
from armid.recordings.formats.labview import read_labview
from armid.recordings.formats.opensim import read_motion, read_trc
from armid.recordings.formats.rigid_bodies import read_optitrack, read_qualisys
from armid.recordings.formats.table import read_plain_table
from armid.recordings.formats.vicon import read_vicon
from armid.recordings.sheet import Sheet

# A layout takes a grid and the expected headings. It returns no sheets if another program wrote the grid.
Layout: TypeAlias = Callable[[Grid, Collection[str]], list[Sheet]]

_LAYOUTS: tuple[Layout, ...] = (
    read_labview,
    read_labchart,
    read_vicon,
    read_qualisys,
    read_optitrack,
    read_trc,
    read_motion,
)


def read_grid(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Read a grid by the first layout that recognises it.

    Args:
        grid: The lines of a text file or a worksheet.
        expected: Headings that mark a row as the header.

    Returns:
        One sheet, or one for each trial if the file stores its trials apart.
    """
    for read_layout in _LAYOUTS:
        sheets = read_layout(grid, expected)
        if sheets:
            return _number_trials(sheets)
    return [read_plain_table(grid, expected)]


def _number_trials(sheets: list[Sheet]) -> list[Sheet]:
    """Label several sheets as trials, counted from 1."""
    if len(sheets) == 1:
        return sheets
    return [replace(sheet, labels={"trial": str(number)}) for number, sheet in enumerate(sheets, 1)]

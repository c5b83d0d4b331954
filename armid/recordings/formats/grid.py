"""The filled lines of a text file or a worksheet, before it is known which are headings and which are data."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice
from armid.recordings.formats.lines import Lines

UNIT_SEPARATOR = "\x1f"  # ASCII's, which no cell holds. It parts the cells once quotes and runs of spaces are gone
COMMENT_MARK = re.compile(r'\s*"?(#|%|//)+\s*')
COMMENT_STARTS = '#%/" \t\x0b\x0c\x1f\u00a0\u2003\u3000'  # the characters with which that can begin
MAX_PREAMBLE_LINES = 500  # the header must be within these


@dataclass(frozen=True, eq=False)
class Grid:
    """Lines of cells, none of which holds the separator or is quoted. A "row" is an index into `lines`.

    Attributes:
        source: How messages name the file or the worksheet.
        lines: The lines that are not blank.
        line_numbers: Where each line is in the file, counted from 1.
        separator: What parts the cells.
        notices: Where to add warnings. It is None for a list of files, such as a manifest, which holds no samples and
            has nobody to hear a warning.
        is_space_separated: Whether the file parted its cells by spaces, so that a blank cell left no trace.
        unterminated_line: The number of the file's last line if no line break ends it, and otherwise 0.
    """

    source: str
    lines: Lines
    line_numbers: Array
    separator: str
    notices: list[Notice] | None
    is_space_separated: bool = False
    unterminated_line: int = 0

    @property
    def is_manifest(self) -> bool:
        """Whether this is a list of files, and not a recording."""
        return self.notices is None

    def cells(self, row: int) -> list[str]:
        """Return a row's cells without their padding, or none beyond the last row."""
        if row >= len(self.lines):
            return []
        return [cell.strip() for cell in self.lines[row].split(self.separator)]

    def cell(self, row: int, column: int) -> str:
        """Return one cell, which is blank if it lies beyond the row's end or the last row."""
        return cell_or_blank(self.cells(row), column)

    def place(self, row: int) -> str:
        """Return how a message refers to a row."""
        return f"{self.source}, line {self.line_numbers[row]}"

    def is_unterminated(self, row: int) -> bool:
        """Return whether the file ends in this row with no line break, as it does if it is cut short."""
        return bool(self.line_numbers[row] == self.unterminated_line)

    def slice(self, start: int, stop: int | None = None) -> "Grid":
        """Return the rows from `start` up to, and without, `stop`."""
        return replace(self, lines=self.lines[start:stop], line_numbers=self.line_numbers[start:stop])

    def take(self, rows: Iterable[int]) -> "Grid":
        """Return only these rows."""
        indices = np.fromiter(rows, dtype=int)
        return replace(self, lines=self.lines.take(indices), line_numbers=self.line_numbers[indices])

    def without(self, rows: Iterable[int]) -> "Grid":
        """Return all but these rows."""
        kept = np.delete(np.arange(len(self.lines)), list(rows))
        return replace(self, lines=self.lines.take(kept), line_numbers=self.line_numbers[kept])

    def warn(self, notice: Notice) -> None:
        if self.notices is not None:
            self.notices.append(notice)


def build_grid(
    source: str, lines: Sequence[str], line_numbers: Sequence[int] | None, separator: str, notices: list[Notice] | None
) -> Grid:
    """Return the grid of those lines that are not blank. Without `line_numbers`, the lines count from 1."""
    blank_characters = separator + " \t\u00a0"
    lines = Lines.of(lines)
    numbers = np.arange(1, len(lines) + 1) if line_numbers is None else np.array(line_numbers)
    suspects = np.flatnonzero(lines.starting_with(blank_characters))
    blank_rows = suspects[[not line.strip(blank_characters) for line in lines.take(suspects)]]
    if len(blank_rows) == len(lines):
        raise ArmidError(f"{source}: the file is empty. Export the table again.")
    grid = Grid(source, lines, numbers, separator, notices)
    return grid.without(blank_rows) if blank_rows.size else grid


def strip_comment_mark(cells: list[str]) -> list[str]:
    """Return the cells without any #, % or // in front of the first."""
    mark = COMMENT_MARK.match(cells[0]) if cells else None
    if mark is None:
        return cells
    return [cells[0][mark.end() :], *cells[1:]]


def filled_width(cells: Sequence[str]) -> int:
    """Return the number of cells up to the last that is not blank."""
    return max((column + 1 for column, cell in enumerate(cells) if cell.strip()), default=0)


def trim_cells(cells: list[str]) -> list[str]:
    """Return the cells without the blank ones at the end."""
    return cells[: filled_width(cells)]


def pad_cells(cells: Sequence[str], width: int) -> list[str]:
    """Return exactly `width` cells, by adding blank ones or cutting some off."""
    blanks = [""] * (width - len(cells))
    return [*cells[:width], *blanks]


def cell_or_blank(cells: Sequence[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""

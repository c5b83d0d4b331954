"""Finds a table's header: its headings, in one row or two, its units, and a sampling rate stated above it.

The row of headings is the one with the most names that armid expects. Failing that, it is the last wide row above the
numbers. The rows next to it may then add a second row of headings, or the units.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from statistics import median_low
from typing import NamedTuple

from armid.columns import CELL_LABELS, is_unit, looks_like_unit, split_unit
from armid.recordings.cell_text import is_missing, is_value, looks_numeric, positive_number
from armid.recordings.formats.grid import (
    COMMENT_MARK,
    MAX_PREAMBLE_LINES,
    Grid,
    filled_width,
    pad_cells,
    strip_comment_mark,
    trim_cells,
)

MIN_EXPECTED_HEADINGS = 2  # in a row of headings. One alone may be a word of a title, such as "Subject"
_MIN_RATE = 10  # Hz. A lower "rate" is of something else, or has lost a thousands separator
_MIN_SHARE_OF_UNITS = 1 / 3  # of the filled cells of a row of units, whose others may be units that armid does not know
_RARE_WIDTH_ONE_IN = 10  # without a header, rows of a width that is no more common than this do not widen the table

_STATED_RATE = re.compile(
    r"(?:^\W*rate|\bfs|\b(?:sampl(?:e|ing)|data|frame|scan|acquisition)[ _]?(?:rate|freq(?:uency)?))"
    r"[ _]*[\[(]?(?P<unit_before>k?hz)?[\])]?[\s:=]+"
    r"(?P<number>\d[\d.,]*(?:e[+-]?\d+)?)\s*"
    r"(?:(?P<unit_after>k?hz|k?s/s|samples/s(?:ec)?|fps)\b|$)",
    re.IGNORECASE,
)
_CLOCK_HEADINGS = ("time", "t", "frame")


@dataclass(frozen=True)
class Header:
    """What a table says about its columns.

    Attributes:
        names: The heading of each column. Where there are two rows of headings, it is the lower one.
        units: The unit of each column, if there is a row of them.
        groups: The heading above each of `names`, such as the marker above an X.
        rate: The sampling rate in Hz, if the file states one.
    """

    names: Sequence[str]
    units: Sequence[str] = ()
    groups: Sequence[str] = ()
    rate: float | None = None

    @property
    def full_names(self) -> list[str]:
        """Each heading behind that of its group, as in 'Hand X'."""
        groups = pad_cells(self.groups, len(self.names))
        return [
            name if group == name else f"{group} {name}".strip() for group, name in zip(groups, self.names, strict=True)
        ]

    @property
    def distinct_names(self) -> list[str]:
        """Each heading, or its full name where that tells it from others of the same heading."""
        name_counts = Counter(name.casefold() for name in self.names)
        full_name_counts = Counter(self.full_names)
        distinct = []
        for name, full_name in zip(self.names, self.full_names, strict=True):
            group_tells_apart = name_counts[name.casefold()] > 1 and full_name_counts[full_name] == 1
            distinct.append(full_name if group_tells_apart else name)
        return distinct

    @property
    def aliases(self) -> dict[str, int]:
        """The column of each full name that is unique, and is more than the heading."""
        counts = Counter(self.full_names)
        return {
            full_name: column
            for column, full_name in enumerate(self.full_names)
            if counts[full_name] == 1 and full_name != self.names[column]
        }


class LocatedHeader(NamedTuple):
    """A header, and the row of its grid at which the data start."""

    header: Header
    first_data_row: int


class _TableShape(NamedTuple):
    """Where a table is, judged without reading its headings. `heading_row` is None if it has none."""

    heading_row: int | None
    first_data_row: int
    width: int


def count_expected_headings(cells: list[str], expected: Collection[str]) -> int:
    """Count the expected headings that are among the cells, whatever their case and unit."""
    names = {split_unit(cell.strip())[0].casefold() for cell in strip_comment_mark(cells)}
    return len(_plain_names(tuple(expected)) & names)


@functools.lru_cache(maxsize=1)  # every line of the preamble is held against the same names
def _plain_names(headings: tuple[str, ...]) -> frozenset[str]:
    return frozenset(split_unit(heading)[0].casefold() for heading in headings)


def find_header(grid: Grid, expected: Collection[str]) -> LocatedHeader:
    """Find the header. Without one, the columns are named by their numbers.

    Args:
        grid: The whole table, with any preamble.
        expected: Headings that mark a row as the header.
    """
    rows = [grid.cells(row) for row in range(min(MAX_PREAMBLE_LINES, len(grid.lines)))]
    expected_counts = [count_expected_headings(cells, expected) for cells in rows]
    if max(expected_counts) >= MIN_EXPECTED_HEADINGS:
        heading_row = expected_counts.index(max(expected_counts))
    else:
        shape = _find_by_shape(rows)
        if shape.heading_row is None:
            numbers = [str(column) for column in range(shape.width)]
            return LocatedHeader(Header(numbers, rate=_stated_rate(rows[: shape.first_data_row])), shape.first_data_row)
        heading_row = shape.heading_row
    names = trim_cells(strip_comment_mark(rows[heading_row]))
    if grid.is_manifest:
        return LocatedHeader(Header(names), heading_row + 1)
    header, first_data_row = _extend_header(grid, heading_row, names)
    return LocatedHeader(replace(header, rate=_stated_rate(rows[:heading_row])), first_data_row)


def _extend_header(grid: Grid, heading_row: int, names: list[str]) -> LocatedHeader:
    """Add what the rows above and below the headings hold: more headings, descriptions, or units."""
    header = Header(names)
    next_row = heading_row + 1
    below = grid.cells(next_row)
    if _is_second_row_of_words(below, grid.cells(heading_row), names):
        if _spans_several(names, below) and not grid.is_space_separated:
            header = stack_headings(names, below)
            next_row += 1
        elif _units_in(grid.cells(next_row + 1), names):
            next_row += 1  # the words describe the columns, and the units follow
        elif filled_width(below) >= len(names):
            # The words are taken as units: ones that armid does not know must be refused, not passed over.
            return LocatedHeader(Header(names, units=below), next_row + 1)
    elif _may_have_upper_headings(grid, heading_row):
        header = _with_upper_headings(strip_comment_mark(grid.cells(heading_row - 1)), names)
    units = _units_in(grid.cells(next_row), header.names)
    if units:
        next_row += 1
    return LocatedHeader(replace(header, units=units), next_row)


def _is_second_row_of_words(below: list[str], heading_cells: list[str], names: list[str]) -> bool:
    """Return whether the row below the headings has words that are no comment, no repeat and no known units."""
    if not _is_words(below) or COMMENT_MARK.match(below[0]):
        return False
    return below != heading_cells and not _units_in(below, names)


def _may_have_upper_headings(grid: Grid, heading_row: int) -> bool:
    """Return whether a row lies directly above the headings, in the same columns, and is not a comment on them."""
    if heading_row == 0 or grid.is_space_separated:
        return False
    row_above = heading_row - 1
    if grid.line_numbers[heading_row] - grid.line_numbers[row_above] != 1:
        return False
    is_comment = COMMENT_MARK.match(grid.cell(row_above, 0)) and not COMMENT_MARK.match(grid.cell(heading_row, 0))
    return not is_comment


def stack_headings(upper: list[str], lower: list[str]) -> Header:
    """Return the header of two rows. An upper heading spans the blank cells to its right, as a merged cell does.

    The unit of an upper heading passes to the lower ones that have none.
    """
    width = max(filled_width(upper), filled_width(lower))
    names = []
    groups = []
    spanning = ""
    for above, below in zip(pad_cells(upper, width), pad_cells(lower, width), strict=True):
        spanning = above or spanning
        title, unit = split_unit(spanning)
        if not below or below == above:
            names.append(above)
            groups.append("")
        elif not is_unit(unit):
            names.append(below)
            groups.append(spanning)
        else:
            has_unit = bool(split_unit(below)[1])
            names.append(below if has_unit else f"{below} [{unit}]")
            groups.append(title)
    return Header(names, groups=groups)


def _with_upper_headings(upper: list[str], names: list[str]) -> Header:
    """Stack the row above on `names` if they need it: for their units, to fill their blanks, or to tell them apart.

    Otherwise that row is a title, and is left out.
    """
    if any(map(is_value, upper)):
        return Header(names)
    stacked = stack_headings(upper, names)
    first_word = split_unit(upper[0])[0].casefold().rstrip(": ")
    is_aligned = (
        not first_word or first_word == names[0].casefold() or _spans_several(upper, names[: filled_width(upper)])
    )
    if is_aligned and any(is_unit(split_unit(cell)[1]) for cell in upper):
        return stacked

    # A table with an index has no heading in its first column. A title such as "Subject,Anna" must not supply one.
    unnamed_columns = [column for column, name in enumerate(names) if not name]
    starts_like_title = first_word in CELL_LABELS or not (is_aligned or first_word in _CLOCK_HEADINGS)
    is_title_over_index = unnamed_columns == [0] and starts_like_title
    fills_blanks = bool(unnamed_columns) and all(stacked.names[column] for column in unnamed_columns)
    tells_apart = len(set(stacked.distinct_names)) > len(set(stacked.names))
    if _is_words(upper) and (tells_apart or (fills_blanks and not is_title_over_index)):
        return stacked
    return Header(names)


def _is_words(cells: list[str]) -> bool:
    """Return whether several cells are filled, and none with a number, a date or a time."""
    filled = [cell for cell in cells if not is_missing(cell)]
    return len(filled) > 1 and not any(map(is_value, filled))


def _spans_several(upper: list[str], lower: list[str]) -> bool:
    """Return whether some upper heading stands over several lower ones."""
    upper = pad_cells(upper, len(lower))
    for column in range(1, len(lower)):
        continues_upper_heading = upper[column] in ("", upper[column - 1])
        if continues_upper_heading and lower[column] and lower[column - 1]:
            return True
    return False


def _find_by_shape(rows: list[list[str]]) -> _TableShape:
    """Find the data as the rows that look like the later half, and the headings as the last wide row above them."""
    data_rows = rows[len(rows) // 2 :]
    width_counts = Counter(map(filled_width, data_rows))
    width = median_low(width_counts.elements())

    # Dates and times count as data only in a table that has them. In any other, they belong to the preamble.
    middle_row = data_rows[len(data_rows) // 2]
    has_timestamps = any(is_value(cell) and not looks_numeric(cell) for cell in middle_row)
    is_datum = is_value if has_timestamps else looks_numeric

    first_full_row = _first_full_row(rows, width, is_datum)
    first_sparse_row = _extend_over_sparse_rows(rows, first_full_row, _value_columns(data_rows), is_datum)
    for row in reversed(range(first_sparse_row)):
        has_units_below = row + 1 < first_sparse_row and _is_units_row(rows[row + 1])  # then PA or LB is a heading
        if filled_width(rows[row]) >= width and (has_units_below or not _is_units_row(rows[row])):
            return _TableShape(row, first_sparse_row, width)

    # With no headings to mark the start, a sparse row is data only if later rows have the same cells filled.
    fill_patterns = set(map(_fill_pattern, data_rows))
    first_data_row = first_full_row
    while first_data_row > first_sparse_row and _fill_pattern(rows[first_data_row - 1]) in fill_patterns:
        first_data_row -= 1
    rare_count = max(1, len(data_rows) // _RARE_WIDTH_ONE_IN)
    common_widths = [row_width for row_width, count in width_counts.items() if count > rare_count]
    return _TableShape(None, first_data_row, max([width, *common_widths]))


def _first_full_row(rows: list[list[str]], width: int, is_datum: Callable[[str], bool]) -> int:
    """Return the first row that is `width` wide and has over half the usual count of data, or else the second row."""
    data_counts = [sum(map(is_datum, cells)) for cells in rows]
    usual_count = max(median_low(data_counts[len(rows) // 2 :]), 1)
    for row, cells in enumerate(rows):
        if 2 * data_counts[row] > usual_count and filled_width(cells) >= width:
            return row
    return 1


def _value_columns(rows: list[list[str]]) -> set[int]:
    columns: set[int] = set()
    for cells in rows:
        columns.update(column for column, cell in enumerate(cells) if is_value(cell))
    return columns


def _extend_over_sparse_rows(
    rows: list[list[str]], first_row: int, value_columns: set[int], is_datum: Callable[[str], bool]
) -> int:
    """Move `first_row` up over rows that are mostly blank, but hold only data in the columns of values."""
    while first_row > 0:
        cells = rows[first_row - 1]
        filled = [cell for column, cell in enumerate(cells) if column in value_columns and not is_missing(cell)]
        if not filled or not all(map(is_datum, filled)):
            break
        first_row -= 1
    return first_row


def _fill_pattern(cells: list[str]) -> tuple[bool, ...]:
    return tuple(map(bool, cells))


def _units_in(cells: list[str], names: Sequence[str]) -> list[str]:
    """Return the row's units, or none if it is no row of units. A heading that is merged down into it is no unit."""
    cells = strip_comment_mark(cells)
    names_above = pad_cells(names, len(cells))
    units = ["" if cell == name else cell for cell, name in zip(cells, names_above, strict=True)]
    return units if _is_units_row(units[: len(names)]) else []


def _is_units_row(cells: list[str]) -> bool:
    """Return whether this is a row of units, in which "-" or "1" may stand for a column that has none."""
    filled = [cell for cell in strip_comment_mark(cells) if not is_missing(cell.strip(" []()-"))]
    if not filled:
        return "-" in cells
    if any(is_value(cell) and cell != "1" for cell in filled):
        return False
    return sum(map(looks_like_unit, filled)) / len(filled) >= _MIN_SHARE_OF_UNITS


def _stated_rate(preamble: list[list[str]]) -> float | None:
    """Return the rate in Hz from lines such as 'Sampling rate: 1 kHz', unless they give several."""
    rates = set()
    for cells in preamble:
        for match in _STATED_RATE.finditer("\t".join(cells).strip()):
            unit = match["unit_after"] or match["unit_before"] or ""
            hertz_per_unit = 1000 if unit.casefold().startswith("k") else 1
            number = positive_number(match["number"]) or 0
            rates.add(number * hertz_per_unit)
    if len(rates) != 1:
        return None
    rate = rates.pop()
    return rate if rate >= _MIN_RATE else None

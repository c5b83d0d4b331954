"""Sorts the lines under a header into samples, comments, notes beside the table, and damage.

pandas could pad the short rows and cut the long ones, but would do so silently. A row that has lost or gained a cell has
its numbers in the wrong columns, so each uneven row must be explained here, or else is refused.
"""

import enum
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.columns import LABELS, split_unit
from armid.errors import ArmidError, Notice, listing
from armid.recordings.cell_text import decimal_mark, is_missing, is_value, looks_numeric, parse_number
from armid.recordings.formats.grid import COMMENT_MARK, COMMENT_STARTS, Grid, filled_width, strip_comment_mark
from armid.recordings.formats.lines import Lines

_SAMPLE_ROWS = 200  # looked at to see what a column usually holds, which keeps a long file quick to read
_MAX_LINES_LISTED = 4  # in a warning

# Rows that end at the same cell do so by habit, and not by damage, if they are one in this many, or three in succession.
_HABITUAL_ONE_IN = 10

# What it takes to call the last number of a file unfinished, judged by the numbers above it.
_MIN_NUMBERS_ABOVE = 5  # fewer show no pattern
_MIN_DISTINCT_NUMBERS = 5  # a few values that recur share their count of digits without any fixed format
_MIN_NUMBERS_FOR_FIXED_DIGITS = 30  # fewer may agree in length by chance
_MIN_JUMP_RATIO = 10  # of its step from the number above, to the largest step before

_REMARK_HEADING = re.compile(r"(comment|note|remark|annotation|description|memo|event|marker)s?|", re.IGNORECASE)
_START_OF_NUMBER = re.compile(r"[+\-]?[\d.,]*([eE][+\-]?)?")


class _MarkedRow(enum.Enum):
    """What a row that starts with #, % or // can be."""

    COMMENT = enum.auto()
    COMMENTED_OUT_DATA = enum.auto()
    DATA = enum.auto()  # its first cell is a label such as '#a', or is '#N/A'
    PROBABLY_DATA = enum.auto()  # its first cell is a label such as '#3', though other labels lack the mark


@dataclass(frozen=True)
class _UnmarkedRows:
    """What the rows without a comment mark look like.

    Attributes:
        count: How many there are.
        min_width: The fewest cells that a row of data may have.
        first_cells: The different texts in their first column.
        start_with_label: Whether that column holds labels, and not measurements.
    """

    count: int
    min_width: int
    first_cells: set[str]
    start_with_label: bool


def clean_rows(
    grid: Grid, names: Sequence[str], expected: Collection[str], header_lines: Collection[str], ragged: bool
) -> Grid:
    """Return the rows of data, each with one cell for each heading.

    Args:
        grid: The lines under the header.
        names: The headings.
        expected: The headings of columns that armid may need, which a row must not lack by accident.
        header_lines: The lines above the data. Any repeat of them is dropped.
        ragged: Whether the format ends every row after its last value.
    """
    grid = _drop_comments_and_repeated_headers(grid, names, header_lines)
    widths = grid.lines.widths(grid.separator)
    if (widths != len(names)).any():
        _check_short_rows(grid, widths, names, expected, ragged)
        grid = _fit_rows_to_header(grid, widths, names)
    return _drop_cut_last_row(grid)


def _drop_comments_and_repeated_headers(grid: Grid, names: Sequence[str], header_lines: Collection[str]) -> Grid:
    is_header = grid.lines.equal_to_any(header_lines)
    dropped = set(np.flatnonzero(is_header).tolist())
    suspects = np.flatnonzero(grid.lines.starting_with(COMMENT_STARTS) & ~is_header)
    marked_rows = suspects[[bool(COMMENT_MARK.match(line)) for line in grid.lines.take(suspects)]].tolist()
    if marked_rows:
        dropped |= _find_comments(grid, marked_rows, names)
    return grid.without(dropped) if dropped else grid


def _find_comments(grid: Grid, marked_rows: list[int], names: Sequence[str]) -> set[int]:
    """Return those rows with a comment mark that are to be left out, and warn of any that may have been misjudged."""
    unmarked = _describe_unmarked_rows(grid, set(marked_rows), names)
    rows_by_kind: dict[_MarkedRow, list[int]] = {kind: [] for kind in _MarkedRow}
    for row in marked_rows:
        if grid.is_manifest:
            kind = _classify_manifest_row(grid, row, unmarked)
        else:
            kind = _classify_recording_row(grid, row, unmarked, len(names))
        rows_by_kind[kind].append(row)

    commented_out = rows_by_kind[_MarkedRow.COMMENTED_OUT_DATA]
    if commented_out:
        lines = listing(grid.line_numbers[commented_out], _MAX_LINES_LISTED)
        grid.warn(Notice("skipped", f"{grid.source}: the rows in lines {lines} are commented out and were left out."))
    doubtful = rows_by_kind[_MarkedRow.PROBABLY_DATA]
    if doubtful:
        labels = listing(dict.fromkeys(grid.cell(row, 0) for row in doubtful))
        grid.warn(
            Notice(
                "assumed",
                f"{grid.place(doubtful[0])}: {labels} were taken as labels, and their rows as data. If the rows are "
                "meant as comments, put a space after the mark.",
            )
        )
    return {*rows_by_kind[_MarkedRow.COMMENT], *commented_out}


def _describe_unmarked_rows(grid: Grid, marked_rows: set[int], names: Sequence[str]) -> _UnmarkedRows:
    lines = [line for row, line in enumerate(grid.lines) if row not in marked_rows]
    width_without_remarks = filled_width(["" if _is_remark_heading(name) else name for name in names])
    widths = [line.count(grid.separator) + 1 for line in lines]
    first_cells = {line.partition(grid.separator)[0].strip() for line in lines}
    is_headed_as_label = split_unit(names[0])[0].casefold() in ("trial", *LABELS)
    first_cells_recur = 2 * len(first_cells) <= len(lines)
    return _UnmarkedRows(
        count=len(lines),
        min_width=max(min([width_without_remarks, *widths]), 2),
        first_cells=first_cells,
        start_with_label=is_headed_as_label or first_cells_recur,
    )


def _classify_recording_row(grid: Grid, row: int, unmarked: _UnmarkedRows, header_width: int) -> _MarkedRow:
    cells = grid.cells(row)
    after_mark = strip_comment_mark(cells)[0]
    if not after_mark or len(cells) < unmarked.min_width or filled_width(cells) > header_width:
        return _MarkedRow.COMMENT
    if not _has_enough_values(cells[1:], grid.is_space_separated):
        return _MarkedRow.COMMENT
    if is_missing(cells[0]):
        return _MarkedRow.DATA
    if after_mark in unmarked.first_cells:
        return _MarkedRow.COMMENTED_OUT_DATA
    has_space = _has_space_after_mark(cells[0])
    if is_value(after_mark):
        if has_space or not unmarked.start_with_label:
            return _MarkedRow.COMMENTED_OUT_DATA
        return _MarkedRow.PROBABLY_DATA if unmarked.count else _MarkedRow.DATA
    if has_space and not unmarked.start_with_label:
        return _MarkedRow.COMMENTED_OUT_DATA
    return _MarkedRow.DATA


def _classify_manifest_row(grid: Grid, row: int, unmarked: _UnmarkedRows) -> _MarkedRow:
    """Tell a comment from a row of a manifest. Nothing can be warned of there, so a doubtful row is refused."""
    cells = grid.cells(row)
    after_mark = strip_comment_mark(cells)[0]
    # A manifest's row may end anywhere, so a short one is a comment only if it reads as a sentence.
    is_short_sentence = " " in after_mark and len(cells) < unmarked.min_width
    if not after_mark or is_short_sentence or _has_space_after_mark(cells[0]) or not any(cells[1:]):
        return _MarkedRow.COMMENT
    if unmarked.count and is_value(after_mark):
        raise ArmidError(
            f"{grid.place(row)}: '{cells[0]}' may be a label, or a row that is commented out. If it is a "
            "label, rename it or put another column first. If it is a comment, put a space after the mark."
        )
    return _MarkedRow.DATA


def _has_space_after_mark(cell: str) -> bool:
    mark = COMMENT_MARK.match(cell)
    return mark is not None and mark[0][-1].isspace()


def _has_enough_values(cells: list[str], is_space_separated: bool) -> bool:
    """Return whether the cells could be data. Split at spaces, any sentence has cells enough, and often a number."""
    required = len(cells) / 2 if is_space_separated else 1
    return sum(map(is_value, cells)) >= required


def _is_remark_heading(name: str) -> bool:
    """Return whether a column holds remarks, as one without a heading is taken to."""
    return _REMARK_HEADING.fullmatch(name) is not None


def _check_short_rows(grid: Grid, widths: Array, names: Sequence[str], expected: Collection[str], ragged: bool) -> None:
    """Refuse a row that has lost a cell. `widths` is the number of cells in each row."""
    for width in np.unique(widths[widths < len(names)]):
        if _may_end_early(grid, widths, width, names, expected, ragged):
            continue
        row = np.flatnonzero(widths == width)[0]
        if grid.is_unterminated(row):
            cause = "The file ends here, and seems cut short: copy it again, or remove the line."
        else:
            cause = "A cell is missing, or the line is cut short or is not data: complete or remove it."
        raise ArmidError(f"{grid.place(row)}: the row has {width} cells, but the header has {len(names)}. {cause}")


def _may_end_early(
    grid: Grid, widths: Array, width: int, names: Sequence[str], expected: Collection[str], ragged: bool
) -> bool:
    """Return whether the rows of `width` cells are whole: they lack only remarks, or end where many others do."""
    short_rows = np.flatnonzero(widths == width)
    longer_rows = np.flatnonzero(widths > width)
    lacking = names[width:]
    expected_names = {name.casefold() for name in expected}
    lacks_needed_column = any(split_unit(name)[0].casefold() in expected_names for name in lacking)
    lacks_numbers = any(any(map(is_value, grid.cells(row)[width : len(names)])) for row in _sample(longer_rows))
    lacks_nothing_of_use = not lacks_needed_column and not lacks_numbers

    alone_lacks_numbers = lacks_numbers and len(short_rows) == 1
    if all(map(_is_remark_heading, lacking)) and not lacks_needed_column and not alone_lacks_numbers:
        return True
    if grid.is_space_separated:  # the blank cell could be any of the row's
        return len(longer_rows) > 0 and lacks_nothing_of_use
    if ragged:
        return len(short_rows) > 1 or not grid.is_unterminated(short_rows[0])
    if len(longer_rows) > 0:
        return lacks_nothing_of_use or _is_habitual(short_rows, len(widths))
    if lacks_needed_column and not grid.is_manifest:
        return False
    grid.warn(
        Notice(
            "assumed",
            f"{grid.source}: no row reaches the last headings, {listing(lacking)}, so those columns were taken "
            "as blank. If it is another that the rows lack, remove its heading.",
        )
    )
    return True


def _is_habitual(short_rows: Array, row_count: int) -> bool:
    are_many = len(short_rows) >= max(2, row_count / _HABITUAL_ONE_IN)
    three_in_succession = (short_rows[2:] - short_rows[:-2] == 2).any()
    return are_many or bool(three_in_succession)


def _sample(rows: Array) -> Array:
    """Return at most _SAMPLE_ROWS of the rows, evenly spread."""
    return rows[:: len(rows) // _SAMPLE_ROWS + 1]


def _fit_rows_to_header(grid: Grid, widths: Array, names: Sequence[str]) -> Grid:
    """Pad the short rows, and cut the notes off the long ones."""
    header_width = len(names)
    separator = grid.separator
    missing_counts = (header_width - widths).tolist()
    lines = [line + separator * missing for line, missing in zip(grid.lines, missing_counts, strict=True)]
    rows_with_notes = []
    for row in np.flatnonzero(widths > header_width).tolist():
        *cells, beyond_header = lines[row].split(separator, header_width)
        lines[row] = separator.join(cells)
        if not _is_blank(beyond_header, separator):
            rows_with_notes.append(row)
    fitted = replace(grid, lines=Lines.of(lines))
    if not rows_with_notes:
        return fitted
    _check_notes(grid, rows_with_notes, names)
    places = listing(grid.line_numbers[rows_with_notes], _MAX_LINES_LISTED)
    grid.warn(Notice("skipped", f"{grid.source}: the notes beside the table, in lines {places}, were left out."))
    return fitted.take(row for row, line in enumerate(lines) if not _is_blank(line, separator))


def _is_blank(line: str, separator: str) -> bool:
    return not line.replace(separator, "").strip()


def _check_notes(grid: Grid, rows_with_notes: list[int], names: Sequence[str]) -> None:
    """Refuse a cell directly beyond the header that may have been shifted there from the last column."""
    header_width = len(names)
    other_rows = np.setdiff1d(np.arange(len(grid.lines)), rows_with_notes)
    last_cells = [grid.cell(row, header_width - 1) for row in _sample(other_rows)]
    notes_are_few = 2 * len(rows_with_notes) <= len(grid.lines)
    ends_in_numbers = notes_are_few and all(is_value(cell) or not cell for cell in last_cells)
    ends_in_remarks = len(other_rows) > 0 and _is_remark_heading(names[-1])
    for row in rows_with_notes:
        cells = grid.cells(row)
        note = cells[header_width]
        is_harmless_word = not looks_numeric(note) and (ends_in_numbers or ends_in_remarks)
        if note and not is_harmless_word and not COMMENT_MARK.match(note):
            raise ArmidError(
                f"{grid.place(row)}: the row has {len(cells)} cells, but the header has {header_width}. A heading is "
                "missing, or a cell holds the separator, as a decimal comma does: quote it, or save with semicolons."
            )


def _drop_cut_last_row(grid: Grid) -> Grid:
    """Drop a last row that has no line break and ends in an unfinished number: 1.5 may be the start of 1.5e-02."""
    last_row = len(grid.lines) - 1
    if last_row < _MIN_NUMBERS_ABOVE or not grid.is_unterminated(last_row) or grid.is_manifest:
        return grid
    cells = grid.cells(last_row)
    column = max(filled_width(cells) - 1, 0)
    cells_above = [grid.cell(row, column) for row in range(max(0, last_row - _SAMPLE_ROWS), last_row)]
    if not _is_unfinished_number(cells[column], [cell for cell in cells_above if not is_missing(cell)]):
        return grid
    grid.warn(
        Notice(
            "skipped",
            f"{grid.place(last_row)}: the file seems cut short within '{cells[column]}', so this last row was left out. "
            "Copy the file again or, if the row is whole, end it with a line break.",
        )
    )
    return grid.slice(0, last_row)


def _is_unfinished_number(cell: str, cells_above: list[str]) -> bool:
    """Return whether a cell is no whole number, lacks digits that all those above it have, or is short and jumps."""
    if len(cells_above) < _MIN_NUMBERS_ABOVE or not all(map(looks_numeric, cells_above)):
        return False
    if not looks_numeric(cell):
        return _START_OF_NUMBER.fullmatch(cell) is not None
    formats = set(map(_fraction_format, cells_above))
    usual_format = _fraction_format(cells_above[0])
    has_fixed_format = len(formats) == 1 and len(set(cells_above)) >= _MIN_DISTINCT_NUMBERS
    if has_fixed_format and len(_fraction_format(cell)) < len(usual_format):
        return len(cells_above) >= _MIN_NUMBERS_FOR_FIXED_DIGITS or "e" in usual_format
    return len(cell) < len(cells_above[-1]) and _jumps(cell, cells_above)


def _jumps(cell: str, cells_above: list[str]) -> bool:
    mark = decimal_mark(cells_above)
    try:
        numbers = [parse_number(text, mark) for text in (*cells_above, cell)]
    except ValueError:
        return False
    steps = np.abs(np.diff(numbers))
    largest_earlier_step = steps[:-1].max()
    return bool(largest_earlier_step > 0 and steps[-1] > _MIN_JUMP_RATIO * largest_earlier_step)


def _fraction_format(number: str) -> str:
    """Return the shape of what follows the whole part of a number, such as '.000e+00' for '-12.345E-02'."""
    fraction = number.lstrip("+-−0123456789").lower()
    return re.sub(r"\d", "0", fraction).replace("-", "+")

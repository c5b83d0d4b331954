"""Turns a header and the lines under it into a `Sheet`, whose columns are parsed when they are first asked for."""

import csv
import functools
import re
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.columns import LABELS
from armid.errors import ArmidError, Notice
from armid.recordings.cell_text import decimal_mark, looks_numeric, number_or_nan
from armid.recordings.formats.grid import COMMENT_MARK, MAX_PREAMBLE_LINES, Grid
from armid.recordings.formats.headers import Header, find_header
from armid.recordings.formats.limits import MAX_COLUMNS
from armid.recordings.formats.lines import Lines
from armid.recordings.formats.rows import clean_rows
from armid.recordings.sheet import Sheet

_SAMPLE_ROWS = 200  # about so many are looked at, to find the decimal mark and whether there are blanks
_RULE = re.compile(r"(?=.*[-=_*]{3})[-=_*+|:\s]+")
_COUNTER_HEADING = re.compile(r"t\b|time|frame|sample|index|n\b|trial", re.IGNORECASE)
_MIN_SHARE_RISING = 0.9
_BLANK_CELLS = ["", "NaN"]  # the common ones, which pandas is told of. `parse_number` knows the others


def read_plain_table(grid: Grid, expected: Collection[str]) -> Sheet:
    """Read a table of no particular program, wherever its header is."""
    grid = _without_rules(grid)
    grid = _with_heading_over_row_names(grid)
    header, first_data_row = find_header(grid, expected)
    header_lines = set(grid.lines[:first_data_row])
    return build_sheet(grid.slice(first_data_row), header, expected, header_lines=header_lines)


def _without_rules(grid: Grid) -> Grid:
    """Leave out the lines of dashes or equals signs that are drawn around the headings, and then under the table."""
    rules = set()
    for row, line in enumerate(grid.lines[:MAX_PREAMBLE_LINES]):
        if _RULE.fullmatch(line.replace(grid.separator, " ")):
            rules.add(row)
        elif 2 * sum(map(looks_numeric, grid.cells(row))) > len(grid.cells(row)):
            break
    if rules and _RULE.fullmatch(grid.lines[-1].replace(grid.separator, " ")):
        rules.add(len(grid.lines) - 1)
    if not 0 < len(rules) < len(grid.lines):
        return grid
    return grid.without(rules)


def _with_heading_over_row_names(grid: Grid) -> Grid:
    """Add the blank heading that R's write.table leaves out, above the rows' names. Those are rising whole numbers."""
    headings = grid.cells(0)
    rows = [grid.cells(row) for row in range(1, min(len(grid.lines), _SAMPLE_ROWS))]
    if len(rows) < 2 or len(headings) < 2 or any(map(looks_numeric, headings)) or COMMENT_MARK.match(headings[0]):
        return grid
    if not all(len(cells) == len(headings) + 1 and cells[0].isdecimal() and cells[-1] for cells in rows):
        return grid
    first, second = np.array([[number_or_nan(cell) for cell in cells[:2]] for cells in rows]).T
    # Under a heading such as "time", the whole numbers are more likely the time itself, unless the next column rises too.
    may_be_its_column = _COUNTER_HEADING.match(headings[0]) and not (np.diff(second) >= 0).mean() > _MIN_SHARE_RISING
    if may_be_its_column or not (np.diff(first) > 0).all():
        return grid
    cause = "the rows have one cell more than the header, so the first was taken as a row's name, as R writes it"
    grid.warn(Notice("assumed", f"{grid.source}: {cause}. If it is another heading that is missing, add it."))
    return replace(grid, lines=Lines.of([grid.separator + grid.lines[0], *grid.lines[1:]]))


def build_sheet(
    body: Grid, header: Header, expected: Collection[str], header_lines: Collection[str] = (), ragged: bool = False
) -> Sheet:
    """Return the sheet of the lines under a header. The last three arguments are as for `clean_rows`."""
    width = len(header.names)
    if width > MAX_COLUMNS:
        raise ArmidError(
            f"{body.source}: {width} columns is above the limit of {MAX_COLUMNS}. A row must be one sample."
        )
    if width:
        body = clean_rows(body, header.names, expected, header_lines, ragged)
    if not width or not body.lines:
        raise ArmidError(f"{body.source}: there are no rows of data under the header. Export the table again.")
    parser = _ColumnParser(body, header.names)
    return Sheet(
        body.source,
        header.distinct_names,
        parser.cells,
        units=header.units,
        lines=body.line_numbers,
        decimal=parser.decimal_mark,
        rate=header.rate,
        aliases=header.aliases,
    )


class _ColumnParser:
    """Parses rows that all have `width` cells: the numbers and the usual labels in one pass, and other text on request."""

    def __init__(self, body: Grid, names: Sequence[str]) -> None:
        sample = _sample_cells(body)
        self.decimal_mark = decimal_mark(sample)
        self._has_blanks = not set(sample).isdisjoint(_BLANK_CELLS)
        self._lines = body.lines
        self._separator = body.separator
        self._width = len(names)
        self._label_columns = [column for column, name in enumerate(names) if name.casefold() in ("trial", *LABELS)]

    def cells(self, column: int, as_text: bool) -> Array:
        """Return a column as numbers if pandas can parse them all and text is not asked for, and otherwise as text."""
        if column in self._label_columns:
            return self._all_columns[column].to_numpy(dtype=object)
        if not as_text and self._all_columns[column].dtype.kind in "fiu":
            return self._all_columns[column].to_numpy()
        texts = self._read_csv(usecols=[column], dtype=object, na_filter=False)
        return texts[column].to_numpy(dtype=object)

    @functools.cached_property
    def _all_columns(self) -> pd.DataFrame:
        labels = dict.fromkeys(self._label_columns, object)  # which keeps their text, as in 007
        # Looking for blanks slows pandas, but a column that has one would otherwise be parsed cell by cell.
        if self._has_blanks:
            blanks = {column: _BLANK_CELLS for column in range(self._width) if column not in labels}
            return self._read_csv(dtype=labels, na_values=blanks, keep_default_na=False)
        return self._read_csv(dtype=labels, na_filter=False)

    def _read_csv(self, **options: object) -> pd.DataFrame:
        # pandas warns of a column that has text only late in the file. It comes as objects, like any other with text.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(
                self._lines.open(),
                nrows=len(self._lines),
                sep=self._separator,
                names=range(self._width),
                decimal=self.decimal_mark,
                quoting=csv.QUOTE_NONE,
                skip_blank_lines=False,
                **options,
            )


def _sample_cells(body: Grid) -> list[str]:
    """Return the cells of rows from all over the table."""
    stride = len(body.lines) // _SAMPLE_ROWS
    if stride % 2 == 0:  # an odd stride meets both of two streams that are logged on alternate rows
        stride += 1
    cells = []
    for line in body.lines[::stride]:
        cells += line.split(body.separator)
    return cells

"""Turns a text table, as people save it, into a `Grid`: finds the separator, and takes off the quoting."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from armid.columns import COLUMNS, is_unit
from armid.errors import ArmidError, Notice
from armid.recordings.cell_text import is_value, looks_numeric
from armid.recordings.formats.encoding import is_garbled
from armid.recordings.formats.grid import COMMENT_MARK, MAX_PREAMBLE_LINES, UNIT_SEPARATOR, Grid, build_grid
from armid.recordings.formats.headers import MIN_EXPECTED_HEADINGS, count_expected_headings
from armid.recordings.formats.layouts import read_grid
from armid.recordings.formats.lines import Lines
from armid.recordings.formats.table import read_plain_table
from armid.recordings.sheet import Sheet

_SEPARATORS = ("\t", ";", "|", ",", " ")  # of those that serve equally well, the first is taken
_TABBED_EXPORT_STARTS = ("LabVIEW Measurement\t", "Interval=\t", "PathFileType\t", "DataRate\t")
_CODE_FENCE = "```"  # around a table that was pasted from a chat or a wiki

# How much is split to try out a separator.
_MAX_TRIED_CHARACTERS = 20_000  # of each line, which keeps a file without line breaks quick to refuse
_TRIED_DATA_ROWS = 20  # at the end of the lines that may hold the header, and so past any preamble

_SPACE_SEPARATED_CELL = re.compile(
    r'"((?:[^"]|"")*)"'  # text in quotes
    r"|(\d{4}-\d\d-\d\d \d\d:\S+"  # a date and its time
    r"|\S+(?:\s+[\[(][^\[\]()]*[\])])?)"  # a word, with any unit in brackets after it
)


class _SeparatorScore(NamedTuple):
    """What splitting at a separator uncovers. Scores compare by their headings first."""

    expected_headings: int
    values: int


class _UnquotedLines(NamedTuple):
    """Rows with UNIT_SEPARATOR between their cells, and the line of the file on which each starts."""

    lines: list[str]
    line_numbers: list[int]


def read_text_recording(text: str, source: str, expected: Collection[str], notices: list[Notice]) -> list[Sheet]:
    """Read the recording in a text file. `expected` are headings that mark a line as the header."""
    return read_grid(_text_to_grid(text, source, expected, notices), expected)


def read_text(text: str, source: str, expected: Collection[str] = COLUMNS) -> Sheet:
    """Read a list such as a manifest. Nothing can be warned of there, so whatever is in doubt is refused."""
    sheet = read_plain_table(_text_to_grid(text, source, expected, notices=None), expected)
    if is_garbled(text):
        _check_labels_are_legible(sheet, expected)
    return sheet


def _check_labels_are_legible(sheet: Sheet, names: Collection[str]) -> None:
    for name in names:
        column = sheet.find(name)
        if column is None:
            continue
        for row, label in enumerate(sheet.texts(column)):
            if is_garbled(label):
                raise ArmidError(
                    f"{sheet.place(row)}: the encoding cannot be told, and may be Shift-JIS or another code page: a "
                    f"cell reads as {label!r}. Save the file as UTF-8, which Excel calls CSV UTF-8."
                )


def _text_to_grid(text: str, source: str, expected: Collection[str], notices: list[Notice] | None) -> Grid:
    lines: Sequence[str] = Lines.of_text(text)
    unterminated_line = 0 if text.endswith("\n") else len(lines)
    if text.startswith(_CODE_FENCE):
        lines = ["" if line.startswith(_CODE_FENCE) else line for line in lines]
    separator = _find_separator(lines, expected)
    if separator == " ":
        lines = [_reseparate_spaced_line(line) for line in lines]
        grid = build_grid(source, lines, None, UNIT_SEPARATOR, notices)
    elif '"' in text:
        lines, line_numbers = _remove_quotes(lines, separator, source)
        grid = build_grid(source, lines, line_numbers, UNIT_SEPARATOR, notices)
    else:
        grid = build_grid(source, lines, None, separator, notices)
    return replace(grid, is_space_separated=separator == " ", unterminated_line=unterminated_line)


def _find_separator(lines: Sequence[str], expected: Collection[str]) -> str:
    """Return the separator that uncovers the most expected headings or, without any, the most numbers.

    `csv.Sniffer`, which pandas offers for this, is misled by a preamble and by decimal commas.
    """
    if lines[0].startswith(_TABBED_EXPORT_STARTS):
        return "\t"
    tried_lines = [line[:_MAX_TRIED_CHARACTERS] for line in lines[:MAX_PREAMBLE_LINES] if line.strip()]
    tried_text = "".join(tried_lines)
    candidates = [separator for separator in _SEPARATORS if separator in tried_text]
    return max(candidates, key=lambda separator: _score_separator(separator, tried_lines, expected), default=",")


def _score_separator(separator: str, lines: Sequence[str], expected: Collection[str]) -> _SeparatorScore:
    rows = [_split_line(line, separator) for line in lines]
    rows_of_words = [cells for cells in rows if not any(map(looks_numeric, cells))]
    headings = max((count_expected_headings(cells, expected) for cells in rows_of_words), default=0)
    values = sum(sum(map(is_value, cells)) for cells in rows[-_TRIED_DATA_ROWS:])
    is_only_prose = separator == " " and not values  # a comment may well name the columns
    if headings < MIN_EXPECTED_HEADINGS or is_only_prose:
        headings = 0
    return _SeparatorScore(headings, values)


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return _split_at_spaces(line)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def _split_at_spaces(line: str) -> list[str]:
    """Split a line at runs of spaces, but keep together quoted text, a date and its time, and a heading and its unit."""
    is_row_of_units = '"' not in line and is_unit(line.split(None, 1)[0])
    if is_row_of_units:  # in "[s] [m]", the second is not the unit of the first
        return line.split()
    return [quoted.replace('""', '"') or word for quoted, word in _SPACE_SEPARATED_CELL.findall(line)]


def _reseparate_spaced_line(line: str) -> str:
    """Put UNIT_SEPARATOR between the cells. A comment mark joins the next word, so that it is not a cell itself."""
    if not line.strip():
        return ""
    return UNIT_SEPARATOR.join(_split_at_spaces(COMMENT_MARK.sub(r"\1", line, count=1)))


def _remove_quotes(lines: Sequence[str], separator: str, source: str) -> _UnquotedLines:
    # A quoted cell may run over several lines, and the space stands for its line break.
    padded_lines = (_without_stray_quote(line) + " " for line in lines)
    reader = csv.reader(padded_lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line_numbers = []
    next_line_number = 1
    try:
        for cells in reader:
            rows.append(UNIT_SEPARATOR.join(cell.strip() for cell in cells))
            line_numbers.append(next_line_number)
            next_line_number = reader.line_num + 1
    except csv.Error:
        raise ArmidError(
            f"{source}, line {next_line_number}: a quotation mark is never closed. Close or remove it."
        ) from None
    return _UnquotedLines(rows, line_numbers)


def _without_stray_quote(line: str) -> str:
    """Remove the quotation marks from a comment that leaves one open, which would swallow the lines after it."""
    if line.count('"') % 2 and COMMENT_MARK.match(line):
        return line.replace('"', "")
    return line

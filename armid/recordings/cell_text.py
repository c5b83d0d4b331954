"""The text of a table's cells: numbers as people write them, and labels that must stay text."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

MAX_MEASUREMENT = 1e19  # in size. The largest real numbers are clocks in nanoseconds since 1970, at about 2e18

_MISSING_SPELLINGS = frozenset({"", "nan", "-nan", "na", "n/a", "#n/a", "null", "none", "<na>"})

# With either decimal mark, any thousands separator, and Fortran's D as well as E before the exponent.
_NUMBER = re.compile(r"[+\-−]?(\d[\d.,'’ \u00a0\u202f]*|[.,]\d+)([eEdD][+\-−]?\d+)?")
# A number with thousands separators, by its decimal mark: 1,234.5 and 1.234,5.
_GROUPED_NUMBER = {
    ".": re.compile(r"[+\-]?[1-9]\d{0,2}([,'’ \u00a0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+\-]?[1-9]\d{0,2}([.'’ \u00a0\u202f]\d{3})+(,\d*)?"),
}
_FROM_FULL_WIDTH = str.maketrans("０１２３４５６７８９．＋－", "0123456789.+-")

_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}"
_TIME_OF_DAY = r"\d+:\d\d(:\d\d)?([.,:]\d+)? ?([AP]M|Z|UTC|[+-]\d\d:?\d\d)?"
_DATE_OR_TIME = re.compile(rf"({_DATE}[T _]+)?{_TIME_OF_DAY}|{_DATE}", re.IGNORECASE)

_FORMULA_START = re.compile(r"'*( *[=+\-@＝＋－＠]|[\t\r\n])")  # a spreadsheet may trim spaces, and narrow wide signs
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def is_missing(cell: str) -> bool:
    """Return whether a cell is blank, or says NaN, NA or the like."""
    return cell.casefold() in _MISSING_SPELLINGS


def looks_numeric(cell: str) -> bool:
    """Return whether a cell is written like a number, with either decimal mark."""
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_value(cell: str) -> bool:
    """Return whether a cell is a number, a date or a time of day: what a row of data holds, and a header does not."""
    return looks_numeric(cell) or _DATE_OR_TIME.fullmatch(cell.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str:
    """Return ',' if more cells can only be read with a decimal comma than only with a point, and otherwise '.'."""
    votes = {".": 0, ",": 0}
    for cell in map(str.strip, cells):
        if not looks_numeric(cell):
            continue
        last_mark = max(".,", key=cell.rfind)
        other_mark = "," if last_mark == "." else "."
        if last_mark in cell and not _GROUPED_NUMBER[other_mark].fullmatch(cell):  # 1,234 could be either
            votes[last_mark] += 1
    return "," if votes[","] > votes["."] else "."


def parse_number(cell: str, mark: str = ".") -> float:
    """Return the number in a cell whose decimal mark is `mark`, or NaN if it is missing. Other text is a ValueError."""
    text = cell.translate(_FROM_FULL_WIDTH).strip()
    text = text.removeprefix("'").replace("−", "-")  # an apostrophe makes a spreadsheet keep a number as text
    if is_missing(text):
        return float("nan")
    if _GROUPED_NUMBER[mark].fullmatch(text):
        text = re.sub(rf"[^\d+\-{mark}]", "", text)
    if not looks_numeric(text):
        raise ValueError(cell)
    return float(text.replace(mark, ".").lower().replace("d", "e"))


def number_or_nan(cell: str) -> float:
    """Parse a number that a program wrote, with either decimal mark and no thousands separator."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return float("nan")


def positive_number(cell: str) -> float | None:
    """Parse a rate or the like, and return None unless it is a number above zero."""
    number = number_or_nan(cell)
    return number if 0 < number < MAX_MEASUREMENT else None


def escape_formula(label: str) -> str:
    """Put an apostrophe in front of a label that a spreadsheet would run as a formula."""
    if _FORMULA_START.match(label) and not _PLAIN_NUMBER.fullmatch(label):
        return "'" + label
    return label


def unescape_formula(cell: str) -> str:
    """Undo `escape_formula`."""
    if cell.startswith("'") and _FORMULA_START.match(cell):
        return cell[1:]
    return cell


def _escape_if_text(cell: object) -> object:
    return escape_formula(cell) if isinstance(cell, str) else cell


def csv_text(frame: "pd.DataFrame") -> str:
    """Return a table as CSV at full precision, with no heading or text that a spreadsheet would run as a formula."""
    escaped = frame.rename(columns=_escape_if_text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiub":
            column = frame.iloc[:, position]
            escaped.isetitem(position, column.map({cell: _escape_if_text(cell) for cell in column.dropna().unique()}))
    return str(escaped.to_csv(index=False, lineterminator="\n"))

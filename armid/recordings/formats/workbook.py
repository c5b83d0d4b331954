"""Reads Excel workbooks. A worksheet is read as the text table that it shows."""

import datetime
import io
import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.grid import UNIT_SEPARATOR, build_grid, pad_cells
from armid.recordings.formats.headers import MIN_EXPECTED_HEADINGS, count_expected_headings
from armid.recordings.formats.layouts import read_grid
from armid.recordings.formats.limits import Archive, check_count, damaged
from armid.recordings.formats.worksheets import find_redundant_sheets
from armid.recordings.sheet import Sheet

MAX_CELLS = 30_000_000
_MAX_ROWS = 2**20  # Excel's limit
_HEADER_SEARCH_ROWS = 20  # of a worksheet that cannot be read, to see whether it was meant as data

_SECONDS_PER_DAY = 86_400
_DATE_RESOLUTION = datetime.timedelta(microseconds=2)  # a date, as a float of days, is stored no finer
_DATE_AND_TIME_TYPES = (datetime.datetime, datetime.time, datetime.timedelta)
# A cell with a formula and no value. One that is marked as text was calculated, and gave an empty text.
_UNCALCULATED_CELL = re.compile(rb"""<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v\s*/>|<v></v>)?</c>""")
_MERGED_RANGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class _Worksheet(NamedTuple):
    """A worksheet that is not empty, as lines with UNIT_SEPARATOR between their cells."""

    title: str
    lines: list[str]
    is_hidden: bool
    uncalculated: list[str]  # the cells whose formulas have no stored value


class _Table(NamedTuple):
    """What was read from one worksheet. Its warnings are passed on only if it is used."""

    sheets: list[Sheet]
    notices: list[Notice]


def read_workbook(content: bytes, archive: Archive, expected: Collection[str], notices: list[Notice]) -> list[Sheet]:
    """Read the worksheets that have the most expected headings. Each is a trial, unless it has a trial column.

    Args:
        content: The file.
        archive: The same, opened as a zip file.
        expected: Headings that mark a row as the header. Without "time" among them, the workbook is a manifest.
        notices: Where to add warnings.
    """
    source = archive.source
    is_manifest = "time" not in expected
    worksheets = _load_worksheets(content, archive)
    hidden = {worksheet.title for worksheet in worksheets if worksheet.is_hidden}
    tables = _read_tables(worksheets, source, expected, is_manifest)

    titles = _titles_with_headings(tables, expected, hidden, is_manifest)
    unused_titles = [worksheet.title for worksheet in worksheets if worksheet.title not in titles]
    if unused_titles:
        cause = "are hidden, or list no subjects," if is_manifest else "hold no recording"
        notices.append(Notice("skipped", f"{source}: sheets {listing(unused_titles)} {cause} and were left out."))
    if not is_manifest:
        first_sheets = {title: tables[title].sheets[0] for title in titles}
        titles = _drop_redundant(first_sheets, hidden, source, notices)

    sheets = []
    for title in titles:
        notices += tables[title].notices
        for sheet in tables[title].sheets:
            trial_name = " ".join([title, *sheet.labels.values()])
            sheets.append(replace(sheet, labels={"trial": trial_name}) if len(titles) > 1 else sheet)
    return sheets


def _read_tables(
    worksheets: list[_Worksheet], source: str, expected: Collection[str], is_manifest: bool
) -> dict[str, _Table]:
    """Read the worksheets, by title. One that cannot be read is passed over, unless it is visibly meant as data."""
    if not worksheets:
        raise ArmidError(f"{source}: the workbook is empty. Save the table in it.")
    tables = {}
    errors = []
    for title, lines, is_hidden, uncalculated in worksheets:
        place = source if len(worksheets) == 1 else f"{source}, sheet '{title}'"
        table_notices: list[Notice] = []
        if uncalculated and not is_hidden:
            message = (
                f"{place}: the formulas in {listing(uncalculated, 4)} have no stored value, so those cells read as blank. "
                "Open the workbook in Excel or LibreOffice, and save it."
            )
            table_notices.append(Notice("skipped", message))
        try:
            grid = build_grid(place, lines, None, UNIT_SEPARATOR, None if is_manifest else table_notices)
            tables[title] = _Table(read_grid(grid, expected), table_notices)
        except ArmidError as error:
            top_cells = UNIT_SEPARATOR.join(lines[:_HEADER_SEARCH_ROWS]).split(UNIT_SEPARATOR)
            if not is_hidden and count_expected_headings(top_cells, expected) >= MIN_EXPECTED_HEADINGS:
                raise
            errors.append(error)
    if not tables:
        raise errors[0]
    return tables


def _titles_with_headings(
    tables: Mapping[str, _Table], expected: Collection[str], hidden: Collection[str], is_manifest: bool
) -> list[str]:
    """Choose the tables with at least half the expected headings of the best; of a manifest, the visible with any."""
    counts = {}
    for title, table in tables.items():
        sheet = table.sheets[0]
        counts[title] = count_expected_headings([*sheet.names, *sheet.aliases], expected)
    if is_manifest:
        visible_titles = [title for title in tables if counts[title] and title not in hidden]
        if visible_titles:
            return visible_titles
    return [title for title in tables if 2 * counts[title] >= max(counts.values())]


def _drop_redundant(
    sheets: Mapping[str, Sheet], hidden: Collection[str], source: str, notices: list[Notice]
) -> list[str]:
    """Return the titles of the sheets that are no summaries or copies, and warn of the others."""
    reasons = find_redundant_sheets(sheets, hidden)
    if reasons:
        explained = "; ".join(f"'{title}', which {reason}" for title, reason in reasons.items())
        notices.append(
            Notice("skipped", f"{source}: sheets were left out: {explained}. To read one, save it as its own file.")
        )
    return [title for title in sheets if title not in reasons]


def _load_worksheets(content: bytes, archive: Archive) -> list[_Worksheet]:
    import openpyxl

    for name in archive.members:
        archive.read(name)  # openpyxl trusts the sizes that the archive declares, and this checks them
    worksheets = []
    cell_count = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for worksheet in book.worksheets:
                rows = _load_rows(worksheet, cell_count, archive.source)
                cell_count += sum(map(len, rows))
                xml = archive.read(worksheet._worksheet_path)
                lines = _rows_to_lines(rows, worksheet, xml, archive.source)
                uncalculated = [cell.decode() for cell in _UNCALCULATED_CELL.findall(xml)]
                if any(line.strip() for line in lines):  # UNIT_SEPARATOR counts as white space
                    worksheets.append(
                        _Worksheet(worksheet.title, lines, worksheet.sheet_state != "visible", uncalculated)
                    )
    except ArmidError:
        raise
    except Exception:  # openpyxl has no single type of error for a damaged workbook
        raise damaged(archive.source, "the workbook cannot be decoded") from None
    return worksheets


def _load_rows(worksheet: Any, earlier_cell_count: int, source: str) -> list[list[Any]]:
    """Return the values of an openpyxl worksheet, and stop as soon as the workbook is seen to be too large."""
    worksheet.reset_dimensions()  # the extent that the file declares may be wrong
    rows = []
    cell_count = earlier_cell_count
    for row in worksheet.iter_rows(values_only=True):
        rows.append(list(row))
        cell_count += len(row)
        check_count(cell_count, MAX_CELLS, "cells", source)
        check_count(len(rows), _MAX_ROWS, "rows", source)
    return rows


def _rows_to_lines(rows: list[list[Any]], worksheet: Any, xml: bytes, source: str) -> list[str]:
    width = max(map(len, rows), default=0)
    check_count(width * len(rows), MAX_CELLS, "cells", source)
    if any(map(_has_date_or_time, rows)):
        _restore_microseconds(rows, worksheet)
    text_rows = [pad_cells(list(map(_cell_text, row)), width) for row in rows]
    _fill_merged_cells(text_rows, xml, source)
    return [UNIT_SEPARATOR.join(row) for row in text_rows]


def _has_date_or_time(row: list[Any]) -> bool:
    return any(isinstance(cell, _DATE_AND_TIME_TYPES) for cell in row)


def _cell_text(cell: object) -> str:
    """Write dates and times as ISO text with a space between the two, and a duration as hours:minutes:seconds."""
    if cell is None:
        return ""
    if isinstance(cell, datetime.timedelta):
        sign = "-" if cell.days < 0 else ""
        hours, within_hour = divmod(abs(cell), datetime.timedelta(hours=1))
        minutes_and_seconds = str(within_hour).removeprefix("0:")
        return f"{sign}{hours:02}:{minutes_and_seconds}"
    return str(cell).replace("\n", " ").replace("\r", "")


def _restore_microseconds(rows: list[list[Any]], worksheet: Any) -> None:
    """Add to each date and time the fraction of a millisecond that openpyxl's `from_excel` has rounded off.

    That rounding ruins a fast clock, and cannot be turned off. So the cells are read again, as numbers of days.
    """
    book = worksheet.parent
    date_formats = book._date_formats
    book._date_formats = set()
    for row, raw_row in zip(rows, worksheet.iter_rows(values_only=True), strict=True):
        for column, (cell, days) in enumerate(zip(row, raw_row, strict=True)):
            if isinstance(cell, _DATE_AND_TIME_TYPES) and isinstance(days, float):
                row[column] = _unround(cell, days)
    book._date_formats = date_formats


def _unround(rounded: datetime.datetime | datetime.time | datetime.timedelta, days: float) -> object:
    microseconds = rounded.microseconds if isinstance(rounded, datetime.timedelta) else rounded.microsecond
    seconds = days % 1 * _SECONDS_PER_DAY - microseconds / 1e6
    rounded_off = datetime.timedelta(seconds=seconds - round(seconds))
    if abs(rounded_off) <= _DATE_RESOLUTION:
        return rounded
    if isinstance(rounded, datetime.time):  # which allows no arithmetic without a date
        any_date = datetime.date(2000, 1, 1)
        return (datetime.datetime.combine(any_date, rounded) + rounded_off).time()
    return rounded + rounded_off


def _fill_merged_cells(rows: list[list[str]], xml: bytes, source: str) -> None:
    """Copy a cell that is merged downwards, such as a trial's label, into each of its rows that holds anything else.

    The merged ranges come from the worksheet's XML, since openpyxl does not give them in its read-only mode.
    """
    from openpyxl.utils import range_boundaries

    merged_ranges = [range_boundaries(reference.decode()) for reference in _MERGED_RANGE.findall(xml)]
    if not merged_ranges or not rows:
        return
    is_filled = [any(row) for row in rows]
    covered_count = 0
    for left, top, _, bottom in merged_ranges:  # counted from 1
        rows_below = range(top, min(bottom, len(rows)))
        covered_count += len(rows_below)
        check_count(covered_count, MAX_CELLS, "merged cells", source)
        if left > len(rows[0]):
            continue
        for row in rows_below:
            if is_filled[row]:
                rows[row][left - 1] = rows[top - 1][left - 1]

"""Excel workbooks. A worksheet is read as the text table that it shows."""

import io
import warnings
from collections.abc import Collection
from dataclasses import replace

from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.limits import Archive, check_count, damaged
from armid.recordings.formats.text import INNER, table_sheet
from armid.recordings.sheet import Sheet

MAX_CELLS = 30_000_000
_ROWS_IN_EXCEL = 2**20


def read_workbook(content: bytes, archive: Archive, expected: Collection[str], notices: list[Notice]) -> list[Sheet]:
    """The worksheets that have the most expected headings. Each is a trial, unless it has a trial column."""
    source, sheets, failures = archive.source, {}, []
    for name in archive.members:
        archive.read(name)  # openpyxl trusts the declared sizes; this does not
    tables = {title: lines for title, lines in _worksheets(content, source).items() if any(map(str.strip, lines))}
    for title, lines in tables.items():
        place = source if len(tables) == 1 else f"{source}, sheet '{title}'"
        try:
            sheets[title] = table_sheet(lines, range(1, len(lines) + 1), INNER, place, expected)
        except ArmidError as error:
            if sum(name.casefold() in "".join(lines[:20]).casefold().split(INNER) for name in expected) > 1:
                raise
            failures.append(error)
    if not sheets:
        raise failures[0] if failures else ArmidError(f"{source}: the workbook is empty. Save the table in it.")
    known = {title: sum(sheet.find(name) is not None for name in expected) for title, sheet in sheets.items()}
    chosen = [title for title in sheets if 2 * known[title] >= max(known.values())]
    if others := [title for title in tables if title not in chosen]:
        notices.append(Notice("skipped", f"{source}: sheets {listing(others)} hold no recording and were left out."))
    return [replace(sheets[title], labels={"trial": title} if len(chosen) > 1 else {}) for title in chosen]


def _worksheets(content: bytes, source: str) -> dict[str, list[str]]:
    import openpyxl

    tables: dict[str, list[str]] = {}
    cells = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            for worksheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                worksheet.reset_dimensions()
                rows = []
                for row in worksheet.iter_rows(values_only=True):
                    rows.append(
                        ["" if cell is None else str(cell).replace("\n", " ").replace("\r", "") for cell in row]
                    )
                    cells += len(row)
                    check_count(cells, MAX_CELLS, "cells", source)
                    check_count(len(rows), _ROWS_IN_EXCEL, "rows", source)
                width = max(map(len, rows), default=0)
                check_count(width * len(rows), MAX_CELLS, "cells", source)
                tables[worksheet.title] = [INNER.join(row + [""] * (width - len(row))) for row in rows]
    except ArmidError:
        raise
    except Exception:  # openpyxl has no error type of its own for a damaged workbook
        raise damaged(source, "the workbook cannot be decoded") from None
    return tables

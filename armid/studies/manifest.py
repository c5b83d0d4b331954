"""Reading the manifest: the table that lists a study's files, with each one's subject and labels."""

import contextlib
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.columns import to_si
from armid.errors import ArmidError, Notice, listing, located
from armid.files import PathLike, decode, read_bytes
from armid.mechanics.arm import Arm
from armid.recordings.cell_text import parse_number
from armid.recordings.formats.limits import Archive
from armid.recordings.formats.text import read_text
from armid.recordings.formats.workbook import read_workbook
from armid.recordings.sheet import Sheet, sheet_from_frame
from armid.recordings.spelling import choose_spellings, clean_label, find_label, spelling_key

BODY_COLUMNS = ("upper_arm", "forearm", "shoulder_x", "shoulder_y", "body_mass")
STANDARD_COLUMNS = ("file", "subject", "condition", "posture", "group", "setup", "side", *BODY_COLUMNS)
# The headings of columns that hold remarks, and so no labels.
FREE_TEXT = re.compile(r"(trial|note|comment|remark)s?([\W_].*|\d*)", re.IGNORECASE)

_REQUIRED_COLUMNS = ("file", "subject")
_PATH_COLUMNS = ("file", "setup")
_IDENTIFYING_COLUMNS = ("file", "subject", "condition", "posture", "side")  # rows that agree in these are one row
_CONTEXT_COLUMNS = {"subject", "condition", "posture", "side", "session"}  # these say where a label stands
_MISSPELLING_SIMILARITY = 0.8  # difflib's ratio, from which a heading is taken for a misspelt standard one
_ZIP_SIGNATURE = b"PK\x03\x04"  # a workbook is a zip archive


@dataclass(frozen=True)
class Entry:
    """One row of the manifest.

    Attributes:
        file: The recording, as it was written.
        path: Where that is, counted from the manifest's folder.
        labels: The condition and the posture, if the row gives them.
        setup: The row's setup file, if it names one.
        arm: What the row gives of the arm's side and geometry.
        texts: Every cell by its heading, empty where it is blank.
        numbers: The cells that are numbers, with NaN for NA and the like.
        number: Its index among the rows.
    """

    file: str
    path: Path
    subject: str
    group: str
    labels: dict[str, str]
    setup: Path | None
    arm: Arm
    texts: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    number: int = 0


@dataclass
class _Row:
    """The cells of a row that are not blank, by heading. `place` names the row in a message."""

    place: str
    texts: dict[str, str] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)

    @property
    def identity(self) -> tuple[str | None, ...]:
        return tuple(self.texts.get(name) for name in _IDENTIFYING_COLUMNS)

    def context(self, column: str) -> frozenset[tuple[str, str]]:
        """Return the row's subject, condition, posture, side and session, other than this column."""
        others = _CONTEXT_COLUMNS - {column.casefold()}
        return frozenset((name, text) for name, text in self.texts.items() if name.casefold() in others)

    def agrees_with(self, other: "_Row", column: str) -> bool:
        if column in self.numbers and column in other.numbers:
            return bool(np.isclose(self.numbers[column], other.numbers[column], equal_nan=True))
        return spelling_key(self.texts[column]) == spelling_key(other.texts[column])


def read_manifest(manifest: PathLike | pd.DataFrame, notices: list[Notice] | None = None) -> list[Entry]:
    """Return an entry for each row of a text table, workbook or DataFrame, and append any warnings to `notices`."""
    if notices is None:
        notices = []
    if isinstance(manifest, pd.DataFrame):
        sheets = [sheet_from_frame(manifest)]
        folder = Path()
        source = "the DataFrame"
    else:
        sheets = _open_sheets(manifest, notices)
        folder = Path(manifest).parent
        source = str(manifest)

    table = _merge_sheets(sheets)
    blank_row = dict.fromkeys(table.headings, "")
    entries = []
    for number, row in enumerate(table.rows):
        with located(row.place):
            entries.append(_make_entry(blank_row | row.texts, row.numbers, folder, number))

    if not entries:
        raise ArmidError(f"{source}: the manifest lists no files. Add a row for each.")
    _check_groups(entries, source)
    _check_geometry(entries, source)
    notices.extend(Notice("study_design", remark) for remark in table.remarks)
    return entries


def _open_sheets(path: PathLike, notices: list[Notice]) -> list[Sheet]:
    content = read_bytes(path)
    with located(str(path)):
        if content.startswith(_ZIP_SIGNATURE):
            return read_workbook(content, Archive(content, str(path)), STANDARD_COLUMNS, notices)
        return [read_text(decode(content), str(path), STANDARD_COLUMNS)]


def _merge_sheets(sheets: Sequence[Sheet]) -> "_MergedTable":
    """Join the sheets that list files, add the columns of those that list subjects, and unify the labels' spelling."""
    file_sheets = [sheet for sheet in sheets if _lists_files(sheet)]
    other_sheets = [sheet for sheet in sheets if not _lists_files(sheet)]
    if not file_sheets:
        for name in _REQUIRED_COLUMNS:
            sheets[0].require(name, "which a manifest must have")

    table = _MergedTable()
    for sheet in file_sheets:
        table.add_files(sheet)
    table.unify_spelling("subject")  # first, since the other sheets are matched by subject
    for sheet in other_sheets:
        table.add_subject_columns(sheet)
    for name in table.headings:
        if name not in (*_PATH_COLUMNS, *BODY_COLUMNS, "subject", "side") and not FREE_TEXT.fullmatch(name):
            table.unify_spelling(name)
    return table


def _lists_files(sheet: Sheet) -> bool:
    return all(sheet.find(name) is not None for name in _REQUIRED_COLUMNS)


class _MergedTable:
    """The rows of all of a manifest's sheets, and `remarks` for the user on how they were put together."""

    def __init__(self) -> None:
        self.rows: list[_Row] = []
        self.remarks: list[str] = []
        self._heading_by_casefold: dict[str, str] = {}

    @property
    def headings(self) -> list[str]:
        """Each column's name, as the first sheet that has it spells it."""
        return list(self._heading_by_casefold.values())

    def add_files(self, sheet: Sheet) -> None:
        """Append the sheet's rows, except those that repeat a row of an earlier sheet."""
        earlier = {row.identity for row in self.rows}
        sheet_rows = self._read_rows(sheet)
        new_rows = [row for row in sheet_rows if row.identity not in earlier]
        if len(new_rows) < len(sheet_rows):
            self.remarks.append(f"{sheet.source}: rows that repeat a file of an earlier sheet were left out.")
        if self.rows and new_rows and "group" not in self.headings:
            self.remarks.append(
                f"{sheet.source}: its rows join the earlier sheets'. If it is a group, add a group column."
            )
        self.rows += new_rows

    def add_subject_columns(self, sheet: Sheet) -> None:
        """Copy the columns of a sheet with one row per subject, such as ages, to each of that subject's rows."""
        subject_column = sheet.find("subject")
        subjects = [] if subject_column is None else [clean_label(text) for text in sheet.texts(subject_column)]
        if not subjects or len(set(subjects)) < len(subjects):
            self.remarks.append(
                f"{sheet.source}: this lists neither files and subjects, nor each subject once. It was not used."
            )
            return
        subject_rows = self._read_rows(sheet)
        for row in self.rows:
            index = find_label(row.texts.get("subject", ""), subjects)
            if index is not None:
                self._fill_blanks(row, subject_rows[index])

    def unify_spelling(self, column: str) -> None:
        """Give each label of this column its commonest spelling."""
        labels = [row.texts.get(column, "") for row in self.rows]
        # A subject has one group, so two spellings of a group never mean two things: each row is a context apart.
        contexts = range(len(self.rows)) if column == "group" else [row.context(column) for row in self.rows]
        all_are_numbers = all(column in row.numbers for row in self.rows if column in row.texts)
        is_worth_a_remark = column in STANDARD_COLUMNS or not all_are_numbers

        for commonest, rarer in choose_spellings(labels, contexts).items():
            for row in self.rows:
                if row.texts.get(column) in rarer:
                    row.texts[column] = commonest
            if is_worth_a_remark:
                quoted = listing(f"'{spelling}'" for spelling in rarer)
                self.remarks.append(
                    f"The {column} {quoted} was read as '{commonest}'. If they differ, name them clearly apart."
                )

    def _fill_blanks(self, row: _Row, subject_row: _Row) -> None:
        for name, text in subject_row.texts.items():
            if name not in row.texts:
                row.texts[name] = text
                if name in subject_row.numbers:
                    row.numbers[name] = subject_row.numbers[name]
            elif name != "subject" and not row.agrees_with(subject_row, name):
                self.remarks.append(
                    f"{subject_row.place}: {name} is '{text}', but {row.place} says otherwise and was used."
                )

    def _read_rows(self, sheet: Sheet) -> list[_Row]:
        """Return the sheet's rows, and note its headings."""
        columns = _find_columns(sheet)
        rows = [_Row(sheet.place(index)) for index in range(len(sheet.texts(0)))]
        for heading, column in columns.items():
            name = self._heading_by_casefold.setdefault(heading.casefold(), heading)
            _read_column(sheet, column, name, rows)
        return rows


def _find_columns(sheet: Sheet) -> dict[str, int]:
    """Return each column's index by its name, the standard columns first. A repeated heading gets its column's number."""
    columns = {}
    for name in STANDARD_COLUMNS:
        column = sheet.find(name)
        if column is not None:
            columns[name] = column
    absent = set(STANDARD_COLUMNS) - set(columns)

    for column, written in enumerate(sheet.names):
        heading = clean_label(written)
        if column in columns.values() or not heading:
            continue
        similar = difflib.get_close_matches(heading.casefold(), absent, n=1, cutoff=_MISSPELLING_SIMILARITY)
        if similar:
            raise ArmidError(
                f"{sheet.source}: the column '{heading}' looks like '{similar[0]}'. Rename it, to that or clearly apart."
            )
        if heading.casefold() in map(str.casefold, columns):
            heading = f"{heading} {column + 1}"
        columns[heading] = column
    return columns


def _read_column(sheet: Sheet, column: int, name: str, rows: Sequence[_Row]) -> None:
    """Store each cell that is not blank in its row: as text, and also as a number if it is one."""
    body_sizes = _read_body_sizes(sheet, column, name) if name in BODY_COLUMNS else None
    for index, (row, written) in enumerate(zip(rows, sheet.texts(column), strict=True)):
        text = written if name in _PATH_COLUMNS else clean_label(written)
        if not text:
            continue
        row.texts[name] = text
        if body_sizes is not None:
            row.numbers[name] = body_sizes[index]
        else:
            with contextlib.suppress(ValueError):
                row.numbers[name] = parse_number(text, sheet.decimal)


def _read_body_sizes(sheet: Sheet, column: int, name: str) -> Array:
    """Return a column of lengths in m, or of masses in kg."""
    values = sheet.numbers(column)
    if name == "body_mass":
        return values
    metres_per_unit = to_si(sheet.unit(column) or "m", "position")
    if metres_per_unit is None:
        raise ArmidError(
            f"{sheet.source}: the unit of '{sheet.names[column]}' is not a length. Give it in m, cm or mm."
        )
    return values * metres_per_unit


def _make_entry(texts: dict[str, str], numbers: dict[str, float], folder: Path, number: int) -> Entry:
    if not (texts["file"] and texts["subject"]):
        raise ArmidError("the file or the subject is blank. Give both in every row.")
    arm = _make_arm(texts, numbers)
    if arm.side:
        texts = texts | {"side": arm.side}
    return Entry(
        file=texts["file"],
        path=_resolve(folder, texts["file"]),
        subject=texts["subject"],
        group=texts.get("group", ""),
        labels={name: texts[name] for name in ("condition", "posture") if texts.get(name)},
        setup=_resolve(folder, texts["setup"]) if texts.get("setup") else None,
        arm=arm,
        texts=texts,
        numbers=numbers,
        number=number,
    )


def _resolve(folder: Path, written: str) -> Path:
    """Return the path of a file that the manifest names, perhaps with the backslashes of Windows."""
    return folder / written.replace("\\", "/")


def _make_arm(texts: dict[str, str], numbers: dict[str, float]) -> Arm:
    sizes = {name: float(numbers[name]) for name in BODY_COLUMNS if not np.isnan(numbers.get(name, np.nan))}
    shoulder = [sizes.pop(name) for name in ("shoulder_x", "shoulder_y") if name in sizes]
    if len(shoulder) == 1:
        raise ArmidError("only one of shoulder_x and shoulder_y is given. Give both, or neither.")
    side = texts.get("side", "").casefold()
    return Arm.from_dict(sizes | {"shoulder": shoulder or None, "side": side or None})


def _check_groups(entries: Sequence[Entry], source: str) -> None:
    """Refuse a manifest that has groups, unless each subject is in exactly one."""
    if not any(entry.group for entry in entries):
        return
    groups_by_subject: dict[str, set[str]] = {}
    for entry in entries:
        groups_by_subject.setdefault(entry.subject, set()).add(entry.group)
    unplaced = [subject for subject, groups in groups_by_subject.items() if len(groups) > 1 or "" in groups]
    if unplaced:
        raise ArmidError(
            f"{source}: subjects {listing(unplaced)} have no group, or several. Give each subject one, in every row."
        )


def _check_geometry(entries: Sequence[Entry], source: str) -> None:
    """Refuse a side or size that only some of a subject's rows give, unless the others name a setup.

    A side that stands only in a subject's first row would leave the other rows a right arm.
    """
    keys_by_subject: dict[str, set[str]] = {}
    for entry in entries:
        keys_by_subject.setdefault(entry.subject, set()).update(entry.arm.to_dict())
    for entry in entries:
        blank = sorted(keys_by_subject[entry.subject] - entry.arm.to_dict().keys())
        if blank and not entry.setup:
            raise ArmidError(
                f"{source}: {listing(blank)} is blank for {entry.file}, but given in other rows of subject {entry.subject}. "
                "Fill in every row."
            )

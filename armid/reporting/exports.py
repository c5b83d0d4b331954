"""Export a table of results: as CSV, as LaTeX, or rounded for the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from armid.analyses.fitted import Fit
from armid.errors import ArmidError
from armid.files import PathLike, headings_of, write_files
from armid.overwriting import headings
from armid.recordings.cell_text import csv_text
from armid.reporting.latex import format_latex_table
from armid.reporting.number_text import approximate_standard_error
from armid.reporting.readable import make_readable
from armid.tables import format_unit, p_text, round_to_error

# For each kind of table, the columns that are rounded alike. A table is of a kind if it has the first and the last.
_ROUNDED_ALIKE = (
    ("estimate", "total_low", "total_high", "se", "low", "high"),
    ("difference", "total_low", "total_high", "se", "low", "high"),
    ("slope", "low", "high"),
    ("mean", "sd"),
)
_TOTAL_INTERVALS = {
    "estimate": ("total_low", "total_high"),
    "difference": ("total_low", "total_high"),
    "ratio": ("total_ratio_low", "total_ratio_high"),
}


def fit_table(fit: Fit, level: float) -> pd.DataFrame:
    """Return the joint and hand quantities in one table, which carries its `level` in `attrs` for the headings."""
    tables = [table for table in (fit.table(level), fit.hand(level)) if len(table)]
    table = pd.concat(tables).drop(columns="dof").rename_axis("parameter").reset_index()
    table.attrs["level"] = level
    return table


def table_text(table: pd.DataFrame, path: PathLike) -> str:
    """Return the table as CSV or as LaTeX, whichever this file's name asks for."""
    suffix = Path(path).suffix.lower()
    if suffix == ".csv":
        return csv_text(table)
    if suffix == ".tex":
        return format_latex_table(make_readable(table, table.attrs.get("level")))
    raise ArmidError(f"{path}: a table's name must end in .csv or .tex.")


def save_table(table: pd.DataFrame, path: PathLike) -> None:
    """Write any of armid's tables as `.csv` at full precision, or as `.tex` rounded to its intervals.

    Args:
        table: A DataFrame, such as `fit.table()`.
        path: The file, ending in .csv or .tex.
    """
    if table.index.dtype.kind != "i":  # the index then names the rows, and is saved with them
        index_names = [name or "parameter" for name in table.index.names]
        table = table.rename_axis(index_names).reset_index()
    text = table_text(table, path)
    # A file with the same headings is an earlier copy of this table, unless it has a time, as a recording would.
    is_earlier_copy = headings_of(path) == headings(text) and "time" not in table
    replaceable = [Path(path)] if is_earlier_copy else []
    write_files({Path(path): text}, earlier_outputs=replaceable)


def rounded(table: pd.DataFrame) -> pd.DataFrame:
    """Return every cell as text for the terminal, each row to the precision of its interval, without empty columns."""
    table = _move_total_intervals_first(table)
    rounded_alike = _find_columns_rounded_alike(table)
    rows = [_round_row(row, rounded_alike) for row in table.to_dict("records")]
    text = pd.DataFrame(rows, columns=table.columns)
    if not rows:
        return text
    return text.loc[:, (text != "").any()]


def _move_total_intervals_first(table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with each total interval straight after its value, and without the total standard error."""
    columns = []
    for column in table:
        if not str(column).startswith("total_"):
            columns.append(column)
            columns += [end for end in _TOTAL_INTERVALS.get(column, ()) if end in table]
    return table[columns]


def _find_columns_rounded_alike(table: pd.DataFrame) -> list[str]:
    for columns in _ROUNDED_ALIKE:
        if columns[0] in table and columns[-1] in table:
            return [column for column in columns if column in table]
    return []


def _round_row(row: Mapping[str, Any], rounded_alike: Sequence[str]) -> dict[str, str]:
    texts = {column: _round_cell(column, value) for column, value in row.items()}
    if not rounded_alike:
        return texts
    if "se" in row:
        error = row["se"]
    elif "high" in row:
        error = approximate_standard_error(row["low"], row["high"])
    else:
        error = row["sd"]
    values = [row[column] for column in rounded_alike]
    texts.update(zip(rounded_alike, round_to_error(values, error), strict=True))
    return texts


def _round_cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if column in ("p", "p_adjusted"):
        return p_text(value)
    if column == "unit":
        return "" if value == "1" else format_unit(value)
    if column == "shift":
        return f"{value:.0%}"
    if isinstance(value, float):
        return f"{value:#.3g}".removesuffix(".")
    return str(value)

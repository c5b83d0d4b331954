"""Turn a table of results into text for a reader: plain headings, units, and the digits that the intervals bear out.

The HTML reports and the LaTeX files both show a `ReadableTable`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from armid.reporting.number_text import MINUS, approximate_standard_error, format_number, format_numbers
from armid.reporting.wording import (
    NO_BREAK_SPACE,
    PER_UNIT_OF,
    append_unit,
    format_heading,
    format_level,
    format_quantity,
    is_ellipse_size,
)
from armid.tables import p_text

UNSTABLE_MARK = "†"
UNSTABLE_NOTE = (
    f"{UNSTABLE_MARK} Unstable: a negative size means that one axis of the ellipse is negative, which no passive limb has. "
    "It is no area, and should not be compared as one."
)
_COVARIATES_NOTE = (
    "K and B that have slopes are those where the covariates are 0; quantities derived for the hand are at their means."
)

# The first of these that a table has is its value column: what the intervals are of.
_VALUE_COLUMNS = ("estimate", "difference", "slope", "mean", "icc")
_INTERVAL_COLUMNS = ("low", "high", "total_low", "total_high")
_COLUMNS_IN_UNIT_OF_VALUE = (*_INTERVAL_COLUMNS, "se", "sd", "truth", "predicted", "first", "second")
_RATIO_COLUMNS = ("ratio", "ratio_low", "ratio_high", "total_ratio_low", "total_ratio_high")
_FIXED_FORMATS = {"effect_size": "z.2f", "r": "z.2f", "shift": ".0%", "total_width": ".0%", "vaf": ".1%"}

_TWO_DECIMALS = 0.1  # as the error of `format_numbers`, which shows two digits of it
_ONE_DIGIT = 10  # an error that is smaller by this factor calls for one more digit


@dataclass(frozen=True)
class Row:
    """The text of a row's cells, and the `subheading` that stands over it and its neighbours, if they have one."""

    cells: Sequence[str]
    subheading: str = ""


@dataclass(frozen=True)
class ReadableTable:
    """A table as text alone. One with no rows has only its `notes`.

    Attributes:
        headings: One for each column.
        is_numeric: For each column, whether it holds numbers, which are set flush right.
        rows: Those that share a subheading are next to each other.
        notes: Sentences to put under the table.
        key_count: How many columns, from the left, say what a row is of.
    """

    headings: Sequence[str] = ()
    is_numeric: Sequence[bool] = ()
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()
    key_count: int = 1


def make_readable(
    table: pd.DataFrame,
    level: float | None = None,
    *,
    headings: Mapping[str, str] | None = None,
    unstable: Sequence[str] = (),
    notes: Sequence[str] = (),
    why_empty: str = "",
    subheading_column: str | None = None,
) -> ReadableTable:
    """Return any of armid's tables as text, without its empty columns.

    If a quantity has several rows, the quantities become subheadings over their rows.

    Args:
        table: Its index is ignored. The column "parameter", if there is one, names the quantities.
        level: Of the intervals, from 0 to 1, if it is known.
        headings: By column, in place of the usual ones.
        unstable: The quantities that rest on an unstable ellipse, which get a mark.
        notes: Sentences to put under the table.
        why_empty: The note to give if the table has no rows.
        subheading_column: A column of text that goes into the subheadings, and not into the rows.
    """
    if table.empty:
        return ReadableTable(notes=[why_empty or "This table has no rows."])
    table = table.rename(columns=str).drop(columns="total_se", errors="ignore").reset_index(drop=True)
    headings = dict(headings or {})
    notes = list(notes)

    blank = pd.Series("", table.index)
    titles = blank
    has_quantities = "parameter" in table
    if has_quantities:
        units = table.pop("unit").fillna("") if "unit" in table else blank
        if "against" in table and units.nunique() == 1:  # the unit is then the slope's, and not the quantity's
            headings.setdefault("slope", append_unit("Slope", units[0]))
            units = blank
        if units.astype(str).str.contains(PER_UNIT_OF).any():
            notes.append(_COVARIATES_NOTE)
        titles = _title_quantities(table["parameter"], units, unstable)
    subheadings = titles if titles.duplicated().any() else blank

    value_column = _find_value_column(table)
    text = _format_cells(table, value_column, subheadings)
    if has_quantities:
        text["parameter"] = titles.where(subheadings == "", "")
        if subheading_column:
            prefixes = (subheadings + ": ").where(subheadings != "", "")
            subheadings = prefixes + text.pop(subheading_column)
        values = text[value_column] if value_column else blank
        if (titles + values).str.contains(UNSTABLE_MARK).any():
            notes.append(UNSTABLE_NOTE)

    interval_headings = _join_intervals(text, value_column, level)
    headings = interval_headings | headings
    columns = [column for column in text if (text[column] != "").any()] or list(text)
    is_numeric = [table[column].dtype.kind in "fiu" for column in columns]
    leading_text_count = is_numeric.index(True) if any(is_numeric) else len(columns)
    return ReadableTable(
        headings=[headings.get(column) or format_heading(column) for column in columns],
        is_numeric=is_numeric,
        rows=_group_rows(text[columns], subheadings),
        notes=notes,
        key_count=max(leading_text_count, 1),
    )


def _title_quantities(names: pd.Series, units: pd.Series, unstable: Sequence[str]) -> pd.Series:
    titles = []
    for name, unit in zip(names, units, strict=True):
        mark = UNSTABLE_MARK if name in unstable else ""
        titles.append(format_quantity(str(name), unit) + mark)
    return pd.Series(titles)


def _find_value_column(table: pd.DataFrame) -> str | None:
    for column in _VALUE_COLUMNS:
        if column in table and table[column].dtype.kind == "f":
            return column
    return None


def _group_rows(text: pd.DataFrame, subheadings: pd.Series) -> list[Row]:
    """Return the rows with those of one subheading together, in the order in which the subheadings first occur."""
    ranks, _ = pd.factorize(subheadings)
    cells = text.to_numpy().tolist()
    return [Row(cells[index], subheadings[index]) for index in np.argsort(ranks, kind="stable")]


# Rounding


def _format_cells(table: pd.DataFrame, value_column: str | None, subheadings: pd.Series) -> pd.DataFrame:
    """Return the table with every cell as text."""
    errors = _choose_rounding_errors(table, subheadings) if value_column else pd.Series(np.nan, table.index)
    text_rows = []
    for row, error in zip(table.to_dict("records"), errors, strict=True):
        texts = {column: _format_cell(column, value) for column, value in row.items()}
        if value_column:
            texts |= _format_value_and_intervals(row, value_column, error)
        ratios = {column: float(row[column]) for column in _RATIO_COLUMNS if column in row}
        texts |= _format_alike(ratios, _TWO_DECIMALS)
        text_rows.append(texts)
    return pd.DataFrame(text_rows)


def _choose_rounding_errors(table: pd.DataFrame, subheadings: pd.Series) -> pd.Series:
    """Return the error that sets each row's digits, or NaN for a row that has none.

    The rows under one subheading share the median of their errors, unless a row is far surer than the rest.
    """
    errors = pd.Series(np.nan, table.index)
    if "se" in table:
        errors = errors.fillna(table["se"].astype(float))
    if "high" in table:
        errors = errors.fillna(approximate_standard_error(table["low"].astype(float), table["high"].astype(float)))
    if "sd" in table:
        errors = errors.fillna(table["sd"].astype(float))
    if "total_high" in table:  # a wide total interval makes the last digits of a sure estimate meaningless
        total_widths = (table["total_high"] - table["total_low"]).astype(float)
        errors = errors.clip(lower=total_widths / _ONE_DIGIT)
    errors = errors.where((errors > 0) & np.isfinite(errors))

    medians = errors.groupby(subheadings).transform("median")
    stands_alone = (subheadings == "") | (errors < medians / _ONE_DIGIT)
    return errors.where(stands_alone, medians)


def _format_cell(column: str, value: Any) -> str:
    """Return a cell's text, without regard to the rest of its row."""
    if not isinstance(value, list | tuple | np.ndarray) and pd.isna(value):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if column == "p" or column.startswith("p_") or column.endswith("_p"):
        return p_text(value)
    if column in _FIXED_FORMATS:
        return format(value, _FIXED_FORMATS[column]).replace("-", MINUS)
    return format_number(value, abs(value) / _ONE_DIGIT)  # three significant digits


def _format_alike(numbers: Mapping[str, float], error: float) -> dict[str, str]:
    """Return the numbers' texts by column, all with the same number of decimals."""
    return dict(zip(numbers, format_numbers(list(numbers.values()), error), strict=True))


def _format_value_and_intervals(row: Mapping[str, Any], value_column: str, error: float) -> dict[str, str]:
    """Return the texts of a row's value and of the cells that go with it, rounded to two digits of `error`."""
    columns = (value_column, *_COLUMNS_IN_UNIT_OF_VALUE)
    numbers = {column: row[column] for column in columns if isinstance(row.get(column), float)}
    texts = _format_alike(numbers, _TWO_DECIMALS if value_column == "icc" else error)

    if 0 < row.get("se", 0) < error / _ONE_DIGIT:  # it would round to 0, so it gets one significant digit
        texts["se"] = format_number(row["se"], _ONE_DIGIT * row["se"])
    if value_column == "estimate" and row.get("se") == 0:
        texts["estimate"] += " (fixed)"
        texts |= {column: "" for column in (*_INTERVAL_COLUMNS, "se") if column in row}
    if value_column == "icc" and "sem" in row and "mdc" in row:
        texts |= _format_alike({"sem": row["sem"], "mdc": row["mdc"]}, row["sem"])

    is_size = value_column in ("estimate", "mean") and is_ellipse_size(str(row.get("parameter")))
    if is_size and row[value_column] < 0:
        texts[value_column] += UNSTABLE_MARK
    return texts


# Intervals


def _join_intervals(text: pd.DataFrame, value_column: str | None, level: float | None) -> dict[str, str]:
    """Replace the two ends of each interval in `text` with one column, and return the headings of those columns.

    The column takes the name of the lower end. It comes straight after its value, with the total interval first.
    """
    heading = f"{format_level(level)}{NO_BREAK_SPACE}CI" if level else "CI"
    headings = {}
    for after, prefix, interval_heading in (
        (value_column, "", heading),
        ("ratio", "ratio_", f"{heading} of the ratio"),
    ):
        if after is None or after not in text:
            continue
        if _join_ends(text, f"{prefix}low", f"{prefix}high", after):
            headings[f"{prefix}low"] = interval_heading
        if _join_ends(text, f"total_{prefix}low", f"total_{prefix}high", after):
            headings[f"total_{prefix}low"] = f"{interval_heading}, total"
            headings[f"{prefix}low"] = f"{interval_heading}, sampling"
    return headings


def _join_ends(text: pd.DataFrame, low_column: str, high_column: str, after: str) -> bool:
    """Replace two columns with one of "low to high" behind the column `after`. Return whether any row has both ends."""
    if low_column not in text or high_column not in text:
        return False
    ends = zip(text.pop(low_column), text.pop(high_column), strict=True)
    intervals = [f"{low} to {high}" if low and high else "" for low, high in ends]
    text.insert(list(text).index(after) + 1, low_column, intervals)
    return any(intervals)

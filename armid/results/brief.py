"""A Fit on one screen: what was recorded, the verdict, and each estimate with the one interval to report."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import pandas as pd

from armid.results.budget import interval_note
from armid.results.fit_data import FitData
from armid.results.key_numbers import KeyNumber, interval_heading, key_numbers
from armid.results.opening import has_one_posture, join_with_and, opening_sentences, posture_text
from armid.results.summary import look_up, reference_columns, reflex_note, variation_text, wrap_paragraphs
from armid.tables import Row, align_columns, round_to_error

_WIDEST_TABLE = 110  # characters; a table with a column for each cell that would be wider gets a row for each
_MOST_LINES = 24  # of the tables that have a row for each cell; further quantities are left to the full summary
_LOPSIDED = 0.3  # An interval whose sides differ by less than this share of their mean is shown with ±.

# One quantity, such as k11, by the name of each cell.
_Quantity: TypeAlias = dict[str, KeyNumber]


def brief_text(fit: FitData, level: float, truth: Mapping[str, float] | None, more: str) -> str:
    """Return the brief summary. `more` says how to ask for the full one, such as "--full"."""
    notes = " ".join(filter(None, [interval_note(fit), reflex_note(fit), f"For more, use {more}."]))
    sections = [wrap_paragraphs(opening_sentences(fit)), tables_text(fit, level, truth), wrap_paragraphs([notes])]
    return "\n\n".join(sections)


def tables_text(fit: FitData, level: float, truth: Mapping[str, float] | None) -> str:
    """Return a table of what all cells share, one of what differs between them, and any curves."""
    numbers = key_numbers(fit, level)
    shared = [number for number in numbers if not number.parameter.cell]
    per_cell = [number for number in numbers if number.parameter.cell]
    tables = [
        _shared_text(fit, level, shared, truth) if shared else "",
        _per_cell_text(fit, level, per_cell, truth) if per_cell else "",
        variation_text(fit, level),
    ]
    return "\n\n".join(table for table in tables if table)


def notebook_table(fit: FitData, level: float) -> pd.DataFrame:
    """Return the same numbers as texts, with a column for each cell where there are several."""
    interval = interval_heading(fit, level)
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for number in key_numbers(fit, level):
        row = rows.setdefault((number.heading, number.label), {})
        if len(fit.cells) == 1:
            row |= {"estimate": number.estimate_text, interval: number.interval_text}
        else:
            row[number.parameter.cell or "shared"] = number.text
    table = pd.DataFrame(rows.values(), index=pd.MultiIndex.from_tuples(list(rows)))
    return table if len(fit.cells) == 1 else table.rename_axis(columns=f"Estimate ({interval})")


def plus_minus(row: pd.Series, prefix: str) -> str:
    """Return the estimate ± half its interval's width. The `prefix` "total_" picks the total interval.

    An interval that is clearly lopsided is given as the estimate, how far it reaches up, and how far down.
    """
    if not row["se"]:
        return f"{row['estimate']:.4g} fixed"
    above = row[f"{prefix}high"] - row["estimate"]
    below = row["estimate"] - row[f"{prefix}low"]
    half_width = (above + below) / 2
    if abs(above - below) > _LOPSIDED * half_width:
        return "{} +{} -{}".format(*round_to_error([row["estimate"], above, below], half_width))
    return " ± ".join(round_to_error([row["estimate"], half_width], half_width))


def _grouped_rows(numbers: Sequence[KeyNumber], texts: Sequence[Sequence[str]]) -> list[Row]:
    """Return a row for each number, with its label and its `texts`, under the heading of its group."""
    rows: list[Row] = []
    for number, row_texts in zip(numbers, texts, strict=True):
        if number.heading not in rows:
            rows.append(number.heading)
        symbol_width = max(len(other.symbol) for other in numbers if other.heading == number.heading)
        label = f"{number.symbol:{symbol_width}}  {number.meaning}" if number.symbol else number.meaning
        rows.append([f"  {label}".rstrip(), *row_texts])
    return rows


def _shared_text(fit: FitData, level: float, numbers: Sequence[KeyNumber], truth: Mapping[str, float] | None) -> str:
    references = reference_columns(fit, truth)
    texts = []
    for number in numbers:
        known = [number.format(look_up(values, number.parameter)) for values in references.values()]
        texts.append([*known, number.estimate_text, number.interval_text])
    return align_columns([["", *references, "estimate", interval_heading(fit, level)], *_grouped_rows(numbers, texts)])


def _per_cell_text(fit: FitData, level: float, numbers: Sequence[KeyNumber], truth: Mapping[str, float] | None) -> str:
    """Return a table with a column for each cell if that fits a screen, and otherwise tables with a row for each."""
    by_base: dict[str, _Quantity] = {}
    for number in numbers:
        by_base.setdefault(number.parameter.base, {})[number.parameter.cell] = number
    quantities = list(by_base.values())
    postures = {cell.name: "" if has_one_posture(fit) else posture_text(fit, cell) for cell in fit.cells}
    title = f"Estimate ({interval_heading(fit, level)})"

    table = _column_per_cell(quantities, postures, title, truth)
    if _measure_width(table) <= _WIDEST_TABLE:
        return table
    return _row_per_cell(quantities, postures, title, truth)


def _measure_width(text: str) -> int:
    return max(map(len, text.splitlines()))


def _first(quantity: _Quantity) -> KeyNumber:
    return next(iter(quantity.values()))


def _cell_text(number: KeyNumber | None, truth: Mapping[str, float] | None) -> str:
    if number is None:
        return ""
    true_value = look_up(truth or {}, number.parameter)
    return number.text if true_value is None else f"{number.text}, truth {number.format(true_value)}"


def _column_per_cell(
    quantities: Sequence[_Quantity], postures: Mapping[str, str], title: str, truth: Mapping[str, float] | None
) -> str:
    """Return the table. A truth that is the same in all cells gets a column of its own."""
    true_values = [{look_up(truth or {}, number.parameter) for number in quantity.values()} for quantity in quantities]
    has_truth_column = bool(truth) and all(len(values) == 1 for values in true_values)
    truth_heading = ["truth"] if has_truth_column else []

    texts = []
    for quantity, values in zip(quantities, true_values, strict=True):
        known = [_first(quantity).format(values.pop())] if has_truth_column else []
        in_cells = [_cell_text(quantity.get(cell), None if has_truth_column else truth) for cell in postures]
        texts.append([*known, *in_cells])
    rows: list[Row] = [[title, *truth_heading, *postures]]
    if any(postures.values()):
        rows.append(["Mean posture", *[""] * len(truth_heading), *postures.values()])
    return align_columns([*rows, *_grouped_rows([_first(quantity) for quantity in quantities], texts)])


def _row_per_cell(
    quantities: Sequence[_Quantity], postures: Mapping[str, str], title: str, truth: Mapping[str, float] | None
) -> str:
    """Return as many tables as fit a screen. They leave out the cross terms, and begin with the stiffness if they must."""
    main = [quantity for quantity in quantities if not _first(quantity).is_cross_term]
    tables = _split_into_tables(main, postures, truth)
    most_tables = max(1, _MOST_LINES // (len(postures) + 3))
    if len(tables) > most_tables:
        main.sort(key=lambda quantity: _first(quantity).parameter.term != "stiffness")
        tables = _split_into_tables(main, postures, truth)[:most_tables]

    shown = {_first(quantity).parameter.base for table in tables for quantity in table}
    left_out = [_first(quantity).symbol for quantity in quantities if _first(quantity).parameter.base not in shown]
    text = "\n\n".join(_format_rows_of_cells(table, postures, truth) for table in tables)
    if any(left_out):
        text += "\n" + wrap_paragraphs([f"The full summary also has {join_with_and(list(filter(None, left_out)))}."])
    return f"{title}\n{text}"


def _split_into_tables(
    quantities: Sequence[_Quantity], postures: Mapping[str, str], truth: Mapping[str, float] | None
) -> list[list[_Quantity]]:
    tables: list[list[_Quantity]] = []
    for quantity in quantities:
        if tables and _measure_width(_format_rows_of_cells([*tables[-1], quantity], postures, truth)) <= _WIDEST_TABLE:
            tables[-1].append(quantity)
        else:
            tables.append([quantity])
    return tables


def _format_rows_of_cells(
    quantities: Sequence[_Quantity], postures: Mapping[str, str], truth: Mapping[str, float] | None
) -> str:
    """Return one table. A group's heading stands over the first of its columns."""
    headings: list[str] = []
    for quantity in quantities:
        heading = _first(quantity).heading
        headings.append("" if heading in headings else heading)
    rows = [["", *headings], ["", *(_first(quantity).label for quantity in quantities)]]
    for cell, posture in postures.items():
        label = f"{cell} ({posture})" if posture else cell
        rows.append([label, *(_cell_text(quantity.get(cell), truth) for quantity in quantities)])
    return align_columns(rows)

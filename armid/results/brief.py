"""A Fit on one screen: the estimates, the stiffness ellipse, and the tests of the model, with the cells side by side."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from armid.errors import listing
from armid.model.parameters import Parameter
from armid.results.budget import total_text
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.summary import (
    WIDTH,
    column_headings,
    format_estimate,
    interval_prefix,
    opening_text,
    reference_columns,
    term_heading,
    variation_text,
)
from armid.results.verdicts import PASSED, check_outcome
from armid.tables import COLUMN_GAP, Row, align_columns, p_text, round_to_error

_WIDEST_TABLE = 110  # characters; a table with a column for each cell that would be wider gets a row for each
_MOST_COLUMNS = 7  # in a table with a row for each cell: room for a planar K and three measures of its ellipse

# The measures of the hand's stiffness that are shown, with their labels. Only an ellipsoid has an elevation.
_ELEVATION = "stiffness_elevation_deg"
_ELLIPSE_LABELS = {
    "stiffness_size": "size",
    "stiffness_shape": "shape",
    "stiffness_orientation_deg": "orientation",
    _ELEVATION: "elevation",
}
ELLIPSE = tuple(_ELLIPSE_LABELS)


class Headline(NamedTuple):
    """The quantities that a brief account shows, and a `table` like `FitData.table` with a row for each."""

    entries: list[Parameter]
    table: pd.DataFrame


def headline(fit: FitData, level: float) -> Headline:
    """Return the parameters, without the cosines of any curve, and the measures of the stiffness ellipse."""
    hand = hand_quantities(fit)
    entries = [parameter for parameter in fit.parameters if not fit.model.terms[parameter.term].shapes_a_curve]
    entries += [entry for entry in hand.entries if entry.base in ELLIPSE]
    table = pd.concat([fit.table(level), hand.table(level)])
    return Headline(entries, table.loc[[entry.name for entry in entries]])


_LOPSIDED = 0.3  # An interval whose sides differ by less than this share of their mean is shown with ±.


def brief_text(fit: FitData, level: float, truth: Mapping[str, float] | None, more: str) -> str:
    """Return the brief summary. `more` says how to ask for the full one, such as "--full"."""
    entries, table = headline(fit, level)
    shared = [entry for entry in entries if not entry.cell]
    per_cell = [entry for entry in entries if entry.cell]
    tables = []
    if shared:
        tables.append(_shared_text(fit, level, shared, table, truth))
    if per_cell:
        tables.append(_per_cell_text(fit, level, per_cell, table, truth))
    tables_text = "\n\n".join(tables)

    left_out = _list_left_out(fit, entries, tables_text)
    notes = [" ".join(total_text(fit)), _checks_text(fit), f"For more, use {more}: {listing(left_out)}."]
    notes_text = "\n".join(textwrap.fill(note, WIDTH) for note in notes if note)
    sections = [opening_text(fit), tables_text, variation_text(fit, level), notes_text]
    return "\n\n".join(section for section in sections if section)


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


def _section_heading(fit: FitData, entry: Parameter) -> str:
    if entry.base in ELLIPSE:
        return "stiffness ellipse at the hand"
    return term_heading(fit, entry.term)


def _label(entry: Parameter) -> str:
    """Return a row's label. The ellipse's measures differ in unit, so theirs cannot stand in the section's heading."""
    if entry.base not in ELLIPSE:
        return entry.base
    label = _ELLIPSE_LABELS[entry.base]
    return label if entry.unit == "1" else f"{label}, {entry.unit}"


def _add_row(rows: list[Row], fit: FitData, entry: Parameter, texts: Sequence[str]) -> None:
    """Append the entry's row, after its section's heading if it is the first of that section."""
    heading = _section_heading(fit, entry)
    if heading not in rows:
        rows.append(heading)
    rows.append([f"  {_label(entry)}", *texts])


def _shared_text(
    fit: FitData, level: float, entries: Sequence[Parameter], table: pd.DataFrame, truth: Mapping[str, float] | None
) -> str:
    """Return a table of the quantities that all cells share, with their intervals in full."""
    headings = column_headings(fit, level)
    references = reference_columns(fit, truth)
    rows: list[Row] = [["", *references, *headings.values()]]
    for entry in entries:
        known = [values.get(entry.name) for values in references.values()]
        _add_row(rows, fit, entry, format_estimate(table.loc[entry.name], list(headings), known))
    return align_columns(rows)


def _per_cell_text(
    fit: FitData, level: float, entries: Sequence[Parameter], table: pd.DataFrame, truth: Mapping[str, float] | None
) -> str:
    """Return a table of the quantities that differ between cells, with a column for each cell if that fits a screen."""
    texts_by_cell: dict[str, dict[str, str]] = {}
    for entry in entries:
        text = plus_minus(table.loc[entry.name], interval_prefix(fit))
        true_value = truth.get(entry.name, truth.get(entry.base)) if truth else None
        if true_value is not None:
            text += f" ({true_value:.3g})"
        texts_by_cell.setdefault(entry.cell, {})[entry.base] = text

    interval = "total interval" if fit.systematic else "interval"
    title = f"Estimate ± half the {100 * level:.4g}% {interval}"
    if truth:
        title += " (truth)"

    quantities = list({entry.base: entry for entry in entries}.values())
    width = max(len(f"  {_label(entry)}") for entry in entries)
    for cell, texts in texts_by_cell.items():
        width += len(COLUMN_GAP) + max(len(text) for text in [cell, *texts.values()])
    if width > _WIDEST_TABLE:
        return f"{title}: {_section_heading(fit, entries[0])}\n{_row_per_cell(quantities, texts_by_cell)}"

    rows: list[Row] = [title, ["", *texts_by_cell]]
    for quantity in quantities:
        _add_row(rows, fit, quantity, [texts.get(quantity.base, "") for texts in texts_by_cell.values()])
    return align_columns(rows)


def _row_per_cell(quantities: Sequence[Parameter], texts_by_cell: Mapping[str, Mapping[str, str]]) -> str:
    """Return a table with a row for each cell. It has room only for the first term, which is usually K, and the ellipse."""
    columns = []
    for quantity in quantities:
        is_planar_measure = quantity.base in ELLIPSE and quantity.base != _ELEVATION
        if is_planar_measure or quantity.term == quantities[0].term:
            columns.append(quantity)
    columns = columns[:_MOST_COLUMNS]
    rows = [["", *map(_label, columns)]]
    for cell, texts in texts_by_cell.items():
        rows.append([cell, *(texts.get(quantity.base, "") for quantity in columns)])
    return align_columns(rows)


def _list_left_out(fit: FitData, entries: Sequence[Parameter], tables_text: str) -> list[str]:
    """Return what the full summary adds to these tables."""
    left_out = []
    if any(entry.base in ELLIPSE for entry in entries):
        left_out.append("the hand's matrices")
    if any(entry.base not in tables_text for entry in entries if entry.base not in ELLIPSE):
        left_out.append("each cell's other values")
    if len(fit.cells) > 1:
        left_out.append("contrasts")
    if fit.flaws or fit.geometry:
        left_out.append("the rig")
    if fit.muscle_rows:
        left_out.append("the muscles' lag")
    left_out.append("each test")
    return left_out


def _checks_text(fit: FitData) -> str:
    """Return a paragraph that groups the tests of the model by how they came out."""
    if not fit.model_checks:
        return ""
    checks_by_verdict: dict[str, list[str]] = {}
    for check in fit.model_checks:
        checks_by_verdict.setdefault(check_outcome(fit, check), []).append(f"{check.name} (p {p_text(check.p)})")
    sentences = ["Does the model fit?"]
    for verdict, checks in checks_by_verdict.items():
        sentences.append(f"{verdict.capitalize()}: {', '.join(checks)}.")
    passed = [check.name for check in fit.model_checks if check_outcome(fit, check) == PASSED]
    if "delayed_response" in passed and not fit.model.reflex:
        sentences.append("A quick reflex can pass unseen; K and B include any.")
    return " ".join(sentences)

"""Draw a limb that is more than one constant K and B: profiles and curves over time, covariates, and a reflex."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from armid.analyses.fitted import Fit
from armid.errors import ArmidError
from armid.model.parameters import Parameter
from armid.model.terms import Term
from armid.reporting.estimate_figures import CELL_LABEL_WIDTH, cell_colour
from armid.reporting.panels import Panel, add_legend_above
from armid.reporting.style import (
    colour,
    escape_label,
    label_time_axis,
    label_trial_axis,
    line_style,
    prepare_axes,
    wrap_label,
)
from armid.results.curves import curve_points, curves, lines
from armid.results.derived import hand_matrices
from armid.results.key_numbers import interval_prefix
from armid.tables import format_unit

_REFLEX_DURATION = 3.0  # s of the first trial that are shown
_POINTS_OVER_TIME = 400  # enough to show a brief stretch between two gaps
_POINTS_OVER_TRIALS = 80
_POINTS_OVER_COVARIATE = 40
_TOTAL_BAND_OPACITY = 0.12
_SAMPLING_BAND_OPACITY = 0.25


def list_elastic_terms(terms: Iterable[Term]) -> list[str]:
    """Return the names of those terms that can vary: the matrices of which each cell has one, such as K and B."""
    return [term.name for term in terms if term.per_cell and term.entries]


def plot_profile(fit: Fit, ax: Axes | None = None, *, term: str = "stiffness", level: float = 0.95) -> Axes:
    """Draw the diagonal entries of K or B in each span of `[fit] profile`, with their intervals.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".
        level: The confidence level, from 0 to 1.

    Returns:
        The axes.
    """
    edges = fit.options.profile
    if not edges:
        raise ArmidError("this fit has no profile. Give the edges of its windows as [fit] profile.")
    ax = prepare_axes(ax)
    table = fit.table(level)
    names_by_line: dict[str, list[str]] = {}
    for parameter in _list_diagonal(fit, term):
        label = f"{parameter.base} {parameter.whole_cell}".strip()
        names_by_line.setdefault(label, []).append(parameter.name)

    prefix = interval_prefix(fit)  # of the columns of the total interval, if the fit has one
    for index, (label, names) in enumerate(names_by_line.items()):
        rows = table.loc[names]
        ax.stairs(
            rows["estimate"], edges, baseline=None, color=colour(index), label=wrap_label(label, CELL_LABEL_WIDTH)
        )
        ax.stairs(
            rows[f"{prefix}high"], edges, baseline=rows[f"{prefix}low"], fill=True, color=colour(index), alpha=0.2
        )
    label_time_axis(ax, fit.options.align)
    ax.set_ylabel(f"{term.capitalize()} ({fit.model.terms[term].unit})")
    add_legend_above(ax, columns=4)
    return ax


def plot_curves(
    fit: Fit, ax: Axes | None = None, *, term: str = "stiffness", level: float = 0.95, at_hand: bool = False
) -> Axes:
    """Draw the diagonal of K or B over time or over the trials, in its pointwise total (light) and sampling (dark) intervals.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".
        level: The confidence level, from 0 to 1.
        at_hand: Whether to draw curves over the trials as they are at the hand, and not at the joints.

    Returns:
        The axes.
    """
    ax = prepare_axes(ax)
    if at_hand and not has_curves_at_hand(fit):
        raise ArmidError('this fit has no curves at the hand. They need [model] vary = "trial" and the arm\'s lengths.')
    table = curves(fit, curve_points(fit, _POINTS_OVER_TRIALS if fit.variation.trials else _POINTS_OVER_TIME), level)
    _draw_diagonal_with_bands(ax, fit, table, term, at_hand)
    if fit.variation.trials:
        label_trial_axis(ax)
    else:
        label_time_axis(ax, fit.options.align)
    return ax


def has_curves_at_hand(fit: Fit) -> bool:
    return bool(fit.variation.trials and hand_matrices(fit, fit.cells[0]))


def list_curve_panels(fit: Fit, level: float) -> list[Panel]:
    """Return a panel for each curve, and one for the stiffness at the hand if that is another."""
    terms = list_elastic_terms(fit.model.plain)
    panels: list[Panel] = [partial(plot_curves, fit, term=term, level=level) for term in terms]
    if has_curves_at_hand(fit) and not fit.model.limb.is_at_hand:
        panels.append(partial(plot_curves, fit, term=terms[0], level=level, at_hand=True))
    return panels


def plot_covariate(
    fit: Fit, ax: Axes | None = None, *, covariate: str | None = None, term: str = "stiffness", level: float = 0.95
) -> Axes:
    """Draw the diagonal of K or B against a covariate, over the range that it had, with the bands of `plot_curves`.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        covariate: One of [model] covariates, in its own unit. By default the first.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".
        level: The confidence level, from 0 to 1.

    Returns:
        The axes.
    """
    if not fit.variation.typical:
        raise ArmidError("this fit has no covariate. Name one in [model] covariates.")
    ax = prepare_axes(ax)
    covariate = covariate or next(iter(fit.variation.typical))
    least, _, greatest = fit.variation.typical.get(covariate, (0, 0, 0))  # `lines` refuses an unknown covariate
    table = lines(fit, covariate, np.linspace(least, greatest, _POINTS_OVER_COVARIATE), level)
    _draw_diagonal_with_bands(ax, fit, table, term)
    ax.set_xlabel(escape_label(covariate, 60))
    return ax


def _list_diagonal(fit: Fit, term: str) -> list[Parameter]:
    """Return the parameters on the diagonal of this term's matrix, in all cells and spans of time."""
    entries = [parameter for parameter in fit.parameters if parameter.term == term]
    return [parameter for parameter in entries if parameter.entry and parameter.entry[0] == parameter.entry[1]]


def _draw_diagonal_with_bands(ax: Axes, fit: Fit, table: pd.DataFrame, term: str, at_hand: bool = False) -> None:
    """Draw the term's diagonal entries against the first column of a table from `curves` or `lines`.

    The darker band is the sampling interval, since only sampling error puts the curve's shape in doubt. With one cell,
    each entry has a colour. With several, the colour is the cell's and the line style is the entry's.
    """
    # The table names a curve after its entry and its whole cell, since it runs through all spans of time.
    diagonal = {replace(entry, cell=entry.whole_cell).name: entry for entry in _list_diagonal(fit, term)}
    title, unit = term.capitalize(), fit.model.terms[term].unit
    if at_hand and fit.model.limb.hand:
        hand_term = fit.model.limb.hand.terms[term]
        entries = [entry for cell in fit.cells for entry in hand_term.parameters(cell.name)]
        diagonal = {entry.name: entry for entry in entries if entry.entry and entry.entry[0] == entry.entry[1]}
        title, unit = f"{title} at the hand", hand_term.unit
    bases = list(dict.fromkeys(entry.base for entry in diagonal.values()))
    cells = list(dict.fromkeys(entry.whole_cell for entry in diagonal.values() if entry.whole_cell))
    dilution = math.sqrt(max(len(cells), 1))  # so that many overlapping bands do not hide the lines

    for name, rows in table[table["parameter"].isin(diagonal)].groupby("parameter", sort=False):
        entry = diagonal[str(name)]
        entry_index = bases.index(entry.base)
        if cells:
            line_colour = cell_colour(fit, entry.whole_cell)
            line_options = {"linestyle": line_style(entry_index)}
        else:
            line_colour = colour(entry_index)
            line_options = {"linestyle": "-", "label": entry.base}
        x = rows.iloc[:, 0]
        for prefix, opacity in ((interval_prefix(fit), _TOTAL_BAND_OPACITY), ("", _SAMPLING_BAND_OPACITY)):
            low = rows[f"{prefix}low"]
            high = rows[f"{prefix}high"]
            ax.fill_between(x, low, high, color=line_colour, alpha=opacity / dilution, linewidth=0)
        ax.plot(x, rows["estimate"], color=line_colour, **line_options)

    if cells:  # empty lines give the legend a key for each line style and each colour
        for entry_index, base in enumerate(bases):
            ax.add_line(Line2D([], [], color="black", linestyle=line_style(entry_index), label=base))
        for cell in cells:
            label = wrap_label(cell, CELL_LABEL_WIDTH)
            ax.add_line(Line2D([], [], color=cell_colour(fit, cell), linestyle="-", label=label))
    ax.set_ylabel(f"{title} ({format_unit(unit)})")
    add_legend_above(ax)


def plot_reflex(fit: Fit, ax: Axes | None = None, *, joint: int = 1) -> Axes:
    """Draw the measured load at the start of the first trial, and the model's in its intrinsic and its reflex part.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, or the hand's axis, counted from 1.

    Returns:
        The axes.
    """
    if not fit.traces or fit.traces[0].reflex is None:
        raise ArmidError(
            "this fit holds no reflex to draw. Fit with [model] reflex, and save it with --save, not --json."
        )
    ax = prepare_axes(ax)
    axis = joint - 1
    trace = fit.traces[0]
    shown = trace.time <= trace.time[0] + _REFLEX_DURATION
    time = trace.time[shown]
    reflex = fit.traces[0].reflex[shown, axis]
    intrinsic = trace.predicted[shown, axis] - reflex

    if len(fit.cells) > 1:  # colours then stand for cells
        intrinsic_colour = "black"
        reflex_colour = cell_colour(fit, trace.cell)
    else:
        intrinsic_colour = colour(0)
        reflex_colour = colour(1)
    ax.plot(time, trace.measured[shown, axis], color="0.7", linewidth=2.4, label="measured")
    ax.plot(time, intrinsic, color=intrinsic_colour, linewidth=0.9, label="intrinsic")
    ax.plot(time, reflex, color=reflex_colour, linewidth=1.4, label="reflex")
    ax.set(xlabel=f"Time (s) in trial {escape_label(trace.trial)}", ylabel=fit.model.limb.load_label(axis))
    add_legend_above(ax)
    return ax

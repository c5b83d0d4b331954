"""Draw a fit's estimates with their intervals, by cell."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from armid.analyses.fitted import Fit
from armid.model.limb import Limb
from armid.model.terms import Term
from armid.reporting.style import GREY, colour, escape_label, prepare_axes, wrap_label
from armid.reporting.wording import PER_UNIT_OF, split_name
from armid.tables import format_unit

CELL_LABEL_WIDTH = 30  # characters on a line of a cell's name in a legend

_CLUSTER_HEIGHT = 0.8  # of one parameter's cells together, where the parameters are 1 apart
_MAX_CELLS_FOR_THICK_BARS = 6  # the bars of more cells are thinner, to keep them apart


def cell_colour(fit: Fit, cell: str) -> str:
    """Return a cell's colour, which is the same in every panel. Where there are several cells, what they share is black."""
    names = [parameter.cell for parameter in fit.parameters]
    names += [parameter.whole_cell for parameter in fit.parameters]
    cells = [name for name in dict.fromkeys(names) if name]
    if not cells:
        return colour(0)
    if cell not in cells:
        return "black"
    return colour(cells.index(cell))


def plot_estimates(
    fit: Fit,
    ax: Axes | None = None,
    *,
    term: str = "stiffness",
    level: float = 0.95,
    truth: Mapping[str, float] | None = None,
) -> Axes:
    """Draw one term's estimates with their total (thin) and sampling (thick) intervals by cell, and any known truth.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".
        level: The confidence level, from 0 to 1.
        truth: Known values by name, in SI, to mark.

    Returns:
        The axes.
    """
    ax = prepare_axes(ax)
    table = fit.table(level)
    tick_labels = _label_parameters(fit.model.terms[term], fit.model.limb)
    term_parameters = [parameter for parameter in fit.parameters if parameter.term == term]
    cells = list(dict.fromkeys(parameter.cell for parameter in term_parameters))
    bar_width = 4 if len(cells) <= _MAX_CELLS_FOR_THICK_BARS else 3

    for index, cell in enumerate(cells):
        parameters = [parameter for parameter in term_parameters if parameter.cell == cell]
        rows = table.loc[[parameter.name for parameter in parameters]]
        y = np.arange(len(tick_labels)) + _CLUSTER_HEIGHT * ((index + 0.5) / len(cells) - 0.5)
        line_colour = cell_colour(fit, cell)
        label = wrap_label(cell, CELL_LABEL_WIDTH) or None
        ax.hlines(y, rows["total_low"], rows["total_high"], color=line_colour, linewidth=1.2)
        ax.hlines(y, rows["low"], rows["high"], color=line_colour, linewidth=bar_width, alpha=0.5)
        ax.plot(rows["estimate"], y, "o", color=line_colour, markersize=4, label=label)
        if truth:
            true_values = [truth.get(parameter.name, truth.get(parameter.base, np.nan)) for parameter in parameters]
            ax.plot(true_values, y, "|", color="black", markersize=13, label="truth" if index == 0 else None)

    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.set_yticks(range(len(tick_labels)), tick_labels)
    ax.locator_params(axis="x", nbins=4)
    ax.set(ylim=(len(tick_labels) - 0.5, -0.5), xlabel=_label_term(fit, fit.model.terms[term]))
    return ax


def _label_parameters(term: Term, limb: Limb) -> list[str]:
    """Return a tick label for each of the term's parameters, without what the axis's label says already.

    That label names the term and any covariate. So a parameter that is named after its term needs no tick label, and
    one that is named after its term and an axis of the limb, such as "stretch_gain1", needs only that axis.
    """
    short_labels = {term.name: ""}
    for index, axis in zip(limb.indices, limb.axes, strict=True):
        short_labels[term.name + index] = axis
    bases = [split_name(name).base for name in term.names]
    return [short_labels.get(base, base) for base in bases]


def _label_term(fit: Fit, term: Term) -> str:
    """Return the axis's label: the term, its unit, and the covariate that it is a slope on or that it holds at 0."""
    name = split_name(term.name)
    label = name.base.capitalize().replace("_", " ")
    unit = format_unit(term.unit.partition(PER_UNIT_OF)[0])
    if unit not in ("1", "load"):
        label += f" ({unit})"
    if name.covariate:
        return f"{label}\nper unit of {escape_label(name.covariate, 22)}"

    covariates = list(fit.variation.typical)
    is_varied = any(other.varies == term.name for other in fit.model.terms.values())
    if covariates and is_varied:
        held = escape_label(covariates[0], 22) if len(covariates) == 1 else "all covariates"
        return f"{label}\nat {held} = 0"
    return label

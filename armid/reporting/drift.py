"""Draw K as it was in each trial."""

import numpy as np
from matplotlib.axes import Axes

from armid.analyses.fitted import Fit
from armid.errors import ArmidError
from armid.model.parameters import without_span
from armid.reporting.estimate_figures import CELL_LABEL_WIDTH, cell_colour
from armid.reporting.panels import add_legend_above
from armid.reporting.style import colour, label_trial_axis, line_style, marker, prepare_axes, wrap_label
from armid.reporting.time_varying import plot_curves
from armid.results.intervals import half_interval
from armid.tables import format_unit

_MIN_POINTS_FOR_TREND = 3  # a line through two points shows nothing more than they do


def plot_drift(fit: Fit, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
    """Draw the diagonal of K in each trial or block against the trial's number, with a straight line through it.

    One trial shows only how much stiffer the limb was than on average, so all entries of K get the same factor. Bars are
    of the noise alone. A fit with `vary = "trial"` has a curve for each entry, and those are drawn instead.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        level: The confidence level, from 0 to 1.

    Returns:
        The axes.
    """
    if fit.variation.trials:
        return plot_curves(fit, ax, level=level)
    stiffness = fit.model.stiffness
    if not (fit.stiffness_by_trial and stiffness):
        raise ArmidError(
            "this fit has no K by trial. It needs the stiffness term and jackknife intervals: fit it again."
        )
    ax = prepare_axes(ax)
    has_cells = len(fit.stiffness_by_trial) > 1
    names = [name for name, (row, column) in stiffness.entries.items() if row == column]
    counted = 0
    for by_trial in fit.stiffness_by_trial:
        numbers = counted + 1 + np.arange(len(by_trial.factor)) if by_trial.trial is None else by_trial.trial
        counted += len(numbers)
        half_widths = half_interval(by_trial.se, np.inf, level)
        for index, (name, mean) in enumerate(zip(names, _mean_diagonal(fit, by_trial.cell), strict=True)):
            line_colour = cell_colour(fit, by_trial.cell) if has_cells else colour(index)
            label = wrap_label(f"{name} {by_trial.cell}", CELL_LABEL_WIDTH)
            values = mean * by_trial.factor
            style = {"fmt": marker(index), "markersize": 3, "linewidth": 0.7, "color": line_colour, "label": label}
            ax.errorbar(numbers, values, abs(mean) * half_widths, **style)  # type: ignore[arg-type]
            if len(numbers) >= _MIN_POINTS_FOR_TREND:
                trend = np.polyfit(numbers, values, deg=1, w=1 / by_trial.se)
                in_order = np.sort(numbers)
                ax.plot(in_order, np.polyval(trend, in_order), color=line_colour, linestyle=line_style(index))

    label_trial_axis(ax)
    if any(by_trial.trial is None for by_trial in fit.stiffness_by_trial):
        ax.set_xlabel("Trial or block, in the order fitted")
    ax.set_ylabel(f"Stiffness ({format_unit(stiffness.unit)})")
    add_legend_above(ax, columns=4)
    return ax


def _mean_diagonal(fit: Fit, cell_name: str) -> np.ndarray:
    """Return the diagonal of a cell's K. That of a profile is the mean over its spans."""
    cells = [cell for cell in fit.cells if without_span(cell.name, cell.span) == cell_name]
    return np.mean([np.diag(fit.matrices(cell)["stiffness"]) for cell in cells], axis=0)

"""Lay out the overview of one fit: the arm, the load and the estimates side by side, and what varies underneath."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure, SubFigure

from armid.analyses.fitted import Fit
from armid.reporting.ellipses import has_crowded_hand, list_planes, plot_ellipses
from armid.reporting.estimate_figures import CELL_LABEL_WIDTH, plot_estimates
from armid.reporting.load_figures import plot_torque
from armid.reporting.panels import Panel, add_legend_above, add_legend_below, legend_entries
from armid.reporting.stretch_figures import list_stretch_panels
from armid.reporting.style import escape_label, new_figure, wrap_label
from armid.reporting.time_varying import list_curve_panels, list_elastic_terms, plot_covariate, plot_reflex
from armid.reporting.wording import format_level
from armid.results.derived import hand_matrices
from armid.results.key_numbers import shown_parameters
from armid.results.opening import name_files, name_method, window_text
from armid.results.verdicts import is_correction

# In inches.
_FIGURE_WIDTH = 11  # without the arm
_WIDTH_WITH_ARM = 13
_ARM_WIDTH_RATIO = 2.2  # where the load and the estimates together have 5
_ESTIMATE_COLUMN_WIDTH = 4.6
_LOAD_PANEL_HEIGHT = 2.25
_LOAD_TITLES_HEIGHT = 1.5
_ESTIMATE_TITLES_HEIGHT = 1.0
_ESTIMATE_LABELS_HEIGHT = 0.65  # under each panel of estimates
_PARAMETER_HEIGHT = 0.17  # of a parameter's row in such a panel, before that of its cells is added
_CELL_HEIGHT = 0.05
_MAX_PARAMETER_HEIGHT = 0.9
_BOTTOM_ROW_HEIGHT = 2.6
_STRETCHES_HEIGHT = 3.8

_MAX_TERMS_IN_ONE_COLUMN = 3


def fit_figure(fit: Fit, *, level: float = 0.95, truth: Mapping[str, float] | None = None) -> Figure:
    """Return a figure of the arm with its stiffness ellipse, the measured and the predicted torque, and the estimates.

    Args:
        fit: A `Fit`.
        level: The confidence level, from 0 to 1.
        truth: Known values by name, in SI, to mark.

    Returns:
        A matplotlib figure.
    """
    columns_of_terms = _split_into_columns(fit)
    bottom_panels = _choose_bottom_panels(fit, level)

    loads_height = _LOAD_TITLES_HEIGHT + _LOAD_PANEL_HEIGHT * len(fit.model.limb.axes)
    row_heights = [max(loads_height, _measure_estimates(fit, columns_of_terms))]
    if bottom_panels:
        row_heights.append(_STRETCHES_HEIGHT if fit.stretches else _BOTTOM_ROW_HEIGHT)
    width_ratios: list[float] = [3, 2] if len(columns_of_terms) == 1 else [2, 3]
    has_arm = has_ellipse_panel(fit)
    if has_arm:
        width_ratios.insert(0, _ARM_WIDTH_RATIO)

    figure = new_figure(_WIDTH_WITH_ARM if has_arm else _FIGURE_WIDTH, sum(row_heights))
    grid = figure.add_gridspec(
        len(row_heights), len(width_ratios), width_ratios=width_ratios, height_ratios=row_heights
    )
    if has_arm:
        _draw_arm(figure.add_subfigure(grid[0, 0]), fit, level)
    left = figure.add_subfigure(grid[0, -2])
    right = figure.add_subfigure(grid[0, -1])
    if bottom_panels:
        _draw_bottom_row(figure.add_subfigure(grid[1, :]), fit, bottom_panels)
    _draw_loads(left, fit)
    entries = _draw_estimates(right, fit, columns_of_terms, level, truth)
    add_legend_below(figure, entries)

    files = name_files(fit)
    title = f"{escape_label(files, 80)}, fitted by {name_method(fit)}" if files else f"Fitted by {name_method(fit)}"
    codes = dict.fromkeys(notice.code for notice in fit.warnings if not is_correction(fit, notice))
    if codes:
        title += f"\nRead the warnings before you use this fit: {', '.join(codes)}"
    figure.suptitle(title, wrap=True)
    return figure


def estimates_figure(fit: Fit, level: float) -> Figure:
    """Return the estimates with their intervals, as a figure of their own."""
    columns_of_terms = _split_into_columns(fit)
    figure = new_figure(
        _ESTIMATE_COLUMN_WIDTH * (len(columns_of_terms) + 0.5), _measure_estimates(fit, columns_of_terms)
    )
    subfigure = figure.add_subfigure(figure.add_gridspec()[0])
    add_legend_below(figure, _draw_estimates(subfigure, fit, columns_of_terms, level, truth=None))
    return figure


def has_ellipse_panel(fit: Fit) -> bool:
    """Return whether the fit has stiffness ellipses at the hand, and so few to a posture that one panel can hold them."""
    has_ellipse = bool(list_planes(fit.model.limb)) and "stiffness" in hand_matrices(fit, fit.cells[0])
    return has_ellipse and not has_crowded_hand(fit)


def _draw_arm(subfigure: SubFigure, fit: Fit, level: float) -> None:
    plot_ellipses(fit, subfigure.subplots(), level=level)
    view = ", seen from above" if len(list_planes(fit.model.limb)) > 1 else ""
    subfigure.suptitle(f"Stiffness ellipse at the hand{view}", fontsize="medium")


def _measure_estimates(fit: Fit, columns_of_terms: Sequence[Sequence[str]]) -> float:
    """Return the height in inches of the longer column of estimates, with its title."""
    return _ESTIMATE_TITLES_HEIGHT + max(sum(_measure_panels(fit, terms)) for terms in columns_of_terms)


def _measure_panels(fit: Fit, terms: Sequence[str]) -> list[float]:
    """Return the height in inches of each term's panel of estimates, with its labels."""
    heights = []
    for term in terms:
        cells = {parameter.cell for parameter in fit.parameters if parameter.term == term}
        parameter_height = min(_PARAMETER_HEIGHT + _CELL_HEIGHT * len(cells), _MAX_PARAMETER_HEIGHT)
        heights.append(_ESTIMATE_LABELS_HEIGHT + len(fit.model.terms[term].names) * parameter_height)
    return heights


def _split_into_columns(fit: Fit) -> list[list[str]]:
    """Return the terms in one column or, if that would be long, in the two columns that are most nearly level."""
    shown = {parameter.term for parameter in shown_parameters(fit)}
    terms = [name for name in fit.model.terms if name in shown]
    if len(terms) <= _MAX_TERMS_IN_ONE_COLUMN:
        return [terms]
    panel_ends = np.cumsum(_measure_panels(fit, terms))
    distances_from_middle = np.abs(panel_ends[:-1] - panel_ends[-1] / 2)
    left_count = 1 + int(distances_from_middle.argmin())
    return [terms[:left_count], terms[left_count:]]


def _choose_bottom_panels(fit: Fit, level: float) -> list[Panel]:
    """Return the panels of the first that the fit has of these: stretches, a reflex, curves over time, a covariate."""
    if fit.stretches:
        return list_stretch_panels(fit, level, most_cells=1)
    if fit.model.reflex and fit.traces and fit.traces[0].reflex is not None:
        joints = range(1, len(fit.model.limb.axes) + 1)
        return [partial(plot_reflex, fit, joint=joint) for joint in joints]
    terms = list_elastic_terms(fit.model.plain)
    if fit.variation.waves:
        return list_curve_panels(fit, level)
    if fit.variation.typical:
        return [partial(plot_covariate, fit, term=term, level=level) for term in terms]
    return []


def _draw_bottom_row(subfigure: SubFigure, fit: Fit, panels: Sequence[Panel]) -> None:
    """Draw the panels side by side. Their legends leave out the cells, which the figure's legend names."""
    cell_labels = {wrap_label(parameter.whole_cell, CELL_LABEL_WIDTH) for parameter in fit.parameters}
    axes = subfigure.subplots(1, len(panels), squeeze=False)[0]
    for draw, ax in zip(panels, axes, strict=True):
        draw(ax)
        for line in ax.lines:
            is_only_for_legend = len(line.get_xydata()) == 0
            if is_only_for_legend and line.get_label() in cell_labels:
                line.set_label("")
        add_legend_above(ax)


def _draw_loads(subfigure: SubFigure, fit: Fit) -> None:
    """Draw the measured and the predicted load on each of the limb's axes, one under another."""
    axes = subfigure.subplots(len(fit.model.limb.axes), sharex=True, squeeze=False)[:, 0]
    for joint, ax in enumerate(axes, 1):
        plot_torque(fit, ax, joint=joint)
        ax.label_outer()
        ax.get_legend().set_visible(joint == 1)
    title = f"Held-out data: {fit.vaf:.1%} of variance accounted for"
    if fit.free_swing:
        title += "\nA free swing: the torque of the fixed parameters"
    subfigure.suptitle(title, fontsize="medium")


def _draw_estimates(
    subfigure: SubFigure,
    fit: Fit,
    columns_of_terms: Sequence[Sequence[str]],
    level: float,
    truth: Mapping[str, float] | None,
) -> dict[str, Artist]:
    """Draw a panel for each term, and return the entries for the figure's legend."""
    entries: dict[str, Artist] = {}
    columns = subfigure.subfigures(1, len(columns_of_terms), squeeze=False)[0]
    for terms, column in zip(columns_of_terms, columns, strict=True):
        axes_heights = [height - _ESTIMATE_LABELS_HEIGHT for height in _measure_panels(fit, terms)]
        axes = column.subplots(len(terms), squeeze=False, height_ratios=axes_heights)[:, 0]
        for term, ax in zip(terms, axes, strict=True):
            plot_estimates(fit, ax, term=term, level=level, truth=truth)
            entries.update(legend_entries(ax))

    title = f"{format_level(level)} intervals"
    if fit.systematic:
        title += ": total (thin), sampling (thick)"
    subfigure.suptitle(f"{title}\n{escape_label(window_text(fit), 60)}", fontsize="medium")
    return entries

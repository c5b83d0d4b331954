"""Draw how accurately planned designs recover the parameters in simulation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.mechanics.regressor import DEFAULT_TERMS
from armid.reporting.panels import label_cells
from armid.reporting.style import GREY, colour, escape_label, new_figure, prepare_axes

if TYPE_CHECKING:  # importing these would load the simulator
    from armid.planning.forecast import Forecast
    from armid.planning.validation import Validation

_BOUND_LABEL = "Cramér–Rao bound"
_NOMINAL_COVERAGE = 95  # %
_CHARACTERS_ACROSS = 60  # of the parameters' names, along one panel
_CLUSTER_WIDTH = 0.8  # of the bars at one parameter together, where the parameters are 1 apart


def _tabulate_percentages(forecast: Forecast) -> pd.DataFrame:
    """Return the error and its bound in % of scale, and the coverage and its standard error in %, by term and name.

    A parameter's cells are averaged, so that designs with different postures line up.
    """
    table = forecast.table()
    shares = table[["rmse", "bound"]].div(table["scale"], axis=0)
    shares = shares.assign(coverage=table["coverage"], coverage_se=table["coverage_se"])
    terms = [parameter.term for parameter in forecast.bound.parameters]
    base_names = [parameter.base for parameter in forecast.bound.parameters]
    return 100 * shares.groupby([terms, base_names], sort=False).mean()


def plot_forecast(validation: Validation, ax: Axes | None = None, *, coverage: bool = False) -> Axes:
    """Draw each design's error per parameter with a tick at its bound; or its coverage with the Monte Carlo error.

    Args:
        validation: What `validate` returned.
        ax: The axes to draw on. By default, new ones.
        coverage: Whether to draw the coverage, and not the relative error.

    Returns:
        The axes.
    """
    ax = prepare_axes(ax)
    tables = [_tabulate_percentages(forecast).droplevel(0) for forecast in validation.designs]
    names = list(pd.concat(tables).index.unique())
    bar_width = _CLUSTER_WIDTH / len(tables)

    for index, (forecast, table) in enumerate(zip(validation.designs, tables, strict=True)):
        clusters = np.array([names.index(name) for name in table.index])
        x = clusters + bar_width * (index + 0.5) - _CLUSTER_WIDTH / 2
        label = escape_label(forecast.name, 40)
        if coverage:
            ax.errorbar(
                x, table["coverage"], table["coverage_se"], fmt="o", markersize=4, color=colour(index), label=label
            )
        else:
            ax.bar(x, table["rmse"], bar_width, color=colour(index), label=label)
            bound_label = _BOUND_LABEL if index == 0 and table["bound"].notna().any() else ""
            ax.hlines(table["bound"], x - bar_width / 2, x + bar_width / 2, "black", label=bound_label)

    if coverage:
        ax.axhline(_NOMINAL_COVERAGE, color=GREY, linewidth=0.8, linestyle="--")
        ax.set_ylabel(f"Coverage of {_NOMINAL_COVERAGE}% intervals (%)")
        ax.set_ylim(top=min(ax.get_ylim()[1], 101))
    else:
        ax.set_ylabel("Relative RMS error (%)")
    label_cells(ax, np.arange(len(names)), names, _CHARACTERS_ACROSS)
    return ax


def plot_sweep(validation: Validation, ax: Axes | None = None, *, term: str = "stiffness") -> Axes:
    """Draw one term's mean error, and dashed its bound, against the swept value.

    Args:
        validation: What `validate` returned.
        ax: The axes to draw on. By default, new ones.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".

    Returns:
        The axes.
    """
    ax = prepare_axes(ax)
    forecasts_by_series: dict[str, list[Forecast]] = {}
    for forecast in validation.designs:
        forecasts_by_series.setdefault(forecast.series, []).append(forecast)

    for index, (series, forecasts) in enumerate(forecasts_by_series.items()):
        x = _list_swept_values(forecasts)
        means = pd.DataFrame([_average_over_term(forecast, term) for forecast in forecasts])
        ax.plot(x, means["rmse"], "o-", color=colour(index), label=escape_label(series, 40))
        bound_label = _BOUND_LABEL if index == 0 else None
        ax.plot(x, means["bound"], "--", color=colour(index), linewidth=1, label=bound_label)

    ax.set(xlabel=escape_label(str(validation.swept_key)), ylabel=f"Relative RMS error in {term} (%)")
    # On a linear axis, an error of over 100% would flatten the small ones, which are those of interest.
    if 0 < ax.dataLim.ymin < 100 < ax.dataLim.ymax:
        ax.set_yscale("log")
    else:
        ax.set_ylim(bottom=0)
    return ax


def _list_swept_values(forecasts: Sequence[Forecast]) -> list:
    """Return the swept values as numbers if they all are numbers, and otherwise as labels."""
    values = [forecast.swept for forecast in forecasts]
    if all(isinstance(value, int | float) for value in values):
        return values
    return [escape_label(str(value), 14) for value in values]


def _average_over_term(forecast: Forecast, term: str) -> pd.Series:
    """Return the mean percentages of this term's parameters, which are NaN if the design lacks the term."""
    means_by_term = _tabulate_percentages(forecast).groupby(level=0).mean()
    return means_by_term.reindex([term]).iloc[0]


def validation_figure(validation: Validation) -> Figure:
    """Return a figure of the error against the swept value if there is one, or else of error and coverage by parameter.

    Args:
        validation: What `validate` returned.

    Returns:
        A matplotlib figure.
    """
    if validation.swept_key:
        figure = new_figure(11, 4)
        for ax, term in zip(figure.subplots(1, len(DEFAULT_TERMS)), DEFAULT_TERMS, strict=True):
            plot_sweep(validation, ax, term=term)
    else:
        figure = new_figure(9, 6.5)
        top, bottom = figure.subplots(2, sharex=True)
        plot_forecast(validation, top)
        plot_forecast(validation, bottom, coverage=True)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    return figure

"""Draw the response to a perturbation: each muscle's EMG above the motion."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.measures.responses import PerturbationResponse, Responses
from armid.reporting.panels import add_legend_below, legend_entries
from armid.reporting.style import GREY, colour, escape_label, new_figure, prepare_axes, wrap_label

_SHOWN = (-0.05, 0.3)  # s from the perturbation, or further if an epoch is
_SMOOTHING = 0.005  # s, of a moving average that only the figure has
_PANEL_WIDTH, _PANEL_HEIGHT = 4.6, 1.9  # inches
_LEAST_WIDTH = 7.5


def responses_figure(result: Responses) -> Figure:
    """Return a figure with a column for each cell, a row for each muscle, and the excursion at the bottom."""
    cells = list(dict.fromkeys(group.cell for group in result.groups))
    perturbations = list(dict.fromkeys(group.perturbation for group in result.groups))
    rows = len(result.muscles) + 1
    figure = new_figure(max(_PANEL_WIDTH * len(cells), _LEAST_WIDTH), _PANEL_HEIGHT * rows + 0.6)
    axes = figure.subplots(rows, len(cells), sharex=True, sharey="row", squeeze=False)
    edges = np.ravel(list(result.epochs.values()))
    shown = (min(_SHOWN[0], edges.min()), max(_SHOWN[1], edges.max()))

    entries: dict[str, Artist] = {}
    for cell, column in zip(cells, axes.T, strict=True):
        for group in result.groups:
            if group.cell == cell:
                _draw_group(column, result.muscles, group, colour(perturbations.index(group.perturbation)), shown)
        for ax in column:
            _shade_epochs(prepare_axes(ax), result, with_names=ax is column[0])
        column[0].set_title(wrap_label(cell, 40), pad=14)
        column[-1].set(xlabel=f"Time from {escape_label(result.align)} (ms)", xlim=1000 * np.array(shown))
        entries |= legend_entries(column[-1])

    for ax, muscle in zip(axes[:-1, 0], result.muscles, strict=True):
        ax.set_ylabel(f"{escape_label(muscle, 20)}\n(× baseline)")
        ax.set_ylim(bottom=0)
    axes[-1, 0].set_ylabel(
        "Hand's excursion\n(mm)" if result.groups[0].excursions.unit == "m" else "Excursion\n(degrees)"
    )
    figure.suptitle("Mean rectified EMG, with a dot at each onset, and the motion", fontsize="medium")
    add_legend_below(figure, entries)
    return figure


def _draw_group(
    column: Sequence[Axes],
    muscles: Sequence[str],
    group: PerturbationResponse,
    line_colour: str,
    shown: tuple[float, float],
) -> None:
    for muscle, response in group.muscles.items():
        ax = column[muscles.index(muscle)]
        width = round(_SMOOTHING / (response.time[1] - response.time[0])) // 2 * 2 + 1
        smooth = np.convolve(np.pad(response.activity, width // 2, "edge"), np.ones(width) / width, "valid")
        is_shown = (response.time >= shown[0]) & (response.time <= shown[1])
        ax.plot(1000 * response.time[is_shown], smooth[is_shown], color=line_colour, linewidth=0.9)
        ax.plot(
            1000 * response.latency.estimate, 1, "o", color=line_colour, markersize=5, markeredgecolor="white", zorder=3
        )
    excursions = group.excursions
    factor = 1000 if excursions.unit == "m" else np.degrees(1)
    is_shown = (excursions.time >= shown[0]) & (excursions.time <= shown[1])
    mean = factor * excursions.distance.mean(axis=0)
    column[-1].plot(
        1000 * excursions.time[is_shown], mean[is_shown], color=line_colour, label=wrap_label(group.perturbation)
    )


def _shade_epochs(ax: Axes, result: Responses, with_names: bool) -> None:
    ax.axvline(0, color=GREY, linewidth=0.6)
    for index, (name, (start, end)) in enumerate(result.epochs.items()):
        ax.axvspan(1000 * start, 1000 * end, color="0.9" if index % 2 else "0.95", zorder=0)
        if with_names:
            middle = 500 * (start + end)
            ax.text(
                middle, 1.02, escape_label(name, 12), transform=ax.get_xaxis_transform(), ha="center", fontsize="small"
            )

"""Draw the swings of a pendulum test, with the points that were measured on them."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.measures.pendulum import Pendulum
from armid.reporting.panels import add_legend_below, legend_entries
from armid.reporting.style import GREY, colour, escape_label, new_figure, prepare_axes
from armid.signals.swings import Swing

_MOST_SWINGS = 24
_COLUMNS = 3
_PANEL_WIDTH, _PANEL_HEIGHT = 3.8, 2.5  # inches
_LEAST_WIDTH = 6.5


def pendulum_figure(result: Pendulum) -> Figure:
    """Return a figure with a panel for each of the first swings."""
    swings = result.swings[:_MOST_SWINGS]
    columns = min(len(swings), _COLUMNS)
    rows = math.ceil(len(swings) / columns)
    figure = new_figure(max(_PANEL_WIDTH * columns, _LEAST_WIDTH), _PANEL_HEIGHT * rows + 0.5)
    entries: dict[str, Artist] = {}
    for index, swing in enumerate(swings):
        ax = prepare_axes(figure.add_subplot(rows, columns, index + 1, sharey=figure.axes[0] if index else None))
        _draw_swing(ax, swing)
        entries |= legend_entries(ax)
    if len(swings) < len(result.swings):
        figure.suptitle(f"The first {len(swings)} of {len(result.swings)} swings", fontsize="medium")
    add_legend_below(figure, entries)
    return figure


def _draw_swing(ax: Axes, swing: Swing) -> None:
    time, angle = swing.time, np.degrees(swing.angle)
    ax.plot(time, angle, color=colour(0), linewidth=1.1)
    ax.axhline(np.degrees(swing.start), color=GREY, linewidth=0.7, linestyle=":", label="start")
    ax.axhline(np.degrees(swing.rest), color=GREY, linewidth=0.7, linestyle="--", label="resting angle")
    ax.plot(time[swing.first_turn], angle[swing.first_turn], "v", color=colour(1), label="end of the first swing")
    ax.plot(time[swing.oscillations], angle[swing.oscillations], "o", color="black", markersize=3, label="oscillation")
    measures = swing.measures()
    caption = f"first swing {measures['first_swing_deg']:.0f}°, relaxation index {measures['relaxation_index']:.2f}"
    ax.set_title(f"Trial {escape_label(swing.name, 32)}\n{caption}", fontsize="medium")
    ax.set(xlabel="Time from the release (s)", ylabel="Angle (degrees)")

"""Figures of one fit."""

from collections.abc import Mapping

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.estimation.result import Fit
from armid.estimation.summary import method_text, window_text
from armid.mechanics.terms import TERMS
from armid.reporting.style import GREY, JOINTS, colour, literal, new_figure, tidy, unit_label

_SECONDS_SHOWN = 6.0


def plot_torque(fit: Fit, ax: Axes | None = None, *, joint: int = 1) -> Axes:
    """Measured torque at `joint` (1 shoulder, 2 elbow) and its held-out prediction, for the first trials end to end."""
    ax, start = tidy(ax), 0.0
    for number, trace in enumerate(fit.traces):
        time = start + trace.time - trace.time[0]
        if number and time[-1] > _SECONDS_SHOWN:
            break
        shown = time <= _SECONDS_SHOWN
        if number:
            ax.axvline(start, color="0.9", linewidth=0.8, zorder=0)
        for label, torque, ink, width in (
            ("measured", trace.measured, "0.65", 2.4),
            ("predicted", trace.predicted, colour(0), 1.0),
        ):
            ax.plot(time[shown], torque[shown, joint - 1], label=None if number else label, color=ink, linewidth=width)
        start = time[-1]
    ax.set(xlabel="Time (s), first trials end to end", ylabel=f"{JOINTS[joint - 1]} torque (N m)")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def plot_estimates(
    fit: Fit,
    ax: Axes | None = None,
    *,
    term: str = "stiffness",
    level: float = 0.95,
    truth: Mapping[str, float] | None = None,
) -> Axes:
    """One term's estimates with their intervals, a colour per cell, and the truth where it is known."""
    ax, table, bases = tidy(ax), fit.table(level), TERMS[term].names
    cells = list(dict.fromkeys(parameter.cell for parameter in fit.parameters if parameter.term == term))
    for index, cell in enumerate(cells):
        members = [p for p in fit.parameters if (p.term, p.cell) == (term, cell)]
        rows = table.loc[[p.name for p in members]]
        heights = np.arange(len(bases)) + 0.7 * ((index + 0.5) / len(cells) - 0.5)
        ax.hlines(heights, rows["low"], rows["high"], color=colour(index), linewidth=1.8)
        ax.plot(rows["estimate"], heights, "o", color=colour(index), markersize=4, label=literal(cell) or None)
        if truth:
            known = [truth.get(p.name, truth.get(p.base, np.nan)) for p in members]
            ax.plot(known, heights, "|", color="black", markersize=13, label=None if index else "truth")
    ax.axvline(0, color=GREY, linewidth=0.6)
    ax.set_yticks(range(len(bases)), bases)
    ax.set(ylim=(len(bases) - 0.5, -0.5), xlabel=f"{term.capitalize()} ({unit_label(TERMS[term].unit)})")
    return ax


def fit_figure(fit: Fit, *, level: float = 0.95, truth: Mapping[str, float] | None = None) -> Figure:
    """Measured against predicted torque, beside the estimates and their intervals."""
    terms = list(dict.fromkeys(parameter.term for parameter in fit.parameters))
    figure = new_figure(11, max(6, 1.5 * len(terms), 3 + 0.6 * len(fit.cells)))
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(3, 2))[0]
    shoulder, elbow = left.subplots(2, sharex=True)
    plot_torque(fit, shoulder, joint=1).set_xlabel("")
    plot_torque(fit, elbow, joint=2).legend().remove()
    left.suptitle(f"Torque on held-out data: {fit.vaf:.1%} of variance accounted for", fontsize="medium")
    heights = [len(TERMS[term].names) + 1 for term in terms]
    entries: dict[str, Artist] = {}
    for term, ax in zip(terms, right.subplots(len(terms), squeeze=False, height_ratios=heights)[:, 0], strict=True):
        handles, labels = plot_estimates(fit, ax, term=term, level=level, truth=truth).get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    right.suptitle(f"Estimates with {100 * level:.4g}% intervals\n{literal(window_text(fit), 60)}", fontsize="medium")
    if entries:
        figure.legend(
            list(entries.values()), list(entries), loc="outside lower center", ncols=min(len(entries), 4), frameon=False
        )
    codes = ", ".join(dict.fromkeys(notice.code for notice in fit.warnings))
    figure.suptitle(f"Method {method_text(fit)}" + (f"\nWarnings: {codes}" if codes else ""), wrap=True)
    return figure

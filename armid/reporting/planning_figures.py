"""Draw what is planned: the sequence that the robot plays, and the power of a study."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from armid.columns import UNPERTURBED
from armid.planning.power import Power
from armid.planning.power_text import PILOT_LEVEL
from armid.planning.sequences import CommandSequence
from armid.reporting.panels import FULL_WIDTH, add_legend_above, add_legend_below, legend_entries
from armid.reporting.style import GREY, colour, escape_label, new_figure, prepare_axes


def sequence_figure(sequence: CommandSequence) -> Figure:
    """Return a figure of each command against time, above the trigger, whose catch trials are marked."""
    samples, trials = sequence.samples, sequence.trials()
    channels = samples.filter(like="command")
    figure = new_figure(FULL_WIDTH, 1.5 * (channels.shape[1] + 1))
    *command_axes, trigger_ax = figure.subplots(channels.shape[1] + 1, sharex=True)
    for index, (ax, name) in enumerate(zip(command_axes, channels, strict=True)):
        prepare_axes(ax).plot(samples["time"], channels[name], color=colour(index), linewidth=0.8)
        ax.set_ylabel(f"{name} ({sequence.unit})")
    prepare_axes(trigger_ax).plot(samples["time"], samples["trigger"], color=GREY, linewidth=0.8)
    catch_trials = trials[trials["perturbation"] == UNPERTURBED]
    if len(catch_trials):
        trigger_ax.plot(
            catch_trials["onset"], catch_trials["trigger"], "o", color="black", markersize=4, label="catch trial"
        )
    for change in samples["time"][samples["posture"] != samples["posture"].shift()][1:]:
        trigger_ax.axvline(change, color="black", linestyle="--", linewidth=0.8, label="new posture")
    trigger_ax.yaxis.set_major_locator(MaxNLocator(nbins=4, integer=True))
    trigger_ax.set(xlabel="Time (s)", ylabel="trigger")
    add_legend_above(trigger_ax)
    return figure


def power_figure(result: Power) -> Figure:
    """Return a figure of power against subjects. With a pilot, bands show what its uncertain spread allows."""
    figure = new_figure(6.5, 4)
    ax = prepare_axes(figure.add_subplot())
    needed = [test.subjects(result.target) for test in result.tests]
    subjects = np.unique(np.linspace(2, max(2 * max(needed), 10), 200).round())
    for index, (test, enough) in enumerate(zip(result.tests, needed, strict=True)):
        label = escape_label(f"{test.outcome} by {test.change}: {enough} subjects", 48)
        ax.plot(subjects, 100 * test.power(subjects), color=colour(index), label=label)
        ax.plot(enough, 100 * test.power(enough), "o", color=colour(index))
        best, worst = (100 * test.power(subjects, sd) for sd in test.sd_interval(PILOT_LEVEL))
        ax.fill_between(subjects, worst, best, color=colour(index), alpha=0.12, linewidth=0)
    ax.axhline(100 * result.target, color=GREY, linewidth=0.6)
    ax.xaxis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="Subjects" if result.tests[0].within else "Subjects in each group", ylabel="Power (%)", ylim=(0, 100))
    ax.set_xlim(0, subjects[-1])
    if result.tests[0].pilot_dof is not None:
        ax.set_title(
            f"Bands are for the {PILOT_LEVEL:.0%} interval of the pilot's standard deviation", fontsize="medium"
        )
    add_legend_below(figure, legend_entries(ax))
    return figure

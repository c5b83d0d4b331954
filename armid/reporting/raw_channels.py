"""Draw the raw channels of a file, as they were recorded."""

import math

import numpy as np
from matplotlib.figure import Figure

from armid.recordings.inspection import Inspection
from armid.reporting.style import colour, escape_label, new_figure, prepare_axes

# More than these could not be told apart in one figure.
_MAX_CHANNELS = 36
_MAX_TRIALS = 24
_MAX_CHANNELS_IN_TWO_COLUMNS = 8


def traces_figure(inspection: Inspection) -> Figure:
    """Return a figure with a panel for each channel of interest, in which the trials are laid over each other."""
    channels = _choose_channels(inspection)
    max_columns = 2 if len(channels) <= _MAX_CHANNELS_IN_TWO_COLUMNS else 4
    columns = min(len(channels), max_columns)
    rows = math.ceil(len(channels) / columns)
    figure = new_figure(max(3.4 * columns, 9), 0.8 + 1.7 * rows)
    rate = inspection.rates[0] if len(inspection.rates) == 1 else None

    for index, channel in enumerate(channels):
        ax = prepare_axes(figure.add_subplot(rows, columns, index + 1))
        for trial_index, values in enumerate(inspection.channels[channel][:_MAX_TRIALS]):
            x = np.arange(len(values)) / (rate or 1)
            ax.plot(x, values, color=colour(trial_index), linewidth=0.7)
        ax.set_ylabel(_label_channel(channel, inspection.units[channel]))
        is_last_in_column = index >= len(channels) - columns
        if is_last_in_column:
            ax.set_xlabel("Time (s)" if rate else "Sample")

    trial_count = len(inspection.channels[channels[0]])
    figure.suptitle(f"{inspection.format}: {min(trial_count, _MAX_TRIALS)} of {trial_count} trials, as recorded")
    return figure


def _choose_channels(inspection: Inspection) -> list[str]:
    """Return the channels that a fit would use or, where those are not known, all that vary; or else the first."""
    channels = [name for role, name in inspection.roles.items() if role != "time" and name in inspection.channels]
    if len(channels) < 2:  # a fit needs at least a motion and a load
        channels = [name for name, trials in inspection.channels.items() if np.nan_to_num(np.diff(trials[0])).any()]
    return channels[:_MAX_CHANNELS] or list(inspection.channels)[:1]


def _label_channel(name: str, unit: str | None) -> str:
    if unit and unit not in name:
        name += f" ({unit})"
    return escape_label(name, 22)

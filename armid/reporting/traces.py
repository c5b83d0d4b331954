"""The raw channels of a file."""

import numpy as np
from matplotlib.figure import Figure

from armid.recordings.inspection import Inspection
from armid.reporting.style import colour, literal, new_figure, tidy

_MOST_CHANNELS, _MOST_TRIALS = 36, 24


def traces_figure(found: Inspection) -> Figure:
    """The channels that a fit would use or, where those are not known, all that vary; trials laid over each other."""
    names = [name for role, name in found.roles.items() if role != "time" and name in found.channels]
    if len(names) < 2:
        names = [name for name, trials in found.channels.items() if np.nan_to_num(np.diff(trials[0])).any()]
    names = names[:_MOST_CHANNELS] or list(found.channels)[:1]
    columns = min(len(names), 2 if len(names) <= 8 else 4)
    rows = -(-len(names) // columns)
    figure = new_figure(max(3.4 * columns, 9), 0.8 + 1.7 * rows)
    rate = found.rates[0] if len(found.rates) == 1 else None
    for index, name in enumerate(names):
        ax = tidy(figure.add_subplot(rows, columns, index + 1))
        for number, values in enumerate(found.channels[name][:_MOST_TRIALS]):
            ax.plot(np.arange(len(values)) / (rate or 1), values, color=colour(number), linewidth=0.7)
        ax.set_ylabel(
            literal(
                name + (f" ({found.units[name]})" if found.units[name] and found.units[name] not in name else ""), 22
            )
        )
        if index >= len(names) - columns:
            ax.set_xlabel("Time (s)" if rate else "Sample")
    count = len(found.channels[names[0]])
    figure.suptitle(f"{found.format}: {min(count, _MOST_TRIALS)} of {count} trials, as recorded")
    return figure

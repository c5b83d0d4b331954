"""Draw every trial of a recording at a glance, each in a small tile.

All tiles are drawn on one pair of axes. The tile in row r and column c has its top left corner at (c, −r), and a side
of nearly 1. Under its label it has a strip for the trial's load, and under that a strip for its motion.
"""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from armid.arrays import Array
from armid.model.settings import LIMBS
from armid.recordings.recording import Recording
from armid.reporting.panels import add_legend_above, draw_panels
from armid.reporting.style import colour, escape_label, prepare_axes
from armid.signals.trial import Trial

_MAX_TILES = 240  # of which at most half go to excluded trials
_MAX_COLUMNS = 8
_MAX_POINTS = 400  # of a line in a tile

# In the units of the axes, where the tiles are 1 apart.
_TILE_WIDTH = 0.94
_TILE_HEIGHT = 0.96
_LABEL_HEIGHT = 0.15
_STRIPS_HEIGHT = 0.8  # of all of a tile's strips together
_STRIP_FILL = 0.95  # the share of its strip that the largest signal fills

_LOAD_SIGNALS = ("force", "torque")  # in the order of preference
_MOTION_SIGNALS = ("position", "angle")
_UNITS = {"force": "N", "torque": "N m", "position": "m", "angle": "rad"}
_Z_SIGNALS = {"force": "fz", "position": "z"}  # a trial keeps the z component of these apart from x and y


def plot_trials(recording: Recording, ax: Axes | None = None) -> Axes:
    """Draw each trial's force or torque above its motion, each on one scale. Excluded trials come last, shaded and marked.

    Args:
        recording: A `Recording`.
        ax: The axes to draw on. By default, new ones.

    Returns:
        The axes.
    """
    ax = prepare_axes(ax)
    rows, columns = _count_rows_and_columns(recording)
    excluded = recording.excluded[: _MAX_TILES // 2]
    used = recording.trials[: _MAX_TILES - len(excluded)]
    trials = [*used, *excluded]
    corners = [(index % columns, -(index // columns)) for index in range(len(trials))]
    for index, (trial, (left, top)) in enumerate(zip(trials, corners, strict=True)):
        _draw_tile(ax, trial, left, top, is_excluded=index >= len(used))

    signals = _choose_signals(recording.trials[0])
    half_strip = _STRIPS_HEIGHT / len(signals) / 2
    channel_colours: dict[str, str] = {}
    scale_labels = []
    for strip, signal in enumerate(signals):
        deviations = [_subtract_median(recording, trial, signal) for trial in trials]
        # Excluded trials may be wild, so they do not set the scale, and are clipped to it.
        full_scale = max(np.nan_to_num(np.abs(values)).max(initial=0) for values in deviations[: len(used)]) or 1.0
        scale_labels.append(f"{signal} (±{full_scale:.3g} {_UNITS[signal]})")
        for values, (left, top) in zip(deviations, corners, strict=True):
            middle = top - _LABEL_HEIGHT - half_strip * (2 * strip + 1)
            heights = middle + half_strip * _STRIP_FILL * np.clip(values / full_scale, -1, 1)
            _draw_channels(ax, left, heights, _name_channels(signal, values.shape[1]), channel_colours)

    caption = f"Each whole trial's {' above its '.join(scale_labels)}, about the median"
    omitted_count = len(recording.trials) + len(recording.excluded) - len(trials)
    if omitted_count:
        caption += f"; {omitted_count} more not shown"
    ax.set(xticks=[], yticks=[], xlim=(0, columns), ylim=(-rows, 0), xlabel=caption)
    ax.spines[:].set_visible(False)
    add_legend_above(ax, columns=5)
    return ax


def recording_figure(recording: Recording) -> Figure:
    """Return the contact sheet as a figure that is tall enough for its rows."""
    rows, _ = _count_rows_and_columns(recording)
    return draw_panels([lambda ax: plot_trials(recording, ax)], row_height=0.9 + 1.05 * rows)


def _count_rows_and_columns(recording: Recording) -> tuple[int, int]:
    tile_count = min(len(recording.trials) + len(recording.excluded), _MAX_TILES)
    return math.ceil(tile_count / _MAX_COLUMNS), min(tile_count, _MAX_COLUMNS)


def _draw_tile(ax: Axes, trial: Trial, left: float, top: float, *, is_excluded: bool) -> None:
    """Draw a trial's background and its label."""
    if is_excluded:
        shade = "0.85"
        label = f"{trial.name} excluded"
    else:
        shade = "0.975"
        perturbation = trial.labels.get("perturbation")
        label = f"{trial.name}: {perturbation}" if perturbation else trial.name
    ax.fill_between([left, left + _TILE_WIDTH], top - _TILE_HEIGHT, top, color=shade, linewidth=0)
    weight = "bold" if is_excluded else None
    ax.text(left + 0.02, top - 0.03, escape_label(label, 18), fontsize=7, va="top", fontweight=weight)


def _choose_signals(trial: Trial) -> list[str]:
    """Return the name of the trial's load and then that of its motion, as far as it has them."""
    chosen = []
    for candidates in (_LOAD_SIGNALS, _MOTION_SIGNALS):
        present = [name for name in candidates if name in trial.signals]
        if present:
            chosen.append(present[0])
    return chosen


def _subtract_median(recording: Recording, trial: Trial, signal: str) -> Array:
    """Return the signal (samples, channels) less each channel's median. It is empty if the trial lacks the signal."""
    values = trial.signals.get(signal)
    if values is None or not len(values):
        return np.zeros((0, 0))
    z_signal = _Z_SIGNALS.get(signal, "")
    if "z" in recording.setup.model.axes and z_signal in trial.signals:
        values = np.hstack([values, trial.signals[z_signal]])
    finite = np.ma.masked_invalid(values)
    return (finite - np.ma.median(finite, axis=0)).filled(np.nan)


def _name_channels(signal: str, count: int) -> Sequence[str]:
    """Name the channels by the axes of a limb that has so many: the hand's for a force or a position, else joints."""
    is_at_hand = signal in _Z_SIGNALS
    for limb in LIMBS.values():
        if len(limb.axes) == count and (limb.hand is limb) == is_at_hand:
            return limb.axes
    return [f"{signal} {number}" for number in range(1, count + 1)]


def _draw_channels(ax: Axes, left: float, heights: Array, names: Sequence[str], colours: dict[str, str]) -> None:
    """Draw each column of `heights` across one tile. A name that is new is added to `colours` and to the legend."""
    for name, channel in zip(names, heights.T, strict=True):
        label = None
        if name not in colours:
            colours[name] = colour(len(colours))
            label = name
        points = _decimate_keeping_peaks(channel)
        across = np.linspace(left, left + _TILE_WIDTH, len(points))
        ax.plot(across, points, color=colours[name], linewidth=0.6, label=label)


def _decimate_keeping_peaks(values: Array) -> Array:
    """Return few enough points to draw: the least and the greatest of each run of samples, so that no spike is lost."""
    if len(values) <= _MAX_POINTS:
        return values
    run_starts = np.linspace(0, len(values), _MAX_POINTS // 2, endpoint=False).astype(int)
    minima = np.minimum.reduceat(values, run_starts)
    maxima = np.maximum.reduceat(values, run_starts)
    return np.column_stack([minima, maxima]).ravel()

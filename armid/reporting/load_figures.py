"""Draw the measured torque or force against the model's prediction of it."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from armid.analyses.fitted import Fit
from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.reporting.estimate_figures import cell_colour
from armid.reporting.panels import add_legend_above
from armid.reporting.style import colour, escape_label, label_time_axis, prepare_axes
from armid.results.opening import window_text
from armid.results.traces import Trace
from armid.tables import natural_order

# More than these could not be told apart in one panel.
_MAX_DURATION = 6.0  # s of trials end to end
_MAX_PERTURBATIONS = 16
_MAX_RESIDUAL_TRIALS = 100

_MIN_TRIALS_FOR_RMS = 4
_TIME_DECIMALS = 9  # times in s that agree to so many decimals are the same instant
_PERTURBATION_WIDTH = 0.95  # on an axis where the perturbations are 1 apart
_CHARACTERS_ACROSS = 70  # that fit under a panel, for the names of all its perturbations
_MIN_NAME_LENGTH = 5  # characters


def plot_torque(fit: Fit, ax: Axes | None = None, *, joint: int = 1) -> Axes:
    """Draw the measured torque at `joint` (1 shoulder, 2 elbow) and its held-out prediction, the first trials end to end.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, or the hand's axis, counted from 1.

    Returns:
        The axes.
    """
    _check_traces(fit, joint)
    axis = joint - 1
    label = fit.model.limb.load_label(axis)
    return plot_end_to_end(ax, traces=fit.traces, axis=axis, label=label, prediction_colour=cell_colour(fit, ""))


def plot_end_to_end(ax: Axes | None, *, traces: Sequence[Trace], axis: int, label: str, prediction_colour: str) -> Axes:
    """Draw the load on one axis, counted from 0, for as many whole trials as have room, or the start of the first."""
    ax = prepare_axes(ax)
    start = 0.0
    for index, trace in enumerate(traces):
        time = start + trace.time - trace.time[0]
        if index > 0 and time[-1] > _MAX_DURATION:
            break
        shown = time <= _MAX_DURATION
        measured = trace.measured[shown, axis]
        predicted = trace.predicted[shown, axis]
        _draw_comparison(ax, time[shown], measured, predicted, prediction_colour, is_first=index == 0)
        start = time[-1]
    ax.set(xlabel="Time (s), first trials end to end", ylabel=label)
    add_legend_above(ax)
    return ax


def plot_directions(fit: Fit, ax: Axes | None = None, *, joint: int = 1, cell: str | None = None) -> Axes:
    """Draw measured and predicted torque, averaged over the repeats of each perturbation, side by side for one cell.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, or the hand's axis, counted from 1.
        cell: The condition or posture, as in a parameter's name. By default the first.

    Returns:
        The axes.
    """
    _check_traces(fit, joint)
    ax = prepare_axes(ax)
    axis = joint - 1
    if cell is None:
        cell = fit.traces[0].cell
    repeats_by_perturbation: dict[str, list[Trace]] = {}
    for trace in fit.traces:
        if trace.cell == cell:
            repeats_by_perturbation.setdefault(trace.perturbation or trace.trial, []).append(trace)
    perturbations = sorted(repeats_by_perturbation, key=natural_order)[:_MAX_PERTURBATIONS]

    start, end = fit.window
    tick_labels = []
    for index, perturbation in enumerate(perturbations):
        repeats = repeats_by_perturbation[perturbation]
        time, measured = _average_by_time(repeats, [trace.measured[:, axis] for trace in repeats])
        _, predicted = _average_by_time(repeats, [trace.predicted[:, axis] for trace in repeats])
        x = index + _PERTURBATION_WIDTH * (time - start) / (end - start)
        _draw_comparison(ax, x, measured, predicted, cell_colour(fit, ""), is_first=index == 0)
        name_length = max(_CHARACTERS_ACROSS // len(perturbations), _MIN_NAME_LENGTH)
        tick_labels.append(escape_label(perturbation, name_length))

    ax.set_xticks(np.arange(len(perturbations)) + 0.5, tick_labels)
    ax.set_xlabel(f"Perturbation; each spans {escape_label(window_text(fit), 60)}")
    ax.set_ylabel(fit.model.limb.load_label(axis))
    add_legend_above(ax)
    return ax


def plot_residuals(fit: Fit, ax: Axes | None = None, *, joint: int = 1) -> Axes:
    """Draw measured less predicted torque in each trial, and its root mean square. A bump in time is a misfit.

    Args:
        fit: A `Fit`.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, or the hand's axis, counted from 1.

    Returns:
        The axes.
    """
    _check_traces(fit, joint)
    ax = prepare_axes(ax)
    axis = joint - 1
    residuals = [trace.measured[:, axis] - trace.predicted[:, axis] for trace in fit.traces]
    for index, trace in enumerate(fit.traces[:_MAX_RESIDUAL_TRIALS]):
        ax.plot(trace.time, residuals[index], color="0.75", linewidth=0.5, label="trials" if index == 0 else None)
    if len(fit.traces) >= _MIN_TRIALS_FOR_RMS:
        time, mean_square = _average_by_time(fit.traces, [residual**2 for residual in residuals])
        ax.plot(time, np.sqrt(mean_square), color=colour(1), label="root mean square")
    ax.axhline(0, color="black", linewidth=0.6)
    label_time_axis(ax, fit.options.align)
    ax.set_ylabel(f"{fit.model.limb.load_label(axis)}\nresidual")
    add_legend_above(ax)
    return ax


def _check_traces(fit: Fit, joint: int) -> None:
    """Raise unless the fit has this joint, and has kept the traces of its trials."""
    axes = fit.model.limb.axes
    if not 1 <= joint <= len(axes):
        joints = [f"{number} ({name})" for number, name in enumerate(axes, 1)]
        raise ArmidError(f"joint is {joint}, but this fit has {listing(joints)}.")
    if not fit.traces:
        raise ArmidError("this fit holds no traces to draw. Save it with --save, not --json.")


def _average_by_time(traces: Sequence[Trace], values: Sequence[Array]) -> tuple[Array, Array]:
    """Return every time that any trace has, and the mean of `values` at each. `values[i]` is at `traces[i].time`."""
    all_times = np.concatenate([trace.time for trace in traces]).round(_TIME_DECIMALS)
    times, time_indices = np.unique(all_times, return_inverse=True)
    sums = np.bincount(time_indices, weights=np.concatenate(values))
    return times, sums / np.bincount(time_indices)


def _draw_comparison(
    ax: Axes, x: Array, measured: Array, predicted: Array, prediction_colour: str, *, is_first: bool
) -> None:
    """Draw one stretch of load under its prediction. The first is named in the legend; a later one gets a divider."""
    ax.plot(x, measured, color="0.65", linewidth=2.4, label="measured" if is_first else None)
    ax.plot(x, predicted, color=prediction_colour, linewidth=1.0, label="predicted" if is_first else None)
    if not is_first:
        ax.axvline(x[0], color="0.9", linewidth=0.8, zorder=0)

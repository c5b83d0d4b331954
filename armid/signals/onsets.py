"""Finds when a perturbation starts: the one onset of a trial, or each of many in a long recording."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.signals.commands import channel_weights
from armid.signals.smoothing import smoothed
from armid.signals.trial import Trial

_CUTOFF_HZ = 30.0  # of the smoother that separates a push from the noise
_MAX_CUTOFF_SHARE = 0.2  # of the sampling rate, so that slow recordings are smoothed too
_MAD_PER_SD = 0.6745  # the median absolute deviation of Gaussian noise, in standard deviations
_MIN_PEAK_OVER_NOISE = 5  # a lower peak may be noise

# The onset of one trial.
_MIN_TRIAL_SAMPLES = 8
_BASELINE_SECONDS = 0.02  # the start of the trial, which gives the resting level
_LOW_LEVEL = 0.1  # of the peak: the rise is measured from here ...
_HIGH_LEVEL = 0.25  # ... to here
_NEGLIGIBLE_NOISE = 0.025  # of the range. Smoothing makes a sharp edge look early, so it is done only above this.

# The onsets in a long recording.
_MIN_RECORDING_SAMPLES = 50
_RISE_SECONDS = 0.05  # changes are taken over this time, so that neither a drift nor a steady load counts
_QUIET_SECONDS = 0.1  # without change, before a push counts as a new one
_LARGEST_QUANTILE = 0.998  # stands for the largest change, without a few stray samples
_NOISE_QUANTILE = 0.2  # stands for the change while nothing pushes
_MIN_SHARE_OF_LARGEST = 0.2  # a smaller change is no push

# Whether a recording consists of separate pushes.
_MIN_PUSHES = 6
_MIN_SECONDS_APART = 0.5
_MAX_MEDIAN_CHANGE = 0.12  # of the largest change. Above this the limb is driven most of the time.
_SAME_LEVEL = 0.3  # of the largest change: two pushes that start this close start from the same level
_MAX_SHARE_FROM_NEW_LEVEL = 0.2  # of the pushes
_SAME_DURATION = 1.05  # the greatest ratio of two holds that count as equally long
_MIN_SHARE_OF_EQUAL_HOLDS = 0.4  # nearly half, since every other interval is a pause of any length

# The signals that may show the pushes, from best to worst, each with its vertical axis.
_PUSH_SIGNALS = (("command", "command3"), ("force", "fz"), ("torque",), ("position", "z"), ("angle",))


def find_onset(time: Array, values: Array) -> float | None:
    """Return when `values` (samples, channels) leave their starting level, in s, or None if they never clearly do.

    The departure |values − baseline| first rises through 10% of its peak at t₁ and through 25% at t₂. The line through
    those two points is followed back to zero: onset = t₁ − (t₂ − t₁) × 10 / (25 − 10).
    """
    if len(time) < _MIN_TRIAL_SAMPLES:
        return None
    step = (time[-1] - time[0]) / (len(time) - 1)
    smooth = smoothed(values, step, _CUTOFF_HZ)
    noise = np.median(np.abs(values - smooth), axis=0).max() / _MAD_PER_SD
    if noise > _NEGLIGIBLE_NOISE * np.ptp(smooth, axis=0).max():
        values = smooth

    baseline = np.median(values[time <= time[0] + _BASELINE_SECONDS], axis=0)
    departure = np.linalg.norm(values - baseline, axis=1)
    peak = departure.max()
    if peak <= _MIN_PEAK_OVER_NOISE * noise:
        return None

    first_high = int(np.argmax(departure >= _HIGH_LEVEL * peak))
    low_samples = np.flatnonzero(departure[:first_high] < _LOW_LEVEL * peak)
    if not low_samples.size:
        return None
    low_time = _crossing_time(time, departure, _LOW_LEVEL * peak, low_samples[-1])
    high_time = _crossing_time(time, departure, _HIGH_LEVEL * peak, first_high - 1)
    onset = low_time - (high_time - low_time) * _LOW_LEVEL / (_HIGH_LEVEL - _LOW_LEVEL)
    return float(max(onset, time[0]))


def _crossing_time(time: Array, values: Array, level: float, sample: int) -> float:
    """Return when the values rise through `level`, between this sample and the next."""
    pair = slice(sample, sample + 2)
    return float(np.interp(level, values[pair], time[pair]))


def push_signals(trials: Sequence[Trial]) -> list[Array]:
    """Return what shows the pushes best, (samples, channels) for each trial: the command, or else the load or the motion.

    The command's channels are put on one scale, so that a push along one that has a small unit is not overlooked.
    """
    for names in _PUSH_SIGNALS:
        shared = [name for name in names if all(name in trial.signals for trial in trials)]
        if names[0] not in shared:
            continue
        signals = [np.hstack([trial.signals[name] for name in shared]) for trial in trials]
        if names[0] != "command":
            return signals
        weights = channel_weights(np.vstack(signals).T)
        if weights.any():
            return [signal * weights for signal in signals]
    return [np.zeros((len(trial.time), 1)) for trial in trials]


def find_pushes(time: Array, values: Array, min_seconds_apart: float) -> Array:
    """Return the onsets in s of the pushes in a long recording, each after a quiet spell."""
    if len(time) < _MIN_RECORDING_SAMPLES:
        return np.empty(0)
    step = float(np.median(np.diff(time)))
    lag = _rise_samples(step)
    change = _change_over_rise(values, step)
    noise, largest = np.quantile(change, (_NOISE_QUANTILE, _LARGEST_QUANTILE))
    threshold = max(_MIN_SHARE_OF_LARGEST * largest, _MIN_PEAK_OVER_NOISE * noise)
    changing = np.flatnonzero(change > threshold) + lag
    follows_quiet = np.diff(changing, prepend=-len(time)) > _QUIET_SECONDS / step

    onsets: list[float] = []
    for sample in changing[follows_quiet]:
        if onsets and time[sample] - onsets[-1] <= min_seconds_apart:
            continue
        nearby = slice(max(sample - 2 * lag, 0), sample + lag)
        onsets.append(find_onset(time[nearby], values[nearby]) or float(time[sample]))
    return np.array(onsets)


def _rise_samples(step: float) -> int:
    return max(round(_RISE_SECONDS / step), 1)


def _change_over_rise(values: Array, step: float) -> Array:
    """Return how far the smoothed values move from each sample to the one a rise time later, (samples − lag,)."""
    smooth = smoothed(values, step, min(_CUTOFF_HZ, _MAX_CUTOFF_SHARE / step))
    lag = _rise_samples(step)
    return np.linalg.norm(smooth[lag:] - smooth[:-lag], axis=1)


def count_separate_pushes(trial: Trial) -> int:
    """Count the pushes of a long trial that has many brief ones, with the limb left alone between them; else return 0."""
    time = trial.time
    if len(time) < _MIN_RECORDING_SAMPLES or np.ptp(time) < _MIN_PUSHES * _MIN_SECONDS_APART:
        return 0
    (values,) = push_signals([trial])
    change = _change_over_rise(values, float(np.median(np.diff(time))))
    median_change, largest_change = np.quantile(change, (0.5, _LARGEST_QUANTILE))
    if median_change >= _MAX_MEDIAN_CHANGE * largest_change:
        return 0
    onsets = find_pushes(time, values, _MIN_SECONDS_APART)
    if len(onsets) < _MIN_PUSHES:
        return 0
    # The steps of a random sequence neither start from one rest nor are held equally long.
    if _start_from_one_level(time, values, onsets, largest_change) or _are_held_equally_long(time, values):
        return len(onsets)
    return 0


def _start_from_one_level(time: Array, values: Array, onsets: Array, largest_change: float) -> bool:
    levels = values[np.searchsorted(time, onsets - _BASELINE_SECONDS)]
    is_new_level = np.linalg.norm(np.diff(levels, axis=0), axis=1) > _SAME_LEVEL * largest_change
    return bool(is_new_level.mean() < _MAX_SHARE_FROM_NEW_LEVEL)


def _are_held_equally_long(time: Array, values: Array) -> bool:
    """Return whether many of the intervals from one edge of the signal to the next are of one length, and not brief."""
    edges = find_pushes(time, values, min_seconds_apart=0)
    holds = np.sort(np.diff(edges))
    equal_counts = np.searchsorted(holds, _SAME_DURATION * holds) - np.arange(len(holds))
    most_equal = equal_counts[holds > _MIN_SECONDS_APART].max(initial=0)
    return bool(most_equal > _MIN_SHARE_OF_EQUAL_HOLDS * len(holds))

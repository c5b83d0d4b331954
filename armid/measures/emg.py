"""One channel of EMG, rectified and counted from each trial's perturbation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError, Notice, listing, suggestion
from armid.measures.hum import remove_hum
from armid.signals.resampling import GAP_STEPS, typical_step
from armid.signals.trial import Trial

HIGH_PASS = 20.0  # Hz. Below it lie the artefacts of the electrodes' movement.
_FILTER_ORDER = 2  # in each direction
_FEWEST_SAMPLES_PER_EPOCH = 10
_LEAST_RAW_RATE = 950.0  # Hz: the usual 1 kHz, less a margin. A surface EMG has power up to about 450 Hz.
_RECTIFIED_SKEW = 0.5  # A raw EMG is symmetric about its mean, while a rectified one has a skewness of 1 or more.
_CLIPPED_SHARE = 0.005  # of the samples lie exactly at the channel's extremes
_FEWEST_LEVELS = 3  # A channel with fewer different values before the perturbation shows nothing there.

# In s from the perturbation.
_BASELINE = (-0.2, -0.01)
_SHORTEST_BASELINE = 0.03
_LATEST = 0.5


@dataclass(frozen=True, eq=False)
class Channel:
    """A muscle's rectified EMG in each trial, in the file's unit.

    Attributes:
        time: (samples,) in s from the perturbation, at the EMG's own rate. Every usable trial covers it.
        activity: (trials, samples), NaN throughout a trial in which the channel is not usable.
    """

    muscle: str
    time: Array
    activity: Array

    @property
    def step(self) -> float:
        return float(self.time[1] - self.time[0])

    def mean_in(self, span: Pair) -> Array:
        """Return each trial's mean from the start of a span in s until its end."""
        start, end = np.subtract(span, self.step / 1000)  # so that a sample on an edge falls on its later side
        return self.activity[:, (self.time >= start) & (self.time < end)].mean(axis=1)

    @property
    def baseline(self) -> Array:
        return self.mean_in(_BASELINE)


def read_channel(
    trials: Sequence[Trial], instants: Array, muscle: str, epochs: Mapping[str, Pair], notices: list[Notice]
) -> Channel:
    """High-pass and rectify a column of each trial, and align the trials at their `instants` in s."""
    source = trials[0].source or "the recording"
    series = _find_series(trials, muscle)
    all_values = np.concatenate([values for _, values in series])
    lengths = [len(time) for time, _ in series]
    if max(lengths) < 2 or not np.ptp(all_values):
        raise ArmidError(f"{source}: the EMG '{muscle}' is flat. Check its electrodes and its column, or leave it out.")
    step = typical_step(series[int(np.argmax(lengths))][0])
    _check_rate(step, epochs, f"{source}: the EMG '{muscle}'")
    is_rectified = _is_rectified(all_values)
    notices += _doubts(all_values, step, is_rectified, f"{source}: the EMG '{muscle}'")

    needed = (
        min(-_SHORTEST_BASELINE, *(start for start, _ in epochs.values())),
        max(end for _, end in epochs.values()),
    )
    relative = [(time - instant, values) for (time, values), instant in zip(series, instants, strict=True)]
    is_usable = np.array([_is_usable(time, values, needed, step) for time, values in relative])
    if not is_usable.any():
        raise ArmidError(
            f"{source}: in no trial does the EMG '{muscle}' run from {needed[0]:g} to {needed[1]:g} s about the perturbation "
            "without being flat or blank. Check its electrodes, cut the trials longer, or choose other epochs."
        )
    if not is_usable.all():
        names = listing(trial.name for trial, usable in zip(trials, is_usable, strict=True) if not usable)
        cause = f"{source}: the EMG '{muscle}' is flat, blank or too brief about the perturbation in trials {names}"
        notices.append(Notice("dropout", f"{cause}, which were left out of its means."))

    usable = [relative[index] for index in np.flatnonzero(is_usable)]
    first = max(min(_BASELINE[0], needed[0]), *(time[0] for time, _ in usable))
    last = min(max(_LATEST, needed[1]), *(time[-1] for time, _ in usable))
    common_time = step * np.arange(np.ceil(first / step - 1e-6), np.floor(last / step + 1e-6) + 1)
    if not is_rectified:
        usable = _filtered(usable, (first, last), step, notices, f"{source}: the EMG '{muscle}'")
    activity = np.full((len(trials), len(common_time)), np.nan)
    for index, (time, values) in zip(np.flatnonzero(is_usable), usable, strict=True):
        activity[index] = np.interp(common_time, time, np.abs(values))
    return Channel(muscle, common_time, activity)


def _filtered(
    trials: Sequence[tuple[Array, Array]], span: Pair, step: float, notices: list[Notice], subject: str
) -> list[tuple[Array, Array]]:
    """Return each trial's times and values within a `span` in s, high-passed and without the hum of the mains."""
    high_passed = []
    for time, values in trials:
        inside = (time > span[0] - step) & (time < span[1] + step)
        high_passed.append((time[inside], _high_pass(values, step)[inside]))
    cleaned, hum = remove_hum(high_passed, step)
    if hum.frequencies:
        frequencies = listing(f"{frequency:g}" for frequency in hum.frequencies)
        message = (
            f"{subject} holds hum from the mains at {frequencies} Hz, {hum.size:.2g} times the size of the rest. It was "
            "subtracted, but whatever is left makes the responses too small. Check the ground and the electrodes' contact."
        )
        notices.append(Notice("mains_hum", message))
    return [(time, values) for (time, _), values in zip(high_passed, cleaned, strict=True)]


def _find_series(trials: Sequence[Trial], muscle: str) -> list[tuple[Array, Array]]:
    """Return the times and values of the column in each trial. They are empty where it is blank."""
    columns = list(dict.fromkeys(name for trial in trials for name in trial.others))
    if muscle not in columns:
        raise ArmidError(
            f"{trials[0].source or 'the recording'}: there is no column of numbers '{muscle}' for the EMG. "
            f"{suggestion(muscle, columns)} In a file of many columns, name it in [recording] keep before reading."
        )
    return [trial.others.get(muscle, (np.empty(0), np.empty(0))) for trial in trials]


def _check_rate(step: float, epochs: Mapping[str, Pair], subject: str) -> None:
    name, (start, end) = min(epochs.items(), key=lambda epoch: np.ptp(epoch[1]))
    needed_rate = max(_FEWEST_SAMPLES_PER_EPOCH / (end - start), 4 * HIGH_PASS)
    if 1 / step < 0.999 * needed_rate:
        raise ArmidError(
            f"{subject} is sampled at {1 / step:.4g} Hz, too slowly for the epoch {name} of {1000 * (end - start):.3g} ms, "
            f"which needs {needed_rate:.4g} Hz. Export it at its own rate, or choose longer epochs."
        )


def _is_rectified(values: Array) -> bool:
    standardised = (values - values.mean()) / values.std()
    return bool(values.min() >= 0 and np.mean(standardised**3) > _RECTIFIED_SKEW)


def _doubts(values: Array, step: float, is_rectified: bool, subject: str) -> list[Notice]:
    notices = []
    if is_rectified:
        message = (
            f"{subject} is never negative, and was taken as rectified already. If it was also smoothed, its onsets"
        )
        notices.append(
            Notice("assumed", f"{message} are too early and its epochs run into each other: use the raw signal.")
        )
    elif 1 / step < _LEAST_RAW_RATE:
        message = (
            f"{subject} is sampled at only {1 / step:.4g} Hz, so part of its power is lost. Record it at 1 kHz or more."
        )
        notices.append(Notice("low_rate", message))
    at_extremes = (values == values.max()) | ((values == values.min()) & ~is_rectified)
    if at_extremes.sum() > max(_CLIPPED_SHARE * len(values), 10):
        message = (
            f"{subject} is saturated in {at_extremes.mean():.1%} of its samples, so its bursts come out too small."
        )
        notices.append(Notice("saturation", f"{message} Lower the amplifier's gain."))
    return notices


def _is_usable(time: Array, values: Array, needed: Pair, step: float) -> bool:
    """Whether a trial has samples throughout the `needed` span in s, and more than a flat line before and after 0."""
    inside = time[(time >= needed[0]) & (time <= needed[1])]
    has_no_gap = np.diff([needed[0], *inside, needed[1]]).max() <= GAP_STEPS * step
    before, after = values[(time >= _BASELINE[0]) & (time < 0)], values[(time >= 0) & (time <= needed[1])]
    return bool(has_no_gap and min(len(np.unique(before)), len(np.unique(after))) >= _FEWEST_LEVELS)


def _high_pass(values: Array, step: float) -> Array:
    """Filter forwards and backwards, so that nothing is delayed."""
    from scipy.signal import butter, sosfiltfilt

    sections = butter(_FILTER_ORDER, HIGH_PASS, "highpass", fs=1 / step, output="sos")
    # Mirroring keeps the level of the noise at the ends, which the usual odd extension would not.
    return sosfiltfilt(sections, values, padtype="even", padlen=min(round(2 / (HIGH_PASS * step)), len(values) - 1))

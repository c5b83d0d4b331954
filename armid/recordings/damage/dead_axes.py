"""Warns of an axis that shows nothing but its noise throughout, while another shows the pushes."""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import Array
from armid.columns import CHANNELS
from armid.errors import Notice
from armid.recordings.damage.channels import MIN_TRIAL_SAMPLES, NOISE_SAMPLES, is_noisy
from armid.signals.smoothing import noise_level
from armid.signals.trial import Trial

_VERTICAL_AXIS_OF = {"position": "z", "force": "fz"}
_MAX_TRIALS = 200  # only the first are looked at, for speed
_RANGE_QUANTILES = (0.002, 0.998)  # leave out stray samples. Of Gaussian noise they span 5.8 standard deviations.
_MAX_DEAD_RANGE = 9  # standard deviations of the axis's noise
_MIN_LIVE_RANGE = 40  # standard deviations of the noisiest axis's noise


def report_dead_channels(trials: Sequence[Trial], vertical: bool) -> Iterator[Notice]:
    """Warn of each dead axis of the motion and the load. z and fz count only if `vertical`."""
    for signal in ("position", "angle", "force", "torque"):
        recorded = [trial for trial in trials if signal in trial.signals and len(trial.time) > MIN_TRIAL_SAMPLES]
        axis_counts = {trial.signals[signal].shape[1] for trial in recorded}
        if len(axis_counts) != 1:
            continue
        signals = [signal]
        vertical_signal = _VERTICAL_AXIS_OF.get(signal)
        if vertical and vertical_signal and all(vertical_signal in trial.signals for trial in recorded):
            signals.append(vertical_signal)
        yield from _report_dead_axes(recorded[:_MAX_TRIALS], signals)


def _report_dead_axes(trials: Sequence[Trial], signals: Sequence[str]) -> Iterator[Notice]:
    """Compare all the axes of a signal, and of its vertical part if that is given."""
    stride = sum(len(trial.time) for trial in trials) // NOISE_SAMPLES + 1
    spread_out = np.vstack([_departures(trial, signals, slice(None, None, stride)) for trial in trials])
    ranges = np.ptp(np.quantile(spread_out, _RANGE_QUANTILES, axis=0), axis=0)
    samples_each = max(NOISE_SAMPLES // len(trials), MIN_TRIAL_SAMPLES)
    values = np.vstack([_departures(trial, signals, slice(samples_each if stride > 1 else None)) for trial in trials])
    noise = noise_level(values)
    liveliest = ranges.argmax()
    if not ranges[liveliest] > _MIN_LIVE_RANGE * noise.max():
        return
    if signals[0] == "torque" and not is_noisy(values[:, liveliest]):
        return  # it is commanded and not measured, and a motor may well be left off

    first = trials[0]
    names: list[str] = []
    for signal in signals:
        names += CHANNELS[signal][: first.signals[signal].shape[1]]
    for axis in np.flatnonzero(ranges <= _MAX_DEAD_RANGE * noise):
        symptom = "shows only noise" if ranges[axis] else "does not vary"
        yield Notice(
            "dead_channel",
            f"{first.source}: {names[axis]} {symptom}, from {first.time[0]:.4g} s of trial {first.name} on, while "
            f"{names[liveliest]} shows the pushes. If both should, every estimate is wrong: check [columns] "
            "and the sensor.",
        )


def _departures(trial: Trial, signals: Sequence[str], samples: slice) -> Array:
    """Return these samples of the signals side by side, (samples, axes), less their level at the trial's start."""
    start = np.hstack([trial.signals[signal][:MIN_TRIAL_SAMPLES] for signal in signals]).mean(axis=0)
    return np.hstack([trial.signals[signal][samples] for signal in signals]) - start

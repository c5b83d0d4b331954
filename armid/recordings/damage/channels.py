"""One column of all trials, end to end, and what it shows of its sensor's noise and resolution."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, thinned
from armid.columns import CHANNELS
from armid.signals.resampling import BRIDGED_STEPS
from armid.signals.smoothing import noise_level

# Shared by the searches.
ABRUPT = 6.0  # a step this many times the steps beside it, or the noise, is no movement
MIN_TRIAL_SAMPLES = 24  # a trial must be longer to be searched

_MOTION_SIGNALS = ("position", "angle", "z")
_WRAP_TOLERANCE = 0.5  # rad: a step of an angle this near to ±2π is a wrap
_MIN_TRIALS_FOR_MOST = 3  # what fewer trials share may be chance

# Of a long recording only a part is used, for speed.
_MAX_RESOLUTION_SAMPLES = 30_000
_BLOCK_SAMPLES = 240
NOISE_SAMPLES = 50_000
_MAX_RANGE_SAMPLES = 20_000
_USUAL_QUANTILES = (0.005, 0.995)  # leave out spikes

# Steps on a lattice are whole multiples of the least.
_LATTICE_TOLERANCE = 0.05  # of the least step
_MIN_SHARE_ON_LATTICE = 0.9
_CHUNK_STEPS = 24  # the noise is estimated in chunks, since movement adds to it ...
_QUIET_QUANTILE = 0.2  # ... and taken from the quiet ones
_MAX_NOISE_COUNTS = 1.5  # with more noise than this many counts, the resolution does not matter
_THIRD_DIFFERENCE_MEDIAN = 0.6745 * np.sqrt(20)  # the median size of the third difference of white noise whose SD is 1

# Steps off a lattice show a resolution if many are about as small as the smallest.
_SMALL_STEP_QUANTILE = 0.1
_SMALL_STEP_TOLERANCE = 0.3  # of that step
_MIN_SHARE_SMALL = 0.2

# White noise.
_MIN_NOISY_SAMPLES = 50
_MIN_SHARE_ALTERNATING = 0.62  # of the third differences change sign: 0.77 for white noise, few for a smooth signal
_MAX_SHARE_STILL = 0.15  # of the steps are 0


class Span(NamedTuple):
    """The samples from `first` to `last`, both included. A lasting jump lies between samples, so `first` is `last` + 1."""

    first: int
    last: int

    @property
    def is_lasting_jump(self) -> bool:
        return self.first > self.last

    @property
    def length(self) -> int:
        return self.last - self.first + 1


@dataclass(frozen=True, eq=False)
class Channel:
    """One axis of a signal, over all trials.

    Attributes:
        values: (samples,), in SI.
        time: (samples,), in s on the clock of each trial.
        bounds: (trials + 1,), where each trial starts, followed by the number of samples.
        interval: The usual time between samples, in s.
    """

    signal: str
    axis: int
    values: Array
    time: Array
    bounds: Array
    interval: float

    @property
    def name(self) -> str:
        return CHANNELS[self.signal][self.axis]

    @property
    def is_motion(self) -> bool:
        return self.signal in _MOTION_SIGNALS

    @functools.cached_property
    def steps(self) -> Array:
        """The change from each value to the next, (samples − 1,); NaN across a gap and from one trial to the next."""
        steps = np.diff(self.values)
        if self.signal == "angle":
            wraps = np.abs(np.abs(steps) - 2 * np.pi) < _WRAP_TOLERANCE
            steps[wraps] -= np.sign(steps[wraps]) * 2 * np.pi
        intervals = np.diff(self.time)
        steps[(intervals <= 0) | (intervals > BRIDGED_STEPS * self.interval)] = np.nan
        inner_bounds = self.bounds[(self.bounds > 0) & (self.bounds < len(self.values))]
        steps[inner_bounds - 1] = np.nan
        return steps

    @functools.cached_property
    def resolution(self) -> float:
        """The size of one count of the sensor, if that is coarse beside its noise; otherwise 0."""
        steps = self.steps
        stride = len(steps) // _MAX_RESOLUTION_SAMPLES
        if stride > 1:  # blocks from all over a long recording tell as much as the whole
            steps = in_blocks(steps, _BLOCK_SAMPLES)[::stride].ravel()
        steps = steps[np.isfinite(steps)]
        sizes = np.abs(steps[steps != 0])
        if not sizes.size:
            return 0.0
        if is_lattice(steps):
            count = float(sizes.min())
            return count if _quiet_noise(steps) < _MAX_NOISE_COUNTS * count else 0.0
        small_step = float(np.quantile(sizes, _SMALL_STEP_QUANTILE))
        is_small = np.abs(sizes / small_step - 1) < _SMALL_STEP_TOLERANCE
        return small_step if is_small.mean() > _MIN_SHARE_SMALL else 0.0

    def still_run_bounds(self) -> Array:
        """Return where each run of equal values starts, followed by the number of samples. No run crosses a gap."""
        return np.concatenate([[0], np.flatnonzero(self.steps != 0) + 1, [len(self.values)]])

    def part(self, samples: Array) -> "Channel":
        """Return the channel with only the samples of these indices."""
        time = self.time[samples]
        interval = self.interval
        if len(time) > 1:
            interval = max(float(np.median(np.diff(time))), interval)
        bounds = np.searchsorted(samples, self.bounds)
        return replace(self, values=self.values[samples], time=time, bounds=bounds, interval=interval)

    def trial_of(self, samples: Array) -> Array:
        """Return the index of the trial that each of these samples belongs to."""
        return np.searchsorted(self.bounds, samples, "right") - 1

    def in_most_trials(self, spans: Sequence[Span]) -> bool:
        """Return whether at least half of the trials hold the start of one of the spans."""
        starts = np.array([span.first for span in spans], dtype=int)
        trials_with_span = len(np.unique(self.trial_of(starts)))
        trial_count = len(self.bounds) - 1
        return trials_with_span >= max(trial_count / 2, _MIN_TRIALS_FOR_MOST)


def in_blocks(values: Array, size: int) -> Array:
    """Return the values as (blocks, size), without those that are left over."""
    return values[: len(values) // size * size].reshape(-1, size)


def _quiet_noise(steps: Array) -> float:
    """Return the standard deviation of the noise where the signal is quiet, but does not stand still."""
    third_differences = np.abs(np.diff(in_blocks(steps, _CHUNK_STEPS), 2))
    third_differences = third_differences[third_differences.any(axis=1)]
    if not third_differences.size:
        return 0.0
    chunk_noise = np.median(third_differences, axis=1) / _THIRD_DIFFERENCE_MEDIAN
    return float(np.quantile(chunk_noise, _QUIET_QUANTILE))


def noise_of(values: Array) -> float:
    """Return the standard deviation of the white noise on a smooth signal."""
    return float(noise_level(values[:NOISE_SAMPLES, None])[0])


def usual_range(values: Array) -> float:
    """Return the width of the range that holds all but the most extreme values."""
    low, high = np.quantile(thinned(values, _MAX_RANGE_SAMPLES), _USUAL_QUANTILES)
    return float(high - low)


def is_lattice(steps: Array) -> bool:
    """Return whether nearly all steps are whole multiples of the least."""
    sizes = np.abs(steps[np.isfinite(steps) & (steps != 0)])
    with np.errstate(over="ignore", invalid="ignore"):  # a noise-free decay ends in the least of floats
        multiples = sizes / sizes.min()
        is_whole = np.abs(multiples - np.round(multiples)) < _LATTICE_TOLERANCE
    return bool(is_whole.mean() > _MIN_SHARE_ON_LATTICE)


def is_noisy(values: Array) -> bool:
    """Return whether a signal is rough from sample to sample, as white noise is, and so cannot stand still by chance."""
    signs = np.sign(np.diff(values, 3))
    if len(signs) <= _MIN_NOISY_SAMPLES:
        return False
    share_alternating = np.mean(signs[1:] * signs[:-1] < 0)
    share_still = np.mean(np.diff(values) == 0)
    return bool(share_alternating > _MIN_SHARE_ALTERNATING and share_still < _MAX_SHARE_STILL)


def has_run(mask: Array, length: int) -> bool:
    """Return whether a mask is true for `length` or more samples in succession."""
    true_samples = np.flatnonzero(mask)
    last_samples = true_samples[length - 1 :]
    return bool((last_samples - true_samples[: len(last_samples)] == length - 1).any())


def spans_of(mask: Array) -> list[Span]:
    """Return the runs in which a mask is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return [Span(start, stop - 1) for start, stop in zip(edges[::2], edges[1::2], strict=True)]

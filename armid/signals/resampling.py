"""Turns recorded time stamps into evenly spaced samples. Times and steps are in s."""

import numpy as np

from armid.arrays import Array

BRIDGED_SECONDS = 0.0125  # a gap up to this long is interpolated across ...
BRIDGED_STEPS = 2.5  # ... and so is a single missing sample, which makes a gap of two steps
GAP_STEPS = 1.6  # a step this many times the median is nearer to two steps than to one, so a sample is missing
MIN_STAMPS = 20  # fewer time stamps say too little about their clock to correct or to judge it
TIME_TOLERANCE = 1e-9  # s: times this close differ only by floating-point rounding

_EVEN_TOLERANCE = 1e-3  # of a step: how far a sample of an even clock may be from its place

# Recognising an even clock that was saved with too few digits.
_DECIMAL_RESOLUTIONS = (1e-3, 1e-4, 1e-5, 1e-6)  # s: three to six decimals
_MAX_RESOLUTION_STEPS = 0.6  # a resolution as coarse as the step would hide real irregularities
_DIGIT_TOLERANCE = 1e-3  # of the resolution: how near a stamp must be to a multiple of it
_MAX_ROUNDING_ERROR = 0.6  # of the resolution: a half, and a margin for the fitted line
_MAX_SHIFT_STEPS = 0.4  # under a half, so that no sample moves to its neighbour's place


def is_even(time: Array, step: float) -> bool:
    """Return whether `time` advances by `step` throughout."""
    deviation = np.arange(len(time), dtype=float)
    deviation *= step
    deviation -= time - time[0]
    return bool(max(deviation.max(), -deviation.min()) <= _EVEN_TOLERANCE * step)


def even_step(time: Array) -> float | None:
    """Return the sampling interval, or None unless it is the same throughout."""
    mean_step = float(time[-1] - time[0]) / (len(time) - 1)
    return mean_step if is_even(time, mean_step) else None


def typical_step(time: Array) -> float:
    """Return the sampling interval: the mean of the steps that are not gaps."""
    step = even_step(time)
    if step is not None:
        return step
    steps = np.diff(time)
    return float(steps[steps < GAP_STEPS * np.median(steps)].mean())


def undo_rounding(time: Array) -> Array:
    """Return even times, if `time` is an even clock that was saved with too few digits; otherwise `time` itself.

    At 120 Hz, stamps rounded to 1 ms jitter by 6% of a step, which differentiation would turn into noise. A line is
    fitted to the stamps, and replaces them if rounding explains all their distances from it.
    """
    if len(time) < MIN_STAMPS or even_step(time) is not None:
        return time
    sample_numbers = np.arange(len(time))
    step, offset = np.polyfit(sample_numbers, time - time[0], 1)
    even = time[0] + offset + step * sample_numbers
    tolerance = min(_MAX_ROUNDING_ERROR * _saved_resolution(time, step), _MAX_SHIFT_STEPS * step)
    return even if np.abs(time - even).max() <= tolerance else time


def _saved_resolution(time: Array, step: float) -> float:
    """Return the resolution of stamps that were saved with few decimals or in single precision, and 0 for others."""
    for resolution in _DECIMAL_RESOLUTIONS:
        if resolution < _MAX_RESOLUTION_STEPS * step:
            multiples = time / resolution
            if np.abs(multiples - np.round(multiples)).max() < _DIGIT_TOLERANCE:
                return resolution
    if (time == np.float32(time)).all():
        return 2 * float(np.spacing(np.float32(np.abs(time).max())))
    return 0.0


def unbroken_runs(time: Array, step: float) -> list[slice]:
    """Return the runs of samples between gaps that are too long to bridge."""
    longest_bridged = max(BRIDGED_SECONDS, BRIDGED_STEPS * step)
    after_gaps = np.flatnonzero(np.diff(time) > longest_bridged) + 1
    starts = [0, *after_gaps]
    stops = [*after_gaps, len(time)]
    return [slice(start, stop) for start, stop in zip(starts, stops, strict=True)]


def interpolate(time: Array, values: Array, wanted: Array) -> Array:
    """Return `values` (samples, channels) at the `wanted` times, by a cubic spline."""
    from scipy.interpolate import CubicSpline

    return CubicSpline(time, values)(wanted)


def even_times(time: Array, step: float) -> Array:
    """Return times `step` apart, from the first of `time` to no later than its last."""
    whole_steps = int((time[-1] - time[0]) / step + _EVEN_TOLERANCE)
    return time[0] + step * np.arange(whole_steps + 1)

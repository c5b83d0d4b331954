"""When a perturbation starts."""

import numpy as np

from armid.arrays import Array
from armid.signals.smoothing import smoothed

_BASELINE_SECONDS = 0.02
_LOW, _HIGH = 0.1, 0.25  # of the peak
_PEAK_OVER_NOISE = 5
_NEGLIGIBLE_NOISE = 0.025  # of the range; smoothing makes a sharp edge look early, so it is done only above this
_CUTOFF = 30.0  # Hz


def find_onset(time: Array, values: Array) -> float | None:
    """When `values` (samples, channels) leave their starting level, or None if they never clearly do.

    The line through the first rise from 10% to 25% of the peak departure is followed back to zero.
    """
    if len(time) < 8:
        return None
    smooth = smoothed(values, (time[-1] - time[0]) / (len(time) - 1), _CUTOFF)
    noise = np.median(np.abs(values - smooth), axis=0).max() / 0.6745
    if noise > _NEGLIGIBLE_NOISE * np.ptp(smooth, axis=0).max():
        values = smooth
    baseline = np.median(values[time <= time[0] + _BASELINE_SECONDS], axis=0)
    departure = np.linalg.norm(values - baseline, axis=1)
    peak = departure.max()
    if peak <= _PEAK_OVER_NOISE * noise:
        return None
    above = int(np.argmax(departure >= _HIGH * peak))
    quiet = np.flatnonzero(departure[:above] < _LOW * peak)
    if not quiet.size:
        return None
    low, high = (
        np.interp(level * peak, departure[index : index + 2], time[index : index + 2])
        for level, index in ((_LOW, quiet[-1]), (_HIGH, above - 1))
    )
    return float(max(low - (high - low) * _LOW / (_HIGH - _LOW), time[0]))

"""When a muscle's mean activity leaves its baseline.

A threshold is crossed the later, the weaker or the more gradual the response is. So a threshold only finds the response
here. Its onset comes from fitting a level that starts to change at t₀, and reaches its new value in a straight line:

    μ(t) = 1 + A clip((t − t₀) / rise, 0, 1)

The noise of a rectified EMG grows in proportion to its level, so the fit maximises a gamma likelihood.
"""

import numpy as np

from armid.arrays import Array
from armid.measures.means import Mean

# In s.
_SEARCHED = (0.01, 0.2)  # from the perturbation. Nerves allow no earlier response.
_SMOOTHING = 0.01
_LOOK_BACK = 0.04  # from where the threshold is crossed
_LOOK_AHEAD = 0.008
_RISES = (0.0, 0.004, 0.008, 0.016, 0.032, 0.064)
_RESOLUTION = 0.0005

_FALSE_CROSSING = 3e-5  # the chance that noise is above the threshold at any one time: 4 SD, if the SD were known
_CORRELATED = 0.004  # s, over which a rectified EMG is correlated with itself


def onset_latency(time: Array, activity: Array) -> Mean:
    """Return the latency in s of the first rise or fall, or NaN if there is none.

    Args:
        time: (samples,) in s from the perturbation, evenly spaced.
        activity: (trials, samples), as multiples of the mean before the perturbation.
    """
    from scipy.special import stdtrit

    step = time[1] - time[0]
    mean = activity.mean(axis=0)
    variance_per_second = _long_run_variance(activity[:, time < 0], step) / len(activity)
    width = max(round(_SMOOTHING / step), 1)
    smooth = np.convolve(mean, np.ones(width) / width, "same")
    # A cube root makes a mean of rectified samples nearly normal (Wilson and Hilferty), so both tails are alike.
    baseline_duration = -time[0]
    z_scores = 3 * (np.cbrt(smooth) - 1) / np.sqrt(variance_per_second * (1 / (width * step) + 1 / baseline_duration))
    threshold = stdtrit(len(activity) * baseline_duration / (2 * _CORRELATED), 1 - _FALSE_CROSSING)
    is_searched = (time >= _SEARCHED[0]) & (time <= min(_SEARCHED[1], time[-1] - _SMOOTHING))
    crossings = time[is_searched & (np.abs(z_scores) > threshold)]
    if not crossings.size:
        return Mean(np.nan, np.nan, len(activity))

    found = crossings[0] + _SMOOTHING / 2
    is_fitted = (time >= found - _LOOK_BACK) & (time <= found + _LOOK_AHEAD)
    onsets = np.arange(max(found - _LOOK_BACK, 0), found, _RESOLUTION)
    deviances = [_deviances(time[is_fitted], mean[is_fitted], onsets, max(rise, step)) for rise in _RISES]
    log_likelihoods = -np.array(deviances) * step / variance_per_second
    weights = np.exp(log_likelihoods - log_likelihoods.max()).sum(axis=0)
    latency = np.average(onsets, weights=weights)
    variance = np.average(np.square(onsets - latency), weights=weights) + step**2
    return Mean(float(latency), float(np.sqrt(variance)), len(activity))


def _long_run_variance(baseline: Array, step: float) -> float:
    """Return T times the variance of one trial's mean over a time T, from its autocovariance (Bartlett's estimate)."""
    centred = baseline - baseline.mean(axis=1, keepdims=True)
    most_lag = min(round(2 * _CORRELATED / step), centred.shape[1] // 3)
    total = np.mean(np.square(centred))
    for lag in range(1, most_lag + 1):
        total += 2 * (1 - lag / (most_lag + 1)) * np.mean(centred[:, lag:] * centred[:, :-lag])
    return float(max(total, 1e-12) * step)


def _deviances(time: Array, activity: Array, onsets: Array, rise: float) -> Array:
    """Return Σ (y / μ + log μ) for each onset, with the size A that least squares gives."""
    ramps = np.clip((time - onsets[:, None]) / rise, 0, 1)
    sizes = ramps @ (activity - 1) / np.maximum(np.square(ramps).sum(axis=1), 1e-12)
    levels = np.maximum(1 + sizes[:, None] * ramps, 1e-3)
    return (activity / levels + np.log(levels)).sum(axis=1)

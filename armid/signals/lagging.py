"""Short filters within segments: a delay of any fraction of a sample, and a first-order lag.

Before and after its segment, a signal is taken to hold its first and its last value.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.signals.segments import Segments
from armid.signals.smoothing import filter_at, filter_evenly

# A value between two samples is read from the polynomial through these six, counted from the nearer to the present.
_NODES = np.arange(-2, 4)
# Takes the powers (1, x, ..., x⁵) of a fraction of a sample to the nodes' weights in Lagrange's interpolation.
_LAGRANGE_WEIGHTS = np.linalg.inv(np.vander(_NODES, increasing=True))
# In time constants. A lag's impulse response is cut into bins at these edges, which lie closest where it falls fastest.
# Beyond 9 time constants lies 0.01% of it.
_BIN_EDGES = 9 * np.linspace(0, 1, 201) ** 2


class _Filter(NamedTuple):
    """The filter y[n] = Σ_k taps[k] x[n − first_lag − k]."""

    taps: Array
    first_lag: int


def filtered(values: Array, segments: Segments, taps: Array, first_lag: int) -> Array:
    """Return y[n] = Σ_k taps[k] x[n − first_lag − k] within each segment of x = `values` (channels, samples).

    A negative `first_lag` looks ahead.
    """
    # Each segment is lengthened by the samples that the filter reaches, so that none reads from its neighbour.
    extra = len(taps) - 1
    kernel = taps[::-1]
    if segments.are_alike and values.size:
        length = segments.length[0]
        source = np.arange(-extra - first_lag, length - first_lag)
        padded = values.reshape(-1, length).take(source, axis=1, mode="clip")  # clipping holds the ends
        return filter_evenly(padded, kernel, range(length)).reshape(values.shape)

    added_before = extra * np.arange(len(segments.length))
    padded_lengths = segments.length + extra
    source = np.arange(padded_lengths.sum()) - (added_before + extra + first_lag).repeat(padded_lengths)
    source = np.clip(source, segments.start.repeat(padded_lengths), segments.end.repeat(padded_lengths))
    padded = values.take(source, axis=1, mode="clip")  # an empty segment has no sample to hold
    centres = np.arange(len(segments.segment_of)) + (added_before + len(taps) // 2).repeat(segments.length)
    return filter_at(padded, kernel, centres, len(segments.length))


def delayed(values: Array, segments: Segments, samples: float) -> Array:
    """Return `values` (channels, samples) as they were so many `samples` earlier, which need not be a whole number."""
    if not samples:
        return values
    delay = _interpolating_filter(lags=np.array([samples]), weights=np.ones(1))
    return filtered(values, segments, delay.taps, delay.first_lag)


def first_order_lag(values: Array, segments: Segments, samples: float) -> Array:
    """Pass `values` (channels, samples) through 1 / (1 + T s), where the time constant T is so many `samples`."""
    if not samples:
        return values
    lag = _lag_filter((samples,), (1.0,))
    return filtered(values, segments, lag.taps, lag.first_lag)


@functools.lru_cache(maxsize=16)
def _lag_filter(time_constants: tuple[float, ...], shares: tuple[float, ...]) -> _Filter:
    """Approximate Σ share × exp(−t / T) / T by a weighted sum of delays, for each time constant T in samples."""
    areas = np.outer(shares, -np.diff(np.exp(-_BIN_EDGES))).ravel()
    middles = np.outer(time_constants, (_BIN_EDGES[1:] + _BIN_EDGES[:-1]) / 2).ravel()
    return _interpolating_filter(lags=middles, weights=areas / areas.sum())


def _interpolating_filter(lags: Array, weights: Array) -> _Filter:
    """Return the filter y[n] = Σ_j weights[j] x(n − lags[j]), where x is interpolated between its samples."""
    whole_lags = np.floor(lags).astype(int)
    powers = np.vander(lags - whole_lags, len(_NODES), increasing=True)
    node_weights = weights[:, None] * (powers @ _LAGRANGE_WEIGHTS)  # (lags, nodes)
    node_lags = whole_lags[:, None] + _NODES
    first_lag = int(node_lags.min())
    taps = np.bincount((node_lags - first_lag).ravel(), node_weights.ravel())
    return _Filter(taps, first_lag)


@dataclass(frozen=True, eq=False)
class History:
    """Lets a term of the model look back in time, along `segments` of samples that are `step` s apart.

    Its methods take values (channels, ...), whose other axes flatten to those samples.
    """

    segments: Segments
    step: float

    def largest(self, values: Array) -> Array:
        """Return at each sample the largest value of its whole segment."""
        by_channel = values.reshape(len(values), -1)
        by_segment = np.maximum.reduceat(by_channel, self.segments.start, axis=1)
        return by_segment[:, self.segments.segment_of].reshape(values.shape)

    def delayed(self, values: Array, seconds: float) -> Array:
        """Return the values as they were so many `seconds` earlier."""
        by_channel = values.reshape(len(values), -1)
        return delayed(by_channel, self.segments, seconds / self.step).reshape(values.shape)

    def lagged(self, values: Array, shares_by_lag: Mapping[float, float]) -> Array:
        """Return the values through Σ share / (1 + T s), given each time constant T in s with its share."""
        time_constants = tuple(seconds / self.step for seconds in shares_by_lag)
        lag = _lag_filter(time_constants, tuple(shares_by_lag.values()))
        by_channel = values.reshape(len(values), -1)
        return filtered(by_channel, self.segments, lag.taps, lag.first_lag).reshape(values.shape)

    def filtered(self, values: Array, taps: Array) -> Array:
        """Return y[n] = Σ_k taps[k] values[n − k]."""
        by_channel = values.reshape(len(values), -1)
        return filtered(by_channel, self.segments, taps, first_lag=0).reshape(values.shape)

"""Short filters within runs: a delay of any fraction of a sample, and a first-order lag.

Before and after its run, a signal is taken to hold its first and last value.
"""

import functools
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.signals.segments import Segments
from armid.signals.smoothing import filter_at

_NODES = np.arange(-2, 4)
_LAGRANGE = np.linalg.inv(np.vander(_NODES, increasing=True))
_EDGES = 9 * np.linspace(0, 1, 201) ** 2  # in time constants


def filtered(values: Array, segments: Segments, taps: Array, first_lag: int) -> Array:
    """Σ_k taps[k] values[..., n − first_lag − k] for `values` (channels, samples)."""
    held, wanted = _padding(segments, len(taps), first_lag)
    return filter_at(values.take(held, axis=1, mode="clip"), taps[::-1], wanted, len(segments.length))


@functools.lru_cache(maxsize=12)
def _padding(segments: Segments, taps: int, first_lag: int) -> tuple[Array, Array]:
    """The samples of the runs with their ends held, and where in those the filter's middle is for each."""
    gaps, lengths = (taps - 1) * np.arange(len(segments.length)), segments.length + taps - 1
    held = np.arange(lengths.sum()) - (gaps + taps - 1 + first_lag).repeat(lengths)
    held = np.minimum(
        np.maximum(held, segments.start.repeat(lengths)), (segments.start + segments.length - 1).repeat(lengths)
    )
    return held, np.arange(len(segments.segment_of)) + (gaps + taps // 2).repeat(segments.length)


def _taps(lags: Array, weights: Array) -> tuple[Array, int]:
    """For Σ weights × values(n − lags), interpolated over six samples."""
    whole = np.floor(lags).astype(int)
    shares = weights[:, None] * (np.vander(lags - whole, len(_NODES), increasing=True) @ _LAGRANGE)
    at = whole[:, None] + _NODES
    return np.bincount((at - at.min()).ravel(), shares.ravel()), int(at.min())


def delayed(values: Array, segments: Segments, samples: float) -> Array:
    """`values` (channels, samples) as they were so many samples earlier."""
    return filtered(values, segments, *_taps(np.array([samples]), np.ones(1))) if samples else values


def first_order_lag(values: Array, segments: Segments, samples: float) -> Array:
    """`values` through 1 / (1 + T s), with T so many samples."""
    return filtered(values, segments, *_lag_taps(samples)) if samples else values


@functools.lru_cache(maxsize=16)
def _lag_taps(samples: float) -> tuple[Array, int]:
    weights = -np.diff(np.exp(-_EDGES))
    return _taps(samples * (_EDGES[1:] + _EDGES[:-1]) / 2, weights / weights.sum())


@dataclass(frozen=True, eq=False)
class History:
    """Looks back along `segments` of samples that are `step` s apart, for values (channels, ...) that end in those samples."""

    segments: Segments
    step: float

    def delayed(self, values: Array, seconds: float) -> Array:
        return delayed(values.reshape(len(values), -1), self.segments, seconds / self.step).reshape(values.shape)

    def filtered(self, values: Array, taps: Array) -> Array:
        return filtered(values.reshape(len(values), -1), self.segments, taps, 0).reshape(values.shape)

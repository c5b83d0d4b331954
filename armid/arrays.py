"""Names for the array types used throughout, and small sums on them."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Pair: TypeAlias = tuple[float, float]
Matrix: TypeAlias = tuple[Pair, Pair]


def rms(values: Array) -> float:
    """Return the root mean square of all entries."""
    flat = np.asarray(values).ravel("K")
    return math.sqrt(np.vdot(flat, flat).real / len(flat)) if len(flat) else math.nan


def run_bounds(keys: Array) -> Array:
    """Return where each run of equal keys starts, followed by the length: (runs + 1,)."""
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])


def per_axis(settings: Sequence[float] | float, signal: Array) -> Array:
    """Return one of `settings` for each channel of `signal` (samples, channels), and 0 where they run out."""
    return np.append(settings, np.zeros(signal.shape[1]))[: signal.shape[1]]

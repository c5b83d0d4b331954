"""Names for the array types used throughout, and small sums on them."""

import math
from collections.abc import Callable, Sequence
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


def central_gradient(function: Callable[[Array], Array], point: Array, step: float) -> Array:
    """Return the derivatives of an array by each entry of `point`, along a new last axis, by central differences."""
    changes = [function(point + shift) - function(point - shift) for shift in step * np.eye(len(point))]
    return np.stack(changes, axis=-1) / (2 * step)


def thinned(values: Array, most: int = 50_000) -> Array:
    """Return at most `most` rows from all over a long array. They give its median or its quantiles as well as all do."""
    return values[:: len(values) // most + 1]


def as_slice(indices: Array) -> slice | Array:
    """Return a slice for indices that count up by one, since a slice takes rows without copying. Others stay as they are."""
    if len(indices) and (indices[1:] - indices[:-1] == 1).all():
        return slice(indices[0], indices[-1] + 1)
    return indices


def run_bounds(keys: Array) -> Array:
    """Return where each run of equal keys starts, followed by the length: (runs + 1,)."""
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])


def per_axis(settings: Sequence[float] | float, signal: Array) -> Array:
    """Return one of `settings` for each channel of `signal` (samples, channels), and 0 where they run out."""
    return np.append(settings, np.zeros(signal.shape[1]))[: signal.shape[1]]

"""The bookkeeping for stretches of samples that are laid end to end in one array."""

import functools
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array


@dataclass(frozen=True, eq=False)
class Segments:
    """Unbroken stretches of samples laid end to end.

    Run r belongs to trial `trial[r]` and holds the consecutive steps `first[r]`, ... counted from its alignment.
    """

    trial: Array
    first: Array
    length: Array

    @functools.cached_property
    def _content(self) -> bytes:
        return np.array([self.trial, self.first, self.length], dtype=int).tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Segments) and self._content == other._content

    def __hash__(self) -> int:
        """By content, so that the indices worked out for one fit serve the next of the same design."""
        return hash(self._content)

    @functools.cached_property
    def start(self) -> Array:
        """Where each run begins."""
        return np.cumsum(self.length) - self.length

    @functools.cached_property
    def segment_of(self) -> Array:
        """Each sample's run."""
        return np.repeat(np.arange(len(self.length)), self.length)

    @functools.cached_property
    def steps(self) -> Array:
        """Each sample's step from its trial's alignment."""
        return np.arange(len(self.segment_of)) + (self.first - self.start).repeat(self.length)

    @functools.cached_property
    def index_in_segment(self) -> Array:
        """Each sample's count from the start of its run."""
        return np.arange(len(self.segment_of)) - self.start.repeat(self.length)

    @functools.cached_property
    def are_alike(self) -> bool:
        """Whether each trial is one run, of the same steps as every other."""
        return bool((self.trial == np.arange(len(self.trial))).all() and not np.ptp(self.first) + np.ptp(self.length))

    def decimated(self, stride: int, margin: int, bounds: tuple[int, int] | None = None) -> tuple["Segments", Array]:
        """Every `stride`-th step at least `margin` from its run's ends and within `bounds`, and where they are here."""
        return _decimated(self, stride, margin, bounds)

    def means(self, values: Array, axis: int) -> Array:
        """The mean over each run along `axis`. No run may be empty."""
        shape = [-1 if index == axis % values.ndim else 1 for index in range(values.ndim)]
        return np.add.reduceat(values, self.start, axis=axis) / self.length.reshape(shape)

    def less_mean_trial(self, values: Array, axis: int) -> Array:
        """`values` less, at each step, their mean over the runs that have that step."""
        step, ahead = self.steps - self.first.min(), np.moveaxis(values, axis, 0)
        sums = np.zeros((step.max() + 1, *ahead.shape[1:]))
        for start, length in zip(self.start, self.length, strict=True):
            sums[step[start] : step[start] + length] += ahead[start : start + length]
        return values - np.moveaxis((sums.T / np.maximum(np.bincount(step), 1)).T[step], 0, axis)

    def from_start(self, values: Array) -> Array:
        """`values` (channels, samples) less each run's first."""
        return values - values.take(self.start, axis=1).repeat(self.length, axis=1)

    def centred(self, values: Array, axis: int) -> Array:
        """`values` less each run's mean."""
        means = self.means(values, axis).repeat(self.length, axis=axis)
        return np.subtract(values, means, out=means)


@functools.lru_cache(maxsize=8)
def _decimated(segments: Segments, stride: int, margin: int, bounds: tuple[int, int] | None) -> tuple[Segments, Array]:
    first, last = -(-(segments.first + margin) // stride), (segments.first + segments.length - 1 - margin) // stride
    if bounds:
        first, last = np.maximum(first, bounds[0]), np.minimum(last, bounds[1])
    kept = Segments(segments.trial, first, np.maximum(last - first + 1, 0))
    centres = kept.steps * stride + (segments.start - segments.first).repeat(kept.length)
    centres.flags.writeable = False
    return kept, centres


@dataclass(frozen=True, eq=False)
class Sampled:
    """Arrays (axes, samples) every `step` s: angles and torques, or the hand's position and force.

    `force` is that on the hand, and None where torques were measured.
    """

    segments: Segments
    step: float
    position: Array
    load: Array
    force: Array | None

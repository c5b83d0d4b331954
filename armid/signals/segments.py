"""The bookkeeping for unbroken stretches of samples that are laid end to end in one array."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armid.arrays import Array


@dataclass(frozen=True, eq=False)
class Segments:
    """Says which trial and which instant each sample of a long array belongs to.

    A segment is a stretch of evenly spaced samples with no gap. A trial is one segment, unless a gap splits it.
    Time is counted in steps, which are whole sampling intervals from the trial's alignment, and may be negative.
    The arrays that the properties return are shared, so they must not be written into.

    Attributes:
        trial: (segments,) the index of each segment's trial, in ascending order.
        first: (segments,) the step of each segment's first sample.
        length: (segments,) the number of samples in each segment.
    """

    trial: Array
    first: Array
    length: Array

    @functools.cached_property
    def start(self) -> Array:
        """(segments,) the index in the long array of each segment's first sample."""
        return np.cumsum(self.length) - self.length

    @functools.cached_property
    def end(self) -> Array:
        """(segments,) the index in the long array of each segment's last sample."""
        return self.start + self.length - 1

    @functools.cached_property
    def segment_of(self) -> Array:
        """(samples,) the index of each sample's segment."""
        return np.repeat(np.arange(len(self.length)), self.length)

    @functools.cached_property
    def trial_of(self) -> Array:
        """(samples,) the index of each sample's trial."""
        return self.trial.repeat(self.length)

    @functools.cached_property
    def index_in_segment(self) -> Array:
        """(samples,) each sample's count from the start of its segment."""
        return np.arange(len(self.segment_of)) - self.start.repeat(self.length)

    @functools.cached_property
    def steps(self) -> Array:
        """(samples,) each sample's step from its trial's alignment."""
        return np.arange(self.length.sum()) + (self.first - self.start).repeat(self.length)

    @functools.cached_property
    def step_index(self) -> Array:
        """(samples,) each sample's step counted from the earliest of any segment, so that it can serve as an index."""
        return self.steps - self.first.min()

    @functools.cached_property
    def are_alike(self) -> bool:
        """Whether each trial is one segment, and all cover the same steps. The long array then reshapes into trials."""
        one_per_trial = self.trial.tolist() == list(range(len(self.trial)))
        return one_per_trial and len(set(self.first.tolist())) == 1 and len(set(self.length.tolist())) == 1

    def decimated(self, stride: int, margin: int, bounds: tuple[int, int] | None = None) -> "DecimatedSegments":
        """Pick the samples whose step is a multiple of `stride`. A segment may be left empty.

        Args:
            stride: How many of these steps make one step of the result.
            margin: How many samples to pass over at each end of a segment, so that a filter fits around the rest.
            bounds: The first and the last step to keep, in the result's steps.
        """
        earliest = self.first + margin
        latest = self.first + self.length - 1 - margin
        first = (earliest + stride - 1) // stride  # rounds up
        last = latest // stride
        if bounds:
            first = np.maximum(first, bounds[0])
            last = np.minimum(last, bounds[1])
        picked = Segments(self.trial, first, np.maximum(last - first + 1, 0))
        index_of_step_zero = self.start - self.first
        return DecimatedSegments(picked, picked.steps * stride + index_of_step_zero.repeat(picked.length))

    def split(self, values: Array, axis: int) -> list[Array]:
        """Return a view of `values` for each segment. The samples are along `axis`."""
        return np.split(values, self.start[1:], axis=axis)

    def means(self, values: Array, axis: int) -> Array:
        """Return the mean of each segment, where the samples are along `axis`. No segment may be empty."""
        shape = [1] * values.ndim
        shape[axis] = len(self.length)
        return np.add.reduceat(values, self.start, axis=axis) / self.length.reshape(shape)

    def centred(self, values: Array, axis: int) -> Array:
        """Subtract each segment's mean from `values`, whose samples are along `axis`."""
        means = self.means(values, axis).repeat(self.length, axis=axis)
        return np.subtract(values, means, out=means)

    def from_start(self, values: Array) -> Array:
        """Subtract each segment's first sample from `values` (channels, samples)."""
        return values - values.take(self.start, axis=1).repeat(self.length, axis=1)

    def less_mean_trial(self, values: Array, axis: int) -> Array:
        """Subtract the mean trial from `values`, whose samples are along `axis`.

        At each step, the mean is over the segments that have that step.
        """
        by_sample = np.moveaxis(values, axis, 0)
        counts = np.maximum(np.bincount(self.step_index), 1)
        sums = np.zeros((len(counts), *by_sample.shape[1:]))
        for start, length in zip(self.start, self.length, strict=True):
            first_step = self.step_index[start]
            sums[first_step : first_step + length] += by_sample[start : start + length]
        mean_trial = (sums.T / counts).T
        return values - np.moveaxis(mean_trial[self.step_index], 0, axis)


class DecimatedSegments(NamedTuple):
    """The `segments` of the samples that were picked, and the index of each of those in the original array."""

    segments: Segments
    centres: Array


@dataclass(frozen=True, eq=False)
class Sampled:
    """A limb's evenly sampled motion and load.

    Attributes:
        segments: Which trial and instant each sample belongs to.
        step: The sampling interval in s.
        position: (axes, samples) the joints' angles in rad, or the hand's position in m.
        load: (axes, samples) the joints' torques in N m, or the force on the hand in N.
        force: (axes, samples) the force on the hand in N; None where torques were measured.
    """

    segments: Segments
    step: float
    position: Array
    load: Array
    force: Array | None

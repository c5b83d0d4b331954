"""A group's signals at about 20 samples per period of the cutoff, which is all that the columns need."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.preparation.selection import Signals
from armid.mechanics.regressor import FRICTION_SPEED, Motion
from armid.signals.lagging import History, filtered
from armid.signals.segments import Sampled, Segments
from armid.signals.smoothing import (
    derivative_stencils,
    filter_at,
    highest_cutoff,
    noise_level,
    smoothing_kernel,
    thinning_kernel,
)

_SAMPLES_PER_PERIOD = 19  # of the cutoff
_SLOWEST_RATE = 200  # Hz


@dataclass(frozen=True, eq=False)
class Decimated(Sampled):
    """Every `factor`-th of the Signals' samples, and the filters that go with them.

    `inner` are the runs of those samples that have derivatives, and `inner_centres` says where they are.
    The `covariates` are at those.
    """

    factor: int
    command: Array | None
    stencils: Array
    kernel: Array
    inner: Segments
    inner_centres: Array
    covariates: Mapping[str, Array]

    @property
    def filter_margin(self) -> float:
        """How far in s the filters look to each side."""
        return (1 - 1 / self.factor + self.stencils.shape[1] // 2 + len(self.kernel) // 2) * self.step

    @property
    def inner_load(self) -> Array:
        return self.load.take(self.inner_centres, axis=1)

    def rates(self, values: Array) -> tuple[Array, Array]:
        """The first and second derivative of `values` (..., samples), which mean nothing outside the inner samples."""
        first, second = (np.correlate(values.ravel(), own, "same").reshape(values.shape) for own in self.stencils[1:])
        return first, second

    @functools.cached_property
    def motion(self) -> Motion:
        """At the inner samples."""
        position, velocity, acceleration = (
            own.take(self.inner_centres, axis=1) for own in (self.position, *self.rates(self.position))
        )
        time = self.inner.steps * self.step
        calmed = functools.partial(_calmed, velocity, self.inner, self.kernel)
        return Motion(position, velocity, acceleration, time, calmed, History(self.inner, self.step), self.covariates)


def _calmed(velocity: Array, segments: Segments, kernel: Array) -> Array:
    """The velocity, smoothed if its noise would flip the sign of friction at random."""
    noisy = noise_level(velocity.T).max() > FRICTION_SPEED
    return filtered(velocity, segments, kernel, -(len(kernel) // 2)) if noisy else velocity


def decimate(signals: Signals, cutoff: float) -> Decimated:
    if cutoff > highest_cutoff(signals.step):
        raise ArmidError(
            f"[fit] cutoff is {cutoff:g} Hz, too high for samples at {1 / signals.step:.4g} Hz. "
            "Set it to at most a quarter of the rate."
        )
    factor = max(int(1 / (signals.step * max(_SAMPLES_PER_PERIOD * cutoff, _SLOWEST_RATE)) + 1e-6), 1)
    step, (segments, centres) = factor * signals.step, signals.segments.decimated(factor, factor - 1)
    thinned = functools.partial(
        filter_at, kernel=thinning_kernel(factor), centres=centres, segments=len(segments.length)
    )
    position, load = thinned(signals.position), thinned(signals.load)
    force, command = (None if values is None else thinned(values) for values in (signals.force, signals.command))
    stencils, kernel = derivative_stencils(step, 1.1 * cutoff), smoothing_kernel(cutoff, step)
    inner, inner_centres = segments.decimated(1, stencils.shape[1] // 2)
    covariates = {name: values[centres][inner_centres] for name, values in signals.covariates.items()}
    return Decimated(
        segments, step, position, load, force, factor, command, stencils, kernel, inner, inner_centres, covariates
    )

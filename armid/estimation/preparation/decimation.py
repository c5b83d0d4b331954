"""A trial set's signals at about 20 samples per period of the cutoff, which is all that the columns need."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from armid.arrays import Array, rms
from armid.errors import ArmidError
from armid.estimation.preparation.trial_signals import Signals
from armid.mechanics.regressor import FRICTION_SPEED, Motion
from armid.rig.registry import Rig
from armid.signals.lagging import History, filtered
from armid.signals.segments import Sampled, Segments
from armid.signals.smoothing import (
    antialiasing_kernel,
    derivative_stencils,
    filter_at,
    highest_cutoff,
    noise_level,
    smoothing_kernel,
)

_SAMPLES_PER_PERIOD = 19  # of the cutoff, at the least
_SLOWEST_RATE = 200  # Hz, however low the cutoff is
_EXACT_DERIVATIVES = 1.1  # The derivatives are exact up to so many times the cutoff.
_IN_MOTION = 0.3  # Trials that begin at more than this share of their usual speed do not begin at rest.
_SPEED_STEPS = 3  # That speed is taken over so many samples, so that the sensor's noise does not pass for it.


@dataclass(frozen=True, eq=False)
class Decimated(Sampled):
    """Every `factor`-th sample of a trial set's signals, and the filters that go with them.

    Attributes:
        factor: The decimation factor.
        command: The robot's command (commands, samples), if it was recorded.
        stencils: (3, taps). Central differences for the value and for its first and second derivative.
        kernel: The smoother that every column and the load pass through.
        inner: The segments of the inner samples, which are those far enough from an end to have derivatives.
        inner_centres: The index of each inner sample among all samples.
        covariates: Each covariate's values at the inner samples, by name.
        shows_plan: (trials,), whether each was unperturbed.
        follows_a_plan: Whether the trials share a movement, about which the limb is perturbed.
        rig: What the position and the load have been corrected for. Those of its effects that are part of the limb act
            on the `motion`.
    """

    factor: int
    command: Array | None
    stencils: Array
    kernel: Array
    inner: Segments
    inner_centres: Array
    covariates: Mapping[str, Array]
    shows_plan: Array
    follows_a_plan: bool = False
    rig: Rig = field(default_factory=Rig)

    @property
    def filter_margin(self) -> float:
        """How far in s the decimation, the derivatives and the smoother together look to each side."""
        samples = 1 - 1 / self.factor + self.stencils.shape[1] // 2 + len(self.kernel) // 2
        return samples * self.step

    @property
    def inner_load(self) -> Array:
        return self.load.take(self.inner_centres, axis=1)

    @functools.cached_property
    def motion(self) -> Motion:
        """The position and its two derivatives at the inner samples."""
        position = self.position.take(self.inner_centres, axis=1)
        velocity = self._derivative(1)
        motion = Motion(
            position,
            velocity,
            acceleration=self._derivative(2),
            time=self.inner.steps * self.step,
            smooth_velocity=functools.partial(_smooth_velocity, velocity, self.inner, self.kernel),
            past=History(self.inner, self.step),
            covariates=self.covariates,
            rest=functools.partial(_rest, position, self.inner, len(self.kernel) // 2, self.follows_a_plan),
            less_plan=functools.partial(_less_plan, self.inner, self.shows_plan) if self.follows_a_plan else None,
        )
        return self.rig.act_on_limb(motion)

    def _derivative(self, order: int) -> Array:
        # All axes and segments are filtered as one sequence. They mix only at the ends, which are no inner samples.
        derivative = np.correlate(self.position.ravel(), self.stencils[order], "same")
        return derivative.reshape(self.position.shape).take(self.inner_centres, axis=1)

    @property
    def starts_in_motion(self) -> bool:
        """Whether the trials were cut out of an ongoing motion, so that what came before them is not known."""
        return _starts_in_motion(self.position, self.segments)


def _less_plan(segments: Segments, shows_plan: Array, values: Array) -> Array:
    """Take off `values` (..., samples) the mean of the trials that show the plan, or of all where none of those runs."""
    departures = np.ascontiguousarray(segments.less_mean_trial(values, values.ndim - 1))
    is_counted = shows_plan[segments.trial_of]
    counts = np.bincount(segments.step_index, is_counted)
    for signal in departures.reshape(-1, len(is_counted)):
        signal -= (np.bincount(segments.step_index, signal * is_counted) / np.maximum(counts, 1))[segments.step_index]
    return departures


def _starts_in_motion(position: Array, segments: Segments) -> bool:
    distance = np.linalg.norm(position[:, _SPEED_STEPS:] - position[:, :-_SPEED_STEPS], axis=0)
    starts = segments.start[segments.length > _SPEED_STEPS]
    is_within_a_segment = segments.segment_of[_SPEED_STEPS:] == segments.segment_of[:-_SPEED_STEPS]
    return bool(rms(distance[starts]) > _IN_MOTION * rms(distance[is_within_a_segment]))


def _rest(position: Array, segments: Segments, samples_at_rest: int, follows_a_plan: bool) -> Array:
    """Return where the limb would be without the perturbation, (axes, samples).

    In a movement that is the mean trial, and in a motion that never stops it is the median. Otherwise it is the mean of
    each trial's first few samples.
    """
    if follows_a_plan:
        return position - segments.less_mean_trial(position, 1)
    if _starts_in_motion(position, segments):
        return np.broadcast_to(np.median(position, axis=1, keepdims=True), position.shape)
    trial_of_sample = segments.trial[segments.segment_of]
    rest = np.empty(position.shape)
    for trial in np.unique(trial_of_sample):
        samples = np.flatnonzero(trial_of_sample == trial)
        rest[:, samples] = position[:, samples[: samples_at_rest + 1]].mean(axis=1, keepdims=True)
    return rest


def _smooth_velocity(velocity: Array, segments: Segments, kernel: Array) -> Array:
    """Return the velocity, smoothed if its noise would flip the sign of friction at random."""
    if noise_level(velocity.T).max() <= FRICTION_SPEED:
        return velocity
    return filtered(velocity, segments, kernel, -(len(kernel) // 2))


def decimate(signals: Signals, cutoff: float) -> Decimated:
    """Filter the signals against aliasing and keep every so many samples, as suits a `cutoff` in Hz."""
    if cutoff > highest_cutoff(signals.step):
        raise ArmidError(
            f"[fit] cutoff is {cutoff:g} Hz, too high for samples at {1 / signals.step:.4g} Hz. "
            "Set it to at most a quarter of the rate."
        )
    needed_rate = max(_SAMPLES_PER_PERIOD * cutoff, _SLOWEST_RATE)
    factor = max(int(1 / (signals.step * needed_rate) + 1e-6), 1)
    step = factor * signals.step
    segments, centres = signals.segments.decimated(factor, factor - 1)

    def decimated(values: Array) -> Array:
        return filter_at(values, antialiasing_kernel(factor), centres, len(segments.length))

    stencils = derivative_stencils(step, _EXACT_DERIVATIVES * cutoff)
    inner, inner_centres = segments.decimated(1, stencils.shape[1] // 2)
    return Decimated(
        segments=segments,
        step=step,
        position=decimated(signals.position),
        load=decimated(signals.load),
        force=None if signals.force is None else decimated(signals.force),
        factor=factor,
        command=None if signals.command is None else decimated(signals.command),
        stencils=stencils,
        kernel=smoothing_kernel(cutoff, step),
        inner=inner,
        inner_centres=inner_centres,
        covariates={name: values[centres][inner_centres] for name, values in signals.covariates.items()},
        shows_plan=~signals.is_perturbed,
    )

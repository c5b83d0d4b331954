"""The smoothed equations W θ = τ that every linear method solves.

Positions and loads are decimated alike. The regressor's columns are built from those samples, and columns and load then pass
through the same smoother, so that the equation stays exact. The smoother's output is kept only every few samples. Those
instants are the *rows*, and each row has one equation for each axis.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, rms
from armid.errors import ArmidError, TooLittleDataError
from armid.estimation.preparation.decimation import Decimated, decimate
from armid.estimation.preparation.low_rank_weighting import LowRankWeighting
from armid.estimation.preparation.trial_signals import Signals, too_short
from armid.mechanics.regressor import Motion, stacked
from armid.model.corrector import Corrector
from armid.model.model import Model, Product
from armid.rig.registry import Rig
from armid.setup import FitOptions
from armid.signals.lagging import filtered
from armid.signals.segments import Segments
from armid.signals.smoothing import filter_at

ROWS_PER_PERIOD = 4.6  # of the cutoff. Closer rows repeat each other.
# A spastic reflex varies by some ten times the noise. Weighted in full, that would pass for a different threshold.
_WEIGHT_OF_REFLEX = 0.1
_FEWEST_ROWS = 3  # in a segment, whose offset takes one
_MOST_LOST_TO_MEMORY = 0.25  # the share of a segment that may be left out because what came before it is not known
_BRIEF_BASELINE = (
    0.8  # Unperturbed trials shorter than this share of the others are a baseline, and not the same movement.
)
_LONGEST_TRANSIENT = 4.0  # s. Longer trials are of a continuous input, and not of one push.
_VARIES_AT_ONCE = 0.5  # So are those whose load changes by this share of its usual size within the first rows.

# Returns the rate of change of the subject's own load (axes, times), at times in s from the alignment.
Timing = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Smoother:
    """Takes values at the inner samples to rows, and takes off what the fit leaves free.

    Attributes:
        kernel: The smoother's taps.
        centres: The inner sample at which each row lies.
        segments: The segments of the rows.
        mean_subtracted: Whether the mean trial is taken off each trial, which removes a planned movement.
        timing: In a movement, what a trial's being slightly late does to its load, (axes, rows).
        weighting: In a movement, weights down the shapes in which the subject's plan varies between trials.
        reflex: The shapes (axes, rows) in which a reflex varies between trials. The last is its own, which is weighted
            down. The others are taken out.
    """

    kernel: Array
    centres: Array
    segments: Segments
    mean_subtracted: bool
    timing: Array | None
    weighting: LowRankWeighting | None = None
    reflex: tuple[Array, ...] = ()

    def smoothed(self, values: Array) -> Array:
        """Return (..., rows) from (..., inner samples)."""
        return filter_at(values, self.kernel, self.centres, len(self.segments.length))

    def columns(self, smooth: Array) -> Array:
        """Return (axes, rows, columns) from `smooth` (columns, axes, rows), without what the fit leaves free.

        That is the mean trial if it is subtracted, each segment's offset, and each segment's share of `timing`.
        """
        if self.mean_subtracted:
            smooth = self.segments.less_mean_trial(smooth, 2)
        centred = self.segments.centred(smooth, axis=2)
        data = np.ascontiguousarray(centred.T).swapaxes(0, 1)  # A row's axes lie together, as whitening needs them.
        if self.timing is not None:
            data = data - self._part_along(self.timing, data)
        for shape in self.reflex:
            weight = _WEIGHT_OF_REFLEX if shape is self.reflex[-1] else 0.0
            data = data - (1 - weight) * self._part_along(shape, data)
        return self.weighting(data) if self.weighting else data

    def with_variable_reflex(self, loads: Sequence[Array]) -> "Smoother":
        """Return a smoother whose `reflex` has these `loads` (axes, inner samples), each beyond those before it."""
        shapes: list[Array] = []
        for load in loads:
            shape = self.segments.centred(self.smoothed(load), axis=1)
            size = self.segments.means(np.square(shape), axis=1)
            for earlier in shapes:
                shape = shape - self._part_along(earlier, shape[..., None])[..., 0]
            is_new = self.segments.means(np.square(shape), axis=1) > 1e-9 * size  # and not just rounding
            shapes.append(shape * is_new[:, self.segments.segment_of])
        return replace(self, reflex=tuple(shapes))

    def _part_along(self, shape: Array, data: Array) -> Array:
        """Return the projection of `data` (axes, rows, columns) on a `shape` (axes, rows), in each segment."""
        centred = self.segments.centred(shape, axis=1)[..., None]
        covariance = self.segments.means((centred * data).sum(axis=0), axis=0)
        variance = self.segments.means((centred * centred).sum(axis=0), axis=0)
        return centred * (covariance / np.maximum(variance, 1e-300))[self.segments.segment_of]


# Returns the weighting for a smoother of these signals.
Plan = Callable[[Smoother, Decimated], LowRankWeighting]


@dataclass(frozen=True, eq=False, kw_only=True)
class Equations:
    """One equation for each axis every `interval` s, for trials that share their condition, posture and movement.

    Attributes:
        signals: The trials' signals at their own rate.
        recorded: The same, decimated.
        corrector: Corrects those for any rig.
        rig: How the rig is taken to differ from its setup.
        decimated: The recorded signals, corrected for that rig.
        smoother: Takes their samples to rows.
        interval: The time between rows, in s.
        data: (axes, rows, columns + 1). The `regressor` and, last, the `target`, without what the fit leaves free.
        position: (axes, rows), only smoothed.
        load: (axes, rows), only smoothed.
        command: (commands, rows of `command_segments`), smoothed. It covers whole trials, also outside the window.
        command_segments: The segments of the command's rows.
        command_rows: For each row of the equations, the row of the command at the same instant.
        known: In a free swing, the fixed parameters (columns,), whose load is the target for want of an applied one.
        measured: The load as rows, where a nonlinear model has made the target something else.
        even_part: (axes, rows, leading columns). The part of the columns that keeps its sign when the push is reversed,
            where that matters to the instrument.
        products: The columns that are a product, by their index, with their factor at the rows.
    """

    signals: Signals
    recorded: Decimated
    corrector: Corrector
    rig: Rig = field(default_factory=Rig)
    decimated: Decimated
    smoother: Smoother
    interval: float
    data: Array
    position: Array
    load: Array
    command: Array | None
    command_segments: Segments
    command_rows: Array
    known: Array | None = None
    measured: Array | None = None
    even_part: Array | None = None
    products: Mapping[int, Product] = field(default_factory=dict)

    @property
    def segments(self) -> Segments:
        return self.smoother.segments

    @property
    def mean_subtracted(self) -> bool:
        return self.smoother.mean_subtracted

    @property
    def swings_freely(self) -> bool:
        return self.known is not None

    @property
    def gain(self) -> float:
        """The share of white noise's standard deviation that passes the filters."""
        return math.sqrt(self.smoother.kernel @ self.smoother.kernel / self.decimated.factor)

    @property
    def regressor(self) -> Array:
        """W, (axes, rows, columns)."""
        return self.data[..., :-1]

    @property
    def target(self) -> Array:
        """τ, (axes, rows)."""
        return self.data[..., -1]

    @functools.cached_property
    def posture(self) -> tuple[float, ...]:
        """The mean position."""
        return tuple(self.position.mean(axis=1).tolist())

    @functools.cached_property
    def has_command(self) -> bool:
        """Whether a command was recorded, and is not constant."""
        return self.command is not None and bool((self.command != self.command[:, :1]).any())

    @functools.cached_property
    def is_continuous(self) -> bool:
        """Whether the load varies from the start, or for long. Then there is no onset, and no rest to count from."""
        if np.median(self.segments.length) * self.interval > _LONGEST_TRANSIENT:
            return True
        early_change = self.target[:, self.segments.start + 2] - self.target[:, self.segments.start]
        return rms(early_change) > _VARIES_AT_ONCE * rms(self.target)

    @property
    def trial(self) -> Array:
        """Each row's index into `signals.trials`."""
        return self.segments.trial[self.segments.segment_of]

    @property
    def time(self) -> Array:
        """Each row's time in s from its trial's alignment."""
        return self.segments.steps * self.interval

    def as_rows(self, values: Array) -> Array:
        """Return (axes, rows) from a load (axes, inner samples), treated as the target is."""
        return self.smoother.columns(self.smoother.smoothed(values)[None])[..., 0]

    def residual(self, values: Array) -> Array:
        """Return τ − W θ, (axes, rows), for `values` θ with one entry for each column."""
        return self.data @ np.append(-values, 1.0)

    def with_rig(self, rig: Rig, model: Model, linearised_at: Array | None = None) -> "Equations":
        """Return these equations with the signals corrected for `rig`, and a nonlinear model linearised at given values.

        For a load f(θ) that is not linear, τ ≈ f(θ0) + W (θ − θ0). So the target becomes τ − f(θ0) + W θ0, and any linear
        method that solves for θ then takes one Gauss–Newton step.
        """
        if not (rig.effects or self.rig.effects) and linearised_at is None:
            return self if rig.subtracted_mass == self.rig.subtracted_mass else replace(self, rig=rig)
        decimated = self.corrected_for(rig)
        rows = _smoothed_rows(decimated, self.smoother, model, linearised_at)
        even_part = _even_part_of_inertia(decimated, self.smoother, model)
        measured = None
        if linearised_at is not None:
            measured = rows.data[..., -1].copy()
            model_load = self.as_rows(model.load(decimated.motion, linearised_at))
            rows.data[..., -1] += rows.data[..., :-1] @ linearised_at - model_load
            if model.has_stretch_reflex and self.command is not None:
                even_part = self._with_even_part_of_reflex(even_part, rows.data, decimated, model, linearised_at)
        rebuilt = replace(self, rig=rig, decimated=decimated, measured=measured, even_part=even_part, **rows._asdict())
        return rebuilt if self.known is None else rebuilt.swinging(self.known)

    def swinging(self, known: Array) -> "Equations":
        """Return the equations with the load of the `known` parameters (columns,) moved into the target."""
        known_load = self.regressor @ known
        regressor = np.where(known != 0, 0.0, self.regressor)
        data = np.concatenate([regressor, (self.target - known_load)[..., None]], axis=2)
        measured = None if self.measured is None else self.measured - known_load
        return replace(self, data=data, known=known, measured=measured)

    def corrected_for(self, rig: Rig) -> Decimated:
        """Return the recorded signals as they are with this rig."""
        if rig is self.rig:
            return self.decimated
        if not rig.effects:
            return self.recorded
        position, load = self.corrector(rig)
        return replace(self.recorded, position=position, load=load, rig=rig)

    def _with_even_part_of_reflex(
        self, of_inertia: Array | None, data: Array, decimated: Decimated, model: Model, linearised_at: Array
    ) -> Array:
        """A one-sided reflex's even part is half the difference from the same reflex on the other side."""
        other_side = model.with_variation(sides=[-side for side in model.variation.sides])
        mirrored = _smoothed_rows(decimated, self.smoother, other_side, linearised_at).data
        even_part = (data[..., :-1] - mirrored[..., :-1]) / 2
        if of_inertia is not None:
            even_part[..., : of_inertia.shape[2]] += of_inertia
        return even_part


class _Rows(NamedTuple):
    """The attributes of `Equations` that change with the rig."""

    data: Array
    position: Array
    load: Array


class _Window(NamedTuple):
    """The rows that are fitted: their segments, their inner samples, and which segments of the samples have any."""

    segments: Segments
    centres: Array
    has_rows: Array


def build_equations(
    signals: Signals,
    model: Model,
    options: FitOptions,
    timing: Timing | None = None,
    memory: float = 0.0,
    plan: Plan | None = None,
) -> Equations:
    """Smooth first and cut the window after. A trial that starts in motion also loses its first `memory` s."""
    decimated = decimate(signals, options.cutoff)
    mean_subtracted = is_mean_subtracted(signals, options)
    decimated = replace(decimated, follows_a_plan=mean_subtracted)
    stride = max(round(1 / (ROWS_PER_PERIOD * options.cutoff * decimated.step)), 1)
    interval = stride * decimated.step

    window = _rows_in_window(signals, decimated, stride, options)
    if memory and decimated.starts_in_motion:
        window = _without_unknown_past(window, decimated, stride, memory)
    segments = window.segments
    lateness = timing(segments.steps * interval) if timing else None
    smoother = Smoother(decimated.kernel, window.centres, segments, mean_subtracted, lateness)
    if plan:
        smoother = replace(smoother, weighting=plan(smoother, decimated))

    command_segments, command_centres = decimated.segments.decimated(stride, 0)
    command = None
    if decimated.command is not None:
        command = filtered(decimated.command, decimated.segments, decimated.kernel, -(len(decimated.kernel) // 2))
        command = command.take(command_centres, axis=1)
    row_of_step_zero = (command_segments.start - command_segments.first)[window.has_rows]

    products = {}
    for column, product in model.products(decimated.motion).items():
        products[column] = product._replace(factor=smoother.smoothed(product.factor.astype(float)))
    return Equations(
        signals=signals,
        recorded=decimated,
        corrector=model.limb.corrector(decimated, signals.trials),
        decimated=decimated,
        smoother=smoother,
        interval=interval,
        command=command,
        command_segments=command_segments,
        command_rows=segments.steps + row_of_step_zero[segments.segment_of],
        even_part=_even_part_of_inertia(decimated, smoother, model),
        products=products,
        **_smoothed_rows(decimated, smoother, model)._asdict(),
    )


def _smoothed_rows(decimated: Decimated, smoother: Smoother, model: Model, linearised_at: Array | None = None) -> _Rows:
    regressor = smoother.smoothed(model.columns(decimated.motion, linearised_at))
    load = smoother.smoothed(decimated.inner_load)
    data = smoother.columns(np.concatenate([regressor, load[None]]))
    return _Rows(data, smoother.smoothed(decimated.motion.position), load)


def _even_part_of_inertia(decimated: Decimated, smoother: Smoother, model: Model) -> Array | None:
    """Return the mean of the inertia's columns for this motion and for its mirror image about the mean posture.

    It is needed only where it is much of what tells one column from the others, and a command may be the instrument.
    """
    motion = decimated.motion
    if decimated.command is None or smoother.mean_subtracted or not model.inertia:
        return None
    if not model.limb.is_far_from_linear(motion.position):
        return None
    centre = motion.position.mean(axis=1, keepdims=True)
    mirrored = Motion(2 * centre - motion.position, -motion.velocity, -motion.acceleration)
    even_part = (
        stacked(model.inertia.columns(motion), motion) + stacked(model.inertia.columns(mirrored), mirrored)
    ) / 2
    return smoother.columns(smoother.smoothed(even_part))


def is_mean_subtracted(signals: Signals, options: FitOptions) -> bool:
    """Whether the mean trial is subtracted: if that is asked for, in a profile, or where some trials are unperturbed."""
    if options.subtract_movement is False:
        return False
    trials = signals.trials
    first_samples, last_samples = signals.ends
    lengths = last_samples - first_samples
    is_asked_for = options.subtract_movement or options.profile
    if not is_asked_for and not _has_catch_trials(signals, lengths):
        return False
    if is_asked_for and len(trials) < 3:
        raise TooLittleDataError(
            f"{trials[0].place}: subtracting a movement takes at least 3 trials of it. Record more, or check the labels."
        )
    second_longest, longest = np.sort(lengths)[-2:]
    if not options.span and longest - second_longest > lengths.sum() / 2:
        raise ArmidError(
            f"{trials[int(lengths.argmax())].place}: most of this trial comes after the others have ended, where "
            "subtracting the mean trial would leave nothing. Cut it into trials, give a [fit] window, or set [fit] "
            "subtract_movement = false."
        )
    return True


def _has_catch_trials(signals: Signals, lengths: Array) -> bool:
    """Whether some trials are unperturbed, and are more than a brief baseline at rest.

    Past the end of such a baseline, the mean trial would be the response itself.
    """
    is_unperturbed = np.array([trial.unperturbed for trial in signals.trials])
    if is_unperturbed.all() or not is_unperturbed.any():
        return False
    are_brief = lengths[is_unperturbed].max() < _BRIEF_BASELINE * np.median(lengths[~is_unperturbed])
    return not are_brief or signals.has_plan


def _rows_in_window(signals: Signals, decimated: Decimated, stride: int, options: FitOptions) -> _Window:
    """Place a row at every `stride`-th inner sample that is in [fit] window, and has room for the smoother."""
    interval = stride * decimated.step
    margin = len(decimated.kernel) // 2
    bounds = None
    if options.span:
        start, end = options.span
        bounds = (math.ceil(start / interval - 1e-6), math.floor(end / interval + 1e-6))
    segments, centres = decimated.inner.decimated(stride, margin, bounds)
    has_rows = segments.length >= _FEWEST_ROWS
    if has_rows.all():
        return _Window(segments, centres, has_rows)
    trials_without_rows = set(segments.trial.tolist()) - set(segments.trial[has_rows].tolist())
    if trials_without_rows:
        raise _no_rows_error(signals, decimated, stride, options, min(trials_without_rows))
    long_enough = Segments(segments.trial[has_rows], segments.first[has_rows], segments.length[has_rows])
    return _Window(long_enough, centres[has_rows[segments.segment_of]], has_rows)


def _no_rows_error(signals: Signals, decimated: Decimated, stride: int, options: FitOptions, index: int) -> ArmidError:
    """Say why the trial of this index has no rows: the window misses it, or it is too short."""
    trial = signals.trials[index]
    needed = _FEWEST_ROWS * stride * decimated.step
    without_window, _ = decimated.inner.decimated(stride, len(decimated.kernel) // 2)
    if options.span and without_window.length[without_window.trial == index].max() >= _FEWEST_ROWS:
        return ArmidError(
            f"{trial.place}: less than {needed:.2g} s of [fit] window {list(options.span)} lies in the trial, which is "
            f"{np.ptp(trial.time):.3g} s long and loses {decimated.filter_margin:.2g} s at each end to the smoother. "
            "Widen or move it."
        )
    return too_short(
        trial, f"is too short to filter: it needs {2 * decimated.filter_margin + needed:.2g} s without a gap"
    )


def _without_unknown_past(window: _Window, decimated: Decimated, stride: int, memory: float) -> _Window:
    """Leave out the rows whose load depends on the motion of up to `memory` s before their segment began."""
    segments = window.segments
    first_known_step = decimated.inner.first[window.has_rows] + len(decimated.kernel) // 2 + memory / decimated.step
    lost_rows = np.ceil(first_known_step / stride) - segments.first
    lost_rows = np.clip(lost_rows, 0, _MOST_LOST_TO_MEMORY * segments.length).astype(int)
    remaining = Segments(segments.trial, segments.first + lost_rows, segments.length - lost_rows)
    remains = segments.steps >= remaining.first[segments.segment_of]
    return _Window(remaining, window.centres[remains], window.has_rows)

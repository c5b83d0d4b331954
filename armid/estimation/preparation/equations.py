"""The smoothed equations that every linear method solves.

Positions and loads are decimated alike to about 20 samples per period of the cutoff. The regressor's columns are built
from those, and columns and torque then pass through the same smoother, so that W θ = τ stays exact.
"""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from armid.arrays import Array, rms
from armid.errors import ArmidError
from armid.estimation.preparation.decimation import Decimated, decimate
from armid.estimation.preparation.low_rank_weighting import LowRankWeighting
from armid.estimation.preparation.selection import Signals, too_short
from armid.mechanics.regressor import Motion, stacked, stacked_through
from armid.model.model import Model
from armid.model.rig import Corrector, Rig
from armid.setup import FitOptions
from armid.signals.lagging import filtered
from armid.signals.segments import Segments
from armid.signals.smoothing import filter_at

ROWS_PER_PERIOD = 4.6  # closer rows repeat each other
_AS_LONG = 0.8
_MOST_LEAD = 0.25  # of a run
_IN_MOTION = 0.3  # of the usual speed
_FEWEST_ROWS = 3  # in a run; its offset takes one


Timing = Callable[[Array], Array]  # the slope of the subject's own torque (axes, times) at times from the alignment


@dataclass(frozen=True, eq=False)
class Smoother:
    """From values at the decimated inner samples to rows, at `centres`, without what the fit leaves free."""

    kernel: Array
    centres: Array
    segments: Segments
    mean_subtracted: bool
    timing: Array | None  # the effect (axes, rows) of a trial's being slightly late
    weighting: LowRankWeighting | None = None  # of the shapes in which the subject's plan varies

    def smoothed(self, values: Array) -> Array:
        return filter_at(values, self.kernel, self.centres, len(self.segments.length))

    def columns(self, smooth: Array) -> Array:
        """(axes, rows, columns) from `smooth` (columns, axes, rows), less the mean trial and each run's offset and timing."""
        smooth = self.segments.less_mean_trial(smooth, 2) if self.mean_subtracted else smooth
        data = np.ascontiguousarray(self.segments.centred(smooth, axis=2).T).swapaxes(0, 1)
        if self.timing is not None:
            effect = self.segments.centred(self.timing, axis=1)[..., None]
            shared, own = (self.segments.means((effect * values).sum(axis=0), axis=0) for values in (data, effect))
            data = data - effect * (shared / np.maximum(own, 1e-300))[self.segments.segment_of]
        return self.weighting(data) if self.weighting else data

    def with_offsets(self, smooth: Array) -> Array:
        """The same as (columns, axes, rows), where each run may keep an offset, since whitening takes that off anyway."""
        if self.mean_subtracted or self.timing is not None or self.weighting:
            return self.columns(smooth).transpose(2, 0, 1)
        return smooth


Plan = Callable[[Smoother, Decimated], LowRankWeighting]  # gives a smoother its discount


@dataclass(frozen=True, eq=False)
class Equations:
    """One equation per axis every `interval` s, for trials that share their subject, condition and posture.

    decimated        the `recorded` signals, corrected for the `rig`
    data             (axes, rows, columns + 1): the `regressor` and, last, the `target`, each less its run's mean
    position, load   (axes, rows), smoothed, with their means
    command          (commands, rows of `command_segments`), smoothed, over whole trials and so also outside the window
    swings_freely    whether the target is the load of the fixed parameters, for want of an applied one
    measured         the load, where the target also holds what a reflex's derivatives miss of it
    even_part        (axes, rows, columns): the part that keeps its sign when the push is reversed, where that matters
    products         by column, for those that are a product: the columns whose sum is the plain part, and the factor
    """

    signals: Signals
    recorded: Decimated
    corrector: Corrector
    decimated: Decimated
    smoother: Smoother
    interval: float
    data: Array
    position: Array
    load: Array
    command: Array | None
    command_segments: Segments
    command_rows: Array
    rig: Rig = field(default_factory=Rig)
    swings_freely: bool = False
    measured: Array | None = None
    even_part: Array | None = None
    products: Mapping[int, tuple[tuple[int, ...], Array]] = field(default_factory=dict)

    @property
    def segments(self) -> Segments:
        return self.smoother.segments

    @property
    def mean_subtracted(self) -> bool:
        return self.smoother.mean_subtracted

    @property
    def gain(self) -> float:
        """The share of white noise's standard deviation that passes the filters."""
        return math.sqrt(self.smoother.kernel @ self.smoother.kernel / self.decimated.factor)

    @property
    def regressor(self) -> Array:
        return self.data[..., :-1]

    @property
    def target(self) -> Array:
        return self.data[..., -1]

    @functools.cached_property
    def posture(self) -> tuple[float, ...]:
        """The mean position."""
        return tuple(self.position.mean(axis=1).tolist())

    @functools.cached_property
    def has_command(self) -> bool:
        return self.command is not None and bool((self.command != self.command[:, :1]).any())

    @property
    def trial(self) -> Array:
        """Each row's index into `signals.trials`."""
        return self.segments.trial[self.segments.segment_of]

    @property
    def time(self) -> Array:
        """Each row's time in s from its trial's alignment."""
        return self.segments.steps * self.interval

    def corrected(self, rig: Rig) -> Decimated:
        if rig is self.rig:
            return self.decimated
        if rig.is_as_stated:
            return self.recorded
        position, load = self.corrector(rig)
        return replace(self.recorded, position=position, load=load)

    def with_rig(self, rig: Rig, model: Model, about: Array | None = None) -> "Equations":
        """The same equations, if the rig departs so from its setup; with a reflex, `about` these values."""
        if rig.is_as_stated and self.rig.is_as_stated and about is None:
            return self if rig.is_like(self.rig) else replace(self, rig=rig)
        thin = self.corrected(rig)
        data, position, load = _rows(thin, self.smoother, model, about)
        even = _even_part(thin, self.smoother, model)
        if about is None:
            return replace(self, rig=rig, decimated=thin, data=data, position=position, load=load, even_part=even)
        measured = data[..., -1].copy()
        data[..., -1] += data[..., :-1] @ about - self.as_rows(model.load(thin.motion, about))
        if model.has_stretch_reflex and self.command is not None:
            mirror = model.with_variation(sides=[-side for side in model.variation.sides])
            one_sided = (data[..., :-1] - _rows(thin, self.smoother, mirror, about)[0][..., :-1]) / 2
            if even is not None:
                one_sided[..., : even.shape[2]] += even
            even = one_sided
        return replace(
            self,
            rig=rig,
            decimated=thin,
            data=data,
            position=position,
            load=load,
            measured=measured,
            even_part=even,
        )

    def as_rows(self, values: Array) -> Array:
        """(axes, rows) from `values` at the inner samples."""
        return self.smoother.columns(self.smoother.smoothed(values)[None])[..., 0]

    def residual(self, values: Array) -> Array:
        """Torque less the model's, (axes, rows), for one value per column."""
        return self.data @ np.append(-values, 1.0)


def starts_in_motion(thin: Decimated) -> bool:
    """Whether the runs were cut out of an ongoing motion, so that what came before them is not known."""
    moves = np.linalg.norm(thin.position[:, 3:] - thin.position[:, :-3], axis=0)
    starts, inside = (
        thin.segments.start[thin.segments.length > 3],
        thin.segments.segment_of[3:] == thin.segments.segment_of[:-3],
    )
    return bool(rms(moves[starts]) > _IN_MOTION * rms(moves[inside]))


def build_equations(
    signals: Signals,
    model: Model,
    options: FitOptions,
    timing: Timing | None = None,
    memory: float = 0.0,
    plan: Plan | None = None,
) -> Equations:
    """Smooth first and cut the window after. A run that starts in motion also loses its first `memory` s."""
    thin, mean_subtracted = decimate(signals, options.cutoff), is_mean_subtracted(signals, options)
    stride = max(round(1 / (ROWS_PER_PERIOD * options.cutoff * thin.step)), 1)
    interval, half = stride * thin.step, len(thin.kernel) // 2
    segments, centres, kept = _windowed(signals, thin.inner, stride, half, options, interval, thin.filter_margin)
    if memory and starts_in_motion(thin):
        known = thin.inner.first[kept] + half + memory / thin.step
        lead = np.clip(np.ceil(known / stride) - segments.first, 0, _MOST_LEAD * segments.length).astype(int)
        centres = centres[segments.steps >= (segments.first + lead)[segments.segment_of]]
        segments = Segments(segments.trial, segments.first + lead, segments.length - lead)
    smoother = Smoother(
        thin.kernel, centres, segments, mean_subtracted, timing(segments.steps * interval) if timing else None
    )
    smoother = replace(smoother, weighting=plan(smoother, thin)) if plan else smoother
    command_segments, at = thin.segments.decimated(stride, 0)
    command = (
        None if thin.command is None else filtered(thin.command, thin.segments, thin.kernel, -half).take(at, axis=1)
    )
    command_rows = segments.steps + (command_segments.start - command_segments.first)[kept][segments.segment_of]
    rows = _rows(thin, smoother, model)
    products = {
        at: (plain, smoother.smoothed(1.0 * factor)) for at, (plain, factor) in model.products(thin.motion).items()
    }
    corrector = model.limb.corrector(thin, signals.trials)
    return Equations(
        signals,
        thin,
        corrector,
        thin,
        smoother,
        interval,
        *rows,
        command,
        command_segments,
        command_rows,
        even_part=_even_part(thin, smoother, model),
        products=products,
    )


def _rows(thin: Decimated, smoother: Smoother, model: Model, about: Array | None = None) -> tuple[Array, Array, Array]:
    """The data, the position and the load."""
    motion = thin.motion
    columns = model.plain_columns(motion) if about is None else model.columns(motion, about)
    smooth = stacked_through(smoother.smoothed, [*columns, thin.inner_load, motion.position], motion)
    return smoother.columns(smooth[:-1]), smooth[-1], smooth[-2]


def _even_part(thin: Decimated, smoother: Smoother, model: Model) -> Array | None:
    """Of the inertia's columns, where it is much of all that tells one from the others, and a command may be the instrument."""
    motion, inertia = thin.motion, model.inertia
    if (
        thin.command is None
        or smoother.mean_subtracted
        or not inertia
        or not model.limb.is_far_from_linear(motion.position)
    ):
        return None
    centre = motion.position.mean(axis=1, keepdims=True)
    mirrored = Motion(2 * centre - motion.position, -motion.velocity, -motion.acceleration)
    even = sum(stacked(inertia.columns(own), own) for own in (motion, mirrored)) / 2
    return smoother.columns(smoother.smoothed(np.asarray(even)))


def is_mean_subtracted(signals: Signals, options: FitOptions) -> bool:
    """Whether the mean trial is subtracted: if asked, for a profile, or where only some trials are unperturbed.

    Unperturbed trials that are brief and at rest are only a baseline: past their end, the mean would be the response itself.
    """
    trials, (first, last) = signals.trials, signals.ends
    planned, lengths = np.array([trial.unperturbed for trial in trials]), last - first
    if options.subtract_movement is None and not options.profile:
        if planned.all() or not planned.any():
            return False
        if lengths[planned].max() < _AS_LONG * np.median(lengths[~planned]) and not signals.has_plan:
            return False
    elif options.subtract_movement is False:
        return False
    elif len(trials) < 3:
        raise ArmidError(
            f"{trials[0].place}: subtracting a movement takes at least 3 trials of it. Record more, or check the labels."
        )
    if not options.span and lengths.max() - np.sort(lengths)[-2] > lengths.sum() / 2:
        raise ArmidError(
            f"{trials[int(lengths.argmax())].place}: most of this trial comes after the others have ended, where subtracting the "
            "mean trial would leave nothing. Cut it into trials, give a [fit] window, or set [fit] subtract_movement = false."
        )
    return True


def _windowed(
    signals: Signals,
    inner: Segments,
    stride: int,
    margin: int,
    options: FitOptions,
    interval: float,
    filter_margin: float,
) -> tuple[Segments, Array, Array]:
    """The runs of rows inside the window, their centres in `inner`, and which of its runs they are."""
    window = options.span
    bounds = (math.ceil(window[0] / interval - 1e-6), math.floor(window[1] / interval + 1e-6)) if window else None
    segments, centres = inner.decimated(stride, margin, bounds)
    kept = segments.length >= _FEWEST_ROWS
    for index in sorted(set(segments.trial.tolist()) - set(segments.trial[kept].tolist()))[:1]:
        trial, needed = signals.trials[index], _FEWEST_ROWS * interval
        if window and inner.decimated(stride, margin)[0].length[segments.trial == index].max() >= _FEWEST_ROWS:
            raise ArmidError(
                f"{trial.place}: less than {needed:.2g} s of [fit] window {list(window)} lies in the trial, which is "
                f"{np.ptp(trial.time):.3g} s long and loses {filter_margin:.2g} s at each end to the smoother. Widen or move it."
            )
        raise too_short(trial, f"is too short to filter: it needs {2 * filter_margin + needed:.2g} s without a gap")
    if kept.all():
        return segments, centres, kept
    return (
        Segments(segments.trial[kept], segments.first[kept], segments.length[kept]),
        centres[kept[segments.segment_of]],
        kept,
    )

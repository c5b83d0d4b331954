"""Aligning the trials, which for reaches that did not start together means lining them up in time.

The hand's path is no guide, since the perturbation bends it. The subject's own torque, τ − W θ, is: it holds the
plan and its feedforward. But a small shift looks much like an error in K and B, so shifts that were estimated are
never trusted: the fit then leaves each trial's timing free.
"""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.estimation.methods.linear import best_linear
from armid.estimation.plans import ROUNDING_FLOOR_FACTOR, with_low_rank_weighting
from armid.estimation.preparation.alignment import MOVEMENT, alignment_times
from armid.estimation.preparation.equations import Equations, Timing, is_mean_subtracted
from armid.estimation.preparation.problem import Problem, TrialSet, build_problem
from armid.estimation.preparation.trial_signals import Signals
from armid.estimation.solving.instruments import repeat_sets
from armid.model.model import Model
from armid.model.settings import ModelSettings
from armid.setup import FitOptions
from armid.signals.onsets import find_onset
from armid.signals.smoothing import smoothed
from armid.signals.trial import Trial
from armid.signals.whitening import innovation_filter, whiten

# In rad. If the mean trial travels less, it is a posture, with nothing to line up.
_LEAST_TRAVEL = np.radians(8)
# In s. Trials whose timing differs by less count as starting together.
_TOGETHER = 0.012
# Repeats are pushed together if this share of them lie within half of that time.
_SHARE_PUSHED_TOGETHER = 0.75
# A push's edges are found after smoothing at this cutoff in Hz, but at no more than this share of the sampling rate.
_EDGE_CUTOFF = 13.0
_EDGE_CUTOFF_SHARE = 0.2

# Reaches are staggered if the mean χ² of their lateness is this many standard deviations above what noise gives,
_STAGGERED_DEVIATIONS = 7.0
# or if this share of the torque's variance is left over. Whitening would hide shifts that large.
_STAGGERED_RESIDUAL = 0.5
# In cycles per row. The rate of change of the subject's torque is smoothed so, since a plan is slow and that rate noisy.
_RATE_CUTOFF = 0.06

# Lining up takes so many rounds. The limb's parameters are fitted anew in some, once the trials lie roughly together.
_ROUNDS = 5
_REFITTING_ROUNDS = (2, 3)
# In rows. Lags are sought on a grid this fine, up to a third of the trial to each side.
_LAG_RESOLUTION = 0.125


def moves(signals: Signals, options: FitOptions) -> bool:
    """Say whether the trials are reaches: their mean is subtracted, and it ends far from where it began."""
    if not is_mean_subtracted(signals, options):
        return False
    travel = signals.position[:, signals.ends.last] - signals.position[:, signals.ends.first]
    return bool(np.abs(travel.mean(axis=1)).max() > _LEAST_TRAVEL)


def is_reach(signals: Signals, options: FitOptions) -> bool:
    """Say whether the trials follow a planned movement, even one that ends where it began."""
    return signals.has_plan or moves(signals, options)


def aligned_problem(trial_sets: Sequence[Signals], model: Model, options: FitOptions) -> Problem:
    """Build the problem with its trials aligned, and with the ways in which its reaches differ weighted down."""
    dropped: list[Trial] = []
    for signals in trial_sets:
        dropped += _reaches_without_event(signals, options)
    if dropped:
        trial_sets = [signals.without(dropped) for signals in trial_sets]
        options = replace(options, subtract_movement=True)

    problem = _align(trial_sets, model, options)
    notices = list(problem.notices)
    if dropped:
        message = (
            f"The unperturbed reaches {listing(trial.name for trial in dropped)} have no event '{options.align}', whose "
            "time varies, and were left out. The mean of the perturbed reaches is subtracted instead. Record the event "
            "on every trial to use them."
        )
        notices.append(Notice("skipped", message))

    if any(moves(signals, options) or _subtracts_a_plan(signals, options) for signals in trial_sets):
        with contextlib.suppress(ArmidError):  # where the plans are all that varies, nothing would be left to fit
            problem = with_low_rank_weighting(problem)
    return replace(problem, notices=notices)


def _subtracts_a_plan(signals: Signals, options: FitOptions) -> bool:
    return signals.has_plan and is_mean_subtracted(signals, options)


def _reaches_without_event(signals: Signals, options: FitOptions) -> list[Trial]:
    """Return the unperturbed reaches that lack the event to align by, unless the others all have it at one time."""
    event = options.align or ""
    times = [trial.events[event] - trial.time[0] for trial in signals.trials if event in trial.events]
    if not times or np.ptp(times) < _TOGETHER or not _subtracts_a_plan(signals, options):
        return []
    return [trial for trial in signals.trials if trial.unperturbed and event not in trial.events]


def _align(trial_sets: Sequence[Signals], model: Model, options: FitOptions) -> Problem:
    """Align the trials as the options ask; or line them up, if they are reaches that no event holds together."""
    if _are_reaches_without_event(trial_sets, model, options):
        reaches = _ShiftedReaches.as_recorded(trial_sets, model, options.cutoff)
        are_staggered = not _are_pushed_together(trial_sets) and _are_staggered(reaches)
        if are_staggered or options.align == "onset":
            return _align_reaches(reaches, are_staggered, model, options)
    aligned = [
        signals.counted_from(alignment_times(signals.trials, options.align, model.limb)) for signals in trial_sets
    ]
    return build_problem(aligned, model, options)


def _are_reaches_without_event(trial_sets: Sequence[Signals], model: Model, options: FitOptions) -> bool:
    if model.limb.holds_at_one_posture or options.align not in (None, MOVEMENT, "onset"):
        return False
    for signals in trial_sets:
        if any(options.align in trial.events for trial in signals.trials):
            return False
    return any(moves(signals, options) for signals in trial_sets)


@dataclass(frozen=True, eq=False)
class _ShiftedReaches:
    """Reaches whose time counts from some shift after each one's first sample.

    Attributes:
        trial_sets: Their signals.
        model: The limb with its default terms, which is enough to line them up.
        cutoff: The smoother's, in Hz.
        shifts: (trials of all trial sets,) in s.
    """

    trial_sets: Sequence[Signals]
    model: Model
    cutoff: float
    shifts: Array

    @classmethod
    def as_recorded(cls, trial_sets: Sequence[Signals], model: Model, cutoff: float) -> "_ShiftedReaches":
        trial_count = sum(len(signals.trials) for signals in trial_sets)
        return cls(trial_sets, Model(model.limb, ModelSettings()), cutoff, np.zeros(trial_count))

    def aligned_signals(self, origin: float = 0.0) -> list[Signals]:
        """Return the signals with their time counting from `origin` s after each trial's shifted start."""
        boundaries = np.cumsum([len(signals.trials) for signals in self.trial_sets])[:-1]
        aligned = []
        for signals, shifts in zip(self.trial_sets, np.split(self.shifts, boundaries), strict=True):
            starts = np.array([trial.time[0] for trial in signals.trials])
            aligned.append(signals.counted_from(starts + (shifts + origin)))
        return aligned

    def problem(self, *, subtract_mean: bool, timing: Sequence[Timing] = ()) -> Problem:
        """Build the problem of the whole trials, with no window."""
        options = FitOptions(cutoff=self.cutoff, subtract_movement=subtract_mean)
        return build_problem(self.aligned_signals(), self.model, options, timing)

    def fit(self, timing: Sequence[Timing] = ()) -> list[Array]:
        """Return each trial set's inertia, K and B. With a `timing`, each trial may be slightly late."""
        return _fit_each_trial_set(self.problem(subtract_mean=True, timing=timing))

    def timing(self, values: Sequence[Array], origin: float = 0.0) -> list[Timing]:
        """Return, for each trial set and its `values`, the mean rate of change of the subject's own torque."""
        pairs = zip(self.problem(subtract_mean=False).trial_sets, values, strict=True)
        return [_torque_rate(trial_set.equations, cell_values, origin) for trial_set, cell_values in pairs]

    def lags(self, values: Sequence[Array]) -> Array:
        """Return by how many s each trial still lags the others of its trial set, for each trial set's `values`."""
        pairs = zip(self.problem(subtract_mean=False).trial_sets, values, strict=True)
        return np.concatenate([_lags(trial_set, cell_values) for trial_set, cell_values in pairs])


def _align_reaches(reaches: _ShiftedReaches, are_staggered: bool, model: Model, options: FitOptions) -> Problem:
    """Line up reaches that are staggered, and count their time from the typical onset if the options ask for that."""
    notices = []
    if are_staggered:
        lined_up = _line_up(reaches)
        if lined_up is None:
            message = (
                "The subject's torque differs too much between trials of one movement to line them up, so their mean "
                "does not remove the movement. Name an event in [fit] align, and check the movement labels."
            )
            notices.append(Notice("large_movement", message))
        else:
            reaches = lined_up
            message = (
                f"The movements start up to {1000 * np.ptp(reaches.shifts):.0f} ms apart, and were lined up. Their timing "
                "had to be estimated too, which widens the confidence intervals. An event in [fit] align would avoid that."
            )
            notices.append(Notice("aligned", message))
    origin = _typical_onset(reaches.problem(subtract_mean=True)) if options.align == "onset" else 0.0
    timing = reaches.timing(reaches.fit(), origin) if reaches.shifts.any() else []
    options = replace(options, align=options.align or MOVEMENT)
    return replace(build_problem(reaches.aligned_signals(origin), model, options, timing), notices=notices)


def _are_pushed_together(trial_sets: Sequence[Signals]) -> bool:
    """Say whether repeats are pushed at one time from their start. Lining up their reaches would stagger the pushes."""
    lags = []
    for signals in trial_sets:
        for first, *repeats in _push_edges_by_label(signals).values():
            for repeat in repeats:
                lag_in_samples = np.correlate(repeat, first, "full").argmax() + 1 - len(first)
                lags.append(lag_in_samples * signals.step)
    if not lags:
        return False
    return bool(np.quantile(np.abs(lags), _SHARE_PUSHED_TOGETHER) < _TOGETHER / 2)


def _push_edges_by_label(signals: Signals) -> dict[str, list[Array]]:
    """Return each perturbed trial's squared change of input (samples − 1,), which peaks at the edges of its push."""
    pushes = signals.load if signals.command is None else signals.command
    cutoff = min(_EDGE_CUTOFF, _EDGE_CUTOFF_SHARE / signals.step)
    edges_by_label: dict[str, list[Array]] = {}
    for trial, push in zip(signals.trials, signals.split_by_trial(pushes), strict=True):
        if not trial.unperturbed:
            changes = np.diff(smoothed(push.T, signals.step, cutoff), axis=0)
            edges_by_label.setdefault(trial.labels.get("perturbation", ""), []).append(np.square(changes).sum(axis=1))
    return edges_by_label


def _are_staggered(reaches: _ShiftedReaches) -> bool:
    """Say whether small shifts in time would explain far more of the whitened residual than noise lets them.

    Without shifts, the variance of the lateness scores, pooled over d degrees of freedom, is 1 ± √(2 / d).
    """
    problem = reaches.problem(subtract_mean=True)
    values = _fit_each_trial_set(problem)
    sum_of_squares = 0.0
    dof = 0
    for trial_set, cell_values, timing in zip(problem.trial_sets, values, reaches.timing(values), strict=True):
        equations = trial_set.equations
        residual = equations.residual(cell_values)
        if residual.var() > _STAGGERED_RESIDUAL * equations.target.var():
            return True
        scores = _lateness_scores(equations, residual, timing)
        # What repeats have in common is a misfit of the model, not a difference in timing.
        sets = repeat_sets(trial_set)[equations.segments.trial]
        for number in np.unique(sets):
            set_scores = scores[sets == number]
            sum_of_squares += np.square(set_scores - set_scores.mean()).sum()
            dof += len(set_scores) - 1
    return bool(dof and sum_of_squares / dof > 1 + _STAGGERED_DEVIATIONS * np.sqrt(2 / dof))


def _lateness_scores(equations: Equations, residual: Array, timing: Timing) -> Array:
    """Return each segment's z-score e·g / |g|, for its whitened residual e and the whitened effect g of a small shift."""
    segments = equations.segments
    innovation = innovation_filter(residual, ROUNDING_FLOOR_FACTOR * equations.target, segments)
    white = whiten(np.stack([residual, timing(equations.time)], axis=2), innovation, segments)
    white_residual = white[..., 0]
    white_effect = white[..., 1]
    products = np.add.reduceat((white_residual * white_effect).sum(axis=0), segments.start)
    squared_lengths = np.add.reduceat(np.square(white_effect).sum(axis=0), segments.start)
    return products / np.sqrt(np.maximum(squared_lengths, 1e-300))


def _line_up(reaches: _ShiftedReaches) -> _ShiftedReaches | None:
    """Shift the reaches until their lags vanish, first by a typical limb's torque and then by the fitted one's.

    Return None if they do not settle, or end up over half a trial apart.
    """
    typical = reaches.model.limb.typical
    values = reaches.fit() if typical is None else [typical] * len(reaches.trial_sets)
    for round_number in range(_ROUNDS):
        if round_number in _REFITTING_ROUNDS:
            values = reaches.fit(reaches.timing(reaches.fit()))
        lags = reaches.lags(values)
        reaches = replace(reaches, shifts=reaches.shifts + lags)

    durations = []
    for signals in reaches.trial_sets:
        durations += [np.ptp(trial.time) for trial in signals.trials]
    has_settled = lags.std() < _TOGETHER and np.ptp(reaches.shifts) < min(durations) / 2
    return reaches if has_settled else None


def _fit_each_trial_set(problem: Problem) -> list[Array]:
    """Fit the problem, and return for each trial set the values of its cell."""
    values = best_linear(problem).estimate.values
    return [values[problem.layout.columns[trial_set.cell]] for trial_set in problem.trial_sets]


def _torque_rate(equations: Equations, cell_values: Array, origin: float) -> Timing:
    """Return the trials' mean d(τ − W θ)/dt in N m/s, as a function of the time in s from `origin`.

    A trial that is late by δ s differs from the mean trial by −δ times this.
    """
    segments = equations.segments
    within_segment = np.diff(segments.segment_of) == 0
    changes = np.diff(equations.residual(cell_values))[:, within_segment]
    steps, step_of_change, counts = np.unique(
        segments.steps[1:][within_segment], return_inverse=True, return_counts=True
    )
    mean_changes = np.array([np.bincount(step_of_change, axis_changes) for axis_changes in changes]) / counts
    rate = smoothed(mean_changes.T / equations.interval, 1, _RATE_CUTOFF).T
    time = (steps - 0.5) * equations.interval - origin  # a difference belongs halfway between its two rows
    return functools.partial(_interpolate, time, rate)


def _interpolate(time: Array, values: Array, wanted: Array) -> Array:
    """Interpolate `values` (axes, times) at the `wanted` times, and hold their ends."""
    return np.array([np.interp(wanted, time, axis_values) for axis_values in values])


def _lags(trial_set: TrialSet, cell_values: Array) -> Array:
    """Return by how many s the subject's own torque in each trial lags that of the median trial. They average to zero.

    Each lag is the one that leaves the least sum of squares, where every segment has a free offset.
    """
    equations = trial_set.equations
    segments = equations.segments
    torque = equations.residual(cell_values)
    every_step = np.arange(segments.step_index.max() + 1)
    torque_by_trial = []
    for trial in range(len(trial_set.trials)):
        in_trial = segments.trial_of == trial
        torque_by_trial.append(_interpolate(segments.step_index[in_trial], torque[:, in_trial], every_step))
    template = np.median(torque_by_trial, axis=0)  # (axes, steps)

    longest_lag = len(every_step) // 3
    candidates = np.arange(-longest_lag, longest_lag + _LAG_RESOLUTION / 2, _LAG_RESOLUTION)
    shifted_templates = np.array([_interpolate(every_step, template, every_step - lag) for lag in candidates])
    costs = np.zeros((len(trial_set.trials), len(candidates)))
    for trial, start, length in zip(segments.trial, segments.start, segments.length, strict=True):
        rows = slice(start, start + length)
        mismatch = shifted_templates[:, :, segments.step_index[rows]] - torque[:, rows]
        costs[trial] += length * mismatch.var(axis=2).sum(axis=1)
    lags = candidates[costs.argmin(axis=1)]
    return equations.interval * (lags - lags.mean())


def _typical_onset(problem: Problem) -> float:
    """Return the median time in s at which a perturbed trial's load leaves the mean trial's."""
    onsets = []
    for trial_set in problem.trial_sets:
        signals = trial_set.equations.signals
        segments = signals.segments
        departure = segments.less_mean_trial(signals.load, 1)
        for trial in np.flatnonzero(signals.is_perturbed):
            in_trial = segments.trial_of == trial
            onset = find_onset(signals.step * segments.steps[in_trial], departure.T[in_trial])
            if onset is not None:
                onsets.append(onset)
    if not any(onsets):
        raise ArmidError("no perturbation stands out from the movement, so there is no onset. Remove [fit] align.")
    return float(np.median(onsets))

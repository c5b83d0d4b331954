"""Lines up trials of one movement in time, where they did not start together.

The hand's path is no guide, since the perturbation bends it. The subject's own torque, τ − W θ, is: it holds the
plan and its feedforward. But a small shift looks much like an error in K and B, so shifts that were estimated are
never trusted: the fit then leaves each trial's timing free.
"""

import contextlib
import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array, run_bounds
from armid.errors import ArmidError, Notice, listing
from armid.estimation.methods.linear import best_linear
from armid.estimation.plans import with_plans
from armid.estimation.preparation.alignment import MOVEMENT, alignment_times
from armid.estimation.preparation.equations import Timing, is_mean_subtracted
from armid.estimation.preparation.problem import Problem, TrialSet, build_problem
from armid.estimation.preparation.selection import Signals
from armid.estimation.solving.instruments import repeat_sets
from armid.model.model import Model
from armid.model.settings import ModelSettings
from armid.setup import FitOptions
from armid.signals.onsets import find_onset
from armid.signals.smoothing import smoothed
from armid.signals.trial import Trial
from armid.signals.whitening import innovation_filter, whiten

_TRAVEL = np.radians(8)  # of the mean trial; less is a posture, with nothing to align
_TOGETHER = 0.012  # s by which the last round of lining up may still move trials
_STAGGERED = 7.0  # standard deviations of the mean χ²
_FAR_APART = 0.5  # of the torque's variance left over; whitening would hide shifts that large
_SLOPE_CUTOFF = 0.06  # cycles per row; a plan is slow, and its slope noisy
_EDGE_CUTOFF = 13.0  # Hz
_EXACT = 10  # raises the floor of the whitening to 0.3% of the torque, so that rounding is not taken for lateness


def moves(signals: Signals, options: FitOptions) -> bool:
    if not is_mean_subtracted(signals, options):
        return False
    first, last = signals.ends
    return bool(np.abs((signals.position[:, last] - signals.position[:, first]).mean(axis=1)).max() > _TRAVEL)


def aligned_problem(trial_sets: Sequence[Signals], model: Model, options: FitOptions) -> Problem:
    """The problem with its trials aligned, and with the ways in which its reaches differ discounted."""
    dropped = [_unaligned(signals, options) for signals in trial_sets]
    if names := [trial.name for own in dropped for trial in own]:
        trial_sets = [signals.without(own) for signals, own in zip(trial_sets, dropped, strict=True)]
        options = replace(options, subtract_movement=True)
    problem = _aligned(trial_sets, model, options)
    cause = f"The unperturbed reaches {listing(names)} have no event '{options.align}', whose time varies, and were left out."
    cure = "The mean of the perturbed reaches removes the plan instead. Record the event on every trial to use them."
    notices = [*problem.notices, *[Notice("skipped", f"{cause} {cure}")] * bool(names)]
    is_reach = any(moves(own, options) or (own.has_plan and is_mean_subtracted(own, options)) for own in trial_sets)
    with contextlib.suppress(ArmidError):  # where the plans are all that varies, nothing would be left
        problem = with_plans(problem) if is_reach else problem
    return replace(problem, notices=notices)


def _unaligned(signals: Signals, options: FitOptions) -> list[Trial]:
    """Unperturbed reaches without the event to align by. The others' median time would do only if they all shared it."""
    event = options.align or ""
    times = [trial.events[event] - trial.time[0] for trial in signals.trials if event in trial.events]
    if not times or np.ptp(times) < _TOGETHER or not (signals.has_plan and is_mean_subtracted(signals, options)):
        return []
    return [trial for trial in signals.trials if trial.unperturbed and event not in trial.events]


def _pushed_together(trial_sets: Sequence[Signals]) -> bool:
    """Whether repeats are pushed at one time from their start. Lining up their reaches would then stagger the pushes."""
    lags = []
    for signals in trial_sets:
        by_label: dict[str, list[Array]] = {}
        for trial, first, last in zip(signals.trials, *signals.ends, strict=True):
            if not trial.unperturbed:
                push = (signals.load if signals.command is None else signals.command)[:, first : last + 1]
                edges = np.diff(smoothed(push.T, signals.step, min(_EDGE_CUTOFF, 0.2 / signals.step)), axis=0)
                by_label.setdefault(trial.labels.get("perturbation", ""), []).append(np.square(edges).sum(axis=1))
        for edges, *repeats in by_label.values():
            lags += [(np.correlate(own, edges, "full").argmax() + 1 - len(edges)) * signals.step for own in repeats]
    return bool(lags) and bool(np.quantile(np.abs(lags), 0.75) < _TOGETHER / 2)


def _aligned(trial_sets: Sequence[Signals], model: Model, options: FitOptions) -> Problem:
    """As asked or, if they are reaches that no event holds together, lined up."""
    by_event = any(options.align in trial.events for signals in trial_sets for trial in signals.trials)
    free = not by_event and options.align in (None, MOVEMENT, "onset") and not model.limb.is_linearised
    trials, notices = _Shifted(trial_sets, model, options.cutoff), list[Notice]()
    is_reach = free and any(moves(signals, options) for signals in trial_sets)
    staggered = is_reach and not _pushed_together(trial_sets) and trials.are_staggered()
    if not (staggered or (is_reach and options.align == "onset")):
        return build_problem(
            [own.counted_from(alignment_times(own.trials, options.align, model.limb)) for own in trial_sets],
            model,
            options,
        )
    if staggered and trials.line_up():
        spread = f"{1000 * np.ptp(trials.shifts):.0f} ms"
        cost = "Their timing is then left free, which widens the intervals; an event in [fit] align would avoid that."
        notices.append(Notice("aligned", f"The movements start up to {spread} apart, and were lined up. {cost}"))
    elif staggered:
        cause = "The subject's torque differs too much between trials of one movement to line them up, so their mean"
        cure = "does not remove the plan. Name an event in [fit] align, and check the movement labels."
        notices.append(Notice("large_movement", f"{cause} {cure}"))
    later = _onset(trials.whole(mean_subtracted=True)) if options.align == "onset" else 0.0
    timing = trials.timing(trials.fitted(), later) if trials.shifts.any() else []
    options = replace(options, align=options.align or MOVEMENT)
    return replace(build_problem(trials.aligned(later), model, options, timing), notices=notices)


def _values_by_group(problem: Problem) -> list[Array]:
    """Each group's inertia, K and B."""
    values = best_linear(problem).estimate.values
    return [values[problem.layout.columns[trial_set.cell]] for trial_set in problem.trial_sets]


def _slope_at(time: Array, slope: Array, wanted: Array) -> Array:
    return np.array([np.interp(wanted, time, joint) for joint in slope])


class _Shifted:
    """Groups whose trials each count time from `shifts` s after their first sample."""

    def __init__(self, trial_sets: Sequence[Signals], model: Model, cutoff: float) -> None:
        self.trial_sets, self.model, self.cutoff = trial_sets, Model(model.limb, ModelSettings()), cutoff
        self.trials = [trial for signals in trial_sets for trial in signals.trials]
        self.shifts = np.zeros(len(self.trials))

    def aligned(self, later: float = 0.0) -> list[Signals]:
        instants = np.array([trial.time[0] for trial in self.trials]) + (self.shifts + later)
        parts = np.split(instants, np.cumsum([len(signals.trials) for signals in self.trial_sets])[:-1])
        return [signals.counted_from(part) for signals, part in zip(self.trial_sets, parts, strict=True)]

    def whole(self, mean_subtracted: bool, timing: Sequence[Timing] = ()) -> Problem:
        return build_problem(
            self.aligned(), self.model, FitOptions(cutoff=self.cutoff, subtract_movement=mean_subtracted), timing
        )

    def fitted(self, timing: Sequence[Timing] = ()) -> list[Array]:
        return _values_by_group(self.whole(True, timing))

    def timing(self, values: Sequence[Array], later: float = 0.0) -> list[Timing]:
        """For each group, the mean slope of the subject's own torque."""
        found: list[Timing] = []
        for trial_set, own in zip(self.whole(mean_subtracted=False).trial_sets, values, strict=True):
            rows = trial_set.equations
            inside = np.diff(rows.segments.segment_of) == 0
            steps, index, counts = np.unique(rows.segments.steps[1:][inside], return_inverse=True, return_counts=True)
            slope = np.array([np.bincount(index, joint[inside]) for joint in np.diff(rows.residual(own))]) / counts
            time = (steps - 0.5) * rows.interval - later
            found.append(functools.partial(_slope_at, time, smoothed(slope.T / rows.interval, 1, _SLOPE_CUTOFF).T))
        return found

    def are_staggered(self) -> bool:
        """Whether small shifts would explain far more of the whitened residual than noise lets them."""
        problem = self.whole(mean_subtracted=True)
        values, scores = _values_by_group(problem), []
        for trial_set, own, timing in zip(problem.trial_sets, values, self.timing(values), strict=True):
            rows, residual = trial_set.equations, trial_set.equations.residual(own)
            if residual.var() > _FAR_APART * rows.target.var():
                return True
            both = np.stack([residual, timing(rows.time)], axis=2)
            white = whiten(both, innovation_filter(residual, _EXACT * rows.target, rows.segments), rows.segments)
            shared, size = np.add.reduceat((white * white[..., 1:]).sum(axis=0), rows.segments.start).T
            lateness, sets = shared / np.sqrt(np.maximum(size, 1e-300)), repeat_sets(trial_set)[rows.segments.trial]
            # What repeats have in common is a misfit of the model, not a difference in timing.
            for own_set in (lateness[sets == number] for number in np.unique(sets)):
                scores += [own_set.var(ddof=1)] * (len(own_set) - 1) if len(own_set) > 1 else []
        return bool(scores) and bool(np.mean(scores) > 1 + _STAGGERED * np.sqrt(2 / len(scores)))

    def lags(self, values: Sequence[Array]) -> Array:
        pairs = zip(self.whole(mean_subtracted=False).trial_sets, values, strict=True)
        return np.concatenate([_lags(trial_set, own) for trial_set, own in pairs])

    def line_up(self) -> bool:
        """Shift until the lags vanish, first by a typical arm and then by the fitted one; or give up and shift nothing."""
        typical = self.model.limb.typical
        values = self.fitted() if typical is None else [typical] * len(self.trial_sets)
        for turn in range(5):
            values = self.fitted(self.timing(self.fitted())) if turn in (2, 3) else values
            self.shifts = self.shifts + (lags := self.lags(values))
        settled = lags.std() < _TOGETHER and np.ptp(self.shifts) < min(np.ptp(t.time) for t in self.trials) / 2
        self.shifts *= settled
        return bool(settled)


def _lags(trial_set: TrialSet, values: Array) -> Array:
    """By how many s each trial's own torque lags the group's mean, with a free offset; they average to zero."""
    rows = trial_set.equations
    own, bounds, step = rows.residual(values), run_bounds(rows.trial), rows.segments.steps - rows.segments.first.min()
    grid = np.arange(step.max() + 1)
    trials = np.array(
        [[np.interp(grid, step[a:b], joint[a:b]) for joint in own] for a, b in itertools.pairwise(bounds)]
    )
    template, reach = np.median(trials, axis=0), len(grid) // 3
    candidates = np.arange(-reach, reach + 0.01, 0.125)
    shifted = np.array([[np.interp(grid - lag, grid, joint) for joint in template] for lag in candidates])
    costs = np.zeros((len(trial_set.trials), len(candidates)))
    for trial, start, length in zip(rows.segments.trial, rows.segments.start, rows.segments.length, strict=True):
        run = slice(start, start + length)
        costs[trial] += length * (shifted[:, :, step[run]] - own[:, run]).var(axis=2).sum(axis=1)
    lags = candidates[costs.argmin(axis=1)]
    return rows.interval * (lags - lags.mean())


def _onset(problem: Problem) -> float:
    """The typical time at which a perturbed trial's torque leaves the mean trial's."""
    onsets = []
    for trial_set in problem.trial_sets:
        signals = trial_set.equations.signals
        apart, trial = (
            signals.segments.less_mean_trial(signals.load, 1).T,
            signals.segments.trial[signals.segments.segment_of],
        )
        for index in (index for index, own in enumerate(trial_set.trials) if not own.unperturbed):
            onsets.append(find_onset(signals.step * signals.segments.steps[trial == index], apart[trial == index]))
    if not any(onsets):
        raise ArmidError("no perturbation stands out from the movement, so there is no onset. Remove [fit] align.")
    return float(np.median([onset for onset in onsets if onset is not None]))

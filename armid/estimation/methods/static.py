"""The static method: stiffness from ramp-and-hold displacements, by Δτ = K Δq between the baseline and the plateau."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, Pair, rms, run_bounds
from armid.errors import Notice
from armid.estimation.methods.linear import best_linear, least_squares, linear_remedy
from armid.estimation.methods.result import MethodResult
from armid.estimation.movement import is_reach
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import has_repeats, repeat_sets
from armid.estimation.solving.moments import (
    CellMoments,
    Moments,
    ParameterEstimate,
    cluster_moments,
    jackknife,
    solve,
)
from armid.model.parameters import ParameterLayout, scales
from armid.model.terms import Term
from armid.results.traces import Trace

_FEWEST_TRIALS = 3
_FEWEST_PLATEAU_ROWS = 3
# The method refuses if inertia and damping make up more than this share of the torque on the plateau. In a reach they are
# taken off, so far more is allowed.
_MOST_DYNAMIC_SHARE = 0.3
_MOST_DYNAMIC_SHARE_IN_REACH = 0.9
# It warns if they bias K by more than both this share of its scale and this many standard errors.
_TOLERATED_BIAS = 0.01
_TOLERATED_BIAS_IN_ERRORS = 0.5

# A reach is held where it is displaced by this share of its greatest displacement. It is still quiet where it leaves the
# mean path at less than this share of the ramp's peak speed.
_HELD = 0.85
_QUIET_SPEED = 0.25
# At rest, the baseline and the plateau keep this many rows clear of a ramp, beyond the ramp's estimated length.
_RAMP_CLEARANCE = 3


class _Periods(NamedTuple):
    """The quiet `baseline` and the `plateau`, each as indices of one trial's rows, or as times in s."""

    baseline: Array
    plateau: Array


class _Changes(NamedTuple):
    """Each perturbed trial's plateau less its baseline.

    Attributes:
        data: (trials, axes, columns + 1) the changes in the regressor, and last in the torque.
        spans: (trials, 2) the plateau's first and last time in s.
    """

    data: Array
    spans: Array


@dataclass(frozen=True, eq=False)
class _StaticEquations:
    """The equations Δτ = K Δq of one trial set, with one for each axis of each perturbed trial.

    Attributes:
        trial_set: The trials.
        regressor: (trials, axes, entries of K) the changes in the stiffness's columns.
        instrument: Their first-stage fitted values, or they themselves.
        torque: (trials, axes, 1) the changes in torque, less what is known not to be elastic.
        dynamic_torque: (trials, axes, 1) what is left in that from inertia and damping, by a dynamic fit.
        spans: (trials, 2) the plateau's first and last time in s.
    """

    trial_set: TrialSet
    regressor: Array
    instrument: Array
    torque: Array
    dynamic_torque: Array
    spans: Array

    def moments(self, layout: ParameterLayout, *, without_dynamics: bool = False) -> CellMoments:
        """Return the cross-products, with each trial as a cluster."""
        target = self.torque - self.dynamic_torque if without_dynamics else self.torque
        products = self.instrument.swapaxes(1, 2) @ np.concatenate([self.regressor, target, self.instrument], axis=2)
        return cluster_moments(layout, self.trial_set.cell, products)


def static(problem: Problem) -> MethodResult:
    """Fit K alone, by regressing each trial's change in torque on its change in position.

    A dynamic fit of the whole model tells how much inertia and damping still act on the plateau.
    """
    stiffness = _check_suitable(problem)
    model = problem.model.only([stiffness])
    in_a_reach = any(is_reach(trial_set.equations.signals, problem.options) for trial_set in problem.trial_sets)
    layout = model.lay_out(list(problem.layout.columns))
    dynamic_fit = best_linear(problem) if in_a_reach else least_squares(problem)
    all_equations = [
        _static_equations(problem, trial_set, stiffness, dynamic_fit.estimate.values, in_a_reach)
        for trial_set in problem.trial_sets
    ]
    estimate = jackknife(Moments([equations.moments(layout) for equations in all_equations]), layout)
    return MethodResult(
        estimate,
        notices=_warn_if_not_settled(problem, all_equations, layout, estimate),
        traces=_held_out_traces(all_equations, layout, estimate),
        model=model,
        layout=layout,
        plateaus=_plateaus(all_equations) if in_a_reach else {},
    )


def _check_suitable(problem: Problem) -> Term:
    """Refuse a problem that the method cannot fit, and otherwise return its stiffness term."""
    model = problem.model
    has_further_terms = len(model.terms) > len(model.plain)
    fewest_trials = min(trial_set.equations.signals.is_perturbed.sum() for trial_set in problem.trial_sets)
    if not model.stiffness or problem.options.profile or has_further_terms or fewest_trials < _FEWEST_TRIALS:
        cause = f"needs the stiffness term, no profile, reflex or variation, and {_FEWEST_TRIALS} or more ramp-and-hold trials"
        raise problem.refusal("static", cause, linear_remedy(problem))
    for term in model.intrinsic:
        if term.acts_at_rest and problem.layout.free_of(term.name).any():
            cause = f"cannot tell {term.name} from stiffness unless its parameters are under [model] fixed"
            raise problem.refusal("static", cause, linear_remedy(problem))
    return model.stiffness


def _plateaus(all_equations: Sequence[_StaticEquations]) -> dict[str, Pair]:
    """Return the mean start and end in s of each cell's plateaus."""
    plateaus = {}
    for cell in dict.fromkeys(equations.trial_set.cell for equations in all_equations):
        spans = np.vstack([equations.spans for equations in all_equations if equations.trial_set.cell == cell])
        start, end = spans.mean(axis=0).tolist()
        plateaus[cell] = (start, end)
    return plateaus


def _static_equations(
    problem: Problem, trial_set: TrialSet, stiffness: Term, dynamic_values: Array, in_a_reach: bool
) -> _StaticEquations:
    """Build one trial set's equations. `dynamic_values` are all the problem's parameters, from a dynamic fit."""
    columns = problem.layout.columns[trial_set.cell]
    terms = [problem.model.terms[problem.layout.parameters[column].term] for column in columns]
    is_elastic = np.array([term.name == stiffness.name for term in terms])
    acts_at_rest = np.array([term.acts_at_rest for term in terms])  # such as gravity, which is then fixed
    is_dynamic = ~is_elastic & ~acts_at_rest

    changes = _plateau_changes(problem, trial_set)
    every_column = changes.data[..., :-1]
    cell_values = dynamic_values[columns]
    resting_torque = every_column @ np.where(acts_at_rest, cell_values, 0)[:, None]
    dynamic_torque = every_column @ np.where(is_dynamic, cell_values, 0)[:, None]
    torque = changes.data[..., -1:] - resting_torque
    most_dynamic_share = _MOST_DYNAMIC_SHARE_IN_REACH if in_a_reach else _MOST_DYNAMIC_SHARE
    if rms(dynamic_torque) > most_dynamic_share * rms(torque):
        cause = "needs a plateau on which the arm is at rest, and it never is"
        raise problem.refusal("static", cause, linear_remedy(problem))

    regressor = every_column[..., is_elastic]
    instrument = regressor
    if in_a_reach:
        # Its plateau is too brief to settle, and a displaced arm is not at rest.
        torque = torque - dynamic_torque
        dynamic_torque = np.zeros_like(torque)
        if has_repeats(trial_set):
            instrument = _mean_of_other_repeats(trial_set, regressor)
    return _StaticEquations(trial_set, regressor, instrument, torque, dynamic_torque, changes.spans)


def _mean_of_other_repeats(trial_set: TrialSet, changes: Array) -> Array:
    """Predict each perturbed trial's `changes` (trials, ...) from its other repeats.

    A reach that differs from the others strays from their path, so its displacement holds some of the subject's torque.
    """
    sets = repeat_sets(trial_set)[trial_set.equations.signals.is_perturbed]
    is_other_repeat = (sets[:, None] == sets) & (sets >= 0) & ~np.eye(len(sets), dtype=bool)
    weights = is_other_repeat / np.maximum(is_other_repeat.sum(axis=1, keepdims=True), 1)
    return np.tensordot(weights, changes, 1)


def _plateau_changes(problem: Problem, trial_set: TrialSet) -> _Changes:
    """Find each perturbed trial's baseline and plateau, and return the differences between their means."""
    equations = trial_set.equations
    position = equations.position
    reach_periods = None
    if equations.mean_subtracted:
        position = equations.segments.less_mean_trial(position, 1)
        reach_periods = _periods_of_reaches(trial_set, position)

    changes = []
    spans = []
    for trial, (start, stop) in zip(trial_set.trials, itertools.pairwise(run_bounds(equations.trial)), strict=True):
        if trial.unperturbed:
            continue
        time = equations.time[start:stop]
        if reach_periods is None:
            baseline, plateau = _periods_at_rest(position[:, start:stop])
        else:
            baseline = np.flatnonzero(np.isin(time, reach_periods.baseline))
            plateau = np.flatnonzero(np.isin(time, reach_periods.plateau))
        given_plateau = problem.options.plateau
        if given_plateau:
            plateau = np.flatnonzero(np.abs(time - np.mean(given_plateau)) <= np.ptp(given_plateau) / 2)

        # Each segment has a free offset, so a gap between the two would lose their difference.
        segment_of = equations.segments.segment_of[start:stop]
        if len(plateau) < _FEWEST_PLATEAU_ROWS or not len(baseline) or segment_of[plateau[-1] - 1] != segment_of[0]:
            cause = f"needs a quiet start and then an unbroken plateau, which trial {trial.name} lacks"
            raise problem.refusal("static", cause, f"{linear_remedy(problem)}, or give [fit] plateau")
        changes.append(_hann_mean(equations.data[:, start + plateau]) - _hann_mean(equations.data[:, start + baseline]))
        spans.append(time[plateau[[0, -1]]])
    return _Changes(np.array(changes), np.array(spans))


def _hann_mean(data: Array) -> Array:
    """Average `data` (axes, rows, columns) over its rows with Hann weights, which cancel most ringing."""
    return np.average(data, axis=1, weights=np.hanning(data.shape[1] + 2)[1:-1])


def _periods_at_rest(position: Array) -> _Periods:
    """Find the rows of both periods in one trial's `position` (axes, rows).

    The baseline is all before the first ramp. The plateau is the later two thirds of the hold, clear of any ramp back.
    """
    distance = np.linalg.norm(position - position[:, :1], axis=0)
    speed = np.linalg.norm(np.gradient(position, axis=1), axis=0)
    held_distance = np.median(distance[distance >= distance.max() / 3])  # a median, since the arm may overshoot
    past_halfway = np.flatnonzero(distance >= held_distance / 2)
    halfway_out = past_halfway[0]
    halfway_back = past_halfway[-1]

    # Half a ramp lasts about twice as long as it takes from half its speed to its middle.
    at_half_speed = np.flatnonzero(speed[:halfway_out] < speed[halfway_out] / 2).max(initial=0)
    margin = 2 * (halfway_out - at_half_speed) + _RAMP_CLEARANCE
    is_held_to_the_end = halfway_back == len(distance) - 1
    plateau_stop = len(distance) if is_held_to_the_end else halfway_back - margin
    plateau_start = halfway_out + max((plateau_stop - halfway_out) // 3, margin)
    return _Periods(baseline=np.arange(halfway_out - margin), plateau=np.arange(plateau_start, plateau_stop))


def _periods_of_reaches(trial_set: TrialSet, displacement: Array) -> _Periods:
    """Find the times of both periods from the perturbed reaches' mean `displacement` (axes, rows) from the mean path.

    One reach alone would not show them, since it strays from that path anyway.
    """
    equations = trial_set.equations
    is_perturbed = equations.signals.is_perturbed[equations.trial]
    time, time_of_row, counts = np.unique(equations.time[is_perturbed], return_inverse=True, return_counts=True)
    distance = np.bincount(time_of_row, np.linalg.norm(displacement[:, is_perturbed], axis=0)) / counts
    held = np.flatnonzero(distance > _HELD * distance.max())
    speed = np.gradient(distance)
    fastest = speed[: held[0] + 1].argmax()
    last_quiet = np.flatnonzero(speed[:fastest] < _QUIET_SPEED * speed[fastest]).max(initial=0)
    return _Periods(baseline=time[: max(last_quiet - 1, 0)], plateau=time[held[len(held) // 3 : -1]])


def _warn_if_not_settled(
    problem: Problem, all_equations: Sequence[_StaticEquations], layout: ParameterLayout, estimate: ParameterEstimate
) -> tuple[Notice, ...]:
    """Warn if K would come out clearly otherwise with the torque of inertia and damping taken off."""
    settled = Moments([equations.moments(layout, without_dynamics=True) for equations in all_equations])
    bias = np.abs(estimate.values - solve(settled, layout))
    scale = scales(layout.parameters, estimate.values)
    errors = np.sqrt(np.diag(estimate.covariance))
    if not (bias > np.maximum(_TOLERATED_BIAS * scale, _TOLERATED_BIAS_IN_ERRORS * errors)).any():
        return ()
    message = (
        f"The arm still moves on the plateau, so inertia and damping bias K by about {(bias / scale).max():.0%} of its "
        f"largest entry. Hold for longer, give a later [fit] plateau, or use {linear_remedy(problem)}."
    )
    return (Notice("not_settled", message),)


def _held_out_traces(
    all_equations: Sequence[_StaticEquations], layout: ParameterLayout, estimate: ParameterEstimate
) -> tuple[Trace, ...]:
    """Return each trial's change in torque, and that predicted without the trial, as level lines across its plateau."""
    values_without_trial = iter(estimate.leave_one_out)
    traces = []
    for equations in all_equations:
        cell = equations.trial_set.cell
        trials = [trial for trial in equations.trial_set.trials if not trial.unperturbed]
        for index, trial in enumerate(trials):
            predicted = equations.regressor[index] @ next(values_without_trial)[layout.columns[cell]]
            trace = Trace(
                trial=trial.name,
                cell=cell,
                perturbation=trial.labels.get("perturbation", ""),
                time=equations.spans[index],
                measured=np.tile(equations.torque[index].T, (2, 1)),
                predicted=np.tile(predicted, (2, 1)),
            )
            traces.append(trace)
    return tuple(traces)

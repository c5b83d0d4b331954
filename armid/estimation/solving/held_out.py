"""Each trial's measured load beside the load that the model predicts for it."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array, run_bounds
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.moments import ParameterEstimate
from armid.results.traces import Trace


def held_out_traces(problem: Problem, estimate: ParameterEstimate, columns: Sequence[Array] = ()) -> tuple[Trace, ...]:
    """Predict each cluster by the fit that left it out, so that a model gains nothing by fitting noise.

    Args:
        problem: What was fitted.
        estimate: Its result.
        columns: For each trial set, a regressor (axes, rows, parameters) to use in place of its equations'.
    """
    problem = _with_one_reflex_for_all(problem)
    regressors = columns or _regressors(problem)
    return _traces(problem, regressors, estimate.values, iter(estimate.leave_one_out))


def predicted_traces(problem: Problem, values: Array) -> tuple[Trace, ...]:
    """Predict every trial from the same `values` of all parameters."""
    return _traces(problem, _regressors(problem), values, itertools.repeat(values))


def _with_one_reflex_for_all(problem: Problem) -> Problem:
    """The fit lets each trial's reflex differ. A prediction cannot know by how much."""
    if not any(trial_set.equations.smoother.reflex for trial_set in problem.trial_sets):
        return problem
    trial_sets = []
    for trial_set in problem.trial_sets:
        smoother = replace(trial_set.equations.smoother, reflex=())
        trial_sets.append(replace(trial_set, equations=replace(trial_set.equations, smoother=smoother)))
    return replace(problem, trial_sets=tuple(trial_sets)).with_rigs(problem.rigs)


def _regressors(problem: Problem) -> list[Array]:
    return [trial_set.equations.regressor for trial_set in problem.trial_sets]


def _traces(
    problem: Problem, regressors: Sequence[Array], values: Array, values_by_cluster: Iterator[Array]
) -> tuple[Trace, ...]:
    """Predict each cluster in turn as W θ, with the next of `values_by_cluster`. The reflex's part is at `values`."""
    traces = []
    for trial_set, regressor in zip(problem.trial_sets, regressors, strict=True):
        equations = trial_set.equations
        cell_columns = problem.layout.columns[trial_set.cell]
        predictions = []
        for cluster in trial_set.clusters:
            cluster_values = next(values_by_cluster)
            predictions.append(regressor[:, cluster] @ cluster_values[cell_columns])

        # Where the fit's target is not the measured load, the prediction gets the same difference: the residual stays.
        measured = _measured_load(equations)
        predicted = np.concatenate(predictions, axis=1) - (equations.target - measured)

        reflex = None
        if problem.model.reflex:
            reflex = equations.as_rows(problem.model.reflex_load(equations.decimated.motion, values[cell_columns]))
        traces += _split_into_trials(trial_set, measured, predicted, reflex)
    return tuple(traces)


def _measured_load(equations: Equations) -> Array:
    """Return the smoothed load (axes, rows), without what the fit did to make its target of it."""
    if equations.smoother.weighting:
        # The weighting took each reach's departure from the mean plan out. It then counts as part of the prediction.
        unweighted = replace(equations, smoother=replace(equations.smoother, weighting=None))
        return unweighted.as_rows(equations.decimated.inner_load)
    return equations.target if equations.measured is None else equations.measured


def _split_into_trials(trial_set: TrialSet, measured: Array, predicted: Array, reflex: Array | None) -> list[Trace]:
    """Cut loads (axes, rows) into a trace for each trial."""
    time = trial_set.equations.time
    measured = measured.copy(order="F")  # a view would keep the whole regressor alive for as long as the result
    bounds = run_bounds(trial_set.equations.trial)
    traces = []
    for trial, (start, stop) in zip(trial_set.trials, itertools.pairwise(bounds.tolist()), strict=True):
        trace = Trace(
            trial=trial.name,
            cell=trial_set.cell,
            perturbation=trial.labels.get("perturbation", ""),
            time=time[start:stop],
            measured=measured[:, start:stop].T,
            predicted=predicted[:, start:stop].T,
            reflex=None if reflex is None else reflex[:, start:stop].T,
        )
        traces.append(trace)
    return traces

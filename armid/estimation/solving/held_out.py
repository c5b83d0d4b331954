"""Each trial's torque as predicted by the fit that left it out."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array, run_bounds
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.moments import ParameterEstimate
from armid.results.traces import Trace


def held_out_traces(problem: Problem, estimate: ParameterEstimate, columns: Sequence[Array] = ()) -> tuple[Trace, ...]:
    """`columns` (axes, rows, parameters) for each group stand in for the rows' own, where a method has more."""
    return predicted_traces(problem, estimate.values, iter(estimate.leave_one_out), columns)


def predicted_traces(
    problem: Problem, values: Array, by_cluster: Iterator[Array] | None = None, columns: Sequence[Array] = ()
) -> tuple[Trace, ...]:
    """From the same `values` throughout, unless each cluster has its own."""
    traces, without = [], by_cluster or itertools.repeat(values)
    for trial_set, matrix in zip(
        problem.trial_sets, columns or [trial_set.equations.regressor for trial_set in problem.trial_sets], strict=True
    ):
        rows, own_values = trial_set.equations, problem.layout.columns[trial_set.cell]
        predicted = np.concatenate(
            [matrix[:, cluster] @ next(without)[own_values] for cluster in trial_set.clusters], axis=1
        )
        measured, reflex = rows.target if rows.measured is None else rows.measured, None
        if rows.smoother.weighting:  # each reach's own plan is then part of the prediction
            measured = replace(rows, smoother=replace(rows.smoother, weighting=None)).as_rows(rows.decimated.inner_load)
        predicted = predicted - (rows.target - measured)
        if problem.model.reflex:
            reflex = rows.as_rows(problem.model.reflex_load(rows.decimated.motion, values[own_values])).T
        bounds, time, measured = run_bounds(rows.trial), rows.time, measured.T.copy()
        for trial, start, stop in zip(trial_set.trials, bounds, bounds[1:], strict=False):
            own, label = slice(start, stop), trial.labels.get("perturbation", "")
            part = None if reflex is None else reflex[own]
            traces.append(Trace(trial.name, trial_set.cell, label, time[own], measured[own], predicted.T[own], part))
    return tuple(traces)

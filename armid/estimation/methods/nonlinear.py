"""Gauss–Newton steps on a model with nonlinear terms, such as a reflex, by any method that is linear in the parameters.

`Problem.linearised_at` makes the equations linear about given values, so that each linear solve is one step.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.estimation.methods.linear import best_linear, uninstrumented
from armid.estimation.methods.result import MethodResult
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.held_out import held_out_traces
from armid.estimation.solving.instruments import best_instrument
from armid.estimation.solving.moments import ParameterEstimate
from armid.model.terms import NonlinearParameter, Term, Values, regressor_of
from armid.signals.whitening import innovation_filter, whiten

MOST_STEPS = 40
_CONVERGED = 0.1  # standard errors, that the last step may still be
_LEAST_ERROR = 1e-4  # of scale. It stands in for the standard error of noise-free data.
_VISIBLE_GAIN = 3.0  # standard errors from 0. The nonlinear parameters of a term with smaller gains mean nothing.

LinearSolver = Callable[[Problem], MethodResult]


def initial_guess(problem: Problem) -> Problem:
    """Return the problem linearised at the fit of its linear terms, and at the nonlinear values that explain most.

    The gains of the nonlinear terms start at 0.
    """
    model, layout = problem.model, problem.layout
    linear_problem = problem.rebuilt(model=model.only(model.linear_terms), memory=model.memory)
    linear_values = best_linear(linear_problem).estimate.values
    linear_fit = dict(zip(linear_problem.layout.parameters, linear_values, strict=True))

    chosen: dict[str, float] = {}
    for term in model.nonlinear_terms:
        start = term.choose_start(functools.partial(_explained_by_columns, linear_problem, linear_values))
        if start:
            chosen |= start.values
            problem = replace(problem, model=problem.model.with_variation(**start.variation))

    def linearised(guess: dict[str, float]) -> Problem:
        starts = {each: problem.starts.get(each.name, guess.get(each.base, 0.0)) for each in layout.parameters}
        values = list((starts | linear_fit).values())
        return problem.linearised_at(np.where(layout.is_free, values, layout.fixed))

    guesses = list(_guesses(problem, chosen))
    if len(guesses) == 1:
        return linearised(guesses[0])
    return min(map(linearised, guesses), key=_repeatable_misfit)


def _guesses(problem: Problem, chosen: dict[str, float]) -> Iterator[dict[str, float]]:
    """Yield every combination of the starts of those nonlinear parameters that are free and not `chosen` already."""
    options = {}
    for name, parameter in problem.model.nonlinear_parameters.items():
        if name in chosen:
            options[name] = [chosen[name]]
        elif parameter.starts and problem.layout.free_of(name).any():
            options[name] = list(parameter.starts)
        else:
            options[name] = [parameter.usual]
    for combination in itertools.product(*options.values()):
        yield dict(zip(options, combination, strict=True))


def _repeatable_misfit(problem: Problem) -> float:
    """Return the sum of squares of the whitened residual's part that the instrument predicts, with the best gains."""
    assert problem.values is not None
    misfit = 0.0
    for trial_set in problem.trial_sets:
        equations = trial_set.equations
        residual = equations.residual(problem.in_cell_of(trial_set, problem.values))
        innovation = innovation_filter(residual, equations.target, equations.segments)
        data = whiten(equations.data, innovation, equations.segments)
        if not uninstrumented(problem):
            data = best_instrument(trial_set, data).predicted
        data = data.reshape(-1, data.shape[2])
        regressor, target = data[:, :-1], data[:, -1]
        regressor = regressor / (np.linalg.norm(regressor, axis=0) + 1e-300)
        coefficients = np.linalg.lstsq(regressor, target, rcond=1e-9)[0]
        misfit += float(np.square(target - regressor @ coefficients).sum())
    return misfit


def _explained_by_columns(problem: Problem, fitted: Array, term: Term, values: Values) -> Array:
    """Return the sum of squares that each of a term's columns x explains of the residual e of a linear fit.

    That is (xᵀe)² / xᵀx, with x taken beyond what the linear terms hold of it, or 0 if its coefficient would be negative.
    """
    with_residual = np.zeros(len(term.names))
    with_itself = np.zeros(len(term.names))
    for trial_set in problem.trial_sets:
        equations = trial_set.equations
        smooth = equations.smoother.smoothed(regressor_of(term, equations.decimated.motion, values))
        columns = equations.smoother.columns(smooth).reshape(-1, len(term.names))
        regressor = equations.regressor.reshape(len(columns), -1)
        columns = columns - regressor @ np.linalg.lstsq(regressor, columns, rcond=None)[0]
        with_residual += equations.residual(problem.in_cell_of(trial_set, fitted)).ravel() @ columns
        with_itself += np.square(columns).sum(axis=0)
    return np.maximum(with_residual, 0) ** 2 / np.maximum(with_itself, 1e-300)


def within_limits(problem: Problem, values: Array, wanted: Array) -> Array:
    """Return the point on the way from `values` to `wanted` that the nonlinear parameters' steps and bounds allow."""
    least = np.full(len(values), -np.inf)
    greatest = np.full(len(values), np.inf)
    longest_step = np.full(len(values), np.inf)
    for name, parameter in problem.model.nonlinear_parameters.items():
        indices = problem.layout.free_of(name)
        least[indices], greatest[indices] = parameter.bounds
        longest_step[indices] = parameter.longest_step
    step = wanted - values
    step /= max(1.0, (np.abs(step) / longest_step).max())
    return np.where(problem.layout.is_free, np.clip(values + step, least, greatest), values)


def gauss_newton(solver: LinearSolver, problem: Problem) -> MethodResult:
    """Fit a problem that is linearised at the values to start from, as `initial_guess` gives it."""
    assert problem.values is not None
    model, layout = problem.model, problem.layout
    is_nonlinear = np.array([parameter.term in model.nonlinear_parameters for parameter in layout.parameters])

    # The gains come first. While they are 0, the nonlinear parameters change nothing.
    with_gains = solver(replace(problem, layout=layout.holding(is_nonlinear, problem.values))).estimate
    is_visible = bool(problem.starts) or _gains_are_visible(problem, with_gains)  # A search has made its own test.
    values = with_gains.values

    at_bound = np.zeros(len(values), dtype=bool)
    last_step = np.zeros(len(values))
    step_share = 1.0
    has_converged = False
    for _ in range(MOST_STEPS):
        problem = problem.linearised_at(values)
        estimate = solver(replace(problem, layout=layout.holding(at_bound, values))).estimate
        errors = np.sqrt(np.diag(estimate.covariance)) + _LEAST_ERROR * model.step_scales(layout.parameters, values)
        step = (estimate.values - values) / errors
        if np.abs(step).max() < _CONVERGED or not is_visible:
            has_converged = True
            break
        has_overshot = step @ last_step < 0
        step_share = step_share / 2 if has_overshot else min(1.5 * step_share, 1.0)
        last_step = step
        moved = within_limits(problem, values, values + step_share * (estimate.values - values))
        at_bound |= is_nonlinear & layout.is_free & (moved == values)
        values = moved
        for name, parameter in model.nonlinear_parameters.items():
            reached = values[at_bound & layout.free_of(name)]
            assumption = parameter.assumption(reached[0]) if len(reached) else None
            if assumption:
                return _with_usual_value(solver, problem, values, parameter, assumption)

    # One more solve with everything free gives the covariance. Its step is too small to matter, and is not taken.
    result = solver(problem)
    leave_one_out = result.estimate.leave_one_out - result.estimate.values + values
    estimate = replace(result.estimate, values=values, leave_one_out=leave_one_out)
    notices = (*result.notices, *_warnings(problem, has_converged, at_bound, is_visible))
    return replace(result, estimate=estimate, notices=notices, traces=held_out_traces(problem, estimate))


def _gains_are_visible(problem: Problem, estimate: ParameterEstimate) -> bool:
    """Whether the nonlinear terms' gains together stand out from 0, by Wald's χ² beyond what chance gives, or one is fixed."""
    is_gain = np.array([bool(problem.model.terms[parameter.term].nonlinear) for parameter in problem.layout.parameters])
    gains = estimate.values[is_gain]
    covariance = estimate.covariance[np.ix_(is_gain, is_gain)]
    chi2 = gains @ np.linalg.pinv(covariance) @ gains
    return bool(chi2 - len(gains) + 1 > _VISIBLE_GAIN**2 or not np.diag(covariance).all())


def _with_usual_value(
    solver: LinearSolver, problem: Problem, values: Array, parameter: NonlinearParameter, assumption: Notice
) -> MethodResult:
    """Fit again with a nonlinear parameter fixed at its usual value. The result says so in its first notice."""
    indices = problem.layout.free_of(parameter.name)
    values = np.where(indices, parameter.usual, values)
    layout = problem.layout.holding(indices, values)
    settings = problem.model.settings
    model = replace(problem.model, settings=replace(settings, fixed=settings.fixed | {parameter.name: parameter.usual}))
    result = gauss_newton(solver, replace(problem, model=model, layout=layout).linearised_at(values))
    return replace(result, model=model, layout=layout, notices=(assumption, *result.notices))


def _warnings(problem: Problem, has_converged: bool, at_bound: Array, is_visible: bool) -> Iterator[Notice]:
    term = problem.model.nonlinear_terms[-1]
    subject = term.phrase or term.name
    parameter = term.nonlinear[-1]
    failures = []
    if not has_converged:
        failures.append(f"had not settled after {MOST_STEPS} steps, so these are its last values")
    if at_bound.any():
        names = [problem.layout.parameters[index].name for index in np.flatnonzero(at_bound)]
        failures.append(f"ended with {listing(names)} at the end of its range")
    for failure in failures:
        yield Notice(
            "not_converged",
            f"The search for the {subject} {failure}, and not an estimate. Fix {parameter.name}, or record for longer.",
        )
    if not is_visible:
        yield Notice(
            "weak_parameter",
            f"No {subject} stands out from the noise, so its {parameter.noun or parameter.name} means nothing. "
            "Fit without it.",
        )

"""The estimators by name, and the choice among them."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, suggestion
from armid.estimation.methods.constraints import made_physical
from armid.estimation.methods.linear import (
    instrumental_variables,
    least_squares,
    textbook_least_squares,
    uninstrumented,
)
from armid.estimation.methods.nonlinear import gauss_newton
from armid.estimation.methods.output_error import can_simulate, output_error
from armid.estimation.methods.result import MethodResult
from armid.estimation.methods.spectral import spectral
from armid.estimation.methods.static import static
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.instruments import best_instrument

Solver = Callable[[Problem], MethodResult]

METHODS: dict[str, Solver] = {
    "ols": least_squares,
    "iv": instrumental_variables,
    "spectral": spectral,
    "output-error": output_error,
    "static": static,
}

# Output error is chosen for a reflex only in trials of at most so many s, and only where the instrument predicts this
# share of the position's variance, so that motor noise hardly moves the arm.
_LONGEST_SIMULATED_TRIAL = 4.0
_LEAST_REPEATABLE_SHARE = 0.9995


def takes_gauss_newton_steps(method: str, problem: Problem) -> bool:
    """Whether this method needs `nonlinear.py` for this problem. Output error takes its own steps, and `static` refuses."""
    return bool(problem.model.nonlinear_terms) and method not in ("output-error", "static")


def adapt_problem(method: str, problem: Problem) -> Problem:
    """Return the problem as this method needs it.

    `static` compares whole plateaus, which must not be reweighted. `output-error` simulates whole trials, so for it the
    unperturbed trials of a baseline are just quiet ones, and no mean trial is subtracted.
    """
    if method == "static" and problem.plans:
        return replace(problem, plans=()).rebuilt()
    if method != "output-error":
        return problem
    options = problem.options
    has_plan = any(trial_set.equations.signals.has_plan for trial_set in problem.trial_sets)
    is_a_movement = options.subtract_movement or options.profile or has_plan
    if not is_a_movement and any(trial_set.equations.mean_subtracted for trial_set in problem.trial_sets):
        return problem.rebuilt(options=replace(options, subtract_movement=False))
    return problem


def choose_method(method: str, intervals: str, problem: Problem) -> tuple[str, Solver]:
    """Return the name of the method that `method` stands for on this problem, and its solver."""
    if method != "auto" and method not in METHODS:
        raise ArmidError(f"there is no method '{method}'. {suggestion(str(method), ['auto', *METHODS])}")
    if intervals not in ("jackknife", "textbook"):
        raise ArmidError(f"intervals cannot be {intervals!r}. Choose 'jackknife' or 'textbook'.")
    if intervals == "textbook" and method not in ("auto", "ols"):
        raise ArmidError(f"textbook intervals belong to method ols, not {method}. Ask for ols.")
    if method == "auto":
        method = "ols" if intervals == "textbook" else _best_method(problem)
    if problem.options.band and method != "spectral":
        raise problem.refusal(method, "cannot use [fit] band", "method spectral, or remove that key")
    if problem.options.plateau and method != "static":
        raise problem.refusal(method, "cannot use [fit] plateau", "method static, or remove that key")

    solver = textbook_least_squares if intervals == "textbook" else METHODS[method]
    if takes_gauss_newton_steps(method, problem):
        solver = functools.partial(gauss_newton, solver)
    if problem.model.settings.physical:
        solver = functools.partial(_solve_physically, solver)
    return method, solver


def _best_method(problem: Problem) -> str:
    if _suits_output_error(problem):
        return "output-error"
    return "ols" if uninstrumented(problem) else "iv"


def _suits_output_error(problem: Problem) -> bool:
    """For a reflex in brief trials, it draws more from the data than `iv`, but only where motor noise hardly moves the arm."""
    if not (problem.model.reflex and can_simulate(problem.model)):
        return False
    for trial_set in problem.trial_sets:
        longest = max(np.ptp(trial.time) for trial in trial_set.trials)
        if trial_set.equations.mean_subtracted or longest > _LONGEST_SIMULATED_TRIAL:
            return False
    if uninstrumented(problem):
        return True
    for trial_set in problem.trial_sets:
        position = trial_set.equations.smoother.columns(trial_set.equations.position[None])
        if best_instrument(trial_set, position).first_stage_r2[0] <= _LEAST_REPEATABLE_SHARE:
            return False
    return True


def _solve_physically(solver: Solver, problem: Problem) -> MethodResult:
    return made_physical(solver(problem), problem)

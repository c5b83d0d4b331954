"""The estimators by name."""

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
from armid.estimation.methods.output_error import can_simulate, output_error
from armid.estimation.methods.reflexes import with_reflex
from armid.estimation.methods.solution import MethodResult
from armid.estimation.methods.spectral import spectral
from armid.estimation.methods.static import static
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.instruments import best_instrument

Solver = Callable[[Problem], MethodResult]

_BRIEF = 4.0  # s
_QUIET = 0.9995  # of the position's variance, that the instrument predicts
METHODS: dict[str, Solver] = {
    "ols": least_squares,
    "iv": instrumental_variables,
    "spectral": spectral,
    "output-error": output_error,
    "static": static,
}


def as_taken_by(method: str, problem: Problem) -> Problem:
    """`static` compares whole plateaus, and `output-error` simulates whole trials, in which a baseline's are just quiet ones."""
    if method == "static" and problem.plans:
        return replace(problem, plans=()).rebuilt()
    rows, options = [trial_set.equations for trial_set in problem.trial_sets], problem.options
    is_baseline = not (options.subtract_movement or options.profile or any(own.signals.has_plan for own in rows))
    if method == "output-error" and is_baseline and any(own.mean_subtracted for own in rows):
        return problem.rebuilt(options=replace(options, subtract_movement=False))
    return problem


def estimator(method: str, intervals: str, problem: Problem) -> tuple[str, Solver]:
    """The method that `method` stands for on this problem, and its solver."""
    if method != "auto" and method not in METHODS:
        raise ArmidError(f"there is no method '{method}'. {suggestion(str(method), ['auto', *METHODS])}")
    if intervals not in ("jackknife", "textbook"):
        raise ArmidError(f"intervals cannot be {intervals!r}. Choose 'jackknife' or 'textbook'.")
    if intervals == "textbook" and method not in ("auto", "ols"):
        raise ArmidError(f"textbook intervals belong to method ols, not {method}. Ask for ols.")
    if method == "auto":
        plain = intervals == "textbook" or uninstrumented(problem)
        method = "ols" if plain else "iv"
        if intervals != "textbook" and _suits_output_error(problem):
            method = "output-error"
    options = problem.options
    for key, given, owner in (
        ("[fit] band", options.band, "spectral"),
        ("[fit] plateau", options.plateau, "static"),
    ):
        if given and method != owner:
            raise problem.refusal(method, f"cannot use {key}", f"method {owner}, or remove that key")
    solver = textbook_least_squares if intervals == "textbook" else METHODS[method]
    if problem.model.reflex and method not in ("output-error", "static"):
        solver = functools.partial(with_reflex, solver)
    return method, functools.partial(_constrained, solver) if problem.model.settings.physical else solver


def _suits_output_error(problem: Problem) -> bool:
    """For a reflex in brief trials, it draws more from the data than `iv`, but only where motor noise hardly moves the arm."""
    trial_sets = problem.trial_sets
    if not (problem.model.reflex and can_simulate(problem.model)) or any(
        g.equations.mean_subtracted for g in trial_sets
    ):
        return False
    if any(np.ptp(trial.time) > _BRIEF for trial_set in trial_sets for trial in trial_set.trials):
        return False
    positions = (trial_set.equations.smoother.columns(trial_set.equations.position[None]) for trial_set in trial_sets)
    return bool(uninstrumented(problem)) or all(
        best_instrument(trial_set, own).first_stage_r2[0] > _QUIET
        for trial_set, own in zip(trial_sets, positions, strict=True)
    )


def _constrained(solver: Solver, problem: Problem) -> MethodResult:
    return made_physical(solver(problem), problem)

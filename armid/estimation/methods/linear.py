"""The two estimators that are linear in the parameters: least squares and instrumental variables."""

from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.methods.result import MethodResult
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import (
    Instrument,
    best_instrument,
    has_command,
    has_repeats,
    make_instrument,
    plain_instrument,
)
from armid.estimation.solving.moments import Moments, cross_products, jackknife, solve
from armid.estimation.solving.whitened import whiten_equations
from armid.signals.whitening import FLOOR, FLOOR_WITHOUT_INSTRUMENT


def how_to_instrument(problem: Problem) -> str:
    if problem.trial_sets[0].equations.swings_freely:
        return "Next time, repeat the swing from the same angle, and label the repeats alike in a perturbation column."
    if problem.model.is_for_stretches:
        return (
            "A command cannot serve for such stretches. Label a motor's repeats of each speed in a perturbation column."
        )
    return (
        "Next time, give each perturbation at least twice and label the repeats in a perturbation column, or record "
        f"what the robot was told to do as {problem.model.limb.commands}."
    )


def uninstrumented(problem: Problem) -> list[TrialSet]:
    """Return the trial sets that have no repeats, no command and no imposed motion."""
    lacking = []
    for trial_set in problem.trial_sets:
        if not (trial_set.motion_is_imposed or has_repeats(trial_set) or has_command(trial_set)):
            lacking.append(trial_set)
    return lacking


def has_instrument(problem: Problem) -> bool:
    """Whether every trial set has an instrument that is free of the sensors' noise too, as an imposed motion is not."""
    return not uninstrumented(problem) and problem.options.instrument != "motion"


def _least_squares_moments(problem: Problem) -> Moments:
    data = [trial_set.equations.data for trial_set in problem.trial_sets]
    return cross_products(problem, data, data)


def unweighted_fit(problem: Problem) -> Array:
    """Return θ = (ZᵀW)⁻¹ Zᵀτ without whitening, where Z is the instrument if there is one, and otherwise W."""
    if "unweighted" not in problem.first_fit:
        if has_instrument(problem):
            instruments = [plain_instrument(trial_set).predicted for trial_set in problem.trial_sets]
            data = [trial_set.equations.data for trial_set in problem.trial_sets]
            moments = cross_products(problem, instruments, data)
        else:
            moments = _least_squares_moments(problem)
        problem.first_fit["unweighted"] = solve(moments, problem.layout)
    return problem.first_fit["unweighted"].copy()


def least_squares(problem: Problem) -> MethodResult:
    """θ = (WᵀW)⁻¹ Wᵀτ. It is biased by motor noise, which moves the arm and so is correlated with W."""
    return MethodResult(jackknife(_least_squares_moments(problem), problem.layout))


def textbook_least_squares(problem: Problem) -> MethodResult:
    """Least squares with the covariance s² (WᵀW)⁻¹, which counts every recorded sample as independent."""
    layout = problem.layout
    free_parameters = layout.expand.shape[1]
    moments = _least_squares_moments(problem)
    estimate = jackknife(moments, layout)

    sum_of_squares, equations_count, offsets = 0.0, 0, 0
    for trial_set in problem.trial_sets:
        residual = trial_set.equations.residual(problem.in_cell_of(trial_set, estimate.values))
        sum_of_squares += np.square(residual).sum()
        equations_count += residual.size
        offsets += len(residual) * len(trial_set.equations.segments.length)
    first = problem.trial_sets[0].equations
    samples_per_row = first.interval / first.signals.step
    dof = samples_per_row * equations_count - offsets - free_parameters

    normal_matrix = moments.totals(free_parameters)[0]
    covariance = layout.expand @ (sum_of_squares / dof * np.linalg.inv(normal_matrix)) @ layout.expand.T
    return MethodResult(replace(estimate, covariance=covariance, dof=np.full(len(covariance), dof)))


def instrumental_variables(problem: Problem) -> MethodResult:
    """θ = (ZᵀW)⁻¹ Zᵀτ, after whitening W and τ by an autoregression of the residual of an unweighted first fit."""
    lacking = uninstrumented(problem)
    if lacking:
        raise ArmidError(
            f"{lacking[0].source}: method iv needs repeats or a command, and there is "
            f"neither{lacking[0].where}. Use method ols. {how_to_instrument(problem)}"
        )
    if problem.options.instrument == "motion":
        # Whitening would favour the frequencies of the sensor's noise, which this instrument shares.
        motions = tuple(best_instrument(trial_set, trial_set.equations.data) for trial_set in problem.trial_sets)
        return replace(least_squares(problem), instruments=motions)
    data, instruments = whitened(problem)
    moments = cross_products(problem, [instrument.predicted for instrument in instruments], data)
    return MethodResult(jackknife(moments, problem.layout), tuple(instruments))


def whitened(problem: Problem, own_instrument: bool = False) -> tuple[list[Array], list[Instrument]]:
    """Return each trial set's whitened data (axes, rows, columns + 1), and their instrument, which may be themselves."""
    # Where there is an instrument, least squares would be no start. Noise in the angles shrinks its inertia, which hides
    # that noise from the residual, and whitening would then favour the very frequencies where the instrument is weakest.
    start = solve(_least_squares_moments(problem), problem.layout) if own_instrument else unweighted_fit(problem)
    floor = FLOOR_WITHOUT_INSTRUMENT if own_instrument else FLOOR
    data, instruments = [], []
    for trial_set in problem.trial_sets:
        residual = trial_set.equations.residual(problem.in_cell_of(trial_set, start))
        white = whiten_equations(trial_set, residual, floor, instrumented=not own_instrument)
        data.append(white.data)
        instruments.append(white.instrument or make_instrument("motion", white.data, white.data))
    return data, instruments


def best_linear(problem: Problem) -> MethodResult:
    """Fit by instrumental variables where every trial set allows them, and otherwise by least squares."""
    return least_squares(problem) if uninstrumented(problem) else instrumental_variables(problem)


def linear_remedy(problem: Problem) -> str:
    """Return what a method that refuses this problem can recommend."""
    return "method ols" if uninstrumented(problem) else "method iv"

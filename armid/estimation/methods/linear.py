"""The two estimators that are linear in the parameters: least squares and instrumental variables."""

import weakref
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.methods.solution import MethodResult
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import (
    Instrument,
    best_instrument,
    has_command,
    has_repeats,
    plain_instrument,
    scored,
)
from armid.estimation.solving.moments import Moments, cross_products, jackknife, solve
from armid.estimation.solving.weighting import weighted
from armid.signals.whitening import FLOOR, FLOOR_WITHOUT_INSTRUMENT


def how_to_instrument(problem: Problem) -> str:
    if problem.trial_sets[0].equations.swings_freely:
        return "Next time, repeat the swing from the same angle, and label the repeats alike in a perturbation column."
    return (
        "Next time, give each perturbation at least twice and label the repeats in a perturbation column, or record "
        f"what the robot was told to do as {problem.model.limb.commands}."
    )


def uninstrumented(problem: Problem) -> list[TrialSet]:
    return [
        trial_set
        for trial_set in problem.trial_sets
        if not (trial_set.motion_is_imposed or has_repeats(trial_set) or has_command(trial_set))
    ]


def has_instrument(problem: Problem) -> bool:
    return not uninstrumented(problem) and problem.options.instrument != "motion"


def _plain_moments(problem: Problem) -> Moments:
    data = [trial_set.equations.data for trial_set in problem.trial_sets]
    return cross_products(problem, data, data)


def unweighted_fit(problem: Problem) -> Array:
    """The values without whitening, by the instrument if there is one. The survey and the method both start from them."""
    if problem not in _UNWEIGHTED:
        plain = [trial_set.equations.data for trial_set in problem.trial_sets]
        predicted = (
            [plain_instrument(trial_set).predicted for trial_set in problem.trial_sets]
            if has_instrument(problem)
            else plain
        )
        _UNWEIGHTED[problem] = solve(cross_products(problem, predicted, plain), problem.layout)
    return _UNWEIGHTED[problem].copy()


_UNWEIGHTED = weakref.WeakKeyDictionary[Problem, Array]()


def least_squares(problem: Problem) -> MethodResult:
    """θ = (WᵀW)⁻¹ Wᵀτ. Biased by motor noise, which moves the arm and so is correlated with W."""
    return MethodResult(jackknife(_plain_moments(problem), problem.layout))


def textbook_least_squares(problem: Problem) -> MethodResult:
    """Least squares with the covariance s² (WᵀW)⁻¹, counting every recorded sample as independent."""
    moments, layout = _plain_moments(problem), problem.layout
    estimate = jackknife(moments, layout)
    residuals = [
        trial_set.equations.residual(estimate.values[layout.columns[trial_set.cell]])
        for trial_set in problem.trial_sets
    ]
    samples_per_row = problem.trial_sets[0].equations.interval / problem.trial_sets[0].equations.signals.step
    offsets = len(residuals[0]) * sum(len(trial_set.equations.segments.length) for trial_set in problem.trial_sets)
    dof = samples_per_row * sum(residual.size for residual in residuals) - offsets - layout.expand.shape[1]
    free = (
        sum(np.square(residual).sum() for residual in residuals)
        / dof
        * np.linalg.inv(moments.totals(layout.expand.shape[1])[0])
    )
    covariance = layout.expand @ free @ layout.expand.T
    return MethodResult(replace(estimate, covariance=covariance, dof=np.full(len(covariance), dof)))


def instrumental_variables(problem: Problem) -> MethodResult:
    """θ = (ZᵀW)⁻¹ Zᵀτ, after whitening W and τ by an autoregression of an unwhitened first fit's residual."""
    if lacking := uninstrumented(problem):
        raise ArmidError(
            f"{lacking[0].source}: method iv needs repeats or a command, and there is "
            f"neither{lacking[0].where}. Use method ols. {how_to_instrument(problem)}"
        )
    if problem.options.instrument == "motion":
        # Not whitened: that would favour the frequencies of the sensor's noise, which this instrument shares.
        return replace(
            least_squares(problem), instruments=tuple(best_instrument(g, g.equations.data) for g in problem.trial_sets)
        )
    data, instruments = whitened(problem)
    moments = cross_products(problem, [instrument.predicted for instrument in instruments], data)
    return MethodResult(jackknife(moments, problem.layout), tuple(instruments))


def whitened(problem: Problem, own_instrument: bool = False) -> tuple[list[Array], list[Instrument]]:
    """Each group's whitened data, and their instrument."""

    # Least squares would be no start: noise in the angles shrinks its inertia, which hides that noise from the
    # residual, and whitening would then favour the very frequencies where the instrument is weakest.
    start = solve(_plain_moments(problem), problem.layout) if own_instrument else unweighted_fit(problem)
    parts = [
        weighted(
            trial_set,
            start[problem.layout.columns[trial_set.cell]],
            FLOOR_WITHOUT_INSTRUMENT if own_instrument else FLOOR,
        )
        for trial_set in problem.trial_sets
    ]
    return [part.data for part in parts], [
        scored("motion", part.data, part.data) if own_instrument else part.instrument for part in parts
    ]


def best_linear(problem: Problem) -> MethodResult:
    """Instrumental variables where every group allows them, and otherwise least squares."""
    return (least_squares if uninstrumented(problem) else instrumental_variables)(problem)


def linear_remedy(problem: Problem) -> str:
    """What a method that refuses can recommend."""
    return "method ols" if uninstrumented(problem) else "method iv"

"""Close rivals: other effects that could as well have been fitted in place of those that were.

Stepwise selection compares χ², which takes the residual for noise. On a real limb it is not: some misfit is always left, and it
differs from one block of the recording to the next. Two effects can then be hundreds apart in χ², and yet change places on the
next recording. So the χ² are first scaled by how much the clusters really scatter. A rival that is then close is fitted too, and
the two fits are compared cluster by cluster, as in Vuong's test.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.methods.linear import has_instrument, unweighted_fit
from armid.estimation.selection import thresholds
from armid.estimation.selection.candidates import Candidate, columns_of, effects_of, without
from armid.estimation.selection.coefficients import RigCoefficient
from armid.estimation.selection.columns import OperatingPoint, log_variance_of
from armid.estimation.selection.descent import Scope, SearchResult, descend
from armid.estimation.selection.grid import best_start
from armid.estimation.selection.linearisation import Linearisation
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.signals.whitening import innovation_filter, whiten


@dataclass(frozen=True, eq=False)
class CloseRival:
    """An effect that might have been chosen in place of another.

    Attributes:
        chosen: The effect that was fitted.
        rival: The one that was not.
        weight: The chance that it would fit the better on a second recording.
        shifts: (parameters,). How far the estimates would then move, in their units.
    """

    chosen: Candidate
    rival: Candidate
    weight: float
    shifts: Array


def close_rivals(result: SearchResult, scope: Scope) -> list[CloseRival]:
    """Return the rivals that have a fair chance, and would move the estimates by enough to matter."""
    linearisation = result.linearisation
    rivals = []
    for chosen, rival in _pairs_worth_fitting(result, scope):
        with contextlib.suppress(ArmidError, np.linalg.LinAlgError):  # A step may go where no limb is.
            ends = [end for end in _fits_in_place(result, chosen, rival) if not end.failed]
            best = min(ends, key=lambda end: end.linearisation.log_variance, default=None)
            if not best or _is_still_needed(chosen, best):
                continue
            other = best.linearisation
            weight = _chance_of_winning(other, linearisation)
            shifts = estimates_at(other) - estimates_at(linearisation)
            matters = np.abs(shifts * linearisation.per_scale).max() > thresholds.EFFECT_MATTERS
            if weight > thresholds.FAIR_CHANCE and matters:
                rivals.append(CloseRival(chosen, rival, weight, shifts))
    return rivals


def _pairs_worth_fitting(result: SearchResult, scope: Scope) -> Iterator[tuple[Candidate, Candidate]]:
    """Pair each effect that shifts the phase and was chosen freely with the others that are close to it, to first order."""
    shifting = [
        candidate
        for candidate in result.linearisation.effect_candidates
        if candidate.effect and candidate.effect.shifts_phase and candidate.effect in scope.allowed - scope.forced
    ]
    for chosen in shifting:
        for rival in shifting:
            is_a_choice = chosen in result.fitted and rival not in result.fitted
            if is_a_choice and _scaled_loss(result, chosen, rival) < thresholds.RIVAL_CHI2:
                yield chosen, rival


def _scaled_loss(result: SearchResult, chosen: Candidate, rival: Candidate) -> float:
    """Return how much less χ² the rival explains than the chosen effect, over the overdispersion.

    That is the factor by which the chosen effect's χ² overstates its Wald statistic, whose variance is the clusters' own.
    """
    selector = StepwiseSelector(result.linearisation)
    kept = without(result.fitted, chosen)
    by_chosen = selector.delta_chi2(chosen, kept)
    wald_chi2 = selector.regression.solve(columns_of(result.fitted)).wald_chi2(chosen.columns)
    overdispersion = max(by_chosen / wald_chi2, 1.0)
    return (by_chosen - selector.delta_chi2(rival, kept)) / overdispersion


def _fits_in_place(result: SearchResult, chosen: Candidate, rival: Candidate) -> Iterator[SearchResult]:
    """Fit the rival roughly, beside the other fitted effects.

    It starts from the best point of its grid. The grid is not whitened, so a slow misfit draws it to slow shapes. A rival
    with a shape therefore also starts from the quickest.
    """
    point = result.linearisation.point
    coefficients = point.rig_coefficients
    absent = {coefficients[index].parameter.name: coefficients[index].parameter.default for index in chosen.columns}
    problem = point.problem.with_rigs([rig.with_values(absent) for rig in point.problem.rigs])
    of_rival = [coefficients[index] for index in rival.columns]
    starts = [best_start(problem, of_rival).rigs]
    if any(coefficient.is_shape for coefficient in of_rival):
        quickest = {coefficient.parameter.name: _quickest_start(coefficient) for coefficient in of_rival}
        starts.append([rig.with_values(quickest) for rig in problem.rigs])

    effects = frozenset(effects_of([*without(result.fitted, chosen), rival]))
    for rigs in starts:
        start = OperatingPoint(problem.with_rigs(rigs), point.values, coefficients)
        yield descend(start, Scope(effects, effects), exploring=True)


def _is_still_needed(chosen: Candidate, with_rival: SearchResult) -> bool:
    """Whether the chosen effect is significant even beside its rival, which then cannot take its place."""
    return StepwiseSelector(with_rival.linearisation).wald_test(chosen, with_rival.fitted).is_significant


def _quickest_start(coefficient: RigCoefficient) -> float:
    if coefficient.is_shape:
        return min(coefficient.parameter.grid, default=coefficient.parameter.default)
    return thresholds.RESTART_SIZE * coefficient.search_sd


def estimates_at(linearisation: Linearisation) -> Array:
    """Return the limb's parameters as a method would give them, without any alternative term."""
    if has_instrument(linearisation.problem):
        return linearisation.values_at(linearisation.present)
    return unweighted_fit(linearisation.problem)


def _chance_of_winning(rival: Linearisation, chosen: Linearisation) -> float:
    """Return the chance that the rival has the lower deviance on a second recording of as many clusters.

    The clusters' differences in deviance give Student's t. A second recording has an error of its own, hence t / √2.
    """
    from scipy.special import stdtr

    differences = _deviance_by_cluster(rival) - _deviance_by_cluster(chosen)
    clusters = len(differences)
    t_statistic = differences.mean() / (differences.std(ddof=1) / np.sqrt(clusters) + 1e-150)
    return float(stdtr(clusters - 1, -t_statistic / np.sqrt(2)))


def _deviance_by_cluster(linearisation: Linearisation) -> Array:
    """Return −2 log likelihood of each cluster's residual, up to a constant, under an autoregression that is fitted to all."""
    problem = linearisation.problem
    values = linearisation.values_at(linearisation.present)
    deviances: list[Array] = []
    for trial_set in problem.trial_sets:
        equations = trial_set.equations
        residual = equations.residual(problem.in_cell_of(trial_set, values))
        floor = linearisation.point.whitening_floor
        innovation = innovation_filter(residual, equations.target, equations.segments, floor)
        squares = np.square(whiten(residual[..., None], innovation, equations.segments)).sum(axis=(0, 2))
        by_row = squares - squares.mean() + len(residual) * log_variance_of(innovation)
        deviances.append(np.add.reduceat(by_row, trial_set.bounds[:-1]))
    return np.concatenate(deviances)

"""Gauss–Newton steps on the effects that the data show, with those that they do not show held at the setup's values.

The columns are only derivatives, so what is significant can change as the rig is corrected. Each step therefore selects,
solves for the selected coefficients, corrects the signals, and linearises again.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.nonlinear import within_limits
from armid.estimation.selection import thresholds
from armid.estimation.selection.candidates import Candidate, columns_of, effects_of, without
from armid.estimation.selection.coefficients import index_of_size
from armid.estimation.selection.columns import OperatingPoint, log_variance_at
from armid.estimation.selection.linearisation import Linearisation, linearise
from armid.estimation.selection.regression import Posterior
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.rig.effect import Effect
from armid.rig.registry import Rig


@dataclass(frozen=True)
class Scope:
    """The effects that may be fitted, and those among them that must be, significant or not."""

    allowed: frozenset[Effect] = frozenset()
    forced: frozenset[Effect] = frozenset()

    def forcing(self, effects: Iterable[Effect]) -> "Scope":
        return replace(self, forced=self.forced.union(effects))


@dataclass(frozen=True, eq=False)
class SearchResult:
    """Where a search ended.

    Attributes:
        linearisation: The regression there.
        selected: The explanations that are significant or forced.
        fitted: The effects among them that the signals are corrected for. The others do not matter, or are not allowed.
        failed: Whether the search did not settle.
        near_tie: One of the selected, and a rival that did about as well in a search that ended far from this one.
    """

    linearisation: Linearisation
    selected: Sequence[Candidate]
    fitted: Sequence[Candidate]
    failed: bool = False
    near_tie: tuple[Candidate, Candidate] | None = None

    @property
    def fitted_columns(self) -> list[int]:
        """The coefficients that the signals are corrected for, with those that are part of the limb, in rising order."""
        return sorted({*columns_of(self.fitted), *self.linearisation.regression.always})

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """What to sort the results of several searches by. The least is best.

        One that settled comes first, then one without a far-fetched explanation, and then the one with the least penalised
        deviance, which is −2 log likelihood plus the penalties.
        """
        deviance = self.linearisation.regression.observations * self.linearisation.log_variance
        penalty = sum(candidate.penalty + 2 * len(candidate.neighbours) for candidate in self.selected)
        return self.failed, any(candidate.is_far_fetched for candidate in self.selected), deviance + penalty


def select_effects(linearisation: Linearisation, scope: Scope, *, only_forced: bool = False) -> SearchResult:
    """Select at one point. An effect is to be fitted if it is forced, or is significant, allowed and large enough to matter."""
    forced = [candidate for candidate in linearisation.effect_candidates if candidate.effect in scope.forced]
    if only_forced:
        return SearchResult(linearisation, forced, forced)
    selector = StepwiseSelector(linearisation)
    selected = [*forced, *selector.select(held=forced)]
    fitted = list(forced)
    for candidate in selected[len(forced) :]:
        if candidate.effect in scope.allowed and selector.wald_test(candidate, without(selected, candidate)).matters:
            fitted.append(candidate)
    return SearchResult(linearisation, selected, fitted)


def descend(point: OperatingPoint, scope: Scope, *, exploring: bool = False) -> SearchResult:
    """Take steps from a point until they are small and the selection stands.

    While `exploring`, only the forced effects are in the regression, and near will do. The regression of such
    a result, or of one that failed, lacks what the total interval needs.
    """
    tolerance = thresholds.ROUGH_TOLERANCE if exploring else 1.0
    selected: Sequence[Candidate] = []
    fitted: Sequence[Candidate] = []
    has_settled = False
    linearisation = linearise(point, is_final=False)
    for count in range(thresholds.MOST_STEPS):
        fitted_before = effects_of(fitted)
        if count < thresholds.STEPS_TO_SELECT or (has_settled and count < 2 * thresholds.STEPS_TO_SELECT):
            choice = select_effects(linearisation, scope, only_forced=exploring)
            selected, fitted = choice.selected, choice.fitted
            del choice
        if has_settled and effects_of(fitted) == fitted_before:
            return SearchResult(linearisation, selected, fitted)
        point, step_size = take_step(linearisation, selected, fitted)
        has_settled = step_size < tolerance
        del linearisation  # to free its memory before the next is made
        linearisation = linearise(point, is_final=has_settled and not exploring)
        if np.abs(linearisation.present).max(initial=0) > thresholds.FARTHEST:
            break
    return SearchResult(linearisation, selected, fitted, failed=True)


def reweighted(linearisation: Linearisation, selected: Sequence[Candidate]) -> Linearisation:
    """Linearise again with no effect fitted, whitening by the residual that the selected alternative terms leave."""
    point, _ = take_step(linearisation, selected, [])
    return linearise(point)


def take_step(
    linearisation: Linearisation, selected: Sequence[Candidate], fitted: Sequence[Candidate]
) -> tuple[OperatingPoint, float]:
    """Move the `fitted` effects toward their estimates given all the `selected`, and put the other effects back to 0.

    Returns:
        The next point, and the size of the whole step as a multiple of one that is too small to matter.
    """
    moving = [*columns_of(fitted), *linearisation.regression.always]
    rig_count = len(linearisation.rig_coefficients)
    posterior, wanted = _solve_within_bounds(linearisation, columns_of(selected), moving)
    step = wanted - linearisation.present
    step /= max(1.0, np.abs(step[moving]).max(initial=0) / thresholds.LONGEST_STEP)

    # Dropping an effect is no step along the way, and may well raise the residual for a moment.
    drops_an_effect = np.delete(linearisation.present, moving).any()
    for share in thresholds.STEP_SHARES:
        shortened = np.append(share * step[:rig_count], step[rig_count:])
        rigs, rig_steps = _rigs_after(linearisation, shortened, moving)
        point = _point_after(linearisation, shortened, rigs)
        if drops_an_effect or log_variance_at(point) < linearisation.log_variance + thresholds.ALLOWED_RISE:
            break

    errors = np.zeros(len(step))
    errors[posterior.columns] = np.sqrt(np.diag(posterior.covariance))
    negligible = thresholds.SETTLED_ERRORS * errors[:rig_count] + thresholds.NEGLIGIBLE_STEP
    return point, float((rig_steps / share / negligible).max(initial=0))


def _solve_within_bounds(
    linearisation: Linearisation, columns: Sequence[int], moving: Sequence[int]
) -> tuple[Posterior, Array]:
    """Solve for these columns, and return all coefficients too.

    A size that must be positive and comes out below its least is held there, and the rest are solved without it and its shape.
    """
    regression = linearisation.regression
    coefficients = linearisation.rig_coefficients
    posterior = regression.solve(columns)
    wanted = posterior.padded(regression.count)
    too_small = [
        index for index in moving if coefficients[index].parameter.is_positive and wanted[index] < thresholds.LEAST_SIZE
    ]
    if too_small:
        held = [index for index in moving if index_of_size(coefficients[index], coefficients) in too_small]
        posterior = regression.solve([index for index in columns if index not in held])
        wanted = posterior.padded(regression.count)
        wanted[too_small] = thresholds.LEAST_SIZE
    return posterior, wanted


def _rigs_after(linearisation: Linearisation, step: Array, moving: Collection[int]) -> tuple[list[Rig], Array]:
    """Return the rigs after a step in β, and by how much each of the rig's coefficients has then changed."""
    coefficients = linearisation.rig_coefficients
    axes = len(linearisation.problem.model.limb.axes)
    rigs = linearisation.problem.rigs
    reached = linearisation.present + step
    changes = np.zeros(len(coefficients))
    for index, coefficient in enumerate(coefficients):
        value = coefficient.value(rigs)
        size = 1.0
        if coefficient.is_shape:  # Its coefficient is its step times its effect's size.
            size = max(reached[index_of_size(coefficient, coefficients)], thresholds.LEAST_SIZE)
            shape_step = np.clip(step[index] / size, -thresholds.LONGEST_SHAPE_STEP, thresholds.LONGEST_SHAPE_STEP)
            new_value = float(np.clip(value + coefficient.search_sd * shape_step, *coefficient.parameter.bounds))
        else:
            new_value = reached[index] * coefficient.search_sd
        if index not in moving:
            new_value = coefficient.parameter.default
        changes[index] = abs(new_value - value) / coefficient.search_sd * size
        for set_index, rig in enumerate(rigs):
            if coefficient.applies_to(set_index):
                rigs[set_index] = coefficient.shifted(rig, new_value - value, axes)
    return rigs, changes


def _point_after(linearisation: Linearisation, step: Array, rigs: Sequence[Rig]) -> OperatingPoint:
    """Return the point after a step in β, with the limb's parameters that go with it."""
    problem = linearisation.problem
    values = linearisation.values_at(linearisation.present + step)
    if problem.values is not None:
        values = within_limits(problem, linearisation.point.values, values)
        problem = replace(problem, values=values)
    alternatives = list(linearisation.labels)
    alternative_values = {label: step[index] for index, label in linearisation.labels.items()}
    effective_values = values - linearisation.regression.jacobian[:, alternatives] @ step[alternatives]
    return OperatingPoint(
        problem.with_rigs(rigs), values, linearisation.rig_coefficients, alternative_values, effective_values
    )

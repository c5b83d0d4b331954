"""The search for the rig's effects: whether one is needed, the starts that it is made from, and the best of its ends."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection import thresholds
from armid.estimation.selection.alternatives import Alternative
from armid.estimation.selection.candidates import Candidate, are_all_effects, effects_of, without
from armid.estimation.selection.coefficients import RigCoefficient, always_fitted, rig_coefficients
from armid.estimation.selection.columns import OperatingPoint
from armid.estimation.selection.descent import Scope, SearchResult, descend, reweighted, select_effects
from armid.estimation.selection.grid import best_start
from armid.estimation.selection.linearisation import Linearisation, linearise
from armid.estimation.selection.parts import pooled_unless_they_differ, split_at_the_start, try_each_axis
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.rig.effect import Effect
from armid.rig.registry import Rig, Uncertainty

# A step may go where no limb is, and the equations there cannot be solved. The search then keeps the best that it has.
_LOST = (ArmidError, np.linalg.LinAlgError)


def search(problem: Problem, uncertainty: Uncertainty, scope: Scope) -> SearchResult:
    """Fit the effects that are forced, and those of the allowed that are significant and matter."""
    values = unweighted_fit(problem)
    as_stated = OperatingPoint(problem, values, rig_coefficients(problem, uncertainty, values))
    has_effect_in_limb = bool(always_fitted(as_stated.rig_coefficients))
    if has_effect_in_limb:  # It is fitted first, or the rest would be tested against a limb that is only typical.
        linearisation = descend(as_stated, Scope(), exploring=True).linearisation
        as_stated = linearisation.point
    else:
        linearisation = linearise(as_stated)
    selected = StepwiseSelector(linearisation).select()

    grid_rigs = _start_if_worth_searching(problem, linearisation, selected, scope)
    if grid_rigs is None and has_effect_in_limb:
        result = descend(as_stated, Scope())
        return replace(result, linearisation=linearise(result.linearisation.point)) if result.failed else result
    if grid_rigs is None:
        return SearchResult(reweighted(linearisation, selected) if selected else linearisation, selected, fitted=[])
    del linearisation  # to free its memory before the next is made

    best = None
    with contextlib.suppress(*_LOST):
        for result in _descents(as_stated, grid_rigs, scope):
            if not result.failed and (best is None or result.rank < best.rank):
                best = result
            del result
            if best and are_all_effects(best.selected):
                break  # The rig explains everything, so no other start can do better.
        if best and problem.model.limb.has_vertical_axis:
            for effect in [candidate.effect for candidate in best.fitted if candidate.effect]:
                best = try_each_axis(best, effect, scope)
    return best or SearchResult(linearise(as_stated), selected, fitted=[], failed=True)


def _start_if_worth_searching(
    problem: Problem, linearisation: Linearisation, selected: Sequence[Candidate], scope: Scope
) -> list[Rig] | None:
    """Return the rigs at the grid's best point, or None if nothing speaks for any effect that is allowed.

    From the rig as it is stated, a real effect that is far from linear may lose to a rival. So any hint of one starts the
    search. If there is a misfit but no such hint, the grid decides.

    The grid is that of the `problem` as the search was given it. An effect in the limb that has been fitted since may be
    standing in for the rig's.
    """
    allowed = [candidate for candidate in linearisation.effect_candidates if candidate.effect in scope.allowed]
    is_hinted = bool(scope.forced) or _hints_at_an_effect(StepwiseSelector(linearisation), allowed, selected)
    if not is_hinted and not (selected and allowed):
        return None
    coefficients = split_at_the_start(problem, linearisation.rig_coefficients, scope)
    if any(coefficient.part.axis is not None for coefficient in coefficients):
        coefficients = list(linearisation.rig_coefficients)  # The grid fits all axes together.
    searched = [
        coefficient
        for coefficient in coefficients
        if coefficient.effect in scope.allowed and coefficient.prior.is_identifiable
    ]
    start = best_start(problem, searched)
    return start.rigs if is_hinted or start.cost <= thresholds.WORTH_A_SEARCH else None


def _hints_at_an_effect(
    selector: StepwiseSelector, effects: Sequence[Candidate], selected: Sequence[Candidate]
) -> bool:
    """Whether any of these effects is significant and matters, either by itself or beside what was selected."""
    if not selected and not selector.could_be_significant(effects, []):
        return False
    for effect in effects:
        for others in ([], without(selected, effect)):
            test = selector.wald_test(effect, others)
            if test.is_significant and test.matters:
                return True
    return False


def _descents(as_stated: OperatingPoint, grid_rigs: Sequence[Rig], scope: Scope) -> Iterator[SearchResult]:
    """Yield the ends of up to three descents, the likeliest first. The caller stops as soon as one will do."""
    problem = as_stated.problem

    # 1. From the grid's best point, after a rough fit with every effect free.
    explored = _explore(problem, grid_rigs, as_stated.rig_coefficients, scope)
    explored_rigs, coefficients = explored.problem.rigs, explored.rig_coefficients
    yield descend(explored, scope)
    del explored

    # 2. From there again, without letting go of any effect that shifts the phase.
    yield from _descent_keeping_phase_effects(problem, explored_rigs, coefficients, scope)

    # 3. From the rig as it is stated.
    yield descend(as_stated, scope)


def _point_at(problem: Problem, rigs: Sequence[Rig], coefficients: Sequence[RigCoefficient]) -> OperatingPoint:
    corrected = problem.with_rigs(rigs)
    return OperatingPoint(corrected, unweighted_fit(corrected), coefficients)


def _explore(problem: Problem, rigs: Sequence[Rig], shared: Sequence[RigCoefficient], scope: Scope) -> OperatingPoint:
    """Fit every allowed effect roughly, from these rigs. One that often differs between conditions starts apart in each."""
    start = _point_at(problem, rigs, split_at_the_start(problem, shared, scope))
    explored = descend(start, scope.forcing(scope.allowed), exploring=True)
    return pooled_unless_they_differ(explored.linearisation, shared)


def _descent_keeping_phase_effects(
    problem: Problem, rigs: Sequence[Rig], coefficients: Sequence[RigCoefficient], scope: Scope
) -> Iterator[SearchResult]:
    """Effects that shift the phase trade along a curved valley, in which each can seem needless from close by.

    So they are all forced here, and one that has fallen to about 0 is restarted. The result counts only if such an effect is
    still there at the end.
    """
    phase_effects = {effect for effect in scope.allowed if effect.shifts_phase}
    sizes = [
        coefficient
        for coefficient in coefficients
        if coefficient.effect in phase_effects and coefficient.parameter.is_positive
    ]
    if not sizes:
        return
    rigs = list(rigs)
    for size in sizes:
        if size.value(rigs) < thresholds.FALLEN_SIZE * size.search_sd:
            restart = {size.parameter.name: thresholds.RESTART_SIZE * size.search_sd}
            rigs = [rig.with_values(restart) if size.applies_to(index) else rig for index, rig in enumerate(rigs)]
    scope = scope.forcing(phase_effects)
    explored = descend(_point_at(problem, rigs, coefficients), scope, exploring=True).linearisation.point
    result = descend(explored, scope)
    final_rigs = result.linearisation.problem.rigs
    if any(size.value(final_rigs) > thresholds.SURVIVING_SIZE * size.search_sd for size in sizes):
        yield result


def search_with_alternative_first(linearisation: Linearisation, alternative: Alternative) -> SearchResult:
    """From a rig without effects, let an alternative term explain what it can before any effect does. It is selected first."""
    for _ in range(thresholds.REWEIGHTINGS):
        selector = StepwiseSelector(linearisation)
        first = selector.best_form(alternative, [])
        other_alternatives = [candidate for candidate in selector.select(held=[first]) if not candidate.effect]
        linearisation = reweighted(linearisation, [first, *other_alternatives])
    return SearchResult(linearisation, [first, *StepwiseSelector(linearisation).select(held=[first])], fitted=[])


def continue_search(earlier: SearchResult, problem: Problem, values: Array, scope: Scope) -> SearchResult:
    """Go on with a fuller model, from its fit `values` on the rigs that were found with the plain one."""
    point = OperatingPoint(problem.linearised_at(values), values, earlier.linearisation.rig_coefficients)
    linearisation = linearise(point)
    as_it_stands = select_effects(linearisation, scope)
    results = []
    if not as_it_stands.fitted and not linearisation.present.any():
        if not (problem.model.reflex and as_it_stands.selected):
            return as_it_stands
        results.append(as_it_stands)  # Beside a reflex, what looks like an alternative term may yet be an effect.

    with contextlib.suppress(*_LOST):
        for result in _continued_descents(point, scope):
            if (
                not result.failed
                and result.linearisation.log_variance < linearisation.log_variance + thresholds.LOST_RISE
            ):
                results.append(result)
                if len(result.fitted) == len(result.selected):
                    break
    if results:
        return min(results, key=lambda result: result.rank)

    # No descent settled. Any effects that were found with the plain model did settle there, so they stand. Without any, the
    # data show an effect that could not be fitted, and the search has failed.
    found_before: set[Effect] = set()
    for rig in problem.rigs:
        found_before.update(effect for effect in rig.effects if not effect.is_part_of_limb)
    return replace(select_effects(linearisation, Scope(forced=frozenset(found_before))), failed=not found_before)


def _continued_descents(point: OperatingPoint, scope: Scope) -> Iterator[SearchResult]:
    """Beside a reflex, a simple effect such as a delay looks from afar like a second reflex, or like an effect that mimics one.

    The simple ones are the commonest, so they are fitted first, and a descent keeps those that then prove significant.
    """
    problem = point.problem
    if problem.model.reflex and not scope.forced and not any(rig.mimics_reflex for rig in problem.rigs):
        simple = frozenset(effect for effect in scope.allowed if not (effect.mimics_reflex or effect.is_auxiliary))
        near = descend(point, Scope(simple, simple), exploring=True)
        selector = StepwiseSelector(near.linearisation)
        tests = [selector.wald_test(candidate, without(near.fitted, candidate)) for candidate in near.fitted]
        significant = effects_of(test.candidate for test in tests if test.is_significant and test.matters)
        if significant:
            yield descend(near.linearisation.point, scope.forcing(significant))
    yield descend(point, scope)

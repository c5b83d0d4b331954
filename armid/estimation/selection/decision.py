"""Model selection from the top: search for the rig's effects, think twice about the result, and check the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.estimation.apparent_mass import moves_against_the_load
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection import thresholds
from armid.estimation.selection.alternatives import Alternative, alternatives_to
from armid.estimation.selection.candidates import Candidate, are_all_effects, without
from armid.estimation.selection.descent import Scope, SearchResult
from armid.estimation.selection.linearisation import with_reported_jacobian
from armid.estimation.selection.model_checks import (
    Verdict,
    check_model,
    explains_everything,
    misfit_size,
    unexplained_misfit_size,
)
from armid.estimation.selection.parts import try_each_condition
from armid.estimation.selection.rivals import CloseRival, close_rivals
from armid.estimation.selection.search import continue_search, search, search_with_alternative_first
from armid.estimation.selection.stepwise import Confounding, StepwiseSelector, WaldTest
from armid.model.reflex import MEMORY
from armid.rig.registry import EFFECTS, Rig, Uncertainty
from armid.setup import Setup


@dataclass(frozen=True, eq=False)
class ModelSelection:
    """What the data say of the rig and of the model.

    Attributes:
        result: Where the search for the rig's effects ended.
        verdicts: The checks of the model.
        unfitted: The effects that are significant and matter, but that [model] rig leaves out.
        confoundings: The explanations that the data cannot tell from another, where one of the two is an effect.
        close_rivals: The effects that might have been fitted in place of those that were, once they have been weighed.
        trusts_effects: Whether effects were fitted as the data show them, and not only where [model] rig names them.
    """

    result: SearchResult
    verdicts: Sequence[Verdict]
    unfitted: Sequence[WaldTest]
    confoundings: Sequence[Confounding]
    close_rivals: Sequence[CloseRival] = ()
    trusts_effects: bool = True

    @property
    def rigs(self) -> list[Rig]:
        """The rig that was found for each trial set."""
        return self.result.linearisation.problem.rigs

    @property
    def open_questions(self) -> int:
        """The number of checks that fail and of effects that are left out."""
        return sum(verdict.fails for verdict in self.verdicts) + len(self.unfitted)

    def correct(self, problem: Problem) -> Problem:
        """Return the problem that was examined, corrected for the rigs that were found."""
        trial_sets = self.result.linearisation.problem.trial_sets
        has_the_same_rows = trial_sets[0].equations.smoother is problem.trial_sets[0].equations.smoother
        if not has_the_same_rows:
            return problem.with_rigs(self.rigs)
        return problem if trial_sets == problem.trial_sets else replace(problem, trial_sets=trial_sets)


def select_model(problem: Problem, setup: Setup, *, trusts_effects: bool = True) -> ModelSelection:
    """Find the effects of the rig, and check a model whose terms are all linear.

    Unless it `trusts_effects`, only those that [model] rig names are fitted. Damaged signals would pass for any other, and so
    would the tissue or the reflex of a large stretch.
    """
    scope = _scope(problem)
    problem = _prepare(problem, setup)
    if not trusts_effects:
        return _with_named_effects(search(problem, setup.uncertainty, Scope(scope.forced, scope.forced)), scope)

    selection = _summarise(_search_with_second_thoughts(problem, setup.uncertainty, scope), scope)
    if problem.model.settings.rig != "auto" and selection.result.selected:
        return _with_names_from_a_free_search(selection, problem, setup.uncertainty, scope)
    return selection


def continue_selection(earlier: ModelSelection, problem: Problem, values: Array) -> ModelSelection:
    """Carry the selection for the plain model on, to one with a reflex or with K and B that vary, whose fit is `values`."""
    scope = _scope(problem)
    problem = _with_symmetric_inertia(problem)
    values = problem.layout.nearest_allowed(values)
    if not earlier.trusts_effects:
        named = Scope(scope.forced, scope.forced)
        return _with_named_effects(continue_search(earlier.result, problem, values, named), scope)
    return _summarise(continue_search(earlier.result, problem, values, scope), scope)


def _with_named_effects(result: SearchResult, scope: Scope) -> ModelSelection:
    return replace(_summarise(result, scope), unfitted=[], confoundings=[], trusts_effects=False)


def with_close_rivals(selection: ModelSelection) -> ModelSelection:
    """Weigh the rivals of a selection that is final."""
    scope = _scope(selection.result.linearisation.problem)
    return replace(selection, close_rivals=[*selection.close_rivals, *close_rivals(selection.result, scope)])


def _scope(problem: Problem) -> Scope:
    """Return the effects that [model] rig allows and forces."""
    names = problem.model.settings.rig
    if names == "auto":
        return Scope(allowed=frozenset(EFFECTS))
    forced = [effect for effect in EFFECTS if effect.name in names]
    trial = problem.trial_sets[0].trials[0]
    sensors = problem.model.limb.sensors([trial])
    lacking = [effect.name for effect in forced if not effect.parameters_for(sensors)]
    if lacking:
        raise ArmidError(
            f"{trial.source}: [model] rig names {listing(lacking)}, which these sensors do not have. Remove it."
        )
    auxiliary = [effect for effect in EFFECTS if effect.is_auxiliary] if forced else []
    return Scope(allowed=frozenset(forced + auxiliary), forced=frozenset(forced))


def _prepare(problem: Problem, setup: Setup) -> Problem:
    """Return the problem as the search needs it."""
    all_equations = [trial_set.equations for trial_set in problem.trial_sets]
    if any(equations.is_continuous and equations.recorded.starts_in_motion for equations in all_equations):
        problem = problem.rebuilt(memory=MEMORY)  # Otherwise a reflex to what came before would pass for an effect.
    rigs = [replace(rig, subtracted_mass=setup.sensor.handle_mass) for rig in problem.rigs]
    return _with_symmetric_inertia(problem).with_rigs(rigs)


def _with_symmetric_inertia(problem: Problem) -> Problem:
    """Tie a full mass matrix to be symmetric, as every real one is. At the hand, nothing else shows a turned sensor."""
    inertia = problem.model.inertia
    if not (inertia and inertia.entries) or problem.model.limb.has_symmetric_inertia:
        return problem
    model = replace(problem.model, symmetric_inertia=not problem.model.fixes(inertia))
    layout = model.lay_out(list(problem.layout.columns), postures_differ=problem.postures_differ)
    return replace(problem, model=model, layout=layout)


def _search_with_second_thoughts(problem: Problem, uncertainty: Uncertainty, scope: Scope) -> SearchResult:
    """Search, and then ask whether the effects that were fitted are standing in for something else."""
    result = search(problem, uncertainty, scope)

    def without_effects() -> SearchResult:
        return search(problem, uncertainty, Scope())

    # A force sensor whose sign is reversed must be named, and not explained away as a limb that gives very far.
    if not scope.forced and (result.fitted or result.failed) and moves_against_the_load(result.linearisation.problem):
        return without_effects()

    # A sensor may have been set up anew between conditions. A reflex that differs between them would pass for that, so it is
    # believed only if it leaves no check failing.
    by_condition = try_each_condition(result, scope)
    if by_condition and not any(verdict.fails for verdict in check_model(by_condition)):
        return by_condition

    if scope.forced or not result.fitted:
        return result

    # Effects that leave much of a large misfit are not its cause.
    misfit_left = unexplained_misfit_size(result)
    if misfit_left > thresholds.BAD_MISFIT:
        uncorrected = without_effects()
        if misfit_left > thresholds.MOST_MISFIT_LEFT * misfit_size(uncorrected):
            return replace(uncorrected, failed=True)

    # On one axis, effects of the rig can stand in for a reflex throughout the band.
    mimics = [alternative for alternative in alternatives_to(problem.model) if alternative.mimics_rig]
    if mimics and problem.model.limb.has_one_axis:
        return _rig_or_limb(
            result, search_with_alternative_first(without_effects().linearisation, mimics[0]), mimics[0]
        )
    return result


def _rig_or_limb(by_rig: SearchResult, by_limb: SearchResult, alternative: Alternative) -> SearchResult:
    """Decide between two accounts of one misfit: effects of the rig, or an alternative term of the limb.

    An account that is unsound or incomplete simply loses. If both are sound, the rig's is taken only if a real rig could be
    like that, and the loser is kept as a near tie, so that the fit warns of it and the total intervals count it. A near tie
    is between two single candidates. The effect in it only gives the warning its words, so any one of them will do.
    """
    response, *others = by_limb.selected
    point = by_limb.linearisation.point
    matrices = point.problem.matrices(point.problem.trial_sets[0], point.values)
    is_passive = all(matrix.min() > 0 for matrix in matrices.values())
    needs_no_effect = not any(candidate.effect for candidate in others)
    if not (is_passive and needs_no_effect and not response.is_far_fetched and explains_everything(by_limb)):
        return by_rig
    if not are_all_effects(by_rig.selected):
        return by_limb

    linearisation = by_rig.linearisation
    rigs = linearisation.problem.rigs
    coefficients = linearisation.rig_coefficients
    if all(coefficient.effect.is_plausible(coefficient.value(rigs), coefficient.prior) for coefficient in coefficients):
        rival = StepwiseSelector(linearisation).best_form(alternative, by_rig.selected)
        return replace(by_rig, near_tie=(by_rig.fitted[-1], rival))
    effects = by_limb.linearisation.effect_candidates
    mimics = [candidate for candidate in effects if candidate.effect and candidate.effect.mimics_reflex]
    return replace(by_limb, near_tie=(response, (mimics or effects)[-1]))


def _with_names_from_a_free_search(
    selection: ModelSelection, problem: Problem, uncertainty: Uncertainty, scope: Scope
) -> ModelSelection:
    """From a rig that [model] rig holds far from the truth, the rest of the misfit is misnamed.

    So the estimates stay as they were asked for, while the warnings come from a search in which every effect is allowed.
    """
    free = _search_with_second_thoughts(problem, uncertainty, replace(scope, allowed=frozenset(EFFECTS)))
    if free.failed:
        return selection
    difference = unweighted_fit(selection.result.linearisation.problem) - unweighted_fit(free.linearisation.problem)
    shifts = difference * free.linearisation.per_scale
    left_out = [candidate for candidate in free.fitted if candidate.effect not in scope.allowed]
    unfitted = [replace(_test_given_the_rest(free, candidate), shifts=shifts) for candidate in left_out]
    return replace(_summarise(free, scope), result=selection.result, unfitted=unfitted)


def _summarise(result: SearchResult, scope: Scope) -> ModelSelection:
    """Check the model where a search ended, and list what it left out and what it could not tell apart."""
    result = replace(result, linearisation=with_reported_jacobian(result.linearisation))
    unfitted = []
    for candidate in result.selected:
        if candidate.effect and candidate not in result.fitted and not result.failed:
            unfitted.append(_test_given_the_rest(result, candidate))
    return ModelSelection(
        result=replace(result, linearisation=result.linearisation.without_extra_columns()),
        verdicts=check_model(result),
        unfitted=[test for test in unfitted if test.matters],
        confoundings=_confoundings(result, scope),
    )


def _confoundings(result: SearchResult, scope: Scope) -> list[Confounding]:
    """Return the pairs that the data cannot tell apart, where one is an effect of the rig and the choice matters."""
    has_reflex = bool(result.linearisation.problem.model.reflex)
    confoundings = []
    for confounding in StepwiseSelector(result.linearisation).confoundings(result.selected):
        is_quicker_than_any_nerve = has_reflex and confounding.rival.candidate.is_far_fetched
        if (
            confounding.selected.effect not in scope.forced
            and confounding.rival.matters
            and not is_quicker_than_any_nerve
        ):
            confoundings.append(confounding)

    # A descent may have kept an effect that is not significant, because it trades with another that shifts the phase.
    tests = [
        _test_given_the_rest(result, candidate) for candidate in result.fitted if candidate.effect not in scope.forced
    ]
    insignificant = next((test for test in tests if not test.is_significant), None)
    if insignificant:
        others = without(result.fitted, insignificant.candidate)
        partner = next((candidate for candidate in others if candidate.effect and candidate.effect.shifts_phase), None)
        if partner:
            confoundings.append(Confounding(partner, insignificant))

    if result.near_tie and not any(map(_sets_rig_against_limb, confoundings)):
        selected, rival = result.near_tie
        # The rival's own fit ended far from here, so the choice matters whatever this linearisation says.
        shift_of_a_whole_scale = np.ones(1)
        test = replace(_test_given_the_rest(result, rival), shifts=shift_of_a_whole_scale)
        confoundings.append(Confounding(selected, test))

    return [
        confounding
        for confounding in confoundings
        if (confounding.selected.effect or confounding.rival.candidate.effect) and confounding.rival.matters
    ]


def _sets_rig_against_limb(confounding: Confounding) -> bool:
    return bool(confounding.selected.effect) != bool(confounding.rival.candidate.effect)


def _test_given_the_rest(result: SearchResult, candidate: Candidate) -> WaldTest:
    return StepwiseSelector(result.linearisation).wald_test(candidate, without(result.selected, candidate))

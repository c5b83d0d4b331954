"""Whether a fit without a lag of the muscles shows one, or hints at one enough for a second fit to be worth making."""

from collections.abc import Sequence

from armid.estimation.muscle.likelihood import lag_likelihood
from armid.estimation.selection.alternatives import CHANGE_WITHIN_TRIAL, LAGGING_DAMPING, Alternative, DelayedResponse
from armid.estimation.selection.candidates import Candidate, Explanation, columns_of
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.descent import SearchResult
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.estimation.selection.thresholds import EFFECT_LEVEL, EFFECT_MATTERS, PENALTY

# A lag is tried in place of the explanations that were selected, if it explains this share of their χ². One lag for all of B
# misses much of what real muscles do, so the share is low. A real flaw of the rig seldom leaves it more than a fifth.
_LEAST_SHARE = 0.25
# The same for a lag together with all the effects of the rig, which can mimic far more.
_LEAST_SHARE_WITH_RIG = 0.5
# On one axis a lag can stand in for part of a reflex. So it is not fitted where a reflex that the model lacks explains this
# share of the whitened residual, even if there are too few trials for that to be significant.
_MOST_LEFT_TO_A_REFLEX = 0.01
# A lag whose columns explain less χ² is never significant, so its likelihood is not worked out. It needs 9.5 for p = 0.001.
_LEAST_CHI2 = 5.0


def shows_a_lag(result: SearchResult, beside: Sequence[Candidate]) -> bool:
    """Whether a fit without a lag shows one that is significant and matters, with these other explanations free."""
    linearisation = result.linearisation
    if not _can_show_a_lag(result):
        return False
    selector = StepwiseSelector(linearisation)
    if selector.delta_chi2(lag_as_candidate(result), beside) <= max(selector.fakeable_chi2(), _LEAST_CHI2):
        return False
    likelihood = lag_likelihood(linearisation, columns_of(beside))
    if not likelihood or likelihood.p >= EFFECT_LEVEL:
        return False
    return bool(abs(likelihood.shifts[likelihood.best] * linearisation.per_scale).max() > EFFECT_MATTERS)


def _can_show_a_lag(result: SearchResult) -> bool:
    """A profile cannot. Its K jumps where the subject's changes gradually, and what that misses passes for a lag."""
    linearisation = result.linearisation
    return bool(linearisation.labels_of(LAGGING_DAMPING)) and not linearisation.problem.model.edges


def lag_as_candidate(result: SearchResult) -> Candidate:
    return Candidate(LAGGING_DAMPING, tuple(result.linearisation.labels_of(LAGGING_DAMPING)))


def hints_at_a_lag(selection: ModelSelection) -> bool:
    """Whether a fit without a lag shows one, either beside what it selected or in place of some of that."""
    result = selection.result
    if not _can_show_a_lag(result) or leaves_a_reflex_on_one_axis(result):
        return False
    if selection.unfitted:
        return False  # A lag would only stand in for effects that the data show and the fit may not correct.
    if any(verdict.fails and verdict.alternative is CHANGE_WITHIN_TRIAL for verdict in selection.verdicts):
        return False  # A K that changes, and that the model holds constant, passes for a lag too.
    if shows_a_lag(result, result.selected) or _could_hide_behind_a_reflex(result) or _could_hide_behind_a_grip(result):
        return True
    return any(_could_replace(result, replaced) for replaced in _groups_to_replace(result.selected))


def _could_replace(result: SearchResult, replaced: Sequence[Candidate]) -> bool:
    """Whether a lag is significant in place of these explanations, and explains a fair share of what they do."""
    kept = [candidate for candidate in result.selected if candidate not in replaced]
    return _share_explained(result, replaced, [lag_as_candidate(result)]) > _LEAST_SHARE and shows_a_lag(result, kept)


def _could_hide_behind_a_reflex(result: SearchResult) -> bool:
    """A lag and a late force hide each other, so that neither is significant, and what they leave looks like a reflex."""
    linearisation = result.linearisation
    alternatives = [candidate for candidate in result.selected if not candidate.effect]
    if not selects_a_reflex(result) or linearisation.problem.model.limb.has_one_axis:
        return False
    replacements = [lag_as_candidate(result), *linearisation.effect_candidates]
    return _share_explained(result, alternatives, replacements) > _LEAST_SHARE_WITH_RIG


def _could_hide_behind_a_grip(result: SearchResult) -> bool:
    """On one axis, a lag and a late force together look almost exactly like a compliant grip."""
    problem = result.linearisation.problem
    return problem.model.limb.has_one_axis and any(rig.mimics_reflex for rig in problem.rigs)


def _share_explained(result: SearchResult, replaced: Sequence[Candidate], replacements: Sequence[Candidate]) -> float:
    """Return the χ² that the replacements explain beyond the rest of the selection, as a share of what they replace."""
    explained = result.linearisation.regression.explained_chi2
    kept = [candidate for candidate in result.selected if candidate not in replaced]
    by_replacements = explained(columns_of([*kept, *replacements])) - explained(columns_of(kept))
    return by_replacements / max(chi2_of(replaced, result), PENALTY)


def chi2_of(some: Sequence[Candidate], result: SearchResult) -> float:
    """Return the χ² that some of the selected explain beyond the rest."""
    explained = result.linearisation.regression.explained_chi2
    rest = [candidate for candidate in result.selected if candidate not in some]
    return explained(columns_of(result.selected)) - explained(columns_of(rest))


def leaves_a_reflex_on_one_axis(result: SearchResult) -> bool:
    """Whether a reflex explains much that neither a lag nor the rest of the selection can."""
    linearisation = result.linearisation
    if not linearisation.problem.model.limb.has_one_axis:
        return False
    selector = StepwiseSelector(linearisation)
    for explanation in linearisation.candidates:
        if is_a_reflex(explanation):
            others = [candidate for candidate in result.selected if candidate.explanation != explanation]
            others.append(lag_as_candidate(result))
            explained = selector.delta_chi2(selector.best_form(explanation, others), others)
            if explained > max(_MOST_LEFT_TO_A_REFLEX * linearisation.regression.observations, 2 * PENALTY):
                return True
    return False


def _groups_to_replace(selected: Sequence[Candidate]) -> list[Sequence[Candidate]]:
    """Return each of the selected alone, all the alternative terms, and all together."""
    alternatives = [candidate for candidate in selected if not candidate.effect]
    groups = [(candidate,) for candidate in selected] + [tuple(alternatives), tuple(selected)]
    return [group for group in dict.fromkeys(groups) if group]


def selects_a_reflex(result: SearchResult) -> bool:
    return any(is_a_reflex(candidate.explanation) for candidate in result.selected)


def is_a_reflex(explanation: Explanation) -> bool:
    return isinstance(explanation, Alternative) and explanation.check == DelayedResponse.check

"""Whether to fit the lag of the muscles' damping.

A lag cannot be selected as the rig's effects are. Near 0 the inertia absorbs it whole, so it has no column there. Instead the
fit is first made without it. If that fit hints at a lag, it is made again with one, and the two are compared.
"""

from collections.abc import Sequence
from dataclasses import replace

from armid.errors import ArmidError
from armid.estimation.muscle.likelihood import lag_likelihood
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.alternatives import LAGGING_DAMPING, Alternative, DelayedResponse
from armid.estimation.selection.candidates import Candidate, Explanation, columns_of
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.descent import SearchResult
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.estimation.selection.thresholds import CONFOUNDED_CHI2, EFFECT_LEVEL, EFFECT_MATTERS, PENALTY
from armid.rig.muscle import MUSCLE
from armid.setup import Setup

# A lag is tried in place of the explanations that were selected, if it explains this share of their χ². One lag for all of B
# misses much of what real muscles do, so the share is low. A real flaw of the rig seldom leaves it more than a fifth.
_LEAST_SHARE = 0.25
# The same for a lag together with all the effects of the rig, which can mimic far more.
_LEAST_SHARE_WITH_RIG = 0.5
# The most by which a lag may raise the log of the residual's variance. Instrumental variables do not minimise that variance,
# so a true lag can raise it a little.
_MOST_RISE = 0.1
# On one axis a lag can stand in for part of a reflex. So it is not fitted where a reflex that the model lacks explains this
# share of the whitened residual, even if there are too few trials for that to be significant.
_MOST_LEFT_TO_A_REFLEX = 0.03


def may_lag(setup: Setup) -> bool:
    """Whether the settings leave it to the data. Either of two of them can say that the damping does not lag."""
    return setup.model.muscle == "auto" and setup.uncertainty.muscle_lag > 0


def with_typical_lag(problem: Problem, setup: Setup) -> Problem:
    """Return the problem with a lag at the centre of its prior, from where model selection will fit it."""
    values = MUSCLE.typical_values(setup.uncertainty.muscle_lag)
    return problem.with_rigs([rig.with_values(values) for rig in problem.rigs])


def check_lag_can_be_fitted(problem: Problem, method: str, intervals: str) -> None:
    """Refuse [model] muscle = "elastic" where nothing could show the lag, so that it would only be assumed."""
    obstacles = {
        "[model] terms has no damping": "damping" not in problem.model.terms,
        "method static fits no damping": method == "static",
        "textbook intervals are those of a fit with no effects at all": intervals == "textbook",
        "a free swing has only one frequency": any(each.equations.swings_freely for each in problem.trial_sets),
    }
    for obstacle, applies in obstacles.items():
        if applies:
            raise ArmidError(
                f'{problem.trial_sets[0].source}: [model] muscle = "elastic" fits a lag of the damping, but {obstacle}. '
                'Set muscle to "auto".'
            )


def shows_a_lag(result: SearchResult, beside: Sequence[Candidate]) -> bool:
    """Whether a fit without a lag shows one that is significant and matters, with these other explanations free."""
    linearisation = result.linearisation
    likelihood = lag_likelihood(linearisation, columns_of(beside))
    if not likelihood or likelihood.p >= EFFECT_LEVEL:
        return False
    selector = StepwiseSelector(linearisation)
    if selector.delta_chi2(_as_candidate(result), beside) <= selector.fakeable_chi2():
        return False
    return bool(abs(likelihood.shifts[likelihood.best] * linearisation.per_scale).max() > EFFECT_MATTERS)


def _as_candidate(result: SearchResult) -> Candidate:
    return Candidate(LAGGING_DAMPING, tuple(result.linearisation.labels_of(LAGGING_DAMPING)))


def hints_at_a_lag(selection: ModelSelection) -> bool:
    """Whether a fit without a lag shows one, either beside what it selected or in place of some of that."""
    result = selection.result
    if _leaves_a_reflex_on_one_axis(result, mimics_rig=False):
        return False
    if not result.linearisation.labels_of(LAGGING_DAMPING):
        return False
    if shows_a_lag(result, result.selected) or _could_hide_behind_a_reflex(result):
        return True
    return any(_could_replace(result, replaced) for replaced in _groups_to_replace(result.selected))


def _could_replace(result: SearchResult, replaced: Sequence[Candidate]) -> bool:
    """Whether a lag is significant in place of these explanations, and explains a fair share of what they do."""
    kept = [candidate for candidate in result.selected if candidate not in replaced]
    return _share_explained(result, replaced, [_as_candidate(result)]) > _LEAST_SHARE and shows_a_lag(result, kept)


def _could_hide_behind_a_reflex(result: SearchResult) -> bool:
    """A lag and a late force hide each other, so that neither is significant, and what they leave looks like a reflex."""
    linearisation = result.linearisation
    alternatives = [candidate for candidate in result.selected if not candidate.effect]
    if not _selects_a_reflex(result) or linearisation.problem.model.limb.has_one_axis:
        return False
    replacements = [_as_candidate(result), *linearisation.effect_candidates]
    return _share_explained(result, alternatives, replacements) > _LEAST_SHARE_WITH_RIG


def _share_explained(result: SearchResult, replaced: Sequence[Candidate], replacements: Sequence[Candidate]) -> float:
    """Return the χ² that the replacements explain beyond the rest of the selection, as a share of what they replace."""
    explained = result.linearisation.regression.explained_chi2
    kept = [candidate for candidate in result.selected if candidate not in replaced]
    by_kept = explained(columns_of(kept))
    by_replaced = explained(columns_of(result.selected)) - by_kept
    return (explained(columns_of([*kept, *replacements])) - by_kept) / max(by_replaced, PENALTY)


def _leaves_a_reflex_on_one_axis(result: SearchResult, *, mimics_rig: bool) -> bool:
    """Whether a reflex explains much beyond the rest, of the kind that effects of the rig can mimic or of another kind."""
    linearisation = result.linearisation
    if not linearisation.problem.model.limb.has_one_axis:
        return False
    selector = StepwiseSelector(linearisation)
    for explanation in linearisation.candidates:
        if isinstance(explanation, Alternative) and _is_a_reflex(explanation) and explanation.mimics_rig == mimics_rig:
            others = [candidate for candidate in result.selected if candidate.explanation != explanation]
            explained = selector.delta_chi2(selector.best_form(explanation, others), others)
            if explained > max(_MOST_LEFT_TO_A_REFLEX * linearisation.regression.observations, 2 * PENALTY):
                return True
    return False


def _groups_to_replace(selected: Sequence[Candidate]) -> list[Sequence[Candidate]]:
    """Return each of the selected alone, all the alternative terms, and all together."""
    alternatives = [candidate for candidate in selected if not candidate.effect]
    groups = [(candidate,) for candidate in selected] + [tuple(alternatives), tuple(selected)]
    return [group for group in dict.fromkeys(groups) if group]


def weigh_lag(with_lag: ModelSelection, without_lag: ModelSelection) -> ModelSelection | None:
    """Return the selection with a lag if that is the better account, or else None.

    Every muscle has a tendon, so the lag wins if it makes another explanation needless. Otherwise it must be significant beside
    those explanations, and a reflex that the model lacks leaves that test without meaning.
    """
    lagged, rigid = with_lag.result, without_lag.result
    rise = lagged.linearisation.log_variance - rigid.linearisation.log_variance
    if lagged.failed or rise > _MOST_RISE or _leaves_a_reflex_on_one_axis(lagged, mimics_rig=True):
        return None
    if rigid.failed:
        return None if with_lag.open_questions else with_lag

    still_needed = {candidate.explanation for candidate in lagged.selected}
    replaced = [candidate for candidate in rigid.selected if candidate.explanation not in still_needed]
    advantage = _advantage_over_lag(replaced, lagged, rigid)
    if advantage > _penalty(replaced):
        return None
    if any(_is_a_reflex(candidate.explanation) for candidate in replaced) and not _selects_a_reflex(lagged):
        return _with_verdict_on_reflex(with_lag, without_lag) if advantage > CONFOUNDED_CHI2 else with_lag
    if _penalty(rigid.selected) - _penalty(lagged.selected) >= PENALTY:
        return with_lag
    return with_lag if shows_a_lag(rigid, rigid.selected) and not _selects_a_reflex(lagged) else None


def _advantage_over_lag(replaced: Sequence[Candidate], lagged: SearchResult, rigid: SearchResult) -> float:
    """Return by how much χ² the explanations that a lag replaced fit better than it does.

    Both accounts are compared with the one that has everything: it is what they add to the lag, less what it adds to them.
    """
    if not replaced:
        return 0.0
    same_forms = []
    for candidate in replaced:
        place = rigid.linearisation.candidates[candidate.explanation].index(candidate)
        same_forms.append(replace(lagged.linearisation.candidates[candidate.explanation][place], neighbours=()))
    explained = lagged.linearisation.regression.explained_chi2
    added_to_lag = explained(columns_of([*lagged.selected, *same_forms])) - explained(columns_of(lagged.selected))
    added_by_lag = StepwiseSelector(rigid.linearisation).delta_chi2(_as_candidate(rigid), rigid.selected)
    return added_to_lag - max(added_by_lag, 0)


def _with_verdict_on_reflex(with_lag: ModelSelection, without_lag: ModelSelection) -> ModelSelection:
    """A reflex that fits a little better than the lag is still warned of, as the fit without a lag found it."""
    on_reflex = [verdict for verdict in without_lag.verdicts if verdict.check.name == DelayedResponse.check]
    others = [verdict for verdict in with_lag.verdicts if verdict.check.name != DelayedResponse.check]
    return replace(with_lag, verdicts=[*on_reflex, *others])


def _selects_a_reflex(result: SearchResult) -> bool:
    return any(_is_a_reflex(candidate.explanation) for candidate in result.selected)


def _is_a_reflex(explanation: Explanation) -> bool:
    return isinstance(explanation, Alternative) and explanation.check == DelayedResponse.check


def _penalty(candidates: Sequence[Candidate]) -> float:
    return sum(candidate.penalty for candidate in candidates)

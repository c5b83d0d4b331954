"""Whether to fit the lag of the muscles' damping.

A lag cannot be selected as the rig's effects are. Near 0 the inertia absorbs it whole, so it has no column there. Instead the
fit is first made without it. If that fit hints at a lag, it is made again with one, and the two are compared.
"""

from collections.abc import Sequence

from armid.errors import ArmidError
from armid.estimation.muscle.likelihood import lag_likelihood
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.alternatives import LAGGING_DAMPING, Alternative
from armid.estimation.selection.candidates import Candidate, are_all_effects, columns_of
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.descent import SearchResult
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.estimation.selection.thresholds import EFFECT_LEVEL, EFFECT_MATTERS, PENALTY
from armid.rig.muscle import MUSCLE
from armid.setup import Setup

# A lag is tried in place of the explanations that were selected, if it explains this share of their χ². One lag for all of B
# misses much of what real muscles do, so the share is low. A real flaw of the rig seldom leaves it more than a fifth.
_LEAST_SHARE = 0.25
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
    if shows_a_lag(result, result.selected):
        return True
    return any(_could_replace(result, replaced) for replaced in _groups_to_replace(result.selected))


def _could_replace(result: SearchResult, replaced: Sequence[Candidate]) -> bool:
    """Whether a lag is significant in place of these explanations, and explains a fair share of what they do.

    A lag and a late force hide each other, and what they leave looks like a reflex. So in place of an alternative term, the
    lag is also tried together with all the effects of the rig.
    """
    linearisation = result.linearisation
    explained = linearisation.regression.explained_chi2
    kept = [candidate for candidate in result.selected if candidate not in replaced]
    by_kept = explained(columns_of(kept))
    by_replaced = explained(columns_of(result.selected)) - by_kept
    companions = [kept] if are_all_effects(replaced) else [kept, [*kept, *linearisation.effect_candidates]]
    for beside in companions:
        by_lag = explained(columns_of([*beside, _as_candidate(result)])) - by_kept
        if by_lag > _LEAST_SHARE * by_replaced and shows_a_lag(result, beside):
            return True
    return False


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


def prefers_lag(with_lag: ModelSelection, without_lag: ModelSelection) -> bool:
    """Whether the fit with a lag is the better account.

    It is if it needs fewer other explanations, or does without a reflex, since every muscle has a tendon. Otherwise the
    lag must be significant beside those explanations. A reflex that the model lacks leaves that test without meaning.
    """
    rise = with_lag.result.linearisation.log_variance - without_lag.result.linearisation.log_variance
    if with_lag.result.failed or rise > _MOST_RISE or _leaves_a_reflex_on_one_axis(with_lag.result, mimics_rig=True):
        return False
    if without_lag.result.failed:
        return not with_lag.open_questions
    saving = _penalty(without_lag) - _penalty(with_lag)
    if saving >= PENALTY:
        return True
    if _lacks_a_reflex(with_lag):
        return False
    return _lacks_a_reflex(without_lag) or shows_a_lag(without_lag.result, without_lag.result.selected)


def _lacks_a_reflex(selection: ModelSelection) -> bool:
    return any(verdict.fails and _is_a_reflex(verdict.alternative) for verdict in selection.verdicts)


def _is_a_reflex(alternative: Alternative | None) -> bool:
    return alternative is not None and alternative.warning_code == "delayed_response"


def _penalty(selection: ModelSelection) -> float:
    return sum(candidate.penalty for candidate in selection.result.selected)

"""Whether to fit the lag of the muscles' damping.

A lag cannot be selected as the rig's effects are. Near 0 the inertia absorbs it whole, so it has no column there. Instead the
fit is first made without it. If that fit hints at a lag (`hints.py`), it is made again with one, and `weigh_lag` compares
the two.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from armid.errors import ArmidError
from armid.estimation.muscle.hints import (
    chi2_of,
    lag_as_candidate,
    leaves_a_reflex_on_one_axis,
    selects_a_reflex,
    shows_a_lag,
)
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.alternatives import DelayedResponse
from armid.estimation.selection.candidates import Candidate, columns_of
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.descent import SearchResult
from armid.estimation.selection.rivals import CloseRival, estimates_at
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.estimation.selection.thresholds import CONFOUNDED_CHI2, FAIR_CHANCE, PENALTY
from armid.rig.muscle import MUSCLE
from armid.setup import Setup

# The most by which a lag may raise the log of the residual's variance. Instrumental variables do not minimise that variance,
# and a true lag has been seen to raise it by 0.3.
_MOST_RISE = 0.7
# A reflex that a lag has replaced is still warned of if it fits better by this share of its own χ². Real muscles leave it up
# to about 2%, and a real reflex under pulses or displacements keeps 2 to 60%.
_LEAST_ADVANTAGE = 0.03
# If both fits need a reflex, the lag is kept where it leaves less than this share of that reflex's χ². It has been seen to
# leave 10% or more of a real one.
_MOST_LEFT_OF_A_REFLEX = 0.05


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


def weigh_lag(with_lag: ModelSelection, without_lag: ModelSelection) -> ModelSelection:
    """Return the selection that is the better account, with a note of the other if that is close.

    Every muscle has a tendon, so the lag wins if it makes another explanation needless. If it only exchanges one effect of the
    rig for another, it must fit better. Otherwise it must be significant beside the other explanations, and a reflex that the
    model lacks leaves that test without meaning, unless the lag accounts for nearly all of that reflex.
    """
    lagged, rigid = with_lag.result, without_lag.result
    if not _is_sound(lagged, rigid):
        return without_lag
    if rigid.failed:
        return without_lag if with_lag.open_questions else with_lag

    still_needed = {candidate.explanation for candidate in lagged.selected}
    replaced = [candidate for candidate in rigid.selected if candidate.explanation not in still_needed]
    advantage = _advantage_over_lag(replaced, lagged, rigid)
    if advantage > _penalty(replaced):
        return without_lag
    if selects_a_reflex(rigid) and not selects_a_reflex(lagged):
        by_chance = sum(len(candidate.columns) for candidate in replaced)
        is_in_doubt = advantage > max(by_chance, _LEAST_ADVANTAGE * chi2_of(replaced, rigid))
        return _with_verdict_on_reflex(with_lag, without_lag) if is_in_doubt else with_lag
    if _penalty(rigid.selected) - _penalty(lagged.selected) >= PENALTY:
        return with_lag
    if selects_a_reflex(lagged):
        is_a_remnant = _chi2_of_alternatives(lagged) < _MOST_LEFT_OF_A_REFLEX * _chi2_of_alternatives(rigid)
        return with_lag if is_a_remnant else without_lag
    if advantage < -CONFOUNDED_CHI2 or shows_a_lag(rigid, rigid.selected):
        return with_lag
    return _with_lag_as_rival(without_lag, lagged, replaced, advantage)


def _is_sound(lagged: SearchResult, rigid: SearchResult) -> bool:
    """Whether the search with a lag settled on a fair fit and, on one axis, leaves no reflex that the lag could be part of."""
    rise = lagged.linearisation.log_variance - rigid.linearisation.log_variance
    if lagged.failed or rise > _MOST_RISE or leaves_a_reflex_on_one_axis(lagged):
        return False
    return not (lagged.linearisation.problem.model.limb.has_one_axis and selects_a_reflex(lagged))


def _with_lag_as_rival(
    without_lag: ModelSelection, lagged: SearchResult, replaced: Sequence[Candidate], advantage: float
) -> ModelSelection:
    """Count the fit with a lag as a close rival of a fitted effect that it could replace, with Akaike's weight."""
    rigid = without_lag.result
    chosen = next((candidate for candidate in replaced if candidate in rigid.fitted), None)
    weight = 1 / (1 + math.exp(advantage / 2))
    if not chosen or weight < FAIR_CHANCE:
        return without_lag
    shifts = estimates_at(lagged.linearisation) - estimates_at(rigid.linearisation)
    return replace(without_lag, close_rivals=[CloseRival(chosen, lag_as_candidate(rigid), weight, shifts)])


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
    added_by_lag = StepwiseSelector(rigid.linearisation).delta_chi2(lag_as_candidate(rigid), rigid.selected)
    return added_to_lag - max(added_by_lag, 0)


def _with_verdict_on_reflex(with_lag: ModelSelection, without_lag: ModelSelection) -> ModelSelection:
    """A reflex that fits a little better than the lag is still warned of, as the fit without a lag found it."""
    on_reflex = [verdict for verdict in without_lag.verdicts if verdict.check.name == DelayedResponse.check]
    others = [verdict for verdict in with_lag.verdicts if verdict.check.name != DelayedResponse.check]
    return replace(with_lag, verdicts=[*on_reflex, *others])


def _chi2_of_alternatives(result: SearchResult) -> float:
    return chi2_of([candidate for candidate in result.selected if not candidate.effect], result)


def _penalty(candidates: Sequence[Candidate]) -> float:
    return sum(candidate.penalty for candidate in candidates)

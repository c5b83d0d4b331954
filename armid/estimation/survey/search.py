"""Gauss–Newton steps on the flaws that the data show, with those that they do not show held at the setup's values.

A linearisation is most of a fit's memory, so each is let go before the next is made.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.methods.reflexes import within_limits
from armid.estimation.preparation.problem import Problem
from armid.estimation.survey.choice import FLAW_LEVEL, Candidate, Chooser, columns_of
from armid.estimation.survey.coarse import coarse_rigs
from armid.estimation.survey.flaws import LONGEST_RELAXATION, Unknown, compliance_for, split, unknowns_of
from armid.estimation.survey.linearisation import Linearisation, linearise, log_variance_at
from armid.model.rig import Rig, Uncertainty

MOST_STEPS = 20
MATTERS = 0.02  # of scale; a flaw that moves nothing further is only counted in the total interval
STIFFEST = 1e-3  # of a compliance's width, for a grip that must be fitted though the data show none
_STEPS_TO_CHOOSE = 6
_SETTLED, _NEGLIGIBLE = 0.2, 0.003  # of a standard error, and of a width
_LONGEST_STEP, _FARTHEST = 2.0, 30.0  # widths
_REWEIGHTINGS = 4
_WORSE = 0.02  # a rise in the log of the residual's variance, for which a step is shortened
_LOST = 2.0  # the same, of a search that has lost its way
_WORTH_A_SEARCH = 0.8  # of the residual's variance, that the grid's best rig leaves

_NextPoint = Callable[[], Linearisation]


@dataclass(frozen=True, eq=False)
class Outcome:
    """`chosen` are the explanations that are clear, and `fitted` the flaws among them that `point` is corrected for.

    `doubt` is one of the chosen, and a rival that did about as well from a point far from this one.
    """

    point: Linearisation
    chosen: Sequence[Candidate]
    fitted: Sequence[Candidate]
    failed: bool = False
    doubt: tuple[Candidate, Candidate] | None = None

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """The least is best. The last is minus twice the log likelihood, with the price of each explanation."""
        price = sum(own.price + 2 * len(own.spare) for own in self.chosen)
        is_far_fetched = any(own.rarity > 1 for own in self.chosen)
        return self.failed, is_far_fetched, self.point.regression.rows * self.point.log_variance + price


def search(problem: Problem, uncertainty: Uncertainty, allowed: Collection[str], forced: Collection[str]) -> Outcome:
    """Fit the `forced` flaws, and those of the `allowed` that are clear and matter."""
    values = unweighted_fit(problem)
    unknowns = unknowns_of(problem, uncertainty, values)
    at_the_start = functools.partial(linearise, problem, values, unknowns, {})
    chooser = Chooser(start := at_the_start())
    chosen, free = chooser.choose(), [own for own in chooser.flaws if own.family in allowed]
    if not (forced or chosen or chooser.could_be_clear(free, [])):
        return Outcome(start, [], [])
    # The grip is far from linear, so from here a real one may lose to a rival. Any hint of a flaw starts the search.
    hints = [chooser.judge(own, others) for own in free for others in ([], [other for other in chosen if other != own])]
    hinted = bool(forced) or any(hint.is_clear and hint.shift > MATTERS for hint in hints)
    if not (hinted or (chosen and free)):
        return Outcome(_reweighted(start, chosen) if chosen else start, chosen, [])
    apart = _grips_apart(problem, unknowns) if "grip" in allowed else unknowns
    on_grid = unknowns if any(own.axis is not None for own in apart) else apart
    rigs, left = coarse_rigs(problem, [own for own in on_grid if own.flaw in allowed])
    if not hinted and left > _WORTH_A_SEARCH:
        return Outcome(_reweighted(start, chosen), chosen, [])
    del start, chooser
    explored = functools.partial(_explored, problem, rigs, apart, unknowns, allowed)
    best: Outcome | None = None
    with contextlib.suppress(ArmidError, np.linalg.LinAlgError):  # a step went where no arm is
        for outcome in _attempts(problem, explored, at_the_start, allowed, forced):
            if not outcome.failed and (best is None or outcome.rank < best.rank):
                best = outcome
            del outcome
            if best and all(own.is_flaw for own in best.chosen):
                break
        if best and len(problem.model.limb.axes) == 3:
            for flaw in [own.family for own in best.fitted]:
                best = best if (apart_by_axis := _for_each_axis(best, flaw, allowed, forced)).failed else apart_by_axis
    return best or Outcome(at_the_start(), chosen, [], failed=True)


def resume(
    earlier: Outcome, problem: Problem, values: Array, allowed: Collection[str], forced: Collection[str]
) -> Outcome:
    """Go on with a fuller model, from its fit under the rig that was found with the plain one."""
    point = linearise(problem.linearised_at(values), values, earlier.point.unknowns, {})
    chosen = Outcome(point, *_chosen_at(point, allowed, forced, False))
    as_it_stands = [] if chosen.fitted or point.present.any() else [chosen]
    if as_it_stands and not (problem.model.reflex and chosen.chosen):
        return chosen
    found = as_it_stands
    with contextlib.suppress(ArmidError, np.linalg.LinAlgError):
        for outcome in _resumed_attempts(point, allowed, forced):
            if not outcome.failed and outcome.point.log_variance < point.log_variance + _LOST:
                found.append(outcome)
                if all(own in outcome.fitted for own in outcome.chosen):
                    break
    if found:
        return min(found, key=lambda own: own.rank)
    corrected = {own.flaw for own, value in zip(point.unknowns, point.present, strict=False) if value}
    return Outcome(point, *_chosen_at(point, (), corrected, False), failed=not corrected)


def _resumed_attempts(point: Linearisation, allowed: Collection[str], forced: Collection[str]) -> Iterator[Outcome]:
    """Beside a reflex, a delay looks from afar like a grip or a second reflex. It is the commonest, and goes first."""
    problem, of_the_sensor = point.problem, {"delay", "rotation"} & set(allowed)
    if problem.model.reflex and not forced and not any(np.any(rig.compliance) for rig in problem.rigs):
        near = _descend(point, of_the_sensor, of_the_sensor, exploring=True)
        chooser = Chooser(near.point)
        findings = [chooser.judge(own, [other for other in near.fitted if other != own]) for own in near.fitted]
        if clear := {own.candidate.family for own in findings if own.is_clear and own.shift > MATTERS}:
            yield _descend(near.point, allowed, clear)
    yield _descend(point, allowed, forced)


def _under(problem: Problem, rigs: Sequence[Rig], unknowns: Sequence[Unknown]) -> Linearisation:
    problem = problem.with_rigs(rigs)
    return linearise(problem, unweighted_fit(problem), unknowns, {})


def _explored(
    problem: Problem, rigs: Sequence[Rig], apart: Sequence[Unknown], shared: Sequence[Unknown], allowed: Collection[str]
) -> Linearisation:
    """From these rigs with every flaw free. The grips stay `apart` only if they differ."""
    point = _descend(_under(problem, rigs, apart), allowed, allowed, exploring=True).point
    if len(apart) == len(shared) or _differ(point, "grip", Chooser(point).flaws):
        return point
    problem, values = _with_one_grip(point.problem), point.values
    del point
    return linearise(problem, values, shared, {})


def _attempts(
    problem: Problem, explored: _NextPoint, at_the_start: _NextPoint, allowed: Collection[str], forced: Collection[str]
) -> Iterator[Outcome]:
    """From the point that was explored; the same without letting go of delay or grip; and from the start."""
    points = [explored()]  # to be popped, so that the descent alone holds it
    rigs, unknowns = points[0].problem.rigs, points[0].unknowns
    yield _descend(points.pop(), allowed, forced)
    if grips := [own for own in unknowns if own.key == "compliance" and "grip" in allowed]:
        # On one axis the two trade along a curved valley, where either can seem needless from close by.
        for grip in (own for own in grips if own.of(rigs) < 0.1 * own.width):
            rigs = [replace(rig, compliance=grip.width / 2) if grip.reaches(at) else rig for at, rig in enumerate(rigs)]
        both = {*forced, *({"delay", "grip"} & set(allowed))}
        outcome = _descend(
            _descend(_under(problem, rigs, unknowns), allowed, both, exploring=True).point, allowed, both
        )
        if max(grip.of(outcome.point.problem.rigs) / grip.width for grip in grips) > 10 * STIFFEST:
            yield outcome
        del outcome
    yield _descend(at_the_start(), allowed, forced)


def as_a_reflex(point: Linearisation) -> Outcome:
    """From a point with a flawless rig, with a delayed response to explain what it can before any flaw does."""
    for _ in range(_REWEIGHTINGS):
        chooser = Chooser(point)
        reflex = chooser.best("delayed_response", []).candidate
        point = _reweighted(point, [reflex, *(own for own in chooser.choose([reflex]) if not own.is_flaw)])
    return Outcome(point, [reflex, *Chooser(point).choose([reflex])], [])


def _reweighted(point: Linearisation, chosen: Sequence[Candidate]) -> Linearisation:
    return _stepped(point, chosen, [])[0]()


def _descend(
    point: Linearisation, allowed: Collection[str], forced: Collection[str], exploring: bool = False
) -> Outcome:
    """Until the steps are small and the choice stands. While `exploring`, only the forced flaws count, and near will do."""
    chosen, fitted, size = list[Candidate](), list[Candidate](), np.inf
    for count in range(MOST_STEPS):
        before, settled = {own.family for own in fitted}, size < (5 if exploring else 1)
        if count < _STEPS_TO_CHOOSE or (settled and count < 2 * _STEPS_TO_CHOOSE):
            chosen, fitted = _chosen_at(point, allowed, forced, exploring)
        if settled and {own.family for own in fitted} == before:
            return Outcome(point, chosen, fitted)
        next_point, size = _stepped(point, chosen, fitted)
        del point
        point = next_point()
        if np.abs(point.present).max(initial=0) > _FARTHEST:
            break
    return Outcome(point, chosen, fitted, failed=True)


def _chosen_at(
    point: Linearisation, allowed: Collection[str], forced: Collection[str], only_forced: bool
) -> tuple[list[Candidate], list[Candidate]]:
    """An outcome's `chosen` and `fitted`."""
    chooser = Chooser(point)
    held = [own for own in chooser.flaws if own.family in forced]
    others = [] if only_forced else chooser.choose(held)
    free = (own for own in others if own.is_flaw and own.family in allowed)
    matter = [
        own for own in free if chooser.judge(own, [*held, *(other for other in others if other != own)]).shift > MATTERS
    ]
    return [*held, *others], [*held, *matter]


def _stepped(
    point: Linearisation, chosen: Sequence[Candidate], fitted: Sequence[Candidate]
) -> tuple[_NextPoint, float]:
    """The next point, and the step's size as a multiple of one that is too small to matter."""
    unknowns, moving, subset = point.unknowns, columns_of(fitted), list(columns_of(chosen))
    found = point.regression.solve(subset)
    wanted = found.among(len(point.present))
    if rigid := [at for at in moving if unknowns[at].key == "compliance" and wanted[at] < STIFFEST]:
        stuck = [at for at in moving if unknowns[at].flaw == "grip" and compliance_for(unknowns[at], unknowns) in rigid]
        found = point.regression.solve([at for at in subset if at not in stuck])
        wanted = found.among(len(wanted))
        wanted[rigid] = STIFFEST
    step = wanted - point.present
    step /= max(1.0, np.abs(step[list(moving)]).max(initial=0) / _LONGEST_STEP)
    errors = np.bincount(found.subset, np.sqrt(np.diag(found.covariance)), len(step))
    # Letting go of a flaw is no step along the way, and may well raise the residual for a moment.
    lets_go = np.delete(point.present, moving).any()
    for share in (1, 0.4, 0.15, 0.05):
        steps = np.where(np.arange(len(step)) < len(unknowns), share, 1) * step
        rigs, changes = _rigs_after(point, steps, moving)
        allowed = dict(zip(point.departures, steps[len(unknowns) :], strict=True))
        values, problem = point.parameters(point.present + steps), point.problem
        if problem.values is not None:
            problem = replace(problem, values=(values := within_limits(problem, point.values, values)))
        effective = values - point.regression.response[:, len(unknowns) :] @ steps[len(unknowns) :]
        problem = problem.with_rigs(rigs)
        if lets_go or log_variance_at(problem, values, allowed, effective) < point.log_variance + _WORSE:
            break
    after = functools.partial(linearise, problem, values, unknowns, allowed, effective=effective)
    return after, float((changes / share / (_SETTLED * errors[: len(unknowns)] + _NEGLIGIBLE)).max(initial=0))


def _rigs_after(point: Linearisation, step: Array, moving: Collection[int]) -> tuple[list[Rig], Array]:
    """The rigs after a step, within their limits, and by how much each coefficient has then changed."""
    unknowns, rigs, reached, changes = point.unknowns, point.problem.rigs, point.present + step, []
    for at, unknown in enumerate(unknowns):
        now, weight = unknown.of(rigs), 1.0
        target = reached[at] * unknown.width if at in moving else 0.0
        if unknown.key == "relaxation":
            weight = max(reached[compliance_for(unknown, unknowns)], STIFFEST)
            target = np.clip(now + unknown.width * np.clip(step[at] / weight, -0.5, 0.5), 0, LONGEST_RELAXATION)
            target = target if at in moving else Rig.relaxation
        changes.append(abs(target - now) / unknown.width * weight)
        axes = len(point.problem.model.limb.axes)
        rigs = [unknown.moved(rig, target - now, axes) if unknown.reaches(n) else rig for n, rig in enumerate(rigs)]
    return rigs, np.array(changes)


def _grips_apart(problem: Problem, unknowns: Sequence[Unknown]) -> list[Unknown]:
    """With a grip for each condition or else, on three axes, for each of those."""
    parts = _conditions(problem)
    if len(parts) == 1 and len(problem.model.limb.axes) == 3:
        return split(unknowns, "grip", _axes(problem))
    return split(unknowns, "grip", parts) if len(parts) > 1 else list(unknowns)


def _conditions(problem: Problem) -> list[dict[str, Any]]:
    conditions = [trial_set.trials[0].labels.get("condition", "") for trial_set in problem.trial_sets]
    members = {name: tuple(at for at, own in enumerate(conditions) if own == name) for name in conditions}
    return [{"part": name, "trial_sets": trial_sets} for name, trial_sets in members.items()]


def _axes(problem: Problem) -> list[dict[str, Any]]:
    return [{"part": name, "axis": at} for at, name in enumerate(problem.model.limb.axes)]


def _with_one_grip(problem: Problem) -> Problem:
    """The mean of the several."""
    rigs = problem.rigs
    compliances, relaxations = np.hstack(
        [np.reshape(np.broadcast_arrays(rig.compliance, rig.relaxation), (2, -1)) for rig in rigs]
    )
    mean = {"compliance": compliances.mean(), "relaxation": np.average(relaxations, weights=compliances + 1e-30)}
    return problem.with_rigs([replace(rig, **mean) for rig in rigs])


def _for_each_axis(outcome: Outcome, flaw: str, allowed: Collection[str], forced: Collection[str]) -> Outcome:
    point = outcome.point
    if outcome.failed or flaw not in ("delay", "grip") or any(own.part for own in point.unknowns if own.flaw == flaw):
        return outcome
    apart = linearise(point.problem, point.values, split(point.unknowns, flaw, _axes(point.problem)), {})
    return _descend(apart, allowed, {*forced, flaw}) if _differ(apart, flaw, outcome.chosen) else outcome


def for_each_condition(outcome: Outcome, allowed: Collection[str], forced: Collection[str]) -> Outcome | None:
    """With a delay or a rotation for each condition, if they differ, as when the sensor was mounted anew between them."""
    point, parts = outcome.point, _conditions(outcome.point.problem)
    shared = [
        flaw
        for flaw in ("delay", "rotation")
        if flaw in allowed and {own.part for own in point.unknowns if own.flaw == flaw} == {""}
    ]
    if len(parts) < 2 or not shared:
        return None

    def apart(flaws: Sequence[str]) -> Linearisation:
        unknowns = functools.reduce(lambda so_far, flaw: split(so_far, flaw, parts), flaws, point.unknowns)
        return point.split(unknowns)

    trying = apart(shared)
    beside = [own for own in Chooser(trying).flaws if own.family in (*shared, "geometry")]
    if not (differing := [flaw for flaw in shared if _differ(trying, flaw, beside)]):
        return None
    with contextlib.suppress(ArmidError, np.linalg.LinAlgError):
        if not (found := _descend(apart(differing), allowed, {*forced, *differing})).failed:
            return found if all(_differ(found.point, flaw, found.chosen) for flaw in differing) else None
    return None


def _differ(point: Linearisation, flaw: str, chosen: Sequence[Candidate]) -> bool:
    """Whether the parts of a flaw clearly differ, and by enough to matter."""
    from scipy.special import fdtrc

    chooser = Chooser(point)
    held = [own for own in chooser.flaws if own.family in {flaw, *(other.family for other in chosen)}]
    found = point.regression.solve(columns_of([*held, *chooser.choose(held)]))
    parts = [at for at, own in enumerate(point.unknowns) if own.flaw == flaw]
    whole, pick = found.among(len(point.present)), np.eye(len(found.subset))[np.isin(found.subset, parts)]
    for at in (at for at in parts if point.unknowns[at].key == "relaxation"):
        # Its coefficient is only a step, in the product of compliance and relaxation. Make it the whole product.
        spring, share = compliance_for(point.unknowns[at], point.unknowns), point.unknowns[at].of(point.problem.rigs)
        pick[parts.index(at)] += pick[parts.index(spring)] * share / point.unknowns[at].width
    each = len(parts) // len({point.unknowns[at].part for at in parts})
    contrast = pick[each:] - pick[:-each]
    differences = contrast @ found.values
    wald = differences @ np.linalg.solve(contrast @ found.covariance @ contrast.T, differences)
    equal = found.values - found.covariance @ contrast.T @ np.linalg.solve(
        contrast @ found.covariance @ contrast.T, differences
    )
    moved = point.response @ (whole - np.bincount(found.subset, equal, len(whole))) * chooser.per_scale
    p = fdtrc(len(contrast), found.dof[np.isin(found.subset, parts)].min(), wald / len(contrast))
    return bool(p < FLAW_LEVEL and np.abs(moved).max() > MATTERS)

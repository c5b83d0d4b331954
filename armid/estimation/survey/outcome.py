"""The survey as a whole, and what it adds to a method's estimate."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.preparation.equations import starts_in_motion
from armid.estimation.preparation.problem import Problem
from armid.estimation.survey.by_trial import spread_between_trials, stiffness_by_trial
from armid.estimation.survey.checks import Verdict, explains_all, misfit_size, unexplained, verdicts
from armid.estimation.survey.choice import Candidate, Chooser, Finding
from armid.estimation.survey.departures import is_continuous
from armid.estimation.survey.flaws import FLAWS
from armid.estimation.survey.linearisation import as_reported
from armid.estimation.survey.search import (
    MATTERS,
    Outcome,
    as_a_reflex,
    for_each_condition,
    resume,
    search,
)
from armid.estimation.survey.sign import apparent_mass
from armid.estimation.survey.total import fitted_flaws, sampling_part, systematic
from armid.model.cell import Cell
from armid.model.reflex import MEMORY
from armid.model.rig import GEOMETRY, Rig
from armid.results.estimates import Estimates
from armid.setup import Setup

_BAD_MISFIT = 0.12  # of the load
_EARLIEST = -0.001  # s; a sensor lags, and a held command leads by only half a sample


@dataclass(frozen=True, eq=False)
class Survey:
    """`unfitted` are flaws that are clear and matter, but that [model] rig leaves out.

    `rivals` pairs what the data cannot tell apart.
    """

    outcome: Outcome
    verdicts: Sequence[Verdict]
    unfitted: Sequence[Finding]
    rivals: Sequence[tuple[Candidate, Finding]]

    @property
    def rigs(self) -> list[Rig]:
        return self.outcome.point.problem.rigs

    def corrected(self, problem: Problem) -> Problem:
        """The `problem` that was surveyed, under the rigs found. It takes the survey's groups where those have all its rows."""
        trial_sets = self.outcome.point.problem.trial_sets
        if trial_sets[0].equations.smoother is problem.trial_sets[0].equations.smoother:
            return problem if trial_sets == problem.trial_sets else replace(problem, trial_sets=trial_sets)
        return problem.with_rigs(self.rigs)

    @property
    def doubts(self) -> int:
        """How much is still amiss, with 0 for a model and a rig that explain everything."""
        return 10 * self.outcome.failed + sum(own.fails for own in self.verdicts) + len(self.unfitted)

    def completed(self, fit: Estimates, cells: Sequence[Cell]) -> Estimates:
        """A method's estimates, which took the rig as known, with all that the survey adds. `cells` are as recorded."""
        point = self.outcome.point
        index = {parameter: at for at, parameter in enumerate(point.problem.layout.parameters)}
        rows, (own, covariance, dof) = [index[parameter] for parameter in fit.parameters], sampling_part(self.outcome)
        if own:
            slopes = point.response[rows][:, own]
            added = slopes @ covariance @ slopes.T
            ours, theirs = np.diag(fit.covariance) + 1e-150, np.diag(added)
            combined = (ours + theirs) ** 2 / (ours**2 / fit.dof + theirs**2 / dof)
            fit = replace(fit, covariance=fit.covariance + added, dof=combined)
        in_doubt = [rival.candidate for own, rival in self.rivals if own.is_flaw and not rival.candidate.is_flaw]
        unknown, flaws = systematic(self.outcome, cells, in_doubt), fitted_flaws(self.outcome, fit.setup.sensor)
        unknown = replace(unknown, response=unknown.response[rows])
        for cell, share in spread_between_trials(point).items():
            is_free_spring = [fit.model.terms[p.term].order == 0 and p.whole_cell == cell for p in fit.parameters] & (
                fit.errors > 0
            )
            unknown = unknown.with_source("trials", share * fit.values * is_free_spring)
        return replace(
            fit,
            systematic=unknown,
            flaws=tuple(flaw for flaw in flaws if flaw.name not in GEOMETRY),
            geometry=tuple(flaw for flaw in flaws if flaw.name in GEOMETRY),
            model_checks=tuple(verdict.check for verdict in self.verdicts),
            stiffness_by_trial=stiffness_by_trial(point),
        )


def _scope(problem: Problem) -> tuple[Sequence[str], Sequence[str]]:
    """The flaws that may be fitted, and those that must."""
    asked, trial = problem.model.settings.rig, problem.trial_sets[0].trials[0]
    forced = () if asked == "auto" else asked
    if lacking := [flaw for flaw in forced if FLAWS[flaw] not in problem.model.limb.rig_keys(trial)]:
        raise ArmidError(
            f"{trial.source}: [model] rig names {listing(lacking)}, which these sensors do not have. Remove it."
        )
    return [*forced, *["geometry"] * bool(forced)] if asked != "auto" else [*FLAWS, "geometry"], forced


def _with_symmetric_inertia(problem: Problem) -> Problem:
    """As every mass is: at the hand, nothing else tells a turned sensor from the limb."""
    if not (problem.model.inertia and problem.model.inertia.entries):
        return problem
    model = replace(problem.model, symmetric_inertia=not problem.model.fixes(problem.model.inertia))
    layout = model.lay_out(list(problem.layout.columns), postures_differ=problem.postures_differ)
    return replace(problem, model=model, layout=layout)


def resumed(earlier: Survey, problem: Problem, values: Array) -> Survey:
    """The survey of the plain model, carried on with a reflex or with K and B that vary. `values` are their fit."""
    allowed, forced = _scope(problem)
    tied = _with_symmetric_inertia(problem)
    values = tied.layout.values(np.linalg.lstsq(tied.layout.expand, values - tied.layout.fixed, rcond=None)[0])
    return _judged_outcome(resume(earlier.outcome, tied, values, allowed, forced), forced)


def survey(problem: Problem, setup: Setup, is_sound: bool = True) -> Survey:
    """Unless the signals are sound, only the flaws that are asked for by name are fitted."""
    if any(
        starts_in_motion(trial_set.equations.recorded) and is_continuous(trial_set) for trial_set in problem.trial_sets
    ):
        problem = problem.rebuilt(memory=MEMORY)  # else a reflex to what came before would pass for a flaw
    (allowed, forced), tied = _scope(problem), _with_symmetric_inertia(problem)
    tied = tied.with_rigs([Rig(subtracted_mass=setup.sensor.handle_mass)] * len(problem.trial_sets))
    if not is_sound:
        return replace(_judged_outcome(search(tied, setup.uncertainty, forced, forced), forced), unfitted=[], rivals=[])
    found = _judged_outcome(_best_outcome(tied, setup, allowed, forced), forced)
    if problem.model.settings.rig == "auto" or not found.outcome.chosen:
        return found
    # From a rig that is held far from the truth, the rest is misnamed. So it is named by a search that is free.
    free = _best_outcome(tied, setup, [*FLAWS, "geometry"], forced)
    if free.failed:
        return found
    chooser = Chooser(free.point)
    shifts = (unweighted_fit(found.outcome.point.problem) - unweighted_fit(free.point.problem)) * chooser.per_scale
    left_out = [replace(_judged(chooser, own, free), shifts=shifts) for own in free.fitted if own.family not in allowed]
    return replace(_judged_outcome(free, forced), outcome=found.outcome, unfitted=left_out)


def _best_outcome(problem: Problem, setup: Setup, allowed: Sequence[str], forced: Sequence[str]) -> Outcome:
    outcome, flawless = (
        search(problem, setup.uncertainty, allowed, forced),
        functools.cache(lambda: search(problem, setup.uncertainty, (), ())),
    )
    if not forced and (outcome.fitted or outcome.failed) and _moves_against_the_load(outcome.point.problem):
        return flawless()  # a very soft grip could have explained that
    if (apart := for_each_condition(outcome, allowed, forced)) and not any(own.fails for own in verdicts(apart)):
        return apart  # and only then: a reflex that differs between conditions would pass for it
    if forced or not outcome.fitted:
        return outcome
    if (misfit := unexplained(outcome)) > _BAD_MISFIT and misfit > misfit_size(flawless()) / 3:
        return replace(
            flawless(), failed=True
        )  # flaws that leave much of the misfit are standing in for something else
    if len(problem.model.limb.axes) == 1 and outcome.point.departures:
        return _against_a_reflex(outcome, as_a_reflex(flawless().point))
    return outcome


def _against_a_reflex(flawed: Outcome, living: Outcome) -> Outcome:
    """On one axis, a grip with an early force can stand in for a reflex throughout the band."""
    (reflex, *others), point = living.chosen, living.point
    is_a_limb = all(own.min() > 0 for own in point.problem.matrices(point.problem.trial_sets[0], point.values).values())
    if not is_a_limb or reflex.rarity > 1 or any(own.is_flaw for own in others) or not explains_all(living):
        return flawed
    delays = [own for own in flawed.point.unknowns if own.key == "delay"]
    if all(_EARLIEST < own.of(flawed.point.problem.rigs) < 3 * own.stated for own in delays) and all(
        own.is_flaw for own in flawed.chosen
    ):
        return replace(
            flawed, doubt=(flawed.fitted[-1], Chooser(flawed.point).best(reflex.family, flawed.chosen).candidate)
        )
    return replace(
        living, doubt=(reflex, Chooser(point).flaws[-1]) if all(own.is_flaw for own in flawed.chosen) else None
    )


def _judged_outcome(outcome: Outcome, forced: Sequence[str]) -> Survey:
    outcome = replace(outcome, point=as_reported(outcome.point))
    chooser = Chooser(outcome.point)
    left = [own for own in outcome.chosen if own.is_flaw and own not in outcome.fitted and not outcome.failed]
    findings = (_judged(chooser, own, outcome) for own in left)
    rivals = [(own, rival) for own, rival, _ in chooser.rivals(outcome.chosen) if own.family not in forced]
    rivals = [(own, rival) for own, rival in rivals if rival.shift > MATTERS]
    if outcome.point.problem.model.reflex:  # a second one, quicker than any nerve, is no rival
        rivals = [(own, rival) for own, rival in rivals if rival.candidate.rarity == 1]
    unclear = [
        own for own in outcome.fitted if own.family not in forced and not _judged(chooser, own, outcome).is_clear
    ]
    if kept := [own for own in outcome.fitted if own.family in ("delay", "grip") and own not in unclear[:1]] * bool(
        unclear
    ):
        rivals.append((kept[0], _judged(chooser, unclear[0], outcome)))
    if outcome.doubt and not any(own.is_flaw != rival.candidate.is_flaw for own, rival in rivals):
        own, rival = outcome.doubt
        rivals.append((own, replace(_judged(chooser, rival, outcome), shifts=np.ones(1))))
    return Survey(
        replace(outcome, point=outcome.point.without_extra_rows()),
        verdicts(outcome),
        [finding for finding in findings if finding.shift > MATTERS],
        [(own, rival) for own, rival in rivals if (own.is_flaw or rival.candidate.is_flaw) and rival.shift > MATTERS],
    )


def _judged(chooser: Chooser, candidate: Candidate, outcome: Outcome) -> Finding:
    return chooser.judge(candidate, [other for other in outcome.chosen if other != candidate])


def _moves_against_the_load(problem: Problem) -> bool:
    return (mass := apparent_mass(problem)) is not None and bool(np.diag(mass).min() < 0)

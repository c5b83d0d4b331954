"""Does the model fit? Each departure is tested against the variation between trials, given the others that are clear."""

from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import uninstrumented, unweighted_fit
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving.command_filter import from_command
from armid.estimation.solving.instruments import has_repeats, mean_of_repeats
from armid.estimation.survey.choice import Candidate, Chooser, Finding, columns_of
from armid.estimation.survey.departures import LAGS, STRETCH
from armid.estimation.survey.linearisation import Linearisation, from_signal
from armid.estimation.survey.search import Outcome
from armid.results.uncertainty import CLEAR, Check

MATTERS = 0.1  # of scale
_AS_GOOD = 0.7  # of the χ² that the best other departure explains
_FEWEST_CLUSTERS = 6
_LINEAR_PART = 0.5  # of a misfit


@dataclass(frozen=True)
class Verdict:
    """A check, with what a warning needs: the `kind` of departure, its `size` as a share, and the parameter most moved.

    `unexplained` is the share of a general misfit that the named departures leave, and `p_of_rest` its p.
    `cell` is where it is clearest, if the
    cells do not all show it.
    """

    check: Check
    fails: bool
    kind: str = ""
    size: float = 0.0
    lag: float = 0.0
    parameter: str = ""
    unexplained: float = 0.0
    p_of_rest: float = 1.0
    cell: str = ""


def verdicts(outcome: Outcome) -> list[Verdict]:
    """Of all cells together, and of each alone: one cell's departure is lost among the others, or cancels theirs."""
    together, cells = _verdicts(outcome), list(outcome.point.problem.layout.columns)
    if len(cells) == 1:
        return together
    alone = [replace(own, cell=cell) for cell in cells for own in _verdicts(_of_cell(outcome, cell))]
    found = []
    for pooled in together:
        each = [own for own in alone if own.check.name == pooled.check.name]
        failing = [own for own in each if own.fails and own.check.p * len(cells) < CLEAR]
        p = min(1.0, 2 * min([pooled.check.p, *(own.check.p * len(cells) for own in each)]))
        if failing and not (pooled.fails and len(failing) == len(cells)):
            clearest = min(failing, key=lambda own: own.check.p)
            found.append(replace(clearest, check=replace(clearest.check, p=clearest.check.p * len(cells))))
        else:
            found.append(pooled if pooled.fails else replace(pooled, check=replace(pooled.check, p=p)))
    return found


def _of_cell(outcome: Outcome, cell: str) -> Outcome:
    point = outcome.point.of_cell(cell)
    return Outcome(point, [*outcome.fitted, *Chooser(point).choose(outcome.fitted)], outcome.fitted)


def _verdicts(outcome: Outcome) -> list[Verdict]:
    chooser, found = Chooser(outcome.point), []
    outcome = _with_changing_stiffness(chooser, outcome)
    for family, members in chooser.families.items():
        if not members[0].is_flaw:
            others = [own for own in outcome.chosen if own.family != family]
            found.append(_verdict(chooser, chooser.best(family, others), others))
    if delayed := [own for own in found if own.check.name in (STRETCH, "delayed_response")]:
        first = min(delayed, key=lambda own: (not own.fails, own.check.name != STRETCH if own.fails else own.check.p))
        joint = replace(
            first.check, name="delayed_response", p=min(1.0, len(delayed) * min(own.check.p for own in delayed))
        )
        found = [replace(first, check=joint), *(own for own in found if own not in delayed)]
    general = [
        own for own in (_with_its_kind(_misfit(outcome, chooser), outcome), _within_trials(chooser, outcome)) if own
    ]
    if general:
        worst = min(general, key=lambda own: (not own.fails, own.kind != "within_trials", own.check.p))
        found.append(worst)
    return found


def _verdict(chooser: Chooser, finding: Finding, others: list[Candidate]) -> Verdict:
    point, name = chooser.point, finding.candidate.family
    departure = point.departures[finding.candidate.columns[0] - len(point.unknowns)]
    shifts, lag = finding.shifts, departure.lag
    if lag and finding.is_clear and name != STRETCH:
        lag, shifts = _between_lags(chooser, finding, others)
    # Drift leaves the mean K where it is, so what counts is how far K is from it at either end.
    shift = abs(float(finding.values[0])) / 2 if name == "drift" else float(np.abs(shifts).max())
    parameter = point.problem.layout.parameters[int(np.abs(shifts).argmax())].name
    fails = finding.is_clear and shift > MATTERS
    return Verdict(Check(name, finding.p, shift), fails, departure.kind, float(finding.values[0]), lag, parameter)


def _between_lags(chooser: Chooser, finding: Finding, others: list[Candidate]) -> tuple[float, Array]:
    """The lag and the shifts at the top of a parabola through the best lag and its neighbours."""
    members = chooser.families[finding.candidate.family]
    if (at := members.index(finding.candidate)) in (0, len(members) - 1):
        return float(LAGS[at]), finding.shifts
    before, best, after = (chooser.gain(own, others) for own in members[at - 1 : at + 2])
    step = float(np.clip((after - before) / max(2 * (2 * best - before - after), 1e-9), -0.5, 0.5))
    neighbour = chooser.judge(members[at + (1 if step > 0 else -1)], others)
    return float(LAGS[at] * (LAGS[1] / LAGS[0]) ** step), finding.shifts + abs(step) * (
        neighbour.shifts - finding.shifts
    )


def _changing_stiffness(point: Linearisation) -> Candidate | None:
    columns = tuple(at for at, own in enumerate(point.departures, len(point.unknowns)) if own.check == "lack_of_fit")
    if (
        not columns
        or point.problem.model.edges
        or point.problem.model.settings.vary
        or min(len(g.trials) for g in point.problem.trial_sets) < _FEWEST_CLUSTERS
    ):
        return None
    return Candidate("lack_of_fit", False, columns, tries=2)


def _with_changing_stiffness(chooser: Chooser, outcome: Outcome) -> Outcome:
    """Under a pulse, time and displacement go together. So only in a movement, where K is apt to change, is that a rival."""
    changing = _changing_stiffness(outcome.point)
    if not changing or not all(trial_set.equations.mean_subtracted for trial_set in outcome.point.problem.trial_sets):
        return outcome
    flaws, rivals = ([own for own in outcome.chosen if own.is_flaw == wanted] for wanted in (True, False))
    if rivals and chooser.gain(changing, flaws) > _AS_GOOD * max(chooser.gain(own, flaws) for own in rivals):
        return replace(outcome, chosen=[*flaws, changing])
    return outcome


def _within_trials(chooser: Chooser, outcome: Outcome) -> Verdict | None:
    if not (changing := _changing_stiffness(outcome.point)):
        return None
    finding, columns = chooser.judge(changing, [own for own in outcome.chosen if own != changing]), changing.columns
    swing = float(
        np.abs(np.cos(np.pi * np.outer(np.linspace(0, 1), np.arange(len(columns)) + 1)) @ finding.values).max()
    )
    return Verdict(Check("lack_of_fit", finding.p, swing), finding.is_clear and swing > MATTERS, "within_trials", swing)


def _misfit(outcome: Outcome, chooser: Chooser, only_linear: bool = False) -> Verdict | None:
    """Whether the other trials predict a trial's residual, or with `only_linear` its part that is linear in the load.

    The shift is how far the weighting of frequencies matters.
    """
    from scipy.special import stdtr

    point = outcome.point
    problem, values = point.problem, point.parameters(point.present)
    if uninstrumented(problem) or point.regression.clusters < _FEWEST_CLUSTERS:
        return None
    allowing = point.regression.solve(columns_of(outcome.chosen)).among(len(point.present))
    products, white, shared, whole = [], np.zeros(3), 0.0, 0.0
    for trial_set, block in zip(problem.trial_sets, point.blocks, strict=True):
        columns, rows = problem.layout.columns[trial_set.cell], trial_set.equations
        step = (values - point.values)[columns]
        all_steps = np.append(
            (point.parameters(allowing) - point.values)[columns], (allowing - point.present)[block.extra]
        )
        left = np.array([block.left_by(step).T, rows.residual(values[columns]).T, block.left_by(all_steps).T])
        foreseen = _foreseen(trial_set, left.T, only_linear).T.reshape(3, -1)
        by_row = left.reshape(3, -1) * foreseen
        products.append(np.add.reduceat(by_row, left.shape[2] * trial_set.bounds[:-1], axis=1).T)
        white += np.square(foreseen).sum(axis=1)
        shared, whole = shared + by_row[1].sum(), whole + np.square(rows.target).sum()
    each, size = np.concatenate(products), float(np.sqrt(max(shared, 0) / whole))
    # Every pair of trials is in the sum twice.
    statistic = each.sum(axis=0) / np.sqrt(2 * np.maximum(len(each) * each.var(axis=0, ddof=1), white + 1e-300))
    p, _, p_of_rest = np.minimum(1.0, 2 * stdtr(len(each) / 2, -statistic)).tolist()
    shifts = np.abs((unweighted_fit(problem) - values) * chooser.per_scale)
    fails = p < CLEAR and max(shifts.max(), size) > MATTERS and size > 0.01
    name = problem.layout.parameters[int(shifts.argmax())].name
    return Verdict(
        Check("lack_of_fit", p, float(shifts.max())),
        fails,
        size=size,
        parameter=name,
        unexplained=each[:, 2].sum() / max(each[:, 0].sum(), 1e-150),
        p_of_rest=p_of_rest,
    )


def _with_its_kind(misfit: Verdict | None, outcome: Outcome) -> Verdict | None:
    """It is "curved" where a model of the hand misses little that is linear in the load."""
    if not (misfit and misfit.fails and outcome.point.problem.model.limb.is_linearised):
        return misfit
    return replace(misfit, kind="curved") if misfit_size(outcome) < _LINEAR_PART * misfit.size else misfit


def _misfit_like_a_flaws(outcome: Outcome) -> Verdict | None:
    """A model of the hand misses the arm's curved geometry, alike for opposite pushes. No flaw could stand in for that."""
    return _misfit(outcome, Chooser(outcome.point), only_linear=outcome.point.problem.model.limb.is_linearised)


def misfit_size(outcome: Outcome) -> float:
    """The share of the load that the model misses alike in every trial."""
    found = _misfit_like_a_flaws(outcome)
    return found.size if found else 0.0


def unexplained(outcome: Outcome) -> float:
    """The same, if it is clear, and without what the departures explain."""
    found = _misfit_like_a_flaws(outcome)
    return found.size * float(np.sqrt(np.clip(found.unexplained, 0, 1))) if found and found.fails else 0.0


def explains_all(outcome: Outcome) -> bool:
    """Whether the other trials predict nothing of the residual that the chosen flaws and departures leave."""
    found = _misfit(outcome, Chooser(outcome.point))
    return not found or found.p_of_rest > CLEAR


def _foreseen(trial_set: TrialSet, residuals: Array, only_linear: bool) -> Array:
    if has_repeats(trial_set) and only_linear:
        return from_signal(
            trial_set, mean_of_repeats(trial_set, trial_set.equations.load[..., None])[..., 0], residuals
        )
    if has_repeats(trial_set):
        return mean_of_repeats(trial_set, residuals)
    if trial_set.motion_is_imposed:
        return from_signal(trial_set, trial_set.equations.position, residuals)
    return from_command(trial_set, residuals)

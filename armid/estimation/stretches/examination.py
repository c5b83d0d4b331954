"""What a large stretch shows beyond a spring and a damper, and what follows from that for the fit.

The usual checks of the model build their columns from a K that holds at one posture, and so misname what they find here.
Each cause is instead tested by leaving its part out of the regression in `regression.py`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import rms
from armid.errors import Notice
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.selection import thresholds
from armid.estimation.selection.model_checks import GENERAL_CHECK, Verdict
from armid.estimation.stretches.regression import StretchRegression, stretch_regression
from armid.estimation.stretches.search import FoundReflex, find_reflex, is_moved_back, with_variable_reflex
from armid.estimation.stretches.travel import is_large_stretch, travel_by_cell
from armid.model.cell import where
from armid.model.model import Model
from armid.model.parameters import name_in_cell
from armid.model.passive import PASSIVE, SPLINES
from armid.model.threshold import (
    DELAY,
    SPEED_ONLY_LEAD,
    THRESHOLD,
    THRESHOLD_ANGLE,
    THRESHOLD_LEAD,
    TIME_CONSTANT,
)
from armid.results.uncertainty import Check

# The search for a threshold is worth so many columns of χ², by simulations of healthy joints in scripts/stretch_accuracy.py.
_REFLEX_COLUMNS = 10
# A part counts only if the prediction changes without it by this share of the target, in root mean square.
_LEAST_SHARE = 0.015
_CURVED_BESIDE_REFLEX = 0.035
_LEAST_SECOND_REFLEX_IN_SWING = 0.035  # A clonus leaves up to half as much on the other side.
# Where the generous regression explains less of the torque's variance, the joint is not just being stretched.
_LEAST_EXPLAINED = 0.85


@dataclass(frozen=True)
class Finding:
    """One part of the load in one cell: its `p`, its `share` of the target, and the `shift` of B without it, as a share."""

    cell: str
    p: float = 1.0
    share: float = 0.0
    shift: float = 0.0

    @property
    def is_real(self) -> bool:
        return self.p < thresholds.ALTERNATIVE_LEVEL and self.share > _LEAST_SHARE

    @property
    def matters(self) -> bool:
        return self.is_real and self.shift > thresholds.DEPARTURE_MATTERS


@dataclass(frozen=True, eq=False)
class Examination:
    """What was found in all cells.

    Attributes:
        reflexes: The reflex of each cell in which one stands out.
        omitted: The clearest finding for each part that the model lacks: "passive", "friction", "threshold", or a
            reflex on the "other side".
    """

    reflexes: Mapping[str, FoundReflex]
    omitted: Mapping[str, Finding]

    @property
    def has_cause(self) -> bool:
        """Whether the model lacks a curve or a reflex that matters. Friction alone is left to the usual check."""
        return any(finding.matters for part, finding in self.omitted.items() if part != "friction")


def examine(problem: Problem) -> Examination | None:
    """Return None unless the model is one for large stretches, or these are such stretches and show a cause of misfit."""
    model = problem.model
    if not (model.is_for_stretches or is_large_stretch(problem)):
        return None
    regressions = {}
    for cell, travel in travel_by_cell(problem).items():
        equations = [trial_set.equations for trial_set in problem.trial_sets if trial_set.cell == cell]
        regressions[cell] = stretch_regression(equations, travel)
    found = _reflexes_on_one_side(regressions)
    side = next((reflex.side for reflex in found.values()), 0)

    reflexes = {}
    findings: dict[str, list[Finding]] = {}
    for cell, regression in regressions.items():
        reflex = found.get(cell)
        of_reflex = _test(cell, reflex.regression, ["reflex"], _REFLEX_COLUMNS) if reflex else Finding(cell)
        if reflex and of_reflex.is_real:
            reflexes[cell] = reflex
        whole = reflexes[cell].regression if cell in reflexes else regression.whitened_by(regression.residual)
        if not model.is_for_stretches and rms(whole.residual) ** 2 > (1 - _LEAST_EXPLAINED) * rms(whole.target) ** 2:
            return None
        for part, finding in _omitted_parts(model, whole, reflexes.get(cell), of_reflex, side).items():
            findings.setdefault(part, []).append(replace(finding, p=min(finding.p * len(regressions), 1.0)))
    clearest = {part: max(by_cell, key=lambda each: (each.matters, -each.p)) for part, by_cell in findings.items()}
    examination = Examination(reflexes, clearest)
    return examination if model.is_for_stretches or examination.has_cause else None


def _reflexes_on_one_side(regressions: Mapping[str, StretchRegression]) -> dict[str, FoundReflex]:
    """Return each cell's best reflex, on the side of the one that is clearest."""
    found = {cell: reflex for cell, regression in regressions.items() if (reflex := find_reflex(regression))}
    if not found:
        return {}
    side = max(found.values(), key=_chi2_of).side
    on_that_side = {
        cell: reflex if reflex.side == side else find_reflex(regressions[cell], [side])
        for cell, reflex in found.items()
    }
    return {cell: reflex for cell, reflex in on_that_side.items() if reflex}


def _chi2_of(reflex: FoundReflex) -> float:
    return reflex.regression.without("reflex").chi2 - reflex.regression.chi2


def _omitted_parts(
    model: Model, whole: StretchRegression, reflex: FoundReflex | None, of_reflex: Finding, side: int
) -> dict[str, Finding]:
    findings = {}
    if PASSIVE.name not in model.terms:
        lacking = [name for name in ("stiffness", "gravity") if name not in model.terms]
        findings["passive"] = _test(of_reflex.cell, whole, ["passive", *lacking], SPLINES)
    if "friction" not in model.terms:
        in_motion = reflex.regression_in_motion if reflex and reflex.acts_at_rest else whole
        findings["friction"] = _test(of_reflex.cell, in_motion, ["friction"], 1)
    if not model.reflex:
        findings["threshold"] = of_reflex
    elif THRESHOLD.name in model.terms and side:
        findings["other side"] = _test_other_side(of_reflex.cell, whole, -side)
    if of_reflex.is_real and "passive" in findings and findings["passive"].share > _CURVED_BESIDE_REFLEX:
        # A threshold can take up much of a curve, and so be wrong however little the curve moves B.
        findings["passive"] = replace(findings["passive"], shift=max(findings["passive"].shift, of_reflex.shift))
    return findings


def _test_other_side(cell: str, whole: StretchRegression, side: int) -> Finding:
    """Look for a second reflex, such as the antagonist's."""
    if "reflex" in whole.parts:
        names = [name for name in ("reflex", "reflex at rest") if name in whole.parts]
        whole = whole.with_part("first reflex", np.hstack([whole.parts[name] for name in names])).without(*names)
    reflex = find_reflex(whole, [side])
    finding = _test(cell, reflex.regression, ["reflex"], _REFLEX_COLUMNS) if reflex else Finding(cell)
    if whole.equations[0].swings_freely and finding.share < _LEAST_SECOND_REFLEX_IN_SWING:
        return Finding(cell)
    return finding


def _test(cell: str, whole: StretchRegression, parts: Sequence[str], columns: int) -> Finding:
    """Test some `parts` by the rise of χ² without them. The shift is at least their range over half the target's."""
    from scipy.special import chdtrc

    reduced = whole.without(*parts)
    p = float(chdtrc(columns, max(reduced.chi2 - whole.chi2, 0)))
    change = reduced.residual - whole.residual
    damping_shift = abs(reduced.coefficients[0] / whole.coefficients[0] - 1)
    # The curve takes up most of a friction in stretches to one side, so that the prediction alone would hide it.
    load = whole.load_of("friction") if "friction" in parts else change
    size = 2 * np.ptp(load) / np.ptp(whole.target)
    return Finding(cell, p, rms(load) / rms(whole.target), float(max(damping_shift, size)))


def with_start_of_reflex(problem: Problem, examination: Examination) -> Problem:
    """Give a model with a threshold its side and its starts, and hold what the data do not give.

    That is the whole reflex of a cell without one, and the lead of a threshold in speed alone.
    """
    model = problem.model
    if THRESHOLD.name not in model.terms:
        return problem
    reflexes = examination.reflexes
    clearest = max(reflexes.values(), key=_chi2_of, default=None)
    side = clearest.side if clearest else 1
    shared = {each.name: clearest.values[each.name] if clearest else each.usual for each in (TIME_CONSTANT, DELAY)}
    starts, held = dict(shared), {} if clearest else dict(shared)
    for cell, travel in model.variation.travel.items():
        angle, lead, gain = (name_in_cell(each.name, cell) for each in (THRESHOLD_ANGLE, THRESHOLD_LEAD, THRESHOLD))
        if cell not in reflexes:
            held |= {angle: travel[side > 0], lead: 0.0, gain: 0.0}
            continue
        starts |= {angle: reflexes[cell].values[THRESHOLD_ANGLE.name], lead: reflexes[cell].values[THRESHOLD_LEAD.name]}
        if reflexes[cell].is_in_speed_alone:
            held[lead] = SPEED_ONLY_LEAD
    model = model.with_variation(threshold_side=side, held={**model.variation.held, **held})
    problem = problem.rebuilt(model=model)
    trial_sets = tuple(_with_variable_gain(each, reflexes.get(each.cell)) for each in problem.trial_sets)
    notices = [*problem.notices, *_warn_of_rivals(reflexes), *_warn_of_activity_at_rest(reflexes)]
    return replace(problem, trial_sets=trial_sets, starts=starts, notices=notices)


def _warn_of_rivals(reflexes: Mapping[str, FoundReflex]) -> Iterator[Notice]:
    for cell, reflex in reflexes.items():
        if reflex.rival is not None:
            yield Notice(
                "not_converged",
                f"A threshold near {np.degrees(reflex.rival):z.0f}°{where(cell)} fits nearly as well, with another gain and "
                "another passive curve. That happens if the reflex is already active as a stretch begins. Start with the muscle "
                "shorter, or move the joint both ways.",
            )


def _warn_of_activity_at_rest(reflexes: Mapping[str, FoundReflex]) -> Iterator[Notice]:
    for cell, reflex in reflexes.items():
        if not reflex.acts_at_rest or reflex.regression.equations[0].swings_freely:
            continue
        if is_moved_back(reflex.regression, reflex.side):
            effect = "The estimates describe the reflex in the movement, and may be off by a little more than their intervals."
        else:
            effect = (
                "The hold then no longer shows the passive torque, so the reflex's gain, its timing and the passive curve may "
                "be far outside their intervals. Record the movement back as well."
            )
        yield Notice(
            "reflex_at_rest",
            f"The reflex{where(cell)} seems to go on while the joint is held, as a tonic reflex or a clonus does. The model has "
            f"no such part, so it was taken out of each trial. {effect}",
        )


def _with_variable_gain(trial_set: TrialSet, reflex: FoundReflex | None) -> TrialSet:
    if reflex is None:
        return trial_set
    return replace(
        trial_set, equations=with_variable_reflex(trial_set.equations, reflex.side, reflex.values, reflex.acts_at_rest)
    )


def with_true_causes(verdicts: Sequence[Verdict], examination: Examination) -> list[Verdict]:
    """Put what was found in place of the usual checks for nonlinearity and for a delayed response."""
    omitted = examination.omitted
    nonlinear = [part for part in ("passive", "friction") if part in omitted]
    named = []
    for part in ("threshold", "other side"):
        if part in omitted:
            named.append(_verdict("delayed_response", part, omitted[part]))
    if nonlinear:
        part = max(nonlinear, key=lambda part: (omitted[part].matters, omitted[part].share))
        named.append(_verdict("nonlinear", part, omitted[part]))
    # With a cause known, whatever else the usual checks find is most likely its doing.
    is_explained = any(verdict.fails for verdict in named)
    replaced = {verdict.check.name for verdict in named}
    others = [verdict for verdict in verdicts if verdict.check.name not in replaced]
    if is_explained:
        others = [verdict for verdict in others if verdict.check.name not in ("delayed_response", GENERAL_CHECK)]
    return [*named, *others]


def _verdict(check: str, part: str, finding: Finding) -> Verdict:
    shift = finding.shift if finding.share > _LEAST_SHARE else finding.share
    return Verdict(Check(check, finding.p, shift), finding.matters, omitted=part, size=finding.share, cell=finding.cell)

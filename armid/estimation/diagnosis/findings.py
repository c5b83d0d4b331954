"""What the survey found, in words: the flaws that were corrected or left, and the departures from the model."""

from collections.abc import Iterable, Iterator

import numpy as np

from armid.errors import Notice, listing
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.survey.checks import Verdict
from armid.estimation.survey.choice import Candidate
from armid.estimation.survey.departures import LAGS, is_continuous
from armid.model.cell import where
from armid.model.rig import Uncertainty
from armid.results.intervals import flaw_table, is_rigid
from armid.tables import figures

_LONGEST_REFLEX = 0.095  # s
_UNEXPLAINED = 0.4  # of a misfit; a departure that leaves more is not the whole cause
_PHRASES = {
    "delay": "a delay of the force",
    "rotation": "a turned force sensor",
    "grip": "a grip that gives",
    "geometry": "a shoulder or lengths that differ from [arm]",
    "delayed_response": "a delayed response of the subject",
    "stretch": "a stretch reflex",
    "nonlinear": "a nonlinear limb",
    "drift": "a drift of K",
}


def rig_corrected(evidence: Evidence) -> Iterator[Notice]:
    fit = evidence.fit
    if not (fit.flaws or fit.geometry):
        return
    found, lines = [], []
    table = flaw_table(fit.flaws, 0.95)
    for name, row in table.iterrows():
        value, low, high = figures(row[["estimate", "low", "high"]], row["se"])
        if not high:
            found.append(f"{name} over {figures([row['low']], row['low'] / 10)[0]} {row['unit']}, or rigid")
        elif not is_rigid(table, name):
            found.append(f"{name} {value} ({low} to {high}) {row['unit']}")
        lines += [f"{name} = {value}"] * hasattr(fit.setup.sensor, name)
    keep = [f"[sensor] {', '.join(lines)}"] * bool(lines)
    if fit.geometry:
        found.append(f"the geometry, by up to {100 * max(abs(own.estimate) for own in fit.geometry):.1f} cm")
        arm = fit.cells[0].arm
        shoulder = (
            [f"shoulder = {np.round(arm.shoulder, 3).tolist()}"] if arm.shoulder and len(fit.geometry) != 2 else []
        )
        keep.append(
            f"[arm] {', '.join([f'upper_arm = {arm.upper_arm:.3f}', f'forearm = {arm.forearm:.3f}', *shoulder])}"
        )
    advice = f" To keep them, set {' and '.join(keep)}." if keep else ""
    for own in (own for own in fit.flaws if hasattr(fit.setup.sensor, own.name)):
        stated, known = getattr(fit.setup.sensor, own.name), getattr(fit.setup.uncertainty, own.name)
        if abs(own.estimate - stated) > 4 * np.hypot(known, own.se) and known < getattr(Uncertainty, own.name):
            advice += f" [uncertainty] {own.name} allows far less: if that is right, leave it out of [model] rig."
    if any(own.name.startswith(("delay[", "rotation_deg[")) for own in fit.flaws) and len(fit.cells) > 1:
        advice += " The sensor differs between conditions: check whether it was mounted or set up anew."
    advice += f" The model misfits too ({code}), so these may be further off." if (code := evidence.named_cause) else ""
    yield Notice("rig_corrected", f"Fitted from the data, and corrected for: {listing(found, 12)}.{advice}")


def rig_in_doubt(evidence: Evidence) -> Iterator[Notice]:
    if not (survey := evidence.survey) or evidence.is_reversed:
        return
    if survey.outcome.failed and not survey.unfitted:
        yield Notice(
            "not_converged",
            "The data do not fit the rig as it is set up, but the search for a delay, rotation and grip did not settle on any "
            "that explain them. "
            "Nothing was corrected, and even the total intervals may miss. Run armid calibrate, and check the columns.",
        )
        return
    if families := [finding.candidate.family for finding in survey.unfitted]:
        cure = (
            "add " + " and ".join(f'"{name}"' for name in families)
            if "geometry" not in families
            else 'set it to "auto"'
        )
        yield Notice(
            "lack_of_fit",
            f"The data show {_phrase(families)}, which moves estimates by about "
            f"{max(finding.shift for finding in survey.unfitted):.0%} of scale. [model] rig "
            f"leaves that out: {cure}. A lower cutoff would hide it, and not mend it."
            + " Without it the other flaws could not be fitted, so nothing was corrected."
            * survey.outcome.failed,
        )
    if survey.rivals:
        found, rivals = zip(*((own, rival.candidate) for own, rival in survey.rivals), strict=True)
        allow = "allow only in part" if _grip_beside_reflex(evidence) else "allow"
        yield Notice(
            "rig_ambiguous",
            f"The data show {_phrase(own.family for own in found)}, but {_phrase(own.family for own in rivals)} would "
            f"explain them about as well. The total intervals {allow} for both. {_how_to_separate(*found, *rivals)}",
        )


def _grip_beside_reflex(evidence: Evidence) -> str | None:
    """On one axis with a reflex: "gives" if a grip is fitted, and "may give" if one would explain the data as well."""
    if not (evidence.survey and evidence.model.reflex and len(evidence.model.limb.axes) == 1):
        return None
    if any(own.family == "grip" for own in evidence.survey.outcome.fitted):
        return "gives"
    return "may give" if any(rival.candidate.family == "grip" for _, rival in evidence.survey.rivals) else None


def grip_beside_reflex(evidence: Evidence) -> Iterator[Notice]:
    """They trade against each other and a delay along a curve, of which the intervals see only the tangent."""
    if gives := _grip_beside_reflex(evidence):
        yield Notice(
            "grip_or_reflex",
            f"The limb {gives} in its attachment. On one axis, the data hardly tell that from the reflex and from a delay of the "
            "force, so even the total intervals may miss, above all those of the inertia, B and the reflex. Fasten the limb "
            "more stiffly; measure the delay with armid calibrate, and state under [uncertainty] how well it is then known.",
        )


def _phrase(families: Iterable[str]) -> str:
    return " and ".join(_PHRASES[family] for family in dict.fromkeys(families))


def _how_to_separate(*candidates: Candidate) -> str:
    if {own.family for own in candidates} & {"delay", "rotation"}:
        return "Measure the sensor with armid calibrate, and state under [uncertainty] how well it is then known."
    return "Faster perturbations, or more of them, would tell the two apart."


def departures(evidence: Evidence) -> Iterator[Notice]:
    """General misfit is named only where nothing else explains most of it."""
    survey = evidence.survey
    if not survey or evidence.is_reversed:
        return
    failed = evidence.failed_checks
    in_motion = evidence.fit.mean_subtracted and not evidence.model.settings.vary
    shared = " All cells share the reflex's delay and side: if those differ, fit the cells apart."
    shared *= bool(evidence.model.reflex) and len(evidence.fit.cells) > 1
    rival = (
        shared + ' In a movement, a K that changes in time can look the same: try [model] vary = "time".' * in_motion
    )
    if own := failed.get("delayed_response"):
        yield Notice("delayed_response", _delayed_response(evidence, own) + _place(own) + rival)
    if own := failed.get("nonlinear"):
        yield Notice("nonlinear", _nonlinear(evidence, own) + _place(own) + rival)
    if own := failed.get("drift"):
        yield Notice(
            "drift",
            f"K{where(own.cell)} {'rises' if own.size > 0 else 'falls'} from {1 - own.size / 2:.0%} to {1 + own.size / 2:.0%} "
            "of its mean over the trials, and the estimates are that mean. Label the early and late trials as conditions; "
            "next time, give the subject feedback of their effort, and rests.",
        )
    if (own := failed.get("lack_of_fit")) and (
        own.unexplained > _UNEXPLAINED or not (len(failed) > 1 or survey.unfitted)
    ):
        yield Notice("lack_of_fit", _misfit(evidence, own) + _place(own) + shared)


def _place(verdict: Verdict) -> str:
    return f" It is clearest{where(verdict.cell)}, so contrasts with that cell are in doubt." * bool(verdict.cell)


def _moves(verdict: Verdict) -> str:
    return f"moves {verdict.parameter} by about {verdict.check.shift:.0%} of scale"


def _delayed_response(evidence: Evidence, verdict: Verdict) -> str:
    seen = f"Part of the {evidence.model.limb.load_name} follows the motion about {1000 * verdict.lag:.0f} ms late"
    size = f"K and B include it, and allowing for it {_moves(verdict)}."
    is_stretch = verdict.kind in ("rising", "falling")
    kinds = '["stretch"]' if is_stretch else '["stiffness", "damping"] and reflex_form = "scaled"'
    model = f"Fit it with [model] reflex = {kinds}, or report K and B as effective values."
    if not is_continuous(evidence.problem.trial_sets[0]):
        model = "Report K and B as effective values. To fit the reflex apart, record two minutes of stochastic force."
    model = "The reflex that was fitted does not account for it." if evidence.model.reflex else model
    if is_stretch:
        return (
            f"The {evidence.model.limb.load_name} answers only a {verdict.kind} position, some 100 ms late, as a stretch reflex "
            f"does. {size} {model}"
        )
    if verdict.lag < LAGS[2] and verdict.size < 0:
        cause = "So short a lag does not tell a quick reflex from a viscoelastic tissue or strap."
        return f"{seen}. {cause} {size} Report the cutoff with them."
    if verdict.lag < _LONGEST_REFLEX:
        return f"{seen}, as a reflex does. {size} {model}"
    if is_continuous(evidence.problem.trial_sets[0]):
        return f"{seen}, as a slow reflex or a voluntary correction does. {size} {model}"
    align, end = evidence.fit.options.align, max(verdict.lag - evidence.fit.filter_margin / 2, 0.06)
    window = f'align = "onset" and window = [-0.1, {end:.2f}]'
    window = window if align in (None, "onset") else f"window to end {end:.2f} s after the perturbation starts"
    return f"{seen}, as a voluntary correction does. {size} To end the fit before it, set [fit] {window}."


def _nonlinear(evidence: Evidence, verdict: Verdict) -> str:
    if verdict.kind == "friction":
        has_term = any(term.opposes_motion for term in evidence.model.limb.terms.values())
        cure = 'Add "friction" to [model] terms, or report' if has_term and verdict.size > 0 else "Report"
        return (
            f"Damping {'falls' if verdict.size > 0 else 'rises'} with speed{', as with friction' * (verdict.size > 0)}, and "
            f"allowing for that {_moves(verdict)}. {cure} B as that at this experiment's speeds."
        )
    return (
        f"The limb is {'softer' if verdict.size > 0 else 'stiffer'} for large displacements than for small ones, and "
        f"allowing for that {_moves(verdict)}. K holds only for this size of perturbation: report it, keep it equal "
        "between conditions, or use smaller ones."
    )


def _misfit(evidence: Evidence, verdict: Verdict) -> str:
    if verdict.kind == "within_trials":
        return (
            f"K changes within the trial, by up to {verdict.size:.0%} of its mean, and the estimates are that mean. Follow it "
            'with [model] vary = "time", or fit a [fit] window in which it is steady.'
        )
    if verdict.kind == "curved":
        return (
            f"The model misses the same {verdict.size:.0%} of the force in trial after trial, and mostly not in proportion to "
            "the push: the hand's mass, B and K change as it moves this far. Weighting the frequencies otherwise "
            f"{_moves(verdict)}, which the intervals do not count. Push less far, or fit the joints."
        )
    return (
        f"The model misses the same {verdict.size:.0%} of the {evidence.model.limb.load_name} in trial after trial, and no "
        f"flaw or departure that was tested explains most of it. Weighting the frequencies otherwise "
        f"{_moves(verdict)}, which the intervals do not count. Look at the residuals in the report."
    )

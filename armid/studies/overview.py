"""Whose data to look at, and why: as a table with one line for each subject, and in words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from armid.analyses.fitted import Fit
from armid.model.parameters import Parameter
from armid.results.intervals import possibly_absent
from armid.results.varying import at_covariate_means
from armid.results.verdicts import FAILED, check_outcome, is_correction
from armid.studies.subjects import FailedFile, SubjectFits, SubjectTask

# The table always has a column for each of these effects of the rig. Any other gets one if a fit has it.
_USUAL_RIG_EFFECTS = ("delay", "rotation_deg", "grip_stiffness", "grip_damping")
_GRIP_EFFECTS = ("grip_stiffness", "grip_damping")  # their smallest value is the worst: a perfect grip is rigid
_CORRECTIONS = {"rig_corrected": "the rig", "series_elastic": "the muscles' lag"}


class SubjectReview(NamedTuple):
    """What the reports say of one subject.

    Attributes:
        task: Their rows of the manifest, from which their recordings can be read again.
        fit_names: Their keys in `Study.fits`.
        doubtful_fits: Those of them that need a look.
        concerns: Each reason to look at their data, as a phrase. What armid has corrected for is none.
        corrections: What armid has corrected for, as phrases.
    """

    subject: str
    task: SubjectTask
    fit_names: list[str]
    doubtful_fits: list[str]
    failures: list[FailedFile]
    concerns: list[str]
    corrections: list[str]


def review_subject(subject: SubjectFits, task: SubjectTask) -> SubjectReview:
    """Return what needs a look in this subject's fits."""
    is_unstable = _has_unstable_stiffness(subject)
    doubtful_fits = []
    codes: list[str] = []
    corrected: set[str] = set()
    for name, fit in subject.fits.items():
        fit_codes = [notice.code for notice in fit.warnings if not is_correction(fit, notice)]
        codes += fit_codes
        corrected.update(notice.code for notice in fit.warnings if is_correction(fit, notice))
        if fit_codes or is_unstable:
            doubtful_fits.append(name)
    failed_checks = _failed_checks(subject)
    concerns = _reasons_to_look(subject, [code for code in dict.fromkeys(codes) if code not in failed_checks])
    corrections = [_CORRECTIONS.get(code, code) for code in sorted(corrected)]
    return SubjectReview(
        subject.subject, task, list(subject.fits), doubtful_fits, subject.failures, concerns, corrections
    )


def summarise_subjects(subjects: Sequence[SubjectFits], group_of: Mapping[str, str]) -> pd.DataFrame:
    """Return a row for each subject, with the worst of their fits.

    That is the lowest variance accounted for, the widest interval, the softest grip, and the largest of each other effect
    of the rig, in its unit in `Fit.rig`.
    """
    table = pd.DataFrame([_summarise_subject(subject, group_of[subject.subject]) for subject in subjects])
    worst_effects = pd.DataFrame([_worst_rig_effects(subject) for subject in subjects])
    for effect in dict.fromkeys([*_USUAL_RIG_EFFECTS, *worst_effects.columns]):
        heading = f"rig_{effect}" if effect in table else effect
        table.insert(table.columns.get_loc("failed_checks"), heading, worst_effects.get(effect, np.nan))
    return table


def _summarise_subject(subject: SubjectFits, group: str) -> dict[str, object]:
    """Return the subject's row, without the effects of the rig."""
    fits = subject.fits.values()
    return {
        "subject": subject.subject,
        "group": group,
        "fits": len(fits),
        "trials": sum(fit.trials for fit in fits),
        "vaf": min((fit.vaf for fit in fits), default=np.nan),
        "total_width": max((_widest_stiffness_interval(fit) for fit in fits), default=np.nan),
        "failed_checks": ", ".join(_failed_checks(subject)),
        "warnings": ", ".join(_warning_codes(subject)),
        "look_at": "; ".join(_reasons_to_look(subject, _warning_codes(subject))),
    }


def _worst_rig_effects(subject: SubjectFits) -> dict[str, float]:
    """Return the worst estimate of each effect of the rig, over the subject's fits. A grip that proved rigid has none."""
    estimates_by_effect: dict[str, list[float]] = {}
    for fit in subject.fits.values():
        meaningless = possibly_absent(fit.flaws, 0.95)
        for row in fit.flaws:
            if row.name not in meaningless:
                estimates_by_effect.setdefault(row.base, []).append(float(row.estimate))

    worst = {}
    for effect, estimates in estimates_by_effect.items():
        worst[effect] = min(estimates, key=abs) if effect in _GRIP_EFFECTS else max(estimates, key=abs)
    return worst


def _widest_stiffness_interval(fit: Fit) -> float:
    """Return the widest total 95% half-interval on the diagonal of K, as a share of its estimate."""
    diagonal = at_covariate_means(fit).table()[[_is_diagonal_stiffness(parameter) for parameter in fit.parameters]]
    half_widths = (diagonal["total_high"] - diagonal["total_low"]) / 2
    return float((half_widths / diagonal["estimate"].abs()).max())


def _is_diagonal_stiffness(parameter: Parameter) -> bool:
    if parameter.term != "stiffness" or parameter.entry is None:
        return False
    row, column = parameter.entry
    return row == column


def _failed_checks(subject: SubjectFits) -> list[str]:
    """Return the names of the checks of the model that any fit failed."""
    names = []
    for fit in subject.fits.values():
        for check in fit.model_checks:
            if check_outcome(fit, check) == FAILED:
                names.append(check.name)
    return list(dict.fromkeys(names))


def _warning_codes(subject: SubjectFits) -> list[str]:
    return list(dict.fromkeys(warning.code for warning in subject.warnings))


def _has_unstable_stiffness(subject: SubjectFits) -> bool:
    """Tell whether any stiffness ellipse has a negative size."""
    for rows in subject.tables:
        sizes = rows.loc[rows["parameter"] == "stiffness_size", "estimate"]
        if (sizes < 0).any():
            return True
    return False


def _reasons_to_look(subject: SubjectFits, warning_codes: Sequence[str]) -> list[str]:
    reasons = []
    if not subject.fits:
        reasons.append("nothing could be fitted")
    if subject.failures:
        reasons.append(f"files not used: {len(subject.failures)}")
    if _has_unstable_stiffness(subject):
        reasons.append("unstable stiffness")
    failed_checks = _failed_checks(subject)
    if failed_checks:
        reasons.append(f"failed checks: {', '.join(failed_checks)}")
    if warning_codes:
        reasons.append(f"warnings: {', '.join(warning_codes)}")
    return reasons

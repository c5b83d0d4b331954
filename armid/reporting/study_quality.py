"""Tabulate how far each subject's fits can be trusted."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from armid.reporting.readable import ReadableTable, make_readable
from armid.reporting.study_labels import choose_leading_outcomes
from armid.reporting.wording import NO_BREAK_SPACE, append_unit, format_words
from armid.results.intervals import flaw_table, possibly_absent
from armid.results.verdicts import check_outcome
from armid.tables import p_text

if TYPE_CHECKING:
    from armid.studies.analysis import Study

_SUBJECTS_NOTE = (
    "Each line has the worst of the subject's fits. VAF is the variance accounted for in held-out data. "
    "Total ± is how far the 95% total interval reaches to either side, for the least certain stiffness of a joint or axis. "
    "A flaw of the rig is given where it was fitted and corrected for."
)
_SUBJECTS_HEADINGS = {
    "total_width": f"Total{NO_BREAK_SPACE}±",
    "delay": "Delay (ms)",
    "rotation_deg": "Rotation (deg)",
    "corrected": "Corrected for",
    "look_at": "Why to look",
}


def tabulate_subjects(study: Study) -> ReadableTable:
    """Return one line for each subject. A flaw that no one's rig has gets no column."""
    table = study.subjects.drop(columns=["warnings", "failed_checks", "look_at"])
    reviews = [study.reviews[subject] for subject in table["subject"]]
    table.insert(2, "look_at", ["; ".join(review.concerns) for review in reviews])
    table["corrected"] = [", ".join(review.corrections) for review in reviews]
    table = table.assign(delay=1000 * table["delay"])  # from s to ms
    if (table["fits"] == 1).all():
        table = table.drop(columns="fits")
    headings = _head_flaws(study) | _SUBJECTS_HEADINGS
    return replace(make_readable(table, headings=headings, notes=[_SUBJECTS_NOTE]), key_count=1)


def _head_flaws(study: Study) -> dict[str, str]:
    """Return a heading of its name and its unit for each flaw of the rig that any fit has."""
    headings = {}
    for fit in study.fits.values():
        for flaw in fit.flaws:
            headings[flaw.base] = append_unit(format_words(flaw.base), flaw.unit)
    return headings


def tabulate_flaws(study: Study) -> ReadableTable:
    """Return every flaw of the rig in every fit, except for a grip that proved rigid."""
    rows = []
    for fit_name, fit in study.fits.items():
        if not fit.flaws:
            continue
        flaws = flaw_table(fit.flaws, study.level)
        for flaw_name, values in flaws[["estimate", "low", "high", "unit"]].to_dict("index").items():
            if flaw_name not in possibly_absent(fit.flaws, study.level):
                rows.append({"fit": fit_name, "parameter": flaw_name, **values})
    return make_readable(pd.DataFrame(rows), study.level, why_empty="No flaw of the rig was fitted.")


def tabulate_checks(study: Study) -> ReadableTable:
    """Return the model's checks, with a row for each fit and a column for each check."""
    rows = []
    for fit_name, fit in study.fits.items():
        entries = {}
        for check in fit.model_checks:
            entries[check.name] = f"{check_outcome(fit, check)} ({p_text(check.p)}, {check.shift:.0%})"
        if entries:
            rows.append({"fit": fit_name, **entries})
    return make_readable(
        pd.DataFrame(rows), notes=["In brackets are p and the shift."], why_empty="No fit could be checked."
    )


def tabulate_estimates(study: Study) -> ReadableTable:
    """Return each subject's estimates of the leading outcomes, with their sampling and total intervals."""
    factors = dict.fromkeys([*study.between, *study.factors])
    rows = study.parameters[study.parameters["parameter"].isin(choose_leading_outcomes(study))]
    table = rows[["parameter", "unit", "subject", *factors, "estimate", "low", "high", "total_low", "total_high"]]
    note = "The total interval counts what is unknown about the rig as well. parameters.csv has every quantity."
    return make_readable(table, study.level, notes=[note])

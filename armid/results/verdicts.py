"""How a fit's checks and warnings are to be read. Every summary, report and table takes its words from here."""

from armid.errors import Notice
from armid.results.fit_data import FitData
from armid.results.labels import describe_check
from armid.results.uncertainty import LEAST_FAILING_SHIFT, SIGNIFICANCE_LEVEL, Check

PASSED = "passed"
FAILED = "failed"
INCONCLUSIVE = "inconclusive"

_GENERAL_WARNING = "lack_of_fit"  # is given by the check of that name, and by those for a term that the model lacks


def check_outcome(fit: FitData, check: Check) -> str:
    """Return how a check of the model came out. It has failed only if the fit warns of it.

    A departure that is significant and large gets no warning where something else could account for it, such as another
    departure or a damaged recording. The check is then inconclusive.
    """
    codes = {notice.code for notice in fit.warnings}
    is_significant = check.p < SIGNIFICANCE_LEVEL
    if check.name in codes and (is_significant or check.name != _GENERAL_WARNING):
        return FAILED
    if not is_significant or check.shift <= LEAST_FAILING_SHIFT:
        return PASSED
    is_of_omitted_term = check.name in fit.model.limb.terms
    return FAILED if is_of_omitted_term and _GENERAL_WARNING in codes else INCONCLUSIVE


def describe_failed_checks(fit: FitData) -> list[str]:
    """Return a phrase such as "a delayed response" for each check that the fit failed."""
    return [describe_check(check.name) for check in fit.model_checks if check_outcome(fit, check) == FAILED]


def is_correction(fit: FitData, notice: Notice) -> bool:
    """Return whether a warning only says what armid has corrected for, and so asks nothing of the user."""
    if notice.code == "series_elastic":
        return bool(fit.muscle_rows)  # the same code warns of a lag that could not be fitted
    return notice.code == "rig_corrected"

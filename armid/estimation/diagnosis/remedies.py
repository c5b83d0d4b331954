"""Try a setting before a warning advises it.

A shorter window or a lower cutoff may bring the same warning back, with advice to go shorter or lower still. So these are
advised only once a fit with them has been seen to end the warning. Each try is a whole fit, and only a warning pays for it.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from armid.errors import ArmidError, system_faults
from armid.estimation.diagnosis.context import FitContext


def first_that_works(
    context: FitContext, remedies: Iterable[Mapping[str, Any]], ends_warning: Callable[[FitContext], bool]
) -> FitContext | None:
    """Return the fit with the first of these changes to the setup that ends a warning, or None if none does.

    A change does not count if it makes another check of the model fail, or leaves too little data for any check to fail.

    Args:
        context: The fit that has the warning.
        remedies: The changes to try, each by dotted keys such as "fit.cutoff".
        ends_warning: Whether a fit is free of the warning.
    """
    if not context.fit_again:
        return None
    recording = context.recording
    for changes in remedies:
        try:
            with system_faults():
                tried = context.fit_again(replace(recording, setup=recording.setup.changed(changes)))
        except ArmidError:
            continue
        fails_anew = tried.failed_checks.keys() - context.failed_checks.keys()
        if not (tried.is_undetermined or fails_anew) and ends_warning(tried):
            return tried
    return None

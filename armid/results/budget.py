"""The uncertainty budget: what the total intervals assume, and what they mostly consist of."""

import numpy as np

from armid.errors import listing
from armid.model.parameters import scales
from armid.results.fit_data import FitData
from armid.results.intervals import half_interval
from armid.results.verdicts import describe_failed_checks
from armid.rig.effect import ErrorSource
from armid.rig.muscle import MUSCLE_LAG
from armid.rig.registry import error_sources

_SAMPLING = ErrorSource("sampling", "random noise", "More trials, or larger perturbations, would shrink it.")
_TRIALS = ErrorSource("trials", "K's variation between trials", "More and shorter trials would shrink it.")

# The share of an inertia's scale by which an unknown lag must be able to move it, for advice on that to be worth giving.
_LAG_MATTERS = 0.1


def _source_named(name: str) -> ErrorSource:
    """Any source that is not the rig's own is a departure from the model that was confounded with an effect of the rig."""
    known = error_sources() | {source.name: source for source in (_SAMPLING, _TRIALS)}
    phrase = f"a misfit that could come from either the limb or the rig ({name})"
    return known.get(name, ErrorSource(name, phrase, "Faster perturbations, or more of them, would shrink it."))


def variance_shares(fit: FitData) -> dict[str, float]:
    """Return each source's share of the total variance, with the largest first.

    Parameters differ in unit, so a source's variance is Σ varianceᵢ / scaleᵢ² over the parameters i.
    """
    weights = scales(fit.parameters, fit.values) ** -2.0
    variances = {"sampling": float(weights @ np.diag(fit.covariance))}
    if fit.systematic:
        for source in fit.systematic.sources:
            variances[source] = float(weights @ fit.systematic.variances(fit.systematic.response, source))
    total = sum(variances.values()) or 1
    largest_first = sorted(variances, key=lambda source: -variances[source])
    return {source: variances[source] / total for source in largest_first}


def assumptions(fit: FitData) -> str:
    """Return a phrase that says what the total intervals count."""
    if not fit.systematic or not fit.systematic.sources:
        return "sampling error"
    counted = []
    for source in error_sources().values():
        prior_sd = fit.setup.uncertainty.of(source)
        if source.name in fit.systematic.sources and prior_sd:
            counted.append(f"{source.label or source.name} {source.size_text(prior_sd)}")
    text = "sampling error and for the systematic errors that the data cannot rule out"
    if counted:
        text += f", given these standard deviations beforehand: {listing(counted, len(counted))}"
    return text


def lag_advice(fit: FitData) -> str:
    """Return two sentences on how far the muscles' lag leaves the inertia in doubt and what would help, if that is far."""
    inertia = fit.model.inertia
    if not (inertia and fit.systematic):
        return ""
    if fit.muscle_rows:
        variances = np.diag(fit.covariance)
        doubt = "With the lag fitted, noise alone leaves {name} uncertain by {share:.0%}."
    else:
        variances = fit.systematic.variances(fit.systematic.response, MUSCLE_LAG.name)
        doubt = (
            "The data cannot rule out a lag of the muscles' damping, which would put {name} off by up to {share:.0%}."
        )
    is_inertia = [parameter.term == inertia.name for parameter in fit.parameters]
    shares = is_inertia * half_interval(np.sqrt(variances), np.inf) / scales(fit.parameters, fit.values)
    worst = int(shares.argmax())
    if shares[worst] < _LAG_MATTERS:
        return ""
    return f"{doubt.format(name=fit.names[worst], share=shares[worst])} {MUSCLE_LAG.remedy}"


def _largest_source_text(fit: FitData, *, with_share: bool) -> str:
    shares = variance_shares(fit)
    largest = next(iter(shares))
    source = _source_named(largest)
    postures = {cell.posture for cell in fit.cells if not cell.span}
    remedy = source.remedy_in_postures if source.remedy_in_postures and len(postures) > 1 else source.remedy
    if source.remedy_in_chain and fit.cells[0].pose:
        remedy = source.remedy_in_chain
    share = f", with {shares[largest]:.0%} of the error's variance," if with_share else ""
    return f"The largest source of uncertainty{share} is {source.phrase}. {remedy}"


def interval_note(fit: FitData) -> str:
    """Return a few sentences on whether to report the fit's intervals, what they allow for, and how to narrow them."""
    if fit.intervals == "textbook":
        return "Do not report these intervals: the textbook formula makes them far too narrow."
    if not fit.systematic:
        return "These intervals allow for random noise only. Fit the recording again to allow for the rig's errors too."
    allowed = "random noise and for systematic errors of the rig" if fit.systematic.sources else "random noise only"
    if describe_failed_checks(fit):
        return (
            f"The total interval allows for {allowed}, but not for the failed check. So the limb's own values may lie "
            "outside it: see the warnings."
        )
    largest = _largest_source_text(fit, with_share=False)
    return f"The total interval is the one to report. It allows for {allowed}. {largest}"


def total_text(fit: FitData) -> list[str]:
    """Return two paragraphs on the total intervals, or none for a fit without them."""
    if not fit.systematic:
        return []
    return [
        f"The total interval is the one to report. It allows for {assumptions(fit)}. "
        "The sampling interval allows for random noise only.",
        _largest_source_text(fit, with_share=True),
    ]

"""The uncertainty budget: what the total intervals assume, and what they mostly consist of."""

from typing import NamedTuple

import numpy as np

from armid.errors import listing
from armid.model.parameters import scales
from armid.results.estimates import Estimates


class Source(NamedTuple):
    """How to speak of one source of error: what it is, and what would shrink it."""

    description: str
    remedy: str


_CALIBRATE = "Measure it with armid calibrate, and state under [uncertainty] how well it is then known."
_PERTURB_FASTER = "Faster perturbations, or more of them, would shrink it."
_SPREAD_POSTURES = "A better measurement, stated under [uncertainty], or postures further apart would shrink it."
_SOURCES = {
    "sampling": Source("sampling error", "More trials, or larger perturbations, would shrink it."),
    "shoulder": Source(
        "the shoulder's position", "Record a second posture, or measure it better and say so under [uncertainty]."
    ),
    "lengths": Source(
        "the arm's lengths", "Record a second posture, or measure them better and say so under [uncertainty]."
    ),
    "delay": Source("the force's delay", _CALIBRATE),
    "rotation_deg": Source("the sensor's rotation", _CALIBRATE),
    "handle_mass": Source("the handle's mass", _CALIBRATE),
    "force_gain": Source(
        "the force's gain", "Calibrate it with weights, and state under [uncertainty] how well it is then known."
    ),
    "grip": Source("how far the grip gives", _PERTURB_FASTER),
    "trials": Source("K's variation between trials", "More and shorter trials would shrink it."),
}
# Any other source has the name of a test of the model.
_DEPARTURE = Source("a departure that the data cannot tell from a flaw", _PERTURB_FASTER)


def variance_shares(fit: Estimates) -> dict[str, float]:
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


def assumptions(fit: Estimates) -> str:
    """Return a phrase that says what the total intervals count."""
    if not fit.systematic or not fit.systematic.sources:
        return "sampling error"
    prior_sd = fit.setup.uncertainty
    phrases = {
        "shoulder": f"shoulder {100 * prior_sd.shoulder:g} cm",
        "lengths": f"lengths {100 * prior_sd.lengths:g} cm",
        "delay": f"delay {1000 * prior_sd.delay:g} ms",
        "rotation_deg": f"rotation {prior_sd.rotation_deg:g} degrees",
        "handle_mass": f"handle mass {prior_sd.handle_mass:g} kg",
        "force_gain": f"force gain {100 * prior_sd.force_gain:g}%",
    }
    counted = []
    for source, phrase in phrases.items():
        if source in fit.systematic.sources and getattr(prior_sd, source):
            counted.append(phrase)
    text = "sampling error and what the data cannot rule out about the rig"
    if counted:
        text += f", from standard deviations of: {listing(counted)}"
    return text


def total_text(fit: Estimates) -> list[str]:
    """Return two paragraphs on the total intervals, or none for a fit without them."""
    if not fit.systematic:
        return []
    shares = variance_shares(fit)
    largest = next(iter(shares))
    description, remedy = _SOURCES.get(largest, _DEPARTURE)
    postures = {cell.posture for cell in fit.cells if not cell.span}
    if largest in ("shoulder", "lengths") and len(postures) > 1:
        remedy = _SPREAD_POSTURES
    return [
        f"Total intervals count {assumptions(fit)}.",
        f"The largest part, {shares[largest]:.0%} of the variance, is {description}. {remedy}",
    ]

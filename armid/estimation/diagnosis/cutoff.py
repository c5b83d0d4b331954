"""Checks on whether the cutoff suits the limb: high enough to see its inertia, and low enough for it to be rigid."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.diagnosis.imposed_motion import noise_in_acceleration
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.solving.moments import ParameterEstimate
from armid.results.intervals import half_interval
from armid.results.uncertainty import CLEAR
from armid.signals.smoothing import highest_cutoff

_SHIFT = 0.15  # of scale
_LEAST_OVER_RESONANCE, _BEST_OVER_RESONANCE = 1.4, 2.2
_PROBES = (2.5, 5.0)  # times the cutoff


def _refitted(evidence: Evidence, cutoff: float) -> ParameterEstimate | None:
    """None where the trials are too short for that smoother."""
    try:
        return evidence.solver(
            evidence.problem.rebuilt(options=replace(evidence.problem.options, cutoff=cutoff))
        ).estimate
    except ArmidError:
        return None


def _resonance(evidence: Evidence, values: Array) -> float:
    """√(K / I) / 2π in Hz, on the axis and in the cell where it is highest. Infinite where the two differ in sign."""
    inertia, stiffness, fit = evidence.model.inertia, evidence.model.stiffness, evidence.fit
    assert inertia and stiffness
    matrices = [fit.matrices(cell, values) for cell in fit.cells]
    masses, springs = (np.array([np.diag(own[term.name]) for own in matrices]) for term in (inertia, stiffness))
    return float(np.sqrt((springs / masses).max()) / (2 * np.pi)) if (masses * springs > 0).all() else np.inf


def _resonance_above_the_band(evidence: Evidence) -> float | None:
    """The resonance in Hz, if the cutoff is too near it. It is taken from a fit at a cutoff that is high enough."""
    cutoff, model = evidence.problem.options.cutoff, evidence.model
    if not (model.inertia and model.stiffness) or evidence.problem.layout.fixed[_inertias(evidence)].all():
        return None
    if _LEAST_OVER_RESONANCE * _resonance(evidence, evidence.fit.values) < 0.8 * cutoff:
        return None
    found = np.inf
    for probe in np.minimum(cutoff * np.array(_PROBES), min(highest_cutoff(1 / evidence.fit.rate), 200)):
        if (higher := _refitted(evidence, probe)) and (found := _resonance(evidence, higher.values)) < probe:
            return found if _LEAST_OVER_RESONANCE * found > cutoff else None
    # The rate allows no cutoff above the resonance, so it is believed only if both fits agree on it.
    return found if np.isfinite(found) and abs(_resonance(evidence, evidence.fit.values) / found - 1) < 0.3 else None


def _inertias(evidence: Evidence) -> list[bool]:
    return [evidence.model.terms[p.term] is evidence.model.inertia for p in evidence.problem.layout.parameters]


def cutoff(evidence: Evidence) -> Iterator[Notice]:
    """Below its resonance a limb is nearly all spring, so a small misfit there is a large error in its inertia."""
    if (resonance := _resonance_above_the_band(evidence)) is None:
        yield from _sensitive(evidence)
        return
    wanted, highest = 5 * np.ceil(_BEST_OVER_RESONANCE * resonance / 5 - 0.25), highest_cutoff(1 / evidence.fit.rate)
    wanted = max(wanted, np.ceil(_BEST_OVER_RESONANCE * resonance)) if wanted < 10 else wanted
    faster = f", and record at {4 * wanted:.0f} Hz or more" * bool(wanted > highest)
    yield Notice(
        "low_cutoff",
        f"The limb resonates near {resonance:.2g} Hz, and a cutoff of {evidence.problem.options.cutoff:g} Hz leaves out "
        f"the frequencies that show its inertia, which any misfit then moves far. Set [fit] cutoff = {wanted:g}{faster}.",
    )


def _weighting_is_known_not_to_matter(evidence: Evidence) -> bool:
    """The survey has compared a fit that favours the low frequencies with one that favours the high, which spares a refit."""
    survey, fit = evidence.survey, evidence.fit
    if (
        not survey
        or survey.outcome.chosen
        or fit.instrument in (None, "motion")
        or len(fit.cells) > len(evidence.problem.trial_sets)
    ):
        return False
    if fit.method not in ("iv", "output-error") or not any(check.name == "lack_of_fit" for check in fit.model_checks):
        return False
    point = survey.outcome.point
    apart = np.abs(unweighted_fit(point.problem) - fit.values)
    is_near = apart < np.maximum(_SHIFT / 2 * evidence.scales, 2 * fit.errors)
    return bool(is_near.all()) and all(check.p > CLEAR for check in fit.model_checks)


def _sensitive(evidence: Evidence) -> Iterator[Notice]:
    """Refits at half the cutoff. A rigid arm on a sound rig gives the same values, to within their noise."""
    fit, lower = evidence.fit, evidence.problem.options.cutoff / 2
    if fit.intervals == "textbook" or _weighting_is_known_not_to_matter(evidence):
        return
    if not (other := _refitted(evidence, lower)):
        return
    own = evidence.solution.estimate  # like the other, it takes the rig as known
    errors = np.sqrt(np.maximum(np.diag(own.covariance), np.diag(other.covariance)))
    noise = half_interval(errors, np.minimum(own.dof, other.dof), 0.995)
    shift = np.abs(other.values - fit.values)
    moved = [
        f"{parameter.name} from {fit.values[at]:.3g} to {other.values[at]:.3g}"
        for at, parameter in enumerate(fit.parameters)
        if shift[at] > max(_SHIFT * evidence.scales[at], noise[at])
        and evidence.model.terms[parameter.term].order is not None
    ]
    if not moved:
        return
    resonance = _resonance(evidence, fit.values) if evidence.model.inertia and evidence.model.stiffness else 0.0
    if (code := evidence.named_cause) and not (evidence.survey and evidence.survey.outcome.failed):
        cause = f"Keep [fit] cutoff, since a lower one would only hide the cause: see {code}."
    elif (
        fit.instrument in (None, "motion") and noise_in_acceleration(evidence.problem.trial_sets[0].equations) > _SHIFT
    ):
        cause = "The position sensor's noise shrinks least squares' inertia: use an instrument, or lower [fit] cutoff."
    elif lower < _LEAST_OVER_RESONANCE * resonance < np.inf:
        cause = (
            f"That is too low for a resonance of {resonance:.2g} Hz, so keep [fit] cutoff, and report it: the limb is not "
            "one spring and damper at all frequencies."
        )
    else:
        cause = f"The body is not rigid up to {2 * lower:g} Hz: lower [fit] cutoff until the estimates settle."
        cause += " With no instrument, motor noise can do the same." * (fit.instrument is None)
    yield Notice("cutoff_sensitive", f"Halving the cutoff to {lower:g} Hz moves {listing(moved, 4)}. {cause}")

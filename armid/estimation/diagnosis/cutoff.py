"""Whether the cutoff suits the limb: high enough to see its inertia, and low enough for it to be rigid."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.position_noise import noise_in_acceleration
from armid.estimation.diagnosis.remedies import first_that_works
from armid.estimation.methods.linear import unweighted_fit
from armid.estimation.solving.moments import ParameterEstimate
from armid.results.intervals import half_interval
from armid.results.uncertainty import SIGNIFICANCE_LEVEL
from armid.signals.smoothing import highest_cutoff

# A cutoff must be the first of these times the limb's resonance to show its inertia, and is best at the second.
_LEAST_OVER_RESONANCE = 1.4
_BEST_OVER_RESONANCE = 2.2
_SAFE_SHARE = 0.8  # A fit that needs less than this share of its cutoff is believed without a second look.
_PROBES = (2.5, 5.0)  # times the cutoff, at which the resonance is looked for
_HIGHEST_PROBE = 200.0  # Hz
_RESONANCES_AGREE = 0.3  # as a share

_LARGE_SHIFT = 0.15  # of scale, when the cutoff is halved
_SHIFT_LEVEL = 0.995  # A shift must also lie outside the interval of this level, so that noise is not warned of.
_LOWER_SHARES = (0.5, 0.3)  # of the cutoff, which are tried where a lower one may help


def cutoff(context: FitContext) -> Iterator[Notice]:
    """Below its resonance a limb is nearly all spring, so a small misfit there is a large error in its inertia."""
    resonance = _resonance_above_the_band(context)
    if resonance is None:
        yield from _sensitivity_to_cutoff(context)
        return
    best = _BEST_OVER_RESONANCE * resonance
    advised = 5 * np.ceil(best / 5 - 0.25)  # a multiple of 5 Hz, rounded up rather than down
    if advised < 10:
        advised = max(advised, np.ceil(best))
    faster = f", and record at {4 * advised:.0f} Hz or more" if advised > highest_cutoff(1 / context.fit.rate) else ""
    yield Notice(
        "low_cutoff",
        f"The limb resonates near {resonance:.2g} Hz, and a cutoff of {context.problem.options.cutoff:g} Hz leaves out "
        "the frequencies that show its inertia. A small error of the model then makes a large error in the inertia. "
        f"Set [fit] cutoff = {advised:g}{faster}.",
    )


def _refit(context: FitContext, cutoff: float) -> ParameterEstimate | None:
    """Fit again at another cutoff. There is no estimate where the trials are too short for that smoother."""
    try:
        problem = context.problem.rebuilt(options=replace(context.problem.options, cutoff=cutoff))
        return context.solver(problem).estimate
    except ArmidError:
        return None


def _resonance(context: FitContext, values: Array) -> float:
    """Return √(K / I) / 2π in Hz, on the axis and in the cell where it is highest. It is infinite if their signs differ."""
    inertia, stiffness, fit = context.model.inertia, context.model.stiffness, context.fit
    assert inertia and stiffness
    by_cell = [fit.matrices(cell, values) for cell in fit.cells]
    masses = np.array([np.diag(matrices[inertia.name]) for matrices in by_cell])
    springs = np.array([np.diag(matrices[stiffness.name]) for matrices in by_cell])
    if not (masses * springs > 0).all():
        return np.inf
    return float(np.sqrt((springs / masses).max()) / (2 * np.pi))


def _resonance_above_the_band(context: FitContext) -> float | None:
    """Return the resonance in Hz, if the cutoff is too near it. It is taken from a fit at a cutoff that is high enough."""
    model, layout = context.model, context.problem.layout
    cutoff = context.problem.options.cutoff
    if not (model.inertia and model.stiffness):
        return None
    is_inertia = [parameter.term == model.inertia.name for parameter in layout.parameters]
    if layout.fixed[is_inertia].all():
        return None
    as_fitted = _resonance(context, context.fit.values)
    if _LEAST_OVER_RESONANCE * as_fitted < _SAFE_SHARE * cutoff:
        return None

    resonance = np.inf
    highest = min(highest_cutoff(1 / context.fit.rate), _HIGHEST_PROBE)
    for factor in _PROBES:
        probe = min(factor * cutoff, highest)
        estimate = _refit(context, probe)
        if not estimate:
            continue
        resonance = _resonance(context, estimate.values)
        if resonance < probe:
            return resonance if _LEAST_OVER_RESONANCE * resonance > cutoff else None
    # The rate allows no cutoff above the resonance, so it is believed only if both fits agree on it.
    fits_agree = np.isfinite(resonance) and abs(as_fitted / resonance - 1) < _RESONANCES_AGREE
    return resonance if fits_agree else None


def _weighting_is_known_not_to_matter(context: FitContext) -> bool:
    """Model selection has compared a fit that favours low frequencies with one that favours high ones, which spares a refit."""
    selection, fit = context.selection, context.fit
    if not selection or selection.result.selected or fit.instrument in (None, "motion"):
        return False
    has_profile = len(fit.cells) > len(context.problem.trial_sets)
    was_compared = any(check.name == "lack_of_fit" for check in fit.model_checks)
    if has_profile or fit.method not in ("iv", "output-error") or not was_compared:
        return False
    difference = np.abs(unweighted_fit(selection.result.linearisation.problem) - fit.values)
    is_near = difference < np.maximum(_LARGE_SHIFT / 2 * context.scales, 2 * fit.errors)
    return bool(is_near.all()) and all(check.p > SIGNIFICANCE_LEVEL for check in fit.model_checks)


def _sensitivity_to_cutoff(context: FitContext) -> Iterator[Notice]:
    changes = _changes_at_half_the_cutoff(context)
    if changes:
        lower = context.problem.options.cutoff / 2
        cause = _cause_of_sensitivity(context, lower)
        yield Notice("cutoff_sensitive", f"Halving the cutoff to {lower:g} Hz changes {listing(changes, 4)}. {cause}")


def _changes_at_half_the_cutoff(context: FitContext) -> list[str]:
    """Fit again at half the cutoff. A rigid arm on a sound rig gives the same values, to within their noise."""
    fit = context.fit
    if fit.intervals == "textbook" or _weighting_is_known_not_to_matter(context):
        return []
    at_lower = _refit(context, context.problem.options.cutoff / 2)
    if not at_lower:
        return []
    as_fitted = context.solution.estimate  # Like the refit, it takes the rig as known.
    errors = np.sqrt(np.maximum(np.diag(as_fitted.covariance), np.diag(at_lower.covariance)))
    noise = half_interval(errors, np.minimum(as_fitted.dof, at_lower.dof), _SHIFT_LEVEL)
    has_moved = np.abs(at_lower.values - fit.values) > np.maximum(_LARGE_SHIFT * context.scales, noise)
    moved = []
    for index in np.flatnonzero(has_moved):
        parameter = fit.parameters[index]
        if context.model.terms[parameter.term].order is not None:
            moved.append(
                f"{parameter.name} from {fit.values[index]:.3g} to {at_lower.values[index]:.3g} {parameter.unit}"
            )
    return moved


def lower_cutoff_that_works(context: FitContext, ends_warning: Callable[[FitContext], bool]) -> float | None:
    """Return a lower cutoff in Hz at which a fit is seen to end a warning, without being too low for the limb."""
    remedies = [{"fit.cutoff": float(f"{share * context.problem.options.cutoff:.2g}")} for share in _LOWER_SHARES]
    tried = first_that_works(
        context, remedies, lambda tried: ends_warning(tried) and _resonance_above_the_band(tried) is None
    )
    return tried.problem.options.cutoff if tried else None


def _cause_of_sensitivity(context: FitContext, lower: float) -> str:
    fit = context.fit
    selection = context.selection
    cause_is_in_doubt = selection and selection.result.failed and not selection.unfitted
    if context.named_cause and not cause_is_in_doubt:
        return f"Keep [fit] cutoff, since a lower one would only hide the cause: see {context.named_cause}."
    has_true_instrument = fit.instrument not in (None, "motion")
    if not has_true_instrument and noise_in_acceleration(context.problem.trial_sets[0].equations) > _LARGE_SHIFT:
        cause = "Without repeats or the robot's command, noise in the position makes the inertia too low."
        return f"{cause} {_lower_cutoff_remedy(context)}"
    resonance = _resonance(context, fit.values) if context.model.inertia and context.model.stiffness else 0.0
    if lower < _LEAST_OVER_RESONANCE * resonance < np.inf:
        return (
            f"The limb is not one spring and damper at all frequencies, and {lower:g} Hz is too low for its resonance of "
            f"{resonance:.2g} Hz. So this warning will stay: keep [fit] cutoff, and report it with the estimates."
        )
    cause = f"The limb or the rig is not rigid up to {2 * lower:g} Hz."
    if fit.instrument is None:
        cause += " Without repeats or the robot's command, the subject's motor noise can look the same."
    return f"{cause} {_lower_cutoff_remedy(context)}"


def _lower_cutoff_remedy(context: FitContext) -> str:
    lower = lower_cutoff_that_works(context, lambda tried: not _changes_at_half_the_cutoff(tried))
    if lower:
        return f"Set [fit] cutoff = {lower:g}. armid tried that, and it ends this warning."
    return "armid tried lower cutoffs, and this warning will stay: keep [fit] cutoff, and report it with the estimates."

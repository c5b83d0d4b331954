"""Checks on `[fit] instrument = "motion"`, which takes the measured motion to be free of all noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.diagnosis.cutoff import lower_cutoff_that_works
from armid.estimation.diagnosis.position_noise import noise_in_acceleration
from armid.estimation.methods.linear import how_to_instrument, instrumental_variables
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving.instruments import best_instrument
from armid.results.intervals import half_interval

# The sensor's noise is warned of above this share of the acceleration's variance. The inertia loses as much.
_NOISY_ACCELERATION = 0.02
# A robot yields if a true instrument moves some parameter by this share of its scale, and out of that fit's interval.
_YIELDING = 0.03
# An imposed motion is the same every time. If more than this share of its variance is not, then it takes less proof that
# this matters, and the interval has the lower of these two levels.
_UNREPEATABLE_MOTION = 0.02
_STRICT_LEVEL = 0.995
_LENIENT_LEVEL = 0.5


def noisy_motion(context: FitContext) -> Iterator[Notice]:
    """Warn if the position sensor's noise makes the inertia too low."""
    noise_share = _noise_share(context)
    if not context.model.inertia or noise_share <= _NOISY_ACCELERATION:
        return
    lower = lower_cutoff_that_works(context, lambda tried: _noise_share(tried) <= _NOISY_ACCELERATION)
    if lower:
        remedy = f"Set [fit] cutoff = {lower:g}. armid tried that, and it ends this warning."
    else:
        remedy = "armid tried lower cutoffs, and this warning will stay. Faster perturbations would help."
    yield Notice(
        "weak_instrument",
        f"About {min(noise_share, 1):.0%} of the acceleration's variance is the position sensor's noise, so the inertia "
        f"comes out that much too low. {remedy} {how_to_instrument(context.problem)}",
    )


def _noise_share(context: FitContext) -> float:
    imposed = [trial_set for trial_set in context.problem.trial_sets if trial_set.motion_is_imposed]
    return max((noise_in_acceleration(trial_set.equations) for trial_set in imposed), default=0.0)


def yielding_robot(context: FitContext) -> Iterator[Notice]:
    """Warn if repeats or a command, where there are those as well, show that the motion was not truly imposed."""
    problem = context.problem
    fit = context.fit
    if fit.options.instrument != "motion" or fit.parameters != problem.layout.parameters or context.model.reflex:
        return
    if context.is_a_stretch and context.failed_checks:  # A wrong model moves the estimates with any change of weights.
        return
    try:
        instrumented = instrumental_variables(problem.rebuilt(options=replace(problem.options, instrument="auto")))
    except ArmidError:
        return
    estimate = instrumented.estimate
    unrepeatable = max(_unrepeatable_share(trial_set) for trial_set in problem.trial_sets)
    level = _LENIENT_LEVEL if unrepeatable > _UNREPEATABLE_MOTION else _STRICT_LEVEL
    half_widths = half_interval(np.sqrt(np.diag(estimate.covariance)), estimate.dof, level)
    has_moved = np.abs(estimate.values - fit.values) > np.maximum(half_widths, _YIELDING * context.scales)
    has_moved &= [not fit.model.terms[parameter.term].shapes_a_curve for parameter in fit.parameters]
    changes = [
        f"{fit.names[index]} from {fit.values[index]:.3g} to {estimate.values[index]:.3g} {fit.parameters[index].unit}"
        for index in np.flatnonzero(has_moved)
    ]
    if changes:
        yield Notice(
            "weak_instrument",
            f"Taking the repeats or the command as the instrument changes {listing(changes, 4)}, so the robot yields to the "
            'limb. Remove [fit] instrument = "motion".',
        )


def _unrepeatable_share(trial_set: TrialSet) -> float:
    """Return the share of the position's variance that neither the repeats nor the command predict."""
    equations = trial_set.equations
    position = equations.segments.centred(equations.position, axis=1)
    instrument = best_instrument(replace(trial_set, motion_is_imposed=False), position[..., None])
    return float(1 - instrument.first_stage_r2[0])

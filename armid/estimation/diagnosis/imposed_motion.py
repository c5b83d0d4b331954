"""Checks on `[fit] instrument = "motion"`, which takes the measured motion to be free of all noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, Notice, listing
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.methods.linear import how_to_instrument, instrumental_variables
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving.instruments import best_instrument
from armid.results.intervals import half_interval
from armid.signals.smoothing import noise_level

# The sensor's noise is warned of above this share of the acceleration's variance. The inertia loses as much.
_NOISY_ACCELERATION = 0.02
# A robot yields if a true instrument moves some parameter by this share of its scale, and out of that fit's interval.
_YIELDING = 0.03
# An imposed motion is the same every time. If more than this share of its variance is not, then it takes less proof that
# this matters, and the interval has the lower of these two levels.
_UNREPEATABLE_MOTION = 0.02
_STRICT_LEVEL = 0.995
_LENIENT_LEVEL = 0.5


def noise_in_acceleration(equations: Equations) -> float:
    """Return the share of the acceleration's variance that is the position's white noise, on the worst axis.

    Least squares loses as large a share of the inertia. Noise of variance σ² is averaged over m samples by the
    decimation, and passes the taps h of the second derivative and the smoother. That leaves σ² Σ h² / m.
    """
    decimated = equations.decimated
    taps = np.convolve(decimated.kernel, decimated.stencils[2])
    noise_variance = noise_level(equations.signals.position.T) ** 2 * (taps @ taps) / decimated.factor
    segment_of = equations.segments.segment_of
    within_segment = segment_of[2:] == segment_of[:-2]
    acceleration = np.diff(equations.position, 2)[:, within_segment] / equations.interval**2
    return float((noise_variance / np.maximum(acceleration.var(axis=1), 1e-300)).max())


def noisy_motion(context: FitContext) -> Iterator[Notice]:
    """Warn if the position sensor's noise makes the inertia too low."""
    if not context.model.inertia:
        return
    problem = context.problem
    noise_share = 0.0
    for trial_set in problem.trial_sets:
        if trial_set.motion_is_imposed:
            noise_share = max(noise_share, noise_in_acceleration(trial_set.equations))
    if noise_share > _NOISY_ACCELERATION:
        yield Notice(
            "weak_instrument",
            f"About {min(noise_share, 1):.0%} of the acceleration's variance is the position sensor's noise, so the inertia "
            f"comes out that much too low. Lower [fit] cutoff, or perturb faster. {how_to_instrument(problem)}",
        )


def yielding_robot(context: FitContext) -> Iterator[Notice]:
    """Warn if repeats or a command, where there are those as well, show that the motion was not truly imposed."""
    problem = context.problem
    fit = context.fit
    if fit.options.instrument != "motion" or fit.parameters != problem.layout.parameters or context.model.reflex:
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
    changes = [
        f"{fit.names[index]} from {fit.values[index]:.3g} to {estimate.values[index]:.3g}"
        for index in np.flatnonzero(has_moved)
    ]
    if changes:
        yield Notice(
            "weak_instrument",
            f"Taking the repeats or the command as instrument moves {listing(changes, 4)}, so the robot yields to the "
            'limb. Remove [fit] instrument = "motion".',
        )


def _unrepeatable_share(trial_set: TrialSet) -> float:
    """Return the share of the position's variance that neither the repeats nor the command predict."""
    equations = trial_set.equations
    position = equations.segments.centred(equations.position, axis=1)
    instrument = best_instrument(replace(trial_set, motion_is_imposed=False), position[..., None])
    return float(1 - instrument.first_stage_r2[0])

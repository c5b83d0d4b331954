"""Checks on `[fit] instrument = "motion"`, which takes the measured motion to be free of all noise."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from armid.errors import ArmidError, Notice, listing
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.methods.linear import how_to_instrument, instrumental_variables
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving.instruments import best_instrument
from armid.results.intervals import half_interval
from armid.signals.smoothing import noise_level

_NOISY, _YIELDING = 0.02, 0.03  # of scale


def noise_in_acceleration(rows: Equations) -> float:
    """The share of its variance, on the worst axis, that is the position's white noise. Least squares loses as much inertia."""
    thin, signals = rows.decimated, rows.signals
    taps = np.convolve(thin.kernel, thin.stencils[2])
    noise = noise_level(signals.position.T) ** 2 * (taps @ taps) / thin.factor
    acceleration = (
        np.diff(rows.position, 2)[:, rows.segments.segment_of[2:] == rows.segments.segment_of[:-2]] / rows.interval**2
    )
    return float((noise / np.maximum(acceleration.var(axis=1), 1e-300)).max())


def noisy_motion(evidence: Evidence) -> Iterator[Notice]:
    problem = evidence.problem
    imposed = [
        trial_set.equations
        for trial_set in problem.trial_sets
        if trial_set.motion_is_imposed and evidence.model.inertia
    ]
    shares = [0.0, *map(noise_in_acceleration, imposed)]
    if max(shares) > _NOISY:
        yield Notice(
            "weak_instrument",
            f"About {min(max(shares), 1):.0%} of the acceleration's variance is the position sensor's noise, so the inertia "
            f"comes out that much too low. Lower [fit] cutoff, or perturb faster. {how_to_instrument(problem)}",
        )


def _unforeseen(trial_set: TrialSet) -> float:
    """The share of the position's variance that the repeats or the command do not predict."""
    position = trial_set.equations.segments.centred(trial_set.equations.position, axis=1)[..., None]
    return float(1 - best_instrument(replace(trial_set, motion_is_imposed=False), position).first_stage_r2[0])


def yielding_robot(evidence: Evidence) -> Iterator[Notice]:
    """Where there are repeats or a command as well, they show whether the motion was truly imposed."""
    problem, fit = evidence.problem, evidence.fit
    if fit.options.instrument != "motion" or fit.parameters != problem.layout.parameters or evidence.model.reflex:
        return
    try:
        solution = instrumental_variables(problem.rebuilt(options=replace(problem.options, instrument="auto")))
    except ArmidError:
        return
    other, unforeseen = solution.estimate, max(_unforeseen(trial_set) for trial_set in problem.trial_sets)
    # An imposed motion is the same every time. One that is not needs less proof that it matters.
    noise = half_interval(np.sqrt(np.diag(other.covariance)), other.dof, 0.5 if unforeseen > _NOISY else 0.995)
    moved = np.abs(other.values - fit.values) > np.maximum(noise, _YIELDING * evidence.scales)
    if moved.any():
        changes = (
            f"{fit.names[at]} from {fit.values[at]:.3g} to {other.values[at]:.3g}" for at in np.flatnonzero(moved)
        )
        yield Notice(
            "weak_instrument",
            f"Taking the repeats or the command as instrument moves {listing(changes, 4)}, so the robot yields to the "
            'limb. Remove [fit] instrument = "motion".',
        )

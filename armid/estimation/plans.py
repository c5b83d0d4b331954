"""Learning the ways in which reaches differ, so that the fit can give those less weight.

Reaches differ in duration, start and path, and so does the subject's own torque. Subtracting the mean trial leaves those
differences behind, but they take only a few shapes in time. Each trial's shapes are the principal components of the
other trials' residuals, and a `LowRankWeighting` weights them down.
"""

import functools
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import best_linear
from armid.estimation.preparation.decimation import Decimated
from armid.estimation.preparation.equations import Plan, Smoother
from armid.estimation.preparation.low_rank_weighting import LowRankWeighting
from armid.estimation.preparation.problem import Problem, TrialSet, build_problem
from armid.estimation.solving.instruments import repeat_sets
from armid.estimation.trial_curve_selection import most_trial_shapes
from armid.model.model import Model
from armid.signals.segments import Segments
from armid.signals.whitening import innovation_filter, whiten

# Shapes are learnt only if every trial set has this many trials.
_FEWEST_TRIALS = 12
# They are used only if the leading shape's variance is this multiple of the largest that noise alone would give it.
_SIGNIFICANT_STRENGTH = 2.5
# The most shapes for each trial, and the trials that it takes to learn one.
_MOST_SHAPES = 12
_TRIALS_PER_SHAPE = 3
# A first estimate of the noise is the residual without so many principal components: few to test whether there are
# shapes at all, and more to start learning them. Each component takes so many trials.
_COMPONENTS_TO_TEST = 2
_COMPONENTS_TO_START = 10
_TRIALS_PER_COMPONENT = 5
# The instrument cancels the other trials' plans along this many of the leading components.
_SCORED_COMPONENTS = 5
# How often the whitening and the shapes are learnt in turn.
_LEARNING_ROUNDS = 2
# A trial's squared weight is 1 / (1 + this × its squared Mahalanobis distance / trials).
_DISTANCE_PENALTY = 2.0
# While the plans are learnt, a curve of K over the trials has this degree.
_TRIAL_SHAPES = 4
# A factor on the torque that raises the whitening's floor to 0.3% of it, so that rounding is not taken for a plan.
ROUNDING_FLOOR_FACTOR = 10


class _PrincipalComponents(NamedTuple):
    """The unit `scores` (trials, components) of a residual's leading components, and the `remainder` (axes, rows)."""

    scores: Array
    remainder: Array


class _Shapes(NamedTuple):
    """Each trial's shapes, as mixtures of the other trials' residuals.

    Attributes:
        mixtures: (trials, trials, shapes), where trial i's shape k is Σ_j mixtures[i, j, k] × the residual of trial j.
        strength: The leading shape's variance, over the most that noise alone would give it.
    """

    mixtures: Array
    strength: float


def with_low_rank_weighting(problem: Problem) -> Problem:
    """Return the problem with the differences between its reaches weighted down, if those stand out from the noise."""
    signals = [trial_set.equations.signals for trial_set in problem.trial_sets]
    if any(len(trial_set.trials) < _FEWEST_TRIALS for trial_set in problem.trial_sets):
        return problem
    rough_model = _model_for_residual(problem.model)
    unweighted = build_problem(signals, rough_model, problem.options, problem.timing)
    values = best_linear(unweighted).estimate.values
    strengths = [
        _leading_strength(trial_set, values[unweighted.layout.columns[trial_set.cell]])
        for trial_set in unweighted.trial_sets
    ]
    if max(strengths) < _SIGNIFICANT_STRENGTH:
        return problem

    # The shapes come from the residual, so they are learnt again from the better values of a weighted fit.
    weighted = build_problem(signals, rough_model, problem.options, problem.timing, plans=_plans(unweighted, values))
    plans = _plans(weighted, best_linear(weighted).estimate.values)
    return build_problem(signals, problem.model, problem.options, problem.timing, plans=plans)


def _model_for_residual(model: Model) -> Model:
    """Return the model whose residual shows the plans. It must follow a K that differs between trials, which is no plan."""
    if model.variation.trials and model.stiffness:
        degree = min(_TRIAL_SHAPES, most_trial_shapes(model))
        return model.with_variation(waves={model.stiffness.name: degree})
    return model if model.settings.covariates else model.only(model.plain)


def _leading_strength(trial_set: TrialSet, cell_values: Array) -> float:
    """Return the variance of the residual's leading shape, over the most that noise alone would give it."""
    equations = trial_set.equations
    segments = equations.segments
    residual = equations.residual(cell_values)
    noise = _principal_components(segments, residual, _COMPONENTS_TO_TEST).remainder
    innovation = innovation_filter(noise, ROUNDING_FLOOR_FACTOR * equations.target, segments)
    return _find_shapes(_whiten_by_trial(segments, residual, innovation), repeat_sets(trial_set)).strength


def _plans(problem: Problem, values: Array) -> list[Plan]:
    """Return for each trial set a function that learns its weighting from the residual of these `values`."""
    plans: list[Plan] = []
    for trial_set in problem.trial_sets:
        cell_values = values[problem.layout.columns[trial_set.cell]]
        plans.append(functools.partial(_learn_weighting, problem.model, cell_values, repeat_sets(trial_set)))
    return plans


def _learn_weighting(
    model: Model, cell_values: Array, sets: Array, smoother: Smoother, decimated: Decimated
) -> LowRankWeighting:
    """Learn the shapes and the whitening in turn, since the whitening should be that of the noise besides the shapes."""
    segments = smoother.segments
    load = decimated.inner_load
    unexplained = load - model.load(decimated.motion, cell_values)
    smooth = smoother.columns(smoother.smoothed(np.array([unexplained, load])))
    residual = smooth[..., 0]
    torque = smooth[..., 1]

    components = _principal_components(segments, residual, _COMPONENTS_TO_START)
    residual_by_trial = _to_trials(segments, residual)
    noise = components.remainder
    for _ in range(_LEARNING_ROUNDS):
        innovation = innovation_filter(noise, ROUNDING_FLOOR_FACTOR * torque, segments)
        white = _whiten_by_trial(segments, residual, innovation)
        mixtures = _find_shapes(white, sets).mixtures
        shapes_by_trial = np.einsum("ijk,jsa->isak", mixtures, residual_by_trial, optimize=True)
        weighting = LowRankWeighting(
            shapes=segments.centred(_to_rows(segments, shapes_by_trial), axis=1),
            scores=components.scores[:, :_SCORED_COMPONENTS],
            weights=_trial_weights(white, mixtures),
            innovation=innovation,
            segments=segments,
        )
        noise = weighting(residual[..., None])[..., 0]
    return weighting


def _principal_components(segments: Segments, residual: Array, most: int) -> _PrincipalComponents:
    """Take up to `most` leading principal components over the trials out of the `residual` (axes, rows)."""
    by_trial = _to_trials(segments, residual)
    count = min(most, len(by_trial) // _TRIALS_PER_COMPONENT)
    left_vectors, _, _ = np.linalg.svd(by_trial.reshape(len(by_trial), -1), full_matrices=False)
    scores = left_vectors[:, :count]
    remainder = by_trial - np.tensordot(scores @ scores.T, by_trial, 1)
    return _PrincipalComponents(scores, _to_rows(segments, remainder))


def _find_shapes(white: Array, sets: Array) -> _Shapes:
    """Find each trial's shapes, as the principal components of the other trials' whitened residuals.

    What repeats share is taken out first: it is the fit's own error, and holds the response that is sought.

    With p values in each trial and d degrees of freedom, noise of unit variance gives eigenvalues λ up to (1 + √(p/d))²,
    the edge of the Marchenko–Pastur distribution. A component below that edge is dropped. To one above it the noise adds
    about 1 + p/d, so its shape is scaled to have the variance λ − (1 + p/d).

    Args:
        white: (trials, p) the whitened residuals.
        sets: (trials,) each trial's set of repeats.
    """
    trial_count, size = white.shape
    shape_count = min(_MOST_SHAPES, trial_count // _TRIALS_PER_SHAPE)
    same_set = sets[:, None] == sets
    mixtures = np.zeros((trial_count, trial_count, shape_count))
    strengths = []
    for trial in range(trial_count):
        is_other = np.arange(trial_count) != trial
        other_repeats = same_set & np.outer(is_other, is_other)
        set_means = other_repeats / np.maximum(other_repeats.sum(axis=1, keepdims=True), 1)
        centring = np.diag(is_other.astype(float)) - set_means
        dof = max(np.trace(centring), 1)
        deviations = centring @ white

        eigenvalues, eigenvectors = np.linalg.eigh(deviations @ deviations.T / dof)  # in ascending order
        variances = np.maximum(eigenvalues[-shape_count:], 1e-12)
        noise_edge = (1 + np.sqrt(size / dof)) ** 2
        signal_shares = np.where(variances > noise_edge, 1 - (1 + size / dof) / variances, 0)
        mixtures[trial] = eigenvectors[:, -shape_count:] * np.sqrt(signal_shares / dof)
        strengths.append(variances[-1] / noise_edge)
    return _Shapes(mixtures, float(np.median(strengths)))


def _trial_weights(white: Array, mixtures: Array) -> Array:
    """Return weights (trials,) with the median 1, which fall with a trial's distance from the others along its shapes.

    For a whitened shape g with v = g·g, the amount g·e in a whitened residual e has the variance v (1 + v).
    """
    shapes = mixtures.swapaxes(1, 2) @ white  # (trials, shapes, values)
    variances = np.square(shapes).sum(axis=2)
    amounts = np.einsum("iks,is->ik", shapes, white)
    squared_distances = (amounts**2 / (variances * (1 + variances) + 1e-12)).sum(axis=1)
    weights = 1 / np.sqrt(1 + _DISTANCE_PENALTY * squared_distances / len(white))
    return weights / np.median(weights)


def _whiten_by_trial(segments: Segments, residual: Array, innovation: Array) -> Array:
    """Whiten the `residual` (axes, rows), and return it as (trials, steps × axes)."""
    white = whiten(residual[..., None], innovation, segments)[..., 0]
    by_trial = _to_trials(segments, white)
    return by_trial.reshape(len(by_trial), -1)


def _to_trials(segments: Segments, values: Array) -> Array:
    """Rearrange `values` (axes, rows) as (trials, steps, axes). A trial is interpolated or held where it has no rows."""
    every_step = np.arange(segments.step_index.max() + 1)
    by_trial = np.empty((segments.trial.max() + 1, len(every_step), len(values)))
    for trial in range(len(by_trial)):
        in_trial = segments.trial_of == trial
        for axis, signal in enumerate(values):
            by_trial[trial, :, axis] = np.interp(every_step, segments.step_index[in_trial], signal[in_trial])
    return by_trial


def _to_rows(segments: Segments, by_trial: Array) -> Array:
    """Rearrange values (trials, steps, axes, ...) as (axes, rows, ...)."""
    return by_trial[segments.trial_of, segments.step_index].swapaxes(0, 1)

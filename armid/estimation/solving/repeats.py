"""Predicting each trial from the other trials: the instrument where perturbations are repeated.

Trial i's first-stage fitted values are z_i = Σ_j H_ij x_j, where x_j is trial j's data at the same time from its
alignment. The weights H (trials, trials) have a zero diagonal, so z_i holds none of trial i's noise.

`sets` (trials,) always numbers each trial's set of repeats, and is −1 for a trial whose perturbation no other had.
"""

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.equations import Equations

# The sets' responses count as mixtures of a few if the stronger half of their principal components holds this share of
# the repeatable variance,
_SHARE_IN_STRONGER_HALF = 0.9
# and the components that stand above the noise hold this share.
_SHARE_ABOVE_NOISE = 0.8
# The least noise, as a share of a set's sum of squares, so that noise-free data give no weight to rounding errors.
_LEAST_NOISE = 1e-12


def by_trial(equations: Equations, data: Array) -> Array:
    """Rearrange `data` (axes, rows, columns) as (trials, steps, axes, columns), with zeros where a trial has no row."""
    segments = equations.segments
    trial_count = len(equations.signals.trials)
    axes, _, column_count = data.shape
    if segments.are_alike:
        return data.swapaxes(0, 1).reshape(trial_count, -1, axes, column_count)
    grid = np.zeros((trial_count, segments.step_index.max() + 1, axes, column_count))
    grid[segments.trial_of, segments.step_index] = data.swapaxes(0, 1)
    return grid


def mix_trials(equations: Equations, data: Array, weights: Array) -> Array:
    """Return z_i = Σ_j H_ij x_j, shaped like the `data` x (axes, rows, columns), for the `weights` H."""
    segments = equations.segments
    grid = by_trial(equations, data)
    mixed = (weights @ grid.reshape(len(grid), -1)).reshape(grid.shape)
    if segments.are_alike:
        return mixed.reshape(-1, *grid.shape[2:]).swapaxes(0, 1)
    return mixed[segments.trial_of, segments.step_index].swapaxes(0, 1)


def mean_weights(equations: Equations) -> Array:
    """Return the H that takes the plain mean of each trial's other repeats, and so learns nothing from the data."""
    sets = equations.signals.repeat_sets
    same_set = (sets[:, None] == sets) & (sets >= 0)
    other_repeats = np.maximum(same_set.sum(axis=1) - 1, 1)
    return _exclude_each_trials_noise(equations, same_set / other_repeats)


def fit_weights(equations: Equations, data: Array) -> Array:
    """Return the H that averages over what the trials are seen to share in `data` (axes, rows, columns)."""
    sets = equations.signals.repeat_sets
    weighting = equations.smoother.weighting
    unweighted = data / weighting.weights[equations.trial, None] if weighting else data
    # Every column is scaled to unit length, so that none counts more for its unit.
    lengths = np.sqrt(np.einsum("arc,arc->c", data, data))
    grid = by_trial(equations, unweighted) * (1 / np.where(lengths > 0, lengths, 1))
    trials = grid.reshape(len(grid), -1)
    if not weighting:
        return _exclude_each_trials_noise(equations, _shrinkage_weights(trials @ trials.T, sets))
    weights = _exclude_each_trials_noise(equations, _weights_that_cancel_plans(trials, sets, weighting.scores))
    return weights * weighting.weights[:, None] / weighting.weights


def _shrinkage_weights(gram: Array, sets: Array) -> Array:
    """Return H, still with its diagonal, from the trials' inner products `gram` (trials, trials).

    Averaging within each set of repeats is always valid. But pushes in eight directions are mixtures of two responses,
    so every trial can help to predict every other. So H = Σ_k λ_k / (λ_k + ν) u_k u_kᵀ, over the principal components
    u_k of the sets' means whose repeatable variance λ_k is above the noise ν.

    Unrelated waveforms are no such mixtures. Weights fitted to them would only learn the noise of the trial that they
    predict, so they get the average within each set.
    """
    membership = (sets[:, None] == np.arange(sets.max() + 1)).astype(float)  # (trials, sets)
    sizes = membership.sum(axis=0)
    set_basis = membership / np.sqrt(sizes)  # with orthonormal columns

    # Noise is independent between trials, so it adds only to the product of a trial with itself.
    self_products = gram.diagonal() @ membership  # (sets,)
    set_products = membership.T @ gram @ membership  # (sets, sets)
    repeatable = (set_products.diagonal() - self_products) / (sizes - 1)  # each set's variance, times its size
    signal_covariance = set_products / np.sqrt(sizes * sizes[:, None])
    np.fill_diagonal(signal_covariance, repeatable)
    noise = max((self_products - repeatable).sum() / sizes.sum(), _LEAST_NOISE * self_products.mean())

    variances, components = np.linalg.eigh(signal_covariance)  # in ascending order
    above_noise = variances[variances > noise]
    stronger_half = variances[len(variances) // 2 :]
    are_mixtures = stronger_half.sum() > _SHARE_IN_STRONGER_HALF * np.maximum(variances, 0).sum()
    if not are_mixtures or not len(above_noise) or above_noise.sum() < _SHARE_ABOVE_NOISE * variances.sum():
        return set_basis @ set_basis.T
    basis = set_basis @ components[:, -len(above_noise) :]
    return (basis * (above_noise / (above_noise + noise))) @ basis.T


def _weights_that_cancel_plans(trials: Array, sets: Array, scores: Array) -> Array:
    """Return H for reaches that differ in plan, which moves them as much as the pushes do.

    Each row h is corrected so that h · scores = 0: the plans of the trials that it mixes then cancel.

    Args:
        trials: (trials, values) each trial's data in one row.
        sets: (trials,) each trial's set of repeats.
        scores: (trials, shapes) how much each trial has of each shape in which the plans differ.
    """
    every_trial = np.ones(len(sets), dtype=bool)
    without_plans = trials - scores @ _regression_on_scores(sets, scores, every_trial) @ trials
    weights = _double_centre(_shrinkage_weights(without_plans @ without_plans.T, sets))
    for trial in range(len(sets)):
        others = np.arange(len(sets)) != trial
        weights[trial] -= weights[trial] @ scores @ _regression_on_scores(sets, scores, others)
    return weights


def _regression_on_scores(sets: Array, scores: Array, used: Array) -> Array:
    """Return the matrix (shapes, trials) that regresses the `used` trials on their scores, with an intercept per set."""
    same_set = (sets[:, None] == sets) & used
    set_means = same_set @ scores / np.maximum(same_set.sum(axis=1, keepdims=True), 1)
    return np.linalg.pinv(np.where(used[:, None], scores - set_means, 0))


def _exclude_each_trials_noise(equations: Equations, weights: Array) -> Array:
    """Change H, possibly in place, so that no trial's noise reaches that trial's fitted values."""
    if equations.mean_subtracted:
        weights = _double_centre(weights)
    np.fill_diagonal(weights, 0)
    return weights


def _double_centre(weights: Array) -> Array:
    """Return C (H − D) C, whose rows and columns sum to zero, and whose diagonal is zero.

    C = I − 1/n subtracts the mean of the n trials, and D is the diagonal matrix that makes the result's diagonal vanish.
    Subtracting the mean trial spreads each trial's noise over all, and only such weights keep it out of the instrument.
    """
    count = len(weights)
    centring = np.eye(count) - 1 / count
    centred = centring @ weights @ centring
    diagonal = (np.diag(centred) - np.trace(centred) / (count * (count - 1))) / (1 - 2 / max(count, 3))
    return centred - (centring * diagonal) @ centring

"""Reaches differ in duration, start and path, and so does the subject's own torque: by a few shapes in time.

Each trial's shapes are learnt from the other trials' residuals, and weighted down.
"""

import functools

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import best_linear
from armid.estimation.preparation.decimation import Decimated
from armid.estimation.preparation.equations import Plan, Smoother
from armid.estimation.preparation.low_rank_weighting import LowRankWeighting
from armid.estimation.preparation.problem import Problem, build_problem
from armid.estimation.solving.instruments import repeat_sets
from armid.model.model import Model
from armid.signals.segments import Segments
from armid.signals.whitening import innovation_filter, whiten

_FEWEST_TRIALS = 12
_MOST_SHAPES = 12
_FIRST_SHAPES, _SCORES = 10, 5  # but at most a fifth of the trials
_FAR_OUT = 2.0  # a trial's weight is 1 / (1 + this × its squared Mahalanobis distance / trials)

_CLEAR = 2.5  # times the largest variance that noise alone gives a shape
_EXACT = 10  # raises the floor of the whitening to 0.3% of the torque, so that rounding is not taken for a plan


def with_plans(problem: Problem) -> Problem:
    """The problem with each trial's departure from the mean plan discounted, if such departures are clear."""
    model, signals = (
        problem.model.only(problem.model.plain),
        [trial_set.equations.signals for trial_set in problem.trial_sets],
    )
    if min(len(own.trials) for own in signals) < _FEWEST_TRIALS:
        return problem
    plain = build_problem(signals, model, problem.options, problem.timing)
    values = best_linear(plain).estimate.values
    if max(_strength(plain, index, values) for index in range(len(signals))) < _CLEAR:
        return problem
    plain = build_problem(signals, model, problem.options, problem.timing, plans=_plans(plain, values))
    plans = _plans(plain, best_linear(plain).estimate.values)
    return build_problem(signals, problem.model, problem.options, problem.timing, plans=plans)


def _strength(problem: Problem, index: int, values: Array) -> float:
    """The leading shape's variance, over the most that noise gives."""
    trial_set = problem.trial_sets[index]
    rows, residual = trial_set.equations, trial_set.equations.residual(values[problem.layout.columns[trial_set.cell]])
    noise = _without_leading(rows.segments, residual, 2)[0]
    white = _whitened(rows.segments, residual, innovation_filter(noise, _EXACT * rows.target, rows.segments))
    return _mixtures(white, repeat_sets(trial_set))[1]


def _plans(problem: Problem, values: Array) -> list[Plan]:
    return [
        functools.partial(
            _discount, problem.model, values[problem.layout.columns[trial_set.cell]], repeat_sets(trial_set)
        )
        for trial_set in problem.trial_sets
    ]


def _discount(model: Model, values: Array, sets: Array, smoother: Smoother, thin: Decimated) -> LowRankWeighting:
    """The whitening should be that of the noise besides the plans, so the two are learnt in turn."""
    load, segments = thin.inner_load, smoother.segments
    both = smoother.columns(smoother.smoothed(np.array([load - model.load(thin.motion, values), load])))
    residual, torque = both[..., 0], both[..., 1]
    noise, scores = _without_leading(segments, residual, _FIRST_SHAPES)
    for _ in range(2):
        innovation = innovation_filter(noise, _EXACT * torque, segments)
        white = _whitened(segments, residual, innovation)
        mixtures, _ = _mixtures(white, sets)
        shapes = _as_rows(segments, np.einsum("ijk,jsa->isak", mixtures, _by_trial(segments, residual), optimize=True))
        weighting = LowRankWeighting(
            segments.centred(shapes, axis=1), scores[:, :_SCORES], _weights(white, mixtures), innovation, segments
        )
        noise = weighting(residual[..., None])[..., 0]
    return weighting


def _without_leading(segments: Segments, residual: Array, count: int) -> tuple[Array, Array]:
    """The residual less its leading principal components over the trials, and their scores (trials, components)."""
    whole = _by_trial(segments, residual)
    scores = np.linalg.svd(whole.reshape(len(whole), -1), full_matrices=False)[0][:, : min(count, len(whole) // 5)]
    return _as_rows(segments, whole - np.tensordot(scores @ scores.T, whole, 1)), scores


def _mixtures(white: Array, sets: Array) -> tuple[Array, float]:
    """(trials, trials, shapes): the mixtures of the other trials that are each trial's shapes; and the first's strength.

    What repeats share is left out first: it is the fit's own error, and holds the response that is sought.
    """
    (count, size), others = white.shape, 1 - np.eye(len(white))
    kept = min(_MOST_SHAPES, count // 3)
    mixtures, strengths = np.zeros((count, count, kept)), []
    for own, used in zip(mixtures, others, strict=True):
        alike = np.outer(used, used) * (sets[:, None] == sets)
        centring = np.diag(used) - alike / np.maximum(alike.sum(axis=1, keepdims=True), 1)
        dof, apart = max(np.trace(centring), 1), centring @ white
        variances, directions = np.linalg.eigh(apart @ apart.T / dof)
        variances, from_noise = np.maximum(variances[-kept:], 1e-12), (1 + np.sqrt(size / dof)) ** 2  # Marchenko–Pastur
        own[:] = directions[:, -kept:] * np.sqrt(
            np.maximum(1 - (1 + size / dof) / variances, 0) * (variances > from_noise) / dof
        )
        strengths.append(variances[-1] / from_noise)
    return mixtures, float(np.median(strengths))


def _weights(white: Array, mixtures: Array) -> Array:
    shapes = mixtures.swapaxes(1, 2) @ white
    variances, amounts = np.square(shapes).sum(axis=2), np.einsum("iks,is->ik", shapes, white)
    distances = (amounts**2 / (variances * (1 + variances) + 1e-12)).sum(axis=1)
    weights = 1 / np.sqrt(1 + _FAR_OUT * distances / len(white))
    return weights / np.median(weights)


def _whitened(segments: Segments, residual: Array, innovation: Array) -> Array:
    """(trials, steps × axes)."""
    white = _by_trial(segments, whiten(residual[..., None], innovation, segments)[..., 0])
    return white.reshape(len(white), -1)


def _by_trial(segments: Segments, values: Array) -> Array:
    """(trials, steps, axes), each held where it has no rows."""
    trial, steps = segments.trial[segments.segment_of], np.arange(segments.steps.min(), segments.steps.max() + 1)
    members = (trial == index for index in range(trial.max() + 1))
    return np.array(
        [np.column_stack([np.interp(steps, segments.steps[own], axis[own]) for axis in values]) for own in members]
    )


def _as_rows(segments: Segments, by_trial: Array) -> Array:
    return by_trial[segments.trial[segments.segment_of], segments.steps - segments.steps.min()].swapaxes(0, 1)

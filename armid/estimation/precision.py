"""What a few trials say: how many a wanted precision takes, and whether K drifts."""

import numpy as np

from armid.arrays import Array
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.selection.alternatives import DRIFT
from armid.estimation.selection.candidates import columns_of
from armid.results.intervals import half_interval, two_sided_p

MOST_TRIALS = 100_000
_TRIAL_COUNTS = np.unique(np.geomspace(2, MOST_TRIALS, 1500).round())  # under 1% apart

# A variance from a few trials is drawn toward the usual one, which counts as so many degrees of freedom.
_PRIOR_DOF = 8.0
# The jackknife's variance over that of white residuals. In long simulated experiments it is 1.1 for pulses, 1.4 for
# displacements, and more where K varies.
_USUAL_RATIO = 1.3
_USUAL_VARIATION = 0.1  # of K between trials, as a share
_BOOTSTRAP_DRAWS = 2000


def steady_errors(context: FitContext, among: Array) -> Array:
    """Return the standard errors of the parameters `among`, with less chance in them than a jackknife of a few trials has.

    White residuals would give each a variance that is known well, but that misses any variation between trials. So those
    are scaled by the jackknife's mean ratio to them, which is drawn toward a usual one while its degrees of freedom are few.
    """
    assert context.selection
    fit = context.fit
    white_variance = context.selection.result.linearisation.white_variances[among] * _noise_over_residual(context)
    jackknife_variance = np.diag(context.solution.estimate.covariance)[among]
    dof = min(fit.dof[among].sum(), 2.0 * (fit.clusters - 1))
    ratio = (dof * np.mean(jackknife_variance / white_variance) + _PRIOR_DOF * _USUAL_RATIO) / (dof + _PRIOR_DOF)
    rig_variance = np.maximum(fit.errors[among] ** 2 - jackknife_variance, 0)
    return np.sqrt(white_variance * max(ratio, 1.0) + rig_variance)


def _noise_over_residual(context: FitContext) -> float:
    """Return the noise's variance over the residual's, from 1 to 2.

    Held-out residuals are as much too large as the fit's own are too small, so the noise is their geometric mean.
    """
    problem, fit = context.problem, context.fit
    if problem.plans:
        return 1.0
    fitted_squares = 0.0
    for trial_set in problem.trial_sets:
        fitted_squares += np.square(trial_set.equations.residual(problem.in_cell_of(trial_set, fit.values))).sum()
    held_out_squares = sum(np.square(trace.measured - trace.predicted).sum() for trace in fit.traces)
    return float(np.clip(np.sqrt(held_out_squares / max(fitted_squares, 1e-300)), 1, 2))


def likely_scale(values: Array, errors: Array) -> float:
    """Return the largest of `values` in size, less what their `errors` add to a largest one, by a parametric bootstrap."""
    draws = values + errors * np.random.default_rng(0).standard_normal((_BOOTSTRAP_DRAWS, len(values)))
    largest = np.abs(values).max()
    bias = np.abs(draws).max(axis=1).mean() - largest
    return float(max(largest - bias, largest / 2))


def trials_for(target: float, errors: Array, dof: Array, trials: int) -> int:
    """Return the fewest trials at which every 95% half-interval is within `target`, in half of all experiments.

    `errors` are standard errors with `dof` at the present `trials`, in the target's unit. Their squares fall as 1 / n,
    and each experiment's estimate of them is χ²-distributed, with degrees of freedom that grow as n.
    """
    from scipy.special import chdtr

    counts = _TRIAL_COUNTS[:, None]
    dof_at_count = np.maximum((dof + 1) * counts / trials - 1, 1)
    expected_half_interval = half_interval(errors * np.sqrt(trials / counts), dof_at_count)
    chance_within_target = chdtr(dof_at_count, dof_at_count * np.square(target / expected_half_interval))
    is_enough = chance_within_target.prod(axis=1) >= 0.5
    return int(_TRIAL_COUNTS[is_enough.argmax()]) if is_enough.any() else MOST_TRIALS


def early_drift(context: FitContext) -> tuple[float, float]:
    """Return K's change over the trials as a share of its mean, and its p.

    A fit's own test knows K's variation between trials only from those trials, which leaves a few of them no power. Here
    that variance is moderated (Smyth, 2004) toward what a usual variation would give.
    """
    assert context.selection
    result = context.selection.result
    regression = result.linearisation.regression
    (drift_column,) = result.linearisation.labels_of(DRIFT)
    columns = sorted({*columns_of(result.selected), drift_column})
    posterior = regression.solve(columns)
    index = columns.index(drift_column)

    trial_errors = np.concatenate([cell.se for cell in context.fit.stiffness_by_trial])
    inflation = 1 + _USUAL_VARIATION**2 * np.mean(trial_errors**-2.0)
    usual_variance = regression.white_variance(drift_column, columns) * inflation
    dof = posterior.dof[index] + _PRIOR_DOF
    variance = (posterior.dof[index] * posterior.covariance[index, index] + _PRIOR_DOF * usual_variance) / dof
    drift = float(posterior.coefficients[index])
    return drift, two_sided_p(drift / np.sqrt(variance), dof)

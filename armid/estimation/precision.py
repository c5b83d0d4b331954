"""What a few trials say: how many a wanted precision takes, and whether K drifts."""

import numpy as np

from armid.arrays import Array
from armid.estimation.diagnosis.evidence import Evidence
from armid.estimation.survey.block import white_variances
from armid.estimation.survey.choice import columns_of
from armid.estimation.survey.departures import DRIFT
from armid.results.intervals import half_interval, two_sided_p

MOST_TRIALS = 100_000
_TRUST_IN_WHITE = 8.0  # degrees of freedom
_USUAL_RATIO = 1.3  # in long simulated experiments: 1.1 for pulses, 1.4 for displacements, more where K varies
_DRAWS = 2000
_USUAL_VARIATION = 0.1  # of K, between trials


def steady_errors(evidence: Evidence, among: Array) -> Array:
    """The standard errors of the parameters `among`, with less chance in them than a jackknife over a few trials has.

    White residuals would give each a variance that is known well, but that misses any variation between trials. So those
    are scaled by the jackknife's mean ratio to them, which is drawn towards a usual one while its degrees of freedom are few.
    """
    assert evidence.survey
    point, fit = evidence.survey.outcome.point, evidence.fit
    white = white_variances(point.problem, point.blocks)[among] * _absorbed(evidence)
    own = np.diag(evidence.solution.estimate.covariance)[among]
    dof = min(fit.dof[among].sum(), 2.0 * (fit.clusters - 1))
    ratio = (dof * np.mean(own / white) + _TRUST_IN_WHITE * _USUAL_RATIO) / (dof + _TRUST_IN_WHITE)
    of_the_rig = np.maximum(fit.errors[among] ** 2 - own, 0)
    return np.sqrt(white * max(ratio, 1.0) + of_the_rig)


def _absorbed(evidence: Evidence) -> float:
    """The noise's variance over the residual's. Held-out residuals are as much too large as the fit's own are too small."""
    problem, fit = evidence.problem, evidence.fit
    own = sum(
        np.square(g.equations.residual(fit.values[problem.layout.columns[g.cell]])).sum() for g in problem.trial_sets
    )
    held_out = sum(np.square(trace.measured - trace.predicted).sum() for trace in fit.traces)
    return 1.0 if problem.plans else float(np.clip(np.sqrt(held_out / max(own, 1e-300)), 1, 2))


def likely_scale(values: Array, errors: Array) -> float:
    """The largest of `values` in size, less what their `errors` add to a largest one, by a parametric bootstrap."""
    draws = values + errors * np.random.default_rng(0).standard_normal((_DRAWS, len(values)))
    largest = np.abs(values).max()
    return float(max(2 * largest - np.abs(draws).max(axis=1).mean(), largest / 2))


def trials_for(target: float, errors: Array, dof: Array, trials: int) -> int:
    """The fewest trials at which every 95% half-interval is within `target`, in half of all experiments.

    `errors` are standard errors with `dof` at the present `trials`, in the target's unit. Their squares fall as 1 / n,
    and each experiment's estimate of them is χ²-distributed, with degrees of freedom that grow as n.
    """
    from scipy.special import chdtr

    counts = np.unique(np.geomspace(2, MOST_TRIALS, 1500).round())[:, None]
    freedom = np.maximum((dof + 1) * counts / trials - 1, 1)
    usual = half_interval(errors * np.sqrt(trials / counts), freedom)
    enough = chdtr(freedom, freedom * np.square(target / usual)).prod(axis=1) >= 0.5
    return int(counts[enough.argmax(), 0]) if enough.any() else MOST_TRIALS


def early_drift(evidence: Evidence) -> tuple[float, float]:
    """K's change over the trials as a share of its mean, and its p.

    A fit's own test knows K's variation between trials only from those trials, which leaves a few of them no power. Here
    that variance is moderated (Smyth, 2004) towards what a usual variation would give.
    """
    assert evidence.survey
    outcome = evidence.survey.outcome
    point, by_trial = outcome.point, evidence.fit.stiffness_by_trial
    at = len(point.unknowns) + point.departures.index(DRIFT)
    found = point.regression.solve(subset := sorted({*columns_of(outcome.chosen), at}))
    place, errors = subset.index(at), np.concatenate([own.se for own in by_trial])
    usual = point.regression.white_variance(at, subset) * (1 + _USUAL_VARIATION**2 * np.mean(errors**-2.0))
    dof = found.dof[place] + _TRUST_IN_WHITE
    variance = (found.dof[place] * found.covariance[place, place] + _TRUST_IN_WHITE * usual) / dof
    return float(found.values[place]), two_sided_p(found.values[place] / np.sqrt(variance), dof)

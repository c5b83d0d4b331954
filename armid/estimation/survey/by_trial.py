"""K in each trial or block, with everything else held."""

from collections.abc import Iterator

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.survey.linearisation import Linearisation
from armid.results.intervals import half_interval
from armid.results.uncertainty import StiffnessByTrial


def spread_between_trials(point: Linearisation) -> dict[str, float]:
    """By cell, the standard error of the mean K, as a share, that the jackknife misses when its blocks share a trial.

    It is the variance between trials beyond that between a trial's blocks, if that is clear.
    """
    from scipy.special import fdtrc

    found: dict[str, float] = {}
    if all(len(trial_set.bounds) <= 2 * len(trial_set.trials) for trial_set in point.problem.trial_sets):
        return found
    for trial_set, (shared, size, _) in zip(point.problem.trial_sets, _elastic_sums(point), strict=False):
        trial, count = trial_set.equations.trial[trial_set.bounds[:-1]], len(trial_set.trials)
        if count > 1 and len(trial) >= 2 * count and not trial_set.fragmented and (size > 0).all():
            means = np.bincount(trial, shared) / np.bincount(trial, size)
            within = np.square(shared / size - means[trial]).sum() / (len(trial) - count) * count / len(trial)
            if fdtrc(count - 1, len(trial) - count, means.var(ddof=1) / max(within, 1e-300)) < 0.05:
                found[trial_set.cell] = float(
                    np.sqrt((means.var(ddof=1) - within) / count) * half_interval(1, count - 1) / 1.96
                )
    return found


def _elastic_sums(point: Linearisation) -> Iterator[Array]:
    """For each group, K's instrument times the residual, K's column and itself: (3, clusters)."""
    values = point.parameters(point.present)
    for trial_set, block, (column, instrument) in zip(
        point.problem.trial_sets, point.blocks, point.elastic, strict=False
    ):
        step = (values - point.values)[point.problem.layout.columns[trial_set.cell]]
        parts = (block.left_by(step), column, instrument)
        yield np.array([np.add.reduceat((instrument * part).sum(axis=0), trial_set.bounds[:-1]) for part in parts])


def stiffness_by_trial(point: Linearisation) -> tuple[StiffnessByTrial, ...]:
    """Each cluster's own factor on K, with everything else held. One that was hardly pushed has none."""
    by_cell: dict[str, list[Array]] = {}
    for trial_set, sums in zip(point.problem.trial_sets, _elastic_sums(point), strict=False):
        by_cell.setdefault(trial_set.cell, []).append(sums[:, (sums[1] > 0) & (sums[2] > 0.02 * rms(sums[2]))])
    joined = {cell: np.hstack(parts) for cell, parts in by_cell.items()}
    return tuple(StiffnessByTrial(cell, 1 + r / x, np.sqrt(z) / x) for cell, (r, x, z) in joined.items())

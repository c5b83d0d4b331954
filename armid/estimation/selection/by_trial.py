"""K in each trial or block, as a factor on the fitted K with everything else held."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.selection.linearisation import Linearisation
from armid.estimation.selection.thresholds import BETWEEN_TRIALS_LEVEL, LEAST_PUSH
from armid.results.intervals import half_interval
from armid.results.uncertainty import StiffnessByTrial


@dataclass(frozen=True, eq=False)
class _StiffnessSums:
    """For each cluster of a trial set, the sums of products of K's whitened instrument z with e, with K's column x, and with z.

    K in a cluster is 1 + zᵀe / zᵀx times the fitted K, with the standard error √(zᵀz) / zᵀx.
    """

    trial_set: TrialSet
    with_residual: Array
    with_column: Array
    with_itself: Array


def _stiffness_sums(linearisation: Linearisation) -> Iterator[_StiffnessSums]:
    """Yield the sums of each trial set, if the model has a stiffness."""
    problem = linearisation.problem
    step = linearisation.values_at(linearisation.present) - linearisation.point.values
    for trial_set, columns in zip(problem.trial_sets, linearisation.by_trial_set, strict=True):
        instrument = columns.stiffness_instrument
        if instrument is None:
            return
        residual = columns.sums.residual_after(problem.in_cell_of(trial_set, step)).T.ravel()
        starts = columns.sums.axes * trial_set.bounds[:-1]
        yield _StiffnessSums(
            trial_set,
            with_residual=np.add.reduceat(instrument * residual, starts),
            with_column=np.add.reduceat(instrument * columns.stiffness_column, starts),
            with_itself=np.add.reduceat(instrument * instrument, starts),
        )


def stiffness_by_trial(linearisation: Linearisation) -> tuple[StiffnessByTrial, ...]:
    """Return each cluster's factor on K, cell by cell. A cluster that was hardly pushed has none."""
    factors: dict[str, list[Array]] = {}
    errors: dict[str, list[Array]] = {}
    numbers: dict[str, list[Array]] = {}
    for sums in _stiffness_sums(linearisation):
        was_pushed = (sums.with_column > 0) & (sums.with_itself > LEAST_PUSH * rms(sums.with_itself))
        with_column = sums.with_column[was_pushed]
        cell = sums.trial_set.cell
        factors.setdefault(cell, []).append(1 + sums.with_residual[was_pushed] / with_column)
        errors.setdefault(cell, []).append(np.sqrt(sums.with_itself[was_pushed]) / with_column)
        numbers.setdefault(cell, []).append(_number_clusters(sums.trial_set)[was_pushed])
    return tuple(
        StiffnessByTrial(
            cell, np.concatenate(factors[cell]), np.concatenate(errors[cell]), np.concatenate(numbers[cell])
        )
        for cell in factors
    )


def _number_clusters(trial_set: TrialSet) -> Array:
    """Return the number of each cluster's trial, plus the share of that trial's rows that come before the cluster."""
    trial_of_row = trial_set.equations.trial
    first_rows = trial_set.bounds[:-1]
    trials = trial_of_row[first_rows]
    rows_before = first_rows - np.searchsorted(trial_of_row, trials)
    numbers = np.array([trial.number for trial in trial_set.trials])
    return numbers[trials] + rows_before / np.bincount(trial_of_row)[trials]


def variation_between_trials(linearisation: Linearisation) -> dict[str, float]:
    """Return, by cell, the standard error of the mean K that a jackknife over blocks of a few long trials misses, as a share.

    This is a one-way analysis of variance of the blocks' K by trial. Where the trials differ significantly, their variance
    beyond that of the blocks counts, widened by Student's t for so few of them.
    """
    from scipy.special import fdtrc

    if all(len(trial_set.clusters) < 2 * len(trial_set.trials) for trial_set in linearisation.problem.trial_sets):
        return {}
    shares = {}
    for sums in _stiffness_sums(linearisation):
        trial_set = sums.trial_set
        trial_of_block = trial_set.equations.trial[trial_set.bounds[:-1]]
        trials, blocks = len(trial_set.trials), len(trial_of_block)
        if trials < 2 or blocks < 2 * trials or trial_set.fragmented or not (sums.with_column > 0).all():
            continue
        by_block = sums.with_residual / sums.with_column
        by_trial = np.bincount(trial_of_block, sums.with_residual) / np.bincount(trial_of_block, sums.with_column)
        block_variance = np.square(by_block - by_trial[trial_of_block]).sum() / (blocks - trials)
        expected_variance = block_variance * trials / blocks  # of a trial's mean, if the trials did not differ
        observed_variance = by_trial.var(ddof=1)
        p = fdtrc(trials - 1, blocks - trials, observed_variance / max(expected_variance, 1e-300))
        if p < BETWEEN_TRIALS_LEVEL:
            widening = half_interval(1, trials - 1) / 1.96
            shares[trial_set.cell] = float(np.sqrt((observed_variance - expected_variance) / trials) * widening)
    return shares

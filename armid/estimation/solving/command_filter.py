"""Columns as a linear filter of the robot's command predicts them: the instrument where there are no repeats."""

import functools
import weakref

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.decimation import Decimated
from armid.estimation.preparation.equations import Equations, starts_in_motion
from armid.estimation.preparation.problem import TrialSet

_LAG_KNOTS = np.array(
    [-3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 19, 23, 27, 32, 38, 45, 53, 62, 72, 84, 98, 114]
)
_MOST_FOLDS = 12
_RUNS_FOR_A_START, _START_KNOTS, _START_FADES = 16, 0.15, 1.5  # and s
_RIDGE = 1e-5
_ROWS_AT_ONCE = 4096


def from_command(trial_set: TrialSet, data: Array) -> Array:
    """The data as a linear filter of the command predicts them. Each cluster's filter is fitted to the other clusters."""
    recorded, command = trial_set.equations.recorded, trial_set.equations.command
    if recorded not in _COMMAND_FILTERS or _COMMAND_FILTERS[recorded][0] is not command:
        _COMMAND_FILTERS[recorded] = command, _CommandFolds(trial_set)
    return _COMMAND_FILTERS[recorded][1].predicted(data)


class _CommandFolds:
    """The command's history in each fold, and its products in the others. Neither depends on the rig."""

    def __init__(self, trial_set: TrialSet) -> None:
        features, clusters = command_history(trial_set), len(trial_set.bounds) - 1
        folds, size = 1 if trial_set.fragmented else min(clusters, _MOST_FOLDS), features.shape[1]
        # Scattered, since directions recur in a fixed cycle and no fold may hold all of one.
        fold_of_cluster = np.argsort(np.argsort(np.arange(clusters) * 0.618034 % 1)) % folds
        fold = np.repeat(fold_of_cluster, np.diff(trial_set.bounds))
        self.members = [np.flatnonzero(fold == index) for index in range(folds)]
        self.features = [features[rows] for rows in self.members]
        squares = np.array([own.T @ own for own in self.features])
        ridge = _RIDGE * np.trace(squares.sum(axis=0)) / size + 1e-300
        self.squares = _of_the_others(squares) + ridge * np.eye(size)

    def predicted(self, data: Array) -> Array:
        targets = data.swapaxes(0, 1).reshape(data.shape[1], -1)
        products = np.array([own.T @ targets[rows] for own, rows in zip(self.features, self.members, strict=True)])
        filters, predicted = np.linalg.solve(self.squares, _of_the_others(products)), np.empty(targets.shape)
        for own, rows, weights in zip(self.features, self.members, filters, strict=True):
            predicted[rows] = own @ weights
        return predicted.reshape(len(predicted), len(data), -1).swapaxes(0, 1)


_COMMAND_FILTERS = weakref.WeakKeyDictionary[Decimated, tuple[Array | None, _CommandFolds]]()


def _of_the_others(by_fold: Array) -> Array:
    return by_fold.sum(axis=0) - by_fold if len(by_fold) > 1 else by_fold


def command_history(trial_set: TrialSet) -> Array:
    """(rows, features): each command's recent past, resolved finely near the present and coarsely further back."""
    rows = trial_set.equations
    assert rows.command is not None
    lags, basis = _lag_basis()
    whole = rows.command_segments
    command = rows.command / np.maximum(rows.command.std(axis=1, keepdims=True), 1e-6 * rows.command.std())
    first = whole.start[whole.segment_of[rows.command_rows]]
    last = first + whole.length[whole.segment_of[rows.command_rows]] - 1
    parts = []
    for start in range(0, len(first), _ROWS_AT_ONCE):
        chunk = slice(start, start + _ROWS_AT_ONCE), None
        past = np.clip(rows.command_rows[chunk] - lags, first[chunk], last[chunk])
        parts.append(np.concatenate([axis[past] @ basis for axis in command], axis=1))
    features = np.concatenate(parts)
    if rows.products and len(rows.segments.length) >= _RUNS_FOR_A_START and starts_in_motion(rows.recorded):
        features = np.hstack([features, _start_history(rows)])
    return rows.segments.centred(
        rows.segments.less_mean_trial(features, 0) if rows.mean_subtracted else features, axis=0
    )


def _start_history(rows: Equations) -> Array:
    """(rows, features): each run's first position and speed, which stand in for the command before it, as they fade."""
    segments = rows.segments
    state = np.vstack(
        [rows.position[:, segments.start], rows.position[:, segments.start + 1] - rows.position[:, segments.start]]
    ).T
    state = (state - state.mean(axis=0)) / (state.std(axis=0) + 1e-300)
    since, knots = segments.index_in_segment * rows.interval, np.arange(0, _START_FADES, _START_KNOTS)
    fading = np.exp(-np.square((since[:, None] - knots) / _START_KNOTS))
    return (state[segments.segment_of, :, None] * fading[:, None]).reshape(len(since), -1)


@functools.cache
def _lag_basis() -> tuple[Array, Array]:
    """Lags in rows, and a triangle on each knot."""
    lags = np.arange(_LAG_KNOTS[0], _LAG_KNOTS[-1] + 1)
    basis = np.column_stack([np.interp(lags, _LAG_KNOTS, peak) for peak in np.eye(len(_LAG_KNOTS))])
    return lags, basis / np.sqrt(basis.sum(axis=0))

"""Columns as a linear filter of the robot's command predicts them. That is the instrument where there are no repeats."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.equations import Equations
from armid.signals.commands import ROUNDING

# The filter's impulse response is a broken line with corners at these lags, in rows. They are close together near the
# present and further apart in the past. The first few lie in the future, because the smoother looks ahead.
_LAG_KNOTS = np.array(
    [-3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 19, 23, 27, 32, 38, 45, 53, 62, 72, 84, 98, 114]
)
_MOST_FOLDS = 12
_GOLDEN_RATIO = 0.618034  # Its multiples, modulo 1, never fall into a cycle.
_RIDGE = 1e-5  # of the features' mean sum of squares, for the frequencies that the command lacks
_ROWS_AT_ONCE = 4096  # Each row's whole history is too much to hold for a long recording.

# The state in which a trial starts is a feature too, if there are enough trials to learn its effect from. That effect is
# made of bumps that are so far apart in time, and has faded after so long, in s.
_FEWEST_SEGMENTS_FOR_START = 16
_START_SPACING = 0.15
_START_FADES = 1.5


@dataclass(frozen=True, eq=False)
class _Fold:
    """Some clusters' `rows`, their `features` (rows, features), and Fᵀ F (features, features) of all other folds."""

    rows: Array
    features: Array
    squares_of_others: Array


@dataclass(frozen=True, eq=False)
class CommandFilter:
    """Predicts any columns from the command's recent past, by cross-validated ridge regression.

    The filter for each fold of clusters is fitted to the other folds, so that a prediction holds none of its own trial's
    noise. The command does not depend on the rig, so one CommandFilter serves for all the rigs that are tried.

    Attributes:
        equations: Those whose command and rows are used.
        bounds: Rows `bounds[c]` to `bounds[c + 1]` are cluster c.
        fragmented: Whether the clusters are too short to be independent. There is then only one fold.
    """

    equations: Equations
    bounds: Array
    fragmented: bool

    def of_signal(self, signal: Array) -> "CommandFilter":
        """Return the filter of another `signal` (channels, rows) in place of the command."""
        rows = np.arange(signal.shape[1])
        equations = replace(self.equations, command=signal, command_segments=self.equations.segments, command_rows=rows)
        return replace(self, equations=equations)

    def predict(self, data: Array) -> Array:
        """Return the first-stage fitted values of `data`, both (axes, rows, columns)."""
        axes, rows, _ = data.shape
        targets = data.swapaxes(0, 1).reshape(rows, -1)
        products = np.array([fold.features.T @ targets[fold.rows] for fold in self._folds])
        fitted = np.empty(targets.shape)
        for fold, products_of_others in zip(self._folds, _sums_of_others(products), strict=True):
            fitted[fold.rows] = fold.features @ np.linalg.solve(fold.squares_of_others, products_of_others)
        return fitted.reshape(rows, axes, -1).swapaxes(0, 1)

    @functools.cached_property
    def _folds(self) -> list[_Fold]:
        features = command_history(self.equations)
        clusters = len(self.bounds) - 1
        count = 1 if self.fragmented else min(clusters, _MOST_FOLDS)
        # The clusters are shuffled, since directions recur in a fixed cycle and no fold may hold all trials of one.
        shuffled = np.argsort(np.argsort(np.arange(clusters) * _GOLDEN_RATIO % 1))
        fold_of_row = np.repeat(shuffled % count, np.diff(self.bounds))

        rows = [np.flatnonzero(fold_of_row == fold) for fold in range(count)]
        fold_features = [features[fold_rows] for fold_rows in rows]
        squares = np.array([block.T @ block for block in fold_features])
        ridge = _RIDGE * np.trace(squares.sum(axis=0)) / features.shape[1] + 1e-300
        squares_of_others = _sums_of_others(squares) + ridge * np.eye(features.shape[1])
        return list(map(_Fold, rows, fold_features, squares_of_others))


def _sums_of_others(by_fold: Array) -> Array:
    """Return, for each fold, the sum over all other folds. A single fold has only itself."""
    return by_fold.sum(axis=0) - by_fold if len(by_fold) > 1 else by_fold


def command_history(equations: Equations) -> Array:
    """Return the features (rows, features): each command's recent past, weighted by a triangle about each knot."""
    assert equations.command is not None
    lags, basis = _lag_basis()
    spread = equations.command.std(axis=1, keepdims=True)
    spread[spread <= ROUNDING * np.abs(equations.command).max()] = np.inf  # which leaves a constant channel out
    command = equations.command / spread

    # Before and after its segment, a command is taken to hold its first and its last value.
    whole = equations.command_segments
    segment_of_row = whole.segment_of[equations.command_rows]
    first = whole.start[segment_of_row][:, None]
    last = first + whole.length[segment_of_row][:, None] - 1
    chunks = []
    for start in range(0, len(first), _ROWS_AT_ONCE):
        chunk = slice(start, start + _ROWS_AT_ONCE)
        past_rows = np.clip(equations.command_rows[chunk, None] - lags, first[chunk], last[chunk])
        chunks.append(np.hstack([channel[past_rows] @ basis for channel in command]))
    features = np.concatenate(chunks)

    segments = equations.segments
    if (
        equations.products
        and len(segments.length) >= _FEWEST_SEGMENTS_FOR_START
        and equations.recorded.starts_in_motion
    ):
        features = np.hstack([features, _start_history(equations)])
    if equations.mean_subtracted:
        features = segments.less_mean_trial(features, 0)
    return segments.centred(features, axis=0)


def _start_history(equations: Equations) -> Array:
    """Return features (rows, features) for each segment's first position and speed, which stand in for the earlier command."""
    segments = equations.segments
    position = equations.position[:, segments.start]
    speed = equations.position[:, segments.start + 1] - position
    state = np.vstack([position, speed]).T
    state = (state - state.mean(axis=0)) / (state.std(axis=0) + 1e-300)
    elapsed = segments.index_in_segment * equations.interval
    centres = np.arange(0, _START_FADES, _START_SPACING)
    bumps = np.exp(-np.square((elapsed[:, None] - centres) / _START_SPACING))
    return (state[segments.segment_of, :, None] * bumps[:, None]).reshape(len(elapsed), -1)


@functools.cache
def _lag_basis() -> tuple[Array, Array]:
    """Return all lags in rows, and a triangle on each knot, (lags, knots)."""
    lags = np.arange(_LAG_KNOTS[0], _LAG_KNOTS[-1] + 1)
    basis = np.column_stack([np.interp(lags, _LAG_KNOTS, peak) for peak in np.eye(len(_LAG_KNOTS))])
    return lags, basis / np.sqrt(basis.sum(axis=0))

"""Whitening: filtering the equations so that their residual is uncorrelated in time, and has unit variance.

Least squares on whitened equations is generalised least squares: noisy frequencies count less.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from armid.arrays import Array
from armid.signals.segments import Segments

# The order of the vector autoregression that models the residual. It is lowered until each lag has enough rows to be
# estimated from.
ORDER = 4
_ROWS_PER_LAG = 40
# White noise that is added to the residual's covariance, as a share of the residual's variance. It bounds the filter's
# gain where the residual is weak, which keeps the smoother's cutoff from being undone.
FLOOR = 1e-3
# Without an instrument, the floor must keep the weight off the frequencies of the sensors' noise too.
FLOOR_WITHOUT_INSTRUMENT = 0.03
# A further floor, as a share of the torque's variance, for data whose residual is only rounding.
_ROUNDING_FLOOR = 1e-7

# These two affect only the speed.
_LARGEST_MATRIX = 400  # rows times axes of one segment; longer segments are filtered row by row
_ROWS_PER_BLOCK = 12  # of the banded matrix


def innovation_filter(residual: Array, torque: Array, segments: Segments, floor: float = FLOOR) -> Array:
    """Estimate the filter that turns the residual into its innovations, which are white with unit variance.

    The filter is F = L⁻¹, where L Lᵀ is the covariance of p + 1 successive residuals e. For a row t that has k ≤ p
    earlier rows in its segment, the innovation is Σ_l F[k, :, l] e[t − k + l]. So F[p] is a vector autoregression of
    order p, and the lower orders serve a segment's first rows, which are then not lost.

    Args:
        residual: (axes, rows) in the unit of the load.
        torque: (axes, rows) the load, whose variance sets the floor for rounding errors.
        segments: Those of the rows.
        floor: The white noise to add, as a share of the residual's variance.

    Returns:
        F (p + 1, axes, p + 1, axes), in the inverse of the residual's unit.
    """
    order = ORDER
    while order and np.count_nonzero(segments.index_in_segment >= order) < _ROWS_PER_LAG * order:
        order -= 1
    last_rows = np.flatnonzero(segments.index_in_segment >= order)
    window_rows = last_rows[:, None] + np.arange(-order, 1)
    windows = residual.T.take(window_rows, axis=0).reshape(len(last_rows), -1)  # (windows, (p + 1) axes)
    added_variance = floor * residual.var(axis=1) + _ROUNDING_FLOOR * torque.var()
    covariance = windows.T @ windows / len(windows) + np.diag(np.tile(added_variance, order + 1))
    return filter_from_covariance(covariance, len(residual))


def filter_from_covariance(covariance: Array, axes: int) -> Array:
    """Return the filter F of `innovation_filter`, from the covariance of p + 1 successive residuals on so many `axes`."""
    taps = len(covariance) // axes
    return np.linalg.inv(np.linalg.cholesky(covariance)).reshape(taps, axes, taps, axes)


def whiten(data: Array, innovation: Array, segments: Segments, *, offsets: bool = True) -> Array:
    """Pass `data` (axes, rows, columns) through the `innovation` filter, which starts afresh in each segment.

    With `offsets`, each segment may have an unknown constant on each axis. Those are then projected out:
    the whitened data Y become Y − U (UᵀU)⁻¹ UᵀY, where the columns of U are the whitened constants.
    """
    axes, _, column_count = data.shape
    if _suits_a_matrix(segments, axes, column_count):
        return _by_matrix(data, innovation, segments, offsets)
    return _row_by_row(data, innovation, segments, offsets)


def _suits_a_matrix(segments: Segments, axes: int, columns: int) -> bool:
    """Say whether the segments are alike and short, and so many that building one matrix for them all pays."""
    size = axes * segments.length[0]
    return bool(segments.are_alike and size <= _LARGEST_MATRIX and size < columns * len(segments.length))


def _by_matrix(data: Array, innovation: Array, segments: Segments, offsets: bool) -> Array:
    """Whiten segments that are alike, by one banded matrix. This saves a large part of a fit's time."""
    axes, row_count, column_count = data.shape
    matrix = _as_matrix(innovation, segments.length[0])
    by_segment = data.swapaxes(0, 1).reshape(-1, len(matrix), column_count)
    white = np.empty(by_segment.shape)
    for block, reach in _band(innovation, len(matrix)):
        np.matmul(matrix[block, reach], by_segment[:, reach], out=white[:, block])
    if offsets:
        constants, pseudo_inverse = _offsets(matrix, axes)
        white -= constants @ (pseudo_inverse @ white)
    return white.reshape(row_count, axes, column_count).swapaxes(0, 1)


def _as_matrix(innovation: Array, row_count: int) -> Array:
    """Write the filter as a matrix (rows × axes, rows × axes) for one segment, in which each row's axes lie together."""
    taps, axes = innovation.shape[:2]
    matrix = np.zeros((row_count, axes, max(row_count, taps), axes))
    matrix[:taps, :, :taps] = innovation[:row_count]  # the first rows take the lower orders
    later_rows = np.arange(taps, row_count)[:, None]
    their_windows = later_rows + np.arange(1 - taps, 1)
    matrix[later_rows, :, their_windows] = innovation[-1].swapaxes(0, 1)
    return matrix[:, :, :row_count].reshape(row_count * axes, -1)


def _band(innovation: Array, size: int) -> list[tuple[slice, slice]]:
    """Cut the rows of the banded matrix into blocks, and return each with the columns outside which it is zero."""
    taps, axes = innovation.shape[:2]
    height = axes * _ROWS_PER_BLOCK
    memory = axes * (taps - 1)
    blocks = []
    for top in range(0, size, height):
        blocks.append((slice(top, top + height), slice(max(top - memory, 0), top + height)))
    return blocks


def _offsets(matrix: Array, axes: int) -> tuple[Array, Array]:
    """Return U (size, axes), which is what the `matrix` makes of a constant on each axis, and (UᵀU)⁻¹ Uᵀ."""
    constants = matrix @ np.tile(np.eye(axes), (len(matrix) // axes, 1))
    return constants, np.linalg.inv(constants.T @ constants) @ constants.T


def _row_by_row(data: Array, innovation: Array, segments: Segments, offsets: bool) -> Array:
    """Whiten segments of any lengths. Each row's window of p + 1 rows is multiplied by the filter of that row's order."""
    axes, row_count, column_count = data.shape
    order = len(innovation) - 1
    padded = np.zeros((order + row_count, axes, column_count))
    padded[order:] = data.swapaxes(0, 1)
    # An overlapping view, not a copy: windows[t] is the rows from t − p to t, one below the other.
    windows = as_strided(padded, (row_count, (order + 1) * axes, column_count), padded.strides, writeable=False)

    # Each order's taps are moved to the window's end. The zeros before them hide the rows of the previous segment.
    filters = np.zeros_like(innovation)
    for earlier_rows in range(order + 1):
        filters[earlier_rows, :, order - earlier_rows :] = innovation[earlier_rows, :, : earlier_rows + 1]
    order_of_row = np.minimum(segments.index_in_segment, order)
    white = filters.reshape(order + 1, axes, -1).take(order_of_row, axis=0) @ windows  # (rows, axes, columns)

    if offsets:
        constants = filters.sum(axis=2).take(order_of_row, axis=0)  # U (rows, axes, axes)
        gram = np.add.reduceat(constants.swapaxes(1, 2) @ constants, segments.start)
        projections = np.add.reduceat(constants.swapaxes(1, 2) @ white, segments.start)
        fitted_offsets = np.linalg.solve(gram, projections)  # (segments, axes, columns)
        white -= constants @ np.repeat(fitted_offsets, segments.length, axis=0)
    return white.swapaxes(0, 1)

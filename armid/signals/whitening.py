"""Weighting the equations by the inverse of their residual's covariance in time."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from armid.arrays import Array
from armid.signals.segments import Segments

ORDER = 4
_ROWS_PER_LAG = 40
_LARGEST_MATRIX, _ROWS_AT_ONCE = 400, 12  # the first is of rows times axes
FLOOR = 1e-3  # white noise added, as a share of the residual's variance: it keeps the cutoff from being undone
FLOOR_WITHOUT_INSTRUMENT = 0.03  # this keeps the weight off the frequencies of the sensors' noise too
_EXACT = 1e-7  # likewise, of the torque's variance, for data whose residual is only rounding


def innovation_filter(residual: Array, torque: Array, segments: Segments, floor: float = FLOOR) -> Array:
    """F (p+1, axes, p+1, axes): Σ_l F[k, :, l] e[t − k + l] is white with unit variance, given k ≤ p earlier rows.

    It is the inverse Cholesky factor of the covariance of p + 1 successive residuals, so F[p] is a vector
    autoregression of order p, and the lower orders serve a run's first rows, which are then not lost.
    """
    order = ORDER
    while order and np.count_nonzero(segments.index_in_segment >= order) < _ROWS_PER_LAG * order:
        order -= 1
    ends = np.flatnonzero(segments.index_in_segment >= order)
    stacked = residual.T.take(ends[:, None] + np.arange(-order, 1), axis=0).reshape(len(ends), -1)
    added = floor * np.ascontiguousarray(residual).var(axis=1) + _EXACT * torque.var()
    covariance = stacked.T @ stacked / len(ends) + np.diag(added.tolist() * (order + 1))
    return filter_from_covariance(covariance, len(residual))


def filter_from_covariance(covariance: Array, axes: int) -> Array:
    """The filter F of `innovation_filter`, from the covariance of p + 1 successive residuals."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).reshape(2 * (len(covariance) // axes, axes))


def whiten(data: Array, innovation: Array, segments: Segments, *, offsets: bool = True) -> Array:
    """`data` (axes, rows, columns) filtered within each run, with the run's `offsets` projected out after.

    Where the runs are short and alike, one matrix does that to them all.
    """
    (axes, count, width), size = data.shape, len(data) * segments.length[0]
    if not _suits_a_matrix(segments, axes, width):
        return _row_by_row(data, innovation, segments, offsets)
    each = data.swapaxes(0, 1).reshape(-1, size, width)
    white, matrix = np.empty(each.shape), _as_matrix(innovation, segments.length[0])
    for rows, reach in _band(innovation, size):
        np.matmul(matrix[rows, reach], each[:, reach], out=white[:, rows])
    if offsets:
        steady, fitted = _offsets(matrix, axes)
        white -= steady @ (fitted @ white)
    return white.reshape(count, axes, width).swapaxes(0, 1)


def whiten_columns(columns: Array, innovation: Array, segments: Segments, out: Array) -> None:
    """The same from `columns` (columns, axes, rows) into a contiguous `out` (columns, rows, axes): quicker for many."""
    width, axes, _ = columns.shape
    if not _suits_a_matrix(segments, axes, width):
        out[:] = _row_by_row(segments.centred(columns, axis=2).transpose(1, 2, 0), innovation, segments, True).T
        return
    interleaved, matrix = np.empty_like(out), _as_matrix(innovation, segments.length[0])
    for axis in range(axes):
        interleaved[..., axis] = columns[:, axis]
    each, white = interleaved.reshape(-1, len(matrix)), out.reshape(-1, len(matrix))
    for rows, reach in _band(innovation, len(matrix)):
        np.matmul(each[:, reach], matrix[rows, reach].T, out=white[:, rows])
    steady, fitted = _offsets(matrix, axes)
    white -= np.matmul(white @ fitted.T, steady.T, out=each)


def _suits_a_matrix(segments: Segments, axes: int, columns: int) -> bool:
    size = axes * segments.length[0]
    return bool(segments.are_alike and size <= _LARGEST_MATRIX and size < columns * len(segments.length))


def _band(innovation: Array, size: int) -> list[tuple[slice, slice]]:
    """The matrix is a narrow band: its rows in blocks, each with the columns that it reaches."""
    taps, axes = innovation.shape[:2]
    block, memory = axes * _ROWS_AT_ONCE, axes * (taps - 1)
    return [(slice(at, at + block), slice(max(at - memory, 0), at + block)) for at in range(0, size, block)]


def _offsets(matrix: Array, axes: int) -> tuple[Array, Array]:
    """What the `matrix` makes of an offset on each axis (size, axes), and the weights (axes, size) that fit those."""
    steady = matrix @ np.eye(axes).take(np.arange(len(matrix)) % axes, axis=0)
    return steady, np.linalg.inv(steady.T @ steady) @ steady.T


def _as_matrix(innovation: Array, rows: int) -> Array:
    """For one run of so many rows, with its axes interleaved."""
    taps, axes = len(innovation), innovation.shape[1]
    by_row = np.zeros((rows, axes, max(rows, taps), axes))
    by_row[:taps, :, :taps] = innovation[:rows]
    later = np.arange(taps, rows)[:, None]
    by_row[later, :, later + np.arange(1 - taps, 1)] = innovation[-1].swapaxes(0, 1)
    return by_row[:, :, :rows].reshape(rows * axes, -1)


def _row_by_row(data: Array, innovation: Array, segments: Segments, offsets: bool) -> Array:
    order, (axes, count, width) = len(innovation) - 1, data.shape
    padded = np.zeros((order + count, axes, width))
    padded[order:] = data.swapaxes(0, 1)
    history = as_strided(padded, (count, (order + 1) * axes, width), padded.strides, writeable=False)
    by_order = np.zeros_like(innovation)
    for known in range(order + 1):
        by_order[known, :, order - known :] = innovation[known, :, : known + 1]
    known_rows = np.minimum(segments.index_in_segment, order)
    white = by_order.reshape(order + 1, axes, -1).take(known_rows, axis=0) @ history
    if offsets:
        steady = by_order.sum(axis=2).take(known_rows, axis=0)
        shared, size = (np.add.reduceat(steady.swapaxes(1, 2) @ part, segments.start) for part in (white, steady))
        white -= steady @ np.repeat(np.linalg.solve(size, shared), segments.length, axis=0)
    return white.swapaxes(0, 1)

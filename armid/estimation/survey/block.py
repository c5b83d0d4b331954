"""One group's whitened columns and their cross-products, which every regression that the group is part of shares."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.moments import Moments, cluster_moments, cluster_products, cluster_squares

_LEAST_LEFT = 1e-6  # of an instrument's squared length; with less, products have too few digits to take the rest off


@dataclass(frozen=True, eq=False)
class Block:
    """Columns and their instruments are first the model's `count`, and then those of the coefficients in `extra`.

    data      (columns, rows, axes)
    residual  (axes, rows), at the present coefficients
    summed    (instruments, columns + 1): the products of all rows. The last column is the residual if no coefficient acted

    Where the model's columns nearly hold an extra one, these three are of what they leave of each:

    products  (clusters, instruments, columns + 1)
    squares   (instruments, instruments)
    by_model  (clusters, count, instruments): the model's instruments times all

    So are the `lengths` (clusters, extra), squared, of the extra instruments. `taken` (count, extra + 1) and
    `taken_from_instruments` (count, extra) say how much of each of the model's was taken off.
    """

    data: Array
    residual: Array
    extra: Array
    summed: Array
    products: Array
    squares: Array
    by_model: Array
    lengths: Array
    taken: Array
    taken_from_instruments: Array

    @property
    def count(self) -> int:
        return len(self.taken)

    def left_by(self, steps: Array) -> Array:
        """The residual (axes, rows) after a step in the coefficients of the leading columns."""
        moved = steps @ self.data[: len(steps)].reshape(len(steps), self.residual.size)
        return self.residual - moved.reshape(self.data.shape[1:]).T

    def model_products(self) -> Array:
        """Zᵀ [W e Z] of the model's own columns, (clusters, count, 2 count + 1), where e is nil."""
        own, nil = slice(self.count), np.zeros((len(self.products), self.count, 1))
        return np.concatenate([self.products[:, own, own], nil, self.by_model[..., own]], axis=2)

    def without_extra_rows(self) -> "Block":
        """They are most of `data`, and only the model's checks need them."""
        return replace(self, data=self.data[: self.count].copy())


def block_of(
    data: Array, instrument: Array, residual: Array, extra: Array, present: Array, solved: Array, bounds: Array
) -> Block:
    """`data` (columns + 1, rows, axes) has room for one more column than the `instrument`, which it fills.

    For each of the `extra` coefficients, `present` is its value in the `residual`, and `solved` whether it is ever solved
    for. Rows `bounds[c]` to `bounds[c + 1]` are cluster c.
    """
    count, bounds = len(instrument) - len(extra), bounds * data.shape[2]
    data[-1] = residual.T
    columns, instruments = (own.reshape(len(own), -1) for own in (data, instrument))
    if present.any():
        columns[-1] += present @ columns[count:-1]
    products, squares = cluster_products(instruments.T, columns.T, bounds), instruments @ instruments.T
    summed, slopes = products.sum(axis=0), _slopes(squares[:count])
    taken, taken_from_instruments = np.zeros((count, len(extra) + 1)), np.zeros(slopes.shape)
    if _shares_left(squares, slopes)[solved].min(initial=1) < _LEAST_LEFT:
        taken, taken_from_instruments = _slopes(columns[:count] @ columns.T), slopes
        columns, instruments = _rest(columns, taken), _rest(instruments, slopes)
        products, squares = cluster_products(instruments.T, columns.T, bounds), instruments @ instruments.T
    by_model = cluster_products(instruments[:count].T, instruments.T, bounds)
    lengths = cluster_squares(instruments[count:].T, bounds)
    return Block(
        data[:-1], residual, extra, summed, products, squares, by_model, lengths, taken, taken_from_instruments
    )


def white_variances(problem: Problem, blocks: Sequence[Block]) -> Array:
    """Those of the model's parameters, if the residuals are white with unit variance; huge where they are not separated."""
    layout, pairs = problem.layout, zip(problem.trial_sets, blocks, strict=True)
    parts = [cluster_moments(layout, trial_set.cell, block.model_products()) for trial_set, block in pairs]
    zw, zz, _ = Moments(parts).totals(layout.expand.shape[1])
    scale, ridge = 1 / (np.sqrt(np.diag(zz)) + 1e-100), 1e-12 * np.eye(len(zz))
    zw, zz = (own * np.outer(scale, scale) + ridge for own in (zw, zz))
    weights = layout.expand * scale @ np.linalg.inv(zw)
    return (weights @ zz * weights).sum(axis=1)


def _slopes(products: Array) -> Array:
    """Least squares' (leading, others), from the products of the leading columns with all."""
    count = len(products)
    own = products[:, :count]
    return np.linalg.solve(own + np.diag(1e-12 * own.diagonal() + 1e-300), products[:, count:])


def _shares_left(squares: Array, slopes: Array) -> Array:
    """Each further column's squared length without the leading ones, over that of the terms that cancel to leave it."""
    count, lengths = len(slopes), np.sqrt(squares.diagonal())
    left = squares.diagonal()[count:] - (squares[:count, count:] * slopes).sum(axis=0)
    return (left + 1e-300) / (np.square(lengths[count:] + lengths[:count] @ np.abs(slopes)) + 1e-300)


def _rest(columns: Array, slopes: Array) -> Array:
    rest = columns.copy()
    rest[len(slopes) :] -= slopes.T @ columns[: len(slopes)]
    return rest

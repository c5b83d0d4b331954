"""One trial set's whitened columns and their sums of products, from which every regression on them is solved."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.moments import cluster_products

_RIDGE = 1e-12  # of a column's sum of squares, so that columns that are 0 or alike do not stop a solve
_LEAST_SHARE_LEFT = (
    1e-6  # of an instrument's sum of squares, beyond the model's. With less, its products lose too many digits.
)


class ExtraCoefficients(NamedTuple):
    """The k coefficients that act in one trial set: each one's index in β, its present value, and whether it is ever fitted."""

    indices: Array
    present: Array
    is_solved_for: Array


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """The sums for τ = W θ + X β + e in one trial set. An *observation* is one axis at one row.

    The model has m columns W with the instruments Z. The k extra columns X, with the instruments V, are those of the
    coefficients that act in this trial set. The target y is what the residual would be if all coefficients were 0.

    An extra column can be almost a mixture of the model's, and sums of its products then have too few digits for what is left
    of it. In that case W is first taken off X and y by least squares, and Z off V. Otherwise these slopes are 0.

        [X⊥ y⊥] = [X y] − W `column_slopes`,      V⊥ = V − Z `instrument_slopes`

    Attributes:
        columns: [W X], (observations, m + k).
        residual: e at the present parameters and coefficients, (observations,).
        axes: The number of observations in a row.
        coefficients: (k,). The index in β of each extra column.
        column_slopes: (m, k + 1).
        instrument_slopes: (m, k).
        products: [Z V⊥]ᵀ [W X⊥ y⊥] in each cluster, (clusters, m + k, m + k + 1).
        instrument_products: [Z V⊥]ᵀ [Z V⊥] in each cluster, (clusters, m + k, m + k).
    """

    columns: Array
    residual: Array
    axes: int
    coefficients: Array
    column_slopes: Array
    instrument_slopes: Array
    products: Array
    instrument_products: Array

    @property
    def model_size(self) -> int:
        """m."""
        return len(self.column_slopes)

    @functools.cached_property
    def total_products(self) -> Array:
        """The `products` of all clusters together."""
        return self.products.sum(axis=0)

    @property
    def z_times_w(self) -> Array:
        """ZᵀW, (m, m)."""
        return self.total_products[: self.model_size, : self.model_size]

    @property
    def z_times_x(self) -> Array:
        """Zᵀ [X y], (m, k + 1), with what was taken off X and y put back."""
        return self.total_products[: self.model_size, self.model_size :] + self.z_times_w @ self.column_slopes

    @property
    def v_times_w(self) -> Array:
        """VᵀW, (k, m), with what was taken off V put back."""
        return self.total_products[self.model_size :, : self.model_size] + self.instrument_slopes.T @ self.z_times_w

    def residual_after(self, steps: Array) -> Array:
        """Return the residual (axes, rows) after these `steps` in θ, or in θ and β."""
        residual = self.residual - self.columns[:, : len(steps)] @ steps
        return residual.reshape(-1, self.axes).T

    def without_extra_columns(self) -> "CrossProducts":
        """Let go of X, which is most of the memory and which only the checks of the model need."""
        return replace(self, columns=self.columns[:, : self.model_size].copy())


def sum_cross_products(
    columns: Array, instruments: Array, residual: Array, extra: ExtraCoefficients, bounds: Array
) -> CrossProducts:
    """Form the sums of one trial set.

    Args:
        columns: [W X], (observations, m + k).
        instruments: [Z V], of the same shape.
        residual: e at the present values of the coefficients, (observations,).
        extra: The coefficients of X.
        bounds: Rows `bounds[c]` to `bounds[c + 1]` are cluster c.
    """
    model_size = columns.shape[1] - len(extra.indices)
    axes = len(residual) // bounds[-1]
    target = residual + columns[:, model_size:] @ extra.present
    instrument_products = cluster_products(instruments, instruments, axes * bounds)

    column_slopes = np.zeros((model_size, len(extra.indices) + 1))
    instrument_slopes = np.zeros((model_size, len(extra.indices)))
    shares_left = _shares_left(instrument_products.sum(axis=0), model_size)
    if shares_left[extra.is_solved_for].min(initial=1) < _LEAST_SHARE_LEFT:
        with_target, column_slopes = _without_leading(np.column_stack([columns, target]), model_size)
        instruments, instrument_slopes = _without_leading(instruments, model_size)
        instrument_products = cluster_products(instruments, instruments, axes * bounds)
        products = cluster_products(instruments, with_target, axes * bounds)
    else:
        products = np.dstack(
            [cluster_products(instruments, part, axes * bounds) for part in (columns, target[:, None])]
        )
    return CrossProducts(
        columns, residual, axes, extra.indices, column_slopes, instrument_slopes, products, instrument_products
    )


def _slopes_on_leading(products: Array) -> Array:
    """Return the least-squares slopes (leading, later) of later columns, from the leading columns' products with all."""
    count = len(products)
    squares = products[:, :count]
    return np.linalg.solve(squares + np.diag(_RIDGE * squares.diagonal() + 1e-300), products[:, count:])


def _shares_left(products: Array, count: int) -> Array:
    """Return each later column's sum of squares beyond the first `count`, over that of the parts that cancel to leave it."""
    slopes = _slopes_on_leading(products[:count])
    left = products.diagonal()[count:] - (products[:count, count:] * slopes).sum(axis=0)
    lengths = np.sqrt(products.diagonal())
    return (left + 1e-300) / (np.square(lengths[count:] + lengths[:count] @ np.abs(slopes)) + 1e-300)


def _without_leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """Regress the later columns on the first `count`. Return the matrix with residuals in their place, and the slopes."""
    leading, later = matrix[:, :count], matrix[:, count:]
    slopes = _slopes_on_leading(leading.T @ matrix)
    return np.hstack([leading, later - leading @ slopes]), slopes


def white_variances(problem: Problem, sums: Sequence[CrossProducts]) -> Array:
    """Return the variance of each of the model's parameters, if the residuals are white with unit variance.

    That is the diagonal of (ZᵀW)⁻¹ ZᵀZ (WᵀZ)⁻¹. It is huge where the data do not separate the parameters.
    """
    layout = problem.layout
    free = layout.expand.shape[1]
    z_times_w = np.zeros((free, free))
    z_times_z = np.zeros((free, free))
    for trial_set, set_sums in zip(problem.trial_sets, sums, strict=True):
        expand = problem.in_cell_of(trial_set, layout.expand)
        model = slice(set_sums.model_size)
        z_times_w += expand.T @ set_sums.z_times_w @ expand
        z_times_z += expand.T @ set_sums.instrument_products[:, model, model].sum(axis=0) @ expand
    to_unit_length = 1 / (np.sqrt(np.diag(z_times_z)) + 1e-100)
    scaling = np.outer(to_unit_length, to_unit_length)
    ridge = _RIDGE * np.eye(free)
    weights = layout.expand * to_unit_length @ np.linalg.inv(z_times_w * scaling + ridge)
    return (weights @ (z_times_z * scaling + ridge) * weights).sum(axis=1)

"""One trial set's whitened columns and their sums of products, from which every regression on them is solved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.moments import cluster_products

_RIDGE = 1e-12  # of a column's sum of squares, so that columns that are 0 or alike do not stop a solve


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """The sums for τ = W θ + X β + e in one trial set. An *observation* is one axis at one row.

    The model has m columns W with the instruments Z. The k extra columns X, with the instruments V, are those of the
    coefficients that act in this trial set. The target y is what the residual would be if all coefficients were 0.

    Some extra columns are almost a mixture of the model's: a wrong gain is exactly that. Sums of their products would have
    too few digits for what is left of them. So W is first taken off X and y by least squares, and Z off V:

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
        z_times_all: Zᵀ [W X y], (m, m + k + 1).
        v_times_w: Vᵀ W, (k, m).
    """

    columns: Array
    residual: Array
    axes: int
    coefficients: Array
    column_slopes: Array
    instrument_slopes: Array
    products: Array
    instrument_products: Array
    z_times_all: Array
    v_times_w: Array

    @property
    def model_size(self) -> int:
        """m."""
        return len(self.column_slopes)

    def residual_after(self, steps: Array) -> Array:
        """Return the residual (axes, rows) after these `steps` in θ, or in θ and β."""
        residual = self.residual - self.columns[:, : len(steps)] @ steps
        return residual.reshape(-1, self.axes).T

    def without_extra_columns(self) -> "CrossProducts":
        """Let go of X, which is most of the memory and which only the checks of the model need."""
        return replace(self, columns=self.columns[:, : self.model_size].copy())


def sum_cross_products(
    columns: Array, instruments: Array, residual: Array, coefficients: Array, present: Array, bounds: Array
) -> CrossProducts:
    """Form the sums of one trial set.

    Args:
        columns: [W X], (observations, m + k).
        instruments: [Z V], of the same shape.
        residual: e, (observations,).
        coefficients: (k,). The index in β of each extra column.
        present: (k,). The values of those coefficients at which the residual was taken.
        bounds: Rows `bounds[c]` to `bounds[c + 1]` are cluster c.
    """
    model_size = columns.shape[1] - len(coefficients)
    axes = len(residual) // bounds[-1]
    target = residual + columns[:, model_size:] @ present
    with_target = np.column_stack([columns, target])
    z_times_all = instruments[:, :model_size].T @ with_target
    v_times_w = instruments[:, model_size:].T @ columns[:, :model_size]

    reduced_columns, column_slopes = _without_leading(with_target, model_size)
    reduced_instruments, instrument_slopes = _without_leading(instruments, model_size)
    return CrossProducts(
        columns=columns,
        residual=residual,
        axes=axes,
        coefficients=coefficients,
        column_slopes=column_slopes,
        instrument_slopes=instrument_slopes,
        products=cluster_products(reduced_instruments, reduced_columns, axes * bounds),
        instrument_products=cluster_products(reduced_instruments, reduced_instruments, axes * bounds),
        z_times_all=z_times_all,
        v_times_w=v_times_w,
    )


def _without_leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """Regress the later columns on the first `count`. Return the matrix with residuals in their place, and the slopes."""
    products = matrix[:, :count].T @ matrix
    squares = products[:, :count]
    slopes = np.linalg.solve(squares + np.diag(_RIDGE * squares.diagonal() + 1e-300), products[:, count:])
    reduced = matrix.copy(order="K")
    reduced[:, count:] -= matrix[:, :count] @ slopes
    return reduced, slopes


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
        z_times_w += expand.T @ set_sums.z_times_all[:, model] @ expand
        z_times_z += expand.T @ set_sums.instrument_products[:, model, model].sum(axis=0) @ expand
    to_unit_length = 1 / (np.sqrt(np.diag(z_times_z)) + 1e-100)
    scaling = np.outer(to_unit_length, to_unit_length)
    ridge = _RIDGE * np.eye(free)
    weights = layout.expand * to_unit_length @ np.linalg.inv(z_times_w * scaling + ridge)
    return (weights @ (z_times_z * scaling + ridge) * weights).sum(axis=1)

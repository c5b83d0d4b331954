"""Cross-products per cluster, their solution, and the jackknife over clusters.

A cluster's products are kept only for its own cell's parameters, so their size grows with the number of cells, not its cube.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import InseparableError, listing
from armid.estimation.preparation.problem import Problem
from armid.model.parameters import ParameterLayout

_SINGULAR = 1e-11  # of the scaled cross-products' singular values: 3e-6 of the columns'
_MOST_CLUSTERS_IN_PAIRS = 150


@dataclass(frozen=True, eq=False)
class CellMoments:
    """Zᵀ W and Zᵀ Z (clusters, n, n) and Zᵀ τ (clusters, n), over the n `free` parameters that act in one cell."""

    free: Array
    zw: Array
    zz: Array
    zt: Array

    def scaled(self, scale: Array) -> "CellMoments":
        square = np.outer(scale[self.free], scale[self.free])
        return CellMoments(self.free, self.zw * square, self.zz * square, self.zt * scale[self.free])


@dataclass(frozen=True, eq=False)
class Moments:
    """`shrinkage` is that of the residuals' variance, by the subtraction of a mean trial and by shapes that were learnt."""

    parts: Sequence[CellMoments]
    shrinkage: float = 1.0

    def totals(self, count: int) -> tuple[Array, Array, Array]:
        """Zᵀ W, Zᵀ Z and Zᵀ τ over all clusters, for `count` free parameters."""
        zw, zz, zt = np.zeros((count, count)), np.zeros((count, count)), np.zeros(count)
        for part in self.parts:
            block = part.free[:, None], part.free
            zw[block] += part.zw.sum(axis=0)
            zz[block] += part.zz.sum(axis=0)
            zt[part.free] += part.zt.sum(axis=0)
        return zw, zz, zt


@dataclass(frozen=True, eq=False)
class ParameterEstimate:
    """Values, covariance and Student's degrees of freedom of all parameters, and the values without each cluster."""

    values: Array
    covariance: Array
    dof: Array
    leave_one_out: Array


def _are_even(bounds: Array) -> bool:
    return bounds.tolist() == list(range(0, bounds[-1] + 1, bounds[1]))


def cluster_products(left: Array, right: Array, bounds: Array) -> Array:
    """leftᵀ right over the rows between each two `bounds`: (clusters, left's columns, right's columns)."""
    clusters = len(bounds) - 1
    if _are_even(bounds):
        return left.reshape(clusters, bounds[1], -1).swapaxes(1, 2) @ right.reshape(clusters, bounds[1], -1)
    return np.array([left[start:stop].T @ right[start:stop] for start, stop in itertools.pairwise(bounds.tolist())])


def cluster_squares(values: Array, bounds: Array) -> Array:
    """The diagonals of `cluster_products` of `values` with themselves."""
    if _are_even(bounds):
        shape = len(bounds) - 1, bounds[1], values.shape[1]
        return np.einsum("urc,urc->uc", *[values.reshape(shape)] * 2)
    return np.add.reduceat(np.square(values), bounds[:-1])


def cluster_moments(layout: ParameterLayout, cell: str, products: Array) -> CellMoments:
    """From each cluster's Zᵀ [W τ Z] over one cell's columns: (clusters, columns, 2 columns + 1)."""
    expand, fixed = layout.expand[layout.columns[cell]], layout.fixed[layout.columns[cell]]
    count, free = len(fixed), np.flatnonzero(expand.any(axis=0))
    zw, zt, zz, expand = products[..., :count], products[..., count], products[..., count + 1 :], expand[:, free]
    if np.array_equal(expand, np.eye(count)):
        return CellMoments(free, zw, zz, zt - zw @ fixed)
    return CellMoments(free, expand.T @ zw @ expand, expand.T @ zz @ expand, (zt - zw @ fixed) @ expand)


def cross_products(problem: Problem, instruments: Sequence[Array], data: Sequence[Array]) -> Moments:
    """The moments of every group's `data` with its `instruments`, both (axes, rows, columns + 1)."""
    parts = []
    for trial_set, instrument, equations in zip(problem.trial_sets, instruments, data, strict=True):
        count, inertia = equations.shape[2] - 1, problem.model.inertia
        if trial_set.equations.swings_freely and inertia and problem.layout.free_of(inertia.name)[0]:
            # As if the noisy acceleration were the target, and the result scaled afterwards. Otherwise the best fit of
            # a known weight would be a spring that cancels it, and no inertia at all.
            instrument = instrument[..., [count, *range(1, count)]] if instrument.shape[2] > count else instrument
        both = np.concatenate([equations.swapaxes(0, 1), instrument[..., :count].swapaxes(0, 1)], axis=2)
        both = both.reshape(-1, 2 * count + 1)
        products = cluster_products(both[:, count + 1 :], both, trial_set.bounds * len(equations))
        parts.append(cluster_moments(problem.layout, trial_set.cell, products))
    subtracted = [len(trial_set.trials) for trial_set in problem.trial_sets if trial_set.equations.mean_subtracted]
    shrinkage = 1 - float(np.mean(np.reciprocal(subtracted, dtype=float))) if subtracted else 1.0
    learnt = [own.inflation for trial_set in problem.trial_sets if (own := trial_set.equations.smoother.weighting)]
    return Moments(parts, shrinkage / max(learnt, default=1.0))


def _scaled(moments: Moments, layout: ParameterLayout) -> tuple[Array, Array, Array, Array]:
    """The totals with every column at unit length, and the factors that make it so, if they separate the parameters."""
    zw, zz, zt = moments.totals(layout.expand.shape[1])
    size = np.sqrt(np.diag(zz))
    scale = 1 / np.where(size > 1e-9 * size.max() * (layout.expand.T * layout.magnitudes).max(axis=1), size, np.inf)
    square = np.outer(scale, scale)
    strengths = np.linalg.svd(zw * square, compute_uv=False)
    if (unseen := strengths <= _SINGULAR * strengths[0]).any():
        involved = np.linalg.norm(np.linalg.svd(zw * square)[2][unseen], axis=0) > 0.05
        names = [name for name, hit in zip(layout.free_names, involved, strict=True) if hit]
        raise InseparableError(
            f"the data cannot separate {listing(names, 12)}: their columns are zero, or mixtures of each other. "
            "Perturb in enough directions that every joint or axis moves, add a posture, or take some out with "
            "[model] terms or fixed."
        )
    return zw * square, zz * square, zt * scale, scale


def solve(moments: Moments, layout: ParameterLayout) -> Array:
    """All parameters, from Σ Zᵀ (τ − W θ) = 0."""
    zw, _, zt, scale = _scaled(moments, layout)
    return layout.values(scale * np.linalg.solve(zw, zt))


class _WithoutEach:
    """The inverse of Zᵀ W without cluster u of one cell: that of the whole, plus `down` @ `change`[u] @ `across`.

    Its block for the cell's parameters is `inverse`[u], by their Schur complement.
    """

    def __init__(self, part: CellMoments, total: Array, inverse: Array) -> None:
        block = inverse[part.free[:, None], part.free]
        complement = total if len(block) == len(total) else np.linalg.inv(block)
        self.part, self.inverse = part, np.linalg.inv(complement - part.zw)
        self.down, self.across = inverse[:, part.free] @ complement, complement @ inverse[part.free]
        self.down[part.free] = self.across[:, part.free] = np.eye(len(block))
        self.change, self.weighted = self.inverse - block, self.inverse @ part.zz

    def shifts(self, free: Array) -> Array:
        """(clusters, free): how far the solution moves without each."""
        scores = self.part.zt - self.part.zw @ free[self.part.free]
        return -(self.inverse @ scores[..., None])[..., 0] @ self.down.T

    def variances(self, zz: Array, by_ridge: Array) -> Array:
        """(clusters, free): those of the shifts for white residuals, less that of the ridge's own change, `by_ridge`."""
        rest, change, weighted = (self.down @ own for own in (self.inverse, self.change, self.weighted))
        spread = zz @ self.across.T
        own = weighted * (rest - 2 * (change + by_ridge[:, self.part.free]))
        return (own + change * (change @ (self.across @ spread) + 2 * by_ridge @ spread)).sum(axis=2)

    def pair_factors(self, zz: Array, by_ridge: Array) -> tuple[Array, Array]:
        """A and B (clusters, free, free): a parameter's shifts without u and without v have covariance A_u·B_v + A_v·B_u."""
        change = self.down @ self.change @ self.across + by_ridge
        half = change @ zz / 2
        half[..., self.part.free] -= self.down @ self.weighted
        return half, change


def jackknife(moments: Moments, layout: ParameterLayout) -> ParameterEstimate:
    """The solution, with its covariance from the solutions that leave out one cluster each."""
    zw, zz, zt, scale = _scaled(moments, layout)
    # The ridge leaves a huge interval, not a failure, where one cluster alone carries a parameter.
    ridged = zw + _SINGULAR * np.eye(len(zw))
    inverse, whole = np.linalg.inv(zw), np.linalg.inv(ridged)
    free, cells = inverse @ zt, [_WithoutEach(part.scaled(scale), ridged, whole) for part in moments.parts]
    shifts = np.concatenate([cell.shifts(free) for cell in cells])
    inflation, dof = _small_sample_factors(inverse, cells, zz, whole - inverse)
    spread = (shifts * scale / np.sqrt(inflation * moments.shrinkage)) @ layout.expand.T
    own_dof = np.where(layout.expand.any(axis=1), layout.expand @ dof, dof.max())
    return ParameterEstimate(
        layout.values(scale * free), spread.T @ spread, own_dof, layout.values(scale * (free + shifts))
    )


def _small_sample_factors(
    inverse: Array, cells: Sequence[_WithoutEach], zz: Array, by_ridge: Array
) -> tuple[Array, Array]:
    """Per parameter, E[Σ shift²] over the true variance, and the Satterthwaite degrees of freedom of Σ shift².

    Both are exact if the residuals are white. With n equal clusters they are n / (n − 1) and n − 1, the usual
    jackknife; with few or unequal ones, such as eight directions that each inform half the parameters, they differ.
    Cluster u's shift is (a_u − a)·Σ_v s_v − a_u·s_u, where a is a row of the inverse and the scores s_v have covariance Z_vᵀZ_v.
    """
    variances = np.concatenate([cell.variances(zz, by_ridge) for cell in cells]).T
    variances += (by_ridge @ zz * by_ridge).sum(axis=1, keepdims=True)
    if (clusters := variances.shape[1]) <= _MOST_CLUSTERS_IN_PAIRS:
        half, change = map(np.concatenate, zip(*(cell.pair_factors(zz, by_ridge) for cell in cells), strict=True))
        pairs = half.swapaxes(0, 1) @ change.transpose(1, 2, 0)
        pairs = pairs + pairs.swapaxes(1, 2)
        pairs[:, np.arange(clusters), np.arange(clusters)] = variances
        squares = np.einsum("puv,puv->p", pairs, pairs)
    else:
        squares = np.square(variances).sum(axis=1)
    expected = variances.sum(axis=1)
    inflation = expected / (inverse @ zz * inverse).sum(axis=1)
    return np.clip(inflation, 1, 2), np.clip(expected**2 / squares, 1, clusters - 1)

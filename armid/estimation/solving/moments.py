"""The moment equations Zᵀ (τ − W θ) = 0: their cross-products by cluster, their solution, and its jackknife.

W is the regressor, τ the load, and Z the instrument, which for least squares is W itself. A cluster is a trial, or a
block of a long one, and clusters are taken to be independent. Since the cross-products are sums over clusters, leaving
one out is a subtraction. A cluster's products are kept only for its own cell's parameters, so that their size grows with
the number of cells, and not with its cube.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import InseparableError, listing
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.blocks import BlockInverse
from armid.model.parameters import ParameterLayout

# A singular value of the scaled Zᵀ W counts as zero below this share of the largest. That is 3e-6 for the columns.
_SINGULAR = 1e-11
# A column counts as zero if it is shorter than this share of the longest.
_NEGLIGIBLE_COLUMN = 1e-9
# A parameter is named as inseparable if its unit vector has this much of its length in the null space.
_INVOLVED = 0.05
# With more clusters than this, the degrees of freedom ignore the covariance between clusters' shifts, whose cost grows
# with the square of their number.
_MOST_CLUSTERS_IN_PAIRS = 150
# The factor that corrects the jackknife's variance is kept in the range that n / (n − 1) has for equal clusters.
_INFLATION_RANGE = (1, 2)


@dataclass(frozen=True, eq=False)
class CellMoments:
    """The cross-products of each cluster of one cell, over the n free parameters that act in that cell.

    Attributes:
        free: (n,) the indices of those among all free parameters.
        zw: (clusters, n, n) Zᵀ W.
        zz: (clusters, n, n) Zᵀ Z.
        zt: (clusters, n) Zᵀ τ, where τ is less the load of the fixed parameters.
    """

    free: Array
    zw: Array
    zz: Array
    zt: Array

    def scaled(self, scale: Array) -> "CellMoments":
        """Return the moments for columns of Z and W that are multiplied by `scale` (all free parameters,)."""
        cell_scale = scale[self.free]
        square = np.outer(cell_scale, cell_scale)
        return CellMoments(self.free, self.zw * square, self.zz * square, self.zt * cell_scale)


class TotalMoments(NamedTuple):
    """Zᵀ W (free, free), Zᵀ Z (free, free) and Zᵀ τ (free,), summed over all clusters."""

    zw: Array
    zz: Array
    zt: Array


@dataclass(frozen=True, eq=False)
class Moments:
    """The cross-products of a whole problem.

    Attributes:
        parts: Those of each trial set.
        shrinkage: The factor by which the residuals' variance is too small, because a mean trial was subtracted or
            shapes were learnt from the same trials.
    """

    parts: Sequence[CellMoments]
    shrinkage: float = 1.0

    def totals(self, count: int) -> TotalMoments:
        """Sum the cross-products over all clusters, for `count` free parameters."""
        zw = np.zeros((count, count))
        zz = np.zeros((count, count))
        zt = np.zeros(count)
        for part in self.parts:
            block = (part.free[:, None], part.free)
            zw[block] += part.zw.sum(axis=0)
            zz[block] += part.zz.sum(axis=0)
            zt[part.free] += part.zt.sum(axis=0)
        return TotalMoments(zw, zz, zt)


@dataclass(frozen=True, eq=False)
class ParameterEstimate:
    """An estimate of all parameters, the fixed and the tied ones too, each in its own unit.

    Attributes:
        values: (parameters,).
        covariance: (parameters, parameters).
        dof: (parameters,) the degrees of freedom for Student's t.
        leave_one_out: (clusters, parameters) the values without each cluster.
    """

    values: Array
    covariance: Array
    dof: Array
    leave_one_out: Array


def cross_products(problem: Problem, instruments: Sequence[Array], data: Sequence[Array]) -> Moments:
    """Form the moments of a problem.

    Args:
        problem: It gives the clusters, and the parameters' layout.
        instruments: For each trial set, Z (axes, rows, columns). It may have the load's fitted values as a last column.
        data: For each trial set, W and then τ: (axes, rows, columns + 1).
    """
    parts = []
    for trial_set, instrument, set_data in zip(problem.trial_sets, instruments, data, strict=True):
        axes = len(set_data)
        column_count = set_data.shape[2] - 1
        if instrument.shape[2] > column_count and _fits_inertia_of_free_swing(problem, trial_set):
            # The load instruments the first column, as if the noisy acceleration were the target and the result were
            # scaled afterwards. Otherwise the best fit of a known weight would be a spring that cancels it, and no inertia.
            instrument = instrument[..., [column_count, *range(1, column_count)]]
        by_row = np.concatenate([set_data.swapaxes(0, 1), instrument[..., :column_count].swapaxes(0, 1)], axis=2)
        w_tau_z = by_row.reshape(-1, 2 * column_count + 1)  # (rows × axes, 2 columns + 1)
        z = w_tau_z[:, column_count + 1 :]
        products = cluster_products(z, w_tau_z, trial_set.bounds * axes)
        parts.append(cluster_moments(problem.layout, trial_set.cell, products))
    return Moments(parts, _residual_shrinkage(problem.trial_sets))


def _fits_inertia_of_free_swing(problem: Problem, trial_set: TrialSet) -> bool:
    """Say whether the limb swings freely, and the first column is that of an inertia which is not fixed."""
    inertia = problem.model.inertia
    return bool(trial_set.equations.swings_freely and inertia and problem.layout.free_of(inertia.name)[0])


def _residual_shrinkage(trial_sets: Sequence[TrialSet]) -> float:
    """Return the factor by which the residuals' variance is too small. Subtracting the mean of n trials gives 1 − 1/n."""
    lost_shares = []
    inflations = []
    for trial_set in trial_sets:
        smoother = trial_set.equations.smoother
        if smoother.mean_subtracted:
            lost_shares.append(1 / len(trial_set.trials))
        if smoother.weighting:
            inflations.append(smoother.weighting.inflation)
    shrinkage = 1 - float(np.mean(lost_shares)) if lost_shares else 1.0
    return shrinkage / max(inflations, default=1.0)


def cluster_products(left: Array, right: Array, bounds: Array) -> Array:
    """Return leftᵀ right for each cluster: (clusters, left's columns, right's columns).

    Both are (rows, columns). Cluster c has the rows from `bounds[c]` up to `bounds[c + 1]`.
    """
    if _are_equally_long(bounds):
        shape = (len(bounds) - 1, bounds[1], -1)
        return left.reshape(shape).swapaxes(1, 2) @ right.reshape(shape)
    return np.array([left[start:stop].T @ right[start:stop] for start, stop in itertools.pairwise(bounds.tolist())])


def _are_equally_long(bounds: Array) -> bool:
    return bounds.tolist() == list(range(0, bounds[-1] + 1, bounds[1]))


def cluster_moments(layout: ParameterLayout, cell: str, products: Array) -> CellMoments:
    """Turn the products over one cell's columns into moments over its free parameters.

    The columns' coefficients are E θ + θ₀, for the free parameters θ and the fixed values θ₀. So the moments are
    Eᵀ Zᵀ W E, Eᵀ Zᵀ Z E and Eᵀ Zᵀ (τ − W θ₀).

    Args:
        layout: It gives E and θ₀.
        cell: The cell's name.
        products: (clusters, columns, 2 columns + 1) each cluster's Zᵀ [W τ Z].
    """
    columns = layout.columns[cell]
    count = len(columns)
    free = np.flatnonzero(layout.expand[columns].any(axis=0))
    expand = layout.expand[columns][:, free]
    zw = products[..., :count]
    zt = products[..., count] - zw @ layout.fixed[columns]
    zz = products[..., count + 1 :]
    if np.array_equal(expand, np.eye(count)):
        return CellMoments(free, zw, zz, zt)
    return CellMoments(free, expand.T @ zw @ expand, expand.T @ zz @ expand, zt @ expand)


def solve(moments: Moments, layout: ParameterLayout) -> Array:
    """Return all parameters, with the free ones at θ = (Zᵀ W)⁻¹ Zᵀ τ.

    Raises:
        InseparableError: If the data do not determine them.
    """
    sums, scale = _scaled_sums(moments, layout)
    return layout.values(scale * (_invert_if_separable(sums, layout) @ _total_zt(sums, len(scale))))


def _group_by_cell(parts: Sequence[CellMoments]) -> list[list[int]]:
    """Return the indices of the parts that belong to each cell."""
    by_cell: dict[bytes, list[int]] = {}
    for index, part in enumerate(parts):
        by_cell.setdefault(part.free.tobytes(), []).append(index)
    return list(by_cell.values())


def _scaled_sums(moments: Moments, layout: ParameterLayout) -> tuple[list[CellMoments], Array]:
    """Sum each cell's clusters into one, with each whole column of Z at unit length.

    Returns:
        Those sums, and the factors (free,) that scale Z and W to that.
    """
    sums = []
    squared_lengths = np.zeros(layout.expand.shape[1])
    for indices in _group_by_cell(moments.parts):
        parts = [moments.parts[index] for index in indices]
        zw = np.sum([part.zw.sum(axis=0) for part in parts], axis=0)
        zz = np.sum([part.zz.sum(axis=0) for part in parts], axis=0)
        zt = np.sum([part.zt.sum(axis=0) for part in parts], axis=0)
        sums.append(CellMoments(parts[0].free, zw[None], zz[None], zt[None]))
        squared_lengths[parts[0].free] += np.diag(zz)

    lengths = np.sqrt(squared_lengths)
    # A covariate in a tiny unit has a short column. Tied parameters have the same magnitude.
    weights = np.abs(layout.expand)
    magnitudes = np.broadcast_to(layout.magnitudes, len(layout.fixed)) @ weights / weights.sum(axis=0)
    is_present = lengths > _NEGLIGIBLE_COLUMN * lengths.max() * magnitudes
    scale = 1 / np.where(is_present, lengths, np.inf)
    return [cell.scaled(scale) for cell in sums], scale


def _total_zt(sums: Sequence[CellMoments], count: int) -> Array:
    zt = np.zeros(count)
    for cell in sums:
        zt[cell.free] += cell.zt[0]
    return zt


def _invert(sums: Sequence[CellMoments], count: int, ridge: float = 0.0) -> BlockInverse:
    """Invert Zᵀ W + ridge × I. The cells divide the ridge of a shared parameter among them."""
    free_of_cells = [cell.free for cell in sums]
    ridges = ridge / np.bincount(np.concatenate(free_of_cells))
    return BlockInverse(free_of_cells, [cell.zw[0] + np.diag(ridges[cell.free]) for cell in sums], count)


def _invert_if_separable(sums: Sequence[CellMoments], layout: ParameterLayout) -> BlockInverse:
    """Invert a scaled Zᵀ W. Its singular values are slow to find, so they are checked only if the inverse is large."""
    count = layout.expand.shape[1]
    with contextlib.suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        inverse = _invert(sums, count)
        bound_on_condition = inverse.norm_bound * sum(np.linalg.norm(cell.zw) for cell in sums)
        if bound_on_condition * _SINGULAR < 1:
            return inverse
    _check_separable(Moments(sums).totals(count).zw, layout)
    return _invert(sums, count)


def _check_separable(zw: Array, layout: ParameterLayout) -> None:
    """Refuse a scaled Zᵀ W that is singular, and name the parameters in its null space."""
    singular_values = np.linalg.svd(zw, compute_uv=False)
    is_zero = singular_values <= _SINGULAR * singular_values[0]
    if not is_zero.any():
        return
    _, _, right_vectors = np.linalg.svd(zw)
    is_involved = np.linalg.norm(right_vectors[is_zero], axis=0) > _INVOLVED
    names = itertools.compress(layout.free_names, is_involved)
    raise InseparableError(
        f"the data cannot separate {listing(names, 12)}: their columns are zero, or mixtures of each other. "
        "Perturb in enough directions that every joint or axis moves, add a posture, or take some out with "
        "[model] terms or fixed."
    )


def jackknife(moments: Moments, layout: ParameterLayout) -> ParameterEstimate:
    """Solve the moment equations, and estimate the covariance from the solutions that leave out one cluster each.

    If the solution shifts by d_u without cluster u, the covariance is Σ_u d_u d_uᵀ. Each parameter's shifts are first
    scaled to make its variance unbiased for white residuals.

    Raises:
        InseparableError: If the data do not determine the parameters.
    """
    sums, scale = _scaled_sums(moments, layout)
    identity = np.eye(len(scale))
    inverse = _invert_if_separable(sums, layout)
    totals = Moments(sums).totals(len(scale))
    solution = inverse @ totals.zt
    white_covariance = inverse @ (inverse @ totals.zz).T  # Σ = A⁻¹ Q A⁻ᵀ

    # The ridge leaves a huge interval, not a failure, where one cluster alone carries a parameter.
    ridged = _invert(sums, len(scale), ridge=_SINGULAR)
    ridged_inverse = ridged @ identity
    shifts = np.empty((sum(len(part.zt) for part in moments.parts), len(scale)))
    downdates = []
    for clusters, cell in _join_by_cell(moments.parts):
        if len(sums) == 1:
            schur = totals.zw + _SINGULAR * identity
        else:
            schur = np.linalg.inv(ridged_inverse[np.ix_(cell.free, cell.free)])
        downdate = _Downdate(cell.scaled(scale), schur, ridged)
        shifts[clusters] = downdate.shifts(solution)
        downdates.append(downdate)

    inflation, free_dof = _small_sample_factors(downdates, inverse @ identity, white_covariance)
    deviations = (shifts * scale / np.sqrt(inflation * moments.shrinkage)) @ layout.expand.T  # (clusters, parameters)
    weights = np.square(layout.expand)
    mean_dof = weights @ free_dof / np.maximum(weights.sum(axis=1), 1e-300)
    return ParameterEstimate(
        values=layout.values(scale * solution),
        covariance=deviations.T @ deviations,
        dof=np.where(layout.is_free, mean_dof, free_dof.max()),
        leave_one_out=layout.values(scale * (solution + shifts)),
    )


def _join_by_cell(parts: Sequence[CellMoments]) -> Iterator[tuple[Array, CellMoments]]:
    """Yield each cell's clusters, counted through all the parts, and the moments of those clusters."""
    bounds = np.cumsum([0, *(len(part.zt) for part in parts)])
    for indices in _group_by_cell(parts):
        clusters = np.concatenate([np.arange(bounds[index], bounds[index + 1]) for index in indices])
        zw = np.concatenate([parts[index].zw for index in indices])
        zz = np.concatenate([parts[index].zz for index in indices])
        zt = np.concatenate([parts[index].zt for index in indices])
        yield clusters, CellMoments(parts[indices[0]].free, zw, zz, zt)


class _Downdate:
    """What leaving out each cluster u of one cell does to the solution, without inverting the whole of A = Zᵀ W again.

    The cluster's product A_u touches only the cell's n parameters. Let S be the Schur complement of A for those, δ the
    solution's error in them, and s_u = Z_uᵀ e_u the cluster's score for the true residuals e. They then shift by

        d_u = G_u A_u δ − G_u s_u,   where   G_u = (S − A_u)⁻¹.

    The other cells' own parameters move only because the shared ones do, by a matrix F (free, shared) times their shift.

    For white residuals of unit variance, s_u has the covariance Q_u = Z_uᵀ Z_u. The whole error has the covariance
    Σ = A⁻¹ Q A⁻ᵀ, where Q is the sum of all Q_u, and its covariance with s_u is A⁻¹ Q_u.
    """

    def __init__(self, cell: CellMoments, schur: Array, inverse: BlockInverse) -> None:
        """Take the cell's moments, and S and A⁻¹, both with the ridge."""
        self.cell = cell
        self.shared = np.searchsorted(cell.free, inverse.shared)  # their places among the cell's parameters
        self.follows_shared = inverse.follows_shared  # F
        self.gain = np.linalg.inv(schur - cell.zw)  # G_u (clusters, n, n)
        self.gain_zw = self.gain @ cell.zw - _SINGULAR * self.gain  # G_u A_u, where the ridge counts against A_u
        self.gain_zz = self.gain @ cell.zz  # G_u Q_u

    def shifts(self, solution: Array) -> Array:
        """Return the shifts (clusters, free). s_u − A_u δ is the cluster's score at the `solution`."""
        scores = self.cell.zt - self.cell.zw @ solution[self.cell.free]
        in_cell = -(self.gain @ scores[..., None])[..., 0]
        shifts = in_cell[:, self.shared] @ self.follows_shared.T
        shifts[:, self.cell.free] = in_cell
        return shifts

    def half_covariance(self, inverse: Array, white_covariance: Array) -> Array:
        """Return H_u = G_u (A_u Σ / 2 − Q_u A⁻ᵀ), (clusters, n, n), given the whole of A⁻¹ and Σ.

        The shifts d_u and d_v have the covariance G_u A_u H_vᵀ + H_u (G_v A_v)ᵀ, plus G_u Q_u G_uᵀ if u is v.
        """
        block = np.ix_(self.cell.free, self.cell.free)
        return self.gain_zw @ white_covariance[block] / 2 - self.gain_zz @ inverse[block].T

    def shift_variances(self, half: Array) -> Array:
        """Return the variances (clusters, free) of the shifts, given H_u."""
        shared = self.shared
        one_way = self.gain_zw[:, shared] @ half[:, shared].swapaxes(1, 2)
        of_shared = 2 * one_way + self.gain_zz[:, shared] @ self.gain[:, shared].swapaxes(1, 2)
        variances = (self.follows_shared @ of_shared * self.follows_shared).sum(axis=2)
        variances[:, self.cell.free] = (2 * self.gain_zw * half + self.gain_zz * self.gain).sum(axis=2)
        return variances

    def covariances_in_cell(self, half: Array) -> Array:
        """Return each parameter's covariance (n, clusters, clusters) between the shifts without two different clusters."""
        one_way = self.gain_zw.swapaxes(0, 1) @ half.transpose(1, 2, 0)
        return one_way + one_way.swapaxes(1, 2)


def _small_sample_factors(
    downdates: Sequence[_Downdate], inverse: Array, white_covariance: Array
) -> tuple[Array, Array]:
    """Return the inflation of each parameter's jackknife variance Σ_u d_u², and its degrees of freedom: (free,) each.

    Let V (clusters, clusters) be the covariance of one parameter's shifts. The inflation is tr V over the true variance,
    which is on the diagonal of Σ. Satterthwaite's degrees of freedom are (tr V)² / tr(V²).

    Both are exact if the residuals are white. With n equal clusters they are n / (n − 1) and n − 1, as in the usual
    jackknife. They differ with few or unequal ones, such as eight directions that each inform half the parameters.
    """
    halves = [downdate.half_covariance(inverse, white_covariance) for downdate in downdates]
    variances = np.concatenate(list(map(_Downdate.shift_variances, downdates, halves)))  # (clusters, free)
    cluster_count = len(variances)
    trace = variances.sum(axis=0)
    trace_of_square = np.square(variances).sum(axis=0)
    if cluster_count <= _MOST_CLUSTERS_IN_PAIRS:
        trace_of_square += _squared_covariances(downdates, halves, inverse, white_covariance)
    inflation = np.clip(trace / np.diag(white_covariance), *_INFLATION_RANGE)
    dof = np.clip(trace**2 / trace_of_square, 1, cluster_count - 1)
    return inflation, dof


def _squared_covariances(
    downdates: Sequence[_Downdate], halves: Sequence[Array], inverse: Array, white_covariance: Array
) -> Array:
    """Return, for each free parameter, the sum of the squares of V's entries off its diagonal.

    For a parameter of one cell, V has a block for two clusters inside that cell, one for two outside it, and two for a
    cluster of each. A cluster outside acts through the shared parameters.
    """
    if len(downdates) == 1:
        return _sum_squares_off_diagonal(downdates[0].covariances_in_cell(halves[0]))

    sums = np.zeros(len(inverse))
    with_shared = _covariances_with_shared(downdates, inverse, white_covariance)
    among_shared = np.concatenate(
        [each[:, downdate.shared] for downdate, each in zip(downdates, with_shared, strict=True)]
    )
    cell_of_cluster = np.repeat(np.arange(len(downdates)), [len(downdate.gain) for downdate in downdates])
    for index, downdate in enumerate(downdates):
        outside = cell_of_cluster != index
        follows = downdate.follows_shared[downdate.cell.free]
        across = np.einsum("upvj,pj->puv", with_shared[index][:, :, outside], follows)
        both_outside = np.tensordot(
            follows[:, :, None] * follows[:, None], among_shared[outside][:, :, outside], ([1, 2], [1, 3])
        )
        in_cell = _sum_squares_off_diagonal(downdate.covariances_in_cell(halves[index]))
        sums[downdate.cell.free] = (
            in_cell + 2 * np.square(across).sum(axis=(1, 2)) + _sum_squares_off_diagonal(both_outside)
        )
    return sums


def _sum_squares_off_diagonal(matrices: Array) -> Array:
    return np.square(matrices * (1 - np.eye(matrices.shape[1]))).sum(axis=(1, 2))


def _covariances_with_shared(downdates: Sequence[_Downdate], inverse: Array, white_covariance: Array) -> list[Array]:
    """Return, for each cell, the covariance of its shifts d_u with the shared parameters' shifts without any other cluster v.

    Each is (the cell's clusters, n, all clusters, shared), with the clusters in the order of the `downdates`.
    """
    with_error = []  # the covariance of the shared parameters' shifts with the whole error
    by_score = []  # what those shifts gain from each unit of another cluster's score
    for downdate in downdates:
        free = downdate.cell.free
        gain_zw = downdate.gain_zw[:, downdate.shared]
        with_error.append(gain_zw @ white_covariance[free] - downdate.gain_zz[:, downdate.shared] @ inverse[:, free].T)
        by_score.append(gain_zw @ inverse[free])
    all_with_error = np.concatenate(with_error)  # (all clusters, shared, free)
    all_by_score = np.concatenate(by_score)

    covariances = []
    for downdate in downdates:
        free = downdate.cell.free
        through_error = np.tensordot(downdate.gain_zw, all_with_error[..., free], (2, 2))
        through_score = np.tensordot(downdate.gain_zz, all_by_score[..., free], (2, 2))
        covariances.append(through_error - through_score)
    return covariances

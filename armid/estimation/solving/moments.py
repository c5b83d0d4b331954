"""The moment equations Zᵀ (τ − W θ) = 0: their cross-products by cluster, their solution, and its jackknife.

W is the regressor, τ the load, and Z the instrument, which for least squares is W itself. A cluster is a trial, or a
block of a long one, and clusters are taken to be independent. Since the cross-products are sums over clusters, leaving
one out is a subtraction. A cluster's products are kept only for its own cell's parameters, so that their size grows with
the number of cells, and not with its cube.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import InseparableError, listing
from armid.estimation.preparation.problem import Problem, TrialSet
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
    totals, scale = _scaled_totals(moments, layout)
    return layout.values(scale * np.linalg.solve(totals.zw, totals.zt))


def _scaled_totals(moments: Moments, layout: ParameterLayout) -> tuple[TotalMoments, Array]:
    """Return the totals with each column of Z at unit length, and the factors (free,) that scale Z and W to that."""
    totals = moments.totals(layout.expand.shape[1])
    lengths = np.sqrt(np.diag(totals.zz))
    magnitudes = (layout.expand.T * layout.magnitudes).max(axis=1)  # a covariate in a tiny unit has a short column
    is_present = lengths > _NEGLIGIBLE_COLUMN * lengths.max() * magnitudes
    scale = 1 / np.where(is_present, lengths, np.inf)
    square = np.outer(scale, scale)
    scaled = TotalMoments(totals.zw * square, totals.zz * square, totals.zt * scale)
    _check_separable(scaled.zw, layout)
    return scaled, scale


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
    totals, scale = _scaled_totals(moments, layout)
    inverse = np.linalg.inv(totals.zw)
    solution = inverse @ totals.zt

    # The ridge leaves a huge interval, not a failure, where one cluster alone carries a parameter.
    ridged = totals.zw + _SINGULAR * np.eye(len(inverse))
    ridged_inverse = np.linalg.inv(ridged)
    downdates = [_Downdate(part.scaled(scale), ridged, ridged_inverse) for part in moments.parts]
    shifts = np.concatenate([downdate.shifts(solution) for downdate in downdates])  # (clusters, free)

    inflation, free_dof = _small_sample_factors(downdates, totals.zz, inverse, ridged_inverse - inverse)
    deviations = (shifts * scale / np.sqrt(inflation * moments.shrinkage)) @ layout.expand.T  # (clusters, parameters)
    is_fixed = ~layout.expand.any(axis=1)
    return ParameterEstimate(
        values=layout.values(scale * solution),
        covariance=deviations.T @ deviations,
        dof=np.where(is_fixed, free_dof.max(), layout.expand @ free_dof),
        leave_one_out=layout.values(scale * (solution + shifts)),
    )


class _Downdate:
    """What leaving out each cluster u of one cell does to the solution, without inverting the whole of A = Zᵀ W again.

    The cluster's product A_u touches only the cell's n parameters, which the matrix P (free, n) picks out. With the
    Schur complement S = (Pᵀ A⁻¹ P)⁻¹,

        (A − P A_u Pᵀ)⁻¹ = A⁻¹ + L C_u R,   where   L = A⁻¹ P S,   C_u = (S − A_u)⁻¹ − S⁻¹,   R = S Pᵀ A⁻¹.

    In terms of the clusters' scores s_v = Z_vᵀ e_v, for the true residuals e, the solution then shifts by

        d_u = D_u Σ_v s_v − G_u s_u,   where   D_u = L C_u R + ρ,   G_u = L (S − A_u)⁻¹,

    and ρ is the change that the ridge makes to A⁻¹. For white residuals of unit variance, s_v has the covariance
    Q_v = Z_vᵀ Z_v, and their sum has Q = Zᵀ Z.
    """

    def __init__(self, cell: CellMoments, total: Array, inverse: Array) -> None:
        """Take the cell's moments, and A and A⁻¹ (free, free), both with the ridge."""
        self.cell = cell
        inverse_block = inverse[cell.free[:, None], cell.free]
        has_all_parameters = len(cell.free) == len(total)
        schur = total if has_all_parameters else np.linalg.inv(inverse_block)

        self.left = inverse[:, cell.free] @ schur  # L (free, n)
        self.right = schur @ inverse[cell.free]  # R (n, free)
        # These blocks are the identity, and rounding must not make them anything else.
        self.left[cell.free] = np.eye(len(cell.free))
        self.right[:, cell.free] = np.eye(len(cell.free))

        inverse_without = np.linalg.inv(schur - cell.zw)
        self.gain = self.left @ inverse_without  # G_u (clusters, free, n)
        self.gain_times_zz = self.gain @ cell.zz  # G_u Q_u
        self.left_change = self.left @ (inverse_without - inverse_block)  # L C_u (clusters, free, n)

    def shifts(self, solution: Array) -> Array:
        """Return d_u (clusters, free). At the `solution` the scores sum to zero, which leaves d_u = −G_u s_u."""
        scores = self.cell.zt - self.cell.zw @ solution[self.cell.free]
        return -(self.gain @ scores[..., None])[..., 0]

    def shift_variances(self, zz: Array, ridge_change: Array) -> Array:
        """Return the variances (clusters, free) of the shifts for white residuals, given Q and ρ.

        They are the diagonal of D_u Q D_uᵀ + G_u Q_u (G_u − 2 D_u P)ᵀ. D_u is not formed, since it is large.
        """
        change_on_cell = self.left_change + ridge_change[:, self.cell.free]  # D_u P
        from_left_out_cluster = self.gain_times_zz * (self.gain - 2 * change_on_cell)
        zz_right = zz @ self.right.T
        from_all_clusters = self.left_change * (
            self.left_change @ (self.right @ zz_right) + 2 * ridge_change @ zz_right
        )
        from_ridge = (ridge_change @ zz * ridge_change).sum(axis=1)
        return (from_left_out_cluster + from_all_clusters).sum(axis=2) + from_ridge

    def covariance_factors(self, zz: Array, ridge_change: Array) -> tuple[Array, Array]:
        """Return H_u = D_u Q / 2 − G_u Q_u Pᵀ and D_u, each (clusters, free, free), given Q and ρ.

        For white residuals, the shifts without two different clusters have the covariance diag(H_u D_vᵀ + H_v D_uᵀ).
        """
        change = self.left_change @ self.right + ridge_change
        half = change @ zz / 2
        half[..., self.cell.free] -= self.gain_times_zz
        return half, change


def _small_sample_factors(
    downdates: Sequence[_Downdate], zz: Array, inverse: Array, ridge_change: Array
) -> tuple[Array, Array]:
    """Return the inflation of each parameter's jackknife variance Σ_u d_u², and its degrees of freedom: (free,) each.

    Let V (clusters, clusters) be the covariance of one parameter's shifts. The inflation is tr V over the true variance,
    which is on the diagonal of A⁻¹ Q A⁻ᵀ. Satterthwaite's degrees of freedom are (tr V)² / tr(V²).

    Both are exact if the residuals are white. With n equal clusters they are n / (n − 1) and n − 1, as in the usual
    jackknife. They differ with few or unequal ones, such as eight directions that each inform half the parameters.
    """
    variances = np.concatenate([downdate.shift_variances(zz, ridge_change) for downdate in downdates]).T
    cluster_count = variances.shape[1]
    if cluster_count <= _MOST_CLUSTERS_IN_PAIRS:
        factors = [downdate.covariance_factors(zz, ridge_change) for downdate in downdates]
        halves = np.concatenate([half for half, _ in factors])
        changes = np.concatenate([change for _, change in factors])
        one_way = halves.swapaxes(0, 1) @ changes.transpose(1, 2, 0)
        covariances = one_way + one_way.swapaxes(1, 2)  # V (free, clusters, clusters)
        diagonal = np.arange(cluster_count)
        covariances[:, diagonal, diagonal] = variances
        trace_of_square = np.einsum("puv,puv->p", covariances, covariances)
    else:
        trace_of_square = np.square(variances).sum(axis=1)
    trace = variances.sum(axis=1)
    true_variance = (inverse @ zz * inverse).sum(axis=1)
    inflation = np.clip(trace / true_variance, *_INFLATION_RANGE)
    dof = np.clip(trace**2 / trace_of_square, 1, cluster_count - 1)
    return inflation, dof

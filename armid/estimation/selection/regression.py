"""The regression τ = W θ + X β + e, solved for any subset of the coefficients β.

The model's columns W are partialled out once (the Frisch–Waugh–Lovell theorem). That leaves columns X̃ with instruments Ṽ, and
a target ỹ, whose few sums of products are all that any subset needs. With a prior of unit variance on each coefficient,

    β = (H + I)⁻¹ A Ṽᵀỹ,      A = X̃ᵀṼ (ṼᵀṼ)⁻¹,      H = A ṼᵀX̃,

which is two-stage least squares with a ridge. H is the information in the data, since the whitened residual has a variance of 1.
The sums come from `cross_products.py`, which is best read first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.cross_products import CrossProducts

_RIDGE = 1e-9  # of a variance or a sum of squares, so that columns that are alike do not stop a solve
_LEAST_EIGENVALUE = 1e-12  # of a matrix with a unit diagonal. Less is rounding error.


@dataclass(frozen=True, eq=False)
class Posterior:
    """The estimates of some coefficients, with the others held at 0.

    Attributes:
        columns: Which coefficients they are, in rising order.
        coefficients: Their values.
        covariance: Their covariance.
        dof: The degrees of freedom of each one's variance.
    """

    columns: Array
    coefficients: Array
    covariance: Array
    dof: Array

    def padded(self, count: int) -> Array:
        """Return all `count` coefficients, with 0 for those that were left out."""
        coefficients = np.zeros(count)
        coefficients[self.columns] = self.coefficients
        return coefficients

    def covariance_of(self, rows: Sequence[int], columns: Sequence[int]) -> Array:
        """Return the covariance between two sets of the coefficients, given as indices into the full regression."""
        return self.covariance[np.ix_(np.searchsorted(self.columns, rows), np.searchsorted(self.columns, columns))]

    def least_dof(self, columns: Sequence[int]) -> float:
        return float(self.dof[np.searchsorted(self.columns, columns)].min())

    def wald_chi2(self, columns: Sequence[int]) -> float:
        """Return βᵀ V⁻¹ β, for the coefficients β of these columns and their covariance V."""
        tested = self.coefficients[np.searchsorted(self.columns, columns)]
        return float(tested @ np.linalg.solve(self.covariance_of(columns, columns), tested))

    def wald_p_value(self, columns: Sequence[int]) -> float:
        """Test that the coefficients of these columns are all 0.

        F = βᵀ V⁻¹ β / m for m coefficients β with covariance V, on m and the least of their degrees of freedom.
        """
        from scipy.special import fdtrc

        f_statistic = self.wald_chi2(columns) / len(columns)
        return float(fdtrc(len(columns), self.least_dof(columns), f_statistic))


_OF_NO_COEFFICIENT = Posterior(np.zeros(0, dtype=int), np.zeros(0), np.zeros((0, 0)), np.zeros(0))


@dataclass(frozen=True, eq=False)
class _PartialledSums:
    """One trial set's sums, and the mixtures of its own columns that make X̃, ỹ and Ṽ there:

        [X̃ ỹ] = [W X⊥ y⊥] `column_mixture`,      Ṽ = [Z V⊥] `instrument_mixture`

    Even a coefficient that acts only in another trial set has a column here, through the parameters that the two share.
    """

    products: Array
    column_mixture: Array
    instrument_mixture: Array

    def scores(self, columns: Array, coefficients: Array) -> Array:
        """Return Ṽᵀ (ỹ − X̃ β) in each cluster, (clusters, columns), for the `coefficients` β of these `columns`."""
        residual_mixture = self.column_mixture[:, -1] - self.column_mixture[:, columns] @ coefficients
        return self.products @ residual_mixture @ self.instrument_mixture[:, columns]


def _mixture(slopes_in_set: Array, indices: Array, slopes_overall: Array) -> Array:
    """Return the mixture (m + k, coefficients) of [W X⊥] that gives X̃ = X − W `slopes_overall`.

    A coefficient that acts in this trial set, at one of these k `indices`, has X = X⊥ + W `slopes_in_set`. Others have X = 0.
    """
    model_size, count = slopes_overall.shape
    mixture = np.zeros((model_size + len(indices), count))
    mixture[:model_size, indices] = slopes_in_set
    mixture[:model_size] -= slopes_overall
    mixture[model_size + np.arange(len(indices)), indices] = 1
    return mixture


def _slopes_on_model(sums: Sequence[CrossProducts], expands: Sequence[Array], count: int) -> tuple[Array, Array]:
    """Return (ZᵀW)⁻¹ Zᵀ [X y], (free, count + 1), and (WᵀZ)⁻¹ WᵀV, (free, count), over all trial sets together.

    Each of `expands` takes the model's free parameters to the columns of one trial set.
    """
    free = expands[0].shape[1]
    z_times_w = np.zeros((free, free))
    z_times_x = np.zeros((free, count + 1))
    v_times_w = np.zeros((count, free))
    for set_sums, expand in zip(sums, expands, strict=True):
        z_times_w += expand.T @ set_sums.z_times_w @ expand
        z_times_x[:, np.append(set_sums.coefficients, count)] += expand.T @ set_sums.z_times_x
        v_times_w[set_sums.coefficients] += set_sums.v_times_w @ expand
    size = np.sqrt(np.abs(np.diag(z_times_w))) + 1e-150
    scaling = np.outer(size, size)
    inverse = np.linalg.pinv(z_times_w / scaling, _LEAST_EIGENVALUE) / scaling
    return inverse @ z_times_x, (v_times_w @ inverse).T


class AugmentedRegression:
    """The model's regression with `count` extra coefficients. Its results are whole values of β, and not steps.

    Attributes:
        count: The number of coefficients.
        always: Those that are part of the limb's model. They are added to every subset.
        jacobian: ∂θ/∂β, (parameters, coefficients): how far the model's parameters move with each coefficient.
        step_at_zero: (parameters,). Their step from their present values, if every coefficient is 0.
        products: Ṽᵀ [X̃ ỹ], (coefficients, coefficients + 1).
        observations: The number of equations.
        clusters: The number of independent trials or blocks.
    """

    def __init__(
        self, problem: Problem, sums: Sequence[CrossProducts], count: int, always: tuple[int, ...] = ()
    ) -> None:
        expand = problem.layout.expand
        expands = [problem.in_cell_of(trial_set, expand) for trial_set in problem.trial_sets]
        column_slopes, instrument_slopes = _slopes_on_model(sums, expands, count)
        self.count = count
        self.always = always
        self.jacobian = -expand @ column_slopes[:, :-1]
        self.step_at_zero = expand @ column_slopes[:, -1]
        self.observations = sum(len(set_sums.residual) for set_sums in sums)

        self.products = np.zeros((count, count + 1))
        self._instrument_products = np.zeros((count, count))
        self._partialled = []
        squares_by_cluster = []
        for set_sums, set_expand in zip(sums, expands, strict=True):
            with_target = np.append(set_sums.coefficients, count)
            column_mixture = _mixture(set_sums.column_slopes, with_target, set_expand @ column_slopes)
            instrument_mixture = _mixture(
                set_sums.instrument_slopes, set_sums.coefficients, set_expand @ instrument_slopes
            )
            self._partialled.append(_PartialledSums(set_sums.products, column_mixture, instrument_mixture))
            self.products += instrument_mixture.T @ set_sums.total_products @ column_mixture
            by_cluster = set_sums.instrument_products @ instrument_mixture
            self._instrument_products += instrument_mixture.T @ by_cluster.sum(axis=0)
            squares_by_cluster.append(np.einsum("cij,ij->cj", by_cluster, instrument_mixture))
        np.fill_diagonal(self._instrument_products, (1 + _RIDGE) * self._instrument_products.diagonal() + 1e-12)

        # A variance that rests on a few clusters has few degrees of freedom: (Σ s)² / Σ s² − 2, for their sums of squares s.
        squares = np.concatenate(squares_by_cluster) + 1e-150
        self.clusters = len(squares)
        self._dof = np.maximum(squares.sum(axis=0) ** 2 / np.square(squares).sum(axis=0) - 2, 1)

        # Stepwise selection asks for the same subsets again and again.
        self._chi2: dict[tuple[int, ...], float] = {(): 0.0}
        self._posteriors: dict[tuple[int, ...], Posterior] = {(): _OF_NO_COEFFICIENT}

    def _with_always(self, columns: Sequence[int]) -> tuple[int, ...]:
        return tuple(sorted({*columns, *self.always})) if self.always else tuple(columns)

    def _normal_equations(self, columns: Array, prior_sd: Array | float = 1.0) -> tuple[Array, Array]:
        """Return H and A for these columns, with each coefficient counted in its `prior_sd`."""
        subset = columns[:, None], columns
        products = self.products[subset] * prior_sd
        weights = np.linalg.solve(self._instrument_products[subset], products).T
        return weights @ products, weights

    def explained_chi2(self, columns: tuple[int, ...]) -> float:
        """Return by how much these columns lower the residual's χ²: bᵀ (H + I)⁻¹ b, with b = A Ṽᵀỹ."""
        columns = self._with_always(columns)
        if columns not in self._chi2:
            indices = np.array(columns)
            information, weights = self._normal_equations(indices)
            score = weights @ self.products[indices, -1]
            self._chi2[columns] = float(score @ np.linalg.solve(information + np.eye(len(indices)), score))
        return self._chi2[columns]

    def white_variance(self, column: int, columns: Sequence[int]) -> float:
        """Return the variance of one coefficient among these `columns`, if the residuals were white."""
        columns = self._with_always(columns)
        information, _ = self._normal_equations(np.array(columns))
        covariance = np.linalg.inv(information + np.eye(len(columns)))
        return float(covariance.diagonal()[list(columns).index(column)])

    def solve(self, columns: Sequence[int], prior_sd: Array | None = None) -> Posterior:
        """Estimate the coefficients of these columns, which are in rising order, with all others at 0.

        Args:
            columns: Indices into the full regression.
            prior_sd: (count,). Each coefficient's prior standard deviation, if not 1. None of `columns` may have 0.
        """
        key = self._with_always(columns)
        indices = np.array(key, dtype=int)
        if prior_sd is not None:
            return self._posterior(indices, prior_sd[indices])
        if key not in self._posteriors:
            self._posteriors[key] = self._posterior(indices, np.ones(len(indices)))
        return self._posteriors[key]

    def _posterior(self, columns: Array, prior_sd: Array) -> Posterior:
        """The covariance is the sampling covariance, plus P P for what remains of the prior, where P = (H + I)⁻¹.

        The sampling covariance is the larger of two. White residuals would give P H P. The scatter of the clusters' own
        scores gives the clustered (sandwich) covariance, which also counts a K that varies from trial to trial.
        """
        information, weights = self._normal_equations(columns, prior_sd)
        inverse = np.linalg.inv(information + np.eye(len(columns)))
        gain = inverse @ weights
        coefficients = prior_sd * (gain @ self.products[columns, -1])

        dof = self._dof[columns]
        scores = np.concatenate([sums.scores(columns, coefficients) for sums in self._partialled])
        small_sample_factor = np.minimum((dof + 2) / dof, 2)
        influence = scores @ gain.T * np.sqrt(small_sample_factor)
        clustered = influence.T @ influence
        white = inverse @ information @ inverse + np.diag(_RIDGE * inverse.diagonal())
        covariance = _larger_covariance(white, clustered) + inverse @ inverse
        return Posterior(columns, coefficients, covariance * np.outer(prior_sd, prior_sd), dof)


def _larger_covariance(white: Array, clustered: Array) -> Array:
    """Return the covariance that is the larger of two in every direction.

    In coordinates where `white` is the identity, the eigenvalues of `clustered` that are below 1 are raised to 1.
    """
    if len(white) < 2:
        return np.maximum(white, clustered)
    deviations = np.sqrt(np.diag(white))
    eigenvalues, eigenvectors = np.linalg.eigh(white / np.outer(deviations, deviations))
    root = deviations[:, None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, _LEAST_EIGENVALUE))
    inverse_root = np.linalg.inv(root)
    ratios, directions = np.linalg.eigh(inverse_root @ clustered @ inverse_root.T)
    basis = root @ directions
    return (basis * np.maximum(ratios, 1)) @ basis.T

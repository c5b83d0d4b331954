"""Akaike's criterion for curves with fewer cosines, by the misfit that the instruments of the richest curves see in them.

For whitened data and instruments Z with ZᵀZ = L Lᵀ, a model with the k columns W scores

    min_θ |L⁻¹ Zᵀ (τ − W θ)|² + 2 k.

The first term is a χ². All models share Z, so each is a small least-squares problem with a row for each instrument.

With the cells' own instruments first and the shared ones last, a cell's rows hold only its own parameters and the
shared ones. So each cell is solved by itself, and the time grows only in proportion to their number.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import uninstrumented, whitened
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.blocks import shared_parameters
from armid.estimation.solving.moments import CellMoments, cluster_moments

_RIDGE = 1e-10  # as a share of the diagonal of ZᵀZ, so that L exists even if some instruments coincide


class _CellRows(NamedTuple):
    """One cell's part of L⁻¹ Zᵀ [W τ], for its n own parameters and s shared ones."""

    own: Array  # (n, n): its rows, in the columns of its own parameters
    rest: Array  # (n, s + 1): its rows, in the columns of the shared parameters and of τ
    shared_rows: Array  # (s, n): the shared rows, in the columns of its own parameters
    curve: Array  # (n,): the name of the term whose curve each own parameter shapes, or ""
    cosine: Array  # (n,): which cosine of that curve it belongs to, from 1; or 0


class AkaikeCriterion:
    """Scores the models that have fewer cosines than the `richest` problem."""

    def __init__(self, richest: Problem) -> None:
        self.most = richest.model.variation.waves
        cells = _moments_by_cell(richest)
        shared = shared_parameters([cell.free for cell in cells])
        curve, cosine = _cosine_of_each_parameter(richest)

        # What the cells' own instruments leave of the shared ones' ZᵀZ and Zᵀ [W τ].
        shared_zz = np.zeros((len(shared), len(shared)))
        shared_rest = np.zeros((len(shared), len(shared) + 1))
        unscaled = []
        for cell in cells:
            is_shared = np.isin(cell.free, shared)
            order = np.argsort(is_shared, kind="stable")  # its own parameters first
            n = len(order) - len(shared)
            zz = cell.zz[0][np.ix_(order, order)]
            zz += np.diag(_RIDGE * np.diag(zz) + 1e-300)
            z_w_tau = np.column_stack([cell.zw[0][:, order], cell.zt[0]])[order]

            factor = np.linalg.cholesky(zz[:n, :n])
            rows = np.linalg.solve(factor, z_w_tau[:n])
            overlap = np.linalg.solve(factor, zz[:n, n:]).T
            left_over = z_w_tau[n:] - overlap @ rows
            shared_zz += zz[n:, n:] - overlap @ overlap.T
            shared_rest += left_over[:, n:]
            own = cell.free[~is_shared]
            unscaled.append(_CellRows(rows[:, :n], rows[:, n:], left_over[:, :n], curve[own], cosine[own]))

        shared_factor = np.linalg.cholesky(shared_zz)
        self.shared_rest = np.linalg.solve(shared_factor, shared_rest)
        self.cells = [cell._replace(shared_rows=np.linalg.solve(shared_factor, cell.shared_rows)) for cell in unscaled]

    def by_count(self, name: str, waves: Mapping[str, int]) -> Array:
        """Return the score for 0, 1, 2 … cosines in the curve of the term `name`, while the others have their `waves`.

        A cell's columns are factored as Q R, with that curve's cosines last, so that each model has the first m columns.
        Its parameters can then give the first m of the cell's rotated rows any residual u. That changes the shared rows'
        residual r by G u, where G is those rows times R⁻¹, and the least of |u|² + |r + G u|² is rᵀ (I + G Gᵀ)⁻¹ r.
        What remains is a fit of the shared parameters alone.
        """
        counts = range(self.most[name] + 1)
        shared_count = len(self.shared_rest)
        unreached: list[list[Array]] = [[] for _ in counts]  # the rows that a cell's own parameters cannot change
        shared_rest = np.tile(self.shared_rest, (len(counts), 1, 1))
        spread = np.tile(np.eye(shared_count), (len(counts), 1, 1))  # I + G Gᵀ
        column_counts = np.full(len(counts), shared_count)

        for cell in self.cells:
            limits = np.array([self.most[name] if curve == name else waves.get(curve, 0) for curve in cell.curve])
            joins_at = np.where(cell.curve == name, cell.cosine, 0)
            used = np.flatnonzero(cell.cosine <= limits)
            used = used[np.argsort(joins_at[used], kind="stable")]
            triangle = np.asarray(np.linalg.qr(np.column_stack([cell.own[:, used], cell.rest]), mode="r"))
            rest = triangle[:, len(used) :]
            gain = np.linalg.solve(triangle[: len(used), : len(used)].T, cell.shared_rows[:, used].T).T
            for count in counts:
                m = np.count_nonzero(joins_at[used] <= count)
                unreached[count].append(rest[m:])
                shared_rest[count] -= gain[:, :m] @ rest[:m]
                spread[count] += gain[:, :m] @ gain[:, :m].T
                column_counts[count] += m

        shared_rows = np.linalg.solve(np.linalg.cholesky(spread), shared_rest)
        misfits = [_least_misfit(np.concatenate([*unreached[count], shared_rows[count]])) for count in counts]
        return np.array(misfits) + 2 * column_counts


def _least_misfit(rows: Array) -> float:
    """Return the least sum of squares that a fit of the last column by the others leaves."""
    regressor, target = rows[:, :-1], rows[:, -1]
    residual = target - regressor @ np.linalg.lstsq(regressor, target, rcond=None)[0]
    return float(residual @ residual)


def _moments_by_cell(richest: Problem) -> list[CellMoments]:
    """Return the cross-products of each cell's whitened equations, as if the cell were one cluster."""
    lacks_instrument = bool(uninstrumented(richest)) or richest.options.instrument == "motion"
    data, instruments = whitened(richest, own_instrument=lacks_instrument)
    products: dict[str, Array] = {}
    for trial_set, set_data, instrument in zip(richest.trial_sets, data, instruments, strict=True):
        column_count = set_data.shape[2] - 1
        w_tau = set_data.reshape(-1, column_count + 1)
        z = instrument.predicted[..., :column_count].reshape(-1, column_count)
        products[trial_set.cell] = products.get(trial_set.cell, 0) + np.column_stack([z.T @ w_tau, z.T @ z])
    return [cluster_moments(richest.layout, cell, sums[None]) for cell, sums in products.items()]


def _cosine_of_each_parameter(richest: Problem) -> tuple[Array, Array]:
    """Return `curve` and `cosine` of `_CellRows` for all free parameters. A curve's terms are in the order of its cosines."""
    cosines: dict[str, tuple[str, int]] = {}
    for curve in richest.model.variation.waves:
        terms = [term for term in richest.model.terms.values() if term.shapes_a_curve and term.varies == curve]
        for count, term in enumerate(terms, start=1):
            cosines[term.name] = (curve, count)
    layout = richest.layout
    pairs = [cosines.get(layout.parameters[index].term, ("", 0)) for index in layout.expand.argmax(axis=0)]
    curves, counts = zip(*pairs, strict=True)
    return np.array(curves), np.array(counts)

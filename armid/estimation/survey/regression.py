"""Extra columns beside the model's own, which are partialled out once so that any subset is quick to solve.

Each coefficient has a normal prior about 0, of unit width unless another is given. The variance of an estimate is the
larger of two: the one that white residuals would give, and the one that the trials' own scatter gives.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem
from armid.estimation.survey.block import Block


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of the coefficients in `subset`."""

    subset: Array
    values: Array
    covariance: Array
    dof: Array

    def among(self, count: int) -> Array:
        """All `count` coefficients, with 0 for those that were left out."""
        return np.bincount(self.subset, self.values, count).astype(float)

    def p(self, columns: Sequence[int]) -> float:
        """That these coefficients are all 0, by Wald's F test."""
        from scipy.special import fdtrc

        at = np.array([place for place, own in enumerate(self.subset.tolist()) if own in columns])
        wald = self.values[at] @ np.linalg.solve(self.covariance[at[:, None], at], self.values[at])
        return float(fdtrc(len(at), self.dof[at].min(), wald / len(at)))


_OF_NOTHING = Posterior(np.zeros(0, dtype=int), np.zeros(0), np.zeros((0, 0)), np.zeros(0))


class _Mixed:
    """One group's products, for the columns that the model's leave of the coefficients' own in all groups together.

    So even a coefficient that acts only elsewhere has a column here, through the parameters that the groups share.
    `left` and `right` mix the instruments and columns so. It does not hold the block, whose rows are let go sooner.
    """

    def __init__(self, block: Block, slopes: Array, instrument_slopes: Array) -> None:
        """Each (this group's parameters, coefficients) of the model's part; `slopes` ends with that of the residual."""
        self.products, self.squares = block.products, block.squares
        self.right = _mixture(block.taken, np.append(block.extra, slopes.shape[1] - 1), slopes)
        self.left = _mixture(block.taken_from_instruments, block.extra, instrument_slopes)

    def total(self, block: Block) -> Array:
        """Each coefficient's instrument times each column and, last, the residual."""
        return self.left.T @ ((self.products.sum(axis=0) if block.taken.any() else block.summed) @ self.right)

    def shares(self, block: Block) -> Array:
        """(clusters, coefficients): the squared length of each instrument."""
        model, across = block.by_model[..., : block.count], block.by_model[..., block.count :]
        mixed = self.left[: block.count]
        shares = np.einsum("uij,ij->uj", model @ mixed, mixed)
        shares[:, block.extra] += block.lengths + 2 * np.einsum("uij,ij->uj", across, mixed[:, block.extra])
        return shares

    def scores(self, subset: Array, values: Array) -> Array:
        """(clusters, subset): each instrument times the residual that these coefficients leave."""
        mixture = self.right[:, -1] - self.right[:, subset] @ values
        pulls = self.products.reshape(-1, len(mixture)) @ mixture
        return pulls.reshape(len(self.products), -1) @ self.left[:, subset]


def _mixture(taken: Array, own: Array, slopes: Array) -> Array:
    """(a group's columns, coefficients). Its `own` coefficients' columns lack what was already `taken` of the model's."""
    mixture = np.zeros((len(slopes) + len(own), slopes.shape[1]))
    mixture[: len(slopes), own] = taken
    mixture[: len(slopes)] -= slopes
    mixture[len(slopes) + np.arange(len(own)), own] = 1
    return mixture


def _model_slopes(trial_sets: Sequence[Block], expands: Sequence[Array], coefficients: int) -> tuple[Array, Array]:
    """Those on the model's free parameters: of each coefficient's column and last the residual, and of each instrument."""
    free = expands[0].shape[1]
    own, across, back = np.zeros((free, free)), np.zeros((free, coefficients + 1)), np.zeros((coefficients, free))
    for trial_set, whole in zip(trial_sets, expands, strict=True):
        count, acts = trial_set.count, np.flatnonzero(whole.any(axis=0))[:, None]
        expand = whole[:, acts[:, 0]]
        products = expand.T @ trial_set.summed[:count]
        own[acts, acts.T] += products[:, :count] @ expand
        across[acts, np.append(trial_set.extra, coefficients)] += products[:, count:]
        back[trial_set.extra[:, None], acts.T] += trial_set.summed[count:, :count] @ expand
    size = np.sqrt(np.abs(np.diag(own))) + 1e-150
    inverse = np.linalg.pinv(own / np.outer(size, size), 1e-12) / np.outer(size, size)
    return inverse @ across, (back @ inverse).T


class Regression:
    """Of `count` coefficients. Results are whole values, not steps from those at which the residual was taken.

    response  (parameters, coefficients): how far the model's parameters move with each
    at_zero   (parameters,): their step from the present values, if every coefficient is 0
    """

    def __init__(self, problem: Problem, blocks: Sequence[Block], count: int) -> None:
        layout, self.count = problem.layout, count
        expands = [layout.expand[layout.columns[trial_set.cell]] for trial_set in problem.trial_sets]
        slopes, instrument_slopes = _model_slopes(blocks, expands, count)
        self._groups = [
            _Mixed(block, expand @ slopes, expand @ instrument_slopes)
            for block, expand in zip(blocks, expands, strict=True)
        ]
        pairs = list(zip(self._groups, blocks, strict=True))
        self.total: Array = reduce(np.add, (trial_set.total(block) for trial_set, block in pairs))
        self._ridged: Array = reduce(np.add, (own.left.T @ own.squares @ own.left for own in self._groups))
        np.fill_diagonal(self._ridged, (1 + 1e-9) * self._ridged.diagonal() + 1e-12)
        shares = np.concatenate([trial_set.shares(block) for trial_set, block in pairs]) + 1e-150
        self.clusters, self._dof = (
            len(shares),
            np.maximum(shares.sum(axis=0) ** 2 / np.square(shares).sum(axis=0) - 2, 1),
        )
        self.response, self.at_zero = -layout.expand @ slopes[:, :-1], layout.expand @ slopes[:, -1]
        self.rows = sum(block.residual.size for block in blocks)
        self._explained: dict[tuple[int, ...], float] = {(): 0.0}
        self._solved: dict[tuple[int, ...], Posterior] = {(): _OF_NOTHING}

    def _weights(self, subset: Array, prior: Array | float) -> tuple[Array, Array]:
        """The information in the data, and the map from scores to their part of the normal equations.

        `subset` is (..., columns), for several at once.
        """
        block = subset[..., None], subset[..., None, :]
        slopes = self.total[block] * prior
        weights = np.linalg.solve(self._ridged[block], slopes).swapaxes(-1, -2)
        return weights @ slopes, weights

    def explained(self, subsets: Sequence[tuple[int, ...]]) -> list[float]:
        """By how much the columns of each lower the residual's χ². Those of one size are solved together."""
        for size, alike in itertools.groupby(sorted(set(subsets) - self._explained.keys(), key=len), key=len):
            at = np.array(new := list(alike))
            information, weights = self._weights(at, 1.0)
            pull = weights @ self.total[at, -1, None]
            found = pull.swapaxes(1, 2) @ np.linalg.solve(information + np.eye(size), pull)
            self._explained.update(zip(new, found.ravel().tolist(), strict=True))
        return [self._explained[subset] for subset in subsets]

    def white_variance(self, column: int, subset: Sequence[int]) -> float:
        """That of one coefficient among the `subset`, if the residuals were white."""
        information = self._weights(np.array(subset, dtype=int), 1.0)[0]
        return float(np.linalg.inv(information + np.eye(len(subset))).diagonal()[list(subset).index(column)])

    def solve(self, subset: Sequence[int], prior: Array | None = None) -> Posterior:
        """`prior` holds every coefficient's standard deviation, none of them 0 within the subset."""
        at = np.array(subset, dtype=int)
        if prior is not None:
            return self._posterior(at, prior[at])
        if (key := tuple(subset)) not in self._solved:
            self._solved[key] = self._posterior(at, np.ones(len(at)))
        return self._solved[key]

    def _posterior(self, at: Array, width: Array) -> Posterior:
        information, weights = self._weights(at, width)
        inverse, dof = np.linalg.inv(information + np.eye(len(at))), self._dof[at]
        values = width * (inverse @ weights @ self.total[at, -1])
        influence = np.concatenate([trial_set.scores(at, values) for trial_set in self._groups]) @ (inverse @ weights).T
        influence *= np.sqrt(np.minimum((dof + 2) / dof, 2))
        white = inverse @ information @ inverse
        covariance = _larger(white + np.diag(1e-9 * inverse.diagonal()), influence.T @ influence) + inverse @ inverse
        return Posterior(at, values, covariance * width * width[:, None], dof)


def _larger(white: Array, scatter: Array) -> Array:
    """The covariance that is, in every direction, the larger of two."""
    if len(white) < 2:
        return np.maximum(white, scatter)
    size = np.sqrt(np.diag(white))
    powers, directions = np.linalg.eigh(white / np.outer(size, size))
    root = size[:, None] * directions * np.sqrt(np.maximum(powers, 1e-12))
    back = np.linalg.inv(root)
    ratios, axes = np.linalg.eigh(back @ scatter @ back.T)
    return (root @ axes * np.maximum(ratios, 1)) @ (root @ axes).T

"""Generalised least squares for noise of a few known shapes.

With whitened shapes G, each run's whitened equations are multiplied by (I + G Gᵀ)^(−1/2).
"""

import functools
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.signals.segments import Segments
from armid.signals.whitening import whiten


@dataclass(frozen=True, eq=False)
class LowRankWeighting:
    """Weights down `shapes` (axes, rows, shapes), each as large as its standard deviation between trials.

    `scores` (trials, shapes) say how much of the leading ones each trial has. A trial that is far out has more of
    the shapes that were not learnt too, so its equations are multiplied by a lower one of `weights`.
    """

    shapes: Array
    scores: Array
    weights: Array
    innovation: Array
    segments: Segments

    @property
    def inflation(self) -> float:
        """Of the estimates' variance, which the jackknife misses since each trial helped to learn the others' shapes."""
        learnt = np.count_nonzero(np.add.reduceat(np.abs(self.shapes).sum(axis=0), self.segments.start), axis=1).mean()
        return float(1 + 2 * learnt / len(self.scores))

    @functools.cached_property
    def _losses(self) -> Array:
        """(rows, shapes, axes): from a run's whitened data to how much of each shape it loses."""
        white = whiten(self.shapes, self.innovation, self.segments).transpose(1, 2, 0)
        variances, turns = np.linalg.eigh(np.add.reduceat(white @ white.swapaxes(1, 2), self.segments.start))
        root = np.sqrt(1 + np.maximum(variances, 0))
        return ((turns / (root * (1 + root))[:, None]) @ turns.swapaxes(1, 2))[self.segments.segment_of] @ white

    def __call__(self, data: Array) -> Array:
        amounts = np.add.reduceat(
            self._losses @ whiten(data, self.innovation, self.segments).swapaxes(0, 1), self.segments.start
        )
        rest = data - (self.shapes.swapaxes(0, 1) @ amounts[self.segments.segment_of]).swapaxes(0, 1)
        return rest * self.weights[self.segments.trial][self.segments.segment_of, None]

"""Generalised least squares for noise that has a few known shapes in time.

If a segment's whitened residual also holds random amounts of the whitened shapes G, its covariance is I + G Gᵀ. So its
whitened equations are multiplied by (I + G Gᵀ)^(−1/2). With GᵀG = V diag(λ) Vᵀ and r = √(1 + λ), that is

    I − G M Gᵀ,   where   M = V diag(1 / (r (1 + r))) Vᵀ.
"""

import functools
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.signals.segments import Segments
from armid.signals.whitening import whiten


@dataclass(frozen=True, eq=False)
class LowRankWeighting:
    """Gives less weight to the shapes in which the subject's own torque differs between trials.

    Attributes:
        shapes: (axes, rows, shapes) in the unit of the load, each as large as its standard deviation between trials.
        scores: (trials, leading shapes) how much each trial has of the leading shapes.
        weights: (trials,) what each trial's equations are multiplied by. A trial that is far out has more of the shapes
            that were not learnt too, so it gets a lower weight.
        innovation: The filter that whitens the rest of the noise.
        segments: Those of the rows.
    """

    shapes: Array
    scores: Array
    weights: Array
    innovation: Array
    segments: Segments

    def __call__(self, data: Array) -> Array:
        """Weight `data` (axes, rows, columns), and leave them unwhitened.

        For the whitening filter F and the shapes S, so that G = F S, data X become X − S M Gᵀ F X. Whitening that later
        gives (I − G M Gᵀ) F X.
        """
        segments = self.segments
        white = whiten(data, self.innovation, segments).swapaxes(0, 1)  # (rows, axes, columns)
        amounts = np.add.reduceat(self._projector @ white, segments.start)  # (segments, shapes, columns)
        removed = self.shapes.swapaxes(0, 1) @ amounts[segments.segment_of]
        return (data - removed.swapaxes(0, 1)) * self.weights[segments.trial_of, None]

    @functools.cached_property
    def _projector(self) -> Array:
        """M Gᵀ as (rows, shapes, axes), which takes a segment's whitened data to the amount of each shape to remove."""
        white_shapes = whiten(self.shapes, self.innovation, self.segments).transpose(1, 2, 0)
        gram = np.add.reduceat(white_shapes @ white_shapes.swapaxes(1, 2), self.segments.start)
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        root = np.sqrt(1 + np.maximum(eigenvalues, 0))
        middle = (eigenvectors / (root * (1 + root))[:, None]) @ eigenvectors.swapaxes(1, 2)  # M of each segment
        return middle[self.segments.segment_of] @ white_shapes

    @property
    def inflation(self) -> float:
        """The factor 1 + 2 k / n on the estimates' variance, for k shapes that were learnt from n trials.

        The jackknife misses it, since each trial helped to learn the others' shapes.
        """
        sizes = np.add.reduceat(np.abs(self.shapes).sum(axis=0), self.segments.start)  # (segments, shapes)
        shapes_learnt = np.count_nonzero(sizes, axis=1).mean()
        return float(1 + 2 * shapes_learnt / len(self.scores))

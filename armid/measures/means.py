"""Means over trials with their standard errors, and the table in which they are reported."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.results.intervals import half_interval


class Mean(NamedTuple):
    """An estimate from so many trials. One that `is_ratio` gets its interval on a log scale, which keeps it positive."""

    estimate: float
    se: float
    trials: int
    is_ratio: bool = False

    def interval(self, level: float) -> tuple[float, float]:
        """Return the interval from Student's t. It is NaN for a single trial."""
        half_width = float(half_interval(self.se, max(self.trials - 1, 1), level))
        if self.is_ratio and self.estimate > 0:
            factor = float(np.exp(min(half_width / self.estimate, 100)))
            return self.estimate / factor, self.estimate * factor
        return self.estimate - half_width, self.estimate + half_width


def mean_over_trials(values: Iterable[float]) -> Mean:
    """Return the mean of those values that are not NaN."""
    known = np.array([value for value in values if not np.isnan(value)])
    if len(known) < 2:
        return Mean(float(known[0]) if len(known) else np.nan, np.nan, len(known))
    return Mean(float(known.mean()), float(known.std(ddof=1) / np.sqrt(len(known))), len(known))


def ratio_of_means(numerators: Array, denominators: Array) -> Mean:
    """Return r = mean(y) / mean(x) over trials, whose standard error is that of the mean of (y − r x) / mean(x)."""
    ratio = numerators.mean() / denominators.mean()
    residuals = mean_over_trials((numerators - ratio * denominators) / denominators.mean())
    return Mean(float(ratio), residuals.se, residuals.trials, is_ratio=True)

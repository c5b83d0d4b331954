"""The subjects that a t test needs to detect a change in one outcome."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array

MOST_SUBJECTS = 1_000_000
_FEWEST_SUBJECTS = 2


@dataclass(frozen=True, kw_only=True)
class PlannedTest:
    """A two-sided t test of one outcome: between two equal groups or, `within` subjects, of each one's change.

    The variances are those of the number that each subject contributes: their estimate, or the change in it.

    Attributes:
        outcome: Its name.
        change: As it was asked for, such as "20%".
        difference: The same in the outcome's `unit`.
        mean: The outcome without the change.
        people: The variance of the true values between subjects.
        sampling: The variance from sampling error.
        rig: The variance from the rig's errors that differ between subjects.
        pilot_dof: The degrees of freedom of their sum, if a pilot study gave it.
        pilot_cells: Where in that study it was taken, in words.
    """

    outcome: str
    unit: str
    change: str
    difference: float
    mean: float
    people: float
    sampling: float
    rig: float
    within: bool
    alpha: float
    pilot_dof: int | None = None
    pilot_cells: str = ""

    @property
    def sd(self) -> float:
        return math.sqrt(self.people + self.sampling + self.rig)

    def power(self, subjects: ArrayLike, sd: float | None = None) -> Array:
        """Return P(|t| > critical) for so many subjects in each group, where t has the noncentrality Δ √(n / groups) / SD."""
        from scipy import stats

        groups = 1 if self.within else 2
        dof = groups * (np.asarray(subjects) - 1)
        noncentrality = abs(self.difference) / (sd or self.sd) * np.sqrt(np.asarray(subjects) / groups)
        critical = stats.t.isf(self.alpha / 2, dof)
        return stats.nct.sf(critical, dof, noncentrality) + stats.nct.sf(critical, dof, -noncentrality)

    def subjects(self, power: float, sd: float | None = None) -> int:
        """Return the fewest subjects in each group that reach this power, by bisection; at most MOST_SUBJECTS."""
        too_few, enough = _FEWEST_SUBJECTS - 1, MOST_SUBJECTS
        while enough - too_few > 1:
            middle = max(round(math.sqrt(too_few * enough)), too_few + 1)
            if self.power(middle, sd) < power:
                too_few = middle
            else:
                enough = middle
        return enough

    def sd_interval(self, level: float) -> tuple[float, float]:
        """Return the confidence interval of a pilot's standard deviation, from χ²; or the SD twice if there was no pilot."""
        from scipy import stats

        if self.pilot_dof is None:
            return self.sd, self.sd
        high, low = self.sd * np.sqrt(
            self.pilot_dof / stats.chi2.ppf([(1 - level) / 2, (1 + level) / 2], self.pilot_dof)
        )
        return float(low), float(high)

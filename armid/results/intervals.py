"""Intervals and p-values from Student's t, and tables of estimates with their intervals."""

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError
from armid.results.uncertainty import FittedFlaw

if TYPE_CHECKING:
    import pandas as pd

_LEVEL_MARGIN = 1e-12  # a confidence level nearer than this to 0 or 1 is lost in rounding
_SMALLEST_SE = 1e-150  # stands in for a fixed parameter's standard error of 0 in a division
_LARGEST_ERROR_RATIO = 1e3  # of total to sampling error; t is normal by then, and the fourth power cannot overflow


def check_level(level: float) -> float:
    """Return the confidence level, or raise an ArmidError if it is none."""
    if not (isinstance(level, numbers.Real) and _LEVEL_MARGIN <= level <= 1 - _LEVEL_MARGIN):
        raise ArmidError(
            f"the confidence level is {level}, but must lie between 0 and 1, as in 0.95, "
            f"and no nearer to either than {_LEVEL_MARGIN:g}."
        )
    return level


def half_interval(se: ArrayLike, dof: ArrayLike, level: float = 0.95) -> Array:
    """Return half a two-sided interval's width: se times the (1 + level) / 2 quantile of t on `dof` degrees of freedom."""
    from scipy.special import stdtrit

    quantile = stdtrit(dof, (1 + check_level(level)) / 2)
    return quantile * np.asarray(se)


def total_half_interval(se: Array, dof: ArrayLike, total: Array, level: float) -> Array:
    """Return half the width of the total interval, which is never narrower than the sampling interval.

    The variance that the rig adds is taken as known, so by Satterthwaite's formula the total error has
    dof × (total / se)⁴ degrees of freedom.

    Args:
        se: The sampling standard errors.
        dof: Their degrees of freedom.
        total: The standard errors with what is unknown about the rig. Given a row for each side of a lopsided
            interval, the result has those rows too.
        level: Of the interval.
    """
    error_ratio = np.clip(total / np.maximum(se, _SMALLEST_SE), 1, _LARGEST_ERROR_RATIO)
    total_dof = np.multiply(dof, error_ratio**4)
    return np.maximum(half_interval(total, total_dof, level), half_interval(se, dof, level))


def interval_table(
    names: Sequence[str],
    values: Array,
    errors: Array,
    dof: ArrayLike,
    units: Sequence[str],
    level: float,
    total: Array | None = None,
) -> "pd.DataFrame":
    """Return a row for each name, with its estimate, se, low, high, unit and dof.

    Given the `total` standard errors (2, names), below and above each estimate, the table has total_se,
    total_low and total_high too.
    """
    import pandas as pd

    half = half_interval(errors, dof, level)
    columns = {"estimate": values, "se": errors, "low": values - half, "high": values + half, "unit": units, "dof": dof}
    if total is not None:
        below, above = total_half_interval(errors, dof, total, level)
        columns |= {"total_se": total.max(axis=0), "total_low": values - below, "total_high": values + above}
    return pd.DataFrame(columns, index=list(names))


def flaw_table(flaws: Sequence[FittedFlaw], level: float) -> "pd.DataFrame":
    """Return an `interval_table` of the rig's fitted flaws. Their total intervals equal their sampling intervals."""
    table = interval_table(
        names=[flaw.name for flaw in flaws],
        values=np.array([flaw.estimate for flaw in flaws], dtype=float),
        errors=np.array([flaw.se for flaw in flaws], dtype=float),
        dof=np.array([flaw.dof for flaw in flaws], dtype=float),
        units=[flaw.unit for flaw in flaws],
        level=level,
    )
    for flaw in flaws:
        if flaw.is_reciprocal:
            table.loc[flaw.name, ["low", "high"]] = _reciprocal_interval(flaw, level)
        elif flaw.is_logarithmic:
            factor = np.exp(half_interval(flaw.se, flaw.dof, level) / flaw.estimate)
            table.loc[flaw.name, ["low", "high"]] = flaw.estimate / factor, flaw.estimate * factor
    return table.assign(total_se=table["se"], total_low=table["low"], total_high=table["high"])


def _reciprocal_interval(flaw: FittedFlaw, level: float) -> tuple[float, float]:
    """Return the interval of k = 1 / c where c was fitted: c (1 ± r) gives k / (1 ± r).

    So a stiffness whose compliance could be 0 has no upper limit.
    """
    relative_half = float(half_interval(flaw.se, flaw.dof, level) / flaw.estimate)
    low = flaw.estimate / (1 + relative_half)
    high = flaw.estimate / (1 - relative_half) if relative_half < 1 else np.inf
    return low, high


def possibly_absent(flaws: Sequence[FittedFlaw], level: float) -> set[str]:
    """Return the names of the rows whose effect may not be there at all, such as a grip that may be rigid.

    That is so where a reciprocal row of the effect has no upper limit. The values of its rows then mean nothing.
    """
    unbounded = set()
    for flaw in flaws:
        if flaw.is_reciprocal and np.isinf(_reciprocal_interval(flaw, level)[1]):
            unbounded.add((flaw.effect, flaw.part))
    return {flaw.name for flaw in flaws if (flaw.effect, flaw.part) in unbounded}


def two_sided_p(statistic: float, dof: float) -> float:
    """Return the probability that Student's t is at least as far from 0 as `statistic`."""
    from scipy.special import stdtr

    return float(2 * stdtr(dof, -abs(statistic)))


def holm(p: ArrayLike) -> Array:
    """Adjust p-values by Holm's method, which limits the chance of any false finding among them.

    The i-th smallest of m becomes the largest of (m − j + 1) p_j over j ≤ i, or 1 if that is less. A NaN stays NaN.
    """
    # statsmodels gives the same, but collects garbage in each call, which takes longer than a fit.
    p_values = np.asarray(p, dtype=float)
    rising = np.argsort(p_values)
    tests_left = np.arange(len(p_values), 0, -1)
    adjusted = np.empty(len(p_values))
    adjusted[rising] = np.maximum.accumulate(tests_left * p_values[rising])
    return np.minimum(adjusted, 1)

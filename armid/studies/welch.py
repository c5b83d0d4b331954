"""Welch's test, extended to covariates: least squares on one value per subject, with a variance for each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.results.intervals import half_interval, two_sided_p

_RANK_TOLERANCE = 1e-9  # of the largest singular value; the indicator columns of a text covariate are collinear
_ESTIMABILITY_TOLERANCE = 1e-6  # of the largest weight; rounding stays far below it, and confounding far above
_NEGLIGIBLE_SHARE = 1e-12  # of Σ lᵢ²; a group with less enters the estimate only through rounding
_FEWEST_DOF = 0.5  # a group that is fitted almost exactly leaves no residuals to estimate its variance from


@dataclass(frozen=True)
class GroupEstimate:
    """An estimate over subjects, such as a difference or a slope, with what a t test of it needs.

    Attributes:
        dof: The degrees of freedom of `standard_error`.
        pooled_sd: The subjects' residual standard deviation, which is the unit of the effect size.
        subjects: The number of subjects in the groups that it rests on.
    """

    value: float
    standard_error: float
    dof: float
    pooled_sd: float
    subjects: int

    def to_row(self, name: str, level: float) -> dict[str, Any]:
        """Return it as part of a table's row: the value under `name`, its interval at this level, and its p."""
        half_width = float(half_interval(self.standard_error, self.dof, level))
        return {
            name: self.value,
            "low": self.value - half_width,
            "high": self.value + half_width,
            "p": two_sided_p(self.value / self.standard_error, self.dof),
            "effect_size": self.value / self.pooled_sd,
            "subjects": self.subjects,
        }


def estimate_contrast(
    values: Array, members: Array, covariates: Array, weights: Array, least_error: float = 0.0
) -> GroupEstimate | None:
    """Estimate a weighted sum of the groups' intercepts and the covariates' slopes; None if the data cannot tell it.

    By least squares the estimate is Σ lᵢ yᵢ over the subjects i. With residuals e and leverages h, each group has

        n = Σ (1 − hᵢ)             degrees of freedom, and adds
        v = Σ lᵢ² × Σ eᵢ² / n      to the estimate's variance.

    Satterthwaite's degrees of freedom are (Σ v)² / Σ (v² / n), summed over the groups. Without covariates this is
    Welch's test or, in one group, Student's.

    Args:
        values: y, (subjects,).
        members: (subjects, groups), True where the subject is in the group.
        covariates: (subjects, covariates), whose slopes are common to the groups.
        weights: (groups + covariates,), on the intercepts and then on the slopes.
        least_error: A standard error up to this, in the unit of the estimate, is only rounding and gives None.
    """
    indicators = members.astype(float)
    design, column_scales = _standardised_design(indicators, covariates)
    scaled_weights = weights / column_scales
    pseudoinverse = np.linalg.pinv(design, _RANK_TOLERANCE)
    subject_weights = scaled_weights @ pseudoinverse  # l

    tolerance = _ESTIMABILITY_TOLERANCE * np.abs(scaled_weights).max()
    is_estimable = np.allclose(subject_weights @ design, scaled_weights, rtol=0, atol=tolerance)
    if not is_estimable:
        return None

    residuals = values - design @ (pseudoinverse @ values)
    leverages = np.einsum("ij,ji->i", design, pseudoinverse)
    squared_weights = subject_weights**2 @ indicators  # Σ lᵢ² of each group
    is_used = squared_weights > _NEGLIGIBLE_SHARE * (subject_weights @ subject_weights)
    group_dof = ((1 - leverages) @ indicators)[is_used]
    if not is_used.any() or group_dof.min() < _FEWEST_DOF:
        return None

    residual_squares = (residuals**2 @ indicators)[is_used]
    variances = squared_weights[is_used] * residual_squares / group_dof
    standard_error = np.sqrt(variances.sum())
    if np.isnan(standard_error) or standard_error <= least_error:
        return None
    return GroupEstimate(
        value=float(subject_weights @ values),
        standard_error=standard_error,
        dof=variances.sum() ** 2 / (variances**2 / group_dof).sum(),
        pooled_sd=np.sqrt(residual_squares.sum() / group_dof.sum()),
        subjects=int(members[:, is_used].sum()),
    )


def _standardised_design(indicators: Array, covariates: Array) -> tuple[Array, Array]:
    """Return the design matrix (subjects, groups + covariates), and what each of its columns was divided by.

    Covariates are centred and scaled, so that their units do not decide the rank. A constant one becomes zeros.
    """
    centred = covariates - covariates.mean(axis=0)
    covariate_scales = np.where(np.ptp(centred, axis=0) > 0, centred.std(axis=0), np.inf)
    column_scales = np.append(np.ones(indicators.shape[1]), covariate_scales)
    return np.hstack([indicators, centred]) / column_scales, column_scales

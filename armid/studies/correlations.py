"""The slope and partial correlation of each quantity with a clinical score."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.results.intervals import holm
from armid.studies.cells import QuantityGrid, join_labels
from armid.studies.welch import estimate_contrast

RELATION_COLUMNS = ["score", "parameter", "condition", "slope", "low", "high", "r", "p", "p_holm", "subjects"]
FEWEST_SUBJECTS = 4  # a line through fewer leaves at most one degree of freedom


def correlate_with_scores(grids: Iterable[QuantityGrid], level: float) -> pd.DataFrame:
    """Return a row for each quantity, score and cell, with Holm's correction over all of them.

    The quantity is regressed on the score, with an intercept for each group and the covariates held fixed. `r` is the
    partial correlation with the same things held fixed.
    """
    rows = []
    for grid in grids:
        for score in grid.scores:
            for cell, labels in enumerate(grid.cells):
                result = _regress_on_score(grid, score, cell, level)
                if result is not None:
                    condition = join_labels(grid.condition, *labels)
                    rows.append({"score": score, "parameter": grid.parameter, "condition": condition} | result)
    table = pd.DataFrame(rows, columns=RELATION_COLUMNS)
    return table.assign(p_holm=holm(table["p"]))


def _regress_on_score(grid: QuantityGrid, score: str, cell: int, level: float) -> dict[str, Any] | None:
    """Return the statistics of one cell, or None if it has too few subjects or the quantity does not vary."""
    values = grid.values[:, cell]
    scores = grid.scores[score][:, cell]
    covariates = grid.covariates[:, cell]
    is_complete = ~np.isnan(values) & ~np.isnan(scores) & ~np.isnan(covariates).any(axis=1)

    # A group whose scores are all alike, as controls' are at a scale's ceiling, is left out.
    score_varies = [len(set(scores[is_complete & in_group])) > 1 for in_group in grid.members.T]
    members = grid.members[:, score_varies]
    subjects = is_complete & members.any(axis=1)
    if subjects.sum() < FEWEST_SUBJECTS:
        return None

    regressors = np.column_stack([covariates, scores])
    weights = np.zeros(members.shape[1] + regressors.shape[1])
    weights[-1] = 1  # on the score's slope alone
    slope = estimate_contrast(values[subjects], members[subjects], regressors[subjects], weights)
    if slope is None or slope.pooled_sd <= grid.resolution:
        return None
    held_fixed = np.hstack([members, covariates])
    correlation = _partial_correlation(values[subjects], scores[subjects], held_fixed[subjects])
    return {"r": correlation} | slope.to_row("slope", level)


def _partial_correlation(first: Array, second: Array, held_fixed: Array) -> float:
    """Return the correlation of two variables (subjects,), after regressing both on `held_fixed` (subjects, columns)."""
    variables = np.column_stack([first, second])
    coefficients = np.linalg.lstsq(held_fixed, variables, rcond=None)[0]
    residuals = variables - held_fixed @ coefficients
    return float(np.corrcoef(residuals.T)[0, 1])

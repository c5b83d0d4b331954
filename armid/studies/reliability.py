"""Test-retest reliability: the intraclass correlation (ICC), and the errors of measurement that go with it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtri

from armid.arrays import Array
from armid.studies.cells import Labels, QuantityGrid, join_labels

RELIABILITY_COLUMNS = ["parameter", "condition", "icc", "low", "high", "sem", "mdc", "subjects"]
PAIR_COLUMNS = ["subject", "parameter", "condition", "first", "second"]
FEWEST_SUBJECTS = 3  # with two, the variance between subjects has one degree of freedom


class _MeanSquares(NamedTuple):
    """The mean squares of a two-way analysis of variance with one value per subject and occasion."""

    subjects: float
    occasions: float
    error: float


class _RetestSample(NamedTuple):
    """The subjects who came on every occasion, and their values (subjects, occasions), in a named cell and group."""

    name: str
    subjects: Array
    values: Array


def agreement(values: Array, level: float) -> dict[str, float]:
    """Return ICC(2,1) with its interval, the standard error of measurement, and the minimal detectable change.

    ICC(2,1) is for two-way random effects, absolute agreement and one measurement (Shrout and Fleiss, 1979). From the
    mean squares of subjects R, occasions C and error E,

        icc = (R − E) / (R + (k − 1) E + k (C − E) / n),    sem² = E + (C − E) / n,    mdc = z √2 sem.

    Args:
        values: (n subjects, k occasions). The sem and mdc are in their unit.
        level: Of the interval and of the normal quantile z, from 0 to 1.
    """
    n, k = values.shape
    squares = _mean_squares(values)
    occasion_variance = (squares.occasions - squares.error) / n
    icc = (squares.subjects - squares.error) / (squares.subjects + (k - 1) * squares.error + k * occasion_variance)
    sem = np.sqrt(squares.error + occasion_variance)

    quantile = (1 + level) / 2
    low, high = _icc_interval(icc, squares, n, k, quantile)
    mdc = ndtri(quantile) * np.sqrt(2) * sem
    return {"icc": icc, "low": low, "high": high, "sem": sem, "mdc": mdc, "subjects": n}


def _mean_squares(values: Array) -> _MeanSquares:
    n, k = values.shape
    centred = values - values.mean()
    subject_effects = centred.mean(axis=1, keepdims=True)
    occasion_effects = centred.mean(axis=0)
    residuals = centred - subject_effects - occasion_effects
    return _MeanSquares(
        subjects=k * (subject_effects**2).sum() / (n - 1),
        occasions=n * (occasion_effects**2).sum() / (k - 1),
        error=(residuals**2).sum() / ((n - 1) * (k - 1)),
    )


def _icc_interval(icc: float, squares: _MeanSquares, n: int, k: int, quantile: float) -> tuple[float, float]:
    """Return the ends of the ICC's interval: its formula, with R divided and multiplied by a quantile of F.

    F has n − 1 degrees of freedom, and Satterthwaite's for the sum k ρ C + (n + (k n − k − n) ρ) E, where ρ is the ICC
    or 0 if that is negative.
    """
    rho = max(icc, 0)
    error_weight = k * n - k - n
    occasion_part = k * rho * squares.occasions
    error_part = (n + error_weight * rho) * squares.error
    dof = (occasion_part + error_part) ** 2 / (occasion_part**2 / (k - 1) + error_part**2 / ((n - 1) * (k - 1)))

    def icc_with(subject_square: float) -> float:
        total = k * squares.occasions + error_weight * squares.error + n * subject_square
        return n * (subject_square - squares.error) / total

    low = icc_with(squares.subjects / fdtri(n - 1, dof, quantile))
    high = icc_with(squares.subjects * fdtri(dof, n - 1, quantile))
    return low, high


def assess_reliability(
    grids: Iterable[QuantityGrid], retest: str | None, level: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the table of reliability across the factor `retest`, and the table of the values behind it.

    The first has a row for each quantity and cell, of all subjects and of each group. The second has, for each of those
    rows, every subject's values on the first two occasions.
    """
    rows = []
    pairs = []
    for grid in grids:
        if retest is None or retest not in grid.within:
            continue
        for sample in _retest_samples(grid, retest):
            rows.append({"parameter": grid.parameter, "condition": sample.name} | agreement(sample.values, level))
            for subject, (first, second, *_) in zip(sample.subjects, sample.values, strict=True):
                pairs.append((subject, grid.parameter, sample.name, first, second))
    return pd.DataFrame(rows, columns=RELIABILITY_COLUMNS), pd.DataFrame(pairs, columns=PAIR_COLUMNS)


def _retest_samples(grid: QuantityGrid, retest: str) -> Iterator[_RetestSample]:
    """Yield the samples that have enough subjects, and whose values change between occasions by more than rounding."""
    for other_labels, occasions in _cells_by_other_factors(grid, retest).items():
        values = grid.values[:, occasions]
        came_every_time = np.isfinite(values).all(axis=1)
        subjects_by_group = {
            group: came_every_time & in_group for group, in_group in zip(grid.groups, grid.members.T, strict=True)
        }
        if sum(subjects.any() for subjects in subjects_by_group.values()) > 1:
            subjects_by_group = {(): came_every_time, **subjects_by_group}  # all groups together come first

        for group, subjects in subjects_by_group.items():
            if subjects.sum() >= FEWEST_SUBJECTS and np.ptp(values[subjects], axis=1).max() > grid.resolution:
                name = join_labels(grid.condition, *other_labels, *group)
                yield _RetestSample(name, grid.subjects[subjects], values[subjects])


def _cells_by_other_factors(grid: QuantityGrid, retest: str) -> dict[Labels, list[int]]:
    """Return the indices of the cells that differ only in `retest`, by their levels of the other factors."""
    position = grid.within.index(retest)
    cells: dict[Labels, list[int]] = {}
    for index, labels in enumerate(grid.cells):
        other_labels = labels[:position] + labels[position + 1 :]
        cells.setdefault(other_labels, []).append(index)
    return cells

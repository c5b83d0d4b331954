"""Every comparison between cells and between groups that a study's design allows.

Each comparison gives every subject one number: a cell, the mean of all cells, a change, or a change of a change. Those
numbers go to Welch's test, so nothing is assumed about the variances of other cells or groups.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.results.intervals import holm
from armid.studies.cells import Factors, Labels, QuantityGrid, divide_by_counts, join_labels
from armid.studies.comparisons import Comparison, Level, LevelPair, Procedure
from armid.studies.welch import GroupEstimate, estimate_contrast

CONTRAST_COLUMNS = (
    "parameter condition reference difference low high p p_adjusted effect_size unit kind within subjects model"
)
_FEWEST_SUBJECTS = 2  # in each group and cell that is compared, since each needs a variance
_RIDGE = 1e-6  # on the subjects' offsets, so that cells which no subject links keep their observed means


@dataclass(frozen=True, eq=False)
class _Contrast:
    """A difference between two levels of one factor or, in an interaction of two, a difference of such differences.

    Attributes:
        pairs: The levels that are compared, for each of those factors.
        held: The levels at which the other factors are held.
        weights: +1, −1 or 0 for each cell, or for each group.
    """

    pairs: tuple[LevelPair, ...]
    held: tuple[Level, ...]
    weights: Array


@dataclass(frozen=True, eq=False)
class _Sample:
    """The numbers that one row of the table tests.

    Attributes:
        contrasts: The contrast, or the one within subjects and the one between them that interact.
        values: (subjects,), each subject's number, or NaN.
        group_weights: (groups,), the weights on the groups' means of those numbers.
        covariates: (subjects, covariates), or None if the comparison is not adjusted.
        restricted_to: The one group or cell that it is made in, if any.
        averaged_cells: (subjects, cells), the values of which `values` are the means, if they are.
    """

    contrasts: tuple[_Contrast, ...]
    values: Array
    group_weights: Array
    covariates: Array | None = None
    restricted_to: tuple[Level, ...] = ()
    averaged_cells: Array | None = None


def group_contrasts(grids: Iterable[QuantityGrid], factors: Factors, level: float) -> pd.DataFrame:
    """Return the table of contrasts that docs/studies.md describes, with Holm's correction over all its rows.

    A last column, "comparison", holds each row's `Comparison`.
    """
    rows = []
    for grid in grids:
        for sample in _list_samples(grid, factors):
            difference = _test(sample, grid)
            if difference is not None:
                comparison = _identify(sample, factors)
                quantity = {"parameter": grid.parameter, "unit": grid.unit, "comparison": comparison}
                rows.append(quantity | _describe(comparison, factors) | difference.to_row("difference", level))
    table = pd.DataFrame(rows, columns=[*CONTRAST_COLUMNS.split(), "comparison"])
    return table.assign(p_adjusted=holm(table["p"]))


def _list_samples(grid: QuantityGrid, factors: Factors) -> Iterator[_Sample]:
    """Yield the comparisons of each contrast within subjects, and then of each one between groups."""

    def enough_have_cells(cells: list[int]) -> bool:
        has_all = ~np.isnan(grid.values[:, cells]).any(axis=1)
        return bool(has_all.sum() >= _FEWEST_SUBJECTS)

    def enough_are_in_groups(groups: list[int]) -> bool:
        return bool(grid.members[:, groups].sum(axis=0).min() >= _FEWEST_SUBJECTS)

    cell_contrasts = _ContrastFinder(grid.within, grid.cells, enough_have_cells).find_all()
    between_contrasts = _ContrastFinder(factors.between, grid.groups, enough_are_in_groups).find_all()
    for contrast in cell_contrasts:
        yield from _compare_cells(grid, contrast, between_contrasts, factors)
    for contrast in between_contrasts:
        yield from _compare_groups(grid, contrast, factors)


def _compare_cells(
    grid: QuantityGrid, contrast: _Contrast, between_contrasts: Sequence[_Contrast], factors: Factors
) -> Iterator[_Sample]:
    """Yield the subjects' change between cells: averaged over the groups, in each group, and between the groups."""
    cells = np.flatnonzero(contrast.weights)
    changes = grid.values[:, cells] @ contrast.weights[cells]
    group_count = len(grid.groups)
    has_enough = grid.members[~np.isnan(changes)].sum(axis=0) >= _FEWEST_SUBJECTS  # (groups,)

    is_interaction = len(contrast.pairs) > 1
    if group_count > 1 and has_enough.all() and not is_interaction:
        yield _Sample((contrast,), changes, np.full(group_count, 1 / group_count))
    for group in np.flatnonzero(has_enough):
        levels = tuple(map(Level, factors.between, grid.groups[group]))
        yield _Sample((contrast,), changes, np.eye(group_count)[group], restricted_to=levels)

    covariates = grid.covariates[:, cells].mean(axis=1)
    for between in between_contrasts:
        yield _Sample((contrast, between), changes, between.weights, covariates)


def _compare_groups(grid: QuantityGrid, contrast: _Contrast, factors: Factors) -> Iterator[_Sample]:
    """Yield the difference between groups: over all the cells that they have in common, and in each of those."""
    is_present = ~np.isnan(grid.values)
    compared_members = grid.members[:, contrast.weights != 0]
    subject_counts = compared_members.T.astype(int) @ is_present  # (compared groups, cells)
    common_cells = np.flatnonzero((subject_counts >= _FEWEST_SUBJECTS).all(axis=0))

    # Where this grid names the arms by a label, another names every arm by its side, and gives the overall difference.
    has_twin_by_side = "side" in factors.within and any(name in grid.within for name in factors.arm_labels)
    if len(common_cells) > 1 and not has_twin_by_side:
        means = _average_over_cells(grid.values[:, common_cells], grid.members)
        covariates = grid.covariates[:, common_cells]
        mean_covariates = divide_by_counts(np.nansum(covariates, axis=1), (~np.isnan(covariates)).sum(axis=1))
        yield _Sample(
            (contrast,), means, contrast.weights, mean_covariates, averaged_cells=grid.values[:, common_cells]
        )

    for cell in common_cells:
        yield _Sample(
            (contrast,),
            grid.values[:, cell],
            contrast.weights,
            grid.covariates[:, cell],
            restricted_to=tuple(map(Level, grid.within, grid.cells[cell])),
        )


def _average_over_cells(values: Array, members: Array) -> Array:
    """Return each subject's mean of `values` (subjects, cells). It is NaN in a group where nobody has one of the cells."""
    means = np.full(len(values), np.nan)
    for in_group in members.T:
        group_values = values[in_group]
        lacks_a_cell = np.isnan(group_values).all(axis=0).any()
        if not lacks_a_cell:
            means[in_group] = _least_squares_means(group_values)
    return means


def _least_squares_means(values: Array) -> Array:
    """Return each subject's mean of one group's `values` (subjects, cells), with the missing cells filled in.

    The model yᵢⱼ = sᵢ + cⱼ is fitted to the values that are present, and subject i's mean is sᵢ + mean(c). With P the
    matrix of 1 where a value is present, and A = P with each row divided by its sum, eliminating s leaves

        (diag(Σᵢ Pᵢⱼ) − Pᵀ A) c = Σᵢ yᵢⱼ − Aᵀ Σⱼ yᵢⱼ.
    """
    is_present = ~np.isnan(values)
    if is_present.all():
        return values.mean(axis=1)
    observed = np.nan_to_num(values)
    cells_per_subject = is_present.sum(axis=1)
    averaging = is_present / (cells_per_subject[:, None] + _RIDGE)

    normal_matrix = np.diag(is_present.sum(axis=0)) - is_present.T @ averaging
    right_side = observed.sum(axis=0) - averaging.T @ observed.sum(axis=1)
    cell_levels = np.linalg.solve(normal_matrix, right_side)
    subject_offsets = divide_by_counts((observed - is_present * cell_levels).sum(axis=1), cells_per_subject)
    return cell_levels.mean() + subject_offsets


def _test(sample: _Sample, grid: QuantityGrid) -> GroupEstimate | None:
    """Return the difference, or None if a group that it needs has too few subjects or nothing varies."""
    values = sample.values
    covariates = np.zeros((len(values), 0)) if sample.covariates is None else sample.covariates
    is_complete = ~np.isnan(values) & ~np.isnan(covariates).any(axis=1)
    usable_groups = grid.members[is_complete].sum(axis=0) >= _FEWEST_SUBJECTS
    compared_groups = sample.group_weights != 0
    if not usable_groups[compared_groups].all():
        return None

    # Groups that are not compared stay in, since they help to estimate the covariates' slopes.
    members = grid.members[:, usable_groups]
    subjects = is_complete & members.any(axis=1)
    covariate_count = covariates.shape[1]
    weights = np.append(sample.group_weights[usable_groups], np.zeros(covariate_count))
    return estimate_contrast(values[subjects], members[subjects], covariates[subjects], weights, grid.resolution)


def _identify(sample: _Sample, factors: Factors) -> Comparison:
    """Return what the sample compares, and which of the named tests `estimate_contrast` amounts to for it."""
    pairs: list[LevelPair] = []
    held: list[Level] = []
    for contrast in sample.contrasts:
        pairs += contrast.pairs
        held += contrast.held

    if sample.covariates is not None and sample.covariates.shape[1]:
        procedure = Procedure.ADJUSTED
    elif pairs[-1].factor in factors.between:
        procedure = Procedure.WELCH
    elif np.count_nonzero(sample.group_weights) > 1:
        procedure = Procedure.AVERAGED
    else:
        procedure = Procedure.PAIRED

    comparison = Comparison(tuple(pairs), (*held, *sample.restricted_to), procedure)
    if sample.averaged_cells is None:
        return comparison
    has_mean = ~np.isnan(sample.values)
    return comparison._replace(is_over_cells=True, fills_cells=bool(np.isnan(sample.averaged_cells[has_mean]).any()))


def _describe(comparison: Comparison, factors: Factors) -> dict[str, str]:
    """Return the row's columns that say what is compared with what, where, and how."""
    pairs = comparison.pairs
    columns = {"within": join_labels(*(level.label for level in comparison.held)), "model": comparison.procedure.model}
    if len(pairs) == 1:
        [pair] = pairs
        return columns | {"kind": pair.factor, "condition": pair.level, "reference": pair.reference}
    return columns | {
        "kind": "interaction",
        "condition": " x ".join(_unambiguous(pair.level, pair.factor, factors) for pair in pairs),
        "reference": " x ".join(_unambiguous(pair.reference, pair.factor, factors) for pair in pairs),
    }


def _unambiguous(label: str, factor: str, factors: Factors) -> str:
    """Return the label, after its factor's name if another factor has the same label, as in "session 2"."""
    is_ambiguous = sum(label in levels for levels in factors.order.values()) > 1
    if is_ambiguous and factor not in ("condition", "posture", "group"):
        return f"{factor} {label}"
    return label


@dataclass(frozen=True)
class _ContrastFinder:
    """Finds the contrasts among cells, or among groups.

    Attributes:
        factors: The factors that tell them apart.
        combinations: Each cell's or group's levels of those factors.
        has_enough_subjects: Tells whether the cells or groups with these indices can be compared.
    """

    factors: Sequence[str]
    combinations: Sequence[Labels]
    has_enough_subjects: Callable[[list[int]], bool]

    def find_all(self) -> list[_Contrast]:
        """Return the contrasts of each factor, and then the interactions of each two factors."""
        pairs_by_factor = [self._pair_levels(factor) for factor in self.factors]
        contrasts = []
        for pair in itertools.chain.from_iterable(pairs_by_factor):
            contrasts += self._contrasts_of(pair)
        for first_pairs, second_pairs in itertools.combinations(pairs_by_factor, 2):
            for first, second in itertools.product(first_pairs, second_pairs):
                contrasts += self._contrasts_of(first, second)
        return contrasts

    def _pair_levels(self, factor: str) -> list[LevelPair]:
        """Pair each level of the factor with the first earlier level that it can be compared with."""
        position = self.factors.index(factor)
        levels = list(dict.fromkeys(labels[position] for labels in self.combinations))
        pairs = []
        for index, level in enumerate(levels):
            for reference in levels[:index]:
                pair = LevelPair(factor, level, reference)
                if self._contrasts_of(pair):
                    pairs.append(pair)
                    break
        return pairs

    def _contrasts_of(self, *pairs: LevelPair) -> list[_Contrast]:
        """Return the contrast of these pairs at each level of the other factors where the data allow it."""
        compared_factors = {pair.factor for pair in pairs}
        weights_by_held: dict[tuple[Level, ...], Array] = {}
        for index, labels in enumerate(self.combinations):
            label_of = dict(zip(self.factors, labels, strict=True))
            sign = _sign_in_contrast(label_of, pairs)
            if sign:
                held = tuple(
                    Level(factor, label) for factor, label in label_of.items() if factor not in compared_factors
                )
                weights = weights_by_held.setdefault(held, np.zeros(len(self.combinations)))
                weights[index] = sign

        contrasts = []
        for held, weights in weights_by_held.items():
            involved = np.flatnonzero(weights).tolist()
            is_complete = len(involved) == 2 ** len(pairs)  # two for a difference, and four for an interaction
            if is_complete and self.has_enough_subjects(involved):
                contrasts.append(_Contrast(pairs, held, weights))
        return contrasts


def _sign_in_contrast(label_of: dict[str, str], pairs: Sequence[LevelPair]) -> int:
    """Return the product over the pairs of +1 at the level, −1 at the reference, and 0 at any other label."""
    sign = 1
    for pair in pairs:
        if label_of[pair.factor] == pair.reference:
            sign = -sign
        elif label_of[pair.factor] != pair.level:
            return 0
    return sign

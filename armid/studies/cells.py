"""Arranging each quantity's estimates as subjects × cells, which every statistic starts from.

A cell is one combination of the levels of the factors within subjects, such as the condition "rest" on the second day.
A group is one combination of the levels of the factors between subjects.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.mechanics.hand import axial_difference
from armid.model.terms import ROLES
from armid.studies.columns import varies_within_subject

Labels: TypeAlias = tuple[str, ...]  # one level of each of several factors

RELATIVE_ROUNDING = 1e-9  # estimates that differ by less than this share of their size are the same number
_ELEVATIONS = {f"{role}_elevation_deg" for role in ROLES}  # the only angles that do not wrap


@dataclass(frozen=True)
class Factors:
    """A study's design, in columns of the tidy table.

    Attributes:
        order: Each factor's levels, the reference first.
        within: The factors that vary within a subject.
        between: The factors of which each subject has one level.
        adjusted: The covariates.
        arm_labels: Those of `within` that name a subject's arms, such as affected and unaffected.
    """

    order: Mapping[str, Sequence[str]]
    within: tuple[str, ...] = ()
    between: tuple[str, ...] = ()
    adjusted: tuple[str, ...] = ()
    arm_labels: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class QuantityGrid:
    """One quantity, such as an entry of the stiffness, for every subject and cell.

    Attributes:
        parameter: The quantity's name.
        condition: The study's condition if it has only one, and otherwise empty.
        subjects: The subjects' names.
        within: The factors that tell this quantity's cells apart.
        cells: Each cell's levels of those factors.
        groups: Each group's levels of the factors between subjects.
        members: (subjects, groups), True where the subject is in the group.
        values: (subjects, cells) in `unit`, NaN where a subject lacks a cell.
        covariates: (subjects, cells, covariates), NaN where missing.
        scores: By name, each score's values (subjects, cells), NaN where missing.
    """

    parameter: str
    unit: str
    condition: str
    subjects: Array
    within: tuple[str, ...]
    cells: list[Labels]
    groups: list[Labels]
    members: Array
    values: Array
    covariates: Array
    scores: dict[str, Array] = field(default_factory=dict)

    @property
    def resolution(self) -> float:
        """The size below which a standard error is only rounding: the quantity was fixed, or the cells share it."""
        return RELATIVE_ROUNDING * float(np.nanmax(np.abs(self.values)))


def join_labels(*labels: str) -> str:
    """Return a name such as "rest/left", of the labels that are not empty."""
    return "/".join(label for label in labels if label)


def unwrap_orientations(rows: pd.DataFrame) -> pd.Series:
    """Return one quantity's estimates, with orientations unwrapped about their mean so that 179° and 1° lie 2° apart.

    An orientation θ repeats every 180°, so the mean is ½ arg Σ exp(2iθ).
    """
    estimates = rows["estimate"]
    is_orientation = rows["unit"].iloc[0] == "deg" and rows["parameter"].iloc[0] not in _ELEVATIONS
    if not is_orientation:
        return estimates
    resultant = np.exp(2j * np.radians(estimates)).sum()
    mean_deg = np.degrees(np.angle(resultant)) / 2 % 180
    return pd.Series(mean_deg + axial_difference(estimates - mean_deg), rows.index)


def by_quantity(table: pd.DataFrame, factors: Factors, scores: Sequence[str] = ()) -> Iterator[QuantityGrid]:
    """Yield a grid for each quantity of the tidy table, or two where the arms are named both by a label and by side.

    What a fit's conditions or postures share, such as the inertia, counts once.
    """
    finite = table[np.isfinite(table["estimate"])]
    for parameter, rows in finite.groupby("parameter", sort=False):
        within = [name for name in factors.within if not _is_shared_across(rows, name, factors.within)]
        if "side" in rows and "side" not in within and varies_within_subject(rows, "side", holding=within):
            within.append("side")
        unwrapped = rows.assign(estimate=unwrap_orientations(rows))

        arm_labels = [name for name in within if name in factors.arm_labels]
        if arm_labels and "side" in within:
            # Nobody has an affected and an unaffected left arm, so the label and the side are taken in turn.
            without_side = [name for name in within if name != "side"]
            labelled = _rows_of_labelled_arms(unwrapped, arm_labels, without_side)
            if not labelled.empty:
                yield _make_grid(str(parameter), labelled, without_side, factors, scores)
            within = [name for name in within if name not in arm_labels]
        yield _make_grid(str(parameter), unwrapped, within, factors, scores)


def _is_shared_across(rows: pd.DataFrame, factor: str, within: Sequence[str]) -> bool:
    """Tell whether a fit gave this quantity one value for all levels of the factor."""
    if factor not in ("condition", "posture") or not rows["shared"].any():
        return False
    if factor == "condition":
        return True
    # The hand's mass follows from a shared inertia, and still changes with the posture.
    other_factors = [name for name in dict.fromkeys([*within, "side"]) if name != factor and name in rows]
    return not varies_within_subject(rows, "estimate", holding=other_factors)


def _rows_of_labelled_arms(rows: pd.DataFrame, arm_labels: list[str], cell_columns: list[str]) -> pd.DataFrame:
    """Return the rows whose labels pick out one arm of the subject."""
    has_labels = (rows[arm_labels] != "").all(axis=1)
    is_one_arm = rows.groupby(["subject", *cell_columns])["side"].transform("nunique") == 1
    return rows[has_labels & is_one_arm]


def _make_grid(
    parameter: str, rows: pd.DataFrame, within: list[str], factors: Factors, scores: Sequence[str]
) -> QuantityGrid:
    subject_of_row, subjects = pd.factorize(rows["subject"])
    cell_of_row, cells = _factorize_levels(rows, within, factors.order)
    group_of_row, groups = _factorize_levels(rows, factors.between, factors.order)
    members = np.zeros((len(subjects), len(groups)), dtype=bool)
    members[subject_of_row, group_of_row] = True

    def average_by_cell(values: Array) -> Array:
        """Turn (rows, ...) into (subjects, cells, ...), by the mean of the values that are not NaN."""
        totals = np.zeros((len(subjects), len(cells), *values.shape[1:]))
        counts = np.zeros_like(totals)
        np.add.at(totals, (subject_of_row, cell_of_row), np.nan_to_num(values))
        np.add.at(counts, (subject_of_row, cell_of_row), ~np.isnan(values))
        return divide_by_counts(totals, counts)

    conditions = factors.order["condition"]
    return QuantityGrid(
        parameter=parameter,
        unit=rows["unit"].iloc[0],
        condition=conditions[0] if len(conditions) == 1 else "",
        subjects=np.asarray(subjects),
        within=tuple(within),
        cells=cells,
        groups=groups,
        members=members,
        values=average_by_cell(rows["estimate"].to_numpy(dtype=float)),
        covariates=average_by_cell(_encode_covariates(rows, factors.adjusted)),
        scores={name: average_by_cell(rows[name].to_numpy(dtype=float)) for name in scores},
    )


def divide_by_counts(totals: Array, counts: Array) -> Array:
    """Return the means, which are NaN where nothing was counted."""
    return totals / np.where(counts > 0, counts, np.nan)


def _factorize_levels(
    rows: pd.DataFrame, factors: Sequence[str], order: Mapping[str, Sequence[str]]
) -> tuple[Array, list[Labels]]:
    """Return each row's index among the combinations of these factors' levels, and those combinations in order."""
    if not factors:
        return np.zeros(len(rows), dtype=int), [()]

    def rank(labels: Labels) -> list[int]:
        return [order[factor].index(label) for factor, label in zip(factors, labels, strict=True)]

    labels_of_rows = list(rows[list(factors)].itertuples(index=False, name=None))
    combinations = sorted(set(labels_of_rows), key=rank)
    index_of = {labels: index for index, labels in enumerate(combinations)}
    return np.array([index_of[labels] for labels in labels_of_rows]), combinations


def _encode_covariates(rows: pd.DataFrame, covariates: Sequence[str]) -> Array:
    """Return numbers (rows, columns) that are NaN where blank. Text gives a column of 0 and 1 for each label."""
    columns = []
    for name in covariates:
        values = rows[name]
        if values.dtype.kind in "fiu":
            columns.append(values)
            continue
        for label in values.unique():
            if label:
                indicator = (values == label).astype(float)
                columns.append(indicator.where(values != ""))
    if not columns:
        return np.zeros((len(rows), 0))
    return np.column_stack(columns).astype(float)

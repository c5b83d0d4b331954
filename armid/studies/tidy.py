"""The tidy table, with a row for each subject, cell and quantity: building it, and reading the design off it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from armid.analyses.fitted import Fit
from armid.arrays import Array
from armid.errors import ArmidError, suggestion
from armid.results.derived import hand_quantities
from armid.results.key_numbers import is_shown
from armid.results.varying import at_covariate_means
from armid.studies.cells import RELATIVE_ROUNDING, Factors, unwrap_orientations
from armid.studies.columns import ColumnRoles, varies_within_subject
from armid.studies.manifest import Entry

# parameters.csv always has these columns. A limb fills in those that it has, and adds any others.
_BLANK_JOINT_STATE = dict.fromkeys(("q1", "q2", "torque1", "torque2"), np.nan)
_MEAN_KEYS = ("parameter", "unit", "group", "condition", "posture")  # the table of means always has these too
_MEAN_STATISTICS = ("mean", "sd", "subjects")


def tidy_rows(fit: Fit, entry: Entry, level: float) -> pd.DataFrame:
    """Return a row for each cell and quantity of a fit, under the subject and group of `entry`.

    A left arm's hand quantities are mirrored. What the cells share is repeated in each, and marked as `shared`.
    K and B are those at the means of the fit's covariates.
    """
    quantities = hand_quantities(at_covariate_means(fit), parameters=True, mirrored=True)
    covariate_means = {f"mean:{name}": mean for name, (_, mean, _) in fit.variation.typical.items()}
    estimates = quantities.table(level).drop(columns="dof")
    estimates.insert(0, "parameter", [quantity.base for quantity in quantities.entries])

    terms = [fit.model.terms[quantity.term] for quantity in quantities.entries]
    cell_names = np.array([quantity.cell for quantity in quantities.entries])
    is_of_all_cells = cell_names == ""
    is_per_cell = ~is_of_all_cells & np.array([term.per_cell for term in terms])
    is_shared = ~is_per_cell & (len(fit.cells) > 1)
    has_meaning = np.array([is_shown(fit, quantity) for quantity in quantities.entries])

    cell_tables = []
    for cell in fit.cells:
        rows = estimates.assign(
            posture=cell.posture,
            group=entry.group,
            side=cell.arm.side or "right",
            trials=cell.trials,
            shared=is_shared,
            **(_BLANK_JOINT_STATE | fit.model.limb.joint_state(cell) | covariate_means),
        )
        rows.insert(0, "subject", entry.subject)
        rows.insert(1, "condition", cell.condition)
        applies_to_cell = is_of_all_cells | (cell_names == cell.name)
        cell_tables.append(rows[applies_to_cell & has_meaning])

    table = pd.concat(cell_tables, ignore_index=True)
    totals_last = sorted(table.columns, key=lambda name: name.startswith("total_"))
    return table[totals_last]


def rename_clashing_columns(roles: ColumnRoles, table: pd.DataFrame) -> ColumnRoles:
    """Put "manifest_" in front of each of the user's headings that a table of results has too."""
    new_names = {name: f"manifest_{name}" for name in roles.values if name in (*table.columns, *_MEAN_STATISTICS)}

    def rename(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(new_names.get(name, name) for name in names)

    return replace(
        roles,
        values=roles.values.rename(columns=new_names),
        within=rename(roles.within),
        between=rename(roles.between),
        adjusted=rename(roles.adjusted),
        scores=rename(roles.scores),
        inferred=rename(roles.inferred),
        retest=None if roles.retest is None else new_names.get(roles.retest, roles.retest),
    )


def add_manifest_columns(table: pd.DataFrame, manifest_values: pd.DataFrame) -> pd.DataFrame:
    """Replace the column `entries`, which numbers the manifest's rows behind each estimate, by those rows' values."""
    set_of_row, entry_sets = pd.factorize(table["entries"])
    added = {}
    for name, column in manifest_values.items():
        merged = [_merge_values(column.iloc[list(entry_numbers)]) for entry_numbers in entry_sets]
        added[name] = pd.Series(merged, dtype=column.dtype).iloc[set_of_row].set_axis(table.index)
    return pd.concat([table.drop(columns="entries"), pd.DataFrame(added, index=table.index)], axis=1)


def _merge_values(values: pd.Series) -> float | str:
    """Return one value for several files: the mean of numbers, or a list of the different texts."""
    if values.dtype.kind == "f":
        return values.mean()
    return "; ".join(text for text in values.unique() if text)


def find_factors(table: pd.DataFrame, roles: ColumnRoles, manifest_labels: Mapping[str, Sequence[str]]) -> Factors:
    """Return the design of what could be fitted. `manifest_labels` has each factor's labels in the manifest's order.

    Any factor, even the condition, lies between subjects if each subject has only one of its levels.
    """
    order = {}
    for name in ("condition", "posture", "group", "side", *roles.within, *roles.between):
        order[name] = _order_levels(table[name], manifest_labels.get(name, ()))

    within = []
    between = []
    for name, levels in order.items():
        if len(levels) < 2 or (name == "side" and not roles.compares_sides):
            continue
        if not varies_within_subject(table, name):
            between.append(name)
        elif name != "side":
            within.append(name)
    between.sort(key=lambda name: name != "group")  # the group comes first
    arm_labels = [name for name in within if not varies_within_subject(table, name, holding=["side"])]

    # The side is a factor too, unless another one names the arms in the same words for every group.
    labels_replace_side = not roles.compares_sides and all(
        _is_labelled_alike(table, name, between) for name in arm_labels
    )
    if varies_within_subject(table, "side", holding=within if labels_replace_side else ()):
        within.append("side")
    return Factors(order, tuple(within), tuple(between), roles.adjusted, tuple(arm_labels))


def _order_levels(fitted_labels: pd.Series, manifest_labels: Sequence[str]) -> list[str]:
    """Return the levels that were fitted: in the manifest's order, and then those that only the recordings name."""
    fitted = dict.fromkeys(fitted_labels)
    in_manifest = [label for label in manifest_labels if label and label in fitted]
    return list(dict.fromkeys([*in_manifest, *fitted]))


def _is_labelled_alike(table: pd.DataFrame, factor: str, between: list[str]) -> bool:
    """Tell whether the factor is never blank, and has the same labels in every group."""
    if (table[factor] == "").any():
        return False
    if not between:
        return True
    label_sets = table.groupby(between)[factor].agg(frozenset)
    return len(set(label_sets)) == 1


def choose_outcomes(table: pd.DataFrame, requested: Sequence[str]) -> list[str]:
    """Return the requested quantities, or else all; but none that repeats an earlier one, as a symmetric entry does."""
    estimates = {str(name): values.to_numpy() for name, values in table.groupby("parameter", sort=False)["estimate"]}
    outcomes: list[str] = []
    for name in requested or estimates:
        if name not in estimates:
            raise ArmidError(f"outcomes: the fits have no '{name}'. {suggestion(name, estimates)}")
        if not any(_are_same(estimates[earlier], estimates[name]) for earlier in outcomes):
            outcomes.append(name)
    return outcomes


def _are_same(first: Array, second: Array) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=RELATIVE_ROUNDING, atol=0, equal_nan=True)


def group_means(table: pd.DataFrame, factors: Sequence[str] = ()) -> pd.DataFrame:
    """Return the mean and standard deviation over subjects of each quantity, in each group and cell of all `factors`."""
    unwrapped = pd.concat([unwrap_orientations(rows) for _, rows in table.groupby("parameter", sort=False)])
    extra_keys = [name for name in factors if name not in _MEAN_KEYS]
    by_cell = table.assign(estimate=unwrapped).groupby([*_MEAN_KEYS, *extra_keys], sort=False)
    means = by_cell["estimate"].agg(mean="mean", sd="std", subjects="count").reset_index()
    means = means[[*_MEAN_KEYS, *_MEAN_STATISTICS, *extra_keys]]

    quantity_of_row, _ = pd.factorize(means["parameter"])
    return means.iloc[np.argsort(quantity_of_row, kind="stable")].reset_index(drop=True)

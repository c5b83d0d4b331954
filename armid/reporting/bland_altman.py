"""Draw the agreement between a test and its retest."""

from __future__ import annotations

from statistics import NormalDist
from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.axes import Axes

from armid.errors import ArmidError, listing, suggestion
from armid.reporting.number_text import format_numbers
from armid.reporting.panels import add_legend_above
from armid.reporting.study_labels import list_levels, name_cell, name_combinations
from armid.reporting.style import GREY, colour, marker, prepare_axes, wrap_label
from armid.reporting.wording import format_quantity

if TYPE_CHECKING:
    from armid.studies.analysis import Study


def list_retest_cells(study: Study, parameter: str) -> list[str]:
    """Return the conditions of `study.retest_pairs`, less those that are one group's part of another condition."""
    pairs = study.retest_pairs
    cells = list(pairs.loc[pairs["parameter"] == parameter, "condition"].unique())
    cells_of_one_group: set[str] = set()
    for group in name_combinations(study, study.between):
        if any(group):
            cells_of_one_group.update("/".join(filter(None, [cell, *group])) for cell in cells)
    return [cell for cell in cells if cell not in cells_of_one_group]


def plot_bland_altman(
    study: Study, ax: Axes | None = None, *, parameter: str = "k11", condition: str | None = None
) -> Axes:
    """Draw each subject's retest less test against their mean, with the mean difference and the limits of agreement.

    `condition` is one of those in `study.reliability`, by default the first. The limits are mean ± z SD.

    Args:
        study: A `Study`.
        ax: The axes to draw on. By default, new ones.
        parameter: A parameter or a quantity at the hand, such as "k11".
        condition: The cell, as `study.reliability` names it. By default the first.

    Returns:
        The axes.
    """
    pairs = _select_pairs(study, parameter, condition)
    ax = prepare_axes(ax)
    means = (pairs["first"] + pairs["second"]) / 2
    differences = pairs["second"] - pairs["first"]

    subjects = study.parameters.drop_duplicates("subject")
    group_by_subject = dict(zip(subjects["subject"], list_levels(subjects, study.between), strict=True))
    for index, (group, name) in enumerate(name_combinations(study, study.between).items()):
        in_group = [group_by_subject[subject] == group for subject in pairs["subject"]]
        if any(in_group):
            label = wrap_label(name) or None
            ax.plot(
                means[in_group], differences[in_group], marker(index), color=colour(index), markersize=5, label=label
            )
    _draw_limits_of_agreement(ax, differences, study.level)

    unit = study.parameters.loc[study.parameters["parameter"] == parameter, "unit"].iloc[0]
    cell = name_cell(study, pairs["condition"].iloc[0])
    ax.set_xlabel(f"Mean of test and retest\n{wrap_label(format_quantity(parameter, unit), 40)}")
    ax.set_ylabel(f"Retest − test\n{wrap_label(cell)}".strip())
    ax.margins(0.08)
    ax.locator_params(axis="x", nbins=4)
    add_legend_above(ax, columns=2)
    return ax


def _select_pairs(study: Study, parameter: str, condition: str | None) -> pd.DataFrame:
    """Return the rows of `study.retest_pairs` for this parameter and condition: one for each subject."""
    all_pairs = study.retest_pairs
    if all_pairs.empty:
        raise ArmidError(f"the study has no retest to draw. {study.why_empty['retest_pairs']}")
    pairs = all_pairs[all_pairs["parameter"] == parameter]
    if pairs.empty:
        known = all_pairs["parameter"].unique()
        raise ArmidError(f"the study has no retest of '{parameter}'. {suggestion(parameter, known)}")

    conditions = list(pairs["condition"].unique())
    if condition is None:
        condition = conditions[0]
    if condition not in conditions:
        raise ArmidError(f"the retest has no condition '{condition}'. It has {listing(map(repr, conditions))}.")
    return pairs[pairs["condition"] == condition]


def _draw_limits_of_agreement(ax: Axes, differences: pd.Series, level: float) -> None:
    """Draw and label the mean difference, and mean ± z SD, where z is the normal quantile at (1 + level) / 2."""
    bias = differences.mean()
    half_width = NormalDist().inv_cdf((1 + level) / 2) * differences.std()
    heights = [bias, bias - half_width, bias + half_width]
    labels = format_numbers(heights, half_width)
    for height, label, style in zip(heights, labels, ("-", "--", "--"), strict=True):
        ax.axhline(height, color=GREY, linestyle=style, linewidth=1, zorder=1)
        ax.annotate(label, (1.02, height), xycoords=ax.get_yaxis_transform(), va="center", fontsize="small", color=GREY)

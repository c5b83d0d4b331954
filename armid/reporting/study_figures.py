"""Draw one quantity of a study for every subject: across the cells, or against the background torque.

In these figures a cell is a combination of the factors within subjects, and a group one of those between subjects.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from armid.arrays import Array
from armid.errors import ArmidError, listing, suggestion
from armid.model.limb import Limb
from armid.reporting.panels import add_legend_above, label_cells
from armid.reporting.study_labels import blank_redundant_sides, list_diagonal_names, list_levels, name_combinations
from armid.reporting.style import colour, marker, prepare_axes, wrap_label
from armid.reporting.wording import format_quantity, is_ellipse_size

if TYPE_CHECKING:
    from armid.studies.analysis import Study

# On an axis where the cells are 1 apart.
_GROUP_SPACING = 0.12
_MAX_CLUSTER_WIDTH = 0.6  # of a cell's groups together
_DOTS_OFFSET = 0.05  # of subjects' dots that no line joins, which would otherwise hide behind the error bar

_MAX_CELLS_FOR_LARGE_MARKERS = 6
_CHARACTERS_ACROSS = 30  # that fit under a panel, for the names of all its cells


class FigureFactors(NamedTuple):
    """The factors whose levels make a figure's cells, and those that make its groups."""

    of_cells: Sequence[str]
    of_groups: Sequence[str]


class PlacedRows(NamedTuple):
    """Rows of `study.parameters` with the further columns "cell" and "group", which index these names."""

    rows: pd.DataFrame
    cell_names: list[str]
    group_names: list[str]


def choose_figure_factors(study: Study) -> FigureFactors:
    """Return the factors of cells and of groups. With none within subjects, the last between them makes the cells."""
    if study.factors:
        return FigureFactors(study.factors, study.between)
    if study.between:
        return FigureFactors(study.between[-1:], study.between[:-1])
    return FigureFactors(("condition",), ())


def select_parameter(study: Study, parameter: str) -> pd.DataFrame:
    """Return one parameter's rows of `study.parameters`, with orientations unwrapped so that they can be averaged."""
    from armid.studies.cells import unwrap_orientations

    rows = study.parameters[study.parameters["parameter"] == parameter]
    if rows.empty:
        known = study.parameters["parameter"].unique()
        raise ArmidError(f"the study has no '{parameter}'. {suggestion(parameter, known)}")
    return rows.assign(estimate=unwrap_orientations(rows))


def place_rows(study: Study, rows: pd.DataFrame) -> PlacedRows:
    """Number the cell and the group of each row."""
    factors = choose_figure_factors(study)
    cells = name_combinations(study, factors.of_cells)
    groups = name_combinations(study, factors.of_groups)
    labelled_rows = blank_redundant_sides(study, rows)
    cell_indices = [list(cells).index(levels) for levels in list_levels(labelled_rows, factors.of_cells)]
    group_indices = [list(groups).index(levels) for levels in list_levels(labelled_rows, factors.of_groups)]
    return PlacedRows(rows.assign(cell=cell_indices, group=group_indices), list(cells.values()), list(groups.values()))


def _label_quantity(rows: pd.DataFrame) -> str:
    return wrap_label(format_quantity(rows["parameter"].iloc[0], rows["unit"].iloc[0]), 30)


def plot_paired(study: Study, ax: Axes | None = None, *, parameter: str = "k11") -> Axes:
    """Draw a line per subject across the cells, and each group's mean with its standard error.

    A line joins only cells that differ in one factor, so it breaks where the next session or posture starts.

    Args:
        study: A `Study`.
        ax: The axes to draw on. By default, new ones.
        parameter: A parameter or a quantity at the hand, such as "k11".

    Returns:
        The axes.
    """
    rows, cell_names, group_names = place_rows(study, select_parameter(study, parameter))
    ax = prepare_axes(ax)
    cell_positions = np.arange(len(cell_names))
    spacing = min(_GROUP_SPACING, _MAX_CLUSTER_WIDTH / len(group_names))
    group_offsets = spacing * (np.arange(len(group_names)) - (len(group_names) - 1) / 2)

    breaks = _find_breaks(study)

    def broken(values: Array | pd.Series | pd.DataFrame) -> Array:
        return np.insert(np.asarray(values, dtype=float), breaks, np.nan, axis=0)

    for group, group_name in enumerate(group_names):
        group_rows = rows[rows["group"] == group]
        estimates = group_rows.pivot_table("estimate", index="cell", columns="subject").reindex(cell_positions)
        if estimates.empty:
            continue
        x = broken(cell_positions + group_offsets[group])
        subjects_x = x if study.factors else x - _DOTS_OFFSET
        ax.plot(subjects_x, broken(estimates), ".-", color=colour(group), alpha=0.3, linewidth=0.8, markersize=4)
        ax.errorbar(
            x,
            broken(estimates.mean(axis=1)),
            broken(estimates.sem(axis=1)),
            color=colour(group),
            marker=marker(group),
            markersize=6 if len(cell_names) <= _MAX_CELLS_FOR_LARGE_MARKERS else 4,
            linestyle="-" if study.factors else "",
            linewidth=1.8,
            capsize=3,
            label=wrap_label(group_name) or None,
        )

    negative = rows[rows["estimate"] < 0]
    if is_ellipse_size(parameter) and len(negative):
        x = negative["cell"] + group_offsets[negative["group"]]
        ax.plot(x, negative["estimate"], "x", color="black", label="negative size: unstable")
    label_cells(ax, cell_positions, cell_names, _CHARACTERS_ACROSS)
    ax.set(xlim=(-0.5, len(cell_names) - 0.5), ylabel=_label_quantity(rows))
    add_legend_above(ax, columns=2)
    return ax


def _find_breaks(study: Study) -> list[int]:
    """Return the index of each cell that differs from the one before it in more than one factor."""
    cells = name_combinations(study, choose_figure_factors(study).of_cells)
    breaks = []
    for index, (previous, cell) in enumerate(itertools.pairwise(cells), 1):
        if np.not_equal(previous, cell).sum() > 1:
            breaks.append(index)
    return breaks


def name_joint_stiffnesses(limb: Limb) -> dict[int, str]:
    """Return the name of each joint's stiffness by the joint's number, from 1. A fit at the hand has no joints."""
    if limb is limb.hand:
        return {}
    return dict(enumerate(list_diagonal_names(limb, "stiffness"), 1))


def plot_against_torque(study: Study, ax: Axes | None = None, *, joint: int = 1) -> Axes:
    """Draw a joint's stiffness against the size of its background torque, with the mean of the subjects' lines.

    Args:
        study: A `Study`.
        ax: The axes to draw on. By default, new ones.
        joint: The joint, counted from 1.

    Returns:
        The axes.
    """
    parameter = _find_joint_stiffness(study.limb, joint)
    rows, cell_names, group_names = place_rows(study, select_parameter(study, parameter))
    ax = prepare_axes(ax)
    torques = rows[f"torque{joint}"].abs()

    # The colour is the cell's and the marker is the group's.
    for cell, cell_name in enumerate(cell_names):
        for group in range(len(group_names)):
            selected = (rows["cell"] == cell) & (rows["group"] == group)
            estimates = rows.loc[selected, "estimate"]
            label = wrap_label(cell_name) if group == 0 else None
            ax.plot(
                torques[selected], estimates, marker(group), color=colour(cell), markersize=4, alpha=0.8, label=label
            )
    if len(group_names) > 1:  # empty lines give the legend a key for each marker
        for group, group_name in enumerate(group_names):
            label = wrap_label(group_name)
            ax.add_line(
                Line2D([], [], color="black", linestyle="", marker=marker(group), fillstyle="none", label=label)
            )

    torque_range = np.array([0, torques.max()])
    for line in study.torque_slopes[study.torque_slopes["parameter"] == parameter].itertuples():
        ax.plot(torque_range, line.intercept + line.slope * torque_range, color="black")
    ax.set(xlabel=f"Background {study.limb.axes[joint - 1]} torque (N m)", ylabel=_label_quantity(rows))
    add_legend_above(ax)
    return ax


def _find_joint_stiffness(limb: Limb, joint: int) -> str:
    names = name_joint_stiffnesses(limb)
    if not names:
        raise ArmidError("a study at the hand has no joint torques. Draw its parameters with plot_paired.")
    if joint not in names:
        joints = [f"{number} ({axis})" for number, axis in enumerate(limb.axes, 1)]
        raise ArmidError(f"joint is {joint}, but this study has {listing(joints)}.")
    return names[joint]

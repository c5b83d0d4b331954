"""Draw a study's ellipses: on the mean arm or, where too many would lie on one another, in a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.angles import turns_apart
from armid.mechanics.arm import Arm
from armid.model.terms import Term
from armid.reporting.ellipses import (
    DRAWN_SEMI_AXIS,
    MAX_ELLIPSES_AT_HAND,
    arrange_in_row,
    draw_arm,
    finish_arm_axes,
    longest_semi_axis,
    note_instability,
    project_on_plane,
    trace_ellipse,
)
from armid.reporting.panels import add_legend_above
from armid.reporting.study_figures import PlacedRows, choose_figure_factors, place_rows, select_parameter
from armid.reporting.style import colour, line_style, prepare_axes, wrap_label

if TYPE_CHECKING:
    from armid.studies.analysis import Study

_MAX_SUBJECTS = 40  # whose ellipses are drawn under a mean; the mean itself is of all


@dataclass(frozen=True, eq=False)
class _GroupEllipses:
    """The subjects' ellipses of one group in one cell.

    Attributes:
        matrices: (subjects, axes, axes) at the hand.
        outlines: (subjects, 2, points), in the plane of the drawing and the matrices' unit.
    """

    group: int
    cell: int
    posture: str
    matrices: Array
    outlines: Array

    @property
    def instability_note(self) -> str:
        """What to add to the label, if the mean matrix is unstable."""
        return note_instability(self.matrices.mean(axis=0))

    def draw(self, ax: Axes, centre: Array, scale: float, line_colour: str, style_index: int, label: str) -> None:
        """Draw the subjects' ellipses faintly, and their mean over them."""
        outlines = centre[:, None] + scale * self.outlines
        x, y = outlines[:_MAX_SUBJECTS].transpose(1, 2, 0)  # each (points, subjects)
        ax.plot(x, y, color=line_colour, linewidth=0.5, alpha=0.25)
        mean_x, mean_y = outlines.mean(axis=0)
        style = line_style(style_index)
        ax.plot(mean_x, mean_y, linestyle=style, color=line_colour, linewidth=1.5, label=label or None, zorder=3)


def has_crowded_posture(study: Study) -> bool:
    """Return whether too many means share one posture to be drawn at its hand."""
    factors = choose_figure_factors(study)
    columns = list(dict.fromkeys(["posture", *factors.of_cells, *factors.of_groups]))
    means_per_posture = study.parameters[columns].drop_duplicates()["posture"].value_counts()
    return bool(means_per_posture.max() > MAX_ELLIPSES_AT_HAND)


def plot_group_ellipses(study: Study, ax: Axes | None = None, *, term: str = "stiffness", plane: str = "xy") -> Axes:
    """Draw the mean ellipse of each group and cell over those of its subjects; or their shadows on `plane`.

    They are drawn on the mean right arm, unless more than four share a posture: then the cells stand side by side.

    Args:
        study: A `Study`.
        ax: The axes to draw on. By default, new ones.
        term: The matrix, such as "stiffness" (N m/rad; N/m at the hand) or "damping".
        plane: On three axes, the plane of the shadow: "xy", "xz" or "yz".

    Returns:
        The axes.
    """
    hand = study.limb.hand
    if not hand:
        raise ArmidError("a study of one joint has no ellipses. Draw its parameters with plot_paired.")
    hand_term = hand.terms[term]
    placed = place_rows(study, pd.concat([select_parameter(study, name) for name in hand_term.names]))

    all_ellipses = []
    for (group, cell), rows in placed.rows.groupby(["group", "cell"]):
        entries = rows.pivot_table("estimate", index="subject", columns="parameter")[list(hand_term.names)]
        matrices = entries.to_numpy().reshape(-1, len(hand.axes), len(hand.axes))
        outlines = trace_ellipse(project_on_plane(matrices, hand.axes, plane))
        all_ellipses.append(_GroupEllipses(group, cell, rows["posture"].iloc[0], matrices, outlines))

    ax = prepare_axes(ax)
    if has_crowded_posture(study):
        _draw_in_row(ax, all_ellipses, placed, hand_term, plane)
    else:
        _draw_at_hands(ax, study, all_ellipses, placed, hand_term, plane)
    return ax


def _draw_in_row(ax: Axes, all_ellipses: Sequence[_GroupEllipses], placed: PlacedRows, term: Term, plane: str) -> None:
    """Give each cell a place in a row, and each group a colour."""
    outlines = np.concatenate([ellipses.outlines for ellipses in all_ellipses])
    centres = arrange_in_row(ax, outlines, placed.cell_names, term, plane)
    groups_in_legend = set()
    for ellipses in all_ellipses:
        centre = centres[ellipses.cell]
        label = "" if ellipses.group in groups_in_legend else wrap_label(placed.group_names[ellipses.group])
        groups_in_legend.add(ellipses.group)
        ellipses.draw(ax, centre, scale=1, line_colour=colour(ellipses.group), style_index=0, label=label)
        ax.annotate(ellipses.instability_note.strip(), tuple(centre), rotation=90, ha="center", va="center")
    add_legend_above(ax)


def _draw_at_hands(
    ax: Axes, study: Study, all_ellipses: Sequence[_GroupEllipses], placed: PlacedRows, term: Term, plane: str
) -> None:
    """Draw the mean arm in each posture with its ellipses. The colour is the cell's and the line style is the group's."""
    hands = {posture: _draw_mean_arm(ax, study, rows) for posture, rows in placed.rows.groupby("posture")}
    longest = max(longest_semi_axis(ellipses.matrices) for ellipses in all_ellipses)
    scale = DRAWN_SEMI_AXIS / longest
    for ellipses in all_ellipses:
        names = [placed.cell_names[ellipses.cell], placed.group_names[ellipses.group]]
        label = wrap_label(", ".join(filter(None, names)), 30) + ellipses.instability_note
        ellipses.draw(ax, hands[ellipses.posture], scale, colour(ellipses.cell), ellipses.group, label)
    finish_arm_axes(ax, longest, term, plane)


def _draw_mean_arm(ax: Axes, study: Study, rows: pd.DataFrame) -> Array:
    """Draw the mean planar two-link arm in these rows' mean posture, and return the position of its hand.

    Where the lengths or the joint angles are not known, nothing is drawn and the hand is at the origin.
    """
    lengths = []
    for fit in study.fits.values():
        lengths += [cell.arm.lengths for cell in fit.cells if cell.arm.has_lengths]
    postures = rows[["q1", "q2"]].dropna().to_numpy()
    if not lengths or not len(postures):
        return np.zeros(2)
    angles = (postures - turns_apart(postures)).mean(axis=0)
    upper_arm, forearm = np.mean(lengths, axis=0)
    return draw_arm(ax, angles, Arm.from_dict({"upper_arm": upper_arm, "forearm": forearm}))

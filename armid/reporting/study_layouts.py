"""Lay out a study's whole figures: their panels, arranged to suit its design, and their captions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from armid.model.terms import ROLES
from armid.reporting.bland_altman import list_retest_cells, plot_bland_altman
from armid.reporting.ellipses import caption_ellipses, draw_ellipse_panels, list_planes
from armid.reporting.panels import (
    COLUMN_WIDTH,
    FULL_WIDTH,
    WIDTH_PER_CELL,
    CaptionedFigure,
    Panel,
    draw_panels,
    label_cells_once,
)
from armid.reporting.study_ellipses import has_crowded_posture, plot_group_ellipses
from armid.reporting.study_figures import (
    choose_figure_factors,
    name_joint_stiffnesses,
    plot_against_torque,
    plot_paired,
)
from armid.reporting.study_labels import choose_leading_outcomes, name_combinations
from armid.reporting.wording import format_level

if TYPE_CHECKING:
    from armid.studies.analysis import Study

FIGURE_NAMES = ("ellipses", "paired", "torque", "bland_altman")  # all that a study can have

# A panel with more cells must be wider, so fewer of them stand in a row.
_MAX_CELLS_FOR_THREE_COLUMNS = 5
_MAX_CELLS_FOR_TWO_COLUMNS = 14
_MAX_RETEST_ROWS = 4
_HALF_WIDTH = FULL_WIDTH / 2  # inches


def lay_out_figures(study: Study) -> Iterator[CaptionedFigure]:
    """Yield every figure that the study has the data for."""
    yield from _lay_out_ellipses(study)
    yield lay_out_paired(study)
    yield from _lay_out_torque(study)
    if len(study.retest_pairs):
        yield _lay_out_retest(study)


def _count_cells(study: Study) -> int:
    return len(name_combinations(study, choose_figure_factors(study).of_cells))


def _lay_out_ellipses(study: Study) -> Iterator[CaptionedFigure]:
    hand = study.limb.hand
    planes = list_planes(study.limb)
    if not hand or not planes:
        return
    estimated = set(study.parameters["parameter"])
    terms = [term for term in ROLES if term in hand.terms and hand.terms[term].names[0] in estimated]
    if not terms:
        return
    panels: list[Panel] = []
    for plane in planes:
        panels += [partial(plot_group_ellipses, study, term=term, plane=plane) for term in terms]
    figure = draw_ellipse_panels(panels, len(terms), _count_cells(study), in_rows=has_crowded_posture(study))
    caption = f"{caption_ellipses(terms, planes)} Thick lines are means and thin ones subjects; left arms are mirrored."
    yield CaptionedFigure("ellipses", caption, figure)


def lay_out_paired(study: Study) -> CaptionedFigure:
    """Return the figure with a panel of `plot_paired` for each leading outcome."""
    panels = [partial(plot_paired, study, parameter=name) for name in choose_leading_outcomes(study)]
    cell_count = _count_cells(study)
    if cell_count <= _MAX_CELLS_FOR_THREE_COLUMNS:
        columns = min(3, len(panels))
        width = max(COLUMN_WIDTH * columns, _HALF_WIDTH)
    else:
        columns = min(2, len(panels)) if cell_count <= _MAX_CELLS_FOR_TWO_COLUMNS else 1
        width = max(FULL_WIDTH, WIDTH_PER_CELL * cell_count)
    figure = draw_panels(panels, columns=columns, row_height=2.7, width=width)
    label_cells_once(figure, columns)
    mark = "line" if study.factors else "dot"
    return CaptionedFigure("paired", f"A {mark} per subject, and the mean with its standard error.", figure)


def _lay_out_torque(study: Study) -> Iterator[CaptionedFigure]:
    with_slopes = set(study.torque_slopes["parameter"])
    joints = [joint for joint, name in name_joint_stiffnesses(study.limb).items() if name in with_slopes]
    if not joints:
        return
    panels = [partial(plot_against_torque, study, joint=joint) for joint in joints]
    columns = min(2, len(panels))
    figure = draw_panels(panels, columns=columns, row_height=3.6, width=_HALF_WIDTH * columns)
    caption = "Joint stiffness against background torque, with the mean of the subjects' lines."
    yield CaptionedFigure("torque", caption, figure)


def _lay_out_retest(study: Study) -> CaptionedFigure:
    """Return a Bland-Altman plot of each cell, for as many of the leading outcomes as have room."""
    retested = list(study.retest_pairs["parameter"].unique())
    outcomes = [name for name in choose_leading_outcomes(study) if name in retested] or retested[:1]
    cells_by_outcome = {name: list_retest_cells(study, name) for name in outcomes}
    cell_count = max(len(cells) for cells in cells_by_outcome.values())
    columns = 2 if cell_count in (2, 4) else 3  # so that, where it can, each outcome starts a row
    outcome_count = max(_MAX_RETEST_ROWS * columns // cell_count, 1)

    panels: list[Panel] = []
    for name in outcomes[:outcome_count]:
        panels += [partial(plot_bland_altman, study, parameter=name, condition=cell) for cell in cells_by_outcome[name]]
    figure = draw_panels(panels, columns=columns, row_height=2.7, width=8 if columns == 2 else None)
    caption = (
        f"Bland-Altman plots of each subject's first two levels of {study.retest}. The solid line is the mean "
        f"difference, and the dashed ones are the {format_level(study.level)} limits of agreement."
    )
    return CaptionedFigure("bland_altman", caption, figure)

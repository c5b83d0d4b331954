"""The top of a fit's report: the verdict, the figures and the key numbers; and the list of what a paper must state."""

from collections.abc import Iterator, Sequence
from functools import partial

from armid.analyses.fitted import Fit
from armid.reporting.ellipses import plot_ellipses
from armid.reporting.fit_overview import has_ellipse_panel
from armid.reporting.load_figures import plot_torque
from armid.reporting.methods_text import list_fitted_flaws, state_failed_checks
from armid.reporting.number_text import MINUS
from armid.reporting.page import Point, Section, embed_figures
from armid.reporting.panels import CaptionedFigure, draw_panels
from armid.reporting.readable import ReadableTable, Row
from armid.reporting.wording import format_level
from armid.results.budget import interval_note
from armid.results.key_numbers import KeyNumber, interval_heading, key_numbers
from armid.results.labels import describe_check
from armid.results.opening import (
    describe_experiment,
    describe_method,
    describe_perturbations,
    describe_postures,
    join_with_and,
    verdict_text,
)
from armid.results.summary import reflex_note, variation_sentences
from armid.results.verdicts import check_outcome

# Inches. A figure this wide can be read on a phone without scrolling, and two stand side by side on a laptop.
_FIGURE_WIDTH = 4.4
_FIGURE_HEIGHT = 4.0
_LOAD_PANEL_HEIGHT = 2.0


def make_opening(fit: Fit, level: float) -> list[Section]:
    """Return the sections that come before the warnings."""
    experiment = describe_experiment(fit)
    introduction = f"{experiment[0].upper()}{experiment[1:]}. {describe_method(fit)}"
    figures = embed_figures(_draw_figures(fit, level))
    return [
        Section("", [introduction], figures=figures, lead=verdict_text(fit), has_small_figures=True),
        Section("Key numbers", table=_tabulate_key_numbers(fit, level)),
    ]


def _draw_figures(fit: Fit, level: float) -> Iterator[CaptionedFigure]:
    if has_ellipse_panel(fit):
        figure = draw_panels([partial(plot_ellipses, fit, level=level)], row_height=_FIGURE_HEIGHT, width=_FIGURE_WIDTH)
        seen = ", seen from above" if fit.model.limb.has_vertical_axis else ""
        caption = (
            f"The stiffness ellipse at the hand{seen}. The hand is hardest to move along its long axis. "
            f"The band is the {interval_heading(fit, level)} at each point."
        )
        yield CaptionedFigure("arm", caption, figure)
    if fit.traces:
        count = len(fit.model.limb.axes)
        panels = [partial(plot_torque, fit, joint=joint) for joint in range(1, count + 1)]
        figure = draw_panels(panels, row_height=_LOAD_PANEL_HEIGHT, width=_FIGURE_WIDTH)
        for ax in figure.axes:
            ax.label_outer()
        caption = (
            f"The measured {fit.model.limb.load_name} about each trial's mean, and its prediction by a fit that left those "
            "data out."
        )
        yield CaptionedFigure("loads", caption, figure)


def _tabulate_key_numbers(fit: Fit, level: float) -> ReadableTable:
    """Return three columns, which fit a phone. A quantity that differs between cells gets a row for each."""
    groups: dict[str, list[Sequence[str]]] = {}
    for number in key_numbers(fit, level):
        cell = number.parameter.cell
        if cell and number.is_cross_term:
            continue
        subheading = f"{number.heading}: {_label(number)}" if cell else number.heading
        texts = [text.replace("-", MINUS) for text in (number.estimate_text, number.interval_text)]
        groups.setdefault(subheading, []).append([cell or _label(number), *texts])
    rows = [Row(cells, subheading) for subheading, group in groups.items() for cells in group]
    note = " ".join([*variation_sentences(fit), interval_note(fit), reflex_note(fit)])
    return ReadableTable(["", "Estimate", interval_heading(fit, level)], [False, True, True], rows, [note])


def _label(number: KeyNumber) -> str:
    return f"{number.meaning} ({number.symbol})" if number.meaning and number.symbol else number.label


def make_checklist(fit: Fit, level: float) -> Section:
    """Return what a paper must state besides the estimates."""
    trials = f"{fit.trials} fitted, and {'these' if fit.excluded else 'none'} left out"
    trials += f": {', '.join(fit.excluded)}." if fit.excluded else "."
    perturbations = describe_perturbations(fit, with_timing=True)
    checks = [f"{describe_check(check.name)}, {check_outcome(fit, check)}" for check in fit.model_checks]
    points = [
        Point("Estimates:", f"each with its {interval_heading(fit, level)}."),
        Point("Posture:", f"{describe_postures(fit)}."),
        Point(
            "Perturbations:",
            f"{perturbations}, as read off the recording."
            if perturbations
            else "state their size and shape from your protocol, since this fit does not record them.",
        ),
        Point("Method:", describe_method(fit).replace("Fitted", "fitted", 1)),
        Point("Trials:", trials),
        Point("Corrected for:", f"{_list_corrections(fit, level)}."),
        Point("Checks:", f"{'; '.join(checks) or 'none were made'}."),
    ]
    limits = " ".join(state_failed_checks(fit))
    if limits:
        points.append(Point("Limitations:", limits))
    if fit.intervals == "textbook":
        points[0] = Point(
            "Estimates:", f"fit again without textbook intervals, which do not hold {format_level(level)}."
        )
    return Section("What to report in a paper", points=points)


def _list_corrections(fit: Fit, level: float) -> str:
    corrections = list(fit.corrections)
    if fit.flaws:
        corrections += list_fitted_flaws(fit, level)
    if fit.geometry:
        corrections.append("the measured geometry")
    if fit.muscle_rows:
        corrections.append(f"a lag of the muscles of {1000 * fit.muscle_rows[0].estimate:.1f} ms")
    if fit.setup.recording.converted:
        corrections.append("whatever was corrected in converting the recording")
    return join_with_and(corrections) if corrections else "nothing"

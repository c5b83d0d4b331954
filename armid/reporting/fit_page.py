"""Write the HTML report of one fit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from armid.analyses.fitted import Fit
from armid.recordings.recording import Recording
from armid.reporting.bode import bode_figure
from armid.reporting.contact_sheet import recording_figure
from armid.reporting.drift import plot_drift
from armid.reporting.ellipses import caption_ellipses, draw_ellipse_panels, has_crowded_hand, list_planes, plot_ellipses
from armid.reporting.fit_opening import make_checklist, make_opening
from armid.reporting.fit_overview import estimates_figure
from armid.reporting.load_figures import plot_directions, plot_residuals
from armid.reporting.methods_text import draft_fit_methods
from armid.reporting.page import CHECKS_EXPLANATION, PageWarning, Section, embed_figures, render_page
from armid.reporting.panels import FULL_WIDTH, CaptionedFigure, Panel, draw_panels
from armid.reporting.readable import make_readable
from armid.reporting.stretch_figures import list_stretch_panels
from armid.reporting.time_varying import (
    list_curve_panels,
    list_elastic_terms,
    plot_covariate,
    plot_profile,
    plot_reflex,
)
from armid.reporting.wording import format_level
from armid.results.budget import total_text
from armid.results.derived import hand_matrices
from armid.results.folding import shown_warnings
from armid.results.intervals import flaw_table
from armid.results.key_numbers import shown_parameters
from armid.results.opening import describe_method, name_files
from armid.results.summary import details_text
from armid.results.verdicts import check_outcome

# These keep the page of a fit with many cells short.
_MAX_CELL_FIGURES = 6  # of each kind that has a figure for every cell
_MAX_UNFOLDED_ROWS = 30

_BANDS_CAPTION = "The bands are the total and the sampling interval at each point."


def fit_report(
    fit: Fit, recording: Recording | None = None, *, level: float = 0.95, budget: pd.DataFrame | None = None
) -> str:
    """Return one fit as an HTML page.

    Args:
        fit: A `Fit`.
        recording: The one that was fitted, to add its contact sheet.
        level: The confidence level, from 0 to 1.
        budget: What `sensitivity` returned, to add.

    Returns:
        The text of the page, which needs no other file.
    """
    sections = [make_checklist(fit, level), *make_table_sections(fit, level, budget)]
    sections.append(Section("Figures", figures=embed_figures(_draw_figures(fit, recording, level))))
    sections.append(Section("Methods, a draft", [draft_fit_methods(fit, level)]))

    warnings, corrections = list_fit_warnings(fit)
    setup = fit.setup.to_toml(whole=["model", "fit"])
    title = name_files(fit) or "A fit of limb mechanics"
    opening = make_opening(fit, level)
    return render_page(title, warnings, sections, [setup], fit.inputs, opening=opening, corrections=corrections)


def list_fit_warnings(fit: Fit, title: str = "") -> tuple[list[PageWarning], list[PageWarning]]:
    """Return the warnings to act on, and those that only report a correction. Their labels start with any `title`."""
    problems = []
    corrections = []
    for shown in shown_warnings(fit):
        warning = PageWarning(f"{title}, {shown.code}" if title else shown.code, shown.text)
        if shown.is_correction:
            corrections.append(warning)
        else:
            problems.append(warning)
    return problems, corrections


# Tables


def make_table_sections(fit: Fit, level: float, budget: pd.DataFrame | None = None) -> list[Section]:
    """Return the estimates, the checks, and every further table that the fit has rows for."""
    sections = [_make_estimates_section(fit, level)]
    if fit.model_checks:
        checks = fit.checks.assign(outcome=[check_outcome(fit, check) for check in fit.model_checks])
        sections.append(Section("Does the model fit?", [CHECKS_EXPLANATION], make_readable(checks)))
    for heading, table in _collect_further_tables(fit, level, budget).items():
        if len(table):
            sections.append(Section(heading, table=make_readable(table, level), folded=len(table) > _MAX_UNFOLDED_ROWS))
    return sections


def _make_estimates_section(fit: Fit, level: float) -> Section:
    outline = f"{describe_method(fit)} It accounts for {fit.vaf:.1%} of the variance. {details_text(fit)}"
    estimates = fit.table(level).assign(predicted=pd.Series(fit.predicted, dtype=float))
    return Section("Estimates", [outline, *total_text(fit)], make_readable(_trim_table(fit, estimates), level))


def _collect_further_tables(fit: Fit, level: float, budget: pd.DataFrame | None) -> dict[str, pd.DataFrame]:
    """Return the tables that follow the estimates, by heading. Any of them may be empty."""
    rig = flaw_table(fit.flaws + fit.geometry, level).drop(columns=["total_low", "total_high"])
    muscle = flaw_table(fit.muscle_rows, level).drop(columns=["total_low", "total_high"])
    contrasts = fit.contrasts(level).drop(columns="se")
    if fit.systematic:  # the total intervals are shown, and both kinds would make the table too wide
        contrasts = contrasts.drop(columns=["low", "high", "ratio_low", "ratio_high"])
    tables = {
        "The rig, as fitted": _trim_table(fit, rig),
        "The lag of the muscles' damping": _trim_table(fit, muscle),
        "At the hand": _trim_table(fit, fit.hand(level)),
        "Contrasts": contrasts,
    }
    if budget is not None:
        tables["Error budget: the largest shift from each source"] = _trim_table(fit, budget)
    return tables


def _trim_table(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Return the table with its index as a column, and without the degrees of freedom or parameters that mean nothing singly."""
    hidden = set(fit.names) - {parameter.name for parameter in shown_parameters(fit)}
    table = table.drop(index=list(hidden), columns="dof", errors="ignore")
    return table.rename_axis("parameter").reset_index()


# Figures


def _draw_figures(fit: Fit, recording: Recording | None, level: float) -> Iterator[CaptionedFigure]:
    """Yield every figure that this fit has the data for, in the order of the page."""
    yield CaptionedFigure("estimates", "The estimates, with their intervals.", estimates_figure(fit, level))
    yield from _draw_ellipses(fit, level)
    yield from _draw_variation(fit, level)
    if fit.stretches:
        figure = draw_panels(list_stretch_panels(fit, level), columns=2, row_height=3.8, width=FULL_WIDTH)
        yield CaptionedFigure("stretches", "The torque's parts against the angle, and where any reflex begins.", figure)
    elif fit.traces and fit.model.reflex:
        panels = [partial(plot_reflex, fit, joint=joint) for joint in _number_joints(fit)]
        yield CaptionedFigure(
            "reflex", "The intrinsic and the reflex part of the response.", draw_panels(panels, row_height=2.6)
        )
    for response in fit.responses[:_MAX_CELL_FIGURES]:
        caption = f"The measured impedance and the model's. {response.cell}"
        yield CaptionedFigure("bode", caption, bode_figure(fit, cell=response.cell))
    yield from draw_diagnostics(fit, recording, level)


def draw_diagnostics(fit: Fit, recording: Recording | None, level: float) -> Iterator[CaptionedFigure]:
    """Yield the figures that show where a fit goes wrong: by perturbation, in time, and trial by trial."""
    if fit.traces:
        yield from _draw_misfit(fit)
    if fit.stiffness_by_trial and not fit.variation.trials:
        figure = draw_panels([partial(plot_drift, fit, level=level)], row_height=2.6)
        yield CaptionedFigure("drift", "Stiffness against the order of the trials.", figure)
    if recording:
        figure = recording_figure(replace(recording, setup=fit.setup))
        yield CaptionedFigure("trials", "Every trial, with the excluded ones marked.", figure)


def _number_joints(fit: Fit) -> range:
    return range(1, len(fit.model.limb.axes) + 1)


def _draw_ellipses(fit: Fit, level: float) -> Iterator[CaptionedFigure]:
    terms = list(hand_matrices(fit, fit.cells[0]))
    planes = list_planes(fit.model.limb)
    if not terms or not planes:
        return
    panels: list[Panel] = []
    for plane in planes:
        panels += [partial(plot_ellipses, fit, term=term, level=level, plane=plane) for term in terms]
    figure = draw_ellipse_panels(panels, len(terms), len(fit.cells), in_rows=has_crowded_hand(fit))
    intervals = "total intervals" if fit.systematic else "intervals"
    caption = f"{caption_ellipses(terms, planes)} Bands are pointwise {format_level(level)} {intervals}."
    yield CaptionedFigure("ellipses", caption, figure)


def _draw_variation(fit: Fit, level: float) -> Iterator[CaptionedFigure]:
    """Yield the figures of how K and B vary: by span of time, as curves over time, and with each covariate."""
    profiled_terms = list_elastic_terms(fit.model.intrinsic)
    if fit.options.profile and profiled_terms:
        panels = [partial(plot_profile, fit, term=term, level=level) for term in profiled_terms]
        figure = draw_panels(panels, row_height=2.8)
        yield CaptionedFigure("profile", "Stiffness and damping along the movement.", figure)

    terms = list_elastic_terms(fit.model.plain)
    if fit.variation.waves:
        course = "Over the trials." if fit.variation.trials else "Over the trial, wherever the input shows them."
        figure = draw_panels(list_curve_panels(fit, level), row_height=2.8)
        yield CaptionedFigure("curves", f"{course} {_BANDS_CAPTION}", figure)
    for covariate in fit.variation.typical:
        panels = [partial(plot_covariate, fit, covariate=covariate, term=term, level=level) for term in terms]
        figure = draw_panels(panels, columns=2, row_height=3.4, width=FULL_WIDTH)
        yield CaptionedFigure("covariate", f"Against {covariate}. {_BANDS_CAPTION}", figure)


def _draw_misfit(fit: Fit) -> Iterator[CaptionedFigure]:
    """Yield the measured and predicted load by perturbation for the first cells, and then the residuals."""
    cells = list(dict.fromkeys(trace.cell for trace in fit.traces))
    for cell in cells[:_MAX_CELL_FIGURES]:
        panels = [partial(plot_directions, fit, joint=joint, cell=cell) for joint in _number_joints(fit)]
        ending = f": {cell}." if cell else "."
        caption = f"Measured and predicted, by perturbation{ending}"
        yield CaptionedFigure("directions", caption, draw_panels(panels, row_height=2.5))
    panels = [partial(plot_residuals, fit, joint=joint) for joint in _number_joints(fit)]
    yield CaptionedFigure(
        "residuals",
        "What the model leaves unexplained, in data that the fit left out.",
        draw_panels(panels, row_height=2.4),
    )

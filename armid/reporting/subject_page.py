"""Write the HTML report of one subject of a study, with a part for each of their fits.

Figures are slow to draw. So every fit gets one plain figure, and only a fit that needs a look gets those that show why.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from armid.analyses.fitted import Fit
from armid.recordings.recording import Recording
from armid.reporting.fit_page import draw_diagnostics, list_fit_warnings, make_table_sections
from armid.reporting.load_figures import plot_torque
from armid.reporting.page import Link, PageWarning, Section, embed_figures, render_page
from armid.reporting.panels import CaptionedFigure
from armid.reporting.study_labels import name_cell
from armid.reporting.style import PrintFigure
from armid.studies.overview import SubjectReview
from armid.studies.subjects import read_again

if TYPE_CHECKING:
    from armid.studies.analysis import Study

# Inches. The margins are fixed, since working them out would take as long again as drawing.
_FIGURE_WIDTH = 8.0
_PANEL_HEIGHT = 1.8
_TOP_MARGIN = 0.35
_BOTTOM_MARGIN = 0.55


class SubjectPage(NamedTuple):
    """All that a worker process needs to write one subject's page. `fits` and their `titles` are by the fits' names."""

    file_name: str
    review: SubjectReview
    fits: dict[str, Fit]
    titles: dict[str, str]
    level: float


def plan_subject_page(study: Study, subject: str, file_name: str) -> SubjectPage:
    review = study.reviews[subject]
    fits = {name: study.fits[name] for name in review.fit_names}
    titles = {name: title_fit(study, subject, name) for name in fits}
    return SubjectPage(file_name, review, fits, titles, study.level)


def title_fit(study: Study, subject: str, fit_name: str) -> str:
    """Return what tells a fit from the subject's others, such as "left, session 1, affected"; nothing for a lone one."""
    return name_cell(study, fit_name.removeprefix(subject).removeprefix("/"))


def write_subject_page(page: SubjectPage) -> tuple[str, list[Warning | str]]:
    """Return the page's HTML, and any warnings of drawing it, which a worker process cannot give itself."""
    with warnings.catch_warnings(record=True) as caught:
        html = _render(page)
    return html, [warning.message for warning in caught]


def _render(page: SubjectPage) -> str:
    review = page.review
    problems = [PageWarning(f"{failure.file} was not used", failure.reason) for failure in review.failures]
    corrections: list[PageWarning] = []
    inputs: dict[str, str] = {}
    for name, fit in page.fits.items():
        inputs |= fit.inputs
        fit_problems, fit_corrections = list_fit_warnings(fit, page.titles[name])
        problems += fit_problems
        corrections += fit_corrections

    recordings = read_again(review.task, page.fits) if review.doubtful_fits else {}
    sections: list[Section] = []
    for name in sorted(page.fits, key=lambda name: name not in review.doubtful_fits):
        sections += _make_fit_sections(page, name, recordings.get(name))

    verdict = "Nothing in this subject's fits needs a look."
    if review.concerns:
        verdict = f"Look at this subject's data ({'; '.join(review.concerns)})."
    return render_page(
        f"Subject {review.subject}",
        problems,
        sections,
        [fit.setup.to_toml(whole=["model", "fit"]) for fit in page.fits.values()],
        inputs,
        opening=[Section("", [verdict], links=[Link("Back to the study's report", "../report.html")])],
        corrections=corrections,
        file_name=page.file_name,
    )


def _make_fit_sections(page: SubjectPage, name: str, recording: Recording | None) -> list[Section]:
    fit = page.fits[name]
    side = fit.cells[0].arm.side
    files = ", ".join(Path(path).name for path in fit.inputs)
    paragraphs = [f"The {side} arm was fitted from {files}." if side else f"This was fitted from {files}."]
    if side == "left" and fit.model.limb.hand:
        paragraphs.append("Its values at the hand are as they were measured. The study's tables mirror them.")

    figures = list(_draw_loads(fit))
    if name in page.review.doubtful_fits:
        figures += draw_diagnostics(fit, recording, page.level)
        if recording is None:
            paragraphs.append("The trials are not drawn, since the files have changed or moved since the fit.")

    parts = [*make_table_sections(fit, page.level), Section("Figures", figures=embed_figures(figures))]
    heading = f"Fit: {page.titles[name]}" if page.titles[name] else "The fit"
    return [Section(heading, paragraphs), *(replace(part, is_subsection=True) for part in parts)]


def _draw_loads(fit: Fit) -> Iterator[CaptionedFigure]:
    """Yield the figure of the measured and the predicted load on each of the limb's axes, if the fit has kept them."""
    if not fit.traces:
        return
    count = len(fit.model.limb.axes)
    height = _TOP_MARGIN + _PANEL_HEIGHT * count + _BOTTOM_MARGIN
    figure = PrintFigure(figsize=(_FIGURE_WIDTH, height))
    margins = {"left": 0.12, "right": 0.98, "top": 1 - _TOP_MARGIN / height, "bottom": _BOTTOM_MARGIN / height}
    for joint, ax in enumerate(figure.subplots(count, squeeze=False, gridspec_kw=margins)[:, 0], 1):
        plot_torque(fit, ax, joint=joint)
        ax.locator_params(nbins=4)
        ax.yaxis.label.set_size("small")
        ax.xaxis.set_visible(joint == count)
        ax.get_legend().set_visible(joint == 1)
    yield CaptionedFigure("loads", "The first trials, each predicted from a fit that left it out.", figure)

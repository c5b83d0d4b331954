"""Write a study's output folder, and remove from it what an earlier run wrote and this one does not."""

from __future__ import annotations

import functools
import os
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from armid.errors import ArmidWarning, system_faults
from armid.files import Content, PathLike, headings_of, write_files
from armid.parallel import in_parallel
from armid.recordings.cell_text import csv_text
from armid.reporting.fonts import one_font_warning
from armid.reporting.latex import SIGNATURE, format_latex_table
from armid.reporting.page import EmbeddedFigure, is_written_as
from armid.reporting.readable import ReadableTable
from armid.reporting.study_layouts import FIGURE_NAMES, lay_out_figures
from armid.reporting.study_page import study_page
from armid.reporting.study_quality import tabulate_subjects
from armid.reporting.study_tables import (
    tabulate_contrasts,
    tabulate_means,
    tabulate_relations,
    tabulate_reliability,
    tabulate_torque_slopes,
)
from armid.reporting.style import FORMATS, figure_format, render_figure
from armid.reporting.subject_page import plan_subject_page, write_subject_page
from armid.results.storage import as_json

if TYPE_CHECKING:
    from armid.studies.analysis import Study

# Each table is an attribute of the `Study`, and the stem of its files.
_TABLES_OF_EVERY_STUDY = ("parameters", "means", "contrasts", "torque_slopes", "failures", "warnings", "subjects")
_TABLES_OF_RETEST = ("reliability", "retest_pairs")
_TABLES_OF_SCORES = ("relations",)
_LATEX_TABLES: dict[str, Callable[[Study], ReadableTable]] = {
    "means": tabulate_means,
    "contrasts": tabulate_contrasts,
    "torque_slopes": tabulate_torque_slopes,
    "reliability": tabulate_reliability,
    "relations": tabulate_relations,
    "subjects": tabulate_subjects,
}

_PRINT_DPI = 300
_MAX_NAME_LENGTH = 40  # characters of a fit's or a subject's name in the name of its file
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
_FIT_FILE_STEM = re.compile(r"\d+-[\w-]*")


@system_faults()
@one_font_warning()
def save_study(
    study: Study, folder: PathLike, *, figures: str = "svg", jobs: int | None = None, progress: bool = False
) -> None:
    """Write report.html, the tables, figures/, fits/ and each subject's report in subjects/: all of them, or none.

    Args:
        study: A `Study`.
        folder: Where to write. It is made if need be.
        figures: Their format: "svg", "pdf" or "png".
        jobs: Worker processes for the subjects' reports, as for `study`.
        progress: Whether to show a bar on a terminal.
    """
    root = Path(folder)
    file_format = figure_format(f"figures.{figures}")
    embedded_figures = []
    figure_files: dict[Path, Content] = {}
    for name, caption, figure in lay_out_figures(study):
        svg = render_figure(figure, "svg")
        embedded_figures.append(EmbeddedFigure(caption, svg))
        content = svg if file_format == "svg" else render_figure(figure, file_format, _PRINT_DPI)
        figure_files[root / "figures" / f"{name}.{file_format}"] = content

    page_names = name_subject_pages(study.reviews)
    links = {subject: f"subjects/{quote(name)}" for subject, name in page_names.items()}
    files: dict[Path, Content] = {
        root / "report.html": study_page(study, embedded_figures, links),
        **_make_table_files(study, root),
        **figure_files,
        **_make_fit_files(study, root),
        **_make_subject_pages(study, root, page_names, jobs, progress),
    }
    inputs = {os.path.realpath(path) for path in study.inputs}
    earlier_outputs = _find_earlier_outputs(study, root)
    outdated = [path for path in earlier_outputs if path not in files and os.path.realpath(path) not in inputs]
    write_files(files, study.inputs, outdated=outdated)


def _make_table_files(study: Study, root: Path) -> dict[Path, Content]:
    names = list(_TABLES_OF_EVERY_STUDY)
    if study.retest:
        names += _TABLES_OF_RETEST
    if len(study.relations):
        names += _TABLES_OF_SCORES
    files: dict[Path, Content] = {root / f"{name}.csv": csv_text(getattr(study, name)) for name in names}
    for name in names:
        if name in _LATEX_TABLES:
            table = _LATEX_TABLES[name](study)
            files[root / f"{name}.tex"] = format_latex_table(table)

    # A lab may well keep its list of subjects here under this name, and that must stay.
    for path in (root / "subjects.csv", root / "subjects.tex"):
        if path.is_file() and not _is_earlier_table(study, path):
            del files[path]
            message = f"{path} is not armid's, and was left as it is. The table of subjects is in report.html."
            warnings.warn(ArmidWarning(message), stacklevel=1)
    return files


def _make_fit_files(study: Study, root: Path) -> dict[Path, Content]:
    files: dict[Path, Content] = {}
    for number, (name, fit) in enumerate(study.fits.items(), 1):
        # The number keeps labels apart that differ only in case or punctuation, and clear of Windows' reserved names.
        files[root / "fits" / f"{number}-{_safe_name(name)}.json"] = functools.partial(as_json, fit, study.level)
    return files


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name)[:_MAX_NAME_LENGTH]


def name_subject_pages(subjects: Iterable[str]) -> dict[str, str]:
    """Return a file name for each subject that every system allows, and tells from the others even if it ignores case."""
    names = {}
    taken = set()
    # Subjects whose names are safe as they are come first, so that no other takes the file of that name.
    for subject in sorted(subjects, key=lambda subject: _safe_name(subject) != subject):
        stem = base = _safe_name(unicodedata.normalize("NFKC", subject))
        number = 1
        while stem.casefold() in taken or _RESERVED_ON_WINDOWS.fullmatch(stem):
            number += 1
            stem = f"{base}-{number}"
        taken.add(stem.casefold())
        names[subject] = f"{stem}.html"
    return names


def _make_subject_pages(
    study: Study, root: Path, names: Mapping[str, str], jobs: int | None, progress: bool
) -> dict[Path, Content]:
    pages = [plan_subject_page(study, subject, name) for subject, name in names.items()]
    written = in_parallel(write_subject_page, pages, len(pages), jobs, "reports" if progress else None)
    files: dict[Path, Content] = {}
    for page, (html, drawing_warnings) in zip(pages, written, strict=True):
        files[root / "subjects" / page.file_name] = html
        for warning in drawing_warnings:
            warnings.warn(warning, stacklevel=1)
    return files


def _is_earlier_table(study: Study, path: Path) -> bool:
    """Return whether the file starts as armid's table of that name does."""
    first_line_fields = headings_of(path)
    if path.name == "subjects.csv":  # Its other columns depend on which effects of the rig were fitted.
        return {"subject", "look_at"} <= set(first_line_fields)
    if path.suffix == ".csv":
        return first_line_fields == list(getattr(study, path.stem))
    return ",".join(first_line_fields).startswith(SIGNATURE)


def _find_earlier_outputs(study: Study, root: Path) -> list[Path]:
    """Return armid's figures, fits and subjects' reports, and those of its tables that not every run writes."""
    paths = []
    for name in FIGURE_NAMES:
        paths += [root / "figures" / f"{name}.{file_format}" for file_format in FORMATS]
    paths += [path for path in (root / "fits").glob("*.json") if _FIT_FILE_STEM.fullmatch(path.stem)]
    paths += [path for path in (root / "subjects").glob("*.html") if is_written_as(path)]
    for name in (*_TABLES_OF_RETEST, *_TABLES_OF_SCORES):
        paths += [path for path in (root / f"{name}.csv", root / f"{name}.tex") if _is_earlier_table(study, path)]
    return [path for path in paths if path.is_file()]

"""Write a study's output folder, and remove from it what an earlier run wrote and this one does not."""

from __future__ import annotations

import functools
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from armid.errors import ArmidWarning, system_faults
from armid.files import Content, PathLike, headings_of, write_files
from armid.recordings.cell_text import csv_text
from armid.reporting.fonts import one_font_warning
from armid.reporting.latex import SIGNATURE, format_latex_table
from armid.reporting.page import EmbeddedFigure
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
_MAX_FIT_NAME_LENGTH = 40  # characters of a fit's name in the name of its file
_FIT_FILE_STEM = re.compile(r"\d+-[\w-]*")


@system_faults()
@one_font_warning()
def save_study(study: Study, folder: PathLike, *, figures: str = "svg") -> None:
    """Write report.html, the tables, figures/ and fits/: all of them, or none.

    Args:
        study: A `Study`.
        folder: Where to write. It is made if need be.
        figures: Their format: "svg", "pdf" or "png".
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

    files: dict[Path, Content] = {
        root / "report.html": study_page(study, embedded_figures),
        **_make_table_files(study, root),
        **figure_files,
        **_make_fit_files(study, root),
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
        safe_name = re.sub(r"[^\w-]", "_", name)[:_MAX_FIT_NAME_LENGTH]
        files[root / "fits" / f"{number}-{safe_name}.json"] = functools.partial(as_json, fit, study.level)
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
    """Return the figures and fits that are named as armid names them, and armid's tables that not every run writes."""
    paths = []
    for name in FIGURE_NAMES:
        paths += [root / "figures" / f"{name}.{file_format}" for file_format in FORMATS]
    paths += [path for path in (root / "fits").glob("*.json") if _FIT_FILE_STEM.fullmatch(path.stem)]
    for name in (*_TABLES_OF_RETEST, *_TABLES_OF_SCORES):
        paths += [path for path in (root / f"{name}.csv", root / f"{name}.tex") if _is_earlier_table(study, path)]
    return [path for path in paths if path.is_file()]

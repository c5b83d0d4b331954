"""Write the HTML report of a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from armid.errors import listing
from armid.reporting.methods_text import draft_study_methods
from armid.reporting.page import CHECKS_EXPLANATION, EmbeddedFigure, PageWarning, Section, embed_figures, render_page
from armid.reporting.readable import ReadableTable
from armid.reporting.study_layouts import lay_out_figures
from armid.reporting.study_quality import tabulate_checks, tabulate_estimates, tabulate_flaws, tabulate_subjects
from armid.reporting.study_tables import (
    tabulate_contrasts,
    tabulate_means,
    tabulate_relations,
    tabulate_reliability,
    tabulate_torque_slopes,
)
from armid.reporting.wording import format_level

if TYPE_CHECKING:
    from armid.studies.analysis import Study

# These keep the page of a large study short.
_MAX_UNFOLDED_ROWS = 40
_MAX_SUBJECTS_IN_ADVICE = 30


def study_report(study: Study) -> str:
    """Return a study as an HTML page.

    Args:
        study: A `Study`.

    Returns:
        The text of the page, which needs no other file.
    """
    return study_page(study, embed_figures(lay_out_figures(study)), links={})


def study_page(study: Study, figures: Sequence[EmbeddedFigure], links: Mapping[str, str]) -> str:
    """Return the page with figures that are already rendered. `links` has the address of each subject's own report."""
    sections = [
        *_make_quality_sections(study, links),
        Section("Results", _outline_results(study), figures=figures),
        *_make_table_sections(study),
        Section("Methods, a draft", draft_study_methods(study)),
    ]
    # Without each subject's arm, and the robot's inertia, most fits have the same setup, which is then shown once.
    setups = [fit.setup.changed({"arm": {}, "robot.inertia": {}}) for fit in study.fits.values()]
    setup_texts = [setup.to_toml(whole=["model", "fit"]) for setup in setups]
    return render_page("Arm mechanics: a study", _list_warnings(study), sections, setup_texts, study.inputs)


def _list_warnings(study: Study) -> list[PageWarning]:
    """Return the files that were not used, and then the warnings of the fits and of the design."""
    warnings = [PageWarning(f"{row.file} was not used", str(row.reason)) for row in study.failures.itertuples()]
    for row in study.warnings.itertuples():
        label = f"{row.subject}, {row.code}" if row.subject else row.code
        warnings.append(PageWarning(label, str(row.message)))
    return warnings


def _make_quality_sections(study: Study, links: Mapping[str, str]) -> list[Section]:
    doubtful_subjects = study.subjects.loc[study.subjects["look_at"] != "", "subject"]
    if len(doubtful_subjects):
        advice = f"Look at the data of: {listing(doubtful_subjects, _MAX_SUBJECTS_IN_ADVICE)}."
    else:
        advice = "No subject's fits raise a doubt."
    return [
        Section("Subjects", [advice], tabulate_subjects(study), row_links=links),
        Section("The rig's flaws, fit by fit", table=tabulate_flaws(study), folded=True),
        Section("The model's checks, fit by fit", [CHECKS_EXPLANATION], tabulate_checks(study), folded=True),
        Section("Each subject's estimates, with total intervals", table=tabulate_estimates(study), folded=True),
    ]


def _outline_results(study: Study) -> list[str]:
    """Return a paragraph on how many comparisons hold, and one on the study's factors."""
    comparisons = (
        f"{len(study.significant)} of {len(study.contrasts)} comparisons hold at p < {1 - study.level:.2g} after "
        f"Holm's correction. Intervals are {format_level(study.level)} and not corrected."
    )
    columns_by_role = {
        "Factors within subjects": study.factors,
        "Factors between subjects": study.between,
        "Adjusted for": study.adjusted,
        "In parameters.csv, and in no analysis": study.carried,
    }
    return [
        f"{study.parameters['subject'].nunique()} subjects. {study.why_empty.get('contrasts', comparisons)}",
        " ".join(f"{role}: {', '.join(columns)}." for role, columns in columns_by_role.items() if columns),
    ]


def _make_table_sections(study: Study) -> list[Section]:
    """Return the main tables, then why any of them is empty, and then the long ones, folded."""
    sections = []
    if len(study.significant):
        sections += _fold_if_long("Comparisons that hold", tabulate_contrasts(study, study.significant))

    optional_tables = {
        "Test-retest reliability": tabulate_reliability(study),
        "Relation to a score": tabulate_relations(study),
        "Stiffness against background torque": tabulate_torque_slopes(study),
    }
    remarks = ["The CSV files have the tables at full precision."]
    for heading, table in optional_tables.items():
        if table.rows:
            sections += _fold_if_long(heading, table)
        else:
            remarks.append(f"{heading}: none. {table.notes[0]}")

    sections.append(Section("Tables", remarks))
    sections.append(Section("All comparisons", table=tabulate_contrasts(study), folded=True))
    sections.append(Section("Means", table=tabulate_means(study), folded=True))
    return sections


def _fold_if_long(heading: str, table: ReadableTable) -> list[Section]:
    if len(table.rows) <= _MAX_UNFOLDED_ROWS:
        return [Section(heading, table=table)]
    return [Section(heading), Section(f"Show the {len(table.rows)} rows", table=table, folded=True)]

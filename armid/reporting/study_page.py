"""Write the HTML report of a study."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from armid.errors import listing
from armid.reporting.fit_page import list_fit_warnings
from armid.reporting.methods_text import draft_study_methods
from armid.reporting.page import (
    CHECKS_EXPLANATION,
    EmbeddedFigure,
    PageWarning,
    Point,
    Section,
    embed_figures,
    render_page,
)
from armid.reporting.readable import ReadableTable
from armid.reporting.study_answer import (
    Finding,
    has_exploratory_outcomes,
    list_findings,
    list_further_findings,
    name_outcomes,
)
from armid.reporting.study_groups import tabulate_groups
from armid.reporting.study_labels import choose_main_outcomes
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
_MAX_UNFOLDED_FINDINGS = 8
_MAX_SUBJECTS_IN_ADVICE = 8

_HOW_TO_READ_COMPARISONS = (
    "Each difference is the first level named minus the second. The confidence intervals are not corrected for multiple "
    "comparisons, so one can exclude zero although its corrected p is not significant."
)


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
    problems, corrections = _list_warnings(study)
    return render_page(
        "Arm mechanics: a study",
        problems,
        sections,
        setup_texts,
        study.inputs,
        opening=_make_answer_sections(study, links),
        corrections=corrections,
    )


def _make_answer_sections(study: Study, links: Mapping[str, str]) -> list[Section]:
    """Return the verdicts, whose data to look at, the table of the groups, and then each main comparison's numbers."""
    findings = list_findings(study)
    outcomes = name_outcomes(study, choose_main_outcomes(study))
    outline = f"Subjects fitted: {study.parameters['subject'].nunique()}. This summary is of {outcomes}."
    verdicts = [Point(f"{finding.title}.", finding.verdict) for finding in findings]
    sections = [Section("Summary", [outline], points=verdicts[:_MAX_UNFOLDED_FINDINGS])]
    if len(verdicts) > _MAX_UNFOLDED_FINDINGS:
        rest = verdicts[_MAX_UNFOLDED_FINDINGS:]
        sections.append(Section(f"The other main comparisons ({len(rest)})", points=rest, folded=True))
    sections.append(Section("", _qualify_findings(study, findings)))
    sections += _make_further_sections(study)
    sections.append(_advise_on_data(study, links))

    sections += _fold_if_long("The groups" if study.between else "The subjects' means", tabulate_groups(study))
    if findings:
        sections.append(Section("The main comparisons", [_HOW_TO_READ_COMPARISONS]))
    for number, finding in enumerate(findings):
        points = [Point("", sentence) for sentence in finding.sentences]
        folded = number >= _MAX_UNFOLDED_FINDINGS
        sections.append(Section(finding.title, points=points, is_subsection=True, folded=folded))
    return sections


def _qualify_findings(study: Study, findings: Sequence[Finding]) -> list[str]:
    """Return what a reader must know about the verdicts: what "significant" means, and what they leave out."""
    if study.contrasts.empty:
        return [study.why_empty["contrasts"]]
    significant = f"Significant means p < {1 - study.level:.2g} after Holm's correction"
    sentences = [f"{significant} for all {len(study.contrasts)} tests."]
    if findings and has_exploratory_outcomes(study):
        count = sum(len(finding.rows) for finding in findings)
        sentences = [
            f"{significant} for these {count} tests. armid chose these outcomes. If you chose others before you saw the "
            "data, name them under --outcomes."
        ]
    sentences.append(
        "A difference that is not significant may still be real, and its interval says how large it could be."
    )
    return [" ".join(sentences)]


def _make_further_sections(study: Study) -> list[Section]:
    """Return what is significant beyond the main comparisons, so that the summary hides no finding."""
    further = list_further_findings(study)
    if not further:
        return []
    sentences = [f"These are significant after Holm's correction for all {len(study.contrasts)} tests of the study."]
    if len(further) > _MAX_UNFOLDED_FINDINGS:
        sentences.append(f"The first {_MAX_UNFOLDED_FINDINGS} of {len(further)} are shown.")
    sentences.append('The table "Significant comparisons" below has their numbers.')
    points = [Point(f"{finding.title}.", finding.verdict) for finding in further[:_MAX_UNFOLDED_FINDINGS]]
    return [Section("Other significant differences", [" ".join(sentences)], points=points, is_subsection=True)]


def _advise_on_data(study: Study, links: Mapping[str, str]) -> Section:
    """Return the subjects whose data need a look, and a pointer to any warning about the whole study."""
    doubtful = [review for review in study.reviews.values() if review.concerns]
    names = listing([review.subject for review in doubtful], _MAX_SUBJECTS_IN_ADVICE)
    sentences = ["No subject's data need a look."]
    if doubtful:
        sentences = [f"Look at the data of: {names}. All that could be fitted is counted in the results."]
    corrected_count = sum(bool(review.corrections) for review in study.reviews.values())
    if corrected_count:
        sentences.append(
            f"armid corrected for the rig or for the muscles' lag in {corrected_count} of the {len(study.reviews)} "
            "subjects. That in itself needs no action."
        )
    if (study.warnings["subject"] == "").any():
        sentences.append(
            "There are warnings about the study as a whole: read them below before you rely on the results."
        )
    points = [
        Point(f"Subject {review.subject}", f"({'; '.join(review.concerns)})", links.get(review.subject, ""))
        for review in doubtful[:_MAX_SUBJECTS_IN_ADVICE]
    ]
    return Section("Whose data to look at", [" ".join(sentences)], points=points, is_subsection=True)


def _list_warnings(study: Study) -> tuple[list[PageWarning], list[PageWarning]]:
    """Return the warnings to act on, with those about the whole study first; and those that only report a correction."""
    about_study = study.warnings[study.warnings["subject"] == ""]
    problems = [PageWarning(str(row.code), str(row.message)) for row in about_study.itertuples()]
    problems += [PageWarning(f"{row.file} was not used", str(row.reason)) for row in study.failures.itertuples()]
    problems_by_fit, corrections_by_fit = {}, {}
    for name, fit in study.fits.items():
        problems_by_fit[name], corrections_by_fit[name] = list_fit_warnings(fit)
    return problems + _once_for_each_code(problems_by_fit), _once_for_each_code(corrections_by_fit)


def _once_for_each_code(warnings_by_fit: Mapping[str, list[PageWarning]]) -> list[PageWarning]:
    """Return an entry for each code, which names all the fits that have it, and quotes the first."""
    messages_by_code: dict[str, dict[str, str]] = {}
    for name, warnings in warnings_by_fit.items():
        for code, message in warnings:
            messages_by_code.setdefault(code, {})[name] = message
    entries = []
    for code, messages in messages_by_code.items():
        (first, message), *others = messages.items()
        if others:
            message += f"\nThe same warning is given for {', '.join(name for name, _ in others)}."
        if len(set(messages.values())) > 1:
            message += " Their details differ, and are in each subject's report and in warnings.csv."
        entries.append(PageWarning(f"{first}, {code}", message))
    return entries


def _make_quality_sections(study: Study, links: Mapping[str, str]) -> list[Section]:
    advice = ["Each subject's name leads to their own report."] if links else []
    return [
        Section("Subjects", advice, tabulate_subjects(study), row_links=links),
        Section("The rig's flaws, fit by fit", table=tabulate_flaws(study), folded=True),
        Section("The model's checks, fit by fit", [CHECKS_EXPLANATION], tabulate_checks(study), folded=True),
        Section("Each subject's estimates, with total intervals", table=tabulate_estimates(study), folded=True),
    ]


def _outline_results(study: Study) -> list[str]:
    """Return a paragraph on how many comparisons are significant, and one on the study's factors."""
    comparisons = (
        f"{len(study.significant)} of {len(study.contrasts)} comparisons are significant at p < {1 - study.level:.2g} after "
        f"Holm's correction for all of them. Intervals are {format_level(study.level)} and not corrected."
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
        sections += _fold_if_long("Significant comparisons", tabulate_contrasts(study, study.significant))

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

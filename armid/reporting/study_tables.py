"""Tabulate a study's results as a paper has them, each table with the notes that explain it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from armid.errors import listing
from armid.reporting.readable import UNSTABLE_MARK, ReadableTable, make_readable
from armid.reporting.study_labels import name_cell, name_comparison
from armid.reporting.wording import append_unit, format_level, format_words, is_ellipse_size
from armid.studies.comparisons import Procedure

if TYPE_CHECKING:
    from armid.studies.analysis import Study

_ALL_LEVELS = "all"  # stands in place of a level, in a row that holds for every level
_MAX_SUBJECTS_IN_NOTE = 20


def tabulate_means(study: Study) -> ReadableTable:
    """Return the means of the outcomes. What a subject's conditions or postures share is given once."""
    factors = list(dict.fromkeys([*study.between, *study.factors]))
    is_outcome = study.means["parameter"].isin(study.outcomes)
    table = study.means.loc[is_outcome, ["parameter", "unit", *factors, "mean", "sd", "subjects"]]
    order = {"parameter": study.outcomes, **study.order}
    table = table.sort_values(["parameter", *factors], key=lambda column: column.map(list(order[column.name]).index))
    for factor in ("condition", "posture"):
        if factor in study.factors:
            table = _mark_shared_rows(study, table, factor)
    note = "SD is the standard deviation over the n subjects."
    return _make_study_table(study, "means", table.drop_duplicates(), note)


def _mark_shared_rows(study: Study, table: pd.DataFrame, factor: str) -> pd.DataFrame:
    """Replace the factor's level with "all" where a parameter that the cells share has the same row at every level."""
    shared_parameters = study.parameters.loc[study.parameters["shared"], "parameter"]
    other_columns = [column for column in table if column != factor]
    levels_with_same_row = table.groupby(other_columns, dropna=False)[factor].transform("nunique")
    is_shared = table["parameter"].isin(shared_parameters) & (levels_with_same_row == len(study.order[factor]))
    return table.assign(**{factor: table[factor].mask(is_shared, _ALL_LEVELS)})


def tabulate_contrasts(study: Study, rows: pd.DataFrame | None = None) -> ReadableTable:
    """Return these rows of `study.contrasts`, by default all."""
    if rows is None:
        rows = study.contrasts
    table = rows[
        ["parameter", "unit", "difference", "low", "high", "p", "p_adjusted", "effect_size", "subjects"]
    ].copy()
    comparisons = [name_comparison(study, row.kind, row.condition, row.reference) for row in rows.itertuples()]
    table.insert(2, "comparison", comparisons)
    has_cells = (rows["within"] != "").any()
    if has_cells:
        table.insert(3, "within", [name_cell(study, cell) or _ALL_LEVELS for cell in rows["within"]])
    procedures = [study.comparisons[index].procedure for index in rows.index]
    if len(set(procedures)) > 1:
        table["test"] = [procedure.label for procedure in procedures]
    # A comparison's name is long, so it goes over the rows unless it is all that tells a quantity's rows apart.
    subheading_column = "comparison" if has_cells or rows["parameter"].is_unique else None
    note = _explain_contrasts(study, rows, procedures)
    return _make_study_table(study, "contrasts", table, note, {"effect_size": "d"}, subheading_column)


def _explain_contrasts(study: Study, rows: pd.DataFrame, procedures: Sequence[Procedure]) -> str:
    sentences = []
    if (rows["kind"] == "interaction").any():
        sentences.append("× marks an interaction: a difference of differences.")
    if study.between and study.factors:
        sentences.append("A comparison is averaged over the groups or cells that its row does not name.")
    used = [procedure for procedure in Procedure if procedure in procedures]
    for procedure in used:
        subject = f"The test called {procedure.label} is" if len(used) > 1 else "Each row is"
        sentences.append(f"{subject} {procedure.method}; d is the difference over {procedure.spread}.")
    if Procedure.ADJUSTED in used:
        sentences.append(f"Comparisons between subjects are adjusted for {listing(study.adjusted)}.")
    sentences.append(f"Holm's correction is over {len(study.contrasts)} comparisons; the intervals are not corrected.")
    return " ".join(sentences)


def tabulate_torque_slopes(study: Study) -> ReadableTable:
    """Return the lines of each joint's stiffness against its background torque."""
    joint_names = {f"torque{number}": format_words(axis) for number, axis in enumerate(study.limb.axes, 1)}
    table = study.torque_slopes.assign(against=study.torque_slopes["against"].replace(joint_names))
    note = "The mean of the subjects' lines of stiffness against the size of the background torque."
    headings = {"against": "Torque", "intercept": append_unit("Intercept", study.limb.stiffness_unit)}
    return _make_study_table(study, "torque_slopes", table, note, headings)


def tabulate_reliability(study: Study) -> ReadableTable:
    """Return the test-retest reliability of the outcomes."""
    table = study.reliability.assign(condition=[name_cell(study, cell) for cell in study.reliability["condition"]])
    note = (
        f"Across {study.retest}. ICC is ICC(2,1): two-way random effects, absolute agreement, single measurement. "
        f"SEM is the standard error of measurement, and MDC the minimal detectable change at {format_level(study.level)}, "
        "both in the quantity's unit."
    )
    if study.between:
        note += " A row that names no group is of all subjects."
    return _make_study_table(study, "reliability", table, note, {"condition": "Within"})


def tabulate_relations(study: Study) -> ReadableTable:
    """Return the slopes of the outcomes against the subjects' scores."""
    table = study.relations.assign(
        condition=[name_cell(study, cell) for cell in study.relations["condition"]],
        score=[f"against {score}" for score in study.relations["score"]],
    )
    note = "The slope is in the quantity's unit per unit of the score."
    held_fixed = [*study.between, *study.adjusted]
    if held_fixed:
        note += f" Held fixed for it and for r: {listing(held_fixed)}."
    note += f" Holm's correction is over these {len(table)} slopes; the intervals are not corrected."
    return _make_study_table(study, "relations", table, note, {"condition": "Within"}, subheading_column="score")


def _make_study_table(
    study: Study,
    name: str,
    table: pd.DataFrame,
    note: str,
    headings: Mapping[str, str] | None = None,
    subheading_column: str | None = None,
) -> ReadableTable:
    """Return the table as text, with units, and with a mark on each ellipse size that is negative for some subject.

    `name` is the table's key in `study.why_empty`. The last two arguments are those of `make_readable`.
    """
    estimates = study.parameters
    if "unit" not in table:
        units = estimates.groupby("parameter")["unit"].first()
        table = table.assign(unit=table["parameter"].map(units))

    sizes = [parameter for parameter in table["parameter"].unique() if is_ellipse_size(parameter)]
    negative_sizes = estimates[estimates["parameter"].isin(sizes) & (estimates["estimate"] < 0)]
    notes = [note]
    if len(negative_sizes):
        subjects = listing(negative_sizes["subject"].unique(), _MAX_SUBJECTS_IN_NOTE)
        notes.append(f"Subjects with a negative size ({UNSTABLE_MARK}): {subjects}.")
    return make_readable(
        table,
        study.level,
        headings=headings,
        unstable=list(negative_sizes["parameter"].unique()),
        notes=notes,
        why_empty=study.why_empty.get(name, ""),
        subheading_column=subheading_column,
    )

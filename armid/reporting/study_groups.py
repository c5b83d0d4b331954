"""Tabulate a study's groups side by side, as a paper's first table does: their sizes, covariates and main outcomes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from armid.reporting.number_text import format_numbers
from armid.reporting.readable import UNSTABLE_MARK, UNSTABLE_NOTE, ReadableTable, Row
from armid.reporting.study_figures import select_parameter
from armid.reporting.study_labels import (
    blank_redundant_sides,
    choose_main_outcomes,
    list_levels,
    name_combinations,
    title_outcome,
)
from armid.reporting.wording import append_unit, format_words, is_ellipse_size

if TYPE_CHECKING:
    from armid.studies.analysis import Study

_MAX_LABELS = 4  # a column of text that has more, such as one of notes, does not describe a group
_NOTE = "Entries are the mean (standard deviation) over subjects, with their number if some lack a value."


def tabulate_groups(study: Study) -> ReadableTable:
    """Return a column for each group, or one for all subjects. The means are not adjusted for any covariate."""
    names = name_combinations(study, study.between)
    people = study.parameters.drop_duplicates("subject")
    group_of = dict(zip(people["subject"], list_levels(people, study.between), strict=True))
    groups = [[subject for subject in group_of if group_of[subject] == levels] for levels in names]

    rows = [
        Row(["Subjects", *(str(len(group)) for group in groups)]),
        *_describe_covariates(study, groups),
        *_describe_outcomes(study, groups),
    ]
    notes = [f"{_NOTE} They are not adjusted for covariates." if study.adjusted else _NOTE]
    if any(cell.endswith(UNSTABLE_MARK) for row in rows for cell in row.cells[1:]):
        notes.append(UNSTABLE_NOTE)
    headings = ["", *(name or "All subjects" for name in names.values())]
    return ReadableTable(headings, [False] + [True] * len(groups), rows, notes)


def _describe_covariates(study: Study, groups: Sequence[Sequence[str]]) -> Iterator[Row]:
    """Yield the rows of each covariate and score, and of each other column of the manifest that describes a subject."""
    for name in dict.fromkeys([*study.adjusted, *study.scores, *study.carried]):
        by_subject = study.parameters.groupby("subject")[name]
        if name in study.carried and by_subject.nunique().max() != 1:
            continue
        if study.parameters[name].dtype.kind in "fiu":
            yield Row([format_words(name), *_summarise(by_subject.mean(), groups)])
            continue
        labels = by_subject.first()
        if labels.nunique() <= _MAX_LABELS:
            for label in filter(None, labels.unique()):
                counts = [str((labels[group] == label).sum()) for group in groups]
                yield Row([f"{format_words(name)}: {label}", *counts])


def _describe_outcomes(study: Study, groups: Sequence[Sequence[str]]) -> Iterator[Row]:
    """Yield a row for each main outcome and cell."""
    cell_names = name_combinations(study, study.factors)
    for outcome in choose_main_outcomes(study):
        rows = blank_redundant_sides(study, select_parameter(study, outcome))
        title = append_unit(title_outcome(study, outcome), rows["unit"].iloc[0])
        cells = list_levels(rows, study.factors)
        for levels, cell_name in cell_names.items():
            in_cell = rows[[cell == levels for cell in cells]]
            values = in_cell.groupby("subject")["estimate"].mean()
            texts = _summarise(values, groups, marks_negative=is_ellipse_size(outcome))
            yield Row([cell_name, *texts], subheading=title) if study.factors else Row([title, *texts])


def _summarise(values: pd.Series, groups: Sequence[Sequence[str]], *, marks_negative: bool = False) -> list[str]:
    """Return "mean (SD)" of each group's `values`, which are by subject, all with the same digits."""
    texts = []
    for group in groups:
        present = values.reindex(group).dropna()
        mean, sd = format_numbers([present.mean(), present.std()], values.std() / 2)
        text = f"{mean} ({sd})" if sd else mean
        if 0 < len(present) < len(group):
            text += f", n = {len(present)}"
        if marks_negative and (present < 0).any():
            text += UNSTABLE_MARK
        texts.append(text)
    return texts

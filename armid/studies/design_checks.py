"""Checks for what in a study's design could mislead. Each yields the messages of `study_design` warnings."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
from scipy import stats

from armid.analyses.fitted import Fit
from armid.errors import listing
from armid.recordings.spelling import find_look_alikes
from armid.studies.cells import Factors
from armid.studies.subjects import SubjectFits

_IMBALANCE_P = 0.05  # the customary p, below which a column is said to differ between groups
_FEWEST_SUBJECTS_FOR_LONE_LEVEL = 3  # among fewer, it is no surprise that only one has a level
_SUBJECTS_PER_LABEL = 2  # on average; a text column with fewer is a name or a code, and no category
_WORD_FOR_AN_ARM = re.compile(
    r"(?<![a-z])(left|right|(un|non|less|more)?[-_ ]?(affected|paretic|dominant|impaired))(?![a-z])", re.IGNORECASE
)


def check_labels(table: pd.DataFrame, factors: Factors, manifest_labels: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Warn of a reference level that could not be fitted, and of labels that differ only in spelling."""
    levels_by_column = {**factors.order, "subject": list(table["subject"].unique())}
    for column, levels in levels_by_column.items():
        listed = [label for label in manifest_labels.get(column, ()) if label]
        if listed and listed[0] not in levels and any(levels):
            yield f"No file of the first {column}, '{listed[0]}', could be fitted, so '{levels[0]}' is the reference."
        for spellings in find_look_alikes(levels):
            yield f"Some {column} labels differ only in case or spelling, and are kept apart: {listing(spellings)}."


def check_lone_levels(table: pd.DataFrame, factors: Factors) -> Iterator[str]:
    """Warn of a level that only one subject has, which may be mistyped."""
    if table["subject"].nunique() < _FEWEST_SUBJECTS_FOR_LONE_LEVEL:
        return
    for factor in (*factors.within, *factors.between):
        for label, subjects in table.groupby(factor, sort=False)["subject"].unique().items():
            is_unlabelled_arm = not label and factor in factors.arm_labels
            if len(subjects) == 1 and not is_unlabelled_arm:
                others = [level for level in factors.order[factor] if level != label]
                yield (
                    f"Only subject {subjects[0]} has the {factor} '{label}', so it is in no comparison. "
                    f"Is it a mistyping? The others are {listing(others)}."
                )


def check_arms_as_conditions(table: pd.DataFrame) -> Iterator[str]:
    """Warn, of the first such subject only, where conditions that sound like two arms were fitted as one arm."""
    for (subject, side), conditions in table[table["shared"]].groupby(["subject", "side"])["condition"]:
        condition_by_word = {}
        for condition in conditions.unique():
            match = _WORD_FOR_AN_ARM.search(condition)
            if match:
                condition_by_word[match.group().casefold()] = condition
        if len(condition_by_word) > 1:
            yield (
                f"Subject {subject}'s conditions {listing(condition_by_word.values())} were fitted as one {side} arm, "
                "with one inertia. If they are two arms, give each row its side."
            )
            return


def check_fitted_alike(subjects: Sequence[SubjectFits]) -> Iterator[str]:
    """Warn if the fits differ in their method, options or model, or in whether a lag was fitted."""
    procedures: set[tuple[object, ...]] = set()
    for subject in subjects:
        procedures.update(_fitting_procedure(fit) for fit in subject.fits.values())
    if len(procedures) > 1:
        yield "Subjects were not all fitted by one method, model, cutoff and window, and may not be comparable."

    fits = [fit for subject in subjects for fit in subject.fits.values()]
    with_lag = sum(bool(fit.muscle_rows) for fit in fits)
    if 0 < with_lag < len(fits):
        yield (
            f"A lag of the muscles' damping was clear, and so was fitted, in {with_lag} of the {len(fits)} fits. In the others "
            "the inertia may be too low, which could pass for a difference between subjects. To compare inertias, fit all "
            'alike with [model] muscle = "elastic".'
        )


def _fitting_procedure(fit: Fit) -> tuple[object, ...]:
    """Return what comparable fits have in common. How smooth a curve is was chosen by the data, and does not count."""
    terms = tuple(name for name, term in fit.model.terms.items() if not term.shapes_a_curve)
    return fit.method, fit.options, terms, fit.model.settings.vary, fit.limb


def check_shared_recordings(subjects: Sequence[SubjectFits]) -> Iterator[str]:
    """Warn of a recording that is listed under two subjects."""
    subject_counts: Counter[bytes] = Counter()
    for subject in subjects:
        subject_counts.update(subject.fingerprints)
    shared = {fingerprint for fingerprint, count in subject_counts.items() if count > 1}
    sharing = [subject.subject for subject in subjects if subject.fingerprints & shared]
    if sharing:
        yield f"Subjects {listing(sharing)} share recordings, but count as different people."


def check_uncompared_factors(contrasts: pd.DataFrame, factors: Factors) -> Iterator[str]:
    """Warn of a factor that is in no comparison, although others are."""
    if contrasts.empty:
        return
    for factor in (*factors.within, *factors.between):
        if (contrasts["kind"] == factor).any():
            continue
        if factor in factors.within:
            needs = "two subjects with both levels in one cell of the other factors, and an outcome that is not shared"
        else:
            needs = "two subjects of each level in a cell that is labelled alike for both"
            if factors.adjusted:
                needs += ", and covariates that do not merely tell the levels apart"
        yield f"The levels of {factor} could not be compared. That needs {needs}."


def check_covariates(table: pd.DataFrame, factors: Factors, unused_columns: Sequence[str]) -> Iterator[str]:
    """Warn of covariates that are blank or do not overlap between groups, and of unused columns that differ by group."""
    for name in factors.adjusted:
        is_blank = table[name].isna() | (table[name] == "")
        subjects = list(table.loc[is_blank, "subject"].unique())
        if subjects:
            yield f"'{name}' is blank for subjects {listing(subjects)}, who are left out of the adjusted comparisons."

    for factor in factors.between:
        for name in factors.adjusted:
            if _has_gap_between_levels(table, factor, name):
                yield (
                    f"The levels of {factor} do not overlap in '{name}', so their adjusted difference rests on a "
                    "straight line drawn across the gap. Report the unadjusted one too."
                )
        for name in unused_columns:
            imbalance = _describe_imbalance(table, factor, name)
            if imbalance:
                yield (
                    f"'{name}' differs with {factor} ({imbalance}), and the comparisons are not adjusted for it. "
                    f'If it could explain them, add --adjust "{name}".'
                )


def _has_gap_between_levels(table: pd.DataFrame, factor: str, column: str) -> bool:
    """Tell whether a column is numeric, and all its values at one level lie above all those at another."""
    if table[column].dtype.kind != "f":
        return False
    ranges = table.groupby(factor)[column].agg(["min", "max"])
    return bool(ranges["min"].max() > ranges["max"].min())


def _describe_imbalance(table: pd.DataFrame, factor: str, column: str) -> str | None:
    """Say how the column differs between the factor's levels, or return None if it does not significantly."""
    rows = table[["subject", factor, column]].drop_duplicates()
    rows = rows[rows[column].notna() & (rows[column] != "")]
    if rows[column].dtype.kind == "f":
        return _describe_unequal_means(rows, factor, column)
    return _describe_unequal_proportions(rows, factor, column)


def _describe_unequal_means(rows: pd.DataFrame, factor: str, column: str) -> str | None:
    """Give each level's mean, if Welch's test finds that any two differ."""
    subject_means = rows.groupby([factor, "subject"], sort=False)[column].mean()
    groups = subject_means.groupby(factor, sort=False).agg(["mean", "std", "count"])
    groups = groups[groups["count"] > 1]
    pairs = itertools.combinations(groups.to_dict("records"), 2)
    if not any(_means_differ(first, second) for first, second in pairs):
        return None
    return "means " + listing(f"{mean:.4g} in {level}" for level, mean in groups["mean"].items())


def _means_differ(first: Mapping[str, float], second: Mapping[str, float]) -> bool:
    """Tell by Welch's test whether two groups differ, from the "mean", "std" and "count" of each."""
    if first["mean"] == second["mean"]:
        return False
    if first["std"] == second["std"] == 0:
        return True
    test = stats.ttest_ind_from_stats(
        first["mean"], first["std"], first["count"], second["mean"], second["std"], second["count"], equal_var=False
    )
    return bool(test.pvalue < _IMBALANCE_P)


def _describe_unequal_proportions(rows: pd.DataFrame, factor: str, column: str) -> str | None:
    """Give each level's count of the column's first label, if a chi-squared test finds that the proportions differ."""
    is_category = rows["subject"].is_unique and 1 < rows[column].nunique() <= len(rows) / _SUBJECTS_PER_LABEL
    if not is_category or rows[factor].nunique() < 2:
        return None
    counts = pd.crosstab(rows[factor], rows[column])
    if stats.chi2_contingency(counts, correction=False).pvalue >= _IMBALANCE_P:
        return None
    label = counts.columns[0]
    proportions = [f"{row[label]} of {row.sum()} in {level}" for level, row in counts.iterrows()]
    return f"'{label}' is {listing(proportions)}"

"""Deciding what each column that the user added to a manifest is for: a factor, a covariate, a score, or nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from armid.columns import split_unit
from armid.errors import ArmidError, listing, suggestion
from armid.studies.manifest import BODY_COLUMNS, FREE_TEXT, STANDARD_COLUMNS, Entry

# These limit what is taken for a factor without being named as one.
_MOST_LEVELS = 6  # a column with more values is likelier a date or a score
_MOST_NUMERIC_ARM_LABELS = 2  # one for each arm; more numbers than that measure the arms, and do not name them
_FILE_COUNTER = re.compile(  # the heading of a column that only numbers the files of one measurement
    r"(run|block|part|take|rep|repeat|repetition|perturbation|direction|order)s?([\W_].*|\d*)", re.IGNORECASE
)

_CODE = r"0\d|\d{16}"  # digits that a float would not keep: a leading zero, as in 007, or too many of them


@dataclass(frozen=True, eq=False)
class ColumnRoles:
    """The role of each column that the user added to the manifest.

    Attributes:
        values: Those columns, and any body size that is a covariate or score, with a row per entry. They hold floats,
            or text that is empty where it is blank.
        within: The factors that vary within a subject. Files that differ in one of them are fitted separately.
        between: The factors of which each subject has one level.
        adjusted: The covariates.
        scores: The columns that the outcomes are regressed on.
        retest: The factor whose levels are repeats of one measurement.
        compares_sides: Whether the side was named as a factor.
        inferred: Those of `within` that were not named, but look like factors.
        remarks: Warnings of columns that tell files apart, and yet are not factors.
    """

    values: pd.DataFrame
    within: tuple[str, ...]
    between: tuple[str, ...]
    adjusted: tuple[str, ...]
    scores: tuple[str, ...]
    retest: str | None
    compares_sides: bool
    inferred: tuple[str, ...]
    remarks: tuple[str, ...]


class _ManifestTable:
    """The manifest's cells, with a row per entry: as `texts`, and as `numbers` that are NaN where they are none."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        always_present = {"condition": "", "posture": "", "side": ""}
        self.texts = pd.DataFrame([always_present | entry.texts for entry in entries])
        self.numbers = pd.DataFrame([entry.numbers for entry in entries], columns=self.texts.columns, dtype=float)
        self._entries = entries

    def is_numeric(self, name: str) -> bool:
        """Tell whether every cell of the column is a number, NA or blank."""
        return all(name in entry.numbers for entry in self._entries if entry.texts[name])

    def measure_values(self, name: str) -> pd.Series:
        """Return a covariate or score. Among labels, what parses as a number is NA or the like, and becomes blank."""
        if self.is_numeric(name):
            return self.numbers[name]
        is_missing = np.array([name in entry.numbers for entry in self._entries])
        return self.texts[name].mask(is_missing, "")

    def carried_values(self, name: str) -> pd.Series:
        """Return a column that is in no analysis: as numbers, if that loses nothing."""
        if self.is_numeric(name) and not self.texts[name].str.match(_CODE).any():
            return self.numbers[name]
        return self.texts[name]


def as_names(names: str | Sequence[str] | None) -> list[str]:
    """Return an option that may be None, one name or several as a list."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    return [str(name) for name in names]


def varies_within_subject(table: pd.DataFrame, column: str, holding: Sequence[str] = ()) -> bool:
    """Tell whether two rows of one subject differ in `column`, while they agree in all the columns of `holding`."""
    keys = ["subject", *holding]
    return len(table[[*keys, column]].drop_duplicates()) > len(table[keys].drop_duplicates())


def assign_columns(
    entries: Sequence[Entry],
    factors: Sequence[str],
    adjust: Sequence[str],
    scores: Sequence[str],
    retest: str | None,
    pooled: Sequence[str] = (),
) -> ColumnRoles:
    """Give each column the role that the options of `study` name, and check that it suits that role.

    A column that they do not name is still a factor if it tells apart a subject's files of one cell, unless it is among
    the `pooled`.
    """
    manifest = _ManifestTable(entries)
    texts = manifest.texts
    user_columns = [name for name in texts if name not in STANDARD_COLUMNS]
    measurable = [name for name in texts if name in BODY_COLUMNS or name in user_columns]

    retest_columns = _match_headings(retest, [*user_columns, "condition"], "retest")
    factor_columns = _match_headings(factors, [*user_columns, "condition", "posture", "side", "group"], "factors")
    covariates = _match_headings(adjust, measurable, "adjust")
    score_columns = _match_headings(scores, measurable, "scores")
    named_factors = [name for name in dict.fromkeys([*retest_columns, *factor_columns]) if name in user_columns]
    measures = [*covariates, *score_columns]

    _check_one_role_each(named_factors, measures)
    for name in named_factors:
        _check_factor(texts, name)
        if name in retest_columns:
            _check_retest(texts, name)
    for name in measures:
        _check_measure(manifest, name, is_score=name in score_columns)

    named_within = [name for name in named_factors if varies_within_subject(texts, name)]
    between = [name for name in named_factors if name not in named_within]
    unassigned = [name for name in user_columns if name not in (*named_factors, *measures, *pooled)]
    inferred = _infer_factors(manifest, unassigned, named_within)
    within = [*named_within, *inferred]

    values = {}
    for name in dict.fromkeys([*user_columns, *measures]):
        if name in measures:
            values[name] = manifest.measure_values(name)
        elif name in (*within, *between):
            values[name] = texts[name]
        else:
            values[name] = manifest.carried_values(name)

    return ColumnRoles(
        values=pd.DataFrame(values, index=texts.index),
        within=tuple(within),
        between=tuple(between),
        adjusted=tuple(covariates),
        scores=tuple(score_columns),
        retest=retest_columns[0] if retest_columns else None,
        compares_sides="side" in factor_columns,
        inferred=tuple(inferred),
        remarks=tuple(_remark_on_pooled_files(texts, user_columns, within)),
    )


def _match_headings(names: str | Sequence[str] | None, headings: Sequence[str], option: str) -> list[str]:
    """Return the headings that an option's names mean, whatever their case or unit."""
    matched = []
    for name in as_names(names):
        candidates = []
        for heading in headings:
            without_unit = split_unit(heading)[0]
            if name.casefold() in (heading.casefold(), without_unit.casefold()):
                candidates.append(heading)
        if not candidates:
            raise ArmidError(f"{option}: the manifest has no column '{name}' for this. {suggestion(name, headings)}")
        matched.append(name if name in candidates else candidates[0])
    return list(dict.fromkeys(matched))


def _infer_factors(manifest: _ManifestTable, candidates: Sequence[str], named_within: Sequence[str]) -> list[str]:
    """Return the candidates that look like factors within subjects.

    Each must tell apart files that the earlier ones do not. The session goes first, so that it wins over a column, such
    as a date, that changes with it.
    """
    inferred: list[str] = []
    for name in sorted(candidates, key=lambda name: name.casefold() != "session"):
        cell_columns = ["condition", "posture", *named_within, *inferred]
        if _looks_like_factor(manifest, name, cell_columns):
            inferred.append(name)
    return inferred


def _looks_like_factor(manifest: _ManifestTable, name: str, cell_columns: Sequence[str]) -> bool:
    """Dates and scores do not: they have many values, or values that the subjects do not share."""
    texts = manifest.texts
    if FREE_TEXT.fullmatch(name) or _FILE_COUNTER.fullmatch(name):
        return False
    if not varies_within_subject(texts, name, holding=cell_columns):
        return False

    is_complete = bool((texts[name] != "").all())
    if name.casefold() == "session":
        return is_complete
    if not varies_within_subject(texts, name, holding=[*cell_columns, "side"]):
        return _looks_like_arm_label(manifest, name, cell_columns)
    level_count = texts[name].nunique()
    return is_complete and level_count <= _MOST_LEVELS and _someone_has_every_level(texts, name)


def _looks_like_arm_label(manifest: _ManifestTable, name: str, cell_columns: Sequence[str]) -> bool:
    """Tell whether a column that changes with the side names the arms, as "affected" does. Controls may have none."""
    labelled = manifest.texts[manifest.texts[name] != ""]
    most_levels = _MOST_NUMERIC_ARM_LABELS if manifest.is_numeric(name) else _MOST_LEVELS
    if labelled[name].nunique() > most_levels or not varies_within_subject(labelled, name, holding=cell_columns):
        return False
    subjects_per_label = labelled.groupby(name)["subject"].nunique()
    return bool(subjects_per_label.min() > 1)


def _someone_has_every_level(texts: pd.DataFrame, name: str) -> bool:
    return bool(texts.groupby("subject")[name].nunique().max() == texts[name].nunique())


def _remark_on_pooled_files(texts: pd.DataFrame, user_columns: Sequence[str], within: Sequence[str]) -> list[str]:
    remarks = []
    for name in user_columns:
        if name in within or FREE_TEXT.fullmatch(name):
            continue
        if varies_within_subject(texts, name, holding=["condition", "posture", "side", *within]):
            remarks.append(
                f"Files that differ only in '{name}' were fitted together. To compare them, name it under --factors."
            )
    return remarks


def _check_one_role_each(factors: Sequence[str], measures: Sequence[str]) -> None:
    for name in measures:
        if name in factors or measures.count(name) > 1:
            raise ArmidError(f"'{name}' is named as more than one of factor, covariate and score. Choose one.")


def _check_factor(texts: pd.DataFrame, name: str) -> None:
    """Refuse a factor with blank cells, unless it names the arms, which it need not do for controls."""
    names_arms = varies_within_subject(texts, name) and not varies_within_subject(texts, name, holding=["side"])
    unlabelled_files = list(texts.loc[texts[name] == "", "file"])
    if unlabelled_files and not names_arms:
        raise ArmidError(f"the factor '{name}' is blank for {listing(unlabelled_files, 3)}. Fill in every row.")


def _check_retest(texts: pd.DataFrame, name: str) -> None:
    if not varies_within_subject(texts, name):
        raise ArmidError(f"retest: no subject has two values of '{name}'. Name the column that tells the visits apart.")
    if not _someone_has_every_level(texts, name):
        raise ArmidError(
            f"retest: no subject has every value of '{name}' ({listing(texts[name].unique(), 5)}). "
            "Label the visits alike for all subjects, such as 1 and 2."
        )


def _check_measure(manifest: _ManifestTable, name: str, *, is_score: bool) -> None:
    """Refuse a covariate or score that mixes numbers and words, or does not vary.

    A covariate may be text, such as sex. Numbers with a word among them would pass for that.
    """
    numbers = manifest.numbers[name]
    is_numeric = manifest.is_numeric(name)
    filled = manifest.texts[manifest.texts[name] != ""]
    if not is_numeric and (is_score or numbers.notna().any()):
        not_numbers = filled[numbers[filled.index].isna()]
        raise ArmidError(
            f"'{name}' must hold numbers, but has {listing(map(repr, not_numbers[name].unique()), 3)} for subjects "
            f"{listing(not_numbers['subject'].unique(), 3)}. Correct those cells, or leave them blank."
        )
    values = numbers if is_numeric else filled[name]
    if values.nunique() < 2 or np.isinf(numbers).any():
        raise ArmidError(f"'{name}' must have two or more different, finite values. Fill it in, or do not name it.")

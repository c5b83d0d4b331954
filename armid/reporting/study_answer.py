"""The answer with which a study's report opens: its main comparisons of its main outcomes, in sentences.

They are chosen by the study's design alone, and never by how they came out. So where a study tests many more quantities than
these, they are a family of their own for Holm's correction, and the other comparisons are exploratory.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from armid.reporting.number_text import approximate_standard_error, format_numbers
from armid.reporting.study_labels import choose_main_outcomes, name_level, title_outcome
from armid.reporting.wording import NO_BREAK_SPACE, append_unit, format_level, format_words
from armid.results.intervals import holm
from armid.studies.comparisons import Comparison, Level, LevelPair, Procedure
from armid.studies.wording import join_with_and
from armid.tables import p_text

if TYPE_CHECKING:
    from armid.studies.analysis import Study

_AFTER_CORRECTION = "after correction for multiple comparisons"


class Finding(NamedTuple):
    """One comparison of two levels, for one or more outcomes.

    Attributes:
        title: What is compared with what, and where.
        verdict: How it came out for all those outcomes, in brief.
        sentences: One for each outcome, with its numbers.
        rows: Their index in `study.contrasts`.
    """

    title: str
    verdict: str
    sentences: list[str]
    rows: list[int]


def list_findings(study: Study) -> list[Finding]:
    """Return the main comparisons: those between groups, then the changes within subjects, and then the interactions."""
    main = study.contrasts.loc[_choose_main_rows(study)]
    if has_exploratory_outcomes(study):
        main = main.assign(p_adjusted=holm(main["p"]))
    return _gather_findings(study, main)


def list_further_findings(study: Study) -> list[Finding]:
    """Return the other comparisons that are significant after Holm's correction for all the study's tests."""
    return _gather_findings(study, study.significant.drop(index=_choose_main_rows(study), errors="ignore"))


def has_exploratory_outcomes(study: Study) -> bool:
    """Return whether the study tests more quantities than its main outcomes, as it does without --outcomes."""
    return len(study.outcomes) > len(choose_main_outcomes(study))


def describe_main_family(study: Study) -> str:
    """Return sentences for a paper's methods on the main comparisons, if they are corrected among themselves."""
    count = len(_choose_main_rows(study))
    if not (count and has_exploratory_outcomes(study)):
        return ""
    return (
        f"The main outcomes were {name_outcomes(study, choose_main_outcomes(study))}. The p-values of their {count} main "
        "comparisons, which followed from the design, were also adjusted by Holm's method among themselves, and the "
        "conclusions rest on those. All other comparisons were exploratory."
    )


def _gather_findings(study: Study, contrasts: pd.DataFrame) -> list[Finding]:
    """Return a finding for each set of rows that compare the same levels."""
    rows_by_title: dict[str, list[int]] = {}
    for row in contrasts.index:
        rows_by_title.setdefault(_title(study, study.comparisons[row]), []).append(row)

    findings = []
    for title, rows in rows_by_title.items():
        table = contrasts.loc[rows]
        sentences = [_describe_row(study, row) for row in table.itertuples()]
        findings.append(Finding(title, _give_verdict(study, table), sentences, rows))
    return findings


def _choose_main_rows(study: Study) -> list[int]:
    """Return one row for each main outcome, pair of levels and group.

    It is the row over all cells if there is one, and otherwise that at the first level of the other factors.
    """
    outcomes = choose_main_outcomes(study)
    candidates: dict[tuple[str, tuple[LevelPair, ...], tuple[Level, ...]], list[int]] = {}
    for row, outcome in study.contrasts["parameter"].items():
        comparison = study.comparisons[row]
        changes = [pair for pair in comparison.pairs if pair.factor not in study.between]
        if outcome in outcomes and len(changes) <= 1 and comparison.procedure is not Procedure.AVERAGED:
            group = tuple(level for level in comparison.held if level.factor in study.between)
            candidates.setdefault((outcome, comparison.pairs, group), []).append(row)
    chosen = [min(rows, key=lambda row: len(study.comparisons[row].held)) for rows in candidates.values()]

    def is_of_retest(row: int) -> bool:
        return any(pair.factor == study.retest for pair in study.comparisons[row].pairs)

    def rank(row: int) -> tuple[int, bool]:
        pairs = study.comparisons[row].pairs
        return len(pairs), pairs[0].factor not in study.between

    # Repeats are not meant to differ, so they are a main comparison only in a study that has no other.
    return sorted([row for row in chosen if not is_of_retest(row)] or chosen, key=rank)


def _title(study: Study, comparison: Comparison) -> str:
    """Return a title such as "Arm: affected against unaffected (session 1, group patient)"."""
    *changes, last = comparison.pairs
    title = f"{name_level(last.factor, last.level)} against {name_level(last.factor, last.reference)}"
    for pair in changes:
        title += (
            f", in the change from {name_level(pair.factor, pair.reference)} to {name_level(pair.factor, pair.level)}"
        )

    remarks = [f"{factor} {label}" for factor, label in comparison.held if label]
    if comparison.is_over_cells:
        remarks.append(f"averaged over {join_with_and(study.factors or ['side'])}")
    if comparison.procedure is Procedure.AVERAGED:
        remarks.append("averaged over the groups")
    if comparison.procedure is Procedure.ADJUSTED:
        remarks.append(f"adjusted for {join_with_and(study.adjusted)}")
    where = f" ({', '.join(remarks)})" if remarks else ""
    return f"{format_words(last.factor)}: {title}{where}"


def _name_direction(kind: str, difference: float) -> str:
    if kind == "interaction":  # whether a change is "larger" would depend on its sign
        return "more positive" if difference > 0 else "more negative"
    return "higher" if difference > 0 else "lower"


def _give_verdict(study: Study, table: pd.DataFrame) -> str:
    """Say which outcomes differ. One that does so only before correction is named too, lest it pass for no difference."""
    is_significant = table["p_adjusted"] < 1 - study.level
    is_suggestive = ~is_significant & (table["p"] < 1 - study.level)
    if not (is_significant | is_suggestive).any():
        return "No significant difference."

    sentences = []
    if is_significant.any():
        sentences.append(f"Significantly {_name_differences(study, table[is_significant])}.")
    if is_suggestive.any():
        differences = _name_differences(study, table[is_suggestive])
        sentences.append(f"{differences[0].upper()}{differences[1:]}, but not significantly {_AFTER_CORRECTION}.")
    others = table.loc[~is_significant & ~is_suggestive, "parameter"]
    if len(others):
        sentences.append(f"No significant difference in {name_outcomes(study, others)}.")
    return " ".join(sentences)


def _name_differences(study: Study, table: pd.DataFrame) -> str:
    """Return a phrase such as "higher in shoulder stiffness k11, and lower in inertia a2"."""
    names_by_direction: dict[str, list[str]] = {}
    for row in table.itertuples():
        names_by_direction.setdefault(_name_direction(row.kind, row.difference), []).append(row.parameter)
    clauses = [f"{direction} in {name_outcomes(study, names)}" for direction, names in names_by_direction.items()]
    return ", and ".join(clauses)


def name_outcomes(study: Study, outcomes: Iterable[str]) -> str:
    """Return a phrase such as "shoulder stiffness k11 and inertia a2"."""
    titles = [title_outcome(study, name) for name in outcomes]
    return join_with_and([title[0].lower() + title[1:] for title in titles])


def _describe_row(study: Study, row: Any) -> str:
    """Return a sentence on one of the `itertuples` of `study.contrasts`."""
    error = approximate_standard_error(row.low, row.high)
    difference, low, high = format_numbers([row.difference, row.low, row.high], error)
    if row.p_adjusted < 1 - study.level:
        verdict = f"was significantly {_name_direction(row.kind, row.difference)}"
    elif row.p < 1 - study.level:
        verdict = f"was {_name_direction(row.kind, row.difference)}, but not significantly {_AFTER_CORRECTION}"
    else:
        verdict = "did not differ significantly"
    outcome = append_unit(title_outcome(study, row.parameter), row.unit)
    return (
        f"{outcome} {verdict}: the difference was {difference} ({format_level(study.level)} CI {low} to {high}; "
        f"{row.subjects}{NO_BREAK_SPACE}subjects; {_format_p(row.p)}, corrected {_format_p(row.p_adjusted)})."
    )


def _format_p(p: float) -> str:
    text = p_text(p)
    words = ["p", "<", text.removeprefix("<")] if text.startswith("<") else ["p", "=", text]
    return NO_BREAK_SPACE.join(words)

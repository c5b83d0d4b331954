"""A study's statistics in words: what was done, and why a table is empty."""

from collections.abc import Mapping, Sequence

import pandas as pd

from armid.studies import correlations, reliability
from armid.studies.cells import Factors
from armid.studies.torque_slopes import LEAST_TORQUE_RANGE


def describe_statistics(
    tables: Mapping[str, pd.DataFrame], factors: Factors, outcomes: Sequence[str], retest: str | None, level: float
) -> str:
    """Return a paragraph for a paper's methods. `tables` are by their names in `Study`; `outcomes` are those to name."""
    percent = f"{100 * level:.4g}%"
    sentences = ["The subject was the unit of analysis."]
    if outcomes:
        sentences.append(f"The outcomes were {_join_with_and(outcomes)}.")
    if not tables["contrasts"].empty:
        sentences += _describe_contrasts(tables["contrasts"], factors, percent)
    if not tables["relations"].empty:
        sentences.append(_describe_correlations(tables["relations"], factors))
    if not tables["reliability"].empty:
        sentences.append(
            f"Reliability across {retest} was measured by ICC(2,1) (two-way random effects, absolute agreement, single "
            f"measurement) with its {percent} interval. The standard error of measurement (SEM) was the root of the "
            f"within-subject mean square, and the minimal detectable change at {percent} was z × √2 × SEM."
        )
    if not tables["torque_slopes"].empty:
        sentences.append(
            "Joint stiffness was regressed on the size of the background torque in each subject, and the slopes were "
            "compared with zero by t tests, with Holm's adjustment among themselves."
        )
    return " ".join(sentences)


def _describe_contrasts(contrasts: pd.DataFrame, factors: Factors, percent: str) -> list[str]:
    models = set(contrasts["model"])
    sentences = []
    if "paired" in models:
        within = factors.within or ["side"]
        sentences.append(
            f"Levels of {_join_with_and(within)} were compared within subjects, at each level of any other "
            "factor, by paired t tests of the subjects who had both."
        )
    if models - {"paired"}:
        sentences.append(
            f"Levels of {_join_with_and(factors.between)} were compared between subjects without assuming equal "
            "variances, by Welch's t test with Satterthwaite's degrees of freedom."
        )
    if (contrasts["kind"] == "interaction").any():
        sentences.append("Interactions were tested in the same way, as differences of differences.")
    if "Welch, adjusted" in models:
        sentences.append(
            f"Comparisons between subjects were adjusted for {_join_with_and(factors.adjusted)} by analysis of "
            "covariance, with common slopes and a variance for each group."
        )
    sentences.append(
        f"P-values were adjusted over all {len(contrasts)} comparisons by Holm's method; the {percent} intervals "
        "were not."
    )
    return sentences


def _describe_correlations(relations: pd.DataFrame, factors: Factors) -> str:
    scores = list(relations["score"].unique())
    held_fixed = [*factors.between, *factors.adjusted]
    holding = f", holding {_join_with_and(held_fixed)} fixed" if held_fixed else ""
    return (
        f"Each outcome was regressed on {_join_with_and(scores)}{holding}, "
        f"with Holm's adjustment over those {len(relations)} slopes."
    )


def _join_with_and(words: Sequence[str]) -> str:
    """Return "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def explain_empty_tables(
    tables: Mapping[str, pd.DataFrame], factors: Factors, scores: Sequence[str], retest: str | None
) -> dict[str, str]:
    """Return a sentence for each of the `tables` that has no rows, by its name."""
    if factors.within or factors.between:
        no_contrasts = "No outcome can be compared: that needs two subjects with both levels, or two in each group."
    else:
        no_contrasts = "There is nothing to compare: the study has one condition, posture and group."

    if retest:
        no_retest = f"Fewer than {reliability.FEWEST_SUBJECTS} subjects have separate estimates at every {retest}."
    else:
        no_retest = "No retest was asked for. Name the column that tells the visits apart under --retest."

    if scores:
        no_relations = (
            f"Fewer than {correlations.FEWEST_SUBJECTS} subjects have a score, or it does not vary within a group."
        )
    else:
        no_relations = "No score was asked for. Name its column under --scores."

    reasons = {
        "contrasts": no_contrasts,
        "torque_slopes": (
            "No joint stiffness among the outcomes has three subjects whose cells span over "
            f"{LEAST_TORQUE_RANGE} N m of background torque."
        ),
        "reliability": no_retest,
        "retest_pairs": no_retest,
        "relations": no_relations,
        "failures": "Every file was used.",
        "warnings": "There were no warnings.",
    }
    return {name: reason for name, reason in reasons.items() if tables[name].empty}

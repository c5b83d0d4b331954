"""A study's statistics in words: what was done, and why a table is empty."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from armid.studies import correlations, reliability
from armid.studies.cells import Factors
from armid.studies.comparisons import Comparison, Procedure
from armid.studies.torque_slopes import LEAST_TORQUE_RANGE


def describe_statistics(
    tables: Mapping[str, pd.DataFrame],
    comparisons: Sequence[Comparison],
    factors: Factors,
    outcomes: Sequence[str],
    retest: str | None,
    level: float,
) -> str:
    """Return a paragraph for a paper's methods. `tables` are by their names in `Study`; `outcomes` are those to name."""
    percent = f"{100 * level:.4g}%"
    sentences = ["The subject was the unit of analysis."]
    if outcomes:
        sentences.append(f"The outcomes were {join_with_and(outcomes)}.")
    if comparisons:
        sentences += _describe_tests(comparisons, factors)
        sentences += _describe_values(comparisons, factors)
        sentences.append(
            f"Tests were two-sided, and their p-values were adjusted over all {len(comparisons)} comparisons by Holm's "
            f"method; the {percent} confidence intervals were not."
        )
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
            "Joint stiffness was regressed on the size of the background torque in each arm. Each subject gave the mean of "
            "their slopes, and these were compared with zero by one-sample t tests, with Holm's adjustment among themselves."
        )
    return " ".join(sentences)


def _describe_tests(comparisons: Sequence[Comparison], factors: Factors) -> Iterator[str]:
    """Yield two sentences for each test that was run: on what it compared and how, and on its effect size."""
    for procedure in Procedure:
        tested = [comparison for comparison in comparisons if comparison.procedure is procedure]
        if not tested:
            continue
        names = join_with_and(list(dict.fromkeys(comparison.pairs[-1].factor for comparison in tested)))
        if procedure is Procedure.PAIRED:
            where = ", in each group," if factors.between else ""
            subject = f"Changes within subjects between levels of {names} were tested{where}"
        elif procedure is Procedure.AVERAGED:
            subject = f"Changes between levels of {names} were also averaged over the groups, and tested"
        elif procedure is Procedure.WELCH:
            subject = f"Differences between subjects by {names} were tested"
        else:
            subject = f"Differences between subjects by {names} were adjusted for {join_with_and(factors.adjusted)}"
        yield f"{subject} by {procedure.method}."
        yield f"Their effect size was the difference over {procedure.spread}."


def _describe_values(comparisons: Sequence[Comparison], factors: Factors) -> Iterator[str]:
    """Yield sentences on the number that each subject gave to those tests."""
    kinds = set()  # of comparison: how many factors within subjects, and how many between them
    for comparison in comparisons:
        between_count = sum(pair.factor in factors.between for pair in comparison.pairs)
        kinds.add((len(comparison.pairs) - between_count, between_count))

    if any(within for within, _ in kinds):
        yield "A change was taken at each level of any other factor, in the subjects who had both of its levels."
    if any(comparison.is_over_cells for comparison in comparisons):
        yield "Groups were compared at each level of the factors within subjects, and in each subject's mean over those."
    if any(comparison.fills_cells for comparison in comparisons):
        yield "For that mean, missing values were filled in from an additive model of subject and level in each group."
    if any(within > 1 for within, _ in kinds):
        yield "For an interaction of two factors within subjects, each subject's change was the difference of two changes."
    if any(within and between for within, between in kinds):
        yield "For an interaction of a change with the groups, the subjects' changes were compared between the groups."
    if any(between > 1 for _, between in kinds):
        yield "An interaction of two factors between subjects was the difference of two differences among four groups."


def _describe_correlations(relations: pd.DataFrame, factors: Factors) -> str:
    scores = list(relations["score"].unique())
    held_fixed = [*factors.between, *factors.adjusted]
    holding = f", holding {join_with_and(held_fixed)} fixed" if held_fixed else ""
    by_group = ""
    if factors.between:
        by_group = (
            "A group whose scores did not vary was left out, and every other had its own residual variance, with "
            "Satterthwaite's degrees of freedom. "
        )
    return (
        f"Each outcome was regressed on {' and, separately, on '.join(scores)} by least squares{holding}. {by_group}"
        f"The slopes were tested by t tests, with Holm's adjustment over those {len(relations)} slopes."
    )


def join_with_and(words: Sequence[str]) -> str:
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

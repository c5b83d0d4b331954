"""A reader who redoes any row of the contrasts with SciPy, from what the draft and the table's note say, gets its numbers."""

import itertools
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

from armid.reporting.study_tables import tabulate_contrasts
from armid.studies.cells import Factors, by_quantity
from armid.studies.contrasts import group_contrasts
from armid.studies.wording import describe_statistics

LEVELS = {"condition": ["rest", "load"], "arm": ["sound", "weak"], "group": ["control", "patient"], "sex": ["f", "m"]}
WITHIN = ("condition", "arm")


def drawn_study(between, adjusted=()):
    """Groups that differ in size, spread and change, so that no test can pass for another."""
    random, rows = np.random.default_rng(0), []
    for subject in range(17):
        is_patient = subject >= 11
        person = {"subject": subject, "group": LEVELS["group"][is_patient], "sex": "fm"[subject % 2]}
        age = random.normal(50 + 10 * is_patient, 8)
        for condition, arm in itertools.product(LEVELS["condition"], LEVELS["arm"]):
            estimate = age / 5 + 6 * (is_patient and arm == "weak") + random.normal(0, 1 + 2 * is_patient)
            rows.append(person | {"age": age, "condition": condition, "arm": arm, "estimate": estimate})
    table = pd.DataFrame(rows).assign(parameter="k11", unit="N m/rad", shared=False)
    factors = Factors(LEVELS, WITHIN, between, adjusted)
    contrasts = group_contrasts(by_quantity(table, factors), factors, 0.95)
    comparisons = tuple(contrasts.pop("comparison"))
    others = dict.fromkeys(("relations", "reliability", "torque_slopes"), pd.DataFrame())
    draft = describe_statistics(others, comparisons, factors, (), None, 0.95)
    design = {"order": LEVELS, "factors": WITHIN, "between": between, "adjusted": adjusted}
    results = {"parameters": table, "contrasts": contrasts, "comparisons": comparisons, "statistics_text": draft}
    return SimpleNamespace(**design, **results, level=0.95, why_empty={})


def subjects_of(study, row):
    """Each subject's value or change, age and group, and the group's sign in the comparison, from the row's labels."""
    table = study.parameters.assign(cell_sign=1, sign=1)
    for factor, (reference, level) in LEVELS.items():
        column = "cell_sign" if factor in WITHIN else "sign"
        if level in row.condition.split(" x "):
            table[column] *= np.where(table[factor] == level, 1, -1)
        for held in {reference, level} & set(row.within.split("/")):
            table[column] *= table[factor] == held
    table = table[table["cell_sign"] != 0]
    table = table.assign(value=table["estimate"] * table["cell_sign"], all="")
    table = table.assign(group=table[["all", *study.between]].sum(axis=1))
    is_change = (table["cell_sign"] < 0).any()
    how = {"value": "sum" if is_change else "mean", "age": "first", "group": "first", "sign": "first"}
    return table.groupby("subject").agg(how)


def satterthwaite(difference, variances, dofs):
    dof = sum(variances) ** 2 / sum(variances**2 / dofs)
    return difference, 2 * stats.t.sf(abs(difference) / np.sqrt(sum(variances)), dof)


def paired(subjects):
    changes = subjects.query("sign != 0")["value"]
    return changes.mean(), stats.ttest_1samp(changes, 0).pvalue


def averaged(subjects):
    groups = subjects.groupby("group")["value"]
    return satterthwaite(groups.mean().mean(), (groups.sem() / groups.ngroups) ** 2, groups.size() - 1)


def welch(subjects):
    groups = subjects.query("sign != 0").groupby("group")
    if groups.ngroups == 2:
        first, second = (subjects.loc[subjects["sign"] == sign, "value"] for sign in (1, -1))
        return first.mean() - second.mean(), stats.ttest_ind(first, second, equal_var=False).pvalue
    difference = groups["value"].mean() @ groups["sign"].first()
    return satterthwaite(difference, groups["value"].sem() ** 2, groups.size() - 1)


def regress(subjects):
    """The compared subjects, with their weights in the difference, their residuals and their degrees of freedom."""
    design = np.column_stack([pd.get_dummies(subjects["group"], dtype=float), subjects["age"]])
    inverse = linalg.inv(design.T @ design) @ design.T
    hat = design @ inverse
    weight = subjects.groupby("group")["sign"].first().to_numpy() @ inverse[:-1]
    return subjects.assign(weight=weight, residual=subjects["value"] - hat @ subjects["value"], dof=1 - np.diag(hat))


def ancova(subjects):
    table = regress(subjects)
    sums = table.assign(w2=table["weight"] ** 2, e2=table["residual"] ** 2).groupby("group").sum()
    return satterthwaite(table["weight"] @ table["value"], sums["w2"] * sums["e2"] / sums["dof"], sums["dof"])


def pooled_sd(subjects):
    groups = subjects.query("sign != 0").groupby("group")["value"]
    return np.sqrt(np.average(groups.var(), weights=groups.size() - 1))


def residual_sd(subjects):
    table = regress(subjects).query("sign != 0")
    return np.sqrt((table["residual"] ** 2).sum() / table["dof"].sum())


TESTS = {
    "paired t test": paired,
    "unweighted mean of the groups' mean changes, with each group's own variance and Satterthwaite": averaged,
    "Welch's t test": welch,
    "slopes common to all groups, each group's own residual variance and Satterthwaite": ancova,
}
SPREADS = {
    "standard deviation of the subjects' changes": lambda subjects: subjects.query("sign != 0")["value"].std(),
    "changes, pooled within the groups": pooled_sd,
    "values, pooled within the groups": pooled_sd,
    "residual standard deviation, pooled within": residual_sd,
}


def named_in(text, recipes):
    return [recipe for words, recipe in recipes.items() if words in text]


def opening_for(row, study):
    """The words by which a reader would find the draft's sentence on this row."""
    labels = set(row.condition.split(" x "))
    if any(labels & set(LEVELS[factor]) for factor in study.between):
        return "Differences between subjects"
    names_a_group = set(row.within.split("/")) & set(LEVELS["group"])
    return "Changes within subjects" if names_a_group or not study.between else "averaged over the groups"


@pytest.mark.parametrize(
    ("between", "adjusted"), [((), ()), (("group",), ()), (("group",), ("age",)), (("group", "sex"), ())]
)
def test_every_row_can_be_redone_from_the_draft_and_from_the_note(between, adjusted):
    study = drawn_study(between, adjusted)
    sentences = study.statistics_text.split(". ")
    used = set()
    for row in study.contrasts.drop_duplicates(["condition", "subjects"]).itertuples():  # one of each kind
        [place] = [index for index, sentence in enumerate(sentences) if opening_for(row, study) in sentence]
        [test], [spread] = named_in(sentences[place], TESTS), named_in(sentences[place + 1], SPREADS)
        subjects = subjects_of(study, row)
        difference, p = test(subjects)
        assert (row.difference, row.p, row.effect_size) == pytest.approx((difference, p, difference / spread(subjects)))
        used.add((test, spread))
    assert set(named_in(study.statistics_text, TESTS)) == {test for test, _ in used}

    shown = tabulate_contrasts(study)
    in_note = {(*named_in(sentence, TESTS), *named_in(sentence, SPREADS)) for sentence in shown.notes[0].split(". ")}
    assert in_note - {()} == used


def test_the_table_names_the_test_of_each_row():
    study = drawn_study(("group",))
    shown = tabulate_contrasts(study)
    tests = {(row.subheading.partition(": ")[2], row.cells[0]): row.cells[-1] for row in shown.rows}
    for row, expected in {
        ("weak − sound", "rest"): averaged,
        ("weak − sound", "rest, patient"): paired,
        ("patient − control", "all"): welch,
    }.items():
        assert named_in(re.search(f"called {tests[row]} is [^.]*", shown.notes[0])[0], TESTS) == [expected]

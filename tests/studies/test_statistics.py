"""The statistics on drawn values, against scipy, statsmodels and a published example."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import study_accuracy
from scipy import stats
from statsmodels.stats.multitest import multipletests
from study_accuracy import compared, drawn_estimates

from armid.results.intervals import holm
from armid.studies.cells import Factors, by_quantity
from armid.studies.contrasts import group_contrasts
from armid.studies.correlations import correlate_with_scores
from armid.studies.reliability import agreement

GROUPS = Factors({"condition": ["rest"], "group": ["control", "patient"]}, (), ("group",))


def reported(row, name="difference"):
    return row[[name, "low", "high", "p"]].to_numpy(dtype=float).ravel()


def welch(first, second):
    test = stats.ttest_ind(first, second, equal_var=False)
    return pytest.approx([first.mean() - second.mean(), *test.confidence_interval(), test.pvalue])


def regression(formula, data, term):
    model = smf.ols(formula, data).fit()
    return [model.params[term], *model.conf_int().loc[term], model.pvalues[term]]


def test_groups_and_interactions_are_welchs_tests():
    table = drawn_estimates(0, (18, 6), spread=3)
    found = compared(table).set_index(["kind", "within"]).sort_index()
    wide = table.pivot_table("estimate", ["group", "subject"], "condition")
    for row, values in {
        ("group", ""): wide.mean(axis=1),
        ("group", "other"): wide["other"],
        ("interaction", ""): wide["other"] - wide["rest"],
    }.items():
        assert reported(found.loc[row]) == welch(values["patient"], values["control"])
    paired = stats.ttest_rel(wide["other"]["patient"], wide["rest"]["patient"])
    assert reported(found.loc["condition", "patient"])[1:] == pytest.approx(
        [*paired.confidence_interval(), paired.pvalue]
    )


def test_a_change_is_of_the_subjects_who_have_both_cells():
    table = drawn_estimates(1, (12, 0), missing=0.2)
    both = table.pivot_table("estimate", "subject", "condition").dropna()
    row = compared(table).squeeze()
    assert row["subjects"] == len(both) < 12
    assert row["p"] == pytest.approx(stats.ttest_rel(both["rest"], both["other"]).pvalue)


def test_a_missing_cell_does_not_pass_for_a_difference_between_groups():
    table = drawn_estimates(2)
    table = table.assign(estimate=table["estimate"] + 100 * (table["condition"] == "other"))
    whole, ragged = (
        compared(estimates).query("kind == 'group'")["difference"].iloc[0]
        for estimates in (table, table.query("subject < 18 or condition == 'rest'"))
    )
    assert ragged == pytest.approx(whole, abs=0.3)


def test_adjusted_differences_are_those_of_an_analysis_of_covariance():
    table = drawn_estimates(3, ageing=0.3).query("condition == 'rest'").assign(sex=list("ffm") * 8)
    row = compared(table, ("age", "sex")).squeeze()
    expected = regression("estimate ~ group + age + sex", table, "group[T.patient]")
    assert row["difference"] == pytest.approx(expected[0], rel=1e-9)
    assert compared(table)["p"].item() < 0.05 < row["p"]


def test_groups_alike_in_spread_have_the_classical_adjusted_interval():
    controls = drawn_estimates(4, (10, 0), ageing=0.1).query("condition == 'rest'")
    patients = controls.assign(subject=controls["subject"] + 10, group="patient", age=controls["age"] + 9)
    table = pd.concat([controls, patients])
    assert reported(compared(table, ("age",))) == pytest.approx(
        regression("estimate ~ group + age", table, "group[T.patient]")
    )


def test_a_relation_is_the_regression_in_those_whose_score_varies():
    table = drawn_estimates(5, ageing=0.1).query("condition == 'rest'")
    table = table.assign(score=table["score"].where(table["group"] == "patient", 66))
    patients = table.query("group == 'patient'")
    row = correlate_with_scores(by_quantity(table, GROUPS, ["score"]), 0.95).squeeze()
    assert reported(row, "slope") == pytest.approx(regression("estimate ~ score", patients, "score"))
    assert (row["r"], row["subjects"]) == pytest.approx((patients["estimate"].corr(patients["score"]), 12))
    adjusted = Factors(GROUPS.order, (), ("group",), ("age",))
    row = correlate_with_scores(by_quantity(table, adjusted, ["score"]), 0.95).squeeze()
    assert reported(row, "slope") == pytest.approx(regression("estimate ~ score + age", patients, "score"))


def test_two_factors_between_subjects_interact_as_in_a_regression():
    table = drawn_estimates(6).query("condition == 'rest'").assign(sex=list("fm") * 12)
    factors = Factors({**GROUPS.order, "sex": ["f", "m"]}, (), ("group", "sex"))
    found = group_contrasts(by_quantity(table, factors), factors, 0.95).set_index(["kind", "within"])
    model = smf.ols("estimate ~ group * sex", table).fit(cov_type="HC2")
    row, term = found.loc["interaction", ""], "group[T.patient]:sex[T.m]"
    assert row["difference"] == pytest.approx(model.params[term])
    assert 2.07 < (row["high"] - row["difference"]) / model.bse[term] < 2.58  # Student's t at 20 and at 5
    men = table.query("sex == 'm'").set_index("group")["estimate"]
    assert reported(found.loc["group", "m"]) == welch(men["patient"], men["control"])


def test_orientations_are_compared_modulo_180():
    table = drawn_estimates(0, (3, 0)).assign(estimate=[179, 178, 1, 2, 0, 5], unit="deg")
    assert compared(table)["difference"].item() == pytest.approx(3)


def test_the_icc_of_a_published_example():
    """Shrout and Fleiss (1979), Psychological Bulletin 86:420, as R's psych::ICC prints it: 0.29 (0.019 to 0.76)."""
    ratings = np.array([[9, 6, 8, 7, 10, 6], [2, 1, 4, 1, 5, 2], [5, 3, 6, 2, 6, 4], [8, 2, 8, 6, 9, 7]]).T
    found = agreement(ratings, 0.95)
    assert (round(found["icc"], 3), round(found["low"], 3), round(found["high"], 2)) == (0.29, 0.019, 0.76)
    assert found["sem"] ** 2 == pytest.approx(ratings.var(axis=1, ddof=1).mean())
    assert found["mdc"] == pytest.approx(2.7718 * found["sem"], rel=1e-4)


def test_null_studies_are_seldom_significant():
    """A test that pooled the variances, or ignored age, would find 20% or more."""
    alarms = study_accuracy.false_alarms(study_accuracy.NULL_STUDIES["all three at once"], 100)
    assert len(alarms) == 5
    assert max(alarms.values()) <= 0.11


def test_holms_correction_is_that_of_statsmodels():
    p = [0.04, 0.001, np.nan, 0.7, 0.011, 0.01, 0.04, 0.6]
    assert np.array_equal(holm(p), multipletests(p, method="holm")[1], equal_nan=True)
    assert holm([]).shape == (0,)

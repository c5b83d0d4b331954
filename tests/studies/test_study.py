import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import study_accuracy
from scipy import stats
from statsmodels.stats.multitest import multipletests

import armid
from armid.reporting.methods_text import draft_study_methods
from armid.reporting.study_answer import list_findings, list_further_findings


@pytest.fixture(scope="module")
def whole(manifest):
    return armid.study(manifest)


def test_estimates_and_contrasts_recover_the_truth(whole, manifest):
    truth = pd.read_csv(manifest.parent / "truth.csv", dtype={"subject": str}).melt(
        ["subject", "condition"], var_name="parameter"
    )
    both = whole.parameters.merge(truth)
    assert len(both) == 8 * 3 * 11
    assert 0.9 < ((both["low"] < both["value"]) & (both["value"] < both["high"])).mean() < 0.99
    k11 = both[both["parameter"] == "k11"].pivot(index="subject", columns="condition")
    row = whole.contrasts.query("parameter == 'k11' and condition == 'cocontract'").squeeze()
    paired = stats.ttest_rel(k11["estimate", "cocontract"], k11["estimate", "rest"])
    assert (row["reference"], row["model"]) == ("rest", "paired")
    assert np.allclose(
        [row["p"], row["low"], row["high"], row["effect_size"]],
        [paired.pvalue, *paired.confidence_interval(), paired.statistic / 8**0.5],
    )
    assert row["difference"] == pytest.approx((k11["value", "cocontract"] - k11["value", "rest"]).mean(), rel=0.1)
    assert row["p"] < row["p_adjusted"] < 0.05
    assert "a2" not in set(whole.contrasts["parameter"])


def test_without_chosen_outcomes_the_answer_is_of_a_few_and_the_table_of_all(whole):
    cocontract, _ = list_findings(whole)
    assert cocontract.title == "Condition: cocontract against rest"
    assert list(whole.contrasts.loc[cocontract.rows, "parameter"]) == ["k11", "k22", "b11", "stiffness_size"]
    assert cocontract.verdict.startswith("Significantly higher in shoulder stiffness k11, elbow stiffness k22")
    assert whole.contrasts["parameter"].nunique() > 20


def test_the_main_comparisons_are_corrected_among_themselves_and_the_methods_say_so(whole):
    findings = list_findings(whole)
    rows = [row for finding in findings for row in finding.rows]
    expected = multipletests(whole.contrasts.loc[rows, "p"], method="holm")[1]
    shown = [re.search(r"corrected p\s.\s([\d.]+)\)", text)[1] for finding in findings for text in finding.sentences]
    assert [float(p) for p in shown] == pytest.approx(expected, abs=0.001)
    assert f"their {len(rows)} main comparisons" in draft_study_methods(whole)[1]

    further = {row for finding in list_further_findings(whole) for row in finding.rows}
    assert further and further == set(whole.significant.index) - set(rows)


def test_left_arms_are_mirrored(whole):
    orientation = whole.parameters.query("parameter == 'stiffness_orientation_deg' and condition == 'rest'")
    assert set(orientation["side"]) == {"left", "right"}
    assert np.ptp(orientation["estimate"]) < 5
    assert whole.fits["004"].hand().loc["stiffness_orientation_deg[rest]", "estimate"] == pytest.approx(
        180 - orientation["estimate"].iloc[3]
    )


def test_stiffness_against_torque_is_a_test_of_the_subjects_slopes(whole):
    k11 = whole.parameters.query("parameter == 'k11'")
    slopes = [
        stats.linregress(subject_rows["torque1"].abs(), subject_rows["estimate"]).slope
        for _, subject_rows in k11.groupby("subject")
    ]
    assert np.allclose(
        whole.torque_slopes.iloc[0][["slope", "p"]].tolist(), [np.mean(slopes), stats.ttest_1samp(slopes, 0).pvalue]
    )


def test_bad_files_are_listed_and_stop_nothing(run, rows):
    table = rows[:12].copy()
    Path("junk.csv").write_bytes(bytes(range(256)))
    pd.read_csv(table["file"][5]).assign(x=3.0).to_csv("far.csv", index=False)
    shutil.copy(table["file"][6], "copy.csv")
    table.loc[[1, 5, 7, 11], "file"] = ["junk.csv", "far.csv", "copy.csv", "absent.csv"]
    hostile = {"001": "007", "002": "../<script>$x$", "003": "=1+1", "004": "S"}
    table.replace({"subject": hostile, "condition": {"loaded": "50% & <b>_"}}).to_csv(
        "m.csv", sep=";", decimal=",", index=False
    )
    assert run("study", "m.csv", "-o", "out", "--jobs", 1, "--figures", "png")[0] == 0
    assert sorted(pd.read_csv("out/failures.csv")["file"]) == ["absent.csv", "copy.csv", "far.csv", "junk.csv"]
    parameters = pd.read_csv("out/parameters.csv", dtype=str)
    assert list(parameters["subject"].unique()) == ["007", "../<script>$x$", "'=1+1", "S"]
    assert (parameters["parameter"] == "kxx").sum() == 8
    page = Path("out/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "50% &amp; &lt;b&gt;_" in page
    assert not re.search(r'(src|href)="(?!data:|subjects/)', page)
    assert page.index("junk.csv") < page.index("Results")
    assert r"50\% \& \textless{}b\textgreater{}\_" in Path("out/means.tex").read_text(encoding="utf-8")
    assert [armid.Fit.load(path).trials for path in Path("out/fits").iterdir()] == [48] * 4
    table[1:2].to_csv("m.csv", index=False)
    assert (run("study", "m.csv", "-o", "none")[0], Path("none").exists()) == (2, False)


def test_inertia_can_be_fitted_for_each_condition(rows):
    found = armid.study(rows[:9], share_inertia=False)
    assert found.parameters.query("parameter == 'a2' and subject == '001'")["estimate"].nunique() == 3
    assert "a2" in set(found.contrasts["parameter"])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.drop(columns="subject"), "no column 'subject'"),
        (lambda t: t.rename(columns={"condition": "conditon"}), "looks like 'condition'"),
        (lambda t: t.assign(forearm=34), "row 0: forearm is 34"),
        (lambda t: t.assign(side=t["side"].where(t["condition"] == "rest")), "side is blank"),
        (lambda t: t.assign(group=t["condition"]), "no group, or several"),
    ],
)
def test_bad_manifests_are_refused(rows, spoil, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        armid.study(spoil(rows))


def test_fitted_studies_without_an_effect_seldom_find_one():
    found = pd.concat([study_accuracy.compared(study_accuracy.simulated_estimates(seed, 4, 1.0)) for seed in range(3)])
    assert (found["p"] < 0.05).mean() < 0.15


def test_postures_are_compared_without_shared_inertia_and_twins_are_warned_of(rows):
    table = rows[:12].rename(columns={"condition": "posture"}).drop(index=[1, 5])
    found = armid.study(pd.concat([table, table[:2].assign(subject="again")]))
    assert set(found.contrasts["kind"]) == {"posture"}
    assert "a2" not in set(found.contrasts["parameter"])
    assert "001, again share recordings" in " ".join(found.warnings["message"])

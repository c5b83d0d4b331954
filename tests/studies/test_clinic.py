"""Both arms, groups, covariates, scores and a retest, from recordings."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy import stats
from statsmodels.stats.multitest import multipletests

import armid
from armid.reporting.study_answer import list_findings
from armid.reporting.study_groups import tabulate_groups
from armid.studies import analysis


@pytest.fixture(scope="module")
def study():
    """`armid.study`, which fits the same files in the same way only once."""
    fit_subject = analysis.fit_subject
    results = {}

    def remembered(task):
        entries, options = task
        key = (str(options), *((e.file, e.number, e.group, str(e.labels), e.arm) for e in entries))
        for name in options.apart:
            key += tuple(entry.texts[name] for entry in entries)
        if key not in results:
            results[key] = fit_subject(task)
        return results[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(analysis, "fit_subject", remembered)
        yield lambda table, **options: armid.study(table, jobs=1, **{"outcomes": ["k11"]} | options)


@pytest.fixture(scope="module")
def clinic(study, clinic_rows):
    return study(clinic_rows, adjust=["Age"], retest="session", outcomes=["k11", "mxy", "myx"])


@pytest.fixture(scope="module")
def first_day(clinic_rows):
    return clinic_rows.query("session == 1 and subject <= '004'").drop(columns=["session", "age"])


def messages(found):
    return " ".join(found.warnings["message"])


def test_each_arm_and_day_has_its_own_fit_and_holds_its_truth(clinic, clinic_manifest):
    truth = pd.read_csv(clinic_manifest.parent / "truth.csv", dtype={"subject": str, "session": str})
    both = clinic.parameters.merge(truth.melt(["subject", "condition", "arm", "session"], var_name="parameter"))
    assert (len(clinic.fits), len(both)) == (24, 24 * 11)
    assert (clinic.factors, clinic.between, clinic.carried) == (("session", "arm"), ("group",), ("score",))
    holds = (both["low"] < both["value"]) & (both["value"] < both["high"])
    assert holds.groupby(both["arm"]).mean().min() > 0.9
    a2 = both.query("group == 'patient' and parameter == 'a2'").groupby("arm")["estimate"].mean()
    assert a2["affected"] / a2["unaffected"] == pytest.approx(0.85, abs=0.03)


def test_adjustment_reaches_the_group_rows(clinic):
    cell = clinic.parameters.query("parameter == 'k11' and arm == 'affected' and session == '1'")
    row = clinic.contrasts.query("parameter == 'k11' and kind == 'group' and within == '1/affected'").squeeze()
    assert row["difference"] == pytest.approx(smf.ols("estimate ~ group + age", cell).fit().params["group[T.patient]"])
    assert "adjusted for age" in clinic.statistics_text


def test_the_main_comparisons_are_of_the_groups_and_the_arms_on_the_first_day(clinic):
    chosen = clinic.contrasts.loc[[finding.rows[0] for finding in list_findings(clinic)]]
    assert list(zip(chosen["condition"], chosen["within"], strict=True)) == [
        ("patient", ""),
        ("affected", "1/control"),
        ("affected", "1/patient"),
        ("affected x patient", "1"),
    ]


def test_a_subjects_line_joins_the_arms_of_one_day_and_stops_there(clinic):
    line = armid.reporting.plot_paired(clinic, Figure().add_subplot()).lines[0]
    k11 = clinic.parameters.query("parameter == 'k11' and subject == '001'").set_index(["session", "arm"])["estimate"]
    first, second = ([k11[day, "unaffected"], k11[day, "affected"]] for day in "12")
    assert np.allclose(line.get_ydata(), [*first, np.nan, *second], equal_nan=True)


def test_holm_runs_over_the_outcomes_once_each(clinic):
    assert set(clinic.contrasts["parameter"]) == set(clinic.outcomes) == {"k11", "mxy"}
    assert np.allclose(clinic.contrasts["p_adjusted"], multipletests(clinic.contrasts["p"], method="holm")[1])


def test_reliability_is_of_the_two_days(clinic):
    days = clinic.parameters.query("parameter == 'k11' and arm == 'affected'").pivot_table(
        "estimate", "subject", "session"
    )
    row, pairs = (
        table.query("parameter == 'k11' and condition == 'rest/affected'")
        for table in (clinic.reliability, clinic.retest_pairs)
    )
    assert np.allclose(pairs[["first", "second"]], days)
    assert row["sem"].item() == pytest.approx(np.sqrt(((days["2"] - days["1"]) ** 2).mean() / 2))
    assert "--scores" in clinic.why_empty["relations"]


def test_a_covariate_that_was_left_out_is_warned_of(study, clinic_rows):
    aged = clinic_rows.assign(age=clinic_rows["age"] + 60 * (clinic_rows["group"] == "patient"))
    assert "'age' differs with group" in messages(study(aged, retest="session"))
    found = study(aged.assign(site=aged["group"]), retest="session", adjust=["age", "site"])
    assert "do not overlap in 'age'" in messages(found)
    assert "levels of group could not be compared" in messages(found)


def test_a_score_is_related_in_each_cell(study, clinic_rows):
    found = study(clinic_rows.assign(score=clinic_rows["age"]), retest="session", scores=["score"])
    cell = found.parameters.query("parameter == 'k11' and arm == 'affected' and session == '2'")
    row = found.relations.query("condition == 'rest/2/affected'").squeeze()
    assert row["slope"] == pytest.approx(smf.ols("estimate ~ group + score", cell).fit().params["score"])


@pytest.mark.parametrize("of_controls", ["", "unaffected"])
def test_arms_are_compared_although_controls_have_no_affected_one(study, first_day, of_controls):
    found = study(first_day.assign(arm=first_day["arm"].where(first_day["group"] == "patient", of_controls)))
    k11 = found.parameters.query("parameter == 'k11' and group == 'patient'").pivot_table("estimate", "subject", "arm")
    row = found.contrasts.query("kind == 'arm'").squeeze()
    assert (row["within"], row["subjects"]) == ("patient", 2)
    assert row["p"] == pytest.approx(stats.ttest_rel(k11["affected"], k11["unaffected"]).pvalue)
    assert list(found.contrasts.query("kind == 'group'")["within"]) == ["", "right", "left"]
    assert "Group: patient against control (averaged over" in list_findings(found)[0].title
    assert ["Subjects", "2", "2"] in [line.cells for line in tabulate_groups(found).rows]


def test_sides_can_be_compared_too_and_no_two_rows_read_alike(study, clinic_rows):
    found = study(clinic_rows.assign(sex=["1"] * 8 + ["2"] * 16), retest="session", factors=["side", "sex"]).contrasts
    assert {"session", "arm", "side", "group"} <= set(found["kind"])
    assert "session 2 x patient" in set(found["condition"])
    assert not found.duplicated(["kind", "condition", "reference", "within"]).any()


def test_arms_entered_as_conditions_share_nothing(study, first_day, clinic):
    patient = first_day.query("subject == '002'").drop(columns="condition").rename(columns={"arm": "condition"})
    alone = clinic.parameters.query("subject == '002' and session == '1' and parameter == 'a2'")
    assert np.allclose(study(patient).parameters.query("parameter == 'a2'")["estimate"], alone["estimate"])


def test_conditions_that_sound_like_two_arms_are_warned_of(study, rows):
    assert "give each row its side" in messages(study(rows[:2].assign(condition=["affected", "unaffected"])))


def test_one_fit_refuses_two_arms():
    right, left = (armid.simulate({"arm": {"side": side}, "protocol": {"repeats": 1}}) for side in ("right", "left"))
    with pytest.raises(armid.ArmidError, match="one fit is of one arm"):
        armid.fit(armid.Recording(trials=right.trials + left.trials, setup=right.setup))


def test_a_subjects_line_names_a_flawed_rig_and_a_lost_file(study, rows, tmp_path):
    recording = pd.read_csv(rows["file"][0])
    recording[["fx", "fy"]] = recording.groupby("trial")[["fx", "fy"]].shift(2).bfill()
    recording.to_csv(late := tmp_path / "late.csv", index=False)
    lines = study(rows.iloc[[0, 3, 6]].assign(file=[str(late), rows["file"][3], "absent.csv"])).subjects
    assert abs(lines["delay"][0]) == pytest.approx(0.01, abs=0.002)
    assert list(lines["look_at"]) == ["warnings: rig_corrected", "", "nothing could be fitted; files not used: 1"]


def test_parts_that_cannot_be_fitted_apart_are_fitted_together(study, rows, tmp_path):
    recording = pd.read_csv(rows["file"][0]).query("trial <= 4")
    recording.assign(perturbation="none", fx=0.0, fy=0.0, x=recording["x"][0], y=recording["y"][0]).to_csv(
        still := tmp_path / "still.csv", index=False
    )
    found = study(rows.iloc[[0, 0]].assign(file=[rows["file"][0], str(still)], pushed=["yes", "no"]))
    assert list(found.fits) == ["001"]
    assert "differ only in 'pushed' were fitted together" in messages(found)


def test_curves_of_different_smoothness_are_one_model(tmp_path):
    protocol = {"kind": "stochastic", "band": [1, 15], "duration": 1, "waveforms": 16, "repeats": 1}
    files = [str(tmp_path / name) for name in ("steady.csv", "stiffening.csv")]
    for file, subject in zip(files, ({}, {"stiffness_change": [0.5, 1.5]}), strict=True):
        design = {"subject": subject, "protocol": protocol, "measurement": {"rate": 200}}
        armid.simulate(design).to_frame().to_csv(file, index=False)
    arm = armid.Design().arm.to_dict()
    found = armid.study(
        pd.DataFrame({"file": files, "subject": [1, 2]}), {"arm": arm, "model": {"vary": "time"}}, jobs=1
    )
    assert len({tuple(fit.model.terms) for fit in found.fits.values()}) == 2
    assert "one method, model" not in messages(found)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"adjust": ["aeg"]}, "no column 'aeg'"),
        ({"retest": "age"}, "no subject has two values of 'age'"),
        ({"scores": ["arm"]}, "'arm' must hold numbers"),
        ({"factors": ["score"]}, "'score' is blank"),
        ({"factors": ["age"], "adjust": ["age"]}, "Choose one"),
        ({"retest": "session", "outcomes": ["k111"]}, "Did you mean 'k11'"),
    ],
)
def test_options_that_do_not_suit_the_manifest_are_refused(study, clinic_rows, options, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        study(clinic_rows, **options)

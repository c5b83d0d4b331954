import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.power import TTestIndPower, TTestPower

import armid
from armid.planning import variability
from tests.support import QUIET, codes, design

EXACT = {"uncertainty.shoulder": 0, "uncertainty.lengths": 0, "measurement.rate": 200}


@pytest.fixture(scope="module")
def fit(pulses):
    return armid.fit(pulses)


@pytest.fixture
def pilot(tmp_path):
    """Two groups of six in two conditions. The estimates have a known scatter, and no fit stands behind them."""
    random = np.random.default_rng(0)
    rows = []
    for subject in range(12):
        level = 15 + 5 * (subject >= 6) + 3 * random.normal()
        for condition, change in (("rest", 0), ("stiff", 4 + random.normal())):
            labels = {"subject": f"{subject:03}", "group": "ab"[subject >= 6], "condition": condition, "posture": ""}
            rows.append(
                labels | {"side": "right", "parameter": "k11", "unit": "N m/rad", "estimate": level + change, "se": 0.3}
            )
    table = pd.DataFrame(rows)
    table.to_csv(tmp_path / "parameters.csv", index=False)
    return table


@pytest.mark.parametrize(("within", "library"), [(False, TTestIndPower), (True, TTestPower)])
def test_without_measurement_error_it_is_statsmodels_answer(within, library, monkeypatch):
    monkeypatch.setattr("armid.planning.variability._SUBJECTS_FOR_STATED_ERRORS", 1)
    effects = {"k11": "20%", "b22": -0.2, "kxx": "40%"}
    table = armid.power(design(QUIET, EXACT), effects, spread=0.25, within=within, power=0.9, alpha=0.01).table()
    for subjects, share in zip(table["subjects"], (0.2, 0.2 / 2.4, 0.4), strict=True):
        assert subjects == math.ceil(library().solve_power(share / 0.25, alpha=0.01, power=0.9))


def test_the_shoulders_error_counts_between_groups_and_cancels_within_subjects(fit):
    between, within = (armid.power(fit, "k22=1%", spread=0, within=within).table().iloc[0] for within in (False, True))
    budget = {
        source: fit.systematic.variances(fit.systematic.response, source)[6] for source in ("shoulder", "lengths")
    }
    assert between["sd_rig"] == pytest.approx(math.sqrt(sum(budget.values())), rel=0.01)
    assert between["sd_sampling"] == pytest.approx(fit.bse["k22"], rel=0.01)
    assert within["sd"] == pytest.approx(math.sqrt(2) * fit.bse["k22"], rel=0.02)


@pytest.mark.parametrize("within", [False, True])
def test_a_pilot_gives_its_scatter_within_groups(pilot, tmp_path, within):
    wide = pilot.pivot(index=["group", "subject"], columns="condition", values="estimate")
    values = wide["stiff"] - wide["rest"] if within else wide["rest"]
    sd = math.sqrt(values.groupby("group").var().mean())
    row = armid.power(tmp_path, {"k11": 1.5}, within=within).table().iloc[0]
    assert row["sd"] == pytest.approx(sd)
    assert row["subjects"] == math.ceil(
        (TTestPower if within else TTestIndPower)().solve_power(1.5 / sd, alpha=0.05, power=0.8)
    )
    assert row["fewest"] < row["subjects"] < row["most"]
    assert armid.power(tmp_path, "k11[stiff]=10%").table()["mean"][0] == pytest.approx(wide["stiff"]["a"].mean())


def test_a_pilot_of_two_is_refused_and_a_small_one_warned_of(pilot, tmp_path):
    pilot.iloc[:8].to_csv(tmp_path / "parameters.csv", index=False)
    assert codes(armid.power(tmp_path, "k11=20%")) == {"study_design"}
    pilot.iloc[:4].to_csv(tmp_path / "parameters.csv", index=False)
    with pytest.raises(armid.ArmidError, match="only 2 subjects"):
        armid.power(tmp_path, "k11=20%")


@pytest.mark.parametrize(
    ("effect", "options", "words"),
    [
        ("k13=20%", {"spread": 0.2}, "no outcome 'k13'. Did you mean"),
        ("k11", {"spread": 0.2}, "as in k11=20%"),
        ("k11=lots", {"spread": 0.2}, "must be a number"),
        ("k11=1e-9", {"spread": 0.2}, "over 1,000,000 subjects"),
        ("k11=20%", {}, "does not show how people differ"),
        ("k11=20%", {"spread": 25}, "share of the mean"),
        ("k11=20%", {"spread": 0.2, "power": 80}, "between 0 and 1"),
    ],
)
def test_bad_requests(fit, effect, options, words):
    with pytest.raises(armid.ArmidError, match=words):
        armid.power(fit, effect, **options)


def test_the_command(fit, run):
    fit.save("fit.json")
    code, output, _ = run("power", "fit.json", "--effect", "k11=20%", "kxx=10", "--spread", "0.2", "--json")
    result = json.loads(output)
    assert code == 0 and [(effect["outcome"], effect["change"]) for effect in result["effects"]] == [
        ("k11", "20%"),
        ("kxx", "10"),
    ]
    assert f"{max(effect['subjects'] for effect in result['effects'])} subjects in each group" in result["sentence"]


@pytest.mark.parametrize(
    ("effect", "words"), [("stiffness_orientation_deg=10", "says little"), ("k11=0.2", "write 20%")]
)
def test_a_share_that_may_be_misread_is_warned_of(fit, effect, words):
    assert words in armid.power(fit, effect, spread=0.25).summary()
    assert not armid.power(fit, "k11=20%", spread=0.25).warnings


@pytest.mark.parametrize(("motor_noise", "is_warned"), [(0.1, False), (0.5, True)])
def test_a_plan_from_very_rough_estimates_is_warned_of(motor_noise, is_warned):
    design = armid.Design().changed(
        {"subject.motor_noise": motor_noise, "protocol.repeats": 2, "measurement.rate": 200}
    )
    planned = armid.power(armid.fit(armid.simulate(design, 0)), "kyy=15%", spread=0.1)
    assert any("a fifth more subjects" in notice.message for notice in planned.warnings) == is_warned


def test_a_rough_design_is_planned_from_the_scatter_of_its_estimates(monkeypatch):
    """Fits that state a fraction of their true error must not shrink the study."""
    monkeypatch.setattr(variability, "_SUBJECTS_FOR_STATED_ERRORS", 2)
    monkeypatch.setattr(variability, "_REPEATS_FOR_SCATTER", 100)
    noisy = design(EXACT, {"subject.motor_noise": 0.4, "protocol.repeats": 2, "model.rig": [], "model.muscle": "rigid"})
    stated = variability.mean_errors
    monkeypatch.setattr(
        variability,
        "mean_errors",
        lambda typical, subjects: replace(stated(typical, subjects), sampling=(0.11 * typical.value) ** 2),
    )
    planned = armid.power(noisy, "kyy=5%", spread=0)
    row = planned.table().iloc[0]
    # 1,500 fits of this design scatter by 30% of kyy.
    assert row["sd_sampling"] / row["mean"] == pytest.approx(0.30, rel=0.3)
    assert not planned.warnings


def test_a_study_of_a_handful_is_warned_of(fit):
    planned = armid.power(fit, "k11=80%", spread=0.05, within=True)
    assert planned.table()["subjects"][0] < 6 and "recruit at least 6" in planned.summary()


def test_a_hopeless_measurement_is_named_as_the_cause_of_too_many_subjects(fit):
    hopeless = replace(fit, covariance=1e10 * fit.covariance)
    with pytest.raises(armid.ArmidError, match="more than the value itself"):
        armid.power(hopeless, "k11=20%", spread=0.1)

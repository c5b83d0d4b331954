import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import GEOMETRY, QUIET, TRUTH, codes, design, fit_table, message, worst_error


def test_the_result_is_labelled_like_statsmodels(pulses):
    fit = armid.fit(pulses)
    assert list(fit.params.index) == list(TRUTH) == list(fit.cov_params().columns)
    assert np.allclose(np.diag(fit.cov_params()), fit.bse**2)
    assert (fit.conf_int(0.01)[0] < fit.conf_int(0.05)[0]).all()
    assert (fit.method, fit.trials, fit.warnings) == ("iv", 24, ())
    assert 0.95 < fit.vaf < 0.99
    assert "over 0.048 to 0.752 s" in fit.summary()


def test_conditions_and_postures_share_inertia():
    tables = [
        armid.simulate(
            design(QUIET, {"subject.stiffness": [[k, 6], [6, 16]]}, postures_deg=[[45, 60], [30, 110]], repeats=1)
        )
        .to_frame()
        .assign(condition=name)
        for name, k in (("soft", 15), ("stiff", 30))
    ]
    fit = fit_table(pd.concat(tables))
    assert len(fit.params) == 3 + 4 * 8
    assert np.allclose(fit.params[["a3", "k11[soft/q45_60]", "k11[stiff/q30_110]"]], [0.132, 15, 30], rtol=2e-3)
    assert "k11[stiff]" in fit_table(pd.concat(tables), per=["condition"]).params
    assert "several_postures" in codes(fit_table(tables[0].drop(columns="posture")))


def test_fixed_and_tied_parameters_keep_their_rows(pulses):
    fit = armid.fit(pulses, fixed={"a3": 0.132, "b12": 0.9}, symmetric=True)
    assert list(fit.params[["a3", "b12", "b21"]]) == [0.132, 0.9, 0.9]
    assert list(fit.bse[["a3", "b21"]]) == [0, 0]
    assert fit.params["k12"] == fit.params["k21"] == pytest.approx(6, abs=3 * fit.bse["k12"])
    assert fit.bse["k12"] < armid.fit(pulses).bse["k12"]


def test_unequal_lengths_uneven_steps_and_mixed_rates():
    table, random = armid.simulate(design(QUIET)).to_frame(), np.random.default_rng(0)
    number = table["trial"].astype(int)
    kept = (table["time"] < 0.5 + number / 80) & np.where(
        number % 2, random.random(len(table)) < 0.7, table.index % 4 == 0
    )
    assert worst_error(fit_table(table[kept])) < 0.005
    assert worst_error(fit_table(table[kept].drop(columns=["command1", "command2"]))) < 0.005


def test_repeats_whose_onsets_differ_need_aligning(table):
    starts = table["trial"].astype(int) * 0.037 % 0.09
    shifted = table[table["time"] >= starts]
    assert 'align = "onset"' in message(fit_table(shifted), "weak_instrument")
    aligned = fit_table(shifted, align="onset", window=[-0.05, 0.55])
    assert not aligned.warnings
    assert worst_error(aligned) < 0.15
    assert aligned.window[1] == pytest.approx(0.55, abs=0.016)


def test_auto_falls_back_on_least_squares_and_says_what_to_record(table):
    unlabelled = table.drop(columns="perturbation")
    fit = fit_table(unlabelled)
    assert fit.method == "ols"
    assert "command1" in message(fit, "no_instrument")
    with pytest.raises(armid.ArmidError, match="needs repeats or a command"):
        fit_table(unlabelled, method="iv")


def test_doubtful_results_carry_their_warning(table):
    assert "not_physical" in codes(fit_table(table.assign(fx=-table["fx"], fy=-table["fy"])))
    assert "stiffness is unstable" in message(
        armid.fit(armid.simulate(design({"subject.stiffness": [[15, 0], [0, -2]]}, amplitude=2))), "not_physical"
    )
    assert "few_trials" in codes(armid.fit(armid.simulate(design(directions=3, repeats=1))))
    table.loc[table["trial"] == "5", "perturbation"] = "typo"
    assert "Trials 5 " in message(fit_table(table), "unrepeated_trials")


@pytest.mark.parametrize(("drive", "command"), [("torque", False), ("torque", True), ("force", True), ("force", False)])
def test_a_window_after_a_step_is_refused(drive, command):
    recording = armid.simulate(design({"measurement.command": command}, kind="step", drive=drive))
    with pytest.raises(armid.ArmidError, match="input does not vary"):
        armid.fit(recording, window=[0.3, 0.7])


def test_inseparable_parameters_are_named():
    table = armid.simulate(design(drive="torque")).to_frame().assign(q2=1.0)
    with pytest.raises(armid.ArmidError, match=r"cannot separate .*k12"):
        fit_table(table)


@pytest.mark.parametrize(
    ("spoil", "settings", "cause"),
    [
        (lambda t: t.assign(subject=np.where(t["trial"] == "1", "a", "b")), {}, "2 subjects"),
        (lambda t: t.assign(x=t["x"] + 0.6 * (t["trial"] == "3")), {}, "trial 3, at 0 s.*out of the arm's reach"),
        (lambda t: t[(t["trial"] != "2") | (t["time"] < 0.05)], {}, "trial 2.*too short to filter"),
        (lambda t: t.drop(columns=["fx", "fy"]), {}, "no columns fx, fy"),
        (lambda t: t, {"window": [2, 3]}, r"window \[2.0, 3.0\]"),
        (lambda t: t, {"align": "GO"}, "no event 'GO'"),
        (lambda t: t, {"cutof": 3}, "Did you mean 'cutoff'"),
        (lambda t: t, {"fixed": {"k11[x]": 1}}, "does not have"),
    ],
)
def test_unusable_input_is_refused_with_its_place(table, spoil, settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        fit_table(spoil(table), **settings)


def test_hand_data_need_geometry(table):
    with pytest.raises(armid.ArmidError, match="lacks shoulder"):
        armid.fit(armid.read(table, {"arm": GEOMETRY["arm"] | {"shoulder": None}}))

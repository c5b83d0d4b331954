"""The lag of the muscles' damping. The limbs come from the independent simulator, which solves them at each frequency."""

import json
from dataclasses import replace
from types import SimpleNamespace

import muscle_accuracy
import numpy as np
import pandas as pd
import pytest
from independent import arm, linear, muscles
from lab_accuracy import KNOWN, PROTOCOLS

import armid
from tests.support import DESIGNS, codes, message

INERTIA = pd.Series(muscles.INERTIA)
LAGS = (0.006, 0.014, 0.009)
ELBOW = replace(linear.WRIST, mass=np.array([[0.06]]), damping=np.array([[1.5]]), stiffness=np.array([[12.0]]))


def worst_inertia(fit):
    return (fit.params[INERTIA.index] / INERTIA - 1).abs().max()


def holds(fit, truth):
    rows = fit.table().loc[truth.index]
    return truth.between(rows["total_low"], rows["total_high"]).all()


@pytest.fixture(scope="module")
def recording():
    return armid.read(muscles.record(LAGS, effort=1.5, top=20, seed=0, seconds=10))


@pytest.fixture(scope="module")
def fit(recording):
    return armid.fit(recording)


@pytest.fixture(scope="module")
def pure_damper(pulses):
    return armid.fit(pulses)


def test_a_lag_is_found_and_the_inertia_is_right(recording, fit):
    assert codes(fit) == {"series_elastic"}
    assert worst_inertia(fit) < 0.02
    assert holds(fit, INERTIA)
    assert min(LAGS) < fit.muscle.loc["lag", "estimate"] < max(LAGS)
    assert fit.muscle.loc["lag11", "estimate"] < fit.muscle.loc["lag22", "estimate"]
    assert list(fit.muscle) == list(fit.rig)
    assert fit.params["b22"] == pytest.approx(1.5 * muscles.DAMPINGS[1:].sum(), rel=0.03)  # at low frequency

    rigid = armid.fit(recording, muscle="rigid")
    assert rigid.muscle.empty
    assert rigid.params["a2"] < 0.85 * INERTIA["a2"]
    assert rigid.warnings


@pytest.mark.parametrize("method", ["ols", "spectral", "output-error"])
def test_every_method_fits_the_lag(recording, method):
    fit = armid.fit(recording, method=method, muscle="elastic")
    assert worst_inertia(fit) < 0.03
    assert fit.vaf > 0.95


@pytest.mark.parametrize("limb", ["elbow", "hand"])
def test_other_limbs_have_a_lag_too(limb):
    rig, size, settings = {"elbow": (ELBOW, 1.0, {}), "hand": (linear.HAND, 6, {"space": "hand", "axes": "xyz"})}[limb]
    rig = replace(rig, damping=(rig.damping + rig.damping.T) * (1 if limb == "hand" else 0.5))
    commands = linear.noise(len(rig.mass), size, 10, 20)
    table = linear.steady_with_muscles(rig, *commands, 0, [(rig.damping, 0.01)]).iloc[::4]
    fit = armid.fit(armid.read(table), **settings)
    assert codes(fit) == {"series_elastic"}
    assert fit.muscle.loc["lag", "low"] < 0.01 < fit.muscle.loc["lag", "high"]
    assert fit.values[: rig.mass.size] == pytest.approx(rig.mass.ravel(), abs=0.02 * rig.mass.max())


def test_the_lag_is_fitted_together_with_a_late_force():
    fit = armid.fit(armid.read(muscles.record(LAGS, effort=1.5, top=20, seed=1, seconds=10, delay=0.003)))
    assert codes(fit) == {"series_elastic", "rig_corrected"}
    assert fit.rig.loc["delay", "estimate"] == pytest.approx(0.003, abs=2e-4)
    assert worst_inertia(fit) < 0.03


def test_on_one_joint_a_lag_and_a_late_force_are_not_taken_for_a_grip():
    ankle = replace(
        ELBOW, mass=np.array([[0.015]]), damping=np.array([[0.7]]), stiffness=np.array([[60.0]]), delay=0.002
    )
    table = linear.steady_with_muscles(ankle, *linear.noise(1, 1, 10, 20), 0, [(ankle.damping, 0.005)]).iloc[::2]
    fit = armid.fit(armid.read(table), cutoff=30)
    assert list(fit.rig.index) == ["delay"]
    assert fit.params["i11"] == pytest.approx(0.015, rel=0.05)


def test_a_relaxed_condition_pins_the_inertia_down():
    def table(effort, seed):
        recorded = muscles.record(LAGS, effort, top=4, seed=seed, seconds=10)
        return recorded.assign(condition=f"effort {effort}", trial=seed)

    alone = armid.fit(armid.read(table(1.5, 1)))
    both = armid.fit(armid.read(pd.concat([table(1.5, 1), table(0.2, 2)])))
    width_alone, width_both = (np.ptp(fit.conf_int(total=True).loc["a2"]) for fit in (alone, both))
    assert width_both < width_alone / 2
    assert holds(both, INERTIA)
    assert {"lag", "lag[effort 1.5]", "lag[effort 0.2]"} <= set(both.muscle.index)
    assert both.predict(armid.read(table(1.5, 3))).vaf > 0.99


def test_a_lag_that_the_data_do_not_show_is_counted_on_one_side():
    table = muscles.record((0.008,) * 3, effort=1.5, top=3, seed=0, seconds=10, motor_noise=0.05)
    exact = {"uncertainty": {"delay": 0, "force_gain": 0}}
    fit = armid.fit(armid.read(table, exact))
    assert fit.muscle.empty
    assert fit.table().loc["a2", "high"] < INERTIA["a2"]
    assert holds(fit, INERTIA)
    a2 = fit.table().loc["a2"]
    assert a2["total_high"] - a2["estimate"] > 3 * (a2["estimate"] - a2["total_low"])
    assert not holds(armid.fit(armid.read(table, exact), muscle="rigid"), INERTIA)


def test_a_pure_damper_keeps_its_estimates_and_only_the_upper_end_of_its_mass_moves(pulses, pure_damper):
    stated_pure = armid.fit(pulses, uncertainty={"muscle_lag": 0})
    assert pure_damper.muscle.empty
    assert pure_damper.table()[["estimate", "low", "high"]].equals(stated_pure.table()[["estimate", "low", "high"]])
    assert armid.fit(pulses, muscle="rigid").table().equals(stated_pure.table())
    with_lag, without = pure_damper.hand().loc["mxx"], stated_pure.hand().loc["mxx"]
    assert with_lag["total_low"] == pytest.approx(without["total_low"])
    assert with_lag["total_high"] > without["total_high"]
    assert armid.sensitivity(pulses).loc["a2", "muscle_lag"] == pytest.approx(0.008 * 2.4, rel=0.3)  # B τ


def test_a_profile_of_a_stepping_k_is_given_no_lag():
    design = armid.Design.load(DESIGNS / "reach.toml").changed({"subject.stiffness_change": [0.4, 2]})
    assert "series_elastic" not in codes(armid.fit(armid.simulate(design), profile=[0, 0.4, 0.8]))


def test_validate_scores_each_side_of_a_lopsided_interval():
    """Under pulses this lag is seldom found, so a2 is biased, and only the total interval's upper side can hold it."""
    exact = dict.fromkeys(("shoulder", "lengths", "delay", "rotation_deg", "handle_mass", "force_gain"), 0)
    design = {"subject": {"muscle_lag": 0.004}, "measurement": {"rate": 200}, "uncertainty": exact}
    a2 = armid.validate(design, runs=8, jobs=1).designs[0].table().loc["a2"]
    assert a2["bias"] == pytest.approx(-0.004 * 2.4, rel=0.35)  # B τ
    assert a2["coverage"] < 0.3
    assert a2["total_coverage"] > 0.8


def test_a_reflex_is_not_taken_for_a_lag():
    subject = arm.Subject(reflex=(0.35, 0.2, 0.045))
    table = arm.record(PROTOCOLS["Stochastic"], subject, arm.Rig(), np.random.default_rng([0, 2])).iloc[::2]
    fit = armid.fit(armid.read(table, KNOWN))
    assert codes(fit) == {"delayed_response"}


def test_the_lag_is_saved_shown_and_used_again(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    loaded = armid.Fit.load(tmp_path / "fit.json")
    assert loaded.muscle.equals(fit.muscle)
    assert loaded.table().equals(fit.table())
    assert json.loads((tmp_path / "fit.json").read_text())["muscle"]["lag"]["unit"] == "s"
    assert "lag11" in loaded.summary(full=True)
    assert "elastic tendon" in armid.reporting.fit_report(loaded)

    other = armid.read(muscles.record(LAGS, effort=1.5, top=20, seed=5, seconds=10))
    unexplained = 1 - loaded.predict(other).vaf
    assert unexplained == pytest.approx(1 - fit.vaf, rel=0.5)
    assert 1 - replace(loaded, muscle_rows=()).predict(other).vaf > 3 * unexplained


def test_a_study_warns_if_only_some_subjects_show_a_lag(tmp_path):
    for subject, lags in {"slow": LAGS, "quick": (1e-4,) * 3}.items():
        muscles.record(lags, effort=1.5, top=20, seed=0, seconds=8).to_csv(tmp_path / f"{subject}.csv", index=False)
    manifest = pd.DataFrame({"file": [tmp_path / "slow.csv", tmp_path / "quick.csv"], "subject": ["a", "b"]})
    warnings = armid.study(manifest.astype(str), jobs=1).warnings
    assert "1 of the 2 fits" in " ".join(warnings.query("code == 'study_design'")["message"])


def test_check_says_what_would_separate_a_lag():
    checkup = armid.check(armid.read(muscles.record(LAGS, effort=1.5, top=3, seed=0, seconds=10, motor_noise=0.05)))
    assert any("20 Hz" in step and "relaxed" in step for step in checkup.advice)


def test_a_clear_lag_that_the_setup_rules_out_is_warned_of():
    table = muscles.record((0.004,) * 3, effort=1, top=20, seed=0, seconds=10)
    fit = armid.fit(armid.read(table), muscle="rigid")
    assert 'muscle to "auto"' in message(fit, "series_elastic") + message(fit, "delayed_response")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"terms": ["inertia", "stiffness"]}, "no damping"),
        ({"intervals": "textbook"}, "textbook"),
        ({"muscle": "soft"}, "elastic"),
        ({"rig": ["muscle"]}, "rig cannot be 'muscle'"),
        ({"uncertainty": {"muscle_lag": 8}}, "muscle_lag"),
    ],
)
def test_a_lag_that_cannot_be_fitted_is_refused(pulses, settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        armid.fit(pulses, **{"muscle": "elastic"} | settings)


@pytest.mark.parametrize(
    ("name", "tolerance", "is_fitted"),
    [
        ("arm26-medium-pulses", 0.08, True),
        ("arm26-weak-stochastic", 0.25, False),
        ("myoarm-planar-pulses", 0.025, False),
    ],
)
def test_arms_that_others_built(reference, name, tolerance, is_fitted):
    stem = reference / "muscles" / name
    truth = pd.Series(json.loads(stem.with_suffix(".truth.json").read_text())["parameters"])[INERTIA.index]
    fit = armid.fit(armid.read(stem.with_suffix(".csv")), uncertainty={"shoulder": 0, "lengths": 0})
    assert codes(fit) == ({"series_elastic"} if is_fitted else set())
    assert (fit.params[truth.index] / truth - 1).abs().max() < tolerance
    assert holds(fit, truth)


def test_arm26_on_a_rig_with_a_delay_a_rotation_and_a_grip(reference):
    experiment = SimpleNamespace(name="arm26-medium-pulses", muscles="thelen", kind="pulse", seed=0)
    score = muscle_accuracy.score(reference / "muscles", experiment, flawed=True)
    assert max(abs(score[name]) for name in INERTIA.index) < 0.12
    assert score["warnings"] == "rig_corrected"


def test_a_lag_that_makes_the_apparent_mass_negative_is_no_miswired_sensor():
    subject = {"stiffness": [[60, 24], [24, 64]], "damping": [[9, 3], [3, 9]], "muscle_lag": 0.012}
    protocol = {"kind": "stochastic", "band": [0.5, 8], "repeats": 4, "duration": 5}
    design = {"subject": subject, "protocol": protocol, "measurement": {"force_delay": 0.003, "rate": 250}}
    recording = armid.simulate(design)
    contracted = armid.fit(recording, uncertainty={"shoulder": 0, "lengths": 0})
    assert "force_sign" not in codes(contracted)
    assert contracted.params["a2"] == pytest.approx(0.143, rel=0.12)

    exchanged = recording.to_frame().rename(columns={"fx": "fy", "fy": "fx"})
    assert "force_sign" in codes(armid.fit(armid.read(exchanged, recording.setup), rig=[]))


def test_quick_and_slow_muscles_at_one_joint_are_no_reflex():
    mixed = armid.fit(armid.read(muscles.record((0.014, 0.003, 0.015), effort=1.7, top=20, seed=0)))
    assert codes(mixed) == {"series_elastic"}
    assert worst_inertia(mixed) < 0.05
    assert mixed.muscle.loc["lag_spread22", "estimate"] > mixed.muscle.loc["lag_spread11", "estimate"] + 0.1

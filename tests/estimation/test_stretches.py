"""Large stretches and free swings of one joint, on patients who are simulated without armid's code."""

import numpy as np
import pandas as pd
import pytest
from independent import clinic

import armid
from tests.support import DESIGNS, codes, message

PASSIVE = {"terms": ["inertia", "damping", "passive"]}
THRESHOLD = {"reflex": ["threshold"]}
SWING = {"terms": ["inertia", "stiffness", "damping", "gravity"], "fixed": {"g1": 1.0}}
ANGLES = np.linspace(0.65, 2.05, 8)


def stretches(seed=0, **patient):
    return clinic.stretches(seed, repeats=3, rate=250, **patient)


@pytest.fixture(scope="module")
def healthy():
    return armid.read(stretches())


def test_the_threshold_is_found_on_either_side_and_survives_saving(tmp_path):
    for side, threshold in ((1, 1.8), (-1, 1.0)):
        recording = armid.read(stretches(gain=4, threshold=threshold, side=side))
        fit = armid.fit(recording, **PASSIVE, **THRESHOLD)
        assert fit.params["threshold_angle"] == pytest.approx(threshold, abs=0.05) and not codes(fit)
        assert list(fit.params[["b11", "threshold_gain", "threshold_lead"]]) == pytest.approx([0.25, 4, 0.2], rel=0.15)
    fit.save(tmp_path / "fit.json")
    loaded = armid.Fit.load(tmp_path / "fit.json")
    curve = loaded.passive_curve([*ANGLES, 3.0])
    assert list(curve) == ["angle", "estimate", "low", "high"] and curve.iloc[-1].isna().sum() == 3
    assert np.abs(curve["estimate"][:-1] - clinic.passive(ANGLES)).max() < 0.15
    assert "answers a falling angle" in loaded.summary() and "passive1" not in loaded.summary(full=True)
    assert loaded.predict(recording).vaf > 0.98
    catch = armid.reporting.plot_catch(loaded, loaded.plot().add_subplot()).lines[-1].get_xydata()
    assert np.allclose(np.radians(catch[:, 1]), 1.0 + 0.2 * np.radians(catch[:, 0]), atol=0.15)


def test_each_condition_has_its_own_threshold_range_or_no_reflex():
    before = stretches(gain=5, threshold=1.6).assign(condition="before")
    after = stretches(1).query("q1 < 1.8").assign(condition="after", trial=lambda rows: rows["trial"] + 100)
    fit = armid.fit(armid.read(pd.concat([before, after])), **PASSIVE, **THRESHOLD)
    assert fit.params["threshold_angle[before]"] == pytest.approx(1.6, abs=0.05)
    assert fit.params["threshold_gain[after]"] == 0 and "in 'after'" in message(fit, "weak_parameter")
    assert list(fit.passive_curve([1.0, 2.0])["estimate"].isna()) == [False, False, False, True]
    assert "threshold_angle" not in set(fit.contrasts()["parameter"])


def test_a_plain_fit_names_the_tissue_and_its_setting_mends_it(healthy):
    fit = armid.fit(healthy, instrument="motion")
    assert codes(fit) - {"weak_parameter"} == {"nonlinear"}
    assert 'terms = ["inertia", "damping", "passive"]' in message(fit, "nonlinear")
    mended = armid.fit(healthy, **PASSIVE)
    assert mended.params["b11"] == pytest.approx(0.25, rel=0.05) and not codes(mended)


def test_friction_is_not_taken_for_a_reflex():
    fit = armid.fit(armid.read(stretches(friction=0.6)), **PASSIVE, **THRESHOLD)
    assert fit.params["threshold_gain"] == 0 and '"friction"' in message(fit, "nonlinear")


def test_a_spastic_swing_is_named_and_then_fitted():
    recording = armid.read(clinic.swings(0, gain=1))
    assert 'reflex = ["threshold"]' in message(armid.fit(recording, **SWING), "delayed_response")
    for settings in (SWING, PASSIVE | {"fixed": {"i11": 0.35}}):
        fit = armid.fit(recording, **settings, **THRESHOLD)
        assert fit.params["b11"] == pytest.approx(0.25, rel=0.05) and codes(fit) == {"assumed"}
    speed = float(message(fit, "assumed").split("about ")[1].split("°")[0])
    assert speed == pytest.approx(np.degrees(1.5), rel=0.1)
    with pytest.raises(armid.ArmidError, match="Give i11"):
        armid.fit(recording, terms=[*PASSIVE["terms"], "gravity"], fixed={"g1": 1})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"terms": ["inertia", "stiffness", "passive"]}, "takes the place of"),
        ({"terms": ["inertia", "gravity", "passive"]}, "Give g1"),
        ({"reflex": ["threshold", "stretch"]}, "Name only one"),
        (PASSIVE | {"vary": "trial"}, "cannot be fitted together"),
        (PASSIVE | {"method": "output-error"}, "output-error"),
        (PASSIVE | {"method": "static"}, "static"),
        (PASSIVE | {"method": "spectral"}, "spectral"),
    ],
)
def test_what_cannot_go_with_a_passive_curve(healthy, settings, words):
    with pytest.raises(armid.ArmidError, match=words):
        armid.fit(healthy, **settings)


def test_other_recordings_are_refused(pulses):
    with pytest.raises(armid.ArmidError, match="for one joint"):
        armid.fit(pulses, **THRESHOLD)
    with pytest.raises(armid.ArmidError, match="too little"):
        armid.fit(armid.read(stretches().eval("q1 = q1 / 57")), **PASSIVE)


def test_the_simulators_patient_is_forecast():
    design = armid.Design.load(DESIGNS / "spastic_knee.toml").changed({"protocol.duration": 4})
    table = armid.validate(design, runs=2, jobs=1).designs[0].table()
    assert table.loc["threshold_angle", "truth"] == np.radians(-100)
    assert (table["rmse"] < 0.15 * table["scale"]).all()
    with pytest.raises(armid.ArmidError, match="slowest stretch ends"):
        armid.Design.load(DESIGNS / "spastic_elbow.toml").changed({"protocol.duration": 1})
    with pytest.raises(armid.ArmidError, match="only where"):
        armid.Design.from_dict({"subject": {"threshold_gain": 2}})


def test_a_hold_before_the_release_is_left_out():
    drops = [rows["q1"].to_numpy() for _, rows in clinic.swings(0, gain=1.5).groupby("trial")]
    held = [
        np.r_[np.random.default_rng(0).normal(angle[0], 5e-4, 150 + 40 * n), angle] for n, angle in enumerate(drops)
    ]
    table = pd.concat(pd.DataFrame({"trial": n, "time": np.arange(len(q)) / 200, "q1": q}) for n, q in enumerate(held))
    fit = armid.fit(armid.read(table.assign(perturbation="drop")), **SWING, **THRESHOLD)
    assert list(fit.params[["i11", "b11"]]) == pytest.approx([0.35, 0.25], rel=0.05)


def test_repeats_that_differ_in_timing_are_no_instrument():
    table = stretches(gain=4)
    fit = armid.fit(armid.read(table.assign(perturbation=table["trial"] % 2)), **PASSIVE, **THRESHOLD)
    assert fit.params["threshold_angle"] == pytest.approx(1.8, abs=0.05) and fit.instrument == "motion"


def test_a_reflex_of_the_antagonist_is_named():
    back = stretches(1, gain=3, threshold=1.0, side=-1).eval("trial = trial + 100").assign(condition="flexion")
    fit = armid.fit(
        armid.read(pd.concat([stretches(gain=5).assign(condition="extension"), back])), **PASSIVE, **THRESHOLD
    )
    assert "opposite direction" in message(fit, "delayed_response")


def test_a_reflex_that_outlasts_the_stretch_is_named_and_does_not_lower_the_gain():
    fit = armid.fit(armid.read(stretches(gain=4, tonic=0.6, back=True)), **PASSIVE, **THRESHOLD)
    assert codes(fit) == {"reflex_at_rest"}
    truth = pd.Series(
        {"threshold_gain": 4, "threshold_angle": 1.8, "threshold_lead": 0.2, "reflex_time_constant": 0.08}
    )
    table = fit.table().loc[truth.index]
    assert truth.between(table["low"], table["high"]).all()
    assert fit.params["threshold_gain"] == pytest.approx(4, rel=0.15)


def test_friction_is_no_rival_of_a_threshold_if_the_joint_is_moved_back():
    recording = armid.read(stretches(gain=4, friction=0.2, back=True))
    fit = armid.fit(recording, terms=[*PASSIVE["terms"], "friction"], **THRESHOLD)
    assert fit.params["threshold_angle"] == pytest.approx(1.8, abs=0.02) and not codes(fit)


def test_a_weak_reflex_that_is_placed_well_has_no_rival():
    fit = armid.fit(armid.read(stretches(gain=2, threshold=1.75)), **PASSIVE, **THRESHOLD)
    assert fit.params["threshold_angle"] == pytest.approx(1.75, abs=0.03) and not codes(fit)


def test_a_swing_with_a_very_noisy_goniometer_is_told_to_lower_its_cutoff():
    swings = clinic.swings(0)
    noisy = swings.assign(q1=np.random.default_rng(0).normal(swings["q1"], np.radians(0.7)))
    assert "cutoff = 6" in armid.fit(armid.read(noisy), **SWING).summary()

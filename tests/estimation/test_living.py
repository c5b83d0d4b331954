"""Reflexes, curves and covariates, mostly on the independent simulators."""

from dataclasses import replace

import living_accuracy
import numpy as np
import pandas as pd
import pytest
from independent import arm, linear
from independent.arm import STIFFNESS, Rig, Subject
from lab_accuracy import KNOWN
from limb_accuracy import IN_SPACE
from living_accuracy import REFLEX, K, table_of
from scipy import signal
from scipy.interpolate import CubicSpline

import armid
from armid.planning.cramer_rao import cramer_rao
from tests.support import DESIGNS, QUIET, codes, design, fit_table, message

ELBOW = replace(linear.WRIST, mass=np.array([[0.06]]), damping=np.array([[0.35]]), stiffness=np.array([[12.0]]))


def assert_near(fit, truth, errors=3.5):
    rows = fit.table().loc[list(truth)]
    assert (
        np.abs(rows["estimate"] - list(truth.values())) < errors * rows["se"] + 0.002 * rows["estimate"].abs()
    ).all(), rows


def assert_is_kept(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    assert armid.Fit.load(tmp_path / "fit.json").to_dict() == fit.to_dict()


@pytest.mark.parametrize(
    ("name", "worst"),
    [
        ("Reflex", 0.2),
        ("K doubles and returns", 0.15),
        ("Effort, pulses", 0.3),
        ("Natural reaches", 0.35),
        ("Plateau in identical reaches", 0.35),
    ],
)
def test_the_experiments_of_the_manual(name, worst):
    found, warned = living_accuracy.measure(name, 2)
    assert all(errors.max() < worst and held.mean() >= 0.5 for errors, held in found.values())
    assert not warned


@pytest.mark.parametrize(
    ("rig", "size", "settings", "names"),
    [
        (ELBOW, 0.5, REFLEX | {"method": "spectral"}, {"k11": 12, "b11": 0.35, "reflex_k": 0.3, "reflex_b": 0.5}),
        (ELBOW, 0.5, {"reflex": ["stiffness", "damping"]}, {"k11": 12, "rk11": 3.6, "rb11": 0.175}),
        (linear.HAND, 5, REFLEX | IN_SPACE, {"kyy": 420, "kzx": 35, "reflex_k": 0.3, "reflex_b": 0.5}),
    ],
)
def test_every_limb_has_a_reflex(rig, size, settings, names, tmp_path):
    table = linear.steady_with_reflex(rig, *linear.noise(len(rig.mass), size, 15, 20, 2), 0, (0.3, 0.5, 0.07))
    fit = armid.fit(armid.read(table), **settings)
    assert_near(fit, names | {"reflex_delay": 0.07})
    assert fit.bse["reflex_delay"] < 0.003
    assert codes(fit) <= {"weak_parameter"}
    assert_is_kept(fit, tmp_path)


def test_pulses_under_motor_noise_cannot_separate_a_reflex_and_say_what_would():
    fit = armid.fit(armid.read(table_of("pulses", 0, reflex=(0.35, 0.2, 0.045)), KNOWN), reflex=["stiffness"])
    assert fit.method == "iv"
    assert "stochastic force" in " ".join(notice.message for notice in fit.warnings)


def stretched(side, seed=0):
    """A stiff actuator steps an ankle, whose stretch reflex is filtered by SciPy. Returns the table and that torque."""
    random, time = np.random.default_rng(seed), np.arange(20000) / 500
    command = 0.012 * np.repeat(random.choice([-1, 1], 400), 50)
    state = [signal.lsim(([1e8, *[0] * order], np.poly([-100] * 4)), command, time)[1] for order in range(3)]
    late = np.pad(side * np.maximum(side * state[1], 0), (25, 0))[:-25]
    reflex = signal.lsim(([15 * 18**2], [1, 2 * 0.8 * 18, 18**2]), late, time)[1]
    torque = np.array([60, 0.7, 0.015]) @ state + reflex + 0.03 * random.standard_normal(len(time))
    return pd.DataFrame({"time": time, "q1": state[0], "tau1": torque, "command1": command}), reflex


@pytest.mark.parametrize(("side", "word", "settings"), [(1, "rising", {"instrument": "motion"}), (-1, "falling", {})])
def test_a_stretch_reflex_finds_its_side(side, word, settings):
    table, reflex = stretched(side)
    fit = armid.fit(armid.read(table), reflex=["stretch"], cutoff=25, rig=[], **settings)
    truth = {
        "i11": 0.015,
        "k11": 60,
        "stretch_gain": 15,
        "stretch_frequency": 18,
        "stretch_damping": 0.8,
        "reflex_delay": 0.05,
    }
    assert np.allclose(fit.params[list(truth)], list(truth.values()), rtol=0.03)
    assert f"a {word} " in fit.summary()
    time, drawn = armid.reporting.fit_figure(fit).subfigs[-1].axes[0].lines[2].get_data()
    assert np.corrcoef(drawn, np.interp(time, table["time"], reflex))[0, 1] > 0.99


@pytest.mark.parametrize(("record", "least"), [("z_pf", 0.82), ("z_df", 0.88), ("z_df2", 0.88)])
def test_a_persons_stretch_reflex(reference, record, least):
    fit = armid.fit(armid.read(reference / "recordings" / "ankle" / f"{record}.csv"), reflex=["stretch"])
    assert fit.vaf > least
    assert fit.params["i11"] > 0
    assert 0.02 < fit.params["reflex_delay"] < 0.08
    assert ("assumed" in codes(fit)) == (fit.bse["reflex_delay"] == 0) == (record != "z_pf")


def test_the_bound_of_a_reflex_is_what_the_fit_reaches():
    reflex = {
        "subject.reflex_stiffness": (0.4 * STIFFNESS).tolist(),
        "model.reflex": ["stiffness"],
        "model.reflex_form": "scaled",
    }
    plan = design(reflex, {"measurement.rate": 250}, kind="stochastic", duration=10, band=[0.2, 15], repeats=2)
    bound, errors = cramer_rao(plan), [armid.fit(armid.simulate(plan, seed), rig=[]).bse for seed in range(4)]
    assert bound.truth[-2:] == pytest.approx([0.4, 0.05])
    assert np.allclose(np.median(errors, axis=0) / bound.errors, 1.1, atol=0.5)
    with pytest.raises(armid.ArmidError, match="reflex_stiffness"):
        armid.optimize(design({"model.reflex": ["stiffness"]}))


@pytest.fixture(scope="module")
def stiffening():
    return armid.read(arm.record(arm.filtered_noise(40, 1), Subject(rise=0.8), Rig(), np.random.default_rng(0)), KNOWN)


def test_curves_are_tabled_drawn_and_kept(stiffening, tmp_path):
    fit = armid.fit(stiffening, vary="time")
    table = fit.curves([0.1, 0.4, 0.8, 2.0]).set_index("parameter").loc["k22"]
    assert list(table)[:4] == ["time", "estimate", "low", "high"]
    assert np.allclose(table["estimate"], [16, 28.8, 16, np.nan], rtol=0.15, equal_nan=True)
    assert not fit.warnings
    assert armid.reporting.fit_figure(fit).subfigs[-1].axes[0].lines[1].get_ydata().max() == pytest.approx(
        28.8, rel=0.1
    )
    assert_is_kept(fit, tmp_path)


def test_a_profile_of_stochastic_force_gives_each_spans_mean(stiffening):
    fit = armid.fit(stiffening, profile=[0, 0.25, 0.55, 1])
    assert np.allclose(fit.params.filter(like="k22"), [17.2, 25.6, 16.4], rtol=0.15)


def test_pushes_at_one_time_give_no_curves():
    with pytest.raises(armid.ArmidError, match="push at several times"):
        armid.fit(armid.simulate(DESIGNS / "reach.toml"), vary="time")


def test_a_persons_k_rises_and_falls_over_the_cycle(reference):
    setup = {
        "columns": {"q1": "POSITION_SIGNAL", "tau1": "TORQUE_SIGNAL"},
        "recording": {"rate": 1000},
        "sensor": {"force_on": "handle"},
        "fit": {"cutoff": 30, "instrument": "motion"},
    }
    fit = armid.fit(armid.read(reference / "recordings" / "ankle-moving" / "small_reflex_data.mat", setup), vary="time")
    stiffness = fit.curves(np.arange(0.005, 1.5, 0.01)).query("parameter == 'k11'")["estimate"].to_numpy()
    assert np.allclose(np.nanmean(stiffness.reshape(10, 15), axis=1), [18, 25, 41, 52, 72, 29, 10, 21, 26, 28], atol=6)
    damping = fit.curves(np.arange(0, 1.5, 0.002)).query("parameter == 'b11'")  # a constant B would be 0.8
    assert 0.5 < damping["low"].min() < damping["high"].max() < 1.6
    assert damping["estimate"].isna().mean() > 0.5  # between the steps
    assert "curve_gaps" in codes(fit)


def test_one_subject_under_several_loads_gets_a_line(tmp_path):
    plans = {
        force: design({"subject.stiffness": (STIFFNESS * (1 + force / 20)).tolist()}, steady_load=[0, force], repeats=2)
        for force in (0, 8, 20)
    }
    parts = [armid.simulate(plan, force).to_frame().assign(condition=f"{force} N") for force, plan in plans.items()]
    fit = fit_table(pd.concat(parts), covariates=["torque2"])
    lever = abs(0.34 * np.cos(np.radians(sum(design().protocol.postures_deg[0]))))
    assert_near(fit, {"k11": 15, "k11:torque2": 15 / 20 / lever, "k22:torque2": 16 / 20 / lever, "b11:torque2": 0})
    assert np.allclose(armid.reporting.plot_covariate(fit).lines[0].get_ydata()[[0, -1]], [15, 30], rtol=0.06)
    assert_is_kept(fit, tmp_path)


@pytest.mark.parametrize(("spread", "warned"), [(1.0, set()), (0.1, {"noisy_covariate"})])
def test_a_raw_emg_at_its_own_rate_is_a_covariate(spread, warned):
    random = np.random.default_rng(1)
    efforts = 0.7 + spread * random.uniform(-0.5, 0.5, 40)
    emg = pd.DataFrame({"trial": np.repeat(np.arange(1.0, 41), 1600), "time": np.tile(np.arange(1600) / 2000, 40)})
    emg["emg"] = 0.3 + np.repeat(efforts, 1600) * random.standard_normal(len(emg)) * np.sqrt(np.pi / 2)
    table = emg.merge(table_of("pulses", 0, efforts=tuple(1 + efforts)).round({"time": 4}), how="left")
    fit = armid.fit(
        armid.read(table.assign(perturbation=table["perturbation"].ffill()), KNOWN), covariates=["envelope:emg"]
    )
    assert codes(fit) - {"weak_parameter"} == warned
    assert fit.rate == pytest.approx(250)
    if not warned:
        assert_near(fit, {f"{name}:envelope:emg": value for name, value in zip(K, STIFFNESS.ravel(), strict=True)})


def test_a_covariate_that_is_absent_or_constant_is_named(table):
    with pytest.raises(armid.ArmidError, match="Did you mean 'effort'"):
        fit_table(table.assign(effort=table["trial"].astype(int)), covariates=["efort"])
    with pytest.raises(armid.ArmidError, match="hardly varies"):
        fit_table(table.assign(effort=2.0), covariates=["effort"])


def test_unrelated_waveforms_are_instrumented_by_their_own_repeats_alone():
    from armid.estimation.pipeline import prepare
    from armid.estimation.solving.instruments import from_repeats, mean_of_repeats

    noisy = {"subject.motor_noise": 0.4, "measurement.rate": 200, "measurement.command": False}
    for seed in range(5):
        plan = design(noisy, kind="stochastic", waveforms=8, duration=1.5, amplitude=2, repeats=2)
        (group,) = prepare(armid.simulate(plan, seed)).trial_sets
        assert np.allclose(2 * from_repeats(group, group.equations.data), mean_of_repeats(group, group.equations.data))


def test_a_brief_baseline_trial_erases_nothing():
    table = armid.simulate(
        design({"measurement.rate": 250}, kind="stochastic", duration=30, repeats=1, waveforms=1)
    ).to_frame()
    quiet = (
        armid.simulate(design({"measurement.rate": 250}, amplitude=0, duration=2, repeats=1))
        .to_frame()
        .query("trial == '1'")
    )
    both = pd.concat([table, quiet.assign(trial="rest", perturbation="none")])
    assert np.allclose(fit_table(both).bse, fit_table(table).bse, rtol=0.3)
    with pytest.raises(armid.ArmidError, match="after the others have ended"):
        fit_table(pd.concat([both, quiet.assign(trial="again", perturbation="none")]), subtract_movement=True)


def test_one_blank_command_costs_one_trial_and_is_named():
    table = armid.simulate(design({"measurement.labels": False, "measurement.rate": 250})).to_frame()
    whole = fit_table(table)
    table.loc[table["trial"] == "7", ["command1", "command2"]] = np.nan
    fit = fit_table(table)
    assert "trial 7" in message(fit, "missing_command")
    assert fit.instrument == "command"
    assert np.abs((fit.params - whole.params) / whole.bse).max() < 1


def test_slow_trials_are_not_excused_by_one_fast_one():
    table = armid.simulate(design()).to_frame()
    mixed = table[(table["trial"] == "1") | (table.groupby("trial").cumcount() % 25 == 0)]
    with pytest.raises(armid.ArmidError, match=r"trial 2.*samples at 40 Hz"):
        fit_table(mixed)
    assert "At 40 Hz in" in message(fit_table(mixed, cutoff=8), "low_rate")


def test_a_late_force_is_found_beside_a_stretch_reflex_and_no_grip_is_invented():
    table, late = stretched(1)[0][:10000].copy(), 0.004
    table["tau1"] = CubicSpline(table["time"], table["tau1"])(np.maximum(table["time"] - late, 0))
    fit = armid.fit(armid.read(table), reflex=["stretch"], cutoff=25)
    assert fit.rig["estimate"].to_dict() == pytest.approx({"delay": late}, rel=0.1)
    assert fit.params[["i11", "k11"]].tolist() == pytest.approx([0.015, 60], rel=0.03)
    assert "rig_ambiguous" not in codes(fit)


@pytest.mark.parametrize(
    ("grip", "share", "is_warned"), [((50.0, 0.4), 0.75, True), (None, 0.75, False), ((50.0, 0.4), 0.0, False)]
)
def test_a_grip_beside_a_reflex_on_one_axis_is_warned_of(grip, share, is_warned):
    rig = replace(linear.WRIST, grip=grip, delay=0.002)
    table = linear.steady_with_reflex(rig, *linear.noise(1, 0.1, 15, 25, trials=2), 0, (0.0, share, 0.035))
    fit = armid.fit(armid.read(table), cutoff=20, reflex=["damping"] if share else [])
    assert ("grip_stiffness" in fit.rig.index) == bool(grip)
    assert ("grip_or_reflex" in codes(fit)) == is_warned


def gripped_wrist(changes):
    rig = {"robot.servo": [200, 2], "robot.mass": 0.01, "measurement.force_delay": 0.003, "subject.grip": [150, 0.8]}
    moved = {"protocol.drive": "position", "protocol.amplitude": 0.05, "measurement.rate": 500}
    return armid.simulate(armid.Design.load(DESIGNS / "wrist.toml").changed(rig | moved | changes), 1)


def test_a_grip_that_only_rivals_a_delay_beside_a_reflex_is_warned_of_too():
    noise = {"kind": "stochastic", "duration": 20, "band": [0.5, 18], "waveforms": 1, "repeats": 2, "amplitude": 0.02}
    recording = gripped_wrist({f"protocol.{key}": own for key, own in noise.items()} | {"subject.reflex_stiffness": 1})
    fit = armid.fit(armid.read(recording.to_frame()), reflex=["stiffness"])
    assert "grip_stiffness" not in fit.rig.index and {"rig_ambiguous", "grip_or_reflex"} <= set(codes(fit))


def test_a_noise_free_decay_to_the_least_of_floats_is_read_and_fitted_without_an_overflow():
    fit = armid.fit(armid.read(gripped_wrist(QUIET).to_frame()))
    assert fit.rig["estimate"][["delay", "grip_stiffness"]].tolist() == pytest.approx([0.003, 150], rel=0.01)


@pytest.fixture(scope="module")
def efforts():
    levels = np.tile([0, 0.5, 1, 0.25, 0.75], 8)
    return table_of("pulses", 0, efforts=tuple(1 + levels)).assign(effort=np.repeat(levels, 200))


@pytest.mark.parametrize(("factor", "offset", "settings"), [(1e-7, 0, {}), (1, 10, {"physical": True})])
def test_a_covariates_unit_and_origin_leave_its_slope_alone(efforts, factor, offset, settings):
    plain, other = (
        armid.fit(armid.read(own, KNOWN), covariates=["effort"], **settings)
        for own in (efforts, efforts.assign(effort=factor * efforts["effort"] + offset))
    )
    assert np.allclose(factor * other.params.filter(like=":"), plain.params.filter(like=":"), atol=1e-4)


def test_curves_span_what_most_trials_have(stiffening):
    table = stiffening.to_frame()
    fit = armid.fit(armid.read(table[(table["time"] < 0.7) | (table["trial"] == "1")], KNOWN), vary="time")
    assert "differ in length" in message(fit, "assumed")
    assert np.allclose(
        fit.curves([0.4, 0.9]).query("parameter == 'k22'")["estimate"], [28.8, np.nan], rtol=0.15, equal_nan=True
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reflex": ["stiffness"], "fixed": {"reflex_delay": 40}}, "sign and unit"),
        ({"profile": [0, 400, 800]}, "trials end at"),
        ({"align": "go"}, "far outside the trial"),
    ],
)
def test_milliseconds_for_seconds_are_named(table, settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        fit_table(table.assign(**{"event:go": 150.0}), **settings)

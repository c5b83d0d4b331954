"""Curves of K and B from an input that shows them only at some times."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lsim
from scipy.special import erf

import armid
from tests.support import GEOMETRY, design, message

TIME = np.arange(750) / 500
STEPS = np.arange(0.1, 1.45, 0.15)
BETWEEN = STEPS[:-1] + 0.075
SETUP = {"fit": {"cutoff": 30, "instrument": "motion"}, "model": {"vary": "time", "rig": []}}


def stiffness(time):
    return 40 + 20 * np.sin(2 * np.pi * time / 1.5)


def damping(time):
    return 1 + 0.3 * np.cos(2 * np.pi * time / 1.5)


def stepped_joint(seed, *, lag=0.0, jitter=0.0, damping=damping):
    """Forty trials of a joint that a stiff motor moves to a random angle at each of the STEPS, give or take `jitter`."""
    random = np.random.default_rng(seed)
    trials = []
    for trial in range(40):
        sizes = np.diff(0.02 * random.normal(size=len(STEPS) + 1))
        phase = (TIME[:, None] - STEPS - jitter * random.uniform(-1, 1, len(STEPS))) / 0.012
        bell = np.exp(-(phase**2)) / np.sqrt(np.pi) / 0.012
        angle = (1 + erf(phase)) / 2 @ sizes
        velocity = bell @ sizes
        acceleration = -2 * phase / 0.012 * bell @ sizes
        felt = lsim(([1], [lag, 1]), velocity, TIME)[1] if lag else velocity
        torque = 0.017 * acceleration + damping(TIME) * felt + stiffness(TIME) * angle
        noise = 0.1 * random.normal(size=len(TIME))
        trials.append(pd.DataFrame({"trial": trial, "time": TIME, "q1": angle, "tau1": torque + noise}))
    return armid.read(pd.concat(trials), SETUP)


def curve(fit, name, times):
    return fit.curves(times).query("parameter == @name")


@pytest.fixture(scope="module")
def stepped():
    return armid.fit(stepped_joint(0))


def test_b_is_given_at_the_steps_and_left_out_between_them_while_k_is_whole(stepped):
    assert curve(stepped, "b11", STEPS)["estimate"].to_numpy() == pytest.approx(damping(STEPS), abs=0.03)
    assert curve(stepped, "b11", BETWEEN)[["estimate", "low", "high", "total_high"]].isna().all(axis=None)
    assert curve(stepped, "k11", BETWEEN)["estimate"].to_numpy() == pytest.approx(stiffness(BETWEEN), abs=2)
    assert "b11 for" in message(stepped, "curve_gaps")
    assert "k11" not in message(stepped, "curve_gaps")


def test_the_gaps_are_saved_and_drawn(stepped, tmp_path):
    stepped.save(tmp_path / "fit.json")
    again = armid.Fit.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(again.curves(TIME), stepped.curves(TIME))
    assert "nan" not in again.summary()
    time, drawn = armid.reporting.plot_curves(again, term="damping").lines[0].get_data()
    assert np.isnan(np.interp(BETWEEN, time, drawn)).all()
    assert np.isfinite(np.interp(STEPS[1:-1], time, drawn)).all()


def test_a_flaw_of_the_model_does_not_make_b_swing():
    found = curve(armid.fit(stepped_joint(1, lag=0.005)), "b11", TIME).dropna(subset="estimate")
    assert found["estimate"].to_numpy() == pytest.approx(damping(found["time"].to_numpy()), rel=0.3)


def test_steps_at_random_times_leave_a_gap_only_after_the_last():
    fit = armid.fit(stepped_joint(2, jitter=0.075))
    ((start, _),) = fit.variation.gaps["b11"]
    assert start == pytest.approx(STEPS[-1] + 0.075, abs=0.03)
    assert curve(fit, "b11", BETWEEN)["estimate"].to_numpy() == pytest.approx(damping(BETWEEN), abs=0.05)


def test_a_band_below_zero_is_warned_of_though_the_mean_is_positive():
    fit = armid.fit(stepped_joint(3, jitter=0.075, damping=lambda time: 0.5 + np.cos(2 * np.pi * time / 1.5)))
    assert fit.params["b11"] > 0
    assert "b11 is -0.5" in message(fit, "not_physical")


def test_k_and_the_hand_are_left_out_long_after_the_pushes_of_one_condition():
    def pushed_at(onsets, condition):
        tables = []
        for number, onset in enumerate(onsets):
            plan = design({"measurement.rate": 100, "subject.motor_noise": 0.02}, onset=onset, duration=3, repeats=1)
            table = armid.simulate(plan, number).to_frame().assign(condition=condition)
            label = f"{condition} {number} "
            tables.append(table.assign(trial=label + table["trial"], perturbation=label + table["perturbation"]))
        return pd.concat(tables)

    both = pd.concat([pushed_at([0.1, 0.4, 0.7], "early"), pushed_at(np.arange(0.1, 2.9, 0.3), "always")])
    fit = armid.fit(armid.read(both, GEOMETRY), vary="time", rig=[])
    assert curve(fit, "k11[early]", [0.6, 2.6])["estimate"].tolist() == pytest.approx(
        [15, np.nan], rel=0.1, nan_ok=True
    )
    assert curve(fit, "k11[always]", [0.6, 2.6])["estimate"].tolist() == pytest.approx([15, 15], rel=0.1)
    hand = fit.hand(at=2.6)["estimate"]
    left_out = hand.index[hand.isna()]
    assert {"stiffness_size[early]", "damping_size[early]"} < set(left_out)
    assert not left_out.str.contains("always|mass").any()

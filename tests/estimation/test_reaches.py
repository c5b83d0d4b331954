"""Fits during a movement: subtracting the plan, lining reaches up, and profiles of K."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import armid
from tests.support import DESIGNS, TRUTH, codes, design, fit_table, message, worst_error

REACH = armid.Design.load(DESIGNS / "reach.toml").changed({"measurement.rate": 250})
CURL = {"robot.field": [[0, -13], [13, 0]]}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        CURL | {"arm.side": "left", "protocol.steady_load": [3, 2]},
        {"protocol.drive": "torque", "protocol.amplitude": 1},
    ],
)
def test_the_subject_follows_its_plan_and_the_fit_removes_it(changes):
    plan = REACH.quiet.changed(changes)
    recording = armid.simulate(plan)
    trial = recording.trials[-1]
    if "angle" in trial.signals:
        angle = trial.signals["angle"]
    else:
        angle = armid.mechanics.inverse_kinematics(trial.signals["position"], plan.arm)
    minimum_jerk = np.polyval([6, -15, 10, 0, 0, 0], trial.time[:, None] / 0.8)
    assert np.allclose(np.degrees(angle), [35, 80] + minimum_jerk * [25, -20], atol=0.01)
    fit = armid.fit(recording)
    assert fit.mean_subtracted
    assert fit.warnings == ()
    assert worst_error(fit) < 0.005


def test_a_field_pushes_aside_a_subject_who_has_not_adapted():
    adapted = armid.simulate(REACH.quiet.changed(CURL | {"subject.adapted": True})).trials[-1].signals
    naive = armid.simulate(REACH.quiet.changed(CURL | {"subject.adapted": False})).trials[-1].signals
    velocity = np.gradient(adapted["position"], 0.004, axis=0)
    acceleration = np.gradient(velocity, 0.004, axis=0)
    field_and_damping = np.array([[-5, -13], [13, -5]])
    assert np.allclose(adapted["force"][100], field_and_damping @ velocity[100] - acceleration[100], atol=0.01)
    assert np.abs(adapted["position"] - naive["position"]).max() > 0.005


def test_intervals_cover_during_a_reach():
    forecast = armid.validate(REACH, runs=50).designs[0]
    assert 0.91 <= forecast.table()["coverage"].mean() <= 0.985
    assert (forecast.table()["rmse"] / forecast.table()["bound"]).mean() < 1.25
    assert sum(forecast.tally.warnings.values()) <= 2


def test_reaches_from_another_simulator(reference):
    truth = json.loads((reference / "cases" / "truth.json").read_text())["reaches"]
    fit = armid.fit(armid.read(reference / "cases" / "reaches.csv"))
    assert np.abs((fit.params - pd.Series(truth)) / fit.bse).max() < 3
    assert not fit.warnings


def test_a_movement_that_is_not_removed_is_warned_of():
    recording = armid.simulate(REACH)
    assert "subtract_movement" in message(armid.fit(recording, subtract_movement=False), "large_movement")
    unlabelled = armid.simulate(REACH.changed({"protocol.unperturbed": 0}))
    assert "large_movement" in codes(armid.fit(unlabelled))
    assert worst_error(armid.fit(unlabelled, subtract_movement=True)) < 0.3


def test_targets_are_told_apart_by_their_label():
    table = armid.simulate(REACH.quiet.changed({"protocol.postures_deg": [[35, 80], [60, 60], [20, 110]]})).to_frame()
    assert worst_error(fit_table(table)) < 0.005
    assert "k11[q20_110]" in fit_table(table, per=["movement"]).params
    assert "movement column" in message(fit_table(table.drop(columns="movement")), "large_movement")


def with_wait(trial, samples):
    """Put so many samples at rest before one trial's table. They have the sensors' noise, or they would be a dropout."""
    waiting = trial.iloc[[0] * samples].assign(fx=0.0, fy=0.0)
    random = np.random.default_rng(int(trial["trial"].iloc[0]))
    waiting[["x", "y", "fx", "fy"]] += random.normal(0, [2e-5, 2e-5, 0.1, 0.1], (samples, 4))
    longer = pd.concat([waiting, trial])
    return longer.assign(time=np.arange(len(longer)) / 250)


@pytest.mark.parametrize("align", [None, "onset"])
def test_movements_that_start_at_different_times_are_lined_up(align):
    table = armid.simulate(REACH.changed({"subject.motor_noise": 0.03})).to_frame()
    trials = [with_wait(trial, int(number) * 17 % 60) for number, trial in table.groupby("trial", sort=False)]
    fit = fit_table(pd.concat(trials), align=align, window=[-0.1, 0.6] if align else None)
    assert "aligned" in codes(fit) <= {"aligned", "outlier_trial"}
    assert worst_error(fit) < 0.15


def test_a_stiffness_that_doubles_shows_in_the_profile():
    assert worst_error(armid.fit(armid.simulate(REACH.quiet), profile=[0, 0.4, 0.8])) < 0.005
    fit = armid.fit(armid.simulate(REACH.changed({"subject.stiffness_change": [0.4, 2]})), profile=[0, 0.4, 0.8])
    assert len(fit.params) == 19
    assert "aligned" not in codes(fit)
    assert np.allclose(fit.params[["k22[0..0.4s]", "k22[0.4..0.8s]", "k11[0.4..0.8s]"]], [16, 32, 30], rtol=0.15)
    assert fit.contrasts().set_index("parameter").loc["k22", "ratio"] == pytest.approx(2, rel=0.2)
    assert fit.cells[1].angle[0] > fit.cells[0].angle[0] + 0.2
    assert len(armid.reporting.plot_profile(fit, Figure().add_subplot()).patches) == 4


def test_cropped_trials_keep_their_coverage():
    hits = []
    for seed in range(12):
        crops = np.random.default_rng(seed).integers(0, 15, 41)
        table = armid.simulate(REACH, seed).to_frame()
        fit = fit_table(table[table["time"] * 250 >= crops[table["trial"].astype(int)]])
        assert "aligned" in codes(fit)
        hits.append((fit.conf_int()[0] < pd.Series(TRUTH)) & (pd.Series(TRUTH) < fit.conf_int()[1]))
    assert np.mean(hits) > 0.88


def test_slow_reaches_and_a_dropout_are_not_taken_for_staggered_ones():
    slow = REACH.changed(
        {"protocol.duration": 1.5, "protocol.onset": 0.6, "protocol.postures_deg": [[40, 70], [52, 62]]}
    )
    assert not any("aligned" in codes(armid.fit(armid.simulate(slow, seed))) for seed in range(4))
    assert codes(fit_table(armid.simulate(REACH).to_frame().drop(index=range(4850, 4856)))) == {"gap"}


def started_late(seconds):
    """Return reaches that begin up to so many seconds late. Only the perturbed ones have that instant as an event."""
    trials = []
    for number, trial in armid.simulate(REACH).to_frame().groupby("trial", sort=False):
        wait = round(int(number) * 17 % 38 / 37 * seconds * 250)
        start = np.nan if trial["perturbation"].iloc[0] == "none" else wait / 250
        trials.append(with_wait(trial, wait).assign(**{"event:go": start}))
    return pd.concat(trials)


def test_unperturbed_reaches_without_the_event_are_not_given_the_median_time():
    fit = fit_table(started_late(0.15), align="go", window=[0, 0.8])
    assert "have no event 'go'" in message(fit, "skipped")
    assert fit.trials == 24
    assert fit.mean_subtracted
    assert worst_error(fit) < 0.25
    assert fit_table(started_late(0), align="go").trials == 40


def test_the_setup_of_reaches_that_were_lined_up_can_be_used_again():
    table = started_late(0.15).drop(columns="event:go")
    fit = fit_table(table)
    assert fit.setup.fit.align == "movement"
    assert armid.fit(armid.read(table, armid.Setup.from_dict(fit.to_dict()["setup"]))).params.equals(fit.params)


def test_output_error_refuses_a_small_reach_and_does_not_claim_to_subtract_a_baseline():
    small = armid.simulate(REACH.quiet.changed({"protocol.postures_deg": [[35, 80], [40, 75]]}))
    with pytest.raises(armid.ArmidError, match="cannot fit a movement"):
        armid.fit(small, method="output-error")
    at_rest = armid.fit(armid.simulate(design({"measurement.rate": 250}, unperturbed=4)), method="output-error")
    assert not at_rest.mean_subtracted


def test_a_reach_at_the_hand_is_named_as_the_cause():
    fit = armid.fit(armid.simulate(REACH.quiet), space="hand")
    assert "hand's mass" in message(fit, "large_movement")
    assert not any("[fit] cutoff =" in notice.message for notice in fit.warnings)


def test_natural_reaches_from_another_simulator(reference):
    fit = armid.fit(armid.read(reference / "lab" / "natural-reaches.csv"))
    assert not fit.warnings
    assert np.abs((fit.params - pd.Series(TRUTH)) / fit.bse).max() < 3
    assert fit.bse.filter(like="k").max() < 0.16 * 16

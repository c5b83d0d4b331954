"""K and B over the trials."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import armid
from armid import mechanics
from armid.recordings.numbering import numbered
from tests.support import GEOMETRY, QUIET, codes, design

PLAIN = {"rig": [], "muscle": "rigid"}
LEARNING = {
    "subject.stiffness": [[25, 8], [8, 20]],
    "subject.learned_stiffness": [[50, 14], [14, 24]],
    "measurement.rate": 200,
}
JOINT = {
    "subject": {"inertia": 0.07, "stiffness": 65, "learned_stiffness": 48, "learning_trials": 8, "damping": 1.0},
    "protocol": {"drive": "torque", "amplitude": 2, "repeats": 20},
    "measurement": {"rate": 250},
}


def true_stiffness(trial):
    return np.array([[50, 14], [14, 24]]) - np.exp(-(trial - 1) / 10) * np.array([[25, 6], [6, 4]])


def test_curves_follow_the_change_at_the_joints_and_at_the_hand(tmp_path):
    recording = armid.simulate(design(LEARNING, repeats=8))
    fit = armid.fit(recording, vary="trial", **PLAIN)
    fit.save(tmp_path / "fit.json")
    curves = armid.Fit.load(tmp_path / "fit.json").curves([0, 4, 20, 60, 65]).set_index(["parameter", "trial"])
    for trial in (4, 20, 60):
        at_hand = mechanics.hand_matrix(true_stiffness(trial), np.radians([45, 60]), fit.cells[0].arm)
        for name, truth in (("k11", true_stiffness(trial)[0, 0]), ("kxx", at_hand[0, 0]), ("b11", 2.3)):
            assert curves.loc[(name, trial), "estimate"] == pytest.approx(truth, rel=0.08)
    assert curves.loc[(slice(None), [0, 65]), "estimate"].isna().all()
    assert fit.params["k11"] == pytest.approx(fit.curves(range(1, 65)).query("parameter == 'k11'")["estimate"].mean())
    assert not codes(fit) and fit.predict(recording).vaf > 0.95


def test_conditions_and_excluded_trials_keep_their_numbers_and_their_units():
    table = armid.simulate(JOINT).to_frame()
    table["condition"] = np.where(table["trial"].astype(int) <= 20, "early", "late")
    recording = armid.read(table, {"trials": {"exclude": ["3-6"]}})
    ax = armid.reporting.plot_drift(armid.fit(recording, **PLAIN), Figure().add_subplot())
    early, late = (container.lines[0].get_xydata() for container in ax.containers)
    assert [*early[:, 0], *late[:, 0]] == [1, 2, *range(7, 41)]
    assert early[0, 1] == pytest.approx(65, rel=0.08) and late[-5:, 1].mean() == pytest.approx(48, rel=0.05)

    curves = armid.fit(recording, vary="trial", **PLAIN).curves([8, 30]).set_index(["parameter", "trial"])["estimate"]
    assert curves["k11[early]", 8] == pytest.approx(48 + 17 * np.exp(-7 / 8), rel=0.04)
    assert curves["k11[late]", 30] == pytest.approx(48.5, rel=0.04) and np.isnan(curves["k11[late]", 8])


def test_a_k_that_differs_between_reaches_is_not_taken_for_their_plans():
    reach = design(
        LEARNING, {"robot.stiffness_field": [[60, 0], [0, 0]]}, kind="reach", onset=0.3, width=0.1, repeats=6
    )
    table = armid.simulate(reach).to_frame()
    table["learned"] = 1 - np.exp(-(table["trial"].astype(int) - 1) / 10)
    recording = armid.read(table, GEOMETRY)
    curve = armid.fit(recording, vary="trial", **PLAIN).curves([3, 40, 60]).query("parameter == 'k11'")["estimate"]
    assert list(curve[:2]) == pytest.approx([29.5, 49.5], rel=0.1) and np.isnan(
        curve.iloc[2]
    )  # only catch trials follow 48
    assert list(armid.fit(recording, covariates=["learned"], **PLAIN).params[["k11", "k11:learned"]]) == pytest.approx(
        [25, 25], rel=0.15
    )


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_stiffness_field_shifts_the_equilibrium_as_statics_says(side):
    field = np.array([[30.0, 10], [-20, 0]])
    changes = {"robot.stiffness_field": field.tolist(), "arm.side": side, "measurement.rate": 100}
    planned = design(QUIET, changes, kind="step", directions=1, repeats=1, amplitude=0.01, duration=12)
    position = armid.simulate(planned).trials[0].signals["position"]
    at_hand = mechanics.hand_matrix(planned.subject.stiffness, np.radians([45, 60]), planned.arm)
    assert position[-1] - position[0] == pytest.approx(np.linalg.solve(at_hand - field, [0.01, 0]), rel=0.01)


@pytest.mark.parametrize(
    ("names", "excluded", "numbers"),
    [
        ("5 7 9", "", [5, 7, 9]),
        ("1 2 4", "0", [2, 3, 5]),
        ("1 2 1", "", [1, 2, 3]),
        ("t2 t9 t10", "t1 t3", [2, 4, 5]),
        ("b a c", "d", [1, 2, 3]),
    ],
)
def test_trial_numbers(pulses, names, excluded, numbers):
    used, left_out = ([replace(pulses.trials[0], name=name) for name in text.split()] for text in (names, excluded))
    assert [trial.number for trial in numbered(used, left_out, ["condition"])] == numbers


def test_too_few_trials_are_refused():
    with pytest.raises(armid.ArmidError, match="at least 12 trials, and there are 8"):
        armid.fit(armid.simulate(design({"measurement.rate": 200}, repeats=1)), vary="trial")


def test_no_curve_is_drawn_between_two_blocks_of_one_condition():
    table = armid.simulate(JOINT | {"protocol": JOINT["protocol"] | {"repeats": 24}}).to_frame()
    table["condition"] = np.where(table["trial"].astype(int).between(13, 36), "field", "free")
    fit = armid.fit(armid.read(table), vary="trial", **PLAIN)
    curve = fit.curves([12, 13, 36, 37]).query("parameter == 'k11[free]'")
    assert list(curve["estimate"].isna()) == [False, True, True, False]
    assert "between 12 and 37" in fit.summary()


def test_a_design_with_curves_is_forecast_by_their_means():
    table = armid.validate(JOINT | {"model": {"vary": "trial", **PLAIN}}, runs=4, jobs=1).designs[0].table()
    assert list(table.index) == ["i11", "k11", "b11"] and table.loc["k11", "rmse"] < 1

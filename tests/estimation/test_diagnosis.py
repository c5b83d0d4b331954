"""The warnings of a fit: a planted fault is named, and sound data are left in peace."""

import json

import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import GEOMETRY, QUIET, ROOT, codes, design, fit_table, message, worst_error


@pytest.fixture(params=["simulated", "reference"])
def clean(request, table):
    if request.param == "simulated":
        return table.assign(trial=table["trial"].astype(int))
    return pd.read_csv(request.getfixturevalue("reference") / "cases" / "pulses.csv")


def wobble(table):
    """Pass the force through a second mass on a spring, which resonates at 9 Hz."""
    from scipy import signal

    numerator, denominator = signal.bilinear([3200], [1, 25, 3200], fs=500)
    return table.assign(**{axis: signal.lfilter(numerator, denominator, table[axis]) for axis in ("fx", "fy")})


# For each fault: what plants it in a table, the code of its warning, and some words of that.
WARNED = {
    "reversed": (lambda t: t.assign(fx=-t["fx"], fy=-t["fy"]), "force_sign", 'force_on = "handle"'),
    "one axis reversed": (lambda t: t.assign(fy=-t["fy"]), "force_sign", "scale = [1, -1]"),
    "dropped samples": (lambda t: t.drop(index=[900, 901]), "gap", "bridged by interpolation in trial 3"),
    "blank cells": (lambda t: t.assign(x=t["x"].mask(t.index == 900)), "gap", "blank cells"),
    "long gap": (lambda t: t.drop(index=range(950, 1000)), "gap", "splits trial 3"),
    "saturated": (lambda t: t.assign(fy=t["fy"].clip(-4.5, 4.5)), "saturation", "fy is saturated at 4.5, -4.5"),
    "saturated before noise": (
        lambda t: t.assign(fy=t["fy"].clip(-3, 3) + 0.02 * np.sin(t.index**2)),
        "saturation",
        "at 3, -3",
    ),
    "too few digits": (lambda t: t.round({"x": 3, "y": 3}), "coarse_resolution", "steps of 0.001 m"),
    "copies": (lambda t: pd.concat([t, t.assign(trial=t["trial"] + 24)]), "duplicate_trials", "trial 25 is"),
    "odd trial": (lambda t: t.assign(fy=t["fy"] * np.where(t["trial"] == 11, 1.8, 1)), "outlier_trial", "trial 11 "),
    "noise": (lambda t: t.assign(fx=t["fx"] + 3 * np.sin(t.index / 17)), "poor_fit", "held-out"),
    "not rigid": (wobble, "cutoff_sensitive", "[fit] cutoff"),
    "force in kN": (lambda t: t.assign(fx=t["fx"] / 1000, fy=t["fy"] / 1000), "implausible_size", "[sensor] scale"),
}


@pytest.mark.parametrize("fault", WARNED)
def test_a_planted_fault_is_named(clean, fault):
    plant, code, words = WARNED[fault]
    assert words in message(fit_table(plant(clean)), code)


def test_wrong_units_are_named(clean):
    angles = armid.mechanics.inverse_kinematics(clean[["x", "y"]], armid.Arm(**GEOMETRY["arm"]))
    for spoiled, remedy in (
        (clean.assign(x=1000 * clean["x"], y=1000 * clean["y"]), 'position = "mm"'),
        (clean.assign(x=100 * clean["x"], y=100 * clean["y"]), 'position = "cm"'),
        (clean.assign(time=1000 * clean["time"]), 'time = "ms"'),
        (
            clean.drop(columns=["x", "y"]).assign(q1=np.degrees(angles[:, 0]), q2=np.degrees(angles[:, 1])),
            'angle = "deg"',
        ),
    ):
        with pytest.raises(armid.ArmidError, match=remedy):
            fit_table(spoiled)


def test_nothing_is_filtered_across_a_gap():
    table = armid.simulate(design(QUIET)).to_frame()
    fit = fit_table(table[(table["time"] < 0.33) | (table["time"] > 0.39)])
    assert worst_error(fit) < 0.001
    assert codes(fit) == {"gap"}


@pytest.mark.parametrize("changes", [QUIET, {"measurement.force_resolution": 0.2}])
@pytest.mark.parametrize(("drive", "kind"), [("torque", "pulse"), ("force", "step"), ("position", "pulse")])
def test_plateaus_and_quantisation_are_no_fault(changes, drive, kind):
    assert codes(fit_table(armid.simulate(design(changes, drive=drive, kind=kind)).to_frame())) <= {"weak_parameter"}


def test_the_real_pendulum_is_not_rigid_at_12_hz(reference):
    recording = armid.read(sorted((reference / "recordings" / "dfki-pendulum").glob("*.csv")))
    steps = np.concatenate([np.diff(trial.time) for trial in recording.trials])
    assert steps.max() == pytest.approx(0.0084, abs=5e-5)
    assert "cutoff_sensitive" in codes(armid.fit(recording, cutoff=12))
    assert not codes(armid.fit(recording)) & {"cutoff_sensitive", "saturation", "outlier_trial"}


def test_the_error_budget_matches_fits_of_a_rig_that_is_really_off():
    recording = armid.simulate(design(QUIET, repeats=1))
    budget = armid.sensitivity(recording, uncertainty={"delay": 0.002, "shoulder": 0.02})
    exact = armid.fit(recording).params
    late = armid.fit(armid.simulate(design(QUIET, {"measurement.force_delay": 0.002}, repeats=1)), rig=[]).params
    assert budget.loc["a2", "delay"] == pytest.approx(abs(late - exact)["a2"], rel=0.1)
    shoulders = ([0, -0.02], [0, 0.02], [0.02, 0], [-0.02, 0])
    setups = [{"arm": GEOMETRY["arm"] | {"shoulder": shoulder}} for shoulder in shoulders]
    moved = [fit_table(recording.to_frame(), setup).params for setup in setups]
    assert budget.loc["a3", "shoulder"] == pytest.approx(max(abs(params - exact)["a3"] for params in moved), rel=1e-4)
    assert budget.loc[exact.index, ["cutoff", "window"]].to_numpy().max() < 0.02


def test_the_budget_is_in_the_json(run):
    result = json.loads(run("fit", ROOT / "data" / "example.csv", "--sensitivity", "--json")[1])
    assert result["sensitivity"]["a3"]["shoulder"] > result["sensitivity"]["a3"]["sampling"] > 0


def test_a_wrong_side_and_a_free_wrist_give_no_human_proportions():
    left = armid.simulate(design({"arm.side": "left", "measurement.rate": 200}, postures_deg=[[40, 90]])).to_frame()
    assert "[arm] side" in message(fit_table(left), "implausible_size")
    assert "wrist" in message(armid.fit(armid.simulate(design({"subject.wrist_stiffness": 3}))), "implausible_size")


@pytest.mark.parametrize("seed", [1, 5])
def test_a_cell_is_not_blamed_for_what_only_several_postures_determine(seed):
    postures = {"protocol.postures_deg": [[30, 50], [60, 90], [45, 120]], "measurement.rate": 250}
    recording = armid.simulate(armid.Design().changed(postures), seed)
    fit = armid.fit(recording, terms=["inertia", "stiffness", "damping", "friction", "rotor", "offaxis"])
    assert "lack_of_fit" not in codes(fit)


def test_a_ratio_that_one_condition_leaves_open_is_still_a_number():
    quiet = armid.Design().changed(QUIET | {"measurement.rate": 250})
    one_way = quiet.changed({"protocol.directions": 1, "protocol.repeats": 8})
    all_round_table = armid.simulate(quiet).to_frame().assign(condition="all round")
    one_way_table = armid.simulate(one_way).to_frame().assign(condition="one way")
    table = pd.concat([all_round_table, one_way_table])
    assert not np.isinf(armid.fit(armid.read(table, GEOMETRY)).contrasts().select_dtypes("number")).any(axis=None)

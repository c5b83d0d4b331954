"""Where the arm was: the posture of the hand's quantities, and the posture from recorded joint angles."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from angle_accuracy import true_angles, with_goniometers
from independent import arm
from independent.arm import LENGTHS, Reach, Rig, Subject
from scipy.optimize import approx_fprime

import armid
from tests.support import ROOT, codes, design, message

LINKS = {"upper_arm": LENGTHS[0], "forearm": LENGTHS[1]}
TAPED = {"arm": LINKS | {"shoulder": [0, 0]}}
BY_ANGLES = {"arm": LINKS | {"geometry": "angles"}}
EXACT = dict.fromkeys(("shoulder", "lengths", "angles_deg", "delay", "rotation_deg", "handle_mass", "force_gain"), 0)


def fitted(table, setup=TAPED, **settings):
    return armid.fit(armid.read(table, setup), **settings)


def with_angles(table, offsets_deg=(0, 0)):
    return with_goniometers(table, offsets_deg, np.random.default_rng(0))


def hand_jacobian(angles):
    shoulder, elbow = angles
    forearm = LENGTHS[1] * np.array([-np.sin(shoulder + elbow), np.cos(shoulder + elbow)])
    upper_arm = LENGTHS[0] * np.array([-np.sin(shoulder), np.cos(shoulder)])
    return np.column_stack([upper_arm + forearm, forearm])


def at_the_hand(stiffness, table, start, end):
    """J⁻ᵀ (K − ∂(JᵀF)/∂q) J⁻¹ at the mean posture and force between two times, as a row of four."""
    rows = table[table["time"].between(start, end)]
    posture = true_angles(rows).mean(axis=0)
    force = rows[["fx", "fy"]].mean().to_numpy()
    of_force = approx_fprime(posture, lambda angles: hand_jacobian(angles).T @ force)
    inverse = np.linalg.inv(hand_jacobian(posture))
    return (inverse.T @ (np.reshape(stiffness, (2, 2)) - of_force) @ inverse).ravel()


def assert_at_the_hand(hand, stiffness, table, start, end):
    expected = at_the_hand(np.asarray(stiffness), table, start, end)
    assert hand["estimate"].filter(regex="^k").to_numpy() == pytest.approx(expected, abs=0.02 * expected.max())


@pytest.fixture(scope="module")
def held():
    return arm.record(arm.pulses(2), Subject(), Rig(), np.random.default_rng(0))


@pytest.fixture(scope="module")
def reaches():
    protocol = arm.with_catch_trials(arm.pulses(2), 8)
    subject = Subject(reach=Reach(turn_deg=(-25, 40), duration=0.5, spread=(0, 0, 0)))
    return arm.record(protocol, subject, Rig(), np.random.default_rng(0))


@pytest.fixture(scope="module")
def windowed(reaches):
    return fitted(reaches, window=[0.15, 0.35])


def test_hand_stiffness_is_at_the_posture_of_the_window(reaches, windowed):
    assert_at_the_hand(windowed.hand(), windowed.params.filter(regex="^k"), reaches, 0.15, 0.35)


def test_hand_stiffness_is_at_the_posture_of_a_static_plateau():
    protocol = arm.with_catch_trials(arm.displacements(2), 8)
    table = arm.record(protocol, Subject(reach=Reach(spread=(0, 0, 0))), Rig(), np.random.default_rng(0))
    fit = fitted(table, method="static", plateau=[0.33, 0.42])
    assert_at_the_hand(fit.hand(), fit.params, table, 0.33, 0.42)
    assert not fit.predict(armid.read(table, TAPED)).warnings


def test_a_long_rest_after_a_reach_does_not_move_its_posture():
    pulses = arm.with_catch_trials(arm.pulses(2), 8)
    protocol = replace(pulses, commands=np.pad(pulses.commands, ((0, 0), (0, pulses.commands.shape[1]), (0, 0))))
    table = arm.record(protocol, Subject(reach=Reach(spread=(0, 0, 0))), Rig(), np.random.default_rng(0))
    long, short = fitted(table), fitted(table[table["time"] < 0.9])
    assert np.degrees(long.cells[0].angle) == pytest.approx(np.degrees(short.cells[0].angle), abs=1)


@pytest.mark.parametrize("time", [0.0, 0.21, 0.7])
def test_hand_stiffness_can_be_had_at_any_time_and_from_a_saved_fit(reaches, windowed, time, tmp_path):
    hand = windowed.hand(at=time)
    assert_at_the_hand(hand, windowed.params.filter(regex="^k"), reaches, time - 0.003, time + 0.003)
    windowed.save(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(armid.Fit.load(tmp_path / "fit.json").hand(0.95, time), hand)


def test_at_one_time_a_profile_gives_that_span_and_a_curve_that_value(reaches):
    profile = fitted(reaches, profile=[0.1, 0.3, 0.6])
    assert_at_the_hand(profile.hand(at=0.35), profile.params.filter(regex=r"^k.*0\.6s"), reaches, 0.347, 0.353)
    with pytest.raises(armid.ArmidError, match=r"fitted from 0\.1 to 0\.6 s"):
        profile.hand(at=0.7)

    table = arm.record(arm.stochastic(24, 0.8), Subject(rise=1), Rig(), np.random.default_rng(0))
    curves = fitted(table, vary="time")
    stiffness = curves.curves([0.4]).set_index("parameter")["estimate"].filter(regex="^k")
    assert stiffness["k11"] > 1.2 * curves.params["k11"]
    assert_at_the_hand(curves.hand(at=0.4), stiffness, table, 0.39, 0.41)


def test_a_time_without_a_posture_is_refused(reaches, windowed):
    with pytest.raises(armid.ArmidError, match="the trials run from 0 to"):
        windowed.hand(at=400)
    with pytest.raises(armid.ArmidError, match="one time in s"):
        windowed.hand(at=[0.1, 0.2])
    old = armid.Fit.load(next((ROOT / "tests" / "stored" / "95adb05").glob("fit-*.json")))
    with pytest.raises(armid.ArmidError, match="Fit the recording again"):
        old.hand(at=0.3)
    with pytest.raises(armid.ArmidError, match="several movements"):
        fitted(reaches.assign(movement=reaches["trial"] % 2), window=[0.15, 0.35]).hand(at=0.3)


def assert_total_error_is_that_of_refitting(table, source, names, at=None, **settings):
    """Compare what one source adds to the total error with how far the results move if the setup is that far off."""
    step = 0.3 if source == "angles_deg" else 0.002

    def results(errors, uncertainty=EXACT):
        geometry = {
            "shoulder": TAPED["arm"] | {"shoulder": errors},
            "lengths": BY_ANGLES["arm"] | dict(zip(LINKS, LENGTHS + errors, strict=True)),
            "angles_deg": BY_ANGLES["arm"] | {"angle_offset_deg": errors},
        }[source]
        fit = fitted(table, {"arm": geometry}, rig=[], uncertainty=uncertainty, **settings)
        return pd.concat([fit.table(), fit.hand(at=at)]).loc[names]

    exact = results(np.zeros(2))
    counted = results(np.zeros(2), EXACT | {source: step})["total_se"] ** 2 - exact["total_se"] ** 2
    shown = sum((results(errors)["estimate"] - exact["estimate"]) ** 2 for errors in step * np.eye(2))
    assert np.sqrt(counted.to_numpy()) == pytest.approx(np.sqrt(shown.to_numpy()), rel=0.1)


@pytest.mark.parametrize("source", ["lengths", "angles_deg"])
def test_the_total_error_of_a_fit_by_angles_is_what_a_wrong_setup_does(held, source):
    assert_total_error_is_that_of_refitting(with_angles(held), source, ["a1+a4", "a3", "k11", "k22"])


@pytest.mark.parametrize("source", ["shoulder", "lengths", "angles_deg"])
def test_the_total_error_holds_far_from_the_posture_that_was_fitted(reaches, source):
    known = {"k11": 15, "k12": 6, "k21": 6, "k22": 16}  # so that only the posture and the lengths move the result
    settings = {"window": [0.15, 0.35], "fixed": known}
    assert_total_error_is_that_of_refitting(with_angles(reaches), source, ["kxx", "kxy", "kyy"], at=0.7, **settings)


@pytest.mark.parametrize("side", ["right", "left"])
def test_noisy_angles_place_the_shoulder_and_the_hand_gives_the_motion(held, side):
    mirror = -1 if side == "left" else 1
    table = with_angles(held).assign(x=mirror * held["x"] + 0.4, y=held["y"] - 0.2, fx=mirror * held["fx"])
    fit = fitted(table, {"arm": BY_ANGLES["arm"] | {"side": side, "shoulder": [0, 0]}})
    assert fit.cells[0].arm.shoulder == pytest.approx((0.4, -0.2), abs=3e-4)
    assert (np.abs(fit.values - fitted(held).values) < 0.2 * fit.errors).all()
    assert "angles_deg" in fit.systematic.sources
    assert "shoulder" not in fit.systematic.sources
    assert not fit.warnings


def test_one_reading_of_each_angle_is_enough(held):
    q1, q2 = true_angles(held).mean(axis=0)
    fit = fitted(held.assign(q1=q1, q2=q2), BY_ANGLES)
    assert fit.cells[0].arm.shoulder == pytest.approx((0, 0), abs=1e-3)
    assert not fit.warnings


def test_offsets_count_in_a_file_of_angles_and_torques():
    recording = armid.simulate(design({"arm.geometry": "angles", "measurement.rate": 200}, drive="torque"))
    orientation = armid.fit(recording, uncertainty=EXACT | {"angles_deg": 2}).hand().loc["stiffness_orientation_deg"]
    assert orientation["total_se"] > 2  # an offset of the shoulder's angle turns the whole ellipse by as much


def test_a_fit_by_angles_can_be_simulated_again(held):
    again = armid.simulate(fitted(with_angles(held), BY_ANGLES).design())
    assert np.degrees(armid.fit(again).cells[0].angle) == pytest.approx([45, 65], abs=0.2)


def test_angles_that_are_asked_for_must_be_there_and_in_radians(held):
    with pytest.raises(armid.ArmidError, match="needs the columns q1 and q2"):
        fitted(held, BY_ANGLES)
    with pytest.raises(armid.ArmidError, match="looks like degrees"):
        fitted(held.assign(q1=45.0, q2=65.0), BY_ANGLES)


def test_angles_that_contradict_the_tape_are_warned_of(held):
    table = with_angles(held)
    assert "[0.000, 0.000]" in message(
        fitted(table, {"arm": LINKS | {"shoulder": [0.05, -0.06]}}), "geometry_mismatch"
    ).replace("-0.000", "0.000")
    assert not fitted(table.assign(q1=table["q1"] - 2 * np.pi), {"arm": LINKS | {"shoulder": [0.01, -0.01]}}).warnings


def test_angles_that_do_not_follow_the_hand_are_warned_of(held, reaches):
    table = with_angles(held)
    inside_the_elbow = table.assign(q2=np.pi - table["q2"])
    assert "do not move" in message(fitted(inside_the_elbow, BY_ANGLES), "geometry_mismatch")
    one_reading = reaches.assign(q1=np.radians(35), q2=np.radians(85))
    assert "strays" in message(fitted(one_reading, BY_ANGLES, window=[0.15, 0.35]), "geometry_mismatch")


def test_a_further_joint_is_named_if_it_moves(held):
    random = np.random.default_rng(0)
    wide = held.join(pd.DataFrame(0.0, held.index, [f"channel{number}" for number in range(30)]))
    moving = wide.assign(q3=true_angles(held)[:, 1] / 2, tau3=held["fx"] / 10)
    assert "q3, tau3" in message(fitted(moving), "ignored_axis").replace(" and", ",")
    braced = moving.assign(q3=0.3 + 0.01 * random.standard_normal(len(held)))
    assert "ignored_axis" not in codes(fitted(braced))

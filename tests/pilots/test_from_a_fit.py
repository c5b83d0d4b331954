"""`fit.design` and `fit.predict`, against what the independent simulator was told."""

import json

import numpy as np
import pandas as pd
import pytest
from independent import arm
from lab_accuracy import KNOWN
from pytest import approx

import armid
from tests.support import DESIGNS, ROOT, codes, design


def recorded(protocol, seed=0, rig=arm.Rig(), **subject):  # noqa: B008
    return arm.record(protocol, arm.Subject(**subject), rig, np.random.default_rng(seed))


def fitted(table, **settings):
    return armid.fit(armid.read(table, KNOWN), **settings)


@pytest.fixture(scope="module")
def pilot():
    return fitted(recorded(arm.pulses(2), motor_noise=0.15))


def test_the_design_of_pulses(pilot):
    inferred = pilot.design()
    protocol, sensors = inferred.protocol, inferred.measurement
    assert (protocol.kind, protocol.drive, protocol.directions, protocol.repeats) == ("pulse", "force", 8, 2)
    assert (protocol.amplitude, protocol.onset, protocol.width, protocol.duration) == approx(
        (6, 0.15, 0.2, 0.8), rel=0.02
    )
    assert protocol.rise == approx(0.03, abs=0.004) and protocol.postures_deg[0] == approx((45, 65), abs=0.3)
    assert (inferred.robot.mass, inferred.robot.damping) == approx((arm.ROBOT_MASS, arm.ROBOT_DAMPING), rel=0.1)
    assert (sensors.rate, sensors.position_noise, sensors.force_noise) == approx((500, 2e-5, 0.1), rel=0.12)
    assert inferred.subject.motor_noise == approx(0.15, rel=0.15) and inferred.arm.lengths == approx(arm.LENGTHS)
    assert list(inferred.subject.parameters.values()) == approx(pilot.values, rel=1e-3)


def test_the_design_of_displacements_with_and_without_their_command():
    table = recorded(arm.displacements(2))
    inferred, blind = fitted(table).design(), fitted(table.drop(columns=["command1", "command2"])).design()
    assert inferred.robot.servo == approx((arm.SERVO[0], arm.SERVO[1] + arm.ROBOT_DAMPING), rel=0.05)
    for either, within in ((inferred, 0.02), (blind, 0.1)):
        assert either.protocol.drive == "position" and either.protocol.amplitude == approx(0.008, rel=within)
    assert not blind.measurement.command


def test_a_command_in_volts_gives_the_same_design(pilot):
    table = recorded(arm.pulses(2), motor_noise=0.15)
    table[["command1", "command2"]] /= 40
    assert fitted(table).design().protocol.amplitude == approx(pilot.design().protocol.amplitude, rel=1e-3)


def test_the_design_of_noise_on_a_flawed_rig():
    inferred = fitted(recorded(arm.stochastic(4), rig=arm.Rig(0.003, 2.0, (12e3, 170)))).design()
    assert inferred.protocol.kind == "stochastic" and inferred.protocol.band == approx((0.2, 15), abs=0.7)
    assert (inferred.protocol.amplitude, inferred.protocol.duration) == approx((5, 5), rel=0.05)
    assert (inferred.measurement.force_delay, inferred.subject.grip[0]) == approx((0.003, 12e3), rel=0.25)


def test_the_design_of_one_joint():
    given = armid.Design.load(DESIGNS / "wrist.toml")
    inferred = armid.fit(armid.simulate(given)).design()
    assert inferred.protocol.amplitude == approx(given.protocol.amplitude, rel=0.02)
    assert inferred.subject.motor_noise == approx(given.subject.motor_noise, rel=0.15)


def test_a_window_from_the_onset_stays_where_it_was():
    inferred = fitted(recorded(arm.pulses(2)), align="onset", window=(-0.05, 0.3)).design()
    assert inferred.fit.window == approx((0.1, 0.45), abs=0.01) and inferred.protocol.onset == approx(0.15, abs=0.005)


def test_a_design_says_what_it_leaves_out():
    reaches = fitted(recorded(arm.with_catch_trials(arm.pulses(2), 8), reach=arm.Reach()))
    with pytest.warns(UserWarning, match="how the reaches differ"):
        inferred = reaches.design().protocol
    assert (inferred.kind, inferred.directions, inferred.unperturbed) == (
        "reach",
        8,
        8,
    ) and inferred.amplitude == approx(6, rel=0.1)


def test_validate_starts_from_a_saved_fit_and_forecasts_its_errors(pilot, run):
    pilot.save("pilot.json")
    code, out, _ = run("validate", "pilot.json", "--runs", 12, "--jobs", 1, "--json", "--power", "k11=20%")
    (forecast,) = json.loads(out)["designs"]
    table = pilot.table()
    ratios = [
        row["width"] / (table.loc[name, "high"] - table.loc[name, "low"])
        for name, row in forecast["parameters"].items()
    ]
    assert code == 0 and forecast["trials"] == 16 and np.median(ratios) == approx(1, abs=0.3)


def test_fits_that_give_no_design_say_why(pulses):
    with pytest.raises(armid.ArmidError, match="Fit it again"):
        armid.validate(ROOT / "tests" / "stored" / "fit-format-1.json")
    with pytest.raises(armid.ArmidError, match="of the hand"):
        armid.fit(pulses, space="hand").design()


def test_a_fit_predicts_other_pushes_of_the_same_arm_and_not_a_stiffer_one(pilot):
    quiet = {"motor_noise": 0.0}
    same, stiffer = (
        pilot.predict(armid.read(recorded(arm.displacements(1), stiffness=k, **quiet), KNOWN)) for k in (1, 4)
    )
    assert same.vaf > 0.99 and stiffer.vaf < 0.9
    assert len(same.table()) == 8 and same.table()["vaf"].min() > 0.97


def test_the_score_is_that_of_a_known_error():
    exact = armid.simulate(design().quiet)
    fit, table = armid.fit(exact), exact.to_frame()
    table[["fx", "fy"]] *= 2
    assert fit.predict(armid.read(table, exact.setup)).vaf == approx(1 - (1 / 2) ** 2, abs=1e-3)


def test_a_prediction_corrects_the_rig_once():
    rig = arm.Rig(0.008, 8.0, (8e3, 150))
    fit, other = fitted(recorded(arm.pulses(3), rig=rig)), recorded(arm.pulses(1), rig=rig, motor_noise=0.0)
    told = KNOWN | {"sensor": {"delay": 0.008, "rotation_deg": 8.0}}
    assert min(fit.predict(armid.read(other, setup)).vaf for setup in (KNOWN, told)) > 0.99


def test_each_trial_is_predicted_by_its_own_cell():
    tables = {name: recorded(arm.pulses(2), stiffness=k, motor_noise=0.02) for name, k in (("soft", 1), ("stiff", 3))}
    fit = fitted(pd.concat(table.assign(condition=name) for name, table in tables.items()))
    right, wrong = (
        fit.predict(armid.read(tables["stiff"].assign(condition=name), KNOWN)) for name in ("stiff", "soft")
    )
    assert right.vaf > 0.99 > 0.8 > wrong.vaf
    assert fit.design("stiff").subject.parameters["k11"] == approx(45, rel=0.05)
    with pytest.raises(armid.ArmidError, match="soft, stiff"):
        fit.predict(armid.read(tables["stiff"], KNOWN))


def test_a_prediction_at_another_posture_warns(pilot):
    assert "several_postures" in codes(pilot.predict(armid.read(recorded(arm.pulses(1), posture_deg=(45, 100)), KNOWN)))

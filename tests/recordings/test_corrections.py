"""Correcting the force sensor, calibrating it from an empty handle, and selecting trials."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import GEOMETRY, GEOMETRY_TOML, QUIET, design, fit_table, worst_error

FAULTS = {"measurement.handle_mass": 0.35, "measurement.force_delay": 0.0033, "measurement.rotation_deg": 10}


def turned(table, angle):
    """Return the table as a sensor would read it that is turned by this angle in rad."""
    force = (table["fx"] + 1j * table["fy"]).to_numpy() * np.exp(-1j * np.asarray(angle))
    return table.assign(fx=force.real, fy=force.imag)


@pytest.mark.parametrize(("drive", "rate"), [("force", 1000), ("force", 200), ("position", 500)])
def test_three_faults_are_corrected_and_stay_so_after_convert(run, drive, rate):
    table = armid.simulate(design(QUIET, FAULTS, {"measurement.rate": rate}, drive=drive, repeats=1)).to_frame()
    assert worst_error(fit_table(table)) > 0.1
    table.assign(fx=0.4 - table["fx"], fy=-0.3 - table["fy"]).to_csv("raw.csv", index=False)
    sensor = 'force_on = "handle"\nbias = [0.4, -0.3]\nhandle_mass = 0.35\ndelay = 0.0033\nrotation_deg = 10'
    Path("rig.toml").write_text(f"{GEOMETRY_TOML}[sensor]\n{sensor}\n[trials]\nexclude = [8]")
    assert run("convert", "raw.csv", "--setup", "rig.toml", "-o", "clean.csv")[0] == 0
    for arguments in (("raw.csv", "rig.toml"), ("clean.csv",), ("clean.csv", "rig.toml")):
        assert worst_error(armid.fit(armid.read(*arguments))) < 0.005


def test_corrections_of_a_noisy_recording_raise_no_warning():
    table = armid.simulate(design(FAULTS)).to_frame().drop(columns=["command1", "command2"])
    fit = fit_table(table, {"sensor": {"handle_mass": 0.35, "delay": 0.0033, "rotation_deg": 10}}, align="onset")
    assert not fit.warnings
    assert worst_error(fit) < 0.12


def test_a_sensor_on_the_robots_link_and_away_from_the_grip():
    table = armid.simulate(design(QUIET, repeats=1)).to_frame()
    links = armid.Arm(upper_arm=0.4, forearm=0.45, shoulder=(0.1, 1.1))
    angle = armid.mechanics.inverse_kinematics(table[["x", "y"]], links).sum(axis=1)
    on_link = turned(table, angle + 0.1)
    sensor = {"rotation_deg": np.degrees(0.1)}
    robot = {"base": [0.1, 1.1], "lengths": [0.4, 0.45]}
    assert worst_error(fit_table(on_link, {"sensor": sensor | {"on_link": True}, "robot": robot})) < 0.005
    wrench = on_link.assign(sensor_angle=angle, moment=0.05 * on_link["fy"] - 0.02 * on_link["fx"])
    assert worst_error(fit_table(wrench, {"sensor": sensor | {"offset": [0.05, 0.02]}})) < 0.005
    assert worst_error(fit_table(wrench, {"sensor": sensor})) > 0.05


def shaken_handle(seed):
    """Return an empty handle of 0.5 kg, whose force is 11 ms early, turned by 0.4 rad, and biased by 1 N in x."""
    random = np.random.default_rng(seed)
    time = np.arange(3000) / 500
    omega = 2 * np.pi * np.array([0.9, -1.3, 2.1, -2.9, 3.7])
    weights = np.array([0.02, 0.01j, 0.006, 0.004, -0.003j])
    hand = np.exp(1j * np.outer(time, omega)) @ weights + 2e-5 * random.normal(size=(3000, 2)) @ [1, 1j]
    force = 0.5 * np.exp(0.4j) * np.exp(1j * np.outer(time + 0.011, omega)) @ (-weights * omega**2) + 1
    force += 0.1 * random.normal(size=(3000, 2)) @ [1, 1j]
    return pd.DataFrame().assign(time=time, x=hand.real, y=hand.imag, fx=force.real, fy=force.imag)


def test_calibration_intervals_cover():
    truth = [0.5, -0.011, -np.degrees(0.4), 1, 0]
    hits = []
    for seed in range(20):
        calibration = armid.calibrate(shaken_handle(seed))
        hits += list((calibration.table()["low"] < truth) & (truth < calibration.table()["high"]))
    assert (calibration.force_on, calibration.warnings) == ("hand", ())
    assert 0.87 <= np.mean(hits) < 1
    with pytest.raises(armid.ArmidError, match="does not follow"):
        armid.calibrate(shaken_handle(0).assign(fx=np.arange(3000) % 7, fy=0.0))


def test_the_empty_handle_from_another_simulator(reference, run):
    path = reference / "cases" / "empty-handle.csv"
    assert json.loads(run("calibrate", path, "--json")[1])["force_on"] == "handle"
    Path("pasted.toml").write_text(run("calibrate", path)[1])
    sensor = armid.Setup.load("pasted.toml").sensor
    assert np.allclose(
        [sensor.handle_mass, sensor.delay, sensor.rotation_deg], [0.35, 0.003, 10], rtol=0, atol=[0.007, 3e-4, 1]
    )
    assert armid.read(path, "pasted.toml").to_frame()[["fx", "fy"]][50:-50].std().max() < 0.2


def test_trials_are_chosen_and_labelled(table):
    rules = {
        "include": ["1-16", 20],
        "exclude": [3, "perturbation=d45"],
        "condition": {"early": ["1-8"], "late": ["9-24"]},
        "subject": "007",
    }
    table.loc[table["trial"] == "3", "time"] = 0.0
    recording = armid.read(table, GEOMETRY | {"trials": rules})
    assert [int(trial.name) for trial in recording.trials] == [1, *range(4, 10), *range(11, 17), 20]
    assert recording.trials[-1].labels == {"perturbation": "d135", "condition": "late", "subject": "007"}
    with pytest.raises(armid.ArmidError, match="names '99', but there is no such trial"):
        armid.read(table, {"trials": {"exclude": [3, 99]}})


def test_inspect_prints_a_setup_that_reads_the_file(run, table):
    theirs = table.assign(time=1000 * table["time"], x=1000 * table["x"], y=1000 * table["y"], subject="Secretname")
    theirs.rename(columns={"time": "t", "x": "Hand_X", "y": "Hand_Y", "fx": "ForceX", "fy": "ForceY"}).to_csv(
        "s.csv", index=False
    )
    code, output, _ = run("inspect", "s.csv", "--plot", "traces.png")
    assert (code, Path("traces.png").exists()) == (0, True)
    assert "Trials: 24, of 400 samples\n# Rate: 500 Hz" in output
    assert "Secretname" not in output
    Path("s.setup.toml").write_text(output)
    assert np.allclose(armid.read("s.csv").to_frame()[["time", "x", "fy"]], table[["time", "x", "fy"]])

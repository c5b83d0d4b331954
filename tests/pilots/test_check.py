"""`armid check`, on pilots from the independent simulator."""

import json
import queue
import signal
import subprocess
import sys
import threading
from dataclasses import replace

import numpy as np
import pilot_accuracy
import pytest
from independent import arm
from lab_accuracy import KNOWN

import armid
from armid.estimation.precision import trials_for
from tests.support import DESIGNS, codes

SETUP = armid.Setup.from_dict(KNOWN).to_toml()


@pytest.fixture(scope="module")
def steady():
    return pilot_accuracy.table_of("Pulses", "Steady", 3, 0).astype({"trial": int})


def checked(table, **options):
    return armid.check(armid.read(table, KNOWN), **options)


def first(table, count):
    return table[table["trial"] <= count]


@pytest.mark.parametrize("protocol", pilot_accuracy.PROTOCOLS)
def test_eight_trials_forecast_how_many_it_takes(protocol):
    ratios, causes = pilot_accuracy.forecasts(protocol, "Steady", 8)
    assert 0.6 < np.median(ratios) < 1.5 and not causes


def test_the_forecast_is_where_half_of_all_samples_of_a_mean_are_precise_enough():
    needed = trials_for(0.3, np.array([1 / np.sqrt(8)]), np.array([7.0]), 8)
    samples = np.random.default_rng(0).standard_normal((4000, needed))
    assert np.mean(2.015 * samples.std(axis=1, ddof=1) / np.sqrt(needed) <= 0.3) == pytest.approx(0.5, abs=0.08)


def test_the_verdict_follows_the_target(steady):
    fit = armid.fit(armid.read(steady, KNOWN))
    springs = fit.table().filter(regex="^k", axis=0)
    widest = (springs["high"] - springs["estimate"]).max() / springs["estimate"].max()
    good, more = (checked(steady, target=share * widest) for share in (1.01, 0.5))
    assert good.precision == pytest.approx(widest)
    assert (good.verdict, more.verdict) == ("good", "more")
    assert good.trials_needed <= 24 and 2 * 24 < more.trials_needed < 6 * 24
    assert len(more.summary().splitlines()) < 15


@pytest.mark.parametrize(("fault", "repeats"), [("force_sign", 1), ("dead_channel", 1), ("drift", 2)])
def test_a_fault_is_named(fault, repeats):
    assert pilot_accuracy.spoilt(fault, "Pulses", repeats, 0)


def test_a_relaxing_subject_is_told_from_one_who_stiffens():
    for drift, word in ((-0.6, "relaxing"), (0.6, "stiffening")):
        checkup = checked(pilot_accuracy.table_of("Pulses", "Steady", 2, 1, drift=drift))
        assert f"The subject is {word}" in checkup.summary() and "±" not in checkup.summary()


def test_a_trial_in_which_the_subject_pushed_is_to_be_repeated(steady):
    spoilt = steady.copy()
    spoilt.loc[spoilt["trial"] == 5, "fx"] += 4 * np.sin(12 * spoilt["time"])
    checkup = checked(spoilt)
    assert checkup.verdict == "fix" and checkup.advice[0].startswith("Repeat trial 5,")


def test_a_right_angle_at_the_elbow_asks_for_a_posture():
    subject = arm.Subject(posture_deg=(45, 90), motor_noise=0.15)
    checkup = checked(arm.record(arm.pulses(2), subject, arm.Rig(), np.random.default_rng(0)))
    assert checkup.verdict != "fix" and "Add a posture" in checkup.summary()


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
def test_the_first_few_trials_are_no_fault(steady, count):
    checkup = checked(first(steady, count))
    assert (checkup.verdict, checkup.trials, checkup.trials_needed) == ("more", count, None)


def test_each_condition_needs_its_own_trials(steady):
    checkup = checked(steady.assign(condition=np.where(steady["trial"] <= 16, "long", "short")), target=0.03)
    alone = checked(first(steady, 16), target=0.03)
    assert 1.4 < checkup.trials_needed / alone.trials_needed < 3
    assert "in 'long'" in checkup.advice[0] and "in 'short'" in checkup.advice[0]


@pytest.mark.parametrize("rows", [0, 1, 3, 60, 300])
def test_a_half_written_trial_changes_nothing(steady, run, tmp_path, rows):
    whole = first(steady, 8).to_csv(index=False)
    lines = steady[steady["trial"] == 9].to_csv(index=False, header=False).splitlines(keepends=True)
    (tmp_path / "setup.toml").write_text(SETUP)
    (tmp_path / "live.csv").write_text(whole + "".join(lines[:rows]) + lines[rows][:25])
    code, out, _ = run("check", "live.csv", "--json")
    assert code == 0 and json.loads(out)["trials"] == 8
    assert json.loads(out)["precision"] == pytest.approx(checked(first(steady, 8)).precision, rel=1e-6)


@pytest.mark.parametrize("unfinished", ["", "time,x,y,f", "time,x,y,fx,fy,command1,command2,perturbation\n"])
def test_a_half_written_file_in_a_folder_changes_nothing(steady, run, tmp_path, unfinished):
    folder = tmp_path / "live"
    folder.mkdir()
    (folder / "setup.toml").write_text(SETUP)
    for number, trial in first(steady, 8).groupby("trial"):
        trial.drop(columns="trial").to_csv(folder / f"t{number}.csv", index=False)
    (folder / "t9.csv").write_text(unfinished)
    code, out, _ = run("check", "live", "--json")
    assert code == 0 and json.loads(out)["trials"] == 8


def test_what_more_trials_cannot_mend_is_an_error_or_a_fix(steady):
    with pytest.raises(armid.ArmidError, match="upper_arm"):
        armid.check(armid.read(steady))
    with pytest.raises(armid.ArmidError, match=r"For ±10%, give 0\.1"):
        checked(steady, target=10)
    checkup = checked(steady.assign(y=steady["y"].iloc[0]))
    assert "dead_channel" in codes(checkup) and checkup.verdict == "fix"


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_watching_follows_a_file_from_before_it_exists_until_ctrl_c(steady, tmp_path):
    (tmp_path / "setup.toml").write_text(SETUP)
    command, pipes = (
        [sys.executable, "-m", "armid", "check", tmp_path / "live.csv", "--watch", "--json"],
        subprocess.PIPE,
    )
    usual = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    with subprocess.Popen(command, stdout=pipes, stderr=pipes, text=True, preexec_fn=usual) as watcher:
        lines = queue.Queue()
        threading.Thread(target=lambda: [*map(lines.put, watcher.stdout)], daemon=True).start()
        try:
            assert watcher.stderr.readline().startswith("Waiting")
            for count in (8, 9):
                first(steady, count).to_csv(tmp_path / "live.csv", index=False)
                while json.loads(lines.get(timeout=60))["trials"] != count:
                    pass
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.wait(60) == 130 and "Traceback" not in watcher.stderr.read()


def test_both_arms_in_one_table_are_not_pooled_in_silence(steady):
    sides = np.where(steady["trial"] > 16, "L", "R")
    assert "two_arms" in codes(armid.fit(armid.read(steady.assign(Side=sides), KNOWN)))
    assert not codes(armid.read(steady.assign(Side="R", target_side=sides), KNOWN))


def test_near_a_right_angle_a_command_alone_still_gives_k():
    subject, push = arm.Subject(posture_deg=(45, 88)), arm.pulses(1)
    push = replace(push, commands=2 * push.commands)
    checkups = [checked(arm.record(push, subject, arm.Rig(), np.random.default_rng(seed))) for seed in range(8)]
    assert all(checkup.verdict != "fix" and checkup.precision < 0.2 for checkup in checkups)
    assert all(np.abs(checkup.fit.values[3:7] - arm.STIFFNESS.ravel()).max() < 0.15 * 16 for checkup in checkups)


def test_a_biased_k_is_never_good(steady):
    blind = steady.drop(columns=["command1", "command2"])
    assert checked(first(blind, 8), target=1).verdict == "more"
    assert checked(blind.drop(columns="perturbation"), target=1).verdict == "fix"
    assert checked(blind, target=1).verdict == "good"


@pytest.mark.parametrize("direction", [0, 1, 2])
def test_pushes_along_one_line_ask_for_others_and_blame_no_sensor(direction):
    push = arm.pulses(8)
    push = replace(push, commands=push.commands[direction::8], labels=push.labels[direction::8])
    checkup = checked(arm.record(push, arm.Subject(), arm.Rig(), np.random.default_rng(0)))
    assert checkup.verdict == "more" and checkup.advice[0].startswith("Push in other directions")
    assert "force_sign" not in codes(checkup)


@pytest.mark.parametrize("command", [True, False])
@pytest.mark.parametrize("handle", [1.0, 3.0])
def test_pushes_all_round_are_not_taken_for_one_line_where_the_handle_is_heavy_for_the_arm(command, handle):
    light = armid.Design.load(DESIGNS / "left-arm.toml")
    recording = armid.simulate(light.changed({"measurement.command": command, "robot.mass": handle}))
    assert armid.check(recording, target=1).verdict == "good"


@pytest.mark.parametrize(("sign", "cure"), [(1, "[columns]."), (-1, "reverse fx, fy ")])
def test_exchanged_force_axes_get_the_remedy_that_undoes_them(steady, sign, cure):
    checkup = checked(steady.assign(fx=sign * steady["fy"], fy=sign * steady["fx"]))
    assert checkup.verdict == "fix" and "exchanged" in checkup.advice[0] and cure in checkup.advice[0]


def test_a_dead_command_or_a_dead_sensor_is_named(steady):
    assert "command2 does not vary" in checked(steady.assign(command2=0).drop(columns="perturbation")).advice[0]
    checkup = checked(steady.assign(fx=0.0, fy=0.0))
    assert checkup.verdict == "fix" and "check the sensor" in checkup.advice[0]

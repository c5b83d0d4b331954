import numpy as np
import pandas as pd
import pytest
from independent import clinic

import armid
from tests.support import codes

DECAY, FREQUENCY = 0.5, 6.0  # 1/s and rad/s


def drop(seconds=12.0, held=0.0):
    """A damped oscillator's closed form, from 0° to a rest at −80°, at 100 Hz."""
    time = np.maximum(np.arange(-held, seconds, 0.01), 0)
    wave = np.cos(FREQUENCY * time) + DECAY / FREQUENCY * np.sin(FREQUENCY * time)
    return 80 * (np.exp(-DECAY * time) * wave - 1)


def measure(degrees, noise=0.0):
    noisy = np.random.default_rng(0).normal(degrees, noise)
    return armid.pendulum(armid.read(pd.DataFrame({"time": np.arange(len(noisy)) / 100, "q1": np.radians(noisy)})))


def expected():
    ratio = np.exp(-DECAY * np.pi / FREQUENCY)
    swings_back = 80 * (1 + ratio) * ratio ** (2 * np.arange(1, 20) - 1)
    count = (swings_back >= 3).sum()
    return [80 * (1 + ratio), -80, 1 + ratio, count, count * 2 * np.pi / FREQUENCY]


@pytest.mark.parametrize(("held", "noise"), [(0, 0), (2, 0.1)])
def test_the_measures_of_a_damped_oscillator(held, noise):
    result = measure(drop(held=held), noise)
    assert list(result.table()) == [
        "trial",
        "first_swing_deg",
        "resting_angle_deg",
        "relaxation_index",
        "oscillations",
        "duration",
    ]
    assert list(result.table().iloc[0, 1:]) == pytest.approx(expected(), rel=0.015) and not result.warnings
    assert measure(90 - drop()).table().loc[0, "first_swing_deg"] == pytest.approx(expected()[0], rel=0.01)


def test_drops_in_one_recording_with_the_lifts_between():
    lift = -40 - 40 * np.cos(np.linspace(0, np.pi, 200))
    table = measure(np.concatenate([np.full(100, -80), lift, drop(held=1), lift, drop(held=1.5), lift]), 0.05).table()
    assert len(table) == 2 and np.allclose(table.iloc[:, 1:], expected(), rtol=0.02)


def test_a_limb_that_sinks_without_swinging():
    row = measure(-60 * (1 - (1 + np.arange(500) / 20) * np.exp(-np.arange(500) / 20))).table().iloc[0]
    assert row["relaxation_index"] == pytest.approx(1, abs=0.02) and row["oscillations"] == 0


def test_incomplete_swings_and_other_recordings(pulses):
    brief = measure(drop(3))
    assert codes(brief) == {"incomplete_swing"} and brief.table().loc[0, "resting_angle_deg"] == pytest.approx(
        -80, abs=1
    )
    assert "already falling" in measure(drop()[15:]).summary()
    with pytest.raises(armid.ArmidError, match="no trial holds a drop"):
        measure(drop() / 57)
    with pytest.raises(armid.ArmidError, match="looks like degrees"):
        measure(drop() * 57)
    with pytest.raises(armid.ArmidError, match="angle of one joint"):
        armid.pendulum(pulses)


@pytest.mark.parametrize(("name", "first_swing"), [("fowler_control", 137), ("fowler_CP_M", 78)])
def test_real_knees(reference, name, first_swing):
    result = armid.pendulum(armid.read(reference / "recordings" / "knee-pendulum" / f"{name}.mat"))
    assert result.table().loc[0, "first_swing_deg"] == pytest.approx(first_swing, abs=2)


def test_a_study_carries_the_measures_and_the_command_replaces_its_table(run, tmp_path):
    rows = []
    for subject in range(4):
        clinic.swings(subject, gain=subject % 2, drops=2).drop(columns="tau1").to_csv(f"{subject}.csv", index=False)
        rows.append({"file": f"{subject}.csv", "subject": f"s{subject}", "group": ["control", "patient"][subject % 2]})
    assert [run("pendulum", "0.csv", "--table", "out.csv")[0] for _ in range(2)] == [0, 0]
    (tmp_path / "setup.toml").write_text("[model]\nfixed = { i11 = 0.35 }\nreflex = ['threshold']\n")
    study = armid.study(pd.DataFrame(rows), jobs=1)
    assert study.contrasts.set_index("parameter").loc["first_swing_deg", "difference"] < -10
    assert study.parameters.query("parameter == 'threshold_angle' and group == 'control'").empty
    assert "Relaxation index" in armid.reporting.study_report(study)

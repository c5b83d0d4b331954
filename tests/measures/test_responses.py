import numpy as np
import pandas as pd
import pytest
from independent import emg

import armid
from tests.support import GEOMETRY_TOML, codes

BURSTS = {"d0": (0.025, 3, 0), "d90": (0.055, 2, 0.015), "d180": (0.04, -0.7, 0.005), "d270": (0.03, 0, 0)}
EPOCHS = {"R1": (0.02, 0.045), "R2": (0.045, 0.075), "R3": (0.075, 0.105), "voluntary": (0.12, 0.18)}
DESIGN = {"protocol": {"directions": 4, "repeats": 10, "duration": 0.4}, "measurement": {"rate": 250}}


@pytest.fixture(scope="module")
def with_emg():
    return emg.with_emg(armid.simulate(DESIGN).to_frame(), BURSTS, np.random.default_rng(0))


def latencies(result):
    return result.measures().query("measure == 'latency'").set_index("perturbation")["estimate"]


@pytest.mark.parametrize("columns", [[], ["command1", "command2"]], ids=["by the command", "by the force"])
def test_planted_bursts_and_their_onsets(with_emg, columns):
    result = armid.responses(armid.read(with_emg.drop(columns=columns)), ["biceps"])
    table = result.table()
    assert (
        list(table)[:7] == ["muscle", "cell", "perturbation", "epoch", "estimate", "low", "high"]
        and not result.warnings
    )
    truth = [
        emg.envelope(np.linspace(*EPOCHS[row.epoch], 500), *BURSTS[row.perturbation]).mean()
        for row in table.itertuples()
    ]
    assert np.allclose(table["estimate"], truth, rtol=0.2, atol=0.1)
    assert (np.abs(table["estimate"] - truth) < 4 * table["se"]).all()
    assert list(latencies(result)) == pytest.approx([0.025, 0.055, 0.04, np.nan], abs=0.005, nan_ok=True)


def test_the_hands_peak_and_return_are_those_of_its_path():
    time = np.arange(1000) / 1000
    path = 0.02 * np.sin(np.pi * np.clip(time - 0.2, 0, 0.6) / 0.6) ** 2
    random = np.random.default_rng(0)
    trials = []
    for trial in range(4):
        signals = {"x": 0.1 + 0.6 * path, "y": 0.4 - 0.8 * path, "m": random.normal(size=1000)}
        trials.append(
            pd.DataFrame({"trial": trial, "time": time, "perturbation": "push", "event:load": 0.2, **signals})
        )
    result = armid.responses(armid.read(pd.concat(trials)), "m", align="load", epochs={"late": [0.2, 0.3]})
    measures = result.measures().set_index("measure")["estimate"]
    assert list(measures[["peak_excursion", "return_time"]]) == pytest.approx([0.02, 0.5], rel=1e-3)
    assert measures["baseline"] == pytest.approx(np.sqrt(2 / np.pi), rel=0.1) and list(result.table()["epoch"]) == [
        "late"
    ]


def test_emg_with_its_own_time_column_and_pushes_without_labels(with_emg):
    table = with_emg.drop(columns="perturbation").assign(emg_time=with_emg["time"] + 0.01)
    result = armid.responses(
        armid.read(table, {"recording": {"keep": ["biceps"]}, "clocks": {"biceps": "emg_time"}}), "biceps"
    )
    assert list(latencies(result))[:2] == pytest.approx([0.035, 0.065], abs=0.005) and codes(result) == {"assumed"}


def test_doubtful_channels(with_emg):
    table = with_emg.assign(
        flat=2.5,
        slow=with_emg["biceps"].where(with_emg["x"].notna()),
        unplugged=with_emg["biceps"].where(with_emg["trial"] != "5", 0.0),
        clipped=with_emg["biceps"].clip(upper=3e-4),
        rectified=(with_emg["biceps"] - 1.5e-4).abs(),
    )
    recording = armid.read(table)
    for name, words in {
        "flat": "is flat",
        "slow": "250 Hz, too slowly for the epoch R1",
        "bicep": "Did you mean 'biceps'",
    }.items():
        with pytest.raises(armid.ArmidError, match=words):
            armid.responses(recording, name)
    for name, code in {"unplugged": "dropout", "clipped": "saturation", "rectified": "assumed"}.items():
        assert codes(armid.responses(recording, name)) == {code}
    with pytest.raises(armid.ArmidError, match="its end in s"):
        armid.responses(recording, "biceps", epochs={"R1": [20, 45]})
    with pytest.raises(armid.ArmidError, match="in no trial"):
        armid.responses(recording, "biceps", epochs={"late": [0.2, 0.6]})


def test_a_study_compares_the_responses(run, tmp_path):
    design = DESIGN | {"protocol": {"directions": 4, "repeats": 3, "duration": 0.5}}
    rows = []
    for subject in range(4):
        bursts = BURSTS | {"d0": (0.045, 5 if subject % 2 else 1, 0)}
        table = emg.with_emg(
            armid.simulate(design, subject).to_frame(), bursts, np.random.default_rng(subject), 1000, variability=0
        )
        table.to_csv(f"{subject}.csv", index=False)
        rows.append(
            {"file": f"{subject}.csv", "subject": f"s{subject}", "group": "patient" if subject % 2 else "control"}
        )
    (tmp_path / "setup.toml").write_text(GEOMETRY_TOML + "[model]\nrig = []\nmuscle = 'rigid'\n")
    study = armid.study(pd.DataFrame(rows), emg=["biceps"], outcomes=["R2_biceps_d0", "peak_excursion_d90"], jobs=1)
    assert study.contrasts.set_index("parameter").loc["R2_biceps_d0", "difference"] == pytest.approx(4, rel=0.25)
    assert "latency_biceps_d0" in set(study.parameters["parameter"])
    assert "EMG of biceps was high-pass filtered" in armid.reporting.study_report(study)
    with pytest.raises(armid.ArmidError, match="Did you mean 'biceps'"):
        armid.study(pd.DataFrame(rows[:1]), emg=["bicep"], jobs=1)


@pytest.mark.parametrize("mains", [50.1, 60])
def test_hum_is_subtracted_and_named(with_emg, mains):
    phase = 2 * np.pi * mains * with_emg["time"]
    humming = with_emg.assign(biceps=with_emg["biceps"] + 2e-4 * np.sin(phase) + 1e-4 * np.cos(3 * phase))
    result, clean = (armid.responses(armid.read(table), "biceps") for table in (humming, with_emg))
    assert np.allclose(result.table()["estimate"], clean.table()["estimate"], rtol=0.05, atol=0.06)
    assert codes(result) == {"mains_hum"}


def test_emg_in_a_second_file_needs_no_setting(with_emg, run):
    with_emg.drop(columns="biceps").dropna(subset="x").to_csv("robot.csv", index=False)
    with_emg[["trial", "time", "biceps"]].dropna().to_csv("emg.csv", index=False)
    assert run("responses", "robot.csv", "emg.csv", "--emg", "biceps", "--table", "out.csv")[0] == 0
    expected = armid.responses(armid.read(with_emg), "biceps").table()["estimate"]
    assert np.allclose(pd.read_csv("out.csv")["estimate"], expected)

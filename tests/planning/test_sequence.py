import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import QUIET, design, worst_error

SLOW = {"measurement.rate": 200}


def test_blocks_are_balanced_and_rests_and_order_are_random():
    planned = design(SLOW, postures_deg=[[45, 60], [20, 110]], repeats=4)
    sequence = armid.sequence(planned, rest=(0.5, 1.5), catch=0.2, seed=3)
    trials = sequence.trials()
    assert list(sequence.table()) == ["time", "trial", "posture", "perturbation", "trigger", "command1", "command2"]
    assert list(trials.index) == list(range(1, 81)) and (trials["perturbation"] == "none").sum() == 16
    assert list(trials["posture"]) == ["q45_60"] * 40 + ["q20_110"] * 40
    blocks = trials["perturbation"].to_numpy().reshape(8, 10)
    assert all(sorted(block) == sorted(blocks[0]) for block in blocks) and len(set(map(tuple, blocks))) == 8
    rests = np.delete(np.diff(trials["onset"]) - 0.8, 39)
    assert 0.495 < rests.min() < 0.6 and 1.4 < rests.max() < 1.505
    assert sequence.table().equals(armid.sequence(planned, rest=(0.5, 1.5), catch=0.2, seed=3).table())
    assert not trials.equals(armid.sequence(planned, rest=(0.5, 1.5), catch=0.2, seed=4).trials())


@pytest.mark.parametrize(
    "protocol",
    [
        {},
        {"kind": "step"},
        {"drive": "position"},
        {"kind": "stochastic", "duration": 3, "waveforms": 2, "amplitude": 3},
    ],
)
def test_a_played_sequence_is_cut_into_the_designs_trials(protocol):
    planned = design(SLOW, QUIET, **protocol, repeats=2)
    sequence = armid.sequence(planned, rest=(3, 4))
    assert np.abs(sequence.table().filter(like="command").iloc[-1]).max() == 0
    recording = armid.read(sequence.play(), sequence.setup)
    simulated = {trial.labels["perturbation"]: trial for trial in armid.simulate(planned).trials}
    assert len(recording.trials) == planned.protocol.trials
    for trial in recording.trials:
        expected = simulated[trial.labels["perturbation"]]
        assert np.allclose(
            trial.signals["command"], expected.signals["command"], rtol=3e-3
        )  # its RMS is over other samples
        assert np.allclose(trial.signals["position"], expected.signals["position"], atol=5e-4)


def test_the_trigger_alone_is_enough_for_a_fit():
    sequence = armid.sequence(design(SLOW))
    recording = armid.read(sequence.play()[["time", "x", "y", "fx", "fy", "trigger"]], sequence.setup)
    fit = armid.fit(recording)
    assert fit.instrument == "repeats" and worst_error(fit) < 0.15


def test_reaches_have_their_targets_shuffled():
    sequence = armid.sequence(design(SLOW, kind="reach", postures_deg=[[35, 80], [60, 60], [50, 90]], unperturbed=3))
    targets = sequence.trials()["movement"]
    assert targets.value_counts().tolist() == [27, 27] and targets[:18].value_counts().tolist() == [9, 9]
    with pytest.raises(armid.ArmidError, match="not simulated for a reach"):
        sequence.play()


def test_the_command_replaces_its_own_table_but_no_recording(run, tmp_path):
    (tmp_path / "design.toml").write_text("[measurement]\nrate = 200\n")
    assert run("sequence", "design.toml", "-o", "play.csv")[0] == 0
    code, output, _ = run("sequence", "design.toml", "-o", "play.csv", "--seed", "1")
    assert code == 0 and "cut = [-0.15, 0.65]" in output
    pd.read_csv("play.csv").assign(x=1).to_csv("play.csv", index=False)
    assert run("sequence", "design.toml", "-o", "play.csv")[0] == 2
    for flags in (["--rest", "2", "1"], ["--catch", "20"]):
        assert "must be" in run("sequence", "design.toml", "-o", "other.csv", *flags)[2]

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import design


def peak_force(plan):
    return np.hypot(*armid.simulate(plan.quiet).to_frame()[["fx", "fy"]].to_numpy().T).max()


def test_a_blind_design_is_made_five_times_better_at_no_more_cost(run, monkeypatch):
    monkeypatch.setattr("armid.planning.optimization._CONFIRMING_RUNS", 6)  # the result is validated anew below
    given = design({"measurement.rate": 500}, postures_deg=[[45, 90]])
    Path("given.toml").write_text(given.to_toml())
    code, output, _ = run("optimize", "given.toml", "-o", "better.toml", "--waveform", "commands.csv", "--jobs", 1)
    assert code == 0
    assert "relaxed" in output  # Its input is too slow to rule out a lag of the muscles.
    better = armid.Design.load("better.toml")
    assert better.changed({"protocol": given.protocol, "fit": given.fit}) == given
    assert better.protocol.trials * better.protocol.duration <= 19.2 + 1e-9
    assert peak_force(better) <= peak_force(given)
    before, after = armid.validate([given, better], runs=40, seed=1).designs
    assert before.worst > 5 * after.worst
    assert np.allclose(pd.read_csv("commands.csv")["command2"], armid.simulate(better).to_frame()["command2"])


def test_limits_are_kept_and_a_late_correction_shortens_the_window(monkeypatch):
    monkeypatch.setattr("armid.planning.optimization._CONFIRMING_RUNS", 6)  # the errors compared here are far apart
    given = design({"measurement.rate": 200, "subject.correction_gain": 1.0})
    found = armid.optimize(given, max_force=8, max_excursion=0.04, max_time=15, keep=["postures", "kind"])
    demands = found.after.bound.demands
    assert (demands.force <= 8, demands.excursion <= 0.04, demands.duration <= 15 + 1e-9) == (True, True, True)
    assert (found.design.protocol.kind, found.design.protocol.postures_deg) == ("pulse", ((45, 60),))
    assert found.design.fit.window[1] < 0.6
    assert found.after.worst < found.before.worst
    with pytest.raises(armid.ArmidError, match="positive"):
        armid.optimize(given, max_time=0)

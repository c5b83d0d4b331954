import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import armid
from armid.planning.cramer_rao import cramer_rao
from tests.support import DESIGNS, TRUTH, design

QUICK = design({"measurement.rate": 200}, repeats=2)
SOUND_RIG = QUICK.changed({"model.rig": [], "model.muscle": "rigid"})  # The search for flaws is most of a fit's time.
AT_70 = design(postures_deg=[[45, 70]])


def test_the_bound_matches_an_independent_calculation():
    bound = cramer_rao(AT_70)
    expected = [1.43, 1.54, 6.26, 2.24, 3.34, 1.99, 3.27, 2.57, 2.08, 2.54, 2.04]
    assert np.allclose(100 * bound.errors / bound.scales, expected, rtol=0.06)
    assert np.allclose(cramer_rao(AT_70.changed({"protocol.repeats": 12})).errors, bound.errors / 2)


def test_the_default_estimator_is_near_the_bound():
    table = armid.validate(AT_70, runs=150).table()
    ratio = table["rmse"] / table["bound"]
    assert ratio.mean() <= 1.25
    assert 0.8 < ratio.min() <= ratio.max() <= 1.5
    assert 0.93 <= table["coverage"].mean() <= 0.97


def test_the_forecast_is_what_fitting_each_run_gives():
    fits = [armid.fit(armid.simulate(QUICK, seed)) for seed in range(12)]
    errors = pd.DataFrame([fit.params for fit in fits]) - pd.Series(TRUTH)
    table = armid.validate(QUICK, runs=12).designs[0].table()
    assert np.allclose(table["bias"], errors.mean())
    assert np.allclose(table["rmse"], np.sqrt((errors**2).mean()))
    assert np.allclose(table["width"], np.mean([np.diff(fit.conf_int())[:, 0] for fit in fits], axis=0))


@pytest.mark.parametrize(
    ("name", "plan"),
    [
        ("pulses", design({"measurement.rate": 500})),
        ("elbow-at-90", design({"measurement.rate": 250, "subject.motor_noise": 0.15}, postures_deg=[[45, 90]])),
    ],
)
def test_the_forecast_matches_the_standard_errors_from_another_simulator(reference, name, plan):
    forecast = armid.validate(plan, runs=60).designs[0].table()
    theirs = armid.fit(armid.read(reference / "cases" / f"{name}.csv")).bse
    assert (theirs / forecast["rmse"]).median() == pytest.approx(1, abs=0.25)


def test_any_number_of_workers_and_a_dask_cluster_give_the_same_result():
    from distributed import Client

    alone = armid.validate(QUICK, runs=25, seed=3).to_dict()
    assert armid.validate(QUICK, runs=25, seed=3, jobs=2).to_dict() == alone
    with (
        Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client,
        joblib.parallel_config(backend="dask"),
    ):
        assert armid.validate(QUICK, runs=25, seed=3, jobs=-1).to_dict() == alone
        assert client.run(lambda: "armid.planning.monte_carlo" in sys.modules).popitem()[1]
    assert armid.validate(QUICK, runs=25, seed=4).to_dict() != alone


def test_failed_fits_are_counted():
    forecast = armid.validate(
        QUICK.changed(
            {
                "subject.motor_noise": 0.7,
                "protocol.drive": "torque",
                "protocol.amplitude": 1.5,
                "protocol.postures_deg": [[45, 9]],
            }
        ),
        runs=20,
    ).designs[0]
    failed = forecast.to_dict()["failed"]
    assert 0 < failed == sum(forecast.to_dict()["failures"].values())
    assert forecast.table()["coverage"].max() <= 1 - failed / 20


def test_power_is_what_simulated_comparisons_reach():
    trials = armid.validate(SOUND_RIG, runs=100).designs[0].trials_needed("k22", "10%")
    weak = SOUND_RIG.changed({"protocol.repeats": trials // 8})
    found = []
    for seed in range(40):
        fits = [
            armid.fit(armid.simulate(weak.changed({"subject.stiffness": [[15, 6], [6, k]]}), 2 * seed + (k > 16)))
            for k in (16, 17.6)
        ]
        found.append(abs(fits[1].params["k22"] - fits[0].params["k22"]) / np.hypot(*(fit.bse["k22"] for fit in fits)))
    assert 0.67 <= np.mean(np.array(found) > stats.t.ppf(0.975, trials)) <= 0.95


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"protocol.directions": 2}, "one line"),
        ({"protocol.amplitude": 0}, "nothing moves"),
        ({"model.terms": ["inertia", "stiffness", "gravity"], "protocol.amplitude": 0.02}, "cannot identify"),
        ({"protocol.kind": "step", "fit.window": [0.3, 0.7]}, "does not vary"),
        ({"subject.stiffness": [[-900, 0], [0, 1]]}, "diverges"),
    ],
)
def test_hopeless_designs_are_refused_before_any_run(changes, cause):
    with pytest.raises(armid.ArmidError, match=f"design 2: .*{cause}"):
        armid.validate([QUICK, QUICK.changed(changes)], runs=10**6)


def test_the_command_compares_methods_over_a_sweep(run):
    options = [
        "--runs",
        10,
        "--jobs",
        1,
        "--sweep",
        "elbow_deg=60,90",
        "--method",
        "iv",
        "--method",
        "ols",
        "--power",
        "k11=1",
    ]
    result = json.loads(run("validate", DESIGNS / "left-arm.toml", *options, "--json", "--plot", "sweep.pdf")[1])
    assert [entry["name"] for entry in result["designs"]][:2] == [
        "left-arm, iv, elbow_deg=60",
        "left-arm, iv, elbow_deg=90",
    ]
    at_60, at_90 = result["designs"][:2]
    assert at_90["parameters"]["a3"]["bound"] > 3 * at_60["parameters"]["a3"]["bound"]
    assert next(iter(at_90["least_seen"][0]["weights"])) == "a3"
    assert at_60["power"][0]["trials"] % 8 == 0
    assert Path("sweep.pdf").exists()
    assert "Did you mean 'repeats'" in run("validate", DESIGNS / "left-arm.toml", "--sweep", "repeat=1,2")[2]


# On a busy machine the thread that feeds the workers ends late. If it outlives the command, joblib may warn of a leak.
ARMID_ON_A_BUSY_MACHINE = """
import sys, threading, time
import armid.cli, armid.planning.validation
from joblib.externals.loky.backend.queues import Queue

feed = Queue._feed
Queue._feed = staticmethod(lambda *arguments: (feed(*arguments), time.sleep(0.2)))
print(flush=True)
code = armid.cli.main(sys.argv[1:])
assert not any("Feeder" in thread.name for thread in threading.enumerate())
sys.exit(code)
"""


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
def test_ctrl_c_stops_the_workers_without_a_traceback():
    command = [
        sys.executable,
        "-c",
        ARMID_ON_A_BUSY_MACHINE,
        "validate",
        DESIGNS / "pulses.toml",
        "--runs",
        "100000",
        "--jobs",
        "2",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(4)
            os.killpg(process.pid, signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "armid: stopped.\n")
        finally:
            process.kill()
    assert process.returncode == 130

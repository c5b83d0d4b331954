import json

import accuracy
import numpy as np
import pytest

import armid
from tests.support import DESIGNS, DRIVES, QUIET, codes, design, message, worst_error


@pytest.mark.parametrize("rate", [100, 200, 1000])
@pytest.mark.parametrize("drive", DRIVES)
@pytest.mark.parametrize("kind", ["pulse", "step", "stochastic", "multisine"])
def test_noise_free_data_come_back(kind, drive, rate):
    long = {"duration": 8, "repeats": 1, "amplitude": DRIVES[drive] / 2} if kind in ("stochastic", "multisine") else {}
    slow = {"rise": 0.06} if rate == 100 else {}
    recording = armid.simulate(design(QUIET, {"measurement.rate": rate}, kind=kind, drive=drive, **long, **slow))
    assert worst_error(armid.fit(recording)) < 0.005
    assert worst_error(armid.fit(recording, method="ols")) < 0.005


@pytest.mark.parametrize("name", accuracy.NAMES)
def test_intervals_cover_and_errors_are_no_larger_than_the_plain_estimators(name):
    found = accuracy.measure(armid.Design.load(DESIGNS / f"{name}.toml"), runs=50)
    assert 0.91 <= found["coverage"].mean() <= 0.985
    assert found["textbook"].mean() < 0.5
    assert found["error"].mean() <= 1.1 * found["plain"].mean()
    assert found["faults"] <= 0.05


def test_a3_is_called_weak_at_90_degrees_and_nothing_is_at_60():
    assert min(accuracy.warning_rates(runs=20)) >= 0.9


@pytest.mark.parametrize(
    "name", ["noise-free", "pulses", "left-displacements", "stochastic", "joint-torques", "elbow-at-90"]
)
def test_cases_from_another_simulator(reference, name):
    truth = json.loads((reference / "cases" / "truth.json").read_text())[name]
    fit = armid.fit(armid.read(reference / "cases" / f"{name}.csv"))
    if name == "noise-free":
        assert worst_error(fit, truth) < 0.005
    else:
        assert np.abs((fit.params - list(truth.values())) / fit.bse).max() < 3.5
        assert codes(fit) == ({"weak_parameter"} if name == "elbow-at-90" else set())
        assert name != "elbow-at-90" or "another posture" in message(fit, "weak_parameter")


def test_a_real_pendulum_matches_its_authors_values(reference):
    fit = armid.fit(armid.read(sorted((reference / "recordings" / "dfki-pendulum").glob("*.csv"))))
    assert np.allclose(
        fit.params[["a1+a4", "a2", "a3", "g1", "g2"]], [0.0535, 0.0533, 0.0362, 0.2411, 0.1812], rtol=0.1
    )

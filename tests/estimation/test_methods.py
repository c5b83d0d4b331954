"""The spectral, output-error and static methods, and physical estimates."""

import importlib
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

import armid
from armid.simulation.sensitivities import motion_and_derivatives
from tests.support import DESIGNS, QUIET, TRUTH, codes, design, message, worst_error

SLOW = {"measurement.rate": 250}
NOISE = {
    drive: design(SLOW, kind="stochastic", duration=30, repeats=1, drive=drive, amplitude=size)
    for drive, size in (("force", 4), ("position", 0.003))
}
HOLD = armid.Design.load(DESIGNS / "ramp-and-hold.toml")


@pytest.mark.parametrize("drive", NOISE)
def test_spectral_covers_and_is_as_good_as_iv(drive):
    by_spectral, by_iv = armid.validate(NOISE[drive], runs=20, method=["spectral", "iv"]).designs
    assert by_spectral.table()["coverage"].mean() >= 0.9
    assert (by_spectral.table()["rmse"] / by_iv.table()["rmse"]).mean() < 1.3


@pytest.mark.parametrize("drive", NOISE)
def test_the_measured_response_is_the_arms(run, drive):
    armid.simulate(NOISE[drive]).save("s.csv")
    output = run("fit", "s.csv", "--method", "spectral", "--json", "--bode", "bode.png", "--save", "fit.json")[1]
    response = json.loads(output)["response"]
    frequency = np.array(response["frequency"])
    measured = np.array(response["real"]) + 1j * np.array(response["imag"])
    s = 2j * np.pi * frequency[:, None, None]
    subject = NOISE[drive].subject
    inertia = armid.mechanics.inertia_matrix(np.radians([45, 60]), TRUTH)
    true = subject.stiffness + s * subject.damping + s**2 * inertia
    assert np.median(np.abs(measured / true - 1)[(frequency >= 1) & (frequency <= 6)]) < 0.1
    assert np.median(response["coherence"]) > 0.9
    assert np.array_equal(armid.Fit.load("fit.json").response.impedance, measured)
    assert Path("bode.png").exists()


def test_multiple_coherence_is_at_least_scipys_ordinary_one():
    recording = armid.simulate(
        design(SLOW, {"measurement.force_noise": 3}, kind="stochastic", duration=60, repeats=1, drive="torque")
    )
    response = armid.fit(recording, method="spectral", band=[1, 6]).response
    signals = recording.trials[0].signals
    frequency, ordinary = signal.coherence(signals["torque"][:, 1], signals["angle"][:, 1], 250, nperseg=1000)
    assert 1 <= response.frequency.min() < response.frequency.max() <= 6
    assert ordinary[(frequency >= 1) & (frequency <= 6)].mean() < response.coherence[:, 1].mean() < 0.95
    assert (response.partial_coherence <= response.coherence[..., None] + 1e-9).all()


def test_sensitivities_match_finite_differences():
    time = np.arange(401) * 0.002
    extra_column = np.column_stack([time, time**2])
    posture = np.array([0.7, 1.2])
    nuisances = [0.8, 1.0, 1.0, -2.0, 0.1, 0.2]
    start = np.array([*nuisances, *TRUTH.values(), 0.0])  # the last is the extra column's coefficient

    def simulate(unknowns):
        torque = np.column_stack([3 * np.sin(9 * time), np.cos(14 * time)]) - unknowns[17] * extra_column
        inputs = np.hstack([torque, extra_column])[None]
        return motion_and_derivatives(unknowns[6:17], unknowns[None, :6], posture, inputs, 0.004)

    jacobian = simulate(start)[1:]
    for column, step in zip(jacobian, 1e-6 * np.eye(18), strict=True):
        central_difference = (simulate(start + step)[0] - simulate(start - step)[0]) / 2e-6
        assert np.allclose(column, central_difference, atol=1e-7)


def test_output_error_under_angle_noise():
    plan = design(QUIET, {"measurement.position_noise": 6e-4}, drive="torque", repeats=2)
    table = armid.validate(plan, runs=10, method="output-error").table()
    assert (table["rmse"] / table["scale"]).max() < 0.02
    assert worst_error(armid.fit(armid.simulate(plan.quiet), method="output-error")) < 0.002


@pytest.mark.parametrize("drive", ["torque", "position"])
def test_output_error_covers_under_motor_noise(drive):
    table = armid.validate(design(SLOW, drive=drive, repeats=2), runs=15, method="output-error").table()
    assert table["coverage"].mean() > 0.9


def test_a_reflex_is_told_from_intrinsic_stiffness(tmp_path):
    fit = armid.fit(armid.simulate(DESIGNS / "reflex.toml"))
    assert fit.method == "output-error"
    assert fit.params["reflex_delay"] == pytest.approx(0.04, abs=0.005)
    assert np.allclose(fit.params[["k11", "k12", "k21", "k22", "rk11", "rk22"]], [15, 6, 6, 16, 8, 6], atol=1.6)
    assert fit.vaf > 0.99
    fit.save(tmp_path / "fit.json")
    assert armid.Fit.load(tmp_path / "fit.json").summary() == fit.summary()


def test_not_converging_is_reported(monkeypatch, pulses):
    monkeypatch.setattr(importlib.import_module("armid.estimation.methods.output_error"), "MOST_STEPS", 1)
    assert "not_converged" in codes(armid.fit(pulses, method="output-error"))


def test_static_stiffness_comes_from_the_plateau():
    fit = armid.fit(armid.simulate(HOLD.quiet), method="static")
    assert list(fit.params.index) == ["k11", "k12", "k21", "k22"]
    assert worst_error(fit) < 0.005
    assert fit.warnings == ()
    assert 0.75 < fit.window[0] < fit.window[1] < 1.8
    assert armid.validate(HOLD, runs=25, method="static").table()["coverage"].mean() >= 0.88
    assert "not_settled" in codes(armid.fit(armid.simulate(HOLD.quiet), method="static", plateau=[0.8, 1.1]))


def test_static_copes_with_ringing_or_says_that_it_does_not():
    brief = HOLD.quiet.changed({"protocol.rise": 0.12, "protocol.width": 0.6, "protocol.onset": 0.3})
    fit = armid.fit(armid.simulate(brief), method="static")
    assert "not_settled" in codes(fit)
    light = design(
        QUIET,
        SLOW,
        {"subject.damping": [[0.6, 0.2], [0.2, 0.7]]},
        kind="step",
        amplitude=1,
        onset=1,
        duration=8,
        repeats=1,
    )
    assert worst_error(armid.fit(armid.simulate(light), method="static")) < 0.02


def test_spectral_takes_a_short_multisine_and_a_low_rate_is_warned_of():
    plan = design({"measurement.rate": 80}, kind="multisine", duration=5, repeats=4, amplitude=2)
    fit = armid.fit(armid.simulate(plan), method="spectral")
    assert worst_error(fit) < 0.15
    assert "low_rate" in codes(fit)


def test_physical_estimates_name_their_active_constraint(pulses):
    assert armid.fit(pulses, physical=True).params.equals(armid.fit(pulses).params)
    recording = armid.simulate(
        design(SLOW, {"subject.damping": [[1.0, 0], [0, -0.05]], "subject.inertia": [0.429, 0.143, 0.132]}, amplitude=3)
    )
    free = armid.fit(recording)
    held = armid.fit(recording, physical=True)
    assert "not_physical" in codes(free) - codes(held)
    assert "Active constraints: stable B." in message(held, "constrained")
    damping = held.matrices(held.cells[0])["damping"]
    assert 0 < np.linalg.eigvalsh(damping + damping.T)[0] < 0.01
    # At the nearest point, the pull back to the free estimate is along the constraint's normal.
    weakest = np.linalg.eigh(damping + damping.T)[1][:, 0]
    pull = np.linalg.solve(free.covariance, held.values - free.values)
    assert np.allclose(pull / np.linalg.norm(pull), [0] * 7 + list(np.outer(weakest, weakest).ravel()), atol=0.02)


def test_a_weak_a3_is_held_to_a_possible_inertia():
    recording = armid.simulate(design(SLOW, {"subject.motor_noise": 0.3}, postures_deg=[[45, 90]], amplitude=4))
    held = armid.fit(recording, physical=True, fixed={"a3": 0.3})
    assert "positive-definite inertia" in message(held, "constrained")
    assert held.params["a1+a4"] * held.params["a2"] > 0.09 == held.params["a3"] ** 2


@pytest.mark.parametrize(
    ("plan", "settings", "cause"),
    [
        (design(SLOW), {"method": "spectral"}, "continuous perturbation.*Use method iv"),
        (NOISE["force"].changed({"measurement.command": False}), {"method": "spectral"}, "command1.*Use method ols"),
        (design(SLOW), {"method": "static"}, "plateau.*Use method iv"),
        (HOLD.changed({"protocol.directions": 2, "protocol.repeats": 1}), {"method": "static"}, "3 or more"),
        (design(SLOW, kind="reach"), {"method": "output-error"}, "movement.*Use method iv"),
        (design(SLOW), {"method": "output-error", "terms": ["inertia", "gravity"]}, "no other terms"),
        (design(SLOW), {"method": "output-error", "reflex": ["stretch"]}, "Use method iv"),
        (design(SLOW), {"band": [1, 5]}, "Use method spectral"),
    ],
)
def test_a_method_refuses_what_it_cannot_use_and_names_one_that_can(plan, settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        armid.fit(armid.simulate(plan), **settings)

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import armid
from armid import mechanics
from armid.simulation.noise import add_white_noise, first_order_noise
from tests.support import QUIET, design

LINKS = {"robot.inertia": [0.25, 0.08, 0.07], "robot.lengths": [0.4, 0.45], "robot.base": [0.1, 1.1], "robot.mass": 0.3}


def pulse(time):
    def edge(s):
        return np.polyval([6, -15, 10, 0, 0, 0], np.clip(s / 0.03, 0, 1))

    return edge(time - 0.15) - edge(time - 0.35)


def curvature(q, v, arm):
    return (mechanics.jacobian(q + 1e-6 * v, arm) - mechanics.jacobian(q - 1e-6 * v, arm)) @ v / 2e-6


def reference_trial(plan, time):
    """The second trial, with the interaction force as the multiplier of the constraint that joins hand and robot."""
    arm, robot, drive, truth = plan.arm, plan.robot, plan.protocol.drive, plan.subject.parameters
    rest = np.radians([45, 60])
    home = mechanics.forward_kinematics(rest, arm)

    def solve(t, state):
        q, v = state[:2], state[2:]
        command = plan.protocol.amplitude * pulse(t) * np.sqrt([0.5, 0.5])
        if drive == "torque":
            return mechanics.forward_dynamics(q, v, command, truth, rest=rest), command
        lever, hand = mechanics.jacobian(q, arm), mechanics.forward_kinematics(q, arm)
        push = command if drive == "force" else 4000 * (home + command - hand) - 75 * lever @ v
        push, mass = push - 5 * lever @ v, robot.point_mass * np.eye(2)
        if robot.inertia:
            links = armid.Arm(upper_arm=robot.lengths[0], forearm=robot.lengths[1], shoulder=robot.base)
            inertia = dict(zip(("a1+a4", "a2", "a3"), robot.inertia, strict=True))
            p = mechanics.inverse_kinematics(hand, links)
            back = np.linalg.inv(mechanics.jacobian(p, links))
            speed = back @ lever @ v
            push -= back.T @ mechanics.inverse_dynamics(p, speed, -back @ curvature(p, speed, links), inertia)
            mass += back.T @ mechanics.inertia_matrix(p, inertia) @ back
        system = np.block([[mechanics.inertia_matrix(q, truth), -lever.T], [mass @ lever, np.eye(2)]])
        known = [*-mechanics.inverse_dynamics(q, v, [0, 0], truth, rest=rest), *(push - mass @ curvature(q, v, arm))]
        return np.split(np.linalg.solve(system, known), 2)

    def slope(t, state):
        return [*state[2:], *solve(t, state)[0]]

    path = solve_ivp(slope, (0, time[-1]), [*rest, 0, 0], "DOP853", time, rtol=1e-9, atol=1e-11, max_step=0.02).y.T
    pose = path[:, :2] if drive == "torque" else mechanics.forward_kinematics(path[:, :2], arm)
    return pose, np.array([solve(t, state)[1] for t, state in zip(time, path, strict=True)])


@pytest.mark.parametrize(
    ("drive", "changes"),
    [
        ("force", {}),
        ("torque", {}),
        ("position", {"arm.side": "left"}),
        ("force", LINKS),
        ("position", LINKS | {"arm.side": "left", "arm.shoulder": [0.1, 0.05]}),
    ],
)
def test_the_simulator_matches_an_independent_integrator(drive, changes):
    plan = design(QUIET, changes, {"measurement.rate": 200}, drive=drive, duration=0.5)
    trial = armid.simulate(plan).trials[1]
    pose, load = reference_trial(plan, trial.time)
    ours = list(trial.signals.values())
    assert np.abs(ours[0] - pose).max() < 1e-7
    assert np.abs(ours[1] - load).max() < 1e-4


def test_noise_free_case_from_another_simulator_is_reproduced(reference):
    theirs = armid.read(reference / "cases" / "noise-free.csv")
    ours = armid.simulate(design(QUIET, {"measurement.rate": 500}, repeats=1))
    for a, b in zip(ours.trials, theirs.trials, strict=True):
        assert np.abs(a.signals["position"] - b.signals["position"]).max() < 1e-6
        assert np.abs(a.signals["force"] - b.signals["force"]).max() < 1e-3


def test_the_seed_changes_the_noise_and_not_the_waveform():
    plan = design(kind="stochastic", duration=3, repeats=1)
    first, again, other = (armid.simulate(plan, seed).to_frame() for seed in (1, 1, 2))
    assert first.equals(again)
    assert first["command1"].equals(other["command1"])
    assert not first["x"].equals(other["x"])


@pytest.mark.parametrize("kind", ["stochastic", "multisine"])
def test_continuous_inputs_have_their_rms_and_band(kind):
    command = (
        armid.simulate(design(kind=kind, duration=10, repeats=1, amplitude=3, band=[1, 5])).trials[0].signals["command"]
    )
    power, frequency = np.abs(np.fft.rfft(command, axis=0)) ** 2, np.fft.rfftfreq(len(command), 1e-3)
    assert np.allclose(np.sqrt(np.mean(command**2, axis=0)), 3, rtol=1e-3)
    assert power[(frequency > 0.95) & (frequency < 5.05)].sum() > 0.99 * power.sum()


def test_motor_noise_is_stationary_with_its_correlation():
    noise = np.empty((4000, 30, 1))
    first_order_noise(np.random.default_rng(0), 0.9, noise)
    assert np.allclose(noise.std(axis=0), 1, atol=0.05)
    assert np.mean(noise[:, 10] * noise[:, 20]) == pytest.approx(0.9**10, abs=0.04)


def test_compiled_noise_is_numpys_own_stream():
    ours, theirs, noise = np.random.default_rng(3), np.random.default_rng(3), np.zeros(50_000)
    add_white_noise(ours, 1.0, noise)
    assert noise == pytest.approx(theirs.standard_normal(50_000), abs=1e-14)
    assert ours.random() == theirs.random()


def test_a_recording_that_is_altered_leaves_the_next_one_alone():
    same = armid.Design()
    first = armid.simulate(same)
    before = first.to_frame()
    for trial in first.trials:
        trial.labels["perturbation"] = "altered"
        for values in (trial.time, *trial.signals.values()):
            values[:] = 0
    assert armid.simulate(same).to_frame().equals(before)


def test_sensors_add_their_noise_and_quantise():
    exact = armid.simulate(design(QUIET)).to_frame()
    read = armid.simulate(design({"subject.motor_noise": 0, "measurement.position_resolution": 1e-5})).to_frame()
    assert (read["fx"] - exact["fx"]).std() == pytest.approx(0.1, rel=0.03)
    assert (read["x"] - exact["x"]).std() == pytest.approx(2e-5, rel=0.03)
    assert np.allclose(read["x"] * 1e5, (read["x"] * 1e5).round(), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"subject": {"stiffness": [[-900, 0], [0, -900]]}}, "trial 1, at .* diverges"),
        ({"subject": {"inertia": [0.1, 0.1, 0.2]}}, "not that of any arm"),
        ({"protocol": {"amplitud": 1}}, r"\[protocol\].*Did you mean 'amplitude'"),
        ({"protocol": {"drive": "position"}}, "is in m"),
        ({"protocol": {"repeats": 2.5}}, "whole number"),
        ({"protocol": {"repeats": 100_000}}, "above the limit"),
        ({"robot": {"inertia": [0.2, 0.1, 0.1], "lengths": [0.3, 0.3], "base": [2, 2]}}, "robot's reach"),
        ({"measurement": {"rate": float("nan")}}, "finite number"),
        ({"repeats": 3}, r"belongs under \[protocol\]"),
        ({"subject": {"repeats": 3}}, r"\[subject\].* belongs under \[protocol\]"),
    ],
)
def test_impossible_designs_are_refused(settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        armid.simulate(settings)


@pytest.mark.parametrize("friction", [0, 0.3])
def test_batched_trials_are_those_integrated_one_at_a_time(monkeypatch, friction):
    robot = {"robot.friction": friction, "subject.stiffness_variability": 0.2}
    uneven = design(robot, postures_deg=[(45, 60), (20, 100)], directions=5, repeats=1, steady_load=(3, -2))
    together = armid.simulate(uneven).to_frame().select_dtypes("number")
    monkeypatch.setattr("armid.simulation.batched.can_integrate", lambda *_: False)
    assert np.abs(together - armid.simulate(uneven).to_frame().select_dtypes("number")).max().max() < 1e-11

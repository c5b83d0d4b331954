from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import armid
from armid.analyses.playback import predict_angles
from tests.support import DESIGNS, GEOMETRY, QUIET, TRUTH, design

RIGID = {"a1+a4": 0.429, "a2": 0.143, "a3": 0.132}
SETUP = GEOMETRY | {"model": {"fixed": RIGID}}
TIME = np.arange(750) / 500
OMEGA, SIZE = 2 * np.pi * np.array([0.9, 1.6]), np.array([0.4, 0.5])


def path(phase, rate=1.0, change=0.0):
    """q, q̇ and q̈ of a smooth path that is already moving at both ends."""
    angle = np.outer(phase, OMEGA) + np.array([0.7, 2.0])
    first, second = SIZE * OMEGA * np.cos(angle), -SIZE * OMEGA**2 * np.sin(angle)
    return SIZE * np.sin(angle) + [0.8, 1.4], first * np.c_[rate], second * np.c_[rate] ** 2 + first * np.c_[change]


def movement(setup=SETUP):
    x, y = armid.mechanics.forward_kinematics(path(TIME)[0], armid.Arm(**GEOMETRY["arm"])).T
    return armid.read(pd.DataFrame({"time": TIME, "x": x, "y": y}), setup)


def both(table, part):
    return table[[f"{part}1", f"{part}2"]].to_numpy()


def test_the_net_torque_is_exact_and_its_parts_sum_to_it():
    weights = {"g1": 0.8, "g2": 0.3}
    table = armid.torques(movement(GEOMETRY | {"model": {"terms": ["inertia", "gravity"], "fixed": RIGID | weights}}))
    q, v, _ = state = path(table["time"])
    exact = armid.mechanics.inverse_dynamics(*state, RIGID | weights)
    assert (np.abs(both(table, "net") - exact).max(axis=0) < 0.01 * np.abs(exact).max(axis=0)).all()
    assert np.allclose(sum(both(table, part) for part in ("inertial", "interaction", "gravity")), both(table, "net"))
    assert np.allclose(
        sum(both(table, part) for part in ("coupling", "coriolis", "centripetal")), both(table, "interaction")
    )
    assert np.allclose(table["coriolis1"], -2 * 0.132 * np.sin(q[:, 1]) * v[:, 0] * v[:, 1], atol=0.01)
    assert np.allclose(table["coriolis2"], 0)


def test_twice_the_speed_takes_four_times_the_torque_and_any_warp_works():
    plain, fast = armid.torques(movement()), armid.torques(movement(), speed=2)
    assert np.allclose(both(fast, "net"), 4 * both(plain, "net"))
    assert np.allclose(fast["time"], plain["time"] / 2)
    warped = armid.torques(movement(), warp=np.log1p)
    rate = np.exp(warped["time"].to_numpy())
    exact = armid.mechanics.inverse_dynamics(*path(rate - 1, rate, rate), RIGID)
    assert np.abs(both(warped, "net") - exact).max() < 0.01 * np.abs(exact).max()


def test_the_muscle_torque_is_the_simulated_subjects(run):
    armid.simulate(design(QUIET, {"arm.side": "left"}, repeats=1)).save("s.csv")
    assert "[arm] body_mass" in run("torques", "s.csv", "-o", "t.csv")[2]
    Path("fit.json").write_text(run("fit", "s.csv", "--json")[1])
    assert run("torques", "s.csv", "--fit", "fit.json", "-o", "t.csv", "--plot", "t.png")[0] == 0
    rows = pd.read_csv("t.csv").query("trial == 2")
    elastic = {name: value for name, value in TRUTH.items() if name not in RIGID}
    speed = np.gradient(both(rows, "q"), 1e-3, axis=0)
    expected = -armid.mechanics.inverse_dynamics(both(rows, "q"), speed, [0, 0], elastic, rest=np.radians([45, 60]))
    assert np.abs(both(rows, "muscle") - expected).max() < 0.01 * np.abs(expected).max()


def test_inertia_from_body_size():
    by_body = armid.torques(movement({"arm": GEOMETRY["arm"] | {"body_mass": 70}}))
    fixed = {name: value for name, value in armid.body(mass=70, upper_arm=0.33, forearm=0.34).items() if name in RIGID}
    pd.testing.assert_frame_equal(by_body, armid.torques(movement(GEOMETRY | {"model": {"fixed": fixed}})))


@pytest.mark.parametrize("kind", ["pulse", "reach"])
def test_a_fit_plays_back_the_measured_motion(kind):
    recording = armid.simulate(design(QUIET, {"measurement.rate": 200}, kind=kind, drive="torque"))
    trial = recording.trials[1]
    assert (
        np.abs(predict_angles(armid.fit(recording), recording, trial, trial.time) - trial.signals["angle"]).max() < 2e-3
    )


def test_the_animation_moves_and_shows_the_robot_and_the_model(run):
    run("simulate", DESIGNS / "two-link-robot.toml", "-o", "s.csv")
    run("fit", "s.csv", "--save", "fit.json")
    assert run("animate", "s.csv", "--fit", "fit.json", "--trial", 5, "-o", "arm.gif")[0] == 0
    with Image.open("arm.gif") as gif:
        first = np.array(gif.convert("RGB"), dtype=int)
        gif.seek(gif.n_frames // 2)
        assert np.count_nonzero(np.array(gif.convert("RGB")) != first) > 1000
    for ink in ((0, 114, 178), (178, 178, 178), (230, 159, 0)):
        assert (np.abs(first - ink).max(axis=2) < 12).sum() > 100
    assert "no trial '99'" in run("animate", "s.csv", "--trial", 99, "-o", "none.gif")[2]

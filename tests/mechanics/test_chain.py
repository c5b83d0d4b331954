import runpy

import numpy as np
import pytest

from armid import mechanics
from armid.mechanics import Chain
from tests.support import ROOT


def random_chain(count):
    random = np.random.default_rng(count)
    values = dict(
        zip(("lengths", "masses", "centres", "inertias", "viscosity"), random.uniform(0.1, 1, (5, count)), strict=True)
    )
    return Chain(**values, gravity=9.81), random.uniform(-3, 3, (10, 3, count))


@pytest.mark.parametrize("count", range(1, 6))
def test_lagrange_and_newton_euler_agree_and_d_dot_less_2c_is_skew(count):
    chain, states = random_chain(count)
    for q, v, a in states:
        coriolis = chain.coriolis_matrix(q, v)
        lagrange = chain.inertia_matrix(q) @ a + coriolis @ v + chain.gravity_torque(q) + chain.viscosity * v
        assert np.abs(chain.inverse_dynamics(q, v, a) - lagrange).max() < 1e-10
        assert np.allclose(chain.forward_dynamics(q, v, lagrange), a)
        skew = (chain.inertia_matrix(q + 1e-6 * v) - chain.inertia_matrix(q - 1e-6 * v)) / 2e-6 - 2 * coriolis
        assert np.abs(skew + skew.T).max() < 1e-7


@pytest.mark.parametrize("count", range(1, 6))
def test_chains_match_pinocchio(count):
    pin = pytest.importorskip("pinocchio")
    (chain, states), model, parent = random_chain(count), pin.Model(), 0
    for offset, mass, centre, inertia in zip(
        (0, *chain.lengths), chain.masses, chain.centres, chain.inertias, strict=False
    ):
        parent = model.addJoint(
            parent, pin.JointModelRZ(), pin.SE3(np.eye(3), np.array([offset, 0.0, 0])), f"j{parent}"
        )
        model.appendBodyToJoint(
            parent, pin.Inertia(mass, np.array([centre, 0, 0]), inertia * np.eye(3)), pin.SE3.Identity()
        )
    model.gravity.linear = np.array([0, -9.81, 0])
    data = model.createData()
    for q, v, a in states:
        assert (
            np.abs(chain.inverse_dynamics(q, v, a) - chain.viscosity * v - pin.rnea(model, data, q, v, a)).max() < 1e-10
        )
        assert np.abs(chain.inertia_matrix(q) - pin.crba(model, data, q)).max() < 1e-10
        assert np.abs(chain.coriolis_matrix(q, v) - pin.computeCoriolisMatrix(model, data, q, v)).max() < 1e-10


def test_two_links_are_the_arm():
    chain, states = random_chain(2)
    segments = [
        mechanics.RigidBody(m, [r, 0, 0], i * np.eye(3))
        for m, r, i in zip(chain.masses, chain.centres, chain.inertias, strict=True)
    ]
    parameters = mechanics.arm_parameters(*segments, chain.lengths[0]) | {
        "b11": chain.viscosity[0],
        "b22": chain.viscosity[1],
    }
    del parameters["a1"], parameters["a4"]
    for state in states:
        assert np.abs(chain.inverse_dynamics(*state) - mechanics.inverse_dynamics(*state, parameters)).max() < 1e-10


def test_one_link_swings_with_a_pendulums_period():
    period = 2 * np.pi * np.sqrt(0.5 / 9.81)
    pendulum = Chain(lengths=[0.5], masses=[2], centres=[0.5], inertias=[0], gravity=9.81)
    angles, _ = pendulum.swing(1e-3 - np.pi / 2, 0, [0, period / 4, period / 2])
    assert np.allclose(angles[:, 0] + np.pi / 2, [1e-3, 0, -1e-3], atol=1e-8)


def test_the_examples_show_what_they_say(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elbow, pendulum, muscles = (
        runpy.run_path(ROOT / "examples" / f"{name}.py")
        for name in ("elbow_torque", "double_pendulum", "co_contraction")
    )
    assert elbow["shoulder"] < -5 < 5 < elbow["elbow"]
    assert pendulum["drift"] < 1e-6 < np.ptp(pendulum["angles"])
    assert (muscles["sizes"]["low"].to_numpy()[1:] > muscles["sizes"]["high"].to_numpy()[:-1]).all()

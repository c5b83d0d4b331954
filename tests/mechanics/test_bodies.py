import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import armid
from armid.mechanics import RigidBody, arm_parameters, power, wrench_in_frame
from tests.support import GEOMETRY, codes, design, fit_table, message

RANDOM = np.random.default_rng(0)
MASSES, POINTS, TWIST, SHIFT = (
    RANDOM.uniform(0.1, 1, 7),
    RANDOM.normal(size=(7, 3)),
    RANDOM.normal(size=6),
    RANDOM.normal(size=3),
)
TURN = Rotation.from_rotvec([0.3, -1.0, 0.7]).as_matrix()


def grid(size, step):
    return np.stack(np.meshgrid(*(np.arange(step / 2, side, step) - side / 2 for side in size)), axis=-1).reshape(-1, 3)


def test_the_published_cuboid():
    size = (0.325, 0.1, 0.075)
    body, solid = RigidBody.particles(1050 * 0.025**3, grid(size, 0.025)), RigidBody.cuboid(size, 1050)
    assert body.mass == pytest.approx(2.559, abs=5e-4) == solid.mass
    assert np.allclose(1e4 * np.diag(body.inertia), [30.66, 234.6, 243.9], rtol=2e-4)
    assert 1e4 * body.inertia_about([0.1625, 0, 0])[2, 2] == pytest.approx(919.8, abs=0.05)
    assert np.allclose(solid.inertia, body.inertia + body.mass * 0.025**2 / 6 * np.eye(3))


def test_a_tapered_cylinder_matches_its_particles():
    points = grid((0.3, 0.12, 0.12), 0.002)
    points[:, 0] += 0.15
    inside = points[np.hypot(points[:, 1], points[:, 2]) < 0.06 - 0.1 * points[:, 0]]
    sampled, exact = RigidBody.particles(1000 * 0.002**3, inside), RigidBody.tapered_cylinder(0.3, (0.06, 0.03), 1000)
    assert np.allclose(sampled.spatial_inertia, exact.spatial_inertia, rtol=3e-3, atol=1e-9)


def test_moving_and_joining_bodies_is_moving_and_joining_their_particles():
    body = (RigidBody.particles(MASSES[:3], POINTS[:3]) + RigidBody.particles(MASSES[3:], POINTS[3:])).moved(
        TURN, SHIFT
    )
    points = POINTS @ TURN.T + SHIFT
    speeds = TWIST[:3] + np.cross(TWIST[3:], points)
    assert np.allclose(body.momentum(TWIST), [*(MASSES @ speeds), *(MASSES @ np.cross(points, speeds))])
    assert body.kinetic_energy(TWIST) == pytest.approx(MASSES @ np.square(speeds).sum(axis=1) / 2)
    back = np.block([[TURN.T, -TURN.T @ np.cross(np.eye(3), SHIFT)], [np.zeros((3, 3)), TURN.T]])
    assert np.allclose(body.spatial_inertia, back.T @ RigidBody.particles(MASSES, POINTS).spatial_inertia @ back)


def test_the_power_of_wrenches_is_that_of_their_forces():
    forces = POINTS[::-1]
    wrenches = [
        wrench_in_frame([*(force @ TURN), 0, 0, 0], TURN, point) for force, point in zip(forces, POINTS, strict=True)
    ]
    assert power(wrenches, TWIST) == pytest.approx(np.sum(forces * (TWIST[:3] + np.cross(TWIST[3:], POINTS))))


def test_shadmehr_and_mussa_ivaldis_arm():
    found = arm_parameters(
        RigidBody(1.93, [0.165, 0, 0], 0.0141 * np.eye(3)), RigidBody(1.52, [0.19, 0, 0], 0.0188 * np.eye(3)), 0.33
    )
    assert np.allclose([found[name] for name in ("a1+a4", "a2", "a3")], [0.2322, 0.0737, 0.0953], atol=5e-5)


def test_body_by_winters_table_with_a_load(run):
    found = json.loads(
        run("body", "--mass", 70, "--upper-arm", 0.3, "--forearm", 0.34, "--hand", 0.08, "--load", 1, "--json")[1]
    )
    centres, masses = np.array([0.43 * 0.26, 0.26 + 0.506 * 0.08, 0.34]), np.array([1.12, 0.42, 1])
    a1 = 1.96 * 0.09 * (0.436**2 + 0.322**2)
    a2 = masses @ (centres**2 + np.square([0.303 * 0.26, 0.297 * 0.08, 0]))
    estimates = [found["parameters"][name]["estimate"] for name in ("a1+a4", "a2", "a3")]
    assert np.allclose(estimates, [a1 + masses.sum() * 0.09, a2, 0.3 * masses @ centres])


def test_tables_and_tape_roughly_agree_and_a_splint_adds():
    size = {"upper_arm": 0.3, "forearm": 0.34}
    winter = armid.body(mass=70, **size)
    for other in (
        armid.body(mass=70, table="de-leva-male", **size),
        armid.body(girths=[0.31, 0.27, 0.17, 0.26], **size),
    ):
        assert np.allclose(list(other.values()), list(winter.values()), rtol=0.15)
    start = 0.34 * 0.76 / 2
    assert armid.body(mass=70, splint=0.3, **size)["a2"] - winter["a2"] == pytest.approx(
        0.1 * (0.34**3 - start**3) / (0.34 - start)
    )


@pytest.mark.parametrize(
    "wrong",
    [
        ["--mass", 70000],
        ["--mass", -70],
        ["--mass", "nan"],
        ["--mass", 70, "--forearm", 34],
        ["--mass", 70, "--load", -1],
        [],
    ],
)
def test_impossible_sizes_exit_2(run, wrong):
    assert run("body", "--upper-arm", 0.3, "--forearm", 0.34, *wrong)[:2] == (2, "")


def test_a_fit_shows_and_can_use_the_prediction():
    predicted = armid.body(mass=80, upper_arm=0.33, forearm=0.34)
    plan = design({"subject.inertia": list(predicted.values())[:3], "measurement.rate": 200}, postures_deg=[[45, 90]])
    table = armid.simulate(plan).to_frame()
    fit = fit_table(table, {"arm": GEOMETRY["arm"] | {"body_mass": 80}}, fixed={"a3": "body"})
    assert (fit.params["a3"], fit.bse["a3"], codes(fit)) == (predicted["a3"], 0, set())
    assert "predicted" in fit.summary()
    assert fit.to_dict()["predicted"]["a2"] == predicted["a2"]
    assert "a1+a4 is" in message(fit_table(table, {"arm": GEOMETRY["arm"] | {"body_mass": 25}}), "body_mismatch")
    with pytest.raises(armid.ArmidError, match="body_mass"):
        fit_table(table, fixed={"a3": "body"})

"""The exported limb, loaded in the programs that it is meant for."""

from dataclasses import replace

import mujoco
import numpy as np
import pytest
from scipy.io import loadmat

import armid
from armid import mechanics
from armid.analyses.fitted import as_fit
from armid.errors import ArmidWarning
from tests.support import design

pytestmark = pytest.mark.filterwarnings("ignore::armid.errors.ArmidWarning")
PLAIN = {"rig": [], "muscle": "rigid"}
TERMS = ["inertia", "stiffness", "damping"]
ONE_JOINT = {
    "subject": {"inertia": 0.07, "stiffness": 9, "damping": 0.4},
    "protocol": {"drive": "torque", "amplitude": 1},
}


@pytest.fixture(scope="module")
def fit(pulses):
    return armid.fit(pulses, symmetric=True, **PLAIN)


@pytest.fixture(scope="module")
def fits(fit, pulses):
    left = armid.simulate({"arm": {"side": "left", "shoulder": [0.2, -0.1]}, "measurement": {"rate": 250}})
    return {
        "plain": fit,
        "left": armid.fit(left, symmetric=True, **PLAIN),
        "gravity": armid.fit(pulses, symmetric=True, terms=[*TERMS, "gravity"], fixed={"g1": 0.1, "g2": 0.05}, **PLAIN),
        "offaxis": armid.fit(pulses, symmetric=True, terms=[*TERMS, "offaxis"], fixed={"a3_offaxis": 0.02}, **PLAIN),
        "rotor": armid.fit(pulses, symmetric=True, terms=[*TERMS, "rotor"], fixed={"rotor": 0.01}, **PLAIN),
    }


def loaded(fit, path):
    fit.export(path)
    model = mujoco.MjModel.from_xml_path(str(path))
    return model, mujoco.MjData(model)


@pytest.mark.parametrize("kind", ["plain", "left", "gravity", "offaxis", "rotor"])
def test_mujoco_gives_the_fits_accelerations_and_hand(fits, kind, tmp_path):
    fit = fits[kind]
    model, data = loaded(fit, tmp_path / "arm.xml")
    rest = model.key("rest").qpos
    assert np.degrees(rest) == pytest.approx([45, 60], abs=0.5)
    for q, velocity, torque in np.random.default_rng(0).normal(size=(20, 3, 2)):
        data.qpos, data.qvel, data.ctrl = rest + 0.3 * q, velocity, torque
        mujoco.mj_forward(model, data)
        assert data.qacc == pytest.approx(
            mechanics.forward_dynamics(data.qpos, velocity, torque, fit.params, rest=rest), rel=1e-8
        )
        assert data.site("hand").xpos[:2] == pytest.approx(mechanics.forward_kinematics(data.qpos, fit.cells[0].arm))
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    assert data.qacc == pytest.approx([0, 0], abs=1e-9)
    assert 0.5 < model.body("forearm").mass[0] < 4


@pytest.mark.parametrize("kind", ["plain", "left", "gravity", "offaxis"])
def test_pinocchio_gives_the_fits_mass_matrix(fits, kind, tmp_path):
    pinocchio = pytest.importorskip("pinocchio")
    fit = fits[kind]
    with pytest.warns(ArmidWarning, match="URDF has no springs"):
        fit.export(tmp_path / "arm.urdf")
    model = pinocchio.buildModelFromUrdf(str(tmp_path / "arm.urdf"))
    data = model.createData()
    for q in np.random.default_rng(0).uniform(0, 3, (10, 2)):
        upper = np.triu(pinocchio.crba(model, data, q))
        assert upper == pytest.approx(np.triu(mechanics.inertia_matrix(q, fit.params)))
        pinocchio.framesForwardKinematics(model, data, q)
        hand = data.oMf[model.getFrameId("hand")].translation[[0, 2 if kind == "gravity" else 1]]
        assert hand == pytest.approx(mechanics.forward_kinematics(q, fit.cells[0].arm))
    assert "cannot be identified" in (tmp_path / "arm.urdf").read_text()


def test_one_joint_under_gravity(tmp_path):
    fit = armid.fit(armid.simulate(ONE_JOINT), terms=[*TERMS, "gravity"], fixed={"g1": 0.2}, **PLAIN)
    model, data = loaded(fit, tmp_path / "joint.xml")
    data.qpos, data.qvel = 0.4, 1.5
    mujoco.mj_forward(model, data)
    i, k, b = fit.params[["i11", "k11", "b11"]]
    assert data.qacc[0] == pytest.approx(-(k * (0.4 - fit.cells[0].angle[0]) + b * 1.5 + 0.2 * 9.81 * np.cos(0.4)) / i)


def test_the_state_space_model_has_the_static_compliance_and_the_impedance(fits):
    control = pytest.importorskip("control")
    fit = fits["plain"]
    system = fit.state_space()
    system = control.ss(system.A, system.B, system.C, system.D)
    stiffness, damping = (fit.params.filter(regex=f"^{letter}").to_numpy().reshape(2, 2) for letter in "kb")
    inertia = mechanics.inertia_matrix(fit.cells[0].angle, fit.params)
    assert system.dcgain() == pytest.approx(np.linalg.inv(stiffness))
    assert system(9j) == pytest.approx(np.linalg.inv(stiffness + 9j * damping - 81 * inertia))

    fit = fits["gravity"]
    system, rest = fit.state_space(), np.array(fit.cells[0].angle)
    shift = -system.C @ np.linalg.solve(system.A, system.B) @ [1e-4, 0]
    holding = [mechanics.inverse_dynamics(q, (0, 0), (0, 0), fit.params, rest=rest) for q in (rest, rest + shift)]
    assert holding[1] - holding[0] == pytest.approx([1e-4, 0], abs=1e-9)


def test_the_mat_file_and_its_rerun(pulses, run, tmp_path):
    fit = armid.fit(pulses, **PLAIN)
    fit.save("fit.json")
    assert run("export", "fit.json", "-o", "arm.mat")[0] == run("export", "fit.json", "-o", "arm.mat")[0] == 0
    saved = loadmat("arm.mat", simplify_cells=True)
    assert saved["K"][0, 1] == fit.params["k12"] != saved["K"][1, 0]
    assert saved["B"][1, 0] == fit.params["b21"]
    assert saved["hand"]["K"][0, 0] == pytest.approx(fit.hand().estimate["kxx"])
    assert dict(zip(saved["names"], saved["estimate"], strict=True)) == dict(fit.params)
    code, _, errors = run("export", "fit.json", "-o", "arm.xml")
    assert code == 0 and "antisymmetric part of K" in errors
    assert "antisymmetric part of K" in " ".join((tmp_path / "arm.xml").read_text().split())


def test_cells_are_chosen_by_name(tmp_path):
    recording = armid.simulate(design({"measurement.rate": 250}, postures_deg=[[45, 60], [20, 110]]))
    fit = armid.fit(recording, **PLAIN)
    with pytest.raises(armid.ArmidError, match="q45_60, q20_110"):
        fit.export(tmp_path / "arm.mat")
    with pytest.raises(armid.ArmidError, match="Did you mean 'q20_110'"):
        fit.state_space("q20_11")
    fit.export(tmp_path / "arm.mat", "q20_110")
    assert loadmat(tmp_path / "arm.mat")["K"][0, 0] == fit.params["k11[q20_110]"]


def test_what_cannot_be_exported_is_refused(fit, pulses, tmp_path):
    unstable = as_fit(replace(fit, values=np.where(fit.params.index == "k11", -3.0, fit.values)))
    with pytest.raises(armid.ArmidError, match=r"not physical.*stiffness is unstable"):
        unstable.export(tmp_path / "arm.xml")
    at_hand = armid.fit(pulses, space="hand", **PLAIN)
    for name in ("arm.xml", "arm.urdf"):
        with pytest.raises(armid.ArmidError, match=r"Export it as .mat"):
            at_hand.export(tmp_path / name)
    with pytest.raises(armid.ArmidError, match=r"must end in .xml"):
        fit.export(tmp_path / "arm.json")
    assert not list(tmp_path.iterdir())
    assert at_hand.state_space().A.shape == (4, 4)


@pytest.mark.parametrize("output", ["--save=arm.urdf", "--save=arm.MAT", "--save=arm.xml", "--report=fit.pdf"])
def test_no_output_takes_the_name_of_another_format(pulses, run, tmp_path, output):
    pulses.save("pulses.csv")
    code, _, errors = run("fit", "pulses.csv", output)
    assert code == 2 and "armid export" in errors
    assert {path.name for path in tmp_path.iterdir()} == {"pulses.csv", "pulses.setup.toml"}

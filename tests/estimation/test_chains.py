"""Three to seven joints, on arms that MuJoCo simulates."""

import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import codes, message

pytest.importorskip("pinocchio")
mujoco_arm = pytest.importorskip("independent.mujoco_arm")

BODY = {"mass": 75, "upper_arm": 0.31, "forearm": 0.34}
STIFFNESS, DAMPING = mujoco_arm.impedance(4)
POSTURE = mujoco_arm.POSTURES[4]


@pytest.fixture(scope="module")
def urdf(tmp_path_factory):
    path = tmp_path_factory.mktemp("chain") / "arm.urdf"
    path.write_text(armid.arm_urdf(**BODY))
    return path


@pytest.fixture(scope="module")
def model(urdf):
    return mujoco_arm.load(urdf.read_text())


@pytest.fixture(scope="module")
def pulses(model):
    return mujoco_arm.record(model, 0)


@pytest.fixture(scope="module")
def wrenches(model):
    return mujoco_arm.record(model, 0, steady_wrench=np.array([0, -20, 15, 0, 0, 0]))


@pytest.fixture(scope="module")
def fit(pulses, urdf):
    return armid.fit(armid.read(pulses, {"arm": {"chain": str(urdf)}}))


def error(fit, term, truth, cell=0):
    return np.abs(fit.matrices(fit.cells[cell])[term] - truth).max() / truth.max()


def test_a_chain_takes_gravity_off_and_gives_the_hands_ellipsoid(fit, model, tmp_path):
    inertia, _, jacobian = mujoco_arm.at_rest(model, POSTURE)
    assert (
        max(error(fit, "inertia", inertia), error(fit, "stiffness", STIFFNESS), error(fit, "damping", DAMPING)) < 0.03
    )
    assert not codes(fit) and len(fit.params) == 48 and fit.params["i12"] == fit.params["i21"]
    fit.save(tmp_path / "fit.json")
    hand = armid.Fit.load(tmp_path / "fit.json").hand()["estimate"]
    expected = np.linalg.inv(jacobian[:3] @ np.linalg.inv(STIFFNESS) @ jacobian[:3].T)
    assert np.allclose(hand.filter(regex="^k[xyz]{2}").to_numpy().reshape(3, 3), expected, atol=0.04 * expected.max())


def test_without_a_chain_k_holds_the_weight_and_the_keyword_reads_again(pulses, model, fit):
    in_degrees = pulses.assign(**np.degrees(pulses.filter(regex=r"^q\d")))
    recording = armid.read(in_degrees, {"units": {"angle": "deg"}})
    assert "joints = 4" in message(armid.fit(recording, rig=[], muscle="rigid"), "ignored_axis")
    plain = armid.fit(recording, joints=4)
    steps = 1e-4 * np.eye(4)
    weight = [
        mujoco_arm.at_rest(model, POSTURE + step)[1] - mujoco_arm.at_rest(model, POSTURE - step)[1] for step in steps
    ]
    with_weight = STIFFNESS + np.transpose(weight) / 2e-4
    assert error(plain, "stiffness", with_weight) < 0.03 < 0.2 < error(plain, "stiffness", STIFFNESS)
    assert "gravity adds" in plain.summary() and plain.hand().empty
    assert np.allclose(-fit.state_space().A[4:, :4], -plain.state_space().A[4:, :4], atol=5)


def test_the_total_interval_counts_masses_that_are_a_tenth_off(pulses, urdf, tmp_path):
    (tmp_path / "light.urdf").write_text(armid.arm_urdf(**BODY | {"mass": 75 / 1.1}))
    recording = armid.read(pulses, {"arm": {"chain": str(tmp_path / "light.urdf")}})
    for masses, holds in ((0.1, True), (0, False)):
        row = armid.fit(recording, uncertainty={"masses": masses}).table().loc["k22"]
        assert (row["total_low"] < STIFFNESS[1, 1] < row["total_high"]) == holds


def test_a_wrench_with_a_steady_part_becomes_torques(wrenches, urdf, tmp_path):
    setup = {"arm": {"chain": str(urdf), "contact": "hand"}}
    loads = mujoco_arm.WRENCH
    recording = armid.read(wrenches.assign(**-wrenches[loads]), setup | {"sensor": {"force_on": "handle"}})
    fit = armid.fit(recording)
    assert error(fit, "stiffness", STIFFNESS) < 0.03 and not codes(fit)
    recording.save(tmp_path / "converted.csv")
    assert fit.predict(armid.read(tmp_path / "converted.csv")).vaf > 0.98
    with pytest.raises(armid.ArmidError, match=r"fx, fy, fz at the hand cannot determine 4 joints.*mx, my, mz"):
        armid.fit(armid.read(wrenches.drop(columns=loads[3:]), setup))
    with pytest.raises(armid.ArmidError, match="chain and contact"):
        armid.fit(armid.read(wrenches, {"model": {"joints": 4}}))


def test_postures_share_the_base_parameters(pulses, model, urdf):
    postures = [POSTURE, [0.3, 0.9, 0.0, 1.7], [1.0, 0.2, 0.5, 0.8], [0.5, 0.5, -0.3, 1.0]]
    tables = [pulses] + [mujoco_arm.record(model, n, 16, posture) for n, posture in enumerate(postures[1:], 1)]
    table = pd.concat(rows.assign(posture=f"p{n}", trial=rows["trial"] + 100 * n) for n, rows in enumerate(tables))
    fit = armid.fit(armid.read(table, {"arm": {"chain": str(urdf)}}), physical=True)
    for cell, posture in enumerate(postures):
        assert error(fit, "inertia", mujoco_arm.at_rest(model, posture)[0], cell) < 0.02
    inertias = fit.cov_params().filter(regex="^i", axis=0).filter(regex="^i")
    assert np.linalg.matrix_rank(inertias, rtol=1e-10) < 30 and not codes(fit)  # of 40 without the chain


def test_seven_joints_pushed_one_at_a_time_lose_no_sample():
    table = mujoco_arm.record(mujoco_arm.load(armid.arm_urdf(joints=7, **BODY)), 0, 28)
    recording = armid.read(table, {"model": {"joints": 7}})
    assert not recording.warnings and len(recording.to_frame()) == len(table)
    assert error(armid.fit(recording, muscle="rigid"), "damping", mujoco_arm.impedance(7)[1]) < 0.08


def test_the_plain_arm_has_the_inertia_that_body_size_predicts():
    predicted = armid.body(**BODY)
    for side in ("right", "left"):
        model = mujoco_arm.load(armid.arm_urdf(joints=3, side=side, **BODY))
        model.dof_armature[:] = 0
        inertia, _, jacobian = mujoco_arm.at_rest(model, [0.8, 1.1, 0])
        assert np.allclose(inertia[:2, :2], armid.mechanics.inertia_matrix([0.8, 1.1], predicted), rtol=1e-6)
        assert np.allclose(
            jacobian[:2, :2], armid.mechanics.jacobian([0.8, 1.1], armid.Arm(side=side, upper_arm=0.31, forearm=0.34))
        )


def test_a_study_and_its_reports(pulses, urdf, run, tmp_path):
    (tmp_path / "setup.toml").write_text(f"[arm]\nchain = '{urdf.as_posix()}'\n[model]\nmuscle = 'elastic'\n")
    for subject in range(3):
        pulses.assign(q1=pulses["q1"] + 0.01 * subject).to_csv(f"s{subject}.csv", index=False)
    study = armid.study(pd.DataFrame({"file": [f"s{n}.csv" for n in range(3)], "subject": list("abc")}), jobs=1)
    assert {"k44", "stiffness_size"} <= set(study.means["parameter"]) and "lag44" in study.fits["a"].muscle.index
    assert "4 joints" in armid.reporting.study_report(study)


@pytest.mark.parametrize(
    ("change", "setup", "words"),
    [
        (lambda text: text[:200], {}, "not a valid URDF"),
        (lambda text: text.replace('type="revolute"', 'type="prismatic"', 1), {}, "shoulder_flexion is no hinge"),
        (lambda text: text.replace('type="revolute"', 'type="fixed"', 2), {}, "2 moving joints"),
        (str, {"model": {"joints": 5}}, "joints is 5"),
        (str, {"arm": {"contact": "hnd"}}, "Did you mean 'hand'"),
        (str, {"recording": {"angles": "absolute"}}, "more than two joints"),
        (lambda text: armid.arm_urdf(joints=5, **BODY), {}, "no 'q5'"),
    ],
)
def test_a_wrong_chain_is_refused(pulses, urdf, tmp_path, change, setup, words):
    (tmp_path / "arm.urdf").write_text(change(urdf.read_text()))
    with pytest.raises(armid.ArmidError, match=words):
        armid.read(pulses, setup | {"arm": {"chain": str(tmp_path / "arm.urdf")} | setup.get("arm", {})})


def test_a_late_sensor_does_not_make_gravity_late(wrenches, urdf):
    late = wrenches.assign(**wrenches[mujoco_arm.WRENCH].shift(2).bfill())
    fit = armid.fit(armid.read(late, {"arm": {"chain": str(urdf), "contact": "hand"}}))
    assert fit.rig.loc["delay", "estimate"] == pytest.approx(0.008, abs=3e-4) and error(fit, "damping", DAMPING) < 0.025


def test_a_chain_that_is_not_this_limb_is_named(pulses, urdf, tmp_path):
    (tmp_path / "small.urdf").write_text(armid.arm_urdf(**BODY | {"mass": 50}))
    interior_angle = pulses.assign(q4=np.pi - pulses["q4"], tau4=-pulses["tau4"])
    for table, chain in ((pulses, tmp_path / "small.urdf"), (interior_angle, urdf)):
        assert "chain_mismatch" in codes(armid.fit(armid.read(table, {"arm": {"chain": str(chain)}}), muscle="rigid"))


@pytest.mark.parametrize("error_of", ["zero of q1", "zero of q4", "forearm"])
def test_the_total_interval_counts_what_a_wrong_zero_or_length_would_change(wrenches, urdf, tmp_path, error_of):
    """The budget's derivative is held against a second fit, of the recording as it is read with 2° or 1 cm of error."""
    quick = {"rig": [], "muscle": "rigid", "uncertainty": {"delay": 0, "muscle_lag": 0}}

    def fit_with(**arm):
        return armid.fit(armid.read(wrenches, {"arm": {"chain": str(urdf), "contact": "hand"} | arm}), **quick)

    if error_of == "forearm":
        (tmp_path / "longer.urdf").write_text(urdf.read_text().replace('"0 0 -0.0816"', '"0 0 -0.0916"'))
        source, which = "lengths", -1
        wrong = fit_with(chain=str(tmp_path / "longer.urdf"))
    else:
        source, which = "angles_deg", int(error_of[-1]) - 1
        wrong = fit_with(angle_offset_deg=[2.0 * (joint == which) for joint in range(4)])
    fit = fit_with()
    shifts = (wrong.params - fit.params).filter(regex="^k")
    per_deviation = fit.systematic.response * np.sqrt(np.diag(fit.systematic.covariance))
    responses = pd.DataFrame(per_deviation, fit.params.index, fit.systematic.sources)
    foreseen = responses[source].iloc[:, which][shifts.index]
    assert np.abs(shifts).max() > 0.1
    # These errors make the inertia asymmetric, and how much of that reaches K depends a little on the estimator.
    assert np.abs(foreseen - shifts).max() < 0.2 * np.abs(shifts).max()

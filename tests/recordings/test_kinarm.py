import json
from pathlib import Path

import numpy as np
import pytest

import armid
from armid import mechanics
from armid.signals.smoothing import derivatives
from tests.recordings import builders
from tests.support import GEOMETRY, QUIET, TRUTH, codes, design, worst_error


def linkage_torque(q, v, a, upper):
    """The linkage's inertia from its parts' kinetic energy, on a right arm; a left one is its mirror image."""
    (m1, i1, x1, y1), (m2, i2, x2, y2), (m3, i3, x3, y3), (m4, i4, x4, y4) = builders.LINKS.values()

    def energy(angle, first, second):
        turn = np.exp(1j * angle)
        crank = turn * np.exp(-1j * builders.BEND)
        speeds = (
            complex(x1, y1) * first,
            upper * first + complex(x2, y2) * turn * second,
            complex(x3, y3) * second,
            builders.CRANK * crank * second + complex(x4, y4) * first,
        )
        spin = (i1 + i4 + builders.MOTOR) * first**2 + (i2 + i3 + builders.MOTOR) * second**2
        return spin + sum(m * abs(speed) ** 2 for m, speed in zip((m1, m2, m3, m4), speeds, strict=True))

    straight, square = (
        (energy(angle, 1, 1) - energy(angle, 1, 0) - energy(angle, 0, 1)) / 2 for angle in (0, np.pi / 2)
    )
    inertia = {"a1+a4": energy(0, 1, 0), "a2": energy(0, 0, 1), "a3": straight, "a3_offaxis": -square}
    return mechanics.inverse_dynamics(q, v, a, inertia)


def worn(side, rate=1000, parameters=TRUTH):
    """The trials of an exoskeleton whose motors give the arm its simulated torque and move the linkage too."""
    recording = armid.simulate(
        design(QUIET, {"arm.side": side, "measurement.rate": rate}, drive="torque", repeats=2, duration=0.5)
    )
    trials = []
    for trial in recording.trials:
        q, torque = trial.signals["angle"], trial.signals["torque"]
        v = np.gradient(q, 1 / rate, axis=0)
        a = mechanics.forward_dynamics(q, v, torque, TRUTH, rest=q[0])
        trials.append(trial.having(torque=(torque if parameters else 0) + linkage_torque(q, v, a, 0.33)))
    return builders.exoskeleton_trials(armid.Recording(trials, recording.setup), side)


def exam(folder, trials, side="right", version="KINARM_HUTS", pack=builders.exam_v1, rate=1000.0, **geometry):
    path = folder / "exam.bin"
    path.write_bytes(builders.zipped(pack(builders.exam_groups(side, version, **geometry), trials, rate)))
    return path


@pytest.mark.parametrize(
    ("side", "pack", "rate"),
    [("right", builders.exam_v1, 1000), ("left", builders.exam_v2, 1000), ("left", builders.exam_v1, 200)],
)
def test_an_arm_in_an_exoskeleton_is_recovered_with_the_robot_subtracted(tmp_path, side, pack, rate):
    path = exam(tmp_path, worn(side, rate), side, pack=pack, rate=rate)
    with pytest.raises(armid.ArmidError, match=r"\[robot\] subtract"):
        armid.fit(armid.read(path))
    fit = armid.fit(armid.read(path, {"robot": {"subtract": "file"}}), align="GO", window=[-0.1, 0.3])
    assert worst_error(fit) < 0.01
    assert (codes(fit), fit.cells[0].arm.side) == ({"robot_subtracted"}, side)
    assert armid.fit(armid.read(path, {"robot": {"subtract": "none"}})).params["a1+a4"] > 1.4 * TRUTH["a1+a4"]


def test_a_fit_of_the_empty_robot_is_subtracted_once(run):
    Path("none.toml").write_text('[robot]\nsubtract = "none"\n[model]\nterms = ["inertia", "offaxis"]')
    Path("robot.json").write_text(
        run("fit", exam(Path(), worn("left", parameters=None), "left"), "--setup", "none.toml", "--json")[1]
    )
    Path("rig.toml").write_text('[robot]\nsubtract = "robot.json"')
    path = exam(Path(), worn("left"), "left")
    assert (
        run("convert", path, "-o", "motors.csv")[0]
        == run("convert", path, "--setup", "rig.toml", "-o", "arm.csv")[0]
        == 0
    )
    assert run("fit", "motors.csv")[0] == 2
    for source in (path, "motors.csv", "arm.csv"):
        assert worst_error(armid.fit(armid.read(source, "rig.toml"), align="GO")) < 0.01


def test_an_end_point_robot_with_and_without_its_sensor(tmp_path):
    recording = armid.simulate(design(QUIET, {"arm.side": "left"}, repeats=2, duration=0.5))
    links, bare, sensed = armid.Arm(upper_arm=0.4, forearm=0.45, shoulder=(0.1, 1.1)), [], []
    for number, trial in enumerate(recording.trials):
        hand, force = trial.signals["position"], trial.signals["force"]
        p = mechanics.inverse_kinematics(hand, links)
        torque = np.einsum("nij,ni->nj", mechanics.jacobian(p, links), force) + linkage_torque(
            p, *derivatives(p, 1e-3), 0.4
        )
        groups, channels = builders.trial_groups(number, number % 8), builders.robot_channels("right", p, torque, hand)
        bare.append((groups, channels))
        sensed.append((groups, channels | {"Right_FS_ForceX": 0.6 - force[:, 0], "Right_FS_ForceY": -force[:, 1]}))
    arm = {"arm": GEOMETRY["arm"] | {"side": "left"}}
    for trials, setup in ((bare, {"robot": {"subtract": "file"}}), (sensed, {"sensor": {"bias": [0.6, 0]}})):
        back = armid.read(
            exam(tmp_path, trials, version="KINARM_EP", lengths=links.lengths, shoulder=links.shoulder), arm | setup
        )
        assert "q1" not in back.to_frame()
        assert worst_error(armid.fit(back)) < 0.01


def test_loose_files_and_matlab_exports_match_the_exam_and_tell_no_names(run):
    common, trials = builders.exam_groups("left", "KINARM_HUTS"), worn("left", 200)[:3]
    members = builders.exam_v1(common, [*trials, (builders.trial_groups(9, 1), {})], 200.0)
    Path("exam.zip").write_bytes(builders.zipped(members))
    Path("raw").mkdir()
    for name, content in members.items():
        if name.startswith("raw") and "96" not in name:
            Path(name).write_bytes(content)
    structs = [common | groups | {"ANALOG": {"RATE": 200.0}} | channels for groups, channels in trials]
    Path("v5.mat").write_bytes(builders.mat5({"anything": {"c3d": structs}}))
    Path("v7.mat").write_bytes(builders.mat73({"c3d": structs}))
    whole = armid.read("exam.zip")
    assert [trial.name for trial in whole.trials] == ["1", "2", "3"]
    assert codes(whole) == {"skipped"}
    for source in ("raw", "v5.mat", "v7.mat", "exam.zip"):
        table = armid.read(source).to_frame().sort_values(["trial", "time"])
        assert np.allclose(table.select_dtypes("number"), whole.to_frame().select_dtypes("number"), atol=1e-5)
        shown = str(run("inspect", source)) + str(run("convert", source, "-o", "out.csv"))
        shown += Path("out.csv").read_text() + Path("out.setup.toml").read_text()
        assert "GO" in shown
        assert not any(secret in shown for secret in builders.PERSONAL.values())


def test_a_trial_longer_than_its_header_can_count(tmp_path):
    ramp = np.linspace(1, 2, 70_000)[:, None] * [1, 1]
    groups = builders.exam_groups("right", "KINARM_HUTS") | builders.trial_groups(1, 1)
    (tmp_path / "long.c3d").write_bytes(builders.c3d(groups, builders.robot_channels("right", ramp, ramp, ramp)))
    assert len(armid.read(tmp_path / "long.c3d").to_frame()) == 70_000


def test_the_real_end_point_exam(reference):
    recording = armid.read(reference / "recordings" / "kinarm" / "endpoint.kinarm")
    assert [(trial.name, len(trial.time)) for trial in recording.trials] == [("3", 4259), ("4", 4069), ("5", 3805)]
    row = recording.to_frame().iloc[1000]
    assert np.allclose(
        row[["time", "x", "y", "fx", "fy"]].tolist(), [1, 0.05144, 0.23964, 2.64458, -5.08685], atol=6e-6
    )
    assert np.allclose(recording.to_frame()[["fx", "fy"]].median(), [2, -5], atol=0.8)


def test_the_real_empty_exoskeleton(reference, run):
    path = reference / "recordings" / "kinarm" / "exoskeleton.zip"
    recording = armid.read(path)
    row = recording.to_frame().iloc[1581]
    assert (len(recording.trials), recording.setup.arm.side) == (6, "left")
    assert np.allclose(row[["q1", "q2", "tau1", "tau2"]].tolist(), [0.60932, 1.69628, 1.2, -0.6], atol=6e-6)
    assert np.allclose([recording.setup.robot.inertia[name] for name in ("a1+a4", "a2")], [0.2446, 0.0410], atol=6e-5)
    Path("s.toml").write_text(
        '[robot]\nsubtract = "none"\n[model]\nterms = ["inertia", "offaxis", "damping"]\n'
        '[fit]\nalign = "TARGET_ON"\nwindow = [-0.1, 0.25]'
    )
    parameters = json.loads(run("fit", path, "--setup", "s.toml", "--json")[1])["parameters"]
    assert parameters["a1+a4"]["estimate"] == pytest.approx(0.2446, rel=0.1)


def test_the_real_exoskeletons_free_flight(reference):
    """Its six loads share one direction, so the inertias depend on the window by about as much as is allowed here."""
    recording = armid.read(reference / "recordings" / "kinarm" / "exoskeleton.zip", {"robot": {"subtract": "none"}})
    flights, durations = [], []
    for trial in recording.trials:
        impact = trial.time[np.argmax(np.abs(np.diff(trial.signals["angle"], 2, axis=0)).max(axis=1) > 3e-4)]
        durations.append(impact - trial.events["TARGET_ON"])
        flights.append(trial.part((trial.time > trial.events["TARGET_ON"] - 0.1) & (trial.time < impact - 0.01)))
    assert np.allclose([min(durations), max(durations)], [0.26, 0.56], atol=0.005)
    fit = armid.fit(armid.Recording(tuple(flights), recording.setup), terms=["inertia", "offaxis"])
    assert np.allclose(fit.params[["a1+a4", "a2"]], [0.2444, 0.0469], rtol=0.12)

import functools
import json
from pathlib import Path

import numpy as np
import pytest

import armid
from armid import mechanics
from armid.recordings.corrections import robot_angles
from armid.recordings.formats.c3d import read_c3d
from armid.recordings.formats.kinarm_archive import read_exam
from armid.recordings.formats.limits import Archive
from armid.signals.smoothing import derivatives
from tests.recordings import builders
from tests.support import GEOMETRY, QUIET, TRUTH, codes, design, message, worst_error

COMMANDS = {"columns": {"tau1": "commanded_tau1", "tau2": "commanded_tau2"}}


def linkage_torque(q, v, a, upper, bend=builders.BEND):
    """The linkage's inertia from its parts' kinetic energy, on a right arm; a left one is its mirror image."""
    (m1, i1, x1, y1), (m2, i2, x2, y2), (m3, i3, x3, y3), (m4, i4, x4, y4) = builders.LINKS.values()

    def energy(angle, first, second):
        turn = np.exp(1j * angle)
        crank = turn * np.exp(-1j * bend)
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


@functools.cache
def simulate_exoskeleton(side, rate=1000, with_arm=True):
    """The trials of an exoskeleton whose motors give the arm its simulated torque and move the linkage too."""
    recording = armid.simulate(
        design(QUIET, {"arm.side": side, "measurement.rate": rate}, drive="torque", repeats=2, duration=0.5)
    )
    trials = []
    for trial in recording.trials:
        q, torque = trial.signals["angle"], trial.signals["torque"]
        v = np.gradient(q, 1 / rate, axis=0)
        a = mechanics.forward_dynamics(q, v, torque, TRUTH, rest=q[0])
        trials.append(trial.having(torque=(torque if with_arm else 0) + linkage_torque(q, v, a, 0.33)))
    return builders.exoskeleton_trials(armid.Recording(trials, recording.setup), side)


def write_exam(folder, trials, side="right", version="KINARM_HUTS", pack=builders.exam_v1, rate=1000.0, **geometry):
    path = folder / "exam.bin"
    path.write_bytes(builders.zipped(pack(builders.exam_groups(side, version, **geometry), trials, rate)))
    return path


@pytest.mark.parametrize(
    ("side", "pack", "rate"),
    [("right", builders.exam_v1, 1000), ("left", builders.exam_v2, 1000), ("left", builders.exam_v1, 200)],
)
def test_an_arm_in_an_exoskeleton_is_recovered_with_the_robot_subtracted(tmp_path, side, pack, rate):
    path = write_exam(tmp_path, simulate_exoskeleton(side, rate), side, pack=pack, rate=rate)
    with pytest.raises(armid.ArmidError, match=r"\[robot\] subtract"):
        armid.fit(armid.read(path))
    fit = armid.fit(armid.read(path, {"robot": {"subtract": "file"}}), align="GO", window=[-0.1, 0.3])
    assert worst_error(fit) < 0.01
    assert (codes(fit), fit.cells[0].arm.side) == ({"robot_subtracted"}, side)
    assert armid.fit(armid.read(path, {"robot": {"subtract": "none"}})).params["a1+a4"] > 1.4 * TRUTH["a1+a4"]


def test_a_fit_of_the_empty_robot_is_subtracted_once(run):
    Path("none.toml").write_text('[robot]\nsubtract = "none"\n[model]\nterms = ["inertia", "offaxis"]')
    Path("robot.json").write_text(
        run(
            "fit",
            write_exam(Path(), simulate_exoskeleton("left", with_arm=False), "left"),
            "--setup",
            "none.toml",
            "--json",
        )[1]
    )
    Path("rig.toml").write_text('[robot]\nsubtract = "robot.json"')
    path = write_exam(Path(), simulate_exoskeleton("left"), "left")
    assert (
        run("convert", path, "-o", "motors.csv")[0]
        == run("convert", path, "--setup", "rig.toml", "-o", "arm.csv")[0]
        == 0
    )
    assert run("fit", "motors.csv")[0] == 2
    for source in (path, "motors.csv", "arm.csv"):
        assert worst_error(armid.fit(armid.read(source, "rig.toml"), align="GO")) < 0.01


@pytest.mark.parametrize("side", ["right", "left"])
def test_an_end_point_robot_with_and_without_its_sensor(tmp_path, side):
    """Its elbow bends against an arm's of the same side, and passes through a right angle."""
    recording = armid.simulate(design(QUIET, {"arm.side": "left"}, repeats=2, duration=0.5))
    base = recording.trials[0].signals["position"][0] + [0, np.hypot(0.4, 0.45)]
    links, bare, sensed = armid.Arm(side=side, upper_arm=0.4, forearm=0.45, shoulder=base), [], []
    for number, trial in enumerate(recording.trials):
        hand, force = trial.signals["position"], trial.signals["force"]
        p = mechanics.inverse_kinematics(hand, links.changed({"side": "left" if side == "right" else "right"}))
        p = [np.pi, 0] - p
        assert np.allclose(mechanics.forward_kinematics(p, links), hand)
        torque = np.einsum("nij,ni->nj", mechanics.jacobian(p, links), force)
        torque += linkage_torque(p, *derivatives(p, 1e-3), 0.4, bend=0)
        groups, channels = builders.trial_groups(number, number % 8), builders.robot_channels(side, p, torque, hand)
        bare.append((groups, channels))
        reading = {f"{side.capitalize()}_FS_Force{axis}": -force[:, index] for index, axis in enumerate("XY")}
        sensed.append((groups, channels | {name: values + 0.6 for name, values in reading.items()}))
    arm = {"arm": GEOMETRY["arm"] | {"side": "left"}}
    for trials, setup in ((sensed, {"sensor": {"bias": [0.6, 0.6]}}), (bare, {"robot": {"subtract": "file"}})):
        path = write_exam(tmp_path, trials, side, "KINARM_EP_Rev2", lengths=links.lengths, shoulder=links.shoulder)
        back = armid.read(path, arm | setup)
        assert "q1" not in back.to_frame()
        assert back.setup.robot.elbow == ("clockwise" if side == "right" else "counter-clockwise")
        assert worst_error(armid.fit(back)) < 0.01
    elbow = armid.read(path, {"robot": {"subtract": "none"}}).to_frame()["q2"]
    assert -1.8 < elbow.min() < -np.pi / 2 < elbow.max() < -1.4


def ramp(start=0, stop=40, side="right", **arm):
    """The channels of an exoskeleton that moves steadily."""
    angle = 1 + 1e-3 * np.arange(start, stop)[:, None] * [1, 1]
    hand = mechanics.forward_kinematics(angle, armid.Arm(side=side, **GEOMETRY["arm"] | arm))
    return builders.robot_channels(side, angle, angle * [2, 0.5], hand)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_hand_off_the_forearms_axis(side):
    arm, q = armid.Arm(side=side, hand_offset=0.05, **GEOMETRY["arm"]), np.array([[0, np.pi / 2], [0.7, -0.1]])
    hand = mechanics.forward_kinematics(q, arm)
    assert np.allclose(hand[0], [arm.mirror * 0.28, 0.34])
    assert np.allclose(mechanics.inverse_kinematics(hand, arm), q)
    moved = [(mechanics.forward_kinematics(q + 1e-7 * step, arm) - hand) / 1e-7 for step in np.eye(2)]
    assert np.allclose(mechanics.jacobian(q, arm), np.stack(moved, axis=-1), atol=1e-6)
    with pytest.raises(armid.ArmidError, match="not simulated"):
        armid.Design(arm=arm)


def test_a_force_at_an_offset_hand_gives_the_arm_and_its_stiffness_there():
    joints = armid.simulate(design(QUIET, drive="torque", repeats=2, duration=0.5))
    arm, table = armid.Arm(hand_offset=0.05, **GEOMETRY["arm"]), joints.to_frame()
    q, torque = table[["q1", "q2"]].to_numpy(), table[["tau1", "tau2"]].to_numpy()
    table[["x", "y"]] = mechanics.forward_kinematics(q, arm)
    table[["fx", "fy"]] = np.linalg.solve(mechanics.jacobian(q, arm).swapaxes(1, 2), torque[..., None])[..., 0]
    fit = armid.fit(armid.read(table.drop(columns=["q1", "q2", "tau1", "tau2"]), armid.Setup(arm=arm)))
    assert worst_error(fit) < 0.01
    assert not codes(fit)
    back = np.linalg.inv(mechanics.jacobian(fit.cells[0].angle, arm))
    stiffness = back.T @ np.reshape([TRUTH[name] for name in ("k11", "k12", "k21", "k22")], (2, 2)) @ back
    assert fit.hand().loc["kxx", "estimate"] == pytest.approx(stiffness[0, 0], rel=0.01)


def test_a_geometry_that_misses_the_recorded_hand_is_named(tmp_path):
    trials = [(builders.trial_groups(1, 1), ramp(side="left", hand_offset=0.04))]
    assert not codes(armid.read(write_exam(tmp_path, trials, "left", fingertip=0.04)))
    assert "40 mm" in message(armid.read(write_exam(tmp_path, trials, "left")), "assumed")


@pytest.mark.parametrize(("gain", "read", "warning"), [(0.9, 0.9, ""), (0.0, 1, "zero"), (0.5, 0.5, "0.50 times")])
def test_recorded_torques_come_before_commanded(tmp_path, gain, read, warning):
    channels = ramp(side="left")
    channels |= {f"Left_RecTorque_M{n}": gain * channels[f"Left_M{n}TorCMD"] for n in (1, 2)}
    path = write_exam(tmp_path, [(builders.trial_groups(1, 1), channels)], "left")
    recording, commanded = armid.read(path), armid.read(path, COMMANDS)
    assert np.allclose(recording.trials[0].signals["torque"][0], [2 * read, 0.5 * read])
    assert (warning in message(recording, "assumed")) if warning else not codes(recording)
    assert np.allclose(commanded.trials[0].signals["torque"][0], [2, 0.5])
    assert not codes(commanded)


@pytest.mark.parametrize("pack", [builders.exam_v1, functools.partial(builders.exam_v2, layout=2)])
def test_a_lab_with_only_a_left_robot(tmp_path, pack):
    """C3D files have its hand first, under the right's label. The later container labels it truly."""
    left, path = ramp(side="left"), tmp_path / "exam.zip"
    channels = {name.replace("Left", "Right"): 0 * values for name, values in left.items()} | left
    if pack is builders.exam_v1:
        for axis in "XY":
            channels |= {f"Right_Hand{axis}": left[f"Left_Hand{axis}"], f"Left_Hand{axis}": np.zeros(40)}
    common = builders.exam_groups("left", "KINARM_HUTS") | {"RIGHT_KINARM": {"IS_PRESENT": 0}}
    common["EXPERIMENT"] = {"ACTIVE_ARM": "BOTH"}
    path.write_bytes(builders.zipped(pack(common, [(builders.trial_groups(1, 1), channels)])))
    recording = armid.read(path)
    assert np.allclose(recording.to_frame()[["x", "y"]].T, [left["Left_HandX"], left["Left_HandY"]])
    assert (recording.trials[0].arm.side, recording.trials[0].events["GO"], codes(recording)) == ("left", 0.15, set())
    with pytest.raises(armid.ArmidError, match="no channels of the right robot"):
        armid.read(path, {"robot": {"side": "right"}})


def test_an_exoskeleton_is_not_read_as_the_other_arm(tmp_path):
    path = write_exam(tmp_path, [(builders.trial_groups(1, 1), ramp())])
    with pytest.raises(armid.ArmidError, match="own side"):
        armid.read(path, {"robot": {"side": "right"}, "arm": {"side": "left"}})


def test_error_trials_are_named_and_can_be_left_out(tmp_path):
    trials = [(builders.trial_groups(n, 1, IS_ERROR=int(n == 2)), ramp(n)) for n in (1, 2, 3)]
    assert "trials 2 as errors" in message(armid.read(write_exam(tmp_path, trials)), "assumed")
    for recorded in (trials, trials[::2]):
        recording = armid.read(write_exam(tmp_path, recorded), {"trials": {"exclude": ["error=1"]}})
        assert ([trial.name for trial in recording.trials], codes(recording)) == (["1", "3"], set())


@pytest.mark.parametrize(
    ("breaks", "jump", "lengths"),
    [
        ((1, 2, 3, 0), 0, [120, 40]),
        ((1, 2, 1, 2), 0, [80, 80]),
        ((1, 1, 2, 2), 0, [80, 80]),
        ((1, 2, 3, 4), 100, [120, 40]),
    ],
)
def test_split_trials_are_joined_unless_the_robot_jumps(tmp_path, breaks, jump, lengths):
    trials = []
    for n, piece in enumerate(breaks):
        groups = builders.trial_groups(n + 1, 1, BREAK_ID=piece)
        start = 40 * n + (jump if n == 3 else 0)
        trials.append((groups | {"EVENTS": {"LABELS": [f"E{n}"], "TIMES": [0.01]}}, ramp(start, start + 40)))
    recording = armid.read(write_exam(tmp_path, trials, pack=builders.exam_v2))
    first = recording.trials[0]
    assert [len(trial.time) for trial in recording.trials] == lengths
    assert np.allclose(first.signals["angle"][:, 0], 1 + first.time)
    assert (first.events["E0"], first.events["E1"]) == (0.01, 0.05)
    assert ("read alone" in message(recording, "assumed")) == bool(jump)


def test_several_exams_in_one_matlab_file_keep_their_own_geometry(tmp_path):
    def structs(side, forearm, person):
        common = builders.exam_groups(side, "KINARM_HUTS", (0.33, forearm)) | {"ANALOG": {"RATE": 1000.0}}
        common["EXPERIMENT"]["SUBJECT_ID"] = person
        return [
            common | builders.trial_groups(n, 1, TIME=f"12:00:0{n}") | ramp(n, side=side, forearm=forearm)
            for n in (1, 2)
        ]

    exams, path = [structs("right", 0.34, "Secret1"), structs("left", 0.45, "Secret2")], tmp_path / "exams.mat"
    filtered = [trial | {"Right_HandX": 0.99 * trial["Right_HandX"]} for trial in exams[0]]
    path.write_bytes(builders.mat5({"data": [{"c3d": c3d} for c3d in exams], "filtered": filtered, "notes": "none"}))
    both = armid.read(path)
    assert [(t.name, t.labels["subject"], t.arm.side, t.arm.forearm) for t in both.trials[1:3]] == [
        ("1:2", "1", "right", 0.34),
        ("2:1", "2", "left", 0.45),
    ]
    assert "2 exams" in message(both, "assumed")
    assert all(name in message(both, "skipped") for name in ("filtered (of data(1).c3d)", "notes"))
    assert "SECRET" not in str(both.warnings).upper()
    second = armid.read(path, {"trials": {"include": ["exam=2"]}})
    assert ([t.name for t in second.trials], second.setup.arm.side, codes(second)) == (
        ["2:1", "2:2"],
        "left",
        {"skipped"},
    )


def test_a_zip_of_several_exams_is_refused(tmp_path):
    members = builders.exam_v1(builders.exam_groups("right", "KINARM_HUTS"), [(builders.trial_groups(1, 1), ramp())])
    (tmp_path / "two.zip").write_bytes(builders.zipped({f"{n}/{k}": v for n in "ab" for k, v in members.items()}))
    with pytest.raises(armid.ArmidError, match="several exams"):
        armid.read(tmp_path / "two.zip")


def test_events_come_from_their_section_or_from_pairs_of_times():
    groups = {"EVENTS": {"LABELS": ["A", "B"], "TIMES": [0, 0.25, 0, 0.5]}}
    assert read_c3d(builders.c3d(groups, ramp()), "", "").events == [("A", 0.25), ("B", 0.5)]
    many = [(f"E{n}", n / 8) for n in range(300)]
    assert read_c3d(builders.c3d(groups, ramp(), events=many), "", "").events == many


def test_inspect_gives_each_event_a_line(tmp_path):
    rare = builders.trial_groups(1, 1) | {"EVENTS": {"LABELS": ["Gaze, blink", "GO  "], "TIMES": [0.0, 0.01]}}
    shown = armid.inspect(write_exam(tmp_path, [(rare, ramp()), (builders.trial_groups(2, 1), ramp(1))])).summary()
    assert "# Events:\n#   GO           in 2 of 2 trials\n#   Gaze, blink  in 1 of 2 trials\n" in shown


def test_loose_files_and_matlab_exports_match_the_exam_and_tell_no_names(run):
    common, trials = builders.exam_groups("left", "KINARM_HUTS"), simulate_exoskeleton("left", 200)[:3]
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


@pytest.mark.parametrize("frames", [65_535, 65_536, 70_000])
def test_a_trial_longer_than_its_header_can_count(frames):
    content = builders.c3d({}, {"Right_L1Ang": np.arange(frames)})
    assert np.array_equal(read_c3d(content, "", "").samples("right", "L1Ang"), np.arange(frames))
    with pytest.raises(armid.ArmidError, match="cut short"):
        read_c3d(content[:-4], "", "")


def real_trials(path):
    return read_exam(Archive(path.read_bytes(), ""))


def test_the_real_end_point_robot_bends_as_recorded(reference):
    path = reference / "recordings" / "kinarm" / "endpoint.kinarm"
    for side in ("right", "left"):
        recording = armid.read(path, {"robot": {"side": side}})
        links = recording.setup.robot.links
        upper = robot_angles(recording.trials[0], links)[:, 0]
        upper = np.pi - upper if links.side == "left" else upper
        assert np.abs(np.exp(1j * upper) - np.exp(1j * real_trials(path)[0].samples(side, "L1Ang"))).max() < 1e-4
    assert "trials 4 as errors" in message(recording, "assumed")


def test_the_real_end_point_exam_without_its_sensor_gives_the_sensors_force(reference, tmp_path):
    path = reference / "recordings" / "kinarm" / "endpoint.kinarm"
    archive = Archive(path.read_bytes(), "")
    members = {name: archive.read(name) for name in archive.members if "Right_" in name or name.endswith(".bin")}
    (tmp_path / "bare.kinarm").write_bytes(builders.zipped({k: v for k, v in members.items() if "_FS_" not in k}, 0))
    apart = {}
    for subtract in ("file", "none"):
        bare = armid.read(tmp_path / "bare.kinarm", {"robot": {"subtract": subtract}, "model": {"space": "hand"}})
        apart[subtract] = [
            derivatives(one.signals["force"] - other.signals["force"], 1e-3, 10, (0,))[0][200:-200]
            for one, other in zip(armid.read(path).trials, bare.trials, strict=True)
        ]
    for left, whole in zip(*apart.values(), strict=True):
        assert np.abs(left.mean(axis=0)).max() < 0.9
        assert (left.std(axis=0) < np.minimum(0.45, whole.std(axis=0))).all()


@pytest.mark.parametrize("side", ["right", "left"])
def test_the_real_exoskeletons_geometry_gives_its_recorded_hand(reference, side):
    recording = armid.read(reference / "recordings" / "kinarm" / "exoskeleton.zip", {"arm": {"side": side}})
    for trial in recording.trials:
        hand = mechanics.forward_kinematics(trial.signals["angle"], trial.arm)
        assert np.hypot(*(hand - trial.signals["position"]).T).max() < 1e-6
    assert "assumed" not in codes(recording)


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
    row = armid.read(path, COMMANDS).to_frame().iloc[1581]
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
    assert np.allclose(fit.params[["a1+a4", "a2"]], [0.2446, 0.0410], rtol=0.12)  # the file's own


def test_every_occurrence_of_an_event_is_kept(tmp_path):
    events = {"EVENTS": {"LABELS": ["GO", "END", "GO", "END", "GO"], "TIMES": [0.2, 0.3, 0.7, 0.85, 1.2]}}
    path = write_exam(tmp_path, [(builders.trial_groups(1, 1) | events, ramp(0, 1500))], pack=builders.exam_v2)
    trials = armid.read(path, {"trials": {"trigger": "GO", "cut": [-0.1, 0.25]}}).trials
    assert [trial.events["GO"] for trial in trials] == pytest.approx([0.2, 0.7, 1.2])
    assert [trial.events.get("END", 0) for trial in trials] == pytest.approx([0.3, 0.85, 0])
    whole = armid.read(path, {"fit": {"align": "GO"}})
    assert whole.trials[0].events["GO"] == pytest.approx(0.2)
    assert "'GO' recurs in trials 1 (3 times)" in message(whole, "assumed")

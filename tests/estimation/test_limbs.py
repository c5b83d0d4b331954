"""One joint, and the hand on one or three axes, mostly on the independent simulator."""

import json
from dataclasses import replace
from pathlib import Path

import limb_accuracy
import numpy as np
import pandas as pd
import pytest
from independent import linear
from independent.linear import HAND, WRIST
from limb_accuracy import ANKLE, AROUND, IN_SPACE, SLIDE
from matplotlib.figure import Figure

import armid
from armid.mechanics.hand import ellipsoid
from tests.support import DESIGNS, codes, message

ALONG_X = {"space": "hand", "axes": "x"}
LIMBS = {"wrist": (WRIST, 0.1, {}), "slide": (SLIDE, 4, ALONG_X), "hand": (HAND, 4, IN_SPACE)}


def quiet(rig):
    return replace(rig, motor_noise=0, position_noise=0, force_noise=0)


def truth(rig):
    return np.ravel([rig.mass, rig.stiffness, rig.damping])


def shaken(rig, size, seed=0, seconds=12, top=8, **options):
    return linear.record(rig, *linear.noise(len(rig.mass), size, seconds, top), seed, **options)


@pytest.mark.parametrize("method", ["ols", "iv", "spectral"])
@pytest.mark.parametrize("limb", LIMBS)
def test_noise_free_data_come_back(limb, method):
    rig, size, settings = LIMBS[limb]
    fit = armid.fit(armid.read(shaken(quiet(rig), size)), method=method, **settings)
    assert np.allclose(fit.params, truth(rig), rtol=0.003)
    assert codes(fit) <= {"no_instrument"}
    assert fit.names[-1] == {"wrist": "b11", "slide": "bxx", "hand": "bzz"}[limb]


@pytest.mark.parametrize("name", ["Wrist, 24 torque pulses", "Hand on three axes, 42 pulses"])
def test_intervals_cover(name):
    coverage, _, held, faults = limb_accuracy.measure(name, 40)
    assert 0.89 <= np.append(coverage, held).mean() <= 0.99
    assert faults <= 0.05


@pytest.mark.parametrize("limb", LIMBS)
def test_a_study_of_each_limb_with_its_contrasts_figures_and_saved_fits(run, limb):
    rig, size, settings = LIMBS[limb]
    Path("setup.toml").write_text(armid.Setup.from_dict({"model": settings}).to_toml())
    for subject in range(3):
        stiff = replace(rig, stiffness=(1.5 + subject / 50) * rig.stiffness)
        parts = [shaken(own, size, 2 * subject + n, 8).assign(condition="ab"[n]) for n, own in enumerate((rig, stiff))]
        pd.concat(parts).iloc[::2].to_csv(f"{subject}.csv", index=False)
    outputs = ["--plot", "f.png", "--bode", "b.png", "--report", "r.html", "--save", "f.json", "--table", "t.tex"]
    code, output, _ = run("fit", "0.csv", "--method", "spectral", "--json", "--sensitivity", *outputs)
    assert code == 0
    name = "k11" if limb == "wrist" else "kxx"
    assert next(row for row in json.loads(output)["contrasts"] if row["parameter"] == name)["ratio"] == pytest.approx(
        1.5, 0.1
    )
    assert armid.Fit.load("f.json").to_dict()["hand"] == json.loads(output)["hand"]
    Path("m.csv").write_text("file,subject\n0.csv,0\n1.csv,1\n2.csv,2\n")
    assert run("study", "m.csv", "-o", "out", "--jobs", 1)[0] == 0
    change = pd.read_csv("out/contrasts.csv").set_index("parameter").loc[name, "difference"]
    assert change == pytest.approx(0.52 * rig.stiffness[0, 0], rel=0.1)
    assert Path("out/figures/ellipses.svg").exists() == (limb == "hand")


def test_an_ellipsoids_measures():
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_euler("ZYX", [250, 20, 33], degrees=True).as_matrix()  # x points to 250°, and 20° down
    found = ellipsoid(turn @ np.diag([5, 3, 2]) @ turn.T + [[0, 1, 0], [-1, 0, 0], [0, 0, 0]])
    assert np.allclose(list(found.values()), [40 * np.pi, 0.4, 5, 3, 2, 70, 20])


def test_an_elevation_whose_sign_is_in_doubt_holds_both():
    along_x = replace(HAND, stiffness=np.array([[400.0, 0, 100], [0, 200, 0], [100, 0, 200]]))
    row = armid.fit(armid.read(shaken(along_x, 4)), **IN_SPACE).hand().loc["stiffness_elevation_deg"]
    assert row["low"] < -22.5 < 22.5 < row["high"]


def test_an_ellipsoid_is_drawn_as_its_shadow():
    fit = armid.fit(armid.read(shaken(quiet(HAND), 4)), **IN_SPACE)
    points = armid.reporting.plot_ellipses(fit, Figure().add_subplot(), plane="xz").lines[0].get_xydata()
    reach = np.linalg.norm(HAND.stiffness + HAND.stiffness.T, axis=1)
    assert np.ptp(points[:, 0]) / np.ptp(points[:, 1]) == pytest.approx(reach[0] / reach[2], rel=0.01)


def test_z_counts_only_when_it_is_asked_for():
    table = linear.record(HAND, *linear.pulses(AROUND, 6, 2), 0)
    flat = armid.fit(armid.read(table.drop(columns=["z", "fz", "command3"])), space="hand")
    for junk in (table["z"].mask(table.index % 7 == 0), "up"):
        assert armid.fit(armid.read(table.assign(z=junk)), space="hand").params.equals(flat.params)
    assert "z" not in armid.read(table).to_frame()
    assert "command3" in armid.read(table, {"model": IN_SPACE}).to_frame()
    assert np.allclose(armid.fit(armid.read(table), align="onset", **IN_SPACE).params, truth(HAND), rtol=0.15, atol=15)


def test_the_sensor_is_corrected_on_three_axes():
    heavy = replace(quiet(HAND), mass=HAND.mass + 0.4 * np.eye(3), delay=0.003)
    table = shaken(heavy, 4)
    table[["fx", "fy", "fz"]] = -table[["fx", "fy", "fz"]] / [2, 4, 8] + 1
    sensor = {"force_on": "handle", "scale": [2, 4, 8], "bias": [1, 1, 1], "handle_mass": 0.4, "delay": 0.003}
    assert np.allclose(armid.fit(armid.read(table, {"sensor": sensor}), **IN_SPACE).params, truth(HAND), rtol=0.01)
    with pytest.raises(armid.ArmidError, match="scale"):
        armid.fit(armid.read(table, {"sensor": {"scale": [2, 4]}}), **IN_SPACE)


@pytest.mark.parametrize(
    ("limb", "spoil", "code", "words"),
    [
        ("wrist", lambda t: t.assign(tau1=-t["tau1"]), "force_sign", "force_on"),
        ("wrist", lambda t: t.assign(q1=np.degrees(t["q1"]) / 20, tau1=t["tau1"] / 20), "implausible_size", "degrees"),
        (
            "wrist",
            lambda t: t.assign(q1=np.degrees(t["q1"]) / 7, tau1=t["tau1"] * 2),
            "implausible_size",
            "moves through",
        ),
        ("wrist", lambda t: t.assign(tau1=t["tau1"].clip(-0.15, 0.15)), "saturation", "tau1"),
        ("wrist", lambda t: t.drop(columns="command1"), "no_instrument", "as command1."),
        ("slide", lambda t: t.assign(fx=-t["fx"]), "not_physical", "inertia is negative"),
        ("hand", lambda t: t.assign(fz=-t["fz"]), "force_sign", "scale = [1, 1, -1]"),
        ("hand", lambda t: t.drop(columns="command3"), "no_instrument", "command3"),
    ],
)
def test_warnings_make_sense_at_each_size(limb, spoil, code, words):
    rig, size, settings = LIMBS[limb]
    assert words in message(armid.fit(armid.read(spoil(shaken(rig, size))), **settings), code)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda wrist: armid.fit(wrist, method="output-error"), "simulates two links.*Use method iv"),
        (lambda wrist: armid.fit(wrist, terms=["inertia", "rotor"]), "this limb, one-joint"),
        (lambda wrist: armid.fit(wrist, fixed={"a2": 0.1}), "fixed names 'a2'"),
        (lambda wrist: armid.fit(wrist, axes="x"), 'space = "hand"'),
        (armid.torques, "one axis"),
        (lambda wrist: armid.reporting.animate(wrist, "never.gif"), "one axis"),
        (lambda wrist: armid.calibrate(wrist.to_frame()), "one axis"),
        (lambda wrist: armid.reporting.plot_ellipses(armid.fit(wrist)), "no stiffness at the hand"),
        (lambda wrist: armid.reporting.plot_torque(armid.fit(wrist), Figure().add_subplot(), joint=2), "joint is 2"),
        (lambda wrist: armid.optimize(DESIGNS / "wrist.toml"), "two links"),
        (lambda wrist: armid.fit(armid.read(wrist.to_frame().eval("q1 = 57.3 * q1"))), 'angle = "deg"'),
        (lambda wrist: armid.fit(armid.read(wrist.to_frame().rename(columns={"q1": "x", "tau1": "fx"}))), 'axes = "x"'),
        (lambda wrist: armid.Design.load(DESIGNS / "wrist.toml").changed({"robot.friction": 1}), "two links"),
    ],
)
def test_what_needs_two_links_refuses_clearly(attempt, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        attempt(armid.simulate(DESIGNS / "wrist.toml"))


@pytest.mark.parametrize("drive", ["torque", "position"])
def test_the_simulated_joint_agrees_with_the_independent_one(drive):
    robot, rig = (
        {"robot.servo": [50, 0.5], "robot.mass": 0.002, "robot.damping": 0},
        replace(WRIST, servo=50, robot_damping=0.5),
    )
    if drive == "torque":
        robot, rig = {}, replace(WRIST, robot_mass=0, robot_damping=0)
    design = armid.Design.load(DESIGNS / "wrist.toml").quiet.changed(
        robot | {"protocol.drive": drive, "protocol.repeats": 1}
    )
    ours = armid.simulate(design).to_frame()
    theirs = linear.record(quiet(rig), ours["command1"].to_numpy().reshape(2, -1, 1), [], 0)
    assert np.allclose(ours[["q1", "tau1"]], theirs[["q1", "tau1"]], atol=1e-4)


def test_one_joint_is_validated_against_its_bound():
    forecast = armid.validate(DESIGNS / "wrist.toml", runs=60).designs[0]
    assert forecast.table()["coverage"].mean() > 0.9
    assert np.allclose(forecast.table()["rmse"], forecast.table()["bound"], rtol=0.3)
    assert "degrees" in forecast.summary()


def test_imposed_motion_is_its_own_instrument():
    recording = armid.read(shaken(ANKLE, 0.01, top=20, command=False))
    assert 'instrument = "motion"' in message(armid.fit(recording, cutoff=30), "no_instrument")
    for method in ("auto", "ols", "spectral"):
        fit = armid.fit(recording, method=method, cutoff=30, instrument="motion")
        assert np.abs((fit.params - truth(ANKLE)) / fit.bse).max() < 3
        assert not fit.warnings


def test_motion_that_is_noisy_or_not_imposed_is_warned_of():
    noisy = armid.read(shaken(replace(ANKLE, position_noise=2e-3), 0.01, top=20, command=False))
    fit = armid.fit(noisy, cutoff=30, instrument="motion")
    share = int(message(fit, "weak_instrument").split()[1].rstrip("%")) / 100
    assert 1 - fit.params["i11"] / 0.014 == pytest.approx(share, rel=0.6)
    yielding = armid.read(shaken(replace(WRIST, motor_noise=0.05), 0.1, seconds=40))
    assert "yields" in message(armid.fit(yielding, instrument="motion"), "weak_instrument")


def test_a_cutoff_at_the_resonance_is_named_with_the_value_to_use():
    recording = armid.read(shaken(ANKLE, 0.01, top=20))
    assert "near 13 Hz" in message(armid.fit(recording), "low_cutoff")
    assert "cutoff = 30." in message(armid.fit(recording), "low_cutoff")
    assert not armid.fit(recording, cutoff=30).warnings


def swing(trials=8):
    free = replace(WRIST, robot_mass=0, robot_damping=0, motor_noise=0.002)
    return linear.record(free, np.zeros((trials, 800, 1)), ["drop"] * trials, 0, command=False, start=0.5)


@pytest.mark.parametrize("fixed", [{"i11": 0.003}, {"k11": 2.5}])
@pytest.mark.parametrize("torque", ["zero", "noise", "absent"])
def test_a_free_swing_takes_its_scale_from_a_fixed_parameter(fixed, torque):
    table = {"zero": swing().assign(tau1=0.0), "noise": swing(), "absent": swing().drop(columns="tau1")}[torque]
    fit = armid.fit(armid.read(table), fixed=fixed)
    assert np.allclose(fit.params, truth(WRIST), rtol=0.01)
    assert fit.vaf > 0.99
    assert codes(fit) == ({"assumed"} if torque == "absent" else set())
    assert "swung freely" in fit.summary()


def test_a_knee_that_swings_under_gravity():
    from scipy.integrate import solve_ivp

    time = np.arange(1600) / 200
    slope = lambda _, s: [s[1], -(9.81 * 1.1 * np.cos(s[0]) + 0.2 * s[1] + 1.5 * (s[0] + 1.2)) / 0.35]  # noqa: E731
    angle = solve_ivp(slope, (0, 8), [0, 0], t_eval=time, rtol=1e-9, atol=1e-9).y[0]
    recording = armid.read(pd.DataFrame({"time": time, "q1": angle, "tau1": 0.0}))
    fit = armid.fit(recording, terms=["inertia", "stiffness", "damping", "gravity"], fixed={"g1": 1.1})
    assert np.allclose(fit.params, [0.35, 1.5, 0.2, 1.1], rtol=0.002)
    assert codes(fit) == {"no_instrument"}


def test_two_links_swing_freely_too():
    start = [[0.3, 0.2], [-0.2, 0.3], [0.1, -0.3]]
    values = armid.Design().subject.parameters
    from scipy.integrate import solve_ivp

    def slope(_, state):
        return [*state[2:], *armid.mechanics.forward_dynamics(state[:2], state[2:], (0, 0), values, rest=(0.8, 1.1))]

    time = np.arange(500) / 200
    paths = [
        solve_ivp(slope, (0, 2.5), [0.8 + a, 1.1 + b, 0, 0], t_eval=time, rtol=1e-7, atol=1e-8).y for a, b in start
    ]
    table = pd.concat(pd.DataFrame({"trial": n, "time": time, "q1": y[0], "q2": y[1]}) for n, y in enumerate(paths))
    fit = armid.fit(armid.read(table.assign(tau1=0.0, tau2=0.0)), fixed={"a1+a4": 0.429})
    assert np.allclose(fit.params, list(values.values()), rtol=0.02)
    assert codes(fit) == {"no_instrument"}


@pytest.mark.parametrize(
    ("table", "settings", "cause"),
    [
        (lambda: swing().assign(tau1=0.0), {}, "does not vary.*swings freely"),
        (lambda: shaken(WRIST, 0.1).assign(tau1=0.0), {"fixed": {"i11": 0.003}}, "does not vary"),
        (lambda: swing().assign(q1=lambda t: t["tau1"].to_numpy()[::-1]), {"fixed": {"i11": 0.003}}, "does not vary"),
        (
            lambda: swing().eval("x = q1 / 9\ny = x * x\nfx = 0\nfy = 0").drop(columns=["q1", "tau1"]),
            {"space": "hand", "fixed": {"mxx": 2}},
            "parameters for y",
        ),
    ],
)
def test_a_dead_sensor_or_a_still_limb_is_no_free_swing(table, settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        armid.fit(armid.read(table()), **settings)


@pytest.mark.parametrize(("record", "stiffness"), [("z_df", 104), ("z_df2", 60), ("z_pf", 107)])
def test_a_persons_ankle_agrees_with_a_second_opinion(reference, run, record, stiffness):
    path = reference / "recordings" / "ankle" / f"{record}.csv"
    fit = armid.fit(armid.read(path), method="ols")
    assert fit.params["k11"] == pytest.approx(stiffness, rel=0.05)
    assert record != "z_pf" or "poor_fit" in codes(fit)
    assert "low_cutoff" in codes(armid.fit(armid.read(path), cutoff=13))
    code, output, _ = run("fit", path, "--plot", "ankle.png")
    assert (code, Path("ankle.png").exists()) == (0, True)
    assert all(name in output for name in ("i11", "k11", "b11"))


def test_static_takes_a_known_weight_off():
    design = armid.Design.load(DESIGNS / "wrist.toml").quiet.changed(
        {"protocol.kind": "step", "protocol.duration": 4, "protocol.onset": 0.5, "protocol.postures_deg": [[-50]]}
    )
    recording = armid.read(armid.simulate(design).to_frame().eval("tau1 = tau1 + 9.81 * 0.05 * cos(q1)"))
    terms = ["inertia", "stiffness", "damping", "gravity"]
    assert armid.fit(recording, method="static", terms=terms, fixed={"g1": 0.05}).params["k11"] == pytest.approx(
        2.5, 0.002
    )
    with pytest.raises(armid.ArmidError, match="cannot tell gravity from stiffness"):
        armid.fit(recording, method="static", terms=terms)


def noisy_knee(friction, trials):
    from scipy.integrate import solve_ivp

    def slope(_, state):
        angle, speed = state
        return [
            speed,
            -(10.8 * np.cos(angle) + 0.2 * speed + 2 * (angle + 1.5) + friction * np.tanh(speed / 0.05)) / 0.35,
        ]

    time, random = np.arange(5000) / 1000, np.random.default_rng(0)
    angle = solve_ivp(slope, (0, 5), [-0.6, 0], t_eval=time, rtol=1e-9, atol=1e-9).y[0]
    swings = (pd.DataFrame({"trial": n, "time": time, "q1": random.normal(angle, 1e-3)}) for n in range(trials))
    return armid.read(pd.concat(swings).assign(tau1=0.0, perturbation="drop"))


def test_a_noisy_goniometer_biases_neither_a_swing_under_gravity_nor_friction():
    terms = ["inertia", "stiffness", "damping", "gravity"]
    fit = armid.fit(noisy_knee(0, 1), terms=terms, fixed={"g1": 10.8 / 9.81})
    assert np.allclose(fit.params[:3], [0.35, 2, 0.2], rtol=0.1, atol=[0, 1, 0])
    assert codes(fit) <= {"no_instrument", "few_trials", "weak_parameter"}
    fit = armid.fit(noisy_knee(0.2, 6), terms=[*terms, "friction"], fixed={"i11": 0.35})
    assert fit.params["c1"] == pytest.approx(0.2, rel=0.04)


def test_an_axis_that_moves_and_is_left_out_is_named(run):
    shaken(HAND, 4).to_csv("h.csv", index=False)
    assert 'axes = "xyz"' in message(armid.fit(armid.read("h.csv"), space="hand"), "ignored_axis")
    assert "ignored_axis" in codes(armid.fit(armid.read("h.csv"), **ALONG_X))
    assert 'axes = "xyz"' in run("inspect", "h.csv")[1]
    assert "z and fz were not written" in run("convert", "h.csv", "-o", "flat.csv")[2]


def test_a_labs_own_names_and_units_for_one_joint(run):
    table = shaken(WRIST, 0.1)
    own = {"time": table["time"], "Angle_deg": np.degrees(table["q1"]), "Torque_raw": 1000 * table["tau1"] + 5}
    pd.DataFrame(own).to_csv("lab.csv", index=False)
    assert 'q1 = "Angle_deg"\ntau1 = "Torque_raw"' in run("inspect", "lab.csv")[1]
    setup = {"columns": {"q1": "Angle_deg", "tau1": "Torque_raw"}, "units": {"angle": "deg"}}
    read = armid.read("lab.csv", setup | {"sensor": {"scale": [0.001], "bias": [5]}}).to_frame()
    assert np.allclose(read[["q1", "tau1"]], table[["q1", "tau1"]])

"""One experiment, written down in another way, gives the same results."""

import csv
import unicodedata

import numpy as np
import pandas as pd
import pytest

import armid
from armid.recordings.cell_text import csv_text
from armid.reporting.study_ellipses import _draw_mean_arm
from tests.support import GEOMETRY, codes, design, fit_table, message

RATE = {"measurement.rate": 200}
TURN = 2 * np.pi
STORED_APART = unicodedata.normalize("NFD", "relâché")


def simulated(*changes, seed=0, **protocol):
    return armid.simulate(design(RATE, *changes, **protocol), seed=seed).to_frame()


@pytest.fixture(scope="module")
def table():
    return simulated()


@pytest.fixture(scope="module")
def plain(table):
    return fit_table(table)


@pytest.fixture(scope="module")
def joints():
    return simulated({"measurement.force_noise": 0.02}, drive="torque", postures_deg=[[0, 60]])


def assert_same(fit, other, tolerance=1e-6):
    assert fit.values == pytest.approx(other.values, rel=tolerance, abs=tolerance)
    assert codes(fit) == codes(other)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_frame_turned_to_put_the_shoulder_at_180_degrees_only_turns_the_ellipse(side):
    recorded = simulated({"arm.side": side})
    turn_deg = 135 if side == "right" else -135
    turned = recorded.copy()
    for x, y in (("x", "y"), ("fx", "fy")):
        points = (recorded[x] + 1j * recorded[y]).to_numpy() * np.exp(1j * np.radians(turn_deg))
        turned[x], turned[y] = points.real, points.imag
    setup = {"arm": GEOMETRY["arm"] | {"side": side}}
    before, after = fit_table(recorded, setup), fit_table(turned, setup)
    assert_same(after, before)
    expected = before.hand()["estimate"]
    found = after.hand()["estimate"]
    assert found["stiffness_size"] == pytest.approx(expected["stiffness_size"])
    assert found["stiffness_orientation_deg"] == pytest.approx((expected["stiffness_orientation_deg"] + turn_deg) % 180)


def test_an_encoder_that_wraps_changes_nothing_even_where_samples_are_interpolated(joints):
    uneven = joints[np.arange(len(joints)) % 7 != 3]
    signed, wrapped = fit_table(uneven), fit_table(uneven.assign(q1=uneven["q1"] % TURN))
    assert_same(wrapped, signed)
    assert wrapped.hand()["estimate"].to_numpy() == pytest.approx(signed.hand()["estimate"].to_numpy())


def test_one_joint_may_wrap_too(joints):
    one = joints.drop(columns=["q2", "tau2", "command2"])
    signed, wrapped = (armid.fit(armid.read(one.assign(q1=angle))) for angle in (one["q1"], one["q1"] % TURN))
    assert_same(wrapped, signed)
    assert np.cos(wrapped.cells[0].angle[0]) == pytest.approx(1, abs=1e-3)


def test_absolute_angles_of_which_one_has_wrapped_leave_the_elbow_flexed(joints):
    upper_arm = joints["q1"] + np.radians(170)
    forearm = upper_arm + joints["q2"] - TURN
    links = joints.assign(q1=upper_arm, q2=forearm, tau1=joints["tau1"] - joints["tau2"])
    fit = fit_table(links, {"recording": {"angles": "absolute"}})
    assert np.degrees(fit.cells[0].angle) == pytest.approx([170, 60], abs=0.1)


def test_postures_on_either_side_of_180_degrees_are_near_each_other():
    fit = fit_table(simulated(postures_deg=[[178, 60]]))
    near, far = (armid.read(simulated(postures_deg=[[q1, 60]]), GEOMETRY) for q1 in (182, 198))
    assert not fit.predict(near).warnings
    assert "20 degrees" in message(fit.predict(far), "several_postures")


def test_a_studys_mean_arm_lies_between_its_subjects(plain):
    from matplotlib.figure import Figure

    study = type("Study", (), {"fits": {"a": plain}})
    rows = pd.DataFrame({"q1": np.radians([179, -179]), "q2": np.pi / 2})
    assert _draw_mean_arm(Figure().subplots(), study, rows) == pytest.approx([-0.33, -0.34])


@pytest.mark.parametrize(
    ("row", "stamp", "unit"), [(0, 0, 1), (0, 0, 1e3), (0, 0, 1e9), (0, 4e9, 1), (-1, 0, 1), (-1, 4e9, 1)]
)
def test_a_wild_first_or_last_stamp_costs_one_sample(table, row, stamp, unit):
    time = (table["time"].to_numpy() + 1.7e9) * unit
    time[row] = stamp
    recording = armid.read(table.assign(time=time), GEOMETRY)
    assert "time stamp" in message(recording, "gap")
    assert sum(len(trial.time) for trial in recording.trials) == len(table) - 1
    assert max(np.ptp(trial.time) for trial in recording.trials) == pytest.approx(np.ptp(table["time"]), abs=1e-5)


def test_a_clock_that_is_set_within_a_trial_is_refused_by_name(table):
    time = table["time"] + 1.7e9 * (table.index > 50)
    with pytest.raises(armid.ArmidError, match=r"trial 1: the time column jumps from 0\.25"):
        fit_table(table.assign(time=time))


@pytest.mark.parametrize("factor", [1e-8, 1e4])
def test_each_command_may_have_its_own_unit(table, factor):
    unlabelled = table.drop(columns="perturbation")
    assert_same(fit_table(unlabelled.assign(command2=factor * table["command2"])), fit_table(unlabelled))


def test_pushes_along_a_command_in_a_small_unit_are_found_and_sorted(table):
    log = table.drop(columns=["trial", "perturbation"]).assign(time=np.arange(len(table)) / 200)
    setup = GEOMETRY | {"trials": {"trigger": "onset", "cut": [-0.1, 0.5]}}
    trials = armid.read(log.assign(command2=1e-4 * log["command2"]), setup).trials
    true_labels = table.groupby("trial", sort=False)["perturbation"].first()
    found_labels = pd.Series([trial.labels["perturbation"] for trial in trials])
    assert list(found_labels.factorize()[0]) == list(true_labels.factorize()[0])


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_dead_command_is_named_whatever_its_level(table, noise):
    dead = 2 + noise * np.random.default_rng(0).standard_normal(len(table))
    fit = fit_table(table.drop(columns="perturbation").assign(command2=dead))
    assert "command2" in message(fit, "missing_command")


@pytest.mark.parametrize("column", ["subject", "condition", "posture", "movement"])
def test_labels_that_look_the_same_are_the_same(table, plain, column):
    labels = np.where(table["trial"].astype(int) > 16, STORED_APART, "relâché")
    fit = fit_table(table.assign(**{column: labels}))
    assert fit.names == plain.names
    assert_same(fit, plain)


def test_a_selector_finds_a_label_however_it_is_stored(table):
    labelled = table.assign(condition=np.where(table["trial"].astype(int) > 16, STORED_APART, "stiff"))
    assert len(armid.read(labelled, {"trials": {"exclude": ["condition=relâché"]}}).trials) == 16


@pytest.mark.parametrize("column", ["condition", "posture", "perturbation"])
def test_labels_that_differ_only_in_case_are_warned_of(table, column):
    labels = np.where(table["trial"].astype(int) > 16, "Rest", "rest")
    assert f"{column} labels 'rest' and 'Rest'" in message(armid.read(table.assign(**{column: labels})), "assumed")


def test_no_heading_or_text_is_written_as_a_formula():
    texts = {"=1+1": ["@a", " =b", "-2"], "kind": pd.Categorical(["+c", "d", "＝e"]), "mixed": [-1e-5, "-f", None]}
    assert list(csv.reader(csv_text(pd.DataFrame(texts)).splitlines())) == [
        ["'=1+1", "kind", "mixed"],
        ["'@a", "'+c", "-1e-05"],
        ["' =b", "d", "'-f"],
        ["-2", "'＝e", ""],
    ]


def test_a_covariate_whose_name_was_escaped_is_read_back(table, tmp_path):
    setup = GEOMETRY | {"model": {"covariates": ["-load"]}}
    armid.read(table.assign(**{"-load": 3.0}), setup).save(tmp_path / "table.csv")
    assert "'-load" in (tmp_path / "table.csv").read_text().partition("\n")[0]
    assert armid.read(tmp_path / "table.csv").trials[0].others["-load"][1] == 3.0


def test_check_and_study_take_stiffness_where_the_covariate_was(tmp_path):
    stiffness = np.array([[15, 6], [6, 16]])
    blocks = []
    for index, effort in enumerate((-0.3, 0.0, 0.3)):
        block = simulated({"subject.stiffness": (1 + effort) * stiffness}, seed=index, repeats=2)
        blocks.append(block.assign(effort=effort, trial=3 * block["trial"].astype(int) + index))
    efforts = pd.concat(blocks).sort_values(["trial", "time"])
    far_from_zero = efforts.assign(effort=efforts["effort"] + 20)
    setup = GEOMETRY | {"model": {"covariates": ["effort"]}}

    near, far = (armid.check(recorded, setup) for recorded in (efforts, far_from_zero))
    assert (far.verdict, far.trials_needed) == (near.verdict, pytest.approx(near.trials_needed, abs=1))
    assert far.precision == pytest.approx(near.precision, rel=0.02)
    assert f"{near.fit.params['k11']:.1f}" in far.summary()

    far_from_zero.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "manifest.csv").write_text("file,subject\na.csv,a\n")
    rows = armid.study(tmp_path / "manifest.csv", setup=setup, jobs=1).parameters.set_index("parameter")
    columns = ["estimate", "se", "total_se"]
    for name in ("k11", "b22", "k11:effort"):
        assert list(rows.loc[name, columns]) == pytest.approx(list(near.fit.table().loc[name, columns]), rel=0.02)
    assert rows.loc["k11", "mean:effort"] == pytest.approx(20)


def test_output_error_names_the_setting_that_it_cannot_follow(table):
    with pytest.raises(armid.ArmidError, match='space = "hand"'):
        fit_table(table, method="output-error", space="hand")

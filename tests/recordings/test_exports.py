"""Files as rigs and programs write them. Each holds the same two sinusoids, so the right reading is known at any time."""

import datetime
import gzip
import io
import os
import shutil
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path
from unittest import mock

import c3d
import matio
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
from matio.utils.matclass import MatlabOpaque
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

import armid
from armid.cli.console import expanded
from armid.files import write_files
from tests.support import codes, message

TIME = np.arange(1000) / 500
ONE_AXIS = {"model": {"space": "hand", "axes": "x"}}
POUND, INCH = 0.45359237 * 9.80665, 0.0254  # by definition


def motion(time=TIME):
    return 0.02 * np.sin(2 * np.pi * 1.3 * time) + 0.01 * np.sin(2 * np.pi * 3.1 * time)


def load(time=TIME):
    return 3 * np.cos(2 * np.pi * 1.7 * time) + np.sin(2 * np.pi * 4.3 * time)


def assert_right(recording, least_samples=950):
    [trial] = recording.trials
    first = trial.signals["angle" if "angle" in trial.signals else "position"][:, 0]
    second = trial.signals["torque" if "torque" in trial.signals else "force"][:, 0]
    assert len(trial.time) >= least_samples
    assert first == pytest.approx(motion(trial.time), abs=2e-5)
    assert second == pytest.approx(load(trial.time), abs=2e-3)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


# Units


@pytest.mark.parametrize(
    ("roles", "headings", "factors"),
    [
        (("x", "fx"), ("Pos_um", "Force_lbf"), (1e-6, POUND)),
        (("x", "fx"), ("Hand millimeters", "Cell_lb_filtered"), (1e-3, POUND)),
        (("x", "fx"), ("in_pos", "ft_force"), (1, 1)),
        (("x", "fx"), ("hand_CM_x", "Fx_LB_sensor"), (1, 1)),
        (("q1", "tau1"), ("deg_of_freedom_1", "Load"), (1, 1)),
        (("q1", "tau1"), ("Knee_deg", "Torque_ft_lb"), (np.pi / 180, 12 * INCH * POUND)),
        (("q1", "tau1"), ("Knee", "Torque (lbf-in)"), (1, INCH * POUND)),
        (("q1", "tau1"), ("Knee [mrad]", "Torque [Newton-Meters]"), (1e-3, 1)),
    ],
)
def test_units_wherever_they_stand(roles, headings, factors):
    table = pd.DataFrame({"time": TIME, headings[0]: motion() / factors[0], headings[1]: load() / factors[1]})
    assert_right(armid.read(table, {"columns": dict(zip(roles, headings, strict=True))}))


def test_the_setup_overrules_any_unit_and_no_force_is_converted_twice():
    table = pd.DataFrame({"time": TIME, "x [mm]": 100 * motion(), "fx [stone]": load()})
    overruled = armid.read(table, {"units": {"position": "cm", "force": "N"}})
    assert_right(overruled)
    assert "the file says mm" in message(overruled, "assumed")
    by_column = armid.read(table, {"units": {"columns": {"x": "cm", "fx": "N"}}})
    assert_right(by_column)
    assert not by_column.warnings

    table = pd.DataFrame({"time": TIME, "x": motion(), "F_lbf": load() / POUND})
    assert_right(armid.read(table, {"columns": {"fx": "F_lbf"}, "sensor": {"scale": [POUND, POUND]}}))


def test_an_overruled_unit_is_warned_of_on_either_axis():
    table = pd.DataFrame({"time": TIME, "x [cm]": motion(), "y [mm]": load()})
    assert "'y [mm]': the file says mm" in message(armid.read(table, {"units": {"position": "cm"}}), "assumed")


# Rows and columns that are no samples of the signal


@pytest.mark.parametrize("late", [0, 0.001])
def test_a_row_for_each_joint_is_refused_until_one_is_chosen(late):
    wanted = pd.DataFrame({"time": TIME, "joint": "wrist", "q1": motion(), "tau1": load()})
    other = wanted.assign(time=TIME + late, joint="thumb", q1=0.4 * motion())
    table = pd.concat([wanted, other]).sort_values("time", kind="stable")
    with pytest.raises(armid.ArmidError, match="column 'joint'"):
        armid.read(table)
    assert_right(armid.read(table, {"recording": {"rows": {"joint": "wrist"}}}))
    heartbeat = np.arange(len(TIME)) % 2
    assert len(armid.read(wanted.assign(heartbeat=heartbeat, tau1=load() + heartbeat)).trials[0].time) == len(TIME)


def test_a_row_of_settings_is_no_sample():
    table = pd.DataFrame({"q1": np.append(0, motion()[1:]), "tau1": np.append(500, load()[1:])})
    recording = armid.read(table, {"recording": {"rate": 500}})
    assert_right(recording)
    assert codes(recording) == {"spike"}


@pytest.mark.parametrize("unused", ["idle", "blank", "text", "twice"])
def test_an_unused_axis_changes_nothing(table, unused):
    plain = table.drop(columns=["y", "fy"])
    further = {
        "idle": table.assign(fy=np.random.default_rng(0).normal(0, 0.02, len(table))),
        "blank": table.assign(y=table["y"].where(np.arange(len(table)) % 300 > 60)),
        "text": table.assign(y="left"),
        "twice": pd.concat([table, table["y"]], axis=1),
    }[unused]
    expected, found = armid.read(plain, ONE_AXIS), armid.read(further, ONE_AXIS)
    assert found.to_frame()[list(plain)].equals(expected.to_frame()[list(plain)])
    assert codes(found) == codes(expected)


def test_a_resting_limb_between_encoder_counts_loses_no_sample_but_a_frozen_one_does():
    time = np.arange(4000) / 200
    reach = 0.15 * (1 + np.tanh(3 * (time - 10)))
    counts = np.round((reach + 2e-4 * np.sin(0.9 * time) ** 3) / 1.5e-5)
    x = (1.5e-5 * pd.Series(counts).rolling(4, min_periods=1).mean()).astype("f4")
    assert len(armid.read(pd.DataFrame({"time": time, "x": x})).trials[0].time) == len(time)
    x[2000:2020] = x[2000]
    assert "dropout" in codes(armid.read(pd.DataFrame({"time": time, "x": x})))


# Text


def rows(*columns, separator=","):
    return pd.DataFrame(dict(enumerate(columns))).to_csv(header=False, index=False, sep=separator, lineterminator="\n")


NAMES = [f'"{number}"' for number in range(1, len(TIME) + 1)]
STILL = [np.full(len(TIME), 0.5)] * 3
TEXTS = {
    "R": ('"time" "x" "fx"\n' + rows(NAMES, TIME, motion(), load(), separator=" ").replace('"""', '"'), {}),
    "rule": ("time,x,fx\n=========\n" + rows(TIME, motion(), load()) + "=========\n", {}),
    "ruled columns": ("time  x  fx\n----  --- ---\n" + rows(TIME, motion(), load(), separator=" "), {}),
    "Qualisys": (
        "NO_OF_FRAMES\t1000\nFREQUENCY\t500\nBODY_NAMES\tTable\tHandle\nX\tY\tZ\tResidual\n"
        + rows(*STILL, TIME, [""] * len(TIME), 1000 * motion(), *STILL[:2], load(), separator="\t"),
        {"x": "Handle X", "fx": "Handle Residual"},
    ),
    "OptiTrack": (
        "Format Version,1.23,Export Frame Rate,500,Length Units,Centimeters\n\n,Type,Rigid Body,Rigid Body,Force Plate\n"
        ",Name,Table,Handle,Plate\n,ID,1,2,3\n,,Position,Position,Force\nFrame,Time (Seconds),X,X,X\n"
        + rows(range(len(TIME)), TIME, STILL[0], 100 * motion(), load()),
        {"x": "Handle Position X", "fx": "Plate Force X"},
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_ordinary_forms_of_text(name):
    text, columns = TEXTS[name]
    Path("log.txt").write_text(text)
    assert_right(armid.read("log.txt", ONE_AXIS | {"columns": columns}))


def test_a_missing_last_heading_is_not_taken_for_row_names():
    Path("log.csv").write_text("time [ms],q1\n" + rows(2 * np.arange(len(TIME)), motion(), load()))
    with pytest.raises(armid.ArmidError, match="heading is missing"):
        armid.read("log.csv")


def test_vicons_sections_in_two_files():
    sample = np.arange(2 * len(TIME))
    Path("a.csv").write_text(
        "Trajectories\n500\n,,S:Hand\nFrame,Sub Frame,X\n,,mm\n" + rows(sample[::2] // 2 + 1, 0 * TIME, 1000 * motion())
    )
    Path("b.csv").write_text(
        "Devices\n1000\n,,Cell\nFrame,Sub Frame,Fx\n,,N\n" + rows(sample // 2 + 1, sample % 2, load(sample / 1000))
    )
    assert_right(armid.read(["a.csv", "b.csv"], ONE_AXIS | {"recording": {"join": True}}))


@pytest.mark.parametrize(("starts", "expected"), [("0\t0\t0", set()), ("0\t0.01\t0", {"clocks_differ"})])
def test_labviews_empty_channel_and_differing_starts(starts, expected):
    keys = f"Channels\t3\nSamples\t1000\t1000\t0\nX0\t{starts}\nDelta_X\t0.002\t0.002\t1\n***End_of_Header***\n"
    table = "X_Value\tq1\ttau1\tSpare\tComment\n" + rows(TIME, motion(), load(), [""] * len(TIME), separator="\t")
    Path("a.lvm").write_text(f"LabVIEW Measurement\t\n***End_of_Header***\n\n{keys}{table}")
    recording = armid.read("a.lvm")
    assert_right(recording)
    assert codes(recording) == expected


def test_a_workbooks_fast_clock_and_its_uncalculated_formulas():
    time = np.arange(400) / 2000
    book = openpyxl.Workbook()
    book.active.append(["time", "q1", "tau1", "condition"])
    for instant in time:
        book.active.append([datetime.timedelta(seconds=instant), motion(instant), load(instant), '="rest"'])
    book.save("a.xlsx")
    recording = armid.read("a.xlsx")
    assert recording.trials[0].time == pytest.approx(time, abs=1e-6)
    assert "formulas in D2" in message(recording, "skipped")


def test_inspect_gives_each_streams_rate_and_believes_a_slow_log():
    fast = pd.DataFrame({"time": TIME, "q1": motion()})
    slow = pd.DataFrame({"time": TIME[::2] + 1e-5, "tau1": load()[::2]})
    assert armid.inspect(pd.concat([fast, slow]).sort_values("time")).rates == (250, 500)
    assert armid.inspect(fast[::50]).rates == (10,)


# Each channel's own clock


@pytest.mark.parametrize("zero", ["2021-03-04T05:06:07", "1904-01-01"])
def test_tdms_blocks_that_each_state_their_start(zero):
    with nptdms.TdmsWriter("a.tdms") as writer:
        for name, signal, late, block in (("Angle", motion, 0, 125), ("T", load, 0.02, 500)):
            for first in range(0, len(TIME), block):
                time = TIME[first : first + block] + late
                start = np.datetime64(zero, "us") + np.timedelta64(round(1e6 * time[0]), "us")
                timing = {"wf_start_time": start, "wf_increment": 0.002, "wf_start_offset": 0.0}
                writer.write_segment([nptdms.ChannelObject("Rig", name, signal(time), timing)])
    assert_right(armid.read("a.tdms", {"columns": {"q1": "Angle", "tau1": "T"}}))


def test_spike2_dspace_and_nldat():
    angle = {"title": "Knee", "interval": 0.002, "start": 0.0, "units": "deg", "values": np.degrees(motion())}
    torque = {"title": "Load", "interval": 0.002, "start": 0.007, "units": "Nm", "values": load(TIME[:-1] + 0.007)}
    scipy.io.savemat("spike2.mat", {"a_Ch1": angle, "a_Ch2": torque})
    assert_right(armid.read("spike2.mat", {"columns": {"q1": "a_Ch1.values", "tau1": "a_Ch2.values"}}))

    named = {"columns": {"q1": "Knee", "tau1": "Load"}}
    fields = [(name, "O") for name in ("Name", "Unit", "XIndex", "Data")]
    clocks = np.array([("", "s", 0, TIME), ("", "s", 0, TIME + 0.001)], dtype=fields)
    signals = np.array([("Knee", "rad", 1, motion()), ("Load", "Nm", 2, load(TIME + 0.001))], dtype=fields)
    scipy.io.savemat("dspace.mat", {"run": {"X": clocks, "Y": signals}})
    assert_right(armid.read("dspace.mat", named))

    properties = {
        "dataSet": np.column_stack([motion(), load()]),
        "chanNames": np.array([[np.array(["Knee"]), np.array(["Load"])]], dtype=object).reshape(1, 2),
        "domainIncr": np.array([[0.002]]),
        "domainStart": np.array([[0.0]]),
    }
    matio.save_to_mat("nldat.mat", {"z": MatlabOpaque(properties, "nldat")}, version="v7")
    assert_right(armid.read("nldat.mat", named))


def test_a_struct_like_spike2s_keeps_its_other_vectors_and_its_orientation():
    scipy.io.savemat("a.mat", {"ch": {"interval": 0.002, "values": motion(), "times": TIME, "load": load()}})
    assert_right(armid.read("a.mat", {"columns": {"time": "ch.times", "q1": "ch.values", "tau1": "ch.load"}}))
    scipy.io.savemat("b.mat", {"ch": {"interval": 0.002, "values": np.array([TIME, motion(), load()])}})
    assert_right(armid.read("b.mat", {"columns": {"time": 0, "q1": 1, "tau1": 2}}))


def write_bag(folder, messages):
    """Each message is a topic, its time of arrival, its stamp, its frame, and a joint's name with its angle and torque."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    types, kind = store.types, "sensor_msgs/msg/JointState"
    with rosbag2.Writer(Path(folder), version=9) as writer:
        writer.add_connection("/zero/_service_event", "a/srv/Zero_Event", msgdef="---\n", rihs01="RIHS01_" + 64 * "1")
        topics = {topic: writer.add_connection(topic, kind, typestore=store) for topic in {own[0] for own in messages}}
        for topic, arrival, stamp, frame, joint, angle, torque in sorted(messages, key=lambda own: own[1]):
            time = types["builtin_interfaces/msg/Time"](*divmod(round(1e9 * (100 + stamp)), 10**9))
            header = types["std_msgs/msg/Header"](time, frame)
            state = types[kind](header, [joint], np.array([angle]), np.array([]), np.array([torque]))
            writer.write(topics[topic], round(1e9 * (100 + arrival)), store.serialize_cdr(state, kind))


def test_a_bag_with_two_publishers_a_service_and_a_log_under_an_odd_name():
    wrist = [("/joints", time + 0.04, time, "", "wrist", motion(time), load(time)) for time in TIME]
    write_bag("run", wrist + [("/joints", time, time, "", "grip", 0.0, 0.0) for time in TIME[::50]])
    with closing(sqlite3.connect("run/run.db3")) as database:
        later = database.execute("select * from messages where id > 300").fetchall()
        with database:
            database.execute("delete from messages where id > 300")
        database.execute("pragma journal_mode=wal")
        with database:
            database.executemany("insert into messages values (?, ?, ?, ?)", later)
        shutil.copytree("run", "visit #2/run")
    columns = {"q1": "joints.position.wrist", "tau1": "joints.effort.wrist"}
    recording = armid.read("visit #2/run", {"columns": columns})
    assert_right(recording)
    assert "a service" in message(recording, "skipped")


def test_a_bags_differing_frames_are_named():
    topics = (("/slide", "base"), ("/cell", "tool"))
    write_bag("run", [(topic, t, t, frame, "a", motion(t), load(t)) for topic, frame in topics for t in TIME[:100]])
    recording = armid.read("run", ONE_AXIS | {"columns": {"x": "slide.position.a", "fx": "cell.effort.a"}})
    assert "cell in 'tool'" in message(recording, "assumed")


# Further formats

TABLE = pd.DataFrame({"time": TIME, "q1": motion(), "tau1": load()})


def test_gzip_npz_and_parquet():
    TABLE.to_csv("a.csv.gz", index=False)
    TABLE.to_parquet("a.parquet")
    np.savez_compressed("a.npz", **TABLE, notes=np.array([{"never": "unpickled"}]))
    np.savez("records.npz", log=TABLE.to_records(index=False))
    for name in ("a.csv.gz", "a.parquet", "a.npz", "records.npz"):
        assert_right(armid.read(name))
        Path(f"cut-{name}").write_bytes(Path(name).read_bytes()[:5000])
        with pytest.raises(armid.ArmidError, match="cut short"):
            armid.read(f"cut-{name}")


def test_a_small_file_that_unpacks_to_much_is_refused():
    zeros = np.zeros(5_000_000)
    Path("a.gz").write_bytes(gzip.compress(b"0,0\n" * 10_000_000))
    np.savez_compressed("a.npz", x=zeros)
    pd.DataFrame({"x": zeros}).to_parquet("a.parquet")
    for name in ("a.gz", "a.npz", "a.parquet"):
        with pytest.raises(armid.ArmidError, match="limit"):
            armid.read(name)


def test_a_c3d_file_that_states_far_more_frames_than_it_could_hold_is_refused():
    writer = c3d.Writer(point_rate=100.0)
    frame = np.empty((1, 2), dtype=object)
    frame[0, 0], frame[0, 1] = np.zeros((50, 5), dtype="f4"), np.zeros((0, 0), dtype="f4")
    for _ in range(3):
        writer.add_frames(frame)
    writer.set_point_labels([f"marker{number}" for number in range(50)])
    with warnings.catch_warnings(action="ignore"), io.BytesIO() as stream:
        writer.write(stream)
        content = bytearray(stream.getvalue())
    # The last frame's number stands in the header's fifth word, and again in a parameter, after its offset, type and shape.
    for position in (8, content.index(b"ACTUAL_END_FIELD") + len(b"ACTUAL_END_FIELD") + 5):
        content[position : position + 2] = (60_000).to_bytes(2, "little")
    Path("a.c3d").write_bytes(content)
    with pytest.raises(armid.ArmidError, match="limit"):
        armid.read("a.c3d")


def test_a_plain_c3d_file():
    writer = c3d.Writer(point_rate=500.0, analog_rate=1000.0, point_units="mm  ")
    for time in TIME:
        frame = np.empty((1, 2), dtype=object)
        frame[0, 0] = np.array([[1000 * motion(time), 0, 0, 0, 0]], dtype="f4")
        frame[0, 1] = load(np.array([[time, time + 0.001]])).astype("f4")
        writer.add_frames(frame)
    writer.set_point_labels(["Hand"])
    writer.set_analog_labels(["Fx"])
    with warnings.catch_warnings(action="ignore"), io.BytesIO() as stream:
        writer.write(stream)
        Path("a.c3d").write_bytes(stream.getvalue())
    assert_right(armid.read("a.c3d", ONE_AXIS | {"columns": {"x": "Hand.x"}}))
    Path("cut.c3d").write_bytes(Path("a.c3d").read_bytes()[:9000])
    with pytest.raises(armid.ArmidError, match=r"cut short|limit"):
        armid.read("cut.c3d", ONE_AXIS)


def test_convert_keeps_further_columns(run):
    TABLE.assign(**{"EMG (mV)": TIME**2}, other=1).to_csv("a.csv", index=False)
    assert run("convert", "a.csv", "-o", "b.csv", "--keep", "EMG")[0] == 0
    assert pd.read_csv("b.csv")["EMG"].to_numpy() == pytest.approx(TIME**2)
    assert "other" not in pd.read_csv("b.csv")
    assert "Did you mean" in run("convert", "a.csv", "-o", "c.csv", "--keep", "othr")[2]


# Windows


def test_a_files_name_in_another_case_and_a_folder_with_brackets():
    Path("day [1]").mkdir()
    TABLE.assign(trial=1 + (TIME >= 1)).to_csv("day [1]/s1.csv", index=False)
    [path] = expanded([Path("day [1]/*.csv")])
    assert len(armid.read(path, {"trials": {"exclude": ["S1.CSV:2"]}}).trials) == 1


def test_a_share_that_numbers_no_files_still_protects_only_the_inputs():
    TABLE.to_csv("a.csv")
    Path("fit.json").write_text('{"old": 1}')
    real_stat = os.stat

    def without_inode(*arguments, **options):
        mode, _, *rest = real_stat(*arguments, **options)
        return os.stat_result((mode, 0, *rest))

    with mock.patch("os.stat", without_inode):
        write_files({Path("fit.json"): "{}"}, ["a.csv"])
        with pytest.raises(armid.ArmidError, match="replace an input"):
            write_files({Path("a.csv"): ""}, ["a.csv"])
    assert Path("fit.json").read_text() == "{}"


def test_inspects_setup_survives_a_code_page():
    TABLE.rename(columns={"tau1": "Момент"}).to_csv("a.csv", index=False)
    Path("given.toml").write_text('[columns]\ntau1 = "Момент"\n', encoding="utf-8")
    with open("out.toml", "w", encoding="cp1251") as redirected, mock.patch("sys.stdout", redirected):
        assert armid.cli.main(["inspect", "a.csv", "--setup", "given.toml"]) == 0
    assert_right(armid.read("a.csv", "out.toml"))


def test_one_swing_of_a_real_knee_is_no_series_of_pushes(reference):
    fit = armid.fit(armid.read(reference / "recordings" / "knee-pendulum" / "healthyNeurolab.mat"))
    assert "not_cut" not in codes(fit)


REAL_SETUPS = {
    "ankle/z_df.csv": None,
    "ankle/z_df2.csv": None,
    "ankle/z_pf.csv": None,
    "ankle-moving/small_reflex_data.mat": {
        "columns": {"q1": "POSITION_SIGNAL", "tau1": "TORQUE_SIGNAL"},
        "recording": {"rate": 1000},
    },
    "curl-field-reaches/reaches.mat": {
        "columns": {"x": "HandX", "y": "HandY", "fx": "HandXForce", "fy": "HandYForce"},
        "recording": {"rate": 1000},
    },
    **{f"dfki-pendulum/trajectory_0{number}.csv": None for number in range(4)},
    **{
        f"knee-pendulum/{name}.mat": None
        for name in ("PDnopert", "SCIexample", "fowler_CP_M", "fowler_control", "healthyNeurolab")
    },
}


@pytest.mark.parametrize("name", REAL_SETUPS)
def test_a_real_recording_loses_no_sample(reference, name, monkeypatch):
    path = reference / "recordings" / name
    recording = armid.read(path, REAL_SETUPS[name])
    monkeypatch.setattr("armid.recordings.reading.repair_trials", lambda trials, *_: trials)
    unrepaired = armid.read(path, REAL_SETUPS[name])
    assert [len(trial.time) for trial in recording.trials] == [len(trial.time) for trial in unrepaired.trials]

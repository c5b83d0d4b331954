"""TDMS, ROS bags and XDF; streams joined in one sheet; and which of a folder's files are read."""

import sqlite3
import struct
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import armid
from armid.recordings.formats.streams import Stream, join_streams
from armid.recordings.reading import Reading
from tests.support import codes, message

TIME = np.arange(40) / 100
SIGNALS = {name: np.sin(TIME * (3 + index)) + index for index, name in enumerate(["x", "y", "fx", "fy"])}
TABLE = pd.DataFrame({"time": TIME, **SIGNALS})
EPOCH = 1_700_000_000 * 10**9 + 123
DATE = np.datetime64("2024-03-01T10:00:00")
ROS_COLUMNS = {"x": "hand.point.x", "y": "hand.point.y", "fx": "ft/raw.wrench.force.x", "fy": "ft/raw.wrench.force.y"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def open_sheet(path, setup=None):
    """A file's one sheet as a table, and its warnings as text."""
    reading = Reading()
    ((_, (sheet,), _),) = reading.files(path, setup)
    table = pd.DataFrame({name: sheet.cells(index, False) for index, name in enumerate(sheet.names)})
    return table, " ".join(map(str, reading.notices))


def assert_samples(table, name, time, values):
    """The column has these samples at these times, and no others."""
    filled = table[table[name].notna()]
    assert np.allclose(filled["time"], time, rtol=0, atol=2e-9)
    assert np.allclose(filled[name], values, rtol=0, atol=1e-12)


def assert_is_the_table(recording, trials=1):
    assert len(recording.trials) == trials
    assert np.allclose(recording.to_frame()[list(TABLE)], pd.concat([TABLE] * trials), rtol=0, atol=1e-9)


def test_joining_loses_no_sample_and_mixes_no_runs():
    def stream(name, time):
        return Stream(name, np.array(time, dtype=float), {name: lambda: np.arange(len(time))})

    notices = []
    streams = [stream("a", [0, 1, 1, 3, 2]), stream("b", [1, 2.5]), stream("reset", [*range(20), *range(20)])]
    sheet = join_streams(streams, "file", [], notices)
    expected = [[0, 1, 1, 2, 2.5, 3], [0, 1, 2, 4, np.nan, 3], [np.nan, 0, np.nan, np.nan, 1, np.nan]]
    assert np.array_equal([sheet.numbers(index) for index in range(len(sheet.names))], expected, equal_nan=True)
    assert "'reset' (its clock runs backwards at sample 20" in notices[0].message


@pytest.mark.parametrize("suffix", [".mot", ".sto", ".trc", ".lvm"])
def test_a_folder_of_other_text_tables(suffix):
    for number in (1, 2):
        Path(f"run{number}{suffix}").write_text(f"Run {number}\nendheader\n" + TABLE.to_csv(sep="\t", index=False))
    assert_is_the_table(armid.read("."), 2)


@pytest.mark.parametrize(
    ("name", "content", "module", "extra"),
    [
        ("s.tdms", b"TDSm", "nptdms", "tdms"),
        ("s.xdf", b"XDF:", "pyxdf", "xdf"),
        ("s.bag", b"#ROSBAG V2.0\n", "rosbags.highlevel", "ros"),
    ],
)
def test_an_absent_library_names_its_extra(monkeypatch, name, content, module, extra):
    Path(name).write_bytes(content)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(armid.ArmidError, match=rf'{name}: .*pip install "armid\[{extra}\]"'):
        armid.read(name)


def tdms(*channels):
    """Each channel as (group, name, values, properties)."""
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter("s.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject(*channel) for channel in channels])
    return "s.tdms"


def wave(step=0.01, late_ms=0, **more):
    return {"wf_increment": step, "wf_start_offset": 0.0, "wf_start_time": DATE + np.timedelta64(late_ms, "ms"), **more}


def test_tdms_waveforms_units_and_scales():
    scale = {"NI_Number_Of_Scales": 1, "NI_Scale[0]_Scale_Type": "Linear", "NI_Scale[0]_Linear_Slope": 20.0}
    scale |= {"NI_Scale[0]_Linear_Y_Intercept": 0.0}
    position = [("Pose", name, SIGNALS[name] * 1000, wave(unit_string="mm")) for name in ("x", "y")]
    recording = armid.read(tdms(*position, *[("Load", n, SIGNALS[n] / 20, wave(**scale)) for n in ("fx", "fy")]))
    assert_is_the_table(recording)
    assert not recording.warnings
    with pytest.raises(armid.ArmidError, match="scale"):
        armid.read(tdms(*position, ("Load", "fx", TIME, wave(**scale | {"NI_Scale[0]_Scale_Type": "Novel"}))))


def test_tdms_channels_keep_their_clocks():
    table, warnings = open_sheet(
        tdms(
            ("Pose", "x", SIGNALS["x"], wave()),
            ("Load", "fx", SIGNALS["fx"], wave(0.002, 4)),
            ("Log", "Stamp", DATE + np.array([15, 250], "timedelta64[ms]"), {}),
            ("Log", "note", ["go", "stop"], {}),
            ("Rig", "gains", np.ones(3), {}),
        )
    )
    assert_samples(table, "Pose.x", TIME, SIGNALS["x"])
    assert_samples(table, "Load.fx", 0.004 + TIME / 5, SIGNALS["fx"])
    assert table[table["Log.note"] != ""][["time", "Log.note"]].to_numpy().tolist() == [[0.015, "go"], [0.25, "stop"]]
    assert "'Rig.gains' (no clock" in warnings


def test_tdms_with_a_time_channel_or_no_timing():
    untimed = [("Data", name, values, wave(1.0)) for name, values in SIGNALS.items()]
    assert_is_the_table(armid.read(tdms(*untimed, ("Data", "Time (ms)", TIME * 1000, {}))))
    assert_is_the_table(armid.read(tdms(*untimed, ("Data", "tick", TIME, {})), {"columns": {"time": "tick"}}))
    assert_is_the_table(armid.read(tdms(*untimed), {"recording": {"rate": 100}}))
    with pytest.raises(armid.ArmidError, match="rate"):
        armid.read("s.tdms")


def test_tdms_groups_are_trials_only_if_they_follow_one_another():
    def groups(late_ms):
        return tdms(*[(f"Run {n}", k, v, wave(late_ms=n * late_ms)) for n in (1, 2) for k, v in SIGNALS.items()])

    recording = armid.read(groups(5000))
    assert_is_the_table(recording, 2)
    assert ([trial.name for trial in recording.trials], codes(recording)) == (["Run 1", "Run 2"], {"assumed"})
    assert {"Run 1.x", "Run 2.x"} <= set(open_sheet(groups(0))[0])


def test_tdms_files_that_labview_wrote():
    if not (folder := Path(pytest.importorskip("nptdms").__file__).parent / "test" / "data").is_dir():
        pytest.skip("npTDMS was installed without its test files")
    assert armid.inspect(folder / "raw1.tdms").rates == (50_000,)
    assert armid.inspect(folder / "big_endian.tdms").rates == (1000,)


def xdf(*streams):
    """By the XDF 1.0 specification. Each stream as (name, rate, {label: unit}, stamps, rows, clock offset)."""

    def chunk(tag, content, number=None):
        content = struct.pack("<H", tag) + (b"" if number is None else struct.pack("<I", number)) + content
        return struct.pack("<BI", 4, len(content)) + content

    content = b"XDF:" + chunk(1, b"<info><version>1.0</version></info>")
    for number, (name, rate, labels, stamps, rows, offset) in enumerate(streams, 1):
        is_text = isinstance(rows[0], str)
        channels = "".join(f"<channel><label>{k}</label><unit>{v}</unit></channel>" for k, v in labels.items())
        header = (
            f"<info><name>{name}</name><channel_count>{np.size(rows[0])}</channel_count><nominal_srate>{rate}"
            f"</nominal_srate><channel_format>{'string' if is_text else 'double64'}</channel_format>"
            f"<hostname>pc{number}</hostname><desc><channels>{channels}</channels></desc></info>"
        )
        content += chunk(2, header.encode(), number)
        if offset is not None:
            for stamp in (stamps[0], stamps[-1]):
                content += chunk(4, struct.pack("<2d", stamp, offset), number)
        values = [bytes([1, len(row)]) + row.encode() if is_text else np.array(row, "<f8").tobytes() for row in rows]
        samples = b"".join(struct.pack("<Bd", 8, stamp) + row for stamp, row in zip(stamps, values, strict=True))
        content += chunk(3, struct.pack("<BI", 4, len(rows)) + samples, number)
    pytest.importorskip("pyxdf")
    Path("s.xdf").write_bytes(content)
    return "s.xdf"


def test_xdf_streams_come_onto_one_clock():
    pose = ("Pose", 100, {"x": "mm", "y": "mm"}, 5000 + TIME, TABLE[["x", "y"]].to_numpy() * 1000, 0.0)
    load = ("Load", 100, {"fx": "N", "fy": "N"}, 70 + TIME, TABLE[["fx", "fy"]].to_numpy(), 4930.0)
    recording = armid.read(xdf(pose, load))
    assert_is_the_table(recording)
    assert not recording.warnings
    marks = ("Marks", 0, {}, [5000.105, 5000.105], ["go", "push"], None)
    table, warnings = open_sheet(xdf(pose, marks, load))
    assert_samples(table, "Load.fy", TIME, SIGNALS["fy"])
    assert table[table["Marks"] != ""][["time", "Marks"]].to_numpy().tolist() == [[0.105, "go"], [0.105, "push"]]
    assert "no clock offsets for Marks" in warnings
    Path("s.xdf").write_bytes(Path("s.xdf").read_bytes()[:-4])
    table, warnings = open_sheet("s.xdf")
    assert "cut short" in warnings
    assert "Load.fy" not in table


@pytest.mark.parametrize("lost", [range(0), range(900, 901), range(900, 1100)])
def test_xdf_jitter_is_removed_but_a_dropout_stays(lost):
    true = np.delete(np.arange(2000), lost) / 500
    jitter = np.random.default_rng(0).normal(0, 2e-4, len(true))
    table, _ = open_sheet(xdf(("Load", 500, {}, 100 + true + jitter, true, 0.0)))
    assert np.ptp(table["time"] - table["Load"]) < 1e-4


SAMPLE = np.arange(6400)


@pytest.mark.parametrize(
    ("lateness", "tolerance"),
    [
        pytest.param(0.012 * (SAMPLE // 32 == 100), 1e-4, id="one late chunk"),
        pytest.param(np.random.default_rng(0).uniform(0, 0.008, 64).repeat(100), 2e-3, id="every chunk late"),
        pytest.param(np.random.default_rng(0).exponential(0.006, 200).repeat(32), 2e-3, id="chunks that overlap"),
        pytest.param(0.00099 * (31 - SAMPLE % 32), 1e-3, id="stamped in bursts"),
    ],
)
def test_xdf_chunks_that_are_stamped_late_get_even_steps(lateness, tolerance):
    true = SAMPLE / 1000
    table, _ = open_sheet(xdf(("Load", 1000, {}, 100 + true + lateness, true, 0.0)))
    assert np.ptp(table["time"] - table["Load"]) < tolerance


def test_xdf_a_stall_does_not_hide_a_dropout():
    true = np.delete(SAMPLE, range(4000, 4100)) / 1000
    stamps = np.where((true > 1) & (true < 1.2), 1.2, true)
    table, _ = open_sheet(xdf(("Load", 1000, {}, 100 + stamps, true, 0.0)))
    after_stall = table[table["Load"] > 1.2]
    assert np.allclose(after_stall["time"], after_stall["Load"], rtol=0, atol=1e-6)


def test_xdf_a_clock_that_is_set_back_is_named():
    true = SAMPLE / 1000
    _, warnings = open_sheet(
        xdf(("Pose", 1000, {}, 100 + true, true, 0.0), ("Load", 1000, {}, 100 + true % 4, true, 0.0))
    )
    assert "'Load' (its clock runs backwards at sample 4000" in warnings


@pytest.mark.parametrize("stated_rate", [0, 1, 1000])
@pytest.mark.parametrize("spacing", [(0.2, 0.9), (1.0, 1.4)])
def test_xdf_markers_keep_their_stamps_whatever_rate_they_state(stated_rate, spacing):
    onsets = np.cumsum(np.random.default_rng(0).uniform(*spacing, 250))
    table, _ = open_sheet(xdf(("Push", stated_rate, {}, 100 + onsets, np.ones(250), 0.0)))
    assert_samples(table, "Push", onsets - onsets[0], 1)


class Bag:
    """Messages of the standard types, written by rosbags as a ROS 1 file or as a ROS 2 folder."""

    def __init__(self, kind):
        stores = pytest.importorskip("rosbags.typesys")
        self.kind, self.messages = kind, []
        self.store = stores.get_typestore(stores.Stores.ROS1_NOETIC if kind == "ros1" else stores.Stores.ROS2_HUMBLE)
        if "tf2_msgs/msg/TFMessage" not in self.store.types:
            text = "geometry_msgs/TransformStamped[] transforms"
            self.store.register(stores.get_types_from_msg(text, "tf2_msgs/msg/TFMessage"))

    def new(self, kind, *values):
        return self.store.types[kind.replace("/", "/msg/")](*values)

    def header(self, stamp):
        time = self.new("builtin_interfaces/Time", *divmod(stamp, 10**9))
        sequence_number = [0] if self.kind == "ros1" else []
        return self.new("std_msgs/Header", *sequence_number, time, "base")

    def add(self, topic, arrival, kind, *values):
        self.messages.append((arrival, topic, self.new(kind, *values)))

    def arm(self, table, epoch=EPOCH):
        """The messages arrive late and unevenly, so only their stamps give the right times."""
        for index, row in enumerate(table.itertuples()):
            header, arrival = (
                self.header(epoch + round(row.time * 1e9)),
                EPOCH + round(row.time * 1e9) + index % 3 * 10**6,
            )
            point, force = self.new("geometry_msgs/Point", row.x, row.y, 0), self.vector(row.fx, row.fy)
            self.add("/hand", arrival, "geometry_msgs/PointStamped", header, point)
            wrench = self.new("geometry_msgs/Wrench", force, self.vector(0, 0))
            self.add("/ft/raw", arrival + 2 * 10**6, "geometry_msgs/WrenchStamped", header, wrench)
        return self

    def vector(self, x, y):
        return self.new("geometry_msgs/Vector3", x, y, 0)

    def write(self, name="run"):
        from rosbags import rosbag1, rosbag2

        if self.kind == "ros1":
            writer, serialize = rosbag1.Writer(path := Path(f"{name}.bag")), self.store.serialize_ros1
        else:
            plugin = rosbag2.StoragePlugin[self.kind.upper()]
            writer = rosbag2.Writer(path := Path(name), version=9, storage_plugin=plugin)
            serialize = self.store.serialize_cdr
        with writer:
            kinds = {topic: message.__msgtype__ for _, topic, message in self.messages}
            topics = {topic: writer.add_connection(topic, kind, typestore=self.store) for topic, kind in kinds.items()}
            for arrival, topic, payload in sorted(self.messages, key=lambda entry: entry[0]):
                writer.write(topics[topic], arrival, serialize(payload, kinds[topic]))
        return path


@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_a_bags_topics(kind):
    bag = Bag(kind).arm(TABLE)
    for index in range(4):
        stamp, order = EPOCH + index * 10**7 + 1, [0, 1] if index % 2 else [1, 0]
        names, angles, none = [["shoulder", "elbow"][n] for n in order], np.array(order) + index * 10.0, np.empty(0)
        bag.add("/joints", stamp + 999, "sensor_msgs/JointState", bag.header(stamp), names, angles, none, none)
        move = bag.new("geometry_msgs/Transform", bag.vector(index, 0), bag.new("geometry_msgs/Quaternion", 0, 0, 0, 1))
        frame = bag.new("geometry_msgs/TransformStamped", bag.header(stamp), f"link{index % 2}", move)
        bag.add("/tf", stamp + 999, "tf2_msgs/TFMessage", [frame])
    bag.add("/note", EPOCH + 55 * 10**6, "std_msgs/String", "go")
    bag.add("/push", EPOCH + 65 * 10**6, "std_msgs/Bool", True)
    bag.add("/camera", EPOCH, "sensor_msgs/CompressedImage", bag.header(EPOCH), "png", np.zeros(10**5, "uint8"))
    table, warnings = open_sheet(path := bag.write())
    inspected = armid.inspect(path)
    assert set(ROS_COLUMNS.values()) <= inspected.channels.keys()
    assert "x" not in inspected.roles
    for name, column in ROS_COLUMNS.items():
        assert_samples(table, column, TIME, SIGNALS[name])
    assert_samples(table, "joints.position.elbow", TIME[:4] + 1e-9, [1, 11, 21, 31])
    assert_samples(table, "tf.link1.transform.translation.x", [0.01, 0.03], [1, 3])
    assert_samples(table, "push.data", [0.065], [1])
    assert table["time"][table["note.data"] == "go"].tolist() == [0.055]
    assert "'/camera'" in warnings
    assert "no header stamps on push," in warnings


def test_a_bags_only_vector_is_not_taken_for_the_position_in_silence():
    def lone(name):
        bag = Bag("mcap")
        for row in TABLE.itertuples():
            stamp = EPOCH + round(row.time * 1e9)
            bag.add(name, stamp, "geometry_msgs/Vector3Stamped", bag.header(stamp), bag.vector(row.x, row.y))
        return bag.write(name.strip("/"))

    recording = armid.read(lone("/sensor"))
    assert "sensor.vector.x, sensor.vector.y were taken as the hand's position" in message(recording, "assumed")
    assert not armid.read("sensor", {"columns": {"x": "sensor.vector.x", "y": "sensor.vector.y"}}).warnings
    pd.DataFrame({"time": TIME, "x": 0, "y": 0}).to_csv("wrench.csv", index=False)
    TABLE[["time", "fx", "fy"]].to_csv("load.csv", index=False)
    with pytest.raises(armid.ArmidError, match="no columns x, y"):
        armid.read(["wrench.csv", "load.csv"], {"recording": {"join": True}})


def test_bags_whose_stamps_are_simulated_absent_or_apart():
    bag = Bag("mcap").arm(TABLE, epoch=0)
    bag.add("/push", EPOCH + 65 * 10**6, "std_msgs/Bool", True)
    for index in range(12):
        point, arrival = bag.new("geometry_msgs/Point", index, 0, 0), EPOCH + index * 10**7
        bag.add("/blank", arrival, "geometry_msgs/PointStamped", bag.header(0), point)
    table, warnings = open_sheet(bag.write())
    # Arrivals are moved back by the promptest topic's median delay, 1 ms, and the first of them is time 0.
    assert_samples(table, "hand.point.x", TIME + 0.001, SIGNALS["x"])
    assert_samples(table, "push.data", [0.065], [1])
    assert "no header stamps on blank, push" in warnings
    for index in range(12):
        bag.add(
            "/far", EPOCH + index * 10**7, "geometry_msgs/PointStamped", bag.header(5 * 10**9 + index * 10**7), point
        )
    assert "behind those of far" in open_sheet(bag.write("apart"))[1]


def test_ros_2_folders_and_their_setups():
    Path("all").mkdir()
    for number in (1, 2):
        bag = Bag("sqlite3").arm(TABLE, EPOCH + number).write(f"all/run{number}")
    with closing(sqlite3.connect(bag / "run2.db3")) as database, database:
        database.execute("DELETE FROM message_definitions")  # as before ROS 2 Iron
    setup = armid.Setup.from_dict({"columns": ROS_COLUMNS}).to_toml()
    Path("all/setup.toml").write_text(setup)
    recording = armid.read("all")
    assert_is_the_table(recording, 2)
    assert ([trial.name for trial in recording.trials], recording.warnings) == (["run1", "run2"], ())
    assert str(bag / "run2.db3") in recording.inputs
    Path("all/setup.toml").rename(bag / "setup.toml")
    for named in (bag, bag / "metadata.yaml", bag / "run2.db3"):
        assert_is_the_table(armid.read(named))
    assert armid.inspect(bag).roles["x"] == ROS_COLUMNS["x"]
    joints = dict(zip(["q1", "q2", "tau1", "tau2"], ROS_COLUMNS.values(), strict=True))
    assert set(armid.read(bag, {"columns": joints}).trials[0].signals) == {"angle", "torque"}


def test_streams_of_one_clock_give_the_true_mass_damping_and_stiffness():
    time = np.arange(600) / 200
    waves = np.sin(np.outer(time, [5, 11, 23]))
    x, velocity = 0.01 * waves.sum(axis=1), 0.01 * np.cos(np.outer(time, [5, 11, 23])) @ [5, 11, 23]
    force = -2 * 0.01 * waves @ [25, 121, 529] + 20 * velocity + 300 * x
    table = pd.DataFrame({"time": time, "x": x, "y": 0.0, "fx": force, "fy": 0.0})
    setup = {"model": {"space": "hand", "axes": "x"}}
    streams = [(n, 200, {n: ""}, 900 + table["time"].to_numpy(), table[n].to_numpy(), 0.0) for n in SIGNALS]
    for path, columns in (
        (tdms(*[("Rig", name, table[name].to_numpy(), wave(0.005)) for name in SIGNALS]), {}),
        (xdf(*streams), {}),
        (Bag("ros1").arm(table).write(), ROS_COLUMNS),
    ):
        fit = armid.fit(armid.read(path, setup | {"columns": columns}), method="ols")
        assert np.allclose(sorted(fit.params), [2, 20, 300], rtol=0.01)


def test_cut_files_are_refused_or_read_with_a_warning():
    for path in (tdms(*[("Rig", n, v, wave()) for n, v in SIGNALS.items()]), Bag("ros1").arm(TABLE).write()):
        content = Path(path).read_bytes()
        for length in (20, len(content) // 2, len(content) - 9):
            Path(path).write_bytes(content[:length])
            try:
                assert "cut short" in open_sheet(path)[1]
            except armid.ArmidError as error:
                assert str(path) in str(error)

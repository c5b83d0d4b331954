"""MATLAB's objects, Simulink's structures, char matrices, level 4, and the list of what is left out."""

import importlib.util
import io
import multiprocessing
import os
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import armid
from armid.recordings.formats import matlab, matlab_worker
from tests.recordings import builders
from tests.support import codes

TIME = np.arange(40) / 100
SIGNALS = {name: np.sin(TIME * (3 + index)) + index for index, name in enumerate(["x", "y", "fx", "fy"])}
TABLE = pd.DataFrame({"time": TIME, **SIGNALS})
POSITION, FORCE = TABLE[["x", "y"]].to_numpy(), TABLE[["fx", "fy"]].to_numpy()
BY_LABEL = {"columns": {"x": "pos[0]", "y": "pos[1]", "fx": "force[0]", "fy": "force[1]"}}
LOAD_IN_CHILD = matlab.load_variables


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path, mat_in_this_process):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["v7", "v7.3"])
def save(request):
    matio = pytest.importorskip("matio")

    def save(**variables):
        Path("s.mat").unlink(missing_ok=True)
        matio.save_to_mat("s.mat", variables, version=request.param)
        return "s.mat"

    return save


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def write_mat(content):
    Path("s.mat").write_bytes(content)
    return "s.mat"


def assert_is_the_table(recording, trials=1):
    assert len(recording.trials) == trials
    assert np.allclose(recording.to_frame()[list(TABLE)], pd.concat([TABLE] * trials), rtol=0, atol=1e-9)


def warning_text(result):
    return " ".join(map(str, result.warnings))


def timetable(names, rows=slice(None), start=None):
    times = pd.to_timedelta(np.round(TIME[rows] * 1000), unit="ms")
    return TABLE[names][rows].set_axis(pd.Index(times if start is None else pd.Timestamp(start) + times, name="Stamp"))


def test_a_table_with_strings_and_categoricals(save):
    table = pd.concat([TABLE, TABLE], ignore_index=True).assign(
        trial=np.repeat([1.0, 2.0], 40),
        condition=pd.Categorical(np.repeat(["rest", "load"], 40)),
        posture=pd.array(["near"] * 40 + [None] * 40, dtype="string"),
    )
    recording = armid.read(save(session=table, movement=np.array(["hold"], dtype=np.dtypes.StringDType())))
    assert_is_the_table(recording, 2)
    assert [trial.labels for trial in recording.trials] == [
        {"condition": "rest", "posture": "near", "movement": "hold"},
        {"condition": "load", "movement": "hold"},
    ]
    assert not recording.warnings


def test_objects_come_back_from_the_child_process(monkeypatch):
    pytest.importorskip("matio").save_to_mat("s.mat", {"log": timetable(list(SIGNALS))}, version="v7")
    monkeypatch.setattr(matlab, "load_variables", LOAD_IN_CHILD)
    assert_is_the_table(armid.read("s.mat"))


def plain_file():
    return builders.mat5({"time": TIME, **SIGNALS})


@pytest.mark.parametrize("failure", ["crash", "hang"])
def test_a_decoder_that_crashes_or_hangs_gives_an_error_that_names_the_file(monkeypatch, capfd, failure):
    def decode(path, content, memory_allowance):
        if path == "bad.mat" and failure == "crash":
            os.abort()
        if path == "bad.mat":
            time.sleep(600)
        return {}

    monkeypatch.setattr(matlab_worker, "_decode_or_refuse", decode)
    if failure == "hang":
        monkeypatch.setattr(matlab_worker, "_BASE_SECONDS", 1.0)
    paths = ["good.mat", "bad.mat", "later.mat"] if failure == "crash" else ["bad.mat"]
    children_before = set(multiprocessing.active_children())
    with pytest.raises(armid.ArmidError, match=r"^bad\.mat: .*crashed or hung"):
        LOAD_IN_CHILD(dict.fromkeys(paths, plain_file()))
    assert set(multiprocessing.active_children()) <= children_before
    assert capfd.readouterr().err == ""


def test_a_daemon_process_can_read_a_mat_file():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        variables = pool.apply(LOAD_IN_CHILD, [{"s.mat": plain_file()}])
    assert np.array_equal(variables["s.mat"]["x"], SIGNALS["x"])


def test_a_script_among_the_recordings_does_not_replace_a_library():
    Path("joblib.py").write_text("raise SystemExit(1)")
    assert np.array_equal(LOAD_IN_CHILD({"s.mat": plain_file()})["s.mat"]["x"], SIGNALS["x"])


def test_a_plain_file_is_read_by_a_scipy_that_cannot_split_variables(monkeypatch):
    monkeypatch.delattr(scipy.io.matlab, "varmats_from_mat", raising=False)
    assert_is_the_table(armid.read(write_mat(plain_file())))


def test_timetables_in_cells_and_by_date(save):
    assert_is_the_table(armid.read(save(runs=builders.cell([timetable(list(SIGNALS))] * 3))), 3)
    assert_is_the_table(armid.read(save(log=timetable(list(SIGNALS), start="2024-03-01 10:00"))))
    assert_is_the_table(armid.read("s.mat", {"columns": {"time": "Stamp"}}))
    assert_is_the_table(armid.read(save(pose=timetable(["x", "y"]), load=timetable(["fx", "fy"]))))


def test_timetables_keep_their_own_clocks(save):
    pose = timetable(["x", "y"], slice(0, 20), "2024-03-01 10:00")
    inspected = armid.inspect(save(pose=pose, load=timetable(["fx", "fy"], slice(10, 30), "2024-03-01 10:00"))).channels
    assert np.allclose(inspected["time"][0], TIME[:30])
    assert np.allclose(inspected["pose.x"][0], np.r_[SIGNALS["x"][:20], [np.nan] * 10], equal_nan=True)
    assert np.allclose(inspected["load.fy"][0], np.r_[[np.nan] * 10, SIGNALS["fy"][10:30]], equal_nan=True)


def table_object(variables, units=()):
    """What a DataFrame cannot say: units, and variables that are matrices."""
    from matio.utils.converters.mattables import table_to_mat
    from matio.utils.matclass import MatlabOpaque

    properties = table_to_mat(pd.DataFrame({name: np.zeros(len(values)) for name, values in variables.items()}))
    for index, values in enumerate(variables.values()):
        properties["data"][0, index] = values.reshape(len(values), -1)
    if units:
        properties["props"]["VariableUnits"][0, 0] = builders.cell([np.array([unit]) for unit in units])[None]
    return MatlabOpaque(properties, "table")


def test_a_tables_units_and_matrices(save):
    table = table_object({"time": TIME * 1000, "pos": POSITION * 100, "force": FORCE}, ["ms", "cm", "N"])
    assert_is_the_table(
        armid.read(save(log=table), {"columns": {"x": "pos_1", "y": "pos_2", "fx": "force_1", "fy": "force_2"}})
    )
    wide = np.sin(np.arange(360.0) / 50).reshape(3, 120)
    table = table_object({"x": wide * 1000, "fx": -wide, "perturbation": np.arange(3.0)}, ["mm", "N", ""])
    trials = armid.read(save(log=table), {"recording": {"rate": 100}}).trials
    assert np.allclose([trial.signals["position"][:, 0] for trial in trials], wide)
    assert [trial.labels["perturbation"] for trial in trials] == ["0", "1", "2"]


def test_without_its_library_an_object_names_the_extra(save, monkeypatch):
    path = save(first=TABLE, second=TABLE)
    monkeypatch.setitem(sys.modules, "armid.recordings.formats.matlab_objects", None)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(armid.ArmidError, match=r"'first' \(a MATLAB table.*armid\[matlab\].*'second'.*writetable"):
        armid.read(path)


def with_dataset(variables, name, values, **attributes):
    buffer = io.BytesIO(builders.mat73(variables))
    with h5py.File(buffer, "r+") as file:
        file.create_dataset(name, data=values).attrs.update(attributes)
    return write_mat(buffer.getvalue())


def test_an_objects_handle_is_never_a_channel():
    handle = np.array([[0xDD000000, 2, 1, 1, 1, 1]], dtype="uint32")
    marks = {"MATLAB_class": np.bytes_("table"), "MATLAB_object_decode": 3}
    with pytest.raises(armid.ArmidError, match=r"'session' \(a MATLAB table.*writetable"):
        armid.inspect(with_dataset({}, "session", handle, **marks))
    recording = armid.read(with_dataset({"time": TIME, **SIGNALS}, "session", handle, **marks))
    assert_is_the_table(recording)
    assert "'session' (a MATLAB table" in warning_text(recording)


def test_a_char_matrix_has_a_label_in_each_row():
    labels = ["rest", "rest", "loaded", "loaded"]
    matrices = {name: np.tile(values, (4, 1)) for name, values in SIGNALS.items()}
    letters = np.array([list(map(ord, label.ljust(6))) for label in labels], dtype="uint16")
    variables = matrices | {"time": TIME}
    for path in (
        lambda: with_dataset(variables, "condition", letters.T, MATLAB_class=np.bytes_("char")),
        lambda: write_mat(builders.mat5(variables | {"condition": np.array(labels)})),
    ):
        assert [trial.labels["condition"] for trial in armid.read(path()).trials] == labels


def scope(time=TIME, **signals):
    entries = [{"values": values, "dimensions": 2.0, "label": label} for label, values in signals.items()]
    return {"time": time, "signals": entries if len(entries) > 1 else entries[0], "blockName": "rig/Scope"}


@pytest.mark.parametrize("write", [builders.mat5, builders.mat73])
def test_a_structure_with_time_is_one_trial(write):
    recording = armid.read(write_mat(write({"scope": scope(pos=POSITION, force=FORCE.T[:, None, :])})), BY_LABEL)
    assert_is_the_table(recording)
    assert not recording.warnings
    assert_is_the_table(armid.read(write_mat(write({"a": scope(pos=POSITION), "b": scope(force=FORCE)})), BY_LABEL))
    assert_is_the_table(armid.read(write_mat(write({"runs": [scope(pos=POSITION, force=FORCE)] * 2})), BY_LABEL), 2)
    inspected = armid.inspect(
        write_mat(write({"a": scope(pos=POSITION), "b": scope(TIME + 0.005, force=FORCE)}))
    ).channels
    assert np.allclose(inspected["time"][0], np.arange(80) / 200)
    assert np.allclose(inspected["b.force[1]"][0][1::2], SIGNALS["fy"])
    assert np.isnan(inspected["b.force[1]"][0][::2]).all()


def test_signals_without_labels_and_the_name_values():
    wide = np.column_stack([POSITION, FORCE])
    unnamed = {"time": TIME, "signals": [{"values": wide, "dimensions": 4.0, "label": ""}] * 2}
    inspected = armid.inspect(write_mat(builders.mat5({"s": unnamed})))
    assert {"s.signal1[0]", "s.signal2[3]"} <= inspected.channels.keys()
    assert len(inspected.channels["s.time"]) == 1
    setup = {"columns": {name: f"values[{index}]" for index, name in enumerate(SIGNALS)}}
    assert codes(armid.read("s.mat", setup)) == {"assumed"}
    recording = armid.read(write_mat(builders.mat5({"s": scope(all=wide)})), setup)
    assert_is_the_table(recording)
    assert not recording.warnings


def test_level_4_in_both_byte_orders():
    setup = {"columns": {name: index for index, name in enumerate(TABLE)}}
    scipy.io.savemat("s.mat", {"log": TABLE.to_numpy().T}, format="4")
    assert_is_the_table(armid.read("s.mat", setup))
    head = np.array([1000, 5, 40, 0, 4], ">i4").tobytes() + b"log\0"
    assert_is_the_table(armid.read(write_mat(head + TABLE.to_numpy().astype(">f8").tobytes()), setup))
    assert not matlab.is_matlab(bytes(128))


@pytest.mark.parametrize("write", [builders.mat5, builders.mat73])
def test_whatever_is_left_out_is_listed(write):
    others = {"emg": np.arange(80.0), "cube": np.ones((2, 3, 4)), "spectrum": TIME * 1j, "subject": "Secretname"}
    if write is builders.mat5:
        others["links"] = scipy.sparse.eye(3, format="csc")
    recording = armid.read(write_mat(write({"time": TIME, **SIGNALS, "gain": 2.0, **others})))
    assert_is_the_table(recording)
    assert codes(recording) == {"skipped"}
    assert all(f"'{name}'" in warning_text(recording) for name in others)
    assert "gain" not in warning_text(recording)
    assert "Secretname" not in warning_text(recording)


def test_files_that_matlab_wrote():
    folder = Path(scipy.io.matlab.__file__).parent / "tests" / "data"
    if not folder.is_dir():
        pytest.skip("SciPy was installed without its test files")
    for name in ("testdouble_4.2c_SOL2.mat", "testdouble_7.4_GLNX86.mat", "testhdf5_7.4_GLNX86.mat"):
        assert np.allclose(armid.inspect(folder / name).channels["testdouble"], np.arange(9) * np.pi / 4)

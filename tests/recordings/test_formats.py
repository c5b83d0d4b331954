import io
import itertools
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import armid
from armid.signals.smoothing import derivatives, smoothed
from tests.recordings import builders
from tests.support import GEOMETRY, codes, design

SIGNALS = ["x", "y", "fx", "fy"]


@pytest.fixture(scope="module")
def small():
    recording = armid.simulate(design({"measurement.rate": 100, "measurement.command": False}, directions=3, repeats=2))
    return recording.to_frame().round(6)


def same(recording, table, columns=("time", *SIGNALS)):
    ours = recording.to_frame()
    assert len(recording.trials) == table["trial"].nunique()
    assert np.allclose(ours[list(columns)], table[list(columns)], rtol=0, atol=1e-9)


def with_units(table):
    scaled = table.assign(time=table["time"] * 1000, x=table["x"] * 1000, y=table["y"] * 100)
    return scaled.rename(columns={"time": "Time (ms)", "x": "X [mm]", "y": "y_cm", "fx": "Fx [N]"})


def csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def after_header(text, row):
    return text.replace("\n", f"\n{row}\n", 1)


SAVED = {
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "aligned with spaces": lambda t: t.to_string(index=False, float_format="%.6f"),
    "spaces, units and decimal commas": lambda t: csv(with_units(t), sep="\t", decimal=",").replace("\t", "  "),
    "units in the header": lambda t: csv(with_units(t)),
    "a row of units": lambda t: after_header(csv(t.assign(x=t["x"] * 1000)), "-,[s],,mm,m,N,N"),
    "titles and comments": lambda t: "Study 3, pilot\nRate,100\n\n" + after_header(csv(t), "# x, y in m") + "% end\n",
    "a commented header": lambda t: "# " + csv(t, sep=" "),
    "capitals and padding": lambda t: csv(t.rename(columns=str.upper)).replace(",", " , "),
    "blank rows": lambda t: csv(t).replace("\n", "\n\n,,,,,,\n", 5),
    "trailing separators on data only": lambda t: csv(t).replace("\n", ",\n").replace(",\n", "\n", 1),
    "an index column": lambda t: t.to_csv(),
    "old Mac line ends": lambda t: csv(t).replace("\n", "\r"),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_as_people_save_it(tmp_path, small, way, encoding):
    labelled = small.assign(perturbation=small["perturbation"] + "°")
    (tmp_path / "s.txt").write_bytes(SAVED[way](labelled).encode(encoding))
    recording = armid.read(tmp_path / "s.txt")
    same(recording, small)
    assert (recording.trials[1].labels, recording.warnings) == ({"perturbation": "d120°"}, ())


@pytest.mark.parametrize(
    ("text", "setup", "cause"),
    [
        ("time,x,y\n0,0,1,0,2\n0,1,0,1,0,2\n", {}, "decimal comma"),
        ("time,x [furlong],y\n0,1,2\n", {}, "not a unit of position"),
    ],
)
def test_ambiguous_text_names_its_cause(tmp_path, text, setup, cause):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(armid.ArmidError, match=cause):
        armid.read(tmp_path / "s.csv", setup)


def test_labels_stay_text(tmp_path, small):
    labels = {"subject": "007", "condition": '=SUM(A1), "x"', "posture": "NA"}
    armid.read(small.assign(**labels)).save(tmp_path / "s.csv")
    assert ",\"'=SUM" in (tmp_path / "s.csv").read_text()
    assert armid.read(tmp_path / "s.csv").trials[0].labels == labels | {"perturbation": "d0"}


def workbook(sheets):
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return buffer.getvalue()


def test_workbooks_and_folders(tmp_path, small):
    trials = {f"t{5 + int(name)}": rows.drop(columns="trial") for name, rows in small.groupby("trial")}
    (tmp_path / "one.xlsx").write_bytes(
        workbook({"notes": pd.DataFrame({"remark": ["fine"]}), "data": with_units(small)})
    )
    (tmp_path / "many.xlsx").write_bytes(workbook(trials))
    (tmp_path / "folder").mkdir()
    for name, rows in trials.items():
        rows.to_csv(tmp_path / "folder" / f"{name}.csv", index=False)
    for name in ("one.xlsx", "many.xlsx", "folder"):
        same(armid.read(tmp_path / name), small)
    assert codes(armid.read(tmp_path / "one.xlsx")) == {"skipped"}
    assert [trial.name for trial in armid.read(tmp_path / "folder").trials] == list(trials)


def layouts(table):
    """Each as (variables, columns)."""
    trials = [rows for _, rows in table.groupby("trial")]
    matrices = {name: np.array([rows[name] for rows in trials]) for name in SIGNALS}
    clock, names = trials[0]["time"].to_numpy(), ["time", *SIGNALS]
    structs = [{name: rows[name].to_numpy() for name in names} | {"subject": "Secretname"} for rows in trials]
    return {
        "vectors": ({name: table[name].to_numpy(dtype=float) for name in ["trial", *names]}, {}),
        "trials by samples": (
            {"data": matrices | {"time": clock, "kind": np.arange(6.0) % 3}},
            {"perturbation": "kind"},
        ),
        "samples by trials, padded": (
            {name: np.pad(m.T, ((0, 9), (0, 0)), constant_values=np.nan) for name, m in matrices.items()},
            {},
        ),
        "struct array": ({"trials": structs}, {}),
        "cells of structs": ({"trials": builders.cell(structs)}, {}),
        "cells of matrices": (
            {"d": builders.cell([rows[names].to_numpy() for rows in trials])},
            dict(zip(names, range(5), strict=True)),
        ),
        "cells per channel": ({name: builders.cell(list(matrix)) for name, matrix in matrices.items()}, {}),
    }


@pytest.mark.parametrize("write", [builders.mat5, builders.mat73])
@pytest.mark.usefixtures("mat_in_this_process")
def test_matlab_layouts(tmp_path, small, write):
    for name, (variables, columns) in layouts(small).items():
        (tmp_path / "s.mat").write_bytes(write(variables))
        recording = armid.read(tmp_path / "s.mat", {"columns": columns, "recording": {"rate": 100}})
        same(recording, small)
        assert recording.trials[4].labels == ({"perturbation": "1"} if "perturbation" in columns else {}), name


def test_one_matlab_file_per_channel(tmp_path, small):
    for name in SIGNALS:
        (tmp_path / f"{name}.mat").write_bytes(builders.mat5({"data": small[name].to_numpy().reshape(6, -1)}))
    same(armid.read(tmp_path, {"recording": {"rate": 100}}), small)


def test_inmotion_logs_with_and_without_a_header(tmp_path, small):
    matrix, columns = small[["time", *SIGNALS]][:80].to_numpy(), dict(zip(["time", *SIGNALS], range(5), strict=True))
    (tmp_path / "a.dat").write_bytes(builders.inmotion(matrix))
    (tmp_path / "b.dat").write_bytes(matrix.tobytes())
    same(armid.read(tmp_path / "a.dat", {"columns": columns}), small[:80])
    same(armid.read(tmp_path / "b.dat", {"columns": columns, "recording": {"binary_columns": 5}}), small[:80])
    with pytest.raises(armid.ArmidError, match="binary_columns"):
        armid.read(tmp_path / "b.dat", {"columns": columns})


def mutations(content, count, seed):
    random = np.random.default_rng(seed)
    for _ in range(count):
        mutant, at = bytearray(content), int(len(content) * random.random() ** 2)
        kind = random.integers(4)
        if kind == 0:
            del mutant[at:]
        elif kind == 1:
            mutant[at : at + 4] = [b"\xff\xff\xff\x7f", b"\xff\xff\xff\xff", b"\0\0\0\0"][random.integers(3)]
        else:
            for place in (len(content) * random.random(8) ** 2).astype(int):
                mutant[place] = random.integers(256)
        yield bytes(mutant)


def damaged_files(kind, table, count):
    """For archives both the zip and, since its checksums hide most damage, the members inside a sound zip."""
    trials = builders.exoskeleton_trials(
        armid.simulate(design({"measurement.rate": 100}, drive="torque", directions=2, repeats=1, duration=0.3))
    )
    common = builders.exam_groups("right", "KINARM_HUTS")
    if kind in ("zip", "kinarm", "xlsx"):
        if kind == "xlsx":
            book = zipfile.ZipFile(io.BytesIO(workbook({"data": table[:20]})))
            members = {name: book.read(name) for name in book.namelist()}
        else:
            members = (builders.exam_v1 if kind == "zip" else builders.exam_v2)(common, trials)
        yield from mutations(builders.zipped(members), count // 3, 0)
        for seed, name in zip(range(count), itertools.cycle(members)):
            yield builders.zipped(members | {name: next(mutations(members[name], 1, seed))})
        return
    variables = layouts(table)["struct array"][0]
    whole = {
        "c3d": lambda: builders.c3d(common | trials[0][0], trials[0][1]),
        "inmotion": lambda: builders.inmotion(table[["time", *SIGNALS]][:20].to_numpy()),
        "text": lambda: csv(table[:20]).encode(),
        "mat5": lambda: builders.mat5(variables, compress=False),
        "mat73": lambda: builders.mat73(variables),
    }
    yield from mutations(whole[kind](), count, 0)


@pytest.mark.parametrize("kind", ["zip", "kinarm", "xlsx", "c3d", "inmotion", "text", "mat5", "mat73"])
def test_damaged_files_are_read_or_refused_and_never_crash(run, small, kind):
    Path("setup.toml").write_text("[columns]\ntime = 0\nx = 1\ny = 2" if kind == "inmotion" else "")
    exits = []
    for number, content in enumerate(damaged_files(kind, small, 8 if kind.startswith("mat") else 120)):
        Path("mutant").write_bytes(content)
        code, _, errors = run("inspect", "mutant") if number % 3 == 0 else run("convert", "mutant", "-o", "out.csv")
        exits.append(code)
        assert code == 0 or "mutant" in errors
    assert 2 in exits
    assert set(exits) <= {0, 2}


def test_an_archive_that_unpacks_too_far_is_refused(tmp_path):
    (tmp_path / "bomb.zip").write_bytes(builders.zipped({"raw/a.c3d": bytes(2**25 + 1)}))
    with pytest.raises(armid.ArmidError, match="above the limit"):
        armid.read(tmp_path / "bomb.zip")


def test_real_inmotion_logs(reference):
    setup = {
        "columns": {"x": 1, "y": 2, "command1": 5, "command2": 6, "time": 13, "fx": 14, "fy": 15},
        "units": {"time": "ms"},
    }
    first, _ = armid.read(reference / "recordings" / "inmotion", setup).trials
    assert (first.name, len(first.time)) == ("reach_10", 379)
    assert np.allclose(first.signals["position"][100], [0.070799, -0.070141], atol=6e-7)
    assert np.allclose(np.diff(first.time), 0.005)


@pytest.mark.parametrize(
    ("labels", "share"),
    [  # a fit of the hundred unperturbed trials is slow, so the settings are shared among the choices that have them
        ({}, [0, 5, 6, 11]),
        ({"perturbation": {"none": ["perturbation=1"]}}, [1, 2, 8, 9]),
        ({"include": ["perturbation=1"]}, [3, 4, 7, 10]),
        ({"exclude": ["perturbation=1"]}, range(12)),
    ],
)
def test_no_fit_of_real_voluntary_reaches_comes_without_a_warning(reference, labels, share):
    columns = {"x": "HandX", "y": "HandY", "fx": "HandXForce", "fy": "HandYForce", "perturbation": "TrialType"}
    setup = {
        "arm": GEOMETRY["arm"] | {"shoulder": [0.1, -0.3]},
        "columns": columns,
        "recording": {"rate": 1000},
        "sensor": {"force_on": "handle"},
        "trials": labels,
    }
    recording = armid.read(reference / "recordings" / "curl-field-reaches" / "reaches.mat", setup)
    assert len(recording.trials) + len(recording.excluded) == 120
    assert {len(trial.time) for trial in recording.trials} == {800}
    if "include" in labels:
        acceleration = np.concatenate(
            [smoothed(derivatives(t.signals["position"], 1e-3)[1], 1e-3, 13) for t in recording.trials]
        )
        force = np.concatenate([trial.signals["force"] for trial in recording.trials])
        assert (force * acceleration).sum() / np.square(acceleration).sum() == pytest.approx(-0.8, abs=0.05)
    models = [["inertia", "stiffness", "damping"], ["inertia", "damping"], ["inertia"]]
    settings = list(itertools.product(["auto", "ols"], models, [None, [0.1, 0.4]]))
    for method, terms, window in (settings[at] for at in share):
        assert codes(armid.fit(recording, method=method, terms=terms, window=window)) - {"no_instrument"}

"""Faults of the machine, absurd values, and outputs that must harm nothing."""

import errno
import io
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numba.core.caching import IndexDataCacheFile

import armid
from armid import ArmidError
from armid.files import write_files
from armid.parallel import in_parallel
from armid.reporting import fonts, save_study, save_table, study_folder, style
from armid.simulation import compiling
from tests.support import ROOT, design, worst_error

STORED = ROOT / "tests" / "stored"
SMALL = design({"measurement.rate": 100}, repeats=1, duration=0.6)
ROWS = "0.0,0.1,0.2\n" * 5


def refused(code, *place):
    return OSError(code, os.strerror(code), *place)


def refuse(monkeypatch, method, name, code=errno.EACCES):
    """Makes a method of Path fail for this file or folder, as permissions would for anyone but root."""
    usual = getattr(Path, method)

    def patched(path, *args, **kwargs):
        if any(isinstance(argument, Path) and name in argument.parts for argument in (path, *args)):
            raise refused(code, str(path))
        return usual(path, *args, **kwargs)

    monkeypatch.setattr(Path, method, patched)


def tree(folder="."):
    """Return the content of each file, and False for each folder."""
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture(scope="module")
def small():
    return armid.simulate(SMALL)


@pytest.fixture(scope="module")
def fit(small):
    return armid.fit(small)


@pytest.fixture
def run(run, small):
    small.save("s.csv")
    return run


@pytest.mark.parametrize("method", ["iterdir", "stat"])
@pytest.mark.parametrize("entry", [armid.read, armid.inspect, armid.calibrate])
def test_a_folder_without_permission_is_named(tmp_path, monkeypatch, method, entry):
    (tmp_path / "locked").mkdir()
    refuse(monkeypatch, method, "locked")
    with pytest.raises(ArmidError, match=r"locked.*Permission denied.*permissions"):
        entry(tmp_path / "locked")


def test_a_locked_file_takes_no_other_of_a_study_with_it(run, monkeypatch):
    refuse(monkeypatch, "stat", "locked")
    study = armid.study(pd.DataFrame({"file": ["s.csv", "locked/a.csv"], "subject": ["a", "b"]}), jobs=1)
    assert list(study.fits) == ["a"]
    assert "Permission denied" in study.failures["reason"][0]


@pytest.mark.parametrize(
    ("name", "remedy"), [("a" * 300, "shorter"), ("loop", "link"), ("loop/a", "link"), ("a\0", "odd characters")]
)
def test_impossible_names(run, fit, name, remedy):
    Path("loop").symlink_to("loop")
    for action in (fit.save, armid.Fit.load, armid.Setup.load):
        with pytest.raises(ArmidError, match=remedy):
            action(name)
    for arguments in (["fit", name], ["fit", "s.csv", "--save", name], ["study", "m.csv", "-o", name]):
        assert run(*arguments)[0] == 2


def test_a_folder_that_cannot_be_written_is_refused_before_the_work(run, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert "out: cannot be written (Permission denied)" in run("study", "absent.csv", "-o", "out")[2]


def test_a_full_disk_leaves_nothing_behind(run, monkeypatch):
    before = tree()
    refuse(monkeypatch, "write_bytes", "full", errno.ENOSPC)
    with pytest.raises(ArmidError, match=r"b\.txt.*No space.*Free some"):
        write_files({Path("new/a.txt"): "a", Path("new/full/b.txt"): "b"})
    assert tree() == before


@pytest.mark.parametrize(
    ("fault", "code", "words"), [(errno.ENOSPC, 2, "No space"), (errno.EPIPE, 0, "pipe"), (None, 2, "closed")]
)
def test_standard_output_that_fails(run, monkeypatch, fault, code, words):
    class Failing(io.StringIO):
        def flush(self):
            raise refused(fault)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Failing() if fault else None)
        exit_code, _, errors = run("fit", "s.csv", "--textbook", "--save", "f.json")
    assert exit_code == code
    assert words in errors
    assert "warning: [textbook_intervals]" in errors
    assert armid.Fit.load("f.json").intervals == "textbook"


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe as an invalid argument")
@pytest.mark.parametrize("arguments", [["--help"], ["check", "s.csv", "--watch"]])
def test_a_pipe_that_no_one_reads_ends_the_command_with_one_note(run, arguments):
    reading_end, writing_end = os.pipe()
    os.close(reading_end)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""}
    with open(writing_end, "w") as pipe:
        command = [sys.executable, "-m", "armid", *arguments]
        process = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True, env=environment, timeout=120)
    assert process.returncode == 0
    assert process.stderr == "armid: the pipe was closed before all of the output was read.\n"


def test_a_closed_standard_error_keeps_warnings_out_of_the_result(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", None)
        exit_code, output, _ = run("fit", "s.csv", "--textbook", "--json")
        assert run("fit", "absent.csv") == (2, "", "")
    assert exit_code == 0
    assert json.loads(output)["intervals"] == "textbook"


def test_no_memory_and_a_killed_worker(small, monkeypatch):
    monkeypatch.setattr("armid.estimation.pipeline.gather_signals", Mock(side_effect=MemoryError))
    with pytest.raises(ArmidError, match="not enough memory"):
        armid.fit(small)

    with pytest.raises(ArmidError, match="fewer jobs"):
        list(in_parallel(Mock(side_effect=BrokenExecutor), [1], 1, 1, None))


def test_a_full_disk_under_the_cache_of_compiled_code_is_an_armid_error(monkeypatch):
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", Mock(side_effect=refused(errno.ENOSPC)))
    not_yet_compiled = compiling.compile_cached(lambda random, deviation, values: None)
    monkeypatch.setattr("armid.simulation.experiment.add_white_noise", not_yet_compiled)
    with pytest.raises(ArmidError, match="No space"):
        armid.simulate(SMALL)


def places(value, path=()):
    """Yield the path of every key of a saved fit that is read back, and of the first item of every list and table of rows."""
    is_settings = path[-1:] in (("setup",), ("arm",))
    if is_settings or not isinstance(value, dict | list):
        return
    keys = list(value) if isinstance(value, dict) else range(len(value))
    if isinstance(value, list) or path in (("parameters",), ("geometry",), ("rig",)):
        keys = keys[:1]
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def test_a_saved_fit_with_a_wrong_type_anywhere_is_refused(fit, tmp_path):
    file = tmp_path / "fit.json"
    fit.save(file)
    saved = json.loads(file.read_text())
    derived = ("armid", "level", "hand", "contrasts", "predicted")
    saved = {key: value for key, value in saved.items() if key not in derived} | {"traces": saved["traces"][:1]}
    text = json.dumps(saved)
    file.write_text(text)
    assert armid.Fit.load(file).summary() == fit.summary()
    for *parents, key in places(saved):
        if str(key).endswith(("low", "high", "_se")) or (parents[:1] == ["parameters"] and key in ("se", "unit")):
            continue
        damaged = holder = json.loads(text)
        for parent in parents:
            holder = holder[parent]
        holder[key] = 1e200 if isinstance(holder[key], str) else "text"
        file.write_text(json.dumps(damaged))
        with pytest.raises(ArmidError, match=r"fit\.json.*damaged"):
            armid.Fit.load(file)


@pytest.mark.parametrize("change", [{"vaf": None}, {"vaf": 1e200}, {"window": [0]}, {"cells": []}, {"trials": -1}])
def test_a_damaged_entry_is_named(tmp_path, change):
    saved = json.loads((STORED / "fit-format-1.json").read_text())
    file = tmp_path / "f.json"
    file.write_text(json.dumps(saved | change))
    with pytest.raises(ArmidError, match="damaged" if "cells" in change else f"damaged: {next(iter(change))} is"):
        armid.Fit.load(file)


def test_a_damaged_entry_deep_in_a_fit_is_named_with_its_value(tmp_path):
    saved = json.loads((STORED / "fit-format-1.json").read_text())
    saved["parameters"]["a2"]["dof"] = -3
    file = tmp_path / "f.json"
    file.write_text(json.dumps(saved))
    with pytest.raises(ArmidError, match=r"parameters\.a2\.dof is -3, but must be a positive number\. Make it again"):
        armid.Fit.load(file)


@pytest.mark.parametrize("size", [1e200, -1e200])
def test_no_setting_takes_an_absurd_number(size):
    for settings in (armid.Setup(), armid.Design()):
        for section, table in settings.to_dict(defaults=True).items():
            for key, value in table.items():
                if value != () and np.asarray(value).dtype.kind == "f":
                    with pytest.raises(ArmidError, match=rf"{key} is -?1e\+200"):
                        settings.changed({f"{section}.{key}": np.full(np.shape(value), size)})
    for change in ({"model.fixed": {"k11": size}}, {"fit.profile": [0, size]}, {"fit.band": [0, size]}):
        with pytest.raises(ArmidError, match=r"1e\+200"):
            armid.Setup().changed(change)


@pytest.mark.parametrize("level", [0.9999999999999999, 1e-200, float("nan"), 95, "0.95"])
def test_an_extreme_level(fit, level):
    with pytest.raises(ArmidError, match="confidence level"):
        fit.to_dict(level)


def test_limits_refuse_at_once_and_are_in_the_manual():
    manual = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for limit, action in {
        "100": lambda: armid.Setup(fit={"profile": np.linspace(0, 1, 101)}),
        "20,000": lambda: design(repeats=2501, duration=0.02, onset=0),
        "1,000,000": lambda: armid.validate(SMALL, runs=10**12),
        "4096": lambda: list(in_parallel(str, [1], 1, 10**6, None)),
    }.items():
        with pytest.raises(ArmidError, match=rf"(limit of|up to) {limit}\b"):
            action()
        assert f"| {limit} |" in manual


def test_the_fastest_simulation_fits():
    fastest = design({"measurement.rate": 1e5}, repeats=1, directions=4, duration=0.6).quiet
    assert worst_error(armid.fit(armid.simulate(fastest), intervals="textbook", method="ols")) < 0.02


@pytest.mark.parametrize(
    "content",
    [
        (STORED / "recording-format-1.csv").read_bytes(),
        ("a preamble\n" * 200 + "t;HandX\n" + "0,01;1,5\n" * 5).encode("utf-16"),
        ROWS.replace(",", "\t").encode(),
        b"MATLAB 5.0 MAT-file" + bytes(range(256)),
    ],
    ids=["armid's", "a rig's", "bare", "binary"],
)
def test_no_output_replaces_a_recording(run, small, fit, content):
    Path("r.csv").write_bytes(content)
    for arguments in (
        *(["fit", flag, "r.csv", "s.csv"] for flag in ("--table", "--save", "--report", "--plot", "--bode")),
        *([command, "s.csv", "-o", "r.csv"] for command in ("convert", "torques")),
        ["optimize", "d.toml", "-o", "r.csv"],
        ["optimize", "d.toml", "-o", "e.toml", "--waveform", "r.csv"],
    ):
        assert "r.csv: this looks like a recording" in run(*arguments)[2]
    for save in (fit.save, small.save, lambda path: save_table(small.to_frame(), path)):
        with pytest.raises(ArmidError, match="looks like a recording"):
            save("r.csv")
    assert Path("r.csv").read_bytes() == content


def test_a_rerun_replaces_its_own_output(run, fit):
    for _ in range(2):
        assert run("fit", "s.csv", "--table", "t.csv", "--save", "f.json")[0] == 0
        assert run("convert", "s.csv", "-o", "c.csv")[0] == 0
        assert run("torques", "s.csv", "--fit", "f.json", "-o", "q.csv")[0] == 0
        save_table(fit.table(), "t.tex")
        save_table(fit.cov_params(), "covariance.csv")
        write_files({Path("d.toml"): SMALL.to_toml(whole=["protocol", "subject"])})
        write_files({Path("w.csv"): "trial,time,perturbation,command1,command2\n" + ROWS})
        for kind in style.FORMATS:
            style.save_figure(Figure((1, 1)), Path(f"f.{kind}"))


def test_a_simulated_study_replaces_only_a_simulated_one(run):
    for _ in range(2):
        armid.simulate_study("st", subjects=1)
    Path("st/truth.csv").unlink()
    assert "did not simulate" in run("simulate-study", "-o", "st", "--subjects", 1)[2]


def test_a_studys_rerun_leaves_all_new_or_all_old(run, monkeypatch):
    study = armid.study(pd.DataFrame({"file": ["s.csv"], "subject": ["a"]}), jobs=1)
    monkeypatch.setattr(study_folder, "study_page", lambda *_: "<!doctype html>")
    monkeypatch.setattr(study_folder, "write_subject_page", lambda _: ("<!doctype html>", []))
    monkeypatch.setattr(study_folder, "render_figure", lambda _, suffix, *dpi: b"%PDF" if suffix == "pdf" else b"<?xml")
    save_study(study, "out")
    shutil.copy("out/fits/1-a.json", "out/fits/2-gone.json")
    for name in ("figures/torque.png", "figures/mine.svg", "report.html"):
        Path("out", name).write_text("old")
    before = tree()
    with monkeypatch.context() as patch:
        refuse(patch, "replace", "warnings.csv")
        with pytest.raises(ArmidError, match=r"warnings\.csv.*close any program"):
            save_study(study, "out", figures="pdf")
    assert tree() == before
    save_study(study, "out", figures="pdf")
    left = {path.name for path in Path("out").glob("f*/*")}
    assert left == {"ellipses.pdf", "paired.pdf", "mine.svg", "1-a.json"}


def test_a_script_that_the_font_lacks_gives_one_message(run, monkeypatch, recwarn):
    def two_figures(*_):
        for label in ("安静", "負荷"):
            figure = Figure((1, 1))
            figure.suptitle(label)
            style.render_figure(figure, "png")

    monkeypatch.setattr(fonts, "list_fallback_families", list)
    fonts.one_font_warning()(two_figures)()
    assert [warning.category for warning in recwarn] == [fonts.FontWarning]
    monkeypatch.setattr("armid.cli.dynamics.run_body", two_figures)
    (line,) = run("body", "--upper-arm", 1, "--forearm", 1)[2].splitlines()
    assert line.startswith("warning: the figures' font lacks 安, 静")
    assert len(recwarn) == 1

"""The encoding of a text file: guessed, or named as [recording] encoding."""

import codecs
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import armid
from armid.files import decode, write_files
from tests.support import GEOMETRY, GEOMETRY_TOML, codes

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
ROWS = 40


def table_text(label, rows=ROWS):
    values = np.random.default_rng(0).normal(0, 0.01, (rows, 2)).round(6)
    table = pd.DataFrame({"time": np.arange(rows) / 500, "x": values[:, 0], "y": values[:, 1], "posture": label})
    return table.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def read(tmp_path):
    def read(content, encoding=None):
        (tmp_path / "s.csv").write_bytes(content)
        return armid.read(tmp_path / "s.csv", {"recording": {"encoding": encoding}})

    return read


@pytest.mark.parametrize("rows", [1, ROWS, 2000])
@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_unicode_and_western_text_is_guessed(encoding, rows):
    for label in ("rest", "°", "détente", "Größe ±5°", "“naïve” €"):
        text = table_text(label, rows)
        assert decode(text.replace("\n", "\r\n").encode(encoding)) == text


def test_short_text_full_of_symbols_is_not_garbled():
    for text, encoding in (("1.5\t−1\t→\tx\t=\nµ\tNaN\tx\t-0.002\tµ\n", "utf-8"), ("NaN|rest|€|=|-0.002\n", "cp1252")):
        assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["shift_jis", "gbk"])
def test_another_code_page_keeps_its_numbers_and_is_never_taken_for_utf_16(encoding):
    for rows in range(1, 12):
        for label in ("安静", "テスト"):
            assert decode(table_text(label, rows).encode(encoding)).startswith("time,x,y,posture\n0.0,")


def test_binary_data_that_is_also_valid_utf_16_is_not_replaced(tmp_path):
    counts = np.append(np.arange(0x4E01, 0x4E65), 0x4F00).astype("<u2")
    (tmp_path / "counts.bin").write_bytes(counts.tobytes())
    with pytest.raises(armid.ArmidError, match="looks like a recording"):
        write_files({tmp_path / "counts.bin": "anything"})


def test_a_file_that_belies_its_byte_order_mark_is_refused():
    with pytest.raises(armid.ArmidError, match="damaged"):
        decode(codecs.BOM_UTF8 + table_text("détente").encode("cp1252"))


@pytest.mark.parametrize(
    ("label", "encoding"), [("安静", "shift_jis"), ("安静", "GBK"), ("покой", "cp1251"), ("покой", "utf-16")]
)
def test_a_named_encoding_gives_the_labels(read, label, encoding):
    recording = read(table_text(label).replace("\n", "\r\n").encode(encoding), encoding)
    assert (recording.trials[0].labels, recording.warnings) == ({"posture": label}, ())


def test_the_warning_of_garbled_labels_names_the_key(read):
    (warning,) = read(table_text("покой").encode("cp1251")).warnings
    assert "[recording] encoding" in warning.message


@pytest.mark.parametrize(
    ("name", "advice"), [("shift_jiss", "Did you mean 'shift_jis'"), ("zip", "Choose from"), ("", "Choose from")]
)
def test_an_unknown_encoding_is_refused(tmp_path, name, advice):
    (tmp_path / "rig.toml").write_text(f'[recording]\nencoding = "{name}"')
    with pytest.raises(armid.ArmidError, match=rf"rig.toml.*\[recording\].*not the name of a text encoding. {advice}"):
        armid.Setup.load(tmp_path / "rig.toml")


@pytest.mark.parametrize(
    ("actual", "named", "line"),
    [("cp1251", "utf-8", 2), ("utf-16", "cp1251", 1), ("utf-8-sig", "cp1251", 1), ("cp1251", "ascii", 2)],
)
def test_bytes_that_are_not_in_the_named_encoding_are_refused(read, actual, named, line):
    with pytest.raises(armid.ArmidError, match=rf"s.csv, line {line}: this is not {named} text.*remove the key"):
        read(table_text("покой").encode(actual), named)


@pytest.mark.parametrize("encoding", ["shift_jis", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("zeros", [0, 99])
def test_a_file_that_is_cut_within_a_character_loses_its_last_row(read, encoding, zeros):
    recording = read(table_text("安静").rstrip().encode(encoding)[:-1] + bytes(zeros), encoding)
    assert (len(recording.trials[0].time), recording.trials[0].labels) == (ROWS - 1, {"posture": "安静"})
    assert codes(recording) == {"skipped"}
    assert f"line {ROWS + 1}: the file is cut short" in recording.warnings[0].message


def test_every_command_takes_the_encoding(run, table):
    content = table.rename(columns={"fx": "力"}).assign(posture="安静").to_csv(index=False).encode("shift_jis")
    Path("s.txt").write_bytes(content)
    setup = GEOMETRY_TOML + '[columns]\nfx = "力"\n[recording]\nencoding = "shift_jis"\n'
    Path("setup.toml").write_text(setup, encoding="utf-8")
    description = run("inspect", "s.txt")[1]
    assert "# 力" in description and 'encoding = "shift_jis"' in description

    assert run("convert", "s.txt", "-o", "out.csv")[0] == 0
    assert "encoding" not in Path("out.setup.toml").read_text(encoding="utf-8")
    assert armid.read("out.csv", "setup.toml").trials[0].labels["posture"] == "安静"

    assert run("fit", "s.txt", "--save", "fit.json")[0] == 0
    assert armid.Fit.load("fit.json").setup.recording.encoding == "shift_jis"

    Path("s.txt").write_bytes(content[: content.rindex("静".encode("shift_jis")) + 1])  # the rig is still writing
    code, output, _ = run("check", "s.txt", "--json")
    assert code == 0 and json.loads(output)["trials"] == table["trial"].nunique()


def test_a_study_takes_the_encoding(tmp_path, table):
    files = [str(tmp_path / f"s{number}.csv") for number in range(3)]
    for number, file in enumerate(files):
        stronger = table.assign(fx=table["fx"] * (1 + number / 20), fy=table["fy"] * (1 + number / 20))
        stronger.assign(condition="покой").to_csv(file, index=False, encoding="cp1251")
    manifest = pd.DataFrame({"file": files, "subject": ["a", "b", "c"]})
    study = armid.study(manifest, GEOMETRY | {"recording": {"encoding": "cp1251"}}, jobs=1)
    assert set(study.parameters["condition"]) == {"покой"}


def test_a_fit_without_an_encoding_is_saved_without_the_key(tmp_path, pulses):
    armid.fit(pulses).save(tmp_path / "fit.json")
    assert "encoding" not in (tmp_path / "fit.json").read_text(encoding="utf-8")

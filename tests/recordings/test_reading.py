from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import armid
from tests.support import GEOMETRY_TOML, codes, design


def test_a_saved_recording_reads_back(tmp_path):
    recording = armid.simulate(
        design({"arm.side": "left", "fit.cutoff": 10}, postures_deg=[[45, 60], [50, 100]], repeats=1)
    )
    recording.save(tmp_path / "s.csv")
    back = armid.read(tmp_path / "s.csv")
    pd.testing.assert_frame_equal(back.to_frame(), recording.to_frame(), rtol=1e-12)
    assert (back.setup.arm, back.setup.fit) == (recording.setup.arm, recording.setup.fit)


def test_mapping_units_and_the_forces_side(table):
    theirs = pd.DataFrame(
        {
            "n": table["trial"],
            "T": table["time"] * 1000,
            "HandX": table["x"] * 100,
            "HandY": table["y"] * 100,
            "Fx": -table["fx"],
            "Fy": -table["fy"],
        }
    )
    setup = {
        "columns": {"trial": 0, "time": "T", "x": "HandX", "y": "HandY"},
        "units": {"time": "ms", "position": "cm"},
        "sensor": {"force_on": "handle"},
    }
    pd.testing.assert_frame_equal(armid.read(theirs, setup).to_frame(), table.drop(columns="perturbation"))


def test_absolute_angles_in_degrees_with_an_offset_and_no_clock():
    table = armid.simulate(design(drive="torque", repeats=1)).to_frame()
    theirs = table.drop(columns="time").assign(
        q1=np.degrees(table["q1"]) + 90, q2=np.degrees(table["q1"] + table["q2"]), tau1=table["tau1"] - table["tau2"]
    )
    setup = {
        "arm": {"angle_offset_deg": [-90, 0]},
        "units": {"angle": "deg"},
        "recording": {"angles": "absolute", "rate": 1000},
    }
    pd.testing.assert_frame_equal(armid.read(theirs, setup).to_frame(), table)


def test_setups_are_found_in_order_and_equal_labels_are_separate_trials(tmp_path, table):
    table.to_csv(tmp_path / "a.csv", index=False)
    table.assign(fx=0.0).to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "setup.toml").write_text(GEOMETRY_TOML)
    (tmp_path / "b.setup.toml").write_text(GEOMETRY_TOML.replace("0.33", "0.35"))
    both = armid.read([tmp_path / "a.csv", tmp_path / "b.csv"])
    assert both.to_frame()["trial"].nunique() == 48
    assert [both.trials[0].arm.upper_arm, both.trials[-1].arm.upper_arm] == [0.33, 0.35]
    assert armid.read(tmp_path / "b.csv", tmp_path / "setup.toml").setup.arm.upper_arm == 0.33
    with pytest.raises(armid.ArmidError, match="same data"):
        armid.read([tmp_path / "a.csv"] * 2)


def test_a_table_that_armid_wrote_is_not_converted_twice(tmp_path, pulses):
    pulses.save(tmp_path / "s.csv")
    again = armid.read(
        tmp_path / "s.csv",
        {
            "units": {"position": "mm"},
            "columns": {"x": "HandX"},
            "sensor": {"force_on": "handle"},
            "fit": {"cutoff": 9},
        },
    )
    pd.testing.assert_frame_equal(again.to_frame(), pulses.to_frame())
    assert (again.setup.fit.cutoff, again.setup.arm.forearm, codes(again)) == (9, 0.34, {"already_converted"})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,x,fx,fy\n0,1,2,3\n", "'x' but no 'y'"),
        ("x,y\n0,1\n", "no column 'time'"),
        ("time,x,y\n0,1,2\n\n1,oops,2\n", "line 4, column 'x': 'oops' is not a number"),
        ("time,x,y\n0,1,2\n1,inf,2\n", "line 3, column 'x'"),
        ("time,x,y\n0,1,2\n1,1,2\n0.5,1,2\n", "line 4: time runs backwards"),
        ("time,x,y\n0,1,2\n0,1,3\n", "line 3: time stands still"),
        ("time,x,y\n0,1,2\n1,1\n", "line 3: the row has 2 cells"),
        ("time,x,y,X\n0,1,2,3\n", None),
        ("time,x,y,x\n0,1,2,3\n", "all named 'x'"),
        ("time,x,y,perturbation\n0,1,2,a\n1,1,2,b\n", "line 3: perturbation changes"),
        ("time,x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_bad_tables_are_refused_with_their_place(tmp_path, text, cause):
    (tmp_path / "s.csv").write_text(text)
    if cause is None:
        assert armid.read(tmp_path / "s.csv").to_frame()["x"][0] == 1
        return
    with pytest.raises(armid.ArmidError, match=f"s.csv.*{cause}"):
        armid.read(tmp_path / "s.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[arm]\nuper_arm = 0.3", r"\[arm\].*Did you mean 'upper_arm'"),
        ("[arm]\nupper_arm = 33", "from 0.02 to 2 m"),
        ("[arm]\nshoulder = 3", "list of 2"),
        ("[arms]", "Did you mean 'arm'"),
        ("[units]\nposition = 'yard'", "cannot be 'yard'"),
        ("[fit]\ncutoff = 1,5", "line 2"),
        ("[fit]\ncutoff = true", "finite number"),
        ("[columns]\nHandX = 'x'", "armid's name = the file's name"),
    ],
)
def test_bad_setups_are_refused(tmp_path, text, cause):
    (tmp_path / "rig.toml").write_text(text)
    with pytest.raises(armid.ArmidError, match=f"rig.toml.*{cause}"):
        armid.Setup.load(tmp_path / "rig.toml")


def test_converting_leaves_the_raw_file_and_its_setups_as_they_were(run, table):
    table.to_csv("s.txt", index=False)
    Path("setup.toml").write_text('[sensor]\nforce_on = "handle"')
    before = armid.read("s.txt").to_frame()
    assert run("convert", "s.txt", "-o", "s.csv")[0] == 0
    Path("setup.toml").write_text(GEOMETRY_TOML + '[sensor]\nforce_on = "handle"')
    for name in ("s.txt", "s.csv"):
        pd.testing.assert_frame_equal(armid.read(name).to_frame(), before)
        assert armid.read(name).setup.arm.forearm == 0.34
    Path("s.setup.toml").write_text("# mine")
    assert "will not replace" in run("convert", "s.txt", "--setup", "setup.toml", "-o", "s.csv")[2]
    assert codes(armid.read("s.txt", {"trials": {"exclude": ["typo.txt:3"]}})) == {"skipped"}


def test_events_take_the_unit_of_time_even_without_a_clock(table):
    setup = {"recording": {"rate": 500}, "units": {"time": "ms"}, "columns": {"event:GO": "go"}}
    assert armid.read(table.drop(columns="time").assign(go=150), setup).trials[0].events == {"GO": 0.15}


def test_inspect_takes_the_unit_that_puts_the_hand_within_reach(table):
    table[["x", "y"]] = 1000 * (table[["x", "y"]] - [0, 0.5])
    summary = armid.inspect(table, {"arm": {"upper_arm": 0.33, "forearm": 0.34, "shoulder": [0, -0.5]}}).summary()
    assert 'position = "mm"' in summary


def test_a_pattern_may_take_in_the_setup_that_is_used_anyway(run, pulses):
    pulses.save("s1.csv")
    assert run("fit", "s1*", "--json") == run("fit", "s1.csv", "--json")
    Path("s1.setup.toml").rename("s1-lab.toml")
    assert run("fit", "s1*", "--setup", "s1-lab.toml")[0] == 0


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("s1-old.toml", GEOMETRY_TOML.encode(), "a setup"),
        ("s1.json", b'{"armid": "1", "parameters": {}}', "a saved fit"),
        ("s1.PNG", b"\x89PNG\r\n\x1a\n" + bytes(64), "a saved fit, a figure"),
        ("s1-table.csv", b"parameter,estimate,low,high\r\nk11,15.1,14.2,16.0\r\n", "a table of armid's results"),
    ],
)
def test_what_lies_beside_a_recording_is_named_for_what_it_is(run, pulses, name, content, kind):
    pulses.save("s1.csv")
    Path(name).write_bytes(content)
    code, _, errors = run("fit", "s1*")
    assert code and f"{name}: this is {kind}" in errors

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import DESIGNS


def test_simulate_then_fit(run):
    assert run("simulate", DESIGNS / "left-arm.toml", "-o", "s.csv", "--seed", 3)[:2] == (0, "")
    code, output, errors = run("fit", "s*.csv", "--json", "--level", 0.9, "--plot", "fit.svg")
    result = json.loads(output, parse_constant=pytest.fail)
    assert (code, errors) == (0, "")
    assert [result[key] for key in ("format", "method", "level", "trials", "warnings")] == [1, "iv", 0.9, 24, []]
    k11 = result["parameters"]["k11"]
    assert k11["unit"] == "N m/rad"
    assert k11["estimate"] == pytest.approx(10.8, abs=1)
    assert 1.64 < (k11["high"] - k11["estimate"]) / k11["se"] < 1.8
    assert "<svg" in Path("fit.svg").read_text()
    code, output, errors = run("fit", "s.csv", "--textbook")
    assert "textbook interval" in output and "Do not report" in output
    assert "textbook_intervals" in errors


def test_demo(run):
    code, output, _ = run("demo", "-o", "out")
    assert code == 0
    lines = output.splitlines()
    assert len(lines) <= 32 and max(map(len, lines)) <= 110
    held = []
    for line in lines:
        row = re.fullmatch(r"  [akb]\d\S* \D+ ([\d.]+) (.*)", line)  # a parameter, its truth, and its intervals
        if row:
            held += [
                float(low) <= float(row[1]) <= float(high) for low, high in re.findall(r"([-\d.]+) to ([\d.]+)", row[2])
            ]
    assert len(held) == 3 + 3 * 8
    assert f"{sum(held)} of the {len(held)} total intervals" in output
    assert Path("out/fit.png").read_bytes().startswith(b"\x89PNG")


def test_failures_exit_2_and_write_nothing(run):
    Path("wild.toml").write_text("[subject]\nstiffness = [[-900, 0], [0, -900]]")
    Path("s.setup.toml").write_text("[protocol]\nrepeats = 1")
    for arguments, cause in (
        (["simulate", "wild.toml", "-o", "out.csv"], "wild.toml: trial 1"),
        (["simulate", "s.setup.toml", "-o", "s.csv"], "would replace an input"),
        (["simulate", "s.setup.toml", "-o", "wild.toml/x.csv"], "cannot be written"),
        (["fit", "absent.csv"], "no such file"),
        (["fit", "absent.csv", "--level", 95], "between 0 and 1"),
    ):
        code, output, errors = run(*arguments)
        assert (code, output) == (2, "")
        assert cause in errors
    assert sorted(path.name for path in Path().iterdir()) == ["s.setup.toml", "wild.toml"]


def test_help_loads_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "armid", "--help"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "armid.cli" in loaded
    assert not loaded & {"msgspec", "numpy", "scipy", "pandas", "numba", "matplotlib"}

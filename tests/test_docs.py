"""Runs what the manual shows. A TOML block that starts with '# NAME.toml' is saved under that name first."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from environment import FOLDER
from hatchling.builders.wheel import WheelBuilder

import armid
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BRIEFLY = {"validate": ["--runs", 3, "--jobs", 1], "optimize": ["--jobs", 1, "--keep", "postures", "--keep", "kind"]}
OWN_TESTS = ("python scripts/demo.py", "python scripts/check.py", "pip install")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, run):
    shutil.copytree(ROOT / "data", "data")
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, namespace)
        elif language == "toml":
            table = tomllib.loads(block)
            (armid.Design if {"subject", "protocol", "measurement"} & set(table) else armid.Setup).from_dict(table)
            if name := re.match(r"# (\S+\.toml)", block):
                Path(name[1]).write_text(block, encoding="utf-8")
        elif language == "sh":
            for words in (
                shlex.split(line, comments=True) for line in block.splitlines() if not line.startswith(OWN_TESTS)
            ):
                if words[0] == "armid":
                    code, _, errors = run(*words[1:], *BRIEFLY.get(words[1], []))
                    assert code == 0, errors
                else:
                    brief = ["--quick"] if "benchmark" in words[1] else ["--runs", "2"]
                    subprocess.run(
                        [sys.executable, ROOT / words[1], *words[2:], *brief], check=True, capture_output=True
                    )
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for module in (armid, armid.mechanics, armid.reporting):
        for name in module.__all__:
            assert getattr(module, name)
            assert re.search(rf"`(armid\.)?{name}\b", reference), name


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    program = (
        "import armid.cli; assert 'site' in armid.cli.__file__.split(__import__('os').sep); armid.cli.main(['demo'])"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert (tmp_path / "armid-demo" / "fit.png").exists()


@pytest.mark.skipif(Path(sys.prefix) != FOLDER, reason="would install into .venv; scripts/check.py runs it")
def test_the_demo_script(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "demo.py", "-o", tmp_path], check=True)
    assert (tmp_path / "fit.png").exists()

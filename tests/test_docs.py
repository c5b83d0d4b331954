"""Runs what the manual shows, as scripts/manual/running.py describes. scripts/check.py builds the site."""

import doctest
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from environment import FOLDER
from hatchling.builders.wheel import WheelBuilder
from manual import interface, navigation
from manual.running import BLOCK, PAGES, WORKED, pictures, run_page

import armid
from tests.support import ROOT

NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for shown, printed in run_page(page):
        agree = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        assert agree, f"The page shows\n{shown}but prints\n{printed}Run scripts/refresh_manual.py."
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
    for picture in pictures(page) if page in WORKED else ():
        assert Path(picture.name).exists(), f"the page's code does not draw {picture.name}"


@pytest.mark.parametrize("page", WORKED, ids=lambda page: page.name)
def test_a_worked_page_quotes_only_numbers_from_its_code_and_output(page):
    text = page.read_text(encoding="utf-8").partition("\n## Source")[0]
    prose = re.sub(r"\(\d{4}\)|95%|^#+ \d\.", "", BLOCK.sub("", text), flags=re.MULTILINE)  # years, the level, steps
    shown = {number for _, block in BLOCK.findall(text) for number in NUMBER.findall(block)}
    assert set(NUMBER.findall(prose)) <= shown


def test_the_navigation_follows_the_readme_and_refuses_a_page_in_no_table():
    readme = (
        "# Title\n| [Early](docs/c.md) | |\n## Manual\n### Start\n| Page | Topic |\n| [A](docs/a.md) | [C](docs/c.md) |\n"
        "### More\n| [B](docs/b.md) | |\n## Licence\n| [Late](docs/c.md) | |\n"
    )
    assert navigation.groups(readme, ["docs/a.md", "docs/b.md"]) == {
        "Start": {"docs/a.md": "A"},
        "More": {"docs/b.md": "B"},
    }
    with pytest.raises(SystemExit, match=r"docs/c\.md"):
        navigation.groups(readme, ["docs/a.md", "docs/c.md"])


def test_the_site_shows_only_the_members_that_the_reference_lists():
    reference = "| `fit()` | A `Fit`, with `.cells` |\n| `Fit` | `.params`, `Fit.load(path)`, `.vaf`, `.frequency` |"
    assert interface.public_members("Fit", armid.Fit, reference) == ["params", "load", "vaf"]


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    for module in (armid, armid.mechanics, armid.reporting):
        for name in module.__all__:
            assert getattr(module, name)
            assert re.search(rf"`(armid\.)?{name}\b", reference), name


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    # numba uses the checkout's compiled code only if the wheel holds the very same sources.
    cache = Path("armid", "simulation", "__pycache__")
    if (ROOT / cache).is_dir():
        shutil.copytree(ROOT / cache, tmp_path / "site" / cache, ignore=shutil.ignore_patterns("*.pyc*", "*.tmp*"))
    program = (
        "import armid.cli; assert 'site' in armid.cli.__file__.split(__import__('os').sep); armid.cli.main(['demo'])"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert (tmp_path / "armid-demo" / "fit.png").exists()


@pytest.mark.skipif(Path(sys.prefix) != FOLDER, reason="would install into .venv; scripts/check.py runs it")
def test_the_demo_script(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "demo.py", "-o", tmp_path], check=True)
    assert (tmp_path / "fit.png").exists()

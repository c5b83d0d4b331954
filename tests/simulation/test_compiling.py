"""The cache of compiled code: when it is used, when it is renewed, and where it goes."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

# A compiled function whose result depends on another file. The script prints it, and whether it came from the cache.
PROBE = """
from armid.mechanics.muscles import passive_force
from armid.simulation.compiling import compile_cached

@compile_cached
def stretched_force():
    return passive_force(1.6)

print(stretched_force(), bool(stretched_force.stats.cache_hits))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package that may be edited, with the probe beside it."""
    folder = tmp_path / "install"
    shutil.copytree(ROOT / "armid", folder / "armid", ignore=shutil.ignore_patterns("__pycache__"))
    (folder / "probe.py").write_text(PROBE)
    return folder


def run_probe(install, **variables):
    environment = os.environ | {"PYTHONPATH": str(install)} | variables
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "probe.py"]
    force, was_cached = subprocess.check_output(command, cwd=install, env=environment, text=True).split()
    return float(force), was_cached == "True"


def test_the_cache_is_used_until_a_function_in_another_file_is_edited(install):
    force, _ = run_probe(install)
    assert run_probe(install) == (force, True)

    with (install / "armid" / "mechanics" / "muscles.py").open("a") as file:
        file.write("_PASSIVE_SCALE *= 2\n")
    assert run_probe(install) == (pytest.approx(2 * force), False)


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the user's cache folder only on Linux")
def test_an_install_that_cannot_hold_the_cache_uses_the_users_folder(install, tmp_path):
    (install / "__pycache__").touch()  # a file in the folder's place stops even root, which permissions do not
    run_probe(install, XDG_CACHE_HOME=str(tmp_path / "user"))
    assert list((tmp_path / "user").rglob("probe.stretched_force*.nbi"))

import gc
import os
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

import armid
from armid.cli import main

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare the garbage collector from searching all that was imported, and let it search the rest less often."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def reference():
    """The folder of cases from an independent simulator and recordings from real hardware."""
    if not (folder := os.environ.get("ARMID_REFERENCE_DATA")):
        pytest.skip("ARMID_REFERENCE_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def pulses():
    return armid.simulate({"measurement": {"rate": 500, "command": False}})


@pytest.fixture
def table(pulses):
    return pulses.to_frame()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and gives (exit code, output, errors)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        return code, *capsys.readouterr()

    return run

"""Time and peak memory of whole commands as their input grows. Needs Linux or macOS."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import armid
from benchmarks.peers import median_seconds

# Through a small parent, since a child starts with its parent's peak memory on record.
_MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "armid", *sys.argv[1:]], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""
_SMALL_PARENT = "import subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:]], check=True)"
_CUT = """
import resource, sys, time
import scipy.interpolate, scipy.signal
from armid import read
def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
before, start = peak(), time.process_time()
recording = read(sys.argv[1], {"trials": {"trigger": "TTL", "cut": [-0.15, 0.65]}})
print(len(recording.trials), time.process_time() - start, peak() - before)
"""


def command(*arguments: object) -> tuple[float, float]:
    """The seconds that an armid command takes, and the peak MiB of its largest process."""
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", _MEASURE, *map(str, arguments)])
    return time.perf_counter() - start, float(peak)


def long_recording(quick: bool) -> Iterator[str]:
    stochastic = {"kind": "stochastic", "repeats": 1, "amplitude": 4}
    pairs = {
        "one trial of {duration} s": [stochastic | {"duration": seconds} for seconds in ((5,) if quick else (60, 600))],
        "8 pulses x {repeats} repeats": [{"repeats": repeats} for repeats in (() if quick else (3, 30))],
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.csv"
        for label, protocols in pairs.items():
            for protocol in protocols:
                armid.simulate({"protocol": protocol}).save(path)
                (seconds, peak), start = command("fit", path), time.perf_counter()
                armid.fit(armid.read(path)).summary()
                warm = time.perf_counter() - start
                yield f"fit, {label.format(**protocol)} at 1 kHz: {seconds:.1f} s, {peak:.0f} MiB; in Python {warm:.2f} s"


def _continuous(path: Path, seconds: float) -> None:
    """Pulses at 1 kHz, end to end, with fresh noise and a trigger but no labels."""
    quiet = {"command": False, "position_noise": 0, "force_noise": 0}
    block, random = armid.simulate({"measurement": quiet}).to_frame(), np.random.default_rng(0)
    rows = np.arange(round(1000 * seconds))
    signals = block[["x", "y", "fx", "fy"]].iloc[rows % len(block)].reset_index(drop=True)
    signals += random.standard_normal(signals.shape) * [2e-5, 2e-5, 0.1, 0.1]
    signals.round(6).assign(time=rows / 1000, TTL=1 * (rows % 800 // 10 == 15)).to_csv(path, index=False)


def reading(quick: bool) -> Iterator[str]:
    """Since version 3.1, pandas reads a path on all cores and an open file on one. armid uses one."""
    minutes = 0.2 if quick else 10
    design = {
        "protocol": {"kind": "stochastic", "duration": 60 * minutes, "repeats": 1},
        "measurement": {"command": False},
    }
    labelled = armid.simulate(design).to_frame()
    tables = {
        "six decimals": labelled.drop(columns=["trial", "perturbation"]).round(6),
        "all digits and labels": labelled,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"

        def read_on_one_core() -> None:
            with path.open("rb") as file:
                pd.read_csv(file)

        for name, table in tables.items():
            table.to_csv(path, index=False)
            calls = (lambda: armid.read(path), read_on_one_core, lambda: pd.read_csv(path))
            ours, one_core, all_cores = median_seconds(*calls, rounds=1 if quick else 9)
            yield (
                f"armid.read of {minutes} min at 1 kHz, {name}: {ours:.2f} s, {ours / one_core:.1f} times as long as "
                f"pandas.read_csv on one core, and {ours / all_cores:.1f} times as long as on all"
            )


def cutting(quick: bool) -> Iterator[str]:
    """The CPU time and the growth of peak memory, both without starting Python and importing: medians of five runs."""
    with tempfile.TemporaryDirectory() as folder:
        path, measured = Path(folder) / "log.csv", []
        for minutes in (0.2,) if quick else (6, 60):
            _continuous(path, 60 * minutes)
            runs = [
                subprocess.check_output([sys.executable, "-c", _SMALL_PARENT, _CUT, path]).split()
                for _ in range(1 if quick else 5)
            ]
            trials, seconds, grown = np.median(np.array(runs, dtype=float), axis=0)
            measured.append((seconds, grown))
            yield "read and cut {} min at 1 kHz into {} trials: {:.2f} s of CPU, {:.0f} MiB".format(
                minutes, int(trials), *measured[-1]
            )
    if not quick:
        yield "an hour against six minutes: {:.1f} times the time, {:.1f} times the memory".format(
            *np.divide(measured[1], measured[0])
        )


def many_runs(quick: bool) -> Iterator[str]:
    design = Path(__file__).parents[2] / "data" / "designs" / "pulses.toml"
    for runs in (2,) if quick else (100, 1000):
        yield "validate, {} runs: {:.1f} s, {:.0f} MiB".format(
            runs, *command("validate", design, "--runs", runs, "--jobs", 1)
        )


def whole_study(quick: bool) -> Iterator[str]:
    for subjects in () if quick else (20, 200):
        with tempfile.TemporaryDirectory() as folder:
            manifest = armid.simulate_study(folder, subjects=subjects)
            (manifest.parent / "recordings" / "002-loaded.csv").write_bytes(bytes(range(256)))
            measured = command("study", manifest, "-o", manifest.parent / "results", "--jobs", 1)
            yield "study, {} subjects x 3 conditions, one file corrupt: {:.1f} s, {:.0f} MiB".format(
                subjects, *measured
            )

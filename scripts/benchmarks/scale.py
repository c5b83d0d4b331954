"""Time and peak memory of whole commands as their input grows. Needs Linux or macOS."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import armid

# Through a small parent, since a child starts with its parent's peak memory on record.
_MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "armid", *sys.argv[1:]], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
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

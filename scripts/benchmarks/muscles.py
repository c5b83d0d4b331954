"""The time to simulate a recording of the six-muscle arm, beside OpenSim's for the model that it is taken from."""

import importlib.util
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import armid

ARM26 = {
    "arm": {"upper_arm": 0.29042, "forearm": 0.32},
    "subject": {"inertia": (0.20335, 0.07059, 0.08087), "tendon_strain": 0.033},
    "robot": {"mass": 0, "damping": 0},
    "protocol": {"postures_deg": [[45, 113.94]]},
    "measurement": {"rate": 500},
}
# name: (the kind of input, the activation, changes to the design)
CASES = {
    "24 pulses of 0.8 s": ("pulse", 0.15, {}),
    "30 s of stochastic force": (
        "stochastic",
        0.05,
        {"protocol.duration": 30, "protocol.repeats": 1, "protocol.amplitude": 4},
    ),
}


def armid_seconds(design: armid.Design, rounds: int) -> float:
    """The median time of a compiled `simulate`. Each round has a new design, so that nothing is kept from the last."""
    times = []
    for turn in range(rounds + 1):
        start = time.perf_counter()
        armid.simulate(design.changed({"protocol.waveform_seed": turn}))
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def opensim_seconds(script: Path, kind: str, activation: float) -> float:
    """The time that the script reports for one recording, which leaves out its imports and its writing of files.

    It is run as `script STEM --kind KIND --activation A`, and must write `seconds` into STEM.truth.json.
    """
    with tempfile.TemporaryDirectory() as folder:
        arguments = [sys.executable, str(script.resolve()), "arm", "--kind", kind, "--activation", str(activation)]
        subprocess.run(arguments, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return float(json.loads(Path(folder, "arm.truth.json").read_text(encoding="utf-8"))["seconds"])


def six_muscles(quick: bool, opensim_script: Path | None = None) -> Iterator[str]:
    if opensim_script and not importlib.util.find_spec("opensim"):
        yield "OpenSim is not installed, so it is not timed."
        opensim_script = None
    for name, (kind, activation, changes) in CASES.items():
        changes = changes | {"protocol.kind": kind, "subject.co_contraction": activation}
        ours = armid_seconds(armid.Design.from_dict(ARM26).changed(changes), rounds=1 if quick else 15)
        yield f"armid.simulate, six muscles, {name}: {1000 * ours:.0f} ms"
        if opensim_script:
            theirs = opensim_seconds(opensim_script, kind, activation)
            yield f"    OpenSim: {theirs:.1f} s, {theirs / ours:.0f} times as long"

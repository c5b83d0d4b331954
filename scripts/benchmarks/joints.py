"""How the time and the memory of a fit grow with the joints."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from independent import mujoco_arm

import armid
from benchmarks.peers import median_seconds
from benchmarks.scale import command


def seven_joints(quick: bool) -> Iterator[str]:
    """Both have torque pulses of 0.8 s at 1 kHz."""
    trials = 28 if quick else 100
    two = armid.simulate({"protocol": {"drive": "torque", "amplitude": 1.5, "directions": trials // 2, "repeats": 2}})
    urdf = armid.arm_urdf(joints=7, mass=75, upper_arm=0.31, forearm=0.34)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "arm.urdf").write_text(urdf)
        mujoco_arm.record(mujoco_arm.load(urdf), 0, trials, stride=2).to_csv(folder / "seven.csv", index=False)
        setups = {"without a chain": "[model]\njoints = 7\n", "with a chain": "[arm]\nchain = 'arm.urdf'\n"}
        for label, setup in list(setups.items())[quick:]:
            (folder / "setup.toml").write_text(setup)
            seven = armid.read(folder / "seven.csv")
            calls = (lambda recording=recording: armid.fit(recording) for recording in (two, seven))
            of_two, of_seven = median_seconds(*calls, rounds=1 if quick else 5)
            peak = 0 if quick else command("fit", folder / "seven.csv")[1]
            times = f"{of_seven:.2f} s, {of_seven / of_two:.0f} times as long as of two"
            yield f"fit, {trials} trials of 7 joints {label}: {times}; {peak:.0f} MiB"

"""Checks fits of three and four joints on arms that MuJoCo simulates, with masses that differ from the URDF's."""

import argparse
import tempfile
from pathlib import Path

import joblib
import numpy as np
from independent import mujoco_arm
from scipy import ndimage

import armid

BODY = {"mass": 75, "upper_arm": 0.31, "forearm": 0.34}
EXACT_SENSORS = {"delay": 0, "force_gain": 0, "muscle_lag": 0, "angles_deg": 0, "lengths": 0}
# Each has its joints, and whether it has a chain, is pushed at the hand, and is measured with errors of the usual size.
CASES = {
    "Four joints under gravity": (4, True, False, False),
    "The same, with errors of measurement": (4, True, False, True),
    "The same, pushed by a wrench": (4, True, True, True),
    "The same, without a chain": (4, False, False, True),
    "A planar arm with a wrist": (3, True, False, False),
    "The same, with errors of measurement ": (3, True, False, True),
}


def experiment(seed, urdf_path, joints, has_chain, has_wrench, has_errors):
    """Return the largest error of I, K and B as a share of scale, the share of each that is covered, and any warning."""
    random = np.random.default_rng([seed, joints])
    lengths = BODY["upper_arm"], BODY["forearm"]
    upper_arm, forearm = random.normal(lengths, 0.01) if has_errors else lengths
    urdf = armid.arm_urdf(joints=joints, mass=BODY["mass"], upper_arm=upper_arm, forearm=forearm)
    model = mujoco_arm.load(urdf, random.normal(1, 0.1, mujoco_arm.load(urdf).nbody))
    table = mujoco_arm.record(model, seed, steady_wrench=np.array([0, -15, 10, 0, 0, 0]) if has_wrench else None)
    angles = list(table.filter(regex="^q"))
    posture = table[angles].mean().to_numpy()
    if has_errors:
        zeros = random.normal(0, np.radians(2), joints)
        gain, delay = random.normal([1, 0], [0.01, 0.005])
        for load in table.filter(regex="^(tau|[fm][xyz])"):
            table[load] = gain * ndimage.shift(table[load], delay * 250, order=5, mode="nearest")
        table[angles] += zeros
    arm = {"chain": str(urdf_path), "contact": "hand"} if has_chain else {}
    uncertainty = {"muscle_lag": 0} if has_errors else EXACT_SENSORS
    fit = armid.fit(armid.read(table, {"arm": arm, "model": {"joints": joints}, "uncertainty": uncertainty}))

    truth = np.reshape([mujoco_arm.at_rest(model, posture)[0], *mujoco_arm.impedance(joints)], (3, -1))
    estimate, low, high = (
        fit.table()[name].to_numpy().reshape(3, -1) for name in ("estimate", "total_low", "total_high")
    )
    errors = np.abs(estimate - truth).max(axis=1) / truth.max(axis=1)
    is_warned = any(notice.code != "rig_corrected" for notice in fit.warnings)
    return [*errors, *((low <= truth) & (truth <= high)).mean(axis=1), is_warned]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    print("| Arm | Worst entry of K: median, largest | Within 8% | Worst of I, B | Coverage of I, K, B | Warned |")
    with tempfile.TemporaryDirectory() as folder:
        for name, case in CASES.items() if runs > 2 else list(CASES.items())[-1:]:
            path = Path(folder) / "arm.urdf"
            path.write_text(armid.arm_urdf(joints=case[0], **BODY))
            jobs = (joblib.delayed(experiment)(seed, path, *case) for seed in range(runs))
            inertia, stiffness, damping, *held, warned = np.transpose(
                joblib.Parallel(n_jobs=-1 if runs > 2 else 1)(jobs)
            )
            print(
                f"| {name.strip()} | {np.median(stiffness):.1%}, {stiffness.max():.1%} | {np.mean(stiffness < 0.08):.0%} | "
                f"{np.median(inertia):.1%}, {np.median(damping):.1%} | {', '.join(f'{each.mean():.1%}' for each in held)} | "
                f"{warned.mean():.0%} |",
                flush=True,
            )

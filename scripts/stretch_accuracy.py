"""Checks the passive curve and the reflex's threshold on patients who are simulated without armid's code."""

import argparse
from pathlib import Path

import joblib
import numpy as np
from independent import clinic

import armid

STRETCH_MODEL = {"terms": ["inertia", "damping", "passive"], "reflex": ["threshold"]}
SWING_MODEL = {"terms": ["inertia", "stiffness", "damping", "gravity"], "fixed": {"g1": 1.0}}
ANGLES = np.linspace(0.65, 2.05, 15)


def holds(row, truth):
    return row["low"] <= truth <= row["high"]


def repeat(work, runs, *arguments):
    jobs = (joblib.delayed(work)(seed, *arguments) for seed in range(runs))
    return np.array(joblib.Parallel(n_jobs=-1 if runs > 2 else 1)(jobs), dtype=float)


def stretch_a_patient(seed, simulator):
    random = np.random.default_rng([seed, 1])
    gain, threshold, lead = random.uniform([1.5, 1.3, 0.1], [8, 2.1, 0.35])
    fit = armid.fit(armid.read(simulator.stretches(seed, gain, threshold, lead)), **STRETCH_MODEL)
    table, curve, truth = fit.table(), fit.passive_curve(ANGLES), simulator.passive(ANGLES)
    angle, damping = table.loc["threshold_angle"], table.loc["b11"]
    return [
        [abs(angle["estimate"] - threshold), holds(angle, threshold)],
        [abs(damping["estimate"] / 0.25 - 1), holds(damping, 0.25)],
        [np.abs(curve["estimate"] - truth).max(), np.mean((curve["low"] <= truth) & (truth <= curve["high"]))],
    ]


def hold_a_patient(seed, back):
    """Return the errors and the coverage of the threshold and the gain, and whether a tonic reflex was warned of."""
    gain, threshold, lead, tonic = np.random.default_rng([seed, 2]).uniform([1.5, 1.3, 0.1, 0.3], [8, 1.9, 0.35, 1])
    recording = armid.read(clinic.stretches(seed, gain, threshold, lead, rate=250, tonic=tonic, back=back))
    fit = armid.fit(recording, **STRETCH_MODEL)
    angle, fitted_gain = fit.table().loc["threshold_angle"], fit.table().loc["threshold_gain"]
    errors = [angle["estimate"] - threshold, fitted_gain["estimate"] / gain - 1]
    is_warned = any(notice.code == "reflex_at_rest" for notice in fit.warnings)
    return [*errors, holds(angle, threshold), holds(fitted_gain, gain), is_warned]


def report_tonic_reflexes(runs):
    print("| Stretch | Median error of the threshold, and of the gain | Their coverage | Warned |")
    for name, back in (("Moved back", True), ("One way", False))[: 2 if runs > 2 else 1]:
        results = repeat(hold_a_patient, runs, back)
        angle, gain = np.median(np.abs(results[:, :2]), axis=0)
        angle_held, gain_held, warned = results[:, 2:].mean(axis=0)
        print(f"| {name} | {angle:.3f} rad, {gain:.1%} | {angle_held:.0%}, {gain_held:.0%} | {warned:.0%} |")


def drop_a_patient(seed, simulator):
    recording = armid.read(simulator.swings(seed, np.random.default_rng([seed, 1]).uniform(0.3, 2)))
    damping = armid.fit(recording, **SWING_MODEL, reflex=["threshold"]).table().loc["b11"]
    return [[abs(damping["estimate"] / 0.25 - 1), holds(damping, 0.25)]]


def finds_a_reflex(seed, simulator):
    stretched = armid.fit(armid.read(simulator.stretches(seed)), **STRETCH_MODEL)
    dropped = armid.fit(armid.read(simulator.swings(seed)), **SWING_MODEL, reflex=["threshold"])
    return [stretched.params["threshold_gain"] != 0, dropped.params["threshold_gain"] != 0]


def report(runs, simulator=clinic):
    patients = [repeat(work, runs, simulator) for work in (stretch_a_patient, drop_a_patient)]
    results = np.hstack(patients).transpose(1, 2, 0)
    limits = {"Threshold, rad": 0.05, "B, as a share": 0.1, "Worst point of the curve, N m": 0.15, "B in a swing": 0.1}
    print("| Quantity | RMS error | Limit | Fits within it | Coverage |")
    for (name, limit), (errors, coverage) in zip(limits.items(), results, strict=True):
        within = np.mean(errors <= limit)
        print(f"| {name} | {np.sqrt(np.mean(errors**2)):.3f} | {limit} | {within:.1%} | {coverage.mean():.1%} |")
    stretched, dropped = repeat(finds_a_reflex, runs, simulator).mean(axis=0)
    print(f"A healthy joint was given a reflex in {stretched:.1%} of stretches and {dropped:.1%} of swings.")


def report_knees(folder):
    """Each file is one real swing, with the setup.toml that gives its columns and its inertia."""
    print("| Swing | First swing | Relaxation index | Oscillations | B | Checks that fail | B with a threshold |")
    for path in sorted(folder.glob("*.mat")):
        recording = armid.read(path)
        swing = armid.pendulum(recording).table().iloc[0]
        plain, with_reflex = armid.fit(recording), armid.fit(recording, reflex=["threshold"])
        failed = [notice.code for notice in plain.warnings if notice.code in plain.checks.index]
        rows = (fit.table().loc["b11"] for fit in (plain, with_reflex))
        before, after = ("{estimate:.2f} ({low:.2f} to {high:.2f})".format(**row) for row in rows)
        measures = f"{swing['first_swing_deg']:.1f}° | {swing['relaxation_index']:.2f} | {swing['oscillations']}"
        print(f"| {path.stem} | {measures} | {before} | {', '.join(failed)} | {after} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--knees", type=Path, metavar="FOLDER", help="report on real swings instead")
    options = parser.parse_args()
    if options.knees:
        report_knees(options.knees)
    else:
        report(options.runs)
        report_tonic_reflexes(max(options.runs // 4, 1))

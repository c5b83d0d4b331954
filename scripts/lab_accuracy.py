"""Total intervals and the model's checks in a flawed lab, on an independent simulator: docs/validation.md."""

import argparse
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from independent import arm
from independent.arm import LENGTHS, TRUTH, Rig, Subject

import armid
from armid.parallel import in_parallel

PROTOCOLS = {"Pulses": arm.pulses(), "Displacements": arm.displacements(), "Stochastic": arm.stochastic()}
SCALE = np.concatenate([arm.INERTIA, [16] * 4, [2.4] * 4])
VARYING = Subject(variability=0.1)
KNOWN = {
    "arm": {"upper_arm": LENGTHS[0], "forearm": LENGTHS[1], "shoulder": (0, 0)},
    "uncertainty": {"shoulder": 0, "lengths": 0, "handle_mass": 0, "force_gain": 0},
}
# name: (protocol, subject, rig, the code that should name it)
PLANTED = {
    "Voluntary correction": ("Pulses", Subject(correction=(4, 0.15)), Rig(), "delayed_response"),
    "Softening": ("Pulses", Subject(softening=np.radians(1)), Rig(), "nonlinear"),
    "Drift": ("Pulses", Subject(drift=-0.6), Rig(), "drift"),
    "Reflex": ("Stochastic", Subject(reflex=(0.35, 0.2, 0.045)), Rig(), "delayed_response"),
    **{
        f"Grip of 20 kN/m, {name.lower()}": (name, Subject(), Rig(grip=(2e4, 170)), "rig_corrected")
        for name in PROTOCOLS
    },
    **{f"Nothing, {name.lower()}": (name, VARYING, Rig(), "") for name in PROTOCOLS},
}


def flawed_rig(random):
    return Rig(
        random.uniform(-0.001, 0.004), random.uniform(-3, 3), (random.uniform(8e3, 5e4), random.uniform(100, 250))
    )


def taped(random):
    upper, fore = random.normal(LENGTHS, 0.01)
    return {"arm": {"upper_arm": upper, "forearm": fore, "shoulder": random.normal(0, 0.015, 2)}}


def faults(fit):
    return {notice.code for notice in fit.warnings} - {"weak_parameter"}


def one_lab(task):
    """For a taped and for a known geometry: each parameter's error and total interval, and the other faults named."""
    protocol, seed, muscle = task
    random = np.random.default_rng([seed, 1])
    table, found = arm.record(PROTOCOLS[protocol], VARYING, flawed_rig(random), random), []
    for setup in (taped(random), KNOWN):
        fit = armid.fit(armid.read(table, setup), muscle=muscle)
        found.append((fit.values - TRUTH, *fit.conf_int(total=True).to_numpy().T, faults(fit) - {"rig_corrected"}))
    return found


def totals(protocol, runs, jobs=1, muscle="auto"):
    """For each geometry: coverage, half-width over error (medians) and error over scale by parameter; and the faults."""
    found = []
    for results in zip(
        *in_parallel(one_lab, ((protocol, seed, muscle) for seed in range(runs)), runs, jobs, None), strict=True
    ):
        errors, low, high = (np.array([result[at] for result in results]) for at in (0, 1, 2))
        coverage = ((low <= TRUTH) & (high >= TRUTH)).mean(axis=0)
        padding = np.median((high - low) / 2, axis=0) / np.median(np.abs(errors), axis=0)
        named = Counter(code for result in results for code in result[3])
        found.append((coverage, padding, np.sqrt(np.mean(errors**2, axis=0)) / SCALE, named))
    return found


def one_planted(task):
    name, seed = task
    protocol, subject, rig, _ = PLANTED[name]
    return faults(
        armid.fit(armid.read(arm.record(PROTOCOLS[protocol], subject, rig, np.random.default_rng([seed, 2])), KNOWN))
    )


def naming(name, runs, jobs=1):
    """The share of fits that name the planted fault, and the count of every other code."""
    found, code = (
        list(in_parallel(one_planted, ((name, seed) for seed in range(runs)), runs, jobs, None)),
        PLANTED[name][3],
    )
    return np.mean([code in own if code else not own for own in found]), Counter(
        c for own in found for c in own - {code}
    )


def one_contrast(seed):
    """Whether the total intervals hold for K and B, and for the ellipse's size and orientation, when K rises by half."""
    random = np.random.default_rng([seed, 3])
    rig, protocol = flawed_rig(random), list(PROTOCOLS.values())[seed % 3]
    parts = [
        arm.record(protocol, replace(VARYING, stiffness=k), rig, random).assign(condition=f"k{k}") for k in (1, 1.5)
    ]
    table = armid.fit(armid.read(pd.concat(parts), taped(random))).contrasts().set_index("parameter")
    angles = np.radians(np.cumsum(VARYING.posture_deg))
    back = np.linalg.inv(np.array([-np.sin(angles), np.cos(angles)]) * LENGTHS @ [[1, 0], [1, 1]])
    at_hand = back.T @ arm.STIFFNESS @ back
    truth = dict(
        zip(
            ("k11", "k12", "k21", "k22", "kxx", "kxy", "kyx", "kyy"),
            np.ravel([arm.STIFFNESS, at_hand]) / 2,
            strict=True,
        )
    )
    truth |= dict.fromkeys(("b11", "b12", "b21", "b22", "stiffness_shape", "stiffness_orientation_deg"), 0)
    truth["stiffness_size"] = 1.25 * np.pi * np.linalg.det(at_hand)
    return [table.loc[name, "total_low"] <= value <= table.loc[name, "total_high"] for name, value in truth.items()]


def one_of_postures(seed):
    """a3's error and total half-interval with three postures, and whether every total interval held."""
    random = np.random.default_rng([seed, 4])
    rig, subjects = flawed_rig(random), (replace(VARYING, posture_deg=own) for own in ((45, 65), (20, 110), (75, 50)))
    table = pd.concat(
        arm.record(arm.pulses(3), own, rig, random).assign(posture=f"p{n}") for n, own in enumerate(subjects)
    )
    fit = armid.fit(armid.read(table, taped(random)))
    truth = np.concatenate([arm.INERTIA, np.tile(arm.STIFFNESS.ravel(), 3), np.tile(arm.DAMPING.ravel(), 3)])
    low, high = fit.conf_int(total=True).to_numpy().T
    return (high - low)[2] / 2 / arm.INERTIA[2], np.mean((low <= truth) & (truth <= high))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["totals", "naming", "contrasts", "postures"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--muscle", default="auto", help="[model] muscle, for the table of total intervals")
    options = parser.parse_args()
    runs, jobs = options.runs, -1 if options.runs > 10 else 1

    def shares(counts):
        return ", ".join(f"`{code}` {count / runs:.1%}" for code, count in counts.most_common())

    if "totals" in options.parts:
        print(
            "| Input | Geometry | Coverage | Lowest | Half-width over error: median, most | Worst error | Other warnings |"
        )
        print("|---" * 7 + "|")
        for name in PROTOCOLS:
            for geometry, (coverage, padding, errors, named) in zip(
                ("Measured", "Known"), totals(name, runs, jobs, options.muscle), strict=True
            ):
                figures = (
                    f"{coverage.mean():.1%} | {coverage.min():.1%} | {np.median(padding):.1f}, {padding.max():.1f}"
                )
                print(f"| {name} | {geometry} | {figures} | {errors.max():.1%} | {shares(named)} |", flush=True)
    if "naming" in options.parts:
        print("\n| Planted | Named by | In | Other warnings |\n" + "|---" * 4 + "|")
        for name, (*_, code) in PLANTED.items():
            share, others = naming(name, runs, jobs)
            print(f"| {name} | {f'`{code}`' if code else 'No warning'} | {share:.1%} | {shares(others)} |", flush=True)
    if "contrasts" in options.parts:
        held = np.mean(list(in_parallel(one_contrast, range(runs), runs, jobs, None)), axis=0)
        print(f"\nContrasts: total intervals held {held.mean():.1%}, and {held.min():.1%} at the lowest.", flush=True)
    if "postures" in options.parts:
        widths, held = np.array(list(in_parallel(one_of_postures, range(runs), runs, jobs, None))).T
        print(f"Three postures: total intervals held {held.mean():.1%}, and a3's was ±{np.median(widths):.0%}.")


if __name__ == "__main__":
    main()

"""The prior from body size, where one posture hardly shows a3: docs/validation.md."""

import argparse

import numpy as np

import armid
from armid.parallel import in_parallel

INERTIAS = ["a1+a4", "a2", "a3"]
UPPER_ARM, FOREARM, BODY_MASS = 0.32, 0.35, 72.0  # m, m and kg


def one_subject(task):
    """Fit a subject who differs from the table as the prior says, with a taped geometry. Return a row for each prior."""
    elbow_deg, seed = task
    random = np.random.default_rng([seed, 3])
    table = armid.body(mass=BODY_MASS, upper_arm=UPPER_ARM, forearm=FOREARM)
    size = random.normal(1, 0.15)
    shape = random.normal(1, [0.1, 0, 0.1])
    inertia = size * shape * [table[name] for name in INERTIAS]
    changes = {"arm.upper_arm": UPPER_ARM, "arm.forearm": FOREARM, "subject.inertia": inertia.tolist()}
    design = armid.Design().changed(changes | {"protocol.postures_deg": [[45, elbow_deg]], "measurement.rate": 250})
    recording = armid.simulate(design, seed)

    upper_arm, forearm = random.normal([UPPER_ARM, FOREARM], 0.01)
    taped = {"upper_arm": upper_arm, "forearm": forearm, "shoulder": random.normal(0, 0.015, 2), "body_mass": BODY_MASS}
    truth = np.concatenate([inertia, np.ravel(design.subject.stiffness), np.ravel(design.subject.damping)])
    rows = []
    for prior in (None, "body"):
        fit = armid.fit(armid.read(recording.to_frame(), {"arm": taped}), prior=prior)
        low, high = fit.conf_int(total=True).to_numpy().T
        held = (low <= truth) & (truth <= high)
        warned = any(notice.code == "body_mismatch" for notice in fit.warnings)
        rows.append((fit.values[2] / truth[2] - 1, (high - low)[2] / 2 / truth[2], held[2], held.mean(), warned))
    return rows


def subjects(elbow_deg, runs, jobs=1):
    """Return (priors, 5, runs): a3's error and half-interval, whether it was held, the share of all held, and a warning."""
    tasks = [(elbow_deg, seed) for seed in range(runs)]
    return np.transpose(list(in_parallel(one_subject, tasks, runs, jobs, None)), (1, 2, 0))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--elbows", type=float, nargs="+", default=[87, 60])
    options = parser.parse_args()
    print(
        "| Elbow | Prior | Error of a3 | Its half-interval: median, 95th percentile | Its coverage | Coverage of all |"
    )
    print("|---|---|---|---|---|---|")
    for elbow_deg in options.elbows:
        by_prior = subjects(elbow_deg, options.runs, options.jobs)
        for prior, (error, half, held, all_held, _) in zip(("None", "Body"), by_prior, strict=True):
            widths = f"{np.median(half):.0%}, {np.percentile(half, 95):.0%}"
            errors = f"{np.sqrt(np.mean(error**2)):.0%}"
            print(f"| {elbow_deg:g}° | {prior} | {errors} | {widths} | {held.mean():.1%} | {all_held.mean():.1%} |")
        print(f"With the prior, {by_prior[1, 4].mean():.1%} warn of body_mismatch.")

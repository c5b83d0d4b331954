"""The lag of the damping on a linear arm with three pairs of muscles, whose lags are drawn at random: docs/validation.md."""

import argparse

import numpy as np
import pandas as pd
from independent import muscles

import armid
from armid.parallel import in_parallel

TRUTH = pd.Series(muscles.INERTIA)
BLAME = {"delayed_response", "rig_corrected", "rig_ambiguous", "not_converged"}
# name: the top of the input's band in Hz, and each condition's effort as a share of the one that is drawn
EXPERIMENTS = {
    "To 8 Hz": (8, [1]),
    "To 20 Hz": (20, [1]),
    "To 8 Hz, with a relaxed condition": (8, [1, 0.2]),
}


def one_subject(task):
    name, seed, muscle = task
    top, efforts = EXPERIMENTS[name]
    random = np.random.default_rng([seed, 5])
    lags = np.exp(random.uniform(np.log(0.003), np.log(0.02), 3))
    strongest = random.uniform(0.4, 2)
    tables = []
    for number, effort in enumerate(efforts):
        table = muscles.record(lags, strongest * effort, top, [seed, number], seconds=30 / len(efforts))
        tables.append(table.assign(condition=f"effort {effort}", trial=number + 1))
    fit = armid.fit(armid.read(pd.concat(tables)), muscle=muscle)
    rows = fit.table().loc[TRUTH.index]
    held = TRUTH.between(rows["total_low"], rows["total_high"]).mean()
    half_width = (rows["total_high"] - rows["total_low"])["a2"] / 2 / TRUTH["a2"]
    blamed = any(notice.code in BLAME for notice in fit.warnings)
    return *(rows["estimate"] / TRUTH - 1), held, half_width, not fit.muscle.empty, blamed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--muscle", default="auto")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print("| Input | Error: a1+a4, a2, a3 | Coverage | Interval of a2 | Lag fitted | Reflex or rig blamed |")
    print("|---" * 6 + "|")
    for name in EXPERIMENTS:
        tasks = [(name, seed, options.muscle) for seed in range(options.runs)]
        *errors, held, widths, fitted, blamed = np.transpose(
            list(in_parallel(one_subject, tasks, len(tasks), options.jobs, None))
        )
        sizes = ", ".join(f"{100 * np.sqrt(np.mean(error**2)):.1f}" for error in errors)
        shares = f"{fitted.mean():.0%} | {blamed.mean():.0%}"
        print(f"| {name} | {sizes}% | {held.mean():.0%} | ±{np.median(widths):.0%} | {shares} |", flush=True)

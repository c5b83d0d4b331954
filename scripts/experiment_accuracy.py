"""Checks the tools for planning and following an experiment by simulation: power, sequences, learning and EMG."""

import argparse
import functools

import joblib
import numpy as np
import pandas as pd
from independent import emg
from scipy import stats

import armid
from armid.measures.responses import STANDARD_EPOCHS

STIFFNESS = np.array([[15.0, 6], [6, 16]])
QUICK_FIT = {"rig": [], "muscle": "rigid"}  # The subjects have no such flaws, and 20,000 searches for them take long.


def in_parallel(work, runs, *arguments):
    return joblib.Parallel(n_jobs=-1 if runs > 2 else 1)(joblib.delayed(work)(seed, *arguments) for seed in range(runs))


def measure_subject(index, design, outcome, spread, change, within):
    """Return one subject's outcome without the change and with it.

    The pool must stand for the population, and chance in its mean and spread would move the power of all its studies by 5
    points. So people and rigs follow a Sobol sequence, and come in pairs who swap their noise and respond oppositely.
    """
    pair, is_second = divmod(index, 2)
    sign = -1 if is_second else 1
    person, response, *rig = stats.norm.ppf(stats.qmc.Sobol(6, rng=0).random(1024)[pair % 1024])
    factor = 1 + (0.2 if within else spread) * person
    own_change = change + (sign * spread * response if within else 0)
    errors = {"shoulder_error": 0.015 * np.array(rig[:2]), "length_error": 0.01 * np.array(rig[2:])}
    geometry = {f"measurement.{key}": value.tolist() for key, value in errors.items()}
    noise_seeds = np.random.default_rng(pair).integers(2**32, size=2).tolist()[::sign]
    estimates = []
    for size, seed in zip((factor, factor + own_change), noise_seeds, strict=True):
        subject = design.changed(geometry | {"subject.stiffness": (max(size, 0.2) * STIFFNESS).tolist()})
        fit = armid.fit(armid.simulate(subject, seed), **QUICK_FIT)
        estimates.append(fit.params[outcome] if outcome in fit.params else fit.hand().estimate[outcome])
    return estimates


def power_rows(runs):
    """Each of 500 studies draws its subjects from a pool of 10 × runs simulated people."""
    plain = armid.Design().changed({"measurement.rate": 200})
    noisy = plain.changed({"subject.motor_noise": 0.4, "protocol.repeats": 2})
    cases = [
        ("between groups", plain, "k11", 0.2, 0.2, False),
        ("between, mostly the rig", plain, "k22", 0.05, 0.15, False),
        ("between, at the hand", noisy, "kyy", 0.1, 0.15, False),
        ("within subjects", plain, "k11", 0.15, 0.1, True),
        ("within, mostly noise", noisy, "kyy", 0.03, 0.06, True),
    ]
    jobs = -1 if runs > 2 else 1
    for name, design, outcome, spread, change, within in cases if runs > 2 else cases[-2:-1]:
        planned = (
            armid.power(design, {outcome: f"{100 * change:g}%"}, spread=spread, within=within, jobs=jobs)
            .table()
            .iloc[0]
        )
        pool = np.array(in_parallel(measure_subject, 10 * runs, design, outcome, spread, change, within))
        first_group, second_group = np.random.default_rng(0).choice(pool, (2, 500, planned["subjects"]))
        changed = first_group if within else second_group
        test = stats.ttest_rel if within else functools.partial(stats.ttest_ind, equal_var=False)
        found = np.mean(test(first_group[..., 0], changed[..., 1], axis=1).pvalue < 0.05)
        yield f"| {name} | {outcome} by {change:.0%} | {spread} | {planned['subjects']} | {planned['power']:.1%} | {found:.1%} |"


def play_and_fit(seed, design):
    sequence = armid.sequence(design, seed=seed)
    table = armid.fit(armid.read(sequence.play(seed), sequence.setup)).table()
    return table[["estimate", "low", "high"]].to_numpy()


def sequence_rows(runs):
    designs = {
        "pulses": {"measurement": {"rate": 250}},
        "with catch trials": {"protocol": {"unperturbed": 6}, "measurement": {"rate": 250}},
        "stochastic force": {
            "protocol": {"kind": "stochastic", "duration": 5, "amplitude": 3},
            "measurement": {"rate": 250},
        },
    }
    for name, design in designs.items() if runs > 2 else list(designs.items())[:1]:
        forecast = armid.validate(design, runs=max(runs, 2), jobs=-1 if runs > 2 else 1).designs[0].table()
        estimate, low, high = np.moveaxis(in_parallel(play_and_fit, runs, design), -1, 0)
        truth, scale = forecast["truth"].to_numpy(), forecast["scale"].to_numpy()
        played = np.sqrt(np.mean(np.square(estimate - truth), axis=0)) / scale
        coverage = np.mean((low <= truth) & (truth <= high))
        yield f"| {name} | {(forecast['rmse'] / scale).mean():.2%} | {played.mean():.2%} | {coverage:.1%} |"


def follow_learning(seed, design):
    fit = armid.fit(armid.simulate(design, seed), vary="trial")
    trials = np.arange(1, design.protocol.trials - design.protocol.catch_trials + 1)  # the catch trials come last
    first, learned = np.atleast_2d(design.subject.stiffness), np.atleast_2d(design.subject.learned_stiffness)
    truth = learned.reshape(-1, 1) + np.outer(first - learned, np.exp(-(trials - 1) / design.subject.learning_trials))
    curves = fit.curves(trials).query("parameter.str.fullmatch('k[12]+')")
    estimate, low, high = (curves[column].to_numpy().reshape(truth.shape) for column in ("estimate", "low", "high"))
    return (low <= truth) & (truth <= high), (estimate - truth) / truth.max(axis=0)


def learning_rows(runs):
    falling = {"stiffness": [[30, 10], [10, 25]], "learned_stiffness": [[18, 7], [7, 17]]}
    rising = {"stiffness": [[25, 8], [8, 20]], "learned_stiffness": [[50, 14], [14, 24]]}
    reach = {"kind": "reach", "onset": 0.3, "width": 0.1, "repeats": 8, "unperturbed": 16}
    joint = {"inertia": 0.07, "stiffness": 65, "learned_stiffness": 48, "damping": 1.0, "learning_trials": 8}
    designs = {
        "80 pulses, time constant 15": {"subject": falling | {"learning_trials": 15}, "protocol": {"repeats": 10}},
        "80 pulses, time constant 4": {"subject": falling | {"learning_trials": 4}, "protocol": {"repeats": 10}},
        "32 pulses, time constant 8": {"subject": falling | {"learning_trials": 8}, "protocol": {"repeats": 4}},
        "80 reaches in a divergent field": {
            "subject": rising,
            "protocol": reach,
            "robot": {"stiffness_field": [[60, 0], [0, 0]]},
        },
        "one joint, 40 pulses": {"subject": joint, "protocol": {"drive": "torque", "amplitude": 2, "repeats": 20}},
    }
    for name, sections in designs.items() if runs > 2 else list(designs.items())[-1:]:
        design = armid.Design.from_dict(sections | {"measurement": {"rate": 250}})
        holds, errors = map(np.array, zip(*in_parallel(follow_learning, runs, design), strict=True))
        by_trial = holds.mean(axis=(0, 1))
        yield f"| {name} | {np.sqrt(np.mean(errors**2)):.1%} | {holds.mean():.1%} | {by_trial.min():.1%} |"


def recover_bursts(seed, repeats, burst, rate):
    design = {"protocol": {"directions": 2, "repeats": repeats, "duration": 0.5}, "measurement": {"rate": 500}}
    table = armid.simulate(design, seed).to_frame()
    table = emg.with_emg(table, {"d0": burst, "d180": (0.03, 0, 0)}, np.random.default_rng(seed), rate)
    result = armid.responses(armid.read(table), "biceps")
    epochs = result.table().query("perturbation == 'd0'")
    truth = [
        emg.envelope(np.arange(start, end - 1e-9, 1 / rate), *burst).mean() for start, end in STANDARD_EPOCHS.values()
    ]
    stretched, quiet = result.measures().query("measure == 'latency'").itertuples()
    holds = (epochs["low"] <= truth) & (truth <= epochs["high"])
    return (
        holds.mean(),
        stretched.estimate - burst[0],
        stretched.low <= burst[0] <= stretched.high,
        pd.notna(quiet.estimate),
    )


def emg_rows(runs):
    cases = {
        "abrupt, 4 times the baseline, 10 trials": (10, (0.025, 3, 0), 2000),
        "rising over 20 ms, 10 trials": (10, (0.05, 3, 0.02), 2000),
        "weak, twice the baseline, 20 trials at 1 kHz": (20, (0.03, 1, 0.005), 1000),
        "a fall to 0.3, 10 trials": (10, (0.04, -0.7, 0.005), 2000),
        "abrupt, 3 trials": (3, (0.025, 3, 0), 2000),
    }
    for name, case in cases.items() if runs > 2 else list(cases.items())[-1:]:
        coverage, error, holds, false_onset = np.array(in_parallel(recover_bursts, runs, *case), dtype=float).T
        onsets = f"{1000 * np.nanmean(error):+.1f} ms | {np.mean(np.abs(error) <= 0.005):.1%} | {holds.mean():.1%}"
        yield f"| {name} | {coverage.mean():.1%} | {onsets} | {false_onset.mean():.1%} |"


TABLES = {
    "power": ("Comparison | Effect | Spread | Subjects | Planned power | Studies that found it", power_rows),
    "sequence": ("Design | Forecast error | Error when played | Coverage", sequence_rows),
    "learning": ("Experiment | Error of K | Coverage | In the worst trial", learning_rows),
    "emg": ("Burst | Coverage of the epochs | Onset's bias | Within 5 ms | Its coverage | False onsets", emg_rows),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)} (default: all)")
    parser.add_argument("--runs", type=int, default=200)
    options = parser.parse_args()
    for table in options.tables or TABLES:
        headings, rows = TABLES[table]
        print(f"\n| {headings} |")
        for row in rows(options.runs):
            print(row, flush=True)

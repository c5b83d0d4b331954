"""Coverage and error of the default estimator on the example designs, beside simpler ones: docs/validation.md."""

import argparse
from pathlib import Path

import numpy as np

import armid
from armid.arrays import Array
from armid.estimation.pipeline import prepare
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving import instruments, moments
from armid.model.parameters import scales
from armid.planning.cramer_rao import cramer_rao

DESIGNS = Path(__file__).resolve().parent.parent / "data" / "designs"
NAMES = ("pulses", "displacements", "stochastic", "no-repeats", "joint-torques", "left-arm")
TERMS = (slice(0, 3), slice(3, 7), slice(7, 11))


def plain_instrument(trial_set: TrialSet) -> Array:
    """The mean of the other repeats, or else the command's prediction, with no whitening."""
    data = trial_set.equations.data
    if not instruments.has_repeats(trial_set):
        return trial_set.command_filter.predict(data)
    sets = instruments.repeat_sets(trial_set)
    others = (sets[:, None] == sets) & ~np.eye(len(sets), dtype=bool)
    by_trial = data.reshape(2, len(sets), -1)
    return (others / others.sum(axis=1, keepdims=True) @ by_trial).reshape(data.shape)


def plain_estimate(recording: armid.Recording) -> Array:
    problem = prepare(recording)
    (trial_set,) = problem.trial_sets
    return moments.solve(
        moments.cross_products(problem, [plain_instrument(trial_set)], [trial_set.equations.data]), problem.layout
    )


def covers(fit: armid.Fit, truth: Array) -> Array:
    low, high = fit.conf_int().to_numpy().T
    return (low <= truth) & (truth <= high)


def measure(design: armid.Design, runs: int) -> dict[str, Array]:
    """Over seeds 0 to runs − 1: per parameter, coverage and root-mean-square error as a share of scale."""
    truth = np.array(list(design.subject.parameters.values()))
    hits, textbook_hits, errors, plain_errors, faults = [], [], [], [], []
    for seed in range(runs):
        recording = armid.simulate(design, seed)
        fit = armid.fit(armid.read(recording.to_frame(), recording.setup))  # reading has warnings of its own
        hits.append(covers(fit, truth))
        textbook_hits.append(covers(armid.fit(recording, intervals="textbook"), truth))
        errors.append(fit.values - truth)
        plain_errors.append(plain_estimate(recording) - truth)
        faults.append(any(notice.code != "weak_parameter" for notice in fit.warnings))
    scale = scales(fit.parameters, truth)
    return {
        "coverage": np.mean(hits, axis=0),
        "textbook": np.mean(textbook_hits, axis=0),
        "error": np.sqrt(np.mean(np.square(errors), axis=0)) / scale,
        "plain": np.sqrt(np.mean(np.square(plain_errors), axis=0)) / scale,
        "over_bound": np.sqrt(np.mean(np.square(errors), axis=0)) / cramer_rao(design).errors,
        "faults": np.mean(faults),
    }


def warning_rates(runs: int) -> tuple[float, float]:
    """The share of fits that name a3 as weak with the elbow at 90°, and that warn of nothing at 60°."""
    blind = armid.Design.from_dict({"protocol": {"postures_deg": [[45, 90]]}, "subject": {"motor_noise": 0.15}})
    sound = armid.Design.from_dict({"subject": {"motor_noise": 0.05}})
    at_90, at_60 = (
        [armid.fit(armid.simulate(design, seed)).warnings for seed in range(runs)] for design in (blind, sound)
    )
    named = sum(any(n.code == "weak_parameter" and "a3" in n.message for n in notices) for notices in at_90)
    return named / runs, at_60.count(()) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    headings = ["Design", "Coverage", "Lowest", "Textbook coverage", "Error: inertia, K, B", "Plain estimator's"]
    headings += ["Over the bound: mean, worst", "Fault warnings"]
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for name in NAMES:
        found = measure(armid.Design.load(DESIGNS / f"{name}.toml"), runs)
        error, plain = (
            ", ".join(f"{100 * found[key][term].mean():.1f}" for term in TERMS) for key in ("error", "plain")
        )
        coverage = f"{found['coverage'].mean():.1%} | {found['coverage'].min():.1%} | {found['textbook'].mean():.0%}"
        ratio = f"{found['over_bound'].mean():.2f}, {found['over_bound'].max():.2f}"
        print(f"| {name} | {coverage} | {error}% | {plain}% | {ratio} | {found['faults']:.1%} |", flush=True)
    named, silent = warning_rates(runs)
    print(f"\nElbow at 90 degrees, motor noise 0.15 N m: {named:.1%} of fits warn about a3.")
    print(f"At 60 degrees and 0.05 N m: {silent:.1%} warn about nothing.")


if __name__ == "__main__":
    main()

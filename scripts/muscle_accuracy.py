"""How well the inertia is found on an arm with muscles that others built: OpenSim's arm26.

    python scripts/muscle_accuracy.py FOLDER [--record RECORD_PY] [--each]

FOLDER holds the recordings, each with its setup and its truth. With --record, those that are missing are made there first by
that script, which needs the package opensim and takes 10 to 25 s for each. Every fit has the default settings, and its geometry
is stated as exact. docs/validation.md has the table that this prints.
"""

import argparse
import itertools
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import signal
from scipy.interpolate import CubicSpline

import armid

INERTIAS = ["a1+a4", "a2", "a3"]
ACTIVATIONS = (0.14, 0.3, 0.04, 0.08, 0.2)
RIGID_ACTIVATIONS = (0.08, 0.3)
INPUTS = {"pulse": "Pulses", "stochastic": "Stochastic to 8 Hz", "wide": "Stochastic to 20 Hz"}
OPTIONS = {"thelen": [], "millard": ["--millard"], "rigid": ["--millard", "--rigid"]}
ELBOWS_DEG = (110, 115, 120)
EXACT_GEOMETRY = {"uncertainty.shoulder": 0, "uncertainty.lengths": 0}
BLAME = {"delayed_response", "rig_corrected", "rig_ambiguous", "not_converged"}
RATE = 500  # Hz


@dataclass(frozen=True)
class Experiment:
    muscles: str
    activation: float
    kind: str
    seed: int

    @property
    def name(self):
        return f"{self.muscles}-{self.activation}-{self.kind}"

    def record(self, script, folder):
        """Make the recording. Where OpenSim's integrator gives up, the next angle of the elbow is tried."""
        first = self.seed if self.seed % 2 else self.seed // 2
        options = ["--activation", self.activation, "--kind", self.kind, "--seed", self.seed, *OPTIONS[self.muscles]]
        for elbow in np.roll(ELBOWS_DEG, -first):
            command = [sys.executable, script, folder / self.name, *options, "--pose", 0, elbow]
            if subprocess.run([str(word) for word in command]).returncode == 0:
                return
        sys.exit(f"{script} could not make {self.name}.")


def experiments():
    plans = [*itertools.product(ACTIVATIONS, INPUTS, ["thelen", "millard"])]
    plans += itertools.product(RIGID_ACTIVATIONS, INPUTS, ["rigid"])
    return [Experiment(muscles, activation, kind, seed) for seed, (activation, kind, muscles) in enumerate(plans, 1)]


def through_a_flawed_rig(table, random):
    """Return the table as a rig would record it whose force is 1 to 4 ms late and turned, and whose grip gives."""
    delay = random.uniform(0.001, 0.004)
    turn = np.exp(1j * np.radians(random.choice([-1, 1]) * random.uniform(1, 3)))
    grip = signal.lti([1], [random.uniform(100, 250), random.uniform(8000, 50000)])
    trials = []
    for _, trial in table.groupby("trial"):
        time = np.arange(len(trial)) / RATE
        true_force = trial[["command1", "command2"]].to_numpy()
        sensor_noise = trial[["fx", "fy"]].to_numpy() - true_force
        give = np.column_stack([grip.output(axis, time)[1] for axis in true_force.T])
        late = CubicSpline(time, true_force)(np.maximum(time - delay, 0)) + sensor_noise
        turned = (late[:, 0] + 1j * late[:, 1]) * turn
        trials.append(trial.assign(x=trial.x + give[:, 0], y=trial.y + give[:, 1], fx=turned.real, fy=turned.imag))
    return pd.concat(trials)


def score(folder, experiment, flawed):
    stem = folder / experiment.name
    table = pd.read_csv(f"{stem}.csv")
    if flawed:
        table = through_a_flawed_rig(table, np.random.default_rng(experiment.seed))
    setup = armid.Setup.load(f"{stem}.setup.toml").changed(EXACT_GEOMETRY)
    fit = armid.fit(armid.read(table, setup))
    truth = pd.Series(json.loads(Path(f"{stem}.truth.json").read_text())["parameters"])[INERTIAS]
    estimates = fit.table().loc[INERTIAS]
    codes = {notice.code for notice in fit.warnings}
    return {
        "name": experiment.name,
        "muscles": experiment.muscles,
        "kind": experiment.kind,
        "flawed": flawed,
        **(estimates["estimate"] / truth - 1),
        "held": truth.between(estimates["total_low"], estimates["total_high"]).mean(),
        "width": ((estimates["total_high"] - estimates["total_low"]) / 2 / truth)["a2"],
        "lag": fit.muscle["estimate"].get("lag", np.nan),
        "blamed": bool(codes & BLAME),
        "warnings": " ".join(sorted(codes - {"series_elastic"})),
    }


def print_row(title, scores):
    errors = ", ".join(f"{100 * np.sqrt(np.mean(scores[name] ** 2)):.1f}" for name in INERTIAS)
    blamed = "" if scores["flawed"].any() else scores["blamed"].sum()
    print(
        f"| {title} | {len(scores)} | {errors}% | {scores['held'].mean():.0%} | ±{scores['width'].median():.0%} "
        f"| {scores['lag'].count()} | {blamed} |"
    )


def print_table(scores):
    print(
        "| Recordings | Count | Error: a1+a4, a2, a3 | Coverage | Interval of a2 | Lag fitted | Reflex or rig blamed |"
    )
    print("|---|---|---|---|---|---|---|")
    elastic = scores[(scores["muscles"] != "rigid") & ~scores["flawed"]]
    print_row("Elastic tendons", elastic)
    for kind, title in INPUTS.items():
        print_row(f"Of those: {title.lower().replace('hz', 'Hz')}", elastic[elastic["kind"] == kind])
    flawed = scores[scores["flawed"]]
    print_row("Flawed rig: pulses, and to 20 Hz", flawed[flawed["kind"] != "stochastic"])
    print_row("Flawed rig: to 8 Hz", flawed[flawed["kind"] == "stochastic"])
    print_row("Rigid tendons", scores[scores["muscles"] == "rigid"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--record", help="the script that makes a recording")
    parser.add_argument("--each", action="store_true", help="print every fit too")
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()

    jobs = []
    for experiment in experiments():
        stem = arguments.folder / experiment.name
        if not Path(f"{stem}.truth.json").exists():
            if not arguments.record:
                sys.exit(f"{stem}.csv is missing. Give --record to make it.")
            experiment.record(arguments.record, arguments.folder)
        for flawed in (False,) if experiment.muscles == "rigid" else (False, True):
            jobs.append(delayed(score)(arguments.folder, experiment, flawed))
    scores = pd.DataFrame(Parallel(n_jobs=arguments.jobs)(jobs))
    if arguments.each:
        print(scores.drop(columns=["muscles", "kind"]).round(3).to_string())
    print_table(scores)


if __name__ == "__main__":
    main()

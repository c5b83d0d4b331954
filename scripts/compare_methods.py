"""Bias, error and coverage of every method on every protocol that it accepts: docs/method-comparison.md."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import armid
from armid.estimation.methods.choice import METHODS

DESIGNS = Path(__file__).resolve().parent.parent / "data" / "designs"
ANGLE_NOISE = {
    "subject.motor_noise": 0,
    "measurement.position_noise": 6e-4,
    "measurement.force_noise": 0,
    "protocol.repeats": 2,
}
PROTOCOLS = {
    "Force pulses": ("pulses", {}),
    "Force steps": ("pulses", {"protocol.kind": "step", "protocol.amplitude": 3}),
    "Brief displacements": ("displacements", {}),
    "Ramp-and-hold": ("ramp-and-hold", {}),
    "Stochastic force": ("stochastic", {}),
    "Stochastic position": ("stochastic", {"protocol.drive": "position", "protocol.amplitude": 0.003}),
    "Multisine force": ("stochastic", {"protocol.kind": "multisine"}),
    "Torque pulses": ("joint-torques", {}),
    "Torque pulses, angle noise only": ("joint-torques", ANGLE_NOISE),
    "Reach": ("reach", {}),
}


def row(design: armid.Design, method: str, runs: int) -> str:
    table = armid.validate(design, runs=runs, method=method, jobs=-1 if runs > 10 else 1).designs[0].table()
    shares = 100 * table[["bias", "rmse"]].div(table["scale"], axis=0)
    errors = shares["rmse"].groupby(table.index.str[0]).mean().reindex(list("akb"))
    shown = " | ".join("" if pd.isna(error) else f"{error:.1f}" for error in errors)
    return (
        f"{np.abs(shares['bias']).max():.1f} | {shown} | {table['coverage'].mean():.1%} | {table['coverage'].min():.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print("| Protocol | Method | Largest bias | Inertia | K | B | Coverage | Lowest |\n" + "|---" * 8 + "|")
    for name, (file, changes) in PROTOCOLS.items():
        design = armid.Design.load(DESIGNS / f"{file}.toml").changed(changes)
        for method in METHODS:
            try:
                print(f"| {name} | `{method}` | {row(design, method, runs)} |", flush=True)
            except armid.ArmidError:
                continue


if __name__ == "__main__":
    main()

"""Total intervals where recorded joint angles give the posture, on an independent simulator: docs/validation.md."""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from independent import arm
from independent.arm import LENGTHS, TRUTH, Rig, Subject

import armid

ANGLE_NOISE_DEG = 0.5
OFFSET_SD_DEG = 2.0
LENGTH_SD = 0.01
NAMES = ("a1+a4", "a2", "a3", "k11", "k12", "k21", "k22", "b11", "b12", "b21", "b22")
TRUE_VALUES = dict(zip(NAMES, TRUTH, strict=True))
POSTURES_DEG = {"One posture": [(45, 65)], "Three postures": [(45, 65), (30, 100), (60, 120)]}


def true_angles(table):
    """The angles (samples, 2) in rad of an arm with its shoulder at the origin, by the law of cosines."""
    upper_arm, forearm = LENGTHS
    hand = (table["x"] + 1j * table["y"]).to_numpy()
    elbow = np.arccos((np.abs(hand) ** 2 - upper_arm**2 - forearm**2) / (2 * upper_arm * forearm))
    return np.column_stack([np.angle(hand / (upper_arm + forearm * np.exp(1j * elbow))), elbow])


def with_goniometers(table, offsets_deg, random):
    errors_deg = np.add(offsets_deg, ANGLE_NOISE_DEG * random.standard_normal((len(table), 2)))
    q1, q2 = (true_angles(table) + np.radians(errors_deg)).T
    return table.assign(q1=q1, q2=q2)


def experiment(postures_deg, seed):
    random = np.random.default_rng(seed)
    tables = []
    for index, posture_deg in enumerate(postures_deg):
        table = arm.record(arm.pulses(3), Subject(posture_deg=posture_deg), Rig(), random)
        tables.append(table.assign(posture=f"p{index}"))
    table = with_goniometers(pd.concat(tables), random.normal(0, OFFSET_SD_DEG, 2), random)
    upper_arm, forearm = random.normal(LENGTHS, LENGTH_SD)
    setup = {
        "arm": {"upper_arm": upper_arm, "forearm": forearm, "geometry": "angles"},
        "uncertainty": {"handle_mass": 0, "force_gain": 0},
    }
    return armid.fit(armid.read(table, setup))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="at one posture; three get a quarter as many")
    most_runs = parser.parse_args().runs
    print("| Design | Coverage | Lowest | Median half-interval of a3 | Warnings |\n|---|---|---|---|---|")
    for name, postures_deg in POSTURES_DEG.items():
        runs = most_runs if len(postures_deg) == 1 else max(most_runs // 4, 1)
        holds, a3_widths, warnings = [], [], Counter()
        for seed in range(runs):
            fit = experiment(postures_deg, seed)
            table = fit.table()
            truth = np.array([TRUE_VALUES[parameter.base] for parameter in fit.parameters])
            holds.append((table["total_low"] < truth) & (truth < table["total_high"]))
            a3_widths.append((table["total_high"] - table["total_low"])["a3"] / 2 / TRUE_VALUES["a3"])
            warnings.update({notice.code for notice in fit.warnings})
        coverage = np.mean(holds, axis=0)
        shares = ", ".join(f"`{code}` {count / runs:.0%}" for code, count in warnings.most_common())
        print(
            f"| {name} | {coverage.mean():.1%} | {coverage.min():.0%} | {np.median(a3_widths):.0%} | {shares} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

"""Coverage of the intervals of a hand ellipse and of two arms, and the error rates of group statistics: docs/validation.md."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import armid
from armid.mechanics.hand import axial_difference
from armid.studies.cells import Factors, by_quantity
from armid.studies.contrasts import group_contrasts
from armid.studies.correlations import correlate_with_scores
from armid.studies.example import subject_designs
from armid.studies.manifest import Entry
from armid.studies.reliability import agreement
from armid.studies.tidy import tidy_rows

MEASURES = ("size", "shape", "orientation_deg")
ELLIPSES = {
    "elbow at 70°": {"protocol": {"postures_deg": [[45, 70]]}},
    "lying near 0°/180°": {"protocol": {"postures_deg": [[-39, 70]]}},
    "left arm under 10 N": {"arm": {"side": "left"}, "protocol": {"postures_deg": [[45, 70]], "steady_load": [8, -6]}},
}
UNEQUAL, AGED = {"sizes": (18, 6), "spread": 3}, {"ageing": 0.1}
NULL_STUDIES = {
    "18 controls, and 6 patients who vary three times as much": UNEQUAL,
    "6 controls, and 18 such patients": {"sizes": (6, 18), "spread": 3},
    "12 and 12 who differ only through age, adjusted": AGED,
    "12 and 12, with 20% of cells missing": {"missing": 0.2},
    "18 and 6 as above, with 20% of cells missing": UNEQUAL | {"missing": 0.2},
    "18 and 6 as above, who differ through age, adjusted": UNEQUAL | AGED,
    "all three at once": UNEQUAL | AGED | {"missing": 0.2},
}


def ellipse_coverage(settings: dict, runs: int) -> tuple[float, dict[str, float]]:
    """The true orientation, and how often each interval held its truth."""
    design = armid.Design.from_dict(settings | {"measurement": {"rate": 250}})
    posture, load = np.radians(design.protocol.postures_deg[0]), design.protocol.steady_load
    truth = armid.mechanics.ellipse(
        armid.mechanics.hand_matrix(design.subject.stiffness, posture, design.arm, force=load)
    )
    hits = dict.fromkeys(MEASURES, 0.0)
    for seed in range(runs):
        table = armid.fit(armid.simulate(design, seed)).hand()
        for measure in MEASURES:
            row, known = table.loc[f"stiffness_{measure}"], truth[measure]
            known = (
                row["estimate"] + axial_difference(known - row["estimate"]) if measure == "orientation_deg" else known
            )
            hits[measure] += (row["low"] <= known <= row["high"]) / runs
    return float(truth["orientation_deg"]), hits


def simulated_estimates(seed: int, subjects: int, rise: float) -> pd.DataFrame:
    """The tidy table of a study of two conditions, in the second of which K is `rise` times as large."""
    random, tables = np.random.default_rng(seed), []
    for subject in map(str, range(subjects)):
        trials = []
        for condition, design in subject_designs(random, "right", {"rest": 1.0, "other": rise}):
            recording = armid.simulate(design.changed({"protocol.repeats": 2}), int(random.integers(2**62)))
            trials += [replace(trial, labels={**trial.labels, "condition": condition}) for trial in recording.trials]
        fit = armid.fit(replace(recording, trials=tuple(trials)))
        tables.append(tidy_rows(fit, Entry("", None, subject, "", {}, None, design.arm), 0.95))
    return pd.concat(tables, ignore_index=True)


def _factors(table: pd.DataFrame, adjusted: tuple[str, ...]) -> Factors:
    order = {key: list(table[key].unique()) for key in ("condition", "group")}
    return Factors(order, ("condition",), ("group",) if len(order["group"]) > 1 else (), adjusted)


def compared(table: pd.DataFrame, adjusted: tuple[str, ...] = ()) -> pd.DataFrame:
    factors = _factors(table, adjusted)
    return group_contrasts(by_quantity(table, factors), factors, 0.95)


def drawn_estimates(
    seed: int, sizes: tuple[int, int] = (12, 12), spread: float = 1, ageing: float = 0, missing: float = 0
) -> pd.DataFrame:
    """A tidy table of two conditions in which neither the condition, the group nor the score has an effect.

    Controls differ by 1 and their cells by 0.5 more; patients by `spread` times that. Patients are 12 years older,
    with a standard deviation of 8, and a year adds `ageing`. A cell is lost with the chance `missing`.
    """
    random, is_patient = np.random.default_rng(seed), np.repeat([False, True], sizes)
    count = len(is_patient)
    age, score = random.normal(50 + 12 * is_patient, 8), random.normal(40, 10, count)
    own = (random.normal(size=count) + random.normal(0, 0.5, (2, count))) * np.where(is_patient, spread, 1)
    people = {"subject": range(count), "group": np.where(is_patient, "patient", "control"), "age": age, "score": score}
    table = pd.DataFrame({name: np.tile(values, 2) for name, values in people.items()}).assign(
        condition=np.repeat(["rest", "other"], count),
        estimate=(20 + ageing * age + own).ravel(),
        parameter="k11",
        unit="N m/rad",
        shared=False,
    )
    return table[random.random(len(table)) >= missing]


def false_alarms(settings: dict, runs: int, adjust: bool = True) -> dict[str, float]:
    """The share of null studies with p < 0.05 in the first row of each kind, and with any row after correction."""
    found, adjusted = [], ("age",) * (adjust and "ageing" in settings)
    for seed in range(runs):
        table = drawn_estimates(seed, **settings)
        rows, factors = compared(table, adjusted), _factors(table, adjusted)
        first = rows.drop_duplicates("kind").set_index("kind")["p"].to_dict()
        score = correlate_with_scores(by_quantity(table, factors, ["score"]), 0.95)["p"].iloc[0]
        found.append(first | {"score": score, "any after Holm": rows["p_adjusted"].min()})
    p = pd.DataFrame(found)
    return ((p < 0.05).sum() / p.count()).to_dict()


def icc_coverage(subjects: int, runs: int) -> float:
    """Of an ICC of 0.8 over two days, whose offsets make a tenth of the error's variance."""
    random, hits = np.random.default_rng(0), 0
    for _ in range(runs):
        parts = (
            random.normal(0, share**0.5, size)
            for share, size in ((0.8, (subjects, 1)), (0.02, 2), (0.18, (subjects, 2)))
        )
        found = agreement(sum(parts), 0.95)
        hits += found["low"] < 0.8 < found["high"]
    return hits / runs


def two_arms(folder: Path, patients: int, as_conditions: bool) -> pd.DataFrame:
    """Each estimate beside its `truth`, from a study of patients whose left arm is 15% lighter and 40% stiffer."""
    random, rows, truth = np.random.default_rng(0), [], []
    for subject in map(str, range(patients)):
        ((_, right),) = subject_designs(random, "right", {"rest": 1.0})
        left = {
            "arm.side": "left",
            "arm.shoulder": (-right.arm.origin[0], right.arm.origin[1]),
            "subject.inertia": 0.85 * np.array(right.subject.inertia),
            "subject.stiffness": 1.4 * np.array(right.subject.stiffness),
        }
        for design in (right, right.changed(left)):
            arm, path = design.arm, folder / f"{len(rows)}.csv"
            armid.simulate(design, int(random.integers(2**62))).to_frame().to_csv(path, index=False)
            labels = {"subject": subject, "side": arm.side}
            geometry = {"upper_arm": arm.upper_arm, "forearm": arm.forearm}
            geometry |= dict(zip(("shoulder_x", "shoulder_y"), arm.origin, strict=True))
            rows.append(labels | geometry | {"file": str(path), "condition": arm.side if as_conditions else "rest"})
            truth += [labels | {"parameter": name, "truth": value} for name, value in design.subject.parameters.items()]
    return armid.study(pd.DataFrame(rows), jobs=1).parameters.merge(pd.DataFrame(truth))


def print_ellipses(runs: int) -> None:
    for name, settings in ELLIPSES.items():
        orientation, hits = ellipse_coverage(settings, 2 * runs)
        print(f"Ellipse, {name} ({orientation:.1f}°): {_shares(hits)}")


def print_fitted(runs: int) -> None:
    alarms = np.zeros(2)
    for seed in range(runs):
        table = simulated_estimates(seed, 8, 1.0)
        ragged = table.assign(group=np.where(table["subject"] < "4", "control", "patient"))
        ragged = ragged[(ragged["subject"] != "0") | (ragged["condition"] == "rest")]
        alarms += [(compared(own)["p_adjusted"] < 0.05).any() for own in (table, ragged)]
    print("No effect, 8 subjects: {:.1%} find any; in two groups with a cell missing, {:.1%}.".format(*alarms / runs))
    tables = [simulated_estimates(seed, 12, 1.5) for seed in range(max(runs // 10, 1))]
    found = pd.concat([compared(table).query("parameter == 'k11'") for table in tables])
    resting = np.mean(
        [table.query("parameter == 'k11' and condition == 'rest'")["estimate"].mean() for table in tables]
    )
    rise = found["difference"].mean() / resting
    print(
        f"A 50% rise, 12 subjects: found in {(found['p_adjusted'] < 0.05).sum()} of {len(tables)} studies, at {rise:.1%}."
    )


def print_drawn(runs: int) -> None:
    for name, settings in NULL_STUDIES.items():
        print(f"No effect, {name}: {_shares(false_alarms(settings, 5 * runs))}", flush=True)
    print(f"Groups that differ only through age, not adjusted: {false_alarms(AGED, runs, adjust=False)['group']:.1%}")
    print("The ICC's interval holds:", _shares({f"{n} subjects": icc_coverage(n, 25 * runs) for n in (6, 12, 30)}))


def print_arms(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = two_arms(Path(folder), max(runs // 2, 1), as_conditions=True)
    holds = (table["low"] < table["truth"]) & (table["truth"] < table["high"])
    for side, own in holds.groupby(table["side"]):
        by_term = own.groupby(table["parameter"].str[0].map({"a": "inertia", "k": "K", "b": "B"})).mean()
        print(f"Two arms, the {side}: {_shares({'all': own.mean(), **by_term})}")


def _shares(shares: dict[str, float]) -> str:
    return ", ".join(f"{name} {share:.1%}" for name, share in shares.items())


def main() -> None:
    parts = {"ellipses": print_ellipses, "fitted": print_fitted, "drawn": print_drawn, "arms": print_arms}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    for name in options.only:
        parts[name](options.runs)


if __name__ == "__main__":
    main()

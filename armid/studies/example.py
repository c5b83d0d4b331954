"""`armid.simulate_study`: a synthetic study to try the analysis on."""

import functools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from armid.errors import ArmidError
from armid.files import Content, PathLike, headings_of, write_files
from armid.recordings.cell_text import csv_text
from armid.simulation.design import Design

_MOST_SUBJECTS = 10_000  # more is likely a slip of the keyboard, and would fill a disk
_DECIMALS = 6  # in the recordings: a micrometre, well below the sensors' noise

# A typical person, and how people differ. Each spread is the standard deviation of a logarithm.
_UPPER_ARM = 0.33  # m
_FOREARM = 0.34  # m
_RIGHT_SHOULDER = (0.18, -0.3)  # m
_LENGTH_SPREAD = 0.04
_INERTIA_SPREAD = 0.15
_STIFFNESS_SPREAD = 0.2
_VISIT_SPREAD = 0.05  # of one person's K, between conditions or days
_LEFT_ARM_EVERY = 4  # every so many people, the tested or the unaffected arm is the left

# The laboratory study.
_STIFFNESS_BY_CONDITION = {"rest": 1.0, "cocontract": 1.5, "loaded": 1.3}  # factors on K
_STEADY_LOAD = (6.0, -5.0)  # N, in the condition "loaded"; mirrored for a left arm

# The clinic. Patients are older than controls, so that there is something to adjust for.
_CONTROL_AGE = 50  # years, on average
_PATIENT_AGE = 62  # years, on average
_AGE_SD = 8  # years
_TYPICAL_AGE = 55  # years, at which K is the typical person's
_STIFFNESS_PER_YEAR = 1.01  # a factor on K
_SCORE_RANGE = (25, 55)
_HEALTHY_SCORE = 60  # at which an affected arm is as stiff as the other
_TYPICAL_SCORE = 40
_AFFECTED_STIFFNESS = 1.4  # of the other arm's K, at the typical score
_AFFECTED_INERTIA = 0.85  # of the other arm's


class _Visit(NamedTuple):
    """One recording of a person: the labels of its cell, the manifest's other columns, and the true design."""

    labels: dict[str, str]
    details: dict[str, Any]
    design: Design


def simulate_study(folder: PathLike, *, subjects: int = 12, seed: int = 0, clinic: bool = False) -> Path:
    """Write a synthetic study to try `study` on: its recordings, manifest.csv, and truth.csv in SI.

    Args:
        folder: Where to write.
        subjects: How many people, each in three conditions.
        seed: The random seed of their arms and of the noise.
        clinic: Whether they are controls and patients instead, with ages and scores, who rest with each arm on two days.

    Returns:
        The manifest's path.
    """
    from armid.simulation.experiment import check_seed

    check_seed(seed)
    if not 1 <= subjects <= _MOST_SUBJECTS:
        raise ArmidError(f"subjects is {subjects}, but must be from 1 to {_MOST_SUBJECTS:,}.")
    random = np.random.default_rng(seed)
    root = Path(folder)
    draw_visits = _clinic_visits if clinic else _laboratory_visits

    contents: dict[Path, Content] = {}
    manifest_rows = []
    truth_rows = []
    for number in range(1, subjects + 1):
        for visit in draw_visits(random, number):
            labels = {"subject": f"{number:03}"} | visit.labels
            file = f"recordings/{'-'.join(labels.values())}.csv"
            noise_seed = int(random.integers(2**62))
            # Each recording is simulated only as it is written, so that memory holds one at a time.
            contents[root / file] = functools.partial(_simulate_csv, visit.design, noise_seed)
            manifest_rows.append({"file": file} | labels | visit.details | _geometry_columns(visit.design))
            truth_rows.append(labels | visit.design.subject.parameters)
    contents[root / "manifest.csv"] = csv_text(pd.DataFrame(manifest_rows))
    contents[root / "truth.csv"] = csv_text(pd.DataFrame(truth_rows))

    is_rerun = _holds_simulated_study(root)
    if not is_rerun and headings_of(root / "manifest.csv"):
        raise ArmidError(f"{root}: this holds a study that armid did not simulate. Choose another folder.")
    write_files(contents, earlier_outputs=contents if is_rerun else ())
    return root / "manifest.csv"


def subject_designs(
    random: np.random.Generator, side: str, stiffness_by_condition: Mapping[str, float]
) -> Iterator[tuple[str, Design]]:
    """Draw one person, and yield each condition with their design in it. Each condition has a factor on K."""
    typical = Design().subject
    spreads = (_LENGTH_SPREAD, _INERTIA_SPREAD, _STIFFNESS_SPREAD)
    length_factor, inertia_factor, stiffness_factor = random.lognormal(0, spreads)
    person: dict[str, Any] = {
        "arm": {
            "side": side,
            "upper_arm": round(_UPPER_ARM * length_factor, 3),
            "forearm": round(_FOREARM * length_factor, 3),
            "shoulder": _mirror_if_left(_RIGHT_SHOULDER, side),
        },
        "subject.inertia": inertia_factor * np.array(typical.inertia),
        "protocol.postures_deg": [(45, 70)],
        "measurement.rate": 200,
        "measurement.command": False,
    }
    for condition, condition_factor in stiffness_by_condition.items():
        factor = stiffness_factor * condition_factor * random.lognormal(0, _VISIT_SPREAD)
        changes = person | _stiffen(Design(), factor)
        if condition == "loaded":
            changes["protocol.steady_load"] = _mirror_if_left(_STEADY_LOAD, side)
        yield condition, Design().changed(changes)


def _laboratory_visits(random: np.random.Generator, number: int) -> Iterator[_Visit]:
    """Draw a person who is tested with one arm in each condition."""
    side = "left" if number % _LEFT_ARM_EVERY == 0 else "right"
    for condition, design in subject_designs(random, side, _STIFFNESS_BY_CONDITION):
        yield _Visit({"condition": condition}, {}, design)


def _clinic_visits(random: np.random.Generator, number: int) -> Iterator[_Visit]:
    """Draw a person who rests with each arm on two days. Every second person is a patient.

    A patient's affected arm is lighter, and stiffer in proportion to the points that their score lacks. A control's arm
    of the same name is the non-dominant one, and is like the other.
    """
    is_patient = number % 2 == 0
    age = round(random.normal(_PATIENT_AGE if is_patient else _CONTROL_AGE, _AGE_SD))
    score = int(random.integers(*_SCORE_RANGE, endpoint=True))
    details = {"group": "patient" if is_patient else "control", "age": age, "score": score if is_patient else None}
    [(_, right_arm)] = subject_designs(random, "right", {"rest": _STIFFNESS_PER_YEAR ** (age - _TYPICAL_AGE)})

    if number % _LEFT_ARM_EVERY == 0:
        side_by_arm = {"unaffected": "left", "affected": "right"}
    else:
        side_by_arm = {"unaffected": "right", "affected": "left"}
    for arm, side in side_by_arm.items():
        is_impaired = is_patient and arm == "affected"
        inertia_factor = _AFFECTED_INERTIA if is_impaired else 1
        stiffness_factor = _affected_stiffness_factor(score) if is_impaired else 1
        body = {
            "arm.side": side,
            "arm.shoulder": _mirror_if_left(_RIGHT_SHOULDER, side),
            "subject.inertia": inertia_factor * np.array(right_arm.subject.inertia),
        }
        for session in ("1", "2"):
            factor = stiffness_factor * random.lognormal(0, _VISIT_SPREAD)
            design = right_arm.changed(body | _stiffen(right_arm, factor))
            yield _Visit({"condition": "rest", "arm": arm, "session": session}, details, design)


def _affected_stiffness_factor(score: int) -> float:
    """Return an affected arm's K over the other's, which rises on a straight line as the score falls."""
    return 1 + (_AFFECTED_STIFFNESS - 1) * (_HEALTHY_SCORE - score) / (_HEALTHY_SCORE - _TYPICAL_SCORE)


def _stiffen(design: Design, factor: float) -> dict[str, Any]:
    """Return the changes that multiply K by the factor and B by its square root, which keeps the damping ratio."""
    return {
        "subject.stiffness": factor * np.array(design.subject.stiffness),
        "subject.damping": factor**0.5 * np.array(design.subject.damping),
    }


def _mirror_if_left(vector: tuple[float, float], side: str) -> tuple[float, float]:
    x, y = vector
    return (-x, y) if side == "left" else (x, y)


def _geometry_columns(design: Design) -> dict[str, Any]:
    arm = design.arm
    shoulder_x, shoulder_y = arm.origin
    return {
        "side": arm.side,
        "upper_arm": arm.upper_arm,
        "forearm": arm.forearm,
        "shoulder_x": shoulder_x,
        "shoulder_y": shoulder_y,
    }


def _simulate_csv(design: Design, seed: int) -> str:
    from armid.simulation.experiment import simulate

    return csv_text(simulate(design, seed).to_frame().round(_DECIMALS))


def _holds_simulated_study(folder: Path) -> bool:
    """Tell whether the folder has a truth.csv with the headings that `simulate_study` writes."""
    parameters = list(Design().subject.parameters)
    laboratory_headings = ["subject", "condition", *parameters]
    clinic_headings = ["subject", "condition", "arm", "session", *parameters]
    return headings_of(folder / "truth.csv") in (laboratory_headings, clinic_headings)

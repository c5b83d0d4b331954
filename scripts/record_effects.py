"""What a release gives on flawed rigs, reflexes and curves, for tests/test_released.py to hold later ones to.

Run it with the release installed. It uses only the public interface, and the recordings come from the independent
simulators, so it runs on any release that has total intervals.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from independent import arm, linear
from independent.arm import Rig, Subject
from lab_accuracy import KNOWN, PROTOCOLS
from limb_accuracy import ANKLE, AROUND, IN_SPACE, SLIDE
from scipy import signal

import armid

FLAWED = Rig(delay=0.003, rotation_deg=-2.5, grip=(12000, 170))
TAPED = {"arm": {"upper_arm": 0.335, "forearm": 0.34, "shoulder": (0.02, -0.015)}}
ELBOW = replace(linear.WRIST, mass=np.array([[0.06]]), damping=np.array([[0.35]]), stiffness=np.array([[12.0]]))
SCALED_REFLEX = {"reflex": ["stiffness", "damping"], "reflex_form": "scaled"}
ALONG_X = {"space": "hand", "axes": "x"}


@dataclass(frozen=True)
class Case:
    """A table as a function of the seed, the setup to read it with, and the keywords of the fit."""

    table: Callable[[int], pd.DataFrame]
    setup: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def two_links(protocol, rig=None, **subject):
    """The two-link arm at 250 Hz, under one of PROTOCOLS by its name or under a protocol of its own."""
    protocol = PROTOCOLS.get(protocol, protocol)
    return lambda seed: arm.record(protocol, Subject(**subject), rig or Rig(), np.random.default_rng(seed)).iloc[::2]


def labelled(label, **tables):
    """Several tables as one, each with its own seed and with its name under `label`."""

    def table(seed):
        parts = []
        for number, (name, make) in enumerate(tables.items()):
            parts.append(make(10 * seed + number).assign(**{label: name}))
        return pd.concat(parts)

    return table


def shaken(limb, size, seconds, top, command=True):
    commands = linear.noise(len(limb.mass), size, seconds, top)
    return lambda seed: linear.record(limb, *commands, seed, command=command).iloc[::2]


def with_reflex(limb, size, top, reflex):
    commands = linear.noise(len(limb.mass), size, 10, top, trials=2)
    return lambda seed: linear.steady_with_reflex(limb, *commands, seed, reflex).iloc[::2]


def stepped_ankle(seed):
    """A stiff actuator steps an ankle that has a stretch reflex. The torque is recorded 4 ms late."""
    random = np.random.default_rng(seed)
    time = np.arange(10000) / 500
    command = 0.012 * np.repeat(random.choice([-1, 1], 200), 50)
    motion = [signal.lsim(([1e8, *[0] * order], np.poly([-100] * 4)), command, time)[1] for order in range(3)]
    stretch = np.pad(np.maximum(motion[1], 0), (25, 0))[:-25]
    reflex = signal.lsim(([15 * 18**2], [1, 2 * 0.8 * 18, 18**2]), stretch, time)[1]
    torque = np.array([60, 0.7, 0.015]) @ motion + reflex + 0.03 * random.standard_normal(len(time))
    return pd.DataFrame(
        {"time": time, "q1": motion[0], "tau1": np.pad(torque, (2, 0), "edge")[:-2], "command1": command}
    )


def with_effort(seed):
    efforts = np.random.default_rng(seed).uniform(0, 1, 40)
    table = two_links("Pulses", Rig(delay=0.003), efforts=tuple(1 + efforts))(seed)
    return table.assign(effort=efforts[table["trial"].astype(int) - 1])


def uneven_grip(seed):
    hand = replace(linear.HAND, grip=(np.array([30000, 30000, 6000]), np.array([200, 200, 100])))
    return linear.record(hand, *linear.pulses(AROUND, 6, 3), seed).iloc[::2]


LONG_NOISE = arm.filtered_noise(4, 15)
SHORT_NOISE = arm.filtered_noise(40, 1)
THREE_POSTURES = labelled(
    "posture",
    near=two_links(arm.pulses(3), FLAWED, posture_deg=(45, 65)),
    left=two_links(arm.pulses(3), FLAWED, posture_deg=(20, 110)),
    right=two_links(arm.pulses(3), FLAWED, posture_deg=(75, 50)),
)
GRIPS = labelled(
    "condition",
    loose=two_links("Displacements", Rig(grip=(9000, 170))),
    firm=two_links("Displacements", Rig(grip=(30000, 170))),
)
DELAYS = labelled("condition", first=two_links("Pulses"), second=two_links("Pulses", Rig(delay=0.008)))
ONE_SOFTENS = labelled(
    "condition", first=two_links("Pulses", softening=0.017), second=two_links("Pulses", stiffness=1.5)
)
CASES = {
    "flawless": Case(two_links("Pulses", variability=0.1), TAPED),
    "flawless, with every effect forced": Case(two_links("Pulses"), KNOWN, {"rig": ["delay", "rotation", "grip"]}),
    "flawed, pulses": Case(two_links("Pulses", FLAWED, variability=0.1), TAPED),
    "flawed, displacements": Case(two_links("Displacements", FLAWED), KNOWN),
    "flawed, stochastic": Case(two_links("Stochastic", FLAWED), TAPED),
    "flawed, by ols": Case(two_links("Stochastic", FLAWED), KNOWN, {"method": "ols"}),
    "flawed, by spectral": Case(two_links("Stochastic", FLAWED), KNOWN, {"method": "spectral"}),
    "flawed, by output error": Case(two_links("Pulses", FLAWED), KNOWN, {"method": "output-error"}),
    "flawed, at the hand": Case(two_links("Displacements", FLAWED), {}, {"space": "hand"}),
    "flawed, with only the grip allowed": Case(two_links("Stochastic", FLAWED), KNOWN, {"rig": ["grip"]}),
    "flawed, with a handle's mass": Case(two_links("Pulses", FLAWED), TAPED | {"sensor": {"handle_mass": 0.2}}),
    "flawed, in three taped postures": Case(THREE_POSTURES, TAPED),
    "a long delay": Case(two_links("Pulses", Rig(delay=0.025)), KNOWN),
    "a delay that is left out": Case(two_links("Displacements", Rig(delay=0.003)), KNOWN, {"rig": []}),
    "a grip for each condition": Case(GRIPS, KNOWN),
    "a delay for each condition": Case(DELAYS, KNOWN),
    "a grip for each axis": Case(uneven_grip, {}, IN_SPACE),
    "wrist, flawed": Case(shaken(replace(linear.WRIST, delay=0.002, grip=(40, 0.2)), 0.1, 20, 20)),
    "ankle, flawed": Case(
        shaken(replace(ANKLE, delay=0.002, grip=(2000, 6)), 0.01, 20, 20, command=False),
        settings={"cutoff": 30, "instrument": "motion"},
    ),
    "a delay or a grip": Case(
        shaken(replace(SLIDE, delay=0.004, motor_noise=0.1), 4, 30, 2), {}, ALONG_X | {"cutoff": 5}
    ),
    "no instrument": Case(shaken(replace(SLIDE, delay=0.006, motor_noise=0.1), 4, 20, 15, command=False), {}, ALONG_X),
    "voluntary correction": Case(two_links("Pulses", correction=(4, 0.15)), KNOWN),
    "softening in one condition": Case(ONE_SOFTENS, KNOWN),
    "drift": Case(two_links("Pulses", drift=-0.6), KNOWN),
    "reflex, not fitted": Case(two_links("Stochastic", reflex=(0.35, 0.2, 0.045)), KNOWN),
    "reflex, not fitted, one joint": Case(with_reflex(ELBOW, 0.5, 15, (0.3, 0.5, 0.06))),
    "reflex": Case(two_links(LONG_NOISE, reflex=(0.35, 0.2, 0.045)), TAPED, SCALED_REFLEX),
    "reflex, flawed": Case(two_links(LONG_NOISE, FLAWED, reflex=(0.35, 0.2, 0.045)), KNOWN, SCALED_REFLEX),
    "reflex matrices, one joint": Case(
        with_reflex(ELBOW, 0.5, 20, (0.3, 0.5, 0.07)), {}, {"reflex": ["stiffness", "damping"]}
    ),
    "reflex beside a grip": Case(
        with_reflex(replace(linear.WRIST, grip=(50.0, 0.4), delay=0.002), 0.1, 25, (0.0, 0.75, 0.035)),
        settings={"cutoff": 20, "reflex": ["damping"]},
    ),
    "stretch reflex, not fitted": Case(stepped_ankle, {}, {"cutoff": 25}),
    "stretch reflex": Case(stepped_ankle, {}, {"cutoff": 25, "reflex": ["stretch"]}),
    "curves, not fitted": Case(two_links(SHORT_NOISE, rise=0.8), KNOWN),
    "curves": Case(two_links(SHORT_NOISE, Rig(delay=0.003), rise=0.8), TAPED, {"vary": "time"}),
    "covariate": Case(with_effort, TAPED, {"covariates": ["effort"]}),
    "reaches": Case(two_links(arm.with_catch_trials(arm.pulses()), Rig(delay=0.003), reach=arm.Reach()), KNOWN),
}
SAVED = {  # a file's name: the case whose whole fit it holds
    "rig": "a grip for each condition",
    "geometry": "flawed, in three taped postures",
    "reflex": "reflex, flawed",
    "stretch-reflex": "stretch reflex",
    "curves": "curves",
    "covariate": "covariate",
}


def fitted(name: str, seed: int = 0) -> armid.Fit:
    case = CASES[name]
    setup = armid.Setup.from_dict(case.setup)
    if hasattr(setup.uncertainty, "muscle_lag"):  # Release 95adb05 took every damper to be pure.
        setup = setup.changed({"uncertainty.muscle_lag": 0})
    return armid.fit(armid.read(case.table(seed), setup), **case.settings)


def result(fit: armid.Fit) -> dict[str, Any]:
    """The warnings' codes, the checks, and each estimate with its sampling and its total standard error."""
    whole = json.loads(json.dumps(fit.to_dict()))
    recorded = {"warnings": [notice["code"] for notice in whole["warnings"]], "checks": whole["checks"]}
    whole["hand"] = dict(list(whole["hand"].items())[::4])
    for table in ("parameters", "rig", "geometry", "hand"):
        recorded[table] = {name: [row["estimate"], row["se"], row["total_se"]] for name, row in whole[table].items()}
    return recorded


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the JSON file of results")
    parser.add_argument("--fits", type=Path, help="a folder for a saved fit of each kind, without its traces")
    options = parser.parse_args()
    fits = {name: fitted(name) for name in CASES}
    lines = []
    for name, fit in fits.items():
        rounded = json.loads(json.dumps(result(fit)), parse_float=lambda text: float(f"{float(text):.8g}"))
        lines.append(f"{json.dumps(name)}:{json.dumps(rounded, separators=(',', ':'))}")
    options.output.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
    if options.fits:
        for kind, name in SAVED.items():
            (options.fits / f"fit-{kind}.json").write_text(json.dumps(fits[name].to_dict()) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()

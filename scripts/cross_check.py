"""`armid.validate`'s forecast against the same experiment simulated by MuJoCo: docs/validation.md."""

import argparse

import mujoco
import numpy as np
import pandas as pd
from benchmarks.peers import SYMMETRIC, mujoco_subject
from mujoco import rollout
from scipy.signal import lfilter

import armid
from armid.arrays import Array

SETTLING = 1000  # steps of 1 ms under motor noise alone, so that trials do not start at rest


def experiment(design: armid.Design, model: mujoco.MjModel, random: np.random.Generator) -> pd.DataFrame:
    """A table of torque pulses. MuJoCo holds a control over its step, so it gets the command at mid-step."""
    table = armid.simulate(design.quiet).to_frame()
    command = table[["command1", "command2"]].to_numpy().reshape(design.protocol.trials, -1, 2)
    held = np.pad((command[:, 1:] + command[:, :-1]) / 2, ((0, 0), (SETTLING, 0), (0, 0)))
    memory = np.exp(-2 * np.pi * 2 * 1e-3)
    noise = design.subject.motor_noise * lfilter(
        [np.sqrt(1 - memory**2)], [1, -memory], random.normal(size=held.shape), axis=1
    )
    start = np.tile([0, *model.qpos_spring, 0, 0], (len(held), 1))
    angle = rollout.rollout(model, mujoco.MjData(model), start, held + noise)[0][:, SETTLING - 1 :, 1:3]
    table[["q1", "q2"]] = random.normal(angle.reshape(-1, 2), design.measurement.position_noise)
    table[["tau1", "tau2"]] = random.normal(command.reshape(-1, 2), design.measurement.force_noise)
    return table


def errors_on_mujoco(design: armid.Design, runs: int) -> Array:
    truth, random = np.array(list(design.subject.parameters.values())), np.random.default_rng(0)
    model = mujoco_subject(*truth[SYMMETRIC].reshape(3, 3), np.radians(design.protocol.postures_deg[0]))
    estimates = np.array([armid.fit(armid.read(experiment(design, model, random))).values for _ in range(runs)])
    return np.sqrt(np.mean((estimates - truth) ** 2, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    design = armid.Design.from_dict(
        {
            "protocol": {"drive": "torque", "amplitude": 1.5},
            "measurement": {"position_noise": 1e-4, "force_noise": 0.02},
        }
    )
    forecast, theirs = armid.validate(design, runs=runs).table(), errors_on_mujoco(design, runs)
    for name, ratio in (("the forecast", theirs / forecast["rmse"]), ("the bound", theirs / forecast["bound"])):
        print(f"Error on MuJoCo over {name}: {ratio.min():.2f} to {ratio.max():.2f}, mean {ratio.mean():.2f}")


if __name__ == "__main__":
    main()

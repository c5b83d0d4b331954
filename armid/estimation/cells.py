"""Where the arm was in each cell of a fit."""

from dataclasses import dataclass

import numpy as np

from armid.arrays import Pair
from armid.estimation.problem import Problem
from armid.mechanics.arm import Arm


@dataclass(frozen=True)
class Cell:
    """Trials that share K and B, with their mean angles (rad), torque (N m) and force on the hand (N), if measured.

    In a fit at the hand, `angle` is its position (m) and `torque` its force.
    """

    name: str
    condition: str
    posture: str
    trials: int
    arm: Arm
    angle: Pair
    torque: Pair
    force: Pair | None


def describe_cells(problem: Problem) -> tuple[Cell, ...]:
    cells = []
    for name in problem.layout.columns:
        groups = [group for group in problem.groups if group.cell == name]
        trials = [trial for group in groups for trial in group.trials]
        labels = ({trial.labels.get(key, "") for trial in trials} for key in ("condition", "posture"))
        condition, posture = (found.pop() if len(found) == 1 else "" for found in labels)
        angle = np.concatenate([group.rows.angle for group in groups], axis=1).mean(axis=1)
        torque = np.concatenate([group.rows.torque for group in groups], axis=1).mean(axis=1)
        forces = [group.rows.signals.force for group in groups if group.rows.signals.force is not None]
        force = tuple(np.concatenate(forces, axis=1).mean(axis=1).tolist()) if forces else None
        cells.append(
            Cell(
                name,
                condition,
                posture,
                len(trials),
                trials[0].arm,
                tuple(angle.tolist()),
                tuple(torque.tolist()),
                force,
            )
        )
    return tuple(cells)

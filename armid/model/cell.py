"""Where the limb was in one part of a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array, Pair
from armid.errors import ArmidError, suggestion
from armid.mechanics.arm import Arm

_Rows: TypeAlias = tuple[tuple[float, ...], ...]


class Pose(NamedTuple):
    """What a fit keeps of a chain at one posture, so that it opens without the URDF.

    Attributes:
        points: (joints + 1, 3) where each joint is, and last the hand, in m.
        jacobian: (3, joints) how far the hand moves with each joint, in m/rad.
        weight_gradient: (joints, joints) the stiffness of the nominal weight, which was taken off K, in N m/rad.
    """

    points: _Rows
    jacobian: _Rows
    weight_gradient: _Rows

    @classmethod
    def from_arrays(cls, *arrays: ArrayLike) -> "Pose":
        return cls(*(tuple(map(tuple, np.asarray(array).tolist())) for array in arrays))


@dataclass(frozen=True)
class Cell:
    """The trials that share one K and B, like a cell in the table of an experiment's conditions and postures.

    Attributes:
        name: Its name in a parameter's, as in k11[stiff]. It is empty where a fit has only one cell.
        condition: Its trials' condition.
        posture: Their posture. It also names the movement and the span, since those too say where the limb was.
        trials: How many trials it has.
        arm: The arm's geometry.
        angle: The mean joint angles in rad or, in a fit at the hand, its mean position in m. This and the next two
            are means over the samples that were fitted.
        torque: The mean joint torques in N m or, in a fit at the hand, the mean force in N.
        force: The mean force on the hand in N, if it was measured.
        span: In a profile, the part of the trial that it covers, in s.
        pose: The chain at the mean posture, if the limb has one.
    """

    name: str
    condition: str
    posture: str
    trials: int
    arm: Arm
    angle: tuple[float, ...]
    torque: tuple[float, ...]
    force: tuple[float, ...] | None
    span: Pair | None = None
    pose: Pose | None = None

    @property
    def state(self) -> Array:
        """What the hand's quantities rest on besides the parameters: the angles, the arm's two lengths and the force."""
        lengths = self.arm.lengths if self.arm.has_lengths else (0.0, 0.0)
        force = self.force or np.zeros(len(self.angle))
        return np.concatenate([self.angle, lengths, force])

    def in_state(self, state: Array) -> "Cell":
        """Return this cell with another `state`."""
        axes = len(self.angle)
        angle = tuple(state[:axes].tolist())
        upper_arm, forearm = state[axes : axes + 2].tolist()
        force = tuple(state[axes + 2 :].tolist()) if self.force else None
        arm = replace(self.arm, upper_arm=upper_arm, forearm=forearm) if self.arm.has_lengths else self.arm
        return replace(self, angle=angle, arm=arm, force=force)


def where(cell: str) -> str:
    """Return ' in X' for a message, or nothing where there is one cell."""
    return f" in '{cell}'" if cell else ""


def find_cell(cells: Sequence[Cell], name: str | None) -> Cell:
    """Return the cell of this name, or the first if none is named."""
    if name is None:
        return cells[0]
    by_name = {cell.name: cell for cell in cells}
    if name not in by_name:
        advice = suggestion(name, by_name) if len(cells) > 1 else "It has only one, so name none."
        raise ArmidError(f"this fit has no cell '{name}'. {advice}")
    return by_name[name]

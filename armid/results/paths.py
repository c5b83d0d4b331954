"""Where the limb was at each time of the mean trial."""

from dataclasses import dataclass

import numpy as np

from armid.arrays import Array


@dataclass(frozen=True, eq=False, repr=False)
class MeanPath:
    """The mean over one cell's trials, corrected for the rig. The spans of a profile share one.

    Attributes:
        cell: The cell's name, without a span.
        time: (points,) in s from the alignment. The first and the last are the ends of the trials.
        position: (points, axes): the joint angles in rad, or the hand's position in m.
        force: (points, axes): the force on the hand in N. It is kept only where a planned movement or force makes it
            differ from the cell's mean, since a perturbation's is no steady force.
        follows_hand: Whether the angles were worked out from the hand's position, and so rest on the geometry.
    """

    cell: str
    time: Array
    position: Array
    force: Array | None
    follows_hand: bool

    def __repr__(self) -> str:
        return f"<MeanPath from {self.time[0]:.3g} to {self.time[-1]:.3g} s>"

    def interpolate(self, values: Array, time: Array | float) -> Array:
        """Return `values` (points, axes) at one time or several, as (axes,) or (axes, times)."""
        return np.array([np.interp(time, self.time, on_axis) for on_axis in values.T])

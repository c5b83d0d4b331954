"""From a limb's position and load to what its sensors read, through a rig's corrections, and back."""

import functools

import numpy as np

from armid.arrays import Array
from armid.rig.readings import Readings, Sensors
from armid.rig.registry import Rig
from armid.signals.lagging import filtered
from armid.signals.segments import Sampled, Segments

_SECOND_DIFFERENCE = np.array([-1, 16, -30, 16, -1]) / 12


class Corrector:
    """Gives a limb's true position and load for any rig. In this plain case the limb's axes are the sensors' own.

    Attributes:
        sampled: The limb's position and load as they were recorded.
        readings: The same at the sensors.
    """

    def __init__(self, sampled: Sampled, sensors: Sensors) -> None:
        self.sampled = sampled
        self.readings = readings_of(sampled, sensors, sampled.position, sampled.load)

    def __call__(self, rig: Rig) -> tuple[Array, Array]:
        """Return the position and the load, each (axes, samples), with this rig's effects taken out."""
        return self.at_limb(rig.correct(self.readings))

    def at_limb(self, corrected: Readings) -> tuple[Array, Array]:
        """Return the limb's position and load, each (axes, samples), from corrected readings.

        If the corrections have not moved the limb, the position is the very array that was recorded.
        """
        offsets = corrected.arm_change.angle_offsets
        return corrected.position + offsets if offsets.any() else corrected.position, corrected.force


def readings_of(
    sampled: Sampled, sensors: Sensors, position: Array, force: Array, moment: Array | None = None
) -> Readings:
    """Gather the sensors' signals, each (axes, samples) at the times of `sampled`."""
    acceleration = functools.partial(_acceleration, position, sampled.segments, sampled.step)
    return Readings(
        sensors=sensors,
        segments=sampled.segments,
        step=sampled.step,
        position=position,
        force=force,
        moment=moment,
        handle_acceleration=acceleration,
    )


def _acceleration(position: Array, segments: Segments, step: float) -> Array:
    """Return the second derivative of `position` (axes, samples) by five-point central differences.

    The two samples at each end of a segment take that of the nearest sample that has one.
    """
    reach = len(_SECOND_DIFFERENCE) // 2
    acceleration = filtered(position, segments, _SECOND_DIFFERENCE / step**2, -reach)
    last_inside = segments.length[segments.segment_of] - 1 - reach
    nearest_inside = np.clip(segments.index_in_segment, reach, last_inside) + segments.start[segments.segment_of]
    return acceleration.take(nearest_inside, axis=1, mode="clip")

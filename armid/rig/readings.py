"""What a rig's sensors recorded, in the form in which an effect corrects it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.mechanics.arm import Arm
from armid.signals.segments import Segments


@dataclass(frozen=True, kw_only=True)
class Sensors:
    """How a limb's motion and load were measured, which decides the effects that it can have.

    Attributes:
        force_axes: The number of axes of a force sensor at a handle, or 0 if the load is a torque at the joints.
        has_attachment: Whether the load passes through a grip or a cuff, which lies between the limb and the
            position sensor.
        uses_lengths: Whether the results depend on the lengths of the arm.
        uses_shoulder: Whether the joint angles are worked out from the hand's position, and so depend on where the
            shoulder is.
        uses_angles: Whether the posture is taken from recorded angles, by `[arm] geometry`, and so shares their error.
        weighed_links: The number of links whose nominal weight was taken off the load.
        lever_links: The links of a chain, from 0, whose lengths turn a wrench into joint torques.
        stiffness_unit: The unit of a spring at the attachment.
        damping_unit: The unit of a damper at the attachment.
    """

    force_axes: int = 0
    has_attachment: bool = False
    uses_lengths: bool = False
    uses_shoulder: bool = False
    uses_angles: bool = False
    weighed_links: int = 0
    lever_links: tuple[int, ...] = ()
    stiffness_unit: str = "N/m"
    damping_unit: str = "N s/m"


@dataclass(frozen=True)
class ArmChange:
    """What to add to the shoulder's position and to the arm's lengths in the setup, in m, and to the recorded angles."""

    shoulder_x: float = 0.0
    shoulder_y: float = 0.0
    upper_arm: float = 0.0
    forearm: float = 0.0
    q1_offset_deg: float = 0.0
    q2_offset_deg: float = 0.0

    @property
    def angle_offsets(self) -> Array:
        """(2, 1) in rad."""
        return np.radians([[self.q1_offset_deg], [self.q2_offset_deg]])

    @property
    def is_zero(self) -> bool:
        return self == ArmChange()

    def applied_to(self, arm: Arm) -> Arm:
        if self.is_zero or not arm.has_lengths:
            return arm
        upper_arm, forearm = arm.lengths
        shoulder = arm.shoulder
        if shoulder is not None:
            shoulder = (shoulder[0] + self.shoulder_x, shoulder[1] + self.shoulder_y)
        return replace(arm, upper_arm=upper_arm + self.upper_arm, forearm=forearm + self.forearm, shoulder=shoulder)


class LoadSensitivity(NamedTuple):
    """What one unit of an error adds to a chain's load, for each change of the angles and of the torques: (joints, joints)."""

    to_angles: Array
    to_torques: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Readings:
    """The signals at the place where the robot meets the limb, in the recording's frame and in SI.

    Attributes:
        sensors: How they were measured.
        segments: The unbroken stretches of samples, which are laid end to end. A filter must not reach across them.
        step: The time between samples, in s.
        position: (axes, samples). The handle's position, or the joint angles where there is no handle.
        force: (axes, samples). The force on the hand, or the joint torques where there is no handle.
        moment: (joints, samples). Joint torques that act besides that force, such as from a handle that cannot turn.
        handle_acceleration: Returns the second derivative (axes, samples) of the position as it was recorded.
        subtracted_mass: The handle's mass in kg, whose inertial force has been taken off `force` already.
        arm_change: The correction to the arm's geometry.
        load_sensitivity: Returns that of an error of a chain, given its name.
    """

    sensors: Sensors
    segments: Segments
    step: float
    position: Array
    force: Array
    moment: Array | None = None
    handle_acceleration: Callable[[], Array]
    subtracted_mass: float = 0.0
    arm_change: ArmChange = ArmChange()
    load_sensitivity: Callable[[str], LoadSensitivity] | None = None

    @property
    def sensor_force(self) -> Array:
        """The force as the sensor read it, (axes, samples), which includes what accelerates the handle."""
        if not self.subtracted_mass:
            return self.force
        return self.force + self.subtracted_mass * self.handle_acceleration()

    def with_sensor_force(self, sensor_force: Array) -> "Readings":
        """Return these readings as they would be had the sensor read `sensor_force` (axes, samples)."""
        if not self.subtracted_mass:
            return replace(self, force=sensor_force)
        return replace(self, force=sensor_force - self.subtracted_mass * self.handle_acceleration())

    def lagged(self, lag: Callable[[Array, Segments, float], Array], signal: Array, seconds: float | Array) -> Array:
        """Return `signal` (axes, samples) through a filter of `signals/lagging.py`, for one time or one for each axis."""
        if np.ndim(seconds) == 0:
            return lag(signal, self.segments, float(seconds) / self.step)
        by_axis = []
        for axis, axis_seconds in enumerate(np.asarray(seconds)):
            by_axis.append(lag(signal[axis : axis + 1], self.segments, float(axis_seconds) / self.step))
        return np.concatenate(by_axis)

"""The robot as a recording's file describes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from armid.mechanics.arm import Arm
from armid.setup import Setup


@dataclass(frozen=True, eq=False)
class StatedRig:
    """What a KINARM's file says of its robot.

    Attributes:
        arm: The subject's arm: its side, and for an exoskeleton its geometry.
        motors: Whether the load is the motors' torque, and not a force sensor's reading.
        inertia: The linkage's inertial parameters in kg m², or none if the file lacks them.
        links: The geometry of an end-point robot, and None for an exoskeleton. The recorded angles are then the
            robot's. They are counted as an arm's on the robot's side, whichever way its elbow bends.
        clockwise: Whether that elbow bends clockwise.
    """

    arm: Arm
    motors: bool
    inertia: Mapping[str, float]
    links: Arm | None
    clockwise: bool = False

    @property
    def description(self) -> str:
        """The words that follow the format's name, such as ", left exoskeleton with motor torques"."""
        kind = "end-point robot" if self.links else "exoskeleton"
        load = "motor torques" if self.motors else "a force sensor"
        return f", {self.arm.side} {kind} with {load}"

    def applied_to(self, setup: Setup) -> Setup:
        """Return `setup` with the file's conventions, and with the file's geometry wherever the setup gives none."""
        changes: dict[str, Any] = {}
        if self.links and self.links.shoulder and not setup.robot.links:
            changes["robot.base"] = self.links.origin
            changes["robot.lengths"] = self.links.lengths
            changes["robot.elbow"] = "clockwise" if self.clockwise else "counter-clockwise"
        changes["arm"] = setup.arm.completed_by(self.arm)
        changes["recording.angles"] = "relative"
        changes["sensor.force_on"] = "hand" if self.motors else "handle"
        changes["robot.motors"] = self.motors
        changes["robot.inertia"] = setup.robot.inertia or self.inertia
        return setup.changed(changes)

"""What a file knows of the robot that wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass

from armid.mechanics.arm import Arm
from armid.setup import Setup


@dataclass(frozen=True, eq=False)
class StatedRig:
    """What a KINARM's file knows of its robot. `links` is set for an end-point robot, whose angles are its own.

    Those angles are counted as an arm's on the robot's side, whichever way its elbow bends: `clockwise` says which.
    """

    arm: Arm
    motors: bool
    inertia: Mapping[str, float]
    links: Arm | None
    clockwise: bool = False

    @property
    def description(self) -> str:
        kind = "end-point robot" if self.links else "exoskeleton"
        return f", {self.arm.side} {kind} with {'motor torques' if self.motors else 'a force sensor'}"

    def applied_to(self, setup: Setup) -> Setup:
        """`setup` with the file's facts: its conventions, and the geometry that the setup leaves unset."""
        links = {}
        if self.links and self.links.shoulder and not setup.robot.links:
            elbow = "clockwise" if self.clockwise else "counter-clockwise"
            links = {"robot.base": self.links.origin, "robot.lengths": self.links.lengths, "robot.elbow": elbow}
        return setup.changed(
            links
            | {
                "arm": setup.arm.completed_by(self.arm),
                "recording.angles": "relative",
                "sensor.force_on": "hand" if self.motors else "handle",
                "robot.motors": self.motors,
                "robot.inertia": setup.robot.inertia or self.inertia,
            }
        )

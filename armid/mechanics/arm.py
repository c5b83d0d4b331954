"""An arm's geometry."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from armid.arrays import Pair
from armid.errors import ArmidError
from armid.settings import Settings, Within

Length = Annotated[float, Within(0.02, 2, "m")]
BodyMass = Annotated[float, Within(3, 300, "kg")]
BodyTable = Literal["winter", "de-leva-male", "de-leva-female"]
Coordinate = Annotated[float, Within(-10, 10, "m")]


@dataclass(frozen=True, kw_only=True)
class Arm(Settings):
    """An arm's geometry: the `[arm]` section of a setup or a design. It is frozen; `changed` gives an altered copy.

    Args:
        side: `"right"` or `"left"`. If it is not given, the arm is a right one unless the recording's file knows better.
        upper_arm: From shoulder to elbow, in m.
        forearm: From the elbow to the centre of the handle, in m.
        hand_offset: How far the hand is off the forearm's axis, at right angles to it and towards flexion, in m.
        shoulder: The shoulder's x and y in the recording's frame, in m.
        body_mass: The whole body's mass in kg, from which the inertia is predicted.
        body_table: The table for that prediction, as in `body`.
        angle_offset_deg: Added to each recorded joint angle, in degrees.
        geometry: `"angles"` takes the posture from the recorded joint angles, and not from `shoulder`.
        chain: The path of a URDF with three to seven joints, in the order of q1, q2 and so on.
        contact: The link of that chain on which a force or a wrench acts.
    """

    side: Literal["right", "left"] | None = None
    upper_arm: Length | None = None
    forearm: Length | None = None
    hand_offset: Annotated[float, Within(-0.3, 0.3, "m")] | None = None
    shoulder: tuple[Coordinate, Coordinate] | None = None
    body_mass: BodyMass | None = None
    body_table: BodyTable = "winter"
    angle_offset_deg: tuple[float, ...] | float = (0.0, 0.0)
    geometry: Literal["angles"] | None = None
    chain: str | None = None
    contact: str | None = None

    @property
    def mirror(self) -> float:
        """The factor on x about the shoulder: −1 for a left arm."""
        return -1.0 if self.side == "left" else 1.0

    @property
    def has_lengths(self) -> bool:
        return self.upper_arm is not None and self.forearm is not None

    @property
    def lengths(self) -> Pair:
        """The upper arm's and the forearm's length in m. If either is unset, this raises an error that asks for it."""
        if self.upper_arm is None or self.forearm is None:
            raise self._missing_geometry_error()
        return self.upper_arm, self.forearm

    @property
    def elbow_to_hand(self) -> Pair:
        """The line from the elbow to the hand: its length in m, and its angle in rad from the forearm's axis."""
        _, along = self.lengths
        across = self.hand_offset or 0.0
        return math.hypot(along, across), math.atan2(across, along)

    @property
    def origin(self) -> Pair:
        """The shoulder's position in m. If it is unset, this raises an error that asks for it."""
        if self.shoulder is None:
            raise self._missing_geometry_error()
        return self.shoulder

    def completed_by(self, other: "Arm") -> "Arm":
        """Return this arm, with whatever it leaves unset taken from `other`."""
        return Arm(**(other.to_dict() | self.to_dict()))

    def _missing_geometry_error(self) -> ArmidError:
        missing = [key for key in ("upper_arm", "forearm") if getattr(self, key) is None]
        if self.shoulder is None and not (missing and self.geometry == "angles"):
            missing.append("shoulder")
        return ArmidError(
            f"hand data need the arm's geometry, and [arm] lacks {', '.join(missing)}. Give it in m in a setup file "
            "(--setup, NAME.setup.toml beside the recording, or setup.toml in its folder). "
            'If it was never measured, [model] space = "hand" fits the hand\'s mass, damping and stiffness instead.'
        )

"""An arm's inertia from body size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.arm import Arm, BodyMass, BodyTable
from armid.mechanics.bodies import RigidBody, arm_parameters
from armid.settings import Settings, Within

INERTIA_NAMES = ("a1+a4", "a2", "a3")
# How far people lie from a table's prediction, as standard deviations. Both are assumed. The tables themselves agree on the
# shape a3 l2 / (a2 l1) to 5%, and a splint or a heavy handle lowers it.
SIZE_SD = 0.15
SHAPE_SD = 0.1


class SegmentShares(NamedTuple):
    """One row of an anthropometric table."""

    mass: float  # as a share of the body's mass
    centre: float  # of mass from the proximal end, as a share of the segment's length
    gyration: float  # the radius of gyration about that centre, as a share of the segment's length


# The upper arm, the forearm, and the hand to the knuckle. Winter's table is Dempster's. Of de Leva's (1996) radii these
# are the transverse ones, which are about the axis of flexion.
TABLES = {
    "winter": (
        SegmentShares(0.028, 0.436, 0.322),
        SegmentShares(0.016, 0.430, 0.303),
        SegmentShares(0.006, 0.506, 0.297),
    ),
    "de-leva-male": (
        SegmentShares(0.0271, 0.5772, 0.269),
        SegmentShares(0.0162, 0.4574, 0.265),
        SegmentShares(0.0061, 0.7900, 0.513),
    ),
    "de-leva-female": (
        SegmentShares(0.0255, 0.5754, 0.260),
        SegmentShares(0.0138, 0.4559, 0.257),
        SegmentShares(0.0056, 0.7474, 0.454),
    ),
}
HAND_SHARE = 0.24  # of the length from elbow to handle: an assumption, for want of a measurement
DENSITY = 1050.0  # kg/m³, of segments that are modelled from their girths

_SegmentLength = Annotated[float, Within(0.08, 0.7, "m")]
_Girth = Annotated[float, Within(0.05, 0.8, "m")]
_AddedMass = Annotated[float, Within(0, 30, "kg")]


@dataclass(frozen=True, kw_only=True)
class _BodySize(Settings):
    """The arguments of `body`, as settings so that they are checked."""

    upper_arm: _SegmentLength
    forearm: _SegmentLength
    mass: BodyMass | None = None
    hand: Annotated[float, Within(0.02, 0.25, "m")] | None = None
    table: BodyTable = "winter"
    girths: tuple[_Girth, _Girth, _Girth, _Girth] | None = None
    splint: _AddedMass = 0.0
    load: _AddedMass = 0.0  # type: ignore[assignment]

    def _check(self) -> None:
        if (self.mass is None) == (self.girths is None):
            raise ArmidError("give either the body's mass or the arm's four girths, and not both.")
        if self.hand and self.hand >= self.forearm:
            raise ArmidError(
                "hand must be shorter than forearm, which runs from the elbow to the handle and includes it."
            )


def _rod(mass: float, centre: float, gyration: float) -> RigidBody:
    """Return a thin rod along x, from its mass in kg, and its centre and radius of gyration in m."""
    return RigidBody(mass, np.array([centre, 0, 0]), mass * gyration**2 * np.diag([0, 1, 1]))


def _segments_from_table(lengths: Sequence[float], body_mass: float, table: str) -> list[RigidBody]:
    """Return the upper arm, forearm and hand as rods, each with its proximal end at the origin."""
    segments = []
    for length, shares in zip(lengths, TABLES[table], strict=True):
        segments.append(_rod(shares.mass * body_mass, shares.centre * length, shares.gyration * length))
    return segments


def _segments_from_girths(lengths: Sequence[float], girths: Sequence[float]) -> list[RigidBody]:
    """Return the upper arm, forearm and hand as tapered cylinders, each with its proximal end at the origin."""
    upper_length, fore_length, hand_length = lengths
    armpit, elbow, wrist, fist = np.divide(girths, 2 * math.pi).tolist()  # the radii
    return [
        RigidBody.tapered_cylinder(upper_length, (armpit, elbow), DENSITY),
        RigidBody.tapered_cylinder(fore_length, (elbow, wrist), DENSITY),
        RigidBody.tapered_cylinder(hand_length, (fist, fist), DENSITY),
    ]


def body_segments(arguments: Mapping[str, object]) -> tuple[tuple[float, float, float], list[RigidBody]]:
    """Return the lengths in m of the upper arm, forearm and hand, and those segments, given the arguments of `body`.

    Each segment lies along x from its proximal end. Any splint moves with the forearm, and any load with the hand.
    """
    size = _BodySize.from_dict(arguments)
    hand_length = size.hand or HAND_SHARE * size.forearm
    elbow_to_wrist = size.forearm - hand_length
    lengths = (size.upper_arm, elbow_to_wrist, hand_length)
    if size.girths:
        upper_arm, forearm, hand = _segments_from_girths(lengths, size.girths)
    else:
        assert size.mass
        upper_arm, forearm, hand = _segments_from_table(lengths, size.mass, size.table)
    if size.splint:
        splint_length = size.forearm - elbow_to_wrist / 2
        forearm += _rod(size.splint, size.forearm - splint_length / 2, splint_length / math.sqrt(12))  # a uniform rod
    if size.load:
        hand += _rod(size.load, hand_length, 0.0)
    return lengths, [upper_arm, forearm, hand]


def body(
    *,
    upper_arm: float,
    forearm: float,
    mass: float | None = None,
    table: str = "winter",
    hand: float | None = None,
    girths: Sequence[float] | None = None,
    splint: float = 0.0,
    load: float = 0.0,
) -> dict[str, float]:
    """Predict an arm's inertia from body size. Give either `mass` or `girths`.

    Args:
        upper_arm: From shoulder to elbow, in m.
        forearm: From the elbow to the centre of the handle, in m.
        mass: The whole body's mass in kg.
        table: Where each segment's share of mass and length comes from. `"winter"` is Winter's table of Dempster's
            data, and `"de-leva-male"` and `"de-leva-female"` are de Leva's (1996).
        hand: The part of `forearm` that lies beyond the wrist, in m. By default 24% of it, which is an assumption.
        girths: Around the arm at the armpit, elbow and wrist, and around the fist, in m. The segments are then
            tapered cylinders of 1050 kg/m³.
        splint: The mass in kg of a splint that runs from mid-forearm to the handle.
        load: A mass in kg at the handle.

    Returns:
        A dictionary of a1+a4, a2 and a3 in kg m², and of g1 and g2 in kg m.
    """
    size = {"upper_arm": upper_arm, "forearm": forearm, "hand": hand, "mass": mass, "table": table, "girths": girths}
    carried = {"splint": splint, "load": load}
    (_, elbow_to_wrist, _), (upper_segment, fore_segment, hand_segment) = body_segments(size | carried)
    below_elbow = fore_segment + hand_segment.moved(translation=(elbow_to_wrist, 0, 0))
    parameters = arm_parameters(upper_segment, below_elbow, upper_arm)
    return {name: parameters[name] for name in ("a1+a4", "a2", "a3", "g1", "g2")}


def inertia_covariance(predicted: Array, likely: Array) -> Array:
    """Return how far people's a1+a4, a2 and a3 lie from the `predicted` ones, as a covariance (3, 3) in (kg m²)².

    All three share a factor for the arm's overall size. Given that, a1+a4 and a3 each vary beside a2, by a share of the
    values that are `likely` for this person.
    """
    shape_sds = SHAPE_SD * likely * [1, 0, 1]
    return SIZE_SD**2 * np.outer(predicted, predicted) + np.diag(shape_sds**2)


def predicted_parameters(arm: Arm) -> dict[str, float]:
    """Return what `body` predicts for a setup's arm. It is empty unless the arm has a body mass and both lengths."""
    if not (arm.body_mass and arm.upper_arm and arm.forearm):
        return {}
    return body(mass=arm.body_mass, upper_arm=arm.upper_arm, forearm=arm.forearm, table=arm.body_table)

"""`armid.arm_urdf`: the URDF of a plain arm of a given size, for `[arm] chain`."""

from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from armid.errors import ArmidError
from armid.exchange.links import AXIAL_SHARE
from armid.exchange.urdf import add_inertial, add_joint
from armid.exchange.xml_text import add, document
from armid.mechanics.anthropometry import body_segments
from armid.mechanics.bodies import RigidBody

_LEAST_MASS = 1e-4  # kg, of a link between two axes of one joint. Some programs refuse a moving link without any.
_SEGMENTS = ("upper_arm", "forearm", "palm")


class _Joint(NamedTuple):
    """A hinge at the proximal end of one of the `_SEGMENTS`, about an `axis` of a right arm."""

    name: str
    segment: int
    axis: tuple[int, int, int]


_PLANAR = (_Joint("shoulder", 0, (0, 0, 1)), _Joint("elbow", 1, (0, 0, 1)), _Joint("wrist", 2, (0, 0, 1)))
_SPATIAL = (
    _Joint("shoulder_flexion", 0, (1, 0, 0)),
    _Joint("shoulder_abduction", 0, (0, -1, 0)),
    _Joint("shoulder_internal_rotation", 0, (0, 0, 1)),
    _Joint("elbow_flexion", 1, (1, 0, 0)),
    _Joint("pronation", 1, (0, 0, 1)),
    _Joint("wrist_flexion", 2, (0, 1, 0)),
    _Joint("radial_deviation", 2, (1, 0, 0)),
)


def arm_urdf(*, joints: int = 4, side: str = "right", **size: object) -> str:
    """Return the text of a URDF for a plain arm. Its x axis points to the right, y forward and z up, from the shoulder.

    With 3 joints it is a horizontal arm with a wrist, whose angles count as those of two links do. With 4 to 7 it hangs
    straight down at angles of 0, with the thumb forward. The joints are then the first so many of: the shoulder's flexion,
    abduction and internal rotation; the elbow's flexion; pronation; the wrist's flexion; and radial deviation.

    Args:
        joints: From 3 to 7.
        side: "right" or "left".
        size: The arguments of `body`, such as mass, upper_arm and forearm.

    Returns:
        The text. Its link "hand" is at the centre of the handle.
    """
    if joints not in range(3, len(_SPATIAL) + 1) or side not in ("right", "left"):
        raise ArmidError(
            f"joints is {joints!r} and side {side!r}. Give 3 to {len(_SPATIAL)} joints, and 'right' or 'left'."
        )
    lengths, segments = body_segments(size)
    mirror = np.array([1 if side == "right" else -1, 1, 1])
    hinges = _PLANAR if joints == 3 else _SPATIAL[:joints]
    along = mirror * ((1, 0, 0) if joints == 3 else (0, 0, -1))

    robot = Element("robot", name="arm")
    add(robot, "link", name="trunk")
    parent, origin = "trunk", np.zeros(3)
    for index, (name, length, segment) in enumerate(zip(_SEGMENTS, lengths, segments, strict=True)):
        own = [hinge for hinge in hinges if hinge.segment == index]
        for hinge in own[:-1]:
            add_inertial(add(robot, "link", name=f"{hinge.name}_axis"), _LEAST_MASS, (0, 0, 0), np.full(3, 1e-8))
        _add_segment(robot, name, segment, along)
        for hinge in own:
            child = name if hinge is own[-1] else f"{hinge.name}_axis"
            axis = tuple(mirror[0] * mirror * hinge.axis)  # In a mirror, an axis of rotation also reverses.
            add_joint(robot, hinge.name, parent, child, axis, xyz=tuple(origin))
            parent, origin = child, np.zeros(3)
        if not own:
            add_joint(robot, f"braced_{name}", parent, name, None, xyz=tuple(origin))
        parent, origin = name, length * along
    add(robot, "link", name="hand")
    add_joint(robot, "to_hand", parent, "hand", None, xyz=tuple(origin))

    order = ", ".join(f"q{number} is {hinge.name}" for number, hinge in enumerate(hinges, 1))
    notes = [f"A plain {side} arm, from body size. x is to the right, y forward and z up.", f"{order}."]
    return document(robot, notes)


def _add_segment(robot: Element, name: str, segment: RigidBody, along: np.ndarray) -> None:
    """Add a link for a segment that lies along x, turned to lie `along` another axis."""
    axial, across, _ = np.diag(segment.inertia)
    axial = axial or AXIAL_SHARE * across  # A table's thin rods have no inertia about their own axis.
    inertias = across + np.abs(along) * (axial - across)
    add_inertial(add(robot, "link", name=name), segment.mass, tuple(segment.centre[0] * along), inertias)

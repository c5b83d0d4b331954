"""The fitted limb as a URDF, which most robotics libraries read."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

import numpy as np

from armid.exchange.links import DRAWN_RADIUS, Link, choose_links, describe_links
from armid.exchange.subject import FittedSubject
from armid.exchange.xml_text import add, document, numbers

# URDF asks for limits of a revolute joint. These are far enough out never to act.
_LIMITS = {"lower": -2 * np.pi, "upper": 2 * np.pi, "effort": 1000.0, "velocity": 100.0}


def urdf_omissions(subject: FittedSubject) -> Iterator[str]:
    yield from subject.omissions()
    yield (
        "URDF has no springs, and no damping between joints. So only the diagonal of B is in the model, and K and the rest "
        "of B are only in its opening comment. To have them all, export .xml for MuJoCo."
    )
    if subject.values.get("rotor"):
        yield f"URDF has no rotor, so {subject.values['rotor']:.6g} kg m^2 is missing from the elbow's own inertia."
    if "g2" in subject.values:
        yield "The links' weights follow from their inertia, and need not give the fitted g1 and g2."


def urdf_text(subject: FittedSubject) -> str:
    """Return the model. Its z axis is up, so a limb that was fitted under gravity stands in the x-z plane."""
    links = choose_links(subject, "URDF")
    arm = subject.cell.arm
    has_gravity = "g1" in subject.values
    x, y = arm.shoulder or (0.0, 0.0)
    turned_over = 0.0 if arm.mirror > 0 else np.pi
    origin = (
        {"xyz": (x, 0, y), "rpy": (np.pi / 2, 0, turned_over)}
        if has_gravity
        else {"xyz": (x, y, 0), "rpy": (0, turned_over, 0)}
    )

    robot = Element("robot", name="armid")
    add(robot, "link", name="base")
    parent = "base"
    for link, damping, friction in zip(links, np.diag(subject.damping), subject.friction, strict=True):
        _add_link(robot, link)
        joint = add_joint(robot, link.joint, parent, link.name, axis=(0, 0, 1), **origin)
        add(joint, "dynamics", damping=damping, friction=max(friction, 0))
        parent, origin = link.name, {"xyz": (*link.end, 0), "rpy": (0, 0, 0)}
    add(robot, "link", name="hand")
    add_joint(robot, "to_hand", parent, "hand", axis=None, **origin)

    notes = [*subject.origin(), *describe_links(subject), *urdf_omissions(subject)]
    if has_gravity:
        notes.append("The limb was fitted under gravity, so armid's y axis is this file's z, which is up.")
    notes += [
        f"The fitted posture in rad: {numbers(subject.posture)}",
        f"K in N m/rad, row by row: {numbers(subject.stiffness)}",
        f"B in N m s/rad, row by row: {numbers(subject.damping)}",
    ]
    return document(robot, notes)


def add_joint(
    robot: Element, name: str, parent: str, child: str, axis: tuple[float, ...] | None, **origin: tuple[float, ...]
) -> Element:
    """Add a hinge about this axis, or a fixed joint where there is none. `origin` has its xyz, and any rpy."""
    joint = add(robot, "joint", name=name, type="revolute" if axis else "fixed")
    add(joint, "parent", link=parent)
    add(joint, "child", link=child)
    add(joint, "origin", **origin)
    if axis:
        add(joint, "axis", xyz=axis)
        add(joint, "limit", **_LIMITS)
    return joint


def add_inertial(link: Element, mass: float, centre: tuple[float, ...], principal_inertias: np.ndarray) -> None:
    inertial = add(link, "inertial")
    add(inertial, "origin", xyz=centre)
    add(inertial, "mass", value=mass)
    ixx, iyy, izz = principal_inertias
    add(inertial, "inertia", ixx=ixx, iyy=iyy, izz=izz, ixy=0, ixz=0, iyz=0)


def _add_link(robot: Element, link: Link) -> None:
    element = add(robot, "link", name=link.name)
    add_inertial(element, link.mass, (*link.centre, 0), link.principal_inertias)
    length = link.end[0]
    visual = add(element, "visual")
    add(visual, "origin", xyz=(length / 2, 0, 0), rpy=(0, np.pi / 2, 0))
    add(add(visual, "geometry"), "cylinder", radius=DRAWN_RADIUS * length, length=length)

"""The fitted limb as a model for MuJoCo."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from armid.arrays import Array
from armid.exchange.links import DRAWN_RADIUS, Link, choose_links, describe_links
from armid.exchange.subject import FittedSubject
from armid.exchange.xml_text import add, document
from armid.mechanics.equations import GRAVITY

_TIME_STEP = 0.001  # s
_SYMMETRIC = 5e-4  # of a matrix's largest entry: a smaller antisymmetric part is not worth a warning


def mjcf_omissions(subject: FittedSubject) -> Iterator[str]:
    yield from subject.omissions()
    for letter, matrix in (("K", subject.stiffness), ("B", subject.damping)):
        antisymmetric = np.abs(matrix - matrix.T).max() / 2
        if antisymmetric > _SYMMETRIC * np.abs(matrix).max():
            yield (
                f"MuJoCo's springs and dampers are symmetric, so the antisymmetric part of {letter} is left out. It is "
                f"{antisymmetric / np.abs(matrix).max():.1%} of the largest entry."
            )
    if subject.friction.any():
        yield "MuJoCo's friction sticks, while the fitted friction fades at low speeds. A negative one is left out."
    if subject.values.get("a3_offaxis") and "g2" in subject.values:
        yield "The forearm's weight acts off its axis here, and on its axis in the fit."


def mjcf_text(subject: FittedSubject) -> str:
    """Return the model, whose keyframe "rest" is the fitted posture."""
    links = choose_links(subject, "MJCF")
    has_gravity = "g1" in subject.values
    model = Element("mujoco", model="armid")
    add(model, "compiler", angle="radian", inertiafromgeom="false")
    add(model, "option", timestep=_TIME_STEP, integrator="RK4", gravity=(0, -GRAVITY if has_gravity else 0, 0))
    _add_bodies(add(model, "worldbody"), subject, links)

    tendons = add(model, "tendon")
    _add_tendons(tendons, "stiffness", subject.stiffness, links)
    _add_tendons(tendons, "damping", subject.damping, links)
    motors = add(model, "actuator")
    for link in links:
        add(motors, "motor", name=link.joint, joint=link.joint)
    add(add(model, "keyframe"), "key", name="rest", qpos=subject.posture, ctrl=subject.weight_at(subject.posture))

    notes = [
        *subject.origin(),
        *describe_links(subject),
        'K and B are held by the tendons, one for each eigenvector. The springs are slack at the keyframe "rest", which '
        "is the fitted posture. The motors apply joint torques in N m. Any steady load of the experiment is left out.",
    ]
    if has_gravity:
        notes.append(
            "Gravity acts along -y, and gravcomp gives it the fitted size. The keyframe's controls hold the limb up."
        )
    return document(model, [*notes, *mjcf_omissions(subject)])


def _add_bodies(world: Element, subject: FittedSubject, links: Sequence[Link]) -> None:
    arm = subject.cell.arm
    # Turned over about y, a right arm is a left one.
    quaternion = (1, 0, 0, 0) if arm.mirror > 0 else (0, 0, 1, 0)
    body = add(world, "body", name="base", pos=(*(arm.shoulder or (0, 0)), 0), quat=quaternion)
    position = (0.0, 0.0)
    for link, angle, friction in zip(links, subject.posture, subject.friction, strict=True):
        body = add(body, "body", name=link.name, pos=(*position, 0), gravcomp=1 - link.weight_factor)
        rotor = subject.values.get("rotor", 0.0) if link is links[-1] else 0.0
        add(
            body,
            "joint",
            name=link.joint,
            axis=(0, 0, 1),
            springref=angle,
            armature=rotor,
            frictionloss=max(friction, 0),
        )
        add(body, "inertial", pos=(*link.centre, 0), mass=link.mass, diaginertia=link.principal_inertias)
        radius = DRAWN_RADIUS * link.end[0]
        add(body, "geom", type="capsule", fromto=(0, 0, 0, *link.end, 0), size=radius, contype=0, conaffinity=0)
        position = link.end
    add(body, "site", name="hand", pos=(*position, 0))


def _add_tendons(parent: Element, role: str, matrix: Array, links: Sequence[Link]) -> None:
    """A tendon of length v·q and stiffness λ adds λ v vᵀ to K. So one for each eigenvector adds the symmetric part."""
    eigenvalues, eigenvectors = np.linalg.eigh((matrix + matrix.T) / 2)
    for number, (eigenvalue, eigenvector) in enumerate(zip(eigenvalues, eigenvectors.T, strict=True), 1):
        tendon = add(parent, "fixed", name=f"{role}{number}", **{role: max(eigenvalue, 0)})
        for link, coefficient in zip(links, eigenvector, strict=True):
            add(tendon, "joint", joint=link.joint, coef=coefficient)

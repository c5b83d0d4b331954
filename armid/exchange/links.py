"""Rigid links that have a fit's dynamics.

The motion shows only sums of the links' masses, centres and inertias, such as a1+a4. So there are many sets of links
with the same dynamics, and one with roughly human proportions is chosen.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError
from armid.exchange.subject import FittedSubject
from armid.model.one_joint import ONE_JOINT
from armid.model.two_link import TWO_LINK

_USUAL_LENGTHS = (0.33, 0.34)  # m, of the upper arm and the forearm, where the fit has none
# As shares of a segment's length, from Winter's table for the upper arm.
_CENTRE = 0.436
_RADIUS_OF_GYRATION = 0.322
_FOREARM_RADIUS_ABOUT_ELBOW = 0.62  # with the hand, as a share of the length to the handle
_MASS_PER_LENGTH = 5.0  # kg/m, of a single segment
_MARGIN = 0.1  # of the range that a mass could have, is kept from each end, where a link would have no size
AXIAL_SHARE = 0.15  # a link's inertia about its long axis, as a share of that across it. No planar motion shows it.
DRAWN_RADIUS = 0.1  # of a link's length


@dataclass(frozen=True)
class Link:
    """A link that turns about z at its own origin, and extends along x.

    Attributes:
        end: Where the next joint or the hand is, in m.
        mass: In kg.
        centre: Of its mass, in m.
        inertia: About that centre and the z axis, in kg m².
        weight_factor: The factor on its weight that gives the fit's torques of gravity.
    """

    name: str
    joint: str
    end: Pair
    mass: float
    centre: Pair
    inertia: float
    weight_factor: float = 1.0

    @property
    def principal_inertias(self) -> Array:
        return self.inertia * np.array([AXIAL_SHARE, 1, 1])


def choose_links(subject: FittedSubject, file_format: str) -> list[Link]:
    """Return the links of an arm or of one joint. `file_format` is named if the limb is of another kind."""
    limb = subject.fit.model.limb
    if limb is ONE_JOINT:
        return [_single_link(subject.values)]
    if limb is TWO_LINK:
        arm = subject.cell.arm
        lengths = arm.lengths if arm.has_lengths else _USUAL_LENGTHS
        return _two_links(subject.values, lengths, arm.hand_offset or 0.0)
    raise ArmidError(
        f"{file_format} describes rigid links on joints, and only a fit of one or two joints determines those. "
        "Export it as .mat, which holds its matrices."
    )


def describe_links(subject: FittedSubject) -> list[str]:
    sentences = [
        "The links' masses, centres and inertias cannot be identified from motion. These are one physical choice that "
        "gives the fitted dynamics, and are not the subject's own.",
        "The joint values are armid's angles q, in rad, and the limb moves in the x-y plane.",
    ]
    if subject.fit.model.limb is not TWO_LINK or not subject.cell.arm.has_lengths:
        sentences.append("The fit has no lengths, so those are typical ones.")
    return sentences


def _single_link(values: Mapping[str, float]) -> Link:
    """Return a link with m (r² + ρ²) = i11 and, under gravity, m r = g1."""
    inertia = values["i11"]
    squared_radius = _CENTRE**2 + _RADIUS_OF_GYRATION**2  # about the joint, for a length of 1
    if values.get("g1"):
        length = inertia * _CENTRE / (abs(values["g1"]) * squared_radius)
    else:
        length = (inertia / (_MASS_PER_LENGTH * squared_radius)) ** (1 / 3)
    mass = inertia / (squared_radius * length**2)
    centre = np.copysign(_CENTRE * length, values.get("g1", 1.0))
    return Link("segment", "joint", (length, 0.0), mass, (centre, 0.0), mass * (_RADIUS_OF_GYRATION * length) ** 2)


def _two_links(values: Mapping[str, float], lengths: Pair, hand_offset: float) -> list[Link]:
    """Return links with a1+a4 = m1 r1² + I1 + m2 l1², a2 = m2 |r2|² + I2 and (a3, a3_offaxis) = m2 l1 r2.

    Both I1 and I2 are positive if m2 lies between |m2 r2|² / a2 and (a1+a4) / l1². A positive-definite inertia leaves
    such a range.
    """
    upper_length, fore_length = lengths
    first_moment = np.array([values["a3"], values.get("a3_offaxis", 0.0)]) / upper_length  # m2 r2
    least_mass = first_moment @ first_moment / values["a2"]
    greatest_mass = values["a1+a4"] / upper_length**2
    margin = _MARGIN * (greatest_mass - least_mass)
    usual_mass = values["a2"] / (_FOREARM_RADIUS_ABOUT_ELBOW * fore_length) ** 2
    fore_mass = float(np.clip(usual_mass, least_mass + margin, greatest_mass - margin))
    fore_centre = first_moment / fore_mass
    fore_inertia = values["a2"] - fore_mass * fore_centre @ fore_centre

    a1 = values["a1+a4"] - fore_mass * upper_length**2
    upper_mass = a1 / ((_CENTRE**2 + _RADIUS_OF_GYRATION**2) * upper_length**2)
    upper_centre = _CENTRE * upper_length
    upper_inertia = a1 - upper_mass * upper_centre**2

    # With factors w on the weights, g2 = w2 m2 r2 and g1 = w1 m1 r1 + w2 m2 l1.
    fore_factor = upper_factor = 1.0
    if "g2" in values:
        fore_factor = values["g2"] / first_moment[0]
        upper_factor = (values["g1"] - fore_factor * fore_mass * upper_length) / (upper_mass * upper_centre)
    return [
        Link(
            "upper_arm", "shoulder", (upper_length, 0.0), upper_mass, (upper_centre, 0.0), upper_inertia, upper_factor
        ),
        Link("forearm", "elbow", (fore_length, hand_offset), fore_mass, tuple(fore_centre), fore_inertia, fore_factor),
    ]

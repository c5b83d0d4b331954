"""Two links' angles and torques, worked out again from the handle for a rig that is off."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from armid.arrays import Array, cos_and_sin
from armid.mechanics.arm import Arm
from armid.model.rig import GEOMETRY, Change, Corrector, Rig
from armid.signals.segments import Sampled

_STRAIGHT = 0.005  # sin q2, below which the angles' slopes by the hand are held


class _Links(NamedTuple):
    """The direction of each link, the line from the elbow to the hand, and the upper arm's length."""

    upper: Array
    fore: Array
    to_hand: Array
    upper_arm: Array


class AtHandle(Corrector):
    """Points and forces are (2, samples) about the shoulder, with a left arm's mirrored into a right one's.

    Unless the angles came `from_hand` they were measured, and a wrong geometry does not move them.
    `bend` is the angle from the upper arm to the line from elbow to hand, which an offset hand turns off the forearm.
    """

    def __init__(self, sampled: Sampled, arms: Sequence[Arm], from_hand: bool) -> None:
        assert sampled.force is not None
        super().__init__(sampled)
        self.force, self.from_hand = sampled.force, from_hand
        is_one = all(arm == arms[0] for arm in arms if arm is not arms[0])
        described = np.array(
            [(arm.mirror, arm.hand_offset or 0.0, *arm.lengths) for arm in arms[: 1 if is_one else None]]
        )
        each = described[0] if is_one else described[sampled.segments.trial][sampled.segments.segment_of].T
        self.mirror, self.offset, self.upper_arm, self.forearm = each
        shoulder, elbow = sampled.position
        self.upper, self.fore = np.array(cos_and_sin(shoulder)), np.array(cos_and_sin(shoulder + elbow))
        self.to_hand = self._to_hand(self.fore, self.forearm)
        self.hand = self.upper_arm * self.upper + self.to_hand
        self.handle = self._mirrored(self.hand)
        self.moment = sampled.load - _torques(self.hand, self.to_hand, self._mirrored(self.force))
        self.has_moment = np.abs(self.moment).max() > 1e-2 * np.abs(sampled.load).max()  # less is the filter's

    def _mirrored(self, values: Array) -> Array:
        is_right = not self.mirror.ndim and self.mirror == 1
        return values if is_right else np.array([self.mirror * values[0], values[1]])

    def _to_hand(self, fore: Array, length: Array) -> Array:
        return length * fore + self.offset * np.array([-fore[1], fore[0]]) if self.offset.any() else length * fore

    @functools.cached_property
    def _elbow(self) -> tuple[Array, Array]:
        """The side to which it bends, and what its angle has beyond the bend."""
        bend = _angle_between(self.upper, self.to_hand)
        return np.copysign(1, bend), self.sampled.position[1] - bend + np.arctan2(self.offset, self.forearm)

    def _sensed(self, rig: Rig) -> tuple[Array, Array, Array]:
        """The hand, the force and any moment, as far as the sensors and the grip correct them."""
        segments, step = self.sampled.segments, self.sampled.step
        hand, force = rig.at_limb(self.handle, self.force, segments, step)
        moment = rig.on_time(self.moment, segments, step) if self.has_moment else self.moment
        return self._mirrored(hand), self._mirrored(force), moment * (1 + rig.force_gain)

    def __call__(self, rig: Rig) -> tuple[Array, Array]:
        hand, force, moment = self._sensed(rig)
        if not rig.moves_the_limb:
            return self.sampled.position, _torques(self.hand, self.to_hand, force) + moment
        if self.from_hand:
            hand = np.array([hand[0] - self.mirror * rig.shoulder_x, hand[1] - rig.shoulder_y])
        else:
            hand = hand + rig.upper_arm * self.upper + rig.forearm * self.fore
        (x, y), first, second = hand, self.upper_arm + rig.upper_arm, self.forearm + rig.forearm
        span, (side, rest_of_elbow) = np.hypot(second, self.offset), self._elbow
        cosine = ((x * x + y * y - (first**2 + span**2)) * (0.5 / (first * span))).clip(-1, 1)
        along, across = first + span * cosine, span * side * np.sqrt(1 - cosine * cosine)
        upper = np.array([x * along + y * across, y * along - x * across]) * (first / (along * along + across * across))
        shoulder = self.sampled.position[0] + _angle_between(self.upper, upper)
        elbow = rest_of_elbow + side * np.arccos(cosine) - np.arctan2(self.offset, second)
        return np.array([shoulder, elbow]), _torques(hand, hand - upper, force) + moment

    def changes(self, rig: Rig, position: Array, load: Array, nudged: Iterable[Rig]) -> Iterator[Change]:
        """To first order: δq = J⁻¹ δx, and δτ = Jᵀ δF + δJᵀ F.

        Each of the `nudged` differs either in its geometry, or in its sensor and grip.
        """
        links, (handle, force, moment) = self._links(rig, position), self._sensed(rig)
        hand = links.upper_arm * links.upper + links.to_hand
        area = _cross(hand, links.to_hand)
        area = np.copysign(np.maximum(np.abs(area), _STRAIGHT * links.upper_arm * self.forearm), area)
        inverse_jacobian = np.array([links.to_hand, -hand]) / area
        along_upper_arm = links.upper_arm * _dot(links.upper, force)
        for other in nudged:
            if any(geometry := [getattr(other, key) - getattr(rig, key) for key in GEOMETRY]):
                shift, by_joints, torques = self._with_other_geometry(links, force, *geometry)
            else:
                moved, pushed, twisted = self._sensed(other)
                torques = twisted - moment
                if pushed is not force:
                    torques += _torques(hand, links.to_hand, pushed - force)
                if not other.gives:
                    yield None, torques
                    continue
                shift = by_joints = moved - handle
            angles = inverse_jacobian[:, 0] * by_joints[0] + inverse_jacobian[:, 1] * by_joints[1]
            torques += _cross(shift, force)
            torques[1] += angles[0] * along_upper_arm
            yield angles, torques

    def _links(self, rig: Rig, angles: Array) -> _Links:
        upper, fore = self.upper, self.fore
        if angles is not self.sampled.position:
            upper, fore = np.array(cos_and_sin(angles[0])), np.array(cos_and_sin(angles[0] + angles[1]))
        return _Links(upper, fore, self._to_hand(fore, self.forearm + rig.forearm), self.upper_arm + rig.upper_arm)

    def _with_other_geometry(
        self, links: _Links, force: Array, x: float, y: float, upper_arm: float, forearm: float
    ) -> tuple[Any, Any, Array]:
        """How far the hand moves from the shoulder, the part of that which the joints make, and the torques of a moved elbow."""
        torques = np.zeros(force.shape)
        shift = (-self.mirror * x, -y) if self.from_hand else upper_arm * self.upper + forearm * self.fore
        if not (upper_arm or forearm):
            return shift, shift, torques
        torques[1] = -upper_arm * _cross(links.upper, force)
        by_links = upper_arm * links.upper + forearm * links.fore
        return shift, (shift[0] - by_links[0], shift[1] - by_links[1]), torques


def _dot(first: Array, second: Array) -> Array:
    return first[0] * second[0] + first[1] * second[1]


def _cross(first: Array, second: Array) -> Array:
    return first[0] * second[1] - first[1] * second[0]


def _angle_between(first: Array, second: Array) -> Array:
    return np.arctan2(_cross(first, second), _dot(first, second))


def _torques(from_shoulder: Array, from_elbow: Array, force: Array) -> Array:
    return np.array([_cross(from_shoulder, force), _cross(from_elbow, force)])

"""The angles and torques of two links, worked out again from a handle whose readings have been corrected."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.model.corrector import Corrector, readings_of
from armid.rig.readings import ArmChange, Readings, Sensors
from armid.signals.segments import Sampled
from armid.signals.trial import Trial

# As a share of the largest torque. A smaller difference between the torque and Jᵀ F comes only of filtering the two apart.
_LEAST_MOMENT = 0.01


class HandleCorrector(Corrector):
    """The corrector of a two-link arm that holds a handle with a force sensor.

    Points and forces are arrays (2, samples), and points count from the shoulder. A left arm is mirrored into a right one
    for the kinematics, while the readings stay in the recording's frame.
    """

    def __init__(self, sampled: Sampled, sensors: Sensors, trials: Sequence[Trial]) -> None:
        assert sampled.force is not None
        self.sampled = sampled
        dimensions = _dimensions(trials, sampled)
        self._mirror, self._hand_offset, self._upper_arm, self._forearm = dimensions[:4]
        self._measured_posture = dimensions[4:].reshape(2, -1)
        self._has_a_left_arm = bool(np.min(self._mirror) < 0)

        shoulder_angle, elbow_angle = sampled.position
        self._along_upper_arm = _unit_vector(shoulder_angle)
        self._along_forearm = _unit_vector(shoulder_angle + elbow_angle)
        across_forearm = np.array([-self._along_forearm[1], self._along_forearm[0]])
        self._elbow_to_hand = self._forearm * self._along_forearm + self._hand_offset * across_forearm
        self._hand = self._upper_arm * self._along_upper_arm + self._elbow_to_hand

        # The bend is the angle from the upper arm to the line from elbow to hand. It differs from the elbow's angle where
        # the hand is offset from the forearm, and by whole turns where that angle was recorded with any.
        bend = _angle_between(self._along_upper_arm, self._elbow_to_hand)
        self._bend_sign = np.copysign(1, bend)
        self._whole_turns = elbow_angle - bend + np.arctan2(self._hand_offset, self._forearm)

        self._recorded_moment = sampled.load - _torques(self._hand, self._elbow_to_hand, self._mirrored(sampled.force))
        has_moment = np.abs(self._recorded_moment).max() > _LEAST_MOMENT * np.abs(sampled.load).max()
        moment = self._recorded_moment if has_moment else None
        self.readings = readings_of(sampled, sensors, self._mirrored(self._hand), sampled.force, moment)

    def at_limb(self, corrected: Readings) -> tuple[Array, Array]:
        force = self._mirrored(corrected.force)
        moment = self._recorded_moment if corrected.moment is None else corrected.moment
        change = corrected.arm_change
        if corrected.position is self.readings.position and change.is_zero:
            return self.sampled.position, _torques(self._hand, self._elbow_to_hand, force) + moment

        hand = self._mirrored(corrected.position)
        if not corrected.sensors.uses_shoulder:  # Every sample's angles were measured, and the hand follows from them.
            hand = hand + self._shift_of_hand(self.sampled.position, change)
        elif corrected.sensors.uses_angles:  # They were measured at one posture, which placed the shoulder.
            hand = hand + self._shift_of_hand(self._measured_posture, change)
        else:
            hand = np.array([hand[0] - self._mirror * change.shoulder_x, hand[1] - change.shoulder_y])
        angles, elbow = self._inverse_kinematics(
            hand, self._upper_arm + change.upper_arm, self._forearm + change.forearm
        )
        return angles, _torques(hand, hand - elbow, force) + moment

    def _shift_of_hand(self, angles: Array, change: ArmChange) -> Array:
        """Return how far the hand moves from the shoulder, if an arm at these `angles` is corrected by `change`."""

        def hand(angles: Array, upper_arm: Array, forearm: Array) -> Array:
            link_angle = angles[0] + angles[1]
            elbow_to_hand = forearm * _unit_vector(link_angle) + self._hand_offset * _unit_vector(
                link_angle + np.pi / 2
            )
            return upper_arm * _unit_vector(angles[0]) + elbow_to_hand

        corrected = hand(
            angles + change.angle_offsets, self._upper_arm + change.upper_arm, self._forearm + change.forearm
        )
        return corrected - hand(angles, self._upper_arm, self._forearm)

    def _inverse_kinematics(self, hand: Array, upper_arm: Array, forearm: Array) -> tuple[Array, Array]:
        """Return the joint angles in rad and the elbow's position in m, each (2, samples), on the recorded branch.

        With l1 the upper arm and l the distance from elbow to hand, the law of cosines gives the bend β:

            cos β = (|hand|² − l1² − l²) / (2 l1 l)

        In the upper arm's own frame the hand is at (l1 + l cos β, l sin β), which fixes the upper arm's direction.
        """
        x, y = hand
        reach = np.hypot(forearm, self._hand_offset)
        cos_bend = np.clip((x * x + y * y - (upper_arm**2 + reach**2)) / (2 * upper_arm * reach), -1, 1)
        along = upper_arm + reach * cos_bend
        across = reach * self._bend_sign * np.sqrt(1 - cos_bend * cos_bend)
        elbow = np.array([x * along + y * across, y * along - x * across])
        elbow *= upper_arm / (along * along + across * across)

        sin_turn = np.clip(_cross(self._along_upper_arm, elbow) / upper_arm, -1, 1)
        shoulder_angle = self.sampled.position[0] + np.arcsin(sin_turn)
        elbow_angle = self._whole_turns + self._bend_sign * np.arccos(cos_bend) - np.arctan2(self._hand_offset, forearm)
        return np.array([shoulder_angle, elbow_angle]), elbow

    def _mirrored(self, vectors: Array) -> Array:
        return np.array([self._mirror * vectors[0], vectors[1]]) if self._has_a_left_arm else vectors


def _dimensions(trials: Sequence[Trial], sampled: Sampled) -> Array:
    """Return the mirror's sign, the hand's offset, the two lengths and the two angles of any measured posture.

    They are (6,) for one arm, or else (6, samples).
    """
    rows = []
    for trial in trials:
        arm = trial.arm
        rows.append((arm.mirror, arm.hand_offset or 0.0, *arm.lengths, *(trial.measured_posture or (0.0, 0.0))))
    by_trial = np.array(rows)
    if (by_trial == by_trial[0]).all():
        return by_trial[0]
    trial_of_sample = sampled.segments.trial[sampled.segments.segment_of]
    return by_trial[trial_of_sample].T


def _unit_vector(angle: Array) -> Array:
    return np.array([np.cos(angle), np.sin(angle)])


def _cross(first: Array, second: Array) -> Array:
    return first[0] * second[1] - first[1] * second[0]


def _angle_between(first: Array, second: Array) -> Array:
    return np.arctan2(_cross(first, second), first[0] * second[0] + first[1] * second[1])


def _torques(shoulder_to_hand: Array, elbow_to_hand: Array, force: Array) -> Array:
    """Return τ = Jᵀ F, (2, samples) in N m: the moment of the force on the hand about each joint."""
    return np.array([_cross(shoulder_to_hand, force), _cross(elbow_to_hand, force)])

"""The two-link arm's kinematics: from joint angles to the hand, and back."""

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.angles import Angles, as_pairs, conversion_matrix, to_relative
from armid.mechanics.arm import Arm

_REACH_ROUNDING = 1e-9  # m, so that a straight or fully folded arm is not out of reach by rounding


def _stack_pair(first: Array, second: Array) -> Array:
    """Stack two arrays to shape (..., 2), with each contiguous in memory. Arithmetic on one of them is then much faster."""
    both = np.array([first, second])
    return both.transpose(*range(1, both.ndim), 0)


def link_vectors(q: Array, arm: Arm) -> tuple[Array, Array]:
    """Return the vectors from shoulder to elbow and from elbow to hand, in m in the recording's frame.

    Each has the shape (..., 2) of the relative angles `q`, which are in rad.
    """
    upper_length = arm.lengths[0]
    fore_length, offset_angle = arm.elbow_to_hand
    upper_angle = q[..., 0]
    fore_angle = q[..., 0] + q[..., 1] + offset_angle
    upper = _stack_pair(arm.mirror * upper_length * np.cos(upper_angle), upper_length * np.sin(upper_angle))
    fore = _stack_pair(arm.mirror * fore_length * np.cos(fore_angle), fore_length * np.sin(fore_angle))
    return upper, fore


def forward_kinematics(q: ArrayLike, arm: Arm, *, angles: Angles = "relative") -> Array:
    """Return where the hand is at given joint angles.

    It is at shoulder + l1 (±cos q1, sin q1) + l2 (±cos(q1+q2), sin(q1+q2)), with − for a left arm. An arm's
    `hand_offset` d adds d (∓sin(q1+q2), cos(q1+q2)).

    Args:
        q: Joint angles in rad, shape (..., 2).
        arm: An `Arm` with both lengths and the shoulder's position.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.

    Returns:
        The hand's x and y in m, shape (..., 2).
    """
    upper, fore = link_vectors(to_relative(q, angles), arm)
    return upper + fore + arm.origin


def jacobian(q: ArrayLike, arm: Arm, *, angles: Angles = "relative") -> Array:
    """Return J = ∂(hand position)/∂q. The hand's velocity is J q̇, and a force F on it gives the joint torque Jᵀ F.

    Args:
        q: Joint angles in rad, shape (..., 2).
        arm: An `Arm` with both lengths.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.

    Returns:
        J in m/rad, shape (..., 2, 2), with a row for x and for y and a column for each joint.
    """
    upper, fore = link_vectors(to_relative(q, angles), arm)
    joint_to_hand = np.stack([upper + fore, fore], axis=-1)
    # The hand moves at right angles to the line from the joint that turns, and a left arm's joints turn clockwise.
    matrix = arm.mirror * np.stack([-joint_to_hand[..., 1, :], joint_to_hand[..., 0, :]], axis=-2)
    return matrix @ conversion_matrix(angles)


def out_of_reach(position: Array, arm: Arm) -> Array:
    """Return whether no posture gives each hand position (..., 2) in m. The shoulder itself counts as out of reach."""
    l1, _ = arm.lengths
    l2, _ = arm.elbow_to_hand
    shoulder_x, shoulder_y = arm.origin
    farthest = l1 + l2 + _REACH_ROUNDING
    nearest = max(abs(l1 - l2) - _REACH_ROUNDING, _REACH_ROUNDING)
    distance_squared = (position[..., 0] - shoulder_x) ** 2 + (position[..., 1] - shoulder_y) ** 2
    return (distance_squared > farthest**2) | (distance_squared < nearest**2)


def _check_in_reach(hand: Array, arm: Arm) -> None:
    """Raise an error that names the first of the hand's positions (..., 2) that is out of reach, if any is."""
    unreachable = hand[out_of_reach(hand, arm)]
    if len(unreachable) == 0:
        return
    l1, _ = arm.lengths
    l2, _ = arm.elbow_to_hand
    x, y = unreachable[0]
    distance = np.hypot(x - arm.origin[0], y - arm.origin[1])
    raise ArmidError(
        f"the hand at ({x:.4g}, {y:.4g}) m is {distance:.4g} m from the "
        f"shoulder, out of the arm's reach of {abs(l1 - l2):.3g} to {l1 + l2:.3g} m. "
        "Check [arm] shoulder, upper_arm and forearm, and [units] position."
    )


def inverse_kinematics(position: ArrayLike, arm: Arm, *, angles: Angles = "relative") -> Array:
    """Return the joint angles that put the hand at a position, with the elbow flexed: 0 ≤ q2 ≤ π.

    With a `hand_offset`, those limits hold for the line from the elbow to the hand.

    Args:
        position: The hand's x and y in m, shape (..., 2).
        arm: An `Arm` with both lengths and the shoulder's position.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.

    Returns:
        The angles in rad, shape (..., 2).

    Raises:
        ArmidError: If a position is out of the arm's reach.
    """
    hand = as_pairs(position, "position")
    l1, _ = arm.lengths
    l2, offset_angle = arm.elbow_to_hand
    x = arm.mirror * (hand[..., 0] - arm.origin[0])
    y = hand[..., 1] - arm.origin[1]

    cos_elbow = (x * x + y * y - (l1 * l1 + l2 * l2)) / (2 * l1 * l2)  # the law of cosines
    if not np.abs(cos_elbow).max(initial=0) < 1:  # written so that a NaN does not hide a position out of reach
        _check_in_reach(hand, arm)
    cos_elbow = np.clip(cos_elbow, -1, 1)
    elbow = np.arccos(cos_elbow) - offset_angle

    # In the upper arm's frame the hand is at (along, across). The shoulder's angle turns that onto (x, y).
    along = l1 + l2 * cos_elbow
    across = l2 * np.sqrt(1 - cos_elbow * cos_elbow)
    shoulder = np.arctan2(y * along - x * across, x * along + y * across)
    if angles == "relative":
        return _stack_pair(shoulder, elbow)
    return _stack_pair(shoulder, shoulder + elbow)


def joint_torque(q: Array, force: Array, arm: Arm) -> Array:
    """Return Jᵀ(q) F in N m: the moment about each joint of a force F in N on the hand. All have the shape (..., 2)."""
    l1, _ = arm.lengths
    l2, offset_angle = arm.elbow_to_hand
    force_x = arm.mirror * force[..., 0]
    force_y = force[..., 1]
    upper_angle = q[..., 0]
    fore_angle = q[..., 0] + q[..., 1] + offset_angle
    about_elbow = l2 * (np.cos(fore_angle) * force_y - np.sin(fore_angle) * force_x)
    about_shoulder = about_elbow + l1 * (np.cos(upper_angle) * force_y - np.sin(upper_angle) * force_x)
    return _stack_pair(about_shoulder, about_elbow)

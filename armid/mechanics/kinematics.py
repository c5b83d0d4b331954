"""Between joint angles and the hand."""

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.angles import Angles, pairs, relative, to_relative
from armid.mechanics.arm import Arm

_ROUNDING = 1e-9  # m


def _paired(first: Array, second: Array) -> Array:
    """(..., 2) with each component contiguous in memory, which later arithmetic on one of them is much faster for."""
    both = np.array([first, second])
    return both.transpose(*range(1, both.ndim), 0)


def link_vectors(q: Array, arm: Arm) -> tuple[Array, Array]:
    """Shoulder to elbow and elbow to hand, each (..., 2) in m in the recording's frame."""
    upper_length = arm.lengths[0]
    fore_length, skew = arm.elbow_to_hand
    upper_angle = q[..., 0]
    fore_angle = q[..., 0] + q[..., 1] + skew
    upper = _paired(arm.mirror * upper_length * np.cos(upper_angle), upper_length * np.sin(upper_angle))
    fore = _paired(arm.mirror * fore_length * np.cos(fore_angle), fore_length * np.sin(fore_angle))
    return upper, fore


def forward_kinematics(q: ArrayLike, arm: Arm, *, angles: Angles = "relative") -> Array:
    """Where the hand is at given joint angles.

    It is at shoulder + l1 (±cos q1, sin q1) + l2 (±cos(q1+q2), sin(q1+q2)), with − for a left arm. An arm's
    `hand_offset` d adds d (∓sin(q1+q2), cos(q1+q2)).

    Args:
        q: Joint angles in rad, shape (..., 2).
        arm: An `Arm` with both lengths and the shoulder's position.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.

    Returns:
        The hand's x and y in m, shape (..., 2).
    """
    upper, fore = link_vectors(relative(q, angles), arm)
    return upper + fore + arm.origin


def jacobian(q: ArrayLike, arm: Arm, *, angles: Angles = "relative") -> Array:
    """J = ∂(hand position)/∂q. The hand's velocity is J q̇, and a force F on the hand gives the joint torque Jᵀ F.

    Args:
        q: Joint angles in rad, shape (..., 2).
        arm: An `Arm` with both lengths.
        angles: `"relative"` for shoulder and elbow angles, or `"absolute"` for each link's angle from +x.

    Returns:
        J in m/rad, shape (..., 2, 2), with a row for x and for y and a column for each joint.
    """
    upper, fore = link_vectors(relative(q, angles), arm)
    levers = np.stack([upper + fore, fore], axis=-1)
    return arm.mirror * np.stack([-levers[..., 1, :], levers[..., 0, :]], axis=-2) @ to_relative(angles)


def out_of_reach(position: Array, arm: Arm) -> Array:
    """Which hand positions (..., 2) no posture gives."""
    l1, l2 = arm.lengths[0], arm.elbow_to_hand[0]
    squared = (position[..., 0] - arm.origin[0]) ** 2 + (position[..., 1] - arm.origin[1]) ** 2
    return (squared > (l1 + l2 + _ROUNDING) ** 2) | (squared < max(abs(l1 - l2) - _ROUNDING, _ROUNDING) ** 2)


def inverse_kinematics(position: ArrayLike, arm: Arm, *, angles: Angles = "relative") -> Array:
    """The joint angles that put the hand at a position, with the elbow flexed: 0 ≤ q2 ≤ π.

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
    hand = pairs(position, "position")
    l1, (l2, skew) = arm.lengths[0], arm.elbow_to_hand
    x, y = arm.mirror * (hand[..., 0] - arm.origin[0]), hand[..., 1] - arm.origin[1]
    cos2 = (x * x + y * y - (l1 * l1 + l2 * l2)) / (2 * l1 * l2)
    if not np.abs(cos2).max(initial=0) < 1 and (beyond := out_of_reach(hand, arm)).any():
        x, y = hand[beyond][0]
        raise ArmidError(
            f"the hand at ({x:.4g}, {y:.4g}) m is {np.hypot(x - arm.origin[0], y - arm.origin[1]):.4g} m from the "
            f"shoulder, out of the arm's reach of {abs(l1 - l2):.3g} to {l1 + l2:.3g} m. "
            "Check [arm] shoulder, upper_arm and forearm, and [units] position."
        )
    cos2 = np.clip(cos2, -1, 1)
    along, across = l1 + l2 * cos2, l2 * np.sqrt(1 - cos2 * cos2)
    q1, q2 = np.arctan2(y * along - x * across, x * along + y * across), np.arccos(cos2) - skew
    return _paired(q1, q2 if angles == "relative" else q1 + q2)


def joint_torque(q: Array, force: Array, arm: Arm) -> Array:
    """Jᵀ(q) F in N m for forces (..., 2) in N on the hand: the force's moment about each joint."""
    upper, fore = link_vectors(q, arm)
    about_elbow = fore[..., 0] * force[..., 1] - fore[..., 1] * force[..., 0]
    about_shoulder = about_elbow + upper[..., 0] * force[..., 1] - upper[..., 1] * force[..., 0]
    return arm.mirror * _paired(about_shoulder, about_elbow)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import armid
from armid import mechanics
from armid.mechanics.kinematics import joint_torque

arms = st.builds(
    armid.Arm,
    side=st.sampled_from(["left", "right"]),
    upper_arm=st.floats(0.2, 0.5),
    forearm=st.floats(0.2, 0.5),
    shoulder=st.tuples(st.floats(-1, 1), st.floats(-1, 1)),
)
postures = st.tuples(st.floats(-3, 3), st.floats(0.1, 3)).map(np.array)


@given(arms, postures)
def test_inverse_kinematics_undoes_forward(arm, q):
    hand = mechanics.forward_kinematics(q, arm)
    assert np.allclose(mechanics.inverse_kinematics(hand, arm), q)
    assert np.allclose(mechanics.inverse_kinematics(hand, arm, angles="absolute"), np.cumsum(q))


@given(arms, postures, st.sampled_from(["relative", "absolute"]))
def test_jacobian_matches_finite_differences(arm, q, angles):
    ahead, behind = (mechanics.forward_kinematics(q + sign * 1e-6 * np.eye(2), arm, angles=angles) for sign in (1, -1))
    assert np.allclose(mechanics.jacobian(q, arm, angles=angles), (ahead - behind).T / 2e-6, atol=1e-8)
    assert np.allclose(joint_torque(q, np.array([2.0, -3]), arm), mechanics.jacobian(q, arm).T @ [2, -3])


def test_a_left_arm_is_the_mirror_image_about_its_shoulder():
    sides = [armid.Arm(side=side, upper_arm=0.3, forearm=0.4, shoulder=(1, 2)) for side in ("right", "left")]
    assert np.allclose([mechanics.forward_kinematics([0, np.pi / 2], arm) for arm in sides], [[1.3, 2.4], [0.7, 2.4]])
    with pytest.raises(armid.ArmidError, match="out of the arm's reach"):
        mechanics.inverse_kinematics([1, 2.8], sides[0])

"""Physics on arrays. The last axis holds the two joints or the two coordinates; any axes may precede it."""

from armid.mechanics.bodies import RigidBody, arm_parameters, power, wrench_in_frame
from armid.mechanics.chain import Chain
from armid.mechanics.dynamics import (
    coriolis_matrix,
    forward_dynamics,
    gravity_torque,
    inertia_matrix,
    inverse_dynamics,
)
from armid.mechanics.hand import ellipse, hand_matrix
from armid.mechanics.kinematics import forward_kinematics, inverse_kinematics, jacobian

__all__ = [
    "Chain",
    "RigidBody",
    "arm_parameters",
    "coriolis_matrix",
    "ellipse",
    "forward_dynamics",
    "forward_kinematics",
    "gravity_torque",
    "hand_matrix",
    "inertia_matrix",
    "inverse_dynamics",
    "inverse_kinematics",
    "jacobian",
    "power",
    "wrench_in_frame",
]

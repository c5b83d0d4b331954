"""An arm of three to seven joints, simulated by MuJoCo from a URDF. armid fits it through Pinocchio."""

import mujoco
import numpy as np
import pandas as pd
from scipy import signal

POSTURES = {
    3: [0.8, 1.2, 0.2],
    4: [0.7, 0.5, 0.3, 1.3],
    7: [0.7, 0.5, 0.3, 1.3, 0.4, 0.2, 0.1],
}
_STIFFNESS = {3: [15, 12, 3], 4: [18, 16, 9, 12], 7: [18, 16, 9, 12, 2.5, 3, 3.5]}  # N m/rad
_PUSH = {3: [1.2, 1, 0.2], 4: [1.2, 1.1, 0.6, 0.8], 7: [1.2, 1.1, 0.6, 0.8, 0.12, 0.15, 0.15]}  # N m
_ARMATURE = 0.002  # kg m², of whatever moves each joint
_STEP = 0.0005  # s
_DURATION = 0.8
WRENCH = ["fx", "fy", "fz", "mx", "my", "mz"]


def impedance(joints):
    """Return K and B, in which neighbouring joints are coupled."""
    root = np.sqrt(_STIFFNESS[joints])
    stiffness = np.outer(root, root) * 0.3 ** np.abs(np.subtract.outer(range(joints), range(joints)))
    return stiffness, 0.06 * stiffness


def load(urdf, mass_factors=1.0):
    model = mujoco.MjModel.from_xml_string(
        urdf.replace('name="arm">', 'name="arm"><mujoco><compiler fusestatic="false"/></mujoco>')
    )
    model.body_mass[:] *= mass_factors
    model.body_inertia[:] *= np.reshape(mass_factors, (-1, 1))
    model.dof_armature[:] = _ARMATURE
    model.opt.timestep = _STEP
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    return model


def at_rest(model, posture):
    """Return the inertia, the torques of gravity and the hand's Jacobian (6, joints)."""
    data = mujoco.MjData(model)
    data.qpos = posture
    mujoco.mj_forward(model, data)
    inertia = np.zeros((model.nv, model.nv))
    for column, unit in zip(inertia, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    return inertia, data.qfrc_bias.copy(), _jacobian(model, data)


def _jacobian(model, data):
    jacobian = np.zeros((6, model.nv))
    mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], model.body("hand").id)
    return jacobian


def _push_directions(joints, count):
    """Both ways along each axis of two or more orthogonal frames."""
    random = np.random.default_rng(0)
    frames = [np.eye(joints), *(np.linalg.qr(random.normal(size=(joints, joints)))[0] for _ in range(count // joints))]
    return (np.vstack(frames)[:, None] * [[1], [-1]]).reshape(-1, joints)[:count] * np.sqrt(joints) * _PUSH[joints]


def record(model, seed, trials=32, posture=None, steady_wrench=None, noise=0.03, stride=8):
    """Return a table of torque pulses, each given twice, or of wrenches at the hand on top of a `steady_wrench`.

    `noise` is the motor noise below 2 Hz, as a share of each joint's push. Every `stride`-th step is a sample.
    """
    random = np.random.default_rng(seed)
    joints = model.nv
    posture = np.array(POSTURES[joints] if posture is None else posture)
    stiffness, damping = impedance(joints)
    _, holding, jacobian = at_rest(model, posture)
    if steady_wrench is not None:
        holding -= jacobian.T @ steady_wrench
    time = np.arange(0, _DURATION, _STEP)
    edges = np.clip((time[:, None] - [0.15, 0.35]) / 0.03, 0, 1)
    pulse = (edges**3 * (10 - 15 * edges + 6 * edges**2)) @ [1, -1]
    pole = np.exp(-4 * np.pi * _STEP)
    sizes = np.array(_PUSH[joints])

    tables = []
    for number, direction in enumerate(np.tile(_push_directions(joints, trials // 2), (2, 1))):
        white = random.normal(size=(len(time) + 500, joints))
        own = holding + noise * sizes * signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], white, axis=0)[500:]
        if steady_wrench is None:
            applied = np.outer(pulse, direction)
        else:
            applied = steady_wrench + np.outer(pulse, np.linalg.pinv(jacobian.T) @ direction)
        data = mujoco.MjData(model)
        data.qpos = posture
        angles = np.empty((len(time), joints))
        velocity = data.qvel
        for step in range(len(time)):
            angles[step] = data.qpos
            mujoco.mj_step1(model, data)
            external = applied[step] if steady_wrench is None else _jacobian(model, data).T @ applied[step]
            # Euler's velocity is half a step old, which would take B × step / 2 off the inertia.
            speed = velocity + _STEP / 2 * data.qacc
            data.qfrc_applied = own[step] + external - stiffness @ (data.qpos - posture) - damping @ speed
            mujoco.mj_step2(model, data)
        columns = {f"q{joint + 1}": random.normal(angles[::stride, joint], 5e-5) for joint in range(joints)}
        if steady_wrench is None:
            loads = {
                f"tau{joint + 1}": random.normal(applied[::stride, joint], 0.01 * sizes[joint])
                for joint in range(joints)
            }
        else:
            loads = dict(zip(WRENCH, random.normal(applied[::stride], [0.03] * 3 + [0.002] * 3).T, strict=True))
        labels = {"trial": number + 1, "perturbation": f"p{number % (trials // 2)}"}
        tables.append(pd.DataFrame({"time": time[::stride], **columns, **loads, **labels}))
    return pd.concat(tables, ignore_index=True)

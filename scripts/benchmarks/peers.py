"""armid beside MuJoCo and Pinocchio, on the same arm."""

import time
from collections.abc import Callable, Iterator

import mujoco
import numpy as np
from mujoco import rollout
from scipy.optimize import least_squares

import armid
from armid.arrays import Array

UPPER_ARM, FOREARM_MASS = 0.33, 2.0
FLAWED = {
    "subject": {"grip": (12e3, 170)},
    "protocol": {"repeats": 5},
    "measurement": {"force_delay": 0.003, "rotation_deg": 3},
}
SYMMETRIC = [0, 1, 2, 3, 4, 6, 7, 8, 10]  # the parameters without k21 and b21


def median_seconds(
    *works: Callable[[], object], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Taken in turns, so that a busy moment of the machine falls on all alike. Several rounds follow one to warm up."""
    warm_ups = 1 if rounds > 1 else 0
    times = np.zeros((warm_ups + rounds, len(works)))
    for turn, index in np.ndindex(times.shape):
        start = clock()
        works[index]()
        times[turn, index] = clock() - start
    return np.median(times[warm_ups:], axis=0).tolist()


def mujoco_arm(inertia: tuple[float, float, float], extra: str = "") -> mujoco.MjModel:
    """Two hinges with a1+a4, a2 and a3, a motor on each, RK4 at 1 ms, and no gravity or contacts."""
    a14, a2, a3 = inertia
    centre = a3 / (FOREARM_MASS * UPPER_ARM)
    upper, fore = a14 - FOREARM_MASS * UPPER_ARM**2, a2 - FOREARM_MASS * centre**2
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco><option timestep="0.001" integrator="RK4" gravity="0 0 0"><flag contact="disable"/></option>
    <worldbody><body><joint name="s" axis="0 0 1"/><inertial pos="0 0 0" mass="1" diaginertia="{upper} {upper} {upper}"/>
    <body pos="{UPPER_ARM} 0 0"><joint name="e" axis="0 0 1"/>
    <inertial pos="{centre} 0 0" mass="{FOREARM_MASS}" diaginertia="{fore} {fore} {fore}"/></body></body></worldbody>
    <actuator><motor joint="s"/><motor joint="e"/></actuator>{extra}</mujoco>""")


def mujoco_subject(inertia: Array, stiffness: Array, damping: Array, rest: Array) -> mujoco.MjModel:
    """The arm with symmetric K and B, each (11, 12, 22), as springs and dampers on its joints and on a tendon across both."""
    joints = '<joint joint="s" coef="1"/><joint joint="e" coef="1"/>'
    tendon = f'<fixed stiffness="{stiffness[1]}" damping="{damping[1]}" springlength="{rest.sum()}">{joints}</fixed>'
    model = mujoco_arm(tuple(inertia), f"<tendon>{tendon}</tendon>")
    model.jnt_stiffness[:], model.dof_damping[:] = stiffness[::2] - stiffness[1], damping[::2] - damping[1]
    model.qpos_spring[:] = rest
    return model


def pinocchio_loop(q: Array, velocity: Array, acceleration: Array) -> Callable[[], object]:
    import pinocchio as pin

    model, parent = pin.Model(), 0
    for offset in (0.0, UPPER_ARM):
        parent = model.addJoint(parent, pin.JointModelRZ(), pin.SE3(np.eye(3), np.array([offset, 0, 0])), f"j{parent}")
        model.appendBodyToJoint(parent, pin.Inertia.Identity(), pin.SE3.Identity())
    data = model.createData()
    return lambda: [
        pin.computeJointTorqueRegressor(model, data, *state).copy()
        for state in zip(q, velocity, acceleration, strict=True)
    ]


def simulator_and_regressor(quick: bool) -> Iterator[str]:
    design, rounds = armid.Design(), 1 if quick else 30
    model = mujoco_arm(design.subject.inertia)
    data, start = mujoco.MjData(model), np.tile([0, *np.radians([45, 60]), 0, 0], (24, 1))
    control = 0.3 * np.array([trial.signals["command"] for trial in armid.simulate(design).trials])
    flawed = armid.simulate(FLAWED)
    assert len(armid.fit(flawed).rig) == 4, "the delay, the rotation and the grip must all be found"
    theirs, simulated, fitted, corrected = median_seconds(
        lambda: rollout.rollout(model, data, start, control),
        lambda: armid.simulate(design),
        lambda: armid.fit(armid.simulate(design)),
        lambda: armid.fit(flawed),
        rounds=rounds,
    )
    yield f"MuJoCo rollout, 24 x 800 steps: {1000 * theirs:.1f} ms"
    yield f"armid.simulate: {1000 * simulated:.1f} ms, {theirs / simulated:.1f} times as fast"
    yield f"armid.simulate, armid.fit and every check: {1000 * fitted:.1f} ms, {theirs / fitted:.1f} times as fast"
    yield f"A fit that finds delay, rotation and grip in 40 trials: {1000 * corrected:.0f} ms, {corrected / theirs:.1f} rollouts"
    states = np.random.default_rng(0).normal(size=(3, 19_200, 2))
    try:
        theirs, ours = median_seconds(pinocchio_loop(*states), lambda: armid.regressor(*states), rounds=rounds)
    except ImportError:
        yield "Pinocchio is not installed; PyPI has none for Windows."
        return
    yield f"Pinocchio regressor, 19,200 samples in a loop: {1000 * theirs:.1f} ms"
    yield f"armid.regressor: {1000 * ours:.2f} ms, {theirs / ours:.1f} times as fast"


def output_error(quick: bool) -> Iterator[str]:
    """Both start from the linear fit. MuJoCo is told that K and B are symmetric and trials start at rest; armid is not."""
    protocol = {"drive": "torque", "amplitude": 1.5, "repeats": 1 if quick else 2}
    sensors = {"position_noise": 6e-4, "force_noise": 0}
    design = armid.Design.from_dict({"subject": {"motor_noise": 0}, "protocol": protocol, "measurement": sensors})
    recording, truth, rest = (
        armid.simulate(design),
        np.array(list(design.subject.parameters.values()))[SYMMETRIC],
        np.radians([45, 60]),
    )
    angle, torque = (np.array([trial.signals[name] for trial in recording.trials]) for name in ("angle", "torque"))
    start, found = np.tile([0, *rest, 0, 0], (len(angle), 1)), {}

    def misfit(values: Array) -> Array:
        model, control = mujoco_subject(*values.reshape(3, 3), rest), (torque[:, 1:] + torque[:, :-1]) / 2
        return (rollout.rollout(model, mujoco.MjData(model), start, control)[0][..., 1:3] - angle[:, 1:]).ravel()

    def by_mujoco() -> None:
        found["MuJoCo"] = least_squares(
            misfit, armid.fit(recording).values[SYMMETRIC], x_scale="jac", max_nfev=1 if quick else None
        ).x

    def by_armid() -> None:
        found["armid"] = armid.fit(recording, method="output-error").values[SYMMETRIC]

    theirs, ours = median_seconds(by_mujoco, by_armid, rounds=1 if quick else 5)
    scale = np.array([*truth[:3], *np.repeat(truth[[5, 8]], 3)])
    for name, seconds in (("MuJoCo", theirs), ("armid", ours)):
        yield f"Output error by {name}: {seconds:.3f} s, at most {np.abs((found[name] - truth) / scale).max():.1%} of scale off"
    yield f"armid is {theirs / ours:.0f} times as fast"

"""`[subject] muscle_lag` against the linearised arm, solved in the frequency domain."""

import numpy as np
import pytest

import armid
from armid.mechanics import jacobian
from tests.support import QUIET, design

LAG = {"subject.muscle_lag": 0.012}
ONE_JOINT = {"subject.inertia": 0.1, "subject.stiffness": 20, "subject.damping": 1.5}
SERVO = {"protocol.drive": "position", "protocol.amplitude": 1e-5}
REFLEX = {"subject.reflex_stiffness": [[4, 1], [1, 3]], "subject.reflex_damping": [[0.3, 0], [0, 0.2]]}
DECAY = 6.0  # 1/s. The transform is taken at s = DECAY + iω, so that the response does not wrap around.


def subject_impedance(plan, s):
    subject = plan.subject
    stiffness, damping = subject.matrices
    joints = len(stiffness)
    inertia = subject.inertia_at(np.radians(plan.protocol.postures_deg[0]))
    reflex = np.atleast_2d(subject.reflex_stiffness)[:joints, :joints]
    reflex = reflex + s * np.atleast_2d(subject.reflex_damping)[:joints, :joints]
    correction = subject.correction_gain * stiffness * np.exp(-s * subject.correction_delay) / (1 + 0.1 * s)
    lagged = damping * s / (1 + subject.muscle_lag * s)
    return inertia * s**2 + stiffness + lagged + reflex * np.exp(-s * subject.reflex_delay) + correction


def linear_response(plan, command):
    """The displacement (samples, axes) that the robot records, for a command (samples, axes) at 1 kHz."""
    samples, axes = command.shape
    length = 8 * samples
    s = DECAY + 2j * np.pi * np.fft.rfftfreq(length, 1e-3)[:, None, None]
    impedance = subject_impedance(plan, s)
    if not plan.on_joints:
        to_joints = np.linalg.inv(jacobian(np.radians(plan.protocol.postures_deg[0]), plan.arm))
        impedance = to_joints.T @ impedance @ to_joints
    if plan.subject.grip:
        grip = plan.subject.grip[0] + s * plan.subject.grip[1]
        impedance = np.linalg.inv(np.linalg.inv(impedance) + np.eye(axes) / grip)
    servo_stiffness, servo_damping = plan.active_servo
    if plan.protocol.drive != "torque":
        robot = plan.robot.point_mass * s**2 + (plan.robot.damping + servo_damping) * s + servo_stiffness
        impedance = impedance + robot * np.eye(axes)

    window = np.exp(-DECAY * 1e-3 * np.arange(samples))[:, None]
    load = np.fft.rfft((servo_stiffness or 1) * command * window, length, axis=0)
    return np.fft.irfft(np.linalg.solve(impedance, load[..., None])[..., 0], axis=0)[:samples] / window


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"protocol.drive": "torque", "subject.muscle_lag": 0.002},
        SERVO,
        REFLEX | {"subject.correction_gain": 0.5},
        REFLEX | {"subject.correction_gain": 0.5, "subject.grip": [3000, 20]},
        {"subject.wrist_stiffness": 5000},
        ONE_JOINT | {"protocol.drive": "torque"},
        ONE_JOINT | SERVO | {"subject.grip": [300, 1], "subject.reflex_stiffness": 5, "robot.mass": 0.1},
    ],
)
def test_the_damping_lags_as_in_the_linearised_arm(changes):
    plan = design(QUIET, {"protocol.amplitude": 1e-3}, LAG, changes, directions=1, repeats=1, duration=0.6)
    signals = armid.simulate(plan).trials[0].signals
    pose = signals["angle" if plan.on_joints else "position"]

    def error(assumed):
        expected = linear_response(assumed, signals["command"])
        return np.abs(pose - pose[0] - expected).max() / np.abs(expected).max()

    assert error(plan) < 3e-4
    assert error(plan.changed({"subject.muscle_lag": 0})) > 5 * error(plan)


def test_an_unperturbed_reach_keeps_to_its_plan_whatever_the_lag():
    plan = design(QUIET, kind="reach", drive="torque", amplitude=0, directions=1, repeats=1, unperturbed=0)
    plain, lagged = (armid.simulate(each).trials[0].signals["angle"] for each in (plan, plan.changed(LAG)))
    assert lagged == pytest.approx(plain, abs=1e-7)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"subject.muscle_lag": 12}, "muscle_lag"),
        ({"subject.muscle_lag": 1e-8}, "units of .* muscle_lag"),
        (LAG | {"subject.co_contraction": 0.1}, "Remove muscle_lag"),
    ],
)
def test_a_lag_that_cannot_be_meant_is_refused(changes, message):
    with pytest.raises(armid.ArmidError, match=message):
        armid.simulate(design(changes))

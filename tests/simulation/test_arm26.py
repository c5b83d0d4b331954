"""The six-muscle subject against OpenSim's arm26, whose constants it has."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

import armid
from armid.mechanics import muscles
from tests.support import QUIET, design

RECORDINGS = ["arm26-weak-stochastic", "arm26-medium-pulses"]
STRAIN = 0.033


def truth_of(reference, name):
    return json.loads((reference / "muscles" / f"{name}.truth.json").read_text(encoding="utf-8"))


def like_arm26(truth):
    """The default pulses on the bare hand of an arm with this recording's size, posture and activation."""
    return design(
        {
            "arm.upper_arm": 0.29042,
            "arm.forearm": 0.32,
            "subject.inertia": [truth["parameters"][name] for name in ("a1+a4", "a2", "a3")],
            "subject.co_contraction": truth["arguments"]["activation"],
            "subject.tendon_strain": STRAIN,
            "robot.mass": 0,
            "robot.damping": 0,
            "measurement.rate": 500,
        },
        postures_deg=[truth["q_deg"]],
    )


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_linearised_muscles_have_opensims_impedance(reference, name):
    truth = truth_of(reference, name)
    activation = truth["arguments"]["activation"]
    s = 2j * np.pi * np.array(truth["frequency"])[:, None, None]
    impedance = muscles.joint_impedance(activation, STRAIN)[0] + 0 * s
    lags = []
    for muscle in muscles.MUSCLES:
        resting = muscles.resting_muscle(muscle, activation, STRAIN)
        # OpenSim's figures are central differences across the kink at rest, which give the harmonic mean of b and 2 b.
        damping = 4 / 3 * resting.shortening_damping
        in_series = resting.tendon_stiffness + resting.fibre_stiffness
        lags.append(damping / in_series)
        arms = (muscle.shoulder_arm, muscle.elbow_arm)
        impedance += (
            np.outer(arms, arms) * (resting.tendon_stiffness / in_series) ** 2 * damping * s / (1 + lags[-1] * s)
        )
    assert lags == pytest.approx(truth["fibre_time_constants"], rel=0.03)
    assert impedance == pytest.approx(np.array(truth["Z_real"]) + 1j * np.array(truth["Z_imag"]), rel=0.02)
    assert impedance[0].real == pytest.approx(np.array(truth["Z_real"][0]), rel=0.005)


def test_pulses_move_the_hand_as_in_opensim(reference):
    recorded = pd.read_csv(reference / "muscles" / "arm26-medium-pulses.csv")
    theirs = recorded[["x", "y"]].to_numpy().reshape(3, 8, -1, 2).mean(axis=0)  # over the repeats
    plan = like_arm26(truth_of(reference, "arm26-medium-pulses")).changed(QUIET | {"protocol.repeats": 1})
    ours = np.array([trial.signals["position"] for trial in armid.simulate(plan).trials])
    assert np.linalg.norm(ours - theirs) < 0.1 * np.linalg.norm(ours - ours[:, :1])  # most of that is motor noise


def test_a_fit_without_the_lag_is_as_far_off_as_on_opensims_recording(reference):
    truth = truth_of(reference, "arm26-medium-pulses")
    recordings = armid.read(reference / "muscles" / "arm26-medium-pulses.csv"), armid.simulate(like_arm26(truth))
    theirs, ours = (
        armid.fit(recording, rig=[], muscle="rigid").table().loc[["a1+a4", "a2", "a3"]] for recording in recordings
    )
    assert ours["estimate"]["a2"] < 0.75 * truth["parameters"]["a2"]
    assert (np.abs(ours["estimate"] - theirs["estimate"]) < 3 * np.hypot(ours["se"], theirs["se"])).all()


@pytest.mark.parametrize(("activation", "strain"), [(0.05, 0.04), (0.6, 0.1)])
def test_the_stated_truth_is_what_a_small_slow_oscillation_meets(activation, strain):
    """Each joint is driven at one frequency, and the torque is split into parts in phase with angle and velocity."""
    stiffness, damping = muscles.joint_impedance(activation, strain)
    frequency, amplitude, steps = 0.05, 1e-4, 200
    omega = 2 * np.pi * frequency
    phase = 2 * np.pi * np.arange(1, steps + 1) / steps
    for joint in range(2):
        torque = np.zeros((steps, 2))
        for muscle in muscles.MUSCLES:
            length = muscles.resting_muscle(muscle, activation, strain).length

            def state(time, length, muscle=muscle, joint=joint):
                path, arms = muscles.path_at(muscle, np.eye(2)[joint] * amplitude * (1 - np.cos(omega * time)))
                return *muscles.muscle_state(muscle, length, path, activation, strain), arms

            lengths = odeint(lambda y, t: state(t, y[0])[1], length, np.r_[0, phase / omega], rtol=1e-12, atol=1e-13)
            for index, time in enumerate(phase / omega):
                force, _, arms = state(time, lengths[index + 1, 0])
                torque[index] += muscle.peak_force * force * np.array(arms)
        assert 2 * np.cos(phase) @ torque / steps / amplitude == pytest.approx(stiffness[:, joint], rel=0.01)
        assert -2 * np.sin(phase) @ torque / steps / amplitude / omega == pytest.approx(damping[:, joint], rel=0.01)


@pytest.mark.parametrize("activation", [0.01, 1])
@pytest.mark.parametrize("strain", [0.01, 0.2])
def test_the_arm_rests_stably_at_any_activation_and_strain(activation, strain):
    changes = {"subject.co_contraction": activation, "subject.tendon_strain": strain}
    plan = design(QUIET, changes, amplitude=0, directions=1, repeats=1, duration=0.2)
    assert np.ptp(armid.simulate(plan).trials[0].signals["position"], axis=0).max() < 1e-9
    assert np.linalg.eigvalsh(plan.subject.matrices).min() > 0

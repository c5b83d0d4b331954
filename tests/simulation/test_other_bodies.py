import numpy as np
import pytest
from scipy.integrate import solve_ivp

import armid
from armid.mechanics import Chain
from armid.simulation.protocols import minimum_jerk
from tests.support import QUIET, design, worst_error

SLOW = {"measurement.rate": 200}


def test_with_stiff_tendons_the_fit_finds_the_muscles_linearisation_which_rises_with_co_contraction():
    found = []
    for level in (0.05, 0.15, 0.4):
        plan = design(
            QUIET, SLOW, {"subject.co_contraction": level, "subject.tendon_strain": 0.001}, amplitude=1, repeats=1
        )
        fit = armid.fit(armid.simulate(plan))
        assert worst_error(fit, plan.subject.parameters) < 0.1
        found.append(fit.params[["k11", "k22"]])
    assert (np.diff(found, axis=0) > 1).all()


def test_the_muscles_stiffness_is_what_a_small_steady_torque_meets():
    plan = design(
        QUIET,
        SLOW,
        {"subject.co_contraction": 0.2},
        kind="step",
        drive="torque",
        amplitude=0.005,
        directions=4,
        repeats=1,
        duration=8,
    )
    ends = np.array([trial.signals["angle"][-1] for trial in armid.simulate(plan).trials])
    assert np.allclose(0.01 * np.linalg.inv((ends[:2] - ends[2:]).T), plan.subject.matrices[0], rtol=1e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"protocol.drive": "position", "protocol.amplitude": 0.008, "arm.side": "left", "protocol.steady_load": [4, 2]},
    ],
)
def test_a_very_stiff_wrist_is_a_braced_one_and_a_soft_one_biases(changes):
    plan = design(QUIET, SLOW, changes, directions=4, repeats=1, duration=0.5)
    braced, stiff = (armid.simulate(plan.changed({"subject.wrist_stiffness": k})).to_frame() for k in (None, 5000))
    assert np.abs(stiff[["x", "y"]] - braced[["x", "y"]]).to_numpy().max() < 2e-5
    assert worst_error(armid.fit(armid.simulate(plan.changed({"subject.wrist_stiffness": 3})))) > 0.1


def test_the_three_link_subject_is_the_chain():
    hand = 0.24 * 0.34
    chain = Chain(
        lengths=[0.33, 0.34 - hand, hand],
        masses=[2, 1.2, 0.4],
        centres=[0.15, 0.11, hand / 2],
        inertias=[0.02, 0.007, 0.4 * hand**2 / 12],
    )
    straight, square = chain.inertia_matrix([0, 0, 0]), chain.inertia_matrix([0, np.pi / 2, 0])
    inertia = [square[0, 0] - square[1, 1], square[1, 1], straight[0, 1] - square[0, 1]]
    plan = design(
        QUIET,
        SLOW,
        {"subject.inertia": inertia, "subject.wrist_stiffness": 0.5, "subject.wrist_damping": 0.01},
        drive="torque",
        duration=0.5,
    )
    trial, rest = armid.simulate(plan).trials[0], np.radians([45, 60, 0])

    def slope(time, state):
        shift, speed = state[:3] - rest, state[3:]
        push = 1.5 * (minimum_jerk(np.array(time - 0.15), 0.03) - minimum_jerk(np.array(time - 0.35), 0.03))
        torque = [
            *([push, 0] - shift[:2] @ plan.subject.stiffness - speed[:2] @ plan.subject.damping),
            -0.5 * shift[2] - 0.01 * speed[2],
        ]
        return [*speed, *chain.forward_dynamics(state[:3], speed, torque)]

    path = solve_ivp(slope, (0, 0.5), [*rest, 0, 0, 0], t_eval=trial.time, rtol=1e-8, atol=1e-10, max_step=0.01).y.T
    assert np.abs(path[:, 2]).max() > 1e-3
    assert np.abs(path[:, :2] - trial.signals["angle"]).max() < 1e-6

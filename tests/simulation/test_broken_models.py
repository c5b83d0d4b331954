import numpy as np
import pytest

import armid
from tests.support import QUIET, TRUTH, design, worst_error

REFLEX = {
    "subject.reflex_stiffness": [[8, 2], [2, 6]],
    "subject.reflex_damping": [[0.5, 0], [0, 0.3]],
    "subject.reflex_delay": 0.0425,
}


def extra_torque(plan):
    """What the first trial's equation of motion lacks, with its time, and the displacement and velocity."""
    trial = armid.simulate(plan).trials[1]
    q = trial.signals["angle"]
    v = np.gradient(q, 1e-3, axis=0)
    needed = armid.mechanics.inverse_dynamics(q, v, np.gradient(v, 1e-3, axis=0), TRUTH, rest=q[0])
    return trial.signals["torque"] - needed, trial.time, q - q[0], v


def late(values, time, delay):
    return np.column_stack([np.interp(time - delay, time, column) for column in values.T])


def test_a_reflex_is_delayed_feedback():
    extra, time, shift, speed = extra_torque(design(QUIET, REFLEX, drive="torque", rise=0.1))
    expected = late(shift, time, 0.0425) @ [[8, 2], [2, 6]] + late(speed, time, 0.0425) * [0.5, 0.3]
    assert np.abs(extra - expected)[2:-2].max() < 0.005 * np.abs(expected).max()


def test_a_correction_is_late_and_builds_up():
    extra, time, shift, _ = extra_torque(design(QUIET, {"subject.correction_gain": 0.8}, drive="torque", rise=0.1))
    expected = 0.8 * late(shift, time, 0.12) @ [[15, 6], [6, 16]]
    assert np.abs(extra + 0.1 * np.gradient(extra, 1e-3, axis=0) - expected)[3:-3].max() < 0.05 * np.abs(expected).max()


def test_stiffness_varies_about_its_mean():
    recording = armid.simulate(
        design(QUIET, {"subject.stiffness_variability": 0.2, "measurement.rate": 200}, repeats=20)
    )
    each = [
        armid.fit(
            armid.Recording((trial,), recording.setup),
            method="ols",
            fixed={k: v for k, v in TRUTH.items() if k[0] != "k"},
        ).params["k11"]
        for trial in recording.trials
    ]
    assert (np.mean(each), np.std(each)) == (pytest.approx(15, rel=0.05), pytest.approx(3, rel=0.2))


def test_noise_grows_with_torque():
    plan = design(
        QUIET,
        {"subject.noise_per_torque": 0.05},
        drive="torque",
        amplitude=0,
        steady_load=[4, 1],
        duration=60,
        repeats=1,
    )
    assert np.allclose(extra_torque(plan)[0].std(axis=0), [0.2, 0.05], rtol=0.15)


@pytest.mark.parametrize("changes", [{"protocol.steady_load": [8, -6], "arm.side": "left"}, {"robot.friction": 1.0}])
def test_a_steady_load_and_friction_are_measured_and_so_do_not_bias(changes):
    recording = armid.simulate(design(QUIET, changes, repeats=1))
    force = recording.trials[0].signals["force"]
    assert worst_error(armid.fit(recording)) < 0.005
    assert np.allclose(force[100], changes.get("protocol.steady_load", 0))
    plain = armid.simulate(design(QUIET, repeats=1)).trials[0].signals["force"]
    assert np.abs(force - plain).max() > 0.5


def test_a_misplaced_shoulder_biases_as_a_wrong_setup_does():
    ours = armid.fit(armid.simulate(design(QUIET, {"measurement.shoulder_error": [0, 0.02]}, repeats=1)))
    table = armid.simulate(design(QUIET, repeats=1)).to_frame()
    assert np.allclose(
        ours.params,
        armid.fit(armid.read(table, {"arm": {"upper_arm": 0.33, "forearm": 0.34, "shoulder": [0, 0.02]}})).params,
    )
    assert worst_error(ours) > 0.1

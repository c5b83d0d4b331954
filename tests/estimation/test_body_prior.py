"""`[model] prior = "body"`."""

import numpy as np
import prior_accuracy
import pytest

import armid
from tests.support import GEOMETRY, codes, design

INERTIAS = prior_accuracy.INERTIAS
BODY = {"arm": GEOMETRY["arm"] | {"body_mass": 72}}
EXACT = dict.fromkeys(("shoulder", "lengths", "delay", "rotation_deg", "handle_mass", "force_gain", "muscle_lag"), 0)
PREDICTED = np.array([armid.body(mass=72, upper_arm=0.33, forearm=0.34)[name] for name in INERTIAS])


def table_of(factors, elbow_deg):
    changes = {"subject.inertia": (PREDICTED * factors).tolist(), "measurement.rate": 250}
    return armid.simulate(design(changes, postures_deg=[[45, elbow_deg]])).to_frame()


def test_with_an_exact_rig_the_result_is_generalised_least_squares_on_data_and_prior():
    recording = armid.read(table_of([1.1, 1.1, 1.2], 88), BODY)
    alone = armid.fit(recording, uncertainty=EXACT)
    joined = armid.fit(recording, uncertainty=EXACT, prior="body")

    own_shape = np.diag((0.1 * joined.values[:3] * [1, 0, 1]) ** 2)
    prior_precision = np.zeros((11, 11))
    prior_precision[:3, :3] = np.linalg.inv(0.15**2 * np.outer(PREDICTED, PREDICTED) + own_shape)
    data_precision = np.linalg.inv(alone.covariance)
    covariance = np.linalg.inv(data_precision + prior_precision)
    values = covariance @ (data_precision @ alone.values + prior_precision[:, :3] @ PREDICTED)
    assert joined.errors == pytest.approx(np.sqrt(np.diag(covariance)), rel=0.02)
    assert np.abs((joined.values - values) / joined.errors).max() < 0.1
    assert joined.bse["a3"] < alone.bse["a3"] / 2


def test_it_mends_a3_after_a_tape_error_and_keeps_the_hand_right(tmp_path):
    taped = {"arm": BODY["arm"] | {"shoulder": [0.01, 0.015]}}
    table = table_of(1.1, 87)
    recording = armid.read(table, taped)
    alone, joined = armid.fit(recording), armid.fit(recording, prior="body")
    truth = 1.1 * PREDICTED[2]
    assert abs(alone.params["a3"] / truth - 1) > 0.5
    low, high = joined.conf_int(total=True).loc["a3"]
    assert 0.65 * truth < low < truth < high < 1.35 * truth
    assert not joined.warnings

    at_hand = ["mxx", "myy", "kxx", "kyy"]
    with_true_geometry = armid.fit(armid.read(table, BODY)).hand().estimate[at_hand]
    assert joined.hand().estimate[at_hand].to_numpy() == pytest.approx(with_true_geometry, rel=0.04)
    joined.save(tmp_path / "fit.json")
    loaded = armid.Fit.load(tmp_path / "fit.json")
    assert loaded.predict(recording).vaf == pytest.approx(alone.predict(recording).vaf, abs=0.002)
    assert "body size" in loaded.summary()


def test_intervals_hold_over_subjects_who_differ_as_the_prior_says():
    _, (_, half_width, held, all_held, _) = prior_accuracy.subjects(87, 10)
    assert np.median(half_width) < 0.3
    assert min(held.mean(), all_held.mean()) > 0.85


def test_an_arm_that_contradicts_the_prior_is_warned_of():
    assert "body_mismatch" in codes(armid.fit(armid.read(table_of([1, 2.5, 1.3], 60), BODY), prior="body"))


@pytest.mark.parametrize(
    ("setup", "settings", "cause"),
    [(GEOMETRY, {}, "body_mass"), (BODY, {"space": "hand"}, "two-link"), (BODY, {"intervals": "textbook"}, "textbook")],
)
def test_a_prior_that_cannot_apply_is_refused(table, setup, settings, cause):
    with pytest.raises(armid.ArmidError, match=cause):
        armid.fit(armid.read(table, setup), prior="body", **settings)

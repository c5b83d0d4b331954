import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import study_accuracy

import armid
from armid import mechanics
from tests.support import GEOMETRY, QUIET, ROOT, codes, design, fit_table

STIFFNESS = ["kxx", "kxy", "kyx", "kyy"]


def test_the_published_hand_stiffness():
    matrix = mechanics.hand_matrix([[15, 6], [6, 16]], np.radians([45, 90]), armid.Arm(**GEOMETRY["arm"]))
    assert np.allclose(matrix, [[67.3, -18.0], [-18.0, 245.6]], atol=0.05)
    assert mechanics.ellipse(matrix)["orientation_deg"] == pytest.approx(95.7, abs=0.05)
    hand = armid.fit(armid.simulate(design(QUIET, postures_deg=[[45, 90]], amplitude=1))).hand()["estimate"]
    assert np.allclose(hand[STIFFNESS], matrix.ravel(), atol=0.3)


def test_an_ellipses_measures():
    turn = np.array([[np.cos(2.8), -np.sin(2.8)], [np.sin(2.8), np.cos(2.8)]])
    found = mechanics.ellipse(turn @ np.diag([5, 2]) @ turn.T + [[0, 0.7], [-0.7, 0]])
    assert np.allclose(list(found.values()), [10 * np.pi, 0.4, np.degrees(2.8), 0.7])


@pytest.mark.parametrize("side", ["right", "left"])
def test_loaded_hand_stiffness_matches_small_static_pushes(side):
    loaded = design(QUIET, {"arm.side": side, "measurement.rate": 200}, steady_load=[7, -7], repeats=1)
    pushes = armid.simulate(
        loaded.changed(
            {"protocol.kind": "step", "protocol.directions": 4, "protocol.amplitude": 0.01, "protocol.duration": 12}
        )
    )
    ends = np.array([trial.signals["position"][-1] for trial in pushes.trials])
    expected = 0.02 * np.linalg.inv((ends[:2] - ends[2:]).T)
    hand = armid.fit(armid.simulate(loaded.changed({"protocol.amplitude": 1}))).hand()["estimate"]
    assert np.allclose(hand[STIFFNESS], expected.ravel(), atol=0.003 * expected.max())
    assert (
        np.abs(expected - mechanics.hand_matrix(loaded.subject.stiffness, np.radians([45, 60]), loaded.arm)).max() > 10
    )


def test_ellipse_intervals_cover_where_the_orientation_wraps():
    orientation, hits = study_accuracy.ellipse_coverage(study_accuracy.ELLIPSES["lying near 0°/180°"], 80)
    assert min(orientation, 180 - orientation) < 1
    assert min(hits.values()) >= 0.88
    assert np.mean(list(hits.values())) < 0.995


def test_the_hand_is_fitted_directly_without_geometry():
    recording = armid.simulate(design(QUIET, amplitude=1))
    direct, through_joints = (
        armid.fit(armid.read(recording.to_frame()), space="hand"),
        armid.fit(recording).hand()["estimate"],
    )
    assert (direct.method, direct.warnings, direct.table().loc["mxx", "unit"]) == ("iv", (), "kg")
    assert np.allclose(direct.params, through_joints[direct.params.index], rtol=0.01)
    assert direct.hand().loc["stiffness_shape", "estimate"] == pytest.approx(
        through_joints["stiffness_shape"], rel=0.01
    )
    reversed_force = armid.read(recording.to_frame(), {"sensor": {"force_on": "handle"}})
    assert {"force_sign", "not_physical"} <= codes(armid.fit(reversed_force, space="hand"))


@pytest.fixture(scope="module")
def two_conditions():
    designs = {
        "soft": design({"measurement.rate": 200}),
        "stiff [x]": design({"measurement.rate": 200, "subject.stiffness": [[22.5, 9], [9, 24]]}),
    }
    return fit_table(
        pd.concat(
            armid.simulate(plan, seed).to_frame().assign(condition=name)
            for seed, (name, plan) in enumerate(designs.items())
        )
    )


def test_contrasts_use_the_whole_covariance(two_conditions):
    table = two_conditions.contrasts().set_index("parameter")
    weights = pd.Series({"k11[stiff [x]]": 1, "k11[soft]": -1}).reindex(two_conditions.params.index, fill_value=0)
    assert table.loc["k11", "difference"] == pytest.approx(weights @ two_conditions.params)
    assert table.loc["k11", "se"] == pytest.approx(np.sqrt(weights @ two_conditions.cov_params() @ weights), rel=1e-5)
    assert table.loc["stiffness_size", "ratio_low"] < 2.25 < table.loc["stiffness_size", "ratio_high"]
    assert table.loc["k22", "p_adjusted"] < 1e-4 < 0.05 < table.loc["b22", "p_adjusted"]
    assert "mxx" not in table.index
    assert two_conditions.contrasts(reference="stiff [x]")["difference"][0] == -table["difference"].iloc[0]


def test_a_saved_fit_loads_whole(two_conditions, tmp_path):
    two_conditions.save(tmp_path / "fit.json")
    loaded = armid.Fit.load(tmp_path / "fit.json")
    assert (loaded.to_dict(), loaded.summary()) == (two_conditions.to_dict(), two_conditions.summary())
    assert np.array_equal(loaded.traces[7].predicted, two_conditions.traces[7].predicted)
    (tmp_path / "fit.json").write_text(json.dumps(two_conditions.to_dict(), sort_keys=True))
    assert armid.Fit.load(tmp_path / "fit.json").bse.equals(two_conditions.bse)
    for text, cause in (('{"format": 99}', "newer armid"), ("[1]", "not a saved fit")):
        (tmp_path / "fit.json").write_text(text)
        with pytest.raises(armid.ArmidError, match=cause):
            armid.Fit.load(tmp_path / "fit.json")


@pytest.mark.parametrize("path", sorted((ROOT / "tests" / "stored").glob("*.json")), ids=lambda path: Path(path).stem)
def test_fits_stored_by_releases_still_open(path):
    saved, fit = json.loads(path.read_text()), armid.Fit.load(path)
    assert fit.params.to_dict() == {name: row["estimate"] for name, row in saved["parameters"].items()}
    assert fit.conf_int()[1].tolist() == pytest.approx([row["high"] for row in saved["parameters"].values()])
    assert len(fit.traces) == fit.trials

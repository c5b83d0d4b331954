"""What the releases gave, and what they stored. Keys may be added, and warnings reworded; nothing else may change."""

import json
import tomllib

import pytest
import record_effects
import record_results

import armid
from tests.support import ROOT

STORED = ROOT / "tests" / "stored"
RESULTS = json.loads((STORED / "results" / "02aaff2.json").read_text(encoding="utf-8"))
EFFECTS = json.loads((STORED / "results" / "95adb05.json").read_text(encoding="utf-8"))
# The releases took the hand's quantities of these at the whole trial's mean posture, however long the rest after the reach.
WHOLE_REACHES = ("reach by ols", "reach by iv", "staggered reaches", "reaches")


def assert_kept(old, new, place="", tolerance=1e-8):
    if isinstance(old, dict):
        if "dof" in old and 0 <= old["se"] < 1e-9:  # such as a tied matrix's curl, whose dof are rounding error
            old = {key: value for key, value in old.items() if key != "dof"}
        for key, value in old.items():
            assert_kept(value, new[key], f"{place}/{key}", tolerance)
    elif isinstance(old, list):
        assert len(new) == len(old), (place, new)
        for index, (value, now) in enumerate(zip(old, new, strict=True)):
            assert_kept(value, now, f"{place}/{index}", tolerance)
    else:
        assert new == (pytest.approx(old, rel=tolerance, abs=tolerance / 100) if isinstance(old, float) else old), place


@pytest.mark.parametrize("case", RESULTS)
def test_a_recorded_result_is_reproduced(case):
    old, new = (
        own | {"warnings": [notice["code"] for notice in own.get("warnings", [])]}
        for own in (RESULTS[case], record_results.result(case))
    )
    if case in ("reflex by ols", "reflex by iv"):  # the release refused these
        assert (old["refused"], new["method"]) == (True, case.split()[-1])
        return
    if case.startswith("muscles"):  # the release's muscles had other constants, so this is another recording
        assert old.keys() <= new.keys()
        return
    if case in WHOLE_REACHES:
        del old["cells"], old["hand"]
    if case.startswith("free-wrist"):  # this subject breaks the model, which the release could not test
        new["warnings"] = [code for code in new["warnings"] if code not in ("delayed_response", "lack_of_fit")]
    # The release's own constrained estimates move by 3e-6 when the force changes in its last bit.
    tolerance = 2e-5 if "physical" in case else 1e-8
    if case == "every term":  # nearly singular, so that it shows how the jackknife's ridge acts between two cells
        tolerance = 1e-6
    assert_kept(old, new, tolerance=tolerance)


@pytest.mark.parametrize("case", EFFECTS)
def test_the_same_effects_are_selected_with_the_same_estimates_and_warnings(case):
    old, new = EFFECTS[case], record_effects.result(record_effects.fitted(case))
    assert new["warnings"] == old["warnings"]
    for table in ("parameters", "rig", "geometry", "hand"):
        if table == "hand" and case in WHOLE_REACHES:
            continue
        assert list(new[table]) == list(old[table])
        for name, (estimate, se, total_se) in old[table].items():
            assert new[table][name][0] == pytest.approx(estimate, abs=0.01 * se + 1e-9), name
            assert new[table][name][1:] == pytest.approx([se, total_se], rel=0.01, abs=1e-9), name
    for before, now in zip(old["checks"], new["checks"], strict=True):
        assert now["name"] == before["name"]
        assert [now["p"], now["shift"]] == pytest.approx([before["p"], before["shift"]], rel=0.01, abs=0.002)


@pytest.mark.parametrize("kind", record_effects.SAVED)
def test_a_fit_that_release_95adb05_saved_opens_whole(kind):
    path = STORED / "95adb05" / f"fit-{kind}.json"
    stored = json.loads(path.read_text(encoding="utf-8"))
    del stored["armid"]
    fit = armid.Fit.load(path)
    assert_kept(stored, json.loads(json.dumps(fit.to_dict())), tolerance=1e-6)
    assert all(name in fit.summary(full=True) for name in stored["rig"])


def test_a_stored_design_gives_the_stored_recording():
    stored = armid.read(STORED / "recording-format-1.csv").to_frame()
    again = armid.simulate(STORED / "design-format-1.toml").to_frame()
    assert list(stored) == list(again)
    assert stored.select_dtypes("number").to_numpy() == pytest.approx(
        again.select_dtypes("number").to_numpy(), abs=1e-9
    )


@pytest.mark.parametrize(
    ("kind", "name"), [(armid.Setup, "setup-format-1.toml"), (armid.Design, "design-format-1.toml")]
)
def test_stored_settings_open_whole(kind, name):
    opened = json.loads(json.dumps(kind.load(STORED / name).to_dict(defaults=True)))
    assert_kept(tomllib.loads((STORED / name).read_text(encoding="utf-8")), opened)


def test_a_stored_manifest_opens():
    found = armid.study(STORED / "manifest-format-1.csv")
    alone = armid.fit(armid.read(STORED / "recording-format-1.csv"))
    assert found.fits["007"].params.to_numpy() == pytest.approx(alone.params.to_numpy())
    assert set(found.parameters["group"]) == {"control"}

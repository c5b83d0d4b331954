"""Warnings as a person reads them: the cause first, nothing twice, corrections apart, and no code lost."""

import re
from dataclasses import replace

import pytest

import armid
from armid.errors import Notice
from armid.reporting.methods_text import draft_fit_methods
from armid.results.folding import shown_warnings
from tests.support import GEOMETRY_TOML, ROOT

ALL_CODES = re.findall(r"^### `(\w+)`", (ROOT / "docs" / "warnings.md").read_text(encoding="utf-8"), re.MULTILINE)


@pytest.fixture(scope="module")
def fit(pulses):
    return armid.fit(pulses)


def warned(fit, *notices):
    return replace(fit, warnings=tuple(Notice(*notice) for notice in notices))


def test_the_cause_leads_and_a_correction_comes_last(fit):
    given = ["rig_corrected", "not_physical", "few_trials", "delayed_response", "cutoff_sensitive"]
    fit = warned(fit, *((code, f"About {code}.") for code in given))
    assert [shown.code for shown in shown_warnings(fit)] == ["delayed_response", "few_trials", "rig_corrected"]
    assert "[not_physical]" in shown_warnings(fit)[0].text
    assert fit.summary().splitlines()[-1].startswith("corrected: [rig_corrected]")
    assert all(f"About {code}." in fit.summary(full=True) for code in given)
    to_act_on, _, corrected = fit._repr_html_().partition("needs no action")
    assert "[few_trials]" in to_act_on and "[rig_corrected]" in corrected and "About not_physical" not in to_act_on


def test_a_failed_check_reaches_the_interval_note_and_the_draft_of_the_methods(fit):
    checks = [replace(check, p=1e-6, shift=0.4) if check.name == "drift" else check for check in fit.model_checks]
    drifting = warned(replace(fit, model_checks=tuple(checks)), ("drift", "K falls."))
    assert "but not for the failed check" in " ".join(drifting.summary().split())
    assert "failed the check for a drift" in draft_fit_methods(drifting, 0.95)
    assert "failed" not in fit.summary() + draft_fit_methods(fit, 0.95)


def test_every_code_is_shown_once_whichever_others_there_are(fit):
    for start in range(len(ALL_CODES)):
        given = ALL_CODES[start:]
        text = " ".join(map(str, shown_warnings(warned(fit, *((code, "Seen.") for code in 2 * given)))))
        assert sorted(re.findall(r"\[(\w+)\]", text)) == sorted(given)


def test_a_remedy_is_given_once_and_no_assumption_is_dropped(fit):
    alike = [("few_trials", f"Only 2.5 s in cell {number}. Record more.") for number in range(14)]
    assumptions = [("assumed", f"Guess {number} was made.") for number in range(6)]
    few, assumed = shown_warnings(warned(fit, *alike, *assumptions))
    assert few.text.count("Record more.") == 1 and "11 more" in few.text
    assert assumed.text.splitlines() == [message for _, message in assumptions]


def test_the_command_line_gives_one_warning_for_a_reversed_force_and_prints_every_code(run, table, tmp_path):
    table.assign(fx=-table["fx"], fy=-table["fy"]).to_csv("reversed.csv", index=False)
    (tmp_path / "setup.toml").write_text(GEOMETRY_TOML)
    _, _, errors = run("fit", "reversed.csv")
    assert errors.startswith("warning: [force_sign]") and errors.count("warning:") == 1
    assert "[not_physical]" in errors

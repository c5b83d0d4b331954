"""A check has one outcome, in one word, wherever it is shown; and it has failed only if there is a warning."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import armid
from armid.errors import Notice
from armid.reporting import fit_opening, fit_page
from armid.reporting.study_quality import tabulate_checks
from armid.results.uncertainty import Check
from armid.studies.overview import summarise_subjects
from armid.studies.subjects import SubjectFits, SubjectWarning
from tests.support import design


@pytest.fixture(scope="module")
def sound():
    return armid.fit(armid.simulate(design({"measurement.rate": 200}, repeats=2)), rig=[])


@pytest.mark.parametrize(
    ("check", "codes", "outcome"),
    [
        (Check("drift", 0.3, 0.2), [], "passed"),
        (Check("drift", 0.001, 0.07), [], "passed"),
        (Check("drift", 0.001, 0.2), ["drift"], "failed"),
        (Check("lack_of_fit", 0.001, 0.04), ["lack_of_fit"], "failed"),
        (Check("lack_of_fit", 0.001, 0.2), ["nonlinear"], "inconclusive"),
        (Check("lack_of_fit", 0.5, 0.01), ["lack_of_fit"], "passed"),
        (Check("friction", 0.001, 0.2), ["lack_of_fit"], "failed"),
    ],
)
def test_every_account_of_a_check_agrees(sound, monkeypatch, check, codes, outcome):
    monkeypatch.setattr(fit_page, "embed_figures", lambda _: [])
    monkeypatch.setattr(fit_opening, "embed_figures", lambda _: [])
    fit = replace(sound, model_checks=(check,), warnings=tuple(Notice(code, "Something.") for code in codes))
    subject = SubjectFits("1", {"1": fit}, warnings=[SubjectWarning("1", code, "Something.") for code in codes])

    line = summarise_subjects([subject], {"1": ""}).squeeze()
    assert line["failed_checks"] == (check.name if outcome == "failed" else "")
    assert bool(line["look_at"]) == bool(codes)
    assert tabulate_checks(SimpleNamespace(fits=subject.fits)).rows[0].cells[1].startswith(outcome)
    assert f"<td>{outcome}</td>" in fit_page.fit_report(fit)
    assert outcome in fit.summary(full=True)
    assert ("The model fits" in fit.summary()) == (not codes and outcome == "passed")

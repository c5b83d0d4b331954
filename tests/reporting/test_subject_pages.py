"""Each subject's own report, in a study's folder."""

import re
import shutil
from dataclasses import replace
from urllib.parse import unquote

import pandas as pd
import pytest

import armid
from armid import reporting
from armid.reporting import study_folder, subject_page
from armid.reporting.page import EmbeddedFigure
from armid.reporting.study_folder import name_subject_pages
from armid.studies.subjects import read_again
from tests.support import design


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """One subject has two arms, of which the left tires; the other's file is missing. Only the manifest knows the arms."""
    folder, rows = tmp_path_factory.mktemp("recordings"), []
    for side, shoulder_x, drift in (("right", 0.18, 0), ("left", -0.18, -0.8)):
        changes = {"arm.side": side, "arm.shoulder": (shoulder_x, -0.3), "subject.drift": drift}
        planned = design(changes | {"measurement.rate": 100}, repeats=3)
        armid.simulate(planned).to_frame().to_csv(file := folder / f"{side}.csv", index=False)
        arm = {"upper_arm": planned.arm.upper_arm, "forearm": planned.arm.forearm, "shoulder_x": shoulder_x}
        rows.append({"file": str(file), "subject": "é/1", "side": side, "shoulder_y": -0.3} | arm)
    rows.append(rows[0] | {"file": "absent.csv", "subject": "lost"})
    return armid.study(pd.DataFrame(rows), outcomes=["k11"], jobs=1)


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:  # figures are slow to render
        patch.setattr(study_folder, "lay_out_figures", lambda _: [])
        patch.setattr(subject_page, "embed_figures", lambda drawn: [EmbeddedFigure(one.name, b"") for one in drawn])
        reporting.save_study(study, root := tmp_path_factory.mktemp("results"), jobs=1)
    return root


def test_the_studys_report_leads_to_each_subjects_own(folder):
    addresses = set(re.findall('href="(subjects/.*?)"', (folder / "report.html").read_text(encoding="utf-8")))
    assert {folder / unquote(address) for address in addresses} == set((folder / "subjects").iterdir())
    assert len(addresses) == 2
    assert "Look at the data of: é/1, lost." in (folder / "report.html").read_text(encoding="utf-8")
    assert "absent.csv was not used" in (folder / "subjects/lost.html").read_text(encoding="utf-8")


def test_the_doubtful_fit_comes_first_as_a_left_arm_with_its_trials(folder):
    opening, left, right = (folder / "subjects/é_1.html").read_text(encoding="utf-8").split("<h2>Fit: ")
    assert "failed checks: drift" in opening
    assert "The left arm was fitted from left.csv" in left
    assert re.findall('alt="(.*?)"', left) == ["loads", "directions", "residuals", "drift", "trials"]
    assert re.findall('alt="(.*?)"', right) == ["loads"]
    a2, low, high = map(float, re.search(r"Inertia a2.*?>([\d.]+)<.*?>([\d.]+) to ([\d.]+)<", left).groups())
    assert low < armid.Design().subject.parameters["a2"] < high < 1.5 * a2


def test_trials_are_shown_only_if_they_are_those_that_were_fitted(study):
    task = study.reviews["é/1"].task
    left = study.fits["é/1/left"]
    assert {trial.arm.side for trial in read_again(task, study.fits)["é/1/left"].trials} == {"left"}
    changed = replace(left, inputs=dict.fromkeys(left.inputs, "another digest"))
    assert list(read_again(task, study.fits | {"é/1/left": changed})) == ["é/1/right"]


def test_a_rerun_removes_only_the_pages_that_armid_wrote(study, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(study_folder, "lay_out_figures", lambda _: [])
    pages = shutil.copytree(folder, tmp_path / "again") / "subjects"
    shutil.copy(pages / "é_1.html", pages / "kept.html")
    (pages / "mine.html").write_text("<!doctype html>")
    fewer = replace(study, reviews={"lost": study.reviews["lost"]}, subjects=study.subjects[1:])
    reporting.save_study(fewer, pages.parent, jobs=1)
    assert {path.name for path in pages.iterdir()} == {"lost.html", "kept.html", "mine.html"}


def test_every_subject_gets_a_file_of_their_own_on_any_system():
    subjects = ["a/b", "a_b", "A_B", "a_b-2", "../up", "NUL", "com¹", "x" * 300, "x" * 301, "007"]
    names = name_subject_pages(subjects)
    assert len({name.casefold() for name in names.values()}) == len(subjects)
    assert all(re.fullmatch(r"[\w-]{1,50}\.html", name) for name in names.values())
    assert [names[subject] for subject in ("007", "a_b", "NUL", "com¹")] == [
        "007.html",
        "a_b.html",
        "NUL-2.html",
        "com1-2.html",
    ]

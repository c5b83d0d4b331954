import itertools
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import armid
from armid import reporting
from armid.errors import ArmidWarning, Notice
from armid.overwriting import is_foreign_table
from armid.reporting import study_folder
from armid.reporting.study_answer import list_findings
from armid.reporting.study_groups import tabulate_groups
from armid.reporting.study_labels import name_cell, name_comparison
from armid.reporting.study_layouts import lay_out_figures
from armid.reporting.study_quality import tabulate_flaws, tabulate_subjects
from armid.reporting.study_tables import tabulate_contrasts, tabulate_means
from armid.results.uncertainty import FittedFlaw
from armid.results.verdicts import is_correction
from armid.studies.example import subject_designs
from tests.reporting.typesetting import needs_pdflatex, typeset


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Four subjects in two groups, on two days. The force of the last is 20 ms late."""
    folder, random, rows = tmp_path_factory.mktemp("recordings"), np.random.default_rng(0), []
    for subject in range(4):
        for session, design in subject_designs(random, "right", {"1": 1.0, "2": 1.2}):
            changes = {"measurement.force_delay": 0.02 * (subject == 3), "protocol.repeats": 2, "measurement.rate": 100}
            file = folder / f"{subject}-{session}.csv"
            armid.simulate(design.changed(changes), len(rows)).to_frame().round(6).to_csv(file, index=False)
            arm = {"upper_arm": design.arm.upper_arm, "forearm": design.arm.forearm, "shoulder_x": 0.18}
            labels = {"subject": f"S{subject}", "session": session, "group": ("control", "β & γ")[subject % 2]}
            rows.append({"file": str(file), "shoulder_y": -0.3} | labels | arm)
    return armid.study(pd.DataFrame(rows), retest="session", outcomes=["k11", "stiffness_size"], jobs=1)


@pytest.fixture(scope="module")
def folder(study, tmp_path_factory):
    rows = study.parameters
    without_ellipses = replace(study, parameters=rows[rows["parameter"].isin(study.outcomes)])  # they are slow to draw
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(study_folder, "name_subject_pages", lambda _: {"S3": "S3.html"})  # as are these
        reporting.save_study(without_ellipses, root := tmp_path_factory.mktemp("results"))
    return root


def by_session(study):
    return study.parameters.query("parameter == 'k11'").pivot(index="subject", columns="session", values="estimate")


def number(text):
    return float(text.replace("−", "-"))


@needs_pdflatex
def test_the_tables_compile(folder, tmp_path):
    assert "reliability.tex" in typeset(shutil.copytree(folder, tmp_path / "paper"))


def test_the_report_points_to_the_subject_with_the_late_force(study, folder):
    shown = tabulate_subjects(study)
    delays = [row.cells[shown.headings.index("Delay (ms)")] for row in shown.rows]
    assert delays[:3] == [""] * 3
    assert number(delays[3]) == pytest.approx(20, abs=2)
    page = (folder / "report.html").read_text(encoding="utf-8")
    for fact in ("Force delay (s)", "Lack of fit", "CI, total", "ICC(2,1)", "β &amp; γ"):
        assert fact in page
    assert study.why_empty["torque_slopes"] in page
    assert "background torque" in (folder / "torque_slopes.tex").read_text(encoding="utf-8")


def test_what_was_corrected_is_set_apart_from_what_needs_a_look(study, folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    before, corrections = page.split("What armid corrected for")
    assert "No subject&#39;s data need a look" in before
    assert "rig_corrected" not in before
    assert "S3/1, rig_corrected" in corrections
    assert not is_correction(study.fits["S0/1"], Notice("series_elastic", "A lag that could not be fitted."))


def test_the_report_opens_with_the_groups_and_their_difference(study, folder):
    means = by_session(study).mean(axis=1)
    test = stats.ttest_ind(means[["S1", "S3"]], means[["S0", "S2"]], equal_var=False)
    [finding] = list_findings(study)
    assert finding.title == "Group: β & γ against control (averaged over session)"
    low, high, p = re.search(r"CI (\S+) to (\S+);.*?p\s=\s([\d.]+),", finding.sentences[0]).groups()
    assert [number(low), number(high)] == pytest.approx(test.confidence_interval(), rel=0.05)
    assert number(p) == pytest.approx(test.pvalue, abs=0.001)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert page.index(finding.verdict) < page.index("The groups") < page.index(finding.sentences[0])
    assert page.index(finding.sentences[0]) < page.index("<h2>Warnings")

    ages = study.parameters["subject"].map({"S0": 20.0, "S1": 60.0, "S2": 30.0})
    aged = replace(study, parameters=study.parameters.assign(age=ages), carried=("age",))
    sizes, age, first_day, *_ = (row.cells for row in tabulate_groups(aged).rows)
    assert (sizes, age) == (["Subjects", "2", "2"], ["Age", "25 (7)", "60, n = 1"])
    assert number(first_day[1].split()[0]) == pytest.approx(by_session(study).loc[["S0", "S2"], "1"].mean(), abs=0.05)


@pytest.mark.parametrize(
    ("difference", "p", "p_adjusted", "verdict", "sentence"),
    [
        (1, 0.001, 0.01, "Significantly higher in shoulder stiffness k11.", "was significantly higher:"),
        (-1, 0.001, 0.01, "Significantly lower in shoulder stiffness k11.", "was significantly lower:"),
        (
            1,
            0.01,
            0.2,
            "Higher in shoulder stiffness k11, but not significantly after correction for multiple comparisons.",
            "was higher, but not significantly",
        ),
        (1, 0.2, 1, "No significant difference.", "did not differ significantly:"),
    ],
)
def test_a_verdict_follows_its_numbers(study, difference, p, p_adjusted, verdict, sentence):
    contrasts = study.contrasts.assign(difference=difference, p=p, p_adjusted=p_adjusted)
    [finding] = list_findings(replace(study, contrasts=contrasts, outcomes=("k11",)))
    assert finding.verdict == verdict
    assert sentence in finding.sentences[0]


def test_a_flaw_that_the_reports_do_not_know_is_tabled_by_its_name_and_unit(study):
    flaws = (FittedFlaw("shoulder_sway[rest]", 0.012, 0.001, 20, "m/N"),)
    fits = study.fits | {"S0": replace(next(iter(study.fits.values())), flaws=flaws)}
    swaying = replace(study, fits=fits, subjects=study.subjects.assign(shoulder_sway=0.012))
    assert "Shoulder sway (m/N)" in tabulate_subjects(swaying).headings
    assert "Shoulder sway, rest (m/N)" in str(tabulate_flaws(swaying))


def test_a_joint_that_the_limb_lacks_is_refused_with_those_that_it_has(study):
    with pytest.raises(armid.ArmidError, match=r"joint is 3, but this study has 1 \(shoulder\)"):
        reporting.plot_against_torque(study, Figure().add_subplot(), joint=3)


def test_a_comparison_is_named_in_the_direction_of_its_number(study):
    rows = {(row.subheading, row.cells[0]): row.cells[1] for row in tabulate_contrasts(study).rows}
    change = by_session(study).eval("`2` - `1`")
    control, other = change[["S0", "S2"]].mean(), change[["S1", "S3"]].mean()
    title = "Stiffness k11 (N\u00a0m/rad): "
    assert number(rows[title + "session 2 − session 1", "control"]) == pytest.approx(control, abs=0.05)
    interaction = rows[title + "(session 2 − session 1) × (β & γ − control)", "all"]
    assert number(interaction) == pytest.approx(other - control, abs=0.05)


def test_labels_that_hold_a_separator_stay_whole(study):
    odd = replace(study, order=study.order | {"condition": ["rest", "0.5 x MVC"], "posture": ["45/70"]})
    assert name_cell(odd, "45/70/2") == "45/70, session 2"
    assert name_comparison(odd, "interaction", "0.5 x MVC x 2", "rest x 1").startswith("(0.5 x MVC − rest) × (")


def test_one_subjects_negative_size_is_flagged_where_it_is_pooled(study):
    rows = study.parameters
    is_turned = (rows["parameter"] == "stiffness_size") & (rows["subject"] == "S2")
    turned = replace(study, parameters=rows.assign(estimate=rows["estimate"].mask(is_turned, -1.0)))
    shown = tabulate_means(turned)
    assert {row.subheading.endswith("†") == ("size" in row.subheading) for row in shown.rows} == {True}
    assert any("S2" in note for note in shown.notes)
    assert "†" not in str(tabulate_means(study))


def test_the_bland_altman_plot_has_each_subjects_change_and_their_limits(study):
    *dots, bias, low, high = reporting.plot_bland_altman(study, Figure().add_subplot()).lines
    values = by_session(study)
    change = values["2"] - values["1"]
    points = np.column_stack([values.mean(axis=1), change])
    assert np.allclose([line.get_xydata() for line in dots], [points[::2], points[1::2]])
    heights = [line.get_ydata()[0] for line in (bias, low, high)]
    assert heights == pytest.approx(change.mean() + np.array([0, -1.96, 1.96]) * change.std(), abs=1e-3)
    for options, cause in (({"parameter": "k22"}, "no retest of 'k22'"), ({"condition": "x"}, "no condition 'x'")):
        with pytest.raises(armid.ArmidError, match=cause):
            reporting.plot_bland_altman(study, Figure().add_subplot(), **options)


def test_sessions_are_not_pooled_in_a_figure(study):
    ax = reporting.plot_paired(study, Figure().add_subplot())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["session 1", "session 2"]
    assert np.allclose(ax.lines[0].get_ydata(), by_session(study).loc["S0"])


def test_affected_arms_share_a_cell_whatever_their_side_and_other_arms_stay_apart(study):
    rows = study.parameters
    is_first, is_patient = rows["session"] == "1", rows["group"] != "control"
    side = np.where(is_first == (rows["subject"] == "S1"), "left", "right")
    arm = np.where(is_patient, np.where(is_first, "affected", "sound"), "")
    order = study.order | {"arm": ["affected", "sound", ""], "side": ["right", "left"]}
    clinic = replace(study, parameters=rows.assign(side=side, arm=arm), order=order, factors=("arm", "side"))
    ax = reporting.plot_paired(clinic, Figure().add_subplot())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["affected", "sound", "right", "left"]


def test_thirteen_conditions_keep_their_names_and_ellipses_apart(study):
    names = [f"co-contraction at {5 * n}%, eyes closed" for n in range(13)]
    rows = study.parameters.query("session == '1' and group == 'control' and parameter.str.match('k')")
    parameters = pd.concat([rows.assign(condition=name) for name in names], ignore_index=True)
    order = study.order | {"condition": names}
    many = replace(study, parameters=parameters, order=order, factors=("condition",), between=(), outcomes=("k11",))
    ellipses, paired = (figure for *_, figure in itertools.islice(lay_out_figures(many), 2))
    paired.draw_without_rendering()
    labels = paired.axes[0].get_xticklabels()
    assert [label.get_text().replace("\n", " ") for label in labels] == names
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in itertools.pairwise(labels))
    means = [line.get_xdata() for line in ellipses.axes[0].lines if line.get_linewidth() > 1]
    assert [a.max() < b.min() for a, b in itertools.pairwise(means)] == [True] * 12


def test_no_table_is_later_taken_for_a_recording(folder):
    assert not [path.name for path in folder.glob("*.csv") if is_foreign_table(3 * path.read_text(encoding="utf-8"))]


def test_a_rerun_removes_what_is_outdated_and_spares_the_users_files(study, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(study_folder, "name_subject_pages", lambda _: {})
    root = shutil.copytree(folder, tmp_path / "again")
    theirs = {root / "subjects.csv": "subject,age\nS0,61\n", root / "relations.tex": "Mine."}
    for path, text in theirs.items():
        path.write_text(text)
    (root / "reliability.tex").write_text("% A table from armid. It needs no package.\n")  # as an earlier release wrote
    parameters = study.parameters.query("parameter == 'k11'")
    plain = replace(study, retest=None, retest_pairs=study.retest_pairs[:0], parameters=parameters, outcomes=("k11",))
    with pytest.warns(ArmidWarning, match="subjects.csv is not armid's"):
        reporting.save_study(plain, root)
    gone = {path.name for path in folder.rglob("*")} - {path.name for path in root.rglob("*")}
    assert gone == {"reliability.csv", "reliability.tex", "retest_pairs.csv", "bland_altman.svg", "S3.html"}
    assert {path: path.read_text() for path in theirs} == theirs

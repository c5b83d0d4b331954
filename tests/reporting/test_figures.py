import re
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import armid
from armid import reporting
from armid.errors import ArmidWarning
from armid.reporting.style import colour, new_figure, render_figure
from armid.results.uncertainty import Check, FittedFlaw
from tests.support import GEOMETRY, ROOT


@pytest.fixture(scope="module")
def recording(pulses):
    table = pulses.to_frame()
    labelled = table.assign(
        condition=np.where(table["trial"].astype(int) % 2, r"$\bad{$", "_hidden"),
        perturbation=table["perturbation"] + "$",
    )
    return armid.read(labelled, GEOMETRY | {"trials": {"exclude": [3]}})


@pytest.fixture(scope="module")
def fit(recording):
    return armid.fit(recording)


@pytest.mark.parametrize(
    "name", ["plot_torque", "plot_estimates", "plot_directions", "plot_residuals", "plot_ellipses", "plot_trials"]
)
def test_each_figure_draws_on_the_given_axes_with_labels_as_text(recording, fit, name):
    ax = Figure().add_subplot()
    assert getattr(reporting, name)(recording if name == "plot_trials" else fit, ax) is ax
    assert ax.lines
    pdf = render_figure(ax.figure, "pdf")
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    if name == "plot_ellipses":
        assert len(ax.get_legend().get_texts()) == 2
    if name == "plot_trials":
        assert "3 excluded" in [text.get_text() for text in ax.texts]


def test_the_contact_sheet_shows_a_fault_in_the_motion_alone(table):
    def heights(frame):
        ax = reporting.plot_trials(armid.read(frame[frame["trial"].astype(int) < 3], GEOMETRY), Figure().add_subplot())
        return [line.get_ydata() for line in ax.lines]

    frozen = table.assign(y=table["y"].where(table["trial"].astype(int) != 2, table["y"].iloc[0]))
    assert [sum(np.ptp(line) == 0 for line in heights(frame)) for frame in (table, frozen)] == [0, 1]


def test_colours_do_not_repeat():
    assert len({colour(index) for index in range(100)}) == 100


def test_a_character_that_no_font_has_gives_one_plain_warning():
    figure = new_figure(2, 1)
    figure.suptitle("a\U0010fffd\U0010fffc")
    with pytest.warns(ArmidWarning, match="font lacks") as caught:
        render_figure(figure, "svg")
    assert len(caught) == 1


def test_a_character_that_only_another_font_has_is_drawn_in_that_font():
    figure = new_figure(2, 1)
    figure.suptitle("a\u210a")  # DejaVu Sans lacks the script g, and STIX, which also comes with matplotlib, has it
    with warnings.catch_warnings(action="error"):
        pdf = render_figure(figure, "pdf")
    assert len(set(re.findall(rb"/BaseFont /(\S+)", pdf))) == 2


def test_matplotlib_loads_only_when_a_figure_is_asked_for():
    program = (
        "import sys, armid.reporting; assert 'plot_torque' in dir(armid.reporting); assert 'matplotlib' not in sys.modules; "
        "armid.reporting.plot_torque; assert 'matplotlib' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_a_recording_plots_in_a_session_that_has_fitted_nothing():
    subprocess.run([sys.executable, "-c", "import armid; armid.read('data/example.csv').plot()"], cwd=ROOT, check=True)


def test_the_report_shows_flaws_and_checks_that_it_does_not_know(fit):
    flaws = (FittedFlaw("cross_talk", 0.05, 0.01, 20, "1"), FittedFlaw("sensor_drift", 0.3, 0.1, 20, "N/s"))
    checks = (Check("sticky_friction", 0.5, 0.01),)
    page = reporting.fit_report(replace(fit, flaws=flaws, model_checks=checks, traces=(), stiffness_by_trial=()))
    for fact in (
        "cross_talk",
        "sensor_drift (N/s)",
        "cross talk 0.050 and sensor drift 0.30 N/s",
        "sticky friction (p",
    ):
        assert fact in page


def test_a_covariates_figure_keeps_each_cells_colour_and_says_where_k_is(table):
    table = table[::5]
    number = table["trial"].astype(int)
    recording = armid.read(table.assign(condition=np.where(number % 2, "a", "b"), effort=number % 5), GEOMETRY)
    figure = reporting.fit_figure(armid.fit(recording, covariates=["effort"], rig=[]))
    panels = {ax.get_xlabel(): ax for ax in reversed(figure.axes)}
    dots = panels["Stiffness (N m/rad)\nat effort = 0"].get_legend_handles_labels()[0]
    lines = [line for line in panels["effort"].lines if len(line.get_xdata())]
    assert len({line.get_color() for line in lines}) == 2
    assert {line.get_color() for line in lines} == {dot.get_color() for dot in dots}


def test_the_drawn_ellipse_has_the_reported_shape_and_orientation(pulses):
    fit = armid.fit(pulses)
    points = reporting.plot_ellipses(fit, Figure().add_subplot()).lines[1].get_xydata()[:-1]
    _, lengths, axes = np.linalg.svd(points - points.mean(axis=0))
    assert lengths[1] / lengths[0] == pytest.approx(fit.hand().loc["stiffness_shape", "estimate"])
    assert np.degrees(np.arctan2(*axes[0, ::-1])) % 180 == pytest.approx(
        fit.hand().loc["stiffness_orientation_deg", "estimate"]
    )


def test_the_fit_report_says_what_was_done(run):
    example = ROOT / "data" / "example.csv"
    Path("s.toml").write_text(
        example.with_name("example.setup.toml").read_text() + "[sensor]\ndelay = 0.001\n[fit]\ncutoff = 11"
    )
    assert (
        run(
            "fit",
            example,
            "--setup",
            "s.toml",
            "--method",
            "ols",
            "--report",
            "r.html",
            "--table",
            "t.csv",
            "--save",
            "f.json",
        )[0]
        == 0
    )
    page, fit = Path("r.html").read_text(encoding="utf-8"), armid.Fit.load("f.json")
    assert page.index("no_instrument") < page.index("Estimates")
    for fact in ("ordinary least squares", "11 Hz", "a delay of 1 ms", fit.inputs[str(example)], armid.__version__):
        assert fact in page
    assert not re.search(r"https?:", page)
    assert pd.read_csv("t.csv", index_col=0).loc["k11", "estimate"] == pytest.approx(fit.params["k11"])
    assert run("fit", example, "--report", "again.html", "--table", "t.docx")[0] == 2
    assert not Path("again.html").exists()

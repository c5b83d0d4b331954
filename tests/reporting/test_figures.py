import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import armid
from armid import reporting
from armid.reporting.style import rendered
from tests.support import GEOMETRY, ROOT


@pytest.fixture(scope="module")
def recording(pulses):
    table = pulses.to_frame()
    labelled = table.assign(
        condition=np.where(table["trial"].astype(int) % 2, r"$\bad{$", "_hidden"),
        perturbation=table["perturbation"] + "$",
    )
    return armid.read(labelled, GEOMETRY | {"trials": {"exclude": [3]}})


@pytest.mark.parametrize(
    "name", ["plot_torque", "plot_estimates", "plot_directions", "plot_residuals", "plot_ellipses", "plot_trials"]
)
def test_each_figure_draws_on_the_given_axes_with_labels_as_text(recording, name):
    ax = Figure().add_subplot()
    assert getattr(reporting, name)(recording if name == "plot_trials" else armid.fit(recording), ax) is ax
    assert ax.lines
    assert rendered(ax.figure, "pdf").startswith(b"%PDF")
    if name == "plot_ellipses":
        assert len(ax.get_legend().get_texts()) == 2
    if name == "plot_trials":
        assert "3 excluded" in [text.get_text() for text in ax.texts]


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

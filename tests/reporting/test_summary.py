"""What a person reads of a fit: the summary, the notebook's table and the top of the report."""

import re
from dataclasses import replace

import numpy as np
import pytest

import armid
from armid.errors import Notice
from armid.reporting import fit_opening, fit_page
from armid.results.derived import stiffness_axes
from armid.results.key_numbers import key_numbers
from armid.results.opening import verdict_text
from tests.support import ROOT

STORED = sorted((ROOT / "tests" / "stored").rglob("fit-*.json"))


@pytest.fixture(scope="module")
def example():
    return armid.fit(armid.read(ROOT / "data" / "example.csv"))


def numbers_after(label, text):
    line = next(line for line in text.splitlines() if label in line)
    return [float(number) for number in re.findall(r"-?[\d.]+", line.partition(label)[2])]


def test_the_summary_names_the_experiment_and_gives_the_total_interval(example):
    summary = example.summary()
    for fact in ("example.csv:", "right arm", "elbow at 60°", "16 trials of force pulses", "instrumental variables"):
        assert fact in summary
    assert "toml" not in summary
    for name, label in (("k22", "k22  elbow"), ("k12", "shoulder, as the elbow turns"), ("a2", "about the elbow")):
        row = example.table().loc[name, ["estimate", "total_low", "total_high"]]
        assert numbers_after(label, summary) == pytest.approx(list(row), rel=0.01, abs=0.05 if "k" in name else 0)


def test_the_ellipses_axes_agree_with_its_size_and_shape(example):
    size, shape = example.hand().loc[["stiffness_size", "stiffness_shape"], "estimate"]
    longest = np.sqrt(size / np.pi / shape)
    assert numbers_after("stiffest direction", example.summary())[0] == pytest.approx(longest, abs=0.5)
    assert numbers_after("softest direction", example.summary())[0] == pytest.approx(longest * shape, abs=0.5)


def test_the_axes_standard_errors_are_those_of_sampling_the_parameters(example):
    names = ["k11", "k12", "k21", "k22"]
    covariance = example.cov_params().loc[names, names]
    draws = np.random.default_rng(0).multivariate_normal(example.params[names], covariance, 5000).reshape(-1, 2, 2)
    cell = example.cells[0]
    at_hand = armid.mechanics.hand_matrix(draws, cell.angle, cell.arm, force=cell.force)
    spread = np.linalg.eigvalsh((at_hand + at_hand.swapaxes(1, 2)) / 2).std(axis=0)
    errors = stiffness_axes(example).table(0.95).loc[["stiffness_minor", "stiffness_major"], "se"]
    assert list(errors) == pytest.approx(spread, rel=0.1)


@pytest.mark.parametrize(
    ("code", "start"),
    [
        ("rig_corrected", "The model fits"),
        ("weak_parameter", "Read the warnings"),
        ("poor_fit", "The model does not fit"),
        ("force_sign", "Do not use"),
    ],
)
def test_the_verdict_heeds_the_warnings(example, code, start):
    assert verdict_text(replace(example, warnings=(Notice(code, "Something."),))).startswith(start)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_every_number_of_a_saved_fit_has_words(path):
    fit = armid.Fit.load(path)
    for number in key_numbers(fit, 0.95):
        assert number.meaning and number.low <= number.estimate <= number.high
    assert not re.search(r"\bnan\b", fit.summary() + fit._repr_html_(), re.IGNORECASE)


def test_a_damaged_protocol_is_left_unsaid(example):
    assert "16 trials." in replace(example, experiment={"protocol": {"drive": "force", "amplitude": "?"}}).summary()


def test_the_report_opens_with_the_answer_and_holds_what_a_paper_needs(example, monkeypatch):
    for module in (fit_page, fit_opening):
        monkeypatch.setattr(module, "embed_figures", lambda _: [])
    page = fit_page.fit_report(replace(example, excluded=("trial 17",)))
    in_order = ["<h1>example.csv", "The model fits", "elbow (k22)", "Warnings", "45°, 60°", "lasting", "trial 17"]
    places = [page.index(text) for text in in_order]
    assert places == sorted(places)

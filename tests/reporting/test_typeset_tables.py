import itertools
from pathlib import Path

import pandas as pd
import pytest

from armid import reporting
from armid.reporting.latex_text import can_typeset
from armid.reporting.number_text import format_numbers
from armid.reporting.readable import make_readable
from tests.reporting.typesetting import needs_pdflatex, typeset

LABELS = [
    "Δθ ≥ 5°",
    "50% & $x_1$ {#}",
    "[1] \\input ~^",
    "Ermu\u0308dung ±2 N·m²",
    "安静",
    "W" * 90,
    "a long name " * 12,
]


@pytest.mark.parametrize(
    ("values", "error", "texts"),
    [
        ([15.1234, -0.004], 0.3, ["15.12", "0.00"]),
        ([123456.7, -98765.4], 5000, ["123\u202f500", "−98\u202f800"]),
        ([0.000123456, float("inf"), float("nan")], 2e-5, ["0.000123", "∞", ""]),
    ],
)
def test_numbers_have_the_digits_that_their_error_bears_out(values, error, texts):
    assert format_numbers(values, error) == texts


def test_a_negative_size_is_flagged_and_a_negative_entry_is_not():
    table = pd.DataFrame({"parameter": ["kxy", "stiffness_size"], "estimate": [-3.0, -400.0], "se": [1.0, 50.0]})
    shown = make_readable(table)
    assert [row.cells[1] for row in shown.rows] == ["−3.0", "−400†"]
    assert "Unstable" in shown.notes[0]
    assert not make_readable(table[:1]).notes


def test_a_slopes_unit_is_not_given_to_its_quantity():
    shown = make_readable(pd.DataFrame([{"parameter": "k11", "against": "torque1", "slope": 1.5, "unit": "1/rad"}]))
    assert (shown.rows[0].cells[0], shown.headings[2]) == ("Stiffness k11", "Slope (1/rad)")


@needs_pdflatex
def test_long_and_wide_tables_of_any_text_fit_their_pages_and_lose_no_number(tmp_path):
    long = pd.DataFrame(
        {"parameter": name, "unit": "N m/rad", "condition": label, "reference": label, "low": -1.0, "high": 1.0}
        for name in ("k11", "k12", "k21", "k22")
        for label in LABELS * 2
    )
    long.insert(4, "difference", 700.25 + long.index)
    reporting.save_table(long, tmp_path / "long.tex")
    reporting.save_table(pd.DataFrame({f"column {n}": [90000 + n] for n in range(30)}), tmp_path / "wide.tex")
    log = typeset(tmp_path)
    text = "".join(Path(tmp_path, name).read_text(encoding="utf-8") for name in ("long.tex", "wide.tex"))
    assert "(1 page" not in log
    assert all(f"& {value:.2f} &" in text for value in long["difference"])
    assert all(str(90000 + n) in text for n in range(30))
    assert r"\ensuremath{\Delta}\ensuremath{\theta} \ensuremath{\geq} 5$^\circ$" in text


def test_no_row_is_cut_at_the_limit_that_pandas_has_for_showing_a_table(tmp_path):
    table = pd.DataFrame({"trial_count": range(1000, 1050), "trial count": "again"})  # whose headings are the same
    with pd.option_context("styler.render.max_elements", 10):
        reporting.save_table(table, tmp_path / "long.tex")
    assert "1049 & again" in (tmp_path / "long.tex").read_text(encoding="utf-8")


@needs_pdflatex
def test_every_character_compiles_as_itself_or_as_its_number(tmp_path):
    characters = [chr(code) for code in range(0x2400) if can_typeset(chr(code))] + list("\x00\x1bąðЖ€«安")
    words = ["".join(characters[start : start + 8]) for start in range(0, len(characters), 8)]
    reporting.save_table(pd.DataFrame({"label": words, "again": words}), tmp_path / "all.tex")
    typeset(tmp_path)
    assert r"\armidchar{Ж}{0416}" in (tmp_path / "all.tex").read_text(encoding="utf-8")


@needs_pdflatex
def test_the_comparisons_of_thirteen_conditions_stay_on_their_pages(tmp_path):
    conditions = [f"co-contraction at {5 * step}%, eyes closed" for step in range(13)]
    pairs = pd.DataFrame(itertools.combinations(conditions, 2), columns=["condition", "reference"])
    numbers = {"difference": -12345.6, "low": -23456.7, "high": -1234.5, "p": 1e-5, "p_adjusted": 0.02, "subjects": 12}
    table = pd.DataFrame({"parameter": ["k11", "stiffness_size"], "unit": ["N m/rad", "(N/m)^2"]})
    reporting.save_table(table.merge(pairs, how="cross").assign(**numbers), tmp_path / "contrasts.tex")
    assert "(1 page" not in typeset(tmp_path)
    text = (tmp_path / "contrasts.tex").read_text(encoding="utf-8")
    assert text.count(r"& \ensuremath{-}12") == 2 * len(pairs)


@needs_pdflatex
def test_a_short_table_goes_in_a_float_of_a_paper_with_two_columns(tmp_path):
    table = pd.DataFrame({"estimate": 15.0, "se": 0.5, "unit": "kg m^2"}, index=[f"a2[{cell}]" for cell in range(30)])
    reporting.save_table(table, tmp_path / "estimates.tex")
    assert "(1 page" in typeset(tmp_path, options="twocolumn", environment="table*")

"""How results show themselves, and what `help` and an editor can tell of the public names."""

import inspect
import re
import typing
from dataclasses import fields, is_dataclass, replace

import pandas as pd
import pytest
from matplotlib.figure import Figure

import armid
from armid.model.settings import ModelSettings
from armid.setup import FitOptions
from tests.support import DESIGNS, fit_table

MODULES = (armid, armid.mechanics, armid.reporting)
PUBLIC = {}
for module in MODULES:
    PUBLIC |= {name: getattr(module, name) for name in module.__all__}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}


@pytest.fixture(scope="module")
def results(pulses, tmp_path_factory):
    """One result of each class, by the class's name."""
    fit = armid.fit(pulses)
    validation = armid.validate({}, runs=2)
    forecast = validation.designs[0]
    study = armid.study(armid.simulate_study(tmp_path_factory.mktemp("study"), subjects=2))
    shown = [
        pulses,
        fit,
        study,
        validation,
        forecast,
        fit.predict(pulses),
        armid.inspect(pulses.to_frame()),
        armid.Optimization(forecast, forecast),
        armid.check(pulses),
    ]
    return {type(result).__name__: result for result in shown}


def in_cells(count):
    """Each cell has its own noise. In copies of one, chance would look like a misfit, which takes long to search."""
    plan = {"protocol": {"repeats": 2}, "measurement": {"rate": 500, "command": False}}
    return fit_table(pd.concat(armid.simulate(plan, n).to_frame().assign(posture=f"place {n}") for n in range(count)))


def test_no_repr_dumps_arrays(results, pulses):
    spectral = armid.fit(armid.simulate(DESIGNS / "stochastic.toml"), method="spectral")
    for result in (*results.values(), pulses.trials[0], spectral.traces[0], spectral.response):
        assert len(repr(result)) < 200 and "array" not in repr(result)


@pytest.mark.parametrize("name", ["Recording", "Fit", "Study", "Validation", "Prediction", "Optimization", "Checkup"])
def test_each_result_is_a_table(results, name):
    assert results[name]._repr_html_().count("<tr>") >= 1


@pytest.mark.parametrize("name", ["Recording", "Fit", "Study", "Forecast", "Prediction", "Optimization", "Inspection"])
def test_each_result_has_a_figure(results, name):
    figure = results[name].plot()
    assert isinstance(figure, Figure) and any(ax.has_data() for ax in figure.axes)


def test_a_figure_shows_without_pyplot(results):
    assert results["Prediction"].plot()._repr_png_().startswith(b"\x89PNG")


def test_a_fit_shows_its_own_numbers_and_its_labels_as_text(results, pulses):
    assert f"<td>{results['Fit'].params['k11']:.1f}</td>" in results["Fit"]._repr_html_()
    trials = []
    for index, trial in enumerate(pulses.trials):
        condition = "<b>x</b>" if index < 16 else "a & b"
        trials.append(replace(trial, labels={**trial.labels, "condition": condition}))
    marked = replace(pulses, trials=tuple(trials))
    for page in (marked._repr_html_(), armid.fit(marked)._repr_html_()):
        assert "&lt;b&gt;x" in page and "<b>x" not in page and "a &amp; b" in page


@pytest.mark.parametrize(("cells", "most"), [(1, 32), (5, 36), (13, 36)])
def test_the_summary_fits_a_screen_and_names_every_cell(cells, most):
    fit = replace(in_cells(cells), warnings=())
    summary = fit.summary()
    lines = summary.splitlines()
    assert len(lines) <= most and max(map(len, lines)) <= 110
    assert cells == 1 or all(re.search(rf"{cell.name}\b", summary) for cell in fit.cells)
    assert "kxx" in fit.summary(full=True) and "kxx" not in summary
    if cells == 5:
        first_row = next(line for line in lines if line.startswith("place 4"))
        shown = re.search(r"([\d.]+) \(([\d.]+) to ([\d.]+)\)", first_row).groups()
        k11 = fit.table().loc["k11[place 4]", ["estimate", "total_low", "total_high"]]
        assert list(map(float, shown)) == pytest.approx(list(k11), abs=0.051)


def test_fit_names_every_setting():
    settings = {field.name for field in (*fields(ModelSettings), *fields(FitOptions))}
    assert settings <= inspect.signature(armid.fit).parameters.keys()


def test_none_takes_a_setting_away_and_leaving_it_out_does_not(pulses):
    windowed = replace(pulses, setup=pulses.setup.changed({"fit.window": (0.1, 0.5)}))
    assert armid.fit(windowed).window[1] < 0.51 < armid.fit(windowed, window=None).window[1]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_explains_its_arguments_and_its_result(name):
    text = inspect.getdoc(FUNCTIONS[name])
    signature = inspect.signature(FUNCTIONS[name])
    for argument in signature.parameters:
        assert re.search(rf"^ +[\w, *]*\b{argument}\b[\w, ]*:", text, re.MULTILINE), argument
    assert ("Returns:" in text) == (signature.return_annotation not in (None, "None"))


def test_public_functions_return_public_types_and_those_explain_themselves():
    for name, function in FUNCTIONS.items():
        returned = inspect.signature(function).return_annotation
        for kind in (returned, *typing.get_args(returned)):
            assert not getattr(kind, "__module__", "").startswith("armid") or kind in PUBLIC.values(), name
    for name, kind in PUBLIC.items():
        if inspect.isclass(kind):
            assert kind.__doc__ and not (is_dataclass(kind) and kind.__doc__.startswith(f"{name}(")), name

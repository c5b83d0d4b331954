"""`armid.validate`: a Monte Carlo check of designs."""

import contextlib
import itertools
import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from armid._version import OUTPUT_FORMAT
from armid.analyses.fitted import Fit
from armid.errors import ArmidError, listing, located, system_faults
from armid.estimation.pipeline import estimate
from armid.files import decode, read_bytes
from armid.mechanics.regressor import DEFAULT_TERMS
from armid.planning.cramer_rao import Bound, check_identifiable, cramer_rao
from armid.planning.forecast import Forecast
from armid.planning.monte_carlo import is_forecast, run_monte_carlo
from armid.planning.sweeps import with_value
from armid.simulation.design import Design, DesignLike, as_design
from armid.simulation.experiment import check_seed, simulate
from armid.tables import align_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DesignOrFit: TypeAlias = DesignLike | Fit

MAX_RUNS = 1_000_000  # these know a coverage to 0.02%, so more is likely a slip of the keyboard


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `validate` returns.

    Attributes:
        designs: A `Forecast` for each design, value of the sweep and method.
    """

    designs: tuple[Forecast, ...]
    swept_key: str | None

    def table(self) -> pd.DataFrame:
        """Return a DataFrame with a row per design and parameter, in the columns of `Forecast.table`."""
        return pd.concat({forecast.name: forecast.table() for forecast in self.designs}, names=["design", "parameter"])

    def plot(self) -> "Figure":
        """Return a matplotlib figure of the errors and the coverage, or of the errors along a sweep."""
        from armid.reporting.overviews import validation_figure

        return validation_figure(self)

    def __repr__(self) -> str:
        return f"<Validation of {list_worst_errors(self.designs)}>"

    def _repr_html_(self) -> str:
        return "".join(forecast._repr_html_() for forecast in self.designs)

    def to_dict(self) -> dict[str, Any]:
        """Return what `armid validate --json` prints."""
        return {"format": OUTPUT_FORMAT, "designs": [forecast.to_dict() for forecast in self.designs]}

    def summary(self) -> str:
        """Return each forecast as text and, where there are several, a table that compares them."""
        parts = [forecast.summary() for forecast in self.designs]
        if len(self.designs) > 1:
            headings = ["Mean rmse, %", *DEFAULT_TERMS, "worst", "coverage", "seconds"]
            rows = [_comparison_row(forecast) for forecast in self.designs]
            parts.append(align_columns([headings, *rows]))
        return "\n\n".join(parts)


def list_worst_errors(forecasts: Sequence[Forecast]) -> str:
    """Return each forecast's name and worst error, in one phrase."""
    return listing(f"{forecast.name} (worst error {forecast.worst:.1%})" for forecast in forecasts)


def _comparison_row(forecast: Forecast) -> list[str]:
    """Return as text the forecast's name, mean error in each term, worst error, mean coverage and total time."""
    terms = np.array([parameter.term for parameter in forecast.bound.parameters])
    errors = [forecast.relative_errors[terms == term].mean() for term in DEFAULT_TERMS]
    errors.append(forecast.worst)
    percentages = [f"{100 * error:.1f}" if np.isfinite(error) else "" for error in errors]
    coverage = forecast.table()["coverage"].mean()
    return [forecast.name, *percentages, f"{coverage:.1%}", f"{forecast.bound.demands.duration:.4g}"]


@dataclass(frozen=True)
class _Case:
    """One design, method and value of the sweep, checked and ready to run. Its other fields are as in `Forecast`."""

    name: str
    series: str
    swept: Any
    design: Design
    requested_method: str  # may be "auto"
    resolved_method: str  # what that came to on noise-free data
    bound: Bound

    def run(self, runs: int, seed: int, jobs: int | None, progress: bool) -> Forecast:
        bar_label = self.name if progress else None
        tally = run_monte_carlo(
            self.design, self.requested_method, self.bound.truth, runs=runs, seed=seed, jobs=jobs, progress=bar_label
        )
        return Forecast(self.name, self.series, self.swept, self.design, self.resolved_method, runs, self.bound, tally)


@system_faults()
def validate(
    designs: DesignOrFit | Sequence[DesignOrFit],
    *,
    runs: int = 200,
    method: str | Sequence[str] = "auto",
    sweep: Mapping[str, Sequence[Any]] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = False,
    draw_rig: bool = False,
) -> Validation:
    """Forecast an experiment's errors, by simulating and fitting it many times. Every design is checked before any is run.

    Args:
        designs: One or several: a `Design`, a dictionary or file like it, or a pilot's `Fit` or saved fit.
        runs: How many experiments to simulate for each. With 200, a coverage has a standard error of 1.5%.
        method: As for `fit`; or several, to compare.
        sweep: One key of the design and its values, as in {"repeats": [2, 4]}.
        seed: The random seed of the noise. The result depends on it, and not on `jobs`.
        jobs: Worker processes, or -1 for one per core. None follows joblib's active backend.
        progress: Whether to show a bar on a terminal.
        draw_rig: Whether each run's rig has random errors, of the sizes in [uncertainty].

    Returns:
        A `Validation`, whose errors are in each parameter's SI unit.
    """
    check_seed(seed)
    _check_runs(runs)
    swept_key, swept_values = _unpack_sweep(sweep)
    methods = [method] if isinstance(method, str) else list(dict.fromkeys(method))

    cases = []
    for design_name, given in _load_named_designs(designs):
        for requested_method, value in itertools.product(methods, swept_values):
            series = f"{design_name}, {requested_method}" if len(methods) > 1 else design_name
            name = f"{series}, {swept_key}={value}" if swept_key else series
            with located(name):
                design = with_value(given, swept_key, value) if swept_key else given
                if draw_rig:
                    design = design.changed({"measurement.draw_rig": True})
                resolved_method, bound = _check_design(design, requested_method)
            cases.append(_Case(name, series, value, design, requested_method, resolved_method, bound))

    forecasts = tuple(case.run(runs, seed, jobs, progress) for case in cases)
    return Validation(forecasts, swept_key)


def load_design(source: DesignOrFit) -> Design:
    """Return the design that a plan starts from: the one given, or the one that a pilot's fit implies."""
    loaded = load_design_or_fit(source)
    if isinstance(loaded, Design):
        return loaded
    with located(str(source)) if isinstance(source, str | os.PathLike) else contextlib.nullcontext():
        return loaded.design()


def load_design_or_fit(source: DesignOrFit) -> Design | Fit:
    if isinstance(source, Fit):
        return source
    if isinstance(source, str | os.PathLike):
        with located(str(source)):
            is_saved_fit = decode(read_bytes(source)).lstrip().startswith("{")  # JSON starts so, and no TOML can
        if is_saved_fit:
            return Fit.load(source)
    return as_design(source)


def _check_runs(runs: int) -> None:
    if not isinstance(runs, numbers.Integral) or runs > MAX_RUNS:
        raise ArmidError(f"runs is {runs!r}, but must be a whole number within the limit of {MAX_RUNS:,}. Try 200.")
    if runs < 2:
        raise ArmidError(f"runs is {runs}, but at least 2 are needed, and 200 give a coverage to ±1.5%.")


def _unpack_sweep(sweep: Mapping[str, Sequence[Any]] | None) -> tuple[str | None, Sequence[Any]]:
    """Return the sweep's key and its values. Without a sweep there is no key, and the one value None."""
    if sweep is None:
        return None, [None]
    if len(sweep) == 1:
        [(key, values)] = sweep.items()
        if len(values) > 0:
            return key, values
    raise ArmidError("a sweep is one key with one or more values, as in {'repeats': [2, 3, 5]}.")


def _load_named_designs(designs: DesignOrFit | Sequence[DesignOrFit]) -> Iterator[tuple[str, Design]]:
    """Yield each design with its name: its file's, or "design", with a number where several have the same."""
    sources = [designs] if isinstance(designs, str | os.PathLike | Mapping | Design | Fit) else list(designs)
    names = [Path(source).stem if isinstance(source, str | os.PathLike) else "design" for source in sources]
    for number, (name, source) in enumerate(zip(names, sources, strict=True), start=1):
        unique_name = name if names.count(name) == 1 else f"{name} {number}"
        yield unique_name, load_design(source)


def _check_design(design: Design, method: str) -> tuple[str, Bound]:
    """Return the method that a fit would use, and the bound for the parameters that it reports.

    Raises:
        ArmidError: If even noise-free data could not be fitted.
    """
    bound = cramer_rao(design)
    bound_without_reflex = cramer_rao(design, plain=True) if design.model.reflex else bound
    check_identifiable(design, bound_without_reflex)
    noise_free_fit = estimate(simulate(without_searches(design.quiet)), method).fit
    parameters = [parameter for parameter in noise_free_fit.parameters if is_forecast(noise_free_fit, parameter)]
    return noise_free_fit.method, bound.reindex(parameters, design)


def without_searches(design: Design) -> Design:
    """Return the design with a fit that looks for no flaw and no lag, unless its settings ask for one.

    Without noise the least misfit is significant, so those searches take seconds. They change neither the method nor
    the list of parameters, except that of a reflex or curves.
    """
    model = design.model
    if model.reflex or model.vary:
        return design
    rig = () if model.rig == "auto" else model.rig
    muscle = "rigid" if model.muscle == "auto" else model.muscle
    return design.changed({"model.rig": rig, "model.muscle": muscle})

"""`armid.validate`: a Monte Carlo check of designs."""

import numbers
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from armid._version import OUTPUT_FORMAT
from armid.analyses.estimating import estimate
from armid.analyses.fitted import Fit
from armid.errors import ArmidError, listing, located, system_faults
from armid.mechanics.regressor import DEFAULT_TERMS
from armid.planning.cramer_rao import Bound, check_identifiable, cramer_rao
from armid.planning.forecast import Forecast
from armid.planning.monte_carlo import tally
from armid.planning.starting import DesignOrFit, starting_design
from armid.planning.sweeps import with_value
from armid.simulation.design import Design
from armid.simulation.experiment import check_seed, simulate
from armid.tables import aligned

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_RUNS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """What `validate` returns.

    Attributes:
        designs: A `Forecast` for each design, value of the sweep and method.
    """

    designs: tuple[Forecast, ...]
    swept_key: str | None

    def table(self) -> pd.DataFrame:
        """A DataFrame with a row per design and parameter, in the columns of `Forecast.table`."""
        return pd.concat({forecast.name: forecast.table() for forecast in self.designs}, names=["design", "parameter"])

    def plot(self) -> "Figure":
        """A matplotlib figure of the errors and the coverage, or of the errors along a sweep."""
        from armid.reporting.overviews import validation_figure

        return validation_figure(self)

    def __repr__(self) -> str:
        return f"<Validation of {listing(f'{own.name} (worst error {own.worst:.1%})' for own in self.designs)}>"

    def _repr_html_(self) -> str:
        return "".join(forecast._repr_html_() for forecast in self.designs)

    def to_dict(self) -> dict[str, Any]:
        """What `armid validate --json` prints."""
        return {"format": OUTPUT_FORMAT, "designs": [forecast.to_dict() for forecast in self.designs]}

    def summary(self) -> str:
        """Each forecast and, where there are several, all side by side."""
        parts = [forecast.summary() for forecast in self.designs]
        if len(parts) > 1:
            terms = DEFAULT_TERMS
            rows = [["Mean rmse, % of scale", *terms, "worst", "coverage", "seconds"]]
            for forecast in self.designs:
                table, own = forecast.table(), np.array([parameter.term for parameter in forecast.bound.parameters])
                errors = [(table["rmse"] / table["scale"])[own == term].mean() for term in terms] + [forecast.worst]
                shown = [f"{100 * error:.1f}" if np.isfinite(error) else "" for error in errors]
                rows.append(
                    [forecast.name, *shown, f"{table['coverage'].mean():.1%}", f"{forecast.bound.demands.duration:.4g}"]
                )
            parts.append(aligned(rows))
        return "\n\n".join(parts)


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
        runs: The experiments for each. 200 know a coverage to 1.5%.
        method: As for `fit`; or several, to compare.
        sweep: One key of the design and its values, as in {"repeats": [2, 4]}.
        seed: Of the noise. The result depends on it, and not on `jobs`.
        jobs: Worker processes, or -1 for one per core. None follows joblib's active backend.
        progress: Whether to show a bar on a terminal.
        draw_rig: Whether each run's rig is off by a draw from [uncertainty].

    Returns:
        A `Validation`, whose errors are in each parameter's SI unit.
    """
    check_seed(seed)
    if not isinstance(runs, numbers.Integral) or runs > MAX_RUNS:
        raise ArmidError(f"runs is {runs!r}, but must be a whole number within the limit of {MAX_RUNS:,}. Try 200.")
    if runs < 2:
        raise ArmidError(f"runs is {runs}, but at least 2 are needed, and 200 to know a coverage to 1.5%.")
    if sweep is not None and (len(sweep) != 1 or not len(next(iter(sweep.values())))):
        raise ArmidError("a sweep is one key with one or more values, as in {'repeats': [2, 3, 5]}.")
    key, values = next(iter(sweep.items())) if sweep else (None, [None])
    methods = [method] if isinstance(method, str) else list(dict.fromkeys(method))
    plans = []
    for label, given in _named(designs):
        for own in methods:
            series = label + (f", {own}" if len(methods) > 1 else "")
            for value in values:
                name = f"{series}, {key}={value}" if key else series
                with located(name):
                    design = with_value(given, key, value) if key else given
                    design = design.changed({"measurement.draw_rig": True}) if draw_rig else design
                    plans.append((name, series, value, design, own, *_checked(design, own)))
    return Validation(
        tuple(
            Forecast(
                name,
                series,
                value,
                design,
                used,
                runs,
                bound,
                tally(design, own, bound.truth, runs, seed, jobs, name if progress else None),
            )
            for name, series, value, design, own, used, bound in plans
        ),
        key,
    )


def _named(designs: DesignOrFit | Sequence[DesignOrFit]) -> Iterator[tuple[str, Design]]:
    listed = [designs] if isinstance(designs, str | os.PathLike | Mapping | Design | Fit) else list(designs)
    names = [Path(design).stem if isinstance(design, str | os.PathLike) else "design" for design in listed]
    for number, (name, design) in enumerate(zip(names, listed, strict=True), 1):
        yield name if names.count(name) == 1 else f"{name} {number}", starting_design(design)


def _checked(design: Design, method: str) -> tuple[str, Bound]:
    """The method that a fit would use, and the bound; or the reason why even noise-free data could not be fitted."""
    bound = cramer_rao(design)
    check_identifiable(design, cramer_rao(design, plain=True) if design.model.reflex else bound)
    exact = estimate(simulate(design.quiet), method).fit
    return exact.method, bound.of(exact.parameters, design)

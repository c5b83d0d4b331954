"""The errors that one design and method can be expected to give, and the trials needed to detect a change."""

import math
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from armid.display import html_table
from armid.errors import ArmidError, listing, suggestion
from armid.planning.cramer_rao import Bound, cramer_rao
from armid.planning.monte_carlo import Tally
from armid.simulation.design import Design
from armid.tables import align_columns, records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PERCENTAGES = "Errors are in % of the inertia itself, or of the largest entry of K or B."
_COLUMNS = (
    "The bound is the least possible standard error. Width and coverage are those of the 95% confidence interval."
)

_BARELY_SEEN = 0.1  # of scale; the summary lists every combination of parameters whose bound is above it
# Each trial informs only some parameters, which leaves about two thirds of the degrees of freedom.
_TRIALS_PER_DEGREE_OF_FREEDOM = 1.5
_FEWEST_OBSERVATIONS = 2  # in each sample of a t test, which needs a variance
_MOST_REPEATS = 1e7  # where the search for enough repeats ends, far beyond any experiment
_REPEAT_GRID_POINTS = 4000  # spaced geometrically, so that successive counts differ by 1 or by 0.4%


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What one design and method gave over many simulated experiments.

    Attributes:
        name: The design's name, with the method and the value of a sweep where those vary.
        design: The `Design` that was simulated.
        method: The method that fitted it.
        runs: The number of experiments.
    """

    name: str
    series: str  # the name without the sweep
    swept: Any  # the value of the sweep's key
    design: Design
    method: str
    runs: int
    bound: Bound
    tally: Tally

    def table(self) -> pd.DataFrame:
        """Return the errors to expect. A failed fit counts as an interval that missed, and is left out of the rest.

        Returns:
            A row per parameter. In its `unit`: truth, bias, rmse, the 95% interval's width and total_width, the
            Cramér–Rao bound, and scale. From 0 to 1: coverage, coverage_se and total_coverage.
        """
        tally = self.tally
        fitted = tally.fitted or math.nan  # the means are undefined if every fit failed
        coverage = tally.sampling_interval.covered / self.runs
        columns = {
            "truth": self.bound.truth,
            "bias": tally.error / fitted,
            "rmse": np.sqrt(tally.squared_error / fitted),
            "width": tally.sampling_interval.width / fitted,
            "coverage": coverage,
            "coverage_se": np.sqrt(coverage * (1 - coverage) / self.runs),
            "bound": self.bound.errors,
            "scale": self.bound.scales,
            "unit": [parameter.unit for parameter in self.bound.parameters],
            "total_width": tally.total_interval.width / fitted,
            "total_coverage": tally.total_interval.covered / self.runs,
        }
        return pd.DataFrame(columns, index=[parameter.name for parameter in self.bound.parameters])

    @property
    def relative_errors(self) -> pd.Series:
        """Each parameter's root-mean-square error as a share of its scale."""
        table = self.table()
        return table["rmse"] / table["scale"]

    @property
    def worst(self) -> float:
        """The largest root-mean-square error as a share of scale; infinite if every fit failed."""
        return float(self.relative_errors.max()) if self.tally.fitted else math.inf

    @property
    def failed(self) -> int:
        """The number of runs that gave no fit."""
        return self.runs - self.tally.fitted

    def trials_needed(self, parameter: str, change: float | str, *, power: float = 0.8, alpha: float = 0.05) -> int:
        """Return the trials per condition, in whole repeats, for a two-sided test to detect `change` with this `power`.

        Errors are taken to fall as one over the square root of the trials, and to differ between the conditions as their
        bounds do.

        Args:
            parameter: A name such as "k11".
            change: In the parameter's unit, or a text such as "20%" of its truth.
            power: The chance of detecting it, from 0 to 1.
            alpha: The test's level, from 0 to 1.

        Returns:
            The number of trials.
        """
        table = self.table()
        if parameter not in table.index:
            raise ArmidError(f"there is no parameter '{parameter}' to detect. {suggestion(parameter, table.index)}")
        if not (0 < power < 1 and 0 < alpha < 1):
            raise ArmidError(f"power is {power} and alpha {alpha}, but each must lie between 0 and 1.")

        row = table.loc[parameter]
        difference = parse_change(change, row["truth"])
        standard_error = math.sqrt(max(row["rmse"] ** 2 - row["bias"] ** 2, 0))
        if not (0 < abs(difference) < math.inf and standard_error > 0):
            raise ArmidError(
                f"the power to detect a change of '{change}' in {parameter} is not defined. Give a number other than 0, "
                "or a percentage, for a parameter that is free and noisy."
            )

        # One trial's standard deviation, pooled over the condition with the change and the one without.
        error_ratio = self._bound_ratio(table.index.get_loc(parameter), difference)
        trial_sd = standard_error * math.sqrt(self.design.protocol.trials * (1 + error_ratio**2) / 2)
        return _trials_for_power(self.design, abs(difference) / trial_sd, power, alpha)

    def _bound_ratio(self, index: int, difference: float) -> float:
        """Return the factor by which a parameter's bound grows when its truth changes, or 1 if it has no bound."""
        changed_subject = self.design.subject.shifted(self.bound.parameters[index].base, difference)
        changed_bound = cramer_rao(replace(self.design, subject=changed_subject))
        changed_errors = changed_bound.reindex(self.bound.parameters, self.design).errors
        return np.nan_to_num(changed_errors[index] / self.bound.errors[index], nan=1)

    def plot(self) -> "Figure":
        """Return a matplotlib figure of each parameter's error and coverage."""
        from armid.reporting.overviews import forecast_figure

        return forecast_figure(self)

    def __repr__(self) -> str:
        return f"<{self._title()}>"

    def _repr_html_(self) -> str:
        warned = [f"{code} in {count / self.runs:.0%} of runs" for code, count in self.tally.warnings.most_common()]
        return html_table(self._title(), self.table(), [*self._describe_failures(), *warned])

    def to_dict(self) -> dict[str, Any]:
        """Return one entry of `designs` in what `armid validate --json` prints."""
        return {
            "name": self.name,
            "method": self.method,
            "runs": self.runs,
            "failed": self.failed,
            "trials": self.design.protocol.trials,
            "parameters": records(self.table()),
            "demands": asdict(self.bound.demands),
            "least_seen": [combination._asdict() for combination in self.bound.least_seen()],
            "warnings": {code: count / self.runs for code, count in self.tally.warnings.items()},
            "failures": dict(self.tally.failures),
        }

    def summary(self) -> str:
        """Return the table as text, with what the design asks of the subject."""
        lines = [
            f"{self.name}: {self.runs} runs by {self.method}, {self.failed} failed.",
            self._describe_demands(),
            self._format_table(),
            PERCENTAGES,
            _COLUMNS,
            *self._describe_least_seen(),
        ]
        if self.tally.warnings:
            warned = [f"{code} in {count / self.runs:.0%}" for code, count in self.tally.warnings.most_common()]
            lines.append(f"Warnings: {listing(warned)}.")
        return "\n".join(lines + self._describe_failures())

    def _title(self) -> str:
        return (
            f"Forecast of {self.name}: {self.runs} runs of {self.design.protocol.trials} trials by {self.method}, "
            f"worst error {self.worst:.1%}"
        )

    def _describe_demands(self) -> str:
        demands = self.bound.demands
        if demands.excursion_unit == "m":
            excursion = f"{100 * demands.excursion:.1f} cm"
        else:
            excursion = f"{math.degrees(demands.excursion):.1f} degrees"
        return (
            f"{self.design.protocol.trials} trials in {demands.duration:.4g} s. "
            f"Peak force {demands.force:.3g} {demands.force_unit}, excursion {excursion}."
        )

    def _format_table(self) -> str:
        shows_total_interval = self.design.measurement.draw_rig or self.design.breaks_model
        headings = ["", "truth", "bias %", "rmse %", "bound %", "width %", "coverage"]
        if shows_total_interval:
            headings += ["total width %", "total coverage"]

        lines = [headings]
        for name, row in self.table().iterrows():
            percentages = [f"{100 * row[key] / row['scale']:z.1f}" for key in ("bias", "rmse", "bound", "width")]
            percentages = [text.replace("nan", "") for text in percentages]
            line = [str(name), f"{row['truth']:.4g}", *percentages, f"{row['coverage']:.1%} ± {row['coverage_se']:.1%}"]
            if shows_total_interval:
                line += [f"{100 * row['total_width'] / row['scale']:.1f}", f"{row['total_coverage']:.1%}"]
            lines.append(line)
        return align_columns(lines)

    def _describe_least_seen(self) -> list[str]:
        """Return a line for the worst combination of parameters, and for each other one that is barely seen."""
        lines = []
        for rank, combination in enumerate(self.bound.least_seen()):
            is_barely_seen = combination.bound > _BARELY_SEEN
            if rank == 0 or is_barely_seen:
                label = "Poorly determined" if is_barely_seen else "Hardest to determine"
                terms = [f"{weight:+.2f} {name}" for name, weight in combination.weights.items()]
                weighted_sum = " ".join(terms).removeprefix("+")
                named = f"the sum {weighted_sum}" if len(terms) > 1 else next(iter(combination.weights))
                lines.append(f"{label}: {named}, whose standard error is at least {combination.bound:.1%}.")
        return lines

    def _describe_failures(self) -> list[str]:
        return [f"Failed {count} times: {reason}" for reason, count in self.tally.failures.items()]


def parse_change(change: float | str, truth: float) -> float:
    """Return a number, or a percentage of `truth`, in the parameter's unit. Anything else gives NaN."""
    text = str(change)
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        return math.nan
    return number * (truth / 100) if text.endswith("%") else number


def _trials_for_power(design: Design, effect_size: float, power: float, alpha: float) -> int:
    """Return the fewest trials, in whole repeats, with which a two-sample t test reaches this power.

    `effect_size` is the difference over one trial's standard deviation. n trials count as n / 1.5 observations of an
    effect √1.5 times as large, which keeps the test's noncentrality and lowers only its degrees of freedom.
    """
    from statsmodels.stats.power import TTestIndPower

    trials_per_repeat = round(design.protocol.trials / design.protocol.repeats)
    fewest_repeats = 1 if design.measurement.command and trials_per_repeat > 1 else 2
    repeats = np.unique(np.geomspace(fewest_repeats, _MOST_REPEATS, _REPEAT_GRID_POINTS).astype(int))
    trials = repeats * trials_per_repeat

    observations = np.maximum(trials / _TRIALS_PER_DEGREE_OF_FREEDOM, _FEWEST_OBSERVATIONS)
    powers = TTestIndPower().power(effect_size * math.sqrt(_TRIALS_PER_DEGREE_OF_FREEDOM), observations, alpha)
    is_enough = (powers >= power) | np.isnan(powers)  # the noncentral t can give NaN where the power is all but 1
    return int(trials[is_enough][0] if is_enough.any() else trials[-1])

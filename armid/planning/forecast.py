"""What one design and method can be expected to give."""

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
from armid.tables import aligned, records

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BARELY_SEEN = 0.1  # of scale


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
        """The errors to expect. A failed fit counts as an interval that missed; the rest is of the other fits.

        Returns:
            A row per parameter. In its `unit`: truth, bias, rmse, the 95% interval's width and total_width, the
            Cramér–Rao bound, and scale. From 0 to 1: coverage, coverage_se and total_coverage.
        """
        with np.errstate(invalid="ignore"):
            bias, square, width, _, total_width, _ = self.tally.sums / self.tally.fitted
        coverage = self.tally.sums[3] / self.runs
        columns = {
            "truth": self.bound.truth,
            "bias": bias,
            "rmse": np.sqrt(square),
            "width": width,
            "coverage": coverage,
            "coverage_se": np.sqrt(coverage * (1 - coverage) / self.runs),
            "bound": self.bound.errors,
            "scale": self.bound.scales,
            "unit": [parameter.unit for parameter in self.bound.parameters],
            "total_width": total_width,
            "total_coverage": self.tally.sums[5] / self.runs,
        }
        return pd.DataFrame(columns, index=[parameter.name for parameter in self.bound.parameters])

    @property
    def worst(self) -> float:
        """The largest root-mean-square error as a share of scale; infinite if every fit failed."""
        table = self.table()
        return float((table["rmse"] / table["scale"]).max()) if self.tally.fitted else math.inf

    def trials_needed(self, parameter: str, change: float | str, *, power: float = 0.8, alpha: float = 0.05) -> int:
        """Trials per condition, in whole repeats, for a two-sided test to detect `change` with this `power`.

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
        from statsmodels.stats.power import TTestIndPower

        table, protocol = self.table(), self.design.protocol
        if parameter not in table.index:
            raise ArmidError(f"there is no parameter '{parameter}' to detect. {suggestion(parameter, table.index)}")
        if not (0 < power < 1 and 0 < alpha < 1):
            raise ArmidError(f"power is {power} and alpha {alpha}, but each must lie between 0 and 1.")
        row = table.loc[parameter]
        try:
            size = float(str(change).removesuffix("%")) * (row["truth"] / 100 if str(change).endswith("%") else 1)
        except ValueError:
            size = math.nan
        spread = math.sqrt(max(row["rmse"] ** 2 - row["bias"] ** 2, 0))
        if not (0 < abs(size) < math.inf and spread > 0):
            raise ArmidError(
                f"the power to detect a change of '{change}' in {parameter} is not defined. Give a number other than 0, "
                "or a percentage, for a parameter that is free and noisy."
            )
        at = table.index.get_loc(parameter)
        changed = replace(self.design, subject=self.design.subject.shifted(self.bound.parameters[at].base, size))
        other = cramer_rao(changed).of(self.bound.parameters, self.design).errors[at]
        per_trial = spread * math.sqrt(protocol.trials * (1 + np.nan_to_num(other / row["bound"], nan=1) ** 2) / 2)
        per_repeat = round(protocol.trials / protocol.repeats)
        least = 1 if self.design.measurement.command and per_repeat > 1 else 2
        # Each trial informs only some parameters, which leaves about two thirds of the degrees of freedom.
        repeats = np.unique(np.geomspace(least, 1e7, 4000).astype(int))
        reached = TTestIndPower().power(
            abs(size) / per_trial * 1.5**0.5, np.maximum(repeats * per_repeat / 1.5, 2), alpha
        )
        return int(repeats[np.argmax(~(reached < power)) if not (reached < power).all() else -1]) * per_repeat

    def plot(self) -> "Figure":
        """A matplotlib figure of each parameter's error and coverage."""
        from armid.reporting.overviews import forecast_figure

        return forecast_figure(self)

    def __repr__(self) -> str:
        trials = self.design.protocol.trials
        return f"<Forecast of {self.name}: {self.runs} runs of {trials} trials by {self.method}, worst error {self.worst:.1%}>"

    def _repr_html_(self) -> str:
        warned = [f"{code} in {count / self.runs:.0%} of runs" for code, count in self.tally.warnings.most_common()]
        failed = [f"Failed {count} times: {reason}" for reason, count in self.tally.failures.items()]
        return html_table(repr(self)[1:-1], self.table(), [*failed, *warned])

    def to_dict(self) -> dict[str, Any]:
        """One entry of `designs` in what `armid validate --json` prints."""
        return {
            "name": self.name,
            "method": self.method,
            "runs": self.runs,
            "failed": self.runs - self.tally.fitted,
            "trials": self.design.protocol.trials,
            "parameters": records(self.table()),
            "demands": asdict(self.bound.demands),
            "least_seen": [{"bound": bound, "weights": weights} for bound, weights in self.bound.least_seen()],
            "warnings": {code: count / self.runs for code, count in self.tally.warnings.items()},
            "failures": dict(self.tally.failures),
        }

    def summary(self) -> str:
        """The table as text, in % of scale, with what the design asks of the subject."""
        demands, rows = self.bound.demands, [["% of scale", "truth", "bias", "rmse", "bound", "95% width", "coverage"]]
        is_flawed = self.design.measurement.draw_rig or self.design.breaks_model
        rows[0] += ["total width", "total coverage"] * is_flawed
        for name, row in self.table().iterrows():
            shares = [f"{100 * row[key] / row['scale']:z.1f}" for key in ("bias", "rmse", "bound", "width")]
            rows.append(
                [str(name), f"{row['truth']:.4g}", *shares, f"{row['coverage']:.1%} ± {row['coverage_se']:.1%}"]
                + [f"{100 * row['total_width'] / row['scale']:.1f}", f"{row['total_coverage']:.1%}"] * is_flawed
            )
        at_hand = demands.excursion_unit == "m"
        excursion = f"{100 * demands.excursion:.1f} cm" if at_hand else f"{math.degrees(demands.excursion):.1f} degrees"
        lines = [
            f"{self.name}: {self.runs} runs by {self.method}, {self.runs - self.tally.fitted} failed.",
            f"{self.design.protocol.trials} trials in {demands.duration:.4g} s. Peak force {demands.force:.3g} "
            f"{demands.force_unit}, excursion {excursion}.",
            aligned(rows),
        ]
        for rank, (bound, weights) in enumerate(self.bound.least_seen()):
            if not rank or bound > _BARELY_SEEN:
                mixture = " ".join(f"{weight:+.2f} {name}" for name, weight in weights.items()).removeprefix("+")
                lines.append(
                    f"{'Barely' if bound > _BARELY_SEEN else 'Least'} seen: {mixture}, to {bound:.1%} of scale at best."
                )
        if self.tally.warnings:
            lines.append(
                f"Warned: {listing(f'{code} in {n / self.runs:.0%}' for code, n in self.tally.warnings.most_common())}."
            )
        return "\n".join(lines + [f"Failed {count} times: {reason}" for reason, count in self.tally.failures.items()])

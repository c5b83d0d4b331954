"""The numbers that a fit leads with, in words and with the one interval to report: for the summary, notebook and report."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.model.parameters import Parameter
from armid.results.derived import stiffness_axes
from armid.results.fit_data import FitData
from armid.results.labels import describe_parameter, title_term, with_unit
from armid.results.stretches import is_meaningless
from armid.tables import round_to_error

_AXIS_MEANINGS = {
    "stiffness_major": "stiffest direction",
    "stiffness_middle": "middle direction",
    "stiffness_minor": "softest direction",
    "stiffness_orientation_deg": "angle of the stiffest, ° from +x",
    "stiffness_elevation_deg": "rise of the stiffest, °",
}
_COARSEST_ROUNDING = 3  # times an interval's own half-width; at two digits of that, its ends still differ


@dataclass(frozen=True)
class KeyNumber:
    """One estimate, ready to show.

    Attributes:
        parameter: What it is an estimate of.
        heading: Of its group, with the unit.
        symbol: Its name without a cell. An axis of the ellipse has none.
        meaning: Which of its group it is, in words.
        estimate, low, high: In the parameter's unit. The ends are equal where it was fixed.
        resolution: The number of which two digits are shown.
    """

    parameter: Parameter
    heading: str
    symbol: str
    meaning: str
    estimate: float
    low: float
    high: float
    resolution: float

    @property
    def label(self) -> str:
        return f"{self.symbol} {self.meaning}".strip()

    @property
    def is_cross_term(self) -> bool:
        """Whether it is off its matrix's diagonal."""
        return len(set(self.parameter.entry or ())) > 1

    def format(self, value: float | None) -> str:
        """Return another value of the same quantity, such as the true one, with the estimate's decimals."""
        return round_to_error([value, self.estimate, self.low, self.high], self.resolution)[0]

    @property
    def estimate_text(self) -> str:
        return self.format(self.estimate)

    @property
    def interval_text(self) -> str:
        if self.low == self.high:
            return "fixed"
        return f"{self.format(self.low)} to {self.format(self.high)}"

    @property
    def text(self) -> str:
        return f"{self.estimate_text} ({self.interval_text})"


def interval_prefix(fit: FitData) -> str:
    """Return the prefix of the columns of the interval to report: "total_" where the fit has total intervals."""
    return "total_" if fit.systematic else ""


def interval_heading(fit: FitData, level: float) -> str:
    """Return the name of the interval to report, such as "95% total interval"."""
    kind = "textbook " if fit.intervals == "textbook" else ""
    return f"{100 * level:.4g}% {'total ' if fit.systematic else kind}interval"


def shown_parameters(fit: FitData) -> list[Parameter]:
    """Return the parameters without those that mean nothing singly, such as the coefficients of a curve."""
    return [parameter for parameter in fit.parameters if is_shown(fit, parameter)]


def is_shown(fit: FitData, parameter: Parameter) -> bool:
    return not (fit.model.terms[parameter.term].shapes_a_curve or is_meaningless(fit, parameter))


def key_numbers(fit: FitData, level: float) -> list[KeyNumber]:
    """Return the parameters, and then the axes of the hand's stiffness ellipse in each cell."""
    axes = stiffness_axes(fit)
    entries = [*shown_parameters(fit), *axes.entries]
    if fit.setup.model.joints:  # Their cross terms would fill several screens.
        entries = [entry for entry in entries if len(set(entry.entry or ())) < 2]
    table = pd.concat([fit.table(level), axes.table(level)]).loc[[entry.name for entry in entries]]
    prefix = interval_prefix(fit)
    estimates, lows, highs = table[["estimate", f"{prefix}low", f"{prefix}high"]].to_numpy(dtype=float).T

    labels = []
    for entry in entries:
        if entry.base in _AXIS_MEANINGS:
            labels.append((_title_ellipse(fit), "", _AXIS_MEANINGS[entry.base]))
        else:
            labels.append((title_term(fit, entry.term), entry.base, describe_parameter(fit, entry)))
    groups = [entry.base if entry.base in _AXIS_MEANINGS else entry.term for entry in entries]
    resolutions = _choose_resolutions((highs - lows) / 2, groups)

    numbers = []
    for row, entry in enumerate(entries):
        numbers.append(KeyNumber(entry, *labels[row], estimates[row], lows[row], highs[row], resolutions[row]))
    return numbers


def _title_ellipse(fit: FitData) -> str:
    stiffness = "Intrinsic stiffness" if fit.model.reflex else "Stiffness"
    return with_unit(f"{stiffness} at the hand", "N/m")


def _choose_resolutions(half_widths: Array, groups: Sequence[str]) -> list[float]:
    """A group shares the median half-width of its intervals, so that its decimals line up. A much narrower one gets more."""
    own_widths = pd.Series(half_widths)
    medians = own_widths.where(own_widths > 0).groupby(list(groups)).transform("median").fillna(0)
    return list(np.minimum(medians, _COARSEST_ROUNDING * own_widths))

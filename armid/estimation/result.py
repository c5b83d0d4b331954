"""The result of every method."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import Notice
from armid.estimation.cells import Cell
from armid.estimation.held_out import Trace
from armid.estimation.intervals import interval_table
from armid.estimation.layout import Parameter
from armid.recordings.setup import FitOptions, Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit:
    """Estimates with their covariance, intervals and warnings. Read-only; tables are labelled by parameter name.

    `window` is the span in s that was fitted, from each trial's alignment, and `reach` how far the filters look
    past it. `vaf` is the share of the torque's variance accounted for on trials or blocks left out of the fit.
    """

    method: str
    parameters: tuple[Parameter, ...]
    values: Array
    covariance: Array
    dof: Array
    trials: int
    excluded: tuple[str, ...]
    units: int
    instrument: str | None
    intervals: str
    window: Pair
    reach: float
    vaf: float
    cells: tuple[Cell, ...]
    model: Model
    options: FitOptions
    inputs: Mapping[str, str]
    traces: tuple[Trace, ...]
    diagnose: Callable[["Fit"], tuple[Notice, ...]]

    def __repr__(self) -> str:
        return f"<Fit: {len(self.parameters)} parameters by {self.method} from {self.trials} trials>"

    @functools.cached_property
    def warnings(self) -> tuple[Notice, ...]:
        """What casts doubt on the result. Some checks refit, so they run when this is first read."""
        return self.diagnose(self)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def errors(self) -> Array:
        return np.sqrt(np.diag(self.covariance))

    @property
    def params(self) -> "pd.Series":
        """The estimates, in SI."""
        return self.table()["estimate"]

    @property
    def bse(self) -> "pd.Series":
        """The standard errors; 0 for a fixed parameter."""
        return self.table()["se"]

    def conf_int(self, alpha: float = 0.05) -> "pd.DataFrame":
        """The 1 − alpha intervals: column 0 is the lower end and column 1 the upper, as in statsmodels."""
        return self.table(1 - alpha)[["low", "high"]].set_axis([0, 1], axis=1)

    def cov_params(self) -> "pd.DataFrame":
        """The covariance of the estimates."""
        import pandas as pd

        return pd.DataFrame(self.covariance, index=self.names, columns=self.names, copy=True)

    def table(self, level: float = 0.95) -> "pd.DataFrame":
        """A row per parameter: estimate, se, low, high, unit and dof."""
        return interval_table(self.names, self.values, self.errors, self.dof, [p.unit for p in self.parameters], level)

    def in_cell(self, cell: Cell) -> dict[str, int]:
        """Where each parameter that applies to `cell` stands, by its name without the cell."""
        return {p.base: index for index, p in enumerate(self.parameters) if p.cell in ("", cell.name)}

    def summary(self, level: float = 0.95, *, truth: Mapping[str, float] | None = None) -> str:
        """A table to read, with the warnings under it. `truth` adds a column of known values."""
        from armid.estimation.summary import summary_text

        return "\n".join([summary_text(self, level, truth), *(f"warning: {notice}" for notice in self.warnings)])

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """What `armid fit --json` prints."""
        from armid.estimation.storage import as_dict

        return as_dict(self, level)

"""The result of every method, as plain data that hold no recording."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError, Notice
from armid.mechanics.anthropometry import predicted_parameters
from armid.model.cell import Cell
from armid.model.model import Model
from armid.model.parameters import Parameter, in_cell
from armid.model.settings import LIMBS
from armid.model.variation import Variation
from armid.results.intervals import half_interval, interval_table
from armid.results.paths import MeanPath
from armid.results.traces import Response, Stretch, Trace
from armid.results.uncertainty import Check, FittedFlaw, StiffnessByTrial, Systematic
from armid.setup import FitOptions, Setup

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FitData:
    """Estimates with their covariance, intervals and warnings. Read-only; tables are labelled by parameter name.

    Attributes:
        limb: The name of the limb that was modelled, a key of `LIMBS`.
        method: The method that was used, such as "iv".
        parameters: The name, cell, term and unit of each estimate.
        values: (parameters,): the estimates, in SI.
        covariance: (parameters, parameters): of their sampling error.
        dof: (parameters,): the degrees of freedom of each standard error.
        trials: How many were fitted.
        excluded: The trials that were left out.
        clusters: How many independent trials or blocks the data were divided into.
        instrument: What served as the instrumental variable, if the method has one.
        intervals: How the covariance was estimated, such as "jackknife" or "textbook".
        window: The (start, end) that was fitted, in s from each trial's alignment.
        filter_margin: How far in s the filters look past the window.
        vaf: The share of the load's variance accounted for, on trials or blocks left out of the fit.
        cells: The sets of trials that each have one K and one B.
        setup: The settings that the recording was read and fitted with.
        rate: The recording's sampling rate in Hz.
        corrections: What was done to the recording on reading it, in words.
        mean_subtracted: Whether the mean of each movement's trials was subtracted from them.
        free_swing: Whether the limb swung freely, so that the estimates are in proportion to the fixed values.
        responses: Each cell's measured impedance, from the spectral method.
        inputs: The files that were read, each with its SHA-256.
        traces: Each trial's measured and predicted load, for figures.
        paths: Each cell's mean trial, for the posture at a given time; None in a fit that was saved without them.
        stretches: Each trial's torque and its parts against the angle, in a model for large stretches.
        warnings: Each `Notice` about the recording or the fit.
        variation: What the data decided about terms that vary with time or with a covariate.
        systematic: What is still unknown about the rig; None for a fit without total intervals.
        flaws: The flaws of the sensor and the grip that were fitted.
        geometry: The corrections to the arm's geometry that were fitted.
        muscle_rows: The lag of the muscles' damping, if it was fitted.
        model_checks: The tests of the model.
        stiffness_by_trial: How K varied from trial to trial.
        experiment: The protocol, the robot and the noise as read off the recording, for `Fit.design`.
    """

    limb: str
    method: str
    parameters: tuple[Parameter, ...]
    values: Array
    covariance: Array
    dof: Array
    trials: int
    excluded: tuple[str, ...]
    clusters: int
    instrument: str | None
    intervals: str
    window: Pair
    filter_margin: float
    vaf: float
    cells: tuple[Cell, ...]
    setup: Setup
    rate: float
    corrections: tuple[str, ...]
    mean_subtracted: bool
    free_swing: bool
    responses: tuple[Response, ...]
    inputs: Mapping[str, str]
    traces: tuple[Trace, ...]
    paths: tuple[MeanPath, ...] | None = None
    stretches: tuple[Stretch, ...] = ()
    warnings: tuple[Notice, ...] = ()
    variation: Variation = field(default_factory=Variation)
    systematic: Systematic | None = None
    flaws: tuple[FittedFlaw, ...] = ()
    geometry: tuple[FittedFlaw, ...] = ()
    muscle_rows: tuple[FittedFlaw, ...] = ()
    model_checks: tuple[Check, ...] = ()
    stiffness_by_trial: tuple[StiffnessByTrial, ...] = ()
    experiment: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Fit: {len(self.parameters)} parameters by {self.method} from {self.trials} trials>"

    @functools.cached_property
    def model(self) -> Model:
        """The limb with the terms that were fitted."""
        return Model(LIMBS[self.limb], self.setup.model, self.setup.fit.profile, self.variation)

    @property
    def options(self) -> FitOptions:
        """The setup's `[fit]` section."""
        return self.setup.fit

    @property
    def response(self) -> Response | None:
        """The first cell's measured impedance, from the spectral method."""
        return self.responses[0] if self.responses else None

    @property
    def predicted(self) -> dict[str, float]:
        """What `[arm] body_mass` predicts for this fit's parameters; empty without it."""
        predictions = predicted_parameters(self.cells[0].arm)
        return {name: value for name, value in predictions.items() if name in self.names}

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def errors(self) -> Array:
        """The sampling standard errors, (parameters,)."""
        return np.sqrt(np.diag(self.covariance))

    @property
    def params(self) -> "pd.Series":
        """The estimates, in SI."""
        return self.table()["estimate"]

    @property
    def bse(self) -> "pd.Series":
        """The standard errors; 0 for a fixed parameter."""
        return self.table()["se"]

    @property
    def total_errors_by_side(self) -> Array:
        """The standard errors with what is unknown about the rig, (2, parameters), below and above the estimates.

        They are NaN for a fit that has no total intervals.
        """
        if not self.systematic:
            return np.full((2, len(self.values)), np.nan)
        systematic_variances = self.systematic.variances_by_side(self.systematic.response)
        return np.sqrt(np.diag(self.covariance) + systematic_variances)

    @property
    def total_errors(self) -> Array:
        """The larger of each parameter's `total_errors_by_side`."""
        return self.total_errors_by_side.max(axis=0)

    def conf_int(self, alpha: float = 0.05, *, total: bool = False) -> "pd.DataFrame":
        """Return the intervals, as in statsmodels.

        Args:
            alpha: One less their level.
            total: Whether they count what is unknown about the rig too, and not sampling error alone.

        Returns:
            A row per parameter, in SI: column 0 is the lower end and column 1 the upper.
        """
        if total and not self.systematic:
            raise ArmidError(
                "this fit has no total intervals: it has textbook ones, or was saved before armid had them. Fit it again."
            )
        ends = ["total_low", "total_high"] if total else ["low", "high"]
        return self.table(1 - alpha)[ends].set_axis([0, 1], axis=1)

    def cov_params(self) -> "pd.DataFrame":
        """Return the estimates' sampling covariance in SI, as a DataFrame labelled by parameter."""
        import pandas as pd

        return pd.DataFrame(self.covariance, index=self.names, columns=self.names, copy=True)

    def table(self, level: float = 0.95) -> "pd.DataFrame":
        """Return the estimates with their intervals, in SI.

        Args:
            level: The confidence level, from 0 to 1.

        Returns:
            A row per parameter: estimate, se, low, high, unit, dof, total_se, total_low and total_high.
        """
        units = [parameter.unit for parameter in self.parameters]
        return interval_table(self.names, self.values, self.errors, self.dof, units, level, self.total_errors_by_side)

    def intervals_by_name(self) -> dict[str, dict[str, float]]:
        """Return each parameter's "estimate", and the "low" and "high" end of its 95% interval."""
        half_widths = half_interval(self.errors, self.dof)
        intervals = {}
        for name, value, half_width in zip(self.names, self.values, half_widths, strict=True):
            intervals[name] = {"estimate": value, "low": value - half_width, "high": value + half_width}
        return intervals

    def cell_values(self, cell: Cell, values: Array | None = None) -> dict[str, Array]:
        """Return the estimates, or other `values` (..., parameters), that apply to `cell`, by their names without it.

        K and B are those at the covariates' means.
        """
        if values is None:
            values = self.values
        return self.model.at_typical(in_cell(self.parameters, values, cell.name))

    def matrices(self, cell: Cell, values: Array | None = None) -> dict[str, Array]:
        """Return the inertia at the cell's posture, stiffness and damping, as far as the model has them."""
        return self.model.matrices(self.cell_values(cell, values), cell.angle)

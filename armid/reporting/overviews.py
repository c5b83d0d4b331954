"""The figure that each result's `plot` method returns."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from armid.planning.validation import Validation
from armid.reporting.contact_sheet import recording_figure
from armid.reporting.design_figures import validation_figure
from armid.reporting.fit_overview import fit_figure
from armid.reporting.load_figures import plot_end_to_end
from armid.reporting.panels import draw_panels
from armid.reporting.pendulum_figure import pendulum_figure
from armid.reporting.planning_figures import power_figure, sequence_figure
from armid.reporting.raw_channels import traces_figure
from armid.reporting.response_figures import responses_figure
from armid.reporting.study_layouts import lay_out_paired
from armid.reporting.style import colour

if TYPE_CHECKING:
    from armid.analyses.prediction import Prediction
    from armid.planning.forecast import Forecast
    from armid.studies.analysis import Study

__all__ = [
    "fit_figure",
    "forecast_figure",
    "pendulum_figure",
    "power_figure",
    "prediction_figure",
    "recording_figure",
    "responses_figure",
    "sequence_figure",
    "study_figure",
    "traces_figure",
    "validation_figure",
]


def prediction_figure(prediction: Prediction) -> Figure:
    """Return a figure of the measured and the predicted load on each axis, for the first trials end to end."""
    panels = [
        partial(plot_end_to_end, traces=prediction.traces, axis=axis, label=label, prediction_colour=colour(0))
        for axis, label in enumerate(prediction.labels)
    ]
    return draw_panels(panels, row_height=2.4)


def forecast_figure(forecast: Forecast) -> Figure:
    """Return the figure of a validation that has this one design."""
    return validation_figure(Validation((forecast,), None))


def study_figure(study: Study) -> Figure:
    """Return a figure of the leading outcomes, with a line for each subject across the cells."""
    return lay_out_paired(study).figure

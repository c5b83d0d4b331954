"""Figures and saved results. Each `plot_` function draws on the axes it is given, or on new ones, and returns them."""

from armid.reporting.design_figures import plot_forecast, plot_sweep, validation_figure
from armid.reporting.fit_figures import fit_figure, plot_estimates, plot_torque

__all__ = ["fit_figure", "plot_estimates", "plot_forecast", "plot_sweep", "plot_torque", "validation_figure"]

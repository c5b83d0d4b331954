"""What a lag that was not fitted adds to the total interval."""

from dataclasses import replace

from armid.estimation.muscle.likelihood import lag_likelihood
from armid.estimation.selection.budget import in_order_of, unknowns_of
from armid.estimation.selection.decision import ModelSelection
from armid.results.fit_data import FitData
from armid.rig.muscle import MUSCLE_LAG

# A half-normal error is below so many of its standard deviations with this probability.
_PROBABILITY = 0.95
_DEVIATIONS = 1.96


def add_uncertainty_of_lag(fit: FitData, selection: ModelSelection) -> FitData:
    """Add a one-sided error, which is such that a 95% interval reaches the fit at the longest lag that is still likely.

    That lag is the 95th percentile of the posterior, with everything else that is unknown about the rig left free.
    """
    linearisation = selection.result.linearisation
    unknowns = unknowns_of(selection)
    likelihood = lag_likelihood(linearisation, unknowns.solved_for, unknowns.prior_sd)
    if not (likelihood and fit.systematic):
        return fit
    longest = likelihood.upper_limit(fit.setup.uncertainty.muscle_lag, _PROBABILITY)
    response = in_order_of(fit, linearisation, likelihood.shifts[longest]) / _DEVIATIONS
    return replace(fit, systematic=fit.systematic.with_source(MUSCLE_LAG.name, response))

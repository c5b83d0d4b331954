"""A fit whose K and B vary, restated for one value of what they vary with.

With a covariate c, the parameter k11 is the value at c = 0, which may lie far from any data. Where K's size or precision
is judged, it is first restated at the covariate's mean. That is a linear map of the parameters, θ′ = T θ.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.mechanics.regressor import Motion
from armid.results.derived import chain_to_systematic, propagate_errors
from armid.results.fit_data import FitData


def at_covariate_means(fit: FitData) -> FitData:
    """Return the fit as it would be had each covariate been counted from its mean."""
    typical = fit.variation.typical
    if not typical:
        return fit
    factors = {name: typical[term.covariate][1] for name, term in fit.model.terms.items() if term.covariate in typical}
    centred = {name: (least - mean, 0.0, greatest - mean) for name, (least, mean, greatest) in typical.items()}
    return replace(_with_terms_added(fit, factors), variation=replace(fit.variation, typical=centred))


def at_time_on_curves(fit: FitData, time: float) -> FitData:
    """Return the fit with the curves' values at this time in s, in place of their means, as K and B."""
    instant = np.array([time])
    motion = Motion(instant, instant, instant, instant)  # a cosine reads only the time
    factors = {}
    for name, term in fit.model.terms.items():
        if term.shapes_a_curve and term.factor:
            factors[name] = float(term.factor(motion)[0])
    return _with_terms_added(fit, factors)


def _with_terms_added(fit: FitData, factors: Mapping[str, float]) -> FitData:
    """Add each of these terms, times its factor, to the matrix that it varies."""
    transform = _transform(fit, factors)
    systematic_response = chain_to_systematic(fit, transform)
    return replace(
        fit,
        values=transform @ fit.values,
        covariance=transform @ fit.covariance @ transform.T,
        dof=propagate_errors(fit, transform, systematic_response).dof,
        systematic=replace(fit.systematic, response=systematic_response) if fit.systematic else None,
    )


def _transform(fit: FitData, factors: Mapping[str, float]) -> Array:
    """Return T, (parameters, parameters)."""
    row_of = {(entry.term, entry.cell, entry.entry): row for row, entry in enumerate(fit.parameters)}
    transform = np.eye(len(fit.parameters))
    for column, parameter in enumerate(fit.parameters):
        varied = fit.model.terms[parameter.term].varies
        if varied and parameter.term in factors:
            transform[row_of[varied, parameter.cell, parameter.entry], column] = factors[parameter.term]
    return transform

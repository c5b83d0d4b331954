"""K and B against time or a covariate, with pointwise intervals."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from armid.arrays import Array, Pair
from armid.errors import ArmidError, suggestion
from armid.mechanics.regressor import Motion
from armid.model.parameters import Parameter
from armid.results.derived import Quantities, chain_to_systematic
from armid.results.fit_data import FitData
from armid.results.trial_curves import curves_over_trials

_TIME_TOLERANCE = 1e-9  # s, so that rounding does not put a time at the very end of the fit outside it

_COLUMNS = ["estimate", "low", "high", "se", "total_low", "total_high"]


def curves(fit: FitData, times: ArrayLike, level: float) -> pd.DataFrame:
    """Return K and B at these times in s, with any covariates at their means.

    Times that the fit did not reach get NaN, and so do those at which the input does not show that entry. For a fit with
    curves over the trials, the `times` are the trials' numbers.
    """
    if fit.variation.trials:
        return curves_over_trials(fit, np.ravel(times), level)[["trial", "parameter", *_COLUMNS]]
    time = np.atleast_1d(np.asarray(times, dtype=float))
    table = _tabulate(fit, "time", time, time, _mean_covariates(fit, len(time)), level)
    start, end = curve_span(fit)
    margin = fit.variation.margin or fit.filter_margin
    is_reached = table["time"].between(start - margin - _TIME_TOLERANCE, end + margin + _TIME_TOLERANCE)
    table.loc[~is_reached, _COLUMNS] = np.nan
    for name in fit.variation.gaps:
        is_unseen = (table["parameter"] == name) & fit.variation.is_in_gap(name, table["time"].to_numpy())
        table.loc[is_unseen, _COLUMNS] = np.nan
    return table


def curve_span(fit: FitData) -> Pair:
    """Return the start and the end in s of the time over which the curves were fitted."""
    return fit.variation.window if fit.variation.is_over_time else fit.window


def curve_points(fit: FitData, count: int) -> Array:
    """Return about so many times in s, or numbers of trials, spread over the curves. Each cell's first and last are there."""
    if not fit.variation.trials:
        return np.linspace(*curve_span(fit), count)
    ends = [fit.variation.span_of_trials(cell) for cell in fit.variation.trials]
    ends += [pair for cell in fit.variation.trials for pair in fit.variation.breaks_in_trials(cell)]
    return np.union1d(np.linspace(np.min(ends), np.max(ends), count).round().astype(int), ends)


def lines(fit: FitData, covariate: str, values: Array, level: float) -> pd.DataFrame:
    """Return K and B at these values of one covariate, with the other covariates at their means."""
    if covariate not in fit.variation.typical:
        raise ArmidError(f"this fit has no covariate '{covariate}'. {suggestion(covariate, fit.variation.typical)}")
    covariates = _mean_covariates(fit, len(values))
    covariates[covariate] = values
    return _tabulate(fit, covariate, values, None, covariates, level)


def _mean_covariates(fit: FitData, count: int) -> dict[str, Array]:
    return {name: np.full(count, mean) for name, (_, mean, _) in fit.variation.typical.items()}


def _tabulate(
    fit: FitData, heading: str, points: Array, time: Array | None, covariates: dict[str, Array], level: float
) -> pd.DataFrame:
    """Return a row for each entry of K and B at each of the `points`, which fill the column `heading`.

    `time` and each covariate are (points,). Without a time, a curve counts as its mean.
    """
    # A term's factor reads only the time and the covariates, so anything may stand in for the motion itself.
    motion = Motion(points, points, points, time, covariates=covariates)
    tables = []
    for name, weights in _entry_weights(fit, motion, len(points)).items():
        entries = (Parameter(base=name, cell="", term="", unit=""),) * len(points)
        quantities = Quantities(fit, entries, weights @ fit.values, weights, chain_to_systematic(fit, weights))
        table = quantities.table(level).reset_index(names="parameter")
        table[heading] = points
        tables.append(table[[heading, "parameter", *_COLUMNS]])
    if not tables:
        raise ArmidError("this fit has neither stiffness nor damping, and so no curves.")
    return pd.concat(tables, ignore_index=True)


def _entry_weights(fit: FitData, motion: Motion, count: int) -> dict[str, Array]:
    """Return, for each entry of each cell's K and B, the weights W (points, parameters) that make it: entry = W θ.

    For example, k11(t) = k11 + Σ covariate × its slope + Σ cosine(t) × its amplitude. In a profile, each span's k11 has
    the weight 1 inside that span and 0 outside it.
    """
    terms = fit.model.terms
    entry_names = {}
    for parameter in fit.parameters:
        term = terms[parameter.term]
        if term.per_cell and term.order is not None:
            entry_names[parameter.term, parameter.entry] = parameter.base

    weights: dict[str, Array] = {}
    for column, parameter in enumerate(fit.parameters):
        term = terms[parameter.term]
        base = entry_names.get((term.varies or parameter.term, parameter.entry))
        if not base or (term.shapes_a_curve and motion.time is None):
            continue
        name = Parameter(base=base, cell=parameter.whole_cell, term="", unit="").name
        if name not in weights:
            weights[name] = np.zeros((count, len(fit.parameters)))
        if term.factor:
            weights[name][:, column] = term.factor(motion)
        elif parameter.span:
            span_of_point = np.digitize(motion.time, fit.model.edges[1:-1])
            weights[name][:, column] = span_of_point == fit.model.spans.index(parameter.span)
        else:
            weights[name][:, column] = 1.0
    return weights

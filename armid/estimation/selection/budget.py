"""The uncertainty budget: what the rig adds to a method's estimates, which took it as known.

A fitted effect has a sampling error, which is added to the sampling covariance of the estimates. So has the choice of
it, where another recording might have led to a close rival: that adds the rival's weight times the square of its shifts.
Whatever else is unknown about the rig is the same in every trial, and is added to the total interval. The errors of the
coefficients β are carried to first order, by the Jacobian ∂θ/∂β.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.selection.by_trial import stiffness_by_trial, variation_between_trials
from armid.estimation.selection.candidates import columns_of
from armid.estimation.selection.coefficients import STEP, Part, RigCoefficient, index_of_size
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.descent import SearchResult
from armid.estimation.selection.linearisation import Linearisation
from armid.model.cell import Cell
from armid.results.fit_data import FitData
from armid.results.uncertainty import FittedFlaw, Systematic
from armid.rig.effect import Effect
from armid.setup import Sensor


def add_uncertainty_of_rig(fit: FitData, selection: ModelSelection, cells: Sequence[Cell]) -> FitData:
    """Return a method's estimates with all that model selection adds to them. `cells` are as they were recorded."""
    result = selection.result
    linearisation = result.linearisation
    jacobian = in_order_of(fit, linearisation, linearisation.jacobian)
    fit = _with_sampling_error_of_effects(fit, result, jacobian)
    for rival in selection.close_rivals:
        shifts = in_order_of(fit, linearisation, rival.shifts)
        fit = replace(fit, covariance=fit.covariance + rival.weight * np.outer(shifts, shifts))

    systematic = _systematic_error(result, unknowns_of(selection), jacobian, cells)
    for cell, share in variation_between_trials(linearisation).items():
        in_stiffness = [
            fit.model.terms[entry.term] is fit.model.stiffness and entry.whole_cell == cell for entry in fit.parameters
        ]
        is_free = fit.errors > 0
        systematic = systematic.with_source("trials", share * fit.values * in_stiffness * is_free)

    reported = _report_effects(result, fit.setup.sensor)
    return replace(
        fit,
        systematic=systematic,
        flaws=tuple(reported["rig"]),
        geometry=tuple(reported["geometry"]),
        muscle_rows=tuple(reported["muscle"]),
        model_checks=tuple(verdict.check for verdict in selection.verdicts),
        stiffness_by_trial=stiffness_by_trial(linearisation),
    )


def in_order_of(fit: FitData, linearisation: Linearisation, by_parameter: Array) -> Array:
    """Return the rows of an array (the linearisation's parameters, ...) for those that the fit reports."""
    index_of = {parameter: index for index, parameter in enumerate(linearisation.problem.layout.parameters)}
    return by_parameter[[index_of[parameter] for parameter in fit.parameters]]


class Unknowns(NamedTuple):
    """The coefficients that the total interval counts, by their indices.

    Attributes:
        prior_sd: (coefficients,). That of an effect which was not fitted is the setup's, and no longer the search's.
        uncertain: The rig's coefficients that are not known exactly.
        visible: Those among them that the data say something of.
        rivals: Those of the alternative terms that could as well have been selected in place of an effect.
        solved_for: The visible ones, the rivals', and those of the selected alternative terms.
    """

    prior_sd: Array
    uncertain: list[int]
    visible: list[int]
    rivals: list[int]
    solved_for: list[int]


def unknowns_of(selection: ModelSelection) -> Unknowns:
    result = selection.result
    coefficients = result.linearisation.rig_coefficients
    fitted = result.fitted_columns
    prior_sd = np.ones(result.linearisation.regression.count)
    for index, coefficient in enumerate(coefficients):
        if index not in fitted:
            prior_sd[index] = coefficient.prior.stated_sd / coefficient.search_sd
    uncertain = [index for index in range(len(coefficients)) if prior_sd[index]]
    visible = [index for index in uncertain if coefficients[index].prior.is_identifiable]

    selected_alternatives = columns_of(candidate for candidate in result.selected if not candidate.effect)
    rivals: set[int] = set()
    for confounding in selection.confoundings:
        if confounding.selected.effect and not confounding.rival.candidate.effect:
            rivals.update(confounding.rival.candidate.columns)
    rivals -= set(selected_alternatives)
    return Unknowns(prior_sd, uncertain, visible, sorted(rivals), sorted({*visible, *selected_alternatives, *rivals}))


def _sampled_columns(result: SearchResult) -> list[int]:
    """Return the fitted coefficients whose error counts as sampling error, which are all but the auxiliary effects'."""
    coefficients = result.linearisation.rig_coefficients
    return [index for index in result.fitted_columns if not coefficients[index].effect.is_auxiliary]


def _sampling_covariance(result: SearchResult) -> Array:
    """Return the covariance of those coefficients, with the fitted auxiliary ones held where they are."""
    posterior = result.linearisation.regression.solve(columns_of(result.selected))
    sampled = _sampled_columns(result)
    held = [index for index in result.fitted_columns if index not in sampled]
    covariance = posterior.covariance_of(sampled, sampled)
    if held:
        across = posterior.covariance_of(held, sampled)
        covariance -= across.T @ np.linalg.solve(posterior.covariance_of(held, held), across)
    return covariance


def _with_sampling_error_of_effects(fit: FitData, result: SearchResult, jacobian: Array) -> FitData:
    """Add J V Jᵀ for the fitted effects' covariance V, and join the degrees of freedom by Satterthwaite's formula."""
    sampled = _sampled_columns(result)
    if not sampled:
        return fit
    added = jacobian[:, sampled] @ _sampling_covariance(result) @ jacobian[:, sampled].T
    rig_dof = result.linearisation.regression.solve(columns_of(result.selected)).least_dof(sampled)
    method_variance = np.diag(fit.covariance) + 1e-150
    rig_variance = np.diag(added)
    dof = (method_variance + rig_variance) ** 2 / (method_variance**2 / fit.dof + rig_variance**2 / rig_dof)
    return replace(fit, covariance=fit.covariance + added, dof=dof)


def _systematic_error(result: SearchResult, unknowns: Unknowns, jacobian: Array, cells: Sequence[Cell]) -> Systematic:
    """Return what is still unknown about the rig, beyond the sampling error of the fitted effects.

    A coefficient that the data cannot see keeps its stated variance. One that they can see, but that was not fitted, counts with
    its mean squared error: its posterior variance plus the square of its posterior mean. So do the rivals.
    """
    linearisation = result.linearisation
    coefficients = linearisation.rig_coefficients
    fitted = result.fitted_columns
    prior_sd, uncertain, visible, rival_columns, columns = unknowns

    posterior = linearisation.regression.solve(columns, prior_sd)
    best = posterior.padded(len(prior_sd))
    impossible = []  # An effect that can only be positive, and comes out negative, is best at 0.
    for index in visible:
        size = index_of_size(coefficients[index], coefficients)
        if index not in fitted and coefficients[size].parameter.is_positive and best[size] < 0:
            impossible.append(index)
    if impossible:
        possible = [index for index in columns if index not in impossible]
        best = linearisation.regression.solve(possible, prior_sd).padded(len(prior_sd))

    covariance = np.diag(prior_sd**2)
    estimated = visible + rival_columns
    bias = (best - linearisation.present)[estimated]
    covariance[np.ix_(estimated, estimated)] = posterior.covariance_of(estimated, estimated) + np.outer(bias, bias)
    sampled = _sampled_columns(result)
    if sampled:
        covariance[np.ix_(sampled, sampled)] -= _sampling_covariance(result)

    counted = uncertain + rival_columns
    sources = [coefficients[index].parameter.source.name for index in uncertain]
    sources += [linearisation.labels[index].alternative.name for index in rival_columns]
    problem = linearisation.problem
    states = np.zeros((len(cells), len(cells[0].state), len(counted)))
    for cell_states, cell, trial_set in zip(states, cells, problem.trial_sets_of(cells), strict=True):
        cell_states[:, : len(uncertain)] = _state_jacobian(
            problem, cell, trial_set, [coefficients[index] for index in uncertain]
        )
    covariance = _positive_part(covariance[np.ix_(counted, counted)])
    return Systematic(tuple(sources), covariance, jacobian.take(counted, axis=1), states)


def _positive_part(covariance: Array) -> Array:
    """Set to 0 any negative eigenvalue that taking off the sampling covariance has left."""
    variances, directions = np.linalg.eigh(covariance)
    return (directions * np.maximum(variances, 0)) @ directions.T


def _state_jacobian(problem: Problem, cell: Cell, trial_set: TrialSet, coefficients: Sequence[RigCoefficient]) -> Array:
    """Return how far each coefficient moves a cell's `state`, (state, coefficients), by finite differences.

    That matters only where the hand's quantities are derived from the joints', and is 0 elsewhere.
    """
    limb = problem.model.limb
    jacobian = np.zeros((len(cell.state), len(coefficients)))
    if limb.hand in (None, limb):
        return jacobian
    rig = trial_set.equations.rig
    acting = [
        index
        for index, coefficient in enumerate(coefficients)
        if coefficient.effect.acts_at_rest and not coefficient.is_shape
    ]
    stepped = [
        coefficients[index].shifted(rig, STEP * coefficients[index].search_sd, len(limb.axes)) for index in acting
    ]
    present, *moved = limb.corrected_cells(cell, trial_set.trials[0], [rig, *stepped])
    for index, moved_cell in zip(acting, moved, strict=True):
        jacobian[:, index] = (moved_cell.state - present.state) / STEP
    return jacobian


def _report_effects(result: SearchResult, sensor: Sensor) -> dict[str, list[FittedFlaw]]:
    """Return the rows of the fitted effects, by the table that they belong in."""
    coefficients = result.linearisation.rig_coefficients
    indices_by_part: dict[tuple[Effect, Part], dict[str, int]] = {}
    for index in result.fitted_columns:
        coefficient = coefficients[index]
        indices_by_part.setdefault((coefficient.effect, coefficient.part), {})[coefficient.parameter.name] = index
    tables: dict[str, list[FittedFlaw]] = defaultdict(list)
    for (effect, part), indices in indices_by_part.items():
        for_all_parts = indices_by_part.get((effect, Part()), {})
        tables[effect.table] += _report_effect(result, effect, part, for_all_parts | indices, sensor)
    return tables


def _report_effect(
    result: SearchResult, effect: Effect, part: Part, indices: dict[str, int], sensor: Sensor
) -> list[FittedFlaw]:
    """Return one effect's rows for one part, with errors by the delta method. `indices` are its coefficients', by name.

    A row that is also a key of [sensor] is given whole, with the setup's value added, so that it can replace that value.
    """
    linearisation = result.linearisation
    coefficients = linearisation.rig_coefficients
    rigs = linearisation.problem.rigs
    posterior = linearisation.regression.solve(columns_of(result.selected))
    values = {name: coefficients[index].value(rigs) for name, index in indices.items()}
    all_fitted = {coefficient.parameter for coefficient in coefficients}
    for parameter in effect.parameters:
        if parameter not in all_fitted and rigs[0].value(parameter):  # It was set, and is no coefficient.
            values[parameter.name] = rigs[0].value(parameter)

    per_coefficient = {}  # the change of each parameter for a unit change of its coefficient
    for name, index in indices.items():
        per_coefficient[name] = coefficients[index].search_sd
        if coefficients[index].is_shape:
            per_coefficient[name] /= linearisation.present[index_of_size(coefficients[index], coefficients)]

    rows = []
    sensors = linearisation.problem.trial_sets[0].equations.corrector.readings.sensors
    for row in effect.report(values, sensors):
        columns = [indices[name] for name in row.gradient]
        gradient = np.array([slope * per_coefficient[name] for name, slope in row.gradient.items()])
        error = float(np.sqrt(gradient @ posterior.covariance_of(columns, columns) @ gradient))
        name = f"{row.name}[{part.name}]" if part.name else row.name
        value = getattr(sensor, row.name, 0.0) + row.value
        rows.append(FittedFlaw(name, value, error, posterior.least_dof(columns), row.unit))
    return rows

"""`[model] prior = "body"`: join what the data say of the inertia with what body size predicts.

The fit says that the parameters are θ = θ̂ + R e + noise, where e are the errors of the rig with the covariance C, and the noise
has the sampling covariance V. Body size says that the inertias H θ are μ + M e, with the covariance P. It depends on e through
the arm's lengths. Bayes' rule joins the two in two steps, with the surprise s = μ − H θ̂ and its derivative D = H R − M:

    given e:    θ = θ̂ + R e + G (s − D e),          G = V Hᵀ S⁻¹,      S = H V Hᵀ + P
    and e:      ê = C Dᵀ (S + D C Dᵀ)⁻¹ s,           with the covariance C − C Dᵀ (S + D C Dᵀ)⁻¹ D C.

The first is the new sampling error, and the second what remains unknown about the rig.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.budget import unknowns_of
from armid.estimation.selection.decision import ModelSelection
from armid.estimation.selection.linearisation import linearise
from armid.mechanics.anthropometry import INERTIA_NAMES, inertia_covariance, predicted_parameters
from armid.model.cell import Cell
from armid.results.fit_data import FitData
from armid.results.uncertainty import FittedFlaw, Systematic

_PASSES = 2  # The second takes its derivatives at the first's result, and a third would change nothing that is printed.
_STEP = 1e-3  # of a finite difference, in standard deviations
_CONFLICT_LEVEL = 0.001  # the p below which the data contradict the prior


class _Posterior(NamedTuple):
    """The fit with the prior; ê, the best values of its systematic errors; and the p of the surprise."""

    fit: FitData
    errors: Array
    p: float


def check_body_prior(problem: Problem, method: str, intervals: str) -> None:
    """Refuse the prior where there is no inertia to draw toward it, or nothing to predict that from."""
    source = problem.trial_sets[0].source
    inertia = problem.model.inertia
    if not inertia or inertia.names != INERTIA_NAMES or method == "static":
        raise ArmidError(
            f'{source}: [model] prior = "body" predicts {listing(INERTIA_NAMES)} of a two-link arm, and this fit does not '
            "have those. Remove it."
        )
    if not predicted_parameters(problem.trial_sets[0].trials[0].arm):
        raise ArmidError(
            f'{source}: [model] prior = "body" needs [arm] body_mass, upper_arm and forearm. Give all three.'
        )
    if intervals == "textbook":
        raise ArmidError(
            'textbook intervals are far too narrow to be weighed against prior = "body". Remove one of them.'
        )


def with_body_prior(
    fit: FitData, selection: ModelSelection, cells: Sequence[Cell], add_uncertainty: Callable[[ModelSelection], FitData]
) -> FitData:
    """Return the fit drawn toward the prior.

    Near a right angle, a tape error can leave the fitted a3 at 0 or at twice its value. How far such an error moves a3 is in
    proportion to the true a3, so R is taken at the best guess of that, and not at the estimate.

    Args:
        fit: The method's estimates.
        selection: What the data say of the rig.
        cells: The cells as they were recorded.
        add_uncertainty: Returns those estimates with all that a selection adds to their intervals.
    """
    guess = np.array([fit.predicted.get(name, value) for name, value in zip(fit.names, fit.values, strict=True)])
    for _ in range(_PASSES):
        posterior = _apply_bayes_rule(add_uncertainty(_with_derivatives_at(selection, fit, guess)), guess)
        guess = posterior.fit.values
    joined = _with_refined_geometry(posterior, selection, cells)
    if posterior.p < _CONFLICT_LEVEL:
        joined = replace(joined, warnings=(*joined.warnings, _conflict(fit)))
    return joined


def _with_derivatives_at(selection: ModelSelection, fit: FitData, values: Array) -> ModelSelection:
    """Return the selection with ∂θ/∂β taken at these values of the fit's parameters, for the β that the data cannot see."""
    linearisation = selection.result.linearisation
    value_of = dict(zip(fit.parameters, values, strict=True))
    in_its_order = np.array([value_of[parameter] for parameter in linearisation.problem.layout.parameters])
    at_values = linearise(replace(linearisation.point, values=in_its_order))
    jacobian = linearisation.jacobian.copy()
    for index, coefficient in enumerate(linearisation.rig_coefficients):
        if not coefficient.prior.is_identifiable:
            jacobian[:, index] = at_values.jacobian[:, index]
    result = replace(selection.result, linearisation=replace(linearisation, jacobian=jacobian))
    return replace(selection, result=result)


def _apply_bayes_rule(fit: FitData, guess: Array) -> _Posterior:
    """Take the two steps of this file's docstring. The prior's spreads are shares of the `guess` of the parameters."""
    from scipy.special import chdtrc

    systematic = fit.systematic
    assert systematic
    inertias = [fit.names.index(name) for name in INERTIA_NAMES]
    predicted = _predicted_inertias(fit.cells[0])
    surprise = predicted - fit.values[inertias]
    surprise_by_error = systematic.response[inertias] - _prediction_by_error(fit.cells[0], systematic)

    noise_covariance = fit.covariance[np.ix_(inertias, inertias)] + inertia_covariance(predicted, guess[inertias])
    gain = np.linalg.solve(noise_covariance, fit.covariance[inertias]).T
    covariance = fit.covariance - gain @ fit.covariance[inertias]
    response = systematic.response - gain @ surprise_by_error

    # An error of known sign is not estimated, since it could then come out with the other.
    is_one_sided = systematic.is_one_sided
    two_sided_covariance = systematic.covariance * np.outer(~is_one_sided, ~is_one_sided)
    across = surprise_by_error @ two_sided_covariance
    total_covariance = noise_covariance + across @ surprise_by_error.T
    error_gain = np.linalg.solve(total_covariance, across).T
    errors = error_gain @ surprise
    # It does mislead the estimates of the other errors, and that becomes part of its own response.
    misleading = np.eye(len(errors)) - error_gain @ surprise_by_error * is_one_sided
    remaining = Systematic(
        systematic.sources,
        covariance=systematic.covariance - error_gain @ across,
        response=response @ misleading,
        states=systematic.states @ misleading,
    )

    values = fit.values + gain @ surprise + response @ errors
    p = chdtrc(len(inertias), surprise @ np.linalg.solve(total_covariance, surprise))
    joined = replace(fit, values=values, covariance=(covariance + covariance.T) / 2, systematic=remaining)
    return _Posterior(joined, errors, float(p))


def _predicted_inertias(cell: Cell) -> Array:
    predicted = predicted_parameters(cell.arm)
    return np.array([predicted[name] for name in INERTIA_NAMES])


def _prediction_by_error(cell: Cell, systematic: Systematic) -> Array:
    """Return M, the derivative of the predicted inertias by each systematic error, (inertias, errors)."""
    derivatives = np.zeros((len(INERTIA_NAMES), len(systematic.sources)))
    for error, state_derivative in enumerate(systematic.states[0].T):
        stepped = cell.in_state(cell.state + _STEP * state_derivative)
        derivatives[:, error] = (_predicted_inertias(stepped) - _predicted_inertias(cell)) / _STEP
    return derivatives


def _with_refined_geometry(posterior: _Posterior, selection: ModelSelection, cells: Sequence[Cell]) -> FitData:
    """Move the geometry to its best values too. The parameters moved with it, and the hand's quantities need both."""
    fit = posterior.fit
    assert fit.systematic
    linearisation = selection.result.linearisation
    problem = linearisation.problem
    steps = {}
    rows = []
    for error, index in enumerate(unknowns_of(selection).uncertain):
        coefficient = linearisation.rig_coefficients[index]
        if coefficient.effect.table == "geometry":
            parameter = coefficient.parameter
            steps[parameter.name] = coefficient.search_sd * posterior.errors[error]
            value = coefficient.value(problem.rigs) + steps[parameter.name]
            se = coefficient.search_sd * np.sqrt(fit.systematic.covariance[error, error])
            rows.append(FittedFlaw(parameter.name, value, se, float(fit.dof.max()), parameter.unit))

    refined_cells = []
    for cell, trial_set in zip(cells, problem.trial_sets_of(cells), strict=True):
        rig = trial_set.equations.rig.with_steps(steps)
        refined_cells += problem.model.limb.corrected_cells(cell, trial_set.trials[0], [rig])
    return replace(fit, cells=tuple(refined_cells), geometry=tuple(rows))


def _conflict(fit: FitData) -> Notice:
    """Compare the prediction with the estimates as the data alone gave them."""
    comparisons = []
    for name in INERTIA_NAMES:
        comparisons.append(f"{name} is {fit.values[fit.names.index(name)]:.3g} against {fit.predicted[name]:.3g}")
    return Notice(
        "body_mismatch",
        f"The data contradict what body size predicts: {listing(comparisons)}. The estimates were drawn toward that "
        "prediction, so their intervals may miss. Check [arm] and [sensor] handle_mass. With a splint, a sling or a heavy "
        "handle, remove [model] prior.",
    )

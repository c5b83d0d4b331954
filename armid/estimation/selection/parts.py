"""Effects that differ between the parts of an experiment: between its conditions, or between the axes of a limb."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.candidates import Candidate, columns_of, effects_of
from armid.estimation.selection.coefficients import Part, RigCoefficient, index_of_size, split
from armid.estimation.selection.columns import OperatingPoint
from armid.estimation.selection.descent import Scope, SearchResult, descend
from armid.estimation.selection.linearisation import Linearisation, linearise
from armid.estimation.selection.regression import Posterior
from armid.estimation.selection.stepwise import StepwiseSelector
from armid.estimation.selection.thresholds import EFFECT_LEVEL, EFFECT_MATTERS
from armid.rig.effect import Effect


def _conditions(problem: Problem) -> list[Part]:
    members: dict[str, list[int]] = {}
    for index, trial_set in enumerate(problem.trial_sets):
        members.setdefault(trial_set.condition, []).append(index)
    return [Part(name, trial_sets=tuple(indices)) for name, indices in members.items()]


def _axes(problem: Problem) -> list[Part]:
    return [Part(name, axis=axis) for axis, name in enumerate(problem.model.limb.axes)]


def _shared_effects(coefficients: Sequence[RigCoefficient]) -> list[Effect]:
    """Return the effects that have one set of values for the whole experiment."""
    return list(dict.fromkeys(coefficient.effect for coefficient in coefficients if coefficient.part == Part()))


def split_at_the_start(problem: Problem, coefficients: Sequence[RigCoefficient], scope: Scope) -> list[RigCoefficient]:
    """Give each effect that often differs its own coefficients in each condition or, if there is only one, on each axis."""
    conditions = _conditions(problem)
    result = list(coefficients)
    for effect in _shared_effects(coefficients):
        if effect not in scope.allowed or effect.differs_between_conditions != "often":
            continue
        if len(conditions) > 1:
            result = split(result, effect, conditions)
        elif effect.differs_between_axes and problem.model.limb.has_vertical_axis:
            result = split(result, effect, _axes(problem))
    return result


def pooled_unless_they_differ(linearisation: Linearisation, shared: Sequence[RigCoefficient]) -> OperatingPoint:
    """Return the point of a linearisation, with one set of values again for each split effect whose parts do not differ.

    `shared` are the coefficients as they were before any was split.
    """
    parts_by_effect: dict[Effect, dict[Part, None]] = {}
    for coefficient in linearisation.rig_coefficients:
        if coefficient.part != Part() and not coefficient.parameter.is_per_cell:
            parts_by_effect.setdefault(coefficient.effect, {})[coefficient.part] = None
    alike = [
        effect for effect in parts_by_effect if not parts_differ(linearisation, effect, linearisation.effect_candidates)
    ]
    if not alike:
        return linearisation.point
    problem = linearisation.problem
    coefficients = list(shared)
    for effect, parts in parts_by_effect.items():
        if effect in alike:
            problem = _with_mean_values(problem, effect)
        else:
            coefficients = split(coefficients, effect, list(parts))
    return OperatingPoint(problem, linearisation.point.values, coefficients)


def _with_mean_values(problem: Problem, effect: Effect) -> Problem:
    """Give an effect its mean values over the trial sets and axes. The mean of a shape is weighted by the size."""
    axes = len(problem.model.limb.axes)
    values = {}
    for parameter in effect.parameters:
        values[parameter.name] = np.array([np.broadcast_to(rig.value(parameter), axes) for rig in problem.rigs])
    means = {}
    for parameter in effect.parameters:
        weights = values[parameter.acts_through] + 1e-30 if parameter.acts_through else None
        means[parameter.name] = float(np.average(values[parameter.name], weights=weights))
    return problem.with_rigs([rig.with_values(means) for rig in problem.rigs])


def try_each_axis(result: SearchResult, effect: Effect, scope: Scope) -> SearchResult:
    """Return the result with a value of this fitted effect on each axis if those differ, and otherwise as it is."""
    point = result.linearisation.point
    if not effect.differs_between_axes or effect not in _shared_effects(point.rig_coefficients):
        return result
    point = OperatingPoint(point.problem, point.values, split(point.rig_coefficients, effect, _axes(point.problem)))
    if not parts_differ(linearise(point, is_final=False), effect, result.selected):
        return result
    by_axis = descend(point, scope.forcing([effect]))
    return result if by_axis.failed else by_axis


def try_each_condition(result: SearchResult, scope: Scope) -> SearchResult | None:
    """Return a result with values for each condition, if an effect that rarely differs between conditions does so here."""
    linearisation = result.linearisation
    conditions = _conditions(linearisation.problem)
    suspects = [
        effect
        for effect in _shared_effects(linearisation.rig_coefficients)
        if effect in scope.allowed and effect.differs_between_conditions == "rarely"
    ]
    if len(conditions) < 2 or not suspects:
        return None

    def split_coefficients(effects: Sequence[Effect]) -> Sequence[RigCoefficient]:
        coefficients = linearisation.rig_coefficients
        for effect in effects:
            coefficients = split(coefficients, effect, conditions)
        return coefficients

    all_split = linearisation.split_by_trial_sets(split_coefficients(suspects))
    beside = [
        candidate
        for candidate in all_split.effect_candidates
        if candidate.effect and (candidate.effect in suspects or candidate.effect.is_auxiliary)
    ]
    differing = [effect for effect in suspects if parts_differ(all_split, effect, beside)]
    if not differing:
        return None
    with contextlib.suppress(ArmidError, np.linalg.LinAlgError):  # A step may go where no limb is.
        point = replace(linearisation.point, rig_coefficients=split_coefficients(differing))
        apart = descend(point, scope.forcing(differing))
        if not apart.failed and all(parts_differ(apart.linearisation, effect, apart.selected) for effect in differing):
            return apart
    return None


def parts_differ(linearisation: Linearisation, effect: Effect, beside: Sequence[Candidate]) -> bool:
    """Whether the parts of a split effect differ significantly, and by enough to matter, with the effects `beside` it fitted.

    With C the contrasts between the parts and V the covariance of β, this is Wald's F test of C β = 0. Making the parts equal
    would change β by V Cᵀ (C V Cᵀ)⁻¹ C β, and the difference matters if that moves the limb's parameters.
    """
    from scipy.special import fdtrc

    held_effects = {effect, *effects_of(beside)}
    held = [candidate for candidate in linearisation.effect_candidates if candidate.effect in held_effects]
    selected = [*held, *StepwiseSelector(linearisation).select(held)]
    posterior = linearisation.regression.solve(columns_of(selected))

    columns = [
        index for index, coefficient in enumerate(linearisation.rig_coefficients) if coefficient.effect is effect
    ]
    contrasts = _contrasts_between_parts(linearisation, columns, posterior)
    differences = contrasts @ posterior.coefficients
    weighted = np.linalg.solve(contrasts @ posterior.covariance @ contrasts.T, differences)
    p = fdtrc(len(contrasts), posterior.least_dof(columns), differences @ weighted / len(contrasts))

    change = posterior.covariance @ contrasts.T @ weighted
    shifts = linearisation.jacobian[:, posterior.columns] @ change * linearisation.per_scale
    return bool(p < EFFECT_LEVEL and np.abs(shifts).max() > EFFECT_MATTERS)


def _contrasts_between_parts(linearisation: Linearisation, columns: Sequence[int], posterior: Posterior) -> Array:
    """Return C, (contrasts, the posterior's coefficients): each parameter in each part, less that in the part before.

    `columns` are those of one effect, which come part by part.
    """
    coefficients = linearisation.rig_coefficients
    whole_values = np.zeros((len(columns), linearisation.regression.count))
    for row, index in enumerate(columns):
        coefficient = coefficients[index]
        whole_values[row, index] = 1
        if coefficient.is_shape:  # Its coefficient is only a step in size × shape. This makes it the whole product.
            present_shape = coefficient.value(linearisation.problem.rigs) / coefficient.search_sd
            whole_values[row, index_of_size(coefficient, coefficients)] = present_shape
    parts = {coefficients[index].part for index in columns}
    per_part = len(columns) // len(parts)
    return (whole_values[per_part:] - whole_values[:-per_part])[:, posterior.columns]

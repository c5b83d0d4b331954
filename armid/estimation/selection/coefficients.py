"""The rig's coefficients in the regression, and their columns.

A coefficient is a nuisance parameter divided by its prior standard deviation, so that all have a prior of 1.

Some effects have a *size* and a *shape*. A grip moves the limb by c g(T), where the compliance c is its size and the relaxation
time T its shape. Near the present T₀,

    c g(T) ≈ c g(T₀) + c ΔT g′(T₀),

so the two coefficients are c and the product c ΔT, and their columns are g and g′.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.rig.effect import Effect, NuisanceParameter, Prior, PriorKnowledge
from armid.rig.registry import EFFECTS, Rig, Uncertainty
from armid.setup import FitOptions

# The finite-difference steps, in prior standard deviations. A shape's is longer, since its column is a second difference.
STEP = 1e-3
_SHAPE_STEP = 1e-2


@dataclass(frozen=True)
class Part:
    """The part of an experiment that a coefficient holds for: some trial sets, one axis, or by default everything."""

    name: str = ""
    trial_sets: tuple[int, ...] | None = None
    axis: int | None = None


@dataclass(frozen=True)
class RigCoefficient:
    """One parameter of an effect, for one part of the experiment."""

    effect: Effect
    parameter: NuisanceParameter
    prior: Prior
    part: Part = Part()

    @property
    def search_sd(self) -> float:
        """The parameter's value where the coefficient is 1."""
        return self.prior.search_sd

    @property
    def is_shape(self) -> bool:
        """Whether it only shapes its effect, like a time constant, and another coefficient gives the effect's size."""
        return bool(self.parameter.acts_through)

    def applies_to(self, trial_set_index: int) -> bool:
        return self.part.trial_sets is None or trial_set_index in self.part.trial_sets

    def value(self, rigs: Sequence[Rig]) -> float:
        """Return the parameter's value in its own unit, given the rig of each trial set."""
        rig = rigs[self.part.trial_sets[0] if self.part.trial_sets else 0]
        value = rig.value(self.parameter)
        return float(value[self.part.axis or 0] if np.ndim(value) else value)

    def shifted(self, rig: Rig, step: float, axes: int) -> Rig:
        """Return one rig with the parameter changed by `step`, in its own unit, on a limb of so many axes."""
        if self.part.axis is None:
            return rig.shifted(self.parameter, step)
        return rig.shifted(self.parameter, step * np.eye(axes)[self.part.axis])


def rig_coefficients(problem: Problem, uncertainty: Uncertainty, values: Array) -> list[RigCoefficient]:
    """Return a coefficient for each parameter of each effect that this limb's sensors can have.

    Args:
        problem: The experiment.
        uncertainty: The setup's [uncertainty].
        values: The limb's parameters from a first fit.
    """
    if any(trial_set.equations.swings_freely for trial_set in problem.trial_sets):
        return []
    postures = np.concatenate([_postures(trial_set) for trial_set in problem.trial_sets])
    knowledge = PriorKnowledge(
        stated_sd=vars(uncertainty),
        posture_range_deg=problem.model.limb.degrees(np.ptp(postures, axis=0)).max(),
        limb_impedance=_limb_impedance(problem, values),
        axes=len(problem.model.limb.axes),
        cells=len(problem.layout.columns),
    )
    all_sensors = {trial_set.equations.corrector.readings.sensors for trial_set in problem.trial_sets}
    coefficients = []
    for effect in EFFECTS:
        if effect.is_part_of_limb and effect not in problem.rigs[0].effects:
            continue
        for parameter in effect.parameters:
            applies = all(parameter in effect.parameters_for(sensors) for sensors in all_sensors)
            prior = effect.prior(parameter, knowledge) if applies else None
            if prior and not prior.search_sd > 0:
                raise ValueError(f"{effect} gives {parameter.name} no prior. Give its ErrorSource a usual_sd above 0.")
            if prior:
                parts = _cells(problem) if parameter.is_per_cell else [Part()]
                coefficients += [RigCoefficient(effect, parameter, prior, part) for part in parts]
    return coefficients


def _postures(trial_set: TrialSet) -> Array:
    """Return where the limb was when it was perturbed, (postures, axes): in one place, or all along a movement."""
    equations = trial_set.equations
    if not equations.mean_subtracted:
        return np.array([equations.posture])
    mean_trial = equations.position - equations.segments.less_mean_trial(equations.position, 1)
    return mean_trial.T


def _cells(problem: Problem) -> list[Part]:
    members: dict[str, list[int]] = {}
    for index, trial_set in enumerate(problem.trial_sets):
        members.setdefault(trial_set.cell, []).append(index)
    return [Part(name, trial_sets=tuple(indices)) for name, indices in members.items()]


def always_fitted(coefficients: Sequence[RigCoefficient]) -> tuple[int, ...]:
    """Return the indices of the coefficients that are part of the limb's model, and so are in every regression."""
    return tuple(index for index, coefficient in enumerate(coefficients) if coefficient.effect.is_part_of_limb)


def _limb_impedance(problem: Problem, values: Array) -> float:
    """Return |K| + |B| ω + |M| ω² where the load is measured, as a mean over the axes.

    ω is 2π times the default cutoff, or a higher one. It does not follow a lower cutoff, which makes no grip softer.
    """
    trial_set = problem.trial_sets[0]
    frequency = 2 * np.pi * max(problem.options.cutoff, FitOptions.cutoff)
    inverse_jacobian = np.linalg.pinv(problem.jacobian(trial_set))
    impedance = 0.0
    for name, matrix in problem.matrices(trial_set, values).items():
        at_sensor = inverse_jacobian.T @ matrix @ inverse_jacobian
        impedance += np.abs(np.diag(at_sensor)).mean() * frequency ** (problem.model.terms[name].order or 0)
    return float(impedance)


def split(coefficients: Sequence[RigCoefficient], effect: Effect, parts: Sequence[Part]) -> list[RigCoefficient]:
    """Return the coefficients with those of one effect once for each of `parts`, after all the others."""
    shared = [coefficient for coefficient in coefficients if coefficient.effect is effect]
    result = [coefficient for coefficient in coefficients if coefficient.effect is not effect]
    for part in parts:
        result += [replace(coefficient, part=part) for coefficient in shared]
    return result


def index_of_size(coefficient: RigCoefficient, coefficients: Sequence[RigCoefficient]) -> int:
    """Return the index of the coefficient that a shape acts through. For any other coefficient it is its own."""
    wanted = (coefficient.parameter.acts_through or coefficient.parameter.name, coefficient.part)
    return [(other.parameter.name, other.part) for other in coefficients].index(wanted)


def present_values(coefficients: Sequence[RigCoefficient], rigs: Sequence[Rig]) -> Array:
    """Return the coefficients' values on these rigs. A shape's coefficient is a step from its present value, and so is 0."""
    values = np.zeros(len(coefficients))
    for index, coefficient in enumerate(coefficients):
        if not coefficient.is_shape:
            values[index] = coefficient.value(rigs) / coefficient.search_sd
    return values


def rig_columns(
    problem: Problem,
    trial_set: TrialSet,
    coefficients: Sequence[RigCoefficient],
    values: Array,
    *,
    only_identifiable: bool = False,
) -> Array:
    """Return the column −∂e/∂β of each coefficient β, (coefficients, axes, rows), by finite differences.

    The residual e is the corrected load less the model's, at the limb's parameters `values`.

    A shape does nothing where its effect's size is 0, so a column for it alone would be 0 just where the search begins. Its
    coefficient is therefore its step times that size, and its column is the derivative of the size's column by the shape.

    With `only_identifiable`, the other coefficients get a column of 0.
    """
    equations = trial_set.equations
    axes = len(equations.load)
    cell_values = problem.in_cell_of(trial_set, values)
    present_model_load = problem.model.load(equations.decimated.motion, cell_values)

    def residual(rig: Rig, effect: Effect) -> Array:
        corrected = equations.corrected_for(rig)
        if corrected.position is equations.decimated.position and not effect.is_part_of_limb:
            return corrected.inner_load - present_model_load
        return corrected.inner_load - problem.model.load(corrected.motion, cell_values)

    def column(coefficient: RigCoefficient, rig: Rig, residual_at_rig: Array) -> Array:
        stepped = coefficient.shifted(rig, STEP * coefficient.search_sd, axes)
        return (residual_at_rig - residual(stepped, coefficient.effect)) / STEP

    present_residual = equations.decimated.inner_load - present_model_load
    columns = np.zeros((len(coefficients), *present_residual.shape))
    for index, coefficient in enumerate(coefficients):
        if not coefficient.is_shape and (coefficient.prior.is_identifiable or not only_identifiable):
            columns[index] = column(coefficient, equations.rig, present_residual)
    for index, coefficient in enumerate(coefficients):
        if coefficient.is_shape:
            size = index_of_size(coefficient, coefficients)
            reshaped = coefficient.shifted(equations.rig, _SHAPE_STEP * coefficient.search_sd, axes)
            is_present = coefficient.effect in reshaped.effects
            reshaped_residual = residual(reshaped, coefficient.effect) if is_present else present_residual
            columns[index] = (column(coefficients[size], reshaped, reshaped_residual) - columns[size]) / _SHAPE_STEP
    return equations.smoother.smoothed(columns) if coefficients else np.empty((0, *equations.load.shape))

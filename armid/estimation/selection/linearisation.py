"""The regression of all trial sets at one operating point, with a column for every effect and alternative term."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import has_instrument
from armid.estimation.preparation.problem import Problem
from armid.estimation.selection.alternatives import Alternative, ColumnLabel, alternatives_to
from armid.estimation.selection.candidates import Candidate, Explanation, effect_candidates
from armid.estimation.selection.coefficients import RigCoefficient, always_fitted, present_values
from armid.estimation.selection.columns import OperatingPoint, TrialSetColumns, trial_set_columns
from armid.estimation.selection.cross_products import CrossProducts, white_variances
from armid.estimation.selection.regression import AugmentedRegression
from armid.estimation.selection.thresholds import FAIR_SHARE
from armid.model.parameters import scales

_NO_WHITENING = 1e3  # With a floor so high, the whitening filter weights all frequencies alike.


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The regression at an operating point. Its coefficients β are the rig's, and then the alternative terms'.

    It takes most of a fit's memory, so a search lets go of each before it makes the next.

    Attributes:
        point: Where it was taken.
        by_trial_set: The columns of each trial set.
        present: (coefficients,). The values of β that the signals have been corrected for. Alternative terms have 0.
        regression: Solves for any subset of β.
        regression_by_load: Where there is no true instrument, the same with the load as one.
        jacobian: ∂θ/∂β, (parameters, coefficients), of the estimates θ that will be reported.
    """

    point: OperatingPoint
    by_trial_set: Sequence[TrialSetColumns]
    present: Array
    regression: AugmentedRegression
    regression_by_load: AugmentedRegression | None
    jacobian: Array

    @property
    def problem(self) -> Problem:
        return self.point.problem

    @property
    def rig_coefficients(self) -> Sequence[RigCoefficient]:
        return self.point.rig_coefficients

    @property
    def sums(self) -> list[CrossProducts]:
        return [columns.sums for columns in self.by_trial_set]

    @functools.cached_property
    def labels(self) -> dict[int, ColumnLabel]:
        """What each of the alternative terms' columns stands for, by its index in β."""
        return dict(enumerate(self.by_trial_set[0].labels, len(self.rig_coefficients)))

    def labels_of(self, alternative: Alternative) -> dict[int, ColumnLabel]:
        return {index: label for index, label in self.labels.items() if label.alternative == alternative}

    @functools.cached_property
    def effect_candidates(self) -> list[Candidate]:
        return effect_candidates(self.rig_coefficients)

    @functools.cached_property
    def candidates(self) -> dict[Explanation, list[Candidate]]:
        """The forms of every explanation that has any: the effects of the rig, and then the alternative terms."""
        candidates = {candidate.explanation: [candidate] for candidate in self.effect_candidates}
        for alternative in alternatives_to(self.problem.model):
            forms = alternative.candidates(self.labels_of(alternative))
            if forms:
                candidates[alternative] = forms
        return candidates

    @functools.cached_property
    def per_scale(self) -> Array:
        """Factors that make a change of each parameter a share of its scale. Only inertia, K and B count, if there are any."""
        problem = self.problem
        counts = np.array(
            [problem.model.terms[parameter.term].order is not None for parameter in problem.layout.parameters]
        )
        return (counts if counts.any() else 1) / scales(problem.layout.parameters, self.point.values)

    @property
    def load_energy(self) -> float:
        """The sum of squares of the whitened load."""
        return sum(columns.load_energy for columns in self.by_trial_set)

    @property
    def log_variance(self) -> float:
        """The log of the variance of the residual's innovations, which a good step lowers."""
        return float(np.mean([columns.log_variance for columns in self.by_trial_set]))

    @functools.cached_property
    def white_variances(self) -> Array:
        """The variance of each of the model's parameters, if the residuals were white."""
        return white_variances(self.problem, self.sums)

    def values_at(self, coefficients: Array) -> Array:
        """Return the model's parameters θ that go with these values of all coefficients β."""
        return self.point.values + self.regression.step_at_zero + self.regression.jacobian @ coefficients

    def without_extra_columns(self) -> "Linearisation":
        """Let go of the memory that only the checks of the model need."""
        by_trial_set = []
        for columns in self.by_trial_set:
            by_trial_set.append(replace(columns, sums=columns.sums.without_extra_columns(), sums_by_load=None))
        return replace(self, by_trial_set=by_trial_set)

    def of_cell(self, cell: str) -> "Linearisation":
        """Return the regression of one cell's trials alone.

        A shared parameter that these trials hardly determine, such as a3 at a right angle, keeps the value that all give.
        """
        problem = self.problem
        members = [index for index, trial_set in enumerate(problem.trial_sets) if trial_set.cell == cell]
        by_trial_set = [self.by_trial_set[index] for index in members]
        parameter_indices = problem.layout.columns[cell]
        values = self.point.values[parameter_indices]
        alone = replace(
            problem,
            trial_sets=tuple(problem.trial_sets[index] for index in members),
            layout=problem.layout.of_cell(cell),
            values=None if problem.values is None else problem.values[parameter_indices],
        )

        is_shared = np.array([not parameter.cell for parameter in alone.layout.parameters])
        variance_in_mean_cell = len(problem.layout.columns) * self.white_variances[parameter_indices]
        while alone.layout.expand.shape[1] > 1:
            variance = white_variances(alone, [columns.sums for columns in by_trial_set])
            excess = is_shared * variance / (FAIR_SHARE * variance_in_mean_cell + 1e-300)
            if excess.max() <= 1:
                break
            worst_and_its_ties = alone.layout.expand @ alone.layout.expand[excess.argmax()] > 0
            alone = replace(alone, layout=alone.layout.holding(worst_and_its_ties, values))
        return _assemble(OperatingPoint(alone, values, self.rig_coefficients), by_trial_set, self.present)

    def split_by_trial_sets(self, coefficients: Sequence[RigCoefficient]) -> "Linearisation":
        """Return the regression with other `coefficients`, each of which is a present one for only some trial sets.

        No column changes, so nothing is whitened again. Each trial set only gives its columns to other coefficients.
        """
        alternative_indices = len(coefficients) + np.arange(len(self.labels))
        by_trial_set = []
        for set_index, columns in enumerate(self.by_trial_set):
            new_index = {}
            for index, coefficient in enumerate(coefficients):
                if coefficient.applies_to(set_index):
                    new_index[coefficient.parameter, coefficient.part.axis] = index
            acting = [coefficient for coefficient in self.rig_coefficients if coefficient.applies_to(set_index)]
            rig_indices = [new_index[coefficient.parameter, coefficient.part.axis] for coefficient in acting]
            indices = np.append(rig_indices, alternative_indices).astype(int)
            sums_by_load = columns.sums_by_load and replace(columns.sums_by_load, coefficients=indices)
            by_trial_set.append(
                replace(columns, sums=replace(columns.sums, coefficients=indices), sums_by_load=sums_by_load)
            )
        point = replace(self.point, rig_coefficients=coefficients)
        return _assemble(point, by_trial_set, _present(point, len(self.labels)))


def linearise(point: OperatingPoint, floor: float | None = None, *, is_final: bool = True) -> Linearisation:
    """Build the regression at this point. `floor` replaces the usual one of the whitening filter.

    One that is only a step on the way, and so not `is_final`, goes without what only the total interval needs.
    """
    floor = floor or point.whitening_floor
    by_trial_set = [
        trial_set_columns(point, index, floor, is_final=is_final) for index in range(len(point.problem.trial_sets))
    ]
    return _assemble(point, by_trial_set, _present(point, len(by_trial_set[0].labels)))


def _present(point: OperatingPoint, alternative_columns: int) -> Array:
    return np.append(present_values(point.rig_coefficients, point.problem.rigs), np.zeros(alternative_columns))


def _assemble(point: OperatingPoint, by_trial_set: Sequence[TrialSetColumns], present: Array) -> Linearisation:
    always = always_fitted(point.rig_coefficients)
    regression = AugmentedRegression(point.problem, [columns.sums for columns in by_trial_set], len(present), always)
    sums_by_load = [columns.sums_by_load for columns in by_trial_set if columns.sums_by_load]
    regression_by_load = None
    if len(sums_by_load) == len(by_trial_set):
        regression_by_load = AugmentedRegression(point.problem, sums_by_load, len(present), always)
    return Linearisation(point, by_trial_set, present, regression, regression_by_load, regression.jacobian)


def with_reported_jacobian(linearisation: Linearisation) -> Linearisation:
    """Without a true instrument, a fit reports least squares' estimates. Those are not whitened, so their Jacobian differs."""
    if has_instrument(linearisation.problem):
        return linearisation
    point = OperatingPoint(linearisation.problem, linearisation.point.values, linearisation.rig_coefficients)
    return replace(linearisation, jacobian=linearise(point, _NO_WHITENING).jacobian)

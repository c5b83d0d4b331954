"""One trial set's columns for model selection: the model's, the rig's and the alternative terms', whitened and instrumented.

Once they are whitened, columns are matrices (observations, columns), where an observation is one axis at one row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.methods.linear import has_instrument
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.selection.alternatives import ColumnLabel, FittedLimb, alternatives_to
from armid.estimation.selection.coefficients import RigCoefficient, present_values, rig_columns
from armid.estimation.selection.cross_products import CrossProducts, ExtraCoefficients, sum_cross_products
from armid.estimation.solving.instruments import first_stage_fitted, plain_instrument
from armid.estimation.solving.whitened import whiten_equations
from armid.signals.whitening import FLOOR, FLOOR_WITHOUT_INSTRUMENT, innovation_filter, whiten

_USUAL_DAMPING_TIME = 0.1  # s. A model without damping is given B = K times this, to scale the columns by.


@dataclass(frozen=True, eq=False)
class OperatingPoint:
    """Where the regression is linearised.

    Attributes:
        problem: The equations, corrected for the rigs that have been found so far.
        values: The limb's parameters θ.
        rig_coefficients: The rig's coefficients, which come first in β. Their values are in the problem's rigs.
        alternative_values: The fitted coefficients of any alternative terms. They are taken off the residual before the
            whitening filter is fitted to it, since that filter should describe noise alone.
        effective_values: θ as it would be without those terms. Their coefficients are shares of this K and B, which stay
            put while they are fitted. By default it is `values`.
    """

    problem: Problem
    values: Array
    rig_coefficients: Sequence[RigCoefficient]
    alternative_values: Mapping[ColumnLabel, float] = field(default_factory=dict)
    effective_values: Array | None = None

    @property
    def whitening_floor(self) -> float:
        return FLOOR if has_instrument(self.problem) else FLOOR_WITHOUT_INSTRUMENT

    def fitted_limb(self, trial_set: TrialSet) -> FittedLimb:
        """Return what the alternative terms build their columns from. The model must have a stiffness."""
        values = self.values if self.effective_values is None else self.effective_values
        matrices = self.problem.matrices(trial_set, values)
        damping = matrices.get("damping", _USUAL_DAMPING_TIME * matrices["stiffness"])
        return FittedLimb(self.problem.model, trial_set, matrices["stiffness"], damping)


@dataclass(frozen=True, eq=False)
class TrialSetColumns:
    """What one trial set gives to the regression.

    Attributes:
        sums: The sums of products of its columns and their instruments.
        sums_by_load: Where there is no true instrument, the same with the load's prediction of the columns as one.
        labels: What each of the alternative terms' columns stands for.
        stiffness_column: The whitened load of K, (observations,), if the model has one.
        stiffness_instrument: Its instrument.
        load_energy: The sum of squares of the whitened load.
        log_variance: The log of the variance of the residual's innovations, which a good step lowers.
    """

    sums: CrossProducts
    sums_by_load: CrossProducts | None
    labels: list[ColumnLabel]
    stiffness_column: Array | None
    stiffness_instrument: Array | None
    load_energy: float
    log_variance: float


@dataclass(frozen=True, eq=False)
class _AlternativeColumns:
    """The alternative terms' columns (axes, rows) and factors on K (rows,), and K's own column, before whitening."""

    linear: dict[ColumnLabel, Array] = field(default_factory=dict)
    nonlinear: dict[ColumnLabel, Array] = field(default_factory=dict)
    nonlinear_instruments: dict[ColumnLabel, Array] = field(default_factory=dict)
    stiffness_factors: dict[ColumnLabel, Array] = field(default_factory=dict)
    stiffness: Array | None = None


def trial_set_columns(point: OperatingPoint, index: int, floor: float, *, is_final: bool = True) -> TrialSetColumns:
    """Build the columns of the trial set of this index, whiten them with this `floor`, and sum their products.

    Their order is the model's, the rig's, the linear alternatives', the nonlinear ones', and the factors on K. The
    columns that only the total interval needs are left at 0 unless the point `is_final`.
    """
    problem = point.problem
    trial_set = problem.trial_sets[index]
    equations = trial_set.equations
    rig_indices = [place for place, coefficient in enumerate(point.rig_coefficients) if coefficient.applies_to(index)]
    coefficients = [point.rig_coefficients[place] for place in rig_indices]
    alternatives = _alternative_columns(point, trial_set)

    noise = _noise(point, trial_set, alternatives)
    model = whiten_equations(trial_set, noise, floor, instrumented=has_instrument(problem))

    # K's own column comes last among the linear ones, until its products with the factors take its place.
    stiffness = [] if alternatives.stiffness is None else [alternatives.stiffness]
    of_rig = rig_columns(problem, trial_set, coefficients, point.values, only_identifiable=not is_final)
    linear, nonlinear, nonlinear_instruments = _whiten_blocks(
        equations,
        model.innovation,
        [*of_rig, *alternatives.linear.values(), *stiffness],
        list(alternatives.nonlinear.values()),
        list(alternatives.nonlinear_instruments.values()),
    )
    regressor = model.data[..., :-1]
    factors = list(alternatives.stiffness_factors.values())
    columns = _side_by_side(regressor, linear, nonlinear, factors)

    by_load = None
    if model.instrument:
        linear_instruments = first_stage_fitted(model.instrument, trial_set, linear)
        instruments = _side_by_side(
            model.instrument.predicted[..., :-1], linear_instruments, nonlinear_instruments, factors
        )
    else:
        linear_instruments = linear
        instruments = columns
        if not equations.swings_freely:
            load_filter = trial_set.command_filter.of_signal(equations.load)
            by_load = _side_by_side(load_filter.predict(regressor), load_filter.predict(linear), nonlinear, factors)

    labels = [*alternatives.linear, *alternatives.nonlinear, *alternatives.stiffness_factors]
    alternative_indices = len(point.rig_coefficients) + np.arange(len(labels))
    indices = np.append(rig_indices, alternative_indices).astype(int)
    present = np.append(present_values(coefficients, problem.rigs), np.zeros(len(labels)))
    is_solved_for = [coefficient.prior.is_identifiable for coefficient in coefficients] + [True] * len(labels)
    extra = ExtraCoefficients(indices, present, np.array(is_solved_for, dtype=bool))
    residual = _observations(model.data) @ np.append(-problem.in_cell_of(trial_set, point.values), 1.0)

    def summed(instruments: Array) -> CrossProducts:
        return sum_cross_products(columns, instruments, residual, extra, trial_set.bounds)

    return TrialSetColumns(
        sums=summed(instruments),
        sums_by_load=None if by_load is None else summed(by_load),
        labels=labels,
        stiffness_column=linear[..., -1].T.flatten() if stiffness else None,
        stiffness_instrument=linear_instruments[..., -1].T.flatten() if stiffness else None,
        load_energy=float(np.square(model.data[..., -1]).sum()),
        log_variance=log_variance_of(model.innovation),
    )


def log_variance_at(point: OperatingPoint) -> float:
    """Return the mean `log_variance` that the trial sets' columns would have at this point, at a small part of their cost."""
    log_variances = []
    for trial_set in point.problem.trial_sets:
        equations = trial_set.equations
        has_alternatives = any(point.alternative_values.values())
        alternatives = _alternative_columns(point, trial_set) if has_alternatives else _AlternativeColumns()
        noise = _noise(point, trial_set, alternatives)
        innovation = innovation_filter(noise, equations.target, equations.segments, point.whitening_floor)
        log_variances.append(log_variance_of(innovation))
    return float(np.mean(log_variances))


def log_variance_of(innovation: Array) -> float:
    """The filter's last block is the inverse Cholesky factor of the innovations' covariance. This is the mean over the axes."""
    return -2 * float(np.log(np.diag(innovation[-1, :, -1])).mean())


def _noise(point: OperatingPoint, trial_set: TrialSet, alternatives: _AlternativeColumns) -> Array:
    """Return the residual (axes, rows) without what the fitted alternative terms explain."""
    equations = trial_set.equations
    residual = equations.residual(point.problem.in_cell_of(trial_set, point.values))
    if not any(point.alternative_values.values()):
        return residual
    explained = np.zeros(residual.shape)
    for label, column in (alternatives.linear | alternatives.nonlinear).items():
        explained += point.alternative_values.get(label, 0.0) * column
    return residual - equations.smoother.columns(explained[None])[..., 0]


def _alternative_columns(point: OperatingPoint, trial_set: TrialSet) -> _AlternativeColumns:
    alternatives = alternatives_to(point.problem.model)
    if not alternatives:
        return _AlternativeColumns()
    limb = point.fitted_limb(trial_set)
    columns = _AlternativeColumns(stiffness=limb.stiffness @ trial_set.equations.position)
    predicted = _predicted_displacement(limb) if has_instrument(point.problem) else None
    for alternative in alternatives:
        columns.linear.update(alternative.linear_columns(limb))
        columns.nonlinear.update(alternative.nonlinear_columns(limb, limb.displacement))
        columns.stiffness_factors.update(alternative.stiffness_factors(trial_set))
        if predicted is not None:
            columns.nonlinear_instruments.update(alternative.nonlinear_columns(limb, predicted))
    return columns


def _predicted_displacement(limb: FittedLimb) -> Array:
    """Return the displacement (axes, rows) as the instrument predicts it, free of each trial's own noise.

    The prediction lacks each segment's mean. It is counted from the mean or from the start, whichever is nearer to the
    measured displacement.
    """
    equations = limb.equations
    position = equations.smoother.columns(equations.position[None])
    from_mean = first_stage_fitted(plain_instrument(limb.trial_set), limb.trial_set, position)[..., 0]
    from_start = equations.segments.from_start(from_mean)
    return min(from_mean, from_start, key=lambda predicted: rms(predicted - limb.displacement))


def _whiten_blocks(equations: Equations, innovation: Array, *blocks: Sequence[Array]) -> list[Array]:
    """Whiten several lists of columns (axes, rows) in one pass, and return each list as (axes, rows, columns)."""
    columns = np.array([column for block in blocks for column in block]).reshape(-1, *equations.load.shape)
    white = columns.transpose(1, 2, 0)
    if len(columns):
        white = whiten(equations.smoother.columns(columns), innovation, equations.segments)
    return np.split(white, np.cumsum([len(block) for block in blocks[:-1]]), axis=2)


def _observations(data: Array) -> Array:
    """Return (observations, columns) from (axes, rows, columns)."""
    axes, rows, count = data.shape
    return data.swapaxes(0, 1).reshape(rows * axes, count)


def _side_by_side(model: Array, linear: Array, nonlinear: Array, factors: Sequence[Array]) -> Array:
    """Join blocks (axes, rows, columns) into one matrix (observations, columns).

    If there are `factors` (rows,), the last of the `linear` columns is K's own, and its products with them replace it.
    """
    blocks = [model, linear, nonlinear]
    if factors:
        blocks = [model, linear[..., :-1], nonlinear, linear[..., -1:] * np.transpose(factors)]
    return np.hstack([_observations(block) for block in blocks])

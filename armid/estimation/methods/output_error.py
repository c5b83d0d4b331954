"""The output-error method: simulate the planar two-link arm under the measured torque, and match the measured angles.

For parameters θ, the simulated angles are q(θ), with the Jacobian J = ∂q/∂θ. Each Gauss–Newton step δθ solves

    Zᵀ (q_measured − q(θ) − J δθ) = 0,

where Z holds first-stage fitted values of J. That is a linear fit, so it goes through the same smoother, whitening,
instruments and jackknife as the linear methods. The instruments matter because a robot's force reacts to the subject's
noise.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.errors import Notice
from armid.estimation.methods.linear import best_linear, linear_remedy, uninstrumented
from armid.estimation.methods.result import MethodResult
from armid.estimation.preparation.decimation import Decimated
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.held_out import held_out_traces
from armid.estimation.solving.instruments import best_instrument
from armid.estimation.solving.moments import ParameterEstimate, cross_products, jackknife
from armid.mechanics.regressor import DEFAULT_TERMS, Column, Motion, stacked
from armid.model.model import Model
from armid.model.reflex import REFLEX_DELAY
from armid.model.two_link import TWO_LINK
from armid.signals.segments import Segments
from armid.signals.smoothing import derivatives, filter_at
from armid.signals.whitening import innovation_filter, whiten

MOST_STEPS = 40
# In standard errors. After a step as small as the first, the whitening and the instruments stay as they are. After one as
# small as the second, the fit has converged.
_SETTLED_STEP = 0.5
_CONVERGED_STEP = 0.02
# As a share of a parameter's scale. This stands in for the standard error of noise-free data.
_LEAST_ERROR = 5e-5
# As a share of a parameter's scale. A longer step is shortened to this.
_LONGEST_STEP = 0.25

# The whitening's floor, as a share of the residual's variance. Motor noise leaves angles far smoother than torques, so
# their whitening needs more range. Its floor for rounding errors is lowered too, by this factor on the angles.
_WHITENING_FLOOR = 1e-6
_ROUNDING_FLOOR_FACTOR = 1e-2

# In s. A reflex's delay starts from the first value, and no step may take it out of the range.
_INITIAL_DELAY = 0.05
_SHORTEST_DELAY = 0.005
_LONGEST_DELAY = 0.2
# A reflex's gains start from zero, where its delay has no effect. So the delay is held for this many steps.
_STEPS_WITH_DELAY_HELD = 2

# In rad. A simulated arm that gets this far from its posture has run away.
_RUNAWAY_ANGLE = 10.0

_JOINTS = 2
# Each segment has these unknowns besides the parameters: the initial angles and velocities, and an offset on each torque.
_NUISANCES = 3 * _JOINTS


class _Iteration(NamedTuple):
    """Where the Gauss–Newton steps ended."""

    estimate: ParameterEstimate
    has_converged: bool


def can_simulate(model: Model) -> bool:
    """Say whether the model is the two-link arm with its default terms, and at most a reflex of matrices and a delay."""
    has_default_terms = tuple(term.name for term in model.intrinsic) == DEFAULT_TERMS
    has_other_reflex = len(model.reflex) > len(model.reflex_matrices) + 1  # the one is the delay
    return model.limb is TWO_LINK and has_default_terms and not has_other_reflex


def _why_not_simulated(model: Model) -> str:
    """Name the setting, or the kind of recording, that the simulation lacks."""
    if model.limb.holds_at_one_posture:
        return 'simulates the joints of two links, and cannot fit at the hand, as [model] space = "hand" asks'
    if model.limb is not TWO_LINK:
        return "simulates two links, and this recording is of another limb"
    if model.settings.vary or model.settings.covariates:
        return "simulates a constant K and B, without [model] vary or covariates"
    return "simulates two links with inertia, stiffness and damping, a reflex's matrices, and no other terms"


def output_error(problem: Problem) -> MethodResult:
    """Fit by Gauss–Newton steps on the simulated angles, starting from a linear fit without any reflex."""
    model = problem.model
    remedy = linear_remedy(problem)
    if not can_simulate(model):
        raise problem.refusal("output-error", _why_not_simulated(model), remedy)
    if any(trial_set.equations.mean_subtracted for trial_set in problem.trial_sets):
        raise problem.refusal("output-error", "does not know the subject's plan, so it cannot fit a movement", remedy)

    linear_problem = problem.rebuilt(model=model.only(model.intrinsic)) if model.reflex else problem
    linear_fit = best_linear(linear_problem)
    start = _initial_guess(problem, linear_problem, linear_fit.estimate.values)
    simulations = [
        _Simulation(trial_set.equations, model, problem.layout.columns[trial_set.cell], start)
        for trial_set in problem.trial_sets
    ]
    try:
        estimate, has_converged = _gauss_newton(problem, simulations, start)
    except FloatingPointError:
        cause = "did not converge: the simulated arm ran away, as one with an unstable K or B does"
        raise problem.refusal("output-error", cause, remedy) from None

    notices = []
    if not has_converged:
        message = (
            f"Output error had not converged after {MOST_STEPS} steps, so these are its last values and not an estimate. "
            f"Fix what is weakly determined, such as reflex_delay, or use {remedy}."
        )
        notices.append(Notice("not_converged", message))
    regressors = [simulation.torque_regressor(estimate.values) for simulation in simulations]
    return MethodResult(
        estimate,
        # The linear fit's instruments speak for the data. Those of the Jacobian have no torque to be judged by.
        instruments=linear_fit.instruments,
        notices=tuple(notices),
        traces=held_out_traces(problem, estimate, regressors),
    )


def _initial_guess(problem: Problem, linear_problem: Problem, linear_values: Array) -> Array:
    """Return the linear fit's values, with any reflex's free gains at zero and its free delay at a typical value."""
    layout = problem.layout
    linear_value_of = dict(zip(linear_problem.layout.parameters, linear_values, strict=True))
    values = layout.fixed.copy()
    for index, parameter in enumerate(layout.parameters):
        if parameter in linear_value_of:
            values[index] = linear_value_of[parameter]
    values[layout.free_of(REFLEX_DELAY.name)] = _INITIAL_DELAY
    return values


def _gauss_newton(problem: Problem, simulations: Sequence["_Simulation"], values: Array) -> _Iteration:
    """Step from these `values` of all parameters until the steps are small beside their standard errors.

    The whitening and the instruments are estimated anew at first. Then they are frozen, so that the steps can converge.
    """
    layout = problem.layout
    is_delay = layout.free_of(REFLEX_DELAY.name)
    steps_with_delay_held = _STEPS_WITH_DELAY_HELD if is_delay.any() else 0
    scale = problem.model.step_scales(layout.parameters, values)
    no_change = np.zeros(len(values))
    step_layout = replace(layout, fixed=no_change)  # the unknowns are steps, and a fixed parameter takes none
    has_instrument = not uninstrumented(problem)
    for simulation in simulations:
        simulation.fit_nuisances(values)

    instruments: list[Array] = []
    is_reweighting = True
    has_converged = False
    for step_number in range(MOST_STEPS):
        data = [simulation.linearise(values, reweight=is_reweighting) for simulation in simulations]
        if not has_instrument:
            instruments = data
        elif is_reweighting:
            instruments = [
                best_instrument(trial_set, set_data[..., :-1]).predicted
                for trial_set, set_data in zip(problem.trial_sets, data, strict=True)
            ]
        unknowns = step_layout.holding(is_delay, no_change) if step_number < steps_with_delay_held else step_layout
        step = jackknife(cross_products(replace(problem, layout=unknowns), instruments, data), unknowns)

        errors = np.sqrt(np.diag(step.covariance)) + _LEAST_ERROR * scale
        step_size = (np.abs(step.values) / errors).max()
        if not is_reweighting and step_size <= _CONVERGED_STEP:
            has_converged = True
            break
        if step_number > steps_with_delay_held and not step_size > _SETTLED_STEP:
            is_reweighting = False

        change = _limit_step(step.values, values, scale, is_delay)
        for simulation in simulations:
            simulation.update_nuisances(change)
        values = values + change

    estimate = replace(step, values=values, leave_one_out=values + step.leave_one_out - step.values)
    return _Iteration(estimate, has_converged)


def _limit_step(step: Array, values: Array, scale: Array, is_delay: Array) -> Array:
    """Shorten a long step, and cancel one that would take a free delay out of its range."""
    relative_length = (np.abs(step) / scale).max()
    step = step / max(1.0, relative_length / _LONGEST_STEP)
    if is_delay.any() and not _SHORTEST_DELAY < (values + step)[is_delay].item() < _LONGEST_DELAY:
        return np.zeros(len(step))
    return step


class _Simulation:
    """Simulates the segments of one trial set, and keeps each segment's nuisance parameters from step to step.

    Each segment is simulated over the decimated samples that the smoother reaches from its rows. All take as many steps
    as the longest, and a shorter one holds its last torque. The methods take the values of all the problem's parameters.

    Attributes:
        instants: (segments, 2 steps + 1) the indices of the decimated samples, at every half step of the integrator.
        torque: (segments, 2 steps + 1, joints) the measured torque at those instants, in N m. Where the damping lags, it
            also holds what that takes off the load of an ordinary damper.
        centres: (rows,) where each row lies among the simulated steps, with the segments laid end to end.
        nuisances: (segments, 6) the initial angles in rad, the initial velocities in rad/s and the offsets in N m.
    """

    def __init__(self, equations: Equations, model: Model, cell_columns: Array, start: Array) -> None:
        from scipy.interpolate import CubicSpline

        self.equations = equations
        self.cell_columns = cell_columns
        self.reflex_terms = list(model.reflex_matrices.values())
        self.is_gain = model.slots(self.reflex_terms)
        self.is_delay = model.slots([REFLEX_DELAY])
        self.posture = equations.position.mean(axis=1)

        decimated = equations.decimated
        segments = equations.segments
        sample_of_row = decimated.inner_centres[equations.smoother.centres]
        first_sample = sample_of_row[segments.start] - len(decimated.kernel) // 2
        last_sample = sample_of_row[segments.end] + len(decimated.kernel) // 2
        step_count = int((last_sample - first_sample).max()) + 1
        self.centres = sample_of_row - first_sample[segments.segment_of] + step_count * segments.segment_of
        self.instants = np.minimum(first_sample[:, None] + np.arange(2 * step_count + 1) / 2, last_sample[:, None])

        # A reflex may look back past the window, as far as the recording is unbroken.
        recorded_segment = decimated.segments.segment_of[first_sample]
        self.earliest_sample = decimated.segments.start[recorded_segment, None]
        self.latest_sample = decimated.segments.end[recorded_segment, None]

        samples = np.arange(decimated.load.shape[1])
        load = decimated.load + _load_lost_to_lag(decimated, model, start[cell_columns])
        self.torque = CubicSpline(samples, load.T)(self.instants)
        motion = _measured_motion(decimated, self.posture, orders=(1, 2) if self.reflex_terms else (1,))
        self.motion_spline = CubicSpline(samples, motion) if self.reflex_terms else None
        initial_angles = motion[first_sample, :_JOINTS] + self.posture
        initial_velocities = motion[first_sample, _JOINTS : 2 * _JOINTS]
        self.nuisances = np.hstack([initial_angles, initial_velocities, -self.torque[:, 0]])

        # `linearise` sets these two.
        self.innovation = np.empty(0)
        self.nuisance_coefficients = np.empty(0)

    def fit_nuisances(self, values: Array) -> None:
        """Take one step in the nuisance parameters alone."""
        self.linearise(values, reweight=True, only_nuisances=True)
        self.nuisances = self.nuisances + self.nuisance_coefficients[..., -1]

    def update_nuisances(self, step: Array) -> None:
        """Move the nuisance parameters to their best values for this `step` of the parameters, as last linearised."""
        self.nuisances = self.nuisances + self.nuisance_coefficients @ np.append(-step[self.cell_columns], 1.0)

    def linearise(self, values: Array, *, reweight: bool, only_nuisances: bool = False) -> Array:
        """Return the Jacobian and last the residual, whitened, and with the nuisance parameters projected out.

        The result is (joints, rows, parameters + 1). With `reweight`, the whitening is first estimated anew.
        """
        equations = self.equations
        segments = equations.segments
        simulated = self._simulate(values[self.cell_columns], only_nuisances)
        end_to_end = simulated.reshape(len(simulated), _JOINTS, -1)
        angles, *jacobian = filter_at(end_to_end, equations.decimated.kernel, self.centres, len(segments.length))
        data = np.stack([*jacobian, equations.position - angles], axis=2)
        if reweight:
            residual = _project_out_nuisances(data, segments).remainder[..., -1]
            reference = _ROUNDING_FLOOR_FACTOR * equations.position
            self.innovation = innovation_filter(residual, reference, segments, _WHITENING_FLOOR)
        projection = _project_out_nuisances(whiten(data, self.innovation, segments, offsets=False), segments)
        self.nuisance_coefficients = projection.coefficients
        return projection.remainder

    def torque_regressor(self, values: Array) -> Array:
        """Return the regressor (joints, rows, parameters) of the torque, with any reflex's columns at the fitted delay."""
        equations = self.equations
        if not self.reflex_terms:
            return equations.regressor
        at_whole_steps = self._reflex_columns(values[self.cell_columns])[..., :-1:2]
        at_whole_steps[-1] = 0  # the delay's column is a derivative, and no part of the torque
        end_to_end = at_whole_steps.reshape(len(at_whole_steps), _JOINTS, -1)
        smooth = filter_at(end_to_end, equations.decimated.kernel, self.centres)
        reflex_columns = equations.segments.centred(smooth, 2).transpose(1, 2, 0)
        return np.concatenate([equations.regressor[..., : -len(smooth)], reflex_columns], axis=2)

    def _simulate(self, cell_values: Array, only_nuisances: bool) -> Array:
        """Return the angles in rad, then their derivatives by the nuisances and by the parameters.

        The result is (1 + unknowns, joints, segments, steps).

        Raises:
            FloatingPointError: If the arm runs away.
        """
        from armid.simulation.sensitivities import PARAMETERS, motion_and_derivatives  # this loads numba

        reflex_columns = self._reflex_columns(cell_values)
        reflex_torque = np.tensordot(cell_values[self.is_gain], reflex_columns[:-1], 1)
        torque = self.torque - np.moveaxis(reflex_torque, 0, 2)
        columns_by_instant = np.moveaxis(reflex_columns.reshape(-1, *self.instants.shape), 0, 2)
        inputs = np.concatenate([torque, columns_by_instant], axis=2)
        step = self.equations.decimated.step
        simulated = motion_and_derivatives(
            cell_values[:PARAMETERS], self.nuisances, self.posture, inputs, step, only_nuisances
        )
        if not np.abs(simulated[0] - self.posture[:, None, None]).max() < _RUNAWAY_ANGLE:  # NaN fails this too
            raise FloatingPointError("the simulated arm ran away")
        return simulated

    def _reflex_columns(self, cell_values: Array) -> Array:
        """Return the reflex torque's derivatives by its gains and last by its delay: (columns, joints, segments, instants).

        The reflex acts on the measured motion, one delay d ago. Its torque is K_r Δq(t − d) + B_r q̇(t − d), and the
        derivative of that by d is −K_r q̇(t − d) − B_r q̈(t − d).
        """
        if self.motion_spline is None:
            return np.empty((0, _JOINTS, *self.instants.shape))
        delay_in_samples = cell_values[self.is_delay] / self.equations.decimated.step
        delayed_instants = np.clip(self.instants - delay_in_samples, self.earliest_sample, self.latest_sample)
        angle, velocity, acceleration = np.split(np.moveaxis(self.motion_spline(delayed_instants), 2, 0), 3)
        by_gains = self._gain_columns(Motion(angle, velocity, acceleration))
        their_rates = self._gain_columns(Motion(velocity, acceleration, acceleration))  # the third is not used
        by_delay = -np.tensordot(cell_values[self.is_gain], their_rates, 1)
        return np.concatenate([by_gains, [by_delay]])

    def _gain_columns(self, motion: Motion) -> Array:
        columns: list[Column] = []
        for term in self.reflex_terms:
            columns += term.columns(motion)
        return stacked(columns, motion)


def _load_lost_to_lag(decimated: Decimated, model: Model, cell_values: Array) -> Array:
    """Return B (q̇ − q̇_lagged) for the measured motion, (joints, samples), which is 0 if the damping does not lag.

    With that added to the torque, an arm with ordinary dampers moves as the real one did. It is small, so the B of the first,
    linear fit serves throughout. The few samples at each end, which have no velocity, are given none.
    """
    lost = np.zeros(decimated.load.shape)
    motion = decimated.motion
    if motion.lagged_velocity is not None:
        linear_model = model.only(model.intrinsic)
        linear_values = cell_values[model.slots(model.intrinsic)]
        without_lag = linear_model.load(replace(motion, lagged_velocity=None), linear_values)
        lost[:, decimated.inner_centres] = without_lag - linear_model.load(motion, linear_values)
    return lost


def _measured_motion(decimated: Decimated, posture: Array, orders: tuple[int, ...]) -> Array:
    """Return the angles from the `posture`, and then their derivatives of these `orders`: (samples, joints × signals)."""
    by_segment = [angles for angles in decimated.segments.split(decimated.position.T - posture, axis=0) if len(angles)]
    parts = []
    for length, equally_long in itertools.groupby(by_segment, key=len):  # these are differentiated in one call
        angles = np.stack(list(equally_long), axis=1)  # (samples, segments, joints)
        rates = derivatives(angles.reshape(length, -1), decimated.step, orders=orders)
        motion = np.concatenate([angles, *(rate.reshape(angles.shape) for rate in rates)], axis=2)
        parts.append(motion.swapaxes(0, 1).reshape(-1, motion.shape[2]))
    return np.concatenate(parts)


class _Projection(NamedTuple):
    """The `remainder` (joints, rows, other columns) of a regression, and its `coefficients` (segments, 6, other columns)."""

    remainder: Array
    coefficients: Array


def _project_out_nuisances(data: Array, segments: Segments) -> _Projection:
    """Regress, within each segment, the other columns of `data` (joints, rows, columns) on those of the nuisances."""
    if segments.are_alike:
        return _project_all_at_once(data, len(segments.length))
    remainders = []
    coefficients = []
    for segment in segments.split(data, axis=1):
        rows = segment.reshape(-1, data.shape[2])
        nuisances = rows[:, :_NUISANCES]
        others = rows[:, _NUISANCES:]
        fitted = np.linalg.lstsq(nuisances, others, rcond=1e-10)[0]
        coefficients.append(fitted)
        remainders.append((others - nuisances @ fitted).reshape(_JOINTS, segment.shape[1], -1))
    return _Projection(np.concatenate(remainders, axis=1), np.array(coefficients))


def _project_all_at_once(data: Array, segment_count: int) -> _Projection:
    """Do the same for equally long segments by their normal equations, which NumPy can solve as one batch."""
    by_segment = data.swapaxes(0, 1).reshape(segment_count, -1, data.shape[2])
    nuisances = by_segment[..., :_NUISANCES]
    remainder = by_segment[..., _NUISANCES:]
    gram = nuisances.swapaxes(1, 2) @ nuisances
    ridge = np.eye(_NUISANCES) * (1e-13 * gram + 1e-300)
    pseudo_inverse = np.linalg.inv(gram + ridge) @ nuisances.swapaxes(1, 2)
    coefficients = np.zeros((segment_count, _NUISANCES, remainder.shape[2]))
    for _ in range(2):  # the second pass regains the digits that the normal equations lose
        correction = pseudo_inverse @ remainder
        coefficients = coefficients + correction
        remainder = remainder - nuisances @ correction
    return _Projection(remainder.reshape(data.shape[1], _JOINTS, -1).swapaxes(0, 1), coefficients)

"""Output error: simulate the arm under the measured torque, and match the measured angles.

Each Newton step is a linear fit of the angles' residual to their sensitivities, so it goes through the same
smoother, whitening, instruments and jackknife as the linear methods. The instruments matter because a robot's
force reacts to the subject's noise.
"""

import itertools
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import Notice
from armid.estimation.methods.linear import best_linear, linear_remedy, uninstrumented
from armid.estimation.methods.solution import MethodResult
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.held_out import held_out_traces
from armid.estimation.solving.instruments import Instrument, best_instrument
from armid.estimation.solving.moments import ParameterEstimate, cross_products, jackknife
from armid.mechanics.regressor import DEFAULT_TERMS, Motion, stacked
from armid.model.limb import REFLEX_DELAY
from armid.model.model import Model
from armid.model.two_link import TWO_LINK
from armid.signals.smoothing import derivatives, filter_at
from armid.signals.whitening import innovation_filter, whiten

MOST_STEPS = 40
_SETTLED = 0.5  # standard errors; after so small a step, the weights and instruments stay as they are
_CONVERGED = 0.02  # of a standard error
_FLOOR = 1e-6  # motor noise leaves angles far smoother than torques, so whitening needs more range
_LONGEST_STEP, _EXACT = 0.25, 5e-5  # of scale; the second stands in for the error of noise-free data
_FIRST_DELAY, _DELAYS = 0.05, (0.005, 0.2)  # s


class _Simulation:
    """One group's runs, each with its own initial state and torque offset."""

    def __init__(self, trial_set: TrialSet, model: Model) -> None:
        from scipy.interpolate import CubicSpline

        self.equations, self.reflex = trial_set.equations, list(model.reflex_matrices.values())
        self.gains, self.delay = model.slots(self.reflex), model.slots([REFLEX_DELAY])
        thin, segments = trial_set.equations.decimated, trial_set.equations.segments
        half, centres = len(thin.kernel) // 2, thin.inner_centres[trial_set.equations.smoother.centres]
        first, last = centres[segments.start] - half, centres[segments.start + segments.length - 1] + half
        steps, owner = int((last - first).max()) + 1, thin.segments.segment_of[first]
        self.centres = centres - first[segments.segment_of] + steps * segments.segment_of
        self.limits = thin.segments.start[owner, None], (thin.segments.start + thin.segments.length - 1)[owner, None]
        self.instants = np.minimum(first[:, None] + np.arange(2 * steps + 1) / 2, last[:, None])
        self.rest = trial_set.equations.position.mean(axis=1)
        parts = np.split(thin.position.T - self.rest, thin.segments.start[1:])
        motion = _with_derivatives([part for part in parts if len(part)], thin.step, (1, 2) if self.reflex else (1,))
        self.measured = CubicSpline(np.arange(len(motion)), motion) if self.reflex else None
        self.torque = CubicSpline(np.arange(len(motion)), thin.load.T)(self.instants)
        self.nuisances = np.hstack([motion[first, :2] + self.rest, motion[first, 2:4], -self.torque[:, 0]])
        self.filter = self.by_nuisance = np.empty(0)

    def reflex_columns(self, values: Array) -> Array:
        """(columns, 2, runs, instants): the measured motion one delay ago, and last the torque's slope by the delay."""
        if not self.measured:
            return np.empty((0, 2, *self.instants.shape))
        then = np.clip(self.instants - values[self.delay] / self.equations.decimated.step, *self.limits)
        angle, velocity, acceleration = np.split(np.moveaxis(self.measured(then), 2, 0), 3)
        gains, rates = (
            stacked([column for term in self.reflex for column in term.columns(late)], late)
            for late in (Motion(angle, velocity, acceleration), Motion(velocity, acceleration, acceleration))
        )
        return np.concatenate([gains, [-np.tensordot(values[self.gains], rates, 1)]])

    def linearised(self, values: Array, reweigh: bool, only_nuisances: bool = False) -> Array:
        """Whitened (axes, rows, parameters + 1): sensitivities and residual, with the runs' own unknowns projected out."""
        from armid.simulation.sensitivities import PARAMETERS, motion_and_derivatives

        thin, segments, extra = self.equations.decimated, self.equations.segments, self.reflex_columns(values)
        torque = self.torque - np.moveaxis(np.tensordot(values[self.gains], extra[:-1], 1), 0, 2)
        inputs = np.concatenate([torque, np.moveaxis(extra.reshape(-1, *self.instants.shape), 0, 2)], axis=2)
        simulated = motion_and_derivatives(
            values[:PARAMETERS], self.nuisances, self.rest, inputs, thin.step, only_nuisances
        )
        if not np.abs(simulated[0] - self.rest[:, None, None]).max() < 10:
            raise FloatingPointError
        angle, *columns = filter_at(
            simulated.reshape(len(simulated), 2, -1), thin.kernel, self.centres, len(segments.length)
        )
        data = np.stack([*columns, self.equations.position - angle], axis=2)
        if reweigh:
            residual = self._projected(data)[0][..., -1]
            self.filter = innovation_filter(residual, 1e-2 * self.equations.position, segments, _FLOOR)
        white, self.by_nuisance = self._projected(whiten(data, self.filter, segments, offsets=False))
        return white

    def _projected(self, data: Array) -> tuple[Array, Array]:
        """What the six leading columns leave of the others in each run, and their coefficients."""
        if (segments := self.equations.segments).are_alike:
            each = data.swapaxes(0, 1).reshape(len(segments.length), -1, data.shape[2])
            own, rest = each[..., :6], each[..., 6:]
            gram, found = own.swapaxes(1, 2) @ own, np.zeros((len(each), 6, rest.shape[2]))
            weights = np.linalg.inv(gram + np.eye(6) * (1e-13 * gram + 1e-300)) @ own.swapaxes(1, 2)
            for _ in range(2):  # the second pass regains the digits that the normal equations lose
                step = weights @ rest
                found, rest = found + step, rest - own @ step
            return rest.reshape(data.shape[1], 2, -1).swapaxes(0, 1), found
        parts, coefficients = [], []
        for run in np.split(data, self.equations.segments.start[1:], axis=1):
            flat = run.reshape(-1, run.shape[2])
            coefficients.append(np.linalg.lstsq(flat[:, :6], flat[:, 6:], rcond=1e-10)[0])
            parts.append((flat[:, 6:] - flat[:, :6] @ coefficients[-1]).reshape(2, run.shape[1], -1))
        return np.concatenate(parts, axis=1), np.array(coefficients)

    def follow(self, step: Array) -> None:
        """Move the runs' own unknowns to their best values for this step of the parameters."""
        self.nuisances = self.nuisances + self.by_nuisance @ np.append(-step, 1.0)


def _with_derivatives(parts: list[Array], step: float, orders: tuple[int, ...]) -> Array:
    """(samples, 2 + 2 orders) for runs (samples, 2) laid end to end. Runs of one length are filtered side by side."""
    found = []
    for _, alike in itertools.groupby(parts, key=len):
        together = np.stack(list(alike), axis=1)
        flat = together.reshape(len(together), -1)
        rates = (own.reshape(together.shape) for own in derivatives(flat, step, orders=orders))
        found.append(np.concatenate([together, *rates], axis=2).swapaxes(0, 1).reshape(-1, 2 + 2 * len(orders)))
    return np.concatenate(found)


def can_simulate(model: Model) -> bool:
    has_other_reflex = len(model.reflex) > len(model.reflex_matrices) + 1
    return (
        model.limb is TWO_LINK
        and tuple(term.name for term in model.intrinsic) == DEFAULT_TERMS
        and not has_other_reflex
    )


def output_error(problem: Problem) -> MethodResult:
    model, layout = problem.model, problem.layout
    instead = linear_remedy(problem)
    if not can_simulate(model):
        cause = "simulates two links with inertia, stiffness and damping, a reflex's matrices, and no other terms"
        raise problem.refusal("output-error", cause, instead)
    if any(trial_set.equations.mean_subtracted for trial_set in problem.trial_sets):
        raise problem.refusal("output-error", "does not know the subject's plan, so it cannot fit a movement", instead)
    linear = problem.rebuilt(model=model.only(model.intrinsic)) if model.reflex else problem
    first = best_linear(linear)
    start = dict(zip(linear.layout.parameters, first.estimate.values, strict=True))
    values = np.array([start.get(p, fixed) for p, fixed in zip(layout.parameters, layout.fixed, strict=True)])
    values[layout.free_of(REFLEX_DELAY.name)] = _FIRST_DELAY
    simulations = [_Simulation(trial_set, model) for trial_set in problem.trial_sets]
    try:
        estimate, instruments, steps = _iterate(problem, simulations, values)
    except FloatingPointError:
        raise problem.refusal(
            "output-error", "did not converge: the simulated arm ran away, as one with an unstable K or B does", instead
        ) from None
    notice = Notice(
        "not_converged",
        f"Output error had not converged after {MOST_STEPS} steps, so these are its last values and not an estimate. "
        f"Fix what is weakly determined, such as reflex_delay, or use {instead}.",
    )
    columns = []
    for trial_set, simulation in zip(problem.trial_sets, simulations, strict=True):
        extra = simulation.reflex_columns(estimate.values[layout.columns[trial_set.cell]])[..., :-1:2]
        extra[-1:] = 0  # the delay's column is a slope, not a part of the torque
        smooth = filter_at(
            extra.reshape(len(extra), 2, extra.shape[2] * extra.shape[3]),
            trial_set.equations.decimated.kernel,
            simulation.centres,
        )
        columns.append(
            np.concatenate(
                [
                    trial_set.equations.regressor[..., : -len(extra) or None],
                    trial_set.equations.segments.centred(smooth, 2).transpose(1, 2, 0),
                ],
                axis=2,
            )
        )
    # The first fit's instruments speak for the data; the sensitivities' have no torque to judge by.
    return MethodResult(
        estimate,
        first.instruments if instruments else (),
        (notice,) * (steps == MOST_STEPS),
        traces=held_out_traces(problem, estimate, columns),
    )


def _iterate(
    problem: Problem, simulations: list[_Simulation], values: Array
) -> tuple[ParameterEstimate, list[Instrument], int]:
    layout, instruments = problem.layout, list[Instrument]()
    changes = replace(layout, fixed=np.zeros(len(values)))
    pairs = [
        (trial_set, simulation, layout.columns[trial_set.cell])
        for trial_set, simulation in zip(problem.trial_sets, simulations, strict=True)
    ]
    for _, simulation, columns in pairs:
        simulation.linearised(values[columns], reweigh=True, only_nuisances=True)
        simulation.follow(np.empty(0))
    delay, settling = layout.free_of(REFLEX_DELAY.name), True
    has_delay, scale = bool(delay.any()), problem.model.step_scales(layout.parameters, values)
    for count in range(MOST_STEPS):
        data = [simulation.linearised(values[columns], settling) for _, simulation, columns in pairs]
        if settling and not uninstrumented(problem):
            instruments = [
                best_instrument(trial_set, own[..., :-1]) for (trial_set, _, _), own in zip(pairs, data, strict=True)
            ]
        # With no reflex gain yet, the delay has no effect and must wait.
        free = (
            replace(changes, expand=changes.expand[:, ~changes.expand[delay].any(axis=0)])
            if has_delay and count < 2
            else changes
        )
        step = jackknife(
            cross_products(replace(problem, layout=free), [i.predicted for i in instruments] or data, data), free
        )
        noise = np.sqrt(np.diag(step.covariance))
        size = (np.abs(step.values) / (noise + _EXACT * scale)).max()
        if not settling and size <= _CONVERGED:
            break
        settling = settling and (size > _SETTLED or count < 1 + 2 * has_delay)
        change = step.values / max(1.0, (np.abs(step.values) / scale).max() / _LONGEST_STEP)
        if has_delay and not _DELAYS[0] < (values + change)[delay].item() < _DELAYS[1]:
            change = np.zeros(len(values))
        for _, simulation, columns in pairs:
            simulation.follow(change[columns])
        values = values + change
    else:
        count = MOST_STEPS
    return replace(step, values=values, leave_one_out=values + step.leave_one_out - step.values), instruments, count

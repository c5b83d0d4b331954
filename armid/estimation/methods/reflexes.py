"""Gauss–Newton steps on a reflex, by any method that is linear in the parameters."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.estimation.methods.linear import best_linear, uninstrumented
from armid.estimation.methods.solution import MethodResult
from armid.estimation.preparation.problem import Problem
from armid.estimation.solving.held_out import held_out_traces
from armid.estimation.solving.instruments import best_instrument
from armid.model.reflex import NONLINEAR, STRETCH_LATENCY, stretch_columns
from armid.signals.whitening import innovation_filter, whiten

MOST_STEPS = 40
_CONVERGED = 0.1  # of a standard error
_EXACT = 1e-4  # of scale; it stands in for the error of noise-free data
_SEEN = 3.0  # standard errors that some gain must stand from 0, for its delay to mean anything
_DELAYS = (0.025, 0.04, 0.055, 0.075, 0.1, 0.14)  # s
_STRETCH_STARTS = tuple(itertools.product((0.03, 0.05), (10.0, 25.0, 60.0)))  # s and rad/s


def initial_guess(problem: Problem) -> Problem:
    """About the fit without a reflex, with no gain yet; with the delay, and any stretch reflex's side, that explain most."""
    model, layout = problem.model, problem.layout
    plain = problem.rebuilt(model=model.only(model.intrinsic), memory=model.memory)
    first = dict(zip(plain.layout.parameters, best_linear(plain).estimate.values, strict=True))
    guesses = {name: limits[0] for name, limits in NONLINEAR.items()}
    if model.has_stretch_reflex:
        sides, found = _best_stretch(plain, np.array(list(first.values())))
        problem, guesses = replace(problem, model=model.with_variation(sides=sides)), guesses | found

    def about(delay: float) -> Problem:
        start = np.array(
            [first.get(own, (guesses | {"reflex_delay": delay}).get(own.base, 0.0)) for own in layout.parameters]
        )
        return problem.linearised_at(np.where(layout.expand.any(axis=1), start, layout.fixed))

    if model.has_stretch_reflex or not layout.free_of("reflex_delay").any():
        return about(guesses["reflex_delay"])
    return min(map(about, _DELAYS), key=_repeatable_misfit)


def _repeatable_misfit(problem: Problem) -> float:
    """The whitened residual's part that the instrument predicts, with the best gains at the present delay."""
    assert problem.values is not None
    total = 0.0
    for trial_set in problem.trial_sets:
        rows, values = trial_set.equations, problem.values[problem.layout.columns[trial_set.cell]]
        data = whiten(rows.data, innovation_filter(rows.residual(values), rows.target, rows.segments), rows.segments)
        predicted = data if uninstrumented(problem) else best_instrument(trial_set, data).predicted
        flat = predicted.reshape(-1, data.shape[2])
        columns = flat[:, :-1] / (np.linalg.norm(flat[:, :-1], axis=0) + 1e-300)
        total += float(np.square(flat[:, -1] - columns @ np.linalg.lstsq(columns, flat[:, -1], rcond=1e-9)[0]).sum())
    return total


def _best_stretch(plain: Problem, values: Array) -> tuple[tuple[int, ...], dict[str, float]]:
    """Each axis's side, and the delay and frequency, whose column goes most closely with the residual."""
    axes, best = len(plain.model.limb.axes), []
    for delay, frequency in _STRETCH_STARTS:
        guess, sums = (
            {"reflex_delay": delay, "stretch_frequency": frequency, "stretch_damping": 0.9},
            np.zeros((2, 2, axes)),
        )
        for trial_set, (row, side) in itertools.product(plain.trial_sets, enumerate((1, -1))):
            rows = trial_set.equations
            columns = rows.smoother.columns(
                rows.smoother.smoothed(stretch_columns(rows.decimated.motion, guess, [side] * axes))
            )
            flat, regressor = columns.reshape(-1, axes), rows.regressor.reshape(columns.size // axes, -1)
            flat = flat - regressor @ np.linalg.lstsq(regressor, flat, rcond=None)[0]
            sums[:, row] += (
                rows.residual(values[plain.layout.columns[trial_set.cell]]).ravel() @ flat,
                np.square(flat).sum(axis=0),
            )
        gains = np.maximum(sums[0], 0) ** 2 / np.maximum(sums[1], 1e-300)
        best.append((gains.max(axis=0).sum(), tuple((1 - 2 * gains.argmax(axis=0)).tolist()), guess))
    return max(best, key=lambda own: own[0])[1:]


def within_limits(problem: Problem, values: Array, wanted: Array) -> Array:
    """The point on the way to `wanted` that no nonlinear parameter's longest step or limit forbids."""
    limits = np.array([NONLINEAR.get(own.base, (0, -np.inf, np.inf, np.inf)) for own in problem.layout.parameters])
    if problem.model.has_stretch_reflex:
        limits[[own.base == "reflex_delay" for own in problem.layout.parameters], 1:3] = STRETCH_LATENCY
    step = (wanted - values) / max(1.0, (np.abs(wanted - values) / limits[:, 3]).max())
    return np.where(problem.layout.expand.any(axis=1), np.clip(values + step, limits[:, 1], limits[:, 2]), values)


def with_reflex(solver: Callable[[Problem], MethodResult], problem: Problem) -> MethodResult:
    """`problem` is about the values to start from. The gains are found first, with the delay held."""
    assert problem.values is not None
    layout, values = problem.layout, problem.values
    nonlinear = np.array([own.base in NONLINEAR for own in layout.parameters])
    gains = np.array([problem.model.terms[own.term] in problem.model.reflex for own in layout.parameters]) & ~nonlinear
    is_delay = np.array([own.base == "reflex_delay" for own in layout.parameters])

    def solved(held: Array) -> MethodResult:
        return solver(replace(problem, layout=layout.holding(held, values)))

    first = solved(nonlinear).estimate
    values, errors = first.values, np.sqrt(np.diag(first.covariance))
    is_seen = _strongest(first.values[gains], first.covariance[np.ix_(gains, gains)]) > _SEEN or not errors[gains].all()
    held, last, share, notices = np.zeros(len(values), dtype=bool), np.zeros(len(values)), 1.0, []
    for _ in range(MOST_STEPS):
        problem = problem.linearised_at(values)
        found = solved(held).estimate
        step = (found.values - values) / (
            np.sqrt(np.diag(found.covariance)) + _EXACT * problem.model.step_scales(layout.parameters, values)
        )
        if np.abs(step).max() < _CONVERGED or not is_seen:
            break
        share, last = share / 2 if step @ last < 0 else min(1.5 * share, 1.0), step
        moved = within_limits(problem, values, values + share * (found.values - values))
        held, values = held | (nonlinear & (moved == values)), moved
        if problem.model.has_stretch_reflex and (held & is_delay & layout.expand.any(axis=1)).any():
            return _with_usual_latency(solver, problem, is_delay, values)
    else:
        notices.append(_unsettled(f"had not settled after {MOST_STEPS} steps, so these are its last values"))
    if stuck := [
        own.name for own, at_limit in zip(layout.parameters, held & layout.expand.any(axis=1), strict=True) if at_limit
    ]:
        notices.append(_unsettled(f"ended with {listing(stuck)} at the end of its range"))
    if not is_seen:
        notices.append(
            Notice("weak_parameter", "No reflex stands out from the noise, so its delay means nothing. Fit without it.")
        )
    solution = solved(np.zeros(len(values), dtype=bool))
    estimate = solution.estimate
    estimate = replace(estimate, values=values, leave_one_out=estimate.leave_one_out - estimate.values + values)
    return replace(
        solution, estimate=estimate, notices=(*solution.notices, *notices), traces=held_out_traces(problem, estimate)
    )


def _with_usual_latency(
    solver: Callable[[Problem], MethodResult], problem: Problem, is_delay: Array, values: Array
) -> MethodResult:
    """A sluggish twitch hardly shows where it starts, so any misfit of its shape can carry the delay off."""
    usual = NONLINEAR["reflex_delay"][0]
    notice = Notice(
        "assumed",
        f"The stretch reflex's delay ran to {1000 * values[is_delay][0]:.0f} ms, the end of its range, so the data do not give "
        f"it. It was fixed at the usual {1000 * usual:.0f} ms; give the latency of the EMG as [model] fixed reflex_delay.",
    )
    values = np.where(is_delay, usual, values)
    settings, layout = problem.model.settings, problem.layout.holding(is_delay, values)
    model = replace(problem.model, settings=replace(settings, fixed=settings.fixed | {"reflex_delay": usual}))
    solution = with_reflex(solver, replace(problem, model=model, layout=layout).linearised_at(values))
    return replace(solution, model=model, layout=layout, notices=(notice, *solution.notices))


def _strongest(gains: Array, covariance: Array) -> float:
    """About how many standard errors the gains together stand from 0, beyond what chance gives."""
    return float(np.sqrt(max(float(gains @ np.linalg.pinv(covariance) @ gains) - len(gains) + 1, 0)))


def _unsettled(what: str) -> Notice:
    return Notice(
        "not_converged", f"The search for the reflex {what}, and no estimate. Fix reflex_delay, or record for longer."
    )

"""Static stiffness from ramp-and-hold displacements: Δτ = K Δq between the baseline and the plateau."""

import numpy as np

from armid.arrays import Array, rms, run_bounds
from armid.errors import Notice
from armid.estimation.methods.linear import best_linear, least_squares, linear_remedy
from armid.estimation.methods.solution import MethodResult
from armid.estimation.movement import moves
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import has_repeats, repeat_sets
from armid.estimation.solving.moments import CellMoments, Moments, cluster_moments, jackknife, solve
from armid.model.parameters import scales
from armid.results.traces import Trace

_NEVER_SETTLED = 0.3  # of the torque on the plateau, from inertia and damping
_NEVER_HELD = 0.9  # the same in a reach, where they are taken off
_HELD = 0.85  # of the greatest displacement
_TOLERATED = 0.01  # of K, as a bias from them, or else half a standard error


def static(problem: Problem) -> MethodResult:
    """Least squares over trials. Baseline and plateau are Hann-weighted means, which cancel most ringing."""
    stiffness, instead = problem.model.stiffness, linear_remedy(problem)
    if (
        not stiffness
        or problem.options.profile
        or len(problem.model.terms) > len(problem.model.plain)
        or any(sum(not t.unperturbed for t in trial_set.trials) < 3 for trial_set in problem.trial_sets)
    ):
        raise problem.refusal(
            "static",
            "needs the stiffness term, no profile, reflex or variation, and 3 or more ramp-and-hold trials",
            instead,
        )
    resting = [term.name for term in problem.model.intrinsic if term.acts_at_rest]
    if free := [name for name in resting if problem.layout.free_of(name).any()]:
        cause = f"cannot tell {free[0]} from stiffness unless its parameters are under [model] fixed"
        raise problem.refusal("static", cause, instead)
    model = problem.model.only([stiffness])
    in_a_reach = any(
        trial_set.equations.signals.has_plan or moves(trial_set.equations.signals, problem.options)
        for trial_set in problem.trial_sets
    )
    layout = model.lay_out(list(problem.layout.columns))
    dynamic = (best_linear if in_a_reach else least_squares)(problem).estimate.values
    parts, cleaned, found = list[CellMoments](), list[CellMoments](), []
    for trial_set in problem.trial_sets:
        columns = problem.layout.columns[trial_set.cell]
        elastic = np.array([problem.layout.parameters[at].term == stiffness.name for at in columns])
        changes, spans = _changes(problem, trial_set)
        known = np.array([problem.layout.parameters[at].term in resting for at in columns])
        steady, left_over = (
            changes[..., :-1] @ (dynamic[columns] * own)[:, None] for own in (known, ~elastic & ~known)
        )
        matrix, torque = changes[..., :-1][..., elastic], changes[..., -1:] - steady
        if rms(left_over) > (_NEVER_HELD if in_a_reach else _NEVER_SETTLED) * rms(torque):
            raise problem.refusal("static", "needs a plateau on which the arm is at rest, and it never is", instead)
        if in_a_reach:  # its plateau is too brief to settle, and a displaced arm is not at rest
            torque, left_over = torque - left_over, 0 * left_over
        instrument = _of_other_repeats(trial_set, matrix) if in_a_reach and has_repeats(trial_set) else matrix
        for moments, target in ((parts, torque), (cleaned, torque - left_over)):
            moments.append(
                cluster_moments(
                    layout,
                    trial_set.cell,
                    instrument.swapaxes(1, 2) @ np.concatenate([matrix, target, instrument], axis=2),
                )
            )
        found += [
            (trial_set.cell, *each)
            for each in zip([t for t in trial_set.trials if not t.unperturbed], spans, matrix, torque, strict=True)
        ]
    estimate = jackknife(Moments(parts), layout)
    traces = tuple(
        Trace(
            trial.name,
            cell,
            trial.labels.get("perturbation", ""),
            span,
            np.tile(torque.T, (2, 1)),
            np.tile(matrix @ without[layout.columns[cell]], (2, 1)),
        )
        for (cell, trial, span, matrix, torque), without in zip(found, estimate.leave_one_out, strict=True)
    )
    bias, scale = np.abs(estimate.values - solve(Moments(cleaned), layout)), scales(layout.parameters, estimate.values)
    unsettled = Notice(
        "not_settled",
        f"The arm still moves on the plateau, so inertia and damping bias K by about {(bias / scale).max():.0%} of scale. "
        f"Hold for longer, give a later [fit] plateau, or use {instead}.",
    )
    matters = bool((bias > np.maximum(_TOLERATED * scale, np.sqrt(np.diag(estimate.covariance)) / 2)).any())
    return MethodResult(estimate, notices=(unsettled,) * matters, traces=traces, model=model, layout=layout)


def _of_other_repeats(trial_set: TrialSet, changes: Array) -> Array:
    """A reach that differs from the others strays from their path, so its own displacement holds some of its own torque."""
    sets = repeat_sets(trial_set)[[not trial.unperturbed for trial in trial_set.trials]]
    others = (sets[:, None] == sets) & (sets >= 0) & ~np.eye(len(sets), dtype=bool)
    return np.tensordot(others / np.maximum(others.sum(axis=1, keepdims=True), 1), changes, 1)


def _changes(problem: Problem, trial_set: TrialSet) -> tuple[Array, Array]:
    """Each perturbed trial's plateau less its baseline, (trials, axes, columns + 1), and the plateau's span in s."""
    rows, bounds, changes, spans = trial_set.equations, run_bounds(trial_set.equations.trial), [], []
    position = rows.segments.less_mean_trial(rows.position, 1) if rows.mean_subtracted else rows.position
    usual = _usual_stretches(trial_set, position) if rows.mean_subtracted else None
    for trial, start, stop in zip(trial_set.trials, bounds, bounds[1:], strict=False):
        if trial.unperturbed:
            continue
        time, angle = rows.time[start:stop], position[:, start:stop]
        before, held = (np.flatnonzero(np.isin(time, own)) for own in usual) if usual else _baseline_and_plateau(angle)
        if problem.options.plateau:
            held = np.flatnonzero(
                np.abs(time - np.mean(problem.options.plateau)) <= np.ptp(problem.options.plateau) / 2
            )
        if len(held) < 3 or not before.size or len(np.unique(rows.segments.segment_of[start : start + held[-1]])) > 1:
            cause = f"needs a quiet start and then an unbroken plateau, which trial {trial.name} lacks"
            raise problem.refusal("static", cause, f"{linear_remedy(problem)}, or give [fit] plateau")
        late, early = (
            np.average(rows.data[:, start + at], axis=1, weights=np.hanning(len(at) + 2)[1:-1]) for at in (held, before)
        )
        changes.append(late - early)
        spans.append(time[held[[0, -1]]])
    return np.array(changes), np.array(spans)


def _usual_stretches(trial_set: TrialSet, position: Array) -> tuple[Array, Array]:
    """The times of both in a reach, from the mean distance to the mean path: one reach alone strays from it too."""
    rows = trial_set.equations
    pushed = ~np.array([trial.unperturbed for trial in trial_set.trials])[rows.trial]
    times, at, counts = np.unique(rows.time[pushed], return_inverse=True, return_counts=True)
    distance = np.bincount(at, np.linalg.norm(position[:, pushed], axis=0)) / counts
    high = np.flatnonzero(distance > _HELD * distance.max())
    speed = np.gradient(distance)
    ramp = speed[: high[0] + 1].argmax()
    quiet = np.flatnonzero(speed[:ramp] < speed[ramp] / 4).max(initial=0)
    return times[: max(quiet - 1, 0)], times[high[len(high) // 3 : -1]]


def _baseline_and_plateau(angle: Array) -> tuple[Array, Array]:
    """Equations clear of the first ramp; and the later two thirds of the hold, clear of any ramp back."""
    shift, speed = np.linalg.norm(angle - angle[:, :1], axis=0), np.linalg.norm(np.gradient(angle, axis=1), axis=0)
    away = np.flatnonzero(shift >= np.median(shift[shift >= shift.max() / 3]) / 2)
    ramp = away[0] - np.flatnonzero(speed[: away[0]] < speed[away[0]] / 2).max(initial=0)
    margin = 2 * ramp + 3
    end = len(shift) if away[-1] == len(shift) - 1 else away[-1] - margin
    return np.arange(away[0] - margin), np.arange(away[0] + max((end - away[0]) // 3, margin), end)

"""Static stiffness from ramp-and-hold displacements: Δτ = K Δq between the baseline and the plateau."""

from dataclasses import replace

import numpy as np

from armid.arrays import Array, rms, run_bounds
from armid.errors import Notice
from armid.estimation.held_out import Trace
from armid.estimation.layout import lay_out
from armid.estimation.linear import least_squares
from armid.estimation.moments import jackknife, joined, unit_moments
from armid.estimation.problem import Group, Problem
from armid.estimation.solution import Solution

SHORTEST_PLATEAU = 0.1  # s
_HELD = 0.8  # of the largest displacement
_STILL = 0.1  # of the peak speed
_LEFT_OVER = 0.05  # of the torque: more of it from inertia and damping means that the arm has not settled


def static(problem: Problem) -> Solution:
    """Least squares over trials. Baseline and plateau are Hann-weighted means, which cancel most ringing."""
    stiffness = problem.model.chosen.get("stiffness")
    if not stiffness or problem.options.profile or any(len(group.trials) < 3 for group in problem.groups):
        raise problem.refusal(
            "static", "needs the stiffness term, no profile, and 3 or more ramp-and-hold trials", "method iv"
        )
    model = replace(
        problem.model,
        terms=("stiffness",),
        fixed={k: v for k, v in problem.model.fixed.items() if k.partition("[")[0] in stiffness.names},
    )
    layout, dynamic = lay_out(model, list(problem.layout.columns)), least_squares(problem).estimate.values
    parts, found, left_over = [], [], []
    for group in problem.groups:
        columns = problem.layout.columns[group.cell]
        elastic = np.array([problem.layout.parameters[at].term == "stiffness" for at in columns])
        changes, spans = _changes(problem, group)
        left_over.append(rms(changes[..., :-1][..., ~elastic] @ dynamic[columns][~elastic]) / rms(changes[..., -1]))
        matrix, torque = changes[..., :-1][..., elastic], changes[..., -1:]
        parts.append(
            unit_moments(layout, group.cell, matrix.swapaxes(1, 2) @ np.concatenate([matrix, torque, matrix], axis=2))
        )
        found += [
            (group.cell, *each)
            for each in zip([t for t in group.trials if not t.unperturbed], spans, matrix, torque, strict=True)
        ]
    estimate = jackknife(joined(parts), layout)
    traces = tuple(
        Trace(
            trial.name,
            cell,
            trial.labels.get("perturbation", ""),
            span,
            np.tile(torque.T, (2, 1)),
            np.tile(matrix @ without[layout.columns[cell]], (2, 1)),
        )
        for (cell, trial, span, matrix, torque), without in zip(found, estimate.without, strict=True)
    )
    unsettled = Notice(
        "not_settled",
        f"The arm still moves on the plateau: inertia and damping give {max(left_over):.0%} of the torque there, and bias K. "
        "Hold for longer, give a later [fit] plateau, or use method iv.",
    )
    return Solution(
        estimate, notices=(unsettled,) * (max(left_over) > _LEFT_OVER), traces=traces, model=model, layout=layout
    )


def _changes(problem: Problem, group: Group) -> tuple[Array, Array]:
    """Each perturbed trial's plateau less its baseline, (trials, 2, columns + 1), and the plateau's span in s."""
    rows, bounds, changes, spans = group.rows, run_bounds(group.rows.trial), [], []
    for trial, start, stop in zip(group.trials, bounds, bounds[1:], strict=False):
        if trial.unperturbed:
            continue
        time, angle = rows.time[start:stop], rows.angle[:, start:stop]
        shift, speed = (
            np.linalg.norm(angle - angle[:, :1], axis=0),
            np.linalg.norm(np.gradient(angle, time, axis=1), axis=0),
        )
        halfway = int(np.argmax(shift > shift.max() / 2))
        leaving = np.flatnonzero(speed[:halfway] < speed[halfway] / 2).max(initial=0)
        before = np.arange(leaving - (halfway - leaving) - 2)
        held = np.flatnonzero((shift > _HELD * shift.max()) & (speed < _STILL * speed.max()))
        if problem.options.plateau:
            held = np.flatnonzero(
                np.abs(time - np.mean(problem.options.plateau)) <= np.ptp(problem.options.plateau) / 2
            )
        elif held.size:
            held = np.arange(held[0] + np.ptp(held) // 4, held[-1] + 1)
        too_brief = not held.size or (not problem.options.plateau and np.ptp(time[held]) < SHORTEST_PLATEAU)
        if too_brief or not before.size or len(np.unique(rows.runs.owner[start : start + held[-1]])) > 1:
            cause = f"needs a quiet start and then a plateau of {SHORTEST_PLATEAU:g} s, which trial {trial.name} lacks"
            raise problem.refusal("static", cause, "method iv, or give [fit] plateau")
        late, early = (
            np.average(rows.data[:, start + at], axis=1, weights=np.hanning(len(at) + 2)[1:-1]) for at in (held, before)
        )
        changes.append(late - early)
        spans.append(time[held[[0, -1]]])
    return np.array(changes), np.array(spans)

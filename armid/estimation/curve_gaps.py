"""The times at which the input does not show a curve of K or B.

K is seen only while the limb is displaced, and B only while it moves. Between steps, say, B multiplies a velocity of
almost zero. A sum of cosines still has a value there, but that is an extrapolation from the steps, which magnifies any
flaw of the model. A flaw is the same in every trial, so the sampling interval does not widen for it.
"""

import itertools

import numpy as np

from armid.arrays import Array, Pair, run_bounds
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem
from armid.model.parameters import Parameter

# A signal shows a curve where its mean square over the trials has this share of its usual level. That is a seventh of
# the amplitude, so that an error in the load has seven times its usual effect.
_SHOWN = 0.02
# A limb that hardly yields while the load has this share of its usual mean square is stiff, and not unseen.
_PUSHED = 0.25


def find_gaps(problem: Problem, window: Pair, shortest: float) -> dict[Parameter, list[Pair]]:
    """Return, for each entry of K and B that is fitted, the spans of the window in which it is not seen.

    Args:
        problem: Its model has no cosines yet.
        window: The curves' span in s.
        shortest: In s. A briefer gap is left out, since no curve could change within it.
    """
    layout = problem.layout
    gaps = {}
    for cell, columns in layout.columns.items():
        all_equations = [trial_set.equations for trial_set in problem.trial_sets if trial_set.cell == cell]
        time, is_seen = _seen_at_each_time(all_equations, window)
        for index in columns[layout.is_free[columns]]:
            parameter = layout.parameters[index]
            term = problem.model.terms[parameter.term]
            if term.per_cell and parameter.entry and term.order in is_seen:
                _, moved_axis = parameter.entry
                spans = _spans_where(~is_seen[term.order][moved_axis], time, all_equations[0].interval)
                gaps[parameter] = [(start, end) for start, end in spans if end - start >= shortest]
    return gaps


def seen_lengths(gaps: list[Pair], window: Pair) -> Array:
    """Return the length in s of each stretch of the window between the gaps."""
    edges = np.concatenate([window[:1], np.ravel(gaps), window[1:]])
    lengths = edges[1::2] - edges[::2]
    return lengths[lengths > 0]


def _seen_at_each_time(all_equations: list[Equations], window: Pair) -> tuple[Array, dict[int, Array]]:
    """Return the rows' times, and by the order of a term, whether each axis shows it at each: (axes, times)."""
    row_times = np.concatenate([equations.time for equations in all_equations])
    is_inside = (row_times >= window[0]) & (row_times <= window[1])
    time, time_of_row, counts = np.unique(row_times[is_inside], return_inverse=True, return_counts=True)

    squares = np.concatenate([_squared_signals(equations) for equations in all_equations], axis=2)[..., is_inside]
    power = np.apply_along_axis(lambda values: np.bincount(time_of_row, values) / counts, 2, squares)
    # The usual level is the mean weighted by the power itself, so that quiet times do not lower it.
    usual = np.square(power).sum(axis=2, keepdims=True) / np.maximum(power.sum(axis=2, keepdims=True), 1e-300)
    displacement, velocity, load = power / np.maximum(usual, 1e-300)
    return time, {0: (displacement >= _SHOWN) | (load >= _PUSHED), 1: velocity >= _SHOWN}


def _squared_signals(equations: Equations) -> Array:
    """Return the squares of the displacement, the velocity and the load that the fit sees: (3, axes, rows)."""
    velocity = equations.smoother.smoothed(equations.decimated.motion.velocity)
    signals = np.array([equations.position, velocity, equations.load])
    if equations.mean_subtracted:
        return np.square(equations.segments.less_mean_trial(signals, 2))
    return np.square(signals - signals.mean(axis=2, keepdims=True))


def _spans_where(is_true: Array, time: Array, interval: float) -> list[Pair]:
    """Return the spans in s of the runs of true rows. A row stands for half an `interval` to each side."""
    bounds = run_bounds(is_true)
    return [
        (float(time[first] - interval / 2), float(time[stop - 1] + interval / 2))
        for first, stop in itertools.pairwise(bounds)
        if is_true[first]
    ]

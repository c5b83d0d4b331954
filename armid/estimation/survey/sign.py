"""Whether the limb moves with the load, against it or across it, by a regression that assumes no more than a mass on a spring."""

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.instruments import has_command, has_repeats, repeat_sets
from armid.estimation.survey.departures import is_continuous
from armid.signals.segments import Segments

_ON_ONE_LINE = 0.5  # of the widest spread of the load and of the motion, that neither reaches across it
_NARROW, _PEAKS_APART = 0.2, 0.25
_LOPSIDED = 0.25  # of a mass matrix


def breadth(values: Array) -> float:
    """The spread of `values` (axes, rows) in their second direction, over that in their first; 1 on one axis."""
    variances = np.linalg.eigvalsh(values @ values.T)
    return float(np.sqrt(max(variances[-2], 0) / max(variances[-1], 1e-300))) if len(values) > 1 else 1.0


def is_pushed_along_one_line(problem: Problem) -> bool:
    """Across that line there is only the robot's answer to the limb, which has the opposite sign to a limb's."""
    return all(_is_on_one_line(problem, trial_set) for trial_set in problem.trial_sets)


def _is_on_one_line(problem: Problem, trial_set: TrialSet) -> bool:
    """A force along one line can move the hand in a plane; and so can a narrow force come of displacements all round.

    Under pushes all round both may be narrow, where the robot's own mass takes most of those along the limb's light axis.
    """
    rows, signals = trial_set.equations, _at_the_sensor(problem, trial_set)
    motion, load = map(breadth, signals)
    if rows.command is not None and has_command(trial_set):
        commanded = breadth(rows.segments.centred(rows.command[:, rows.command_rows], axis=1))
        are_few, go_all_round = commanded < _NARROW, commanded > _ON_ONE_LINE
    else:
        are_few = has_repeats(trial_set) and repeat_sets(trial_set).max() < 2
        go_all_round = not is_continuous(trial_set) and breadth(_peaks(signals[1], rows.segments)) > _PEAKS_APART
    return max(motion, load) < (_NARROW if go_all_round else _ON_ONE_LINE) or bool(are_few and load < _NARROW)


def _peaks(values: Array, segments: Segments) -> Array:
    """(axes, runs): each run's greatest departure from its start."""
    parts = np.split(segments.from_start(values), segments.start[1:], axis=1)
    return np.column_stack([part[:, np.square(part).sum(axis=0).argmax()] for part in parts])


def _at_the_sensor(problem: Problem, trial_set: TrialSet) -> Array:
    """The position and the load, (2, axes, rows)."""
    rows, lever = trial_set.equations, problem.lever(trial_set)
    both = np.array([lever @ rows.position, np.linalg.pinv(lever.T) @ rows.load])
    return rows.smoother.columns(both).transpose(2, 0, 1)


def exchanged_axes(mass: Array) -> Array | None:
    """The signs that fy and fx need to serve as fx and fy, if only that makes this apparent `mass` a real one."""

    def lopsidedness(own: Array) -> float:
        is_positive = np.linalg.eigvalsh(own + own.T)[0] > 0
        return float(abs(own[0, 1] - own[1, 0]) / np.abs(own).max()) if is_positive else np.inf

    if mass.shape != (2, 2) or lopsidedness(mass) < np.inf:
        return None
    signs = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
    straight, crossed = ([lopsidedness(own[:, None] * rows) for own in signs] for rows in (mass, mass[::-1]))
    return signs[np.argmin(crossed)] if min(crossed) < min(_LOPSIDED, min(straight) / 2) else None


def apparent_mass(problem: Problem) -> Array | None:
    """The matrix, along the axes of the force sensor or of the joints."""
    trial_set = problem.trial_sets[0]
    rows = trial_set.equations
    if rows.swings_freely or rows.position.shape[1] < 50:
        return None
    position, load = _at_the_sensor(problem, trial_set)
    inside = np.flatnonzero(rows.segments.segment_of[2:] == rows.segments.segment_of[:-2]) + 1
    before, now, after = (position.take(inside + shift, axis=1) for shift in (-1, 0, 1))
    motion = np.concatenate([(before - 2 * now + after) / rows.interval**2, after - before, now])
    return np.linalg.lstsq(motion.T, load.take(inside, axis=1).T, rcond=None)[0][: len(load)].T

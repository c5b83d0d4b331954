"""Lines up trials of one movement in time, where they did not start together.

The hand's path is no guide, since the perturbation bends it. The subject's own torque, τ − W θ, is: it holds the
plan and its feedforward, and none of the perturbation.
"""

import itertools
from dataclasses import replace

import numpy as np

from armid.arrays import Array, run_bounds
from armid.errors import ArmidError, Notice
from armid.estimation.linear import instrumental_variables, least_squares, uninstrumented
from armid.estimation.problem import Group, Problem, prepare
from armid.recordings.recording import Recording
from armid.recordings.setup import FitOptions, Model
from armid.signals.onsets import find_onset

_TRAVEL = np.radians(8)  # of the mean trial; less is a posture, with nothing to align
_TOGETHER = 0.012  # s of spread that noise alone gives
_TYPICAL = np.array([0.35, 0.11, 0.11, 15, 6, 6, 16, 1.5, 0.5, 0.5, 1.5])  # an adult, to start from
_EVENT = "movement"


def moves(group: Group) -> bool:
    signals = group.rows.signals
    travel = signals.angle[:, signals.runs.start + signals.runs.length - 1] - signals.angle[:, signals.runs.start]
    return group.rows.compared and bool(np.abs(travel.mean(axis=1)).max() > _TRAVEL)


def aligned_on_movement(problem: Problem) -> Problem:
    """The problem as it is if its trials are together or aligned to an event; otherwise with them lined up."""
    options, recording = problem.options, problem.recording
    by_event = any(options.align in trial.events for trial in recording.trials)
    if by_event or problem.model.space == "hand" or not any(map(moves, problem.groups)):
        return problem
    trials, notices = _Shifted(recording, options.cutoff), list[Notice]()
    if trials.lags(_TYPICAL).std() > _TOGETHER and trials.lags(trials.fitted()).std() > _TOGETHER:
        if trials.line_up():
            spread = f"{1000 * np.ptp(trials.shifts):.0f} ms"
            notices.append(Notice("aligned", f"The movements start up to {spread} apart, and were lined up in time."))
        else:
            cause = (
                "The subject's torque differs too much between trials of one movement to line them up, so their mean"
            )
            cure = "does not remove the plan. Name an event in [fit] align, and check the movement labels."
            notices.append(Notice("large_movement", f"{cause} {cure}"))
    if options.align is None and not trials.shifts.any():
        return replace(problem, recording=replace(recording, warnings=(*recording.warnings, *notices)))
    event = options.align or _EVENT
    lined_up = trials.marked(event, _onset(trials.whole(compared=True)) if options.align else 0.0)
    return prepare(
        replace(lined_up, warnings=(*recording.warnings, *notices)), problem.model, replace(options, align=event)
    )


class _Shifted:
    """A recording whose trials each count time from `shifts` s after their first sample."""

    def __init__(self, recording: Recording, cutoff: float) -> None:
        self.recording, self.cutoff, self.shifts = recording, cutoff, np.zeros(len(recording.trials))

    def marked(self, event: str, later: float = 0.0) -> Recording:
        pairs = zip(self.recording.trials, self.shifts + later, strict=True)
        return replace(
            self.recording, trials=tuple(replace(t, events={**t.events, event: t.time[0] + at}) for t, at in pairs)
        )

    def whole(self, compared: bool) -> Problem:
        return prepare(
            self.marked(_EVENT), Model(), FitOptions(cutoff=self.cutoff, align=_EVENT, subtract_movement=compared)
        )

    def fitted(self) -> Array:
        """The first cell's inertia, K and B."""
        problem = self.whole(compared=True)
        solution = (least_squares if uninstrumented(problem) else instrumental_variables)(problem)
        return solution.estimate.values[problem.layout.columns[problem.groups[0].cell]]

    def lags(self, values: Array) -> Array:
        problem = self.whole(compared=False)
        found = {
            id(t): lag for group in problem.groups for t, lag in zip(group.trials, _lags(group, values), strict=True)
        }
        return np.array([found[id(trial)] for trial in problem.recording.trials])

    def line_up(self) -> bool:
        """Shift until the lags vanish, first by a typical arm and then by the fitted one; or give up and shift nothing."""
        for turn in range(5):
            self.shifts = self.shifts + (lags := self.lags(self.fitted() if turn > 1 else _TYPICAL))
        settled = (
            lags.std() < _TOGETHER and np.ptp(self.shifts) < min(np.ptp(t.time) for t in self.recording.trials) / 2
        )
        self.shifts *= settled
        return bool(settled)


def _lags(group: Group, values: Array) -> Array:
    """By how many s each trial's own torque lags the group's mean, with a free offset; they average to zero."""
    rows = group.rows
    own, bounds, step = rows.residual(values), run_bounds(rows.trial), rows.runs.steps - rows.runs.first.min()
    grid = np.arange(step.max() + 1)
    trials = np.array(
        [[np.interp(grid, step[a:b], joint[a:b]) for joint in own] for a, b in itertools.pairwise(bounds)]
    )
    template, reach = trials.mean(axis=0), len(grid) // 3
    candidates = np.arange(-reach, reach + 0.01, 0.125)
    shifted = np.array([[np.interp(grid - lag, grid, joint) for joint in template] for lag in candidates])
    lags = [
        candidates[np.argmin((shifted[:, :, step[a:b]] - own[:, a:b]).var(axis=2).sum(axis=1))]
        for a, b in itertools.pairwise(bounds)
    ]
    return rows.interval * (np.array(lags) - np.mean(lags))


def _onset(problem: Problem) -> float:
    """The typical time at which a perturbed trial's torque leaves the mean trial's."""
    onsets = []
    for group in problem.groups:
        signals = group.rows.signals
        apart, trial = signals.runs.less_mean_trial(signals.torque, 1).T, signals.runs.trial[signals.runs.owner]
        for index in (index for index, own in enumerate(group.trials) if not own.unperturbed):
            onsets.append(find_onset(signals.step * signals.runs.steps[trial == index], apart[trial == index]))
    if not any(onsets):
        raise ArmidError("no perturbation stands out from the movement, so there is no onset. Remove [fit] align.")
    return float(np.median([onset for onset in onsets if onset is not None]))

"""The path of each cell's mean trial, which a fit keeps so that the hand's quantities can be had at any time."""

import math
from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.equations import Equations
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.results.paths import MeanPath

# The samples are averaged in bins of this many s, unless that would give more points than these.
_BIN = 0.02
_MOST_POINTS_OF_A_PLAN = 500
_MOST_POINTS_AT_REST = 20


def mean_paths(problem: Problem) -> tuple[MeanPath, ...]:
    """Return a path for each cell, except for one that pools several movements or postures."""
    if problem.model.limb.hand is None:
        return ()
    paths = []
    for cell in problem.layout.columns:
        trial_sets = [trial_set for trial_set in problem.trial_sets if trial_set.cell == cell]
        all_labels = [trial_set.trials[0].labels for trial_set in trial_sets]
        if len({(labels.get("posture"), labels.get("movement")) for labels in all_labels}) == 1:
            paths.append(_mean_path(cell, trial_sets))
    return tuple(paths)


def _mean_path(cell: str, trial_sets: Sequence[TrialSet]) -> MeanPath:
    all_equations = [trial_set.equations for trial_set in trial_sets]
    sensors = all_equations[0].corrector.readings.sensors
    has_plan = all(equations.mean_subtracted for equations in all_equations)
    time = np.concatenate(
        [equations.decimated.segments.steps * equations.decimated.step for equations in all_equations]
    )
    position = np.hstack([equations.decimated.position for equations in all_equations])

    bin_count = min(math.ceil(np.ptp(time) / _BIN), _MOST_POINTS_OF_A_PLAN if has_plan else _MOST_POINTS_AT_REST)
    bin_of_sample = np.digitize(time, np.linspace(time.min(), time.max(), bin_count + 1)[1:-1])
    counts = np.bincount(bin_of_sample)

    def bin_means(values: Array) -> Array:
        """Return (points, channels) from (channels, samples). The first and the last bin stand for the ends too."""
        means = np.column_stack([np.bincount(bin_of_sample, channel)[counts > 0] for channel in values])
        return np.pad(means / counts[counts > 0, None], ((1, 1), (0, 0)), mode="edge")

    force = None
    if has_plan and all(equations.corrector.readings.sensors.force_axes for equations in all_equations):
        force = bin_means(np.hstack([_corrected_force(equations) for equations in all_equations]))
    bin_times = bin_means(time[None])[:, 0]
    recorded_times = np.concatenate([_first_and_last_time(equations) for equations in all_equations])
    bin_times[[0, -1]] = recorded_times.min(), recorded_times.max()
    return MeanPath(cell, bin_times, bin_means(position), force, follows_hand=sensors.uses_shoulder)


def _corrected_force(equations: Equations) -> Array:
    return equations.rig.correct(equations.corrector.readings).force


def _first_and_last_time(equations: Equations) -> Array:
    """Return in s the ends of the recorded samples, of which decimation has lost a few."""
    segments = equations.signals.segments
    return equations.signals.step * np.array([segments.first.min(), (segments.first + segments.length).max() - 1])

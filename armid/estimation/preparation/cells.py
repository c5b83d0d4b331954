"""Where the limb was in each cell of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array, Pair
from armid.estimation.movement import is_reach
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.preparation.trial_signals import Signals
from armid.model.cell import Cell
from armid.model.parameters import span_name
from armid.signals.trial import Trial


def describe_cells(problem: Problem, plateaus: Mapping[str, Pair]) -> tuple[Cell, ...]:
    """Return the problem's cells at the samples that were fitted, as recorded and with no correction for the rig.

    `plateaus` are those of the method's result.
    """
    cells = []
    for name in problem.layout.columns:
        trial_sets = [trial_set for trial_set in problem.trial_sets if trial_set.cell == name]
        signals = [trial_set.equations.signals for trial_set in trial_sets]
        trials = [trial for set_signals in signals for trial in set_signals.trials]
        places = [_common_label(trials, "posture")]
        if "movement" in problem.model.settings.per:
            places.append(_common_label(trials, "movement"))
        posture = "/".join(place for place in places if place)
        for span in problem.model.spans:
            fitted_span = span or plateaus.get(name) or problem.options.window
            weights = [_weights(problem, trial_set, fitted_span) for trial_set in trial_sets]
            cell = Cell(
                name=span_name(name, span),
                condition=_common_label(trials, "condition"),
                posture=span_name(posture, span),
                trials=len(trials),
                arm=trials[0].arm,
                angle=_mean(signals, "position", weights),
                torque=_mean(signals, "load", weights),
                force=_mean(signals, "force", weights) or None,
                span=span,
            )
            cells.append(replace(cell, pose=problem.model.limb.pose(trials[0], cell.angle)))
    return tuple(cells)


def corrected_cells(problem: Problem, cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """Return these cells as corrected for the problem's rigs."""
    corrected = []
    for cell, trial_set in zip(cells, problem.trial_sets_of(cells), strict=True):
        rig = trial_set.equations.rig
        corrected += problem.model.limb.corrected_cells(cell, trial_set.trials[0], [rig]) if rig.effects else [cell]
    return tuple(corrected)


def _common_label(trials: Sequence[Trial], key: str) -> str:
    """Return the label that all these trials share, or nothing if they differ."""
    labels = {trial.labels.get(key, "") for trial in trials}
    return labels.pop() if len(labels) == 1 else ""


def _weights(problem: Problem, trial_set: TrialSet, span: Pair | None) -> Array:
    """Return how much each of the trial set's samples counts, (samples,): those in a span in s, or else all that were fitted.

    A reach that is fitted whole shows K only where the pushes take the limb off its mean path. Each time then counts by
    the mean square of that departure, so that a long rest after the reach does not draw the posture toward its end.
    """
    signals = trial_set.equations.signals
    segments = signals.segments
    is_moving = trial_set.equations.mean_subtracted and is_reach(signals, problem.options)
    if is_moving and not span and problem.model.variation.is_over_time:
        span = problem.model.variation.window  # over which K and B are the curves' means
    if span:
        return np.abs(segments.steps * signals.step - np.mean(span)) <= np.ptp(span) / 2
    if not is_moving:
        return np.ones(len(segments.steps))
    departure = segments.from_start(segments.less_mean_trial(signals.position, axis=1))
    sums = np.bincount(segments.step_index, np.square(departure).sum(axis=0))
    mean_square = sums[segments.step_index] / np.bincount(segments.step_index)[segments.step_index]
    return mean_square / mean_square.mean()


def _mean(trial_sets: Sequence[Signals], signal: str, weights: Sequence[Array]) -> tuple[float, ...]:
    """Return a signal's weighted mean on each axis. It is empty if that was not measured."""
    total = 0.0
    total_weight = 0.0
    for signals, set_weights in zip(trial_sets, weights, strict=True):
        values = getattr(signals, signal)
        if values is None:
            return ()
        total = total + values @ set_weights
        total_weight += set_weights.sum()
    return tuple(np.divide(total, total_weight or 1).tolist())

"""Where the limb was in each cell of a fit."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Pair
from armid.estimation.preparation.problem import Problem
from armid.estimation.preparation.trial_signals import Signals
from armid.model.cell import Cell
from armid.model.parameters import span_name
from armid.signals.trial import Trial


def describe_cells(problem: Problem) -> tuple[Cell, ...]:
    """Return the problem's cells as they were recorded, with no correction for the rig."""
    cells = []
    for name in problem.layout.columns:
        signals = [trial_set.equations.signals for trial_set in problem.trial_sets if trial_set.cell == name]
        trials = [trial for set_signals in signals for trial in set_signals.trials]
        places = [_common_label(trials, "posture")]
        if "movement" in problem.model.settings.per:
            places.append(_common_label(trials, "movement"))
        posture = "/".join(place for place in places if place)
        for span in problem.model.spans:
            averaged_over = span or problem.options.window
            cell = Cell(
                name=span_name(name, span),
                condition=_common_label(trials, "condition"),
                posture=span_name(posture, span),
                trials=len(trials),
                arm=trials[0].arm,
                angle=_mean(signals, "position", averaged_over),
                torque=_mean(signals, "load", averaged_over),
                force=_mean(signals, "force", averaged_over) or None,
                span=span,
            )
            cells.append(cell)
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


def _mean(trial_sets: Sequence[Signals], signal: str, span: Pair | None) -> tuple[float, ...]:
    """Return a signal's mean on each axis over a span in s, or over whole trials. It is empty if that was not measured."""
    total = 0.0
    samples = 0
    for signals in trial_sets:
        values = getattr(signals, signal)
        if values is None:
            return ()
        if span:
            time = signals.segments.steps * signals.step
            values = values.compress(np.abs(time - np.mean(span)) <= np.ptp(span) / 2, axis=1)
        total = total + values.sum(axis=1)
        samples += values.shape[1]
    return tuple(np.divide(total, max(samples, 1)).tolist())

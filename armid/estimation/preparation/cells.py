"""Where the limb was in each cell of a fit."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Pair
from armid.estimation.preparation.problem import Problem
from armid.estimation.preparation.selection import GROUPING, Signals
from armid.model.cell import Cell
from armid.model.parameters import span_name


def describe_cells(problem: Problem) -> tuple[Cell, ...]:
    """As recorded."""
    cells = []
    for name in problem.layout.columns:
        trial_sets = [trial_set.equations.signals for trial_set in problem.trial_sets if trial_set.cell == name]
        trials = [trial for signals in trial_sets for trial in signals.trials]
        labels = ({trial.labels.get(key, "") for trial in trials} for key in GROUPING)
        condition, posture, movement = (found.pop() if len(found) == 1 else "" for found in labels)
        place = "/".join(filter(None, [posture, movement * ("movement" in problem.model.settings.per)]))
        for span in problem.model.spans:
            position, load, force = (
                _mean(trial_sets, key, span or problem.options.window) for key in ("position", "load", "force")
            )
            names = (span_name(name, span), condition, span_name(place, span))
            cells.append(Cell(*names, len(trials), trials[0].arm, position, load, force or None, span))
    return tuple(cells)


def corrected_cells(problem: Problem, cells: Sequence[Cell]) -> tuple[Cell, ...]:
    """`cells` under the problem's rigs."""
    return tuple(
        cell
        if trial_set.equations.rig.is_as_stated
        else next(problem.model.limb.cells_under([trial_set.equations.rig], cell, trial_set.trials[0]))
        for cell, trial_set in zip(cells, problem.trial_sets_of(cells), strict=True)
    )


def _mean(trial_sets: Sequence[Signals], signal: str, span: Pair | None) -> tuple[float, ...]:
    """Empty for a signal that was not measured."""
    total, count = 0.0, 0
    for signals in trial_sets:
        if (values := getattr(signals, signal)) is None:
            return ()
        if span:
            values = values.compress(
                np.abs(signals.segments.steps * signals.step - np.mean(span)) <= np.ptp(span) / 2, axis=1
            )
        total, count = total + values.sum(axis=1), count + values.shape[1]
    return tuple(np.divide(total, max(count, 1)).tolist())

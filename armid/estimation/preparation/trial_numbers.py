"""The number of each trial in the experiment, and the shapes of curves over those numbers."""

from collections.abc import Sequence
from dataclasses import replace

from armid.errors import TooLittleDataError
from armid.estimation.preparation.trial_signals import Signals, cell_names
from armid.model.cell import where
from armid.model.model import Model
from armid.model.variation import trial_shapes
from armid.signals.trial import Trial

_FEWEST_TRIALS_PER_AXIS = 6  # for even a straight line over the trials
_FURTHEST_FROM_PUSH = 3  # trials


def with_trial_curves(trial_sets: Sequence[Signals], model: Model) -> tuple[list[Signals], Model]:
    """Give the model the numbers of each cell's trials, and the signals the shapes over those numbers."""
    cells = cell_names(trial_sets, model.settings.per)
    trials: dict[str, list[Trial]] = {cell: [] for cell in cells}
    for cell, signals in zip(cells, trial_sets, strict=True):
        trials[cell] += signals.trials
    numbers = {cell: _numbers_on_curve(cell_trials) for cell, cell_trials in trials.items()}
    fewest = _FEWEST_TRIALS_PER_AXIS * len(model.limb.axes)
    for cell, cell_numbers in numbers.items():
        if len(cell_numbers) < fewest:
            raise TooLittleDataError(
                f'{trial_sets[0].trials[0].source or "the recording"}: [model] vary = "trial" needs at least {fewest} trials, '
                f"and there are {len(cell_numbers)}{where(cell)}. Cut a long recording into trials, or give the conditions "
                "one curve with [model] per = []."
            )
    model = model.with_variation(trials=numbers)
    return at_trial_numbers(trial_sets, cells, model), model


def _numbers_on_curve(trials: Sequence[Trial]) -> tuple[int, ...]:
    """Return the trials' numbers, without a run of unperturbed trials at either end, where a curve would be a guess."""
    pushed = [trial.number for trial in trials if not trial.unperturbed]
    first, last = min(pushed, default=0) - _FURTHEST_FROM_PUSH, max(pushed, default=0) + _FURTHEST_FROM_PUSH
    return tuple(sorted(trial.number for trial in trials if first <= trial.number <= last))


def at_trial_numbers(trial_sets: Sequence[Signals], cells: Sequence[str], model: Model) -> list[Signals]:
    """Return the signals with the value of each shape at every sample. `cells` names each trial set's cell in the model."""
    completed = []
    for cell, signals in zip(cells, trial_sets, strict=True):
        shapes = trial_shapes(model.variation.trials[cell], [trial.number for trial in signals.trials])
        at_samples = {name: values[signals.segments.trial_of] for name, values in shapes.items()}
        completed.append(replace(signals, covariates={**signals.covariates, **at_samples}))
    return completed

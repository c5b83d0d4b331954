"""The number of each trial in the experiment, and the shapes of curves over those numbers."""

from collections.abc import Sequence
from dataclasses import replace

from armid.errors import TooLittleDataError
from armid.estimation.preparation.trial_signals import Signals, cell_names
from armid.model.cell import where
from armid.model.model import Model
from armid.model.variation import trial_shapes

_FEWEST_TRIALS_PER_AXIS = 6  # for even a straight line over the trials


def with_trial_curves(trial_sets: Sequence[Signals], model: Model) -> tuple[list[Signals], Model]:
    """Give the model the numbers of each cell's trials, and the signals the shapes over those numbers."""
    cells = cell_names(trial_sets, model.settings.per)
    numbers: dict[str, list[int]] = {cell: [] for cell in cells}
    for cell, signals in zip(cells, trial_sets, strict=True):
        numbers[cell] += [trial.number for trial in signals.trials]
    fewest = _FEWEST_TRIALS_PER_AXIS * len(model.limb.axes)
    for cell, cell_numbers in numbers.items():
        if len(cell_numbers) < fewest:
            raise TooLittleDataError(
                f'{trial_sets[0].trials[0].source or "the recording"}: [model] vary = "trial" needs at least {fewest} trials, '
                f"and there are {len(cell_numbers)}{where(cell)}. Cut a long recording into trials, or give the conditions "
                "one curve with [model] per = []."
            )
    model = model.with_variation(trials={cell: tuple(sorted(cell_numbers)) for cell, cell_numbers in numbers.items()})
    return at_trial_numbers(trial_sets, cells, model), model


def at_trial_numbers(trial_sets: Sequence[Signals], cells: Sequence[str], model: Model) -> list[Signals]:
    """Return the signals with the value of each shape at every sample. `cells` names each trial set's cell in the model."""
    completed = []
    for cell, signals in zip(cells, trial_sets, strict=True):
        shapes = trial_shapes(model.variation.trials[cell], [trial.number for trial in signals.trials])
        at_samples = {name: values[signals.segments.trial_of] for name, values in shapes.items()}
        completed.append(replace(signals, covariates={**signals.covariates, **at_samples}))
    return completed

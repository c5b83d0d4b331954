"""The number of each trial in the experiment, which must not change when another trial is left out."""

from collections.abc import Sequence
from dataclasses import replace

from armid.signals.trial import Trial
from armid.tables import natural_order

_MOST_DIGITS = 6  # A longer name is an identifier or a time, and no count.


def numbered(trials: Sequence[Trial], excluded: Sequence[Trial], cell_labels: Sequence[str]) -> list[Trial]:
    """Return the trials with their `number`, counted from 1.

    That is a trial's name, if all are whole numbers and none recurs among trials that agree in the `cell_labels`. Names
    that start at 0 are raised by 1. Otherwise it is the trial's place in the recording.
    """
    names = [trial.name for trial in trials]
    keys = {(trial.name.lstrip("0"), *map(trial.labels.get, cell_labels)) for trial in trials}
    if len(keys) == len(trials) and all(name.isdecimal() and len(name) <= _MOST_DIGITS for name in names):
        starts_at_zero = any(not trial.name.strip("0") for trial in (*trials, *excluded))
        numbers = [int(name) + starts_at_zero for name in names]
    elif sorted(set(names), key=natural_order) == names:  # the excluded trials' names then show where they were
        all_names = sorted({*names, *(trial.name for trial in excluded)}, key=natural_order)
        place_of = {name: place for place, name in enumerate(all_names, 1)}
        numbers = [place_of[name] for name in names]
    else:
        numbers = list(range(1, len(trials) + 1))
    return [replace(trial, number=number) for trial, number in zip(trials, numbers, strict=True)]

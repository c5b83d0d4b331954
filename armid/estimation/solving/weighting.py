"""A group's equations whitened by their own residual, and their instrument. The survey and the method share them."""

import functools
import weakref
from dataclasses import dataclass, replace

from armid.arrays import Array
from armid.estimation.preparation.problem import TrialSet
from armid.estimation.solving.instruments import Instrument, model_instrument
from armid.signals.whitening import innovation_filter, whiten


@dataclass(frozen=True, eq=False)
class WhitenedEquations:
    """`data` are the group's, through the `innovation` filter."""

    trial_set: TrialSet
    innovation: Array
    data: Array

    @functools.cached_property
    def instrument(self) -> Instrument:
        return model_instrument(self.trial_set, self.data, self.innovation)


def weighted_by(trial_set: TrialSet, residual: Array, floor: float) -> WhitenedEquations:
    rows = trial_set.equations
    innovation = innovation_filter(residual, rows.target, rows.segments, floor)
    return WhitenedEquations(trial_set, innovation, whiten(rows.data, innovation, rows.segments))


def weighted(trial_set: TrialSet, values: Array, floor: float) -> WhitenedEquations:
    """By the residual of these `values`, one for each column. A group's latest is kept for as long as the group is."""
    key = values.tobytes(), floor
    if trial_set not in _LATEST or _LATEST[trial_set][0] != key:
        _LATEST[trial_set] = (
            key,
            weighted_by(replace(trial_set), trial_set.equations.residual(values), floor),
        )  # a copy holds no key
    return _LATEST[trial_set][1]


_LATEST = weakref.WeakKeyDictionary[TrialSet, tuple[tuple[bytes, float], WhitenedEquations]]()

"""A group's equations whitened by their own residual, and their instrument. The survey and the method share them."""

import functools
import weakref
from dataclasses import dataclass, replace

from armid.arrays import Array
from armid.estimation.preparation.problem import Group
from armid.estimation.solving.instruments import Instrument, model_instrument
from armid.signals.whitening import innovation_filter, whiten


@dataclass(frozen=True, eq=False)
class Weighted:
    """`data` are the group's, through the `innovation` filter."""

    group: Group
    innovation: Array
    data: Array

    @functools.cached_property
    def instrument(self) -> Instrument:
        return model_instrument(self.group, self.data, self.innovation)


def weighted_by(group: Group, residual: Array, floor: float) -> Weighted:
    rows = group.equations
    innovation = innovation_filter(residual, rows.target, rows.segments, floor)
    return Weighted(group, innovation, whiten(rows.data, innovation, rows.segments))


def weighted(group: Group, values: Array, floor: float) -> Weighted:
    """By the residual of these `values`, one for each column. A group's latest is kept for as long as the group is."""
    key = values.tobytes(), floor
    if group not in _LATEST or _LATEST[group][0] != key:
        _LATEST[group] = (
            key,
            weighted_by(replace(group), group.equations.residual(values), floor),
        )  # a copy holds no key
    return _LATEST[group][1]


_LATEST = weakref.WeakKeyDictionary[Group, tuple[tuple[bytes, float], Weighted]]()

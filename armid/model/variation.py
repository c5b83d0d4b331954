"""K and B that vary, with covariates or smoothly over the trial: K = K0 + Σ Kn × factor n.

Each Kn is a term of its own, whose columns are those of K times its factor.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from armid.arrays import Array, Pair
from armid.mechanics.regressor import Column, Motion, diagonal_columns
from armid.model.terms import Term


@dataclass(frozen=True)
class Variation:
    """What the data decided about the model's terms. A saved fit holds it.

    Attributes:
        window: The span in s over which k11 and the others are the curves' means.
        margin: How far in s the curves reach past it.
        waves: The number of cosines in the curve of K and of B, by the name of the term.
        gaps: The spans in s in which the input does not show a curve, by its name, such as "b11" or "b11[stiff]".
        typical: Each covariate's least, mean and greatest value.
        sampled: The covariates that change within a trial.
        sides: For each axis, 1 if its stretch reflex answers a rising position and −1 if it answers a falling one.
    """

    window: Pair = (0.0, 0.0)
    margin: float = 0.0
    waves: Mapping[str, int] = field(default_factory=dict)
    typical: Mapping[str, Sequence[float]] = field(default_factory=dict)
    sampled: Sequence[str] = ()
    sides: Sequence[int] = ()
    gaps: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)

    def is_in_gap(self, name: str, time: Array) -> Array:
        """Say whether the curve of this name is not seen at each time in s. A margin is like the window's nearest end."""
        starts, ends = np.reshape(self.gaps.get(name, ()), (-1, 2)).T
        inside = np.clip(time, *self.window)[..., None]
        return ((inside > starts) & (inside < ends)).any(axis=-1)

    def wave(self, count: int, time: Array) -> Array:
        """Return cos(π count (t − t0) / T) at these times in s, less its mean over the window.

        The curves begin at t0 and last for T, which is the window with a margin at each end.
        """
        first, last = self.window
        start = first - self.margin
        frequency = np.pi * count / (last - first + 2 * self.margin)
        integral = (np.sin(frequency * (last - start)) - np.sin(frequency * (first - start))) / frequency
        return np.cos(frequency * np.maximum(np.asarray(time) - start, 0)) - integral / (last - first)


def varied_terms(terms: Sequence[Term], covariates: Sequence[str], variation: Variation, indices: str) -> list[Term]:
    """Return, for those of `terms` that are a cell's own matrix, a slope for each covariate and the cosines of its curve."""
    varied = []
    for term in terms:
        if not (term.per_cell and term.entries):
            continue
        for name in covariates:
            slope = _times_factor(term, name, functools.partial(_covariate, name))
            varied.append(replace(slope, unit=f"{term.unit} per unit of {name}", covariate=name))
        for count in range(1, variation.waves.get(term.name, 0) + 1):
            cosine = _times_factor(term, f"wave{count}", functools.partial(_wave, variation, count))
            varied.append(replace(cosine, shapes_a_curve=True))
    return varied + [_voluntary_load(name, indices) for name in variation.sampled]


def _times_factor(term: Term, label: str, factor: Callable[[Motion], Array]) -> Term:
    entries = {f"{name}:{label}": entry for name, entry in term.entries.items()}
    return replace(
        term,
        name=f"{term.name}:{label}",
        names=tuple(entries),
        entries=entries,
        columns=functools.partial(_columns_times_factor, term, factor),
        order=None,
        constraint="",
        varies=term.name,
        factor=factor,
    )


def _columns_times_factor(term: Term, factor: Callable[[Motion], Array], motion: Motion) -> Sequence[Column]:
    # No trial's offset absorbs a factor times the mean position, so the position counts from its mean.
    centred = replace(motion, position=motion.position - motion.position.mean(axis=-1, keepdims=True))
    factors = factor(motion)
    columns = []
    for column in term.columns(centred):
        columns.append([None if entry is None else entry * factors for entry in column])
    return columns


def _voluntary_load(covariate: str, indices: str) -> Term:
    """An effort that changes K within a trial changes the subject's own load too, and no offset absorbs that."""
    return Term(
        name=f"load:{covariate}",
        names=tuple(f"load{index}:{covariate}" for index in indices),
        unit=f"load per unit of {covariate}",
        columns=functools.partial(_covariate_on_each_axis, covariate),
        per_cell=True,
        factor=functools.partial(_covariate, covariate),
        covariate=covariate,
    )


def _covariate(name: str, motion: Motion) -> Array:
    return motion.covariates[name]


def _covariate_on_each_axis(name: str, motion: Motion) -> Sequence[Column]:
    return diagonal_columns(np.broadcast_to(motion.covariates[name], motion.position.shape))


def _wave(variation: Variation, count: int, motion: Motion) -> Array:
    return variation.wave(count, motion.time)

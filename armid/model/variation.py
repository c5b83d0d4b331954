"""K and B that vary, with covariates, smoothly over the trial, or from trial to trial: K = K0 + Σ Kn × factor n.

Each Kn is a term of its own, whose columns are those of K times its factor.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from armid.arrays import Array, Pair
from armid.mechanics.regressor import Column, Motion, diagonal_columns
from armid.model.terms import Term

MOST_TRIAL_SHAPES = 6
_BREAK = 10  # times the usual spacing of a cell's trials, which random interleaving hardly ever gives


@dataclass(frozen=True)
class Variation:
    """What the data decided about the model's terms. A saved fit holds it.

    Attributes:
        window: The span in s over which k11 and the others are the curves' means.
        margin: How far in s the curves reach past it.
        waves: The number of cosines, or of shapes over the trials, in the curve of K and of B, by the name of the term.
        gaps: The spans in s in which the input does not show a curve, by its name, such as "b11" or "b11[stiff]".
        typical: Each covariate's least, mean and greatest value.
        sampled: The covariates that change within a trial.
        sides: For each axis, 1 if its stretch reflex answers a rising position and −1 if it answers a falling one.
        trials: The numbers of each cell's trials, if the curves run over those and not over time.
        travel: The least and the greatest angle of each cell in rad, in a model for large stretches.
        threshold_side: 1 if a reflex with a threshold answers a rising angle, and −1 if it answers a falling one.
        held: The parameters that the data do not give, by name, with the values that they are held at.
    """

    window: Pair = (0.0, 0.0)
    margin: float = 0.0
    waves: Mapping[str, int] = field(default_factory=dict)
    typical: Mapping[str, Sequence[float]] = field(default_factory=dict)
    sampled: Sequence[str] = ()
    sides: Sequence[int] = ()
    gaps: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    trials: Mapping[str, Sequence[int]] = field(default_factory=dict)
    travel: Mapping[str, Pair] = field(default_factory=dict)
    threshold_side: int = 1
    held: Mapping[str, float] = field(default_factory=dict)

    @property
    def whole_travel(self) -> Pair:
        angles = np.ravel(list(self.travel.values()))
        return float(angles.min()), float(angles.max())

    @property
    def is_over_time(self) -> bool:
        """Whether K and B are curves over the time within a trial."""
        return bool(self.waves) and not self.trials

    def span_of_trials(self, cell: str) -> tuple[int, int]:
        return min(self.trials[cell]), max(self.trials[cell])

    def breaks_in_trials(self, cell: str) -> list[tuple[int, int]]:
        """Return the last trial before, and the first after, each long run of trials that belong to other cells."""
        numbers = np.sort(self.trials[cell])
        spacing = np.diff(numbers)
        breaks = np.flatnonzero(spacing > _BREAK * np.median(spacing))
        return [(int(numbers[index]), int(numbers[index + 1])) for index in breaks]

    def covers_trials(self, cell: str, numbers: Array) -> Array:
        """Say whether each number lies among the cell's trials, and not before or after them or in a break."""
        first, last = self.span_of_trials(cell)
        is_covered = (numbers >= first) & (numbers <= last)
        for before, after in self.breaks_in_trials(cell):
            is_covered &= (numbers <= before) | (numbers >= after)
        return is_covered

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


def trial_shapes(fitted: Sequence[int], numbers: ArrayLike) -> dict[str, Array]:
    """Return the shapes of a curve over the `fitted` trials, at these numbers. Each has a mean of 0 and an SD of 1 there.

    They are orthogonal polynomials of rising degree in √(n − first + 1). Learning is quickest at first, and the root
    spreads those trials out, so that a low degree follows an exponential with any time constant.
    """
    first, last = min(fitted), max(fitted)
    degree = min(MOST_TRIAL_SHAPES, len(set(fitted)) - 1)

    def powers(trials: ArrayLike) -> Array:
        root = np.sqrt(np.clip(trials, first, last) - first + 1.0)
        return np.polynomial.chebyshev.chebvander(2 * (root - 1) / (np.sqrt(last - first + 1) - 1) - 1, degree)

    at_fitted = powers(fitted)
    triangle = np.linalg.cholesky(at_fitted.T @ at_fitted / len(fitted))
    shapes = np.linalg.solve(triangle, powers(numbers).T)
    return {f"trend{count}": shapes[count] for count in range(1, degree + 1)}


def varied_terms(terms: Sequence[Term], covariates: Sequence[str], variation: Variation, indices: str) -> list[Term]:
    """Return, for those of `terms` that are a cell's own matrix, a slope for each covariate and the cosines of its curve."""
    varied = []
    for term in terms:
        if not (term.per_cell and term.entries):
            continue
        for name in covariates:
            slope = _times_covariate(term, name)
            varied.append(replace(slope, unit=f"{term.unit} per unit of {name}", covariate=name))
        for count in range(1, variation.waves.get(term.name, 0) + 1):
            if variation.trials:
                shape = _times_covariate(term, f"trend{count}")
            else:
                shape = _times_factor(term, f"wave{count}", functools.partial(_wave, variation, count))
            varied.append(replace(shape, shapes_a_curve=True))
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


def _times_covariate(term: Term, name: str) -> Term:
    factor = functools.partial(_covariate, name)
    return replace(_times_factor(term, name, factor), columns=functools.partial(_departure_times_factor, term, factor))


def _departure_times_factor(term: Term, factor: Callable[[Motion], Array], motion: Motion) -> Sequence[Column]:
    """K and B act on the departure from the plan. Subtracting the mean trial sees to that only for equal factors."""
    if motion.less_plan:
        lagged = None if motion.lagged_velocity is None else motion.less_plan(motion.lagged_velocity)
        position, velocity = motion.less_plan(motion.position), motion.less_plan(motion.velocity)
        motion = replace(motion, position=position, velocity=velocity, lagged_velocity=lagged)
    return _columns_times_factor(term, factor, motion)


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

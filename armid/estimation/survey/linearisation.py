"""The problem about its present rig and values, with a column for every flaw and departure."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import has_instrument
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.solving.command_filter import from_command
from armid.estimation.solving.instruments import best_instrument, first_stage_fitted, plain_instrument
from armid.estimation.solving.weighting import WhitenedEquations, weighted, weighted_by
from armid.estimation.survey import departures
from armid.estimation.survey.block import Block, block_of, white_variances
from armid.estimation.survey.departures import Departure
from armid.estimation.survey.flaws import Unknown, flaw_columns
from armid.estimation.survey.regression import Regression
from armid.signals.whitening import FLOOR, FLOOR_WITHOUT_INSTRUMENT, innovation_filter, whiten_columns

_ELASTIC = Departure("", "K itself")
_FAIR_SHARE = 16  # a cell that knows so many times less of a parameter than the mean cell does leaves it to the others


@dataclass(frozen=True, eq=False)
class Linearisation:
    """The regression's coefficients are the `unknowns`, in their widths, and then the `departures`.

    energy    the sum of the whitened load's squares
    reversal  where there is no true instrument, the same regression with the load as one
    response  (parameters, coefficients): how far each moves the estimates that are reported
    log_variance  of the residual's innovations, which a good step lowers
    """

    problem: Problem
    values: Array
    unknowns: Sequence[Unknown]
    departures: Sequence[Departure]
    present: Array
    regression: Regression
    energy: float
    reversal: Regression | None
    response: Array
    log_variance: float
    parts: Sequence["_Part"]

    @property
    def blocks(self) -> list[Block]:
        return [part.blocks[0] for part in self.parts]

    @property
    def elastic(self) -> list[tuple[Array, Array]]:
        """For each group, the whitened column of K itself and its instrument."""
        return [part.elastic for part in self.parts if part.elastic]

    def without_extra_rows(self) -> "Linearisation":
        """For when the model's checks are done."""
        return replace(self, parts=[part._replace(blocks=[part.blocks[0].without_extra_rows()]) for part in self.parts])

    def parameters(self, coefficients: Array) -> Array:
        return self.values + self.regression.at_zero + self.regression.response @ coefficients

    def of_cell(self, cell: str) -> "Linearisation":
        """As that cell's trials alone have it, but for any shared parameter that only the other cells determine."""
        trial_sets, parts = zip(
            *(
                (trial_set, part)
                for trial_set, part in zip(self.problem.trial_sets, self.parts, strict=True)
                if trial_set.cell == cell
            ),
            strict=True,
        )
        own, about = self.problem.layout.columns[cell], self.problem.values
        layout, about = self.problem.layout.of_cell(cell), None if about is None else about[own]
        problem = replace(self.problem, trial_sets=trial_sets, layout=layout, values=about)
        is_shared = np.array([not parameter.cell for parameter in layout.parameters])
        limit = _FAIR_SHARE * len(self.problem.layout.columns) * self._variances[own] + 1e-300
        while (excess := is_shared * white_variances(problem, [part.blocks[0] for part in parts]) / limit).max() > 1:
            if problem.layout.expand.shape[1] == 1:
                break
            held = problem.layout.expand @ problem.layout.expand[excess.argmax()] > 0  # with any that is tied to it
            problem = replace(problem, layout=problem.layout.holding(held, self.values[own]))
        return _joined(problem, self.values[own], self.unknowns, parts, self.present)

    @functools.cached_property
    def _variances(self) -> Array:
        return white_variances(self.problem, self.blocks)

    def split(self, unknowns: Sequence[Unknown]) -> "Linearisation":
        """With other `unknowns`, each one of the present ones for some of the groups. No column changes."""
        parts = []
        for index, part in enumerate(self.parts):
            places = {(own.key, own.axis): at for at, own in enumerate(unknowns) if own.reaches(index)}
            moved = [places.get((own.key, own.axis), -1) for own in self.unknowns]
            extra = np.append(moved, len(unknowns) + np.arange(len(self.departures))).astype(int)[part.blocks[0].extra]
            parts.append(part._replace(blocks=[replace(block, extra=extra) for block in part.blocks]))
        present = np.append(_present(self.problem, unknowns), np.zeros(len(self.departures)))
        return _joined(self.problem, self.values, unknowns, parts, present)


def predicted(problem: Problem, trial_set: TrialSet, data: Array) -> Array:
    return best_instrument(trial_set, data).predicted if has_instrument(problem) else data


def from_signal(trial_set: TrialSet, signal: Array, data: Array) -> Array:
    """`data` as a linear filter of `signal` (channels, rows) predicts them."""
    rows = trial_set.equations
    own = replace(rows, command=signal, command_segments=rows.segments, command_rows=np.arange(signal.shape[1]))
    return from_command(replace(trial_set, equations=own), data)


def linearise(
    problem: Problem,
    values: Array,
    unknowns: Sequence[Unknown],
    allowed: Mapping[Departure, float],
    floor: float = 0.0,
    effective: Array | None = None,
) -> Linearisation:
    """`values` are the model's parameters. The whitening is that of what the `allowed` departures leave.

    Those are shares of the `effective` K and B, which include them, and so stay put while the departures are fitted.
    """
    effective = values if effective is None else effective
    present = _present(problem, unknowns)
    floor = floor or _floor(problem)
    parts = [
        _whitened(problem, index, values, effective, unknowns, allowed, floor)
        for index in range(len(problem.trial_sets))
    ]
    return _joined(problem, values, unknowns, parts, np.array(present + [0.0] * len(parts[0].departures)))


def _floor(problem: Problem) -> float:
    return FLOOR if has_instrument(problem) else FLOOR_WITHOUT_INSTRUMENT


def log_variance_at(problem: Problem, values: Array, allowed: Mapping[Departure, float], effective: Array) -> float:
    """The `log_variance` that `linearise` would give, at a small part of its cost."""
    found = []
    for trial_set in problem.trial_sets:
        rows = trial_set.equations
        residual = rows.residual(values[problem.layout.columns[trial_set.cell]])
        if any(allowed.values()):
            linear, curved, _ = _departure_columns(problem, trial_set, effective)
            load = sum(
                (allowed.get(kind, 0.0) * own for kind, own in (linear | curved).items()), np.zeros(rows.load.shape)
            )
            residual = residual - rows.smoother.columns(load[None])[..., 0]
        found.append(_log_variance(innovation_filter(residual, rows.target, rows.segments, _floor(problem))))
    return float(np.mean(found))


def _log_variance(innovation: Array) -> float:
    return -2 * float(np.log(np.diag(innovation[-1, :, -1])).mean())


def _present(problem: Problem, unknowns: Sequence[Unknown]) -> list[float]:
    rigs = problem.rigs
    return [0.0 if unknown.key == "relaxation" else unknown.of(rigs) / unknown.width for unknown in unknowns]


def _joined(
    problem: Problem, values: Array, unknowns: Sequence[Unknown], parts: Sequence["_Part"], at_present: Array
) -> Linearisation:
    kinds, energy = parts[0].departures, sum(part.energy for part in parts)
    regression, *reversal = (
        Regression(problem, own, len(at_present)) for own in zip(*(part.blocks for part in parts), strict=False)
    )
    return Linearisation(
        problem,
        values,
        unknowns,
        kinds,
        at_present,
        regression,
        energy,
        (*reversal, None)[0],
        regression.response,
        float(np.mean([part.log_variance for part in parts])),
        parts,
    )


def as_reported(point: Linearisation) -> Linearisation:
    """Without a true instrument the estimates are least squares', which weights all frequencies alike, and responds so."""
    if has_instrument(point.problem):
        return point
    return replace(point, response=linearise(point.problem, point.values, point.unknowns, {}, floor=1e3).response)


class _Part(NamedTuple):
    blocks: list[Block]
    departures: list[Departure]
    elastic: tuple[Array, Array] | None
    energy: float
    log_variance: float


def _whitened(
    problem: Problem,
    index: int,
    values: Array,
    effective: Array,
    unknowns: Sequence[Unknown],
    allowed: Mapping[Departure, float],
    floor: float,
) -> _Part:
    """One group's columns and their instrument; where that is no true one, a second block has the load's prediction."""
    trial_set, reached = (
        problem.trial_sets[index],
        [at for at, unknown in enumerate(unknowns) if unknown.reaches(index)],
    )
    rows, own = trial_set.equations, values[problem.layout.columns[trial_set.cell]]
    flaws = flaw_columns(problem, index, [unknowns[at] for at in reached], values)
    linear, curved, foreseen = _departure_columns(problem, trial_set, effective)
    smooth = np.array([*flaws, *linear.values(), *curved.values(), *foreseen]).reshape(-1, *rows.load.shape)
    extra, kinds = rows.smoother.with_offsets(smooth), [*linear, *curved]
    known = np.array([0.0] * len(flaws) + [allowed.get(kind, 0.0) for kind in kinds])
    if known.any():
        explained = rows.segments.centred(np.tensordot(known, extra[: len(known)], 1), axis=1)
        model = weighted_by(trial_set, rows.residual(own) - explained, floor)
    else:
        model = weighted(trial_set, own, floor)
    # K's own column makes way for its products with functions of time. It is instrumented first, and then multiplied.
    changes = departures.changes_in_time(trial_set) if linear else {}
    kinds = [*(kind for kind in kinds if kind != _ELASTIC), *changes]
    straight = slice(len(own), len(own) + len(flaws) + len(linear))
    bent = slice(straight.stop, straight.stop + len(curved))
    data = np.empty((bent.stop + max(len(foreseen), len(changes), 1), *rows.load.T.shape))
    data[: len(own)] = model.data[..., :-1].T
    whiten_columns(extra, model.innovation, rows.segments, out=data[len(own) : len(own) + len(extra)])
    size = len(own) + len(flaws) + len(kinds)
    sides = [data, *_instruments(problem, model, data, straight, bent, max(size, bent.stop))]
    elastic = (data[straight.stop - 1].T.copy(), sides[1][straight.stop - 1].T.copy()) if linear else None
    for side in sides if linear else ():
        _multiply_out(side, straight.stop - 1, len(curved), list(changes.values()))
    columns = np.array([*reached, *range(len(unknowns), len(unknowns) + len(kinds))], dtype=int)
    present = np.append(_present(problem, [unknowns[at] for at in reached]), np.zeros(len(kinds)))
    solved = np.array([bool(unknowns[at].flaw) for at in reached] + [True] * len(kinds), dtype=bool)
    left = model.data @ np.append(-own, 1.0)
    return _Part(
        [
            block_of(data[: size + 1], side[:size], left, columns, present, solved, trial_set.bounds)
            for side in sides[1:]
        ],
        kinds,
        elastic,
        float(np.square(model.data[..., -1]).sum()),
        _log_variance(model.innovation),
    )


def _instruments(
    problem: Problem, model: WhitenedEquations, data: Array, straight: slice, bent: slice, size: int
) -> list[Array]:
    """Each (size, rows, axes), for `data` that hold the model's columns, the `straight`, the `bent`, and those as foreseen."""
    trial_set, first = model.trial_set, np.empty((size, *data.shape[1:]))
    first[bent] = data[bent.stop : 2 * bent.stop - bent.start]
    if has_instrument(problem):
        first[: straight.start] = model.instrument.predicted[..., :-1].T
        first[straight] = first_stage_fitted(model.instrument, trial_set, data[straight].T).T
        return [first]
    first[: straight.stop] = data[: straight.stop]
    if trial_set.equations.swings_freely:
        return [first]
    by_load = np.empty(first.shape)
    by_load[: straight.stop] = from_signal(trial_set, trial_set.equations.load, data[: straight.stop].T).T
    by_load[bent] = data[bent]
    return [first, by_load]


def _multiply_out(columns: Array, at: int, following: int, factors: Sequence[Array]) -> None:
    """Take out column `at`, move the `following` ones up, and put its product with each of the `factors` (rows,) next."""
    products = np.array(factors).repeat(columns.shape[2], axis=1).reshape(-1, *columns.shape[1:]) * columns[at]
    columns[at : at + following] = columns[at + 1 : at + 1 + following]
    columns[at + following : at + following + len(products)] = products


def _departure_columns(
    problem: Problem, trial_set: TrialSet, values: Array
) -> tuple[dict[Departure, Array], dict[Departure, Array], list[Array]]:
    """Those that are linear in the motion, those that are not, and the latter of the motion that was foreseen."""
    model, rows = problem.model, trial_set.equations
    if not model.stiffness:
        return {}, {}, []
    matrices = {model.terms[name].order: matrix for name, matrix in problem.matrices(trial_set, values).items()}
    stiffness, damping = matrices[0], matrices.get(1, matrices[0] / 10)
    shift = departures.displacement(trial_set)
    guess = shift
    if has_instrument(problem):
        foreseen = first_stage_fitted(
            plain_instrument(trial_set), trial_set, rows.smoother.columns(rows.position[None])
        )
        guess = departures.like_displacement(trial_set, foreseen[..., 0], shift)
    size = np.sqrt(np.mean(np.square([shift, departures.rate_of(trial_set, shift)]), axis=2, keepdims=True)) + 1e-12
    curved, guessed = (departures.nonlinear_columns(trial_set, own, size, stiffness, damping) for own in (shift, guess))
    linear = departures.delayed_columns(trial_set, stiffness, damping) | {_ELASTIC: stiffness @ rows.position}
    return linear, curved, list(guessed.values())

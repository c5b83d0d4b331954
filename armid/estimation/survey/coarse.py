"""Where to start the search. A grip, or a long delay, is far from linear and has false minima, so a grid comes first."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.survey.flaws import Unknown
from armid.estimation.survey.linearisation import predicted
from armid.model.rig import Rig

_LONG_DELAYS = np.array([-0.04, -0.025, -0.012, 0.012, 0.025, 0.04])  # s
_RELAXATIONS = (0.003, 0.008, 0.016, 0.03, 0.06)  # s
_COMPLIANCES = np.append(0, np.geomspace(0.1, 15, 24))  # widths
_SMALL = 1e-3  # of a width


def coarse_rigs(problem: Problem, unknowns: Sequence[Unknown]) -> tuple[list[Rig], float]:
    """Each group's best rig on the grid, and the share of the residual's variance that those leave."""
    costs = [_plain_cost(problem)]
    starts = [problem]
    if any(own.key == "delay" for own in unknowns):
        costs += [_plain_cost(_delayed(problem, delay)) for delay in _LONG_DELAYS]
        if min(costs[1:]) < costs[0]:
            starts.append(_delayed(problem, _LONG_DELAYS[np.argmin(costs[1:])]))
    rigs, left = min((_on_the_grid(start, unknowns) for start in starts), key=lambda found: found[1])
    return rigs, left / costs[0]


def _delayed(problem: Problem, delay: float) -> Problem:
    return problem.with_rigs([rig.shifted("delay", delay) for rig in problem.rigs])


def _plain_cost(problem: Problem) -> float:
    return sum(float(_costs(problem, trial_set, [], None)[0, 0, 0]) for trial_set in problem.trial_sets)


def _on_the_grid(problem: Problem, unknowns: Sequence[Unknown]) -> tuple[list[Rig], float]:
    grips: list[Unknown | None] = [own for own in unknowns if own.key == "compliance"]
    linear = [own for own in unknowns if own.key in ("delay", "rotation_deg")]
    rigs, left, delays = problem.rigs, 0.0, []
    for grip in grips or [None]:
        members = [at for at in range(len(rigs)) if not grip or grip.reaches(at)]
        grid = np.sum([_costs(problem, problem.trial_sets[at], linear, grip) for at in members], axis=0)
        row, column = np.unravel_index(np.argmin(grid[..., 0]), grid.shape[:2])
        left, delay = left + grid[row, column, 0], grid[row, column, 1] / len(members)
        delays.append(delay)
        for at in members if grip and column else ():
            assert grip
            # The grid's grip was driven by the late force, which made it look quicker to give than it is.
            relaxation = max(_RELAXATIONS[row] + delay, 0) - Rig.relaxation
            rigs[at] = (
                rigs[at].shifted("compliance", _COMPLIANCES[column] * grip.width).shifted("relaxation", relaxation)
            )
    return [rig.shifted("delay", np.clip(np.mean(delays), -0.01, 0.01)) for rig in rigs], float(left)


def _costs(problem: Problem, trial_set: TrialSet, linear: Sequence[Unknown], grip: Unknown | None) -> Array:
    """(relaxations, compliances, 2): the residual's relative variance and the delay, with the `linear` flaws free too.

    The columns are taken as linear in the compliance, so the whole grid follows from a few cross-products.
    """
    rows, width = trial_set.equations, trial_set.equations.data.shape[2]

    def slope(rig: Rig) -> Array:
        return (rows.with_rig(rig, problem.model).data - rows.data) / _SMALL

    extra = [slope(rows.rig.shifted(own.key, _SMALL * own.width))[..., -1:] for own in linear]
    gripped = rows.rig.shifted("compliance", _SMALL * grip.width) if grip else rows.rig
    slopes = [slope(gripped.shifted("relaxation", lag - Rig.relaxation)) for lag in (_RELAXATIONS if grip else ())]
    data = np.concatenate([*slopes, *extra, rows.data], axis=2)
    flat, foreseen = (own.reshape(-1, data.shape[2]) for own in (data, predicted(problem, trial_set, data)))
    crossed, squared = foreseen.T @ flat, flat.T @ flat
    products, squares = (_at_each_point(own, len(slopes), width) for own in (crossed, squared))
    norm = np.sqrt(np.diagonal(squares, axis1=2, axis2=3)[..., :-1, None]) + 1e-150
    inverse = np.linalg.pinv(products[..., :-1, :-1] / (norm * norm.swapaxes(2, 3)), 1e-7)
    values = (inverse @ (products[..., :-1, -1:] / norm) / norm)[..., 0]
    delay = -values[..., : len(linear)] @ np.array([own.width * (own.key == "delay") for own in linear])
    own, missed = values[..., len(linear) :], np.dstack([-values, np.ones(values.shape[:2])])
    # Against the load of the recorded motion, since a soft grip could shrink the residual by cancelling the force.
    load = np.einsum("rci,ij,rcj->rc", own, squared[-width:-1, -width:-1], own)
    return np.dstack([np.einsum("rci,rcij,rcj->rc", missed, squares, missed) / load, delay])


def _at_each_point(products: Array, relaxations: int, width: int) -> Array:
    """(relaxations, compliances, columns, columns), from the products of each relaxation's `width` slopes and the columns.

    The slopes are those of the last `width` columns by the compliance.
    """
    first = relaxations * width
    if not relaxations:
        return products[None, None]
    found = np.tile(products[first:, first:], (relaxations, len(_COMPLIANCES), 1, 1))
    compliance = _COMPLIANCES[:, None, None]
    for row, own in enumerate(slice(at, at + width) for at in range(0, first, width)):
        found[row, :, -width:] += compliance * products[own, first:]
        found[row, :, :, -width:] += compliance * products[first:, own]
        found[row, :, -width:, -width:] += compliance**2 * products[own, own]
    return found

"""Where to start the search. Some effects are far from linear and have false minima, so a coarse grid comes first.

An effect asks for that by giving its parameters a `grid` or `far_starts`. The fits here are not whitened, and take the
columns to be linear in the effect's size, so that the whole grid follows from a few sums of products.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.estimation.methods.linear import has_instrument
from armid.estimation.preparation.problem import Problem, TrialSet
from armid.estimation.selection.coefficients import STEP, RigCoefficient
from armid.estimation.solving.instruments import best_instrument
from armid.rig.registry import Rig

_LEAST_SINGULAR_VALUE = 1e-7  # of the largest. The columns are finite differences, and hold no more digits than that.


@dataclass(frozen=True, eq=False)
class GridStart:
    """The rig of each trial set at the best point, and the residual's relative variance there."""

    rigs: list[Rig]
    cost: float


@dataclass(frozen=True)
class _Grid:
    """The coefficients of one effect in one part of the experiment: its size and, if it has one, its shape."""

    size: RigCoefficient
    shape: RigCoefficient | None

    @property
    def sizes(self) -> Array:
        """The sizes to try, in prior standard deviations."""
        return np.array(self.size.parameter.grid)

    @property
    def shape_steps(self) -> list[dict[str, float]]:
        """The shapes to try, each as a step from the default."""
        if not self.shape:
            return [{}]
        parameter = self.shape.parameter
        return [{parameter.name: value - parameter.default} for value in parameter.grid or (parameter.default,)]


def best_start(problem: Problem, coefficients: Sequence[RigCoefficient]) -> GridStart:
    """Return the best start for these coefficients. Its `cost` is a share of the cost without any effect."""
    searched = [
        coefficient
        for coefficient in coefficients
        if not (coefficient.effect.is_auxiliary or coefficient.effect.is_part_of_limb)
    ]
    plain_cost = _cost_without_grid(problem)
    origins = [problem]
    for coefficient in searched:
        far = [_shifted(problem, coefficient, step) for step in coefficient.parameter.far_starts]
        costs = [_cost_without_grid(origin) for origin in far]
        if min(costs, default=np.inf) < plain_cost:
            origins.append(far[int(np.argmin(costs))])
    best = min((_best_on_grids(origin, searched) for origin in origins), key=lambda start: start.cost)
    return GridStart(best.rigs, best.cost / plain_cost)


def _shifted(problem: Problem, coefficient: RigCoefficient, step: float) -> Problem:
    return problem.with_rigs([rig.shifted(coefficient.parameter, step) for rig in problem.rigs])


def _cost_without_grid(problem: Problem) -> float:
    return sum(float(_fit_grid(problem, trial_set, [], None)[0][0, 0]) for trial_set in problem.trial_sets)


def _grids(coefficients: Sequence[RigCoefficient]) -> list[_Grid]:
    grids = []
    for size in coefficients:
        if size.parameter.grid and not size.is_shape:
            shapes = [
                other
                for other in coefficients
                if other.parameter.acts_through == size.parameter.name and other.part == size.part
            ]
            grids.append(_Grid(size, shapes[0] if shapes else None))
    return grids


def _best_on_grids(problem: Problem, coefficients: Sequence[RigCoefficient]) -> GridStart:
    """Find the best point of each grid, with the coefficients that have no grid fitted as linear at every point."""
    grids = _grids(coefficients)
    gridded_effects = {grid.size.effect for grid in grids}
    linear = [coefficient for coefficient in coefficients if coefficient.effect not in gridded_effects]
    rigs = problem.rigs
    cost = 0.0
    linear_steps_by_grid = []
    passes: Sequence[_Grid | None] = grids if grids else [None]
    for grid in passes:
        members = [index for index in range(len(rigs)) if not grid or grid.size.applies_to(index)]
        fits = [_fit_grid(problem, problem.trial_sets[index], linear, grid) for index in members]
        costs = np.sum([set_costs for set_costs, _ in fits], axis=0)
        shape, size = np.unravel_index(np.argmin(costs), costs.shape)
        # Each gridded effect's passes cover all trial sets once, so this is the mean of the effects' costs.
        cost += float(costs[shape, size]) / max(len(gridded_effects), 1)
        linear_steps = np.mean([set_steps[shape, size] for _, set_steps in fits], axis=0)
        linear_steps_by_grid.append(linear_steps)
        if grid:
            best = _by_name(linear, linear_steps) | grid.shape_steps[shape]
            best[grid.size.parameter.name] = grid.sizes[size] * grid.size.search_sd
            for index in members:
                rigs[index] = rigs[index].with_steps(grid.size.effect.start_from_grid(best))

    best = _by_name(linear, np.mean(linear_steps_by_grid, axis=0))
    for effect in dict.fromkeys(coefficient.effect for coefficient in linear):
        rigs = [rig.with_steps(effect.start_from_grid(best)) for rig in rigs]
    return GridStart(rigs, cost)


def _by_name(coefficients: Sequence[RigCoefficient], steps: Array) -> dict[str, float]:
    return {coefficient.parameter.name: step for coefficient, step in zip(coefficients, steps.tolist(), strict=True)}


def _fit_grid(
    problem: Problem, trial_set: TrialSet, linear: Sequence[RigCoefficient], grid: _Grid | None
) -> tuple[Array, Array]:
    """Fit one trial set by instrumental variables at every point of a grid, with the `linear` coefficients free too.

    At a size c the data [W τ] are taken as D + c D′, where D′ is their derivative by the size, at each shape.

    Returns:
        The cost (shapes, sizes), and the steps of the linear parameters in their units (shapes, sizes, linear). The cost is the
        residual's sum of squares over that of the model's load for the recorded motion. It is not taken over the corrected
        load, since an effect could shrink the residual by cancelling the force.
    """
    equations = trial_set.equations
    data_width = equations.data.shape[2]

    def derivative(coefficient: RigCoefficient, rig: Rig) -> Array:
        stepped = rig.shifted(coefficient.parameter, STEP * coefficient.search_sd)
        return (equations.with_rig(stepped, problem.model).data - equations.data) / STEP

    by_shape = [derivative(grid.size, equations.rig.with_steps(steps)) for steps in grid.shape_steps] if grid else []
    linear_columns = [-derivative(coefficient, equations.rig)[..., -1:] for coefficient in linear]
    data = np.concatenate([*by_shape, *linear_columns, equations.data], axis=2)
    instruments = best_instrument(trial_set, data).predicted if has_instrument(problem) else data
    data = data.reshape(-1, data.shape[2])
    all_squares = data.T @ data
    all_products = instruments.reshape(data.shape).T @ data
    squares = _sums_at_each_point(all_squares, grid, data_width)
    products = _sums_at_each_point(all_products, grid, data_width)

    lengths = np.sqrt(np.diagonal(squares, axis1=2, axis2=3)[..., :-1, None]) + 1e-150
    inverse = np.linalg.pinv(products[..., :-1, :-1] / (lengths * lengths.swapaxes(2, 3)), _LEAST_SINGULAR_VALUE)
    solution = (inverse @ (products[..., :-1, -1:] / lengths) / lengths)[..., 0]
    linear_steps = solution[..., : len(linear)] * [coefficient.search_sd for coefficient in linear]
    values = solution[..., len(linear) :]

    residual_weights = np.dstack([-solution, np.ones(solution.shape[:2])])
    residual_squares = np.einsum("sci,scij,scj->sc", residual_weights, squares, residual_weights)
    load_squares = np.einsum("sci,ij,scj->sc", values, all_squares[-data_width:-1, -data_width:-1], values)
    return residual_squares / load_squares, linear_steps


def _sums_at_each_point(sums: Array, grid: _Grid | None, data_width: int) -> Array:
    """Return the sums of products (shapes, sizes, columns, columns) at each point of a grid.

    `sums` are those of [D′ at each shape, the linear columns, D], and D has `data_width` columns. They expand as

        (D + c D′)ᵀ (D + c D′) = DᵀD + c (D′ᵀD + DᵀD′) + c² D′ᵀD′.
    """
    if not grid:
        return sums[None, None]
    shapes = len(grid.shape_steps)
    columns = slice(shapes * data_width, None)
    sizes = grid.sizes[:, None, None]
    at_points = np.tile(sums[columns, columns], (shapes, len(sizes), 1, 1))
    for shape in range(shapes):
        derivative = slice(shape * data_width, (shape + 1) * data_width)
        at_points[shape, :, -data_width:] += sizes * sums[derivative, columns]
        at_points[shape, :, :, -data_width:] += sizes * sums[columns, derivative]
        at_points[shape, :, -data_width:, -data_width:] += sizes**2 * sums[derivative, derivative]
    return at_points

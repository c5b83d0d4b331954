"""What the checks look at."""

import functools
from dataclasses import dataclass

from armid.arrays import Array
from armid.estimation.cells import Cell
from armid.estimation.layout import scales
from armid.estimation.linear import Solution
from armid.estimation.methods import Solver
from armid.estimation.problem import Problem
from armid.estimation.result import Fit


@dataclass(frozen=True, eq=False)
class Evidence:
    problem: Problem
    solver: Solver
    solution: Solution
    fit: Fit

    @functools.cached_property
    def scales(self) -> Array:
        return scales(self.fit.parameters, self.fit.values)

    def values(self, cell: Cell) -> dict[str, float]:
        """The estimates that apply to a cell, by their names without it."""
        return {name: float(self.fit.values[index]) for name, index in self.fit.in_cell(cell).items()}

"""Parameters, and how fixed and tied ones follow from the free ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from armid.arrays import Array, Pair

# Where a quantity lives: on a line, above 0, from 0 to 1, or on a half circle in degrees. A tilt changes its sign where
# its peer, an orientation, passes 0° or 180°.
Kind: TypeAlias = Literal["linear", "positive", "share", "axial", "tilt"]

_INDEPENDENT = 1e-6  # of the largest singular value
_LEAST_SCALE = 1e-12  # so that an error can be divided by the scale of a parameter that is 0


@dataclass(frozen=True)
class Parameter:
    """One row of a result.

    Attributes:
        base: Its name without a cell, such as "k11".
        cell: The cell that it holds for. It is empty if all cells share it, and where there is only one cell.
        term: The name of its term.
        unit: Its unit.
        span: In a profile, the part of the trial that it holds for, in s.
        entry: Its (row, column) in its term's matrix.
        peers: The other parameters that its scale is taken from.
        kind: The values that it can take, which decide the shape of its interval.
    """

    base: str
    cell: str
    term: str
    unit: str
    span: Pair | None = None
    entry: tuple[int, int] | None = None
    peers: tuple[str, ...] = ()
    kind: Kind = "linear"

    @property
    def name(self) -> str:
        return name_in_cell(self.base, self.cell)

    @property
    def whole_cell(self) -> str:
        """Its cell without the span."""
        return without_span(self.cell, self.span)


@dataclass(frozen=True, eq=False)
class ParameterLayout:
    """How all parameters θ follow from the free ones φ: θ = expand @ φ + fixed.

    Attributes:
        parameters: All parameters.
        expand: (parameters, free parameters), as a rule of zeros and ones. Tied parameters share a column, and a
            fixed one has none. The inertias of a chain's postures are instead mixtures of its base parameters.
        fixed: (parameters,). The values of the fixed ones, and 0 for the others.
        columns: For each cell, the index of the parameter that each column of its regressor belongs to.
        magnitudes: (parameters,). The range of each parameter's covariate where that is in a tiny unit, and otherwise 1.
    """

    parameters: tuple[Parameter, ...]
    expand: Array
    fixed: Array
    columns: dict[str, Array]
    magnitudes: Array | float = 1.0

    @property
    def free_names(self) -> list[str]:
        return [self.parameters[index].name for index in np.abs(self.expand).argmax(axis=0)]

    @property
    def is_free(self) -> Array:
        """Which parameters are not fixed."""
        return np.count_nonzero(self.expand, axis=1) > 0

    def free_of(self, term: str) -> Array:
        """Return which parameters belong to this term and are not fixed."""
        return np.array([parameter.term == term for parameter in self.parameters]) & self.is_free

    def holding(self, held: Array, values: Array) -> "ParameterLayout":
        """Return this layout with the `held` parameters fixed at their `values` too."""
        stays_free = ~self.expand[held].any(axis=0)
        return replace(self, expand=self.expand[:, stays_free], fixed=np.where(held, values, self.fixed))

    def spanned_by(self, chosen: Array, directions: Array) -> "ParameterLayout":
        """Return this layout with the `chosen` parameters free only along some `directions` (chosen, free)."""
        spanned = np.zeros((len(self.parameters), directions.shape[1]))
        spanned[chosen] = np.where(directions == 0, _LEAST_SCALE, directions)  # so that every cell shares them all
        return replace(self, expand=np.hstack([spanned, self.expand[:, ~self.expand[chosen].any(axis=0)]]))

    def of_cell(self, cell: str) -> "ParameterLayout":
        """Return the layout of only this cell's parameters and those that all cells share."""
        indices = self.columns[cell]
        expand = self.expand[indices]
        if not np.isin(expand, (0, 1)).all():  # One cell shows only some of the base parameters.
            mixed = ~np.isin(expand, (0, 1)).all(axis=0)
            directions, sizes, _ = np.linalg.svd(expand[:, mixed], full_matrices=False)
            expand = np.hstack([directions[:, sizes > _INDEPENDENT * sizes[0]], expand[:, ~mixed]])
        return ParameterLayout(
            parameters=tuple(self.parameters[index] for index in indices),
            expand=expand[:, expand.any(axis=0)],
            fixed=self.fixed[indices],
            columns={cell: np.arange(len(indices))},
            magnitudes=np.broadcast_to(self.magnitudes, len(self.fixed))[indices],
        )

    def values(self, free: Array) -> Array:
        """Return (..., parameters) from (..., free parameters)."""
        return free @ self.expand.T + self.fixed

    def nearest_allowed(self, values: Array) -> Array:
        """Return the values that are nearest to these among those that keep the ties and the fixed values."""
        free = np.linalg.lstsq(self.expand, values - self.fixed, rcond=None)[0]
        return self.values(free)


def name_in_cell(base: str, cell: str) -> str:
    """Return a parameter's full name, such as 'k11[stiff]'."""
    return f"{base}[{cell}]" if cell else base


def span_name(cell: str, span: Pair | None) -> str:
    """Return the name of one span of a cell in a profile, such as 'stiff/0..0.4s'."""
    if not span:
        return cell
    return f"{cell}/{span[0]:g}..{span[1]:g}s".removeprefix("/")


def without_span(name: str, span: Pair | None) -> str:
    """Undo `span_name`."""
    if not span:
        return name
    return name.removesuffix(span_name("", span)).removesuffix("/")


def in_cell(parameters: Sequence[Parameter], values: Array, cell: str) -> dict[str, Array]:
    """Return those of `values` (..., parameters) that apply to `cell`, by their names without it."""
    by_base = {}
    for index, parameter in enumerate(parameters):
        if parameter.cell in ("", cell):
            by_base[parameter.base] = values[..., index]
    return by_base


def scales(parameters: Sequence[Parameter], values: Array) -> Array:
    """Return what each parameter's error is measured against: the largest of itself and its peers, such as the rest of K."""
    sizes = {}
    for parameter, value in zip(parameters, np.abs(values).tolist(), strict=True):
        sizes[parameter.base, parameter.cell] = value
    parameter_scales = []
    for parameter in parameters:
        peer_sizes = [sizes.get((base, parameter.cell), 0) for base in (parameter.base, *parameter.peers)]
        parameter_scales.append(max(_LEAST_SCALE, *peer_sizes))
    return np.array(parameter_scales)

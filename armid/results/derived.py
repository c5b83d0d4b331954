"""Quantities that follow from a fit's parameters, such as the hand's stiffness, with intervals by the delta method.

A quantity f(θ) of the parameters θ has the variance g V gᵀ, where g = ∂f/∂θ and V is the parameters' covariance.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.mechanics.hand import axial_difference
from armid.model.cell import Cell
from armid.model.parameters import Parameter
from armid.results.fit_data import FitData
from armid.results.intervals import interval_table

_STEP = 1e-3  # of a finite difference, in standard deviations: well inside the range where f must be linear anyway
_TINY_VARIANCE = 1e-300  # keeps the degrees of freedom of a quantity without any error from being 0 / 0
_DOUBTFUL_ORIENTATION = 3  # standard errors; an orientation this near to 0° or 180° may lie on either side of it

# The measures of the hand's stiffness that papers compare. Only an ellipsoid has an elevation.
ELLIPSE = ("stiffness_size", "stiffness_shape", "stiffness_orientation_deg", "stiffness_elevation_deg")


class StandardErrors(NamedTuple):
    """`sampling` and `dof` are (quantities,). `total` is (2, quantities), below and above each estimate.

    It adds what is unknown about the rig, and is NaN for a fit without that.
    """

    sampling: Array
    dof: Array
    total: Array


class Evaluation(NamedTuple):
    """Some quantities, and their `values` (quantities, cases) for several sets of parameter values."""

    entries: tuple[Parameter, ...]
    values: Array


@dataclass(frozen=True, eq=False)
class Quantities:
    """Functions of a fit's parameters, linearised at the estimates.

    Attributes:
        fit: The fit that they follow from.
        entries: The name, unit and kind of each.
        values: (quantities,).
        jacobian: (quantities, parameters): their derivatives by the fit's parameters.
        systematic_jacobian: (quantities, errors): their derivatives by the errors of `fit.systematic`.
    """

    fit: FitData
    entries: tuple[Parameter, ...]
    values: Array
    jacobian: Array
    systematic_jacobian: Array

    def standard_errors(self) -> StandardErrors:
        return propagate_errors(self.fit, self.jacobian, self.systematic_jacobian)

    def table(self, level: float) -> pd.DataFrame:
        """Return an `interval_table`, in which each interval has the shape that suits its kind of quantity."""
        errors = self.standard_errors()
        names = [entry.name for entry in self.entries]
        units = [entry.unit for entry in self.entries]
        table = interval_table(names, self.values, errors.sampling, errors.dof, units, level, errors.total)
        low, high = self._interval_ends(table["high"] - table["estimate"])
        total_low, _ = self._interval_ends(table["estimate"] - table["total_low"])
        _, total_high = self._interval_ends(table["total_high"] - table["estimate"])
        return table.assign(
            low=low, high=high, total_low=np.minimum(total_low, low), total_high=np.maximum(total_high, high)
        )

    def _interval_ends(self, half_widths: pd.Series) -> Array:
        """Return the lower and the upper ends, (2, quantities)."""
        ends = np.empty((2, len(self.entries)))
        for row, half_width in enumerate(half_widths):
            ends[:, row] = _interval(self.entries[row], self.values[row], half_width)
        return ends


def _interval(entry: Parameter, value: float, half_width: float) -> tuple[float, float]:
    """Turn the symmetric interval value ± half_width into one that suits the kind of quantity.

    Sizes and shapes get theirs on a log scale, so that it stays positive. An orientation's may run past 0° or 180°.
    """
    if entry.kind == "axial":
        half_width = _orientation_half_width(half_width)
    if entry.kind in ("positive", "share") and half_width < value:
        low = value * np.exp(-half_width / value)
        high = value * np.exp(half_width / value)
    else:
        low = value - half_width
        high = value + half_width
    if entry.kind == "share" and value <= 1:
        high = np.minimum(high, 1.0)
    return low, high


def _orientation_half_width(linearised: float) -> float:
    """Return half the width in degrees of an ellipse's orientation, from the half width h of the delta method.

    Twice the orientation is the direction of the point (xx − yy, xy + yx) of the matrix's entries. Seen from the origin,
    that point's confidence region spans ± arcsin(2h), with h in radians; and all directions once it holds the origin.
    """
    sine = 2 * np.radians(linearised)
    if sine >= 1:
        return 90.0
    return np.degrees(np.arcsin(sine)) / 2


def propagate_errors(fit: FitData, jacobian: Array, systematic_jacobian: Array) -> StandardErrors:
    """Return the standard errors of quantities with these derivatives, which are shaped as in `Quantities`.

    A quantity's degrees of freedom are the harmonic mean of the parameters', each weighted by (gᵢ seᵢ)².
    """
    sampling = _sampling_errors(fit, jacobian)
    weights = (jacobian * fit.errors) ** 2 + _TINY_VARIANCE
    dof = weights.sum(axis=1) / (weights / fit.dof).sum(axis=1)
    systematic_variances = np.full((2, len(sampling)), np.nan)
    if fit.systematic:
        systematic_variances = fit.systematic.variances_by_side(systematic_jacobian)
    return StandardErrors(sampling, dof, total=np.sqrt(sampling**2 + systematic_variances))


def _sampling_errors(fit: FitData, jacobian: Array) -> Array:
    """Return √diag(J V Jᵀ), for J (quantities, parameters)."""
    variances = np.einsum("qi,qi->q", jacobian @ fit.covariance, jacobian)
    return np.sqrt(np.maximum(variances, 0))


def chain_to_systematic(fit: FitData, jacobian: Array) -> Array:
    """Return the derivatives by the systematic errors, (quantities, errors), that act through the parameters."""
    if not fit.systematic:
        return np.zeros((len(jacobian), 0))
    return jacobian @ fit.systematic.response


def hand_matrices(fit: FitData, cell: Cell, values: Array | None = None) -> dict[str, Array]:
    """Return mass, stiffness and damping at the hand, in the recording's frame; none where the geometry is not known.

    Each is (..., axes, axes), for the estimates or for other `values` (..., parameters).
    """
    return fit.model.limb.at_hand(fit.matrices(cell, values), cell)


def perturbed_hand_matrices(fit: FitData, cell: Cell, term: str) -> Array:
    """Return copies of a hand matrix, (errors, axes, axes), each moved by one standard deviation of one error.

    The errors are independent: the principal components of the sampling error, and then those of the rig's.
    """
    moved_values = fit.values + _covariance_root(fit.covariance).T
    moved_matrices = list(hand_matrices(fit, cell, moved_values)[term])
    if fit.systematic:
        matrix = hand_matrices(fit, cell)[term]
        root = _covariance_root(fit.systematic.covariance)
        value_shifts = fit.systematic.response @ root
        state_shifts = fit.systematic.states[fit.cells.index(cell)] @ root
        for value_shift, state_shift in zip(value_shifts.T, state_shifts.T, strict=True):
            stepped_cell = cell.in_state(cell.state + _STEP * state_shift)
            stepped_matrices = hand_matrices(fit, stepped_cell, fit.values + _STEP * value_shift)
            derivative = (stepped_matrices.get(term, matrix) - matrix) / _STEP
            moved_matrices.append(matrix + derivative)
    return np.array(moved_matrices)


def _covariance_root(covariance: Array) -> Array:
    """Return R with R Rᵀ = covariance. Each column is one standard deviation along a principal axis."""
    variances, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(variances, 0))


def hand_quantities(fit: FitData, *, parameters: bool = False, mirrored: bool = False) -> Quantities:
    """Return each cell's hand matrices and the measures of their ellipses, differentiated by central differences.

    Args:
        fit: The fit.
        parameters: Whether to put the fit's parameters themselves first.
        mirrored: Whether to reflect a left arm, so that it can be compared with a right one.
    """
    return linearise(fit, partial(evaluate_quantities, parameters=parameters, mirrored=mirrored))


def stiffness_axes(fit: FitData) -> Quantities:
    """Return the half-axes in N/m of each cell's stiffness ellipse at the hand, and the direction of the longest.

    The half-axes are the eigenvalues of the matrix's symmetric part. There are none on one axis, or without the geometry.
    """
    return linearise(fit, _evaluate_stiffness_axes)


def _evaluate_stiffness_axes(fit: FitData, values: Array) -> Evaluation:
    hand = fit.model.limb.hand
    quantities: dict[Parameter, Array] = {}
    for cell in fit.cells:
        matrix = hand_matrices(fit, cell, values).get("stiffness")
        if hand is None or hand.has_one_axis or matrix is None:
            continue
        term = hand.terms["stiffness"]
        eigenvalues = np.linalg.eigvalsh(matrix + matrix.swapaxes(-1, -2)) / 2
        names = ("major", "minor") if len(hand.axes) == 2 else ("major", "middle", "minor")
        for name, half_axis in zip(names, eigenvalues.T[::-1], strict=True):
            quantities[Parameter(f"stiffness_{name}", cell.name, term.name, term.unit, kind="positive")] = half_axis
        for measure, measure_values in hand.measures(term, matrix, cell.name):
            if measure.kind in ("axial", "tilt"):
                quantities[measure] = measure_values
    return Evaluation(tuple(quantities), np.array(list(quantities.values())).reshape(len(quantities), len(values)))


def linearise(fit: FitData, evaluate: Callable[[FitData, Array], Evaluation]) -> Quantities:
    """Differentiate the quantities that `evaluate` gives for a fit and sets of values (cases, parameters)."""
    count = len(fit.values)
    steps = _STEP * np.where(fit.errors > 0, fit.errors, 1.0)
    cases = fit.values + np.vstack([np.zeros(count), np.diag(steps), -np.diag(steps)])
    entries, values = evaluate(fit, cases)
    central, stepped_up, stepped_down = np.split(values, [1, 1 + count], axis=1)
    jacobian = difference(entries, stepped_up, stepped_down) / (2 * steps)

    systematic_jacobian = chain_to_systematic(fit, jacobian)
    for error, stepped_fit in _step_cell_states(fit):
        stepped = evaluate(stepped_fit, fit.values[None])
        if stepped.entries == entries:
            systematic_jacobian[:, error] += difference(entries, stepped.values, central)[:, 0] / _STEP

    jacobian = _widen_tilts(fit, entries, central[:, 0], jacobian)
    return Quantities(fit, entries, central[:, 0], jacobian, systematic_jacobian)


def _step_cell_states(fit: FitData) -> Iterator[tuple[int, FitData]]:
    """Yield the index of each systematic error that moves the cells' states, and the fit with them moved one step."""
    if not fit.systematic:
        return
    derivatives = fit.systematic.states
    for error in np.flatnonzero(derivatives.any(axis=(0, 1))).tolist():
        cells = []
        for cell, derivative in zip(fit.cells, derivatives[..., error], strict=True):
            cells.append(cell.in_state(cell.state + _STEP * derivative))
        yield error, replace(fit, cells=tuple(cells))


def _widen_tilts(fit: FitData, entries: Sequence[Parameter], values: Array, jacobian: Array) -> Array:
    """Return the Jacobian with the rows of doubtful tilts scaled up, so that their standard errors grow by |tilt|.

    A tilt is the elevation of that end of an axis which lies at 0° to 180°. Where it is in doubt which end that is,
    so is the tilt's sign.
    """
    widened = jacobian.copy()
    row_of = {(entry.base, entry.cell): row for row, entry in enumerate(entries)}
    for row, entry in enumerate(entries):
        if entry.kind != "tilt":
            continue
        orientation_row = row_of[entry.peers[0], entry.cell]
        tilt_se, orientation_se = _sampling_errors(fit, jacobian[[row, orientation_row]])
        degrees_from_wrap = abs(axial_difference(values[orientation_row]))
        if tilt_se and degrees_from_wrap < _DOUBTFUL_ORIENTATION * orientation_se:
            widened[row] *= 1 + abs(values[row]) / tilt_se
    return widened


def difference(entries: Sequence[Parameter], after: Array, before: Array) -> Array:
    """Return after − before, for arrays (entries, ...), taking orientations the short way round."""
    changes = after - before
    is_orientation = [entry.kind == "axial" for entry in entries]
    changes[is_orientation] = axial_difference(changes[is_orientation])
    return changes


def evaluate_quantities(fit: FitData, values: Array, parameters: bool, mirrored: bool) -> Evaluation:
    """Evaluate the quantities of `hand_quantities` for each row of `values` (cases, parameters)."""
    quantities: dict[Parameter, Array] = {}
    if parameters:
        quantities.update(zip(fit.parameters, values.T, strict=True))
    for cell in fit.cells:
        quantities.update(_evaluate_cell(fit, cell, values, parameters, mirrored))
    table = np.array(list(quantities.values())).reshape(len(quantities), len(values))
    return Evaluation(tuple(quantities), table)


def _evaluate_cell(
    fit: FitData, cell: Cell, values: Array, parameters: bool, mirrored: bool
) -> Iterator[tuple[Parameter, Array]]:
    """Yield each of one cell's quantities at the hand, with its values (cases,)."""
    hand = fit.model.limb.hand
    if hand is None:
        return
    is_fitted_at_hand = hand is fit.model.limb
    x_sign = cell.arm.mirror if mirrored else 1.0
    axis_signs = [x_sign if axis == "x" else 1.0 for axis in hand.axes]
    for name, matrix in hand_matrices(fit, cell, values).items():
        term = hand.terms[name]
        reflected = matrix * np.outer(axis_signs, axis_signs)
        differs_by_cell = any(parameter.cell for parameter in fit.parameters if parameter.term == name)
        cell_name = "" if is_fitted_at_hand and not differs_by_cell else cell.name
        # In a fit at the hand, the matrices' entries are the parameters, and so are given only if those are wanted.
        if parameters or not is_fitted_at_hand:
            entry_values = reflected.reshape(len(values), -1).T
            yield from zip(term.parameters(cell_name, cell.span), entry_values, strict=True)
        yield from hand.measures(term, reflected, cell_name)

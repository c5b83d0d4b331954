"""Differences and ratios between the cells of one fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from armid.errors import ArmidError, suggestion
from armid.mechanics.hand import axial_difference
from armid.model.cell import Cell
from armid.model.terms import Term
from armid.results.derived import Quantities, hand_quantities, propagate_errors
from armid.results.fit_data import FitData
from armid.results.intervals import half_interval, holm, total_half_interval, two_sided_p
from armid.results.stretches import is_meaningless

_WIDEST_LOG_RATIO = 200.0  # half an interval this wide is as good as unbounded, and its exponential is still finite
_NEGLIGIBLE_ERROR = 1e-9  # as a share of the value; a difference with no more error is between fixed or tied values

_COLUMNS = (
    *("parameter", "cell", "reference"),
    *("difference", "se", "low", "high", "p", "p_adjusted"),
    *("ratio", "ratio_low", "ratio_high", "unit"),
    *("total_se", "total_low", "total_high", "total_ratio_low", "total_ratio_high"),
)


def contrasts(fit: FitData, level: float, reference: str | None = None) -> pd.DataFrame:
    """Return a row for each pair of cells and each quantity. A ratio is given only where both values are clearly positive.

    Args:
        fit: The fit.
        level: Of the intervals.
        reference: The cell to compare all others with. By default, the first condition and the first posture.
    """
    pairs = list(_default_pairs(fit) if reference is None else _pairs_with_reference(fit, reference))
    if not pairs:
        return pd.DataFrame(columns=_COLUMNS)
    quantities = hand_quantities(fit, parameters=True)
    index_of = {(entry.base, entry.cell): index for index, entry in enumerate(quantities.entries)}
    errors = quantities.standard_errors()
    is_positive = quantities.values > half_interval(errors.sampling, errors.dof, level)

    rows = []
    for cell, reference_cell in pairs:
        for index, entry in enumerate(quantities.entries):
            if entry.cell != cell.name or not _is_compared(fit.model.terms[entry.term], cell, reference_cell):
                continue
            reference_index = index_of.get((entry.base, reference_cell.name))
            if reference_index is None:
                continue
            if is_meaningless(fit, entry) or is_meaningless(fit, quantities.entries[reference_index]):
                continue
            has_ratio = is_positive[index] and is_positive[reference_index] and entry.kind != "axial"
            row = _contrast(quantities, index, reference_index, has_ratio, level)
            if row is not None:
                rows.append(row)
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(p_adjusted=holm(table["p"]))


def _is_compared(term: Term, cell: Cell, reference: Cell) -> bool:
    """Say whether a term's quantities are compared. One that all cells share differs at the hand only with posture."""
    if term.shapes_a_curve:
        return False
    return term.per_cell or cell.posture != reference.posture


def _contrast(
    quantities: Quantities, index: int, reference_index: int, has_ratio: bool, level: float
) -> dict[str, Any] | None:
    """Return the row that compares two of the quantities, a and b, or None if they cannot differ by chance.

    The difference a − b has the gradient (1, −1). The ratio's interval is that of log(a / b), with the gradient
    (1 / a, −1 / b).
    """
    entry = quantities.entries[index]
    pair = [index, reference_index]
    value, reference_value = quantities.values[pair]
    log_ratio_gradient = [1 / value, -1 / reference_value] if has_ratio else [0, 0]
    gradients = np.array([[1, -1], log_ratio_gradient])
    errors = propagate_errors(
        quantities.fit, gradients @ quantities.jacobian[pair], gradients @ quantities.systematic_jacobian[pair]
    )
    se = errors.sampling[0]
    if se <= _NEGLIGIBLE_ERROR * abs(value):
        return None

    half, log_half = half_interval(errors.sampling, errors.dof, level)
    (below, log_below), (above, log_above) = total_half_interval(errors.sampling, errors.dof, errors.total, level)
    difference = value - reference_value
    if entry.kind == "axial":
        difference = float(axial_difference(difference))
    ratio = value / reference_value if has_ratio else np.nan
    factor, factor_below, factor_above = np.exp(np.minimum([log_half, log_below, log_above], _WIDEST_LOG_RATIO))
    return {
        "parameter": entry.base,
        "cell": entry.cell,
        "reference": quantities.entries[reference_index].cell,
        "difference": difference,
        "se": se,
        "low": difference - half,
        "high": difference + half,
        "p": two_sided_p(difference / se, errors.dof[0]),
        "ratio": ratio,
        "ratio_low": ratio / factor,
        "ratio_high": ratio * factor,
        "unit": entry.unit,
        "total_se": errors.total[:, 0].max(),
        "total_low": difference - below,
        "total_high": difference + above,
        "total_ratio_low": ratio / factor_below,
        "total_ratio_high": ratio * factor_above,
    }


def _pairs_with_reference(fit: FitData, reference: str) -> Iterator[tuple[Cell, Cell]]:
    """Pair every other cell with the one of this name."""
    cells_by_name = {cell.name: cell for cell in fit.cells}
    if reference not in cells_by_name:
        raise ArmidError(f"there is no cell '{reference}'. {suggestion(reference, cells_by_name)}")
    for cell in fit.cells:
        if cell.name != reference:
            yield cell, cells_by_name[reference]


def _default_pairs(fit: FitData) -> Iterator[tuple[Cell, Cell]]:
    """Pair each cell with the first condition at its posture, and with its condition at the first posture.

    A cell that has neither is paired with the first cell.
    """
    first = fit.cells[0]
    for cell in fit.cells:
        labels = [(first.condition, cell.posture), (cell.condition, first.posture)]
        references = [other for other in fit.cells if other is not cell and (other.condition, other.posture) in labels]
        if not references and cell is not first:
            references = [first]
        for reference in references:
            yield cell, reference

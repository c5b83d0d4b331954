"""Differences and ratios between the cells of one fit."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from armid.errors import ArmidError, suggestion
from armid.mechanics.hand import axial_difference
from armid.model.cell import Cell
from armid.results.derived import hand_quantities, spread
from armid.results.estimates import Estimates
from armid.results.intervals import half_interval, holm, total_half_interval, two_sided_p

_WIDEST = 200.0  # of a ratio's logarithm: as good as unbounded, and still a number
_COLUMNS = "parameter cell reference difference se low high p p_adjusted ratio ratio_low ratio_high unit"
_COLUMNS += " total_se total_low total_high total_ratio_low total_ratio_high"


def contrasts(fit: Estimates, level: float, reference: str | None = None) -> pd.DataFrame:
    """A row per pair of cells and quantity. A ratio is given only where both values are clearly positive."""
    pairs, rows = list(_pairs(fit, reference)), []
    if not pairs:
        return pd.DataFrame(columns=_COLUMNS.split())
    found, terms = hand_quantities(fit, parameters=True), fit.model.terms
    index = {(entry.base, entry.cell): at for at, entry in enumerate(found.entries)}
    clear = found.values > half_interval(*spread(fit, found.gradients), level)
    for cell, base in pairs:
        for entry in found.entries:
            unchanged = not terms[entry.term].per_cell and cell.posture == base.posture
            if (
                entry.cell != cell.name
                or unchanged
                or terms[entry.term].shapes_a_curve
                or (entry.base, base.name) not in index
            ):
                continue
            both = [index[entry.base, cell.name], index[entry.base, base.name]]
            (new, old), has_ratio = found.values[both], clear[both].all() and entry.kind != "axial"
            errors, dof, total = found.errors(np.array([[1, -1], [1 / new, -1 / old] if has_ratio else [0, 0]]), both)
            if errors[0] <= 1e-9 * abs(new):
                continue
            (half, log_half), (whole, log_whole) = (
                half_interval(errors, dof, level),
                total_half_interval(errors, dof, total, level),
            )
            change = float(axial_difference(new - old)) if entry.kind == "axial" else new - old
            spreads = np.clip([0, -log_half, log_half, -log_whole, log_whole], -_WIDEST, _WIDEST)
            ratios = new / old * np.exp(spreads) if has_ratio else np.full(5, np.nan)
            p = two_sided_p(change / errors[0], dof[0])
            sampling, in_all = (
                (change, errors[0], change - half, change + half),
                (total[0], change - whole, change + whole),
            )
            rows.append(
                (entry.base, cell.name, base.name, *sampling, p, p, *ratios[:3], entry.unit, *in_all, *ratios[3:])
            )
    table = pd.DataFrame(rows, columns=_COLUMNS.split())
    return table.assign(p_adjusted=holm(table["p"]))


def _pairs(fit: Estimates, reference: str | None) -> Iterator[tuple[Cell, Cell]]:
    by_name, first = {cell.name: cell for cell in fit.cells}, fit.cells[0]
    if reference is not None:
        if reference not in by_name:
            raise ArmidError(f"there is no cell '{reference}'. {suggestion(reference, by_name)}")
        yield from ((cell, by_name[reference]) for cell in fit.cells if cell.name != reference)
        return
    for cell in fit.cells:
        firsts = ((first.condition, cell.posture), (cell.condition, first.posture))
        bases = [base for base in fit.cells if base is not cell and (base.condition, base.posture) in firsts]
        yield from ((cell, base) for base in bases or [first] * (cell is not first))

"""K and B over the order of the trials, at the joints and at the hand, with pointwise intervals."""

from functools import partial

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.model.cell import Cell
from armid.model.parameters import Parameter, in_cell
from armid.model.variation import trial_shapes
from armid.results.derived import Evaluation, linearise
from armid.results.fit_data import FitData


def curves_over_trials(fit: FitData, numbers: Array, level: float) -> pd.DataFrame:
    """Return a row for each trial's number and each entry of each cell's K and B. Outside a cell's trials it is NaN."""
    quantities = linearise(fit, partial(_evaluate, numbers))
    table = quantities.table(level).reset_index(names="parameter")
    table["trial"] = np.resize(numbers, len(table))
    cells = [entry.cell for entry in quantities.entries[:: len(numbers)]]
    is_covered = np.concatenate([fit.variation.covers_trials(cell, numbers) for cell in cells])
    table.loc[~is_covered, table.columns.drop(["trial", "parameter", "unit"])] = np.nan
    return table


def _evaluate(numbers: Array, fit: FitData, values: Array) -> Evaluation:
    """Return every entry at every number, for each row of `values` (cases, parameters)."""
    limb = fit.model.limb
    entries: list[Parameter] = []
    rows = []
    for cell in fit.cells:
        matrices = _matrices_over_trials(fit, cell, numbers, values)
        by_term = {fit.model.terms[name]: matrix for name, matrix in matrices.items()}
        if limb.hand and limb.hand is not limb:
            by_term |= {limb.hand.terms[name]: matrix for name, matrix in limb.at_hand(matrices, cell).items()}
        for term, matrix in by_term.items():
            entries += [entry for entry in term.parameters(cell.name) for _ in numbers]
            rows.append(matrix.transpose(2, 3, 1, 0).reshape(-1, len(values)))
    return Evaluation(tuple(entries), np.concatenate(rows))


def _matrices_over_trials(fit: FitData, cell: Cell, numbers: Array, values: Array) -> dict[str, Array]:
    """Return K(n) = K + Σ Kj × shape j at n, and B likewise: (cases, numbers, axes, axes) each."""
    by_name = fit.model.at_typical(in_cell(fit.parameters, values, cell.name))
    shapes = trial_shapes(fit.variation.trials[cell.name], np.clip(numbers, *fit.variation.span_of_trials(cell.name)))
    matrices = {}
    for name in fit.variation.waves:
        mean = fit.model.terms[name].matrix(by_name, cell.angle)
        curve = np.repeat(mean[:, None], len(numbers), axis=1)
        amplitudes = [term for term in fit.model.terms.values() if term.shapes_a_curve and term.varies == name]
        for term, shape in zip(amplitudes, shapes.values(), strict=False):
            curve += term.matrix(by_name, cell.angle)[:, None] * shape[:, None, None]
        matrices[name] = curve
    return matrices

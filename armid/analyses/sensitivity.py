"""`armid.sensitivity`: find how far each assumption moves the results, by changing it and fitting again."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from armid.analyses.fitting import with_settings
from armid.arrays import Array
from armid.errors import ArmidError, system_faults
from armid.estimation.diagnosis.context import FitContext
from armid.estimation.pipeline import estimate
from armid.estimation.preparation.cells import corrected_cells, describe_cells
from armid.estimation.preparation.problem import Problem
from armid.recordings.recording import Recording
from armid.results.contrasts import contrasts
from armid.results.derived import difference, evaluate_quantities, hand_quantities
from armid.results.intervals import check_level
from armid.rig.registry import EFFECTS, Rig, Uncertainty, error_sources
from armid.tables import align_columns, round_to_error

_CUTOFF_FACTORS = (0.7, 1.4)  # half an octave to either side of the fit's cutoff
_WINDOW_SHARE = 0.7  # the window is cut to this first part, since the subject's response comes late
_SOURCE_COLUMNS = ("shoulder", "lengths", "delay", "cutoff", "window", "rotation_deg", "handle_mass", "force_gain")


@dataclass(frozen=True)
class _Variation:
    """One changed assumption: either other `rigs`, one for each trial set, or other `options` of [fit].

    Attributes:
        source: The column of the budget that it counts towards.
    """

    source: str
    rigs: list[Rig] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def apply(self, problem: Problem) -> Problem:
        if self.rigs is not None:
            return problem.with_rigs(self.rigs)
        return problem.rebuilt(options=problem.options.changed(self.options))


@system_faults()
def sensitivity(recording: Recording, *, method: str = "auto", level: float = 0.95, **settings: Any) -> pd.DataFrame:
    """Return the error budget: how far each assumption moves the results, found by fitting again with it changed.

    Each key of `[uncertainty]` is moved by its standard deviation either way, the cutoff is multiplied by 0.7 and by
    1.4, and the window is cut to its first 70%. Flaws that were fitted are held at their estimates.

    Args:
        recording: From `read` or `simulate`.
        method: The estimator, as in `fit`.
        level: The confidence level of the `sampling` column, between 0 and 1.
        **settings: Keys of `[model]` and `[fit]`, or `uncertainty` as a dictionary, as in `fit`.

    Returns:
        A DataFrame with a row for each parameter, hand quantity and contrast, in that row's unit. A contrast is named
        as in `k11[stiff] - k11[rest]`. The columns are `estimate`, `sampling` (half the sampling interval), and the
        largest shift from each of `shoulder`, `lengths`, `delay`, `cutoff`, `window`, `rotation_deg`, `handle_mass`,
        `force_gain` and `muscle_lag`, and `angles_deg` under `[arm] geometry = "angles"`. A shift is 0 where its
        source does not apply, and NaN if the changed fit cannot be made.
    """
    context = estimate(with_settings(recording, settings), method)
    quantities = hand_quantities(context.fit, parameters=True)
    quantity_table = quantities.table(check_level(level))
    contrast_table = contrasts(context.fit, level)

    # Each contrast is one row of the quantities less another.
    row_of = {(entry.base, entry.cell): row for row, entry in enumerate(quantities.entries)}
    names = list(quantity_table.index)
    cell_rows = []
    reference_rows = []
    for contrast in contrast_table.itertuples():
        cell_rows.append(row_of[contrast.parameter, contrast.cell])
        reference_rows.append(row_of[contrast.parameter, contrast.reference])
        names.append(f"{names[cell_rows[-1]]} - {names[reference_rows[-1]]}")

    budget = {
        "estimate": np.append(quantity_table["estimate"], contrast_table["difference"]).astype(float),
        "sampling": np.append(_half_intervals(quantity_table), _half_intervals(contrast_table)),
    }
    for source in _SOURCE_COLUMNS:
        budget[source] = np.zeros(len(names))
    for variation in _list_variations(context):
        quantity_shifts = _refit_shifts(context, variation, quantities.values)
        contrast_shifts = quantity_shifts[cell_rows] - quantity_shifts[reference_rows]
        shifts = np.abs(np.append(quantity_shifts, contrast_shifts))
        budget[variation.source] = np.maximum(budget.get(variation.source, 0.0), shifts)
    return pd.DataFrame(budget, index=names)


def _half_intervals(table: pd.DataFrame) -> Array:
    return (table["high"] - table["low"]).to_numpy(float) / 2


def _list_variations(context: FitContext) -> Iterator[_Variation]:
    """Yield each change of an assumption that applies to this fit."""
    problem = context.problem
    fit = context.fit
    if not fit.free_swing:
        sensors = problem.model.limb.sensors(problem.trial_sets[0].trials)
        for effect in EFFECTS:
            for parameter in effect.parameters_for(sensors):
                standard_deviation = fit.setup.uncertainty.of(parameter.source)
                signs = (1,) if parameter.source.is_one_sided else (1, -1)
                for sign in signs if standard_deviation else ():
                    rigs = [rig.shifted(parameter, sign * standard_deviation) for rig in problem.rigs]
                    yield _Variation(parameter.source.name, rigs=rigs)

    for factor in _CUTOFF_FACTORS:
        yield _Variation("cutoff", options={"cutoff": factor * fit.options.cutoff})

    varies_in_time = fit.options.profile or fit.variation.is_over_time
    if not varies_in_time and fit.method != "static":
        start, end = fit.window
        yield _Variation("window", options={"window": (start, start + _WINDOW_SHARE * (end - start))})


def _refit_shifts(context: FitContext, variation: _Variation, original_values: Array) -> Array:
    """Return how far each quantity moves from its original value under the variation, or NaN if the fit then fails."""
    failed = np.full(len(original_values), np.nan)
    try:
        problem = variation.apply(context.problem)
        solution = context.solver(problem)
        fit = replace(context.fit, cells=corrected_cells(problem, describe_cells(problem, solution.plateaus)))
        if any(notice.code == "not_converged" for notice in solution.notices):
            return failed
        entries, new_values = evaluate_quantities(fit, solution.estimate.values[None], parameters=True, mirrored=False)
    except ArmidError:
        return failed
    if len(entries) != len(original_values):
        return failed
    return difference(entries, new_values[:, 0], original_values)


def format_budget(budget: pd.DataFrame, stated: Uncertainty) -> str:
    """Return the budget as a table for the screen, without the sources that move nothing, and with a key."""
    shown = budget.loc[:, (budget != 0).any()]
    rows = [["", *shown.columns]]
    for name, row in shown.iterrows():
        texts = [text or "failed" for text in round_to_error(row, row["sampling"])]
        rows.append([str(name), *texts])
    meanings = {
        "sampling": "the half-interval",
        "cutoff": f"times {_CUTOFF_FACTORS[0]:g} or {_CUTOFF_FACTORS[1]:g}",
        "window": f"its first {_WINDOW_SHARE:.0%}",
    }
    for source in error_sources().values():
        meanings[source.name] = ("+" if source.is_one_sided else "±") + source.size_text(stated.of(source))
    key = "; ".join(f"{column}: {meanings[column]}" for column in shown if column in meanings)
    return f"Error budget: the largest shift from each source, in the row's unit.\n{align_columns(rows)}\n{key}."

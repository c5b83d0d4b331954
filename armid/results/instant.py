"""A fit as it stands at one time in the trial: at that posture, and with the K and B of that time."""

import numbers
from dataclasses import replace

import numpy as np
import pandas as pd

from armid.arrays import Pair
from armid.errors import ArmidError
from armid.model.cell import Cell, where
from armid.model.parameters import without_span
from armid.results.curves import curve_span
from armid.results.derived import hand_quantities
from armid.results.fit_data import FitData
from armid.results.paths import MeanPath
from armid.results.varying import at_time_on_curves
from armid.signals.resampling import TIME_TOLERANCE


def hand_at_time(fit: FitData, time: float, level: float) -> pd.DataFrame:
    """Return the table of the hand's quantities at `time`. Those of a matrix whose curves have a gap there are NaN."""
    quantities = hand_quantities(at_time(fit, time))
    unseen = set()
    for parameter in fit.parameters:
        if fit.variation.is_in_gap(parameter.name, np.array(time)):
            unseen.add((parameter.term, parameter.cell))
    table = quantities.table(level)
    is_unseen = [(entry.term, entry.cell) in unseen for entry in quantities.entries]
    table.loc[is_unseen, table.select_dtypes("number").columns] = np.nan
    return table


def at_time(fit: FitData, time: float) -> FitData:
    """Return the fit with each cell where its mean trial is at `time`, in s from the alignment.

    Of a profile, only the span that holds that time is left.
    """
    if isinstance(time, bool) or not isinstance(time, numbers.Real):
        raise ArmidError(f"at is {time!r}, but must be one time in s, such as 0.4.")
    limb = fit.model.limb
    if limb.hand is None:
        return fit
    if fit.variation.is_over_time or fit.options.profile:
        start, end = fit.options.span if fit.options.profile and fit.options.span else curve_span(fit)
        margin = 0.0 if fit.options.profile else fit.variation.margin
        _check_within(time, (start - margin, end + margin), "K and B were fitted")
    span = fit.model.spans[np.digitize(time, fit.model.edges[1:-1])]

    cells = []
    state_derivatives = []
    for index, cell in enumerate(fit.cells):
        if cell.span != span:
            continue
        path = _path_of(fit, cell)
        _check_within(time, (path.time[0], path.time[-1]), f"the trials{where(path.cell)} run")
        moved = _moved(cell, path, time)
        cells.append(moved)
        if fit.systematic:
            derivatives = fit.systematic.states[index]
            state_derivatives.append(limb.state_errors_at(moved, cell, derivatives, follows_hand=path.follows_hand))
    systematic = replace(fit.systematic, states=np.array(state_derivatives)) if fit.systematic else None
    moved_fit = replace(fit, cells=tuple(cells), systematic=systematic)
    return moved_fit if fit.variation.trials else at_time_on_curves(moved_fit, time)


def _check_within(time: float, limits: Pair, subject: str) -> None:
    start, end = limits
    if not start - TIME_TOLERANCE <= time <= end + TIME_TOLERANCE:
        raise ArmidError(
            f"at is {time:g} s, but {subject} from {start:.4g} to {end:.4g} s. Give a time in between, counted from "
            "[fit] align or else from the trial's start."
        )


def _path_of(fit: FitData, cell: Cell) -> MeanPath:
    if fit.paths is None:
        raise ArmidError("this fit was saved before armid kept the posture at each time. Fit the recording again.")
    name = without_span(cell.name, cell.span)
    for path in fit.paths:
        if path.cell == name:
            return path
    raise ArmidError(
        f"the trials{where(name)} are of several movements or postures, and so have no one posture at a time. Give each "
        'its own K and B, with [model] per = ["condition", "posture", "movement"].'
    )


def _moved(cell: Cell, path: MeanPath, time: float) -> Cell:
    angle = tuple(path.interpolate(path.position, time).tolist())
    force = cell.force if path.force is None else tuple(path.interpolate(path.force, time).tolist())
    return replace(cell, angle=angle, force=force)

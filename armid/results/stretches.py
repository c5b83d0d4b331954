"""What a fit of large stretches gives beyond its parameters: the passive curve, and the angle of the catch at each speed."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from armid.arrays import Array
from armid.errors import ArmidError
from armid.model.cell import where
from armid.model.parameters import Parameter, name_in_cell
from armid.model.passive import PASSIVE, splines
from armid.model.threshold import SPEED_ONLY_LEAD, THRESHOLD, THRESHOLD_ANGLE, THRESHOLD_LEAD
from armid.results.derived import chain_to_systematic, propagate_errors
from armid.results.fit_data import FitData
from armid.results.intervals import check_level, half_interval

_PAST_THE_END = 0.01  # rad. A curve still holds so far beyond the recorded angles, which stop short of round numbers.


class Line(NamedTuple):
    """Estimates (points,) with the ends of their pointwise intervals."""

    estimate: Array
    low: Array
    high: Array


def passive_curve(fit: FitData, angles: ArrayLike, level: float) -> pd.DataFrame:
    if PASSIVE.name not in fit.model.terms:
        raise ArmidError('this fit has no passive curve. Fit one joint with terms = ["inertia", "damping", "passive"].')
    if not fit.stretches:
        raise ArmidError("this fit was kept without its trials, which give the curve's level. Save it with --save.")
    try:
        angle = np.ravel(np.asarray(angles, dtype=float))
    except (TypeError, ValueError):
        raise ArmidError("the angles must be numbers, in rad.") from None
    if np.nanmax(np.abs(angle), initial=0) > 4 * np.pi:
        raise ArmidError("the angles look like degrees. Give them in rad, as by np.radians.")
    tables = []
    for cell in fit.cells:
        table = pd.DataFrame(
            {"cell": cell.name, "angle": angle, **elastic_torque(fit, cell.name, angle, level)._asdict()}
        )
        tables.append(table if len(fit.cells) > 1 else table.drop(columns="cell"))
    return pd.concat(tables, ignore_index=True)


def elastic_torque(fit: FitData, cell: str, angle: Array, level: float) -> Line:
    """Return the passive curve, or the line of a constant stiffness, in N m. Outside the cell's travel it is NaN.

    The fit leaves each trial's offset free, so the level is their mean. Its error is their standard error, and what they
    take over from the parameters' errors.
    """
    stretches = [stretch for stretch in fit.stretches if stretch.cell == cell]
    offsets = np.array([stretch.offset for stretch in stretches])
    if PASSIVE.name in fit.model.terms:
        shapes = dict(zip(PASSIVE.names, splines(np.nan_to_num(angle), fit.variation.whole_travel), strict=True))
    else:
        shapes = dict.fromkeys(fit.model.stiffness.names, angle) if fit.model.stiffness else {}
    weights = _weights(fit, cell, shapes, len(angle))
    estimate = weights @ fit.values + offsets.mean()

    in_cell = [parameter.cell in ("", cell) for parameter in fit.parameters]
    weights[:, in_cell] -= np.mean([stretch.mean_columns for stretch in stretches], axis=0)
    half_width = _half_width(fit, weights, level)
    if len(offsets) > 1:
        of_level = half_interval(offsets.std(ddof=1) / np.sqrt(len(offsets)), len(offsets) - 1, level)
        half_width = np.hypot(half_width, of_level)
    least, greatest = fit.variation.travel[cell]
    estimate[~((angle >= least - _PAST_THE_END) & (angle <= greatest + _PAST_THE_END))] = np.nan
    return Line(estimate, estimate - half_width, estimate + half_width)


def catch_angle(fit: FitData, cell: str, speed: Array, level: float) -> Line:
    """Return λ − μ q̇ in rad, at which the reflex begins for each `speed` of lengthening in rad/s."""
    shapes = {THRESHOLD_ANGLE.name: np.ones(len(speed)), THRESHOLD_LEAD.name: -fit.variation.threshold_side * speed}
    weights = _weights(fit, cell, shapes, len(speed))
    estimate, half_width = weights @ fit.values, _half_width(fit, weights, level)
    return Line(estimate, estimate - half_width, estimate + half_width)


def _weights(fit: FitData, cell: str, shapes: Mapping[str, Array], points: int) -> Array:
    """Return (points, parameters), given the column of each of a cell's parameters that counts."""
    weights = np.zeros((points, len(fit.parameters)))
    for column, parameter in enumerate(fit.parameters):
        if parameter.cell == cell and parameter.base in shapes:
            weights[:, column] = shapes[parameter.base]
    return weights


def _half_width(fit: FitData, weights: Array, level: float) -> Array:
    errors = propagate_errors(fit, weights, chain_to_systematic(fit, weights))
    return half_interval(errors.sampling, errors.dof, check_level(level))


def _held(fit: FitData, base: str, cell: str) -> float | None:
    return fit.variation.held.get(name_in_cell(base, cell))


def has_no_reflex(fit: FitData, cell: str) -> bool:
    """Whether a threshold was sought in this cell, and no reflex stood out."""
    return _held(fit, THRESHOLD.name, cell) is not None


def threshold_speed(fit: FitData, cell: str) -> float | None:
    """Return the speed in rad/s at which the reflex begins in mid-range, if it depends on the speed alone."""
    if _held(fit, THRESHOLD_LEAD.name, cell) != SPEED_ONLY_LEAD:
        return None
    angle = fit.values[fit.names.index(name_in_cell(THRESHOLD_ANGLE.name, cell))]
    return float(fit.variation.threshold_side * (angle - np.mean(fit.variation.travel[cell])) / SPEED_ONLY_LEAD)


def stretch_sentences(fit: FitData, level: float = 0.95) -> Iterator[str]:
    """Yield what a summary says of a passive curve and a threshold, beyond the table of estimates."""
    for cell in fit.cells if fit.stretches and PASSIVE.name in fit.model.terms else ():
        angles = np.linspace(*fit.variation.travel[cell.name], 5)
        torques = elastic_torque(fit, cell.name, angles, level).estimate
        points = ", ".join(
            f"{torque:z.2f} at {np.degrees(angle):z.0f}°" for angle, torque in zip(angles, torques, strict=True)
        )
        yield f"The passive torque{where(cell.name)}, in N m, is {points}."
    if THRESHOLD.name not in fit.model.terms:
        return
    direction = "rising" if fit.variation.threshold_side > 0 else "falling"
    for cell in fit.cells:
        if not has_no_reflex(fit, cell.name) and threshold_speed(fit, cell.name) is None:
            slow, fast = np.degrees(catch_angle(fit, cell.name, np.radians([0, 100]), level).estimate)
            yield (
                f"The reflex{where(cell.name)} answers a {direction} angle. It begins at {slow:z.0f}° in a very slow stretch, "
                f"and at {fast:z.0f}° in one of 100°/s."
            )


def is_meaningless(fit: FitData, parameter: Parameter) -> bool:
    """Whether a parameter of the threshold has a value only because the model needs one."""
    if parameter.term not in (THRESHOLD.name, *(each.name for each in THRESHOLD.nonlinear)):
        return False
    if parameter.term in (THRESHOLD.name, THRESHOLD_ANGLE.name) and threshold_speed(fit, parameter.cell) is not None:
        return True
    return parameter.term != THRESHOLD.name and parameter.name in fit.variation.held

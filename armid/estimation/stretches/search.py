"""The search for the threshold of a stretch reflex, over both sides, every angle and every speed.

A threshold is a straight line in the plane of angle and speed. The search turns and shifts that line, since λ and μ
themselves run off to infinity as the line comes to depend on the speed alone. The gain is solved for at each step.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array, rms
from armid.estimation.preparation.equations import Equations
from armid.estimation.stretches.regression import StretchRegression, as_rows
from armid.model.terms import Values
from armid.model.threshold import (
    DELAY,
    SPEED_ONLY_LEAD,
    THRESHOLD,
    THRESHOLD_ANGLE,
    THRESHOLD_LEAD,
    TIME_CONSTANT,
)

# The grid that the search starts from. A tilt runs from 0 for a threshold in the angle alone to 1 for one in the speed alone.
# An onset runs from 0, where all the lengthening is beyond the threshold, to 1, where none is.
_TILTS = (0.07, 0.2, 0.35, 0.6, 1.0)
_ONSETS = ((-0.15, 0.05, 0.25), (0.4, 0.5, 0.6), (0.7, 0.8, 0.9))  # The best of each group is a start.
_LOWEST = (0.0, -0.5, TIME_CONSTANT.bounds[0], DELAY.bounds[0])
_HIGHEST = (1.0, 0.97, TIME_CONSTANT.bounds[1], DELAY.bounds[1])
_STEP_SIZES = (0.1, 0.05, 0.03, 0.01)
_TOLERANCE = 1e-3  # of the steps and of χ². The fit itself takes the last steps.
_MOST_STEPS = 25
_DISTINCT = 0.2  # rad between two thresholds
_NEARLY_AS_DEEP = 1.01  # times the least χ²
# A reflex with an earlier onset than this acts throughout the stretch. It can then take up a slightly wrong shape of the true
# one together with the passive curve, and so must win by more.
_EARLY_ONSET = 0.15
_NEARLY_AS_DEEP_AS_EARLY = 1.25
_CHI2_FOR_ANGLE = 12.0  # The angle counts in the threshold only if that lowers χ² by as much.
_STRONG_IN_SWING = 0.06  # of the weighted torque. Two real healthy knees had 2 and 4%.
_LEVEL_FOR_REST = 1e-3
_LEAST_SHARE_AT_REST = 0.015  # of the torque, in root mean square


@dataclass(frozen=True, eq=False)
class FoundReflex:
    """The reflex that explains most in one cell.

    Attributes:
        side: 1 if it answers a rising angle, and −1 if a falling one.
        values: Its nonlinear parameters by name, in SI.
        regression: The cell's regression with its column as the part "reflex", whitened by its own residual.
        rival: Another threshold in rad that fits nearly as well, if there is one.
        acts_at_rest: Whether it departs from the model where the joint is held or barely moves.
    """

    side: int
    values: dict[str, float]
    regression: StretchRegression
    rival: float | None
    acts_at_rest: bool

    @property
    def is_in_speed_alone(self) -> bool:
        return bool(np.isclose(self.values[THRESHOLD_LEAD.name], SPEED_ONLY_LEAD))

    @property
    def regression_in_motion(self) -> StretchRegression:
        """The `regression` without whatever each trial's reflex does near rest, which could pass for friction."""
        weighted = self.regression.without("reflex at rest").weighted(
            lambda equations: with_variable_reflex(equations, self.side, self.values, acts_at_rest=True)
        )
        return weighted.whitened_by(weighted.residual)


class _Thresholds:
    """The reflexes of one side, each given as a point (tilt, onset, time constant, delay)."""

    def __init__(self, regression: StretchRegression, side: int) -> None:
        self.regression = regression
        self.side = side
        self.term = replace(THRESHOLD, side=side)
        self.angles = np.concatenate([motion.position[motion.direction == side] for motion in regression.motions])
        self.speeds = np.concatenate([motion.velocity[motion.direction == side] for motion in regression.motions])

    def values(self, point: Sequence[float]) -> dict[str, float]:
        tilt, onset, *times = point
        stretch_time = np.ptp(self.angles) / np.abs(self.speeds).max()
        lead = stretch_time * np.tan(tilt * np.arctan(SPEED_ONLY_LEAD / stretch_time))
        anticipated = self.side * (self.angles + lead * self.speeds)
        angle = self.side * (anticipated.min() + onset * np.ptp(anticipated))
        names = [parameter.name for parameter in THRESHOLD.nonlinear]
        return dict(zip(names, map(float, (angle, lead, *times)), strict=True))

    def column(self, point: Sequence[float]) -> Array:
        """Return the reflex's load for a gain of 1, (rows, 1)."""
        return self.column_at(self.values(point))

    def column_at(self, values: Values) -> Array:
        loads = [np.array(self.term.columns_at(motion, values)) for motion in self.regression.motions]
        return as_rows(self.regression.equations, loads)

    def columns_near_rest(self, point: Sequence[float]) -> Array:
        """Return the loads of the same reflex in the phases near rest, (rows, phases)."""
        values = self.values(point)
        loads = [np.array(self.term.responses_near_rest(motion, values)) for motion in self.regression.motions]
        return as_rows(self.regression.equations, loads)

    def residual(self, point: Sequence[float]) -> Array:
        """Return the whitened residual (rows,) with the best gain. A reflex resists the stretch, so that is never negative."""
        column = self.regression.unexplained(self.column(point)[:, 0])
        without_reflex = self.regression.white_residual
        gain = max(column @ without_reflex, 0) / (column @ column + 1e-300)
        return without_reflex - gain * column

    def residual_beside_rest(self, point: Sequence[float]) -> Array:
        """Return the same where the reflex has a gain of its own in each phase near rest."""
        columns = np.hstack([self.column(point), self.columns_near_rest(point)])
        white = np.column_stack([self.regression.unexplained(column) for column in columns.T])
        gains, *_ = np.linalg.lstsq(white, self.regression.white_residual)
        return self.regression.white_residual - white @ gains

    def chi2(self, point: Sequence[float]) -> float:
        return float(np.square(self.residual(point)).sum())

    def minima(self, starts: Sequence[Sequence[float]]) -> list[list[float]]:
        """Return the minimum that is reached from each start, the deepest first."""
        return sorted((_least_squares(self.residual, start) for start in starts), key=self.chi2)


def find_reflex(regression: StretchRegression, sides: Sequence[int] = (1, -1)) -> FoundReflex | None:
    """Return the best reflex on these sides, significant or not; or None if the joint never moves that way."""
    by_side = [thresholds for side in sides if len((thresholds := _Thresholds(regression, side)).angles) > 1]
    if not by_side:
        return None
    starts = [_best_of_grid(by_side, onsets) for onsets in _ONSETS]
    thresholds, point = min(starts, key=lambda start: start[0].chi2(start[1]))
    point = _least_squares(thresholds.residual, point)
    points = [point, *(start for of_side, start in starts if of_side is thresholds)]

    side = thresholds.side
    refined = _weighted(regression, side, thresholds.values(point), acts_at_rest=False)
    point, *others = refined.minima(points)
    acts_at_rest = _acts_at_rest(refined, point)
    if acts_at_rest:
        point = _least_squares(refined.residual_beside_rest, point)
        refined = _weighted(regression, side, refined.values(point), acts_at_rest)
        point, *others = refined.minima([point, *points[1:]])
    rival = None if regression.equations[0].swings_freely else _rival(refined, point, others)
    in_speed_alone = [1.0, *_least_squares(lambda rest: refined.residual([1.0, *rest]), point[1:])]
    if refined.chi2(in_speed_alone) < refined.chi2(point) + _CHI2_FOR_ANGLE:
        point, rival = in_speed_alone, None

    if acts_at_rest:
        regression = regression.with_part("reflex at rest", thresholds.columns_near_rest(point))
    with_reflex = regression.with_part("reflex", thresholds.column(point))
    with_reflex = with_reflex.whitened_by(with_reflex.residual)
    if with_reflex.coefficients[-1] <= 0:
        return None
    return FoundReflex(side, thresholds.values(point), with_reflex, rival, acts_at_rest)


def _weighted(regression: StretchRegression, side: int, values: Values, acts_at_rest: bool) -> _Thresholds:
    """Return the thresholds of a regression in which a reflex with these `values` may vary between the trials.

    Without the whitening, a low threshold with a low gain can fit about as well as the true one. Friction is left out unless
    the joint is also moved back, since it could stand in for the level of a reflex that acts throughout the stretch.
    """
    weighted = regression.weighted(lambda equations: with_variable_reflex(equations, side, values, acts_at_rest))
    weighted = weighted.without("drag") if is_moved_back(regression, side) else weighted.without("friction", "drag")
    with_reflex = weighted.with_part("reflex", _Thresholds(weighted, side).column_at(values))
    return _Thresholds(weighted.whitened_by(with_reflex.residual), side)


def is_moved_back(regression: StretchRegression, side: int) -> bool:
    """Whether an imposed stretch is also undone, which shows the passive torque without the reflex."""
    velocity = np.concatenate([motion.velocity[motion.direction != 0] for motion in regression.motions])
    forth, back = (np.maximum(sign * velocity, 0).sum() for sign in (side, -side))
    return bool(back > forth / 2) and not regression.equations[0].swings_freely


def _acts_at_rest(thresholds: _Thresholds, point: Sequence[float]) -> bool:
    """Whether the reflex departs from the model where the joint is held or barely moves."""
    from scipy.special import chdtrc

    plain = thresholds.regression.with_part("reflex", thresholds.column(point))
    if plain.equations[0].swings_freely:
        # A strong reflex ends a swing in a clonus, which the whitening would hide from the test below.
        return rms(plain.load_of("reflex")) > _STRONG_IN_SWING * rms(plain.target)
    fuller = plain.with_part("reflex at rest", thresholds.columns_near_rest(point))
    phases = fuller.parts["reflex at rest"].shape[1]
    is_significant = chdtrc(phases, max(plain.chi2 - fuller.chi2, 0)) < _LEVEL_FOR_REST
    return bool(is_significant and rms(fuller.load_of("reflex at rest")) > _LEAST_SHARE_AT_REST * rms(fuller.target))


def _rival(thresholds: _Thresholds, best: Sequence[float], others: Sequence[Sequence[float]]) -> float | None:
    """Return the threshold in rad at another minimum that is nearly as deep."""
    best_angle = thresholds.values(best)[THRESHOLD_ANGLE.name]
    _, onset, *_ = best
    margin = _NEARLY_AS_DEEP_AS_EARLY if onset < _EARLY_ONSET else _NEARLY_AS_DEEP
    for other in others:
        angle = thresholds.values(other)[THRESHOLD_ANGLE.name]
        if abs(angle - best_angle) > _DISTINCT and thresholds.chi2(other) < margin * thresholds.chi2(best):
            return angle
    return None


def with_variable_reflex(equations: Equations, side: int, values: Values, acts_at_rest: bool) -> Equations:
    """Let each trial's reflex differ in size, and in when it begins and ends. That takes effect as rows are next made."""
    term, motion = replace(THRESHOLD, side=side), equations.decimated.motion
    unseen = [] if equations.swings_freely else term.unseen_responses(motion, values)  # A swing turns at once.
    near_rest = term.responses_near_rest(motion, values) if acts_at_rest else []
    loads = [*unseen, *near_rest, np.asarray(term.columns_at(motion, values)[0])]
    return replace(equations, smoother=equations.smoother.with_variable_reflex(loads))


def _best_of_grid(by_side: Sequence[_Thresholds], onsets: Sequence[float]) -> tuple[_Thresholds, Sequence[float]]:
    grid = itertools.product(_TILTS, onsets, [TIME_CONSTANT.usual], [DELAY.usual])
    return min(itertools.product(by_side, grid), key=lambda pair: pair[0].chi2(pair[1]))


def _least_squares(residual: Callable[[Sequence[float]], Array], start: Sequence[float]) -> list[float]:
    """Minimise over the last so many coordinates of a point as `start` has."""
    from scipy.optimize import least_squares

    free = slice(-len(start), None)
    result = least_squares(
        residual,
        start,
        bounds=(_LOWEST[free], _HIGHEST[free]),
        x_scale=_STEP_SIZES[free],
        xtol=_TOLERANCE,
        ftol=_TOLERANCE,
        max_nfev=_MOST_STEPS,
    )
    return result.x.tolist()

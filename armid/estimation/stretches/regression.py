"""A generous regression for a large stretch, which holds whatever the model may lack:

    τ = I q̈ + B q̇ + passive(q) + c sign q̇ + d q̇ |q̇| + reflex.

The friction c and the drag d act alike both ways, and are there so that they do not pass for a reflex. A free swing has no
torque. Its target is −q̈, so that all else is per unit of inertia.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array, Pair
from armid.estimation.preparation.equations import Equations
from armid.mechanics.regressor import FRICTION_SPEED, Motion
from armid.model.passive import splines
from armid.signals.whitening import FLOOR_WITHOUT_INSTRUMENT, innovation_filter, whiten

# Columns that are this nearly mixtures of the others add nothing. One spline always is, since each trial has an offset.
_DEPENDENT = 1e-7


@dataclass(frozen=True, eq=False)
class StretchRegression:
    """The rows of one cell's trials, end to end.

    Attributes:
        equations: Those of each of its trial sets.
        target: (rows,).
        parts: The columns (rows, columns) of each part of the load, by name. That of the damping is the first.
        innovations: The whitening filter of each trial set. With none, nothing is whitened.
    """

    equations: Sequence[Equations]
    target: Array
    parts: Mapping[str, Array]
    innovations: Sequence[Array] = ()

    @property
    def motions(self) -> list[Motion]:
        return [equations.decimated.motion for equations in self.equations]

    def _by_trial_set(self, rows: Array) -> list[Array]:
        return np.split(rows, np.cumsum([equations.data.shape[1] for equations in self.equations])[:-1])

    def whitened(self, columns: Array) -> Array:
        """Pass `columns` (rows, columns) through the whitening filters."""
        white = []
        for rows, innovation, equations in zip(
            self._by_trial_set(columns), self.innovations, self.equations, strict=False
        ):
            white.append(whiten(rows[None], innovation, equations.segments)[0])
        return np.vstack(white) if white else columns

    def whitened_by(self, residual: Array) -> "StretchRegression":
        """Return this regression with the filters that make this `residual` (rows,) white, with a variance of 1."""
        innovations = []
        for rows, target, equations in zip(
            self._by_trial_set(residual), self._by_trial_set(self.target), self.equations, strict=True
        ):
            innovations.append(
                innovation_filter(rows[None], target[None], equations.segments, FLOOR_WITHOUT_INSTRUMENT)
            )
        return replace(self, innovations=innovations)

    def weighted(self, change: Callable[[Equations], Equations]) -> "StretchRegression":
        """Return this regression, not yet whitened, with a `change` to each trial set's smoother."""
        changed = [change(equations) for equations in self.equations]

        def weigh(columns: Array) -> Array:
            by_set = zip(changed, self._by_trial_set(columns), strict=True)
            return np.vstack([equations.smoother.columns(rows.T[:, None])[0] for equations, rows in by_set])

        parts = {name: weigh(columns) for name, columns in self.parts.items()}
        return StretchRegression(changed, weigh(self.target[:, None])[:, 0], parts)

    def with_part(self, name: str, columns: Array) -> "StretchRegression":
        return replace(self, parts={**self.parts, name: columns})

    def without(self, *names: str) -> "StretchRegression":
        return replace(self, parts={name: columns for name, columns in self.parts.items() if name not in names})

    @functools.cached_property
    def _columns(self) -> Array:
        return np.hstack(list(self.parts.values()))

    @functools.cached_property
    def _white_columns(self) -> Array:
        return self.whitened(self._columns)

    @functools.cached_property
    def _inverse(self) -> Array:
        lengths = np.linalg.norm(self._white_columns, axis=0) + 1e-300
        return np.linalg.pinv(self._white_columns / lengths, rcond=_DEPENDENT) / lengths[:, None]

    def unexplained(self, column: Array) -> Array:
        """Return a `column` (rows,) whitened, and less its least-squares fit by the parts."""
        white = self.whitened(column[:, None])[:, 0]
        return white - self._white_columns @ (self._inverse @ white)

    @functools.cached_property
    def coefficients(self) -> Array:
        return self._inverse @ self.whitened(self.target[:, None])[:, 0]

    def load_of(self, part: str) -> Array:
        """Return one part's fitted load, (rows,)."""
        names = [name for name, columns in self.parts.items() for _ in columns.T]
        return self.parts[part] @ self.coefficients[np.array(names) == part]

    @property
    def residual(self) -> Array:
        """(rows,), not whitened."""
        return self.target - self._columns @ self.coefficients

    @functools.cached_property
    def white_residual(self) -> Array:
        return self.unexplained(self.target)

    @property
    def chi2(self) -> float:
        return float(self.white_residual @ self.white_residual)


def as_rows(all_equations: Sequence[Equations], columns: Sequence[Array]) -> Array:
    """Return (rows, columns) from each trial set's `columns` (columns, 1, inner samples), treated as the target is."""
    rows = []
    for equations, of_set in zip(all_equations, columns, strict=True):
        rows.append(equations.smoother.columns(equations.smoother.smoothed(of_set))[0])
    return np.vstack(rows)


def stretch_regression(all_equations: Sequence[Equations], travel: Pair) -> StretchRegression:
    """Return the regression of one cell, whose angles lie within `travel` in rad. It has no reflex yet."""
    by_set = [_parts(equations, travel) for equations in all_equations]
    parts = {name: as_rows(all_equations, [of_set[name] for of_set in by_set]) for name in by_set[0]}
    torque = parts.pop("torque")
    target = -parts.pop("inertia") if all_equations[0].swings_freely else torque
    return StretchRegression(all_equations, target[:, 0], parts)


def _parts(equations: Equations, travel: Pair) -> dict[str, Array]:
    motion = equations.decimated.motion
    return {
        "damping": motion.velocity[None],
        "inertia": motion.acceleration[None],
        "stiffness": motion.position[None],
        "gravity": np.cos(motion.position)[None],
        "passive": splines(motion.position, travel),
        "friction": (motion.direction * np.tanh(np.abs(motion.velocity) / FRICTION_SPEED))[None],
        "drag": (motion.velocity * np.abs(motion.velocity))[None],
        "torque": equations.decimated.inner_load[None],
    }

"""The elastic torque of one joint's passive tissue, as a smooth curve in the angle: passive(q) = Σ c_j B_j(q).

The B_j are cubic B-splines on evenly spaced knots, which span the angles that were recorded.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array, Pair
from armid.mechanics.regressor import Column, Motion
from armid.model.terms import Term, Values
from armid.model.variation import Variation

SPLINES = 12
_DEGREE = 3


def splines(angle: Array, span: Pair) -> Array:
    """Return each B-spline (splines, ...) at these angles in rad. They sum to 1, and are level outside the `span`."""
    from scipy.interpolate import BSpline

    knots = np.pad(np.linspace(*span, SPLINES - _DEGREE + 1), _DEGREE, mode="edge")
    values = BSpline(knots, np.eye(SPLINES), _DEGREE)(np.clip(angle, *span))
    return np.moveaxis(values, -1, 0)


@dataclass(frozen=True, eq=False, kw_only=True)
class PassiveCurve(Term):
    """Its parameters are the splines' coefficients in N m. `span` is from the first knot to the last, in rad."""

    span: Pair = (-np.pi, np.pi)

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        return list(splines(motion.position, self.span))

    def adapted(self, variation: Variation) -> Term:
        return replace(self, span=variation.whole_travel) if variation.travel else self


PASSIVE = PassiveCurve(
    name="passive",
    names=tuple(f"passive{number}" for number in range(1, SPLINES + 1)),
    unit="N m",
    per_cell=True,
    phrase="an elastic torque that was a cubic spline in the angle",
    shapes_a_curve=True,
)

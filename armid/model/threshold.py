"""A spastic stretch reflex of one joint, which begins at an angle that comes sooner at a higher speed.

    load = side × gain × 1 / (1 + T s) × max(side × (q + μ q̇ − λ), 0),   one delay later, while side × q̇ > 0.

λ is the tonic stretch reflex threshold (Levin and Feldman, 1994), μ its lead, T the muscle's time constant, and s the Laplace
variable. The side is 1 if the muscle lengthens as the angle rises, and −1 if it does so as the angle falls.

Noise hides the very instant at which a stretch stops, and a few ms there would move B by a tenth. So the time by which the
drive outlasts the movement is fitted too, as its overrun.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import Notice
from armid.mechanics.regressor import Column, Motion
from armid.model.reflex import MEMORY, STRETCH_DELAY
from armid.model.terms import NonlinearParameter, Term, Values
from armid.model.variation import Variation

# In s. With this lead the angle hardly counts, and the threshold is one in speed alone.
SPEED_ONLY_LEAD = 20.0


class _ShapeOfReflex(NonlinearParameter):
    def assumption(self, reached: float) -> Notice | None:
        return Notice(
            "assumed",
            f"The {self.noun} of the reflex ran to {1000 * reached:.0f} ms, the end of its range, so the data do not give "
            f"it. It was fixed at {1000 * self.usual:.0f} ms.",
        )


THRESHOLD_ANGLE = NonlinearParameter(
    name="threshold_angle", unit="rad", usual=0.0, bounds=(-500, 500), longest_step=0.3, per_cell=True, least_scale=0.5
)
THRESHOLD_LEAD = NonlinearParameter(
    name="threshold_lead",
    unit="s",
    usual=0.1,
    bounds=(-0.1, SPEED_ONLY_LEAD),
    longest_step=0.2,
    per_cell=True,
    least_scale=0.3,
)
TIME_CONSTANT = _ShapeOfReflex(
    name="reflex_time_constant",
    unit="s",
    usual=0.08,
    bounds=(0.015, 0.4),
    longest_step=0.03,
    noun="time constant",
    least_scale=0.2,
)
OVERRUN = _ShapeOfReflex(
    name="reflex_overrun",
    unit="s",
    usual=0.0,
    bounds=(-0.04, 0.06),
    longest_step=0.005,
    noun="overrun",
    least_scale=0.2,
)
DELAY = replace(STRETCH_DELAY, starts=(), least_scale=0.1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ThresholdReflex(Term):
    side: int = 1

    def beyond_threshold(self, motion: Motion, values: Values) -> Array:
        """Return max(side × (q + μ q̇ − λ), 0) in rad."""
        anticipated_angle = motion.position + values[THRESHOLD_LEAD.name] * motion.velocity
        return np.maximum(self.side * (anticipated_angle - values[THRESHOLD_ANGLE.name]), 0)

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        assert motion.past
        is_lengthening = motion.past.delayed(1.0 * (motion.direction == self.side), values[OVERRUN.name])
        drive = self.side * self.beyond_threshold(motion, values) * is_lengthening
        delayed_drive = motion.past.delayed(drive, values[DELAY.name])
        return [motion.past.lagged(delayed_drive, {float(values[TIME_CONSTANT.name]): 1.0})]

    def adapted(self, variation: Variation) -> Term:
        return replace(self, side=int(variation.threshold_side))


THRESHOLD = ThresholdReflex(
    name="threshold_gain",
    names=("threshold_gain",),
    unit="N m/rad",
    nonlinear=(THRESHOLD_ANGLE, THRESHOLD_LEAD, TIME_CONSTANT, OVERRUN, DELAY),
    memory=MEMORY,
    per_cell=True,
    phrase="reflex",
    cure="Stretch the joint at three or more speeds, from slow to fast, well past the catch, and repeat each four times.",
)

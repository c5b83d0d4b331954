"""A spastic stretch reflex of one joint, which begins at an angle that comes sooner at a higher speed.

    load = side × gain × 1 / (1 + T s) × max(side × (q + μ q̇ − λ), 0),   one delay later, while side × q̇ > 0.

λ is the tonic stretch reflex threshold (Levin and Feldman, 1994), μ its lead, T the muscle's time constant, and s the Laplace
variable. The side is 1 if the muscle lengthens as the angle rises, and −1 if it does so as the angle falls.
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
_UNSEEN = (0.008, 0.04, 0.15, -0.02, -0.12)  # s after the end of a stretch, or before its start
_FADING = (0.05, 0.15, 0.4, 1.0)  # s. A sum of decays with these time constants describes how a tonic reflex fades.
_SLOW = 0.15  # of a trial's peak speed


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
DELAY = replace(STRETCH_DELAY, starts=(), least_scale=0.1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ThresholdReflex(Term):
    side: int = 1

    def columns_at(self, motion: Motion, values: Values) -> Sequence[Column]:
        return [self._response(motion, values, motion.direction == self.side)]

    def _response(self, motion: Motion, values: Values, activity: Array) -> Array:
        """Return the load (1, samples) for a gain of 1, where the reflex has this `activity` from 0 to 1."""
        assert motion.past
        anticipated_angle = motion.position + values[THRESHOLD_LEAD.name] * motion.velocity
        beyond_threshold = np.maximum(self.side * (anticipated_angle - values[THRESHOLD_ANGLE.name]), 0)
        delayed_drive = motion.past.delayed(self.side * beyond_threshold * activity, values[DELAY.name])
        return motion.past.lagged(delayed_drive, {float(values[TIME_CONSTANT.name]): 1.0})

    def unseen_responses(self, motion: Motion, values: Values) -> list[Array]:
        """Return what the load (1, samples) would gain, had each stretch begun sooner or ended later than was seen.

        Noise hides the creep at both ends of a stretch, and a few ms there would move the threshold and B.
        """
        assert motion.past
        is_lengthening = motion.direction == self.side
        responses = []
        for seconds in _UNSEEN:
            is_unseen = (motion.past.delayed(1.0 * is_lengthening, seconds) > 0.5) & (motion.direction == 0)
            responses.append(self._response(motion, values, is_unseen))
        return responses

    def responses_near_rest(self, motion: Motion, values: Values) -> list[Array]:
        """Return the loads (1, samples) of a reflex that acts only at rest, only in a slow movement, or fades in a hold.

        A tonic reflex or a clonus does so, and a real muscle need not switch off at the very speed at which the model does.
        """
        assert motion.past and motion.smooth_velocity
        speed = np.abs(motion.smooth_velocity())
        is_slow = speed < _SLOW * motion.past.largest(speed)
        phases = [motion.direction == 0, *(is_slow & (motion.direction == direction) for direction in (1, -1))]
        is_lengthening = 1.0 * (motion.direction == self.side)
        phases += [motion.past.lagged(is_lengthening, {seconds: 1.0}) * (motion.direction == 0) for seconds in _FADING]
        return [self._response(motion, values, phase) for phase in phases]

    def adapted(self, variation: Variation) -> Term:
        return replace(self, side=int(variation.threshold_side))


THRESHOLD = ThresholdReflex(
    name="threshold_gain",
    names=("threshold_gain",),
    unit="N m/rad",
    nonlinear=(THRESHOLD_ANGLE, THRESHOLD_LEAD, TIME_CONSTANT, DELAY),
    memory=MEMORY,
    per_cell=True,
    phrase="reflex",
    cure="Stretch the joint at three or more speeds, from slow to fast, well past the catch, and repeat each four times.",
)

"""One joint, such as an ankle, wrist, elbow or knee: I q̈ + B q̇ + K (q − q0) + g1 g cos q + c1 sign q̇ = τ."""

from collections.abc import Sequence

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.mechanics.regressor import COLUMNS
from armid.model.limb import Limb
from armid.model.passive import PASSIVE
from armid.model.terms import Term, by_name, matrix_term
from armid.rig.readings import Sensors
from armid.signals.trial import Trial, concatenate_signal, recorded_angles

_WIDEST_SWING = 3.5  # rad. No human joint has this range, so more must be degrees.
_LEAST_WRAP = 5.5  # rad. Only a jump of nearly a whole turn is a wrap, so that steps of a few degrees are left alone.


class OneJoint(Limb):
    name = "one-joint"
    phrase = "The joint was modelled as one rigid link on a fixed axis"
    axes = ("joint",)
    indices = "1"
    inertia_range = (5e-4, 5.0)
    usual_inertia = ("about the joint", "from 0.002 at the wrist to 0.5 at the knee")
    travel_range = (np.radians(0.15), np.radians(45))

    def __init__(self) -> None:
        gravity = Term(
            name="gravity",
            names=("g1",),
            unit="kg m",
            columns=COLUMNS["gravity"],
            acts_at_rest=True,
            cure="Over a small range, gravity looks like stiffness. Swing further, or give g1 or k11 under [model] fixed.",
        )
        friction = Term(
            name="friction",
            names=("c1",),
            unit="N m",
            columns=COLUMNS["friction"],
            opposes_motion=True,
            cure="Move at both low and high speeds, or take the term out of [model] terms.",
        )
        self.terms = by_name([matrix_term(2, "i", "1", "kg m^2"), *self.elastic_terms, gravity, friction, PASSIVE])

    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        angle = recorded_angles(pieces)
        torque = concatenate_signal(pieces, "torque")
        if angle is None or torque is None:
            raise ArmidError(
                f"{pieces[0].place}: one joint needs the columns q1 and tau1, and one is missing or blank here. Name them "
                'in the setup, as in [columns] tau1 = "Torque", or drop the trial with [trials] exclude. A limb that swings '
                "freely needs no torque, but one parameter under [model] fixed."
            )
        check_swing_is_in_radians(pieces)
        return angle, torque

    def sensors(self, trials: Sequence[Trial]) -> Sensors:
        return Sensors(has_attachment=True, stiffness_unit=self.stiffness_unit, damping_unit=self.damping_unit)

    def load_label(self, axis: int) -> str:
        return "Torque (N m)"


ONE_JOINT = OneJoint()


def check_swing_is_in_radians(pieces: Sequence[Trial]) -> None:
    """Refuse an angle that moves further than any joint can."""
    swing = max(np.ptp(np.unwrap(piece.signals["angle"][:, 0], discont=_LEAST_WRAP)) for piece in pieces)
    if swing > _WIDEST_SWING:
        raise ArmidError(
            f"{pieces[0].place}: the joint moves through {swing:.3g} rad, which looks like degrees. "
            'Set [units] angle = "deg".'
        )

"""Three to seven joints about one posture: I q̈ + B q̇ + K (q − q0) = τ, with full matrices.

Without a chain, K includes the stiffness that the limb's weight and any steady load add. `chain.py` takes those off.
"""

from collections.abc import Sequence

from armid.arrays import Array
from armid.errors import ArmidError
from armid.model.limb import Limb
from armid.model.terms import by_name, matrix_term
from armid.rig.readings import Sensors
from armid.signals.trial import Trial, concatenate_signal, recorded_angles


class ManyJoints(Limb):
    holds_at_one_posture = True
    has_symmetric_inertia = True
    inertia_range = (1e-3, 30.0)
    usual_inertia = ("about the shoulder", "0.1 to 0.8")

    def __init__(self, joints: int) -> None:
        self.name = f"joints-{joints}"
        self.phrase = f"The limb's {joints} joints were modelled as a linear system about one posture"
        self.indices = "".join(str(number) for number in range(1, joints + 1))
        self.axes = tuple(f"joint {number}" for number in self.indices)
        self.terms = by_name([matrix_term(2, "i", self.indices, "kg m^2"), *self.elastic_terms])

    def position_and_load(self, pieces: Sequence[Trial]) -> tuple[Array, Array]:
        return self._angles(pieces), self._torques(pieces)

    def _angles(self, pieces: Sequence[Trial]) -> Array:
        angle = recorded_angles(pieces)
        if angle is None or len(angle) != len(self.axes):
            raise ArmidError(
                f"{pieces[0].place}: {len(self.axes)} joints need the columns q1 to q{len(self.axes)}, and they are missing "
                "or blank here. Name them under [columns], or drop the trial with [trials] exclude."
            )
        return angle

    def _torques(self, pieces: Sequence[Trial]) -> Array:
        torque = concatenate_signal(pieces, "torque")
        if torque is None:
            joints = len(self.axes)
            raise ArmidError(
                f"{pieces[0].place}: {joints} joints need the torques tau1 to tau{joints}, and they are missing or blank here. "
                "Name them under [columns]. A force at the hand serves instead only with [arm] chain and contact, and only "
                "with as many components as there are joints: beyond three, record the moments mx, my and mz too."
            )
        return torque

    def force(self, pieces: Sequence[Trial]) -> Array | None:
        """Any force has been turned into torques already."""
        return None

    def sensors(self, trials: Sequence[Trial]) -> Sensors:
        return Sensors()

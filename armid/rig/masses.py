"""The masses of a chain's links differ from those in its URDF."""

from dataclasses import replace

import numpy as np

from armid.columns import MOST_JOINTS
from armid.rig.effect import ErrorSource, NuisanceParameter, RigValues
from armid.rig.readings import Readings, Sensors
from armid.rig.sensor import ConfoundedWithTheLimb

MASSES = ErrorSource(
    name="masses",
    phrase="the error of the chain's nominal masses",
    remedy="Weigh the limb at rest in several postures, correct the URDF, and give what is left as [uncertainty] masses.",
    usual_sd=0.1,
    differs_between_subjects=True,
    shown_unit="%",
    shown_factor=100,
)


class Masses(ConfoundedWithTheLimb):
    """Link j is heavier by a share e_j, so its weight adds e_j (∂g_j/∂q) q to what was taken off. That looks like a stiffness."""

    name = "masses"
    phrase = "links whose masses differ from the URDF's"
    parameters = tuple(NuisanceParameter(f"mass{link}", "1", MASSES) for link in range(1, MOST_JOINTS + 1))
    acts_at_rest = False

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return self.parameters[: sensors.weighed_links]

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        assert readings.weight_gradients is not None
        shares = [values[parameter.name] for parameter in self.parameters_for(readings.sensors)]
        displacement = readings.position - readings.position.mean(axis=1, keepdims=True)
        return replace(
            readings, force=readings.force - np.tensordot(shares, readings.weight_gradients, 1) @ displacement
        )

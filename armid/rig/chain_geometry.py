"""The zeros of a chain's angles, and the lengths of its links, differ from those in its URDF."""

from dataclasses import replace

from armid.columns import MOST_JOINTS
from armid.rig.effect import NuisanceParameter, RigValues
from armid.rig.geometry import ANGLES, LENGTHS
from armid.rig.readings import Readings, Sensors
from armid.rig.sensor import ConfoundedWithTheLimb

ZEROS = tuple(NuisanceParameter(f"zero{joint}_deg", "deg", ANGLES) for joint in range(1, MOST_JOINTS + 1))
LINK_LENGTHS = tuple(NuisanceParameter(f"length{link}", "m", LENGTHS) for link in range(1, MOST_JOINTS + 1))


class ChainGeometry(ConfoundedWithTheLimb):
    """An error e changes the weight that was taken off, and the levers of a wrench: the load gains e (S Δq + A Δτ).

    Δq and Δτ are the angles and the torques less their means. S and A are the error's `LoadSensitivity`.
    """

    name = "chain_geometry"
    phrase = "zeros of the angles, or lengths of the links, that differ from the URDF's"
    parameters = (*ZEROS, *LINK_LENGTHS)
    acts_at_rest = False

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return (*ZEROS[: sensors.weighed_links], *(LINK_LENGTHS[link] for link in sensors.lever_links))

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        assert readings.load_sensitivity is not None
        displacement = readings.position - readings.position.mean(axis=1, keepdims=True)
        change_of_torque = readings.force - readings.force.mean(axis=1, keepdims=True)
        force = readings.force
        for parameter in self.parameters_for(readings.sensors):
            if values[parameter.name]:
                sensitivity = readings.load_sensitivity(parameter.name)
                per_unit = sensitivity.to_angles @ displacement + sensitivity.to_torques @ change_of_torque
                force = force + values[parameter.name] * per_unit
        return replace(readings, force=force)

"""A limb differs from its chain's URDF: in the masses and lengths of its links, and in the zeros of its angles."""

from dataclasses import replace

from armid.columns import MOST_JOINTS
from armid.rig.effect import ErrorSource, NuisanceParameter, RigValues
from armid.rig.geometry import ANGLES, LENGTHS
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
LINK_MASSES = tuple(NuisanceParameter(f"mass{link}", "1", MASSES) for link in range(1, MOST_JOINTS + 1))
ZEROS = tuple(NuisanceParameter(f"zero{joint}_deg", "deg", ANGLES) for joint in range(1, MOST_JOINTS + 1))
LINK_LENGTHS = tuple(NuisanceParameter(f"length{link}", "m", LENGTHS) for link in range(1, MOST_JOINTS + 1))


class _ChainError(ConfoundedWithTheLimb):
    """An error e changes the weight that was taken off, and the levers of a wrench: the load gains e (S Δq + A Δτ).

    Δq and Δτ are the angles and the torques less their means. S and A are the error's `LoadSensitivity`.
    """

    acts_at_rest = False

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


class Masses(_ChainError):
    """Link j is heavier by a share e_j, so its weight adds e_j (∂g_j/∂q) q to what was taken off. That looks like a stiffness."""

    name = "masses"
    phrase = "links whose masses differ from the URDF's"
    parameters = LINK_MASSES

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return LINK_MASSES[: sensors.weighed_links]


class ChainGeometry(_ChainError):
    name = "chain_geometry"
    phrase = "zeros of the angles, or lengths of the links, that differ from the URDF's"
    parameters = (*ZEROS, *LINK_LENGTHS)

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return (*ZEROS[: sensors.weighed_links], *(LINK_LENGTHS[link] for link in sensors.lever_links))

"""The geometry: the shoulder's position and the arm's lengths were measured with a tape, or the posture by its angles."""

from dataclasses import replace

from armid.rig.effect import Effect, ErrorSource, NuisanceParameter, Prior, PriorKnowledge, RigValues
from armid.rig.readings import ArmChange, Readings, Sensors

_SPREAD_POSTURES = (
    "Record postures that differ more. Or measure more precisely, and give that precision "
    "under [uncertainty] in the setup."
)
_MEASURE_BETTER = (
    "Record a second posture. Or measure {what} more precisely, and put the standard deviation in {unit} in the setup, "
    "as [uncertainty] {key}."
)
_MEASURE_CHAIN = (
    "Measure {what} more precisely, and put the standard deviation in {unit} in the setup, as [uncertainty] {key}."
)
SHOULDER = ErrorSource(
    name="shoulder",
    phrase="the shoulder's position",
    remedy=_MEASURE_BETTER.format(what="the shoulder's position", key="shoulder", unit="m"),
    remedy_in_postures=_SPREAD_POSTURES,
    differs_between_subjects=True,
    usual_sd=0.015,
    shown_unit=" cm",
    shown_factor=100,
)
LENGTHS = ErrorSource(
    name="lengths",
    phrase="the arm's lengths",
    remedy=_MEASURE_BETTER.format(what="the lengths", key="lengths", unit="m"),
    remedy_in_chain=_MEASURE_CHAIN.format(what="the lengths", key="lengths", unit="m"),
    remedy_in_postures=_SPREAD_POSTURES,
    differs_between_subjects=True,
    usual_sd=0.01,
    shown_unit=" cm",
    shown_factor=100,
)
ANGLES = ErrorSource(
    name="angles_deg",
    phrase="the error of the recorded joint angles",
    remedy=_MEASURE_BETTER.format(what="the angles", key="angles_deg", unit="degrees"),
    remedy_in_chain=_MEASURE_CHAIN.format(what="the zero of each angle", key="angles_deg", unit="degrees"),
    remedy_in_postures=_SPREAD_POSTURES,
    differs_between_subjects=True,
    usual_sd=2.0,
    label="joint angles",
    shown_unit="°",
)
_ANGLE_OFFSETS = (NuisanceParameter("q1_offset_deg", "deg", ANGLES), NuisanceParameter("q2_offset_deg", "deg", ANGLES))
_SHOULDER_POSITION = (NuisanceParameter("shoulder_x", "m", SHOULDER), NuisanceParameter("shoulder_y", "m", SHOULDER))
_LENGTHS = (NuisanceParameter("upper_arm", "m", LENGTHS), NuisanceParameter("forearm", "m", LENGTHS))


class Geometry(Effect):
    """The shoulder and the lengths differ from [arm], which makes every joint angle and lever arm a little wrong.

    At one posture the limb's own parameters absorb that. Several postures must give one inertia, and with the wrong
    geometry they do not. Where recorded angles give the posture, a constant offset of each takes the shoulder's place.
    """

    name = "geometry"
    phrase = "an error in the shoulder's position or the arm's lengths"
    parameters = (*_SHOULDER_POSITION, *_LENGTHS, *_ANGLE_OFFSETS)
    table = "geometry"
    is_auxiliary = True

    LEAST_POSTURE_RANGE_DEG = 5.0  # Postures that are closer together say nothing of the geometry.

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        lengths = _LENGTHS if sensors.uses_lengths else ()
        if sensors.uses_angles:
            return (*lengths, *_ANGLE_OFFSETS)
        return (*_SHOULDER_POSITION, *lengths) if sensors.uses_shoulder else lengths

    def prior(self, parameter: NuisanceParameter, knowledge: PriorKnowledge) -> Prior | None:
        """The data say so little of the geometry that the stated prior holds in the search too."""
        stated_sd = knowledge.stated_sd[parameter.source.name]
        postures_differ = knowledge.posture_range_deg > self.LEAST_POSTURE_RANGE_DEG
        search_sd = stated_sd or parameter.source.usual_sd
        return Prior(stated_sd, search_sd, is_identifiable=postures_differ and stated_sd > 0)

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        """The limb works its angles and torques out again with the corrected arm, in `model/handle.py`."""
        changes = {parameter.name: float(values[parameter.name]) for parameter in self.parameters}
        return replace(readings, arm_change=ArmChange(**changes))

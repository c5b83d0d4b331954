"""The effects of the force sensor: it may be late, turned or miscalibrated, and it carries the handle."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armid.rig.effect import Effect, ErrorSource, NuisanceParameter, Prior, PriorKnowledge, RigValues
from armid.rig.readings import Readings, Sensors
from armid.signals.lagging import delayed

_CALIBRATE = "Measure it with armid calibrate, and give the remaining uncertainty under [uncertainty]."
_CALIBRATE_SENSOR = "Measure the sensor with armid calibrate, and give the remaining uncertainty under [uncertainty]."

DELAY = ErrorSource("delay", "the sensor delay", _CALIBRATE, usual_sd=0.005, shown_unit=" ms", shown_factor=1000)
ROTATION = ErrorSource(
    "rotation_deg", "the sensor's rotation", _CALIBRATE, usual_sd=4.0, label="rotation", shown_unit=" degrees"
)
HANDLE_MASS = ErrorSource(
    "handle_mass", "the handle's mass", _CALIBRATE, usual_sd=0.02, label="handle mass", shown_unit=" kg"
)
FORCE_GAIN = ErrorSource(
    name="force_gain",
    phrase="the force sensor's gain",
    remedy="Calibrate it with weights, and give the remaining uncertainty under [uncertainty].",
    usual_sd=0.01,
    label="force gain",
    shown_unit="%",
    shown_factor=100,
)


class Delay(Effect):
    """The force is recorded d seconds after the position: F(t) = F_recorded(t + d)."""

    name = "delay"
    phrase = "a delay of the force sensor"
    parameters = (NuisanceParameter("delay", "s", DELAY, far_starts=(-0.04, -0.025, -0.012, 0.012, 0.025, 0.04)),)
    differs_between_conditions = "rarely"  # when the sensor was set up anew between them
    differs_between_axes = True
    shifts_phase = True
    acts_at_rest = False
    how_to_separate = _CALIBRATE_SENSOR

    LINEAR_RANGE = 0.01  # s. The grid takes a delay as linear, which holds no further than this.
    EARLIEST = -0.001  # s. A sensor lags, and a command that is held between samples leads by only half a sample.
    LATEST = 3.0  # prior standard deviations

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        advance = -values["delay"]
        if readings.moment is not None:
            readings = replace(readings, moment=readings.lagged(delayed, readings.moment, advance))
        return readings.with_sensor_force(readings.lagged(delayed, readings.sensor_force, advance))

    def start_from_grid(self, best: Mapping[str, float]) -> dict[str, float]:
        return {"delay": float(np.clip(best["delay"], -self.LINEAR_RANGE, self.LINEAR_RANGE))}

    def is_plausible(self, value: float, prior: Prior) -> bool:
        return self.EARLIEST < value < self.LATEST * prior.stated_sd


class Rotation(Effect):
    """The sensor is turned about the vertical by an angle α from the position's axes: F = R(α) F_recorded."""

    name = "rotation"
    phrase = "a rotation of the force sensor"
    parameters = (NuisanceParameter("rotation_deg", "deg", ROTATION),)
    differs_between_conditions = "rarely"  # when the sensor was mounted anew between them
    how_to_separate = _CALIBRATE_SENSOR

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return self.parameters if sensors.force_axes > 1 else ()

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        angle = np.radians(values["rotation_deg"])
        rotation = np.eye(readings.sensors.force_axes)
        rotation[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        return readings.with_sensor_force(rotation @ readings.sensor_force)


class ConfoundedWithTheLimb(Effect):
    """An effect that the limb's own parameters absorb. It is never fitted, and only widens the total interval."""

    is_auxiliary = True

    def prior(self, parameter: NuisanceParameter, knowledge: PriorKnowledge) -> Prior | None:
        prior = super().prior(parameter, knowledge)
        assert prior
        return replace(prior, is_identifiable=False)


class HandleMass(ConfoundedWithTheLimb):
    """The handle is heavier by m than the setup says: F = F_recorded − m ẍ. That looks like a heavier hand."""

    name = "handle_mass"
    phrase = "a handle whose mass differs from [sensor] handle_mass"
    parameters = (NuisanceParameter("handle_mass", "kg", HANDLE_MASS),)
    acts_at_rest = False

    def parameters_for(self, sensors: Sensors) -> tuple[NuisanceParameter, ...]:
        return self.parameters if sensors.force_axes else ()

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        return replace(readings, force=readings.force - values["handle_mass"] * readings.handle_acceleration())


class Gain(ConfoundedWithTheLimb):
    """The sensor reads too little by a share g: F = (1 + g) F_recorded. That scales all the limb's parameters alike."""

    name = "gain"
    phrase = "an error in the force sensor's gain"
    parameters = (NuisanceParameter("force_gain", "1", FORCE_GAIN),)

    def correct(self, readings: Readings, values: RigValues) -> Readings:
        gain = 1 + values["force_gain"]
        moment = None if readings.moment is None else gain * readings.moment
        return replace(readings, force=gain * readings.force, moment=moment)

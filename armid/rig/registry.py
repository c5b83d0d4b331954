"""The list of effects, how uncertain a setup says they are, and the values that they have on one rig."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import numpy as np

from armid.arrays import Array
from armid.mechanics.regressor import Motion
from armid.rig.chain import MASSES, ChainGeometry, Masses
from armid.rig.effect import Effect, ErrorSource, NuisanceParameter, RigValues
from armid.rig.geometry import ANGLES, LENGTHS, SHOULDER, Geometry
from armid.rig.grip import Grip
from armid.rig.muscle import MUSCLE, MUSCLE_LAG
from armid.rig.readings import Readings
from armid.rig.sensor import DELAY, FORCE_GAIN, HANDLE_MASS, ROTATION, Delay, Gain, HandleMass, Rotation
from armid.settings import Settings, Within

# The readings are corrected in this order. The grip gives under the force, so the force is put right before it.
EFFECTS: list[Effect] = [
    Delay(),
    Rotation(),
    Grip(),
    Geometry(),
    HandleMass(),
    Gain(),
    Masses(),
    ChainGeometry(),
    MUSCLE,
]


def error_sources() -> dict[str, ErrorSource]:
    """Return the sources of error of all effects, by name."""
    sources = {}
    for effect in EFFECTS:
        for parameter in effect.parameters:
            sources[parameter.source.name] = parameter.source
    return sources


@dataclass(frozen=True, kw_only=True)
class Uncertainty(Settings):
    """The `[uncertainty]` section: standard deviations of what was measured or assumed; 0 for exactly known."""

    shoulder: Annotated[float, Within(0, 0.1, "m")] = SHOULDER.usual_sd
    lengths: Annotated[float, Within(0, 0.05, "m")] = LENGTHS.usual_sd
    angles_deg: Annotated[float, Within(0, 20, "degrees")] = ANGLES.usual_sd
    delay: Annotated[float, Within(0, 0.05, "s")] = DELAY.usual_sd
    rotation_deg: Annotated[float, Within(0, 30, "degrees")] = ROTATION.usual_sd
    handle_mass: Annotated[float, Within(0, 2, "kg")] = HANDLE_MASS.usual_sd
    force_gain: Annotated[float, Within(0, 0.5, "as a share")] = FORCE_GAIN.usual_sd
    masses: Annotated[float, Within(0, 0.5, "as a share")] = MASSES.usual_sd
    muscle_lag: Annotated[float, Within(0, 0.05, "s")] = MUSCLE_LAG.usual_sd

    def of(self, source: ErrorSource) -> float:
        """Return the standard deviation of this source: the stated one, or the usual one if it has no key here."""
        return getattr(self, source.name, source.usual_sd)


@dataclass(frozen=True, eq=False)
class Rig:
    """How the rig that recorded some trials differs from its setup.

    Attributes:
        values: The effects' parameters by name. One that is left out has its default, at which the effect is absent.
        subtracted_mass: The handle's mass in kg that was taken off the force when the recording was read.
    """

    values: RigValues = field(default_factory=dict)
    subtracted_mass: float = 0.0

    def value(self, parameter: NuisanceParameter) -> Any:
        """Return a number or, where the parameter differs between the axes, an array (axes,)."""
        return self.values.get(parameter.name, parameter.default)

    def with_values(self, values: Mapping[str, Any]) -> "Rig":
        return replace(self, values={**self.values, **values})

    def shifted(self, parameter: NuisanceParameter, step: float | Array) -> "Rig":
        return self.with_values({parameter.name: self.value(parameter) + step})

    def with_steps(self, steps: Mapping[str, float]) -> "Rig":
        """Return this rig with the parameters of these names shifted."""
        rig = self
        for effect in EFFECTS:
            for parameter in effect.parameters:
                if parameter.name in steps:
                    rig = rig.shifted(parameter, steps[parameter.name])
        return rig

    def as_stated(self) -> "Rig":
        """Return this rig without any effect, apart from those that are part of the limb."""
        kept: dict[str, Any] = {}
        for effect in self.effects_in_limb:
            kept |= self._values_of(effect)
        return replace(self, values=kept)

    def _values_of(self, effect: Effect) -> dict[str, Any]:
        return {parameter.name: self.value(parameter) for parameter in effect.parameters}

    @functools.cached_property
    def effects(self) -> tuple[Effect, ...]:
        """The effects that are present, which are those whose size is not 0."""
        present = []
        for effect in EFFECTS:
            sizes = [
                parameter
                for parameter in effect.parameters
                if parameter.name in self.values and not parameter.acts_through
            ]
            if any(np.count_nonzero(self.values[parameter.name]) for parameter in sizes):
                present.append(effect)
        return tuple(present)

    @property
    def effects_in_limb(self) -> list[Effect]:
        return [effect for effect in self.effects if effect.is_part_of_limb]

    @property
    def mimics_reflex(self) -> bool:
        """Whether an effect is present that could be standing in for a reflex."""
        return any(effect.mimics_reflex for effect in self.effects)

    def correct(self, readings: Readings) -> Readings:
        """Return the readings as a rig without effects would have given them."""
        if self.subtracted_mass and readings.sensors.force_axes:
            readings = replace(readings, subtracted_mass=self.subtracted_mass)
        for effect in self.effects:
            if effect.parameters_for(readings.sensors):
                readings = effect.correct(readings, self._values_of(effect))
        return readings

    def act_on_limb(self, motion: Motion) -> Motion:
        """Return the limb's true motion as the model's terms feel it."""
        for effect in self.effects_in_limb:
            motion = effect.act_on_limb(motion, self._values_of(effect))
        return motion

"""How a real rig departs from its setup, and how uncertain that is."""

import copy
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeAlias

import numpy as np

from armid.arrays import Array
from armid.mechanics.arm import Arm
from armid.settings import Settings, Within
from armid.signals.lagging import delayed, filtered, first_order_lag
from armid.signals.segments import Sampled, Segments

GEOMETRY = ("shoulder_x", "shoulder_y", "upper_arm", "forearm")
_SECOND_DIFFERENCE = np.array([-1, 16, -30, 16, -1]) / 12

Change: TypeAlias = tuple[Array | None, Array]  # of the position, if it moves, and of the load


@dataclass(frozen=True, kw_only=True)
class Uncertainty(Settings):
    """The `[uncertainty]` section: standard deviations of what was measured or assumed; 0 for exactly known."""

    shoulder: Annotated[float, Within(0, 0.1, "m")] = 0.015
    lengths: Annotated[float, Within(0, 0.05, "m")] = 0.01
    delay: Annotated[float, Within(0, 0.05, "s")] = 0.005
    rotation_deg: Annotated[float, Within(0, 30, "degrees")] = 4.0
    handle_mass: Annotated[float, Within(0, 2, "kg")] = 0.02
    force_gain: Annotated[float, Within(0, 0.5, "as a share")] = 0.01


@dataclass(frozen=True)
class Rig:
    """What to add to the setup's values, in SI and degrees. The first three may have a value for each axis.

    The grip is a spring k and a damper b between handle and limb, so that the limb is at

        x_handle − F / (k + b s) = x_handle − compliance × F / (1 + relaxation × s).

    `subtracted_mass` is the handle's mass that reading already took off, and that must not be delayed or turned.
    """

    delay: Any = 0.0
    compliance: Any = 0.0
    relaxation: Any = 0.012
    rotation_deg: float = 0.0
    shoulder_x: float = 0.0
    shoulder_y: float = 0.0
    upper_arm: float = 0.0
    forearm: float = 0.0
    handle_mass: float = 0.0
    force_gain: float = 0.0
    subtracted_mass: float = 0.0

    @functools.cached_property
    def is_as_stated(self) -> bool:
        return not (self.moves_the_limb or self._has("delay", "rotation_deg", "handle_mass", "force_gain"))

    @property
    def gives(self) -> bool:
        """Whether there is a grip, through which every error of the force moves the limb."""
        return self._has("compliance")

    @functools.cached_property
    def moves_the_limb(self) -> bool:
        """Whether it changes the limb's position, and not only the load."""
        return self._has("compliance", *GEOMETRY)

    def is_like(self, other: "Rig") -> bool:
        pairs = ((getattr(self, key), getattr(other, key)) for key in self.__dataclass_fields__)
        return all(own is theirs or np.array_equal(own, theirs) for own, theirs in pairs)

    def _has(self, *keys: str) -> bool:
        return any(own.any() if isinstance(own := getattr(self, key), np.ndarray) else own for key in keys)

    def shifted(self, key: str, change: float | Array) -> "Rig":
        return replace(self, **{key: getattr(self, key) + change})

    def arm(self, stated: Arm) -> Arm:
        if not (stated.has_lengths and any(getattr(self, key) for key in GEOMETRY)):
            return stated
        upper, fore = np.add(stated.lengths, (self.upper_arm, self.forearm)).tolist()
        shoulder = stated.shoulder and (stated.shoulder[0] + self.shoulder_x, stated.shoulder[1] + self.shoulder_y)
        moved = copy.copy(stated)  # and not checked anew, which for every nudge of every cell would be slow
        vars(moved).update(upper_arm=upper, forearm=fore, shoulder=shoulder and tuple(map(float, shoulder)))
        return moved

    def on_time(self, load: Array, segments: Segments, step: float) -> Array:
        return _axis_by_axis(delayed, load, segments, -np.divide(self.delay, step)) if self._has("delay") else load

    def turned(self, force: Array) -> Array:
        """About z."""
        if not self._has("rotation_deg"):
            return force
        cos, sin = np.cos(np.radians(self.rotation_deg)), np.sin(np.radians(self.rotation_deg))
        return np.array([cos * force[0] - sin * force[1], sin * force[0] + cos * force[1], *force[2:]])

    def at_limb(self, handle: Array, force: Array, segments: Segments, step: float) -> tuple[Array, Array]:
        """The limb's position and the force on it, from the handle's and the sensor's, each (axes, samples)."""
        acceleration = _acceleration(handle, segments, step) if self.subtracted_mass or self.handle_mass else 0.0
        if self.subtracted_mass:
            carried = self.subtracted_mass * acceleration
            force = self.turned(self.on_time(force + carried, segments, step)) - carried
        else:
            force = self.turned(self.on_time(force, segments, step))
        if self.gives:
            slowly = _axis_by_axis(first_order_lag, force, segments, np.divide(self.relaxation, step))
            handle = handle - np.reshape(self.compliance, (-1, 1)) * slowly
        force = force - self.handle_mass * acceleration if self.handle_mass else force
        return handle, force * (1 + self.force_gain) if self._has("force_gain") else force


class Corrector:
    """Gives the limb's true position and load (axes, samples) for a rig. Here the limb's axes are the sensors'."""

    def __init__(self, sampled: Sampled) -> None:
        self.sampled = sampled

    def __call__(self, rig: Rig) -> tuple[Array, Array]:
        return rig.at_limb(self.sampled.position, self.sampled.load, self.sampled.segments, self.sampled.step)

    def changes(self, rig: Rig, position: Array, load: Array, nudged: Iterable[Rig]) -> Iterator[Change]:
        """From the `position` and `load` under `rig` to those under each rig that differs slightly from it."""
        for moved, loaded in map(self, nudged):
            yield None if moved is position else moved - position, loaded - load


class OfTorques(Corrector):
    """Where the load was measured at the joints, only its time and gain can be off."""

    def __call__(self, rig: Rig) -> tuple[Array, Array]:
        sampled = self.sampled
        return sampled.position, rig.on_time(sampled.load, sampled.segments, sampled.step) * (1 + rig.force_gain)


def _axis_by_axis(lag: Any, values: Array, segments: Segments, samples: Array) -> Array:
    if not np.ndim(samples):
        return lag(values, segments, float(samples))
    return np.concatenate([lag(own[None], segments, float(count)) for own, count in zip(values, samples, strict=True)])


def _acceleration(position: Array, segments: Segments, step: float) -> Array:
    """At a run's two ends it is that of the nearest sample that has one."""
    return filtered(position, segments, _SECOND_DIFFERENCE / step**2, -2).take(
        _two_inside(segments), axis=1, mode="clip"
    )


@functools.lru_cache(maxsize=4)
def _two_inside(segments: Segments) -> Array:
    return (
        np.clip(segments.index_in_segment, 2, segments.length[segments.segment_of] - 3)
        + segments.start[segments.segment_of]
    )

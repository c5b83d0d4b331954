"""The protocols that the optimiser may choose among, and the limits that they must keep."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from armid.arrays import Array, Pair
from armid.errors import ArmidError
from armid.estimation.preparation.problem import ENOUGH_TRIALS
from armid.planning.cramer_rao import Demands
from armid.settings import LARGEST
from armid.simulation.design import Design
from armid.simulation.protocols import commands

_ELBOW_EXTREMES_DEG = (3, 177)  # the Jacobian is singular where the arm is straight or folded
_ROUNDING = 1e-9  # by which a design that sits on a limit may pass it
_SMALLEST_DEMAND = 1e-12  # N or m, so that a design that moves nothing has a finite headroom

# The ranges that are searched for pulses and other discrete pushes.
_DIRECTIONS = (4, 6, 8)
_BASELINE = 0.1  # s before the push
_SHORTEST_RESPONSE = 0.35  # s from the onset to the trial's end
_LONGEST_TRIAL = 2.5  # s
_SHORTEST_RISE = 0.01  # s
_LONGEST_RISE = 0.2  # s
_SHORTEST_WIDTH = 0.05  # s
_SHORTEST_WINDOW = 0.05  # s after the onset

# The ranges that are searched for continuous waveforms.
_BAND_START_RANGE = (0.1, 1.5)  # Hz
_LOWEST_BAND_END = 2  # Hz
_WAVEFORM_SEED_RANGE = (1, 20)
_REPEATS_WITHOUT_COMMAND = 3  # where no command is recorded, the other repeats serve as a trial's instrument

# A waveform that replaces pushes is no faster than their edges: its band ends at so many cycles per rise time.
_CYCLES_PER_RISE = 0.3
_HIGHEST_SHARE_OF_CUTOFF = 0.75  # what the fit's filter removes would be wasted
_REFLEX_CYCLES_PER_RISE = 0.6  # a reflex shows only at the frequencies of the given edges, so the band reaches them
_REFLEX_SHORTEST_RISE = 0.02  # s, which ends that band at 30 Hz at most


@dataclass(frozen=True)
class Limits:
    """What a protocol may ask of the subject.

    Attributes:
        force: The peak force in N, or torque in N m.
        excursion: The hand's peak excursion in m.
        duration: The total time of all trials in s.
        shoulder_deg: The lowest and highest shoulder angle of a posture.
        elbow_deg: The lowest and highest elbow angle.
    """

    force: float
    excursion: float
    duration: float
    shoulder_deg: Pair
    elbow_deg: Pair

    def __post_init__(self) -> None:
        if not all(0 < limit <= LARGEST for limit in (self.force, self.excursion, self.duration)):
            raise ArmidError(f"the limits on force, excursion and time must be positive numbers up to {LARGEST:g}.")
        straightest, most_bent = _ELBOW_EXTREMES_DEG
        shoulder_is_valid = self.shoulder_deg[0] <= self.shoulder_deg[1]
        elbow_is_valid = straightest <= self.elbow_deg[0] <= self.elbow_deg[1] <= most_bent
        if not (shoulder_is_valid and elbow_is_valid):
            raise ArmidError(
                f"a joint's range is LOW HIGH in degrees, and the elbow's must lie within {straightest} to {most_bent}."
            )

    def headroom(self, design: Design, demands: Demands) -> float:
        """Return the factor by which the amplitude could grow, were the arm linear. The steady load does not grow."""
        steady_force = math.hypot(*design.protocol.steady_load)
        force_headroom = (self.force - steady_force) / max(demands.force - steady_force, _SMALLEST_DEMAND)
        excursion_headroom = self.excursion / max(demands.excursion, _SMALLEST_DEMAND)
        return min(force_headroom, excursion_headroom)

    def admit(self, design: Design, demands: Demands) -> bool:
        """Tell whether the design keeps every limit."""
        for posture in design.protocol.postures_deg:
            for angle, (low, high) in zip(posture, (self.shoulder_deg, self.elbow_deg), strict=True):
                if not low <= angle <= high:
                    return False
        return demands.duration <= self.duration + _ROUNDING and self.headroom(design, demands) >= 1 - _ROUNDING


def peak_command(design: Design) -> float:
    """Return the size of the largest command that the robot is given, in N, N m or m."""
    step = 1 / design.measurement.rate
    return float(np.linalg.norm(commands(design.protocol, design.samples, step), axis=2).max())


class _Coordinates:
    """A point of the unit cube, read as settings. Each call uses up its next coordinate."""

    def __init__(self, point: Array) -> None:
        self._remaining = iter(point)

    def next_between(self, low: float, high: float, *, decimals: int) -> float:
        """Map the coordinate u to low × (high / low)ᵘ, rounded as a person would write it. An empty range gives `low`."""
        ratio = max(high, low) / low
        return round(low * ratio ** float(next(self._remaining)), decimals)

    def next_among(self, options: Sequence[int]) -> int:
        """Map the coordinate to one of the options, each of which has an equal part of its range."""
        below_one = next(self._remaining) * 0.999
        return options[int(below_one * len(options))]


@dataclass(frozen=True)
class ProtocolFamily:
    """The protocols of one kind and number of postures, each of which is a point of a unit cube.

    Attributes:
        given: The design to improve, which supplies whatever is not searched.
        limits: What a protocol may ask of the subject.
        kind: A value of `[protocol] kind`.
        free_postures: How many postures are chosen. With 0, the given ones are kept.
    """

    given: Design
    limits: Limits
    kind: str
    free_postures: int

    @property
    def dimensions(self) -> int:
        """The number of settings that are searched: each free posture's elbow angle, and those listed here."""
        if self._is_continuous:
            searched = ["band start", "band end", "waveform seed"]
        else:
            searched = ["directions", "duration", "rise", "width"]
            if self._chooses_window:
                searched.append("window end")
        return self.free_postures + len(searched)

    @property
    def _is_continuous(self) -> bool:
        return self.kind in ("multisine", "stochastic")

    @property
    def _chooses_window(self) -> bool:
        """A window that the user set stands. Otherwise one is worth choosing only if something biases a long one."""
        return self.given.breaks_model and not (self.given.fit.window or self.given.model.reflex)

    def design_at(self, point: Array) -> Design:
        """Return the design at this point of the cube. It fills the time allowed, and keeps the given amplitude."""
        coordinates = _Coordinates(point)
        postures = self._choose_postures(coordinates)
        time_per_posture = self.limits.duration / len(postures)
        if self._is_continuous:
            changes = self._choose_waveform(coordinates, time_per_posture)
        else:
            changes = self._choose_pushes(coordinates, time_per_posture)
        return self.given.changed({"protocol.kind": self.kind, "protocol.postures_deg": postures, **changes})

    def _choose_postures(self, coordinates: _Coordinates) -> Sequence[Sequence[float]]:
        """Return postures in degrees that differ only at the elbow, on which alone the arm's inertia depends."""
        given_postures = self.given.protocol.postures_deg
        if self.free_postures == 0:
            return given_postures
        shoulder = float(np.clip(given_postures[0][0], *self.limits.shoulder_deg))
        low, high = self.limits.elbow_deg
        elbows = []
        for _ in range(self.free_postures):
            whole_degrees = coordinates.next_between(low, high, decimals=0)
            elbows.append(min(max(whole_degrees, low), high))  # rounding may have left the range
        return [(shoulder, elbow) for elbow in sorted(elbows)]

    def _choose_waveform(self, coordinates: _Coordinates, time_per_posture: float) -> dict[str, Any]:
        """Return the changes to the design that give one continuous waveform."""
        repeats = 1 if self.given.measurement.command else _REPEATS_WITHOUT_COMMAND
        band_start = coordinates.next_between(*_BAND_START_RANGE, decimals=2)
        band_end = coordinates.next_between(_LOWEST_BAND_END, self._highest_frequency(), decimals=1)
        waveform_seed = int(coordinates.next_between(*_WAVEFORM_SEED_RANGE, decimals=0))
        return {
            "protocol.repeats": repeats,
            "protocol.waveforms": 1,
            "protocol.duration": _trial_duration(time_per_posture, repeats),
            "protocol.band": (band_start, band_end),
            "protocol.waveform_seed": waveform_seed,
        }

    def _highest_frequency(self) -> float:
        """Return the frequency in Hz up to which a waveform is no faster than the given protocol."""
        protocol = self.given.protocol
        if protocol.is_continuous:
            return protocol.band[1]
        if self.given.model.reflex:
            return _REFLEX_CYCLES_PER_RISE / max(protocol.rise, _REFLEX_SHORTEST_RISE)
        edge_frequency = _CYCLES_PER_RISE / max(protocol.rise, _SHORTEST_RISE)
        return min(edge_frequency, _HIGHEST_SHARE_OF_CUTOFF * self.given.fit.cutoff)

    def _choose_pushes(self, coordinates: _Coordinates, time_per_posture: float) -> dict[str, Any]:
        """Return the changes to the design that give discrete pushes, with edges no faster than the given ones."""
        given = self.given
        onset = given.protocol.onset if given.fit.window else _BASELINE
        directions = coordinates.next_among(_DIRECTIONS)

        wanted_duration = coordinates.next_between(onset + _SHORTEST_RESPONSE, _LONGEST_TRIAL, decimals=2)
        fewest_repeats = max(math.ceil(ENOUGH_TRIALS / directions), 1 if given.measurement.command else 2)
        repeats = max(round(time_per_posture / (directions * wanted_duration)), fewest_repeats)
        duration = _trial_duration(time_per_posture, directions * repeats)

        rise = coordinates.next_between(max(given.protocol.rise, _SHORTEST_RISE), _LONGEST_RISE, decimals=3)
        rise = max(rise, given.protocol.rise)  # rounding may have lowered it, and so too the width
        width = coordinates.next_between(max(rise, _SHORTEST_WIDTH), duration - onset, decimals=2)
        width = max(width, rise)

        changes: dict[str, Any] = {
            "protocol.directions": directions,
            "protocol.repeats": repeats,
            "protocol.duration": duration,
            "protocol.onset": onset,
            "protocol.rise": rise,
            "protocol.width": width,
        }
        if self._chooses_window:
            after_onset = coordinates.next_between(_SHORTEST_WINDOW, duration - onset, decimals=2)
            changes["fit.align"] = None
            changes["fit.window"] = (0.0, round(onset + after_onset, 3))
        return changes


def _trial_duration(total_time: float, trials: int) -> float:
    """Return the longest duration, in whole hundredths of a second, of which so many trials fit in the time."""
    hundredths = math.floor(100 * total_time / trials + 1e-6)  # an exact quotient must not be rounded down
    return hundredths / 100


def protocol_families(given: Design, limits: Limits, keep: Collection[str]) -> list[ProtocolFamily]:
    """Return the families to search: pulses and a multisine, at one and at two postures, unless `keep` says otherwise."""
    # A window or an alignment belongs to discrete pushes, so a design that has one keeps its kind.
    keeps_kind = "kind" in keep or given.fit.window or given.fit.align
    kinds = [given.protocol.kind] if keeps_kind else ["pulse", "multisine"]
    posture_counts = [0] if "postures" in keep else [1, 2]
    return [ProtocolFamily(given, limits, kind, count) for kind, count in itertools.product(kinds, posture_counts)]

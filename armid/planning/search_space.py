"""The protocols that the optimiser may choose among, and the limits that they must keep."""

import math
from collections.abc import Collection, Iterator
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

_BASELINE = 0.1  # s before a pulse
_DIRECTIONS = (4, 6, 8)


@dataclass(frozen=True)
class Limits:
    """Peak force (N, or N m), excursion (m), total time (s), and the ranges of the postures in degrees."""

    force: float
    excursion: float
    duration: float
    shoulder_deg: Pair
    elbow_deg: Pair

    def __post_init__(self) -> None:
        if not all(0 < limit <= LARGEST for limit in (self.force, self.excursion, self.duration)):
            raise ArmidError(f"the limits on force, excursion and time must be positive numbers up to {LARGEST:g}.")
        if not (self.shoulder_deg[0] <= self.shoulder_deg[1] and 3 <= self.elbow_deg[0] <= self.elbow_deg[1] <= 177):
            raise ArmidError("a joint's range is LOW HIGH in degrees, and the elbow's must lie within 3 to 177.")

    def headroom(self, design: Design, demands: Demands) -> float:
        """By how much the amplitude could be multiplied, were the arm linear."""
        steady = math.hypot(*design.protocol.steady_load)
        return min(
            (self.force - steady) / max(demands.force - steady, 1e-12), self.excursion / max(demands.excursion, 1e-12)
        )

    def admit(self, design: Design, demands: Demands) -> bool:
        ranges = (self.shoulder_deg, self.elbow_deg)
        inside = all(
            low <= angle <= high
            for posture in design.protocol.postures_deg
            for angle, (low, high) in zip(posture, ranges, strict=True)
        )
        return inside and demands.duration <= self.duration + 1e-9 and self.headroom(design, demands) >= 1 - 1e-9


def peak_command(design: Design) -> float:
    step = 1 / design.measurement.rate
    return float(np.linalg.norm(commands(design.protocol, design.samples, step), axis=2).max())


@dataclass(frozen=True)
class Family:
    """Protocols of one kind with `postures` free postures (0 keeps the given ones), as points of a unit cube."""

    given: Design
    limits: Limits
    kind: str
    postures: int

    @property
    def dimensions(self) -> int:
        return self.postures + (3 if self.kind in ("multisine", "stochastic") else 4 + self._chooses_window)

    @property
    def _chooses_window(self) -> bool:
        """A window that the user set stands. Otherwise one is worth choosing only if something biases a long one."""
        return self.given.breaks_model and not (self.given.fit.window or self.given.model.reflex)

    def design(self, point: Array) -> Design:
        """Values are rounded as a person would write them. Edges are no faster than the given design's."""
        given, unit = self.given.protocol, iter(point)

        def between(low: float, high: float, digits: int) -> float:
            return round(low * (max(high, low) / low) ** float(next(unit)), digits)

        shoulder = float(np.clip(given.postures_deg[0][0], *self.limits.shoulder_deg))
        low, high = self.limits.elbow_deg
        elbows = sorted(min(max(between(low, high, 0), low), high) for _ in range(self.postures))
        postures = [(shoulder, elbow) for elbow in elbows] or given.postures_deg
        each = self.limits.duration / len(postures)
        changes: dict[str, Any] = {"kind": self.kind, "postures_deg": postures}
        others: dict[str, Any] = {}
        if self.kind in ("multisine", "stochastic"):
            repeats = 1 if self.given.measurement.command else 3
            fastest = (
                given.band[1] if given.is_continuous else min(0.3 / max(given.rise, 0.01), 0.75 * self.given.fit.cutoff)
            )
            if (
                self.given.model.reflex and not given.is_continuous
            ):  # it shows only at the frequencies of the given edges
                fastest = 0.6 / max(given.rise, 0.02)
            changes |= {"repeats": repeats, "waveforms": 1, "duration": math.floor(100 * each / repeats + 1e-6) / 100}
            changes |= {"band": (between(0.1, 1.5, 2), between(2, fastest, 1)), "waveform_seed": int(between(1, 20, 0))}
        else:
            onset = given.onset if self.given.fit.window else _BASELINE
            directions, wanted = _DIRECTIONS[int(next(unit) * 0.999 * len(_DIRECTIONS))], between(onset + 0.35, 2.5, 2)
            fewest = max(math.ceil(ENOUGH_TRIALS / directions), 1 if self.given.measurement.command else 2)
            repeats = max(round(each / (directions * wanted)), fewest)
            duration = math.floor(100 * each / (directions * repeats) + 1e-6) / 100
            rise = max(between(max(given.rise, 0.01), 0.2, 3), given.rise)
            changes |= {
                "directions": directions,
                "repeats": repeats,
                "duration": duration,
                "onset": onset,
                "rise": rise,
            }
            changes["width"] = max(between(max(rise, 0.05), duration - onset, 2), rise)
            if self._chooses_window:
                others = {"fit.align": None, "fit.window": (0.0, round(onset + between(0.05, duration - onset, 2), 3))}
        return self.given.changed({f"protocol.{key}": value for key, value in changes.items()} | others)


def families(given: Design, limits: Limits, keep: Collection[str]) -> Iterator[Family]:
    """A window or an alignment belongs to discrete pushes, so a design that has one keeps its kind."""
    timed = "kind" in keep or given.fit.window or given.fit.align
    for kind in [given.protocol.kind] if timed else ["pulse", "multisine"]:
        for postures in [0] if "postures" in keep else [1, 2]:
            yield Family(given, limits, kind, postures)

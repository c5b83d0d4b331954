"""One column of all trials, end to end, and what it shows of its sensor's noise and resolution."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from armid.arrays import Array
from armid.columns import SIGNALS
from armid.signals.smoothing import noise_level

MOTION = ("position", "angle", "z")
_ENOUGH = 400_000  # samples
Spans: TypeAlias = list[tuple[int, int]]  # the first and last sample of each


@dataclass(frozen=True, eq=False)
class Channel:
    """`bounds` are where each trial starts, followed by the length. Samples are usually `step` s apart."""

    signal: str
    axis: int
    values: Array
    time: Array
    bounds: Array
    step: float

    @property
    def name(self) -> str:
        return SIGNALS[self.signal][self.axis]

    @property
    def is_motion(self) -> bool:
        return self.signal in MOTION

    @functools.cached_property
    def steps(self) -> Array:
        """From each value to the next; NaN from one unbroken stretch to another."""
        steps, lengths = np.diff(self.values), np.diff(self.time)
        if self.signal == "angle":
            steps = np.where(np.abs(np.abs(steps) - 2 * np.pi) < 0.5, steps - np.sign(steps) * 2 * np.pi, steps)
        steps[(lengths <= 0) | (lengths > 2.5 * self.step)] = np.nan
        steps[self.bounds[(self.bounds > 0) & (self.bounds < len(self.values))] - 1] = np.nan
        return steps

    @functools.cached_property
    def quantum(self) -> float:
        """The resolution, if it is coarse beside the noise; else 0."""
        steps = self.steps
        if (every := len(steps) // _ENOUGH) > 1:  # blocks from all over a long recording tell as much
            steps = steps[: len(steps) // 240 * 240].reshape(-1, 240)[::every].ravel()
        steps = steps[np.isfinite(steps)]
        if not (sizes := np.abs(steps[steps != 0])).size:
            return 0.0
        if not is_lattice(steps):
            least = float(np.quantile(sizes, 0.1))
            return least if np.mean(np.abs(sizes / least - 1) < 0.3) > 0.2 else 0.0
        chunks = np.abs(np.diff(steps[: len(steps) // 24 * 24].reshape(-1, 24), 2))
        noise = np.median(chunks[chunks.any(axis=1)], axis=1) / (0.6745 * np.sqrt(20)) if chunks.any() else np.zeros(1)
        return float(sizes.min()) if np.quantile(noise, 0.2) < 1.5 * sizes.min() else 0.0

    def only(self, kept: Array) -> "Channel":
        """With just these samples, by number."""
        lengths = np.diff(time := self.time[kept])
        step = max(float(np.median(lengths)), self.step) if len(lengths) else self.step
        return replace(self, values=self.values[kept], time=time, bounds=np.searchsorted(kept, self.bounds), step=step)

    def owner(self, samples: Array) -> Array:
        return np.searchsorted(self.bounds, samples, "right") - 1

    def in_most_trials(self, spans: Sequence[tuple[int, int]]) -> bool:
        owners = np.unique(self.owner(np.array([first for first, _ in spans], dtype=int)))
        return len(owners) >= max((len(self.bounds) - 1) / 2, 3)


def noise_of(values: Array) -> float:
    return float(noise_level(values[:200_000, None])[0])


def usual_range(values: Array) -> Array:
    return np.quantile(values[:: len(values) // 50_000 + 1], (0.005, 0.995))


def is_lattice(steps: Array) -> bool:
    """Whether all are whole multiples of the least."""
    sizes = np.abs(steps[np.isfinite(steps) & (steps != 0)])
    with np.errstate(over="ignore", invalid="ignore"):  # a noise-free decay ends in the least of floats
        multiples = sizes / sizes.min()
        return bool(np.mean(np.abs(multiples - np.round(multiples)) < 0.05) > 0.9)


def is_noisy(values: Array) -> bool:
    """Whether it is rough from sample to sample, as white noise is, and so cannot stand still by chance."""
    rough = np.sign(np.diff(values, 3))
    return bool(len(rough) > 50 and np.mean(rough[1:] * rough[:-1] < 0) > 0.62 and np.mean(np.diff(values) == 0) < 0.15)


def spans_of(mask: Array) -> Spans:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))

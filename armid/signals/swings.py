"""Finding each drop of a limb in a trial, and the turning points of its swing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.signals.smoothing import highest_cutoff, noise_level, smoothed

LEAST_OSCILLATION = np.radians(3)  # A smaller swing back is not counted (Fowler, Nwigwe and Ho, 2000).
_LEAST_REVERSAL = np.radians(0.5)  # that ends the first swing
_CUTOFF = 8.0  # Hz, far above a limb's swing

# A drop is a fast movement out of stillness. Both speeds are shares of the trial's greatest.
_STILL, _FAST = 0.03, 0.5
_ALREADY_FALLING = 0.35  # A limb with so much of its greatest speed has lost 3% of its first swing.
_HELD = 0.3  # s of stillness, which is longer than a turning point
_LONGEST_RELEASE = 0.6  # s from stillness to a fast movement
_LIFTED = 0.4  # A limb that ends nearer to its start than this share of its travel was lifted again.
_REST = 0.5  # s at the end, over which the resting angle is taken
_SETTLED = np.radians(1.5)  # It moves no more than this within that time.


@dataclass(frozen=True, eq=False)
class Swing:
    """One drop. Angles are in rad, and times in s from the release.

    Attributes:
        name: Its trial's, with a number where the trial has several drops.
        labels: Its trial's.
        released_at: The time of the release, in s from the start of the trial.
        time: (samples,).
        angle: (samples,), smoothed.
        start: The angle at which it was released.
        first_turn: The sample at which the first swing ends.
        oscillations: The sample at the top of each swing back that counts.
        rest: The resting angle. It is NaN if the trial ends too soon to tell.
        has_settled: Whether it came to rest. If not, `rest` is the middle of its last swings.
        starts_in_motion: Whether it was already falling fast in the first sample.
    """

    name: str
    labels: Mapping[str, str]
    released_at: float
    time: Array
    angle: Array
    start: float
    first_turn: int
    oscillations: Array
    rest: float
    has_settled: bool
    starts_in_motion: bool

    def measures(self) -> dict[str, float]:
        first_swing = abs(self.angle[self.first_turn] - self.start)
        last_turn = self.oscillations[-1] if len(self.oscillations) else self.first_turn
        return {
            "first_swing_deg": float(np.degrees(first_swing)),
            "resting_angle_deg": float(np.degrees(self.rest)),
            "relaxation_index": float(first_swing / abs(self.rest - self.start)),
            "oscillations": len(self.oscillations),
            "duration": float(self.time[last_turn]),
        }


def find_swings(name: str, labels: Mapping[str, str], recorded: Array, step: float) -> Iterator[Swing]:
    """Yield each drop in a trial's `recorded` angles (samples,), which are `step` s apart."""
    angle = smoothed(recorded[:, None], step, min(_CUTOFF, highest_cutoff(step)))[:, 0]
    noise = float(noise_level(recorded[:, None])[0])
    speed = np.gradient(angle, step)
    slow_speed = np.gradient(smoothed(recorded[:, None], step, _CUTOFF / 2)[:, 0], step)
    is_still = np.abs(slow_speed) < _STILL * np.abs(speed).max()
    releases = _releases(is_still, np.abs(speed) > _FAST * np.abs(speed).max(), step)
    first_speed = abs(np.polyfit(np.arange(5) * step, recorded[:5], 1)[0]) - 3 * noise / step
    least_reversal = max(_LEAST_REVERSAL, 2 * noise)

    for number, (release, end) in enumerate(zip(releases, [*releases[1:], len(angle)], strict=False), 1):
        held = recorded[max(release - round(_HELD / step), 0) : release + 1]
        start = float(np.median(held) if len(held) * step > _HELD / 2 else held[0])
        direction = np.sign(speed[release + np.abs(speed[release:end]).argmax()])
        fallen = _until_lifted(direction * (angle[release:end] - start), is_still[release:end])
        turns = _peaks(fallen, least_reversal)
        rest, has_settled = _resting_point(fallen, least_reversal, step)
        yield Swing(
            name=f"{name}, drop {number}" if len(releases) > 1 else name,
            labels=labels,
            released_at=release * step,
            time=step * np.arange(len(fallen)),
            angle=start + direction * fallen,
            start=start,
            first_turn=int(turns[0] if len(turns) else np.argmax(fallen > fallen.max() - least_reversal)),
            oscillations=_swings_back(fallen, least_reversal),
            rest=start + direction * rest,
            has_settled=has_settled,
            starts_in_motion=release * step < _HELD and first_speed > _ALREADY_FALLING * np.abs(speed).max(),
        )


def _releases(is_still: Array, is_fast: Array, step: float) -> list[int]:
    """Return the last sample of each hold, or the trial's first, that a fast movement soon follows."""
    edges = np.flatnonzero(np.diff(np.r_[False, is_still, False])).reshape(-1, 2)
    hold_ends = [int(end) - 1 for start, end in edges if (end - start) * step >= _HELD or start == 0]
    candidates = hold_ends if is_still[0] else [0, *hold_ends]
    soon = round(_LONGEST_RELEASE / step)
    ends = [
        min(index + soon, following)
        for index, following in zip(candidates, [*candidates[1:], len(is_fast)], strict=True)
    ]
    return [index for index, end in zip(candidates, ends, strict=True) if is_fast[index:end].any()]


def _until_lifted(fallen: Array, is_still: Array) -> Array:
    """Cut off a last slow movement back toward the start. `fallen` is the angle from the start, counted downward."""
    if fallen[-1] > _LIFTED * fallen.max() or not is_still[-len(is_still) // 50 :].any():
        return fallen
    last_low = np.flatnonzero(fallen > _LIFTED * fallen.max())[-1]
    return fallen[: np.flatnonzero(is_still[:last_low]).max(initial=0) + 1 if is_still[1:last_low].any() else last_low]


def _peaks(values: Array, prominence: float) -> Array:
    from scipy.signal import find_peaks

    return find_peaks(values, prominence=prominence)[0]


def _swings_back(fallen: Array, least_reversal: float) -> Array:
    """Return the top of each swing back toward the start that is large enough to count."""
    tops = _peaks(-fallen, least_reversal)
    bottoms = np.array([fallen[earlier:top].max() for earlier, top in zip([0, *tops], tops, strict=False)])
    return tops[bottoms - fallen[tops] >= LEAST_OSCILLATION]


def _resting_point(fallen: Array, least_reversal: float, step: float) -> tuple[float, bool]:
    """Return where the limb rests, and whether it was seen to. Three turning points a, b and c lie about (a + 2b + c) / 4."""
    tail = fallen[-round(_REST / step) :]
    if np.ptp(tail) < max(_SETTLED, least_reversal):
        return float(tail.mean()), True
    turns = np.sort(np.r_[_peaks(fallen, least_reversal), _peaks(-fallen, least_reversal)])
    return (float(fallen[turns[-3:]] @ [0.25, 0.5, 0.25]) if len(turns) >= 3 else np.nan), False

"""A sensor that is updated more slowly than it is logged, so that each value stands for several samples."""

from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import Channel

_LONGEST = 0.051  # s
_PIECE = 600  # samples that are judged together, where the holds are uneven or only in part of a recording


@dataclass(frozen=True, eq=False)
class Hold:
    """Each value stands for about `length` samples, from sample `first` on. `fresh` are the samples that were measured."""

    length: float
    first: int
    fresh: Array


def find_hold(channel: Channel) -> Hold | None:
    if length := _regular_hold(channel.steps, channel.quantum, channel.step):
        return Hold(length, int(np.argmax(channel.steps == 0)), _updates(channel, length))
    pieces = channel.steps[: len(channel.steps) // _PIECE * _PIECE].reshape(-1, _PIECE)
    held = [at for at in np.flatnonzero((pieces == 0).mean(axis=1) > 0.4) if _is_held(pieces[at], channel.step)]
    if len(held) < 2:
        return None
    length = pieces[held].size / np.count_nonzero(pieces[held])
    first = int(held[0] * _PIECE + np.argmax(pieces[held[0]] == 0))
    return Hold(length, first, _updates(channel, length))


def _regular_hold(steps: Array, quantum: float, step: float) -> float:
    """For how many samples each value stands, if it is regularly more than one; else 0."""
    changes = np.flatnonzero(np.isfinite(steps) & (steps != 0))
    if len(changes) < 50 or np.mean(np.abs(steps[changes]) > 1.5 * quantum) < 0.2:
        return 0.0
    gaps = np.diff(changes)
    usual = np.quantile(gaps, 0.2, method="lower")
    if usual == 1:
        alternates = not quantum and np.mean(gaps == 2) > 0.25 > 25 * np.mean(gaps > 2)
        return float(gaps[gaps < 3].mean()) if alternates else 0.0
    is_regular = np.mean(gaps < max(0.7 * usual, 2)) < 0.02 and np.mean(gaps <= 1.3 * usual + 1) > 0.5
    is_measured = len(np.unique(np.abs(steps[changes]))) > 4  # a command may well step between a few levels
    is_held = is_regular and is_measured and usual * step < _LONGEST
    return float(gaps[gaps <= 1.3 * usual + 1].mean()) if is_held else 0.0


def _is_held(steps: Array, step: float) -> bool:
    """A coarse sensor that stood still moves on by a count or two, and one that was held by any amount."""
    after_stops = np.flatnonzero((steps[:-1] == 0) & (np.nan_to_num(steps[1:]) != 0)) + 1
    if len(after_stops) < 20 or np.median(np.diff(after_stops)) * step > _LONGEST:
        return False
    counts = np.sort(np.unique(np.round(np.log(np.abs(steps[after_stops])) / 0.1), return_counts=True)[1])
    return bool(counts[-4:].sum() < 0.45 * len(after_stops) and len(after_stops) > 0.7 * np.count_nonzero(steps))


def _updates(channel: Channel, length: float) -> Array:
    """A value that stands through several updates was measured at each: by a coarse sensor, or one that is stuck."""
    bounds = np.concatenate([[0], np.flatnonzero(channel.steps != 0) + 1, [len(channel.values)]])
    runs = np.diff(bounds)
    is_uneven = np.mean(np.abs(runs[runs > 1] / length - np.round(runs[runs > 1] / length)) * length > 1) > 0.1
    counts = np.maximum(np.round(runs / length).astype(int), 1)
    counts[is_uneven & (counts < 4)] = 1
    within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    fresh = np.repeat(bounds[:-1], counts) + (within * np.repeat(runs / counts, counts)).astype(int)
    # A trial's first value was taken before the trial began, if it stands too briefly.
    is_old = np.isin(fresh[:-1], channel.bounds) & (np.diff(fresh) > 1) & (np.diff(fresh) < length - 1)
    return fresh[~np.append(is_old, False)]

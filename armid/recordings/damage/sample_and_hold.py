"""Finds a sensor that is updated more slowly than it is logged, so that each value is held for several samples."""

from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import Channel, in_blocks

_MAX_HOLD_SECONDS = 0.051  # a sensor that is slower than 20 Hz cannot be told from a command in steps
_MAX_COMMAND_STEP_SIZES = 4  # a command may well step between a few levels, while a sensor's steps have any size

# Holds of a regular length. Lengths are in samples.
_MIN_UPDATES = 50
_MIN_SHARE_REPEATED = 0.1  # of the samples. Even the fastest hold that is looked for repeats a fifth of them
_MIN_STEP_COUNTS = 1.5  # a coarse sensor that is not held mostly moves on by one count ...
_MIN_SHARE_OF_LARGER_STEPS = 0.2  # ... so at least this share of the steps must be larger
_USUAL_QUANTILE = 0.2  # of the lengths. A low one, since a value that repeats makes a hold look longer.
_SHORT_HOLD = 0.7  # of the usual length
_MAX_SHARE_SHORT = 0.02
_LONG_HOLD = 1.3  # of the usual length, plus one sample
_MIN_SHARE_OF_TWO = 0.25  # a sensor at over half the log's rate has holds of one sample and of two ...
_MAX_SHARE_OVER_TWO = 0.01  # ... and hardly any longer ones

# Holds that are uneven, or only in part of a recording, are judged in blocks.
_BLOCK_SAMPLES = 600
_MIN_HELD_BLOCKS = 2
_MIN_SHARE_STILL = 0.4  # of a held block's steps are 0
_MIN_STOPS_PER_BLOCK = 20
_MIN_SHARE_AFTER_STOP = 0.7  # of a held block's changes follow a stop
_SIZE_BIN_WIDTH = 0.1  # in the logarithm of a step, so steps within about 10% are of one size
_MAX_SHARE_OF_COMMON_SIZES = 0.45  # of the changes after stops have the few commonest sizes

# Placing the updates.
_MAX_SHARE_IRREGULAR = 0.1  # of the holds are over a sample from a whole number of updates, or else they are uneven
_MIN_UNEVEN_UPDATES = 4  # where holds are uneven, one that is shorter than this many may be a single update


@dataclass(frozen=True, eq=False)
class Hold:
    """How a channel is held.

    Attributes:
        length: The mean number of samples that each value stands for.
        first: The sample at which the holding begins.
        updates: The samples that were measured.
    """

    length: float
    first: int
    updates: Array


def find_hold(channel: Channel) -> Hold | None:
    """Return how the channel's values are held, or None if they are not."""
    is_still = channel.steps == 0
    length = _regular_hold_length(channel) if np.count_nonzero(is_still) > _MIN_SHARE_REPEATED * len(is_still) else None
    if length is not None:
        first = int(np.argmax(is_still))
        return Hold(length, first, _find_updates(channel, length))

    blocks = in_blocks(channel.steps, _BLOCK_SAMPLES)
    often_still = np.flatnonzero(
        np.count_nonzero(in_blocks(is_still, _BLOCK_SAMPLES), axis=1) > _MIN_SHARE_STILL * _BLOCK_SAMPLES
    )
    held = [block for block in often_still if _is_held(blocks[block], channel.interval)]
    if len(held) < _MIN_HELD_BLOCKS:
        return None
    length = blocks[held].size / np.count_nonzero(blocks[held])
    first = int(held[0] * _BLOCK_SAMPLES + np.argmax(blocks[held[0]] == 0))
    return Hold(length, first, _find_updates(channel, length))


def _regular_hold_length(channel: Channel) -> float | None:
    """Return for how many samples each value stands, if that is regularly more than one."""
    changes = np.flatnonzero(np.isfinite(channel.steps) & (channel.steps != 0))
    if len(changes) < _MIN_UPDATES:
        return None
    sizes = np.abs(channel.steps[changes])
    if np.mean(sizes > _MIN_STEP_COUNTS * channel.resolution) < _MIN_SHARE_OF_LARGER_STEPS:
        return None

    lengths = np.diff(changes)
    usual = np.quantile(lengths, _USUAL_QUANTILE, method="lower")
    if usual == 1:
        alternates = np.mean(lengths == 2) > _MIN_SHARE_OF_TWO and np.mean(lengths > 2) < _MAX_SHARE_OVER_TWO
        return float(lengths[lengths <= 2].mean()) if alternates and not channel.resolution else None

    is_short = lengths < max(_SHORT_HOLD * usual, 2)
    is_long = lengths > _LONG_HOLD * usual + 1
    is_regular = is_short.mean() < _MAX_SHARE_SHORT and is_long.mean() < 0.5
    is_measured = len(np.unique(sizes)) > _MAX_COMMAND_STEP_SIZES
    if is_regular and is_measured and usual * channel.interval < _MAX_HOLD_SECONDS:
        return float(lengths[~is_long].mean())
    return None


def _is_held(steps: Array, interval: float) -> bool:
    """Return whether a block that often stands still is held.

    A coarse sensor that stood still moves on by a count or two, and one that was held moves on by any amount.
    """
    is_change = np.nan_to_num(steps) != 0
    after_stops = np.flatnonzero((steps[:-1] == 0) & is_change[1:]) + 1
    if len(after_stops) < _MIN_STOPS_PER_BLOCK or np.median(np.diff(after_stops)) * interval > _MAX_HOLD_SECONDS:
        return False
    size_bins = np.round(np.log(np.abs(steps[after_stops])) / _SIZE_BIN_WIDTH)
    _, bin_counts = np.unique(size_bins, return_counts=True)
    of_common_sizes = np.sort(bin_counts)[-_MAX_COMMAND_STEP_SIZES:].sum()
    has_any_size = of_common_sizes < _MAX_SHARE_OF_COMMON_SIZES * len(after_stops)
    mostly_follows_stops = len(after_stops) > _MIN_SHARE_AFTER_STOP * np.count_nonzero(steps)
    return bool(has_any_size and mostly_follows_stops)


def _find_updates(channel: Channel, length: float) -> Array:
    """Return the samples at which the sensor was read, about every `length` samples.

    A value that stands through several updates was measured at each of them: by a coarse sensor, or one that is stuck.
    """
    bounds = channel.still_run_bounds()
    run_lengths = np.diff(bounds)
    updates_per_run = np.maximum(np.round(run_lengths / length).astype(int), 1)
    if _are_uneven(run_lengths, length):
        updates_per_run[updates_per_run < _MIN_UNEVEN_UPDATES] = 1

    # Each run's updates are spread evenly over it.
    run_of_update = np.repeat(np.arange(len(run_lengths)), updates_per_run)
    updates_before_run = np.cumsum(updates_per_run) - updates_per_run
    number_in_run = np.arange(len(run_of_update)) - updates_before_run[run_of_update]
    spacing = (run_lengths / updates_per_run)[run_of_update]
    updates = bounds[run_of_update] + (number_in_run * spacing).astype(int)

    # A trial's first value was taken before the trial began, if it stands too briefly.
    held_for = np.diff(updates)
    is_stale = np.isin(updates[:-1], channel.bounds) & (held_for > 1) & (held_for < length - 1)
    return np.delete(updates, np.flatnonzero(is_stale))


def _are_uneven(run_lengths: Array, length: float) -> bool:
    multiples = run_lengths[run_lengths > 1] / length
    samples_off = np.abs(multiples - np.round(multiples)) * length
    return bool(np.mean(samples_off > 1) > _MAX_SHARE_IRREGULAR)

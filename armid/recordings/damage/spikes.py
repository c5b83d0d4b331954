"""Finds a signal that jumps out and back, a knock on a force sensor that dies away, and a motion that jumps for good."""

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import ABRUPT, Channel, Span, noise_of, usual_range

MAX_SPIKE_SAMPLES = 5
_STEPS_BESIDE = 3  # a jump is abrupt beside this many steps
_MAX_RESIDUE = 0.4  # of its jump out, is left after a spike has come back

# The least jump that matters. A load may change far faster than a limb can move.
_MIN_MOTION_JUMP = 0.02  # of the range of the motion's widest axis
_MIN_LOAD_JUMP = 0.25  # of the channel's range
_MIN_JUMP_OVER_NOISE = 2 * ABRUPT

# A knock.
_MIN_KNOCK = 3.0  # times the load's range
_MAX_KNOCK_SECONDS = 0.1
_MIN_RANGE_OVER_NOISE = 20  # or else the range is only that of a rest, and the knock may be a brief push


def find_spikes(channel: Channel, travel: float) -> list[Span]:
    """Return the spans of the channel's spikes, knocks and lasting jumps.

    Args:
        travel: The usual range of the signal's widest axis.
    """
    steps = channel.steps
    channel_range = usual_range(channel.values)
    noise = max(noise_of(channel.values), channel.resolution)
    least_jump = _MIN_MOTION_JUMP * travel if channel.is_motion else _MIN_LOAD_JUMP * channel_range
    large_steps = np.flatnonzero(np.abs(steps) > max(least_jump, _MIN_JUMP_OVER_NOISE * noise))
    if not large_steps.size:
        return []
    entries = _keep_abrupt(steps, large_steps, side=-1)
    exits = _keep_abrupt(steps, large_steps, side=1)
    can_show_knocks = noise > 0 and channel_range > _MIN_RANGE_OVER_NOISE * noise

    spikes: list[Span] = []
    for entry in entries.tolist():
        start, stop = np.searchsorted(exits, (entry, entry + MAX_SPIKE_SAMPLES + 1))
        near_exits = exits[start:stop].tolist()
        last = _find_return(steps, entry, near_exits)
        follows_earlier_spike = bool(spikes) and entry <= spikes[-1].last
        if last is None and not follows_earlier_spike:
            if channel.is_motion:
                last = entry if entry in near_exits else None  # abrupt on both sides, so it lasts
            elif can_show_knocks and abs(steps[entry]) > _MIN_KNOCK * channel_range:
                last = _find_end_of_knock(channel, entry, _MIN_LOAD_JUMP * channel_range)
        if last is not None:
            spikes.append(Span(entry + 1, last))
    if not channel.is_motion and _are_pushes(spikes, channel):
        return []
    return spikes


def _keep_abrupt(steps: Array, candidates: Array, side: int) -> Array:
    """Return those of the candidate steps that are far larger than the steps before them (`side` −1) or after (+1)."""
    beside = candidates[:, None] + side * np.arange(1, _STEPS_BESIDE + 1)
    sizes = np.nan_to_num(np.abs(steps.take(beside, mode="clip")))
    largest_beside = np.where((beside >= 0) & (beside < len(steps)), sizes, 0).max(axis=1)
    return candidates[np.abs(steps[candidates]) > ABRUPT * largest_beside]


def _find_return(steps: Array, entry: int, exits: list[int]) -> int | None:
    """Return the first of the exits after which the signal is back near where it was before the entry."""
    for exit_step in exits:
        residue = steps[entry : exit_step + 1].sum()
        if abs(residue) < _MAX_RESIDUE * abs(steps[entry]):
            return exit_step
    return None


def _find_end_of_knock(channel: Channel, entry: int, tolerance: float) -> int | None:
    """Return the last sample of a knock, which dies away through the sensor's filter; or None if the load stays away."""
    longest = round(_MAX_KNOCK_SECONDS / channel.interval)
    following = channel.values[entry + 1 : entry + 1 + longest]
    is_back = np.abs(following - channel.values[entry]) < tolerance
    return entry + int(is_back.argmax()) if is_back.any() else None


def _are_pushes(spikes: list[Span], channel: Channel) -> bool:
    """Return whether most trials have a spike at the same time, to a sample, as with a very brief pulse."""
    if not channel.in_most_trials(spikes):
        return False
    starts = np.array([spike.first for spike in spikes])
    since_trial_start = starts - channel.bounds[channel.trial_of(starts)]
    scatter = np.median(np.abs(since_trial_start - np.median(since_trial_start)))
    return bool(scatter <= 1)

"""Finds sentinels, the values that a logger writes where it has no sample: 0, or one far outside, such as -9999."""

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import ABRUPT, Channel, has_run, noise_of, usual_range
from armid.recordings.damage.spikes import MAX_SPIKE_SAMPLES

_MIN_SOUND_SAMPLES = 50  # and as many different values among them, to tell a signal from a command in steps

# A value far outside.
_MIN_DISTANCE = 2  # times the range of the other values
_MIN_RANGE_OVER_NOISE = 20  # or else the other values are only a rest, and the far one a commanded push

# Zeros. Their depth is how far from 0 the signal is on both sides of them.
_MIN_DEPTH_OF_RANGE = 0.02
_MIN_DEPTH_COUNTS = 3  # times the signal's least step
_MAX_LOAD_SECONDS = 0.05  # a load that is 0 for longer may have been switched off
_TOO_COMMON = 3  # times as many zeros as of the value nearest to 0


def find_sentinels(channel: Channel) -> Array:
    """Return a mask of the samples that hold a sentinel."""
    is_sentinel = _find_false_zeros(channel)
    for extreme in (channel.values.min(), channel.values.max()):
        if _is_far_outside(channel.values, extreme):
            is_sentinel |= channel.values == extreme
    return is_sentinel


def _is_far_outside(values: Array, extreme: float) -> bool:
    """Return whether the extreme value is a sentinel. Clipping piles up at the edge of the range, and this far beyond it."""
    is_extreme = values == extreme
    if len(values) - np.count_nonzero(is_extreme) <= _MIN_SOUND_SAMPLES:
        return False
    if not has_run(is_extreme, MAX_SPIKE_SAMPLES + 1):
        return False
    sound = values[~is_extreme]
    sound_range = np.ptp(sound)
    return bool(
        np.abs(sound - extreme).min() > _MIN_DISTANCE * sound_range
        and sound_range > _MIN_RANGE_OVER_NOISE * noise_of(sound)
        and len(np.unique(sound)) > _MIN_SOUND_SAMPLES
    )


def _find_false_zeros(channel: Channel) -> Array:
    """Return a mask of the zeros that are no measurements.

    A run of zeros is surely false if it interrupts a signal that goes on smoothly after it. Where there is such a run, all
    zeros are false if the signal never comes near 0, and all brief runs are false if 0 is far too common.
    """
    is_zero = channel.values == 0
    is_false = np.zeros(len(is_zero), dtype=bool)
    if not 0 < np.count_nonzero(is_zero) <= len(is_zero) - _MIN_SOUND_SAMPLES:
        return is_false
    nonzero_samples = np.flatnonzero(~is_zero)
    nonzero_values = channel.values[nonzero_samples]
    magnitudes = np.abs(nonzero_values)
    step_sizes = np.pad(np.abs(np.diff(nonzero_values)), 1)  # entry i is the step into nonzero value i
    least_depth = max(
        ABRUPT * noise_of(nonzero_values),
        _MIN_DEPTH_OF_RANGE * usual_range(nonzero_values),
        _MIN_DEPTH_COUNTS * step_sizes[step_sizes > 0].min(initial=np.inf),
    )

    # From here on, each array has an entry for each run of zeros between two nonzero values.
    runs = np.flatnonzero(np.diff(nonzero_samples) > 1)  # the index among the nonzero values of the one before
    sample_before = nonzero_samples[runs]
    sample_after = nonzero_samples[runs + 1]
    depth = np.minimum(magnitudes[runs], magnitudes[runs + 1])
    nearby_step = np.max(
        [step_sizes[runs], step_sizes[runs + 1], step_sizes[runs + 2]], axis=0
    )  # before, across, after
    is_brief = channel.is_motion | ((sample_after - sample_before) * channel.interval < _MAX_LOAD_SECONDS)
    is_within_trial = channel.trial_of(sample_before) == channel.trial_of(sample_after)
    is_deep = depth > np.maximum(ABRUPT * nearby_step, least_depth)
    is_measured = channel.is_motion | (nearby_step > 0)  # a commanded load may go from one level to 0 and back
    is_sure = is_brief & is_within_trial & is_deep & is_measured

    if not is_sure.any():
        return is_false
    if magnitudes.min() > least_depth:
        return is_zero
    is_too_common = is_zero.sum() > _TOO_COMMON * np.count_nonzero(magnitudes == magnitudes.min())
    is_false_run = is_brief if is_too_common else is_sure
    for before, after in zip(sample_before[is_false_run], sample_after[is_false_run], strict=True):
        is_false[before + 1 : after] = True
    return is_false

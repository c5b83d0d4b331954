"""Finds where a signal stands still though it cannot have: it was noisy, or it stopped dead while moving."""

import math

import numpy as np

from armid.arrays import Array
from armid.recordings.damage.channels import ABRUPT, Channel, Span, has_run, is_lattice, is_noisy

# A shorter stop may be chance, or a coarse sensor.
_MIN_SECONDS = 0.02
_MIN_SAMPLES = 6

# A resting limb stands still between the counts of its encoders. A stop that could hide less movement than either is kept.
_HARMLESS_SHARE = 0.005  # of the signal's usual range
_HARMLESS_MOVEMENT = 1e-4  # m or rad

# An encoder's count, from the brief stops that it makes.
_MIN_BRIEF_STOPS = 3
_MIN_BRIEF_STOPS_PER_SAMPLE = 0.003
_MAX_COUNT_SIZE = 3  # times the median step. A larger step after a stop is no single count.
_COUNT_QUANTILE = 0.75  # of the steps after brief stops

# The steps on either side of a stop.
_STEPS_BESIDE = 12  # show how lively the signal was
_MAX_STILL_STEPS_BESIDE = 3  # with more, the signal was not noisy there
_MIN_JUMP_REFERENCE = 2  # counts: a jump is measured against the three steps beside it, but at least against this
_MIN_LIVELY_STEP = 2.5  # counts
_MIN_STEP_VARIATION = 1e-3  # of the largest step. Steps that are more alike are a commanded ramp.
_MIN_FINAL_SPEED = 0.6  # of the median step before the stop. A signal that slows down more comes to rest by itself.
_JUMP_INTO_STOP = 2  # times the steps beside it
_JUMP_OUT_OF_STOP = 1.5


def find_dropouts(channel: Channel, travel: float) -> list[Span]:
    """Return the spans in which a lively signal suddenly stands still. `travel` is the usual range of its widest axis."""
    values = channel.values
    least_length = max(_MIN_SECONDS / channel.interval, _MIN_SAMPLES)
    if not has_run(channel.steps == 0, math.ceil(least_length) - 1):
        return []
    bounds = channel.still_run_bounds()
    run_lengths = np.diff(bounds)
    is_long = run_lengths >= least_length
    if is_long.all():
        return []
    resolution = max(channel.resolution, _uneven_resolution(channel, bounds, is_long))
    is_outside_stops = np.repeat(~is_long, run_lengths)
    has_noise = not resolution and is_noisy(values[is_outside_stops])
    extremes = (values.min(), values.max())

    # Step i is at index i + margin, and NaN stands for the steps beyond the recording.
    margin = _STEPS_BESIDE + 1
    step_sizes = np.pad(np.abs(channel.steps), margin, constant_values=np.nan)
    dropouts = []
    for run in np.flatnonzero(is_long):
        span = Span(int(bounds[run]), int(bounds[run + 1] - 1))
        # Both go outwards, and begin with the step that enters or leaves the stop.
        before = step_sizes[span.first : span.first + margin][::-1]
        after = step_sizes[span.last + margin : span.last + 2 * margin]
        level = values[span.first]
        fills_its_trial = np.isnan(before[0]) and np.isnan(after[0])
        is_saturation = level in extremes and level != 0 and not fills_its_trial
        may_not_have_started = np.isnan(before[0]) and not has_noise
        if is_saturation or may_not_have_started:
            continue
        if channel.is_motion and not fills_its_trial and _is_at_rest(before, after, span.length, travel):
            continue
        interrupts_noise = has_noise and _rarely_stops(before) and _rarely_stops(after)
        if interrupts_noise or _is_frozen(before, after, resolution, channel.is_motion):
            dropouts.append(span)
    if not has_noise and channel.in_most_trials(dropouts):
        return []  # what most trials have is by design, such as a commanded torque that is switched off
    return dropouts


def _uneven_resolution(channel: Channel, bounds: Array, is_long: Array) -> float:
    """Return the size of a count of an encoder behind a linkage, or 0.

    Its counts are no longer equal steps, but they show in the brief stops that they make.

    Args:
        bounds: Those of the channel's runs of equal values.
        is_long: Whether each run is long enough for a dropout.
    """
    steps = channel.steps
    is_brief_stop = (np.diff(bounds) > 1) & ~is_long
    steps_after_runs = steps[bounds[1:-1] - 1]  # the last run has none
    counts = np.abs(steps_after_runs[is_brief_stop[:-1]])
    counts = counts[np.isfinite(counts)]
    if len(counts) <= max(_MIN_BRIEF_STOPS, _MIN_BRIEF_STOPS_PER_SAMPLE * len(channel.values)):
        return 0.0
    median_step = np.nanmedian(np.abs(steps[steps != 0]))
    if np.median(counts) >= _MAX_COUNT_SIZE * median_step or is_lattice(steps):
        return 0.0
    return float(np.quantile(counts, _COUNT_QUANTILE))


def _is_at_rest(before: Array, after: Array, length: int, travel: float) -> bool:
    """Return whether the limb moves so little around a stop of this many samples that keeping it could not matter.

    The stop could hide as much movement as the steps beside it would add up to in that time.
    """
    beside = np.concatenate([before, after])
    beside = beside[np.isfinite(beside)]
    hidden_movement = max(beside.max(initial=0), length * beside.sum() / max(len(beside), 1))
    return bool(hidden_movement < max(_HARMLESS_SHARE * travel, _HARMLESS_MOVEMENT))


def _rarely_stops(step_sizes: Array) -> bool:
    return bool(np.count_nonzero(step_sizes == 0) <= _MAX_STILL_STEPS_BESIDE)


def _is_frozen(before: Array, after: Array, resolution: float, is_motion: bool) -> bool:
    """Return whether a signal stops dead, and then catches up with a jump. Of a motion, an abrupt jump is enough.

    Args:
        before: The sizes of the steps going outwards from the stop, NaN beyond the trial.
        after: The same on its other side.
    """

    def jumps(step_sizes: Array, factor: float) -> bool:
        reference = np.maximum(step_sizes[1:4].max(), _MIN_JUMP_REFERENCE * resolution)
        return bool(step_sizes[0] > factor * reference)

    if is_motion and (jumps(before, ABRUPT) or jumps(after, ABRUPT)):
        return True
    if not _stops_dead(before[1:], resolution):
        return False
    never_resumes = bool(np.isnan(after[0]))
    return never_resumes or jumps(before, _JUMP_INTO_STOP) or jumps(after, _JUMP_OUT_OF_STOP)


def _stops_dead(approach: Array, resolution: float) -> bool:
    """Return whether the signal was lively up to the last moment, from the sizes of its steps, the latest first."""
    was_moving = np.count_nonzero(approach > _MIN_LIVELY_STEP * resolution) >= _STEPS_BESIDE - 1
    was_varying = np.ptp(approach) > _MIN_STEP_VARIATION * approach.max()
    if not (was_moving and was_varying):
        return False
    return bool(approach[:2].max() > _MIN_FINAL_SPEED * np.median(approach))

"""Warns of gaps, coarse positions and saturation, which show in the recorded samples before a correction blurs them."""

from collections.abc import Iterator, Sequence

import numpy as np

from armid.arrays import Array
from armid.columns import CHANNELS, MOMENTS
from armid.errors import Notice, listing
from armid.signals.resampling import unbroken_runs
from armid.signals.trial import Trial

_GAPS_LISTED = 4  # in a message
_TRIALS_LISTED = 24

# Dropped samples. The clock's jitter is the median absolute deviation of its steps.
_DROPPED_STEPS = 1.75  # a dropped sample makes a step nearly twice the usual one ...
_DROPPED_JITTERS = 6  # ... and longer than jitter explains
_WHOLE_STEP_TOLERANCE = 0.1  # of a step: how near it must be to a whole number of steps ...
_WHOLE_STEP_JITTERS = 3  # ... with this much more for jitter
_MIN_SHARE_WHOLE = 0.75  # of the long steps

_COARSE_RESOLUTION = 0.015  # of a typical trial's travel

# Saturation.
_MIN_SAMPLES = 20
_MIN_PEAK = 0.1  # of the greatest magnitude. A lower maximum is the resting level of a load that goes the other way.
_TOP_BAND = 0.05  # of the maximum: clipped samples lie within this, if noise or a tare was added after the clipping
_MIN_QUADRUPLES_IN_BAND = 30  # of successive samples in that band; of exactly equal values, one is enough
_MIN_UNCLIPPED_SAMPLES = 10
_PILE_UP = 3  # times as many samples at the maximum as just below it
_MIN_ROUGHNESS = 1e-3  # of the band. A smoother signal has no noise that clipping could take away.
_MAX_CLIPPED_ROUGHNESS = 0.5  # of the roughness elsewhere


def report_gaps(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Warn of steps that stand out from the clock's jitter: short gaps that are bridged, and long ones that split a trial."""
    bridged, splits = [], []
    for trial in trials:
        if len(trial.time) < 3:
            continue
        steps = np.diff(trial.time)
        if steps.max() < _DROPPED_STEPS * steps.min():
            continue
        step = trial.step
        long_gaps = [run.start - 1 for run in unbroken_runs(trial.time, step)[1:]]
        for gap in _find_short_gaps(steps, step, long_gaps):
            bridged.append(f"trial {trial.name} at {trial.time[gap]:.4g} s ({1000 * steps[gap]:.3g} ms)")
        for gap in long_gaps:
            splits.append(f"trial {trial.name} at {trial.time[gap]:.4g} s ({1000 * steps[gap]:.4g} ms)")
    if bridged:
        places = listing(bridged, _GAPS_LISTED)
        yield Notice("gap", f"{trials[0].source}: dropped samples are bridged by interpolation in {places}.")
    if splits:
        yield Notice(
            "gap",
            f"{trials[0].source}: a long gap splits {listing(splits, _GAPS_LISTED)}. Nothing is filtered across it, and a "
            "piece too short to filter is not used. To drop a whole trial, use [trials] exclude.",
        )


def _find_short_gaps(steps: Array, step: float, long_gaps: Sequence[int]) -> list[int]:
    """Return the indices of the steps in which samples were dropped, other than the long gaps."""
    jitter = np.median(np.abs(steps - step))
    long_steps = np.flatnonzero(steps > _DROPPED_STEPS * step + _DROPPED_JITTERS * jitter)
    gaps = np.setdiff1d(long_steps, long_gaps)
    if not gaps.size:
        return []
    # A sample that is merely late stretches its step by any amount, and one that was dropped by a whole step.
    multiples = steps[gaps] / step
    is_whole = np.abs(multiples - np.round(multiples)) < _WHOLE_STEP_TOLERANCE + _WHOLE_STEP_JITTERS * jitter / step
    return gaps.tolist() if is_whole.mean() > _MIN_SHARE_WHOLE else []


def report_coarse_positions(trials: Sequence[Trial]) -> Iterator[Notice]:
    """Warn of a motion that mostly stands still, and then moves by a step that is large beside its travel.

    Steps that noise does not blur are the same in every repeat, so no instrument removes their bias.
    """
    if all("position" in trial.signals for trial in trials):
        signal, unit = "position", "m"
    elif all("angle" in trial.signals for trial in trials):
        signal, unit = "angle", "rad"
    else:
        return
    paths = [trial.signals[signal] for trial in trials if len(trial.time) > 1]
    if not paths:
        return
    is_still = np.concatenate([path[1:] == path[:-1] for path in paths])
    if not is_still.size / 2 < np.count_nonzero(is_still) < is_still.size:
        return
    changes = np.abs(np.concatenate([np.diff(path, axis=0) for path in paths]))
    resolution = changes[changes > 0].min()
    travel = np.median([np.ptp(path, axis=0).max() for path in paths])
    if resolution > _COARSE_RESOLUTION * travel:
        yield Notice(
            "coarse_resolution",
            f"{trials[0].source}: the {signal} moves in steps of {resolution:.2g} {unit}, which "
            "is coarse beside its travel and biases the fit. Export it again with more digits.",
        )


def report_saturation(trials: Sequence[Trial], vertical: bool) -> Iterator[Notice]:
    """Warn of each channel of the load that is clipped at either end of its range; of fz only if `vertical`."""
    signals = ("force", "torque", "fz", *MOMENTS) if vertical else ("force", "torque")
    for signal in signals:
        recorded = [trial for trial in trials if signal in trial.signals]
        if not recorded:
            continue
        for axis in range(recorded[0].signals[signal].shape[1]):
            values = np.concatenate([trial.signals[signal][:, axis] for trial in recorded])
            at_top = _find_clipped(values)
            at_bottom = _find_clipped(-values)
            levels = [f"{np.median(values[mask]):.3g}" for mask in (at_top, at_bottom) if mask.any()]
            if levels:
                names = listing(_trials_of_samples(recorded, at_top | at_bottom), _TRIALS_LISTED)
                yield Notice(
                    "saturation",
                    f"{trials[0].source}: {CHANNELS[signal][axis]} is saturated at {listing(levels)} in trials {names}, so "
                    "the arm looks lighter and softer than it is. Drop them with [trials] exclude, or widen the sensor's "
                    "range.",
                )


def _trials_of_samples(trials: Sequence[Trial], mask: Array) -> list[str]:
    """Return the names of the trials that a mask over their samples, end to end, touches."""
    name_of_sample = np.repeat([trial.name for trial in trials], [len(trial.time) for trial in trials])
    return list(dict.fromkeys(name_of_sample[mask]))


def _find_clipped(values: Array) -> Array:
    """Return a mask of the samples that are clipped at the maximum."""
    peak = values.max(initial=-np.inf)
    if len(values) >= _MIN_SAMPLES and peak > _MIN_PEAK * max(peak, -values.min()):
        # First allow for noise or a tare after the clipping, and then look for exactly equal values.
        for band, min_quadruples in ((_TOP_BAND * peak, _MIN_QUADRUPLES_IN_BAND), (0.0, 1)):
            if _is_clipped_within(values, values >= peak - band, band, min_quadruples):
                return values >= peak - band
    return np.zeros(len(values), dtype=bool)


def _is_clipped_within(values: Array, is_top: Array, band: float, min_quadruples: int) -> bool:
    """Return whether samples pile up within `band` of the maximum, and are quieter there. A commanded plateau is not.

    Args:
        is_top: A mask of the samples within that band.
    """
    is_top_quadruple = is_top[3:] & is_top[2:-1] & is_top[1:-2] & is_top[:-3]
    top_count = np.count_nonzero(is_top)
    if np.count_nonzero(is_top_quadruple) < min_quadruples or len(values) - top_count < _MIN_UNCLIPPED_SAMPLES:
        return False
    unclipped = values[~is_top]
    count_just_below = np.count_nonzero(unclipped >= unclipped.max() - band)
    if top_count <= _PILE_UP * count_just_below:
        return False
    roughness = np.abs(np.diff(values, 3))  # of each four successive values, which shows their noise
    usual_roughness = np.median(roughness[~is_top_quadruple])
    top_roughness = np.median(roughness[is_top_quadruple])
    return bool(usual_roughness > _MIN_ROUGHNESS * band and top_roughness < _MAX_CLIPPED_ROUGHNESS * usual_roughness)

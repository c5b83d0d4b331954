"""Recovers when samples were taken from time stamps that jitter, were rounded or came in bursts. Times are in s."""

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice
from armid.recordings.clocks import SAME_RATE, mean_step
from armid.signals.resampling import MIN_STAMPS, TIME_TOLERANCE, typical_step, undo_rounding

# Samples that arrive in packets are stamped on arrival: several at almost one time, and then a pause.
_WITHIN_BURST_STEP = 0.3  # of the mean step: a shorter step lies within a burst
_MIN_SHARE_WITHIN_BURSTS = 0.2  # of the steps
_BURST_QUANTILE = 0.9  # of the pauses: stands for the interval between bursts
_MAX_BURST_SECONDS = 0.1  # with longer bursts, the stamps alone are not trusted to give the rate

# A step holds dropped samples if it exceeds the usual one by half, and by more than the clock's jitter explains.
_DROPPED_STEPS = 1.5
_JITTER_MARGIN = 6  # median absolute deviations of the steps
_WHOLE_STEP_TOLERANCE = 0.2  # steps: a gap this near to a whole number of steps is rounded to it


def recover_sample_times(stamps: Array, rate: float | None, place: str, notices: list[Notice]) -> Array:
    """Return even times where a rate is given or the stamps came in bursts, and otherwise the stamps without rounding.

    Args:
        stamps: Times that do not run backwards.
        rate: The setup's, in Hz. Stamps that contradict it are refused.
        place: How a message refers to the stamps.
    """
    if len(stamps) < 2:
        return stamps
    if stamps[-1] == stamps[0]:
        return stamps[0] + np.arange(len(stamps)) / rate if rate else stamps
    if len(stamps) < MIN_STAMPS:
        return stamps

    steps = np.diff(stamps)
    average_step = mean_step(stamps)
    if np.mean(steps < _WITHIN_BURST_STEP * average_step) > _MIN_SHARE_WITHIN_BURSTS:
        return _spread_bursts(stamps, rate, place, notices)
    always_advances = steps.all()
    if not rate:
        return undo_rounding(stamps) if always_advances else stamps
    step = typical_step(stamps) if always_advances else average_step
    _check_rate(step, rate, SAME_RATE, place)
    return _space_at_rate(stamps, step, rate)


def _check_rate(step: float, rate: float, tolerance: float, place: str) -> None:
    if abs(step * rate - 1) > tolerance:
        raise ArmidError(
            f"{place}: [recording] rate is {rate:g} Hz, but the time column advances at {1 / step:.5g} Hz. Correct the rate "
            "or [units] time, or remove the rate; or, if the column is no clock, rename it."
        )


def _space_at_rate(stamps: Array, step: float, rate: float) -> Array:
    """Return times 1 / `rate` apart, but for the gaps where the stamps show that samples were dropped."""
    steps = np.diff(stamps)
    jitter = np.median(np.abs(steps - step))
    is_gap = steps > _DROPPED_STEPS * step + _JITTER_MARGIN * jitter
    intervals = np.where(is_gap, steps / step, 1)  # in samples
    whole_intervals = np.round(intervals)
    intervals = np.where(np.abs(intervals - whole_intervals) < _WHOLE_STEP_TOLERANCE, whole_intervals, intervals)
    even = stamps[0] + np.append(0, np.cumsum(intervals)) / rate
    return stamps if np.abs(even - stamps).max() < TIME_TOLERANCE else even


def _spread_bursts(stamps: Array, rate: float | None, place: str, notices: list[Notice]) -> Array:
    """Return even times for stamps in bursts, at the given rate or else at that of a line fitted through them."""
    sample_numbers = np.arange(len(stamps))
    steps = np.diff(stamps)
    step = float(np.polyfit(sample_numbers, stamps - stamps[0], 1)[0])
    if rate:
        # The stamps give the recording's length only to within one burst.
        _check_rate(step, rate, SAME_RATE + steps.max() / np.ptp(stamps), place)

    burst_interval = float(np.quantile(steps[steps > step], _BURST_QUANTILE, method="lower"))
    # With no sample missing, the stamps stay within a burst and a step of the line, on either side.
    lacks_samples = np.ptp(stamps - step * sample_numbers) > 2 * (burst_interval + step)
    if lacks_samples or (not rate and burst_interval >= _MAX_BURST_SECONDS):
        raise ArmidError(
            f"{place}: the time stamps stand still and then jump by {burst_interval:.3g} s, and do not show when each "
            "sample was taken. Save time with more digits; or, if no sample is missing, remove the column and give "
            "[recording] rate."
        )
    if not rate:
        rate = 1 / step
        cause = f"{place}: the time stamps come in bursts, so the samples are taken as even, at {rate:.4g} Hz."
        notices.append(Notice("assumed", f"{cause} To say so, give [recording] rate."))
    return stamps[0] + sample_numbers / rate

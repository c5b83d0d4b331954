"""From a column of stamps to seconds, and from a stream's stamps to the times at which it was sampled."""

import re
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice
from armid.recordings.sheet import Sheet
from armid.recordings.units import factor_to_si
from armid.setup import Setup
from armid.signals.resampling import typical_step, without_rounding

_DAY = 86400.0
UNITS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": _DAY}
_RECENT = (7e8, 4e9)  # s since 1970 or 1904
_TICK, _RECENT_TICKS = (
    1e-7,
    ((1.25e10, 1.4e10), (6.3e10, 6.5e10)),
)  # s: Windows counts from 1601, and .NET from the year 1
_COUNTERS = (*(2.0**bits for bits in (15, 16, 24, 31, 32)), 1e6, 1e9)  # in the file's own unit
_FEWEST_STEPS = 30  # in a counter's period
SAME_RATE = 0.01
_IN_BURSTS = 0.2  # of the steps are next to nothing
_LONGEST_BURST = 0.1  # s
_TIME_OF_DAY = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")
_IN_SECONDS = re.compile(r"(-?[\d.]+(?:e[+-]?\d+)?) ?s(?:ec)?")  # as MATLAB writes a duration


@dataclass(frozen=True, eq=False)
class Clock:
    """Each row's `seconds` from `origin`. A number in the file is `factor` seconds.

    `cycles` are the periods at which the stamps' own form starts afresh.
    """

    seconds: Array
    factor: float
    origin: float = 0.0
    cycles: tuple[float, ...] = ()

    def wraps_at(self, fall: float, step: float) -> float | None:
        """The period in s of the counter, or of the day, that a clock which falls so far has run over."""
        periods = (_DAY, *self.cycles, *(self.factor * count for count in _COUNTERS))
        return next((own for own in periods if own > _FEWEST_STEPS * step and 0 < own - fall < 5 * step), None)


def read_clock(sheet: Sheet, column: int, setup: Setup, notices: list[Notice], origin: float | None = None) -> Clock:
    """Numbers in their unit, or times of day and dates. Those that count from long ago then count from the first row."""
    cycles: tuple[float, ...] = ()
    try:
        values = sheet.numbers(column)
    except ArmidError:
        if (parsed := parse_times(sheet.texts(column))) is None:
            raise
        values, factor, is_new, cycles = parsed, 1.0, True, (3600.0, _DAY / 2)  # without hours, or without AM and PM
    else:
        factor = factor_to_si(sheet, column, "time", setup)
        if factor == 1 and not sheet.unit(column):
            factor = _evident_factor(values, setup.recording.rate, f"{sheet.source}: '{sheet.names[column]}'", notices)
        is_new = factor not in (1, 1e-3)
    known = values[np.isfinite(values)]
    if origin is None:
        origin = float(known[0] * factor) if known.size and is_new and abs(known[0] * factor) > 1e4 else 0.0
    return Clock((values - origin / factor) * factor, factor, origin, cycles)


def parse_times(texts: Array) -> Array | None:
    """Seconds from times of day such as 14:03:00.125, or from dates with one; None if they are neither."""
    import pandas as pd

    filled, seconds = texts != "", np.full(len(texts), np.nan)
    given = pd.Series(texts[filled], dtype=object)
    if not len(given) or not (":" in given[0] or _IN_SECONDS.fullmatch(given[0])):
        return None
    given = given.str.replace(r"(:\d\d(?=,)|:\d\d:\d\d(?=:\d{3}))[,:](\d)", r"\1.\2", regex=True)
    if ":" not in given[0]:
        seconds[filled] = pd.to_numeric(given.str.extract(f"^{_IN_SECONDS.pattern}$")[0], errors="coerce")
    elif _TIME_OF_DAY.fullmatch(given[0]):
        parts = given.str.extract(f"^{_TIME_OF_DAY.pattern}$").astype(float)
        seconds[filled] = 3600 * parts[0].fillna(0) + 60 * parts[1] + parts[2]
    elif re.match(r"\d{4}-\d\d-\d\d[T ]", given[0]):
        stamps = pd.to_datetime(given, format="ISO8601", utc=True, errors="coerce")
        seconds[filled] = (stamps - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    else:  # day and month could be either way round, so only the time of day is taken
        parts = given.str.extract(r"(?:^|[ T])(\d+):(\d\d):(\d\d(?:\.\d*)?) ?(?i:([ap])m)?$")
        hours = parts[0].astype(float)
        hours = hours.where(parts[3].isna(), hours % 12 + 12 * parts[3].isin(["p", "P"]))
        seconds[filled] = 3600 * hours + 60 * parts[1].astype(float) + parts[2].astype(float)
    return None if np.isnan(seconds[filled]).any() else seconds


def mean_step(values: Array) -> float:
    """Of stamps that may restart, pause or come in bursts."""
    steps = np.diff(values[np.isfinite(values)])
    if not (steps > 0).any():
        return 0.0
    steps = steps[steps >= 0]
    return float(steps[steps <= 3 * np.quantile(steps[steps > 0], 0.98)].mean())


def _evident_factor(values: Array, rate: float | None, place: str, notices: list[Notice]) -> float:
    """1, unless the given rate, or stamps that cannot be seconds, show the unit."""
    if not (step := mean_step(values)):
        return 1.0
    first = abs(values[np.isfinite(values)][0])
    if any(early < first * _TICK < late for early, late in _RECENT_TICKS) and 1e-5 < step * _TICK < 0.05:
        notices.append(Notice("assumed", f"{place} is taken to count ticks of 100 ns, as Windows and .NET do."))
        return _TICK
    if rate:  # streams on alternate rows halve the step, so only the order of magnitude counts
        factor = min((1.0, *UNITS.values()), key=lambda own: abs(np.log(step * own * rate)))
        counts_samples = abs(step - 1) < SAME_RATE and np.array_equal(values, np.round(values), equal_nan=True)
        return 1 / rate if counts_samples else factor if 0.2 < step * factor * rate < 5 else 1.0
    for unit, factor in UNITS.items():
        is_a_date = _RECENT[0] < first * factor < _RECENT[1] or unit == "days"
        if is_a_date and 1e-5 < step * factor < 0.05 and not 1e-6 < step < 0.05:
            notices.append(
                Notice("assumed", f'{place} is taken to count {unit}. To say so, set [units] time = "{unit}".')
            )
            return factor
    return 1.0


def unwrap_clock(time: Array, clock: Clock) -> Array:
    """Without the falls where a counter ran over, or midnight came."""
    known = np.flatnonzero(np.isfinite(time))
    if not (falls := np.flatnonzero(np.diff(time[known]) < 0)).size or len(falls) > len(known) / _FEWEST_STEPS:
        return time
    step, added = mean_step(time), np.zeros(len(time))
    for at in falls:
        added[known[at + 1]] = clock.wraps_at(time[known[at]] - time[known[at + 1]], step) or 0.0
    return time + np.cumsum(added)


def sampled_times(stamps: Array, rate: float | None, place: str, notices: list[Notice]) -> Array:
    """For stamps that do not run backwards: even times where a rate is given or the stamps came in bursts."""
    if len(stamps) < 20 or stamps[-1] == stamps[0]:
        return (
            stamps
            if not rate or len(stamps) < 2 or stamps[-1] > stamps[0]
            else stamps[0] + np.arange(len(stamps)) / rate
        )
    steps, mean, count = np.diff(stamps), mean_step(stamps), np.arange(len(stamps))
    in_bursts = np.mean(steps < 0.3 * mean) > _IN_BURSTS
    if not (rate or in_bursts):
        return without_rounding(stamps) if steps.all() else stamps
    step = (
        float(np.polyfit(count, stamps - stamps[0], 1)[0])
        if in_bursts
        else typical_step(stamps)
        if steps.all()
        else mean
    )
    if rate and abs(step * rate - 1) > SAME_RATE + in_bursts * steps.max() / np.ptp(stamps):
        raise ArmidError(
            f"{place}: [recording] rate is {rate:g} Hz, but the time column advances at {1 / step:.5g} Hz. Correct the rate "
            "or [units] time, or remove the rate; or, if the column is no clock, rename it."
        )
    if in_bursts:
        return _evened(stamps, step, rate, place, notices)
    lengths = np.where(steps > 1.5 * step + 6 * np.median(np.abs(steps - step)), steps / step, 1)
    lengths = np.where(np.abs(lengths - np.round(lengths)) < 0.2, np.round(lengths), lengths)
    even = stamps[0] + np.append(0, np.cumsum(lengths)) / (rate or 1 / step)
    return stamps if np.abs(even - stamps).max() < 1e-9 else even


def _evened(stamps: Array, step: float, rate: float | None, place: str, notices: list[Notice]) -> Array:
    count, steps = np.arange(len(stamps)), np.diff(stamps)
    burst = float(np.quantile(steps[steps > step], 0.9, method="lower"))
    if np.ptp(stamps - step * count) > 2 * burst + 2 * step or not (rate or burst < _LONGEST_BURST):
        raise ArmidError(
            f"{place}: the time stamps stand still and then jump by {burst:.3g} s, and do not show when each sample was taken. "
            "Save time with more digits; or, if no sample is missing, remove the column and give [recording] rate."
        )
    if not rate:
        cause = f"{place}: the time stamps come in bursts, so the samples are taken as even, at {1 / step:.4g} Hz."
        notices.append(Notice("assumed", f"{cause} To say so, give [recording] rate."))
    return stamps[0] + count / (rate or 1 / step)

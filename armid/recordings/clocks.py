"""Reads a column of time stamps as seconds, whatever its unit, its form or its origin."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from armid.arrays import Array, thinned
from armid.errors import ArmidError, Notice
from armid.recordings.sheet import Sheet
from armid.recordings.units import factor_to_si
from armid.setup import Setup
from armid.signals.resampling import MIN_STAMPS

if TYPE_CHECKING:
    import pandas as pd

SAME_RATE = 0.01  # two rates that differ by less than this share are the same

_MINUTE = 60
_HOUR = 3600
_DAY = 86400.0
_UNIT_SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "days": _DAY}

# A step counts as a pause if it is this many times the steps' upper quantile, which still covers the gaps of bursts.
_PAUSE_FACTOR = 3
_PAUSE_QUANTILE = 0.98

# Guessing the unit of stamps that state none. Each range is (least, greatest), in s.
_RECENT_DATES = (7e8, 4e9)  # since 1970 or 1904
_TICK_SECONDS = 1e-7
_RECENT_TICK_DATES = ((1.25e10, 1.4e10), (6.3e10, 6.5e10))  # Windows counts from 1601, and .NET from the year 1
_PLAUSIBLE_STEPS = (1e-5, 0.05)  # sampling at 100 kHz to 20 Hz
_STEPS_TAKEN_AS_SECONDS = (1e-6, 0.05)  # stamps that advance by this much need no other unit
_RATE_RATIOS = (0.2, 5)  # streams on alternate rows halve the step, so only its order of magnitude must fit the rate
_DISTANT_ORIGIN_SECONDS = 1e4  # a first stamp beyond this counts from midnight or from a date

# So many stamps at either end are wild if they lie further from the rest than both the rest lasts, and so many steps.
_MOST_WILD_STAMPS = 4
_LEAST_WILD_STEPS = 100

# Clocks that start afresh.
_COUNTER_SIZES = (2.0**15, 2.0**16, 2.0**24, 2.0**31, 2.0**32, 1e6, 1e9)  # in the file's unit
_TIME_OF_DAY_PERIODS = (float(_HOUR), _DAY / 2)  # s: a time of day may lack its hours, or its AM and PM
_MIN_STEPS_PER_PERIOD = 30  # a clock that falls more often than this is out of order, and no counter
_MAX_STEPS_ACROSS_WRAP = 5  # the fall at a wrap is the period less one step, or less a few if samples were dropped

_DURATION = re.compile(r"(-?[\d.]+(?:e[+-]?\d+)?) ?s(?:ec)?")  # "0.5 sec", as MATLAB writes one
_TIME_OF_DAY = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")  # "14:03:00.125" or "03:00.125"
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]")
_TIME_AFTER_DATE = r"(?:^|[ T])(\d+):(\d\d):(\d\d(?:\.\d*)?) ?(?i:([ap])m)?$"  # "03/01/2024 2:03:00.125 PM"
_OTHER_DECIMAL_MARK = r"(:\d\d(?=,)|:\d\d:\d\d(?=:\d{3}))[,:](\d)"  # "14:03:00,125" or "14:03:00:125"


@dataclass(frozen=True, eq=False)
class Clock:
    """A column of time stamps, as seconds = stamp × factor − origin.

    Attributes:
        seconds: Each row's time, NaN where blank.
        factor: The seconds in one unit of the file.
        origin: The seconds that were subtracted.
        periods: The seconds after which the written form of the stamps starts afresh.
    """

    seconds: Array
    factor: float
    origin: float = 0.0
    periods: tuple[float, ...] = ()

    def wrap_period(self, fall: float, step: float) -> float:
        """Return the period of the day or the counter whose wrap explains this fall of the clock, or 0. All are in s."""
        counter_periods = [self.factor * size for size in _COUNTER_SIZES]
        for period in (_DAY, *self.periods, *counter_periods):
            if period > _MIN_STEPS_PER_PERIOD * step and 0 < period - fall < _MAX_STEPS_ACROSS_WRAP * step:
                return period
        return 0.0


def read_clock(sheet: Sheet, column: int, setup: Setup, notices: list[Notice], origin: float | None = None) -> Clock:
    """Read a column of numbers, times of day or dates.

    Args:
        origin: That of another clock, to count from. Without it, numbers in s or ms keep their origin, and other
            stamps that count from long ago are counted from their first row.
    """
    periods: tuple[float, ...] = ()
    try:
        stamps = sheet.numbers(column)
    except ArmidError:
        parsed = parse_times(sheet.texts(column))
        if parsed is None:
            raise
        stamps = parsed
        factor = 1.0
        periods = _TIME_OF_DAY_PERIODS
        keeps_origin = False
    else:
        factor = factor_to_si(sheet, column, "time", setup)
        if factor == 1 and not sheet.unit(column):
            factor = _guess_factor(stamps, setup.recording.rate, f"{sheet.source}: '{sheet.names[column]}'", notices)
        keeps_origin = factor in (1, _UNIT_SECONDS["ms"])
    if origin is None:
        origin = 0.0 if keeps_origin else _distant_origin(stamps, factor)
    # Subtracting before scaling keeps the digits of large counts.
    return Clock((stamps - origin / factor) * factor, factor, origin, periods)


def find_wild_ends(stamps: Array) -> Array:
    """Return a mask of those among the first and the last few `stamps` that are far from all the others, either way."""
    is_wild = np.zeros(len(stamps), dtype=bool)
    if len(stamps) < MIN_STAMPS:
        return is_wild
    inner = stamps[_MOST_WILD_STAMPS:-_MOST_WILD_STAMPS]
    earliest, latest = inner.min(), inner.max()
    reach = (latest - earliest) * max(1, _LEAST_WILD_STEPS / len(inner))
    if reach:
        is_wild = (stamps < earliest - reach) | (stamps > latest + reach)
    return is_wild


def _first_sound_stamp(stamps: Array) -> float:
    """Return the first stamp that is neither blank nor wild, or 0 if there is none."""
    filled = stamps[np.isfinite(stamps)]
    sound = filled[~find_wild_ends(filled)]
    return float(sound[0]) if sound.size else 0.0


def _distant_origin(stamps: Array, factor: float) -> float:
    """Return the first stamp in s if it is far from zero, and otherwise 0."""
    first = _first_sound_stamp(stamps) * factor
    return first if abs(first) > _DISTANT_ORIGIN_SECONDS else 0.0


def parse_times(texts: Array) -> Array | None:
    """Return the seconds in durations, times of day or dates with a time, NaN where blank; or None for other texts.

    The first text decides the form of all.
    """
    import pandas as pd

    is_filled = texts != ""
    stamps = pd.Series(texts[is_filled], dtype=object)
    if stamps.empty:
        return None
    if ":" in stamps[0]:
        parsed = _parse_times_of_day(stamps.str.replace(_OTHER_DECIMAL_MARK, r"\1.\2", regex=True))
    elif _DURATION.fullmatch(stamps[0]):
        parsed = pd.to_numeric(stamps.str.extract(f"^{_DURATION.pattern}$")[0], errors="coerce")
    else:
        return None
    seconds = np.full(len(texts), np.nan)
    seconds[is_filled] = parsed
    return None if np.isnan(seconds[is_filled]).any() else seconds


def _parse_times_of_day(stamps: "pd.Series") -> "pd.Series":
    """Return the seconds since midnight, or since 1970 for ISO dates; NaN for a stamp of another form than the first."""
    import pandas as pd

    if _TIME_OF_DAY.fullmatch(stamps[0]):
        parts = stamps.str.extract(f"^{_TIME_OF_DAY.pattern}$").astype(float)
        return _HOUR * parts[0].fillna(0) + _MINUTE * parts[1] + parts[2]
    if _ISO_DATE.match(stamps[0]):
        dates = pd.to_datetime(stamps, format="ISO8601", utc=True, errors="coerce")
        return (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    # Day and month could be either way round, so only the time of day is taken.
    parts = stamps.str.extract(_TIME_AFTER_DATE)
    hours, minutes, seconds = parts[0].astype(float), parts[1].astype(float), parts[2].astype(float)
    half_of_day = parts[3].str.lower()
    hours = hours.mask(half_of_day == "a", hours % 12)
    hours = hours.mask(half_of_day == "p", hours % 12 + 12)
    return _HOUR * hours + _MINUTE * minutes + seconds


def mean_step(stamps: Array) -> float:
    """Return the mean step of stamps that may restart, pause or come in bursts; or 0 if they never advance."""
    steps = np.diff(stamps)
    if steps.size and 0 < steps.max() <= _PAUSE_FACTOR * steps.min():  # false if any stamp is blank
        return float(steps.mean())
    steps = np.diff(stamps[np.isfinite(stamps)])
    advances = steps[steps > 0]
    if not advances.size:
        return 0.0
    longest_step = _PAUSE_FACTOR * np.quantile(advances, _PAUSE_QUANTILE)
    return float(steps[(steps >= 0) & (steps <= longest_step)].mean())


def nearest_unit(ratio: float) -> float:
    """Return the seconds in the unit of a clock whose numbers advance by about `ratio` each second."""
    factors = (1.0, *_UNIT_SECONDS.values())
    return min(factors, key=lambda factor: abs(np.log(ratio * factor)))


def _is_between(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] < value < limits[1]


def _guess_factor(stamps: Array, rate: float | None, place: str, notices: list[Notice]) -> float:
    """Return the seconds in the stamps' unit: 1, unless the given rate, or stamps that cannot be seconds, show another."""
    step = mean_step(stamps)
    if not step:
        return 1.0
    date = abs(float(np.nanmedian(thinned(stamps[np.isfinite(stamps)]))))

    is_recent_in_ticks = any(_is_between(date * _TICK_SECONDS, dates) for dates in _RECENT_TICK_DATES)
    if is_recent_in_ticks and _is_between(step * _TICK_SECONDS, _PLAUSIBLE_STEPS):
        notices.append(Notice("assumed", f"{place} is taken to count ticks of 100 ns, as Windows and .NET do."))
        return _TICK_SECONDS
    if rate:
        return _factor_from_rate(stamps, step, rate)
    if _is_between(step, _STEPS_TAKEN_AS_SECONDS):
        return 1.0
    for unit, factor in _UNIT_SECONDS.items():
        is_date = unit == "days" or _is_between(date * factor, _RECENT_DATES)
        if is_date and _is_between(step * factor, _PLAUSIBLE_STEPS):
            message = f'{place} is taken to count {unit}. To say so, set [units] time = "{unit}".'
            notices.append(Notice("assumed", message))
            return factor
    return 1.0


def _factor_from_rate(stamps: Array, step: float, rate: float) -> float:
    counts_samples = abs(step - 1) < SAME_RATE and np.array_equal(stamps, np.round(stamps), equal_nan=True)
    if counts_samples:
        return 1 / rate
    factor = nearest_unit(step * rate)
    return factor if _is_between(step * factor * rate, _RATE_RATIOS) else 1.0


def unwrap_clock(time: Array, clock: Clock) -> Array:
    """Return `time`, some of the clock's seconds, without the falls where a counter ran over or midnight came."""
    if (time[1:] >= time[:-1]).all():
        return time
    filled_rows = np.flatnonzero(np.isfinite(time))
    steps = np.diff(time[filled_rows])
    falls = np.flatnonzero(steps < 0)
    if not falls.size or len(falls) > len(filled_rows) / _MIN_STEPS_PER_PERIOD:
        return time
    step = mean_step(time)
    periods = np.zeros(len(time))
    for fall in falls:
        periods[filled_rows[fall + 1]] = clock.wrap_period(-steps[fall], step)
    return time + np.cumsum(periods)

"""Warns where something else in a file disagrees with the clock in use: a stated rate, or another column of times."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.columns import split_unit, to_si
from armid.errors import ArmidError, Notice
from armid.recordings.clocks import SAME_RATE, mean_step, nearest_unit, parse_times
from armid.recordings.sheet import Sheet
from armid.signals.resampling import MIN_STAMPS

_MIN_SHARE_STEADY = 0.9  # of the steps equal the median, in a clock that is fine enough to show its dropped samples

# Whether another column is a clock.
_NAMED_LIKE_TIME = re.compile(r"time|stamp|clock|^ts?$|^ts?[_\W\d]|[_\W]ts?$|^x_value", re.IGNORECASE)
_MAX_COLUMNS_SEARCHED = 24  # in a wider table, only columns that are named like a clock are read
_MIN_SHARE_RISING = 0.9  # of its steps; it may start afresh now and then
_MAX_STEP_SECONDS = 0.06  # no signal would follow a slower clock ...
_MAX_STEP_RATIO = 2  # ... unless it is within this factor of the clock in use

# Whether it disagrees.
_OTHER_ORIGIN_SECONDS = 1.0  # a greater offset only means that it counts from another origin
_RESTART_SECONDS = 0.1  # a greater jump in the offset means that one of the clocks started afresh
_MAX_OFFSET_SECONDS = 5.1e-4  # just over the error of stamps that are rounded to 1 ms


class _Offset(NamedTuple):
    """By how many `seconds` two clocks differ, and at what `time`."""

    seconds: float
    time: float


def report_stated_rate(
    sheet: Sheet, columns: Mapping[str, int], time: Array | None, setup_rate: float | None
) -> Iterator[Notice]:
    """Warn if the rate that the file states differs from that of its `time` column or, without one, from the setup's.

    A setup's rate settles the matter for a file that has a time column.
    """
    if not sheet.rate:
        return
    if time is None and setup_rate is not None:
        steps = [1 / setup_rate]
        other_source = "[recording] rate is"
        remedy = "remove that key"
    elif time is not None and setup_rate is None:
        steps = _steps_of_rows_and_signals(sheet, columns, time)
        other_source = "its time column advances at"
        remedy = "set [units] time, or rename the column"
    else:
        return
    if steps and not any(abs(step * sheet.rate - 1) <= SAME_RATE for step in steps):
        yield Notice(
            "clocks_differ",
            f"{sheet.source}: the file states a rate of {sheet.rate:.5g} Hz, but {other_source} {1 / steps[0]:.5g} Hz, "
            f"which was used. If the stated rate is the true one, inertia and damping are wrong: {remedy}.",
        )


def _steps_of_rows_and_signals(sheet: Sheet, columns: Mapping[str, int], time: Array) -> list[float]:
    """Return every step in s that a stated rate may mean: that of all rows, or of a signal that fills only some."""
    steps = [_sampling_step(time), mean_step(time)]
    for channel in ("x", "q1", "fx", "tau1"):
        if channel in columns:
            is_filled = ~np.isnan(sheet.numbers(columns[channel]))
            steps.append(_sampling_step(time[is_filled]))
    return [step for step in steps if step]


def _sampling_step(time: Array) -> float:
    """Return the step without the dropped samples, unless the stamps are too coarse to show them; or 0 if too few."""
    steps = np.diff(time[np.isfinite(time)])
    if len(steps) < MIN_STAMPS:
        return 0.0
    median = np.median(steps)
    is_steady = median > 0 and np.mean(np.abs(steps - median) < SAME_RATE * median) > _MIN_SHARE_STEADY
    return float(median) if is_steady else mean_step(time)


def report_other_clocks(sheet: Sheet, time_column: int, time: Array, used_columns: Iterable[int]) -> Iterator[Notice]:
    """Warn of each unused column that looks like a clock, and disagrees with the one in use."""
    unused_columns = sorted(set(range(len(sheet.names))) - {time_column, *used_columns})
    for column in unused_columns:
        is_named = _is_named_like_clock(sheet, column, time_column)
        if not is_named and len(unused_columns) > _MAX_COLUMNS_SEARCHED:
            continue
        stamps = _read_stamps(sheet, column, is_named)
        if stamps is None:
            continue
        offset = _find_offset(time, stamps, is_named)
        if offset is not None:
            yield Notice(
                "clocks_differ",
                f"{sheet.source}: column {column}, '{sheet.names[column].strip()}', is a clock too, and differs from "
                f"'{sheet.names[time_column]}' by {1000 * offset.seconds:.3g} ms at {offset.time:.4g} s. If some signals "
                f"follow it, say so, as in [clocks] fx = {column}; if none does, give that column as [clocks] unused.",
            )


def _is_named_like_clock(sheet: Sheet, column: int, time_column: int) -> bool:
    heading = sheet.names[column].strip()
    name, _ = split_unit(heading)
    has_unit_of_time = to_si(sheet.unit(column), "time") is not None
    return bool(_NAMED_LIKE_TIME.search(name)) or has_unit_of_time or heading == sheet.names[time_column].strip()


def _read_stamps(sheet: Sheet, column: int, is_named: bool) -> Array | None:
    try:
        return sheet.numbers(column)
    except ArmidError:
        return parse_times(sheet.texts(column)) if is_named else None


def _find_offset(time: Array, stamps: Array, is_named: bool) -> _Offset | None:
    """Return how another column's `stamps`, in any unit, differ from `time`; or None if they agree or are no clock."""
    both_filled = np.isfinite(time) & np.isfinite(stamps)
    if not both_filled.all():
        time, stamps = time[both_filled], stamps[both_filled]
    is_update = np.diff(stamps, prepend=np.nan) != 0  # a slower sensor's stamp stands until its next sample
    if not _is_updated_often(time, is_update):
        return None
    time, stamps = time[is_update], stamps[is_update]
    step = mean_step(time)
    if not step or np.mean(np.diff(stamps) > 0) < _MIN_SHARE_RISING:
        return None
    pace = mean_step(stamps) / step
    if not is_named and abs(pace - 1) > SAME_RATE:
        return None

    offsets = np.abs(_remove_origins(stamps * nearest_unit(pace) - time, time))
    upper_quartile = np.argsort(offsets)[len(offsets) * 3 // 4]
    if offsets[upper_quartile] > _MAX_OFFSET_SECONDS:
        return _Offset(float(offsets[upper_quartile]), float(time[upper_quartile]))
    return None


def _is_updated_often(time: Array, is_update: Array) -> bool:
    """Return whether a column changes often enough to be the clock of a signal."""
    if is_update.sum() < MIN_STAMPS:
        return False
    row_step = mean_step(time)
    update_step = row_step / is_update.mean()
    return bool(0 < update_step <= max(_MAX_STEP_SECONDS, _MAX_STEP_RATIO * row_step))


def _remove_origins(offsets: Array, time: Array) -> Array:
    """Subtract from each run between restarts its first offset, if that is so large that it is only another origin."""
    is_restart = (np.abs(np.diff(offsets)) > _RESTART_SECONDS) | (np.diff(time) < 0)
    starts = np.append(0, np.flatnonzero(is_restart) + 1)
    least_origin = _RESTART_SECONDS if is_restart.any() else _OTHER_ORIGIN_SECONDS
    origins = np.where(np.abs(offsets[starts]) > least_origin, offsets[starts], 0.0)
    run_lengths = np.diff(starts, append=len(offsets))
    return offsets - np.repeat(origins, run_lengths)

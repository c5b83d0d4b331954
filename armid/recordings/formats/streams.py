"""Join streams that each have a clock into one sheet, whose columns are built only when they are asked for."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.limits import MAX_COLUMNS, check_count
from armid.recordings.sheet import Sheet

# More samples than this in a row, all stamped before an earlier one, mean a clock that was set back, and not a few
# samples that came out of turn.
_MAX_LATE_SAMPLES = 10
# Stamps are rounded to the nanosecond, so that streams of one clock share their rows whatever the arithmetic's last bit.
STAMP_DECIMALS = 9
MAX_LISTED = 40  # things that were left out, in one message


@dataclass(frozen=True, eq=False)
class Stream:
    """Columns that were sampled together.

    Attributes:
        time: The samples' stamps, from an instant that all of a file's streams share.
        columns: Each gives one value for every stamp when it is called.
        units: The unit of each column that has one.
    """

    name: str
    time: Array
    columns: Mapping[str, Callable[[], Array]]
    units: Mapping[str, str] = field(default_factory=dict)


def warn_of_skipped(source: str, skipped: Sequence[str], notices: list[Notice]) -> None:
    """List what a file holds beside its sheets. Each of `skipped` names a thing, with the reason for leaving it out."""
    if skipped:
        notices.append(Notice("skipped", f"{source}: left out: {listing(skipped, MAX_LISTED)}."))


def make_distinct(names: Sequence[str]) -> list[str]:
    """Return the names, with its number in the list behind each that occurs more than once."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}#{number}" for number, name in enumerate(names, 1)]


def find_clock_reset(time: Array) -> int | None:
    """Return the first sample at which the clock is set back, or None if it never is."""
    is_in_turn = time >= np.maximum.accumulate(time)
    in_turn = np.append(np.flatnonzero(is_in_turn), len(time))
    late_samples_after = np.diff(in_turn) - 1
    before_resets = in_turn[:-1][late_samples_after > _MAX_LATE_SAMPLES]
    return int(before_resets[0]) + 1 if before_resets.size else None


def join_streams(
    streams: Sequence[Stream], source: str, skipped: Sequence[str], notices: list[Notice], time_unit: str = "s"
) -> Sheet:
    """Return a sheet with a row for every stamp of any stream, blank where a stream has no sample.

    `skipped` is what the reader has left out. It is reported together with the streams that cannot be used.
    """
    usable = _drop_unusable(streams, source, skipped, notices)
    check_count(sum(len(stream.columns) for stream in usable), MAX_COLUMNS, "columns", source)
    time, rows_by_stream = _merge_clocks([np.round(stream.time, STAMP_DECIMALS) for stream in usable])

    names = ["time"]
    units = [time_unit]
    loaders = []
    for stream, rows in zip(usable, rows_by_stream, strict=True):
        for name, load_values in stream.columns.items():
            names.append(name)
            units.append(stream.units.get(name, ""))
            loaders.append((load_values, rows))

    def cells(column: int, as_text: bool) -> Array:
        if column == 0:
            return time
        load_values, rows = loaders[column - 1]
        return _spread(load_values(), rows, len(time))

    return Sheet(source, names, cells, units, nested=True)


def _drop_unusable(
    streams: Sequence[Stream], source: str, skipped: Sequence[str], notices: list[Notice]
) -> list[Stream]:
    usable = []
    unusable = []
    for stream in streams:
        reason = _why_unusable(stream)
        if reason:
            unusable.append(f"'{stream.name}' ({reason})")
        else:
            usable.append(stream)
    left_out = [*unusable, *skipped]
    if not usable:
        contents = f"It holds {listing(left_out, MAX_LISTED)}. " if left_out else ""
        raise ArmidError(
            f"{source}: no stream has samples that can be used. {contents}Check that this is the recording."
        )
    warn_of_skipped(source, left_out, notices)
    return usable


def _why_unusable(stream: Stream) -> str | None:
    if not len(stream.time) or not stream.columns:
        return "no samples"
    has_time = np.isfinite(stream.time)
    if not has_time.all():
        return f"sample {np.argmin(has_time)} has no time"
    reset = find_clock_reset(stream.time)
    if reset is not None:
        return f"its clock runs backwards at sample {reset}: split the recording there"
    return None


def _merge_clocks(clocks: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return all the stamps in order, and for each clock the rows of its samples.

    A stamp that one clock repeats gets a row each time.
    """
    stamps = np.unique(np.concatenate(clocks))
    stamp_indices = [np.searchsorted(stamps, clock) for clock in clocks]
    rows_per_stamp = np.ones(len(stamps), dtype=int)
    for indices in stamp_indices:
        rows_per_stamp = np.maximum(rows_per_stamp, np.bincount(indices, minlength=len(stamps)))
    first_row = np.cumsum(rows_per_stamp) - rows_per_stamp
    rows_by_clock = [first_row[indices] + _count_earlier_repeats(indices) for indices in stamp_indices]
    return np.repeat(stamps, rows_per_stamp), rows_by_clock


def _count_earlier_repeats(values: Array) -> Array:
    """Return how often each value has come before: [7, 9, 7, 7] gives [0, 0, 1, 2]."""
    order = np.argsort(values, kind="stable")
    sorted_values = values[order]
    first_of_equals = np.searchsorted(sorted_values, sorted_values)
    repeats = np.empty(len(values), dtype=int)
    repeats[order] = np.arange(len(values)) - first_of_equals
    return repeats


def _spread(values: Array, rows: Array, length: int) -> Array:
    """Return a column of this length with `values` in these rows, and NaN or empty text in the others."""
    is_numeric = values.dtype.kind in "fiub"
    column = np.full(length, np.nan) if is_numeric else np.full(length, "", dtype=object)
    column[rows] = values
    return column

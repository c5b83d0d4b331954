"""Read LabVIEW's TDMS files, through npTDMS.

A file holds groups of channels. A channel is timed by another channel of its group, by its properties as a waveform,
or not at all. The groups were either recorded together, or are trials.
"""

import bisect
import functools
import io
import re
import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from armid.arrays import Array
from armid.columns import split_unit, to_si
from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.libraries import decoding, import_optional
from armid.recordings.formats.limits import MAX_COLUMNS, MAX_TRIALS, check_count
from armid.recordings.formats.streams import Stream, join_streams, warn_of_skipped
from armid.recordings.sheet import Sheet
from armid.setup import Setup

MAGIC = b"TDSm"

_CLOCK_NAMES = ("time", "time*", "t", "timestamp", "time stamp")
# An earlier start is no date: a waveform in relative time counts from LabVIEW's zero.
_EARLIEST_DATE = np.datetime64("1935")
_LABVIEW_ZERO = np.datetime64("1904")
_START = "wf_start_time"
# A segment's lead-in has its flags at 4, and at 12 the length of what follows it.
_LEAD_IN_BYTES = 28
_IS_BIG_ENDIAN = 1 << 6
# In s. A damaged step must not overflow a date.
_MAX_DURATION = 1e9
_SECOND = np.timedelta64(1, "s")


@dataclass(frozen=True)
class _Waveform:
    """Even timing: samples `step` seconds apart, from `offset` seconds after the date `start`, if there is one."""

    start: np.datetime64 | None
    offset: float
    step: float


@dataclass(frozen=True, eq=False)
class _Channel:
    group: str
    name: str
    values: Array
    stated_unit: str
    waveform: _Waveform | None

    @property
    def path(self) -> str:
        return f"{self.group}.{self.name}"

    @property
    def holds_dates(self) -> bool:
        return self.values.dtype.kind == "M"

    @property
    def unit(self) -> str:
        """The unit of `to_numbers`, from the channel's properties or else from its name."""
        if self.holds_dates:
            return "s"
        return self.stated_unit.strip() or split_unit(self.name)[1]

    def to_numbers(self, origin: np.datetime64 | None) -> Array:
        """Return the values, with dates as seconds from `origin`, or without one from the first of them."""
        if not self.holds_dates:
            return self.values
        return (self.values - (self.values[0] if origin is None else origin)) / _SECOND


class _DateSpan(NamedTuple):
    first: np.datetime64
    last: np.datetime64


_Clock: TypeAlias = _Channel | _Waveform  # what times a channel: a channel of times, or a waveform's properties
_Groups: TypeAlias = dict[str, list[_Channel]]


def read_tdms(content: bytes, source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """Return one sheet, or one for each group where the groups are trials."""
    groups: _Groups = defaultdict(list)
    skipped = []
    for channel in _read_channels(content, source, notices):
        if len(channel.values) <= 1:
            skipped.append(f"'{channel.path}' (no series)")
        elif channel.values.dtype.kind not in "fiubOM":
            skipped.append(f"'{channel.path}' (complex numbers)")
        else:
            groups[channel.group].append(channel)
    if not groups:
        raise ArmidError(f"{source}: no channel has samples. Check that this is the recording, and not its index.")

    trials = _find_trial_groups(groups, setup)
    if not trials:
        return [_make_sheet(list(groups.values()), source, setup, skipped, notices)]
    check_count(len(trials), MAX_TRIALS, "trials", source)
    advice = 'If they were recorded together, name each channel with its group under [columns], as "group.channel".'
    notices.append(Notice("assumed", f"{source}: the groups {listing(trials)} were taken as trials. {advice}"))
    other_groups = [f"the group '{name}' (no trial)" for name in groups if name not in trials]
    warn_of_skipped(source, other_groups + skipped, notices)
    sheets = []
    for name in trials:
        sheet = _make_sheet([groups[name]], source, setup, [], notices)
        sheets.append(replace(sheet, labels={"trial": name}))
    return sheets


def _read_channels(content: bytes, source: str, notices: list[Notice]) -> list[_Channel]:
    nptdms = import_optional("nptdms", "npTDMS", "tdms", source)
    with decoding(source, "its TDMS segments", "nptdms") as complaints:
        file = nptdms.TdmsFile.read(io.BytesIO(content))
        stored = [channel for group in file.groups() for channel in group.channels()]
        first_starts = _first_starts(nptdms, content, stored)
        channels = [_convert_channel(channel, first_starts, source, notices) for channel in stored]
    # npTDMS only logs that it cannot apply a scale, and then gives the raw values.
    if any("scale" in record.getMessage() for record in complaints):
        raise ArmidError(f"{source}: a channel has a scale that npTDMS cannot apply. Export the scaled values.")
    # Text in a code page is complained of too, and is no damage.
    is_damaged = any("decoding string" not in record.getMessage() for record in complaints)
    if is_damaged or file.file_status.incomplete_final_segment:
        notices.append(Notice("skipped", f"{source}: the file is cut short or damaged, and its end may be missing."))
    return channels


def _first_starts(nptdms: ModuleType, content: bytes, channels: Sequence[Any]) -> dict[str, Any]:
    """Return each channel's start by its path, in a file whose every block states the start of that block.

    npTDMS keeps the last value of a property. So the first is that in the shortest beginning of the file that has one.
    """
    paths = [channel.path for channel in channels if _START in channel.properties]
    if content.count(_START.encode()) <= len(paths):
        return {}

    @functools.cache
    def starts_up_to(end: int) -> dict[str, Any]:
        file = nptdms.TdmsFile.read_metadata(io.BytesIO(content[:end]))
        return {channel.path: channel.properties.get(_START) for group in file.groups() for channel in group.channels()}

    ends = _segment_ends(content)
    starts = {}
    for path in paths:
        first = bisect.bisect(ends, False, key=lambda end: starts_up_to(end).get(path) is not None)
        starts[path] = starts_up_to(ends[min(first, len(ends) - 1)]).get(path)
    return starts


def _segment_ends(content: bytes) -> list[int]:
    ends = [0]
    while content.startswith(MAGIC, ends[-1]) and ends[-1] + _LEAD_IN_BYTES <= len(content):
        byte_order = ">" if content[ends[-1] + 4] & _IS_BIG_ENDIAN else "<"
        (length,) = struct.unpack_from(f"{byte_order}Q", content, ends[-1] + 12)
        ends.append(min(ends[-1] + _LEAD_IN_BYTES + length, len(content)))
    return ends[1:]


def _convert_channel(channel: Any, first_starts: dict[str, Any], source: str, notices: list[Notice]) -> _Channel:
    values = np.asarray(channel[:]) if len(channel) else np.empty(0)
    unit = str(channel.properties.get("unit_string", ""))
    last_start = channel.properties.get(_START)
    first_start = first_starts.get(channel.path, last_start)
    waveform = _read_waveform(channel.properties, first_start)
    if waveform and first_start != last_start and (last_start - first_start) / _SECOND > waveform.step * len(values):
        cause = f"by their {_START}, the blocks of '{channel.name}' have pauses between them, which were closed up"
        notices.append(
            Notice("assumed", f"{source}: {cause}. Save each run as its own group, or log a channel of times.")
        )
    return _Channel(channel.group_name, channel.name, values, unit, waveform)


def _read_waveform(properties: dict[str, Any], start: Any) -> _Waveform | None:
    """Return the timing in a channel's properties, or None if they give none."""
    seconds_per_unit = to_si(str(properties.get("wf_xunit_string") or "s"), "time") or 0.0
    step = float(properties.get("wf_increment", 0)) * seconds_per_unit
    offset = float(properties.get("wf_start_offset", 0)) * seconds_per_unit
    if not 0 < step < np.inf or step == 1:  # LabVIEW writes 1 for a waveform that was given no timing
        return None
    if not isinstance(start, np.datetime64) or not start >= _LABVIEW_ZERO:
        return _Waveform(None, offset, step)
    if start < _EARLIEST_DATE:
        return _Waveform(None, offset + float((start - _LABVIEW_ZERO) / _SECOND), step)
    return _Waveform(start, offset, step)


def _find_trial_groups(groups: _Groups, setup: Setup) -> list[str]:
    """Return the names of the groups that are trials, if any are.

    Trials have the same channels. They follow one another or, where no dates tell, differ in name by a number alone.
    """
    requested = {str(name).casefold() for name in setup.columns.values()}
    for channels in groups.values():
        if any(channel.path.casefold() in requested for channel in channels):
            return []
    candidates = _largest_set_of_like_groups(groups)
    if len(candidates) < 2:
        return []
    spans = [_date_span(groups[name]) for name in candidates]
    dated_spans = sorted(span for span in spans if span)
    if len(dated_spans) == len(candidates):
        are_trials = all(earlier.last <= later.first for earlier, later in pairwise(dated_spans))
    else:
        letters_of_names = {re.sub(r"[\W\d_]", "", name) for name in candidates}
        are_trials = len(letters_of_names) == 1
    return candidates if are_trials else []


def _largest_set_of_like_groups(groups: _Groups) -> list[str]:
    """Return the names of the groups that have the same channels as each other, and the most samples in all."""
    names_by_channels = defaultdict(list)
    samples_by_channels: dict[frozenset[str], int] = defaultdict(int)
    for name, channels in groups.items():
        channel_names = frozenset(channel.name for channel in channels)
        names_by_channels[channel_names].append(name)
        samples_by_channels[channel_names] += sum(len(channel.values) for channel in channels)
    return names_by_channels[max(samples_by_channels, key=lambda key: samples_by_channels[key])]


def _date_span(channels: Sequence[_Channel]) -> _DateSpan | None:
    """Return when the first of these channels that has dates was recorded, or None if none has."""
    for channel in channels:
        if channel.holds_dates:
            return _DateSpan(channel.values[0], channel.values[-1])
        waveform = channel.waveform
        if waveform and waveform.start is not None:
            seconds = min(waveform.step * (len(channel.values) - 1), _MAX_DURATION)
            return _DateSpan(waveform.start, waveform.start + np.timedelta64(int(seconds * 1e6), "us"))
    return None


def _find_time_channel(channels: Sequence[_Channel], setup: Setup) -> _Channel | None:
    """Return the group's channel of times: the one with the name asked for or a usual one, or else the one of dates."""
    requested = str(setup.columns.get("time", "time")).casefold()
    signals = {str(heading).casefold() for role, heading in setup.columns.items() if role != "time"}
    for name in (requested, *(name for name in _CLOCK_NAMES if name not in signals)):
        for channel in channels:
            spellings = (channel.name, channel.path, split_unit(channel.name)[0], split_unit(channel.path)[0])
            is_text = channel.values.dtype.kind == "O"
            is_torque = name == "t" and requested != "t" and to_si(channel.unit, "torque")
            if name in map(str.casefold, spellings) and not is_text and not is_torque:
                return channel
    return next((channel for channel in channels if channel.holds_dates), None)


def _sort_by_clock(
    groups: list[list[_Channel]], setup: Setup
) -> tuple[dict[_Clock, list[_Channel]], dict[int, list[_Channel]]]:
    """Return the channels by their clock, and those that have none by their length.

    A channel with no timing takes that of the group's first waveform of the same length.
    """
    timed: dict[_Clock, list[_Channel]] = defaultdict(list)
    untimed = defaultdict(list)
    for channels in groups:
        time_channel = _find_time_channel(channels, setup)
        waveform_by_length: dict[int, _Waveform] = {}
        for channel in channels:
            if channel.waveform:
                waveform_by_length.setdefault(len(channel.values), channel.waveform)
        for channel in channels:
            length = len(channel.values)
            waveform = channel.waveform or waveform_by_length.get(length)
            if time_channel and len(time_channel.values) == length:
                timed[time_channel].append(channel)
            elif waveform:
                timed[waveform].append(channel)
            else:
                untimed[length].append(channel)
    return timed, untimed


def _make_sheet(
    groups: list[list[_Channel]], source: str, setup: Setup, skipped: list[str], notices: list[Notice]
) -> Sheet:
    """Return one sheet of groups that were recorded together. `skipped` is what has been left out already."""
    timed, untimed = _sort_by_clock(groups, setup)
    clocks = list(timed)
    table = []
    if not clocks:  # the largest block of equally long channels is read, and the setup must give its rate
        table = untimed.pop(max(untimed, key=lambda length: length * len(untimed[length])))
    elif len(clocks) == 1 and isinstance(clocks[0], _Channel):  # it is one column among the others, as in a text table
        table = timed[clocks[0]]

    without_clock = []
    for length, channels in untimed.items():
        without_clock += [f"'{channel.path}' (no clock, {length} samples)" for channel in channels]
    skipped = without_clock + skipped
    origin = _earliest_date(timed)
    if not table:
        return _join_clocks(timed, origin, source, skipped, notices)

    check_count(len(table), MAX_COLUMNS, "columns", source)
    warn_of_skipped(source, skipped, notices)
    names = [channel.path for channel in table]
    units = [channel.unit for channel in table]
    columns = [channel.to_numbers(origin) for channel in table]
    return Sheet(source, names, lambda column, as_text: columns[column], units, nested=True)


def _earliest_date(timed: dict[_Clock, list[_Channel]]) -> np.datetime64 | None:
    dates = []
    for channels in timed.values():
        spans = [_date_span([channel]) for channel in channels]
        dates += [span.first for span in spans if span]
    return min(dates, default=None)


def _join_clocks(
    timed: dict[_Clock, list[_Channel]],
    origin: np.datetime64 | None,
    source: str,
    skipped: list[str],
    notices: list[Notice],
) -> Sheet:
    """Return one sheet of channels on several clocks, with time counted from the date `origin`."""
    is_dated = [clock.holds_dates if isinstance(clock, _Channel) else clock.start is not None for clock in timed]
    if any(is_dated) and not all(is_dated):
        cause = "some channels are timed by date and others from zero; zero was taken as the earliest date"
        notices.append(Notice("assumed", f"{source}: {cause}. Check that they began together."))
    streams = []
    for clock, channels in timed.items():
        longest = max(len(channel.values) for channel in channels)
        time = _clock_times(clock, longest, origin, source)
        streams += _make_streams([channel for channel in channels if channel is not clock], time, origin)
    is_in_seconds = any(isinstance(clock, _Waveform) or clock.unit for clock in timed)
    return join_streams(streams, source, skipped, notices, "s" if is_in_seconds else "")


def _clock_times(clock: _Clock, length: int, origin: np.datetime64 | None, source: str) -> Array:
    """Return the times of `length` samples, in s from `origin`."""
    if isinstance(clock, _Waveform):
        start = 0.0 if clock.start is None or origin is None else (clock.start - origin) / _SECOND
        return start + clock.offset + clock.step * np.arange(length)
    seconds_per_unit = to_si(clock.unit or "s", "time")
    if seconds_per_unit is None:
        raise ArmidError(f"{source}, channel '{clock.path}': '{clock.unit}' is no unit of time. Save it in seconds.")
    return clock.to_numbers(origin).astype(float) * seconds_per_unit


def _make_streams(channels: list[_Channel], time: Array, origin: np.datetime64 | None) -> list[Stream]:
    """Return a stream for each length of these channels, which all start at the first of `time`."""
    by_length = defaultdict(list)
    for channel in channels:
        by_length[len(channel.values)].append(channel)
    streams = []
    for length, equally_long in by_length.items():
        name = listing(channel.path for channel in equally_long)
        columns = {channel.path: channel.to_numbers(origin).view for channel in equally_long}
        units = {channel.path: channel.unit for channel in equally_long}
        streams.append(Stream(name, time[:length], columns, units))
    return streams

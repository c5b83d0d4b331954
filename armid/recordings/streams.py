"""Puts a trial's signals, which may each have rows or a clock of their own, on one clock with no blank sample."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.columns import CHANNELS, VERTICAL
from armid.errors import ArmidError, Notice
from armid.recordings.clocks import find_wild_ends
from armid.recordings.sample_times import recover_sample_times
from armid.recordings.sheet import Sheet
from armid.signals.resampling import GAP_STEPS, TIME_TOLERANCE, interpolate, typical_step, unbroken_runs
from armid.signals.trial import MIN_WRAP_JUMP, Trial

_MOST_ROWS = 0.6  # over a half, since two streams on alternate rows each fill half of them
_MIN_SAMPLES = 5  # fewer can be neither interpolated nor judged
_MAX_SHARE_REWRITTEN = 0.1  # of the rows. Where more go back in time, they are not taken for a buffer saved twice.
_MIN_SHIFT_SECONDS = 1e-3  # events follow a correction of the stamps that varies by more than this

# Merging several streams.
_FASTER_RATE_RATIO = 1.25  # the motion gives the clock, unless a load is sampled this much faster
_MIN_OVERLAP = 0.2  # of the shortest stream must be shared by all, or they are not on one clock
_FULL_OVERLAP = 0.8  # of the longest stream must be shared by all, or the loss is warned of
_MIN_RATE_HZ = 95  # the advised 100 Hz, less a margin for a slow clock


class ChannelClock(NamedTuple):
    """A time column that [clocks] gives for a channel: its number in the sheet, and each row's time in s."""

    column: int
    time: Array


@dataclass(frozen=True, eq=False)
class RawSegment:
    """A trial, or a continuous recording that is still to be cut, as the rows of a sheet have it.

    Attributes:
        trial: The signals in SI, with NaN for blank cells.
        rows: The row of the sheet for each sample.
        clocks: The clock of each channel that does not follow the trial's time, by the channel's name.
        rate: The setup's rate in Hz, if there are time stamps too.
        events: All the times of each event. The trial holds only the first.
        perturbations: Each row's perturbation label, if the segment is still to be cut.
    """

    trial: Trial
    sheet: Sheet
    rows: Array
    clocks: Mapping[str, ChannelClock] = field(default_factory=dict)
    rate: float | None = None
    events: Mapping[str, Array] = field(default_factory=dict)
    perturbations: Array | None = None

    def place(self, index: int) -> str:
        """Return how a message refers to one of the segment's rows."""
        return self.sheet.place(self.rows[index])

    def time_of(self, channel: str) -> Array:
        """Return each row's time on the clock that this channel follows."""
        return self.clocks[channel].time if channel in self.clocks else self.trial.time


class MergedTrial(NamedTuple):
    """A `trial` with every signal at every sample, and the `indices` of those samples in the raw segment."""

    trial: Trial
    indices: Array


class _ChannelKey(NamedTuple):
    signal: str
    axis: int

    @property
    def name(self) -> str:
        return CHANNELS[self.signal][self.axis]


@dataclass(frozen=True, eq=False)
class _Stream:
    """Channels that were sampled together.

    Attributes:
        indices: (samples,), each sample's index in the raw segment.
        time: (samples,), in s.
        values: (samples, channels).
    """

    channels: list[_ChannelKey]
    indices: Array
    time: Array
    values: Array

    @property
    def name(self) -> str:
        return " and ".join(channel.name for channel in self.channels[:2])

    @property
    def is_measured(self) -> bool:
        """Whether it holds more than commands and vertical signals, which do not decide the trial's clock."""
        return any(channel.signal not in ("command", *VERTICAL) for channel in self.channels)

    def part(self, mask: Array) -> "_Stream":
        return _Stream(self.channels, self.indices[mask], self.time[mask], self.values[mask])


def merge_streams(segment: RawSegment, notices: list[Notice]) -> MergedTrial:
    """Return the segment's trial with every signal at every sample.

    Where most rows are complete, the others are left out. Otherwise the signals are interpolated to one clock.
    """
    trial = segment.trial
    if not segment.clocks and _needs_no_merging(trial):
        time = recover_sample_times(trial.time, segment.rate, segment.sheet.source, notices)
        return MergedTrial(replace(_move_with_stamps(trial, trial.time, time), time=time), np.arange(len(time)))
    is_filled = ~np.isnan(np.column_stack([trial.time, *trial.signals.values()]))
    is_complete = is_filled.all(axis=1)
    has_signal = is_filled[:, 1:].any(axis=1)
    if segment.clocks or is_complete.sum() < _MOST_ROWS * has_signal.sum():
        stream = _interpolate_to_one_clock(segment, _split_into_streams(segment, notices), notices)
    else:
        _report_blank_rows(segment, is_complete, has_signal, notices)
        stream = _read_stream(segment, _channels_of(trial), trial.time).part(is_complete)
        stream = _correct_times(segment, stream, segment.rate, notices)
    return MergedTrial(_to_trial(segment, stream), stream.indices)


def _needs_no_merging(trial: Trial) -> bool:
    """Return whether no cell is blank, and the time stamps all advance, with none of them wild."""
    if any(np.isnan(values).any() for values in trial.signals.values()):
        return False
    advances = len(trial.time) > 1 and (trial.time[1:] > trial.time[:-1]).all()
    return bool(advances and not find_wild_ends(trial.time).any())


def _channels_of(trial: Trial) -> list[_ChannelKey]:
    channels = []
    for signal, values in trial.signals.items():
        channels += [_ChannelKey(signal, axis) for axis in range(values.shape[1])]
    return channels


def _read_stream(segment: RawSegment, channels: list[_ChannelKey], time: Array) -> _Stream:
    """Return these channels in every row of the segment, blank or not."""
    values = np.empty((len(time), len(channels)))
    for column, (signal, axis) in enumerate(channels):
        values[:, column] = segment.trial.signals[signal][:, axis]
    return _Stream(channels, np.arange(len(time)), time, values)


def _report_blank_rows(segment: RawSegment, is_complete: Array, has_signal: Array, notices: list[Notice]) -> None:
    is_lost = ~is_complete
    # Rows that hold only another channel, such as a marker or a faster EMG, are no gap.
    if has_signal.mean() <= _MOST_ROWS or _has_no_gap(segment.trial.time[has_signal]):
        is_lost &= has_signal
    if is_lost.any():
        place = segment.place(int(np.argmax(is_lost)))
        notices.append(Notice("gap", f"{place}: {is_lost.sum()} samples with blank cells were left out."))


def _has_no_gap(time: Array) -> bool:
    steps = np.diff(time)
    return len(steps) >= _MIN_SAMPLES and bool(steps.max() < GAP_STEPS * np.median(steps))


def _to_trial(segment: RawSegment, stream: _Stream) -> Trial:
    """Return the segment's trial with the samples of a stream that holds all its channels."""
    trial = segment.trial
    columns = dict(zip(stream.channels, stream.values.T, strict=True))
    signals = {}
    for signal, values in trial.signals.items():
        signals[signal] = np.column_stack([columns[_ChannelKey(signal, axis)] for axis in range(values.shape[1])])
    raw_time = segment.time_of(stream.channels[0].name) if stream.channels else trial.time
    trial = _move_with_stamps(trial, raw_time[stream.indices], stream.time)
    return replace(trial, time=stream.time, signals=signals)


def _move_with_stamps(trial: Trial, stamps: Array, corrected: Array) -> Trial:
    """Move the trial's events and other columns as its time stamps were moved in correcting them."""
    shift = corrected - stamps
    if not len(stamps) or not np.isfinite(stamps).all() or np.ptp(shift) <= _MIN_SHIFT_SECONDS:
        return trial
    events = {name: time + float(np.interp(time, stamps, shift)) for name, time in trial.events.items()}
    others = {name: (time + np.interp(time, stamps, shift), values) for name, (time, values) in trial.others.items()}
    return replace(trial, events=events, others=others)


def _correct_times(segment: RawSegment, stream: _Stream, rate: float | None, notices: list[Notice]) -> _Stream:
    """Return the stream without repeated rows, at the times when it was sampled. Refuse times that do not advance."""
    if stream.is_measured:
        stream = _without_wild_ends(segment, stream, notices)
    copies = _find_repeated_rows(stream.time, stream.values)
    if copies.size:
        place = segment.place(stream.indices[copies[0]])
        notices.append(Notice("skipped", f"{place}: {len(copies)} repeated rows were left out."))
        stream = stream.part(np.delete(np.arange(len(stream.time)), copies))

    stamps = stream.time
    falls = np.flatnonzero(np.diff(stamps) < 0) + 1
    if falls.size:
        sample = falls[0]
        raise ArmidError(
            f"{segment.place(stream.indices[sample])}: time runs backwards, from {stamps[sample - 1]:g} to "
            f"{stamps[sample]:g} s. Put the rows in order or, if a new trial starts here, give it its own label "
            "in a trial column."
        )

    time = recover_sample_times(stamps, rate, segment.sheet.source, notices)
    stalls = np.flatnonzero(np.diff(time) == 0) + 1
    if stalls.size:
        sample = stalls[0]
        raise ArmidError(
            f"{segment.place(stream.indices[sample])}: time stands still at {time[sample]:g} s, though the signals "
            "change. Save time with more digits, or give [recording] rate."
        )
    return replace(stream, time=time)


def _without_wild_ends(segment: RawSegment, stream: _Stream, notices: list[Notice]) -> _Stream:
    """Leave out the first or last few rows if their stamps are wild, as when a logger writes 0 before its clock is set."""
    is_wild = find_wild_ends(stream.time)
    if not is_wild.any():
        return stream
    sample = int(is_wild.argmax())
    message = (
        f"{segment.place(stream.indices[sample])}: the time stamp {stream.time[sample]:.12g} s is far from the others, "
        f"which start at {stream.time[~is_wild][0]:.12g} s. {is_wild.sum()} such rows were left out."
    )
    notices.append(Notice("gap", message))
    return stream.part(~is_wild)


def _find_repeated_rows(time: Array, values: Array) -> Array:
    """Return the samples that repeat earlier ones, time and all: a row or a buffer that was saved twice."""
    latest_so_far = np.maximum.accumulate(time)
    suspects = np.flatnonzero(time[1:] <= latest_so_far[:-1]) + 1
    if not suspects.size:
        return suspects
    # A suspect is compared with the row before it if that has its time, and else with the first row that has.
    advancing = np.delete(np.arange(len(time)), suspects)
    first_at_that_time = advancing[np.searchsorted(time[advancing], time[suspects])]
    originals = np.where(time[suspects] == time[suspects - 1], suspects - 1, first_at_that_time)
    is_copy = (time[suspects] == time[originals]) & (values[suspects] == values[originals]).all(axis=1)

    are_single_rows = is_copy.all() and (np.diff(time) >= 0).all()
    if are_single_rows or len(suspects) < _MAX_SHARE_REWRITTEN * len(time):
        return suspects[is_copy]
    return np.empty(0, dtype=int)


def _split_into_streams(segment: RawSegment, notices: list[Notice]) -> list[_Stream]:
    """Return the segment's streams, without their blank rows and at their corrected times. The motion's comes first."""
    streams: list[_Stream] = []
    for channels in _group_channels(segment):
        stream = _read_stream(segment, channels, segment.time_of(channels[0].name))
        has_value = np.isfinite(stream.values[:, 0])
        is_usable = has_value & np.isfinite(stream.time)
        is_command = channels[0].signal.startswith("command")  # which may be logged only when it changes
        if is_usable.sum() < (1 if is_command else _MIN_SAMPLES):
            raise ArmidError(
                f"{segment.trial.place}: only {is_usable.sum()} rows have {stream.name} with a time. Check [columns] and "
                "[clocks], or drop the trial with [trials] exclude."
            )
        untimed = np.flatnonzero(has_value & ~is_usable)
        if untimed.size:
            cause = (
                f"{segment.place(untimed[0])}: {len(untimed)} rows have {stream.name} but no time, and were left out."
            )
            notices.append(Notice("gap", f"{cause} If those follow another clock, name it in [clocks]."))
        rate = None if streams else segment.rate  # the setup's rate is that of the motion
        streams.append(_correct_times(segment, stream.part(is_usable), rate, notices))
    return streams


def _group_channels(segment: RawSegment) -> list[list[_ChannelKey]]:
    """Group the channels that follow the same time column and fill the same rows, with the motion's first."""
    channels = sorted(_channels_of(segment.trial), key=lambda channel: channel.signal not in ("position", "angle"))
    groups: dict[tuple[int | None, bytes], list[_ChannelKey]] = {}
    for channel in channels:
        clock = segment.clocks.get(channel.name)
        time_column = None if clock is None else clock.column
        is_blank = np.isnan(segment.trial.signals[channel.signal][:, channel.axis])
        groups.setdefault((time_column, is_blank.tobytes()), []).append(channel)
    return list(groups.values())


def _interpolate_to_one_clock(segment: RawSegment, streams: list[_Stream], notices: list[Notice]) -> _Stream:
    """Return all channels as one stream, wherever all were recorded. Those that give the clock come first."""
    measured = [stream for stream in streams if stream.is_measured]
    if not measured:
        raise ArmidError(
            f"{segment.trial.place}: the motion and the load are blank throughout. Drop the trial with [trials] exclude."
        )
    base = _choose_base(measured)
    channels = list(base.channels)
    blocks = [base.values]
    is_shared = np.ones(len(base.time), dtype=bool)
    for stream in streams:
        if stream is not base:
            values = _resample(stream, base.time)
            channels += stream.channels
            blocks.append(values)
            is_shared &= np.isfinite(values[:, 0])

    _check_overlap(segment.trial, measured, base.time, is_shared, notices)
    for stream in measured:
        rate = 1 / typical_step(stream.time)
        if stream is not base and rate < _MIN_RATE_HZ:
            cause = f"{segment.sheet.source}: {stream.name} come at only {rate:.3g} Hz, and are interpolated."
            notices.append(Notice("low_rate", f"{cause} That can bias every estimate: record at 100 Hz or more."))
    return _Stream(channels, base.indices, base.time, np.hstack(blocks)).part(is_shared)


def _choose_base(measured: list[_Stream]) -> _Stream:
    """Return the stream whose clock the trial takes: the motion's, or that of a load which is sampled faster."""
    steps = [typical_step(stream.time) for stream in measured]
    if steps[0] < _FASTER_RATE_RATIO * min(steps):
        return measured[0]
    return measured[int(np.argmin(steps))]


def _check_overlap(trial: Trial, measured: list[_Stream], time: Array, is_shared: Array, notices: list[Notice]) -> None:
    """Refuse streams that share hardly any of the trial's `time`, and warn if much of one is lost."""
    spans = ", ".join(f"{stream.name} from {stream.time[0]:.6g} to {stream.time[-1]:.6g} s" for stream in measured)
    durations = [np.ptp(stream.time) for stream in measured]
    if is_shared.sum() < max(_MIN_SAMPLES, _MIN_OVERLAP * min(durations) / typical_step(time)):
        raise ArmidError(
            f"{trial.place}: no row is complete, and the signals were hardly recorded at the same time: {spans}. "
            "Put them on one clock."
        )
    if np.ptp(time[is_shared]) < _FULL_OVERLAP * max(durations):
        cause = f"{trial.place}: only the time that all signals share is used: {spans}."
        remedy = "If they did last equally long, give each its own time column in [clocks]."
        notices.append(Notice("gap", f"{cause} {remedy}"))


def _resample(stream: _Stream, wanted: Array) -> Array:
    """Return the stream's values at the `wanted` times, (times, channels), with NaN in its gaps and beyond its ends."""
    if not stream.is_measured and _is_logged_on_change(stream.time):
        # Such a command is 0 until its first entry, and then holds each value.
        levels = np.vstack([np.zeros(len(stream.channels)), stream.values])
        return levels[np.searchsorted(stream.time, wanted + TIME_TOLERANCE)]

    is_angle = [channel.signal in ("angle", "sensor_angle") for channel in stream.channels]
    resampled = np.full((len(wanted), len(stream.channels)), np.nan)
    for run in unbroken_runs(stream.time, typical_step(stream.time)):
        time, values = stream.time[run], stream.values[run]
        if len(time) > 1:
            values = np.where(is_angle, np.unwrap(values, discont=MIN_WRAP_JUMP, axis=0), values)
            start, stop = np.searchsorted(wanted, (time[0] - TIME_TOLERANCE, time[-1] + TIME_TOLERANCE))
            resampled[start:stop] = interpolate(time, values, wanted[start:stop])
    return resampled


def _is_logged_on_change(time: Array) -> bool:
    return len(time) < _MIN_SAMPLES or len(unbroken_runs(time, typical_step(time))) > 1

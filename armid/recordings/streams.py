"""From a trial's rows, in which signals may have their own clocks or rows, to complete samples on one clock."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from armid.arrays import Array
from armid.columns import SIGNALS, VERTICAL
from armid.errors import ArmidError, Notice
from armid.recordings.clocks import sampled_times
from armid.recordings.sheet import Sheet
from armid.signals.resampling import interpolate, typical_step, unbroken_runs
from armid.signals.trial import Trial

_MOSTLY = 0.6  # of the rows are complete in a table of one stream
_SHARED = 0.8  # of the longest stream
_LOWEST_RATE = 95  # Hz
_MOTION = ("position", "angle")


@dataclass(frozen=True, eq=False)
class RawSegment:
    """A `trial` as the `rows` of a `sheet` have it, with NaN for blank cells.

    `clocks` holds, by channel, the times of those that have their own. `rate` is the setup's, if there are stamps too.
    `events` holds all the times of each, and `perturbations` each row's label, if the stretch is still to be cut.
    """

    trial: Trial
    sheet: Sheet
    rows: Array
    clocks: Mapping[str, Array] = field(default_factory=dict)
    rate: float | None = None
    events: Mapping[str, Array] = field(default_factory=dict)
    perturbations: Array | None = None


@dataclass(frozen=True, eq=False)
class _Stream:
    """`at` are its samples' places in the stretch, and `values` (samples, channels) are those of `channels`."""

    channels: list[tuple[str, int]]
    at: Array
    time: Array
    values: Array

    @property
    def name(self) -> str:
        return " and ".join(SIGNALS[signal][axis] for signal, axis in self.channels[:2])


def merge_streams(stretch: RawSegment, notices: list[Notice]) -> tuple[Trial, Array]:
    """The trial with every signal at every sample, and each sample's place in the stretch."""
    trial = stretch.trial
    channels = [(signal, axis) for signal, values in trial.signals.items() for axis in range(values.shape[1])]
    filled = ~np.isnan(np.column_stack([trial.time, *trial.signals.values()]))
    complete, used = filled.all(axis=1), filled[:, 1:].any(axis=1)
    if stretch.clocks or complete.sum() < _MOSTLY * used.sum():
        return _merged(stretch, _streams(stretch, channels, notices), notices)
    # Rows that hold only another channel, such as a marker or a faster EMG, are no gap.
    if (lost := ~complete & (used if used.mean() <= _MOSTLY or _keeps_time(trial.time[used]) else True)).any():
        place = stretch.sheet.place(stretch.rows[lost][0])
        notices.append(Notice("gap", f"{place}: {lost.sum()} samples with blank cells were left out."))
    values = np.hstack([np.empty((len(complete), 0)), *trial.signals.values()])
    stream = _checked(stretch, _Stream(channels, np.arange(len(complete)), trial.time, values), complete, notices)
    return _on_clock(trial, stream, {channel: stream.values[:, at] for at, channel in enumerate(channels)}), stream.at


def _keeps_time(time: Array) -> bool:
    """Whether no sample is missing between these."""
    steps = np.diff(time)
    return len(steps) > 4 and bool(steps.max() < 1.6 * np.median(steps))


def _on_clock(trial: Trial, base: _Stream, columns: Mapping[tuple[str, int], Array]) -> Trial:
    """Events and the other columns move with their stamps, where those were corrected."""
    signals = {
        signal: np.column_stack([columns[signal, axis] for axis in range(values.shape[1])])
        for signal, values in trial.signals.items()
    }
    stamps = trial.time[base.at]
    if len(stamps) and np.isfinite(stamps).all() and np.ptp(change := base.time - stamps) > 1e-3:
        events = {name: time + float(np.interp(time, stamps, change)) for name, time in trial.events.items()}
        others = {name: (time + np.interp(time, stamps, change), own) for name, (time, own) in trial.others.items()}
        trial = replace(trial, events=events, others=others)
    return replace(trial, time=base.time, signals=signals)


def _checked(stretch: RawSegment, stream: _Stream, kept: Array, notices: list[Notice], is_base: bool = True) -> _Stream:
    """Its `kept` samples without any repeated row, at the times when they were taken."""
    at, time, values = stream.at[kept], stream.time[kept], stream.values[kept]
    place = stretch.sheet.place
    if (copies := _written_again(time, values)).size:
        notices.append(
            Notice("skipped", f"{place(stretch.rows[at[copies[0]]])}: {len(copies)} repeated rows were left out.")
        )
        at, time, values = (np.delete(own, copies, axis=0) for own in (at, time, values))
    steps = np.diff(time)
    if (falls := np.flatnonzero(steps < 0)).size:
        raise ArmidError(
            f"{place(stretch.rows[at[falls[0] + 1]])}: time runs backwards, from {time[falls[0]]:g} to "
            f"{time[falls[0] + 1]:g} s. Put the rows in order or, if a new trial starts here, give it its own label "
            "in a trial column."
        )
    time = sampled_times(time, stretch.rate if is_base else None, stretch.sheet.source, notices)
    if (stalls := np.flatnonzero(np.diff(time) == 0) + 1).size:
        raise ArmidError(
            f"{place(stretch.rows[at[stalls[0]]])}: time stands still at {time[stalls[0]]:g} s, though the signals change. "
            "Save time with more digits, or give [recording] rate."
        )
    return _Stream(stream.channels, at, time, values)


def _written_again(time: Array, values: Array) -> Array:
    """The samples that repeat earlier ones, time and all: a row or a buffer that was saved twice."""
    again = np.flatnonzero(time[1:] <= np.maximum.accumulate(time)[:-1]) + 1
    if not again.size:
        return again
    fresh = np.delete(np.arange(len(time)), again)
    first = fresh[np.searchsorted(time[fresh], time[again])]
    first = np.where(time[again] == time[again - 1], again - 1, first)
    copies = again[(time[again] == time[first]) & (values[again] == values[first]).all(axis=1)]
    is_row_by_row = len(copies) == len(again) and (np.diff(time) >= 0).all()
    return copies if is_row_by_row or len(again) < 0.1 * len(time) else again[:0]


def _streams(stretch: RawSegment, channels: list[tuple[str, int]], notices: list[Notice]) -> list[_Stream]:
    """Channels that share their rows and their clock, together. The motion's come first."""
    trial, alike = stretch.trial, dict[tuple[int, bytes], list[tuple[str, int]]]()
    for signal, axis in sorted(channels, key=lambda channel: channel[0] not in _MOTION):
        clock = stretch.clocks.get(SIGNALS[signal][axis], trial.time)
        alike.setdefault((id(clock), np.isnan(trial.signals[signal][:, axis]).tobytes()), []).append((signal, axis))
    streams: list[_Stream] = []
    for own in alike.values():
        time = stretch.clocks.get(SIGNALS[own[0][0]][own[0][1]], trial.time)
        values = np.column_stack([trial.signals[signal][:, axis] for signal, axis in own])
        whole, kept = _Stream(own, np.arange(len(time)), time, values), np.isfinite(time + values[:, 0])
        if kept.sum() < (1 if own[0][0].startswith("command") else 5):
            raise ArmidError(
                f"{trial.place}: only {kept.sum()} rows have {whole.name} with a time. Check [columns] and [clocks], or drop "
                "the trial with [trials] exclude."
            )
        if (untimed := np.flatnonzero(np.isfinite(values[:, 0]) & ~kept)).size:
            cause = (
                f"{stretch.sheet.place(stretch.rows[untimed[0]])}: {len(untimed)} rows have {whole.name} but no time"
            )
            notices.append(
                Notice("gap", f"{cause}, and were left out. If those follow another clock, name it in [clocks].")
            )
        streams.append(_checked(stretch, whole, kept, notices, is_base=not streams))
    return streams


def _merged(stretch: RawSegment, streams: list[_Stream], notices: list[Notice]) -> tuple[Trial, Array]:
    """On the motion's clock, or on that of a load which is sampled faster, wherever all were recorded."""
    trial = stretch.trial
    measured = [own for own in streams if not all(signal in ("command", *VERTICAL) for signal, _ in own.channels)]
    steps = [typical_step(own.time) for own in measured]
    base = measured[0 if steps[0] < 1.25 * min(steps) else int(np.argmin(steps))]
    columns, known = dict[tuple[str, int], Array](), np.ones(len(base.time), dtype=bool)
    for stream in streams:
        values = base.values if stream is base else _resampled(stream, base.time, stream in measured)
        columns |= dict(zip(stream.channels, values.T, strict=True))
        known &= np.isfinite(values[:, 0])
    spans = ", ".join(f"{own.name} from {own.time[0]:.6g} to {own.time[-1]:.6g} s" for own in measured)
    lengths = [np.ptp(own.time) for own in measured]
    if known.sum() < max(5, 0.2 * min(lengths) / typical_step(base.time)):
        raise ArmidError(
            f"{trial.place}: no row is complete, and the signals were hardly recorded at the same time: {spans}. "
            "Put them on one clock."
        )
    if np.ptp(base.time[known]) < _SHARED * max(lengths):
        cause = f"{trial.place}: only the time that all signals share is used: {spans}."
        notices.append(
            Notice("gap", f"{cause} If they did last equally long, give each its own time column in [clocks].")
        )
    for stream, step in zip(measured, steps, strict=True):
        if stream is not base and 1 / step < _LOWEST_RATE:
            cause = f"{stretch.sheet.source}: {stream.name} come at only {1 / step:.3g} Hz, and are interpolated."
            notices.append(Notice("low_rate", f"{cause} That can bias every estimate: record at 100 Hz or more."))
    kept = _Stream(base.channels, base.at[known], base.time[known], base.values[known])
    own_clock = stretch.clocks.get(SIGNALS[base.channels[0][0]][base.channels[0][1]], trial.time)
    return _on_clock(replace(trial, time=own_clock), kept, {key: own[known] for key, own in columns.items()}), kept.at


def _resampled(stream: _Stream, wanted: Array, is_measured: bool) -> Array:
    """NaN outside its unbroken stretches. A command that is only logged when it changes holds its value."""
    if not is_measured and (len(stream.time) < 5 or len(unbroken_runs(stream.time, typical_step(stream.time))) > 1):
        return np.vstack([0 * stream.values[:1], stream.values])[np.searchsorted(stream.time, wanted + 1e-9)]
    values = np.full((len(wanted), len(stream.channels)), np.nan)
    for run in unbroken_runs(stream.time, typical_step(stream.time)):
        time, own = stream.time[run], stream.values[run]
        inside = slice(*np.searchsorted(wanted, (time[0] - 1e-9, time[-1] + 1e-9)))
        if len(time) > 1:
            is_angle = [signal in ("angle", "sensor_angle") for signal, _ in stream.channels]
            values[inside] = interpolate(
                time, np.where(is_angle, np.unwrap(own, discont=5.5, axis=0), own), wanted[inside]
            )
    return values

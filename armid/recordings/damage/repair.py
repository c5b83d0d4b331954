"""Searches each channel for every kind of damage that can be left out, says what it found, and leaves those samples out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.columns import MOMENTS
from armid.errors import Notice, listing
from armid.recordings.damage.channels import ABRUPT, MIN_TRIAL_SAMPLES, Channel, Span, spans_of, usual_range
from armid.recordings.damage.dropouts import find_dropouts
from armid.recordings.damage.flatline import find_flatlines
from armid.recordings.damage.sample_and_hold import find_hold
from armid.recordings.damage.sentinels import find_sentinels
from armid.recordings.damage.spikes import find_spikes
from armid.signals.resampling import BRIDGED_SECONDS, interpolate, unbroken_runs
from armid.signals.trial import Trial

# A damaged trial is excluded unless more than this is left of it.
_MIN_SAMPLES_LEFT = 5
_MIN_UNBROKEN_SECONDS = 0.2

_PLACES_LISTED = 4  # in a message
_LEFT_OUT = "Those samples were left out; check the sensor and its cable."


class _Damage(NamedTuple):
    dropouts: list[Span]
    spikes: list[Span]


class _JoinedTrials:
    """The trials under repair, with their samples numbered end to end.

    Attributes:
        trials: Each is replaced when one of its channels is interpolated.
        bounds: Where each trial starts, followed by the number of samples.
        interval: The usual time between samples, in s.
        is_lost: Whether each sample is to be left out.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = list(trials)
        self.source = trials[0].source
        self.time = np.concatenate([trial.time for trial in trials])
        self.bounds = np.cumsum([0, *(len(trial.time) for trial in trials)])
        self.interval = trials[0].step
        self.is_lost = np.zeros(len(self.time), dtype=bool)
        self._channels: dict[str, list[Channel]] = {}

    def channels(self, signal: str) -> list[Channel]:
        """Return the axes of a signal that every trial has."""
        if signal not in self._channels:
            self._channels[signal] = self._join(signal)
        return self._channels[signal]

    def _join(self, signal: str) -> list[Channel]:
        if not all(signal in trial.signals for trial in self.trials):
            return []
        channels = []
        for axis in range(min(trial.signals[signal].shape[1] for trial in self.trials)):
            values = np.concatenate([trial.signals[signal][:, axis] for trial in self.trials])
            channels.append(Channel(signal, axis, values, self.time, self.bounds, self.interval))
        return channels

    def leave_out(self, spans: Sequence[Span]) -> None:
        # Around a lasting jump, so much is left out that the gap is too long to bridge, and splits the trial.
        jump_margin = max(int(BRIDGED_SECONDS / self.interval / 2) + 1, 2)
        for span in spans:
            if span.is_lasting_jump:
                trial = self._trial_of(span.last)
                start = max(span.first - jump_margin, self.bounds[trial])
                stop = min(span.last + 1 + jump_margin, self.bounds[trial + 1])
                self.is_lost[start:stop] = True
            else:
                self.is_lost[span.first : span.last + 1] = True

    def interpolate_between(self, channel: Channel, updates: Array, hold_length: float) -> None:
        """Replace a held channel in each trial by a spline through its updates, extended by at most one hold."""
        self._channels.pop(channel.signal, None)
        hold_seconds = hold_length * self.interval
        updates_by_trial = np.split(updates, np.searchsorted(updates, self.bounds[1:-1]))
        for index, trial_updates in enumerate(updates_by_trial):
            if len(trial_updates) < 2:
                continue
            trial = self.trials[index]
            update_times = self.time[trial_updates]
            wanted = np.clip(trial.time, update_times[0] - hold_seconds, update_times[-1] + hold_seconds)
            values = trial.signals[channel.signal].copy()
            values[:, channel.axis] = interpolate(update_times, channel.values[trial_updates], wanted)
            self.trials[index] = trial.having(**{channel.signal: values})

    def without_lost_samples(self, index: int) -> Trial | None:
        """Return one trial as repaired, or None if too little is left of it."""
        trial = self.trials[index]
        is_sound = ~self.is_lost[self.bounds[index] : self.bounds[index + 1]]
        if is_sound.all():
            return trial
        time = trial.time[is_sound]
        if len(time) <= _MIN_SAMPLES_LEFT:
            return None
        longest_run = max(np.ptp(time[run]) for run in unbroken_runs(time, self.interval))
        return trial.part(is_sound) if longest_run > _MIN_UNBROKEN_SECONDS else None

    def describe(self, spans: Sequence[Span]) -> str:
        """Return the trials and times of the spans, for a message."""
        return listing([self._describe_span(span) for span in spans], _PLACES_LISTED)

    def _describe_span(self, span: Span) -> str:
        first_trial = self._trial_of(span.first)
        last_trial = self._trial_of(max(span.first, span.last))
        name = self.trials[first_trial].name
        start, end = self.time[span.first], self.time[span.last]
        if first_trial != last_trial:
            return f"trial {name} from {start:.5g} s to trial {self.trials[last_trial].name} at {end:.5g} s"
        if span.length <= 2:
            return f"trial {name} at {start:.5g} s"
        return f"trial {name} from {start:.5g} to {end:.5g} s"

    def _trial_of(self, sample: int) -> int:
        return int(np.searchsorted(self.bounds, sample, "right")) - 1


def repair_trials(trials: Sequence[Trial], vertical: bool, notices: list[Notice]) -> list[Trial | None]:
    """Interpolate the trials' held samples, and leave out their damaged ones. z and fz count only if `vertical`.

    Returns:
        What is left of each trial, or None where that would be too little.
    """
    searched = [index for index, trial in enumerate(trials) if len(trial.time) > MIN_TRIAL_SAMPLES]
    if not searched:
        return list(trials)
    joined = _JoinedTrials([trials[index] for index in searched])
    signals = ["position", "angle", "force", "torque"]
    if vertical:
        signals += ["z", "fz", *MOMENTS]
    for signal in signals:
        _repair_signal(joined, signal, notices)
    _leave_out_flatlines(joined, vertical, notices)

    repaired = {index: joined.without_lost_samples(position) for position, index in enumerate(searched)}
    return [repaired.get(index, trial) for index, trial in enumerate(trials)]


def _repair_signal(joined: _JoinedTrials, signal: str, notices: list[Notice]) -> None:
    channels = joined.channels(signal)
    sentinel_masks = [find_sentinels(channel) for channel in channels]
    travel = 0.0
    for channel, is_sentinel in zip(channels, sentinel_masks, strict=True):
        travel = max(travel, usual_range(channel.values[~is_sentinel] if is_sentinel.any() else channel.values))
    for channel, is_sentinel in zip(channels, sentinel_masks, strict=True):
        _repair_channel(joined, channel, is_sentinel, travel, notices)


def _repair_channel(
    joined: _JoinedTrials, channel: Channel, is_sentinel: Array, travel: float, notices: list[Notice]
) -> None:
    """Search one channel for held samples, and then for dropouts and spikes.

    Each search sees only the samples that those before it took for measurements.

    Args:
        travel: The usual range of the signal's widest axis.
    """
    subject = f"{joined.source}: {channel.name}"
    measured_samples = np.flatnonzero(~is_sentinel)  # the index in `channel` of each sample of `measured`
    measured = channel.part(measured_samples) if is_sentinel.any() else channel

    hold = find_hold(measured)
    if hold is not None:
        first = int(measured_samples[hold.first])
        message = (
            f"{subject} is updated at only {1 / (hold.length * measured.interval):.3g} Hz in a log of "
            f"{1 / joined.interval:.4g} Hz, beginning in {joined.describe([Span(first, first)])}. It was interpolated "
            "between its updates. Log each sensor at its own rate."
        )
        notices.append(Notice("held_samples", message))
        measured_samples = measured_samples[hold.updates]
        measured = measured.part(hold.updates)

    damage = _find_dropouts_and_spikes(measured, travel)
    if hold is not None:
        joined.interpolate_between(channel, _without_spans(measured_samples, damage.spikes), hold.length)
    dropouts = sorted(spans_of(is_sentinel) + _to_whole_channel(damage.dropouts, measured_samples, channel))
    spikes = _to_whole_channel(damage.spikes, measured_samples, channel)
    joined.leave_out(dropouts + spikes)

    if dropouts:
        sentinel = channel.values[is_sentinel][0] if is_sentinel.any() else 0
        message = f"{subject} stands still or reads {sentinel:g} in {joined.describe(dropouts)}. {_LEFT_OUT}"
        notices.append(Notice("dropout", message))
    if spikes:
        message = (
            f"{subject} jumps in {joined.describe(spikes)}. Those samples were left out, and nothing is filtered across a "
            "lasting jump."
        )
        notices.append(Notice("spike", message))


def _find_dropouts_and_spikes(channel: Channel, travel: float) -> _Damage:
    """Run both searches. A jump at a dropout's edge is part of it, and a spike to exactly 0 is a brief dropout."""
    dropouts = find_dropouts(channel, travel)
    spikes = []
    for spike in find_spikes(channel, travel):
        if any(dropout.first - 2 <= spike.first <= dropout.last + 1 for dropout in dropouts):
            continue
        if spike.is_lasting_jump or channel.values[spike.first : spike.last + 1].any():
            spikes.append(spike)
        else:
            dropouts.append(spike)
    if _starts_with_a_stray_value(channel) and not any(span.first == 0 for span in dropouts + spikes):
        spikes.insert(0, Span(0, 0))
    return _Damage(dropouts, spikes)


def _starts_with_a_stray_value(channel: Channel) -> bool:
    """Return whether the very first value is far from all others, as that of a row of settings under the headings is."""
    if len(channel.values) < MIN_TRIAL_SAMPLES:
        return False
    first_step = abs(channel.steps[0])
    may_be_stray = first_step >= ABRUPT * np.ptp(channel.values[1:MIN_TRIAL_SAMPLES])
    return bool(may_be_stray and first_step > ABRUPT * np.ptp(channel.values[1:]) > 0)


def _without_spans(values: Array, spans: Sequence[Span]) -> Array:
    is_outside = np.ones(len(values), dtype=bool)
    for span in spans:
        is_outside[span.first : span.last + 1] = False
    return values[is_outside]


def _to_whole_channel(spans: Sequence[Span], measured_samples: Array, channel: Channel) -> list[Span]:
    """Convert spans among the measured samples to spans in the channel. Each such sample stands for all up to the next."""
    if not spans:
        return []
    next_measured = np.append(measured_samples[1:], len(channel.values))
    return [Span(int(measured_samples[span.first]), int(next_measured[span.last]) - 1) for span in spans]


def _leave_out_flatlines(joined: _JoinedTrials, vertical: bool, notices: list[Notice]) -> None:
    motion = joined.channels("position") or joined.channels("angle")
    load = joined.channels("force") or joined.channels("torque")
    if vertical:  # A push may be along these alone.
        motion = motion + joined.channels("z")
        load = load + [channel for signal in ("fz", *MOMENTS) for channel in joined.channels(signal)]
    if not motion or not load:
        return
    for channels, other_channels in ((load, motion), (motion, load)):
        flatlines = find_flatlines(channels, other_channels, joined.trials, joined.is_lost)
        for channel, spans in zip(channels, flatlines, strict=True):
            if spans:
                joined.leave_out(spans)
                message = (
                    f"{joined.source}: {channel.name} shows nothing, or only noise, in {joined.describe(spans)}, "
                    f"while the {other_channels[0].signal} goes on. {_LEFT_OUT}"
                )
                notices.append(Notice("dropout", message))

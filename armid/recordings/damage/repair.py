"""Searches each channel for every kind of damage, says what it found, and leaves those samples out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.recordings.damage.channels import Channel, Spans, spans_of, usual_range
from armid.recordings.damage.dropouts import dropouts
from armid.recordings.damage.flatline import silences
from armid.recordings.damage.sample_and_hold import find_hold
from armid.recordings.damage.sentinels import fillers
from armid.recordings.damage.spikes import spikes
from armid.signals.resampling import BRIDGED_SECONDS, interpolate, typical_step, unbroken_runs
from armid.signals.trial import Trial

_FEWEST = 24  # samples of a trial that is searched
_SHORTEST_REST = 0.2  # s of a damaged trial that must be left
_LEFT_OUT = "Those samples were left out; check the sensor and its cable."


@dataclass
class _Samples:
    """The trials' samples end to end, and which of them are to be left out."""

    trials: list[Trial]
    time: Array = field(init=False)
    bounds: Array = field(init=False)
    lost: Array = field(init=False)

    def __post_init__(self) -> None:
        self.time = np.concatenate([trial.time for trial in self.trials])
        self.bounds = np.cumsum([0, *(len(trial.time) for trial in self.trials)])
        self.step, self.lost = typical_step(self.trials[0].time), np.zeros(len(self.time), dtype=bool)

    def channels(self, signal: str) -> Iterator[Channel]:
        if all(signal in trial.signals for trial in self.trials):
            for axis in range(min(trial.signals[signal].shape[1] for trial in self.trials)):
                values = np.concatenate([trial.signals[signal][:, axis] for trial in self.trials])
                yield Channel(signal, axis, values, self.time, self.bounds, self.step)

    def owner(self, sample: int) -> int:
        return int(np.searchsorted(self.bounds, sample, "right")) - 1

    def leave_out(self, spans: Spans) -> None:
        for first, last in spans:
            reach = (first > last) * max(int(BRIDGED_SECONDS / self.step / 2) + 1, 2)  # a jump must part the trial
            start, stop = self.bounds[self.owner(min(first, last))], self.bounds[self.owner(last) + 1]
            self.lost[max(first - reach, start) : min(last + 1 + reach, stop)] = True

    def places(self, spans: Spans) -> str:
        return listing([self.place(*span) for span in spans[:4]] + [""] * (len(spans) - 4), 4)

    def place(self, first: int, last: int) -> str:
        one, other = (self.trials[self.owner(sample)] for sample in (first, max(first, last)))
        if one is not other:
            return f"trial {one.name} from {self.time[first]:.5g} s to trial {other.name} at {self.time[last]:.5g} s"
        start = f"{self.time[first]:.5g}"
        return f"trial {one.name} " + (
            f"at {start} s" if last - first < 2 else f"from {start} to {self.time[last]:.5g} s"
        )


def repair_trials(trials: Sequence[Trial], vertical: bool, notices: list[Notice]) -> tuple[list[Trial], list[Trial]]:
    """The trials without their damaged samples, and those of which too little is left."""
    long = [trial for trial in trials if len(trial.time) > _FEWEST]
    if not long:
        return list(trials), []
    samples = _Samples(list(long))
    for signal in ("position", "angle", "force", "torque", *["z", "fz"] * vertical):
        channels = [(channel, fillers(channel)) for channel in samples.channels(signal)]
        travel = max((np.ptp(usual_range(channel.values[~is_filler])) for channel, is_filler in channels), default=0.0)
        for channel, is_filler in channels:
            notices += _repair(samples, channel, is_filler, travel)
    notices += _silent(samples)
    losses = np.split(samples.lost, samples.bounds[1:-1])
    new = dict(zip(map(id, long), zip(samples.trials, losses, strict=True), strict=True))
    kept, ruined = [], []
    for trial in trials:
        own, lost = new.get(id(trial), (trial, np.zeros(1, dtype=bool)))
        if not lost.any():
            kept.append(own)
            continue
        time = own.time[~lost]
        if len(time) > 5 and max(np.ptp(time[run]) for run in unbroken_runs(time, samples.step)) > _SHORTEST_REST:
            kept.append(own.part(~lost))
        else:
            ruined.append(trial)
    return kept, ruined


def _repair(samples: _Samples, whole: Channel, is_filler: Array, travel: float) -> Iterator[Notice]:
    """Each search sees only the samples that those before it took for measurements; `at` are their numbers."""
    cause = f"{samples.trials[0].source}: {whole.name}"
    at, still = np.flatnonzero(~is_filler), spans_of(is_filler)
    channel = whole.only(at) if still else whole
    if hold := find_hold(channel):
        first = int(at[hold.first])
        yield Notice(
            "held_samples",
            f"{cause} is updated at only {1 / (hold.length * channel.step):.3g} Hz in a log of "
            f"{1 / samples.step:.4g} Hz, beginning in {samples.place(first, first)}. It was interpolated between its updates. "
            "Log each sensor at its own rate.",
        )
        at, channel = at[hold.fresh], channel.only(hold.fresh)
    stuck, jumps = dropouts(channel), Spans()
    for first, last in spikes(channel, travel):
        if not any(start - 2 <= first <= end + 1 for start, end in stuck):
            (jumps if channel.values[first : last + 1].any() or first > last else stuck).append((first, last))
    if hold:
        _interpolate(
            samples, whole, np.delete(at, [n for first, last in jumps for n in range(first, last + 1)]), hold.length
        )
    ends = np.append(at[1:], len(samples.time)) - 1  # the last sample that each stands for
    stuck, jumps = ([(int(at[first]), int(ends[last])) for first, last in spans] for spans in (stuck, jumps))
    samples.leave_out([*still, *stuck, *jumps])
    if still := sorted(still + stuck):
        filler = f"{whole.values[is_filler][0] if is_filler.any() else 0:g}"
        yield Notice("dropout", f"{cause} stands still or reads {filler} in {samples.places(still)}. {_LEFT_OUT}")
    if jumps:
        yield Notice(
            "spike",
            f"{cause} jumps in {samples.places(jumps)}. Those samples were left out, and nothing is filtered across a "
            "lasting jump.",
        )


def _interpolate(samples: _Samples, channel: Channel, fresh: Array, length: float) -> None:
    for index, own in enumerate(np.split(fresh, np.searchsorted(fresh, samples.bounds[1:-1]))):
        if len(own) > 1:
            trial, time = samples.trials[index], samples.time[own]
            values, reach = trial.signals[channel.signal].copy(), length * samples.step
            wanted = np.clip(trial.time, time[0] - reach, time[-1] + reach)
            values[:, channel.axis] = interpolate(time, channel.values[own], wanted)
            samples.trials[index] = trial.having(**{channel.signal: values})


def _silent(samples: _Samples) -> Iterator[Notice]:
    motion, load = (
        next(filter(None, (list(samples.channels(name)) for name in names)), list[Channel]())
        for names in (("position", "angle"), ("force", "torque"))
    )
    for own, others in ((load, motion), (motion, load)) if motion and load else ():
        for channel, spans in zip(own, silences(own, others, samples.trials, samples.lost), strict=True):
            if spans:
                samples.leave_out(spans)
                yield Notice(
                    "dropout",
                    f"{samples.trials[0].source}: {channel.name} shows nothing, or only noise, in {samples.places(spans)}, "
                    f"while the {others[0].signal} goes on. {_LEFT_OUT}",
                )

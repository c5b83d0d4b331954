"""Cuts a continuous recording into trials: at a trigger column, at a repeated event, or at the pushes themselves."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.columns import EVENT_PREFIX, UNPERTURBED
from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.streams import RawSegment, merge_streams
from armid.recordings.triggers import TriggerMarks
from armid.setup import Setup
from armid.signals.onsets import find_pushes, push_signals
from armid.signals.resampling import TIME_TOLERANCE
from armid.signals.trial import Trial

TRIGGER = "trigger"  # the event that a cut trial gets
TRIGGER_COLUMN = EVENT_PREFIX + TRIGGER  # so a table with this column was cut when it was converted

# Without [trials] cut, a trial runs from a little before its trigger until the next could begin.
_DEFAULT_SECONDS_BEFORE = 0.15
_MAX_DEFAULT_SECONDS_AFTER = 2.0
_MIN_SECONDS_AFTER = 0.05
_DEFAULT_ONSET_SECONDS_APART = 0.5  # an edge sooner after an onset belongs to the same push

_BOUNCE_SECONDS = 0.05  # edges of a trigger column this close together are one trigger
_EDGE_TOLERANCE_SECONDS = 1e-7  # a sample that rounding puts just before an edge of the cut counts as on it
_MAX_OVERLAP = 0.05  # of a trial's samples may be shared with the next. More would narrow the intervals.
_MIN_RECORDED_SHARE = 0.5  # of the median trial's samples; a trial with fewer is left out
_LABEL_LAG_SECONDS = 0.02  # a perturbation column may change this long after its trigger

# Sorting unlabelled pushes into repeats. Only a push's start is compared, before the subject's noise has moved the limb far.
_PROFILE_BIN_EDGES = np.append(0, np.linspace(0.01, 0.2, 20))  # s after the trigger
_REST_MARGIN_SECONDS = 0.01  # the resting level is taken until this long before the trigger
_MAX_REPEAT_DISTANCE = 0.25  # of their mean size: two pushes that differ by less are repeats
_MIN_PUSH_SIZE = 0.12  # of the median size: a trial with less was not perturbed


class _Triggers(NamedTuple):
    """The `times` of the triggers in s, and their `codes`, which are empty unless they can label the trials."""

    times: Array
    codes: Sequence[str]


class _Window(NamedTuple):
    """Where a trial starts and stops, in s after its trigger."""

    start: float
    stop: float


class _LabelTrack(NamedTuple):
    """The `times` in s of the filled cells of a perturbation column, and their `labels`."""

    times: Array
    labels: Array


def cut_into_trials(
    segment: RawSegment, marks: TriggerMarks | None, setup: Setup, notices: list[Notice]
) -> list[Trial]:
    """Cut a segment at a column's `marks`, or else at the event or the onsets that the setup names."""
    whole, indices = merge_streams(segment, notices)
    row_times = segment.trial.time
    events = segment.events
    if len(indices) and not segment.clocks:
        # Marks and events move with their stamps, where those were corrected.
        stamps = row_times[indices]
        shift = whole.time - stamps
        events = {name: times + np.interp(times, stamps, shift) for name, times in events.items()}
        row_times = row_times + np.interp(np.arange(len(row_times)), indices, shift)

    triggers = _triggers_at_marks(marks, segment.rows, row_times) if marks else _triggers_at_event(whole, events, setup)
    if not len(triggers.times):
        return []
    window = _choose_window(whole, triggers.times, setup)
    check_count(len(triggers.times), MAX_TRIALS, "triggers", whole.place)
    label_track = _read_label_track(segment, row_times)

    trials = []
    for index, samples in _find_samples(whole, triggers.times, window, notices).items():
        trigger_time = triggers.times[index]
        trial = whole.part(samples)
        labels = dict(whole.labels)
        perturbation = _label_at(label_track, trigger_time, window) or triggers.codes[index]
        if perturbation:
            labels["perturbation"] = perturbation
        trial_events = _first_events_between(events, trigger_time + window.start, trigger_time + window.stop)
        trial_events[TRIGGER] = trigger_time
        others = {name: _crop_series(times, values, trial.time) for name, (times, values) in whole.others.items()}
        trials.append(replace(trial, name=str(index + 1), labels=labels, events=trial_events, others=others))
    return trials


def _triggers_at_marks(marks: TriggerMarks, rows: Array, row_times: Array) -> _Triggers:
    """Return the marks within these rows. Their codes count as labels if there are several and they recur."""
    is_within = np.isin(marks.rows, rows)
    times = row_times[np.searchsorted(rows, marks.rows[is_within])]
    codes = marks.codes[is_within]
    if not 1 < len(set(marks.codes)) < len(marks.codes):
        codes = np.full(len(codes), "")
    is_new = np.diff(times, prepend=-np.inf) > _BOUNCE_SECONDS
    return _Triggers(times[is_new], codes[is_new].tolist())


def _triggers_at_event(whole: Trial, events: Mapping[str, Array], setup: Setup) -> _Triggers:
    name = str(setup.trials.trigger).removeprefix(EVENT_PREFIX)
    if name == "onset" and name not in events:
        min_seconds_apart = setup.trials.cut[1] if setup.trials.cut else _DEFAULT_ONSET_SECONDS_APART
        times = find_pushes(whole.time, push_signals([whole])[0], min_seconds_apart)
    else:
        times = events.get(name, np.empty(0))
    return _Triggers(times, [""] * len(times))


def _choose_window(whole: Trial, trigger_times: Array, setup: Setup) -> _Window:
    if setup.trials.cut:
        window = _Window(*setup.trials.cut)
    else:
        until_next_trial = np.diff(trigger_times) - _DEFAULT_SECONDS_BEFORE
        window = _Window(-_DEFAULT_SECONDS_BEFORE, min([_MAX_DEFAULT_SECONDS_AFTER, *until_next_trial]))
    if window.stop <= _MIN_SECONDS_AFTER:
        interval = window.stop + _DEFAULT_SECONDS_BEFORE
        raise ArmidError(f"{whole.place}: triggers come as little as {interval:.3g} s apart. Give [trials] cut.")
    return window


def _find_samples(whole: Trial, trigger_times: Array, window: _Window, notices: list[Notice]) -> dict[int, slice]:
    """Return each trial's samples by its trigger's index, without trials that were hardly recorded. Refuse overlaps."""
    starts = np.searchsorted(whole.time, trigger_times + window.start - _EDGE_TOLERANCE_SECONDS)
    stops = np.searchsorted(whole.time, trigger_times + window.stop - _EDGE_TOLERANCE_SECONDS)
    lengths = stops - starts
    overlaps = stops[:-1] - starts[1:]
    if overlaps.max(initial=0) > _MAX_OVERLAP * np.median(lengths):
        worst = int(overlaps.argmax())
        raise ArmidError(
            f"{whole.place}: the triggers at {trigger_times[worst]:.5g} and {trigger_times[worst + 1]:.5g} s are closer "
            "than [trials] cut is long, so their trials would share samples, and the intervals be too narrow. "
            "Shorten the cut."
        )
    is_recorded = lengths > _MIN_RECORDED_SHARE * np.median(lengths)
    if not is_recorded.all():
        lost_times = listing(f"{time:.5g}" for time in trigger_times[~is_recorded])
        message = f"{whole.place}: little was recorded around the triggers at {lost_times} s, which were left out."
        notices.append(Notice("skipped", message))
    return {index: slice(starts[index], stops[index]) for index in np.flatnonzero(is_recorded).tolist()}


def _read_label_track(segment: RawSegment, row_times: Array) -> _LabelTrack:
    if segment.perturbations is None:
        return _LabelTrack(np.empty(0), np.empty(0, dtype=object))
    is_filled = segment.perturbations != ""
    return _LabelTrack(row_times[is_filled], segment.perturbations[is_filled])


def _label_at(track: _LabelTrack, trigger_time: float, window: _Window) -> str:
    """Return the trial's last label up to its trigger, or else its first one after it, or else an empty one."""
    latest = np.searchsorted(track.times, trigger_time + _LABEL_LAG_SECONDS) - 1
    if latest >= 0 and track.times[latest] >= trigger_time + window.start:
        return track.labels[latest]
    following = latest + 1
    if following < len(track.times) and track.times[following] < trigger_time + window.stop:
        return track.labels[following]
    return ""


def _first_events_between(events: Mapping[str, Array], start: float, stop: float) -> dict[str, float]:
    """Return the first time of each event that occurs between two times."""
    first_times = {}
    for name, times in events.items():
        first, beyond = np.searchsorted(times, (start - _EDGE_TOLERANCE_SECONDS, stop - _EDGE_TOLERANCE_SECONDS))
        if first < beyond:
            first_times[name] = float(times[first])
    return first_times


def _crop_series(times: Array, values: Array, trial_time: Array) -> tuple[Array, Array]:
    """Return the part of another column within a trial. One that is filled only now and then keeps its last value."""
    start, stop = np.searchsorted(times, (trial_time[0] - TIME_TOLERANCE, trial_time[-1] + TIME_TOLERANCE))
    if stop <= start:
        start = max(start - 1, 0)
        stop = start + 1
    return times[start:stop], values[start:stop]


def label_repeats(trials: Sequence[Trial], notices: list[Notice]) -> list[Trial]:
    """Give cut trials that have no perturbation label the same one where their pushes have one direction and size."""
    return label_repeats_about(trials, np.array([trial.events[TRIGGER] for trial in trials]), notices)


def label_repeats_about(trials: Sequence[Trial], onsets: Array, notices: list[Notice]) -> list[Trial]:
    """Do the same for any trials, whose pushes begin at these times in s. They stay unlabelled unless most have a repeat."""
    if len(trials) < 2 or any("perturbation" in trial.labels for trial in trials):
        return list(trials)
    profiles = [
        _push_profile(trial.time - onset, values)
        for trial, onset, values in zip(trials, onsets, push_signals(trials), strict=True)
    ]
    labels = _cluster_pushes(np.array(profiles))
    counts = Counter(labels)
    trials_with_repeats = sum(count for count in counts.values() if count > 1)
    if trials_with_repeats <= len(trials) / 2:
        return list(trials)
    message = (
        f"{trials[0].source}: {len(trials)} pushes have no label, and were sorted by direction and size into "
        f"{len(counts)} sets of repeats. armid convert writes the labels, to check them."
    )
    notices.append(Notice("assumed", message))
    return [
        replace(trial, labels={**trial.labels, "perturbation": label})
        for trial, label in zip(trials, labels, strict=True)
    ]


def _push_profile(since_trigger: Array, values: Array) -> Array:
    """Return the push's mean departure from rest in each bin after the trigger, (bins × channels,); 0 in an empty bin."""
    rest_samples = max(int(np.searchsorted(since_trigger, -_REST_MARGIN_SECONDS)), 1)
    departure = values - values[:rest_samples].mean(axis=0)
    running_sums = np.vstack([np.zeros(values.shape[1]), np.cumsum(departure, axis=0)])
    edges = np.searchsorted(since_trigger, _PROFILE_BIN_EDGES)
    bin_sums = np.diff(running_sums[edges], axis=0)
    bin_counts = np.maximum(np.diff(edges), 1)
    return (bin_sums / bin_counts[:, None]).ravel()


def _cluster_pushes(profiles: Array) -> list[str]:
    """Label profiles (trials, features) "p1", "p2" and so on, by leader clustering.

    Each push joins the cluster whose first member is nearest, by |a − b| / mean(|a|, |b|), or starts one if none is near.
    """
    sizes = np.linalg.norm(profiles, axis=1)
    least_size = _MIN_PUSH_SIZE * np.median(sizes)
    leaders: list[int] = []
    labels = []
    for index, profile in enumerate(profiles):
        if sizes[index] < least_size:
            labels.append(UNPERTURBED)
            continue
        mean_sizes = np.maximum((sizes[leaders] + sizes[index]) / 2, np.finfo(float).tiny)
        distances = np.linalg.norm(profiles[leaders] - profile, axis=1) / mean_sizes
        if not leaders or distances.min() > _MAX_REPEAT_DISTANCE:
            leaders.append(index)
            labels.append(f"p{len(leaders)}")
        else:
            labels.append(f"p{distances.argmin() + 1}")
    return labels

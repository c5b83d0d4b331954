"""Cuts a continuous recording into trials: at a trigger column, at a repeated event, or at the pushes themselves."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.columns import EVENT_PREFIX, UNPERTURBED
from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.streams import RawSegment, merge_streams
from armid.recordings.triggers import Marks
from armid.setup import Setup
from armid.signals.onsets import find_pushes, pushing
from armid.signals.trial import Trial

TRIGGER = "trigger"  # the event that a cut trial gets
TRIGGER_COLUMN = EVENT_PREFIX + TRIGGER  # so a table with it was cut in converting
_BEFORE, _LONGEST = 0.15, 2.0  # s, of a cut that is not given
_BOUNCE = 0.05  # s
_COMPARED = np.linspace(0.01, 0.2, 20)  # s after the trigger
_ALIKE, _NO_PUSH = 0.25, 0.12  # of a push's size


def cut_into_trials(stretch: RawSegment, marks: Marks | None, setup: Setup, notices: list[Notice]) -> Iterator[Trial]:
    """At a column's `marks`, or else at the event or the onsets that the setup names."""
    trial, at = merge_streams(stretch, notices)
    stamps, events = stretch.trial.time, stretch.events
    if len(at) and not stretch.clocks:  # marks and events move with their stamps, where those were corrected
        change = trial.time - stamps[at]
        events = {name: times + np.interp(times, stamps[at], change) for name, times in events.items()}
        stamps = stamps + np.interp(np.arange(len(stamps)), at, change)
    instants, codes = _at_event(trial, events, setup) if marks is None else _at_marks(marks, stretch.rows, stamps)
    if not len(instants):
        return
    before, after = setup.trials.cut or (-_BEFORE, min([_LONGEST, *(np.diff(instants) - _BEFORE)]))
    if after <= 0.05:
        raise ArmidError(f"{trial.place}: triggers come as little as {after + _BEFORE:.3g} s apart. Give [trials] cut.")
    check_count(len(instants), MAX_TRIALS, "triggers", trial.place)
    starts, stops = (np.searchsorted(trial.time, instants + edge - 1e-7) for edge in (before, after))
    if (shared := stops[:-1] - starts[1:]).max(initial=0) > 0.05 * np.median(stops - starts):
        worst = int(shared.argmax())
        raise ArmidError(
            f"{trial.place}: the triggers at {instants[worst]:.5g} and {instants[worst + 1]:.5g} s are closer than "
            "[trials] cut is long, so their trials would share samples, and the intervals be too narrow. Shorten the cut."
        )
    is_whole, times, labels = stops - starts > 0.5 * np.median(stops - starts), *_labels_in_time(stretch, stamps)
    if not is_whole.all():
        lost = listing(f"{instant:.5g}" for instant in instants[~is_whole])
        notices.append(
            Notice(
                "skipped", f"{trial.place}: little was recorded around the triggers at {lost} s, which were left out."
            )
        )
    for index in np.flatnonzero(is_whole).tolist():
        piece, instant = trial.part(slice(starts[index], stops[index])), instants[index]
        row = np.searchsorted(times, instant + 0.02) - 1
        row += row < 0 or times[row] < instant + before  # a label may be written only after its trigger
        label = labels[row] if row < len(times) and times[row] < instant + after else codes[index]
        yield replace(
            piece,
            name=str(index + 1),
            labels={**trial.labels, "perturbation": label} if label else trial.labels,
            events=_first_within(events, instant + before, instant + after) | {TRIGGER: instant},
            others={name: _around(series, piece.time) for name, series in trial.others.items()},
        )


def _first_within(events: Mapping[str, Array], start: float, stop: float) -> dict[str, float]:
    inside = {
        name: times[slice(*np.searchsorted(times, (start - 1e-7, stop - 1e-7)))] for name, times in events.items()
    }
    return {name: float(times[0]) for name, times in inside.items() if len(times)}


def _labels_in_time(stretch: RawSegment, stamps: Array) -> tuple[Array, Array]:
    labels = np.full(len(stamps), "") if stretch.perturbations is None else stretch.perturbations
    return stamps[labels != ""], labels[labels != ""]


def _around(series: tuple[Array, Array], time: Array) -> tuple[Array, Array]:
    """A column that is filled only now and then keeps its last value."""
    first, last = np.searchsorted(series[0], (time[0] - 1e-9, time[-1] + 1e-9))
    kept = slice(first, last) if last > first else slice(max(first - 1, 0), max(first, 1))
    return series[0][kept], series[1][kept]


def _at_marks(marks: Marks, rows: Array, stamps: Array) -> tuple[Array, Sequence[str]]:
    """With the trigger's codes, if there are several and they recur."""
    own = np.isin(marks.rows, rows)
    instants, codes = stamps[np.searchsorted(rows, marks.rows[own])], marks.codes[own]
    apart = np.diff(instants, prepend=-np.inf) > _BOUNCE
    are_labels = 1 < len(set(marks.codes)) < len(marks.codes)
    return instants[apart], codes[apart].tolist() if are_labels else [""] * apart.sum()


def _at_event(trial: Trial, events: Mapping[str, Array], setup: Setup) -> tuple[Array, Sequence[str]]:
    name = str(setup.trials.trigger).removeprefix(EVENT_PREFIX)
    if name == "onset" and name not in events:
        instants = find_pushes(trial.time, pushing(trial), (setup.trials.cut or (0, 0.5))[1])
    else:
        instants = events.get(name, np.empty(0))
    return instants, [""] * len(instants)


def label_repeats(trials: Sequence[Trial], notices: list[Notice]) -> list[Trial]:
    """Trials that were cut and have no label, with those labelled alike whose pushes have one direction and size."""
    if len(trials) < 2 or any("perturbation" in trial.labels for trial in trials):
        return list(trials)
    pushes = np.array([_push(trial) for trial in trials])
    sizes, leaders, labels = np.linalg.norm(pushes, axis=1), list[int](), []
    for index, push in enumerate(pushes):
        apart = np.linalg.norm(pushes[leaders] - push, axis=1) / np.maximum((sizes[leaders] + sizes[index]) / 2, 1e-300)
        if sizes[index] < _NO_PUSH * np.median(sizes):
            labels.append(UNPERTURBED)
            continue
        if not leaders or apart.min() > _ALIKE:
            leaders, apart = [*leaders, index], np.append(apart, 0)
        labels.append(f"p{apart.argmin() + 1}")
    counts = Counter(labels)
    if 2 * sum(count for count in counts.values() if count > 1) <= len(labels):
        return list(trials)
    found = (
        f"{len(trials)} pushes have no label, and were sorted by direction and size into {len(counts)} sets of repeats"
    )
    notices.append(Notice("assumed", f"{trials[0].source}: {found}. armid convert writes the labels, to check them."))
    return [
        replace(trial, labels={**trial.labels, "perturbation": label})
        for trial, label in zip(trials, labels, strict=True)
    ]


def _push(trial: Trial) -> Array:
    """Its first moments, before the subject's own noise has moved the limb far."""
    values, since = pushing(trial), trial.time - trial.events[TRIGGER]
    rest = values[: max(np.searchsorted(since, -0.01), 1)].mean(axis=0)
    sums = np.vstack([0 * rest, np.cumsum(values - rest, axis=0)])
    edges = np.searchsorted(since, np.append(0, _COMPARED))
    return (np.diff(sums[edges], axis=0) / np.maximum(np.diff(edges), 1)[:, None]).ravel()

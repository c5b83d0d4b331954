"""From a sheet to trials: applies the setup's column mapping, units and angle conventions."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from armid.arrays import Array, per_axis, run_bounds
from armid.columns import CELL_LABELS, COLUMNS, EVENT_PREFIX, LABELS, QUANTITIES, SIGNALS, VERTICAL, split_unit
from armid.errors import ArmidError, Notice, listing
from armid.mechanics.angles import relative, relative_torque
from armid.recordings.clocks import Clock, parse_times, read_clock, unwrap_clock
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.rival_clocks import other_clocks, stated_rate
from armid.recordings.sheet import Sheet
from armid.recordings.streams import RawSegment
from armid.recordings.triggers import Marks, find_marks
from armid.recordings.units import factor_to_si, unscaled_volts
from armid.setup import UNUSED, Setup
from armid.signals.trial import Trial

_MOST_SPARE_COLUMNS = 24
_NO_POSITION = re.compile(
    r"(.*[_/])?(forces?|wrench|torque|linear|angular|vel(ocity)?|accel(eration)?|orientation|rotation)"
)


def map_columns(sheet: Sheet, setup: Setup, notices: list[Notice]) -> tuple[list[RawSegment], Marks | None]:
    """The sheet's trials in SI, or the stretches that are still to be cut at its marks. Blank cells are still NaN."""
    found = _find_columns(sheet, setup)
    signals = dict(_signals(sheet, found, setup))
    if not (count := len(next(iter(signals.values())))):
        raise ArmidError(f"{sheet.source}: there are no rows. Give a table with one row per sample.")
    notices += [*unscaled_volts(sheet, found, setup), *_guessed_vector(sheet, found, setup)]
    clock, own_clocks = _clocks(sheet, found, setup, notices)
    labels = {name: sheet.texts(found[name]) for name in ("trial", *LABELS) if name in found}
    if "trial" in labels:
        labels["trial"] = _over_other_streams(labels["trial"], signals)
    events = {
        heading[len(EVENT_PREFIX) :]: _event_times(sheet, column, clock, setup)
        for heading, column in ({name: at for at, name in enumerate(sheet.names)} | found).items()
        if heading.casefold().startswith(EVENT_PREFIX)
    }
    marks, perturbations = None, None
    if setup.trials.trigger is not None:
        marks = find_marks(sheet, setup.trials.trigger, [*events, *sheet.events], notices)
        perturbations = labels.pop("perturbation", None)
    others, stretches = _other_columns(sheet, setup, found), []
    for rows in _trial_rows(sheet, labels, clock.seconds if clock else None, count):
        own = dict(sheet.labels) | {
            name: text for name in labels if (text := _label_of(sheet, name, labels[name], rows))
        }
        time = unwrap_clock(clock.seconds[rows], clock) if clock else np.arange(len(rows)) / _rate(sheet, setup)
        turned = time - clock.seconds[rows] if clock else np.zeros(len(rows))
        instants = {name: np.unique(times) for name, times in sheet.events.items()} | _instants(
            {name: values[rows] for name, values in events.items()}, time, turned
        )
        trial = Trial(
            name=own.pop("trial", "1"),
            time=time,
            signals={signal: values[rows] for signal, values in signals.items() if _has(signal, values[rows], setup)},
            arm=setup.arm,
            labels=own,
            events={name: float(times[0]) for name, times in instants.items()},
            source=sheet.source,
            others={
                name: _series(time, values[rows])
                for name, values in others.items()
                if np.isfinite(values[rows] + time).any()
            },
        )
        times = {id(own): unwrap_clock(own.seconds[rows], own) for own in own_clocks.values()}
        clocks = {channel: times[id(own)] for channel, own in own_clocks.items()}
        rate, pushes = setup.recording.rate if clock else None, None if perturbations is None else perturbations[rows]
        stretches.append(RawSegment(trial, sheet, rows, clocks, rate, instants, pushes))
    return stretches, marks


def _rate(sheet: Sheet, setup: Setup) -> float:
    return setup.recording.rate or sheet.rate or 1.0


def _clocks(
    sheet: Sheet, found: Mapping[str, int], setup: Setup, notices: list[Notice]
) -> tuple[Clock | None, dict[str, Clock]]:
    """The sheet's clock, and by channel those of [clocks]. A signal's second channel follows its first."""
    named = {key: sheet.require(name, f"which [clocks] gives for {key}") for key, name in setup.clocks.items()}
    columns = {key: column for key, column in named.items() if key != UNUSED}
    for first, *rest in SIGNALS.values():
        columns = {channel: columns[first] for channel in rest if first in columns} | columns
    if "time" not in found:
        notices += stated_rate(sheet, found, None, setup.recording.rate)
        return None, {}
    main = read_clock(sheet, found["time"], setup, notices)
    _check_filled(sheet, found["time"], main.seconds)
    read = {at: read_clock(sheet, at, setup, notices, main.origin) for at in set(columns.values()) - {found["time"]}}
    events = [at for at, name in enumerate(sheet.names) if name.casefold().startswith(EVENT_PREFIX)]
    notices += other_clocks(sheet, found["time"], main.seconds, [*found.values(), *named.values(), *events])
    notices += stated_rate(sheet, found, main.seconds, setup.recording.rate)
    return main, {channel: read[at] for channel, at in columns.items() if at in read}


def _event_times(sheet: Sheet, column: int, clock: Clock | None, setup: Setup) -> Array:
    if clock is None:
        return sheet.numbers(column) * factor_to_si(sheet, None, "time", setup)
    dated = parse_times(sheet.texts(column)) if sheet.cells(column, False).dtype.kind not in "fiub" else None
    return (sheet.numbers(column) * clock.factor if dated is None else dated) - clock.origin


def _instants(events: Mapping[str, Array], time: Array, turned: Array) -> dict[str, Array]:
    """All the times of each event, in order. `turned` is what was added to each row's time, where a counter ran over."""
    period, found = float(turned[turned > 0].min()) if (turned > 0).any() else 0.0, {}
    for name, values in events.items():
        rows = np.flatnonzero(~np.isnan(values + time if period else values))
        if len(rows := rows[np.diff(values[rows], prepend=np.nan) != 0]):
            times = values[rows]
            if period:  # an event is the nearest to its row, and not before the first
                times = times + period * np.round((time[rows] - times) / period)
                times += period * (times < np.nanmin(time))
            found[name] = np.unique(times)
    return found


def _over_other_streams(trials: Array, signals: Mapping[str, Array]) -> Array:
    """Trial labels that only one stream's rows carry, continued over the others' rows."""
    blank = trials == ""
    if (
        blank.any()
        and any(np.array_equal(blank, np.isnan(values[:, 0])) for values in signals.values())
        and not blank.all()
    ):
        return trials[np.maximum.accumulate(np.where(blank, np.argmin(blank), np.arange(len(trials))))]
    return trials


def _other_columns(sheet: Sheet, setup: Setup, found: Mapping[str, int]) -> dict[str, Array]:
    """The covariates' columns and, if there are few, the other numeric ones, since `fit` may still ask for them."""
    spare = [
        at for at, name in enumerate(sheet.names) if at not in found.values() and not name.startswith(EVENT_PREFIX)
    ]
    others = {}
    for at in spare if len(spare) <= _MOST_SPARE_COLUMNS else ():
        with contextlib.suppress(ArmidError):
            others[sheet.names[at]] = others[split_unit(sheet.names[at].strip())[0]] = sheet.numbers(at)
    named = {name: sheet.find(name) for name in setup.model.columns}
    return others | {name: sheet.numbers(column) for name, column in named.items() if column is not None}


def _series(time: Array, values: Array) -> tuple[Array, Array]:
    """Without its blank cells; a constant as one sample."""
    filled = np.flatnonzero(~np.isnan(values + time))
    filled = filled if len(filled) and np.ptp(values[filled]) else filled[:1]
    return time[filled], values[filled]


def _is_spare(name: str, setup: Setup) -> bool:
    """A vertical signal that was not asked for. It is kept if it is sound, since `fit` may still ask for it."""
    return name in VERTICAL and "z" not in setup.model.axes


def _has(signal: str, values: Array, setup: Setup) -> bool:
    return not (np.isnan(values).any() if _is_spare(signal, setup) else np.isnan(values).all())


def _signals(sheet: Sheet, found: Mapping[str, int], setup: Setup) -> Iterator[tuple[str, Array]]:
    for signal, names in SIGNALS.items():
        with contextlib.suppress(*[ArmidError] * _is_spare(signal, setup)):
            if names[0] in found:
                columns = [found[name] for name in names if name in found]
                yield (
                    signal,
                    np.column_stack([_in_si(sheet, at, QUANTITIES.get(signal, signal), setup) for at in columns]),
                )


def _find_columns(sheet: Sheet, setup: Setup) -> dict[str, int]:
    found = {name: sheet.require(theirs, f"which [columns] gives for {name}") for name, theirs in setup.columns.items()}
    if len(set(found.values()) - {found.get(label) for label in ("trial", *LABELS)}) < len(
        set(found) - {"trial", *LABELS}
    ):
        raise ArmidError(f"{sheet.source}: [columns] gives one column for two signals. Give each its own.")
    for name in COLUMNS:
        unasked = sheet.nested and name in SIGNALS["position"] and "q1" in setup.columns  # every ROS vector has an x
        with contextlib.suppress(*[ArmidError] * (unasked or _is_spare(name, setup))):
            column = None if name in found else sheet.find(name)
            if column is not None and column not in found.values() and not is_another_vector(sheet, column):
                found[name] = column
    if "time" not in found and (own := [name for key, name in setup.clocks.items() if key != UNUSED]):
        found["time"] = sheet.require(own[0], "which [clocks] names")
    one_axis = setup.model.axes == "x" or not {"y", "q2", "fy", "tau2"} & found.keys()
    present = f"Its columns are {listing(sheet.names, 20)}."
    for pair in SIGNALS.values():
        for have, lack in itertools.permutations(pair, 2):
            if have in found and lack not in found and not (one_axis and have == pair[0]):
                raise ArmidError(
                    f"{sheet.source}: there is a column '{have}' but no '{lack}'. {present} "
                    f'Add it, or name it in the setup: [columns] {lack} = "...".'
                )
    if not ("x" in found or "q1" in found):
        raise ArmidError(
            f"{sheet.source}: there are no columns x, y or q1, q2. {present} "
            'Name them in the setup, as in [columns] x = "HandX" or, for a joint, q1 = "Angle". If another file '
            "holds the motion, set [recording] join = true."
        )
    if "time" not in found and not (setup.recording.rate or sheet.rate):
        raise ArmidError(
            f"{sheet.source}: there is no column 'time'. {present} "
            'Name it in the setup, as in [columns] time = "t", or give [recording] rate in Hz.'
        )
    return found


def is_another_vector(sheet: Sheet, column: int) -> bool:
    """Whether it is the x, y or z of something that is named as no position, such as wrench.force.x."""
    *path, axis = sheet.names[column].casefold().split(".")
    return axis in ("x", "y", "z") and bool(path and _NO_POSITION.fullmatch(path[-1]))


def _guessed_vector(sheet: Sheet, found: Mapping[str, int], setup: Setup) -> Iterator[Notice]:
    guessed = [sheet.names[found[axis]] for axis in "xy" if axis in found and axis not in setup.columns]
    if sheet.vectors and guessed:
        yield Notice(
            "assumed",
            f"{sheet.source}: {listing(guessed)} were taken as the hand's position, since no other vector was recorded. "
            f'If they are, say so: [columns] x = "{sheet.names[found.get("x", 0)]}", and likewise y.',
        )


def _check_filled(sheet: Sheet, column: int, values: Array) -> None:
    if "trial" not in sheet.labels and np.isnan(values).all():
        raise ArmidError(f"{sheet.source}: column '{sheet.names[column]}' is empty. Fill it in, or remove it.")


def _in_si(sheet: Sheet, column: int, quantity: str, setup: Setup) -> Array:
    values = sheet.numbers(column)
    if quantity != "command":
        _check_filled(sheet, column, values)
    return values * factor_to_si(sheet, column, quantity, setup)


def _trial_rows(sheet: Sheet, labels: Mapping[str, Array], time: Array | None, count: int) -> Iterator[Array]:
    """The rows of each trial. Trials may be numbered afresh for each subject, condition, posture or perturbation."""
    if "trial" in labels and (blank := np.flatnonzero(labels["trial"] == "")).size:
        raise ArmidError(f"{sheet.place(blank[0])}: the trial is blank. Give every row its trial's label.")
    keys = [labels[name] for name in ("trial", *CELL_LABELS) if name in labels and (labels[name] != "").all()]
    bounds = np.unique(np.concatenate([[0, count], *map(run_bounds, keys)]))
    runs: dict[tuple[str, ...], list[Array]] = {}
    for start, stop in itertools.pairwise(bounds):
        runs.setdefault(tuple(key[start] for key in keys), []).append(np.arange(start, stop))
    check_count(len(runs), MAX_TRIALS, "trials", sheet.source)
    for parts in runs.values():
        rows = np.concatenate(parts)
        relabelled = np.zeros(len(rows) - 1, dtype=bool)
        for values in labels.values():
            relabelled |= values[rows[1:]] != values[rows[:-1]]
        yield from (
            [rows] if time is None else np.split(rows, np.flatnonzero(relabelled & (np.diff(time[rows]) < 0)) + 1)
        )


def _label_of(sheet: Sheet, name: str, values: Array, rows: Array) -> str:
    given = rows[values[rows] != ""]
    if given.size and (others := given[values[given] != values[given[0]]]).size:
        raise ArmidError(
            f"{sheet.place(others[0])}: {name} changes from '{values[given[0]]}' to '{values[others[0]]}' within a "
            "trial. Give all rows of a trial one label, or add a trial column that tells the trials apart."
        )
    return str(values[given[0]]) if given.size else ""


def to_relative_angles(trial: Trial, setup: Setup) -> Trial:
    signals, angles = dict(trial.signals), setup.recording.angles
    if "angle" in signals:
        signals["angle"] = signals["angle"] + np.radians(per_axis(setup.arm.angle_offset_deg, signals["angle"]))
    if "angle" in signals and signals["angle"].shape[1] == 2:
        signals["angle"] = relative(signals["angle"], angles)
    if "torque" in signals and signals["torque"].shape[1] == 2:
        signals["torque"] = relative_torque(signals["torque"], angles)
    return replace(trial, signals=signals)

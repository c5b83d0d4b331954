"""Maps a sheet's columns to armid's signals, clocks and events in SI, as the setup's columns, units and angles say."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from armid.arrays import Array, as_slice, per_axis
from armid.columns import (
    CHANNELS,
    COLUMNS,
    EVENT_PREFIX,
    FURTHER_JOINT,
    LABELS,
    QUANTITIES,
    SIGNALS,
    VERTICAL,
    split_unit,
)
from armid.errors import ArmidError, Notice, listing
from armid.mechanics.angles import to_joint_torque, to_relative
from armid.recordings.cell_text import unescape_formula
from armid.recordings.clock_conflicts import report_other_clocks, report_stated_rate
from armid.recordings.clocks import Clock, parse_times, read_clock, unwrap_clock
from armid.recordings.long_tables import check_one_source
from armid.recordings.sheet import Sheet
from armid.recordings.streams import ChannelClock, RawSegment
from armid.recordings.trial_rows import label_trial, read_labels, split_rows
from armid.recordings.triggers import TriggerMarks, find_marks, holds_text, is_event_heading
from armid.recordings.units import factor_to_si, report_doubtful_units, report_raw_units
from armid.recordings.unused import unused_channels
from armid.setup import UNUSED, Setup
from armid.signals.trial import Trial

_MAX_UNUSED_COLUMNS = 24  # of a wider table, only the unused columns that the setup names are kept
_HEADINGS_LISTED = 20  # in a message
_NOT_A_POSITION = re.compile(
    r"(.*[_/])?(forces?|wrench|torque|linear|angular|vel(ocity)?|accel(eration)?|orientation|rotation)"
)


class MappedSheet(NamedTuple):
    """A sheet's raw `segments`, and the `marks` at which to cut them if the setup's trigger is a column."""

    segments: list[RawSegment]
    marks: TriggerMarks | None


@dataclass(frozen=True, eq=False)
class _SheetClocks:
    """The time columns of a sheet.

    Attributes:
        main: The clock of the `time` column, if there is one.
        others: The other clocks that [clocks] names, by column.
        column_of: For each channel that follows one of those, its clock's column.
    """

    main: Clock | None
    others: Mapping[int, Clock] = field(default_factory=dict)
    column_of: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _SheetValues:
    """What the columns of a whole sheet hold, in SI. Each array has an entry for every row."""

    clocks: _SheetClocks
    signals: Mapping[str, Array]
    labels: Mapping[str, Array]
    events: Mapping[str, Array]
    others: Mapping[str, Array]
    perturbations: Array | None


def map_columns(sheet: Sheet, setup: Setup, notices: list[Notice]) -> MappedSheet:
    """Return the sheet's trials in SI, or the segments that are still to be cut into trials. Blank cells are NaN."""
    columns = _find_columns(sheet, setup)
    _check_columns(sheet, columns, setup)
    signals = _read_signals(sheet, columns, setup)
    row_count = len(next(iter(signals.values())))
    if not row_count:
        raise ArmidError(f"{sheet.source}: there are no rows. Give a table with one row per sample.")
    notices += report_raw_units(sheet, columns, setup)
    notices += report_doubtful_units(sheet, columns, setup)
    notices += _report_guessed_vector(sheet, columns, setup)

    clocks = _read_clocks(sheet, columns, setup, notices)
    labels = read_labels(sheet, columns, signals)
    events = _read_events(sheet, columns, clocks.main, setup)
    marks = perturbations = None
    if setup.trials.trigger is not None:
        marks = find_marks(sheet, setup.trials.trigger, [*events, *sheet.events], notices)
        perturbations = labels.pop("perturbation", None)  # it labels the trials to be cut, and not the segment
    values = _SheetValues(clocks, signals, labels, events, _read_other_columns(sheet, columns, setup), perturbations)

    time = None if clocks.main is None else clocks.main.seconds
    rows_by_trial = list(split_rows(sheet, labels, time, row_count))
    check_one_source(sheet, signals, time, rows_by_trial[0])
    segments = [_make_segment(sheet, values, rows, setup) for rows in rows_by_trial]
    return MappedSheet(segments, marks)


def _find_columns(sheet: Sheet, setup: Setup) -> dict[str, int]:
    """Return the sheet's column for each of armid's names: the one that [columns] gives, or else the one so headed."""
    columns = {}
    for name, heading in setup.columns.items():
        columns[name] = sheet.require(heading, f"which [columns] gives for {name}")
    _check_distinct(sheet, columns)

    ambiguous = {}
    for name in ("time", "trial", *LABELS, *itertools.chain.from_iterable(setup.signals.values())):
        if name in columns:
            continue
        try:
            column = sheet.find(name)
        except ArmidError as error:  # several columns have this name
            ambiguous[name] = error
            continue
        if column is not None and column not in columns.values() and not is_another_vector(sheet, column):
            columns[name] = column

    if setup.model.joints and setup.arm.contact and "fx" in columns:  # The wrench takes the place of the torques.
        columns = {name: column for name, column in columns.items() if name not in CHANNELS["torque"]}
    unused = unused_channels(columns, setup)
    for name, ambiguity in ambiguous.items():
        # Every vector of a ROS message has an x, which does not matter if the setup asks for angles.
        is_unwanted_position = name in SIGNALS["position"] and "q1" in setup.columns
        if not (name in unused or is_unwanted_position or _is_optional(name, setup)):
            raise ambiguity
    if not all(_is_whole(sheet, columns, name, setup) for name in unused & columns.keys()):
        columns = {name: column for name, column in columns.items() if name not in unused}

    clock_headings = [heading for channel, heading in setup.clocks.items() if channel != UNUSED]
    if "time" not in columns and clock_headings:
        columns["time"] = sheet.require(clock_headings[0], "which [clocks] names")
    return columns


def _is_whole(sheet: Sheet, columns: Mapping[str, int], name: str, setup: Setup) -> bool:
    """Return whether an unused channel can be read, and has its numbers in the same rows as a used one."""
    signal = "position" if name in SIGNALS["position"] else "force"
    first_axis = SIGNALS[signal][0]
    try:
        is_blank = np.isnan(_read_in_si(sheet, columns[name], signal, setup))
    except ArmidError:
        return False
    beside = columns[first_axis] if setup.model.limb().is_at_hand else columns["q1"]
    return first_axis in columns and np.array_equal(is_blank, np.isnan(sheet.numbers(beside)))


def _check_distinct(sheet: Sheet, columns: Mapping[str, int]) -> None:
    """Refuse a column that is given for a signal and for anything else. Labels may share one."""
    given_columns = list(columns.values())
    for name, column in columns.items():
        if name not in ("trial", *LABELS) and given_columns.count(column) > 1:
            raise ArmidError(f"{sheet.source}: [columns] gives one column for two signals. Give each its own.")


def _check_columns(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> None:
    """Refuse a sheet that lacks one axis of a signal, the motion, or both a time and a rate."""
    headings = f"Its columns are {listing(sheet.names, _HEADINGS_LISTED)}."
    has_one_axis = setup.model.axes == "x" or not {"y", "q2", "fy", "tau2"} & columns.keys()
    for signal, channels in setup.signals.items():
        for present, missing in itertools.permutations(channels, 2):
            may_stand_alone = has_one_axis and present == channels[0]
            if setup.model.joints:  # There may be fewer commands than joints.
                may_stand_alone = signal == "command" and channels.index(missing) > channels.index(present)
            if present in columns and missing not in columns and not may_stand_alone:
                raise ArmidError(
                    f"{sheet.source}: there is a column '{present}' but no '{missing}'. {headings} "
                    f'Add it, or name it in the setup: [columns] {missing} = "...".'
                )
    if "x" not in columns and "q1" not in columns:
        raise ArmidError(
            f"{sheet.source}: there are no columns x, y or q1, q2. {headings} "
            'Name them in the setup, as in [columns] x = "HandX" or, for a joint, q1 = "Angle". If another file '
            "holds the motion, set [recording] join = true."
        )
    if "time" not in columns and not (setup.recording.rate or sheet.rate):
        raise ArmidError(
            f"{sheet.source}: there is no column 'time'. {headings} "
            'Name it in the setup, as in [columns] time = "t", or give [recording] rate in Hz.'
        )


def is_another_vector(sheet: Sheet, column: int) -> bool:
    """Return whether a column is the x, y or z of something that is named as no position, such as wrench.force.x."""
    *path, axis = sheet.names[column].casefold().split(".")
    return axis in ("x", "y", "z") and bool(path and _NOT_A_POSITION.fullmatch(path[-1]))


def _report_guessed_vector(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> Iterator[Notice]:
    guessed = [sheet.names[columns[axis]] for axis in "xy" if axis in columns and axis not in setup.columns]
    if sheet.vectors and guessed:
        yield Notice(
            "assumed",
            f"{sheet.source}: {listing(guessed)} were taken as the hand's position, since no other vector was recorded. "
            f'If they are, say so: [columns] x = "{sheet.names[columns.get("x", 0)]}", and likewise y.',
        )


def _is_optional(signal: str, setup: Setup) -> bool:
    """Return whether it is a vertical signal that was not asked for. A sound one is kept, since `fit` may yet ask."""
    return signal in VERTICAL and not setup.uses_z


def _read_signals(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> dict[str, Array]:
    """Return each signal that the sheet has, (rows, channels) in SI."""
    signals = {}
    for signal, channels in setup.signals.items():
        if channels[0] not in columns:
            continue
        quantity = QUANTITIES.get(signal, signal)
        try:
            axes = [_read_in_si(sheet, columns[name], quantity, setup) for name in channels if name in columns]
        except ArmidError:
            if _is_optional(signal, setup):
                continue
            raise
        signals[signal] = np.column_stack(axes)
    return signals


def _read_in_si(sheet: Sheet, column: int, quantity: str, setup: Setup) -> Array:
    values = sheet.numbers(column)
    if quantity != "command":
        _check_filled(sheet, column, values)
    values *= factor_to_si(sheet, column, quantity, setup)
    return values


def _check_filled(sheet: Sheet, column: int, values: Array) -> None:
    """Refuse an empty column, unless the sheet is only one trial of a file."""
    if "trial" not in sheet.labels and np.isnan(values).all():
        raise ArmidError(f"{sheet.source}: column '{sheet.names[column]}' is empty. Fill it in, or remove it.")


def _read_clocks(sheet: Sheet, columns: Mapping[str, int], setup: Setup, notices: list[Notice]) -> _SheetClocks:
    """Read the time column and those of [clocks], and warn of whatever else in the sheet disagrees with them."""
    named_columns = {}
    for channel, heading in setup.clocks.items():
        named_columns[channel] = sheet.require(heading, f"which [clocks] gives for {channel}")
    if "time" not in columns:
        notices += report_stated_rate(sheet, columns, None, setup.recording.rate)
        return _SheetClocks(main=None)

    time_column = columns["time"]
    main = read_clock(sheet, time_column, setup, notices)
    _check_filled(sheet, time_column, main.seconds)
    column_of = _assign_clocks(named_columns, time_column)
    others = {column: read_clock(sheet, column, setup, notices, main.origin) for column in set(column_of.values())}

    event_columns = [column for column, heading in enumerate(sheet.names) if is_event_heading(heading)]
    used_columns = [*columns.values(), *named_columns.values(), *event_columns]
    notices += report_other_clocks(sheet, time_column, main.seconds, used_columns)
    notices += report_stated_rate(sheet, columns, main.seconds, setup.recording.rate)
    return _SheetClocks(main, others, column_of)


def _assign_clocks(named_columns: Mapping[str, int], time_column: int) -> dict[str, int]:
    """Return the clock's column for each channel that does not follow `time_column`. By default fy follows fx, and so on."""
    column_of = dict(named_columns)
    for first_channel, *other_channels in CHANNELS.values():
        if first_channel in column_of:
            for channel in other_channels:
                column_of.setdefault(channel, column_of[first_channel])
    return {channel: column for channel, column in column_of.items() if channel != UNUSED and column != time_column}


def _read_events(sheet: Sheet, columns: Mapping[str, int], clock: Clock | None, setup: Setup) -> dict[str, Array]:
    """Return each event column by its event's name, in s on the sheet's clock."""
    column_by_heading = {heading: column for column, heading in enumerate(sheet.names)}
    column_by_heading.update(columns)
    events = {}
    for heading, column in column_by_heading.items():
        if is_event_heading(heading):
            events[heading[len(EVENT_PREFIX) :]] = _read_event_column(sheet, column, clock, setup)
    return events


def _read_event_column(sheet: Sheet, column: int, clock: Clock | None, setup: Setup) -> Array:
    if clock is None:
        return sheet.numbers(column) * factor_to_si(sheet, None, "time", setup)
    seconds = parse_times(sheet.texts(column)) if holds_text(sheet, column) else None
    if seconds is None:
        seconds = sheet.numbers(column) * clock.factor
    return seconds - clock.origin


def _read_other_columns(sheet: Sheet, columns: Mapping[str, int], setup: Setup) -> dict[str, Array]:
    """Return the covariates' columns and, if they are few, the other numeric ones, since `fit` may still ask for them.

    Those of further joints are always kept, for the fit to warn of.
    """
    unused_columns = []
    for column, heading in enumerate(sheet.names):
        if column not in columns.values() and not heading.startswith(EVENT_PREFIX):
            unused_columns.append(column)

    others = {}
    for column in unused_columns:
        heading = unescape_formula(sheet.names[column])
        name, _ = split_unit(heading.strip())
        if len(unused_columns) <= _MAX_UNUSED_COLUMNS or FURTHER_JOINT.fullmatch(name):
            with contextlib.suppress(ArmidError):  # a column of text
                others[heading] = others[name] = sheet.numbers(column)
    for name in setup.model.columns:
        covariate_column = sheet.find(name)
        if covariate_column is not None:
            others[name] = sheet.numbers(covariate_column)
    for name in setup.recording.keep:
        if name.casefold() in (*COLUMNS, *columns):
            raise ArmidError(
                f"{sheet.source}: '{name}' is one of armid's own columns, so it cannot be kept as a further one."
            )
        column = sheet.require(name, "which was asked for by name")
        if holds_text(sheet, column):
            raise ArmidError(f"{sheet.source}: '{name}' holds text, and only columns of numbers can be kept.")
        others[name] = sheet.numbers(column)
    return others


def _make_segment(sheet: Sheet, values: _SheetValues, rows: Array, setup: Setup) -> RawSegment:
    """Return what these rows of the sheet hold."""
    labels = label_trial(sheet, values.labels, rows)
    name = labels.pop("trial", "1")
    taken = as_slice(rows)
    clock = values.clocks.main
    if clock is None:
        stamps = time = np.arange(len(rows)) / (setup.recording.rate or sheet.rate or 1.0)
    else:
        stamps = clock.seconds[taken]
        time = unwrap_clock(stamps, clock)

    events = {event: np.unique(times) for event, times in sheet.events.items()}
    for event, cells in values.events.items():
        times = _event_times(cells[rows], time, stamps)
        if times.size:
            events[event] = times

    channel_clocks = _select_channel_clocks(values.clocks, rows)
    trial = Trial(
        name=name,
        time=time,
        signals=_select_signals(values.signals, taken, setup),
        arm=setup.arm,
        labels=labels,
        events={event: float(times[0]) for event, times in events.items()},
        source=sheet.source,
        others=_select_others(values.others, taken, time, channel_clocks),
    )
    return RawSegment(
        trial,
        sheet,
        rows,
        clocks={name: clock for name, clock in channel_clocks.items() if name not in values.others},
        rate=None if clock is None else setup.recording.rate,
        events=events,
        perturbations=None if values.perturbations is None else values.perturbations[rows],
    )


def _event_times(cells: Array, time: Array, stamps: Array) -> Array:
    """Return the distinct times in an event's column, in order, on the unwrapped clock.

    Args:
        cells: Each row's entry in s, NaN where blank.
        time: Each row's time, unwrapped.
        stamps: Each row's time before unwrapping.
    """
    added_periods = (time - stamps)[time > stamps]
    if not added_periods.size:
        return np.unique(cells[~np.isnan(cells)])
    period = added_periods.min()
    rows = np.flatnonzero(~np.isnan(cells) & ~np.isnan(time))
    rows = rows[np.diff(cells[rows], prepend=np.nan) != 0]
    # Of the times that a wrapped entry may mean, take the nearest to its row that is not before the first row.
    times = cells[rows] + period * np.round((time[rows] - cells[rows]) / period)
    times[times < np.nanmin(time)] += period
    return np.unique(times)


def _select_signals(signals: Mapping[str, Array], rows: slice | Array, setup: Setup) -> dict[str, Array]:
    """Return the signals in these rows, without those that are blank throughout, or optional and blank anywhere."""
    selected = {}
    for signal, whole_sheet in signals.items():
        values = whole_sheet[rows]
        is_blank = np.isnan(values)
        is_missing = is_blank.any() if _is_optional(signal, setup) else is_blank.all()
        if not is_missing:
            selected[signal] = values
    return selected


def _select_others(
    others: Mapping[str, Array], rows: slice | Array, main_time: Array, clocks: Mapping[str, ChannelClock]
) -> dict[str, tuple[Array, Array]]:
    """Return the times and values of each other column's filled cells in these rows. A constant keeps one sample."""
    selected = {}
    for name, whole_sheet in others.items():
        values = whole_sheet[rows]
        time = clocks[name].time if name in clocks else main_time
        is_filled = ~np.isnan(values) & ~np.isnan(time)
        if not is_filled.any():
            continue
        filled: slice | Array = slice(None) if is_filled.all() else is_filled
        if np.ptp(values[filled]) == 0:
            filled = np.flatnonzero(is_filled)[:1]
        selected[name] = (time[filled], values[filled])
    return selected


def _select_channel_clocks(clocks: _SheetClocks, rows: Array) -> dict[str, ChannelClock]:
    times = {column: unwrap_clock(clock.seconds[rows], clock) for column, clock in clocks.others.items()}
    return {channel: ChannelClock(column, times[column]) for channel, column in clocks.column_of.items()}


def to_relative_angles(trial: Trial, setup: Setup) -> Trial:
    """Add the setup's offsets to the angles, and convert two joints' angles and torques to the relative convention."""
    signals = dict(trial.signals)
    convention = setup.recording.angles
    if "angle" in signals:
        angle = signals["angle"]
        angle = angle + np.radians(per_axis(setup.arm.angle_offset_deg, angle))
        signals["angle"] = to_relative(angle, convention) if angle.shape[1] == 2 else angle
    if "torque" in signals and signals["torque"].shape[1] == 2:
        signals["torque"] = to_joint_torque(signals["torque"], convention)
    return replace(trial, signals=signals)

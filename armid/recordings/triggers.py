"""Finds the rows at which a trigger column fires, and proposes a column that looks like a trigger.

A column is of one of four kinds: text, numbers that are blank between triggers, an analogue voltage, or digital codes.
"""

import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import EVENT_PREFIX
from armid.errors import ArmidError, Notice, suggestion
from armid.recordings.cell_text import looks_numeric, parse_number
from armid.recordings.sheet import Sheet

_MIN_ROWS_APART = 20  # from one trigger to the next
_OFF_WORDS = ("", "0", "false", "off", "low", "no", "idle")

# A column with blanks is a signal of a slower stream, and no list of triggers, if its values are this many and close.
_MIN_STREAM_INTERVALS = 4
_MIN_VOLTAGE_INTERVALS = 256  # where it has pauses too, and must also look like a voltage
_MIN_SHARE_OFF = 0.35  # a line that is logged when it changes is 0 about half the time, and a code of 0 is rarer

# Telling a voltage from codes.
_MIN_SHARE_CHANGING = 0.2  # of the rows. Codes change only at their edges.
_EDGE_SIZE = 0.05  # of the range: a smaller change is noise
_MIN_CHANGES_PER_EDGE = 6  # a coarsely digitised voltage flickers between its edges ...
_MIN_SHARE_FALLING = 0.3  # ... both ways, while a counter only rises
_STRAY_SAMPLES = 2  # at each end of a voltage's range are ignored
_SETTLING_ROWS = 2  # a code may take this long to settle, as its bits are set one by one

# Proposing a trigger.
_NAMED_LIKE_A_TRIGGER = re.compile("trig|ttl|sync|stim|marker|event|pulse|code", re.IGNORECASE)
_MIN_FIRINGS = 4
_MIN_INTERVAL = 0.2  # of the median interval, since triggers come fairly evenly
_MIN_SHARE_ZERO = 0.3  # of the rows of a digital line


@dataclass(frozen=True, eq=False)
class TriggerMarks:
    """Where a trigger column fires.

    Attributes:
        rows: The rows of the sheet.
        codes: The text or the code at each of those rows; empty for a voltage.
        assumption: What was assumed about the column, as the rest of a sentence that starts with its name.
    """

    rows: Array
    codes: Array
    assumption: str = ""


def find_marks(sheet: Sheet, trigger: str | int, events: Collection[str], notices: list[Notice]) -> TriggerMarks | None:
    """Return where the setup's trigger fires, or None if it is no column but one of the `events`, or the onset.

    Args:
        trigger: A column's name or number, "COLUMN=VALUE", a text in a column of markers, an event, or "onset".
    """
    column = sheet.find(trigger)
    if column is not None and not is_event_heading(sheet.names[column]):
        marks = _column_marks(sheet, column)
        if marks.assumption and len(marks.rows):
            heading = sheet.names[column]
            remedy = f'To cut where it becomes one value, set [trials] trigger = "{heading}=VALUE".'
            notices.append(Notice("assumed", f"{sheet.source}: '{heading}' {marks.assumption}. {remedy}"))
        return marks

    name = str(trigger).removeprefix(EVENT_PREFIX)
    if name in events or name == "onset":
        return None
    if "=" in name:
        heading, value = name.split("=", 1)
        column = sheet.find(heading)
        if column is not None:
            return _column_marks(sheet, column, value.strip())
    for column in range(len(sheet.names)):
        if holds_text(sheet, column) and (sheet.texts(column) == name).any():
            return _column_marks(sheet, column, name)
    raise ArmidError(
        f"{sheet.source}: there is no column or event {trigger!r}, which [trials] trigger names. "
        f"{suggestion(name, [*sheet.names, *events, 'onset'])}"
    )


def is_event_heading(heading: str) -> bool:
    return heading.casefold().startswith(EVENT_PREFIX)


def holds_text(sheet: Sheet, column: int) -> bool:
    """Return whether the file stores a column as anything but floats, integers or booleans."""
    return sheet.cells(column, False).dtype.kind not in "fiub"


def _column_marks(sheet: Sheet, column: int, wanted: str | None = None) -> TriggerMarks:
    """Return where a column of any kind leaves its rest, or else where it becomes the `wanted` text or level."""
    try:
        numbers = sheet.numbers(column)
    except ArmidError:
        return _text_marks(sheet.texts(column), wanted)
    filled_rows = np.flatnonzero(~np.isnan(numbers))
    wants_text = wanted is not None and not looks_numeric(wanted)
    if wants_text or not len(filled_rows):
        return _text_marks(sheet.texts(column), wanted)

    values = numbers[filled_rows]
    level = None if wanted is None else parse_number(wanted, ".")
    if _is_blank_between_triggers(filled_rows, values, len(numbers)):
        marks = _sparse_marks(filled_rows, values, level)
    elif _is_voltage(values):
        marks = _voltage_marks(values, level)
    else:
        marks = _digital_marks(values, level)
    # Those three count among the filled rows only.
    return replace(marks, rows=filled_rows[marks.rows])


def _text_marks(texts: Array, wanted: str | None) -> TriggerMarks:
    starts = run_bounds(texts)[:-1]
    if len(texts) > 1 and texts[0] == texts[1]:  # the state that the recording starts in
        starts = starts[1:]
    if wanted is None:
        fires = [text.casefold() not in _OFF_WORDS for text in texts[starts]]
    else:
        fires = [text == wanted for text in texts[starts]]
    rows = starts[fires]
    return TriggerMarks(rows, texts[rows])


def _is_blank_between_triggers(filled_rows: Array, values: Array, row_count: int) -> bool:
    """Return whether the column is written only now and then, and is no signal of a slower stream."""
    if len(filled_rows) == row_count:
        return False
    intervals = np.diff(filled_rows)
    if len(intervals) > _MIN_STREAM_INTERVALS and intervals.max() <= _MIN_ROWS_APART:
        return False
    is_mostly_dense = len(intervals) > _MIN_VOLTAGE_INTERVALS and np.median(intervals) <= _MIN_ROWS_APART
    return not (is_mostly_dense and _is_voltage(values))


def _sparse_marks(filled_rows: Array, values: Array, level: float | None) -> TriggerMarks:
    """Return where a column that is blank between triggers is switched on, or gets a code."""
    changes = np.diff(values, prepend=np.nan) != 0
    is_on_off_line = values.any() and np.mean(values == 0) > _MIN_SHARE_OFF
    if not is_on_off_line:
        follows_blank = np.diff(filled_rows, prepend=-2) > 1
        fires = changes | follows_blank
    elif level is None:
        fires = changes & (values != 0)
    else:
        fires = changes
    if level is not None:
        fires &= values == level
    if filled_rows[:2].tolist() == [0, 1]:  # the state that the recording starts in
        fires[0] = False
    return TriggerMarks(np.flatnonzero(fires), _format_codes(values[fires]))


def _is_voltage(values: Array) -> bool:
    steps = np.diff(values)
    changes_often = bool(np.count_nonzero(steps) > _MIN_SHARE_CHANGING * len(steps))
    if changes_often or (steps >= 0).all():
        return changes_often
    changes = steps[steps != 0]
    edge_count = np.count_nonzero(np.abs(changes) > _EDGE_SIZE * np.ptp(values))
    return bool(len(changes) > _MIN_CHANGES_PER_EDGE * edge_count and np.mean(changes < 0) > _MIN_SHARE_FALLING)


def _voltage_marks(values: Array, level: float | None) -> TriggerMarks:
    """Return where a voltage crosses halfway from its rest, or towards `level`.

    It rests at the level nearer to 0, unless it both starts and mostly stays at the other.
    """
    ordered = np.sort(values)
    strays = min(_STRAY_SAMPLES, len(values) - 1)
    low, high = ordered[strays], ordered[-1 - strays]
    halfway = (low + high) / 2
    fires_high = halfway >= 0 if level is None else level > halfway
    is_on = values > halfway if fires_high else values <= halfway

    assumption = ""
    if level is None and is_on[0] and is_on.mean() > 0.5:
        is_on = ~is_on
        assumption = f"is taken to rest at {np.median(values):.2g}, and is cut where it leaves that"
    edges = _rising_edges(is_on)
    return TriggerMarks(edges, np.full(len(edges), "", dtype=object), assumption)


def _digital_marks(values: Array, level: float | None) -> TriggerMarks:
    """Return where codes leave their rest, or become `level`.

    They rest at 0, unless they are never 0, or start and mostly stay at another value.
    """
    if level is not None:
        edges = _rising_edges(values == level)
        return TriggerMarks(edges, _format_codes(values[edges]))
    rest = values[0] if np.mean(values == values[0]) > 0.5 or values.all() else 0.0
    edges = _rising_edges(values != rest)
    bounds = run_bounds(values)
    changes = bounds[1:-1]
    if len(edges) < 2 and len(changes) > 2:
        assumption = "never comes back to rest, and is cut at every change"
        return TriggerMarks(changes, _format_codes(values[changes]), assumption)

    settled = values[np.minimum(edges + _SETTLING_ROWS, len(values) - 1)]
    codes = _format_codes(np.where(settled == rest, values[edges], settled))
    is_lasting_code = (np.diff(bounds) > _MIN_ROWS_APART) & (values[bounds[:-1]] != rest)
    skips_codes = is_lasting_code.sum() > len(edges) + 1  # some follow each other with no rest between
    if rest != 0 or skips_codes:
        return TriggerMarks(edges, codes, f"is taken to rest at {rest:g}, and is cut only where it leaves that")
    return TriggerMarks(edges, codes)


def _rising_edges(is_on: Array) -> Array:
    return np.flatnonzero(is_on[1:] & ~is_on[:-1]) + 1


def _format_codes(values: Array) -> Array:
    return np.array([f"{code:.15g}" for code in values], dtype=object)


def propose_trigger(sheet: Sheet, taken: Collection[int]) -> str | None:
    """Return the likeliest trigger among the columns that are not `taken`, or None.

    A column that is named like one and fires evenly comes first, then a repeated event, then any even digital line.
    """
    named_columns, repeated_events, digital_lines = [], [], []
    for column, heading in enumerate(sheet.names):
        if column in taken or heading in sheet.names[:column]:
            continue
        with contextlib.suppress(ArmidError):  # a column with a cell that is no number
            if is_event_heading(heading):
                times = sheet.numbers(column)
                if len(np.unique(times[np.isfinite(times)])) >= _MIN_FIRINGS:
                    repeated_events.append(heading[len(EVENT_PREFIX) :])
            elif _fires_evenly(sheet, column):
                if _NAMED_LIKE_A_TRIGGER.search(heading):
                    named_columns.append(heading)
                elif _is_digital_line(sheet, column):
                    digital_lines.append(heading)
    return min(named_columns or repeated_events or digital_lines, default=None)


def _fires_evenly(sheet: Sheet, column: int) -> bool:
    rows = _column_marks(sheet, column).rows
    if len(rows) < _MIN_FIRINGS:
        return False
    intervals = np.diff(rows)
    return bool(intervals.min() > max(_MIN_ROWS_APART, _MIN_INTERVAL * np.median(intervals)))


def _is_digital_line(sheet: Sheet, column: int) -> bool:
    values = np.nan_to_num(sheet.numbers(column))
    return bool(np.mean(values == 0) > _MIN_SHARE_ZERO and (values == np.round(values)).all())

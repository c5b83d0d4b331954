"""Where a column of a sheet fires, and which column looks like a trigger."""

import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import EVENT_PREFIX
from armid.errors import ArmidError, Notice, suggestion
from armid.recordings.cell_text import looks_numeric, parse_number
from armid.recordings.sheet import Sheet

_MOST_CODES = 256  # more levels are a voltage
_SEVERAL = 4
_APART = 20  # rows, at the least, between one trigger and the next
_OFF = ("", "0", "false", "off", "low", "no", "idle")
_NAMED_LIKE_A_TRIGGER = re.compile("trig|ttl|sync|stim|marker|event|pulse|code", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Marks:
    """The `rows` at which a trigger column fires, with their `codes`, and what was `assumed` in finding them."""

    rows: Array
    codes: Array
    assumed: str = ""


def find_marks(sheet: Sheet, trigger: str | int, events: Collection[str], notices: list[Notice]) -> Marks | None:
    """None if the trigger is one of the `events`, or the onset."""
    name = str(trigger).removeprefix(EVENT_PREFIX)
    heading, equals, text = name.partition("=")
    if (column := sheet.find(trigger)) is not None and not sheet.names[column].casefold().startswith(EVENT_PREFIX):
        if (marks := _marks(sheet, column)).assumed and len(marks.rows):
            heading = sheet.names[column]
            remedy = f'To cut where it becomes one value, set [trials] trigger = "{heading}=VALUE".'
            notices.append(Notice("assumed", f"{sheet.source}: '{heading}' {marks.assumed}. {remedy}"))
        return marks
    if name in events or name == "onset":
        return None
    if equals and (column := sheet.find(heading)) is not None:
        return _marks(sheet, column, text.strip())
    for column in range(len(sheet.names)):  # an event may be a text in a column of markers
        if sheet.cells(column, False).dtype.kind not in "fiub" and (sheet.texts(column) == name).any():
            return _marks(sheet, column, name)
    raise ArmidError(
        f"{sheet.source}: there is no column or event {trigger!r}, which [trials] trigger names. "
        f"{suggestion(name, [*sheet.names, *events, 'onset'])}"
    )


def _marks(sheet: Sheet, column: int, wanted: str | None = None) -> Marks:
    """Where the column leaves its rest, or becomes the `wanted` text or level."""
    try:
        values = sheet.numbers(column)
    except ArmidError:
        return _text_marks(sheet.texts(column), wanted)
    filled = np.flatnonzero(~np.isnan(values))
    if not len(filled) or not (wanted is None or looks_numeric(wanted)):
        return _text_marks(sheet.texts(column), wanted)
    own, level = values[filled], None if wanted is None else parse_number(wanted, ".")
    if _is_written_now_and_then(filled, own, len(values)):
        changes = np.diff(own, prepend=np.nan) != 0
        if own.any() and np.mean(own == 0) > 0.35:  # on and off, and not a code of 0
            is_new = changes & ((own != 0) | (level == 0))
        else:
            is_new = changes | (np.diff(filled, prepend=-2) > 1)
        is_new[0] &= filled[:2].tolist() != [0, 1]
        at = np.flatnonzero(is_new & (level is None or own == level))
        return Marks(filled[at], _codes(own[at]))
    marks = _voltage_marks(own, level) if _is_voltage(own) else _digital_marks(own, level)
    return Marks(filled[marks.rows], marks.codes, marks.assumed)


def _text_marks(texts: Array, wanted: str | None) -> Marks:
    starts = run_bounds(texts)[:-1]
    starts = starts[1:] if len(texts) > 1 and texts[0] == texts[1] else starts
    on = [text.casefold() not in _OFF if wanted is None else text == wanted for text in texts[starts]]
    return Marks(starts[on], texts[starts[on]])


def _is_written_now_and_then(filled: Array, values: Array, rows: int) -> bool:
    """Whether the column is blank between its triggers, and no signal of a slower stream."""
    steps = np.diff(filled)
    if len(filled) == rows or (len(steps) > 4 and steps.max() <= _APART):
        return False
    return not (len(steps) > _MOST_CODES and np.median(steps) <= _APART and _is_voltage(values))


def _is_voltage(values: Array) -> bool:
    steps = np.diff(values)
    if (steps >= 0).all():
        return bool(np.mean(steps > 0) > 0.2)
    large = np.count_nonzero(np.abs(steps) > 0.05 * np.ptp(values))
    flickers = np.count_nonzero(steps) > 6 * large and np.mean(steps[steps != 0] < 0) > 0.3
    return bool(np.mean(steps != 0) > 0.2 or flickers)


def _voltage_marks(values: Array, level: float | None) -> Marks:
    """At the edges that cross halfway. It rests at the level nearer 0, unless it both starts and mostly is at the other."""
    least, most = np.sort(values)[[min(2, len(values) - 1), -min(3, len(values))]]  # past a stray sample or two
    is_high = values > (least + most) / 2
    on = is_high if (most >= -least if level is None else level > (least + most) / 2) else ~is_high
    is_inverted = level is None and on[0] and on.mean() > 0.5
    edges = _rises(~on if is_inverted else on)
    assumed = f"is taken to rest at {np.median(values):.2g}, and is cut where it leaves that"
    return Marks(edges, np.full(len(edges), "", dtype=object), assumed if is_inverted else "")


def _digital_marks(values: Array, level: float | None) -> Marks:
    if level is not None:
        return Marks(edges := _rises(values == level), _codes(values[edges]))
    rest = values[0] if np.mean(values == values[0]) > 0.5 or values.all() else 0.0
    edges, bounds = _rises(values != rest), run_bounds(values)
    changes = bounds[1:-1]
    if len(edges) < 2 < len(changes):
        return Marks(changes, _codes(values[changes]), "never comes back to rest, and is cut at every change")
    # A code may take a sample or two to settle, as its bits are set one by one.
    is_lasting = np.diff(bounds) > _APART
    lasting = values[bounds[:-1]][is_lasting & (values[bounds[:-1]] != rest)]
    assumed = f"is taken to rest at {rest:g}, and is cut only where it leaves that"
    settled = values[np.minimum(edges + 2, len(values) - 1)]
    codes = _codes(np.where(settled == rest, values[edges], settled))
    return Marks(edges, codes, assumed if rest or len(lasting) > len(edges) + 1 else "")


def _rises(on: Array) -> Array:
    return np.flatnonzero(on[1:] & ~on[:-1]) + 1


def _codes(values: Array) -> Array:
    return np.array([f"{code:.15g}" for code in values], dtype=object)


def propose_trigger(sheet: Sheet, taken: Collection[int]) -> str | None:
    """A column, not among the `taken`, that fires several times at fairly even intervals; or a repeated event."""
    proposals = []
    for column, name in enumerate(sheet.names):
        if column in taken or sheet.names.index(name) != column:
            continue
        with contextlib.suppress(ArmidError):
            if name.casefold().startswith(EVENT_PREFIX):
                times = sheet.numbers(column)
                proposals += [(1, name[len(EVENT_PREFIX) :])] * (len(np.unique(times[np.isfinite(times)])) >= _SEVERAL)
                continue
            is_named = bool(_NAMED_LIKE_A_TRIGGER.search(name))
            apart = np.diff(rows := _marks(sheet, column).rows)
            if (
                len(rows) >= _SEVERAL
                and apart.min() > max(_APART, 0.2 * np.median(apart))
                and (is_named or _is_digital(sheet, column))
            ):
                proposals.append((0 if is_named else 2, name))
    return min(proposals)[1] if proposals else None


def _is_digital(sheet: Sheet, column: int) -> bool:
    values = np.nan_to_num(sheet.numbers(column))
    return bool(np.mean(values == 0) > 0.3 and (values == np.round(values)).all())

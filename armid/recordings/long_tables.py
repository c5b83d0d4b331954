"""Tables with a row for each joint or sensor, in which one column says whose row it is."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError, listing
from armid.recordings.sheet import Sheet

_ROWS_SEARCHED = 2000
_MOST_DISTINCT_TIMES = 0.75  # of the rows
_MOST_SOURCES = 32  # joints or sensors that take turns
# A signal that is taken from several sources in turn steps this many times further than it does within each source.
# That of a single source steps less far from row to row than over several rows.
_ROUGHER = 2.0
_ZIGZAG = 1.2  # the same over a fixed number of rows, from which on such a column is looked for


def select_rows(sheet: Sheet, labels: Mapping[str, str | int]) -> Sheet:
    """Return the sheet with only the rows that have these labels, which are by their column's heading."""
    for heading, label in labels.items():
        texts = sheet.texts(sheet.require(heading, "which [recording] rows names"))
        rows = np.flatnonzero(np.isin(texts, [str(label), f"{label}.0"]))
        if not rows.size:
            raise ArmidError(
                f"{sheet.source}: no row has '{label}' under '{heading}', as [recording] rows asks. "
                f"Choose from: {listing(dict.fromkeys(texts))}."
            )
        sheet = _take_rows(sheet, rows)
    return sheet


def _take_rows(sheet: Sheet, rows: Array) -> Sheet:
    lines = rows if sheet.lines is None else sheet.lines[rows]
    return replace(sheet, cells=lambda column, as_text: sheet.cells(column, as_text)[rows], lines=lines)


def check_one_source(sheet: Sheet, signals: Mapping[str, Array], time: Array | None, rows: Array) -> None:
    """Refuse a trial whose `rows` come from several sources in turn, which would be averaged into one signal."""
    rows = rows[:_ROWS_SEARCHED]
    # A load alone may zigzag from interference. It counts only where rows share their time, as no single sensor's do.
    shares_times = time is not None and len(np.unique(time[rows])) < _MOST_DISTINCT_TIMES * len(rows)
    for signal, values in signals.items():
        if signal not in ("position", "angle") and not shares_times:
            continue
        filled_rows = rows[np.isfinite(values[rows, 0])]
        samples = values[filled_rows, 0]
        if not _zigzags(samples):
            continue
        for column, heading in enumerate(sheet.names):
            sources = sheet.texts(column)[filled_rows]
            if _explains_zigzag(sources, samples):
                raise ArmidError(
                    f"{sheet.source}: the rows are of {listing(dict.fromkeys(sources))} in turn, as the column '{heading}' "
                    f'says. Choose one in the setup, as in [recording] rows = {{ "{heading}" = "{sources[0]}" }}.'
                )


def _zigzags(samples: Array) -> bool:
    """Return whether a signal is much nearer to its value some rows before than to that in the row before."""
    if len(samples) < 4 * _MOST_SOURCES:
        return False
    steps = [np.abs(samples[lag:] - samples[:-lag]).mean() for lag in range(1, _MOST_SOURCES + 1)]
    return bool(steps[0] > _ZIGZAG * min(steps[1:]))


def _explains_zigzag(sources: Array, samples: Array) -> bool:
    """Return whether these labels take turns, and the signal changes but is smooth within the rows of each."""
    names = set(sources)
    if not 1 < len(names) <= _MOST_SOURCES or np.mean(sources[1:] != sources[:-1]) < 0.5:
        return False
    steps_within = np.concatenate([np.diff(samples[sources == name]) for name in names])
    return bool(0 < _ROUGHER * np.abs(steps_within).mean() < np.abs(np.diff(samples)).mean())

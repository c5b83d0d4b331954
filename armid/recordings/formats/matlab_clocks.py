"""Handle what brings a clock with it in a MAT file: the structures of Simulink and of loggers, timetables and dates."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from armid.columns import split_unit
from armid.errors import Notice
from armid.recordings.formats.matlab_loggers import unpack_logger_struct
from armid.recordings.formats.matlab_values import RowTimes, Tree, Unread, walk_leaves

_UNNAMED_SIGNAL = "signals.values"  # where MATLAB has the samples of a structure's only signal


def normalise(tree: Tree, requested: Collection[str], source: str, notices: list[Notice]) -> Tree:
    """Return the tree with Simulink's signals under their names, dates as seconds, and None for what was not read.

    `requested` holds the names under [columns], in lower case.
    """
    origin = _earliest_date(tree)
    requested_fields = {split_unit(name)[0].rpartition(".")[2] for name in requested}

    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return [item if isinstance(item, str) else convert(item) for item in value]
        if isinstance(value, dict):
            if _simulink_signals(value):
                value = _unpack_simulink(value, requested_fields, source, notices)
            value = unpack_logger_struct(value)
            return {_field_name(name, item, requested_fields): convert(item) for name, item in value.items()}
        if _is_dates(value):
            return (value - origin) / np.timedelta64(1, "s") if value.ndim else str(value)
        if isinstance(value, Unread):
            return None
        return value

    return convert(tree)


def _is_dates(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "M"


def _earliest_date(tree: Tree) -> np.datetime64:
    """Return the date that time counts from: the earliest of any timetable's rows, or else of any vector of dates."""
    first_row_times = []
    first_dates = []
    for _, value in walk_leaves(tree):
        if not _is_dates(value) or not value.ndim:
            continue
        dates = np.asarray(value[~np.isnat(value)])
        if dates.size:
            first_dates.append(dates.min())
            if isinstance(value, RowTimes):
                first_row_times.append(dates.min())
    return min(first_row_times or first_dates, default=np.datetime64("1970-01-01"))


def _field_name(name: str, value: Any, requested: Collection[str]) -> str:
    """Return a field's name. Row times are called `time`, unless the setup asks for them by the name they have."""
    if not isinstance(value, RowTimes):
        return name
    return f"{name} [s]" if name.casefold() in requested else "time [s]"


def _simulink_signals(struct: Tree) -> list[Tree]:
    """Return the signals of a structure that Simulink logged, or none for any other struct."""
    signals = struct.get("signals")
    if not isinstance(signals, list):
        signals = [signals]
    return signals if all(map(_is_simulink_signal, signals)) else []


def _is_simulink_signal(value: Any) -> bool:
    return isinstance(value, dict) and "values" in value and ("dimensions" in value or "label" in value)


def _unpack_simulink(struct: Tree, requested: Collection[str], source: str, notices: list[Notice]) -> Tree:
    """Return Simulink's structure with a field for each signal, and with its time marked as theirs."""
    signals = _simulink_signals(struct)
    fields = {name: value for name, value in struct.items() if name not in ("signals", "time")}
    time = struct.get("time")
    if isinstance(time, np.ndarray) and time.size > 1:
        fields["time"] = time.astype(float).view(RowTimes)

    names = []
    for number, signal in enumerate(signals, 1):
        name = _signal_label(signal)
        if not name:
            name = _UNNAMED_SIGNAL if len(signals) == 1 else f"signal{number}"
        if name in fields or name == "time":
            name = f"{name}#{number}"
        names.append(name)
        fields[name] = _one_row_per_sample(signal["values"])

    is_values_requested = any(re.fullmatch(r"values(\[\d+])?", name) for name in requested)
    if is_values_requested and _UNNAMED_SIGNAL not in fields:
        fields[_UNNAMED_SIGNAL] = fields[names[0]]
        if len(signals) > 1:
            cause = f"'values' under [columns] was taken as the first of {len(signals)} signals, '{names[0]}'"
            notices.append(Notice("assumed", f"{source}: {cause}. Name the signal itself."))
    return fields


def _signal_label(signal: Tree) -> str:
    """Return a signal's label, or else its plot's title, or else the last part of its block's path, or nothing."""
    for key in ("label", "title", "blockName"):
        text = signal.get(key)
        if isinstance(text, str) and text.strip():
            if text == signal.get("blockName"):
                text = text.rpartition("/")[2]
            return " ".join(text.split()).strip("<>")
    return ""


def _one_row_per_sample(values: Any) -> Any:
    """Return a signal that was logged as a matrix for each sample, with time last, as (samples, entries)."""
    if isinstance(values, np.ndarray) and values.ndim == 3:
        return values.reshape(-1, values.shape[2], order="F").T
    return values


def group_by_clock(record: Tree) -> dict[str, Tree]:
    """Return, by the name of each clock in a flattened record, the other fields of its struct or timetable.

    A field belongs to the innermost struct that has a clock.
    """
    clock_by_prefix = {}
    for name, value in record.items():
        if isinstance(value, RowTimes):
            prefix = name[: name.rfind(".") + 1]
            clock_by_prefix[prefix] = name
    fields_by_clock: dict[str, Tree] = {clock: {} for clock in clock_by_prefix.values()}
    for name, value in record.items():
        prefixes = [prefix for prefix in clock_by_prefix if name.startswith(prefix)]
        if prefixes and name not in fields_by_clock:
            clock = clock_by_prefix[max(prefixes, key=len)]
            fields_by_clock[clock][name] = value
    return fields_by_clock

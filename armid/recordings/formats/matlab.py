"""MATLAB level 4, v5 and v7.3 files, in the layouts that labs keep."""

import importlib.util
import io
import itertools
import os
import pickle
import re
import struct
import subprocess
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from armid.arrays import Array
from armid.columns import split_unit, to_si
from armid.errors import ArmidError, Notice, listing
from armid.recordings.formats.kinarm_export import exported_sheets
from armid.recordings.formats.libraries import install_advice
from armid.recordings.formats.limits import MAX_COLUMNS, MAX_TRIALS, MAX_UNPACKED_BYTES, check_count, damaged
from armid.recordings.formats.matlab_clocks import by_clock, simplified
from armid.recordings.formats.matlab_values import Unread, leaves
from armid.recordings.formats.streams import Stream, join_streams, warn_of_skipped
from armid.recordings.sheet import Sheet
from armid.setup import Setup

Tree: TypeAlias = dict[str, Any]

_SHORTEST_CHANNEL = 5
_PERSONAL = ("experiment", "subject")  # never taken from a header unless [columns] asks


def is_matlab(content: bytes) -> bool:
    has_header = content.startswith(b"MATLAB") and content[126:128] in (b"IM", b"MI")
    return has_header or content.startswith(b"\x89HDF") or _is_level_4(content)


def _is_level_4(content: bytes) -> bool:
    """It has no mark, but starts with its first matrix's type, rows, columns, whether it is complex, and name."""
    for machine, order in enumerate("<>"):
        kind, rows, columns, is_complex, length = struct.unpack(f"{order}5I", content[:20].ljust(20, b"\xff"))
        if re.fullmatch(f"{machine}0[0-5][0-2]", f"{kind:04}") and max(rows, columns) < 2**31 and is_complex < 2:
            return re.fullmatch(rb"[A-Za-z]\w*\0", content[20 : 20 + length]) is not None
    return False


def load_variables(contents: Mapping[str, bytes]) -> dict[str, Tree]:
    """Each file's variables by its path, decoded by one child process with limits on its time and memory."""
    if not contents:
        return {}
    total, largest = sum(map(len, contents.values())), max(map(len, contents.values()))
    request = pickle.dumps((dict(contents), min(400 * 2**20 + 100 * largest, MAX_UNPACKED_BYTES)))
    command = [sys.executable, "-P", str(Path(__file__).with_name("matlab_worker.py"))]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    try:
        reply = subprocess.run(
            command, input=request, capture_output=True, env=environment, timeout=30 + total / 5e5
        ).stdout
    except subprocess.TimeoutExpired as late:
        reply = late.stdout or b""
    stream, trees = io.BytesIO(reply), {}
    for source in contents:
        try:
            trees[source] = pickle.load(stream)
        except (EOFError, pickle.UnpicklingError):
            raise damaged(source, "the decoder of MAT files crashed or hung on it") from None
        if isinstance(trees[source], str):
            raise damaged(source, trees[source])
    return trees


def merged_channels(trees: Mapping[str, Tree], expected: Collection[str]) -> Tree | None:
    """One tree from files that each hold other channels, named by their variable or their file; else None."""
    wanted, merged = {name.casefold() for name in expected}, {}
    for source, tree in trees.items():
        stem = Path(source).stem
        renamed = len(tree) == 1 and stem.casefold() in wanted
        for name, value in ({stem: next(iter(tree.values()))} if renamed else tree).items():
            if name in merged and name.casefold() in wanted - {"time"}:
                return None
            merged[name] = value
    return merged if len(trees) > 1 and len(wanted.intersection(map(str.casefold, merged))) > 1 else None


def matlab_sheets(tree: Tree, source: str, setup: Setup, notices: list[Notice]) -> list[Sheet]:
    """A sheet per trial, or one for a file of plain vectors."""
    skipped = {name: value for name, value in leaves(tree) if isinstance(value, Unread)}
    tree = simplified(tree, {str(name).casefold() for name in setup.columns.values()}, source, notices)
    if exams := exported_sheets(tree, source, setup, notices):
        warn_of_skipped(source, _reasons(skipped), notices)
        return exams
    top = dict(_flattened(tree))
    containers = {name: value for name, value in top.items() if _holds_trials(value)}
    pose = [str(setup.columns.get(name, name)).casefold() for name in ("x", "q1")]
    records, told = [tree], []
    if containers and _named(top, pose) is None:
        name = max(containers, key=lambda key: _size(containers[key]))
        told = [name]
        if others := [
            key for key in containers if key != name and 10 * _size(containers[key]) > _size(containers[name])
        ]:
            told += others
            unread = listing(f"'{key}'" for key in others)
            notices.append(
                Notice("skipped", f"{source}: only '{name}' was read, not {unread}. Save each in its own file.")
            )
        check_count(count := len(containers[name]), MAX_TRIALS, "trials", source)
        records = [
            _trial_of(top, index, count) | (element if isinstance(element, dict) else {name: element})
            for index, element in enumerate(containers[name])
        ]
    flat = [dict(_flattened(record)) for record in records]
    trials = [trial for record in flat for trial in _split_trials(record, pose, setup, source)]
    made = [_sheet(trial, source, str(number), pose, setup, notices) for number, trial in enumerate(trials, 1)]
    if not (sheets := [sheet for sheet, _ in made if sheet]):
        skipped |= {name: _unused(name, v) for name, v in top.items() if isinstance(v, np.ndarray) and v.ndim > 2}
        found = f"It holds {listing(_reasons(skipped), 40)}. " if skipped else ""
        raise ArmidError(
            f"{source}: no numeric channels were found. {found}Save them as plain vectors, matrices, structs or "
            "cells, or export a table with writetable."
        )
    if empty := len(made) - len(sheets):
        notices.append(Notice("skipped", f"{source}: {empty} trials have no samples and were left out."))
    used = {name for _, names in made for name in names}.union(told)
    for record in (top, *flat):
        skipped |= {name: _unused(name, v) for name, v in record.items() if name not in used and _is_filled(v)}
    warn_of_skipped(source, _reasons(skipped), notices)
    return sheets


def _is_filled(value: Any) -> bool:
    return any(map(_is_filled, value)) if isinstance(value, list) else value is not None and np.size(value) > 0


def _unused(name: str, value: Any) -> Unread:
    if _is_constant(value) and _is_personal(name):
        return Unread("read only if [columns] names it")
    return Unread(f"of size {' by '.join(map(str, np.shape(value) if not isinstance(value, list) else [len(value)]))}")


def _reasons(skipped: Mapping[str, Unread]) -> list[str]:
    lacking = any(own.is_object for own in skipped.values()) and importlib.util.find_spec("matio") is None
    advice = f"; it {install_advice('mat-io', 'matlab')}" if lacking else ""
    return [f"'{name}' ({own.reason}{advice * own.is_object})" for name, own in skipped.items()]


def _flattened(tree: Tree, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value


def _size(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return value.size if isinstance(value, np.ndarray) else 0


def _holds_trials(value: Any) -> bool:
    """A struct array, or a cell array of structs or of matrices."""
    return isinstance(value, list) and any(
        _size(item) > 2 * _SHORTEST_CHANNEL and (isinstance(item, dict) or np.ndim(item) == 2)
        for item in value
        if not isinstance(item, list)
    )


def _named(record: Tree, names: Collection[str]) -> Any:
    wanted = {split_unit(name)[0] for name in names}
    return next((value for name, value in record.items() if _spellings(name) & wanted), None)


def _spellings(name: str) -> set[str]:
    bare = split_unit(name)[0].casefold()
    return {bare, bare.rpartition(".")[2]}


def _is_personal(name: str) -> bool:
    return bool(set(name.casefold().split(".")) & set(_PERSONAL))


def _trial_of(record: Tree, index: int, count: int, shape: tuple[int, ...] = (), axis: int = 0) -> Tree:
    """What belongs to one of `count` trials: its slice of matrices of `shape`, its entry of lists, and all constants."""
    own = {}
    for name, value in record.items():
        if isinstance(value, np.ndarray) and value.ndim == 2:
            if value.shape in (shape, shape[::-1]):
                own[name] = (value if value.shape == shape else value.T).take(index, axis)
        elif isinstance(value, list) or np.ndim(value) == 1:
            is_clock = len(shape) == 2 and shape[0] == shape[1] and name.casefold() == "time"
            if not _holds_trials(value):
                own[name] = value[index] if len(value) == count and not is_clock else value
        else:
            own[name] = value
    return own


def _split_trials(record: Tree, pose: list[str], setup: Setup, source: str) -> list[Tree]:
    """The trials of a record that has a matrix or a cell array per channel; otherwise the record itself."""
    guide = _named(record, pose)
    if any(
        _is_array(own) and own.ndim == 2 and max(own.shape) == len(record[clock])
        for clock, entries in by_clock(record).items()
        for own in entries.values()
    ):
        return [record]  # the columns of a signal are its axes, and not trials
    if guide is None:
        alike = Counter(
            v.shape for v in record.values() if isinstance(v, np.ndarray) and v.ndim == 2 and min(v.shape) > 3
        )
        guide = next((v for v in record.values() if isinstance(v, np.ndarray) and alike[v.shape] > 1), None)
    if guide is None:
        guide = next(
            (v for v in record.values() if isinstance(v, list) and _size(v) > _SHORTEST_CHANNEL * len(v)), None
        )
    if isinstance(guide, list):
        check_count(len(guide), MAX_TRIALS, "trials", source)
        return [_trial_of(record, index, len(guide)) for index in range(len(guide))]
    if np.ndim(guide) != 2:
        return [record]
    axis = _trial_axis(guide, _named(record, [str(setup.columns.get("time", "time")).casefold()]))
    check_count(guide.shape[axis], MAX_TRIALS, "trials", source)
    return [_trial_of(record, index, guide.shape[axis], guide.shape, axis) for index in range(guide.shape[axis])]


def _trial_axis(matrix: Array, time: Any) -> int:
    """Time runs along the axis that a time vector fits, or else the one along which the channel bends least."""
    if isinstance(time, np.ndarray) and time.ndim == 1 and matrix.shape.count(len(time)) == 1:
        return 1 - matrix.shape.index(len(time))
    if min(matrix.shape) < 4 * _SHORTEST_CHANNEL:
        return int(np.argmin(matrix.shape))
    with np.errstate(all="ignore"):
        return int(
            np.argmax([np.nan_to_num(np.abs(np.diff(matrix.astype(float), 2, axis=axis))).mean() for axis in (0, 1)])
        )


def _sheet(
    record: Tree, source: str, number: str, pose: list[str], setup: Setup, notices: list[Notice]
) -> tuple[Sheet | None, list[str]]:
    """Vectors of the trial's length, each column of such matrices, and constants; and which entries these are.

    There is no sheet if there are no samples.
    """
    asked = {str(name).casefold() for name in setup.columns.values()}
    constants = {
        name: np.array(value, dtype=object if isinstance(value, str) else None)
        for name, value in record.items()
        if _is_constant(value) and (name.casefold() in asked or not _is_personal(name))
    }
    timed = by_clock(record)
    if any(not np.array_equal(record[one], record[other]) for one, other in itertools.pairwise(timed)):
        sheet, used = _on_own_clocks(record, timed, source, notices)
        count = len(sheet.cells(0, False))
    else:
        copies = [name for name in timed if split_unit(name)[0].casefold() not in asked]
        copies = copies[1:] if len(copies) == len(timed) else copies
        record = {name: value for name, value in record.items() if name not in copies}
        arrays = {name: value for name, value in record.items() if _is_array(value)}
        guide = _named(arrays, pose)
        if guide is None:
            guide = next((record[name] for name in timed if name in record), None)
        length = max(np.shape(max(arrays.values(), key=np.size, default=[]) if guide is None else guide))
        if length < _SHORTEST_CHANNEL:
            return None, []
        channels, used = _channels(record, length, source)
        lengths = {np.size(_named(arrays, [str(name).casefold()])) for name in setup.clocks.values()} - {length, 1}
        main = next(iter(channels.values())) if guide is None or guide.ndim > 1 else guide
        if not (count := int(np.flatnonzero(main == main).max(initial=-1)) + 1):  # shorter trials are padded with NaN
            return None, []
        for own, entries in (_channels(record, other, source) for other in sorted(lengths)):  # on clocks of their own
            channels, used, count = channels | own, used + entries, max(count, *lengths)
        columns, used = [_padded(column, count) for column in channels.values()], [*used, *copies]
        sheet = Sheet(source, list(channels), lambda at, _: columns[at][:count], nested=True)
    fixed, first = list(constants.values()), len(sheet.names)

    def cells(at: int, as_text: bool) -> Array:
        return sheet.cells(at, as_text) if at < first else np.broadcast_to(fixed[at - first], count)

    headings = [_heading(name) for name in (*sheet.names, *constants)]
    names, units = [name for name, _ in headings], [unit for _, unit in headings]
    units[: len(sheet.units[:1])] = sheet.units[:1]
    lists = _trigger_times(record, used, setup)
    events = {str(setup.trials.trigger): times.tolist() for times in lists.values()}
    whole = replace(sheet, names=names, units=units, cells=cells, labels={"trial": number}, events=events)
    return whole, [*used, *constants, *lists]


def _trigger_times(record: Tree, used: Collection[str], setup: Setup) -> dict[str, Array]:
    """The vector that [trials] trigger names, in s, if it is a list of times and no channel."""
    wanted = str(setup.trials.trigger).casefold()
    return {
        name: value[np.isfinite(value)] * (to_si(setup.units.time, "time") or 1.0)
        for name, value in record.items()
        if name not in used and _is_array(value) and value.ndim == 1 and wanted in _spellings(name)
    }


def _padded(column: Array, count: int) -> Array:
    if len(column) >= count:
        return column
    return np.append(column, np.full(count - len(column), "" if column.dtype.kind == "O" else np.nan))


def _heading(name: str) -> tuple[str, str]:
    """The name and the unit, where decoding has put one behind it."""
    return split_unit(name) if " [" in name else (name, "")


def _on_own_clocks(record: Tree, timed: dict[str, Tree], source: str, notices: list[Notice]) -> tuple[Sheet, list[str]]:
    streams, used = [], list(timed)
    for clock, entries in timed.items():
        channels, names = _channels(entries, len(record[clock]), source)
        columns = {name: values.view for name, values in channels.items()}
        streams.append(Stream(clock.rpartition(".")[0], np.asarray(record[clock]), columns))
        used += names
    return join_streams(streams, source, [], notices), used


def _channels(record: Tree, count: int, source: str) -> tuple[dict[str, Array], list[str]]:
    """The columns of `count` samples, and the entries that they come from."""
    channels, used = {}, []
    # Matrices come first, so that [columns] can count their columns from 0.
    for name, value in sorted(record.items(), key=lambda item: not _is_array(item[1]) or item[1].ndim == 1):
        if _is_array(value) and value.shape == (count,):
            channels[name] = np.asarray(value)
        elif _is_array(value) and count in value.shape:
            columns = value if value.shape[1] == count else value.T
            check_count(len(columns), MAX_COLUMNS, "columns", source)
            bare, unit = _heading(name)
            channels |= {f"{bare}[{at}]" + f" [{unit}]" * bool(unit): column for at, column in enumerate(columns)}
        elif isinstance(value, list) and len(value) == count and all(map(_is_label, value)):
            channels[name] = np.array([item if isinstance(item, str) else "" for item in value], dtype=object)
        else:
            continue
        used.append(name)
    return channels, used


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and 0 < value.ndim < 3


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or not _is_filled(value)


def _is_constant(value: Any) -> bool:
    return isinstance(value, str | np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0)

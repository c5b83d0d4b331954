"""Files or worksheets that hold different signals of one recording, as one sheet."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import LABELS
from armid.errors import ArmidError, Notice
from armid.recordings.cell_text import is_value
from armid.recordings.clocks import read_clock, unwrap_clock
from armid.recordings.sheet import Sheet
from armid.setup import UNUSED, Setup


def _has(sheet: Sheet, setup: Setup, *roles: str) -> bool:
    names = (setup.columns.get(role, role) for role in roles)
    return any(isinstance(name, int) or sheet.find(name) is not None for name in names)


def _clock_name(sheet: Sheet, setup: Setup) -> list[str | int]:
    """The name of the file's clock, if it has one: `time`, or else one that [clocks] gives."""
    names = [setup.columns.get("time", "time"), *(name for key, name in setup.clocks.items() if key != UNUSED)]
    return [name for name in names if sheet.find(name) is not None][:1]


def are_halves(sheets: Sequence[Sheet], setup: Setup) -> bool:
    """Whether one file has only the motion and another only the load, so that they can only be meant together."""
    motion, load = ([_has(sheet, setup, *roles) for sheet in sheets] for roles in (("x", "q1"), ("fx", "tau1")))
    return sum(motion) == sum(load) == 1 and motion != load and all(_clock_name(sheet, setup) for sheet in sheets)


def joined(sheets: Sequence[Sheet], setup: Setup, notices: list[Notice]) -> Sheet:
    """Each file's rows, blank in the others' columns, in order of `time` (s). A column is named FILE.COLUMN, or SHEET.COLUMN."""
    names = [(*_clock_name(sheet, setup), setup.columns.get("time", "time"))[0] for sheet in sheets]
    purpose = "by which [recording] join matches the files"
    clocks = [sheet.require(name, purpose) for sheet, name in zip(sheets, names, strict=True)]
    origin = read_clock(sheets[0], clocks[0], setup, notices).origin
    read = [read_clock(sheet, at, setup, notices, origin) for sheet, at in zip(sheets, clocks, strict=True)]
    by_trial = all(_has(sheet, setup, "trial") for sheet in sheets)
    times = [clock.seconds if by_trial else unwrap_clock(clock.seconds, clock) for clock in read]
    labels = [str(setup.columns.get(label, label)).casefold() for label in ("trial", *LABELS)]
    paths, _, titles = zip(*(sheet.source.partition(", sheet '") for sheet in sheets), strict=True)
    is_one_file = len(set(paths)) == 1
    parts_named = [title[:-1] if is_one_file else Path(path).stem for path, title in zip(paths, titles, strict=True)]
    columns: dict[str, dict[int, int]] = {}
    for index, sheet in enumerate(sheets):
        for column, name in enumerate(sheet.names):
            if column != clocks[index]:
                is_label = name.strip().casefold() in labels
                columns.setdefault(name if is_label else f"{parts_named[index]}.{name}", {})[index] = column
    time, bounds = np.concatenate(times), np.cumsum([0, *map(len, times)])
    if not by_trial and any((np.diff(own) < 0).any() for own in times):
        raise ArmidError(
            f"{sheets[0].source}: time runs backwards in a file that is to be joined. Put the files on one clock, or give "
            "each a trial column."
        )
    order = _by_trial(sheets, times, setup) if by_trial else np.argsort(time, kind="stable")
    parts = list(columns.values())

    def cells(column: int, as_text: bool) -> Array:
        if column == 0:
            return time[order]
        if not as_text and any(_is_text(sheets[index], own) for index, own in parts[column - 1].items()):
            as_text = True
        whole = np.full(len(time), "" if as_text else np.nan, dtype=object if as_text else float)
        for index, (start, stop) in enumerate(itertools.pairwise(bounds)):
            if (own := parts[column - 1].get(index)) is not None:
                whole[start:stop] = sheets[index].texts(own) if as_text else sheets[index].numbers(own)
        return whole[order]

    units = ["s", *(next(sheets[index].unit(column) for index, column in own.items()) for own in parts)]
    return Sheet(paths[0] if is_one_file else str(Path(paths[0]).parent), ["time", *columns], cells, units, nested=True)


def _is_text(sheet: Sheet, column: int) -> bool:
    """Whether it holds markers, and not numbers among which one is damaged."""
    if sheet.cells(column, False).dtype.kind in "fiub":
        return False
    texts = sheet.texts(column)
    return not any(map(is_value, texts[texts != ""][:100]))


def _by_trial(sheets: Sequence[Sheet], times: Sequence[Array], setup: Setup) -> Array:
    """The rows of all files by trial and then by time; or as they are, if trials are numbered afresh."""
    trials = [sheet.texts(sheet.require(setup.columns.get("trial", "trial"), "in every file")) for sheet in sheets]
    numbers = {name: at for at, name in enumerate(dict.fromkeys(itertools.chain(*trials)))}
    if any(len(run_bounds(own)) - 1 > len(set(own)) for own in trials) or any(
        ((np.diff(time) < 0) & (own[1:] == own[:-1])).any() for time, own in zip(times, trials, strict=True)
    ):
        return np.arange(sum(map(len, times)))
    return np.lexsort((np.concatenate(times), np.array([numbers[name] for name in itertools.chain(*trials)])))


def for_joined(sheet: Sheet, setup: Setup) -> Setup:
    """The setup of the joined sheet, whose clock is named and in seconds already."""
    if any(isinstance(name, int) for role, name in setup.columns.items() if role != "time"):
        raise ArmidError(
            '[recording] join needs columns by name, such as fx = "wrench.x", since each file counts its own.'
        )
    columns = {key: name for key, name in setup.columns.items() if key != "time"}
    clocks = {key: name for key, name in setup.clocks.items() if sheet.find(name) is not None}
    return setup.changed({"columns": columns, "clocks": clocks, "units.time": "s"})

"""Reads LabChart's text export: blocks of samples, each under lines such as Interval=, ChannelTitle= and Range=."""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from armid.columns import to_si
from armid.errors import ArmidError
from armid.recordings.cell_text import number_or_nan
from armid.recordings.formats.grid import Grid, cell_or_blank, filled_width, pad_cells, trim_cells
from armid.recordings.formats.headers import Header
from armid.recordings.formats.limits import MAX_TRIALS, MIN_SAMPLING_INTERVAL, check_count
from armid.recordings.formats.table import build_sheet
from armid.recordings.sheet import Sheet

_KEY = re.compile(r"[A-Za-z]+=")
_TITLES_KEY = "ChannelTitle="
_UNTITLED_COLUMNS = ("time", "date")  # which the export may put before the channels
_INTERVAL_TOLERANCE = 0.01  # relative, between the stated interval and the step of the times, which are rounded


def read_labchart(grid: Grid, expected: Collection[str]) -> list[Sheet]:
    """Return one sheet for each block, or none if this is another format."""
    first_key_lines = itertools.takewhile(_KEY.match, grid.lines)
    if grid.is_space_separated or not any(line.startswith(_TITLES_KEY) for line in first_key_lines):
        return []
    sheets: list[Sheet] = []
    properties: dict[str, list[str]] = {}
    start = 0
    for are_keys, lines in itertools.groupby(grid.lines, lambda line: _KEY.match(line) is not None):
        stop = start + len(list(lines))
        if are_keys:
            properties = {_TITLES_KEY: properties.get(_TITLES_KEY, [])}  # only the titles carry over to a later block
            for row in range(start, stop):
                key, *values = grid.cells(row)
                properties[key] = values
        else:
            sheets.append(_read_block(grid.slice(start, stop), properties, expected))
            check_count(len(sheets), MAX_TRIALS, "trials", grid.source)
        start = stop
    return sheets


def _read_block(body: Grid, properties: Mapping[str, list[str]], expected: Collection[str]) -> Sheet:
    titles = trim_cells(properties[_TITLES_KEY])
    untitled_count = _count_untitled_columns(body, len(titles))

    interval_text, _, interval_unit = cell_or_blank(properties.get("Interval=", []), 0).partition(" ")
    stated_interval = number_or_nan(interval_text)
    interval = stated_interval * (to_si(interval_unit or "s", "time") or math.nan)
    rate = 1 / interval if MIN_SAMPLING_INTERVAL < interval < math.inf else None

    # The column of times is in seconds, or else in the unit of the interval. Its first step shows which.
    first_step = number_or_nan(body.cell(1, 0)) - number_or_nan(body.cell(0, 0))
    is_in_interval_unit = math.isclose(first_step, stated_interval, rel_tol=_INTERVAL_TOLERANCE)
    time_unit = interval_unit if interval_unit != "s" and is_in_interval_unit else ""
    untitled_units = [time_unit, ""]

    header = Header(
        names=[*_UNTITLED_COLUMNS[:untitled_count], *titles, "Comment"],
        units=[*untitled_units[:untitled_count], *_channel_units(properties, len(titles))],
        rate=rate,
    )
    aliases = {_TITLES_KEY: 0} if untitled_count else {}  # the key stands above the times, as if it were their heading
    return replace(build_sheet(body, header, expected), aliases=aliases)


def _count_untitled_columns(body: Grid, channel_count: int) -> int:
    """Count the columns before the channels, by how many more values than channels the first row has."""
    values = list(itertools.takewhile(lambda cell: not cell.startswith("#"), body.cells(0)))  # up to its comments
    untitled_count = max(filled_width(values) - channel_count, 0)
    if len(values) > channel_count and not values[-1]:  # the last channel may be blank in this row
        untitled_count = max(untitled_count, 1)
    if untitled_count > len(_UNTITLED_COLUMNS) or len(values) < channel_count:
        raise ArmidError(
            f"{body.place(0)}: the row has {len(values)} values, but there are {channel_count} channels. Export it again."
        )
    return untitled_count


def _channel_units(properties: Mapping[str, list[str]], channel_count: int) -> list[str]:
    """Return each channel's UnitName or, where that is blank or *, the unit of its Range, such as '10.000 V'."""
    unit_names = pad_cells(properties.get("UnitName=", []), channel_count)
    ranges = pad_cells(properties.get("Range=", []), channel_count)
    return [name.strip("*") or span.partition(" ")[2] for name, span in zip(unit_names, ranges, strict=True)]

"""Lab Streaming Layer's XDF files, through pyxdf."""

import io
from collections import Counter
from typing import Any

import numpy as np

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.recordings.formats.libraries import decoding, library
from armid.recordings.formats.streams import Stream, find_clock_reset, join_streams
from armid.recordings.sheet import Sheet

MAGIC = b"XDF:"

_BLOCK = 50  # samples whose median delay tells a lasting shift from jitter
_MOST_STRETCHES = 400


def read_xdf(content: bytes, source: str, notices: list[Notice]) -> Sheet:
    """Every stream, on the recording computer's clock."""
    pyxdf = library("pyxdf", "pyxdf", "xdf", source)
    whole = _whole_chunks(content)
    with decoding(source, "its XDF chunks", "pyxdf") as complaints:
        # pyxdf's own removal of jitter closes up any dropout of under 500 samples, which shifts all the others.
        found, _ = pyxdf.load_xdf(io.BytesIO(content[:whole]), dejitter_timestamps=False)
        origin = min((own["time_stamps"][0] for own in found if len(own["time_stamps"])), default=0.0)
        names = _distinct([_entry(own["info"], "name") or "stream" for own in found])
        streams = [_stream(own, name, origin) for own, name in zip(found, names, strict=True)]
    if whole < len(content) or any(record.levelname == "ERROR" for record in complaints):
        notices.append(Notice("skipped", f"{source}: the file is cut short or damaged, and that part was left out."))
    filled = {name: own for name, own in zip(names, found, strict=True) if len(own["time_stamps"])}
    loose = [name for name, own in filled.items() if not len(own["clock_times"])]
    if loose and len({_entry(own["info"], "hostname") for own in filled.values()}) > 1:
        cause = f"the streams come from several computers, and there are no clock offsets for {listing(loose)}"
        notices.append(Notice("assumed", f"{source}: {cause}. Their clocks were taken to agree: check that they do."))
    return join_streams(streams, source, [], notices)


def _whole_chunks(content: bytes) -> int:
    """The length without a last chunk that is cut short, whose last sample pyxdf would fill up with older bytes."""
    at = len(MAGIC)
    while at < len(content) and (width := content[at]) in (1, 4, 8):
        end = at + 1 + width + int.from_bytes(content[at + 1 : at + 1 + width], "little")
        if end > len(content):
            return at
        at = end
    return len(content)


def _children(node: Any, tag: str) -> list[Any]:
    return node.get(tag, []) if isinstance(node, dict) else []


def _entry(node: Any, tag: str) -> str:
    return next((text.strip() for text in _children(node, tag) if isinstance(text, str)), "")


def _distinct(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}#{number}" for number, name in enumerate(names, 1)]


def _stream(found: dict[str, Any], name: str, origin: float) -> Stream:
    info, time = found["info"], found["time_stamps"] - origin
    if not len(time):
        return Stream(name, time, {})
    is_text = isinstance(found["time_series"], list)
    values = np.array(found["time_series"], dtype=object) if is_text else found["time_series"]
    described = [c for d in _children(info, "desc") for g in _children(d, "channels") for c in _children(g, "channel")]
    if len(described) != (count := values.shape[1]):
        described = [None] * count
    labels = [_entry(channel, "label") for channel in described]
    names = _distinct(
        [f"{name}.{label}" if label else name if count == 1 else f"{name}[{at}]" for at, label in enumerate(labels)]
    )
    if float(_entry(info, "nominal_srate")) > 0 and np.isfinite(time).all() and find_clock_reset(time) is None:
        time = _without_jitter(time)
    return Stream(
        name,
        time,
        {own: column.view for own, column in zip(names, values.T, strict=True)},
        {own: _entry(channel, "unit") for own, channel in zip(names, described, strict=True)},
    )


def _without_jitter(stamps: Array) -> Array:
    """Even steps in each stretch that a line fits but for jitter. What no line fits keeps its stamps."""
    even, stretches = stamps.copy(), [(0, len(stamps))]
    for _ in range(_MOST_STRETCHES):
        if not stretches:
            break
        start, stop = stretches.pop()
        if stop - start < 4 * _BLOCK:
            continue
        own, index = stamps[start:stop], np.arange(stop - start)
        step, first = np.polyfit(index, own, 1)
        if _is_jitter(own - (line := first + step * index), step):
            even[start:stop] = line
        else:
            cut = start + 1 + int(np.argmax(np.diff(own)))
            stretches += [(start, cut), (cut, stop)]
    return np.sort(even)  # the samples are in order, even where their stamps are not


def _is_jitter(late: Array, step: float) -> bool:
    """Whether delays neither shift for good, as they do at a dropout, nor stand far out anywhere."""
    edges = np.append(np.arange(0, len(late) - _BLOCK, _BLOCK), len(late) - _BLOCK)
    shifts = np.median(late[edges[:, None] + np.arange(_BLOCK)], axis=1)
    changes = np.diff(shifts)
    noise = np.median(np.abs(changes - np.median(changes)))
    is_level = np.abs(shifts - np.median(shifts)).max() < step / 4 + 5 * noise
    return bool(is_level and np.abs(late).max() < step / 2 + 10 * np.median(np.abs(late)))

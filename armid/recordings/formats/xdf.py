"""Read Lab Streaming Layer's XDF files, through pyxdf.

pyxdf brings the streams onto the recording computer's clock, and removes the jitter from their stamps by fitting a line
between one break and the next. By default it does so for every stream that states a rate, and takes only a pause of a
second or more for a break. That would move markers, and close up shorter dropouts, which shifts all the other samples.
So this module chooses which streams pyxdf dejitters, and tells it how long a break is in each.
"""

import io
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from armid.arrays import Array
from armid.errors import Notice, listing
from armid.recordings.formats.libraries import decoding, import_optional
from armid.recordings.formats.streams import Stream, find_clock_reset, join_streams, make_distinct
from armid.recordings.sheet import Sheet

MAGIC = b"XDF:"

_XdfStream: TypeAlias = dict[str, Any]  # a stream as pyxdf returns it

# In Hz. No signal of a perturbed limb is sampled more slowly, so such a stream is taken for markers.
_MIN_SIGNAL_RATE = 10.0
# Fewer samples than this are too few to tell jitter from uneven sampling.
_MIN_SIGNAL_SAMPLES = 200
# One lost sample doubles a step, so a step that is this many times the nominal one is nearer to a dropout than to none.
_DROPOUT_STEPS = 1.5
# Stamps that are late by jitter catch up within this many samples, which is several of a device's usual chunks.
_JITTER_WINDOW = 500
# A short stream is cut into this many windows all the same, so that their median can ignore one with a dropout.
_MIN_WINDOWS = 4
# A step must be this many times longer than the jitter explains to count as a break, so that a tie is none.
_JITTER_MARGIN = 1.1


def read_xdf(content: bytes, source: str, notices: list[Notice]) -> Sheet:
    """Return one sheet with every stream, on the recording computer's clock."""
    pyxdf = import_optional("pyxdf", "pyxdf", "xdf", source)
    whole_chunks = _drop_cut_chunk(content)
    with decoding(source, "its XDF chunks", "pyxdf") as complaints:
        recorded, _ = pyxdf.load_xdf(io.BytesIO(whole_chunks), dejitter_timestamps=False)
        names = make_distinct([_xml_text(stream["info"], "name") or "stream" for stream in recorded])
        filled = {name: stream for name, stream in zip(names, recorded, strict=True) if len(stream["time_stamps"])}
        origin = min((stream["time_stamps"][0] for stream in filled.values()), default=0.0)
        streams = []
        for name, stream in zip(names, recorded, strict=True):
            stamps = _choose_stamps(pyxdf, whole_chunks, stream)
            streams.append(_convert_stream(stream, name, stamps - origin))
    if len(whole_chunks) < len(content) or any(record.levelname == "ERROR" for record in complaints):
        notices.append(Notice("skipped", f"{source}: the file is cut short or damaged, and that part was left out."))
    _check_clock_offsets(filled, source, notices)
    return join_streams(streams, source, [], notices)


def _drop_cut_chunk(content: bytes) -> bytes:
    """Return the file without a last chunk that is cut short, whose last sample pyxdf would fill up with older bytes.

    A chunk starts with a byte that says whether its length takes 1, 4 or 8 bytes, and then that length.
    """
    chunk_start = len(MAGIC)
    while chunk_start < len(content) and content[chunk_start] in (1, 4, 8):
        body_start = chunk_start + 1 + content[chunk_start]
        chunk_end = body_start + int.from_bytes(content[chunk_start + 1 : body_start], "little")
        if chunk_end > len(content):
            return content[:chunk_start]
        chunk_start = chunk_end
    return content


def _check_clock_offsets(streams: dict[str, _XdfStream], source: str, notices: list[Notice]) -> None:
    unsynchronised = [name for name, stream in streams.items() if not len(stream["clock_times"])]
    computers = {_xml_text(stream["info"], "hostname") for stream in streams.values()}
    if unsynchronised and len(computers) > 1:
        cause = f"the streams come from several computers, and there are no clock offsets for {listing(unsynchronised)}"
        notices.append(Notice("assumed", f"{source}: {cause}. Their clocks were taken to agree: check that they do."))


def _holds_text(stream: _XdfStream) -> bool:
    return isinstance(stream["time_series"], list)


def _choose_stamps(pyxdf: ModuleType, content: bytes, stream: _XdfStream) -> Array:
    """Return a stream's stamps: dejittered if it is a signal that lines fit, and otherwise as they were recorded."""
    stamps = stream["time_stamps"]
    rate = float(_xml_text(stream["info"], "nominal_srate"))
    # At a stated rate the samples are in order even where their stamps are not, so it is the stamps that are sorted.
    if _is_sampled_signal(stream, rate):
        dejittered = _dejitter(pyxdf, content, stream, _shortest_break(stamps, 1 / rate))
        if len(dejittered) == len(stamps) and _is_only_jitter(stamps - dejittered, 1 / rate):
            return np.sort(dejittered)
    if rate > 0 and np.isfinite(stamps).all() and find_clock_reset(stamps) is None:
        return np.sort(stamps)
    return stamps


def _is_sampled_signal(stream: _XdfStream, rate: float) -> bool:
    """Return whether a stream keeps its stated `rate` in Hz. Markers may state one too, though they are sparse."""
    stamps = stream["time_stamps"]
    if _holds_text(stream) or not rate >= _MIN_SIGNAL_RATE:
        return False
    if len(stamps) < _MIN_SIGNAL_SAMPLES or not np.isfinite(stamps).all():
        return False
    return bool(np.median(np.diff(stamps)) < _DROPOUT_STEPS / rate)


def _dejitter(pyxdf: ModuleType, content: bytes, stream: _XdfStream, shortest_break: float) -> Array:
    """Return the stream's stamps without jitter. It is loaded again, since pyxdf takes one length of break at a time."""
    (reloaded,), _ = pyxdf.load_xdf(
        io.BytesIO(content),
        select_streams=[stream["info"]["stream_id"]],
        jitter_break_threshold_seconds=shortest_break,
        jitter_break_threshold_samples=0,
    )
    return reloaded["time_stamps"]


def _shortest_break(stamps: Array, step: float) -> float:
    """Return the time in s between two stamps beyond which samples were lost, for a nominal `step` in s.

    Sample n is late by stamps[n] − n · step. After a dropout the stamps stay late, but after jitter they catch up. So
    the jitter is the most by which they ever catch up within a window, and only a longer pause is a dropout.
    """
    lateness = pd.Series(stamps - step * np.arange(len(stamps)))
    recent_peak = lateness.rolling(_JITTER_WINDOW, min_periods=1).max()
    jitter = float(np.max(recent_peak - lateness))
    return max(_DROPOUT_STEPS * step, step + _JITTER_MARGIN * jitter)


def _is_only_jitter(corrections: Array, step: float) -> bool:
    """Return whether the stamps were typically moved by no more than they scatter within a window, all in s.

    They move further if a dropout was closed up, or if the clock was set back.
    """
    windows = np.array_split(corrections, max(len(corrections) // _JITTER_WINDOW, _MIN_WINDOWS))
    scatter = np.median([np.ptp(window) for window in windows])
    return bool(np.median(np.abs(corrections)) <= scatter + step / 4)


def _convert_stream(stream: _XdfStream, name: str, time: Array) -> Stream:
    if not len(time):
        return Stream(name, time, {})
    values = np.array(stream["time_series"], dtype=object) if _holds_text(stream) else stream["time_series"]
    channel_count = values.shape[1]
    descriptions = _channel_descriptions(stream["info"])
    if len(descriptions) != channel_count:
        descriptions = [None] * channel_count

    column_names = []
    for index, description in enumerate(descriptions):
        label = _xml_text(description, "label")
        if label:
            column_names.append(f"{name}.{label}")
        elif channel_count == 1:
            column_names.append(name)
        else:
            column_names.append(f"{name}[{index}]")

    columns = {}
    units = {}
    for index, column_name in enumerate(make_distinct(column_names)):
        columns[column_name] = values[:, index].view
        units[column_name] = _xml_text(descriptions[index], "unit")
    return Stream(name, time, columns, units)


def _channel_descriptions(header: Any) -> list[Any]:
    """Return the elements desc/channels/channel of a stream's header."""
    descriptions = []
    for description in _xml_children(header, "desc"):
        for channels in _xml_children(description, "channels"):
            descriptions += _xml_children(channels, "channel")
    return descriptions


def _xml_children(element: Any, tag: str) -> list[Any]:
    return element.get(tag, []) if isinstance(element, dict) else []


def _xml_text(element: Any, tag: str) -> str:
    """Return the text of the first child with this tag that has any, or nothing."""
    texts = [child for child in _xml_children(element, tag) if isinstance(child, str)]
    return texts[0].strip() if texts else ""

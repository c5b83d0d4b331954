"""Read the C3D files that Dexterit-E writes: little-endian float32, with quirks that general C3D libraries reject.

A file is made of blocks of 512 bytes, which count from 1. The first is the header, which says where the parameters and
the frames start. A frame holds four numbers for each point (x, y, z and a residual), and then one for each analog channel.
"""

import math
import re
import struct
from dataclasses import dataclass, replace

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.recordings.formats.kinarm_trial import Event, Parameters, RawTrial, event_parameters
from armid.recordings.formats.limits import damaged, parsing

_BLOCK_BYTES = 512
_HEADER_FIELD_BYTES = 24  # up to and including the rate
_C3D_MARK = 0x50  # the file's second byte
_LAST_PARAMETER_BLOCK = 8  # the first byte is where the parameters start, which is soon after the header
_INTEL_PROCESSOR = 84  # the fourth byte of the parameters, in a file with little-endian numbers
_VALUES_PER_POINT = 4
_FLOAT_BYTES = 4
_FRAME_COUNT_WRAP = 2**16  # the header counts frames in 16 bits
_MAX_PARAMETER_BYTES = 2**16  # the distance to the next record has 16 bits too

_KINARM_WORDS = re.compile(rb"(?i:dexterit|kinarm)|(Right|Left)_(Hand[XY]|L[12]Ang)|TRIAL_NUM")
_PARAMETER_SEARCH_BYTES = 2**20

# A parameter's type is the size of its values in bytes, or −1 for text.
_TEXT_TYPE = -1
_NUMBER_TYPES = {1: "u1", 2: "<i2", 4: "<f4"}

# The section of events and ranges is announced in the header by a key, and then its block.
_EVENT_KEY_OFFSET = 294
_EVENT_KEY = 12345
_EVENT_SECTION_HEADER_BYTES = 11
_EVENT_BYTES_AFTER_LABEL = 9  # its time, and five bytes that are not needed


@dataclass(frozen=True)
class _Header:
    """The fields of the first block, in their order there. A negative `scale` means that the samples are floats."""

    parameter_block: int
    points: int
    analog_channels: int
    first_frame: int
    last_frame: int
    scale: float
    data_block: int
    samples_per_frame: int
    rate: float

    @property
    def values_per_frame(self) -> int:
        return _VALUES_PER_POINT * self.points + self.analog_channels


def is_c3d(content: bytes) -> bool:
    return len(content) > _HEADER_FIELD_BYTES and content[1] == _C3D_MARK and 1 <= content[0] <= _LAST_PARAMETER_BLOCK


def names_a_kinarm(content: bytes) -> bool:
    """Return whether a C3D file's parameters, which come first, name Dexterit-E or a channel that only it writes."""
    return _KINARM_WORDS.search(content, 0, _PARAMETER_SEARCH_BYTES) is not None


def read_c3d(content: bytes, place: str, name: str, common: RawTrial | None = None) -> RawTrial:
    """Return the trial in a file, completed by the exam's `common` parameters.

    A point NAME gives the channels NAMEX and NAMEY. `place` names the file in messages.
    """
    if not is_c3d(content):
        raise damaged(place, "it does not start as C3D does")
    with parsing(place, "its C3D header"):
        header = _Header(*struct.unpack_from("<Bx4H2xf2Hf", content))
        parameter_start = _block_start(header.parameter_block)
        if content[parameter_start + 3] != _INTEL_PROCESSOR or header.scale >= 0 or header.samples_per_frame > 1:
            raise ArmidError(f"{place}: this C3D file is damaged, or is not a KINARM's. Export it as a text table.")
        parameters = _parse_parameters(content, parameter_start + 4)
        trial = RawTrial(name, parameters | event_parameters(_parse_events(content)), {}, header.rate)
        if not header.values_per_frame:
            return trial.with_defaults(common)

        frames = _count_frames(content, header, trial, place)
        values = np.frombuffer(content, "<f4", frames * header.values_per_frame, _block_start(header.data_block))
        columns = values.reshape(frames, header.values_per_frame).T
        trial = trial.with_defaults(common)
        has_right_robot = trial.number("RIGHT_KINARM:IS_PRESENT") != 0
        channels = _name_channels(columns, header, parameters, has_right_robot)
    return replace(trial, channels={str(label): samples.copy for label, samples in channels.items()})


def _block_start(block: int) -> int:
    return (block - 1) * _BLOCK_BYTES


def _count_frames(content: bytes, header: _Header, trial: RawTrial, place: str) -> int:
    """Return the number of frames: those announced, and as many wraps of the header's count as the file's size shows."""
    last_frame = header.last_frame
    if last_frame == _FRAME_COUNT_WRAP - 1:
        last_frame = int(trial.number("POINT:LONG_FRAMES", last_frame))
    announced = max(last_frame - max(header.first_frame, 1) + 1, 0)

    frame_bytes = _FLOAT_BYTES * header.values_per_frame
    spare_bytes = len(content) - _block_start(header.data_block) - announced * frame_bytes
    wraps, padding = divmod(spare_bytes, _FRAME_COUNT_WRAP * frame_bytes)
    max_padding = 2 * _BLOCK_BYTES + frame_bytes
    if spare_bytes < 0 or padding > max_padding or header.data_block < 2:
        raise damaged(place, f"its size does not match the {announced} frames that it announces")
    return announced + wraps * _FRAME_COUNT_WRAP


def _name_channels(columns: Array, header: _Header, parameters: Parameters, has_right_robot: bool) -> dict[str, Array]:
    """Return the rows of `columns` (values per frame, frames) by name: the analog channels, then each point's x and y."""
    analog_labels = parameters.get("ANALOG:LABELS", [])[: header.analog_channels]
    channels = dict(zip(analog_labels, columns[_VALUES_PER_POINT * header.points :], strict=True))
    point_labels = [parameters["POINT:LABELS"][point] for point in range(header.points)]
    if point_labels and not has_right_robot:
        point_labels = ["Left_Hand"]  # a lab with only a left robot writes its hand first, whatever the label
    for point, label in enumerate(point_labels):
        channels[f"{label}X"] = columns[_VALUES_PER_POINT * point]
        channels[f"{label}Y"] = columns[_VALUES_PER_POINT * point + 1]
    return channels


def _parse_events(content: bytes) -> list[Event]:
    """Parse the section of events and ranges, if there is one. The EVENTS group cannot hold more than 255 events."""
    key, block = struct.unpack_from("<2H", content, _EVENT_KEY_OFFSET)
    if key != _EVENT_KEY:
        return []
    mark, count, label_bytes = struct.unpack_from("<c2x2H", content, _block_start(block))
    if mark != b"Z":
        raise ValueError("no section of events")
    events = []
    offset = _block_start(block) + _EVENT_SECTION_HEADER_BYTES
    for _ in range(count):
        label, time = struct.unpack_from(f"<{label_bytes}sf", content, offset)
        events.append(Event(label.decode("latin-1"), time))
        offset += label_bytes + _EVENT_BYTES_AFTER_LABEL
    return events


def _parse_parameters(content: bytes, offset: int) -> Parameters:
    """Parse the records of groups and parameters, which start at `offset` and may come in any order.

    Each has its name's length, its group's number (negative for a group itself), its name, the distance to the next
    record, and a body.
    """
    group_names = {}
    records = []
    while True:
        name_length, group = struct.unpack_from("bb", content, offset)
        if not name_length:
            break
        name_end = offset + 2 + abs(name_length)
        name = _decode_text(content[offset + 2 : name_end]).upper()
        (distance_to_next,) = struct.unpack_from("<H", content, name_end)
        if group < 0:
            group_names[-group] = name
        else:
            records.append((group, name, _parse_values(content, name_end + 2)))
        if not distance_to_next:
            break
        offset = name_end + distance_to_next
    return {f"{group_names.get(group)}:{name}": values for group, name, values in records}


def _parse_values(content: bytes, offset: int) -> list[str] | list[float]:
    """Parse a parameter's body: its type, its number of dimensions, the size of each, and the values."""
    value_type, dimensions = struct.unpack_from("bB", content, offset)
    start = offset + 2 + dimensions
    shape = content[offset + 2 : start]
    count = math.prod(shape)
    if count * abs(value_type) > min(len(content) - start, _MAX_PARAMETER_BYTES):
        raise ValueError("a parameter is longer than its record can be")
    if value_type != _TEXT_TYPE:
        return np.frombuffer(content, _NUMBER_TYPES[value_type], count, start).tolist()
    text_length = max(shape[0], 1) if dimensions else 1
    return [_decode_text(content[first : first + text_length]) for first in range(start, start + count, text_length)]


def _decode_text(padded: bytes) -> str:
    return padded.decode("latin-1").strip("\0 ")

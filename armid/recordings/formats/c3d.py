"""The C3D files that Dexterit-E writes: little-endian float32, with quirks that general C3D libraries reject."""

import math
import struct

import numpy as np

from armid.errors import ArmidError
from armid.recordings.formats.kinarm import Parameters, RawTrial
from armid.recordings.formats.limits import damaged, parsing

_BLOCK = 512
_COUNT_WRAPS = 2**16
_TYPES = {1: "u1", 2: "<i2", 4: "<f4"}


def is_c3d(content: bytes) -> bool:
    return len(content) > 24 and content[1] == 0x50 and 0 < content[0] < 9


def read_c3d(content: bytes, place: str, name: str) -> RawTrial:
    """One trial's parameter groups and channels. A point NAME gives the channels NAMEX and NAMEY."""
    if not is_c3d(content):
        raise damaged(place, "it does not start as C3D does")
    with parsing(place, "its C3D header"):
        points, analogs, first, last = struct.unpack_from("<4H", content, 2)
        scale, block, per_frame, rate = struct.unpack_from("<f2Hf", content, 12)
        if content[(content[0] - 1) * _BLOCK + 3] != 84 or scale >= 0 or per_frame > 1:
            raise ArmidError(f"{place}: this C3D file is damaged, or is not a KINARM's. Export it as a text table.")
        parameters = _parameters(content, (content[0] - 1) * _BLOCK + 4)
        width, start, frames = 4 * points + analogs, (block - 1) * _BLOCK, (last - first + 1) % _COUNT_WRAPS
        if not width:
            return RawTrial(name, parameters, {}, rate)
        spare = len(content) - start - 4 * width * frames
        if spare < 0 or spare % (4 * width * _COUNT_WRAPS) > 2 * _BLOCK + 4 * width or block < 2:
            raise damaged(place, f"its size does not match the {frames} frames that it announces")
        frames += spare // (4 * width * _COUNT_WRAPS) * _COUNT_WRAPS
        data = np.frombuffer(content, "<f4", frames * width, start).reshape(frames, width).T
        channels = dict(zip(parameters.get("ANALOG:LABELS", [])[:analogs], data[4 * points :], strict=True))
        for index in range(points):
            label = parameters["POINT:LABELS"][index]
            channels[f"{label}X"], channels[f"{label}Y"] = data[4 * index : 4 * index + 2]
    return RawTrial(name, parameters, {str(label): values.copy for label, values in channels.items()}, rate)


def _parameters(content: bytes, offset: int) -> Parameters:
    """Records of: name length, group number (negative for a group itself), name, distance to the next, body."""
    groups, found = {}, []
    while True:
        length, group = struct.unpack_from("bb", content, offset)
        if not length:
            break
        name = content[offset + 2 : offset + 2 + abs(length)].decode("latin-1").strip("\0 ").upper()
        offset += 2 + abs(length)
        (onward,) = struct.unpack_from("<H", content, offset)
        if group < 0:
            groups[-group] = name
        else:
            found.append((group, name, _values(content, offset + 2)))
        if not onward:
            break
        offset += onward
    return {f"{groups.get(group)}:{name}": values for group, name, values in found}


def _values(content: bytes, offset: int) -> list[str] | list[float]:
    kind, rank = struct.unpack_from("bB", content, offset)
    shape, start = content[offset + 2 : offset + 2 + rank], offset + 2 + rank
    count = math.prod(shape)
    if count * abs(kind) > min(len(content) - start, _COUNT_WRAPS):
        raise ValueError("a parameter is longer than its record can be")
    if kind != -1:
        return np.frombuffer(content, _TYPES[kind], count, start).tolist()
    width = max(shape[0], 1) if rank else 1
    return [content[at : at + width].decode("latin-1").strip("\0 ") for at in range(start, start + count, width)]

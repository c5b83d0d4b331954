"""Read KINARM exams: a `.zip` of C3D trials (version 1), or a `.kinarm` with a folder for each trial (version 2)."""

import functools
import struct
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath

import numpy as np

from armid.arrays import Array
from armid.errors import ArmidError
from armid.recordings.formats.c3d import read_c3d
from armid.recordings.formats.kinarm_trial import Event, Parameters, RawTrial, event_parameters
from armid.recordings.formats.limits import MAX_TRIALS, Archive, check_count, damaged, parsing

_COMMON = "common"  # the name of the file or folder that holds the parameters of the whole exam

# Each binary member of version 2 starts with the version of its layout.
_TABLE_VERSIONS = (2, 3)  # of parameters and events; the two are read alike
_CHANNEL_VERSIONS = (1,)
_RATE_OFFSET = 24  # bytes into header.bin, where the rate is a float32
_GROUP_RECORD = 1  # the type of a record that starts a group; 0 ends the table, and any other is a parameter
_TEXT_TYPE = 0
_NUMBER_TYPES = {1: "u1", 2: "<i4", 3: "<f4"}


class _Cursor:
    """A place in a binary member, from which int32s, UTF-16 strings and arrays are read in turn, never past the end."""

    def __init__(self, content: bytes, versions: tuple[int, ...]) -> None:
        self._content = content
        self._offset = 0
        if self.read_integer() not in versions:
            raise ValueError("unknown layout")

    @property
    def is_at_end(self) -> bool:
        return self._offset == len(self._content)

    def read_integer(self) -> int:
        (value,) = struct.unpack_from("<i", self._content, self._offset)
        self._offset += 4
        return value

    def read_array(self, dtype: str, count: int) -> Array:
        if count < 0:
            raise ValueError("negative count")
        values = np.frombuffer(self._content, dtype, count, self._offset)
        self._offset += values.nbytes
        return values

    def read_string(self) -> str:
        length = self.read_integer()
        return self.read_array("<u2", length).tobytes().decode("utf-16-le", "replace")


def read_exam(archive: Archive) -> list[RawTrial]:
    """Return every trial of the exam, each completed by the exam's common parameters."""
    c3d_files, folders = _find_trials(archive)

    common = None
    common_files = [path for path in c3d_files if path.stem == _COMMON]
    if common_files:
        common = _read_c3d_member(archive, common_files[0], None)
    elif _COMMON in folders:
        common = _read_folder(archive, _COMMON, folders[_COMMON])

    trials = [_read_c3d_member(archive, path, common) for path in c3d_files if path.stem != _COMMON]
    for name, paths in folders.items():
        if name != _COMMON:
            trials.append(_read_folder(archive, name, paths).with_defaults(common))
    return sorted(trials, key=lambda trial: trial.stem)


def _find_trials(archive: Archive) -> tuple[list[PurePosixPath], dict[str, list[PurePosixPath]]]:
    """Return what the exam's folder `raw` holds: its C3D files, and the members of each folder in it."""
    c3d_files = []
    folders: dict[str, list[PurePosixPath]] = defaultdict(list)
    raw_folders = set()
    for path in map(PurePosixPath, archive.members):
        if path.parent.name == "raw" and path.suffix.lower() == ".c3d" and not path.name.startswith("."):
            c3d_files.append(path)
            raw_folders.add(path.parent)
        elif path.parent.parent.name == "raw":
            folders[path.parent.name].append(path)
            raw_folders.add(path.parent.parent)
    check_count(len(c3d_files) + len(folders), MAX_TRIALS, "trials", archive.source)
    if not raw_folders:
        raise ArmidError(
            f"{archive.source}: this zip file is neither a KINARM exam, which has a raw folder, nor a workbook. "
            "Unpack it and name the recordings inside."
        )
    if len(raw_folders) > 1:
        raise ArmidError(f"{archive.source}: this zip file holds several exams. Give each in a zip file of its own.")
    return c3d_files, folders


def _read_c3d_member(archive: Archive, path: PurePosixPath, common: RawTrial | None) -> RawTrial:
    return read_c3d(archive.read(str(path)), f"{archive.source}, {path}", path.stem, common)


def _read_folder(archive: Archive, name: str, paths: list[PurePosixPath]) -> RawTrial:
    """Return the trial in one folder of version 2. Its channels are unpacked only when they are asked for."""
    members = {path.name: str(path) for path in paths}
    with parsing(archive.source, f"trial {name}"):
        parameters = _parse_parameters(archive.read(members["parameters.bin"]))
        rate = np.nan
        if "header.bin" in members:
            (rate,) = struct.unpack_from("<f", archive.read(members["header.bin"]), _RATE_OFFSET)
        if "examevents.bin" in members:
            parameters |= event_parameters(_parse_events(archive.read(members["examevents.bin"])))

    channels: dict[str, Callable[[], Array]] = {}
    for path in paths:
        if path.suffix == ".kinematics":
            channels[path.stem] = functools.partial(_read_channel, archive, str(path), axis=None)
        elif path.suffix == ".position":
            channels[f"{path.stem}X"] = functools.partial(_read_channel, archive, str(path), axis=0)
            channels[f"{path.stem}Y"] = functools.partial(_read_channel, archive, str(path), axis=1)
    return RawTrial(name, parameters, channels, rate)


def _read_channel(archive: Archive, member: str, axis: int | None) -> Array:
    """Return the samples of a `.kinematics` member, or with an `axis` those of a `.position`, which holds pairs."""
    leading_strings = 3 if axis is None else 2
    values_per_sample = 1 if axis is None else 2
    with parsing(archive.source, member):
        cursor = _Cursor(archive.read(member), _CHANNEL_VERSIONS)
        for _ in range(leading_strings):
            cursor.read_string()
        samples = cursor.read_integer()
        values = cursor.read_array("<f4", samples * values_per_sample)
    if not cursor.is_at_end:
        raise damaged(archive.source, f"{member} is longer than it announces")
    return values if axis is None else values[axis::2]


def _parse_parameters(content: bytes) -> Parameters:
    """Parse parameters.bin, in which each group's record is followed by those of its parameters."""
    cursor = _Cursor(content, _TABLE_VERSIONS)
    parameters: Parameters = {}
    group = ""
    while not cursor.is_at_end:
        record_type = cursor.read_integer()
        if record_type == 0:
            break
        name = cursor.read_string().upper()
        cursor.read_string()  # its description
        if record_type == _GROUP_RECORD:
            group = name
            continue
        value_type = cursor.read_integer()
        count = cursor.read_integer()
        if value_type == _TEXT_TYPE:
            parameters[f"{group}:{name}"] = [cursor.read_string() for _ in range(count)]
        else:
            parameters[f"{group}:{name}"] = cursor.read_array(_NUMBER_TYPES[value_type], count).tolist()
    return parameters


def _parse_events(content: bytes) -> list[Event]:
    cursor = _Cursor(content, _TABLE_VERSIONS)
    events = []
    for _ in range(cursor.read_integer()):
        label = cursor.read_string()
        cursor.read_string()  # its description
        events.append(Event(label, cursor.read_array("<f4", 1).item()))
    return events

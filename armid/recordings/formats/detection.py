"""Lists the recordings in a folder, and opens each file with the reader that its content calls for."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from armid.errors import ArmidError, Notice, listing, located
from armid.files import digest, read_bytes
from armid.overwriting import headings, is_document, is_results_table
from armid.recordings.formats import matlab, ros
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.formats.registry import COMMON_C3D, FORMATS, TEXT_TABLE, File, expected_columns
from armid.recordings.sheet import Sheet
from armid.setup import Setup
from armid.tables import natural_order

_START_BYTES = 4096  # read to see what kind of file this is
_MATLAB_HEADER_BYTES = 128

# What lies in a folder of recordings without being one.
_HIDDEN_PREFIXES = (".", "~$")  # the second marks Excel's lock files
_COMPANION_SUFFIXES = (".toml", ".tdms_index")
_NOTE_STEMS = ("readme", "vcodes")
_NOTE_SUFFIXES = (".txt", ".log")
_DOCUMENT_SUFFIXES = (".json", ".png", ".pdf", ".gif", ".svg", ".html", ".tex")

_LOOKS_LIKE_TOML = re.compile(rb"(?m)^\W{0,3}\[[\w.]+\]|^[\w.]+ *=|\A\s*\Z")  # a section, a key, or nothing at all


class OpenedFile(NamedTuple):
    """A file, the name of its format, and the sheets that its reader gave."""

    path: Path
    format_name: str
    sheets: Sequence[Sheet]


def list_recordings(path: Path, notices: list[Notice]) -> list[Path]:
    """Return `path` itself, or a folder's recordings with trial2 before trial10. A ROS 2 bag's folder is one recording."""
    if path.name == ros.METADATA and ros.is_bag_folder(path.parent):
        return [path.parent]
    if not path.is_dir() or ros.is_bag_folder(path):
        return [path]
    suffixes = sorted(set(itertools.chain.from_iterable(file_format.suffixes for file_format in FORMATS)))
    entries = [entry for entry in path.iterdir() if not _is_ignored(entry)]
    recordings = _without_notes([entry for entry in entries if _may_be_recording(entry, suffixes)])
    left_out = sorted(entry.name for entry in set(entries) - set(recordings))
    if left_out:
        notices.append(Notice("skipped", f"{path}: {listing(left_out)} do not look like recordings and were left out."))
    recordings = [file for file in recordings if file.name != COMMON_C3D]
    if not recordings:
        raise ArmidError(f"{path}: the folder holds no recordings ({listing(suffixes, 20)}). Name the files.")
    check_count(len(recordings), MAX_TRIALS, "files", str(path))
    return sorted(recordings, key=lambda file: natural_order(file.name))


def _is_ignored(entry: Path) -> bool:
    """Return whether an entry of a folder is left out without a warning."""
    return entry.name.startswith(_HIDDEN_PREFIXES) or entry.suffix in _COMPANION_SUFFIXES


def _may_be_recording(entry: Path, suffixes: Sequence[str]) -> bool:
    if entry.suffix.lower() in suffixes and entry.stem.lower() not in _NOTE_STEMS:
        return True
    return ros.is_bag_folder(entry)


def _without_notes(files: list[Path]) -> list[Path]:
    """Leave out the .txt and .log files as notes, unless they are most of the files."""
    others = [file for file in files if file.suffix.lower() not in _NOTE_SUFFIXES]
    return others if 2 * len(others) >= len(files) else files


def open_files(
    setups: Mapping[Path, Setup], inputs: dict[str, str], notices: list[Notice], is_growing: bool = False
) -> Iterator[OpenedFile]:
    """Open the files one at a time. MAT files that each hold one channel come as a single file.

    Args:
        setups: The files, each with its setup.
        inputs: Where to add the hash of each file.
        notices: Where to add warnings.
        is_growing: Whether the rig is still writing, so that a text table is read only up to its last line break.
    """
    plain_files = [path for path in setups if not ros.is_bag_folder(path)]
    for path in plain_files:
        _check_is_recording(path)
    matlab_variables = _load_matlab_files(plain_files, inputs)
    if len(matlab_variables) == len(setups):
        first_path, first_setup = next(iter(setups.items()))
        merged = matlab.merge_channel_files(matlab_variables, expected_columns(first_setup))
        if merged:
            sheets = matlab.read_matlab(merged, str(first_path.parent), first_setup, notices)
            yield OpenedFile(first_path, "MATLAB, one file per channel", sheets)
            return
    for path, setup in setups.items():
        with located(str(path)):
            file = File(path, b"", setup, inputs, notices, matlab_variables.pop(str(path), None))
            if file.variables is None:
                file.content = _read_and_hash(path, inputs)
            opened = _open_file(file, is_growing)
        yield opened


def _load_matlab_files(paths: Sequence[Path], inputs: dict[str, str]) -> dict[str, matlab.Tree]:
    """Return the variables of those files that are MAT files. They are loaded together, by one child process."""
    contents = {}
    for path in paths:
        if matlab.is_matlab(read_bytes(path, _MATLAB_HEADER_BYTES)):
            contents[str(path)] = _read_and_hash(path, inputs)
    return matlab.load_variables(contents)


def _open_file(file: File, is_growing: bool) -> OpenedFile:
    file_format = next(candidate for candidate in FORMATS if candidate.sniff(file))
    if is_growing and file_format is TEXT_TABLE:
        file.content = _without_unfinished_line(file.content)
    return OpenedFile(file.path, file_format.name, file_format.read(file))


def _without_unfinished_line(content: bytes) -> bytes:
    is_wide_text = b"\0" in content[:_START_BYTES]  # in UTF-16 and UTF-32, one byte is only part of a line break
    if is_wide_text or b"\n" not in content:
        return content
    return content[: content.rindex(b"\n") + 1]


def _check_is_recording(path: Path) -> None:
    """Refuse the kinds of file that lie beside recordings, and that a pattern such as NAME* takes in."""
    kind = _companion_kind(path)
    if kind:
        raise ArmidError(
            f"{path}: this is {kind}, and no recording. Name only the recordings; a setup goes with --setup."
        )


def _companion_kind(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".toml" and _LOOKS_LIKE_TOML.search(read_bytes(path, _START_BYTES)):
        return "a setup or a design"
    if suffix in _DOCUMENT_SUFFIXES and is_document(read_bytes(path, _START_BYTES)):
        return "a saved fit, a figure or a report"
    if suffix == ".csv":
        start = read_bytes(path, _START_BYTES).decode("utf-8-sig", "replace").replace("\r", "")
        if "parameter" in headings(start) and is_results_table(start):
            return "a table of armid's results"
    return None


def _read_and_hash(path: Path, inputs: dict[str, str]) -> bytes:
    """Return a file's content, and add its hash to `inputs`. A bag's folder has hashes, but no content.

    A copy of an earlier file is refused, since it would count as a perfect repeat and narrow the intervals.
    """
    if ros.is_bag_folder(path):
        for storage_file in ros.storage_files(path):
            _read_and_hash(storage_file, inputs)
        inputs[str(path / ros.METADATA)] = digest(read_bytes(path / ros.METADATA))
        return b""
    content = read_bytes(path)
    content_hash = digest(content)
    if content_hash in inputs.values():
        original = next(name for name, known_hash in inputs.items() if known_hash == content_hash)
        raise ArmidError(f"{path}: this holds the same data as {original}. Give each recording once.")
    inputs[str(path)] = content_hash
    return content

"""Chooses each file's reader by its content, and lists a folder's files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from armid.errors import ArmidError, Notice, listing, located
from armid.files import digest, read_bytes
from armid.overwriting import headings, is_document, is_of_results
from armid.recordings.formats import matlab, ros
from armid.recordings.formats.limits import MAX_TRIALS, check_count
from armid.recordings.formats.registry import COMMON_C3D, FORMATS, File, expected_columns
from armid.recordings.sheet import Sheet
from armid.setup import Setup
from armid.tables import natural_order

_DOCUMENTS = (".json", ".png", ".pdf", ".gif", ".svg", ".html", ".tex")
_SETTINGS = re.compile(rb"(?m)^\W{0,3}\[[\w.]+\]|^[\w.]+ *=|\A\s*\Z")


def files_in(path: Path, notices: list[Notice]) -> list[Path]:
    """`path` itself, or a folder's recordings with trial2 before trial10. A ROS 2 bag's folder is one recording."""
    if path.name == ros.METADATA and ros.is_bag_folder(path.parent):
        return [path.parent]
    if not path.is_dir() or ros.is_bag_folder(path):
        return [path]
    entries = [
        file
        for file in path.iterdir()
        if not file.name.startswith((".", "~$")) and file.suffix not in (".toml", ".tdms_index")
    ]
    suffixes = sorted({suffix for kind in FORMATS for suffix in kind.suffixes})
    files = [
        file for file in entries if file.suffix.lower() in suffixes and file.stem.lower() not in ("readme", "vcodes")
    ]
    files += [folder for folder in entries if ros.is_bag_folder(folder) and folder not in files]
    texts = [file for file in files if file.suffix.lower() in (".txt", ".log")]
    files = [file for file in files if file not in texts] if 2 * len(texts) <= len(files) else files  # notes, then
    if others := sorted(file.name for file in set(entries) - set(files)):
        notices.append(Notice("skipped", f"{path}: {listing(others)} do not look like recordings and were left out."))
    files = [file for file in files if file.name != COMMON_C3D]
    if not files:
        raise ArmidError(f"{path}: the folder holds no recordings ({listing(suffixes, 20)}). Name the files.")
    check_count(len(files), MAX_TRIALS, "files", str(path))
    return sorted(files, key=lambda file: natural_order(file.name))


def open_files(
    setups: Mapping[Path, Setup], inputs: dict[str, str], notices: list[Notice], is_growing: bool = False
) -> Iterator[tuple[Path, str, Sequence[Sheet]]]:
    """Each file with its format's name and its sheets. Hashes go into `inputs`.

    A text table that `is_growing` is read up to the end of its last whole line.
    """
    files = [path for path in setups if not ros.is_bag_folder(path)]
    for path in files:
        if other := _other_kind(path):
            raise ArmidError(
                f"{path}: this is {other}, and no recording. Name only the recordings; a setup goes with --setup."
            )
    mats = {str(path): _content(path, inputs) for path in files if matlab.is_matlab(read_bytes(path, 128))}
    trees = matlab.load_variables(mats)
    first = next(iter(setups))
    if len(trees) == len(setups) and (merged := matlab.merged_channels(trees, expected_columns(setups[first]))):
        sheets = matlab.matlab_sheets(merged, str(first.parent), setups[first], notices)
        yield first, "MATLAB, one file per channel", sheets
        return
    for path, setup in setups.items():
        with located(str(path)):
            variables = trees.pop(str(path), None)
            file = File(path, _content(path, inputs) if variables is None else b"", setup, inputs, notices, variables)
            kind = next(own for own in FORMATS if own.sniff(file))
            is_cut = is_growing and kind is FORMATS[-1] and b"\0" not in file.content[:4096] and b"\n" in file.content
            sheets = kind.read(
                replace(file, content=file.content[: file.content.rindex(b"\n") + 1]) if is_cut else file
            )
        yield path, kind.name, sheets


def _other_kind(path: Path) -> str | None:
    """What a file is, if it is of a kind that lies beside recordings and is none."""
    suffix = path.suffix.lower()
    if suffix not in (".toml", ".csv", *_DOCUMENTS):
        return None
    start = read_bytes(path, 4096)
    if suffix == ".toml":
        return "a setup or a design" if _SETTINGS.search(start) else None
    if suffix == ".csv":
        text = start.decode("utf-8-sig", "replace").replace("\r", "")
        return "a table of armid's results" if "parameter" in headings(text) and is_of_results(text) else None
    return "a saved fit, a figure or a report" if is_document(start) else None


def _content(path: Path, inputs: dict[str, str]) -> bytes:
    """A copy of a file would count as a perfect repeat and narrow the intervals, so it is refused."""
    if ros.is_bag_folder(path):
        for file in ros.storage_files(path):
            _content(file, inputs)
        inputs[str(path / ros.METADATA)] = digest(read_bytes(path / ros.METADATA))
        return b""
    content = read_bytes(path)
    if (own := digest(content)) in inputs.values():
        other = next(name for name, known in inputs.items() if known == own)
        raise ArmidError(f"{path}: this holds the same data as {other}. Give each recording once.")
    inputs[str(path)] = own
    return content

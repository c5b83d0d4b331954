"""Reads files and their text, and writes files so that either all are complete or none is changed."""

import errno
import hashlib
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import charset_normalizer

from armid.errors import ArmidError, listing, system_error
from armid.overwriting import headings, is_document, is_foreign_table, suits_suffix

PathLike: TypeAlias = str | os.PathLike[str]

# What to write into a file. A function is called only when its file's turn comes.
Content: TypeAlias = str | bytes | Callable[[], str | bytes]

MAX_FILE_BYTES = 2**30
_START_BYTES = 2**18  # read to see what a file holds: enough to get past any preamble

# The encodings among which charset_normalizer chooses. Left free, it takes Windows-1252 tables for other code pages.
WESTERN_ENCODINGS = ("cp1252", "latin_1")
_USUAL_ENCODINGS = ("ascii", "utf_8", "utf_16", "utf_32", *WESTERN_ENCODINGS)
_UNMARKED_WIDE_ENCODINGS = ("utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be")  # without a byte order mark
_LAST_RESORTS = {"cp1252": 1, "latin_1": 2}  # almost any bytes fit these, so text that is valid Unicode is read as that
_MESS_THRESHOLD = 100  # in effect none: a table of numbers looks like a mess to a library that expects prose
_WIDE_TEXT_SAMPLE_BYTES = 400
_MISREAD_BYTE_ORDER_MARKS = ("ï»¿", "\ufffe")  # how they look if damage rules out the encoding that they announce


class DecodedText(NamedTuple):
    """A file's text, and Python's name for the encoding in which it was read."""

    text: str
    encoding: str


def read_bytes(path: PathLike, count: int = -1) -> bytes:
    """Return a regular file's content, or its first `count` bytes. A file above MAX_FILE_BYTES is refused unread."""
    try:
        status = _stat_or_none(path)
        if status is None:
            raise ArmidError(f"{path}: there is no such file. Check the name and the folder.")
        if not stat.S_ISREG(status.st_mode):
            raise ArmidError(f"{path}: this is not a regular file. Name the file itself.")
        if status.st_size > MAX_FILE_BYTES:
            raise ArmidError(
                f"{path}: {status.st_size / 2**30:.1f} GiB is above the limit of {MAX_FILE_BYTES >> 30} GiB for one "
                "file. Split it, or export fewer channels."
            )
        with Path(path).open("rb") as stream:
            return stream.read(count)
    except OSError as error:
        raise system_error(error, path, "read") from None


def _stat_or_none(path: PathLike) -> os.stat_result | None:
    """Return None only if nothing has this name. `Path.exists` would also hide a loop of links."""
    try:
        return Path(path).stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError:
        raise ArmidError(f"{str(path)!r}: no file can have this name. Remove its odd characters.") from None


def digest(content: bytes) -> str:
    """Return the SHA-256 hash by which a result names its inputs."""
    return hashlib.sha256(content).hexdigest()


def decode(content: bytes) -> str:
    """Return the text of UTF-8, UTF-16, UTF-32 or Windows-1252 bytes, with every line ending as a newline."""
    return guess_text(content).text


def guess_text(content: bytes) -> DecodedText:
    """Decode bytes of an unknown encoding, or raise an ArmidError if they are not text."""
    # Almost any bytes are valid UTF-16, so without a byte order mark it is offered only where zeros abound. Otherwise
    # some Shift-JIS tables and binary recordings would be taken for it.
    sample = content[:_WIDE_TEXT_SAMPLE_BYTES]
    candidates = list(_USUAL_ENCODINGS)
    if sample.count(0) > len(sample) // 3:
        candidates += _UNMARKED_WIDE_ENCODINGS
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=candidates, threshold=_MESS_THRESHOLD, preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _LAST_RESORTS.get(match.encoding, 0), default=None)  # they come best first
    if match is None or "\0" in str(match) or str(match).startswith(_MISREAD_BYTE_ORDER_MARKS):
        raise ArmidError("this is not text, or is damaged. Export it again as UTF-8 text.")
    return DecodedText(normalise_text(str(match)), match.encoding)


def normalise_text(text: str) -> str:
    """End every line with a newline, and remove a byte order mark and DOS's end-of-file character."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.lstrip("\ufeff").rstrip("\x1a")


def headings_of(path: PathLike) -> list[str]:
    """Return the headings of a CSV file, or none if there is no such table to read."""
    try:
        return headings(decode(read_bytes(path, _START_BYTES)))
    except ArmidError:
        return []


def check_outputs(
    outputs: Iterable[PathLike], inputs: Iterable[PathLike] = (), earlier_outputs: Collection[Path] = ()
) -> None:
    """Refuse outputs that cannot be written, or that would replace an input, a recording, a folder or each other.

    Args:
        outputs: The files that are to be written.
        inputs: The files that the results come from.
        earlier_outputs: Those that the caller knows armid to have written. They are replaced even if they look like
            recordings.
    """
    input_identities = {_identify(path) for path in inputs if os.path.exists(path)}
    real_paths: set[str] = set()
    for output in map(Path, outputs):
        try:
            status = _stat_or_none(output)
            if status is not None:
                _check_replaceable(output, status, input_identities, is_earlier_output=output in earlier_outputs)
            check_folder(output.parent, output)
        except OSError as error:
            raise system_error(error, output, "written") from None
        real_path = os.path.realpath(output)
        if real_path in real_paths:
            raise ArmidError(f"{output}: two outputs have this name. Give each its own.")
        real_paths.add(real_path)


def check_folder(folder: Path, place: Path) -> None:
    """Refuse a folder that can neither be written in nor be made. The message names `place`."""
    try:
        existing = _nearest_existing(folder)
        if not existing.is_dir():
            raise ArmidError(f"{place}: cannot be written, as {existing} is a file. Name a folder in its place.")
        _check_write_access(existing)
    except OSError as error:
        raise system_error(error, place, "written") from None


def _nearest_existing(folder: Path) -> Path:
    """Return the folder if it exists, or else the nearest of its parents that does."""
    for candidate in (folder, *folder.parents):
        if _stat_or_none(candidate) is not None:
            return candidate
    return folder


def _identify(path: PathLike) -> Hashable:
    """Return what all names of one file have in common, links included. Some network shares number no files."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


def _check_write_access(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))


def _check_replaceable(
    output: Path, status: os.stat_result, input_identities: set[Hashable], is_earlier_output: bool
) -> None:
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise ArmidError(f"{output}: this is {kind}. Give the name of a file to write.")
    if _identify(output) in input_identities:
        raise ArmidError(f"{output}: writing this would replace an input. Choose another name.")
    _check_write_access(output)
    if not is_earlier_output and _holds_data(output):
        raise ArmidError(
            f"{output}: this looks like a recording or other data, which armid will not replace. "
            "Choose another name for the output, or delete the file first."
        )


def _holds_data(path: Path) -> bool:
    """Return whether a file may hold someone's measurements."""
    with path.open("rb") as stream:
        start = stream.read(_START_BYTES)
    if is_document(start):
        return False
    try:
        return is_foreign_table(decode(start))
    except ArmidError:  # not text, as the formats of most rigs are not
        return True


def write_files(
    contents: Mapping[Path, Content],
    inputs: Iterable[PathLike] = (),
    *,
    earlier_outputs: Collection[Path] = (),
    outdated: Collection[Path] = (),
) -> None:
    """Write all of `contents` and remove the `outdated` files, or change nothing.

    Every file is first written under a temporary name in its folder, and renamed only once all are complete.
    `inputs` and `earlier_outputs` are as for `check_outputs`.
    """
    check_outputs(contents, inputs, earlier_outputs)
    new_folders = _missing_folders(contents)
    temporaries: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            temporaries[path] = _temporary_path(path, "part")
            temporaries[path].write_bytes(_as_bytes(content, path))
        _move_into_place(temporaries, outdated)
    except OSError as error:
        raise system_error(error, path, "written") from None
    finally:
        _discard(temporaries.values())
        for folder in sorted(new_folders, reverse=True):
            with suppress(OSError):  # it is empty, and so can be removed, only after a failure
                folder.rmdir()


def _missing_folders(paths: Iterable[Path]) -> set[Path]:
    missing: set[Path] = set()
    for path in paths:
        missing.update(folder for folder in path.parents if not os.path.lexists(folder))
    return missing


def _as_bytes(content: Content, path: Path) -> bytes:
    """Return what to write, unless the file's name would pass it off as another format."""
    if callable(content):
        content = content()
    if isinstance(content, str):
        content = content.encode(errors="replace")
    if not suits_suffix(content, path.suffix):
        raise ArmidError(
            f"{path}: what armid writes here is no {path.suffix} file, and other programs would be misled by that name. "
            "End a saved fit in .json, a table in .csv and a report in .html. For a model in .xml, .urdf or .mat, save "
            "the fit and use armid export."
        )
    return content


def _move_into_place(temporaries: Mapping[Path, Path], outdated: Collection[Path]) -> None:
    """Remove the outdated files and rename the temporary ones, undoing it all if one step fails.

    That another program has locked a file shows only when it is replaced, so the old files are backed up until then.
    """
    targets = [*outdated, *temporaries]
    may_need_undoing = len(targets) > 1  # a single step happens whole or not at all
    backups: dict[Path, Path] = {}
    if may_need_undoing:
        backups = {path: _temporary_path(path, "old") for path in targets if os.path.lexists(path)}
    changed = []
    try:
        for path, backup in backups.items():
            shutil.copy2(path, backup, follow_symlinks=False)
        for path in targets:
            if path in temporaries:
                temporaries[path].replace(path)
            else:
                path.unlink()
            changed.append(path)
    except BaseException as error:  # Ctrl-C too
        if may_need_undoing:
            _restore(changed, backups)
        if isinstance(error, OSError):
            raise system_error(error, path, "written" if path in temporaries else "removed") from None
        raise
    finally:
        _discard(backups.values())


def _restore(changed: Iterable[Path], backups: dict[Path, Path]) -> None:
    """Undo the changes. Each backup is taken out of `backups`, so that one which cannot go back is not discarded."""
    failures = []
    for path in changed:
        backup = backups.pop(path, None)
        try:
            if backup:
                backup.replace(path)
            else:
                path.unlink()
        except OSError:
            failures.append(f"{path} (its old content is in {backup.name})" if backup else str(path))
    if failures:
        raise ArmidError(
            f"writing failed, and so did undoing it for {listing(failures)}. Check the disk, and run again."
        )


def _temporary_path(path: Path, suffix: str) -> Path:
    """Return a hidden, random name in the folder of `path`."""
    return path.with_name(f".{secrets.token_hex(6)}.{suffix}")


def _discard(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()

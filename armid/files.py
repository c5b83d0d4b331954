"""Reading text however it was saved, and writing files whole or not at all."""

import codecs
import hashlib
import os
import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from armid.errors import ArmidError

PathLike: TypeAlias = str | os.PathLike[str]

Content: TypeAlias = str | bytes | Callable[[], str | bytes]  # a function is called only when its turn comes

MAX_FILE_BYTES = 2**30

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def read_bytes(path: PathLike, count: int = -1) -> bytes:
    """A regular file's content, or its first `count` bytes, refusing one above MAX_FILE_BYTES before reading it."""
    file = Path(path)
    try:
        if not file.exists():
            raise ArmidError(f"{path}: there is no such file. Check the name and the folder.")
        if not file.is_file():
            raise ArmidError(f"{path}: this is not a regular file. Name the file itself.")
        if (size := file.stat().st_size) > MAX_FILE_BYTES:
            raise ArmidError(
                f"{path}: {size / 2**30:.1f} GiB is above the limit of {MAX_FILE_BYTES >> 30} GiB for one file. "
                "Split it, or export fewer channels."
            )
        with file.open("rb") as stream:
            return stream.read(count)
    except OSError as error:
        raise ArmidError(f"{path}: cannot be read ({error.strerror}). Check its permissions.") from None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def decode(content: bytes) -> str:
    """Text from UTF-8, UTF-16, UTF-32 or Windows-1252 bytes, with every line ending as a newline."""
    encodings = [name for mark, name in _MARKS if content.startswith(mark)][:1]
    if not encodings:
        head = content[:400]
        if head[1::2].count(0) > len(head) // 3:
            encodings = ["utf-16-le"]
        elif head[::2].count(0) > len(head) // 3:
            encodings = ["utf-16-be"]
        else:
            encodings = ["utf-8", "cp1252", "latin-1"]
    for encoding in encodings:
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").rstrip("\x1a")
    raise ArmidError("this is not text, or is damaged. Export it again as UTF-8 text.")


def check_outputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike] = ()) -> None:
    """Refuse outputs that would replace an input, a folder or each other."""
    sources = [Path(path) for path in inputs if os.path.exists(path)]
    seen: set[Path] = set()
    for output in map(Path, outputs):
        if output.is_dir():
            raise ArmidError(f"{output}: this is a folder. Give the name of a file to write.")
        if output.exists() and not output.is_file():
            raise ArmidError(f"{output}: this is not a regular file. Give the name of a file to write.")
        if output.exists() and any(output.samefile(source) for source in sources):
            raise ArmidError(f"{output}: writing this would replace an input. Choose another name.")
        if output.resolve() in seen:
            raise ArmidError(f"{output}: two outputs have this name. Give each its own.")
        seen.add(output.resolve())


def write_files(contents: Mapping[Path, Content], inputs: Iterable[PathLike] = ()) -> None:
    """Write every file beside its place first, and move them in only once all are complete."""
    check_outputs(contents, inputs)
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".{secrets.token_hex(6)}.part")
            made = content() if callable(content) else content
            staged[path].write_bytes(made.encode(errors="replace") if isinstance(made, str) else made)
        for path, part in staged.items():
            part.replace(path)
    except OSError as error:
        raise ArmidError(f"{path}: cannot be written ({error.strerror}). Choose another place.") from None
    finally:
        for part in staged.values():
            part.unlink(missing_ok=True)

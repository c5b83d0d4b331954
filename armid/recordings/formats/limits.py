"""Limits far above real use, and the guard that turns a damaged file into a message."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from armid.errors import ArmidError

MAX_MEMBERS = 500_000
MAX_MEMBER_BYTES = 2**29
MAX_UNPACKED_BYTES = 2**32
MAX_TRIALS = 20_000
MAX_COLUMNS = 5000
_MAX_COMPRESSION = 200  # for a member above 32 MiB; measurements compress at most about tenfold

_DAMAGE = (
    struct.error,
    zlib.error,
    zipfile.BadZipFile,
    EOFError,
    OSError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    NotImplementedError,
    RuntimeError,
)


def damaged(place: str, cause: str) -> ArmidError:
    return ArmidError(f"{place}: the file is damaged or cut short ({cause}). Copy or export it again.")


@contextmanager
def parsing(place: str, part: str) -> Iterator[None]:
    """Report whatever goes wrong in decoding `part`. The error's own text is left out: it may quote a header."""
    try:
        yield
    except _DAMAGE:
        raise damaged(place, f"{part} cannot be decoded") from None


def check_count(count: int, limit: int, things: str, place: str) -> None:
    if count > limit:
        raise ArmidError(
            f"{place}: {count:,} {things} is above the limit of {limit:,}. If the file is sound, split it."
        )


class Archive:
    """A zip file whose declared sizes are checked before anything is unpacked, and enforced while it is."""

    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        with parsing(source, "its zip directory"):
            check_count(content.count(b"PK\x01\x02"), MAX_MEMBERS, "members", source)
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        self.members = {member.filename.replace("\\", "/"): member for member in self._zip.infolist()}
        sizes = [(member.file_size, member.compress_size) for member in self._zip.infolist()]
        check_count(sum(size for size, _ in sizes), MAX_UNPACKED_BYTES, "unpacked bytes", source)
        for size, packed in sizes:
            limit = min(MAX_MEMBER_BYTES, max(2**25, _MAX_COMPRESSION * packed))
            check_count(size, limit, "unpacked bytes in one member", source)
        if any(
            member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in self.members.values()
        ):
            raise damaged(source, "its compression is not plain deflate")

    def read(self, name: str) -> bytes:
        with parsing(self.source, f"its member {name}"), self._zip.open(self.members[name]) as member:
            return member.read(self.members[name].file_size + 1)

"""Guards the readers against damaged files: limits far above real use, and a message in place of a parser's error."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from armid.errors import ArmidError

MAX_TRIALS = 20_000
MAX_COLUMNS = 5000
MIN_SAMPLING_INTERVAL = 1e-9  # s. A file that states a shorter one is taken to state none

# For zip archives, and other files that are compressed.
MAX_MEMBERS = 500_000
MAX_MEMBER_BYTES = 2**29
MAX_UNPACKED_BYTES = 2**32
_MAX_COMPRESSION_RATIO = 200  # measurements compress at most about tenfold
_SMALL_MEMBER_BYTES = 2**25  # up to this size, a member may be compressed by any ratio
_DIRECTORY_ENTRY_MAGIC = b"PK\x01\x02"

# What parsing can raise when the bytes are not what the format promises.
_PARSING_ERRORS = (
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
    """Return the error for a damaged file."""
    return ArmidError(f"{place}: the file is damaged or cut short ({cause}). Copy or export it again.")


@contextmanager
def parsing(place: str, part: str) -> Iterator[None]:
    """Report whatever goes wrong in decoding `part` as damage. The error's text is left out: it may quote a header."""
    try:
        yield
    except _PARSING_ERRORS:
        raise damaged(place, f"{part} cannot be decoded") from None


def check_count(count: int, limit: int, things: str, place: str) -> None:
    """Refuse more than `limit` of some `things`, such as "trials"."""
    if count > limit:
        raise ArmidError(
            f"{place}: {count:,} {things} is above the limit of {limit:,}. If the file is sound, split it."
        )


def unpacked_limit(packed_bytes: int) -> int:
    """Return the most bytes to which so many may unpack."""
    return min(max(_SMALL_MEMBER_BYTES, _MAX_COMPRESSION_RATIO * packed_bytes), MAX_MEMBER_BYTES)


def check_unpacked(unpacked_bytes: int, packed_bytes: int, place: str) -> None:
    limit = unpacked_limit(packed_bytes)
    if unpacked_bytes > limit:
        raise ArmidError(
            f"{place}: it unpacks to more than the limit of {limit:,} bytes for a file of its size. If the file is sound, "
            "split it, or export it as a plain text table."
        )


class Archive:
    """A zip file whose declared sizes are checked before anything is unpacked, and enforced while it is.

    Attributes:
        source: How messages name the file.
        members: Its members by name, with forward slashes between folders.
    """

    def __init__(self, content: bytes, source: str) -> None:
        self.source = source
        with parsing(source, "its zip directory"):
            check_count(content.count(_DIRECTORY_ENTRY_MAGIC), MAX_MEMBERS, "members", source)
            self._zip = zipfile.ZipFile(io.BytesIO(content))
        self.members = {member.filename.replace("\\", "/"): member for member in self._zip.infolist()}
        self._check_sizes()
        for member in self.members.values():
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise damaged(source, "its compression is not plain deflate")

    def _check_sizes(self) -> None:
        members = self._zip.infolist()
        check_count(sum(member.file_size for member in members), MAX_UNPACKED_BYTES, "unpacked bytes", self.source)
        for member in members:
            check_count(
                member.file_size, unpacked_limit(member.compress_size), "unpacked bytes in one member", self.source
            )

    def read(self, name: str) -> bytes:
        """Unpack one member."""
        with parsing(self.source, f"its member {name}"), self._zip.open(self.members[name]) as stream:
            return stream.read(self.members[name].file_size + 1)

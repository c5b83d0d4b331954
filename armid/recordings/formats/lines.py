"""The lines of a long text, held as one block of bytes, so that NumPy can ask the same of all of them at once."""

import functools
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import numpy as np

from armid.arrays import Array

_NEWLINE = ord("\n")
_LINES_AT_ONCE = 1000  # are decoded together

# So much is searched at a time, so that the mask stays in the processor's cache.
_BLOCK_BYTES = 2**19
_LINES_PER_BLOCK = 8000


class Lines(Sequence[str]):
    """A list of lines that makes a `str` only of those that are asked for. A slice shares the bytes.

    Args:
        content: UTF-8 text in which every line ends with a line break.
        bounds: (lines + 1,), where each line starts in `content`, followed by where the last one stops.
    """

    def __init__(self, content: bytes, bounds: Array) -> None:
        self._content = content
        self._bounds = bounds

    @classmethod
    def of_text(cls, text: str) -> "Lines":
        """Split a text at its line breaks. The last line need not end in one."""
        content = text.encode() if text.endswith("\n") else text.encode() + b"\n"
        return cls(content, np.append(0, _positions(content, _NEWLINE) + 1))

    @classmethod
    def of(cls, lines: Iterable[str]) -> "Lines":
        """Hold lines that have no line break of their own."""
        if isinstance(lines, Lines):
            return lines
        lines = list(lines)
        return cls.of_text("\n".join(lines) + "\n")[: len(lines)]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    @overload
    def __getitem__(self, rows: int) -> str: ...

    @overload
    def __getitem__(self, rows: slice) -> "Lines": ...

    def __getitem__(self, rows: int | slice) -> "str | Lines":
        if not isinstance(rows, slice):
            row = range(len(self))[rows]
            return self._content[self._bounds[row] : self._bounds[row + 1] - 1].decode()
        start, stop, step = rows.indices(len(self))
        if step != 1:
            return Lines.of(self[row] for row in range(start, stop, step))
        return Lines(self._content, self._bounds[start : max(start, stop) + 1])

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _LINES_AT_ONCE):
            yield from str(self[start : start + _LINES_AT_ONCE].encoded, "utf-8").split("\n")[:-1]

    @property
    def encoded(self) -> memoryview:
        """The lines with their line breaks, as UTF-8."""
        return memoryview(self._content)[self._bounds[0] : self._bounds[-1]]

    def open(self) -> io.BytesIO:
        """Return a stream that starts at the first line, without a copy. It may go on beyond the last."""
        stream = io.BytesIO(self._content)
        stream.seek(self._bounds[0])
        return stream

    def take(self, rows: Array) -> "Lines":
        """Return only these rows, which must rise. Runs of rows are copied whole."""
        if not len(rows):
            return self[:0]
        breaks = np.flatnonzero(np.diff(rows) != 1) + 1
        firsts = rows[np.append(0, breaks)]
        lasts = rows[np.append(breaks, len(rows)) - 1]
        if len(firsts) == 1:
            return self[firsts[0] : lasts[0] + 1]
        runs = zip(self._bounds[firsts].tolist(), self._bounds[lasts + 1].tolist(), strict=True)
        content = b"".join(self._content[start:stop] for start, stop in runs)
        return Lines(content, np.append(0, np.cumsum(np.diff(self._bounds)[rows])))

    @functools.cached_property
    def _first_bytes(self) -> Array:
        return np.frombuffer(self._content, np.uint8)[self._bounds[:-1]]

    def starting_with(self, characters: str) -> Array:
        """Return a mask of the lines that are empty, or whose first byte is the first of one of the `characters`."""
        is_wanted = np.zeros(256, dtype=bool)
        is_wanted[[character.encode()[0] for character in "\n" + characters]] = True
        return is_wanted.take(self._first_bytes)

    def equal_to_any(self, others: Iterable[str]) -> Array:
        """Return a mask of the lines that are among the `others`."""
        others = set(others)
        is_equal = self.starting_with("".join(line[:1] for line in others))
        candidates = np.flatnonzero(is_equal)
        is_equal[candidates] = [line in others for line in self.take(candidates)]
        return is_equal

    def widths(self, separator: str) -> Array:
        """Return the number of cells in each line, for a separator of one byte."""
        widths = np.empty(len(self), dtype=int)
        for start in range(0, len(self), _LINES_PER_BLOCK):
            block = self[start : start + _LINES_PER_BLOCK]
            separators = np.flatnonzero(np.frombuffer(block.encoded, np.uint8) == ord(separator))
            widths[start : start + len(block)] = _count_between(separators, block._bounds - block._bounds[0]) + 1
        return widths


def _count_between(positions: Array, bounds: Array) -> Array | int:
    """Count the rising positions between each bound and the next."""
    each, left_over = divmod(len(positions), len(bounds) - 1)
    if each and not left_over:  # all counts are equal if each span holds its first and its last of so many
        first, last = positions[::each], positions[each - 1 :: each]
        if (first >= bounds[:-1]).all() and (last < bounds[1:]).all():
            return each
    return np.diff(np.searchsorted(positions, bounds))


def _positions(content: bytes, byte: int) -> Array:
    """Return where a byte occurs."""
    values = np.frombuffer(content, np.uint8)
    starts = range(0, len(values) + 1, _BLOCK_BYTES)
    return np.concatenate([start + np.flatnonzero(values[start : start + _BLOCK_BYTES] == byte) for start in starts])

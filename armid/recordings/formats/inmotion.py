"""Reads InMotion (MIT-Manus) logs: rows of little-endian float64 with no names, usually after an ASCII header."""

import re

import numpy as np

from armid.errors import ArmidError
from armid.recordings.formats.limits import MAX_COLUMNS, check_count, damaged
from armid.recordings.sheet import Sheet

MAGIC = b"# imt log"
_HEADER_SEARCH_BYTES = 4096
_BYTES_PER_NUMBER = 8

# For guessing the number of columns of a log that has no header.
_GUESSED_COLUMN_COUNTS = range(2, 201)
_MIN_ROWS_FOR_GUESS = 20
_GUESS_SAMPLE_BYTES = 2**18
_LOW_BITS = 48  # of a float64. The 16 above them are its sign, its exponent and its first digit
_MIN_AGREEMENT = 0.5  # the share of numbers whose high bits must be those of the number one row above


def read_inmotion(content: bytes, source: str, column_count: int | None) -> Sheet:
    """Read a log, whose columns are named by their numbers. `column_count` is for one that has no header."""
    header_bytes = 0
    if content.startswith(MAGIC):
        header_bytes = _read_header_number(content, b"logheadsize", source)
        column_count = _read_header_number(content, b"logcolumns", source)
    if not column_count or header_bytes >= len(content):
        raise damaged(source, "it has no samples")
    check_count(column_count, MAX_COLUMNS, "columns", source)
    if (len(content) - header_bytes) % (_BYTES_PER_NUMBER * column_count):
        raise damaged(source, f"it does not end on a whole row of {column_count} columns")
    samples = np.frombuffer(content, "<f8", offset=header_bytes).reshape(-1, column_count)
    names = [str(column) for column in range(column_count)]
    return Sheet(source, names, lambda column, as_text: samples[:, column])


def _read_header_number(content: bytes, key: bytes, source: str) -> int:
    """Return the number in a line of the header such as 's logcolumns 31'."""
    match = re.search(rb"(?m)^s %s +(\d{1,9})\s" % key, content[:_HEADER_SEARCH_BYTES])
    if match is None:
        raise damaged(source, "its header lacks logheadsize or logcolumns")
    return int(match[1])


def unknown_binary_error(content: bytes, source: str) -> ArmidError:
    """Return the error for a file of no known format, which may be a log without a header."""
    column_count = _guess_column_count(content)
    guess = f", which looks like {column_count}" if column_count else ""
    return ArmidError(
        f"{source}: this is not a text table, KINARM, InMotion, MATLAB or xlsx file, or it is damaged. If it is an "
        f"InMotion log without a header, give its number of columns as [recording] binary_columns{guess}."
    )


def _guess_column_count(content: bytes) -> int | None:
    """Return the length of row at which the file, read as float64, changes least from one row to the next."""
    number_count = min(len(content), _GUESS_SAMPLE_BYTES) // _BYTES_PER_NUMBER
    high_bits = np.frombuffer(content[: number_count * _BYTES_PER_NUMBER], "<u8") >> _LOW_BITS
    best_count = None
    best_agreement = _MIN_AGREEMENT
    for column_count in _GUESSED_COLUMN_COUNTS:
        row_count, bytes_left_over = divmod(len(content), _BYTES_PER_NUMBER * column_count)
        if bytes_left_over or row_count < _MIN_ROWS_FOR_GUESS:
            continue
        agreement = float(np.mean(high_bits[column_count:] == high_bits[:-column_count]))
        if agreement > best_agreement:
            best_count = column_count
            best_agreement = agreement
    return best_count

"""InMotion (MIT-Manus) logs: rows of little-endian float64 with no names, usually after an ASCII header."""

import re

import numpy as np

from armid.errors import ArmidError
from armid.recordings.formats.limits import MAX_COLUMNS, check_count, damaged
from armid.recordings.sheet import Sheet

MAGIC = b"# imt log"


def read_inmotion(content: bytes, source: str, columns: int | None) -> Sheet:
    """Columns are named by their numbers. `columns` is their count in a log that has no header."""
    start = 0
    if content.startswith(MAGIC):
        size, width = (
            re.search(rb"(?m)^s %s +(\d{1,9})\s" % key, content[:4096]) for key in (b"logheadsize", b"logcolumns")
        )
        if not (size and width):
            raise damaged(source, "its header lacks logheadsize or logcolumns")
        start, columns = int(size[1]), int(width[1])
    if not columns or start >= len(content):
        raise damaged(source, "it has no samples")
    check_count(columns, MAX_COLUMNS, "columns", source)
    if (len(content) - start) % (8 * columns):
        raise damaged(source, f"it does not end on a whole row of {columns} columns")
    data = np.frombuffer(content, "<f8", offset=start).reshape(-1, columns)
    return Sheet(source, [str(column) for column in range(columns)], lambda column, as_text: data[:, column])


def unknown_binary(content: bytes, source: str) -> ArmidError:
    """The refusal of a file of no known format, with the row length at which it is smoothest as float64."""
    counts = [count for count in range(2, 201) if len(content) % (8 * count) == 0 and len(content) >= 160 * count]
    leading = np.frombuffer(content[: min(len(content), 2**18) // 8 * 8], "<u8") >> 48  # sign, exponent and first digit
    likeness = {count: np.mean(leading[count:] == leading[:-count]) for count in counts}
    best = max(likeness, key=likeness.__getitem__, default=None)
    guess = f", which looks like {best}" if best and likeness[best] > 0.5 else ""
    return ArmidError(
        f"{source}: this is not a text table, KINARM, InMotion, MATLAB or xlsx file, or it is damaged. If it is an "
        f"InMotion log without a header, give its number of columns as [recording] binary_columns{guess}."
    )

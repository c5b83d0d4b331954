"""Numbers and tables as plain text, and tables as JSON."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = Sequence[str] | str  # a text for each column, or one text that spans the table

COLUMN_GAP = "  "
_FINEST_RESOLUTION = 1e-4  # as a share of the largest number, which then shows six digits
_EXACT_RESOLUTION = 1e-2  # the same for numbers that have no error, which show four
_MOST_DECIMALS = 12  # so that a number that is only rounding error cannot widen its column without limit
_SMALLEST_P = 0.001  # the least that three decimals can show
_SORT_DIGITS = 20  # numbers in a name are padded to this length, which holds any 64-bit integer


def round_to_error(values: Iterable[float | None], error: float) -> list[str]:
    """Format numbers with as many decimals as show two digits of `error`, but at most six digits of the largest.

    A value that is missing or not finite is left blank.
    """
    numbers = [value if value is not None and math.isfinite(value) else None for value in values]
    largest = max((abs(number) for number in numbers if number), default=1.0)
    resolution = max(error, largest * _FINEST_RESOLUTION) if error > 0 else largest * _EXACT_RESOLUTION
    decimals = 1 - math.floor(math.log10(resolution))
    decimals = min(max(decimals, 0), _MOST_DECIMALS)
    return ["" if number is None else f"{number:z.{decimals}f}" for number in numbers]


def align_columns(rows: Sequence[Row]) -> str:
    """Lay out a table, with the first column to the left and the others to the right."""
    rows_with_columns = [row for row in rows if not isinstance(row, str)]
    widths = [max(map(len, column)) for column in zip(*rows_with_columns, strict=True)]
    lines = []
    for row in rows:
        if isinstance(row, str):
            lines.append(row)
            continue
        label = row[0].ljust(widths[0])
        others = [text.rjust(width) for text, width in zip(row[1:], widths[1:], strict=True)]
        lines.append(COLUMN_GAP.join([label, *others]).rstrip())
    return "\n".join(lines)


def records(table: "pd.DataFrame") -> dict[str, dict[str, Any]]:
    """Return a table as {row: {column: value}}. NaN and infinity become None, since strict JSON has neither."""
    rows = {}
    for name, row in table.to_dict(orient="index").items():
        rows[str(name)] = {column: _finite_or_none(value) for column, value in row.items()}
    return rows


def _finite_or_none(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def format_unit(unit: str) -> str:
    """Return "kg m²" for "kg m^2"."""
    return unit.replace("^2", "²").replace("^3", "³")


def p_text(p: float) -> str:
    """Format a p-value. NaN is left blank."""
    if math.isnan(p):
        return ""
    if p < _SMALLEST_P:
        return f"<{_SMALLEST_P}"
    return f"{p:.3f}"


def natural_order(name: str) -> str:
    """Return a sort key that puts trial2 before trial10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORT_DIGITS), name)

"""Plain-text tables."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def figures(values: Iterable[float | None], error: float) -> list[str]:
    """Numbers with as many decimals as show two digits of `error`, but at most six digits of the largest."""
    numbers = [value if value is not None and math.isfinite(value) else None for value in values]
    largest = max((abs(value) for value in numbers if value), default=1.0)
    resolution = max(error, largest * 1e-4) if error > 0 else largest * 1e-2
    decimals = min(max(1 - math.floor(math.log10(resolution)), 0), 12)
    return ["" if value is None else f"{value:z.{decimals}f}" for value in numbers]


def aligned(rows: Sequence[Sequence[str] | str]) -> str:
    """The first column to the left and the others to the right. A row that is one string spans the table."""
    widths = [max(map(len, column)) for column in zip(*(row for row in rows if not isinstance(row, str)), strict=True)]
    return "\n".join(
        row
        if isinstance(row, str)
        else "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    )


def records(table: "pd.DataFrame") -> dict[str, dict[str, Any]]:
    """A table as {row: {column: value}} for strict JSON, with null for what is not a finite number."""
    return {
        str(name): {
            key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in row.items()
        }
        for name, row in table.to_dict(orient="index").items()
    }


def p_text(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def natural_order(name: str) -> str:
    """A sort key that puts trial2 before trial10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)

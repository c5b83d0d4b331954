"""Write numbers with as many digits as their uncertainty bears out."""

import math
import re
from collections.abc import Sequence

from armid.tables import round_to_error

MINUS = "−"
THIN_SPACE = "\u202f"  # stands between a long number's groups of three digits, and allows no line break

# Shares of the largest of the numbers.
_FINEST_RESOLUTION = 1e-4  # shows six digits of it, however small the error
_RESOLUTION_WITHOUT_ERROR = 1e-2  # shows four

_LONG_INTEGER = re.compile(r"-?\d{5,}")


def format_numbers(values: Sequence[float], error: float) -> list[str]:
    """Round the values to two digits of `error`, on either side of the decimal point.

    They get a true minus sign, and a long one has its digits in threes. NaN becomes an empty string.
    """
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    resolution = largest * _RESOLUTION_WITHOUT_ERROR
    if 0 < error < math.inf:
        resolution = max(error, largest * _FINEST_RESOLUTION)

    # `round_to_error` only chooses how many decimals to show, so rounding to tens or more is done here.
    if resolution >= 100:
        step = 10 ** math.floor(math.log10(resolution) - 1)
        values = [round(value / step) * step if math.isfinite(value) else value for value in values]

    texts = []
    for value, text in zip(values, round_to_error(values, resolution), strict=True):
        if math.isinf(value):
            text = "∞" if value > 0 else "-∞"
        elif _LONG_INTEGER.fullmatch(text):
            text = f"{int(text):,}".replace(",", THIN_SPACE)
        texts.append(text.replace("-", MINUS))
    return texts


def format_number(value: float, error: float) -> str:
    """Round one value as `format_numbers` does."""
    return format_numbers([value], error)[0]


def approximate_standard_error(low: float, high: float) -> float:
    """Return about what standard error this interval has: at 95% it reaches nearly two of them to either side."""
    return (high - low) / 4

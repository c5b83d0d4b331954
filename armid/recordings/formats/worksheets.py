"""Tells a workbook's recordings from its summaries, and from hidden or processed copies of them.

A copy that was read as a further trial would count as a perfect repeat, and narrow the intervals.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from armid.arrays import Array
from armid.columns import split_unit
from armid.errors import ArmidError
from armid.recordings.sheet import Sheet

# A sheet is a summary if it is shorter than both of these.
_MIN_RECORDING_ROWS = 20
_MIN_SHARE_OF_LONGEST = 1 / 4

# Whether one column is a copy of another. Noise and differences are in units of a column's standard deviation.
_MIN_MEASURED_NOISE = 1e-9  # a column with less is a clock or a label, which agrees between any two trials
_MIN_MEASURED_COLUMNS = 2  # that two sheets must share, to be compared at all
_EXACT_TOLERANCE = 1e-3  # on an exact copy's size and on its difference, which leaves room for rounding
_MAX_SMOOTHED_NOISE_RATIO = 0.5  # a repeat has about the noise of the original, and a smoothed copy much less
_SMOOTHED_SIZE_RATIOS = (0.7, 1.05)  # smoothing may shrink a signal, but hardly enlarges it
_MAX_SMOOTHED_DIFFERENCE = 0.5

_SUMMARY_TITLE = re.compile(
    r"(?<![a-z])(summar|(means?|averages?|averaged|avg|stats|statistics)(?![a-z]))", re.IGNORECASE
)
_PROCESSED_TITLE = re.compile(r"(?<![a-z])(filt|smooth|(pre|post)?process|resampl|downsampl|low.?pass)", re.IGNORECASE)


class _StandardisedColumn(NamedTuple):
    """A column of numbers, in a form that its offset and its unit do not change.

    Attributes:
        values: (x − mean) / standard_deviation, with NaN where a cell is blank.
        standard_deviation: That of x, in the file's unit.
        noise: The median size of the third differences of `values`, which a smooth signal hardly adds to.
    """

    values: Array
    standard_deviation: float
    noise: float


def find_redundant_sheets(sheets: Mapping[str, Sheet], hidden: Collection[str]) -> dict[str, str]:
    """Return the title of each worksheet that is no separate recording, with the reason. One always remains."""
    reasons: dict[str, str] = {}

    def remaining_titles() -> list[str]:
        return [title for title in sheets if title not in reasons]

    def drop(reason: str, applies_to: Callable[[str], object]) -> None:
        """Drop the sheets to which a reason applies, unless it applies to all that remain."""
        remaining = remaining_titles()
        if len(remaining) > 1:
            dropped = [title for title in remaining if applies_to(title)]
            if len(dropped) < len(remaining):
                reasons.update(dict.fromkeys(dropped, reason))

    longest = max(map(_row_count, sheets.values()))
    untimed = [title for title in sheets if "time" not in _plain_headings(sheets[title])]
    drop("looks like a summary", lambda title: _is_summary(sheets[title], longest))
    drop("is named as a summary", _SUMMARY_TITLE.search)
    drop("is named as a processed copy", _PROCESSED_TITLE.search)
    by_preference = sorted(remaining_titles(), key=lambda title: (title in untimed, title in hidden))
    for title, original in _find_copies({title: sheets[title] for title in by_preference}).items():
        reasons[title] = f"is a copy of '{original}', exact or smoothed"
    drop("is hidden", lambda title: title in hidden)
    drop("has no time column", lambda title: title in untimed)
    return reasons


def _row_count(sheet: Sheet) -> int:
    return 0 if sheet.lines is None else len(sheet.lines)


def _plain_headings(sheet: Sheet) -> list[str]:
    return [split_unit(name)[0].casefold() for name in sheet.names]


def _is_summary(sheet: Sheet, longest_row_count: int) -> bool:
    """Return whether a sheet has only a few rows, or one for each trial."""
    if _row_count(sheet) < min(_MIN_RECORDING_ROWS, longest_row_count * _MIN_SHARE_OF_LONGEST):
        return True
    headings = _plain_headings(sheet)
    if "trial" not in headings:
        return False
    trial_names = set(sheet.texts(headings.index("trial")))
    return len(trial_names) == _row_count(sheet)


def _find_copies(sheets: Mapping[str, Sheet]) -> dict[str, str]:
    """Return the title of each copy, with that of its original. Of equal sheets, the first counts as the original."""
    if len(sheets) < 2:
        return {}
    columns = {title: _standardise_columns(sheet) for title, sheet in sheets.items()}
    originals: dict[str, str] = {}
    for title in reversed(columns):
        for other_title in columns:
            may_be_original = other_title != title and other_title not in originals
            if may_be_original and _is_copy(columns[title], columns[other_title]):
                originals[title] = other_title
                break
    return originals


def _standardise_columns(sheet: Sheet) -> dict[str, _StandardisedColumn]:
    """Return, by heading, the columns that have enough numbers and are not constant."""
    columns = {}
    for column, name in enumerate(_plain_headings(sheet)):
        try:
            values = sheet.numbers(column)
        except ArmidError:  # a column of text
            continue
        filled = values[~np.isnan(values)]
        if filled.size < _MIN_RECORDING_ROWS or np.ptp(filled) == 0:
            continue
        standard_deviation = float(filled.std())
        if standard_deviation > 0:
            noise = float(np.median(np.abs(np.diff(filled, 3)))) / standard_deviation
            standardised = (values - filled.mean()) / standard_deviation
            columns[name] = _StandardisedColumn(standardised, standard_deviation, noise)
    return columns


def _is_copy(copy: Mapping[str, _StandardisedColumn], original: Mapping[str, _StandardisedColumn]) -> bool:
    """Return whether every column that two sheets share is copied.

    Repeats of one push are alike too, but each has different noise, and as much of it as the others.
    """
    shared = [name for name in copy if name in original]
    measured = [name for name in shared if original[name].noise > _MIN_MEASURED_NOISE]
    if len(measured) < _MIN_MEASURED_COLUMNS:
        return False
    # The last columns are the likeliest to differ, since the first are clocks and labels.
    return all(_is_copied_column(copy[name], original[name]) for name in reversed(shared))


def _is_copied_column(copy: _StandardisedColumn, original: _StandardisedColumn) -> bool:
    """Return whether a column is the original or a smoothed one, apart from an offset and a power of ten."""
    if len(copy.values) != len(original.values):
        return False
    size_ratio = copy.standard_deviation / original.standard_deviation
    size_ratio /= 10 ** round(math.log10(size_ratio))
    least_ratio, greatest_ratio = _SMOOTHED_SIZE_RATIOS
    if copy.noise < _MAX_SMOOTHED_NOISE_RATIO * original.noise and least_ratio < size_ratio < greatest_ratio:
        max_difference = _MAX_SMOOTHED_DIFFERENCE
    elif abs(size_ratio - 1) < _EXACT_TOLERANCE:
        max_difference = _EXACT_TOLERANCE
    else:
        return False
    difference = copy.values - original.values
    difference = difference[~np.isnan(difference)]
    return len(difference) > 0 and bool(difference.std() < max_difference)

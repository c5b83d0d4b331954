"""Tells a file that may hold someone's measurements from one that an output may replace."""

import re

_DOCUMENT = re.compile(
    rb'\x89PNG|%PDF|GIF8|% A table from armid|\\begin\{tabular\}|\s*(\{\s*"|<!doctype html|<\?xml|<svg)', re.IGNORECASE
)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([ed][-+]?\d+)?", re.IGNORECASE)
_FEWEST_ROWS = 3

# Headings that come together in a table of armid's results, and in no recording.
_OF_RESULTS = (
    *({"parameter", other} for other in ("estimate", "difference", "mean", "slope", "truth", "icc")),
    {"parameter", "first", "second"},
    {"subject", "look_at"},
    {"net1", "inertial1", "interaction1"},
    {"file", "reason"},
    {"code", "message"},
)
_OF_WAVEFORMS = {"trial", "time", "posture", "perturbation", "command1", "command2"}


def is_document(start: bytes) -> bool:
    """Whether a file that starts so is a figure, a report, LaTeX or JSON."""
    return bool(_DOCUMENT.match(start))


def headings(text: str) -> list[str]:
    return text.partition("\n")[0].split(",")


def is_of_results(text: str) -> bool:
    """Whether a table that starts so is one of armid's results."""
    return any(marks <= set(headings(text)) for marks in _OF_RESULTS)


def is_foreign_table(text: str) -> bool:
    """Whether there are rows of numbers that are not armid's results. A rig's headings and preamble can be anything."""
    names = set(headings(text))
    if is_of_results(text) or {"time", "command1"} <= names <= _OF_WAVEFORMS:
        return False
    rows = (re.split(r"""[\s,;|"']+""", line) for line in text.splitlines() if not re.match(r"#|\S+ = ", line))
    return sum(sum(bool(_NUMBER.fullmatch(cell)) for cell in row) >= 2 for row in rows) >= _FEWEST_ROWS

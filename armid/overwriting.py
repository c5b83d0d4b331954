"""Tells a file that may hold someone's measurements from one that an output may replace."""

import re

# A file with this many rows, each of this many numbers, may be a recording.
_MIN_NUMERIC_ROWS = 3
_MIN_NUMBERS_IN_ROW = 2

MAT_SIGNATURE = b"MATLAB 5.0 MAT-file, a limb that armid fitted"

_DOCUMENT_START = re.compile(
    MAT_SIGNATURE
    + rb'|\x89PNG|%PDF|GIF8|% A table from armid|\\begin\{tabular\}|\s*(\{\s*"|<!doctype html|<\?xml|<svg)',
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([ed][-+]?\d+)?", re.IGNORECASE)
_ANY_SEPARATOR = re.compile(r"""[\s,;|"']+""")
_COMMENT_OR_SETTING = re.compile(r"#|\S+ = ")

# Sets of headings that come together in a table of armid's results, and in no recording.
_RESULT_HEADINGS = (
    {"parameter", "estimate"},
    {"parameter", "difference"},
    {"parameter", "mean"},
    {"parameter", "slope"},
    {"parameter", "truth"},
    {"parameter", "icc"},
    {"parameter", "first", "second"},
    {"subject", "look_at"},
    {"net1", "inertial1", "interaction1"},
    {"first_swing_deg", "relaxation_index"},
    {"file", "reason"},
    {"code", "message"},
    {"muscle", "perturbation", "estimate"},
)
# A table of commands for the robot has at least the first of these sets of headings, and at most the second.
_REQUIRED_WAVEFORM_HEADINGS = {"time", "command1"}
_ALLOWED_WAVEFORM_HEADINGS = {"trial", "time", "posture", "movement", "perturbation", "trigger", "command1", "command2"}

# Other programs go by a file's name. Under each of these suffixes they expect a file that starts so.
_START_BY_SUFFIX = {
    **dict.fromkeys((".xml", ".urdf", ".mjcf", ".sdf", ".osim", ".svg"), b"<?xml"),
    **dict.fromkeys((".xlsx", ".docx", ".npz", ".zip"), b"PK"),
    ".mat": b"MATLAB",
    ".pdf": b"%PDF",
    ".png": b"\x89PNG",
    ".gif": b"GIF8",
    ".parquet": b"PAR1",
    ".h5": b"\x89HDF",
    ".gz": b"\x1f\x8b",
}


def suits_suffix(content: bytes, suffix: str) -> bool:
    """Return whether the content is of the format that the suffix promises, if it promises one."""
    return content.startswith(_START_BY_SUFFIX.get(suffix.lower(), b""))


def is_document(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is a figure, a report, LaTeX, JSON or an exported limb."""
    return bool(_DOCUMENT_START.match(start))


def headings(text: str) -> list[str]:
    """Return the cells of the first line of CSV text."""
    return text.partition("\n")[0].split(",")


def is_results_table(text: str) -> bool:
    """Return whether a table that starts with this text is one of armid's results."""
    names = set(headings(text))
    return any(result_headings <= names for result_headings in _RESULT_HEADINGS)


def is_foreign_table(text: str) -> bool:
    """Return whether the text has rows of numbers that are not armid's results.

    Only the numbers are counted, since a rig's headings and preamble can be anything.
    """
    is_waveform = _REQUIRED_WAVEFORM_HEADINGS <= set(headings(text)) <= _ALLOWED_WAVEFORM_HEADINGS
    if is_waveform or is_results_table(text):
        return False
    return sum(map(_is_numeric_row, text.splitlines())) >= _MIN_NUMERIC_ROWS


def _is_numeric_row(line: str) -> bool:
    if _COMMENT_OR_SETTING.match(line):
        return False
    numbers = [cell for cell in _ANY_SEPARATOR.split(line) if _NUMBER.fullmatch(cell)]
    return len(numbers) >= _MIN_NUMBERS_IN_ROW

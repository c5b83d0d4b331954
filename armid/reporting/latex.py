r"""Write a `ReadableTable` as LaTeX that is as wide as the text and never runs off the page.

pandas writes the table, and TeX breaks its lines and its pages. This module decides only what share of the line each
column gets, and which columns must continue in a further part. Widths are counted in digits.
"""

import math
import string
from collections.abc import Mapping, Sequence

import pandas as pd

from armid.reporting.latex_text import (
    MISSING_CHARACTER_DEFINITION,
    MISSING_CHARACTER_MACRO,
    can_typeset,
    escape_word,
    split_words,
)
from armid.reporting.readable import ReadableTable

SIGNATURE = "% A table from armid."  # starts each file, so that a later run knows that it may replace it
_FIRST_LINE = SIGNATURE + r" It needs \usepackage{array,longtable}."
_MISSING_CHARACTER_NOTE = "A character that pdfTeX cannot set is shown by its Unicode number."
_FONT = r"\fontsize{8}{11.5}\selectfont"

# In widths of a digit, which is 4.25 pt in that font.
_LINE_WIDTH = 80  # the article class has 345 pt, and a wider page only adds room
_COLUMN_GAP = 1.2
_MIN_WRAPPED_WIDTH = 14  # a column of text is never made to wrap in less
_MAX_NUMBER_WIDTH = _LINE_WIDTH / 2  # a column of numbers that is wider wraps like text
_MAX_KEYS_WIDTH = 0.7 * _LINE_WIDTH  # of the key columns together, where they are repeated in each part
_MISSING_CHARACTER_WIDTH = 13  # of "[U+5B89]"
_NARROW_CHARACTERS = " \u00a0\u202f.,:;-fijl"

_MAX_HEADING_LINES = 3
# A short table is a tabular, which can go in a float or a paper of two columns. A longtable can go in neither, but
# breaks across pages. The article class has 47 lines of this font on a page, and a float needs some for its caption.
_MAX_TABULAR_LINES = 32
_RULES = [{"selector": rule, "props": ":hline;"} for rule in ("toprule", "midrule", "bottomrule")]


def format_latex_table(table: ReadableTable) -> str:
    r"""Return the text of a file to `\input`: the table, in as many parts as its columns need, and then its notes."""
    blocks = []
    if table.rows:
        blocks = [_format_part(table, columns) for columns in _split_columns(table)]
    blocks += [rf"\noindent {_escape(note, _LINE_WIDTH)}\par" for note in table.notes]
    if any(MISSING_CHARACTER_MACRO in block for block in blocks):
        blocks = [MISSING_CHARACTER_DEFINITION, *blocks, rf"\noindent {_MISSING_CHARACTER_NOTE}\par"]
    opening = rf"\begingroup{_FONT}\raggedright\setlength{{\tabcolsep}}{{{_format_length(_COLUMN_GAP / 2)}}}"
    return "\n".join([_FIRST_LINE, opening, *blocks, "\\endgroup\n"])


# Widths


def _measure(text: str) -> float:
    """Return a text's width on one line, roughly, and erring on the wide side."""
    width = 0.0
    for character in text:
        if character in _NARROW_CHARACTERS:
            width += 0.7
        elif character in string.digits:
            width += 1
        elif character in string.ascii_lowercase and character not in "mw":
            width += 1.12
        elif can_typeset(character):
            width += 2.1  # enough for the widest, a W
        else:
            width += _MISSING_CHARACTER_WIDTH
    return width


def _measure_cells(table: ReadableTable, column: int) -> float:
    return max(_measure(row.cells[column]) for row in table.rows)


def _min_width(table: ReadableTable, column: int) -> float:
    """Return the least width in which a column's numbers stay on one line, and its text and heading can be read."""
    heading = table.headings[column]
    longest_heading_word = max(map(_measure, split_words(heading)), default=1)
    heading_width = min(max(longest_heading_word, _measure(heading) / _MAX_HEADING_LINES), _MIN_WRAPPED_WIDTH)
    cells_width = _measure_cells(table, column)
    if not table.is_numeric[column] or cells_width > _MAX_NUMBER_WIDTH:
        cells_width = min(cells_width, _MIN_WRAPPED_WIDTH)
    return max(heading_width, cells_width)


def _total_width(widths: Sequence[float]) -> float:
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1)


def _split_columns(table: ReadableTable) -> list[list[int]]:
    """Return the columns of each part. Those that do not fit side by side go to a further part, which repeats the keys."""
    widths = [_min_width(table, column) for column in range(len(table.headings))]
    key_count = table.key_count
    while _total_width(widths[:key_count]) > _MAX_KEYS_WIDTH:
        key_count -= 1
    keys = list(range(key_count))

    parts = [list(keys)]
    for column in range(key_count, len(widths)):
        widths_with_column = [widths[index] for index in [*parts[-1], column]]
        if parts[-1] != keys and _total_width(widths_with_column) > _LINE_WIDTH:
            parts.append(list(keys))
        parts[-1].append(column)
    return parts


def _share_line(table: ReadableTable, columns: Sequence[int]) -> dict[int, float]:
    """Return widths by column that fill the line. Spare room goes first to cells that would wrap, and then to all."""
    widths = pd.Series({column: _min_width(table, column) for column in columns}, dtype=float)
    unwrapped_widths = pd.Series({column: _measure_cells(table, column) for column in columns}, dtype=float)
    shortfalls = (unwrapped_widths - widths).clip(lower=0)
    spare = _LINE_WIDTH - _total_width(list(widths))
    if shortfalls.sum() > max(spare, 0):
        widths += spare * shortfalls / shortfalls.sum()
    else:
        widths += shortfalls + (spare - shortfalls.sum()) / len(columns)
    return widths.to_dict()


def _count_lines(table: ReadableTable, widths: Mapping[int, float]) -> int:
    """Return about how many lines the rows and their subheadings take."""
    count = 0
    for row in table.rows:
        count += max(math.ceil(_measure(row.cells[column]) / width) for column, width in widths.items()) or 1
    for subheading in {row.subheading for row in table.rows}:
        count += math.ceil(_measure(subheading) / _LINE_WIDTH)
    return count


# LaTeX


def _format_length(width: float, out_of: float = _LINE_WIDTH) -> str:
    r"""Return a width as a multiple of `\linewidth`, rounded down so that the columns never add up to more than it."""
    return rf"{math.floor(1e4 * width / out_of) / 1e4}\linewidth"


def _escape(text: str, width: float) -> str:
    """Return the LaTeX for text in a column of this width, where a word that is too wide for it may break anywhere."""
    return " ".join(escape_word(word, breakable=_measure(word) > width + 1e-6) for word in split_words(text))


def _format_part(table: ReadableTable, columns: Sequence[int]) -> str:
    """Return these columns as a tabular or, if that might not fit on a page, as a longtable."""
    widths = _share_line(table, columns)
    column_format = ""
    for column, width in widths.items():
        alignment = r"\raggedleft" if table.is_numeric[column] else r"\raggedright"
        column_format += rf">{{{alignment}\arraybackslash}}p{{{_format_length(width)}}}"
    headings = [_escape(table.headings[column], width) for column, width in widths.items()]
    cells = pd.DataFrame(_format_rows(table, widths), columns=headings)
    styler = cells.style.hide(axis="index").set_table_styles(_RULES)

    is_short = _count_lines(table, widths) <= _MAX_TABULAR_LINES
    # pandas would otherwise leave out the end of a very large table.
    with pd.option_context("styler.render.max_elements", cells.size + 1):
        latex = styler.to_latex(
            column_format=f"@{{}}{column_format}@{{}}", environment=None if is_short else "longtable"
        )
    if is_short:
        return rf"\noindent{latex.rstrip()}\par\ifvmode\medskip\fi"  # no skip inside a \resizebox
    return latex + r"\addtocounter{table}{-1}"  # a longtable takes a number even without a caption


def _format_rows(table: ReadableTable, widths: Mapping[int, float]) -> list[list[str]]:
    """Return the LaTeX of each cell, with a row of its own for each subheading."""
    first_width, *other_widths = widths.values()
    rows = []
    subheading = ""
    for row in table.rows:
        cells = [_escape(row.cells[column], width) for column, width in widths.items()]
        if row.subheading != subheading:
            subheading = row.subheading
            rows.append([_format_subheading(subheading, first_width), *("" for _ in other_widths)])
            cells[0] = r"\noalign{\nobreak}" + cells[0]  # no page ends with a subheading
        rows.append(cells)
    return rows


def _format_subheading(subheading: str, first_width: float) -> str:
    r"""Return a first cell that reaches across the whole table. Within the cell, `\linewidth` is its column's width."""
    text = _escape(subheading, _LINE_WIDTH)
    table_width = _format_length(_LINE_WIDTH, out_of=first_width)
    box = rf"\parbox[t]{{{table_width}}}{{\raggedright\itshape\rule{{0pt}}{{3ex}}{text}\strut}}"
    return rf"\makebox[\linewidth][l]{{{box}}}"

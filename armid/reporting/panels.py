"""Lay out a figure: its panels, its legends, and the names of an experiment's cells along an axis."""

import math
import textwrap
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from armid.arrays import Array
from armid.reporting.style import escape_label, new_figure, wrap_label

Panel: TypeAlias = Callable[[Axes], Axes]  # draws on the axes that it is given, and returns them

FULL_WIDTH = 10  # inches, of a figure with one column of panels or with three
COLUMN_WIDTH = FULL_WIDTH / 3  # inches
WIDTH_PER_CELL = 0.3  # inches, that a cell needs along an axis for its name to stand upright
_MIN_WIDTH = 6  # inches

_ABOVE_AXES: dict[str, Any] = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False, "borderaxespad": 0.2}

# A legend's size is estimated before it is drawn. These are in em, the size of its font.
_CHARACTER_WIDTH = 0.58
_WIDE_CHARACTER_WIDTH = 1.0  # of Chinese, Japanese and Korean
_HANDLE_WIDTH = 4  # with the gaps on both sides of it
_LINE_HEIGHT = 1.55
_POINTS_PER_INCH = 72

_MAX_LEVEL_LINES = 3  # of a cell's name that is written level
_MAX_SLANTED_LENGTH = 24  # characters; a longer name stands upright, on two lines
_SLANTED_NAMES_HEIGHT = 0.8  # inches
_UPRIGHT_NAMES_HEIGHT = 1.5  # inches


class CaptionedFigure(NamedTuple):
    """A figure of a report. `name` is the stem of its file, if it is saved on its own."""

    name: str
    caption: str
    figure: Figure


def draw_panels(panels: Sequence[Panel], *, columns: int = 1, row_height: float, width: float | None = None) -> Figure:
    """Return a figure with these panels in a grid. What their legends share is given once, under them.

    Args:
        panels: In the order of reading.
        columns: The most panels in a row.
        row_height: In inches.
        width: Of the figure, in inches. By default it follows from the number of columns.
    """
    if width is None and columns == 1:
        width = FULL_WIDTH
    rows = math.ceil(len(panels) / columns)
    columns = min(len(panels), columns)
    if width is None:
        width = max(COLUMN_WIDTH * columns, _MIN_WIDTH)

    figure = new_figure(width, row_height * rows)
    axes = [draw(figure.add_subplot(rows, columns, number)) for number, draw in enumerate(panels, 1)]
    _merge_legends(figure, axes)
    return figure


def legend_entries(ax: Axes) -> dict[str, Artist]:
    """Return the handles that a legend of these axes would have, by label."""
    handles, labels = ax.get_legend_handles_labels()
    return dict(zip(labels, handles, strict=True))


def _merge_legends(figure: Figure, axes: Sequence[Axes]) -> None:
    """Move the entries that the panels share to a legend of the figure, and leave each panel the rest of its entries."""
    entries_by_panel = [legend_entries(ax) for ax in axes]
    shared = _find_shared_entries(entries_by_panel)
    for ax, entries in zip(axes, entries_by_panel, strict=True):
        legend = ax.get_legend()
        if legend:
            legend.remove()
        unshared = {label: handle for label, handle in entries.items() if label not in shared}
        if unshared:
            ax.legend(list(unshared.values()), list(unshared), ncols=3, **_ABOVE_AXES)
    add_legend_below(figure, shared)


def _find_shared_entries(entries_by_panel: Sequence[Mapping[str, Artist]]) -> dict[str, Artist]:
    """Return all entries if one panel has them all, and otherwise those that every panel has."""
    all_entries: dict[str, Artist] = {}
    for entries in entries_by_panel:
        all_entries.update(entries)
    if any(len(entries) == len(all_entries) for entries in entries_by_panel):
        return all_entries
    common_labels = set(all_entries).intersection(*entries_by_panel)
    return {label: handle for label, handle in all_entries.items() if label in common_labels}


def add_legend_above(ax: Axes, columns: int = 3) -> None:
    """Put the legend, if it has any entries, above the axes, where it can cover no data."""
    if legend_entries(ax):
        ax.legend(ncols=columns, **_ABOVE_AXES)


def add_legend_below(figure: Figure, entries: Mapping[str, Artist]) -> None:
    """Put a legend under the figure, in as many columns as its width allows. The figure grows by the legend's height."""
    if not entries:
        return
    labels = list(entries)
    font = FontProperties(size=matplotlib.rcParams["legend.fontsize"])
    inches_per_em = font.get_size_in_points() / _POINTS_PER_INCH

    widest_line = max(_estimate_width(line) for line in "\n".join(labels).split("\n"))
    column_width = inches_per_em * (widest_line + _HANDLE_WIDTH)
    max_columns = max(int(figure.get_figwidth() / column_width), 1)
    rows = math.ceil(len(labels) / max_columns)

    column_texts = ["\n".join(labels[start : start + rows]) for start in range(0, len(labels), rows)]
    lines = max(text.count("\n") + 1 for text in column_texts)
    figure.set_figheight(figure.get_figheight() + inches_per_em * (_LINE_HEIGHT * lines + 1))
    figure.legend(
        list(entries.values()),
        labels,
        loc="outside lower center",
        ncols=len(column_texts),
        frameon=False,
        columnspacing=1.2,
    )


def _estimate_width(line: str) -> float:
    """Return about how wide a line of text is, in em."""
    wide_count = sum(unicodedata.east_asian_width(character) in ("W", "F") for character in line)
    return wide_count * _WIDE_CHARACTER_WIDTH + (len(line) - wide_count) * _CHARACTER_WIDTH


def label_cells(ax: Axes, positions: Array, names: Sequence[str], characters_across: int) -> None:
    """Name the cells along the x axis: level if they have room, else slanted, or upright if one needs two lines.

    Args:
        ax: The axes.
        positions: Of the cells on the x axis.
        names: Of the cells.
        characters_across: How many characters fit along the whole axis.
    """
    characters_per_cell = max(characters_across // len(names), 1)
    if all(_fits_level(name, characters_per_cell) for name in names):
        ax.set_xticks(positions, [wrap_label(name, characters_per_cell) for name in names])
    elif all(len(name) <= _MAX_SLANTED_LENGTH for name in names):
        labels = [escape_label(name) for name in names]
        ax.set_xticks(positions, labels, rotation=45, ha="right", rotation_mode="anchor")
    else:
        labels = [wrap_label(name, width=26, max_lines=2) for name in names]
        ax.set_xticks(positions, labels, rotation=90, fontsize="small")
        for tick_label in ax.get_xticklabels():
            tick_label.set(multialignment="right", linespacing=1)


def _fits_level(name: str, width: int) -> bool:
    """Return whether the name goes on a few lines of this many characters with no word broken."""
    lines = textwrap.wrap(name, width)
    return len(lines) <= _MAX_LEVEL_LINES and " ".join(lines) == name


def label_cells_once(figure: Figure, columns: int) -> None:
    """If the cells' names are not level, show them only under the last panel of each column, and make room there."""
    rotation = figure.axes[0].get_xticklabels()[0].get_rotation()
    if not rotation:
        return
    for ax in figure.axes[:-columns]:
        ax.tick_params(labelbottom=False)
    names_height = _UPRIGHT_NAMES_HEIGHT if rotation == 90 else _SLANTED_NAMES_HEIGHT
    figure.set_figheight(figure.get_figheight() + names_height)

"""What all figures share: their colours, labels that stay plain text, and how they are made and saved."""

import colorsys
import io
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from armid.errors import ArmidError
from armid.files import PathLike, write_files
from armid.reporting.fonts import add_fallback_fonts, one_font_warning

# The first six are Okabe and Ito's, which stay distinct under the common kinds of colour blindness. The others are
# far from those and dark enough for a thin line. Black is reserved for what belongs to no one cell.
PALETTE = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#7F4F24", "#9B5DE5", "#7BC950", "#F0246E", "#14532D", "#8A94A6", "#19D3C5"),
)
GREY = "#666666"
FORMATS = ("png", "svg", "pdf")

_MARKERS = "osD^vPX<>p*h"
_LINE_STYLES = ("-", "--", ":", "-.", (0, (7, 1.5, 1, 1.5, 1, 1.5)), (0, (9, 3)))
_GOLDEN_ANGLE = (5**0.5 - 1) / 2  # turns of the colour wheel; steps of this size never return to a hue
_LIGHTNESSES = (0.3, 0.45, 0.6)  # taken in turn, so that colours of similar hue still differ
_SATURATION = 0.65
_LAST_LINE_EXCESS = 6  # characters by which a wrapped label's last line may be too long before it is shortened

# Journals refuse matplotlib's usual Type 3 fonts, so TrueType (type 42) ones are embedded. The fixed salt gives the
# elements of an SVG the same ids in every run.
_PRINT_SETTINGS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.hashsalt": "armid"}


def colour(index: int) -> str:
    """Return a colour that no other index has. Past the palette, the hues go round by the golden angle."""
    if index < len(PALETTE):
        return PALETTE[index]
    hue = index * _GOLDEN_ANGLE % 1
    lightness = _LIGHTNESSES[index % len(_LIGHTNESSES)]
    return to_hex(colorsys.hls_to_rgb(hue, lightness, _SATURATION))


def marker(index: int) -> str:
    """Return a marker. They repeat after a dozen."""
    return _MARKERS[index % len(_MARKERS)]


def line_style(index: int) -> Any:
    """Return a line style, which is solid for index 0. They repeat after six."""
    return _LINE_STYLES[index % len(_LINE_STYLES)]


def escape_label(label: str, max_length: int = 32) -> str:
    """Return a user's label on one line, shortened in the middle if need be, for matplotlib to show as it is."""
    label = " ".join(label.replace("\t", " ").splitlines())
    if len(label) > max_length:
        label = label[: max_length // 2] + "…" + label[1 - max_length // 2 :]
    if label.startswith("_"):
        label = " " + label  # matplotlib leaves a label that starts with an underscore out of the legend
    return label.replace("$", r"\$")  # and reads what is between dollar signs as mathematics


def wrap_label(label: str, width: int = 24, max_lines: int = 3) -> str:
    """Escape a user's label and break it into lines, so that long labels which differ in the middle stay distinct."""
    lines = textwrap.wrap(label, width)
    if len(lines) > max_lines:
        last_line = " ".join(lines[max_lines - 1 :])
        lines = [*lines[: max_lines - 1], last_line]
    return "\n".join(escape_label(line, width + _LAST_LINE_EXCESS) for line in lines)


def label_time_axis(ax: Axes, aligned_on: str | None) -> None:
    """Label the x axis as the time since the event on which the trials were aligned."""
    ax.set_xlabel(f"Time (s) from {escape_label(aligned_on or 'trial start')}")


def label_trial_axis(ax: Axes) -> None:
    ax.set_xlabel("Trial")
    ax.xaxis.set_major_locator(MaxNLocator(nbins="auto", steps=[1, 2, 5, 10], integer=True))


@contextmanager
def _print_fonts(figure: Figure) -> Iterator[None]:
    with one_font_warning(), matplotlib.rc_context(_PRINT_SETTINGS):
        add_fallback_fonts(figure)
        yield


class PrintFigure(Figure):
    """A figure whose `savefig` treats fonts in the same way as the files that armid writes."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _print_fonts(self):
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        """Show the figure in a notebook, which would otherwise do so only once pyplot has been used."""
        return render_figure(self, "png", dpi=100)


def new_figure(width: float, height: float) -> Figure:
    """Return a figure of this size in inches that needs no screen."""
    return PrintFigure(figsize=(width, height), layout="constrained")


def prepare_axes(ax: Axes | None) -> Axes:
    """Return `ax`, or new axes in a pyplot figure if it is None, without the top and right edges."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained", FigureClass=PrintFigure).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def figure_format(path: PathLike) -> str:
    """Return the one of `FORMATS` that this file's name asks for."""
    suffix = Path(path).suffix.lower().lstrip(".")
    if suffix not in FORMATS:
        raise ArmidError(f"{path}: a figure's name must end in .png, .svg or .pdf.")
    return suffix


def render_figure(figure: Figure, file_format: str, dpi: int = 150) -> bytes:
    """Return the figure as the content of a file in one of `FORMATS`."""
    buffer = io.BytesIO()
    with _print_fonts(figure):
        Figure.savefig(figure, buffer, format=file_format, dpi=dpi)
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike, inputs: Iterable[PathLike] = (), *, dpi: int = 150) -> None:
    """Write any matplotlib figure as `.png`, `.svg` or `.pdf`, with no Type 3 font, and never over one of `inputs`."""
    content = render_figure(figure, figure_format(path), dpi)
    write_files({Path(path): content}, inputs)

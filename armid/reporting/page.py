"""Assemble a self-contained HTML page from sections, with the warnings near the top and the provenance last."""

import base64
import functools
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2
import pandas as pd

from armid._version import __version__
from armid.errors import ArmidError
from armid.files import read_bytes
from armid.reporting.fonts import one_font_warning
from armid.reporting.panels import CaptionedFigure
from armid.reporting.readable import ReadableTable, make_readable
from armid.reporting.style import render_figure
from armid.results.uncertainty import LEAST_FAILING_SHIFT, SIGNIFICANCE_LEVEL

CHECKS_EXPLANATION = (
    "Each check looks for one way in which the limb may differ from the model. The p-value says whether the data show that "
    "departure. The shift says how much it would matter: it is the most that allowing for it would change an estimate, as a "
    "share of that inertia or of the largest stiffness or damping. A check fails, with a warning, only if both count: p is "
    f"under {SIGNIFICANCE_LEVEL}, and the shift or the misfit itself is over {LEAST_FAILING_SHIFT:.0%} before rounding. A large "
    "shift with a large p is only noise. A check is inconclusive if another failed check, or damage to the recording, could "
    "account for what it found."
)
_HEAD_BYTES = 1024  # of a page, within which its file's name stands
_LIBRARIES = ("numpy", "scipy", "pandas", "statsmodels", "matplotlib")  # whose versions the page records


class PageWarning(NamedTuple):
    """A warning at the top of the page. Its `label` is set in bold."""

    label: str
    message: str


class Point(NamedTuple):
    """An item of a list. Its `label`, if it has one, is set in bold, and leads to any `address`."""

    label: str
    text: str
    address: str = ""


class Link(NamedTuple):
    """A link to another page, by its address from this one."""

    text: str
    address: str


class EmbeddedFigure(NamedTuple):
    """A figure as the content of an SVG file."""

    caption: str
    svg: bytes

    @property
    def data_url(self) -> str:
        """The address that holds the image itself, so that the page needs no other file."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


@dataclass(frozen=True, eq=False)
class Section:
    """A part of the page, with its paragraphs first.

    On a screen, a `folded` one shows only its heading until clicked. `row_links` has the address to which the first cell
    of a row of the table leads, by that cell's text. A `lead` is a sentence that stands out, before the paragraphs. Small
    figures stand side by side where there is room, and otherwise shrink to the screen.
    """

    heading: str
    paragraphs: Sequence[str] = ()
    table: ReadableTable | None = None
    figures: Sequence[EmbeddedFigure] = ()
    code: str = ""
    points: Sequence[Point] = ()
    links: Sequence[Link] = ()
    row_links: Mapping[str, str] = field(default_factory=dict)
    folded: bool = False
    is_subsection: bool = False
    lead: str = ""
    has_small_figures: bool = False


@one_font_warning()
def embed_figures(figures: Iterable[CaptionedFigure]) -> list[EmbeddedFigure]:
    """Render each figure as SVG."""
    return [EmbeddedFigure(captioned.caption, render_figure(captioned.figure, "svg")) for captioned in figures]


def render_page(
    title: str,
    warnings: Sequence[PageWarning],
    sections: Sequence[Section],
    setups: Iterable[str],
    inputs: Mapping[str, str],
    *,
    opening: Sequence[Section] = (),
    corrections: Sequence[PageWarning] = (),
    file_name: str = "",
) -> str:
    """Return the page's HTML.

    Args:
        title: Of the page.
        warnings: What the reader must look at.
        sections: The body of the page.
        setups: The TOML of each fit's setup. Equal ones are shown once.
        inputs: The SHA-256 of each input file by its path; empty for a file that was not used.
        opening: The sections that come before the warnings.
        corrections: The warnings that only say what armid has corrected for.
        file_name: To record in the page, for `is_written_as`.
    """
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    provenance = [Section("Provenance", [f"armid {__version__}, Python {platform.python_version()}, {libraries}."])]
    for setup in dict.fromkeys(setups):
        provenance.append(Section("Settings", code=setup, folded=True))
    files = pd.DataFrame({"file": list(inputs), "SHA-256": [digest or "not used" for digest in inputs.values()]})
    provenance.append(Section("Input files", table=make_readable(files), folded=True))

    return _load_template().render(
        title=title,
        file_name=file_name,
        opening=opening,
        warnings=warnings,
        corrections=corrections,
        sections=[*sections, *provenance],
    )


@functools.cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("armid.reporting"), autoescape=True, trim_blocks=True)
    return environment.get_template("report.html")


def is_written_as(path: Path) -> bool:
    """Return whether this is a page that armid wrote under this name, and neither a user's page nor their copy of one."""
    try:
        start = read_bytes(path, _HEAD_BYTES)
    except ArmidError:
        return False
    return f'<meta name="armid-file" content="{path.name}">'.encode(errors="replace") in start

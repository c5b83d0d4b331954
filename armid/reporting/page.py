"""Assemble a self-contained HTML page from sections, with the warnings first and the provenance last."""

import base64
import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import NamedTuple

import jinja2
import pandas as pd

from armid._version import __version__
from armid.reporting.fonts import one_font_warning
from armid.reporting.panels import CaptionedFigure
from armid.reporting.readable import ReadableTable, make_readable
from armid.reporting.style import render_figure
from armid.results.uncertainty import LEAST_FAILING_SHIFT, SIGNIFICANCE_LEVEL

CHECKS_EXPLANATION = (
    "Each check looks for one way in which the limb may differ from the model. Its shift is the most that allowing for "
    "this would move an estimate, as a share of the largest entry of that estimate's matrix. A check has failed, and gives "
    f"a warning, if p is under {SIGNIFICANCE_LEVEL} and the shift, or the misfit itself, is over {LEAST_FAILING_SHIFT:.0%}. "
    "It is inconclusive if something else could account for that. Otherwise it has passed."
)
_LIBRARIES = ("numpy", "scipy", "pandas", "statsmodels", "matplotlib")  # whose versions the page records


class PageWarning(NamedTuple):
    """A warning at the top of the page. Its `label` is set in bold."""

    label: str
    message: str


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
    """A part of the page, with its contents in the order shown. A `folded` one shows only its heading until clicked."""

    heading: str
    paragraphs: Sequence[str] = ()
    table: ReadableTable | None = None
    figures: Sequence[EmbeddedFigure] = ()
    code: str = ""
    folded: bool = False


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
) -> str:
    """Return the page's HTML.

    Args:
        title: Of the page.
        warnings: To show first.
        sections: The body of the page.
        setups: The TOML of each fit's setup. Equal ones are shown once.
        inputs: The SHA-256 of each input file by its path; empty for a file that was not used.
    """
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    provenance = [Section("Provenance", [f"armid {__version__}, Python {platform.python_version()}, {libraries}."])]
    for setup in dict.fromkeys(setups):
        provenance.append(Section("Settings", code=setup, folded=True))
    files = pd.DataFrame({"file": list(inputs), "SHA-256": [digest or "not used" for digest in inputs.values()]})
    provenance.append(Section("Input files", table=make_readable(files), folded=True))

    environment = jinja2.Environment(loader=jinja2.PackageLoader("armid.reporting"), autoescape=True, trim_blocks=True)
    template = environment.get_template("report.html")
    return template.render(title=title, warnings=warnings, sections=[*sections, *provenance])

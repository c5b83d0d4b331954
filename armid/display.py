"""How results show themselves in a notebook, and the form in which a warning is shown anywhere."""

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 40  # about a screenful; pandas leaves out the middle of a longer table
_NOT_TYPESET = (
    "tex2jax_ignore mathjax_ignore"  # the classes that stop a notebook reading $...$ in a label as mathematics
)


class ShownWarning(NamedTuple):
    """A warning as a person reads it. Its `text` may have several lines, and a correction asks nothing of the reader."""

    code: str
    text: str
    is_correction: bool = False

    def __str__(self) -> str:
        return f"[{self.code}] {self.text}"


def _is_correction(warning: object) -> bool:
    return isinstance(warning, ShownWarning) and warning.is_correction


def warning_text(warning: object) -> str:
    """Return a warning for a terminal, after a word that says whether to act on it. Its further lines are indented."""
    label = "corrected" if _is_correction(warning) else "warning"
    return f"{label}: {warning}".replace("\n", "\n    ")


def html_table(caption: str, table: "pd.DataFrame", warnings: Iterable[object] = (), note: str = "") -> str:
    """Return a table with its caption above, and any note and warnings below. Every text is escaped."""
    parts = [f"<p><b>{html.escape(caption)}</b></p>"]
    if table.size:
        parts.append(table.to_html(float_format=_format_number, na_rep="", max_rows=_MOST_ROWS, border=0))
    if note:
        parts.append(f"<p>{html.escape(note)}</p>")
    items_by_heading: dict[str, list[str]] = {}
    for warning in warnings:
        heading = "What armid corrected for, which in itself needs no action" if _is_correction(warning) else "Warnings"
        lines = html.escape(str(warning)).replace("\n", "<br>")
        items_by_heading.setdefault(heading, []).append(f"<li>{lines}</li>")
    for heading, items in items_by_heading.items():
        parts.append(f"<p><b>{heading}</b></p><ul>{''.join(items)}</ul>")
    return f'<div class="{_NOT_TYPESET}">{"".join(parts)}</div>'


def _format_number(value: float) -> str:
    """Show four digits, but thousands and millions in full rather than with an exponent."""
    if 1e3 <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:.4g}"

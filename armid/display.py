"""How results show themselves in a notebook."""

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 40  # about a screenful; pandas leaves out the middle of a longer table
_NOT_TYPESET = (
    "tex2jax_ignore mathjax_ignore"  # the classes that stop a notebook reading $...$ in a label as mathematics
)


def html_table(caption: str, table: "pd.DataFrame", warnings: Iterable[object] = (), note: str = "") -> str:
    """Return a table with its caption above, and any note and warnings below. Every text is escaped."""
    parts = [f"<p><b>{html.escape(caption)}</b></p>"]
    if table.size:
        parts.append(table.to_html(float_format=_format_number, na_rep="", max_rows=_MOST_ROWS, border=0))
    if note:
        parts.append(f"<p>{html.escape(note)}</p>")
    items = "".join(f"<li>{html.escape(str(warning))}</li>" for warning in warnings)
    if items:
        parts.append(f"<p><b>Warnings</b></p><ul>{items}</ul>")
    return f'<div class="{_NOT_TYPESET}">{"".join(parts)}</div>'


def _format_number(value: float) -> str:
    """Show four digits, but thousands and millions in full rather than with an exponent."""
    if 1e3 <= abs(value) < 1e9:
        return f"{value:.0f}"
    return f"{value:.4g}"

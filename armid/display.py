"""How results show themselves in a notebook."""

import html
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 40


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def html_table(caption: str, table: "pd.DataFrame", warnings: Iterable[object] = (), note: str = "") -> str:
    """Every text is escaped, and kept from the notebook's typesetting of what stands between dollar signs."""
    body = table.to_html(float_format=_number, na_rep="", max_rows=_MOST_ROWS, border=0) if table.size else ""
    items = "".join(f"<li>{html.escape(str(warning))}</li>" for warning in warnings)
    after = f"<p>{html.escape(note)}</p>" * bool(note) + f"<p><b>Warnings</b></p><ul>{items}</ul>" * bool(items)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(caption)}</b></p>{body}{after}</div>'

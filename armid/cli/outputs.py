"""The optional files of a command, each as no entry or one for `write_files`."""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class _Plottable(Protocol):
    def plot(self) -> "Figure": ...


def figure_file(path: Path | None, result: _Plottable) -> dict[Path, bytes]:
    if path is None:
        return {}
    from armid.reporting import style

    file_format = style.figure_format(path)
    return {path: style.render_figure(result.plot(), file_format)}


def table_file(path: Path | None, table: "pd.DataFrame") -> dict[Path, str]:
    if path is None:
        return {}
    from armid.reporting import exports

    return {path: exports.table_text(table, path)}

"""What every reader hands over: named columns as the file has them, before any setup is applied."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import SIGNALS, split_unit, to_si
from armid.errors import ArmidError, listing, suggestion
from armid.recordings.cell_text import parse_number, unguarded
from armid.recordings.stated_rig import StatedRig

if TYPE_CHECKING:
    import pandas as pd

_WHOLE = re.compile(r"\d+\.0+")


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows under named columns: a whole table, or one trial of a file that stores trials apart.

    `cells(column, as_text)` gives one column, as numbers where the file stores numbers and text is not asked for.
    `lines` holds each row's line in the file. `labels` hold for every row, and `events` gives all the times of each.
    `aliases` are other names of columns, which count where no heading matches.
    """

    source: str
    names: Sequence[str]
    cells: Callable[[int, bool], Array]
    units: Sequence[str] = ()
    lines: Array | None = None
    decimal: str = "."
    rate: float | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    events: Mapping[str, Sequence[float]] = field(default_factory=dict)
    rig: StatedRig | None = None
    nested: bool = False  # names are paths such as data.x
    vectors: bool = False  # every vector has an x, whatever it measures
    aliases: Mapping[str, int] = field(default_factory=dict)
    angle_unit: str = ""  # stated for all angles, by a file that does not say which columns those are

    def place(self, row: int) -> str:
        """How a message refers to a row."""
        trial = f", trial {self.labels['trial']}" if "trial" in self.labels else ""
        return self.source + trial + (f", row {row}" if self.lines is None else f", line {self.lines[row]}")

    @functools.cached_property
    def _spellings(self) -> tuple[list[str], ...]:
        bare = [split_unit(name.strip())[0].casefold() for name in self.names]
        return (
            [name.strip() for name in self.names],
            bare,
            [name.rpartition(".")[2] if self.nested else name for name in bare],
        )

    def find(self, name: str | int) -> int | None:
        """The column with this number or heading, whatever its case, its unit or the struct that holds it."""
        if isinstance(name, int):
            return name if 0 <= name < len(self.names) else None
        wanted = name.strip()
        for spellings, key in zip(self._spellings, (wanted, *[split_unit(wanted)[0].casefold()] * 2), strict=True):
            found = [index for index, spelling in enumerate(spellings) if spelling == key]
            if len(found) > 1:  # a calibrated channel goes before its raw volts
                found = [at for at in found if not to_si(self.unit(at), "voltage")] or found
            if len(found) > 1:
                raise ArmidError(
                    f"{self.source}: columns {listing(found)} (from 0) are all named '{name}'. "
                    "Rename all but one, or give the right one's number under [columns]."
                )
            if found:
                return found[0]
        bare = split_unit(wanted)[0].casefold()
        return next((at for alias, at in self.aliases.items() if split_unit(alias)[0].casefold() == bare), None)

    def require(self, name: str | int, purpose: str) -> int:
        """Like `find`, but an error where there is no such column."""
        if (column := self.find(name)) is None:
            advice = f"Its {len(self.names)} columns count from 0." if isinstance(name, int) else ""
            raise ArmidError(
                f"{self.source}: there is no column {name!r}, {purpose}. {advice or suggestion(str(name), self.names)}"
            )
        return column

    def unit(self, column: int) -> str:
        """The unit that the file states for a column, if any. Volts are 'V', however it spells them."""
        stated = self.units[column].strip(" []()-") if column < len(self.units) else ""
        stated = stated or split_unit(self.names[column].strip())[1]
        return "V" if to_si(stated, "voltage") == 1 else stated

    def with_angle_unit(self, columns: Mapping[str, str | int]) -> "Sheet":
        """With `angle_unit` as the unit of the angles, which `columns` may map."""
        if not self.angle_unit:
            return self
        angles = {self.find(columns.get(name, name)) for name in (*SIGNALS["angle"], "sensor_angle")}
        units = [self.unit(at) or (self.angle_unit if at in angles else "") for at in range(len(self.names))]
        return replace(self, units=units)

    def numbers(self, column: int) -> Array:
        """A column as floats, NaN where blank."""
        cells = self.cells(column, False)
        if cells.dtype.kind in "fiub":
            with np.errstate(invalid="ignore"):
                values = cells.astype(float)
        else:
            values = np.empty(len(cells))
            for row, cell in enumerate(cells):
                try:
                    values[row] = parse_number(str(cell), self.decimal)
                except ValueError:
                    raise self._bad_cell(row, column, f"'{str(cell)[:40]}' is not a number") from None
        if (wild := np.flatnonzero(np.abs(values) > 1e19)).size:
            raise self._bad_cell(wild[0], column, f"{values[wild[0]]:g} is no measurement")
        return values

    def texts(self, column: int) -> Array:
        """A column as labels, empty where blank."""
        cells = self.cells(column, True)
        if not len(cells):
            return np.array([], dtype=object)
        bounds = run_bounds(cells)
        labels = [_label(cell) for cell in cells[bounds[:-1]]]
        if self.names[column].strip().casefold() == "trial" and all(map(_WHOLE.fullmatch, labels)):
            labels = [label.partition(".")[0] for label in labels]  # counted in floats
        return np.repeat(np.array(labels, dtype=object), np.diff(bounds))

    def _bad_cell(self, row: int, column: int, cause: str) -> ArmidError:
        return ArmidError(
            f"{self.place(row)}, column '{self.names[column]}': {cause}. Correct it, or leave the cell blank."
        )


def _label(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.0f}" if 1e15 <= abs(float(cell)) < 1e19 else f"{cell:.15g}"
    return "" if cell is None else unguarded(str(cell).strip())


def frame_sheet(frame: "pd.DataFrame") -> Sheet:
    """A DataFrame's columns, and its index where that has a name."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def cells(column: int, as_text: bool) -> Array:
        series = frame.iloc[:, column]
        if series.dtype.kind == "m":
            return series.dt.total_seconds().to_numpy()
        if series.dtype.kind in "fiu" and not as_text:
            return series.to_numpy(dtype=float, na_value=np.nan)
        return series.astype(object).where(series.notna(), None).to_numpy()

    return Sheet("the DataFrame", [str(name) for name in frame.columns], cells)

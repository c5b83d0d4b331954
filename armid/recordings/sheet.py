"""What every reader hands over: named columns as the file has them, before any setup is applied."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from armid.arrays import Array, run_bounds
from armid.columns import CHANNELS, split_unit, to_si
from armid.errors import ArmidError, listing, suggestion
from armid.recordings.cell_text import MAX_MEASUREMENT, parse_number, unescape_formula
from armid.recordings.stated_rig import StatedRig

if TYPE_CHECKING:
    import pandas as pd

_MAX_QUOTED_CHARACTERS = 40  # of a bad cell, in a message
_MIN_EXPONENT_FORM = 1e15  # from here on, 15 significant digits would write a whole number with an exponent
_WHOLE_FLOAT = re.compile(r"\d+\.0+")


class _Spellings(NamedTuple):
    """A sheet's headings in the forms in which a name is looked for, from the strictest to the loosest."""

    exact: list[str]
    plain: list[str]  # in lower case and without a unit
    last_part: list[str]  # the same, without the struct that holds the column


@dataclass(frozen=True, eq=False)
class Sheet:
    """Rows under named columns: a whole table, or one trial of a file that stores its trials apart.

    Attributes:
        source: How messages name the file.
        names: The headings.
        cells: `cells(column, as_text)` gives one column. It gives numbers where the file stores numbers and text is not
            asked for. Use `numbers` and `texts`, which check and convert what it gives.
        units: The unit of each column, where the file states it apart from the heading.
        lines: Each row's line in the file, for messages.
        decimal: The decimal mark of numbers that are stored as text.
        rate: The sampling rate in Hz, if the file states one.
        labels: Labels that hold for every row, such as the trial's name.
        events: All the times of each event.
        rig: What the file says of the robot that wrote it.
        nested: Whether the names are paths, such as data.x.
        vectors: Whether the columns are parts of vectors, each of which has an x whatever it measures.
        aliases: Other names of columns, which count where no heading matches.
        angle_unit: The unit of all angles, from a file that does not say which columns those are.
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
    nested: bool = False
    vectors: bool = False
    aliases: Mapping[str, int] = field(default_factory=dict)
    angle_unit: str = ""

    def place(self, row: int) -> str:
        """Return how a message refers to a row."""
        trial = f", trial {self.labels['trial']}" if "trial" in self.labels else ""
        position = f"row {row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.source}{trial}, {position}"

    @functools.cached_property
    def _spellings(self) -> _Spellings:
        exact = [unescape_formula(name.strip()) for name in self.names]
        plain = [_plain_name(name) for name in exact]
        last_part = [name.rpartition(".")[2] for name in plain] if self.nested else plain
        return _Spellings(exact, plain, last_part)

    def find(self, name: str | int) -> int | None:
        """Return the column with this number or heading, whatever its case, its unit or the struct that holds it.

        An exact match goes before a looser one, and an alias comes last. A name that fits several columns is an error.
        """
        if isinstance(name, int):
            return name if 0 <= name < len(self.names) else None
        exact_name = name.strip()
        plain_name = _plain_name(exact_name)
        for headings, wanted in (
            (self._spellings.exact, exact_name),
            (self._spellings.plain, plain_name),
            (self._spellings.last_part, plain_name),
        ):
            matches = [column for column, heading in enumerate(headings) if heading == wanted]
            if matches:
                return self._choose_match(matches, name)
        for alias, column in self.aliases.items():
            if _plain_name(alias) == plain_name:
                return column
        return None

    def _choose_match(self, matches: list[int], name: str) -> int:
        """Return the one column that a name means. A calibrated channel goes before its raw volts."""
        if len(matches) > 1:
            calibrated = [column for column in matches if not to_si(self.unit(column), "voltage")]
            matches = calibrated or matches
        if len(matches) > 1:
            raise ArmidError(
                f"{self.source}: columns {listing(matches)} (from 0) are all named '{name}'. "
                "Rename all but one, or give the right one's number under [columns]."
            )
        return matches[0]

    def require(self, name: str | int, purpose: str) -> int:
        """Like `find`, but raise an error if there is no such column. `purpose` says in it why one is needed."""
        column = self.find(name)
        if column is not None:
            return column
        advice = (
            f"Its {len(self.names)} columns count from 0." if isinstance(name, int) else suggestion(name, self.names)
        )
        raise ArmidError(f"{self.source}: there is no column {name!r}, {purpose}. {advice}")

    def unit(self, column: int) -> str:
        """Return the unit that the file states for a column, or "". Volts are 'V', however it spells them."""
        unit = self.units[column].strip(" []()-") if column < len(self.units) else ""
        if not unit:
            _, unit = split_unit(self.names[column].strip())
        return "V" if to_si(unit, "voltage") == 1 else unit

    def with_angle_unit(self, columns: Mapping[str, str | int]) -> "Sheet":
        """Return a copy whose angles have `angle_unit`, unless they state a unit. `columns` is the setup's mapping."""
        if not self.angle_unit:
            return self
        units = [self.unit(column) for column in range(len(self.names))]
        for name in (*CHANNELS["angle"], "sensor_angle"):
            column = self.find(columns.get(name, name))
            if column is not None and not units[column]:
                units[column] = self.angle_unit
        return replace(self, units=units)

    def numbers(self, column: int) -> Array:
        """Return a column as floats, with NaN where it is blank. A cell that is no measurement is an error."""
        cells = self.cells(column, False)
        if cells.dtype.kind in "fiub":
            with np.errstate(invalid="ignore"):  # a damaged binary file may hold signalling NaNs
                values = cells.astype(float)
        else:
            values = self._parse_numbers(cells, column)
        is_huge = (values > MAX_MEASUREMENT) | (values < -MAX_MEASUREMENT)
        if is_huge.any():
            row = int(is_huge.argmax())
            raise self._bad_cell_error(row, column, f"{values[row]:g} is no measurement")
        return values

    def _parse_numbers(self, cells: Array, column: int) -> Array:
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = parse_number(str(cell), self.decimal)
            except ValueError:
                quoted = str(cell)[:_MAX_QUOTED_CHARACTERS]
                raise self._bad_cell_error(row, column, f"'{quoted}' is not a number") from None
        return values

    def texts(self, column: int) -> Array:
        """Return a column as labels, which are empty where it is blank."""
        cells = self.cells(column, True)
        if not len(cells):
            return np.array([], dtype=object)
        bounds = run_bounds(cells)  # a label seldom changes, so each run of equal cells is converted once
        labels = [_to_label(cell) for cell in cells[bounds[:-1]]]
        if self.names[column].strip().casefold() == "trial" and all(map(_WHOLE_FLOAT.fullmatch, labels)):
            labels = [label.partition(".")[0] for label in labels]  # trials that were counted as 1.0, 2.0, ...
        return np.repeat(np.array(labels, dtype=object), np.diff(bounds))

    def _bad_cell_error(self, row: int, column: int, cause: str) -> ArmidError:
        return ArmidError(
            f"{self.place(row)}, column '{self.names[column]}': {cause}. Correct it, or leave the cell blank."
        )


def _plain_name(heading: str) -> str:
    return split_unit(heading)[0].casefold()


def _to_label(cell: object) -> str:
    if cell is None:
        return ""
    if not isinstance(cell, float | np.floating):
        return unescape_formula(str(cell).strip())
    if np.isnan(cell):
        return ""
    if _MIN_EXPONENT_FORM <= abs(float(cell)) < MAX_MEASUREMENT:
        return f"{cell:.0f}"
    return f"{cell:.15g}"


def sheet_from_frame(frame: "pd.DataFrame") -> Sheet:
    """Return the sheet of a DataFrame's columns, and of its index where that has a name. Durations are in s."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()

    def cells(column: int, as_text: bool) -> Array:
        series = frame.iloc[:, column]
        if series.dtype.kind == "m":  # timedelta
            return series.dt.total_seconds().to_numpy()
        if series.dtype.kind in "fiu" and not as_text:
            return series.to_numpy(dtype=float, na_value=np.nan)
        return series.astype(object).where(series.notna(), None).to_numpy()

    return Sheet("the DataFrame", [str(name) for name in frame.columns], cells)

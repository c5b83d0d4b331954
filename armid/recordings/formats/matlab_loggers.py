"""Give their own clocks to the channels that Spike2, dSPACE and McGill's nldat keep in a MAT file's structs."""

from typing import Any, NamedTuple

import numpy as np

from armid.columns import is_unit, to_si
from armid.recordings.formats.matlab_values import RowTimes, Tree, is_constant, is_vector_or_matrix


class _EvenLayout(NamedTuple):
    """The names of the fields of a struct that holds evenly spaced samples. The `step` and the `start` are in s."""

    samples: str
    step: str
    start: str
    units: str
    names: str = ""


_EVEN_LAYOUTS = (
    _EvenLayout("values", "interval", "start", "units"),  # Spike2
    _EvenLayout("dataSet", "domainIncr", "domainStart", "chanUnits", "chanNames"),  # nldat
)


def unpack_logger_struct(struct: Tree) -> Tree:
    """Return a logger's struct as its channels beside their `time`, and any other struct as it is."""
    for layout in _EVEN_LAYOUTS:
        samples: Any = struct.get(layout.samples)
        has_a_row_per_sample = is_vector_or_matrix(samples) and np.argmax(np.shape(samples)) == 0
        if has_a_row_per_sample and _number(struct.get(layout.step)) > 0:
            return _unpack_even(struct, layout)
    clocks, signals = _as_list(struct.get("X")), _as_list(struct.get("Y"))
    if all(map(_is_dspace_channel, clocks + signals)):
        return _unpack_dspace(clocks, signals)
    return struct


def _unpack_even(struct: Tree, layout: _EvenLayout) -> Tree:
    samples = struct[layout.samples]
    time = _number(struct.get(layout.start)) + _number(struct[layout.step]) * np.arange(len(samples))
    columns = list(samples.reshape(len(samples), -1).T)
    names = _as_list(struct.get(layout.names))
    units = _as_list(struct.get(layout.units))
    if len(units) != len(columns):
        units = [""] * len(columns)
    are_named = all(isinstance(name, str) and name for name in names) and len(set(names)) == len(columns)
    if are_named:
        channels = {_heading(name, unit): column for name, unit, column in zip(names, units, columns, strict=True)}
    else:
        channels = {_heading(layout.samples, units[0] if len(columns) == 1 else ""): samples}
    others = {name: value for name, value in struct.items() if name not in layout}
    return {"time": time.view(RowTimes), **channels, **others}


def _is_dspace_channel(value: Any) -> bool:
    return isinstance(value, dict) and "Name" in value and is_vector_or_matrix(value.get("Data"))


def _unpack_dspace(clocks: list[Tree], signals: list[Tree]) -> Tree:
    """ControlDesk keeps a clock in X for each rate, and the signals in Y. XIndex says which is a signal's, from 1."""
    rasters: list[Tree] = [{"time": clock["Data"].astype(float).view(RowTimes)} for clock in clocks]
    for number, signal in enumerate(signals, 1):
        raster = rasters[int(np.clip(_number(signal.get("XIndex")), 1, len(rasters))) - 1]
        name = signal["Name"] if isinstance(signal["Name"], str) else ""
        is_distinct = sum(str(other["Name"]) == name for other in signals) == 1
        raster[_heading(name if name and is_distinct else f"{name}#{number}", signal.get("Unit"))] = signal["Data"]
    return rasters[0] if len(rasters) == 1 else {f"raster{number}": raster for number, raster in enumerate(rasters, 1)}


def _heading(name: str, unit: Any) -> str:
    """A logger's unit is free text, so it counts only if armid knows it."""
    is_known = isinstance(unit, str) and is_unit(unit) and not to_si(unit, "voltage")
    return f"{name} [{unit.strip()}]" if is_known else name


def _as_list(value: Any) -> list[Any]:
    """An array of one element is decoded as that element."""
    return value if isinstance(value, list) and value else [value]


def _number(value: Any) -> float:
    """Return a field's single number, or 0."""
    is_number = is_constant(value) and not isinstance(value, str) and np.asarray(value).dtype.kind in "fiu"
    return float(value) if is_number and np.isfinite(value) else 0.0

"""Decode MATLAB's tables, timetables, strings, categoricals and times as plain values, through mat-io.

Only `matlab_decoding` imports this module, and only for a file that needs it, since mat-io is optional.
"""

import enum
import re
from typing import Any

import matio
import numpy as np
import pandas as pd

from armid.recordings.formats.matlab_values import (
    FUNCTION_HANDLE,
    MAX_DEPTH,
    TOO_DEEP,
    RowTimes,
    Tree,
    Unread,
    as_numbers,
    unread_object,
)

# Where mat-io cannot follow an object, it returns the integers that stand for it: at least six, led by this mark.
_OBJECT_MARK = 0xDD000000
_MIN_OBJECT_INTEGERS = 6
# A table's variable with this many columns has a row for each trial, and a column for each sample.
_MIN_COLUMNS_OF_SAMPLES = 100


def load_all(path: str) -> Tree:
    """Return every variable of the file."""
    variables = matio.load_from_mat(path, add_table_attrs=True)
    return {name: _convert(value, depth=1) for name, value in variables.items() if not name.startswith("_")}


def load_objects(path: str, names: list[str]) -> Tree:
    """Return those of the named variables that mat-io can open."""
    try:
        variables = matio.load_from_mat(path, variable_names=list(names), add_table_attrs=True)
        return {name: _convert(variables[name], depth=1) for name in names}
    except MemoryError:
        raise
    except Exception:  # mat-io has no one error type for what it cannot open
        readable: Tree = {}
        if len(names) > 1:
            for name in names:
                readable |= load_objects(path, [name])
        return readable


def _convert(value: Any, depth: int) -> Any:
    """Convert whatever mat-io returns, at this depth within structs and cells."""
    if depth > MAX_DEPTH:
        return TOO_DEEP
    if isinstance(value, pd.DataFrame):
        return _convert_table(value, depth)
    if isinstance(value, pd.Categorical):
        labels = np.append(np.asarray(value.categories, dtype=object), "")  # an undefined value has the code −1
        return _convert_texts(labels[value.codes])
    if isinstance(value, enum.Enum):
        return value.name
    if type(value).__name__ == "MatlabFunction":
        return FUNCTION_HANDLE
    if type(value).__name__ == "MatlabCanonicalEmpty":
        return None
    if isinstance(value, np.ndarray | np.generic):
        return _convert_array(np.asarray(value), depth)
    if hasattr(value, "tocsc"):
        return as_numbers(value)
    properties = getattr(value, "properties", None)
    if isinstance(properties, dict) and properties:  # an object of a lab's own class, which is read as a struct
        return {name: _convert(item, depth + 1) for name, item in properties.items()}
    return unread_object(getattr(value, "classname", "object"))


def _convert_array(array: np.ndarray, depth: int) -> Any:
    if not array.size:
        return None
    if array.dtype.kind in "UT":
        return _convert_texts(array)
    if array.dtype.kind in "mM":
        return _convert_times(array).squeeze()
    if array.dtype.kind == "u" and array.size >= _MIN_OBJECT_INTEGERS and array.flat[0] == _OBJECT_MARK:
        return unread_object("object")
    if array.dtype.names:
        items = [_convert_struct(element, depth + 1) for element in array.ravel("F")]
    elif array.dtype.kind == "O":
        items = [_convert(cell, depth + 1) for cell in array.ravel("F")]
    else:
        return as_numbers(array.squeeze())
    return items[0] if len(items) == 1 else items


def _convert_struct(element: Any, depth: int) -> Tree:
    return {name: _convert(element[name], depth) for name in element.dtype.names}


def _convert_texts(array: np.ndarray) -> str | list[str]:
    """Return one text or a list of them, in which a missing string is empty."""
    texts = [str(item) if isinstance(item, str) else "" for item in np.ravel(array, "F").tolist()]
    return texts[0] if len(texts) == 1 else texts


def _convert_times(array: np.ndarray) -> np.ndarray:
    """Return durations in seconds. Dates stay as they are, since all of a recording's must count from one origin."""
    if array.dtype.kind == "M":
        return array
    return array.astype("timedelta64[ns]") / np.timedelta64(1, "s")


def _convert_table(frame: pd.DataFrame, depth: int) -> Tree | Unread:
    """Return a table's variables, each with its unit in its name, after a timetable's row times or the rows' names."""
    names = [str(name) for name in frame.columns]
    units = frame.attrs.get("VariableUnits") or frame.attrs.get("varUnits") or []
    frame.attrs = {}  # pandas would copy them for every column
    variables = _group_columns(names)
    if len(units) == len(names):
        variables = [[name] for name in names]
    elif not any(units):
        units = [""] * len(variables)
    elif len(units) != len(variables):
        return Unread("a table whose units cannot be matched to its columns: use splitvars")

    table: Tree = {}
    if frame.index.dtype.kind in "mM":
        table[frame.index.name or "Time"] = _convert_times(frame.index.to_numpy()).view(RowTimes)
    elif not isinstance(frame.index, pd.RangeIndex):
        table["Row"] = [str(name) for name in frame.index]
    for columns, unit in zip(variables, units, strict=True):
        table |= _convert_variable(frame, columns, unit, depth + 1)
    return table


def _convert_variable(frame: pd.DataFrame, columns: list[str], unit: str, depth: int) -> Tree:
    """Return the columns of one variable of a table, or one matrix if they are samples."""
    unit_without_brackets = re.sub(r"[][()]", "", unit)
    suffix = f" [{unit_without_brackets}]" if unit.strip() else ""
    if len(columns) >= _MIN_COLUMNS_OF_SAMPLES:
        name = columns[0].removesuffix("_1")
        return {name + suffix: as_numbers(frame[columns].to_numpy().squeeze())}
    fields: Tree = {}
    for name in columns:
        column = frame[name]
        if isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):
            fields[name] = _convert_texts(column.to_numpy(dtype=object))
        elif column.dtype.kind in "mM":
            fields[f"{name} [s]"] = _convert_array(column.to_numpy(), depth)
        else:
            fields[name + suffix] = _convert_array(column.to_numpy(), depth)
    return fields


def _group_columns(names: list[str]) -> list[list[str]]:
    """Return the columns of each variable: mat-io splits a matrix into pos_1, pos_2, as MATLAB's splitvars does."""
    variables: list[list[str]] = []
    for name in names:
        if variables and _is_next_column(name, variables[-1]):
            variables[-1].append(name)
        else:
            variables.append([name])
    return variables


def _is_next_column(name: str, columns: list[str]) -> bool:
    first = columns[0]
    return first.endswith("_1") and name == f"{first.removesuffix('_1')}_{len(columns) + 1}"

"""The values of a decoded MAT file, and how to look through them.

A struct is decoded as a dictionary, a cell array or a struct array as a list, text as a string, and numbers as an array
without its axes of length 1. The two classes here are all that a file holds beside those.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from armid.columns import split_unit

Tree: TypeAlias = dict[str, Any]  # a file's variables or a struct's fields, by name

MAX_DEPTH = 12  # of structs and cells; in a damaged file they may contain themselves


@dataclass(frozen=True)
class Unread:
    """What stands in place of a value that was not decoded. `is_object` marks one that mat-io may still open."""

    reason: str
    is_object: bool = False


TOO_DEEP = Unread(f"nested more than {MAX_DEPTH} deep")
FUNCTION_HANDLE = Unread("a function handle")
SPARSE_MATRIX = Unread("a sparse matrix")
COMPLEX_NUMBERS = Unread("complex numbers")


class RowTimes(np.ndarray):
    """Times, in seconds or as dates, that the file itself ties to the other fields of their timetable or struct."""


def unread_object(class_name: str) -> Unread:
    return Unread(f"a MATLAB {class_name} that cannot be decoded", is_object=True)


def as_numbers(value: Any) -> np.ndarray | Unread:
    """Return `value` as an array of real numbers, or else the reason why it is none."""
    if np.asarray(value).dtype.kind in "fiub":
        return np.asarray(value)
    if hasattr(value, "tocsc"):
        return SPARSE_MATRIX
    if np.iscomplexobj(value):
        return COMPLEX_NUMBERS
    return Unread("neither numbers nor text")


def walk_leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every value that holds no others, with a path that leaves out the places in lists.

    Texts in lists, which may be very many, are passed over.
    """
    if isinstance(value, dict):
        for name, item in value.items():
            yield from walk_leaves(item, f"{path}.{name}" if path else name)
    elif isinstance(value, list):
        for item in value:
            if not isinstance(item, str):
                yield from walk_leaves(item, path)
    else:
        yield path, value


def flatten(tree: Tree, prefix: str = "") -> Tree:
    """Return the values that are not empty, with the fields of inner structs under dotted names such as `data.x`."""
    flat: Tree = {}
    for name, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{name}.")
        elif value is not None:
            flat[prefix + name] = value
    return flat


def spellings(name: str) -> set[str]:
    """Return what a dotted name may be called, in lower case and without its unit: the whole, or its last part."""
    bare = split_unit(name)[0].casefold()
    return {bare, bare.rpartition(".")[2]}


def find_named(record: Tree, names: Collection[Any]) -> Any:
    """Return the first value of a flattened record that goes by any of these names, or None."""
    wanted = {split_unit(str(name).casefold())[0] for name in names}
    for name, value in record.items():
        if spellings(name) & wanted:
            return value
    return None


def is_vector_or_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim in (1, 2)


def is_matrix(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 2


def is_constant(value: Any) -> bool:
    return isinstance(value, str | np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0)


def is_filled(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_filled, value))
    return value is not None and np.size(value) > 0

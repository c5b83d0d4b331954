"""Decode a MAT file into the values of `matlab_values`: v7.3 through h5py, and older ones through SciPy.

The libraries can crash or hang on a damaged file, so this is run in the process that `matlab_worker` starts.
"""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np
import scipy.io

from armid.recordings.formats.matlab_values import (
    COMPLEX_NUMBERS,
    FUNCTION_HANDLE,
    MAX_DEPTH,
    SPARSE_MATRIX,
    TOO_DEEP,
    Tree,
    Unread,
    as_numbers,
    unread_object,
    walk_leaves,
)

_HDF5_MAGIC = b"\x89HDF"
_MATLAB_HEADER_BYTES = 512  # which come before the HDF5 file in v7.3

# Values of the attribute MATLAB_object_decode in v7.3.
_IS_FUNCTION = 1
_IS_OBJECT = 3

# SciPy gives an object as a record of its variable's name, its type system, its class and a handle.
_OBJECT_NAME_FIELD = 0
_OBJECT_CLASS_FIELD = 2


def decode_variables(path: str, content: bytes, memory_allowance: int) -> Tree:
    """Return the variables of the file at `path`, which holds `content`, or raise whatever the libraries raise.

    Only variables that hold objects go through mat-io, so the others read the same with and without it. Libraries are
    imported before memory is limited, so that the `memory_allowance`, in bytes, is all for the file.
    """
    is_hdf5 = content.startswith(_HDF5_MAGIC) or content.startswith(_HDF5_MAGIC, _MATLAB_HEADER_BYTES)
    try:
        with _limit_memory(memory_allowance):
            variables = _decode_with_h5py(content) if is_hdf5 else _decode_with_scipy(content)
    except (OSError, TypeError):
        if is_hdf5:
            raise
        # SciPy also fails on sound files, at some function handles and characters.
        from armid.recordings.formats.matlab_objects import load_all

        with _limit_memory(memory_allowance):
            return load_all(path)

    with_objects = [name for name, value in variables.items() if _holds_objects(value)]
    if not with_objects:
        return variables
    try:
        from armid.recordings.formats.matlab_objects import load_objects
    except ImportError:
        return variables
    with _limit_memory(memory_allowance):
        if is_hdf5 and _points_to_other_files(content):  # which mat-io would open
            return variables
        return variables | load_objects(path, with_objects)


def _holds_objects(value: Any) -> bool:
    return any(isinstance(leaf, Unread) and leaf.is_object for _, leaf in walk_leaves(value))


@contextmanager
def _limit_memory(allowance: int) -> Iterator[None]:
    """Raise MemoryError if this process grows by more than `allowance` bytes. Only Linux enforces that."""
    if sys.platform != "linux":
        yield
        return
    import resource

    with open("/proc/self/statm") as status:
        pages_in_use = int(status.read().split()[0])
    limit = pages_in_use * resource.getpagesize() + allowance
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_AS)
    if soft_limit >= 0:  # a negative one means that there is none
        limit = min(limit, soft_limit)
    resource.setrlimit(resource.RLIMIT_AS, (limit, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft_limit, hard_limit))


def _decode_with_scipy(content: bytes) -> Tree:
    variables = scipy.io.loadmat(io.BytesIO(content), squeeze_me=True, struct_as_record=False)
    # SciPy calls every object "None", so that each hides the one before, unless they are loaded one at a time.
    if variables.pop("None", None) is not None:
        for name, file_of_one in scipy.io.matlab.varmats_from_mat(io.BytesIO(content)):
            if name == "None":
                value = scipy.io.loadmat(file_of_one)["None"]
                variables[_object_field(value, _OBJECT_NAME_FIELD)] = value
    return _convert_scipy(variables, depth=0)


def _convert_scipy(value: Any, depth: int) -> Any:
    """Convert whatever SciPy returns, at this depth within structs and cells."""
    if isinstance(value, str):
        return value
    if depth > MAX_DEPTH:
        return TOO_DEEP
    if value is None:
        return None
    if type(value).__name__ == "MatlabOpaque":
        return unread_object(_object_field(value, _OBJECT_CLASS_FIELD))
    if type(value).__name__ == "MatlabFunction":
        return FUNCTION_HANDLE
    if isinstance(value, dict) or hasattr(value, "_fieldnames"):
        fields = value if isinstance(value, dict) else vars(value)
        return {name: _convert_scipy(item, depth + 1) for name, item in fields.items() if not name.startswith("_")}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        value = list(value.ravel("F"))
    if isinstance(value, list):
        return [_convert_scipy(item, depth + 1) for item in value]
    return as_numbers(value)


def _object_field(value: Any, field: int) -> str:
    return value.ravel()[0][field].decode(errors="replace")


def _decode_with_h5py(content: bytes) -> Tree:
    with h5py.File(io.BytesIO(content), "r") as file:
        return _convert_hdf5(file, depth=0)


def _convert_hdf5(node: Any, depth: int) -> Any:
    """Convert a group or a dataset, at this depth within structs and cells."""
    if depth > MAX_DEPTH:
        return TOO_DEEP
    class_name = node.attrs.get("MATLAB_class", "")
    class_name = class_name.decode(errors="replace") if isinstance(class_name, bytes) else str(class_name)
    object_kind = node.attrs.get("MATLAB_object_decode")
    if object_kind == _IS_FUNCTION:
        return FUNCTION_HANDLE
    if object_kind == _IS_OBJECT:
        return unread_object(class_name)
    if "MATLAB_sparse" in node.attrs:
        return SPARSE_MATRIX
    if isinstance(node, h5py.Group):
        return _convert_group(node, depth)
    return _convert_dataset(node, class_name, depth)


def _convert_group(group: Any, depth: int) -> Tree | list[Tree]:
    """Convert a struct, a struct array, or at depth 0 the whole file."""
    children = {}
    for name in group:
        is_bookkeeping = name.startswith("#")
        if not is_bookkeeping and isinstance(group.get(name, getlink=True), h5py.HardLink):
            children[name] = group[name]
    fields = {name: _convert_hdf5(child, depth + 1) for name, child in children.items()}

    # A struct array is stored field by field, each a classless array of references.
    are_references = [isinstance(fields[name], list) and "MATLAB_class" not in children[name].attrs for name in fields]
    if depth > 0 and fields and all(are_references):
        elements = zip(*fields.values(), strict=True)
        return [dict(zip(fields, element, strict=True)) for element in elements]
    return fields


def _convert_dataset(dataset: Any, class_name: str, depth: int) -> Any:
    """Convert a cell array, text or numbers. HDF5 has MATLAB's axes in reverse order."""
    if dataset.attrs.get("MATLAB_empty"):
        return None
    if _is_stored_elsewhere(dataset):
        return Unread("kept in another file")
    values = np.asarray(dataset[()])
    if h5py.check_ref_dtype(dataset.dtype):
        return [_convert_hdf5(dataset.file[reference], depth + 1) for reference in values.ravel()]
    if class_name == "char":
        rows = np.atleast_2d(values.T).astype("<u2")
        texts = [row.tobytes().decode("utf-16-le", "replace") for row in rows.reshape(len(rows), -1)]
        return texts[0] if len(texts) == 1 else texts
    if values.dtype.names == ("real", "imag"):
        return COMPLEX_NUMBERS
    return as_numbers(values.T.squeeze())


def _is_stored_elsewhere(dataset: Any) -> bool:
    return bool(dataset.external or dataset.is_virtual)


def _points_to_other_files(content: bytes) -> bool:
    """Return whether an HDF5 file has any link or dataset that may lead out of it."""
    links: dict[str, Any] = {}
    with h5py.File(io.BytesIO(content), "r") as file:
        file.visititems_links(lambda name, link: links.update({name: link}))
        for name, link in links.items():
            if not isinstance(link, h5py.HardLink):
                return True
            node = file[name]
            if isinstance(node, h5py.Dataset) and _is_stored_elsewhere(node):
                return True
    return False

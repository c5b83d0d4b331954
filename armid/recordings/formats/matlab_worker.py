"""Decodes MAT files in a process of its own, since SciPy's and HDF5's C code can crash or hang on a damaged one.

Run as a script: reads a pickled list of file contents and a memory allowance, and writes for each a pickled tree of
dictionaries, lists, arrays and strings, or the reason why it cannot be decoded.
"""

import io
import pickle
import sys
import warnings
from typing import Any

import numpy as np

_DEEPEST = 12


def _from_scipy(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str) or depth > _DEEPEST:
        return value if isinstance(value, str) else None
    if isinstance(value, dict) or hasattr(value, "_fieldnames"):
        entries = value if isinstance(value, dict) else vars(value)
        return {key: _from_scipy(item, depth + 1) for key, item in entries.items() if not key.startswith("_")}
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.kind in "OU"):
        return [_from_scipy(item, depth + 1) for item in (value if isinstance(value, list) else value.ravel("F"))]
    return np.asarray(value) if np.asarray(value).dtype.kind in "fiub" else None


def _from_hdf5(node: Any, depth: int = 0) -> Any:
    import h5py

    if depth > _DEEPEST:
        return None
    if isinstance(node, h5py.Group):
        own = {
            key: node[key] for key in node if key[0] != "#" and isinstance(node.get(key, getlink=True), h5py.HardLink)
        }
        entries = {key: _from_hdf5(child, depth + 1) for key, child in own.items()}
        # A struct array is stored field by field, each a classless array of references.
        if (
            depth
            and own
            and all(isinstance(entries[key], list) and "MATLAB_class" not in own[key].attrs for key in own)
        ):
            return [dict(zip(entries, element, strict=True)) for element in zip(*entries.values(), strict=True)]
        return entries
    if node.attrs.get("MATLAB_empty") or node.external or node.is_virtual:
        return None
    values = np.asarray(node[()])
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference], depth + 1) for reference in values.ravel()]
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return values.astype("<u2").tobytes().decode("utf-16-le", "replace")
    return values.T.squeeze() if values.dtype.kind in "fiub" else None


def _decode(content: bytes) -> Any:
    if content[512:516] == b"\x89HDF" or content.startswith(b"\x89HDF"):
        import h5py

        with h5py.File(io.BytesIO(content), "r") as file:
            return _from_hdf5(file)
    from scipy.io import loadmat

    return _from_scipy(loadmat(io.BytesIO(content), squeeze_me=True, struct_as_record=False))


def _limit_memory(allowance: int) -> None:
    if sys.platform == "linux":
        import resource

        with open("/proc/self/statm") as status:
            limit = int(status.read().split()[0]) * resource.getpagesize() + allowance
        hard = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (limit if hard < 0 else min(limit, hard), hard))


def main() -> None:
    import h5py  # noqa: F401  (both are loaded before memory is limited)
    import scipy.io  # noqa: F401

    contents, allowance = pickle.load(sys.stdin.buffer)
    _limit_memory(allowance)
    warnings.simplefilter("ignore")
    for content in contents:
        try:
            result = pickle.dumps(_decode(content))
        except MemoryError:
            result = pickle.dumps(f"it unpacks to more than the limit of {allowance >> 20} MiB")
        except Exception:  # neither library has an error type of its own for a damaged file
            result = pickle.dumps("its MATLAB variables cannot be decoded")
        sys.stdout.buffer.write(result)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()

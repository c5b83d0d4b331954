"""Decode MAT files in a worker process, since SciPy's and HDF5's C code can crash or hang on a damaged one."""

import multiprocessing
import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from armid.recordings.formats.limits import MAX_UNPACKED_BYTES, damaged
from armid.recordings.formats.matlab_values import Tree

# The limits are far above what a sound file needs. Each has a fixed part, and a part that grows with the files.
_BASE_MEMORY_BYTES = 400 * 2**20
_MAX_COMPRESSION = 100
_BASE_SECONDS = 30.0
_MIN_BYTES_PER_SECOND = 5e5

_WORKER_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # decoding needs no threads, and each would take memory
    "PYTHONSAFEPATH": "1",  # a script that lies among the recordings must not be imported in place of a library
}


def load_variables(contents: Mapping[str, bytes]) -> dict[str, Tree]:
    """Return the variables of each file, whose `contents` are given by path. One worker decodes them all."""
    if not contents:
        return {}
    sizes = [len(content) for content in contents.values()]
    memory_allowance = min(_BASE_MEMORY_BYTES + _MAX_COMPRESSION * max(sizes), MAX_UNPACKED_BYTES)
    time_limit = _BASE_SECONDS + sum(sizes) / _MIN_BYTES_PER_SECOND

    variables = {}
    with _allow_child_processes(), _start_worker() as worker:
        for path, content in contents.items():
            try:
                variables[path] = worker.submit(_decode_or_refuse, path, content, memory_allowance).result(time_limit)
            except (BrokenExecutor, TimeoutError):
                raise damaged(path, "the decoder of MAT files crashed or hung on it") from None
    return variables


@contextmanager
def _start_worker() -> Iterator[Executor]:
    """Give an executor with one fresh process, which ends afterwards. After an error it may hang, so it is killed."""
    from joblib.externals.loky import ProcessPoolExecutor

    from armid.parallel import wait_for_closed_queues

    older_threads = threading.enumerate()
    executor = ProcessPoolExecutor(max_workers=1, initializer=_silence_worker, env=_WORKER_ENVIRONMENT)
    try:
        yield executor
    except BaseException:
        executor.shutdown(kill_workers=True)
        wait_for_closed_queues(of_others=older_threads)
        raise
    executor.shutdown()


@contextmanager
def _allow_child_processes() -> Iterator[None]:
    """Let this process start another even if it is a daemon, as the workers of Dask and of multiprocessing.Pool are.

    Python forbids that so as to leave no orphans, but this worker lives only for as long as the files are decoded.
    """
    process = multiprocessing.current_process()
    was_daemon = process.daemon
    process.daemon = False
    try:
        yield
    finally:
        process.daemon = was_daemon


def _silence_worker() -> None:
    """Keep the libraries' warnings, and whatever they print as they crash, from the user's screen."""
    warnings.simplefilter("ignore")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


def _decode_or_refuse(path: str, content: bytes, memory_allowance: int) -> Tree:
    """Return one file's variables, or raise an ArmidError. This is what the worker runs."""
    from armid.recordings.formats.matlab_decoding import decode_variables  # only the worker needs h5py and scipy.io

    try:
        return decode_variables(path, content, memory_allowance)
    except MemoryError:
        raise damaged(path, f"it unpacks to more than the limit of {memory_allowance // 2**20} MiB") from None
    except Exception:  # none of the libraries has one error type for a damaged file
        raise damaged(path, "its MATLAB variables cannot be decoded") from None

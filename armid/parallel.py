"""Work spread over processes with joblib, in order, with a progress bar, stopping cleanly on Ctrl-C."""

import functools
import os
import signal
import threading
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from armid.errors import ArmidError

MAX_JOBS = 4096  # a larger number of worker processes is taken for a mistake, and refused before any is started
_QUEUE_CLOSING_SECONDS = 2.0  # a queue closes in a millisecond, or never if it was writing to a worker that is gone

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_parallel(
    work: Callable[[Task], Result], tasks: Iterable[Task], count: int, jobs: int | None, progress: str | None
) -> Iterator[Result]:
    """Yield `work(task)` for each task, in order. Only a few tasks and results are held at a time.

    Args:
        work: What to do with one task. It is pickled, as the tasks are.
        tasks: They may be made on demand.
        count: How many tasks there are.
        jobs: The number of worker processes, or -1 for one per core. None follows joblib's active backend.
        progress: The label of a bar on standard error, which is shown only on a terminal. None shows no bar.
    """
    workers = _count_workers(jobs, count)
    backend, _ = joblib.parallel.get_active_backend()
    if not backend.supports_return_generator:
        raise ArmidError("joblib's active backend cannot return results one by one. Use its default, loky, or dask.")
    calls = (joblib.delayed(_run_on_one_thread)(work, task, os.getcwd()) for task in tasks)
    with _interrupts_ignored():  # workers inherit this, and are then stopped by the parent without a traceback each
        results = joblib.Parallel(n_jobs=workers, return_as="generator")(calls)
    hide_bar = None if progress else True  # to tqdm, None means "unless on a terminal"
    try:
        yield from tqdm(results, desc=progress, total=count, leave=False, disable=hide_bar, unit="")
    except BaseException as reason:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the tasks that stopping early cancels
            results.close()
        if joblib.effective_n_jobs(workers) > 1:
            wait_for_closed_queues()
        if isinstance(reason, BrokenExecutor):
            raise ArmidError("a worker process was ended, most likely for lack of memory. Use fewer jobs.") from None
        raise


def wait_for_closed_queues(of_others: Collection[threading.Thread] = ()) -> None:
    """Wait for the threads that fed workers which have been stopped, and not for those `of_others`, which go on.

    Such a thread frees its queue's semaphores as it ends, and joblib does not wait for that. If the program exits
    meanwhile, joblib warns the user of a leak.
    """
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread" and thread not in of_others:
            thread.join(_QUEUE_CLOSING_SECONDS)


def _count_workers(jobs: int | None, task_count: int) -> int | None:
    """Return the number of processes to start: as many as asked for, but no more than there are tasks."""
    if jobs is None:
        return None
    if not 0 < abs(jobs) <= MAX_JOBS:
        raise ArmidError(f"jobs is {jobs}. Give a number of worker processes up to {MAX_JOBS}, or -1 for one per core.")
    return min(joblib.effective_n_jobs(jobs), max(task_count, 1))


def _run_on_one_thread(work: Callable[[Task], Result], task: Task, folder: str) -> Result:
    """Do one task in the caller's folder, with BLAS on one thread.

    Sums then run in one order, so results are the same to the bit for any number of workers.
    """
    with suppress(OSError):  # workers outlive a call, and the caller may have moved; a cluster may lack the folder
        os.chdir(folder)
    with _thread_pools().limit(limits=1):
        return work(task)


@functools.cache
def _thread_pools() -> ThreadpoolController:
    """Find the thread pools once in each process, since that means searching every library that is loaded."""
    return ThreadpoolController()


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Ignore Ctrl-C meanwhile. Python lets only the main thread do so."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)

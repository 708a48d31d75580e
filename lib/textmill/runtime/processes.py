"""The process executors: forks of this process, or newly started processes."""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from textmill.components.plugins import pack_components
from textmill.core.errors import TextmillError
from textmill.runtime.jobs import JobFunction, receive_result, run_job, run_remote_job
from textmill.runtime.memory import configure_allocator

_WORKER_KILLED_MESSAGE = (
    "A worker process was killed, most often for lack of memory. Try -S run.workers=1."
)
_fork_arguments: list[Any] = []  # [function, shared, jobs]; forks inherit it without pickling


def _exit_with_parent() -> None:
    """Start a thread that terminates this worker if its parent process dies."""
    parent_pid = os.getppid()

    def wait_for_parent_exit() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=wait_for_parent_exit, daemon=True).start()


def _initialise_fork() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C and kills its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    _exit_with_parent()
    configure_allocator()


def _run_forked_job(job_index: int) -> Any:
    function, shared, jobs = _fork_arguments
    return run_job(function, shared, jobs[job_index])


def map_on_forks[Job, Result](
    function: JobFunction[Job, Result], shared: Any, jobs: Sequence[Job], worker_count: int
) -> Iterator[Result]:
    """Yield `function(shared, job)` for each job, in order, computed in forked processes."""
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    _fork_arguments[:] = function, shared, jobs
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(worker_count, context, _initialise_fork) as executor:
        try:
            # Arrow's idle threads trigger Python's warning about forking a multithreaded process.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                results = executor.map(_run_forked_job, range(len(jobs)))
            yield from results
        except BrokenProcessPool:
            raise TextmillError(_WORKER_KILLED_MESSAGE) from None
        except BaseException:
            executor.kill_workers()
            raise
        finally:
            _fork_arguments.clear()


def map_on_processes[Job, Result](
    function: JobFunction[Job, Result], shared: Any, jobs: Sequence[Job], worker_count: int
) -> Iterator[Result]:
    """Yield `function(shared, job)` for each job, in order, computed in joblib's processes."""
    import joblib
    from joblib.externals.loky import BrokenProcessPool

    packed_components = pack_components()
    # joblib memory-maps large arrays into the workers, so `shared` is in memory only once.
    parallel = joblib.Parallel(
        worker_count,
        return_as="generator",
        batch_size=1,
        mmap_mode="c",
        initializer=_exit_with_parent,
    )
    delayed_job = joblib.delayed(run_remote_job)
    calls = (delayed_job(function, packed_components, shared, job) for job in jobs)
    try:
        for result, file_dependencies in parallel(calls):
            yield receive_result(result, file_dependencies)
    except BrokenProcessPool:
        raise TextmillError(_WORKER_KILLED_MESSAGE) from None

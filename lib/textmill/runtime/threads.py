"""The thread executor."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from textmill.runtime.jobs import JobFunction
from textmill.runtime.process import limit_blas_threads


def map_on_threads[Job, Result](
    function: JobFunction[Job, Result], shared: Any, jobs: Iterable[Job], worker_count: int
) -> Iterator[Result]:
    """Yield `function(shared, job)` for each job, in order, computed on threads.

    At most `worker_count` jobs are prefetched, so `jobs` can be a stream of any length.
    """
    with limit_blas_threads():
        if worker_count <= 1:
            yield from (function(shared, job) for job in jobs)
            return
        executor = ThreadPoolExecutor(worker_count)
        try:
            yield from executor.map(partial(function, shared), jobs, buffersize=worker_count)
        except BaseException:
            executor.shutdown(wait=False, cancel_futures=True)
            raise
        executor.shutdown()

"""One interface for running jobs in parallel on threads, processes or a Dask cluster."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any

import msgspec

from textmill.core.settings import Settings
from textmill.runtime.cluster import connect_to_cluster, get_worker_memory_limit, map_on_cluster
from textmill.runtime.jobs import JobFunction
from textmill.runtime.memory import get_available_memory
from textmill.runtime.process import can_fork
from textmill.runtime.processes import map_on_forks, map_on_processes
from textmill.runtime.progress import track_progress
from textmill.runtime.threads import map_on_threads


def get_core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return os.process_cpu_count() or 1


class WorkerPool(Settings):
    """The `run` settings, and the executor that they select.

    They affect only speed, with one exception: a fit that exceeds the memory budget is solved by
    shard, and its weights differ slightly from LIBLINEAR's.
    """

    workers: Annotated[int, msgspec.Meta(ge=1)] | None = None  # default: all cores
    scheduler: str | None = None  # a Dask scheduler's address
    store: bool = True
    memory: Annotated[float, msgspec.Meta(gt=0)] | None = None  # GB per fit; default: detected

    @property
    def worker_count(self) -> int:
        return self.workers or get_core_count()

    def get_memory_budget(self) -> float:
        """Return the bytes that one fit may use: `memory`, or half of the smallest limit."""
        if self.memory:
            return self.memory * 1e9
        limits = [get_available_memory()]
        if self.scheduler:
            with connect_to_cluster(self.scheduler) as client:
                limits += filter(None, client.run(get_worker_memory_limit).values())
        return min(limits) / 2

    def map_locally[Job, Result](
        self, function: Callable[[Job], Result], jobs: Iterable[Job]
    ) -> list[Result]:
        """Return `function(job)` for each job. It runs on threads, so need not be picklable."""
        return list(map_on_threads(lambda _, job: function(job), None, jobs, self.worker_count))

    def map_jobs[Job, Result](
        self,
        function: JobFunction[Job, Result],
        shared: Any,
        jobs: Sequence[Job],
        label: str = "",
        *,
        use_processes: bool = False,
        forkable: bool = False,
        max_workers: int | None = None,
    ) -> Iterator[Result]:
        """Return an iterator of `function(shared, job)` for each job, in order.

        `function` must be defined at module level, and `shared` and `jobs` must be picklable.
        `label` is the title of the progress bar. Set `use_processes` if the work outweighs the
        cost of starting processes. Set `forkable` if it uses no multithreaded library, so that it
        can run in forks, which start much faster. `max_workers` limits the concurrent jobs, to
        save memory.
        """
        worker_count = min(self.worker_count, len(jobs), max_workers or len(jobs))
        if self.scheduler:
            results = map_on_cluster(self.scheduler, function, shared, jobs)
        elif forkable and worker_count > 1 and can_fork():
            results = map_on_forks(function, shared, jobs, worker_count)
        elif use_processes and worker_count > 1:
            results = map_on_processes(function, shared, jobs, worker_count)
        else:
            results = map_on_threads(function, shared, jobs, worker_count)
        return iter(track_progress(results, label, len(jobs)))

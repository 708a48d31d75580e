"""Running one job: the setup that all executors share."""

from collections.abc import Callable
from typing import Any

from textmill.components.file_dependencies import (
    FileDependencies,
    add_file_dependencies,
    get_file_dependencies,
)
from textmill.components.plugins import unpack_components
from textmill.runtime.process import limit_blas_threads

type JobFunction[Job, Result] = Callable[[Any, Job], Result]  # called as function(shared, job)


def run_job[Job, Result](function: JobFunction[Job, Result], shared: Any, job: Job) -> Result:
    """Return `function(shared, job)`, computed with one BLAS thread."""
    with limit_blas_threads():
        return function(shared, job)


def run_remote_job[Job, Result](
    function: JobFunction[Job, Result], packed_components: bytes | None, shared: Any, job: Job
) -> tuple[Result, FileDependencies]:
    """Return a job's result and the files that users' components opened, in a worker process."""
    unpack_components(packed_components)
    result = run_job(function, shared, job)
    return result, get_file_dependencies() if packed_components else {}


def receive_result[Result](result: Result, file_dependencies: FileDependencies) -> Result:
    """Record the file dependencies from `run_remote_job` in this process, and return `result`."""
    add_file_dependencies(file_dependencies)
    return result

"""The Dask executor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from textmill.components.file_dependencies import FileDependencies
from textmill.components.plugins import pack_components
from textmill.core.errors import TextmillError, make_missing_extra_error
from textmill.runtime.jobs import JobFunction, receive_result, run_remote_job


def get_worker_memory_limit(dask_worker: Any) -> int | None:
    """Return a worker's memory limit in bytes. `Client.run` supplies `dask_worker` by name."""
    return dask_worker.memory_manager.memory_limit


def connect_to_cluster(address: str) -> Any:
    """Return a Dask client for the scheduler at `address`."""
    try:
        from distributed import Client
    except ImportError:
        raise make_missing_extra_error("run.scheduler", "dask") from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise TextmillError(f"run.scheduler: no Dask scheduler at {address}: {error}") from None


def map_on_cluster[Job, Result](
    address: str, function: JobFunction[Job, Result], shared: Any, jobs: Sequence[Job]
) -> Iterator[Result]:
    """Yield `function(shared, job)` for each job, in order, computed on a Dask cluster."""
    with connect_to_cluster(address) as client:
        yield from iter_results(submit_jobs(client, function, shared, ((job,) for job in jobs)))


def submit_jobs(
    client: Any, function: Callable[..., Any], shared: Any, jobs: Iterable[tuple[Any, ...]]
) -> list[Any]:
    """Return a future of `function(shared, *upstream_results, job)` for each of `jobs`.

    Each element of `jobs` is `(job, *upstream_futures)`.
    """
    import cloudpickle

    # `shared` is a task, not scattered data, so that the scheduler can recompute it if a worker
    # dies. Arguments are pickled, because Dask would search lists and tuples for nested tasks.
    shared_future = client.submit(cloudpickle.loads, cloudpickle.dumps(shared), pure=False)
    packed_components = pack_components()
    return [
        client.submit(
            _run_pickled_job,
            function,
            packed_components,
            shared_future,
            cloudpickle.dumps(job),
            *upstream_futures,
            pure=False,
        )
        for job, *upstream_futures in jobs
    ]


def iter_results(futures: list[Any]) -> Iterator[Any]:
    """Yield the results in order, removing each future from the list so that Dask can free it."""
    while futures:
        yield receive_result(*futures.pop(0).result())


def _run_pickled_job[Result](
    function: Callable[..., Result],
    packed_components: bytes | None,
    shared: Any,
    pickled_job: bytes,
    *upstream_outputs: tuple[Any, FileDependencies],
) -> tuple[Result, FileDependencies]:
    import cloudpickle

    upstream_results = [receive_result(*output) for output in upstream_outputs]

    def call_function(shared: Any, job: Any) -> Result:
        return function(shared, *upstream_results, job)

    return run_remote_job(call_function, packed_components, shared, cloudpickle.loads(pickled_job))

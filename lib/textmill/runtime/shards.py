"""Collections of values that do not fit in memory together.

The shards stay on a cluster's workers, or in a file that is memory-mapped one shard at a time.
"""

import mmap
import pickle
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from textmill.core.files import add_filename_to_errors, get_cache_directory, make_private_directory
from textmill.runtime.cluster import connect_to_cluster, iter_results, submit_jobs
from textmill.runtime.threads import map_on_threads

ShardFunction = Callable[[Any, Any, Any], Any]  # called as function(shared, shard, shard_argument)
_BUFFER_ALIGNMENT = 64  # bytes


class Shards(ABC):
    """Indexed shards. `shard_args` maps the index of each shard to process to its argument."""

    @abstractmethod
    def map_shards(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> Iterator[Any]:
        """Return an iterator of the results of `function`, in the order of `shard_args`."""

    @abstractmethod
    def derive_shards(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> Shards:
        """Return the results of `function` as shards, each stored where its input shard is."""


class _StoredShard(NamedTuple):
    pickled_value: bytes  # without its array buffers, which are in the file
    file_offset: int
    byte_ranges: list[slice]  # of the buffers, relative to `file_offset`


class LocalShards(Shards):
    """Shards whose arrays are in a temporary file. `values` are (index, shard) pairs."""

    def __init__(self, values: Iterable[tuple[int, Any]], worker_count: int) -> None:
        self._worker_count = worker_count
        self._stored_shards: dict[int, _StoredShard] = {}
        # An anonymous file is removed however the process ends. It is in the cache because the
        # system's temporary directory is often in memory.
        directory = get_cache_directory("shards")
        make_private_directory(directory)
        self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with add_filename_to_errors(directory):
            for index, value in values:
                self._stored_shards[index] = self._write_shard(value)
            self._file.flush()

    def _write_shard(self, value: Any) -> _StoredShard:
        buffers: list[pickle.PickleBuffer] = []
        pickled_value = pickle.dumps(value, 5, buffer_callback=buffers.append)
        self._file.write(bytes(-self._file.tell() % mmap.ALLOCATIONGRANULARITY))
        file_offset, byte_ranges = self._file.tell(), []
        for buffer in buffers:
            start = self._file.tell() - file_offset
            byte_ranges.append(slice(start, start + self._file.write(buffer.raw())))
            self._file.write(bytes(_BUFFER_ALIGNMENT - self._file.tell() % _BUFFER_ALIGNMENT))
        return _StoredShard(pickled_value, file_offset, byte_ranges)

    def _read_shard(self, index: int) -> Any:
        pickled_value, file_offset, byte_ranges = self._stored_shards[index]
        if not byte_ranges:
            return pickle.loads(pickled_value)
        mapping = mmap.mmap(
            self._file.fileno(),
            byte_ranges[-1].stop + 1,
            access=mmap.ACCESS_COPY,
            offset=file_offset,
        )
        buffers = [memoryview(mapping)[byte_range] for byte_range in byte_ranges]
        return pickle.loads(pickled_value, buffers=buffers)

    def map_shards(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> Iterator[Any]:
        def process_shard(shared: Any, index: int) -> Any:
            return function(shared, self._read_shard(index), shard_args[index])

        return map_on_threads(process_shard, shared, shard_args, self._worker_count)

    def derive_shards(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> Shards:
        results = self.map_shards(function, shared, shard_args)
        return LocalShards(zip(shard_args, results, strict=True), self._worker_count)


class ClusterShards(Shards):
    """Shards that are Dask task results, so the scheduler recomputes those of a lost worker."""

    def __init__(self, client: Any, futures: Mapping[int, Any]) -> None:
        self._client, self._futures = client, futures

    @classmethod
    def from_jobs(
        cls, address: str, function: Callable[[Any, Any], Any], shared: Any, jobs: Iterable[Any]
    ) -> Shards:
        """Return one shard per job, `function(shared, job)`, on the cluster at `address`."""
        client = connect_to_cluster(address)
        futures = submit_jobs(client, function, shared, ((job,) for job in jobs))
        return cls(client, dict(enumerate(futures)))

    def map_shards(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> Iterator[Any]:
        return iter_results(self._submit_jobs(function, shared, shard_args))

    def derive_shards(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> Shards:
        futures = self._submit_jobs(function, shared, shard_args)
        return ClusterShards(self._client, dict(zip(shard_args, futures, strict=True)))

    def _submit_jobs(
        self, function: ShardFunction, shared: Any, shard_args: Mapping[int, Any]
    ) -> list[Any]:
        jobs = ((argument, self._futures[index]) for index, argument in shard_args.items())
        return submit_jobs(self._client, function, shared, jobs)

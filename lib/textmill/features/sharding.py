"""Splitting a corpus into shards, and extracting and concatenating their blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from textmill.components.fingerprint import compute_digest, make_store_key
from textmill.components.traits import FeatureTraits
from textmill.core.arrays import factorize_keys, find_keys, mark_run_starts
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Block, Dense, stack_blocks
from textmill.features.plan import Plan
from textmill.features.shard import Extractor, Shard, compute_fingerprints
from textmill.features.sharded_blocks import ShardedBlocks
from textmill.preprocess.documents.parquet import write_tokens
from textmill.resources.loader import ResourceLoader
from textmill.runtime.memory import compute_max_copies
from textmill.runtime.pool import WorkerPool
from textmill.runtime.shards import ClusterShards, LocalShards

SHARD_CHARACTERS = 4_000_000
_ROW_OVERHEAD = 10  # in characters, so that empty texts also fill a shard
_MIN_PROCESS_CHARACTERS = 60_000_000
_MIN_PARALLEL_CHARACTERS = 500_000
_JOIN_BYTES_PER_VALUE = 16  # in the shard's matrix and in the concatenated one
_PER_TEXT_BATCH_SIZE = 500
FIT_BYTES_PER_VALUE = 30  # a fold's copy, its scaled copy, and the engine's copy
_MAX_VALUES_PER_CHARACTER = 50
_SAMPLE_ROW_COUNT = 300


def compute_shard_bounds(corpus: Corpus, worker_count: int = 0) -> list[slice]:
    """Return the row range of each shard.

    A shard ends when it is full or its part ends, so its bounds depend only on earlier rows. For
    shards that are not stored, `worker_count` instead gives a multiple of that many equal shards.
    """
    offsets = np.append(0, np.cumsum(corpus.count_characters() + _ROW_OVERHEAD))
    part_starts: list[int] = []
    if "part" in corpus:
        part_starts = mark_run_starts(corpus["part"]).nonzero()[0][1:].tolist()
    total_size, shard_size = offsets[-1], SHARD_CHARACTERS
    if worker_count and total_size > _MIN_PARALLEL_CHARACTERS:
        shards_per_worker = -(-total_size // (worker_count * SHARD_CHARACTERS))  # rounded up
        shard_size = -(-total_size // (worker_count * shards_per_worker))
    bounds, start = [], 0
    for part_end in [*part_starts, len(corpus)]:
        while start < part_end:
            end = min(int(offsets.searchsorted(offsets[start] + shard_size)), part_end)
            bounds.append(slice(start, end))
            start = end
    return bounds or [slice(0, 0)]


def build_extractor(plan: Plan, resource_loader: ResourceLoader) -> Extractor:
    """Return an extractor that uses the store. A missing resource raises here, before any work."""
    return Extractor(plan, resource_loader, compute_fingerprints(plan, resource_loader))


@dataclass
class ShardJob:
    corpus: Corpus
    blocks: list[str] = field(default_factory=list)
    parquet: dict[str, tuple[Path, int]] = field(default_factory=dict)
    workers: int = 1


def _extract_shard(extractor: Extractor, job: ShardJob) -> tuple[dict[str, Block], list[str]]:
    shard = Shard(extractor, job.corpus, job.parquet, job.workers)
    return {name: shard.get_block(name) for name in job.blocks}, shard.computed


def _extract_blocks(extractor: Extractor, job: ShardJob) -> dict[str, Block]:
    return _extract_shard(extractor, job)[0]


def _write_shard(extractor: Extractor, job: ShardJob) -> list[str]:
    shard = Shard(extractor, job.corpus)
    for name, (path, first_row) in job.parquet.items():
        annotations = sorted(extractor.plan.documents[name].annotators)
        write_tokens(path, shard.get_documents(name, annotations), first_row)
    return shard.computed


@dataclass
class RawBlocks:
    """The blocks of a corpus, computed or loaded on demand."""

    keys: dict[str, str | None]  # by block name: a hash of everything that determines its values
    iter_shards: Callable[[Sequence[str]], Iterator[dict[str, Block]]]
    extraction: Extraction

    @property
    def computed(self) -> set[str]:
        return self.extraction.computed

    def can_fit_in_memory(self, names: Sequence[str], worker_pool: WorkerPool) -> bool:
        """Return whether a fit on the blocks `names` stays within the memory budget, as estimated
        from a sample of rows."""
        corpus, memory_budget = self.extraction.corpus, worker_pool.get_memory_budget()
        character_count = int(corpus.count_characters().sum()) + _ROW_OVERHEAD * len(corpus)
        if character_count * _MAX_VALUES_PER_CHARACTER * FIT_BYTES_PER_VALUE < memory_budget:
            return True
        sample = corpus.take(np.arange(0, len(corpus), len(corpus) // _SAMPLE_ROW_COUNT + 1))
        extractor = self.extraction.extractor
        shard = Shard(Extractor(extractor.plan, extractor.resource_loader), sample)
        value_count = sum(shard.get_block(name).size for name in names) * len(corpus) / len(sample)
        return value_count * FIT_BYTES_PER_VALUE < memory_budget

    def to_sharded(self, names: Sequence[str], worker_pool: WorkerPool) -> ShardedBlocks:
        """Return the blocks `names` as shards on disk or on the cluster."""
        extraction = self.extraction
        if worker_pool.scheduler:
            jobs = extraction.build_jobs(list(names), None)
            shards = ClusterShards.from_jobs(
                worker_pool.scheduler, _extract_blocks, extraction.extractor, jobs
            )
        else:
            shards = LocalShards(enumerate(self.iter_shards(names)), worker_pool.worker_count)
        return ShardedBlocks(
            shards, np.array([rows.start for rows in compute_shard_bounds(extraction.corpus)])
        )

    def join_shards(self, names: Sequence[str], worker_pool: WorkerPool) -> dict[str, Block]:
        """Return the blocks `names`, concatenated over all shards."""
        shards = list(self.iter_shards(names))
        required_bytes = {
            name: _JOIN_BYTES_PER_VALUE * sum(shard[name].size for shard in shards)
            for name in names
        }
        compute_max_copies(required_bytes)  # raises if one copy does not fit
        return {
            name: stack_blocks([shard.pop(name) for shard in shards], worker_pool.map_locally)
            for name in names
        }


@dataclass
class Extraction:
    """A plan applied to a corpus. `computed` names the outputs that missed the store."""

    extractor: Extractor
    corpus: Corpus
    worker_pool: WorkerPool
    documents_directory: Path | None = None  # the output of `write_documents`
    computed: set[str] = field(default_factory=set)

    def write_documents(self, directory: Path) -> None:
        """Write each shard's tokens and annotations to `directory` as Parquet."""
        for computed in self._map_shards(_write_shard, [], directory, "Preprocessing"):
            self.computed.update(computed)

    def iter_shards(self, names: Sequence[str]) -> Iterator[dict[str, Block]]:
        """Yield each shard's blocks, holding only a few shards in memory."""
        per_text_blocks = {
            name: self._extract_per_text(name) for name in names if self._is_cached_per_text(name)
        }
        remaining_names = [name for name in names if name not in per_text_blocks]
        results = self._map_shards(
            _extract_shard, remaining_names, self.documents_directory, "Extracting"
        )
        for (blocks, computed), rows in zip(
            results, compute_shard_bounds(self.corpus), strict=True
        ):
            self.computed.update(computed)
            yield blocks | {
                name: Dense(block.names, block.values[rows])
                for name, block in per_text_blocks.items()
            }
        self.extractor.store.prune_entries()

    def get_raw_blocks(self) -> RawBlocks:
        plan, hash_column = self.extractor.plan, cache(self.corpus.hash_column)
        keys = {
            name: make_store_key(
                self.extractor.fingerprints[name], *map(hash_column, plan.get_input_columns(name))
            )
            for name in sorted(plan.blocks)
        }
        return RawBlocks(keys, self.iter_shards, self)

    def _map_shards(
        self, function: Any, blocks: list[str], directory: Path | None, label: str
    ) -> Iterator[Any]:
        jobs = self.build_jobs(blocks, directory)
        use_processes = len(jobs) * SHARD_CHARACTERS > _MIN_PROCESS_CHARACTERS
        return self.worker_pool.map_jobs(
            function, self.extractor, jobs, label, use_processes=use_processes
        )

    def build_jobs(self, blocks: list[str], directory: Path | None) -> list[ShardJob]:
        """Return one job per shard. `directory` holds the documents' Parquet files, if any."""
        plan, jobs = self.extractor.plan, []
        text_columns = {documents.text for documents in plan.documents.values()}
        corpus = self.corpus.select(
            sorted(text_columns.union(*map(plan.get_input_columns, blocks)))
        )
        for index, rows in enumerate(compute_shard_bounds(self.corpus)):
            files = {
                name: (
                    directory.absolute() / name.replace(">", "-") / f"{index:05}.parquet",
                    rows.start,
                )
                for name in plan.documents
                if directory
            }
            jobs.append(ShardJob(corpus.take(rows), blocks, files))
        return jobs

    def _is_cached_per_text(self, name: str) -> bool:
        return self.extractor.plan.blocks[name].feature.get_traits(FeatureTraits).per_text

    def _extract_per_text(self, name: str) -> Dense:
        """Return a dense block whose rows are cached by their text, regardless of its position.

        Each computed batch is stored as two entries: its keys and its values.
        """
        store, columns = self.extractor.store, self.extractor.plan.get_input_columns(name)
        cells = zip(*(self.corpus[column].tolist() for column in columns), strict=True)
        row_keys = compute_word_keys([repr(row) for row in cells])
        codes, first_rows = factorize_keys(row_keys)
        keys = row_keys[first_rows]
        prefix = self.extractor.fingerprints.get(name)
        is_missing = np.ones(len(keys), bool)
        chunks = self._load_cached_rows(prefix, keys, is_missing) if prefix else []

        missing = is_missing.nonzero()[0]
        batches = [
            missing[start : start + _PER_TEXT_BATCH_SIZE]
            for start in range(0, len(missing), _PER_TEXT_BATCH_SIZE)
        ]
        corpus, worker_count = self.corpus.select(columns), self.worker_pool.worker_count
        jobs = [
            ShardJob(corpus.take(first_rows[batch]), [name], workers=worker_count)
            for batch in batches
        ]
        uncached_extractor = Extractor(self.extractor.plan, self.extractor.resource_loader)
        # One batch at a time, because such a feature is multi-threaded itself.
        results = self.worker_pool.map_jobs(
            _extract_shard, uncached_extractor, jobs, f"Computing {name}", max_workers=1
        )
        for batch, (blocks, _) in zip(batches, results, strict=True):
            chunks.append((batch, Dense(**blocks[name].state())))
            self.computed.add(name)
            if prefix:
                batch_hash = compute_digest(keys[batch].tolist())
                store.put_state(f"{prefix}-values-{batch_hash}", blocks[name].state())
                store.put_state(f"{prefix}-keys-{batch_hash}", {"keys": keys[batch]})
        column_names = chunks[0][1].names
        values = np.empty((len(keys), len(column_names)), np.float32)
        for indices, chunk in chunks:
            values[indices] = chunk.values
        return Dense(column_names, values[codes])

    def _load_cached_rows(
        self, prefix: str, keys: Array, is_missing: Array
    ) -> list[tuple[Array, Dense]]:
        """Return the stored rows as (indices into `keys`, values); clear them in `is_missing`."""
        store, chunks = self.extractor.store, []
        for entry in store.list_keys(f"{prefix}-keys"):
            matches = find_keys(keys, (store.get_state(entry) or {}).get("keys", keys[:0]))
            is_match = matches >= 0
            indices = matches[is_match]
            if not is_missing[indices].any():
                continue
            if state := store.get_state(entry.replace("-keys", "-values")):
                chunks.append((indices, Dense(**state).take(is_match)))
                is_missing[indices] = False
        return chunks

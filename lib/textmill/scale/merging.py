"""Fitting a block's vocabulary and scalers on shards without concatenating them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from textmill.components.registry import Step
from textmill.core.archive import State
from textmill.core.arrays import factorize_keys
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.features.blocks import Block, Sparse
from textmill.features.sharded_blocks import ShardedBlock
from textmill.runtime.shards import Shards
from textmill.scale.base import ClassMembers, count_nonzero_rows
from textmill.scale.fitting import TrainingShards, add_sums, get_min_row_count, to_single_precision
from textmill.scale.scaler import Scaler, Scaling, build_instance
from textmill.scale.trackers import (
    compute_maximum,
    compute_minimum,
    compute_moment_sums,
    merge_moments,
)

_KEY_BATCH_SIZE = 8_000_000
_MAX_SAMPLE_ROWS = 100_000


@dataclass
class ShardRows:
    """The training rows that one shard holds."""

    rows: Array  # indices relative to the shard's first row
    labels: ClassMembers


class RemoteShards(TrainingShards):
    """Shards on disk or on a cluster. Each pass scales them again, so none is held in memory."""

    _scaler: Scaler

    def __init__(self, block: ShardedBlock, rows_by_shard: Mapping[int, ShardRows]) -> None:
        self.names = block.names or None
        self._block, self._shards, self._rows_by_shard = (
            block,
            block.sharded_blocks.shards,
            rows_by_shard,
        )

    def count_vocabulary(self, scaling: Scaling) -> Array:
        return _build_vocabulary(scaling, self._shards, self._rows_by_shard)

    def apply_scaler(self, scaler: Scaler) -> None:
        self._scaler = scaler

    def compute_statistics(self, trackers: list[Step]) -> State:
        return _merge_statistics(self._scaler, self._shards, self._rows_by_shard)

    def compute_sums(self, step: Step) -> Iterable[State]:
        return self._shards.map_shards(
            _compute_shard_sums, (self._scaler, step), self._rows_by_shard
        )

    def get_sample(self) -> tuple[Matrix, ClassMembers]:
        row_count = sum(len(shard_rows.rows) for shard_rows in self._rows_by_shard.values())
        sample = slice(0, None, row_count // _MAX_SAMPLE_ROWS + 1)
        starts = self._block.sharded_blocks.starts
        rows = np.concatenate(
            [
                starts[index] + shard_rows.rows[sample]
                for index, shard_rows in self._rows_by_shard.items()
            ]
        )
        labels = _concatenate_labels(
            [shard_rows.labels.take(sample) for shard_rows in self._rows_by_shard.values()]
        )
        return self._scaler.transform(self._block.take(rows)), labels


def _concatenate_labels(shard_labels: list[ClassMembers]) -> ClassMembers:
    weights = [
        np.ones(labels.matrix.shape[0]) if labels.weights is None else labels.weights
        for labels in shard_labels
    ]
    matrix = sparse.vstack([labels.matrix for labels in shard_labels], "csr")
    return ClassMembers(matrix, shard_labels[0].classes, np.concatenate(weights))


def _build_vocabulary(
    scaling: Scaling, shards: Shards, rows_by_shard: Mapping[int, ShardRows]
) -> Array:
    """Return the keys that occur in enough rows. Most keys are too rare to keep, so one key range
    is merged at a time to bound memory."""
    key_counts = shards.derive_shards(_count_shard_keys, scaling.source, rows_by_shard)
    all_shards = dict.fromkeys(rows_by_shard)
    row_count = sum(shard_rows.labels.present_count for shard_rows in rows_by_shard.values())
    min_count = get_min_row_count(scaling, row_count)
    key_count = sum(key_counts.map_shards(_get_key_count, None, all_shards))
    range_count = key_count // _KEY_BATCH_SIZE + 1
    selected_keys = []
    for index in range(range_count):
        min_key = (index << 64) // range_count
        max_key = ((index + 1) << 64) // range_count - 1
        bounds = np.array([min_key, max_key], np.uint64)
        results = key_counts.map_shards(_select_key_range, bounds, all_shards)
        keys, counts = map(np.concatenate, zip(*results, strict=True))
        codes, first_indices = factorize_keys(keys)
        is_frequent = np.bincount(codes, counts).round() >= min_count
        selected_keys.append(keys[first_indices[is_frequent]])
    return np.concatenate(selected_keys)


def _count_shard_keys(
    source: str, shard: Mapping[str, Sparse], shard_rows: ShardRows
) -> tuple[Array, Array]:
    counts = count_nonzero_rows(
        shard[source].take(shard_rows.rows).matrix, shard_rows.labels.presence
    )
    return shard[source].keys[counts > 0], counts[counts > 0]


def _get_key_count(_: None, key_counts: tuple[Array, Array], __: None) -> int:
    return len(key_counts[0])


def _select_key_range(
    bounds: Array, key_counts: tuple[Array, Array], _: None
) -> tuple[Array, Array]:
    keys, counts = key_counts
    key_range = slice(keys.searchsorted(bounds[0]), keys.searchsorted(bounds[1], side="right"))
    return keys[key_range].copy(), counts[key_range].copy()


def _compute_shard_sums(
    shared: tuple[Scaler, Step], shard: Mapping[str, Block], shard_rows: ShardRows
) -> State:
    scaler, step = shared
    return build_instance(step).compute_sums(
        scaler.transform(shard[scaler.scaling.source].take(shard_rows.rows)), shard_rows.labels
    )


def _merge_statistics(
    scaler: Scaler, shards: Shards, rows_by_shard: Mapping[int, ShardRows]
) -> State:
    """Return the statistics of those trackers whose results can be merged across shards."""
    statistics = add_sums(shards.map_shards(_compute_shard_statistics, scaler, rows_by_shard))
    if "moments" in statistics:
        statistics["mean"], statistics["deviation"] = merge_moments(statistics)
    names = dict.fromkeys([*(step.name for step in scaler.scaling.trackers), "rows"])
    return {name: to_single_precision(statistics[name]) for name in names if name in statistics}


def _compute_shard_statistics(
    scaler: Scaler, shard: Mapping[str, Block], shard_rows: ShardRows
) -> State:
    matrix = scaler.select_columns(shard[scaler.scaling.source].take(shard_rows.rows))
    names = {step.name for step in scaler.scaling.trackers}
    trackers = {"count": count_nonzero_rows, "min": compute_minimum, "max": compute_maximum}
    statistics = {name: tracker(matrix) for name, tracker in trackers.items() if name in names}
    if names & {"mean", "deviation"}:
        return statistics | compute_moment_sums(matrix)
    return statistics | {"rows": len(shard_rows.rows)}

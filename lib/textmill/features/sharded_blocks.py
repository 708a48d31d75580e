"""Blocks that are too large to concatenate. Rows are fetched from their shards on demand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from textmill.core.arrays import mark_run_starts
from textmill.core.lazy import Array, np
from textmill.features.blocks import Block, Dense, Sparse, drop_empty_columns, stack_blocks
from textmill.runtime.shards import ShardFunction, Shards


@dataclass
class ShardedBlocks:
    shards: Shards  # each maps names to blocks
    starts: Array  # each shard's first row

    def group_by_shard(self, rows: Array) -> dict[int, Array]:
        """Return for each shard index the indices into `rows` of the rows in that shard."""
        shard_indices = self.starts.searchsorted(rows, side="right") - 1
        order = shard_indices.argsort(kind="stable")
        group_starts = mark_run_starts(shard_indices[order]).nonzero()[0]
        return dict(
            zip(
                shard_indices[order[group_starts]].tolist(),
                np.split(order, group_starts[1:]),
                strict=False,
            )
        )

    def map_rows(
        self, function: ShardFunction, shared: Any, rows: Array
    ) -> tuple[list[Any], Array]:
        """Return `function(shared, shard, shard_rows)` for each shard, and the permutation that
        puts the concatenated results in the order of `rows`."""
        indices_by_shard = self.group_by_shard(rows) or {0: np.zeros(0, int)}
        rows_by_shard = {
            shard: rows[indices] - self.starts[shard] for shard, indices in indices_by_shard.items()
        }
        results = list(self.shards.map_shards(function, shared, rows_by_shard))
        return results, np.concatenate(list(indices_by_shard.values())).argsort()

    def get_blocks(self, names: Sequence[str]) -> dict[str, Any]:
        """Return a ShardedBlock for each of `names`."""
        (empty_blocks,), _ = self.map_rows(_take_rows, names, np.zeros(0, int))
        return {
            name: ShardedBlock(self, name, getattr(empty_blocks[name], "names", ()))
            for name in names
        }


@dataclass
class ShardedBlock:
    """A proxy for a block that supports only `take`."""

    sharded_blocks: ShardedBlocks
    name: str
    names: Sequence[str]  # of a dense block's columns

    def take(self, rows: Array) -> Block:
        results, order = self.sharded_blocks.map_rows(_take_rows, [self.name], rows)
        return stack_blocks([blocks[self.name] for blocks in results]).take(order)


def _take_rows(names: Sequence[str], shard: Mapping[str, Block], rows: Array) -> dict[str, Block]:
    return {name: compact_block(shard[name].take(rows)) for name in names}


def compact_block(block: Block) -> Block:
    """Return `block` without the keys that occur in none of its rows."""
    if isinstance(block, Dense):
        return block
    matrix, used_columns = drop_empty_columns(block.matrix)
    return Sparse(block.keys[used_columns], matrix)

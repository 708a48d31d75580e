"""Raw blocks: the matrix that one feature produces, before any fitting."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from textmill.core.archive import State
from textmill.core.arrays import build_csr, find_keys, gather_values, mark_run_starts, sort_keys
from textmill.core.lazy import Array, Matrix, np, sparse

MIN_EMBEDDING_DIMENSIONS = 64  # columns


@dataclass
class Dense:
    """A dense block, with the same named columns for every row."""

    names: list[str]
    values: Array

    @classmethod
    def of(cls, columns: dict[str, Array]) -> Dense:
        """Return a float32 block from a mapping of column names to per-row values."""
        return cls(list(columns), np.array(list(columns.values()), np.float32).T)

    @property
    def rows(self) -> int:
        return len(self.values)

    @property
    def matrix(self) -> Matrix:
        return self.values

    @property
    def size(self) -> int:
        return self.values.size

    def take(self, rows: Array) -> Dense:
        return Dense(self.names, self.values[rows])

    def state(self) -> State:
        return {"names": self.names, "values": self.values}


@dataclass
class Sparse:
    """A sparse block, whose columns are identified by sorted 64-bit keys.

    If `per_word` is set, the block is the product of `counts` (rows by word types) and `per_word`
    (word types by keys). The factors are far smaller to store, and columns can be dropped before
    they are multiplied.
    """

    keys: Array
    counts: Matrix
    per_word: Matrix | None = None

    @property
    def rows(self) -> int:
        return int(self.counts.shape[0])

    @property
    def matrix(self) -> Matrix:
        return self.counts if self.per_word is None else self.counts @ self.per_word

    @property
    def size(self) -> int:
        """The number of stored values in `matrix`, or an upper bound on it."""
        if self.per_word is None:
            return int(self.counts.nnz)
        return int(gather_values(np.diff(self.per_word.indptr), self.counts.indices).sum())

    def take(self, rows: Array) -> Sparse:
        return Sparse(self.keys, self.counts[rows], self.per_word)

    def project(self, vocabulary: Array) -> Matrix:
        """Return the matrix with one column per key in `vocabulary`. Other keys are dropped."""
        new_indices = find_keys(vocabulary, self.keys).astype(np.int32)
        if self.per_word is None:
            return remap_columns(self.counts, new_indices, len(vocabulary))
        if 20 * self.counts.nnz > len(vocabulary):
            return self.counts @ remap_columns(self.per_word, new_indices, len(vocabulary))
        # The product's temporary memory grows with its width, so for a small block multiply over
        # only the keys that occur, and then map those to the vocabulary.
        in_vocabulary = new_indices >= 0
        compact_indices = np.where(in_vocabulary, in_vocabulary.cumsum(dtype=np.int32) - 1, -1)
        used_columns = new_indices[in_vocabulary]
        product = self.counts @ remap_columns(self.per_word, compact_indices, len(used_columns))
        indices = gather_values(used_columns, product.indices)
        return build_csr(product.data, indices, product.indptr, len(vocabulary))

    def state(self) -> State:
        matrices = {"counts": self.counts, "per_word": self.per_word}
        return {"keys": self.keys} | {
            name: [matrix.data, matrix.indices, matrix.indptr, matrix.shape[1]]
            for name, matrix in matrices.items()
            if matrix is not None
        }


Block = Dense | Sparse


def remap_columns(matrix: Matrix, new_indices: Array, width: int) -> Matrix:
    """Return a CSR copy with column j moved to `new_indices[j]`, or dropped if that is -1."""
    indices = gather_values(new_indices, matrix.indices)
    keep_mask = indices >= 0
    dropped = (~keep_mask).nonzero()[0]
    if not len(dropped):
        return build_csr(matrix.data.copy(), indices, matrix.indptr.copy(), width)
    indptr = matrix.indptr - dropped.searchsorted(matrix.indptr)
    return build_csr(matrix.data[keep_mask], indices[keep_mask], indptr, width)


def drop_empty_columns(matrix: Matrix) -> tuple[Matrix, Array]:
    """Return a CSR matrix without its empty columns, and the indices of the remaining ones."""
    is_used = np.zeros(matrix.shape[1], bool)
    is_used[matrix.indices] = True
    columns = is_used.nonzero()[0]
    return remap_columns(matrix, is_used.cumsum(dtype=np.int32) - 1, len(columns)), columns


def count_keys(row: Array, key: Array, value: Array | None, row_count: int) -> Sparse:
    """Return a block with `value` summed by row and key. If `value` is None, entries count 1."""
    order, sorted_keys = sort_keys(key)
    is_first = mark_run_starts(sorted_keys)
    keys, column = sorted_keys.compress(is_first), is_first.cumsum(dtype=np.int32)
    column -= 1
    sorted_value = None if value is None else value.take(order)
    return Sparse(keys, count_cells(row.take(order), column, sorted_value, (row_count, len(keys))))


def count_cells(row: Array, column: Array, value: Array | None, shape: tuple[int, int]) -> Matrix:
    """Return a CSR matrix of `value` summed by cell, with sorted indices. If `value` is None,
    entries count 1."""
    column_bits = shape[1].bit_length()
    if value is not None or (shape[0] + 1) << column_bits >= 2**32:
        data = np.ones(len(row), np.float32) if value is None else value.astype(np.float32)
        sums = sparse.csr_matrix((data, (row, column)), shape)
        if value is not None:
            sums.eliminate_zeros()
        return sums
    # Fast path if row and column fit in 32 bits: sort the packed cells and count run lengths.
    cells = (row.astype(np.uint32) << column_bits) | column.astype(np.uint32)
    cells.sort()
    bounds = np.concatenate([mark_run_starts(cells), [True]]).nonzero()[0]
    cells = cells.take(bounds[:-1])
    row_starts = cells.searchsorted(np.arange(shape[0] + 1, dtype=np.uint32) << column_bits)
    cells &= (1 << column_bits) - 1
    return build_csr((bounds[1:] - bounds[:-1]).astype(np.float32), cells, row_starts, shape[1])


def load_block(state: State) -> Block:
    if "names" in state:
        return Dense(**state)
    per_word = build_csr(*state["per_word"]) if "per_word" in state else None
    return Sparse(state["keys"], build_csr(*state["counts"]), per_word)


def stack_blocks(
    blocks: Sequence[Block], map_function: Callable[..., Iterable[Matrix]] = map
) -> Block:
    """Return the blocks concatenated by rows, over the union of their keys. `map_function` may run
    the projections in parallel."""
    if isinstance(blocks[0], Dense):
        return Dense(blocks[0].names, np.concatenate([block.matrix for block in blocks]))
    sparse_blocks = [block for block in blocks if isinstance(block, Sparse)]
    keys = np.concatenate([block.keys for block in sparse_blocks])
    keys.sort()
    vocabulary = keys.compress(mark_run_starts(keys))
    matrices = list(map_function(lambda block: block.project(vocabulary), sparse_blocks))
    return Sparse(vocabulary, matrices[0] if len(blocks) == 1 else sparse.vstack(matrices, "csr"))

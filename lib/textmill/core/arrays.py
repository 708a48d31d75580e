"""Vectorised array operations: grouping by key, runs, per-row reductions and CSR construction."""

from collections.abc import Sequence
from typing import Any

from textmill.core.lazy import Array, Matrix, np, sparse

_GATHER_CHUNK_SIZE = 1 << 16  # fits in the CPU cache
_MIN_KEYS_FOR_PACKED_SORT = 2048


def gather_values(table: Array, indices: Array) -> Array:
    """Return `table[indices]` in chunks, so that NumPy never copies all `indices` to int64."""
    if len(indices) <= _GATHER_CHUNK_SIZE:
        return table.take(indices)
    result = np.empty(len(indices), table.dtype)
    for start in range(0, len(indices), _GATHER_CHUNK_SIZE):
        chunk = slice(start, start + _GATHER_CHUNK_SIZE)
        table.take(indices[chunk], out=result[chunk], mode="wrap")
    return result


def mark_run_starts(values: Array) -> Array:
    """Return a mask of the first element of each run of equal values."""
    is_start = np.empty(len(values), bool)
    is_start[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def mark_run_ends(values: Array) -> Array:
    """Return a mask of the last element of each run of equal values."""
    return mark_run_starts(values[::-1])[::-1]


def shift_within_segments(
    values: Array, offset: int, segment_ids: Array, fill_value: object
) -> Array:
    """Return `values[i - offset]` for each `i`, or `fill_value` if that is in another segment.

    `offset` may be negative, but not zero.
    """
    if offset < 0:
        return shift_within_segments(values[::-1], -offset, segment_ids[::-1], fill_value)[::-1]
    result = np.full(len(values), fill_value, values.dtype)
    in_same_segment = segment_ids[offset:] == segment_ids[:-offset]
    np.copyto(result[offset:], values[:-offset], where=in_same_segment)
    return result


def sort_keys(keys: Array) -> tuple[Array, Array]:
    """Return the stable argsort of 64-bit hashes, and the sorted hashes."""
    if len(keys) < _MIN_KEYS_FOR_PACKED_SORT:
        order = keys.argsort(kind="stable")
        return order, keys[order]
    # `sort` is much faster than `argsort`, so pack each key's index into its low bits.
    index_mask = np.uint64((1 << len(keys).bit_length()) - 1)
    packed = keys & ~index_mask
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    packed &= index_mask
    order = packed.view(np.int64)
    sorted_keys = keys.take(order)
    if (sorted_keys[1:] < sorted_keys[:-1]).any():  # some keys differ only in their low bits
        correction = sorted_keys.argsort(kind="stable")
        order, sorted_keys = order[correction], sorted_keys[correction]
    return order, sorted_keys


def factorize_keys(keys: Array) -> tuple[Array, Array]:
    """Return each key's index among the sorted unique keys, and each unique key's first index."""
    order, sorted_keys = sort_keys(keys)
    is_first = mark_run_starts(sorted_keys)
    codes = np.empty(len(keys), np.int32)
    codes[order] = is_first.cumsum(dtype=np.int32) - 1
    return codes, order[is_first]


def find_keys(sorted_keys: Array, query_keys: Array) -> Array:
    """Return the index of each of `query_keys` in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(query_keys), -1)
    indices = sorted_keys.searchsorted(query_keys)
    indices[sorted_keys.take(indices, mode="clip") != query_keys] = -1
    return indices


def expand_counts(counts: Array) -> tuple[Array, Array]:
    """Return each element's group index and its offset in the group, given the group sizes.

    Counts [2, 0, 1] give the group indices [0, 0, 2] and the offsets [0, 1, 0].
    """
    group_indices = np.arange(len(counts), dtype=np.int32).repeat(counts)
    group_starts = (counts.cumsum() - counts).astype(np.int32)
    offsets = np.arange(len(group_indices), dtype=np.int32) - group_starts.take(group_indices)
    return group_indices, offsets


def compute_offsets(sizes: Array) -> Array:
    """Return each group's start offset, then the total: [2, 0, 1] gives [0, 2, 2, 3]."""
    offsets = np.zeros(len(sizes) + 1, sizes.dtype)
    sizes.cumsum(out=offsets[1:], dtype=sizes.dtype)
    return offsets


def concatenate_ranges(starts: Array, sizes: Array) -> Array:
    """Return the indices of all ranges: starts [5, 0] and sizes [2, 3] give [5, 6, 0, 1, 2]."""
    indices = (starts - sizes.cumsum() + sizes).repeat(sizes)
    indices += np.arange(len(indices))
    return indices


def repeat_row_indices(weights: Array) -> Array:
    """Return each row index `weights[row]` times. Rounding errors carry over to the next row."""
    repeat_counts = np.diff(weights.cumsum().round(), prepend=0).astype(int)
    return np.arange(len(weights)).repeat(repeat_counts)


def sum_by_row(row_indices: Array, values: Array | None, row_count: int) -> Array:
    """Return the sum of each row's `values`, or its number of entries if `values` is None."""
    return np.bincount(row_indices, values, row_count)


def reduce_by_row(ufunc: np.ufunc, row_indices: Array, values: Array, row_count: int) -> Array:
    """Return each row's `values` reduced with `ufunc`, or 0. `row_indices` must be sorted."""
    result = np.zeros((row_count, *values.shape[1:]), values.dtype)
    if len(row_indices):
        starts = mark_run_starts(row_indices).nonzero()[0]
        result[row_indices[starts]] = ufunc.reduceat(values, starts)
    return result


def take_last_by_row(row_indices: Array, values: Array, row_count: int) -> Array:
    """Return the last of each row's `values`, or 0. `row_indices` must be sorted."""
    result = np.zeros((row_count, *values.shape[1:]), values.dtype)
    is_last = mark_run_ends(row_indices)
    result[row_indices[is_last]] = values[is_last]
    return result


def build_csr(data: Array, indices: Array, indptr: Array, column_count: int) -> Matrix:
    """Return a CSR matrix without SciPy's validation and copies. The arrays must be valid."""
    matrix = sparse.csr_matrix.__new__(sparse.csr_matrix)
    index_dtype = np.int32 if len(data) < 2**31 else np.int64
    matrix.data, matrix.maxprint, matrix._shape = data, 50, (len(indptr) - 1, column_count)
    matrix.indices = indices.astype(index_dtype, copy=False)
    matrix.indptr = indptr.astype(index_dtype, copy=False)
    return matrix


def build_csr_from_entries(
    row_indices: Array, column_indices: Array, values: Array, shape: tuple[int, int]
) -> Matrix:
    """Return a CSR matrix from COO entries that are sorted by row.

    Duplicate entries are stored separately; matrix operations sum them.
    """
    indptr = row_indices.searchsorted(np.arange(shape[0] + 1, dtype=row_indices.dtype))
    return build_csr(values, column_indices, indptr, shape[1])


def get_row_columns(matrix: Matrix, row: int) -> Array:
    """Return the column indices of the stored values in one row of a CSR matrix."""
    return matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]


def replace_stored_values(matrix: Matrix, values: Array) -> Matrix:
    """Return a matrix with the format and sparsity pattern of `matrix`, and with `values`."""
    if isinstance(matrix, np.ndarray):
        return values
    # SciPy sorts and prunes index arrays in place, which would corrupt a matrix that shared them.
    return build_csr(values, matrix.indices.copy(), matrix.indptr.copy(), matrix.shape[1])


def keep_top_k_per_row(matrix: Matrix, k: int) -> Matrix:
    """Return a CSR matrix with the `k` largest values of each row. Values must be non-negative."""
    row_sizes = np.diff(matrix.indptr)
    row_indices, ranks = expand_counts(row_sizes)
    # Sort once by (row, descending value): non-negative floats order like their bit patterns.
    descending_bits = ~matrix.data.astype(np.float32, copy=False).view(np.uint32)
    order = (row_indices.astype(np.uint64) << np.uint64(32) | descending_bits).argsort()
    selected = order[ranks < k]
    indptr = compute_offsets(row_sizes.clip(max=k))
    return build_csr(matrix.data[selected], matrix.indices[selected], indptr, matrix.shape[1])


def get_stored_values(matrix: Matrix) -> Array:
    """Return a dense matrix itself, or the `data` array of a sparse one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def to_dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def to_unit_rows(vectors: Array) -> Array:
    """Return `vectors` with each row L2-normalised. Zero rows stay zero."""
    return vectors / np.maximum(np.sqrt(np.square(vectors).sum(axis=1, keepdims=True)), 1e-12)


def to_object_array(items: Sequence[Any]) -> Array:
    """Return a one-dimensional object array, even if the items are sequences."""
    return np.fromiter(items, object, len(items))


def stack_columns(matrices: list[Matrix]) -> Matrix:
    """Return dense and sparse `matrices` concatenated horizontally, as one CSR matrix."""
    return sparse.hstack([_to_csr(matrix) for matrix in matrices], format="csr")


def _to_csr(matrix: Matrix) -> Matrix:
    """Return `matrix` as CSR. The zeros of a dense matrix are stored explicitly."""
    if not isinstance(matrix, np.ndarray):
        return matrix
    row_count, column_count = matrix.shape
    indices = np.tile(np.arange(column_count, dtype=np.int32), row_count)
    indptr = np.arange(row_count + 1) * column_count
    return build_csr(matrix.astype(np.float32).ravel(), indices, indptr, column_count)

"""Word vectors pooled over a text, and word clusters."""

from functools import cache
from typing import Literal

from textmill.components.registry import named
from textmill.core.arrays import reduce_by_row, sum_by_row
from textmill.core.lazy import Array, np
from textmill.features.blocks import Dense
from textmill.features.extraction import columnar
from textmill.features.matching import get_lookup_words
from textmill.features.selection import Hits, Selection
from textmill.features.syntax import build_token_hits
from textmill.preprocess.documents.columns import Column
from textmill.resources.vectors import Clusters, Vectors

_TOKEN_BATCH_SIZE = 50_000


@columnar("vectors", dense=True, scaling=("standardise", "by_width"))
def pool_vectors(
    selection: Selection,
    *,
    source: Vectors = named("wordllama"),
    pool: tuple[Literal["mean", "min", "max", "direction"], ...] = ("direction",),
) -> Dense:
    """Pooled static word vectors. `direction` is the mean, scaled to unit length."""
    words, row_count = selection.norm, selection.rows
    table, in_vocabulary = source.lookup_words(words.values, words.keys)
    occurrences = selection.occurrences(words)
    total = occurrences @ table

    def reduce_vectors(ufunc: np.ufunc) -> Array:
        has_vector = in_vocabulary.take(words.codes)
        row, codes = selection.row[has_vector], words.codes[has_vector]
        result = np.zeros_like(total)
        bounds = np.unique(np.append(row.searchsorted(row[::_TOKEN_BATCH_SIZE]), len(row)))
        for start, end in zip(bounds, bounds[1:], strict=False):
            start_row, end_row = row[start], row[end - 1] + 1
            vectors = table.take(codes[start:end], axis=0)
            result[start_row:end_row] = reduce_by_row(
                ufunc, row[start:end] - start_row, vectors, end_row - start_row
            )
        return result

    def divide_total(divisor: Array) -> Array:
        return total / np.maximum(divisor, 1e-9).reshape(row_count, 1)

    poolers = {
        "mean": lambda: divide_total(occurrences @ in_vocabulary.astype(np.float32)),
        "direction": lambda: divide_total(np.sqrt(np.square(total).sum(axis=1))),
        "min": lambda: reduce_vectors(np.minimum),
        "max": lambda: reduce_vectors(np.maximum),
    }
    names = [name for method in pool for name in build_dimension_names(method, table.shape[1])]
    pooled = [poolers[method]() for method in pool]
    return Dense(names, np.hstack(pooled) if len(pooled) > 1 else pooled[0])


@cache
def build_dimension_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}:{index}" for index in range(count)]


def _get_clusters(selection: Selection, source: Clusters) -> Column:
    words = get_lookup_words(selection)
    return Column(words.codes, source.get_cluster_names(words.values))


@columnar("clusters")
def extract_clusters(selection: Selection, *, source: Clusters = named("cmu-clusters")) -> Hits:
    """The Brown cluster of each word."""
    return build_token_hits(_get_clusters(selection, source))


@columnar("cluster_share", dense=True)
def compute_cluster_fraction(
    selection: Selection, *, source: Clusters = named("cmu-clusters")
) -> Dense:
    """The fraction of tokens that belong to a Brown cluster."""
    row, row_count = selection.row, selection.rows
    matched = sum_by_row(row, _get_clusters(selection, source).per_token(bool), row_count)
    return Dense.of({"share": matched / np.maximum(sum_by_row(row, None, row_count), 1)})

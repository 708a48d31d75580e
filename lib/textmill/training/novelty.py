"""Fitting the statistics that detect unfamiliar texts, and evaluating them on training rows.

A fold's vocabulary is smaller than the saved model's, so a threshold from folds flags too few new
texts. Training rows are therefore evaluated on the final statistics less their own group's
contribution (leave-one-group-out), which takes a subtraction and no further fit.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from textmill.core.arrays import build_csr, find_keys, to_unit_rows
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.features.blocks import MIN_EMBEDDING_DIMENSIONS, Block, Dense, Sparse, count_cells
from textmill.inference.novelty import (
    CONTRAST,
    FIRST_EMBEDDING,
    KNOWN_FRACTION,
    NoveltyStatistics,
    compute_known_fractions,
    compute_mean_contrasts,
    create_novelty_features,
    get_values,
)
from textmill.scale.base import count_nonzero_rows
from textmill.training.encoded_labels import LabelledBlocks
from textmill.training.pseudo_labelling import sample_distinct_texts

_MAX_FETCHED_ROWS = 100_000
_MIN_ROWS_TO_PRUNE = 400
_PRIOR_ROW_COUNT = 20


@dataclass
class _Vocabulary:
    """The rows of one sparse block that the vocabulary is counted on."""

    keys: Array
    matrices: list[Matrix]  # of the training rows, and of the out-of-scope rows

    def __post_init__(self) -> None:
        self.counts = [count_nonzero_rows(matrix) for matrix in self.matrices]

    def compute_weights(self, counts: Array, out_of_scope_counts: Array) -> tuple[Array, Array]:
        """Return the IDF (0 if out of vocabulary) and the log frequency ratio against the
        out-of-scope rows, of n-grams with these document counts."""
        row_count, out_of_scope_row_count = (matrix.shape[0] for matrix in self.matrices)
        is_known = counts >= (2 if row_count >= _MIN_ROWS_TO_PRUNE else 1)
        idf = np.where(is_known, 1 - np.log1p(counts) / np.log(row_count + 2), 0)
        frequency = (counts + 1) / (row_count + 1)
        out_of_scope_frequency = (out_of_scope_counts + _PRIOR_ROW_COUNT * frequency) / (
            out_of_scope_row_count + _PRIOR_ROW_COUNT
        )
        is_stored = is_known | (out_of_scope_counts > 0)
        if not out_of_scope_row_count:
            return idf, np.zeros(len(idf))
        return idf, np.where(is_stored, np.log(frequency / out_of_scope_frequency), 0)


class NoveltyFitter:
    """Fits `statistics` on `training_rows`. `groups` has a key for each row of the corpus."""

    def __init__(
        self, data: LabelledBlocks, training_rows: Array, out_of_scope_rows: Array, groups: Array
    ) -> None:
        labels = data.encoded_labels
        rows = training_rows[(labels.is_labelled | labels.in_unlabelled_pool)[training_rows]]
        if data.sharded_blocks:
            rows = np.sort(sample_distinct_texts(labels, rows, _MAX_FETCHED_ROWS))
        self._data, self._groups, self._row_sets = data, groups, [rows, out_of_scope_rows]
        self._label_indicator = (
            sparse.csr_matrix(np.ones((len(rows), 1), np.float32))
            if labels.task.continuous
            else labels.task.to_sparse_indicator(labels.targets[rows])
        )
        self.statistics = NoveltyStatistics(None, np.zeros(0, np.uint64), np.zeros(0), None, {})
        self._vectors: dict[str, Array] = {}  # of the training rows: centred, of unit length
        self._class_sums: dict[str, Array] = {}

        blocks, row_sets = data.blocks, self._row_sets
        if data.sharded_blocks:
            fetched_rows = np.concatenate(row_sets)
            blocks = {name: block.take(fetched_rows) for name, block in blocks.items()}
            row_sets = np.split(np.arange(len(fetched_rows)), [len(rows)])
        self._fit_vocabulary(blocks, row_sets)
        self._fit_centroids(blocks, row_sets[0])

    def _fit_vocabulary(self, blocks: Mapping[str, Block], row_sets: list[Array]) -> None:
        sparse_blocks = {name: block for name, block in blocks.items() if isinstance(block, Sparse)}
        if not sparse_blocks:
            return
        name = max(sparse_blocks, key=lambda name: (name == "words", len(sparse_blocks[name].keys)))
        block = sparse_blocks[name]
        self._vocabulary = _Vocabulary(block.keys, [block.take(rows).matrix for rows in row_sets])
        idf, contrast = self._vocabulary.compute_weights(*self._vocabulary.counts)
        is_stored = (idf > 0) | (self._vocabulary.counts[1] > 0)
        self.statistics.sparse, self.statistics.keys = name, block.keys[is_stored]
        self.statistics.idf = idf[is_stored].astype(np.float32)
        if len(row_sets[1]):
            self.statistics.contrast = contrast[is_stored].astype(np.float32)

    def _fit_centroids(self, blocks: Mapping[str, Block], rows: Array) -> None:
        for name, block in blocks.items():
            if (
                isinstance(block, Dense)
                and len(block.names) >= MIN_EMBEDDING_DIMENSIONS
                and len(rows)
            ):
                values = block.values[rows]
                mean = values.mean(axis=0)
                self._vectors[name] = to_unit_rows(values - mean)
                self._class_sums[name] = self._label_indicator.T @ self._vectors[name]
                centroids = to_unit_rows(self._class_sums[name]).astype(np.float32)
                self.statistics.centres[name] = [mean, centroids]

    def compute_features(self, rows: Array, scores: Array) -> Array:
        """Return the novelty features of `rows`, each as if its group had not been trained on."""
        features = create_novelty_features(scores, len(self.statistics.centres))
        for start in range(0, len(rows), _MAX_FETCHED_ROWS):
            batch = slice(start, start + _MAX_FETCHED_ROWS)
            features[batch, [KNOWN_FRACTION, CONTRAST]] = self.compute_word_features(rows[batch])
            for column, name in enumerate(sorted(self._vectors), FIRST_EMBEDDING):
                features[batch, column] = self._compute_similarities(
                    name, rows[batch], scores[batch].argmax(axis=1)
                )
        return features

    def compute_word_features(self, rows: Array) -> Array:
        """Return two columns, the known fraction and the mean contrast, as `compute_features`."""
        if not (self.statistics.sparse and len(rows)):
            return np.tile([1.0, 0.0], (len(rows), 1))
        block = self._data.get_inputs(rows).raw(self.statistics.sparse)
        assert isinstance(block, Sparse)
        matrix, vocabulary = block.matrix, self._vocabulary
        # An n-gram's count depends on the row that has it, so each stored entry gets a column.
        entry_columns = matrix.indices
        if block.keys is not vocabulary.keys:
            entry_columns = find_keys(vocabulary.keys, block.keys)[matrix.indices]
        group_keys, row_groups = np.unique(self._groups[rows], return_inverse=True)
        entry_groups = row_groups.repeat(np.diff(matrix.indptr))
        entry_counts = [
            get_values(counts, entry_columns)
            - _count_within_groups(
                counted_matrix,
                find_keys(group_keys, self._groups[counted_rows]),
                len(group_keys),
                (entry_groups, entry_columns),
            )
            for counts, counted_matrix, counted_rows in zip(
                vocabulary.counts, vocabulary.matrices, self._row_sets, strict=True
            )
        ]
        idf, contrast = vocabulary.compute_weights(*entry_counts)
        is_present = build_csr(
            np.ones(matrix.nnz), np.arange(matrix.nnz), matrix.indptr, matrix.nnz
        )
        return np.column_stack(
            [compute_known_fractions(is_present, idf), compute_mean_contrasts(is_present, contrast)]
        )

    def _compute_similarities(self, name: str, rows: Array, class_indices: Array) -> Array:
        """Return each row's cosine with its class's centroid, less its group's vectors."""
        class_count = self._label_indicator.shape[1]
        group_keys, row_groups = np.unique(self._groups[rows], return_inverse=True)
        pair_codes, row_pairs = np.unique(
            row_groups * class_count + class_indices, return_inverse=True
        )
        member_rows, member_classes = self._label_indicator.nonzero()
        member_groups = find_keys(group_keys, self._groups[self._row_sets[0][member_rows]])
        member_pairs = find_keys(pair_codes, member_groups * class_count + member_classes)
        training_vectors = self._vectors[name]
        pair_sums = _sum_by_bin(training_vectors, member_rows, member_pairs, len(pair_codes))
        training_groups = find_keys(group_keys, self._groups[self._row_sets[0]])
        group_sums = _sum_by_bin(
            training_vectors, np.arange(len(training_groups)), training_groups, len(group_keys)
        )
        # Leaving a group out also moves the mean, which is added back in proportion to class size.
        class_fractions = count_nonzero_rows(self._label_indicator) / len(training_groups)
        sums = self._class_sums[name][class_indices] - pair_sums[row_pairs]
        sums += class_fractions[class_indices, None] * group_sums[row_groups]
        mean, _ = self.statistics.centres[name]
        vectors = to_unit_rows(self._data.get_inputs(rows).raw(name).matrix - mean)
        return np.einsum("ij,ij->i", vectors, to_unit_rows(sums))


def _sum_by_bin(vectors: Array, rows: Array, bins: Array, bin_count: int) -> Array:
    """Return, for each bin, the sum of the `vectors` of its `rows`. A bin of -1 is left out."""
    is_used = bins >= 0
    indicator = sparse.csr_matrix(
        (np.ones(is_used.sum(), np.float32), (bins[is_used], rows[is_used])),
        (bin_count, len(vectors)),
    )
    return indicator @ vectors


def _count_within_groups(
    matrix: Matrix, row_groups: Array, group_count: int, entries: tuple[Array, Array]
) -> Array:
    """Return, for each (group, column) of `entries`, how many rows of `matrix` in that group have
    the column. A group or column of -1 matches nothing."""
    entry_groups, entry_columns = entries
    rows = np.flatnonzero(row_groups >= 0)
    if not (len(rows) and len(entry_groups) and matrix.shape[1]):
        return np.zeros(len(entry_groups))
    selected = matrix[rows]
    groups = row_groups[rows].repeat(np.diff(selected.indptr))
    counts = count_cells(groups, selected.indices, None, (group_count, matrix.shape[1]))
    return np.where(entry_columns >= 0, counts[entry_groups, entry_columns].A1, 0)

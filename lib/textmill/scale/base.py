"""The scaler protocol.

A scaler is a function from matrix to matrix, or a class with `fit(matrix, labels)`, which returns a
state of JSON values and arrays, and `transform(matrix, state)`. A scaler that creates new columns
(a derived block) returns a dense matrix and puts their `names` in its state. Scalers must not
modify their input.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from textmill.core.archive import State
from textmill.core.arrays import gather_values, get_stored_values, replace_stored_values, to_dense
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.scale.weights import compute_presence
from textmill.tasks.base import LARGE_CLASS_COUNT

_MAX_DENSE_CLASS_COUNT = 8  # up to this many classes, a dense product is faster


@dataclass
class ClassMembers:
    """The labels and sample weights of the rows that a scaler is fitted on."""

    matrix: Matrix  # sparse label indicator of shape (rows, classes)
    classes: list[str]
    weights: Array | None = None  # normalised sample weights; None if all are 1

    def __post_init__(self) -> None:
        if self.weights is not None and (self.weights == 1).all():
            self.weights = None

    @cached_property
    def members(self) -> Array:
        """The label indicator as a dense boolean array."""
        return self.matrix.astype(bool).toarray()

    @cached_property
    def sizes(self) -> Array:
        """The total weight of each class's rows."""
        return count_nonzero_rows(self.matrix, self.weights)

    @property
    def total_weight(self) -> float:
        return self.matrix.shape[0] if self.weights is None else float(self.weights.sum())

    @cached_property
    def presence(self) -> Array | None:
        """The result of `compute_presence`; None if all weights are 1."""
        return None if self.weights is None else compute_presence(self.weights)

    @property
    def present_count(self) -> int:
        return self.matrix.shape[0] if self.presence is None else round(self.presence.sum())

    def take(self, rows: Array | slice) -> ClassMembers:
        weights = None if self.weights is None else self.weights[rows]
        return ClassMembers(self.matrix[rows], self.classes, weights)


def scale_rows(matrix: Matrix, factors: Array | None) -> Matrix:
    """Return `matrix` with each row multiplied by its factor, or unchanged if there are none."""
    return matrix if factors is None else sparse.diags(factors.astype(np.float32)) @ matrix


def scale_columns(matrix: Matrix, factor: Array) -> Matrix:
    """Return `matrix` with column j multiplied by `factor[j]`."""
    if isinstance(matrix, np.ndarray):
        return matrix * factor
    scaled = gather_values(factor, matrix.indices)
    scaled *= matrix.data
    return replace_stored_values(matrix, scaled)


def count_nonzero_rows(matrix: Matrix, weights: Array | None = None) -> Array:
    """Return each column's document frequency: the count, or total weight, of its non-zero rows."""
    if weights is not None:
        return (matrix != 0).T @ weights
    if isinstance(matrix, np.ndarray):
        return np.count_nonzero(matrix, axis=0)
    counts = np.zeros(matrix.shape[1], np.int32)
    np.add.at(counts, matrix.indices, np.int32(1))
    return counts


def count_rows_by_class(matrix: Matrix, labels: ClassMembers) -> Matrix:
    """Return the weighted document frequencies per class, of shape (columns, classes). The result
    is sparse for more than LARGE_CLASS_COUNT classes."""
    present = replace_stored_values(matrix, (get_stored_values(matrix) != 0).astype(np.float32))
    return sum_by_class(scale_rows(present, labels.weights), labels)


def sum_by_class(matrix: Matrix, labels: ClassMembers) -> Matrix:
    """Return the unweighted column sums per class, of shape (columns, classes). The result is
    sparse for more than LARGE_CLASS_COUNT classes."""
    if len(labels.classes) <= _MAX_DENSE_CLASS_COUNT:
        return matrix.T @ labels.members.astype(np.float32)
    sums = (labels.matrix.T.tocsr() @ matrix).T
    return sparse.csr_matrix(sums) if len(labels.classes) > LARGE_CLASS_COUNT else to_dense(sums)


class SumBasedScaler(ABC):
    """A scaler that is fitted from sums over rows, which can be added across shards."""

    @abstractmethod
    def compute_sums(self, matrix: Matrix, labels: ClassMembers) -> State: ...

    @abstractmethod
    def fit_from_sums(self, sums: State) -> State: ...

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        return self.fit_from_sums(self.compute_sums(matrix, labels))

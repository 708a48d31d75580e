"""Unsupervised scalers."""

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.arrays import get_stored_values, replace_stored_values, to_unit_rows
from textmill.core.lazy import Matrix, np, special
from textmill.scale.base import (
    ClassMembers,
    SumBasedScaler,
    count_nonzero_rows,
    scale_columns,
    scale_rows,
)
from textmill.scale.trackers import (
    compute_maximum,
    compute_minimum,
    compute_moment_sums,
    merge_moments,
)


class ColumnFactors:
    """A scaler whose state is one factor for each column."""

    def transform(self, matrix: Matrix, state: State) -> Matrix:
        return scale_columns(matrix, state["factor"])


def build_factor_state(values: Matrix) -> State:
    return {"factor": np.asarray(values, np.float32)}


@register("scaler", "none")
def keep_values(matrix: Matrix) -> Matrix:
    """Leave the values unchanged."""
    return matrix


@register("scaler", "binary")
def to_binary(matrix: Matrix) -> Matrix:
    """1 where a value is not zero."""
    return replace_stored_values(matrix, (get_stored_values(matrix) != 0).astype(np.float32))


@register("scaler", "signed_log")
def apply_signed_log(matrix: Matrix) -> Matrix:
    """sign(x) log(1 + |x|)."""
    values = get_stored_values(matrix)
    return replace_stored_values(matrix, np.copysign(np.log(np.abs(values) + 1), values))


@register("scaler", "log")
def apply_log(matrix: Matrix) -> Matrix:
    """1 + log(x) for counts of 1 or more; smaller values are unchanged."""
    values = get_stored_values(matrix).copy()
    flat = values.reshape(-1)
    indices = (flat > 1).nonzero()[0]
    flat[indices] = np.log(flat.take(indices)) + 1
    return replace_stored_values(matrix, values)


@register("scaler", "sigmoid")
def apply_sigmoid(matrix: Matrix) -> Matrix:
    """2 sigmoid(x) - 1, which ranges from -1 to 1 and preserves zeros."""
    return replace_stored_values(matrix, 2 * special.expit(get_stored_values(matrix)) - 1)


@register("scaler", "unit")
def to_unit_length(matrix: Matrix) -> Matrix:
    """Scale each row to unit L2 norm."""
    if isinstance(matrix, np.ndarray):
        return to_unit_rows(matrix)
    squares = np.square(matrix.data)
    row_sizes = matrix.indptr[1:] - matrix.indptr[:-1]
    non_empty_rows = row_sizes.nonzero()[0]
    norms = np.sqrt(np.add.reduceat(squares, matrix.indptr[non_empty_rows]))
    scaled = (1 / np.maximum(norms, 1e-12)).repeat(row_sizes[non_empty_rows])
    scaled *= matrix.data
    return replace_stored_values(matrix, scaled)


@register("scaler", "by_width")
def divide_by_width(matrix: Matrix) -> Matrix:
    """Divide by the square root of the column count, giving standardised rows a norm near 1."""
    return replace_stored_values(matrix, get_stored_values(matrix) / max(matrix.shape[1], 1) ** 0.5)


class _DocumentFrequencyScaler(ColumnFactors, SumBasedScaler):
    def compute_sums(self, matrix: Matrix, labels: ClassMembers) -> State:
        return {"rows": labels.total_weight, "counts": count_nonzero_rows(matrix, labels.weights)}


@register("scaler", "tfidf")
class InverseFrequency(_DocumentFrequencyScaler):
    """Multiply by the IDF, 1 + log((1 + rows) / (1 + rows with the feature))."""

    def fit_from_sums(self, sums: State) -> State:
        return build_factor_state(1 + np.log((1 + sums["rows"]) / (1 + sums["counts"])))


@register("scaler", "bounded_tfidf")
class BoundedInverseFrequency(_DocumentFrequencyScaler):
    """Egger and Julmy's TF-IDF: multiply by 1 - log(fraction of rows with the feature), divided by
    the largest such factor."""

    def fit_from_sums(self, sums: State) -> State:
        factor = 1 - np.log(sums["counts"].clip(1) / sums["rows"])
        return build_factor_state(factor / factor.max(initial=1))


@register("scaler", "by_maximum")
class ByMaximum(ColumnFactors):
    """Divide each column by its largest absolute value."""

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        matrix = scale_rows(matrix, labels.presence)
        max_magnitudes = np.maximum(compute_maximum(matrix), -compute_minimum(matrix))
        return build_factor_state(1 / np.where(max_magnitudes > 0, max_magnitudes, 1))


@register("scaler", "standardise")
class Standardise(SumBasedScaler):
    """Scale to unit standard deviation, and clip at `limit`. A dense block is also centred."""

    def __init__(self, *, limit: float = 6.0) -> None:
        self.limit = limit

    def compute_sums(self, matrix: Matrix, labels: ClassMembers) -> State:
        return compute_moment_sums(matrix, labels.weights)

    def fit_from_sums(self, sums: State) -> State:
        centre, std = merge_moments(sums)
        factor = np.where(std > 1e-7, 1 / std.clip(1e-7), 0)
        return build_factor_state(factor) | {"centre": centre.astype(np.float32)}

    def transform(self, matrix: Matrix, state: State) -> Matrix:
        centred = matrix - state["centre"] if isinstance(matrix, np.ndarray) else matrix
        scaled = scale_columns(centred, state["factor"])
        values = get_stored_values(scaled)
        np.maximum(np.minimum(values, self.limit, out=values), -self.limit, out=values)
        return scaled

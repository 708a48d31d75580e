"""Statistics of a block's training rows. A tracker maps the raw matrix to an array with one value
`per` feature or per vector, or to one number for the collection."""

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.arrays import get_stored_values, replace_stored_values
from textmill.core.lazy import Array, Matrix, np
from textmill.scale.base import count_nonzero_rows


@register("tracker", "count", per="feature")
def track_count(matrix: Matrix) -> Array:
    """The number of rows in which the feature is not zero."""
    return count_nonzero_rows(matrix)


def _reduce_columns(matrix: Matrix, ufunc: np.ufunc, initial: float) -> Array:
    if isinstance(matrix, np.ndarray):
        return ufunc.reduce(matrix, axis=0)
    extremes = np.where(count_nonzero_rows(matrix) < matrix.shape[0], 0, initial).astype(
        matrix.dtype
    )
    ufunc.at(extremes, matrix.indices, matrix.data)
    return extremes


@register("tracker", "min", per="feature")
def compute_minimum(matrix: Matrix) -> Array:
    """The feature's lowest value."""
    return _reduce_columns(matrix, np.minimum, np.inf)


@register("tracker", "max", per="feature")
def compute_maximum(matrix: Matrix) -> Array:
    """The feature's highest value."""
    return _reduce_columns(matrix, np.maximum, -np.inf)


@register("tracker", "mean", per="feature")
def compute_mean(matrix: Matrix) -> Array:
    """The feature's mean over all rows."""
    if isinstance(matrix, np.ndarray):
        return matrix.mean(axis=0, dtype=np.float64)
    return matrix.T @ np.full(matrix.shape[0], 1 / matrix.shape[0])


@register("tracker", "deviation", per="feature")
def compute_deviation(matrix: Matrix) -> Array:
    """The feature's standard deviation over all rows."""
    if isinstance(matrix, np.ndarray):
        return matrix.std(axis=0, dtype=np.float64)
    return np.sqrt((compute_mean(_compute_squares(matrix)) - compute_mean(matrix) ** 2).clip(0))


def _compute_squares(matrix: Matrix) -> Matrix:
    return replace_stored_values(matrix, np.square(get_stored_values(matrix), dtype=np.float64))


@register("tracker", "active", per="vector")
def count_active_features(matrix: Matrix) -> Array:
    """The number of features that are not zero in each row."""
    return np.asarray((matrix != 0).sum(axis=1)).ravel()


@register("tracker", "rows", per="collection")
def count_rows(matrix: Matrix) -> int:
    """The number of rows."""
    return int(matrix.shape[0])


def compute_moments(matrix: Matrix, weights: Array | None) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation, weighted unless `weights` is None."""
    if weights is None:
        return compute_mean(matrix), compute_deviation(matrix)
    fractions = weights / weights.sum()
    means = matrix.T @ fractions
    if isinstance(matrix, np.ndarray):
        return means, np.sqrt(fractions @ np.square(matrix - means))
    mean_squares = _compute_squares(matrix).T @ fractions
    return means, np.sqrt((mean_squares - means**2).clip(0))


def compute_moment_sums(matrix: Matrix, weights: Array | None = None) -> State:
    """Return a shard's total weight and moments, in a form that adds up with other shards'."""
    total_weight = matrix.shape[0] if weights is None else weights.sum()
    return {"rows": total_weight, "moments": [(total_weight, *compute_moments(matrix, weights))]}


def merge_moments(sums: State) -> tuple[Array, Array]:
    """Return each column's mean and deviation from the added results of `compute_moment_sums`. The
    law of total variance avoids cancellation when the values are far from 0."""
    weights, means, deviations = map(np.array, zip(*sums["moments"], strict=True))
    fractions = weights / weights.sum()
    overall_mean = fractions @ means
    return overall_mean, np.sqrt(fractions @ (deviations**2 + (means - overall_mean) ** 2))

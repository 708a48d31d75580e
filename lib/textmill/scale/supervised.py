"""Supervised scalers, which are refitted in each fold."""

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.arrays import expand_counts, reduce_by_row, replace_stored_values, to_dense
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.runtime.liblinear import SOLVERS, C, Problem
from textmill.scale.base import (
    ClassMembers,
    SumBasedScaler,
    count_nonzero_rows,
    count_rows_by_class,
    scale_columns,
    scale_rows,
)
from textmill.scale.weighting import ColumnFactors, build_factor_state


def _compute_max_magnitude(per_class: Array) -> Array:
    """Return each column's largest absolute value over the classes. The sign is dropped, so that
    the learner's weight shows the direction."""
    return np.abs(per_class).max(axis=1)


def _count_inside_and_outside(matrix: Matrix, labels: ClassMembers) -> tuple[Array, Array]:
    """Return the weighted document frequencies inside and outside each class."""
    inside = to_dense(count_rows_by_class(matrix, labels))
    return inside, count_nonzero_rows(matrix, labels.weights)[:, None] - inside


@register("scaler", "nb_ratio")
class NaiveBayesRatio(ColumnFactors, SumBasedScaler):
    """Multiply by the naive Bayes log-count ratio of a class against the rest."""

    def __init__(self, *, smoothing: float = 1.0) -> None:
        self.smoothing = smoothing

    def compute_sums(self, matrix: Matrix, labels: ClassMembers) -> State:
        counts = count_nonzero_rows(matrix, labels.weights)
        return {"by class": count_rows_by_class(matrix, labels), "counts": counts}

    def fit_from_sums(self, sums: State) -> State:
        class_counts, total_counts = sums["by class"], sums["counts"].astype(np.float32)
        class_totals, smoothing_total = (
            np.asarray(class_counts.sum(axis=0)).ravel(),
            self.smoothing * len(total_counts),
        )
        odds = (
            (total_counts.sum() - class_totals + smoothing_total) / (class_totals + smoothing_total)
        ).astype(np.float32)

        def compute_log_ratios(inside: Array, overall: Array, odds: Array) -> Array:
            return np.log((inside + self.smoothing) / (overall - inside + self.smoothing) * odds)

        if isinstance(class_counts, np.ndarray):
            return build_factor_state(
                _compute_max_magnitude(
                    compute_log_ratios(class_counts, total_counts[:, None], odds)
                )
            )
        # With sparse counts (many classes), only classes in which the feature occurs are compared.
        column, _ = expand_counts(np.diff(class_counts.indptr))
        magnitudes = np.abs(
            compute_log_ratios(class_counts.data, total_counts[column], odds[class_counts.indices])
        )
        return build_factor_state(reduce_by_row(np.maximum, column, magnitudes, len(total_counts)))


@register("scaler", "delta_bm25")
class DeltaBM25:
    """BM25's term frequency times the difference of its smoothed IDF outside and inside a class."""

    def __init__(self, *, k1: float = 1.2, b: float = 0.95) -> None:
        self.k1, self.b = k1, b

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        inside, outside = _count_inside_and_outside(matrix, labels)
        class_sizes = labels.sizes
        complement_sizes = labels.total_weight - class_sizes
        delta = np.log((complement_sizes - outside + 0.5) * (inside + 0.5))
        delta -= np.log((class_sizes - inside + 0.5) * (outside + 0.5))
        mean_length = float(scale_rows(matrix, labels.weights).sum()) / labels.total_weight
        return build_factor_state(_compute_max_magnitude(delta)) | {
            "length": max(mean_length, 1e-9)
        }

    def transform(self, matrix: Matrix, state: State) -> Matrix:
        counts = sparse.csr_matrix(matrix)
        length = np.asarray(counts.sum(axis=1)).ravel().repeat(np.diff(counts.indptr))
        damping = self.k1 * (1 - self.b + self.b * length / state["length"])
        frequency = (self.k1 + 1) * counts.data / (np.abs(damping) + np.abs(counts.data))
        scaled = scale_columns(
            replace_stored_values(counts, frequency.astype(np.float32)), state["factor"]
        )
        return scaled.toarray() if isinstance(matrix, np.ndarray) else scaled


class ColumnSelector:
    """A scaler that keeps the columns marked in its state, and zeroes the others."""

    def transform(self, matrix: Matrix, state: State) -> Matrix:
        selected = scale_columns(matrix, state["kept"].astype(np.float32))
        if not isinstance(selected, np.ndarray):
            selected.eliminate_zeros()
        return selected


@register("scaler", "chi2")
class ChiSquared(ColumnSelector):
    """Keep the columns with the highest chi-squared statistic: a count, or a fraction below 1."""

    def __init__(self, *, keep: float = 0.2) -> None:
        self.keep = keep

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        observed = to_dense(count_rows_by_class(matrix, labels)).astype(np.float64)
        priors = labels.sizes / max(labels.sizes.sum(), 1)
        expected = observed.sum(axis=1, keepdims=True) * priors
        statistic = ((observed - expected) ** 2 / expected.clip(1e-9)).sum(axis=1)
        count = int(self.keep if self.keep >= 1 else np.ceil(self.keep * len(statistic)))
        keep_mask = np.zeros(len(statistic), bool)
        keep_mask[np.argsort(-statistic, kind="stable")[:count]] = True
        return {"kept": keep_mask}


@register("scaler", "l1")
class Lasso(ColumnSelector):
    """Keep the columns that an L1-penalised SVM uses for any class. A larger `c` keeps more."""

    def __init__(self, *, c: C = 1.0) -> None:
        self.c = c

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        problem, keep_mask = Problem([matrix]), np.zeros(matrix.shape[1], bool)
        for is_positive in labels.members.T:
            if 0 < is_positive.sum() < len(is_positive):
                targets = 2.0 * is_positive - 1
                weights = problem.fit_weights(SOLVERS["svm"]["l1"], self.c, targets, (1, 1))
                keep_mask |= weights[:-1] != 0
        return {"kept": keep_mask}

"""One-vs-rest training with hard negatives and sparse weights, for tasks with many classes.

Rows that are far from a class lie outside its margin, and would not change its weights.
"""

from collections.abc import Callable, Iterator

from textmill.core.arrays import (
    build_csr,
    compute_offsets,
    get_row_columns,
    keep_top_k_per_row,
    stack_columns,
    to_dense,
)
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.features.blocks import drop_empty_columns
from textmill.learners.linear.design import Design, Weights, get_constant_score
from textmill.learners.protocol import Fold
from textmill.scale.base import scale_rows
from textmill.scale.weighting import to_unit_length
from textmill.tasks.base import LARGE_CLASS_COUNT

_MIN_CLASS_COUNT, _MIN_MULTILABEL_CLASS_COUNT = 10, 40
_NEAREST_CLASS_COUNT = 12  # the number of classes for which each row is a hard negative
_TOP_FEATURE_COUNT, _CLASSES_PER_FEATURE = 48, 24
_BACKGROUND_ROW_COUNT = 400  # rows of any class, which limit the weights of frequent features
_CLASS_BATCH_SIZE = 64  # classes that share one reduced problem
_ROW_BATCH_SIZE = 2000
_RETAINED_ENERGY = 0.93  # the fraction of a class's squared weight norm that pruning keeps
# Takes block matrices and their row indices in the fold. Returns a function of (class index,
# positive rows, training rows) that fits one class.
SolverFactory = Callable[[list[Matrix], Array], Callable[[int, Array, Array], Array]]


def uses_hard_negatives(design: Design, fold: Fold, has_margin: bool) -> bool:
    """Return whether there are enough classes to train on hard negatives only. A loss without a
    margin also depends on distant rows, so it omits them only above LARGE_CLASS_COUNT."""
    if not has_margin:
        min_class_count = LARGE_CLASS_COUNT + 1
    elif fold.task.exclusive:
        min_class_count = _MIN_CLASS_COUNT
    else:
        min_class_count = _MIN_MULTILABEL_CLASS_COUNT
    return len(fold.task.classes) >= min_class_count and any(map(sparse.issparse, design.parts))


def _find_nearest_classes(matrices: list[Matrix], label_indicator: Matrix) -> Matrix:
    """Return a sparse (classes, rows) matrix that marks each row's nearest class centroids."""
    by_class, class_count = label_indicator.T.tocsr(), label_indicator.shape[1]
    if class_count <= LARGE_CLASS_COUNT:
        similarity = sum(
            matrix @ np.ascontiguousarray(to_dense(to_unit_length(by_class @ matrix)).T)
            for matrix in matrices
        )
        count = min(_NEAREST_CLASS_COUNT, class_count // 3)
        nearest = np.argpartition(similarity, -count, axis=1)[:, -count:]
        indptr = np.arange(len(nearest) + 1) * count
        indicator = build_csr(
            np.ones(nearest.size, np.float32), nearest.ravel(), indptr, class_count
        )
        return indicator.T.tocsr()
    # Approximate search: each of a row's highest-weighted features votes for a few classes, so the
    # cost is independent of the class count.
    features = abs(stack_columns(list(filter(sparse.issparse, matrices))))
    centroids = to_unit_length(by_class @ features).T.tocsr()
    centroids = keep_top_k_per_row(centroids, _CLASSES_PER_FEATURE)
    batches = []
    for start in range(0, features.shape[0], _ROW_BATCH_SIZE):
        rows = features[start : start + _ROW_BATCH_SIZE]
        votes = keep_top_k_per_row(rows, _TOP_FEATURE_COUNT) @ centroids
        batches.append(keep_top_k_per_row(votes, _NEAREST_CLASS_COUNT))
    return sparse.vstack(batches).T.tocsr()


def _build_binary_problems(design: Design, fold: Fold) -> list[tuple[Array, Array]]:
    """Return for each class its positive rows, and all its training rows."""
    labels = fold.labels
    rows_by_class = labels.matrix.T.tocsr()
    nearest = _find_nearest_classes(design.parts, scale_rows(labels.matrix, labels.presence))
    class_count, row_count = rows_by_class.shape
    background_offsets = np.arange(_BACKGROUND_ROW_COUNT) * max(
        row_count / _BACKGROUND_ROW_COUNT, 1
    )
    problems = []
    for class_index in range(class_count):
        positives = get_row_columns(rows_by_class, class_index)
        hard_negatives = get_row_columns(nearest, class_index)
        # Start from a row index, because the class index depends on the class's name.
        start = int(positives[0]) if len(positives) else 0
        background = (start + background_offsets).astype(int) % row_count
        training_rows = np.unique(np.concatenate([positives, hard_negatives, background]))
        problems.append((positives, training_rows))
    return problems


def _iter_solutions(
    design: Design, fold: Fold, make_solver: SolverFactory
) -> Iterator[tuple[Array, Array]]:
    """Yield for each class its column indices and their weights, with the bias last. Up to
    LARGE_CLASS_COUNT classes, the weights cover all columns and the indices are empty."""
    if "binary_problems" not in design.memo:
        design.memo["binary_problems"] = _build_binary_problems(design, fold)
    problems = design.memo["binary_problems"]
    batch_size, full_matrix = len(problems), None
    if len(problems) > LARGE_CLASS_COUNT:
        batch_size, full_matrix = _CLASS_BATCH_SIZE, design.matrix()
    for start in range(0, len(problems), batch_size):
        batch = problems[start : start + batch_size]
        matrices, rows, columns = design.parts, np.arange(len(fold.rows)), np.arange(0)
        if full_matrix is not None:  # the solver's cost grows with the columns, even empty ones
            rows = np.unique(np.concatenate([training_rows for _, training_rows in batch]))
            reduced_matrix, columns = drop_empty_columns(full_matrix[rows])
            matrices = [reduced_matrix]
        solve_class = make_solver(matrices, rows)
        for class_index, (positives, training_rows) in enumerate(batch, start):
            if 0 < len(positives) < len(training_rows):
                solution = solve_class(
                    class_index, rows.searchsorted(positives), rows.searchsorted(training_rows)
                )
            else:
                width = sum(matrix.shape[1] for matrix in matrices)
                solution = np.append(np.zeros(width), get_constant_score(len(positives) > 0))
            yield columns, solution


def fit_with_hard_negatives(design: Design, fold: Fold, make_solver: SolverFactory) -> Weights:
    """Return one-vs-rest weights. Above LARGE_CLASS_COUNT classes they are pruned and sparse."""
    solutions = _iter_solutions(design, fold, make_solver)
    if len(fold.task.classes) <= LARGE_CLASS_COUNT:
        weights = np.array([solution.astype(np.float32) for _, solution in solutions])
        return weights[:, :-1].T, weights[:, -1]
    columns, values, biases = [], [], []
    for used_columns, solution in solutions:
        selected = _select_largest_weights(solution[:-1])
        columns.append(used_columns[selected].astype(np.int32))
        values.append(solution[selected].astype(np.float32))
        biases.append(solution[-1])
    indptr = compute_offsets(np.array(list(map(len, columns))))
    weights = build_csr(np.concatenate(values), np.concatenate(columns), indptr, design.width)
    bias = np.array(biases)
    if fold.task.exclusive:
        # With so few negatives some classes score too high on average, so correct their biases.
        mean_row = np.concatenate(
            [np.asarray(matrix.mean(axis=0)).ravel() for matrix in design.parts]
        )
        mean_scores = bias + weights @ mean_row
        bias -= np.maximum(mean_scores - np.median(mean_scores), -0.5) / 2
    return weights.T.tocsr(), bias


def _select_largest_weights(weights: Array) -> Array:
    """Return the indices of the largest weights, with `_RETAINED_ENERGY` of the squared norm."""
    indices = (weights != 0).nonzero()[0]
    squares = np.square(weights[indices], dtype=np.float32)
    sorted_squares = np.sort(squares)
    cutoff = sorted_squares.cumsum().searchsorted((1 - _RETAINED_ENERGY) * sorted_squares.sum())
    return indices[squares >= sorted_squares[cutoff]] if len(indices) else indices

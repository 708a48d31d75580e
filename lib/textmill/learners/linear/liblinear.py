"""LIBLINEAR: support vector machines and logistic regression."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from textmill.components.registry import register
from textmill.core.arrays import build_csr, repeat_row_indices
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.lazy import Array, Matrix, np
from textmill.learners.linear.design import Design, Weights, fit_one_vs_rest
from textmill.learners.linear.hard_negatives import fit_with_hard_negatives, uses_hard_negatives
from textmill.learners.protocol import Fold
from textmill.runtime.liblinear import SOLVERS, C, Problem
from textmill.scale.base import count_nonzero_rows
from textmill.tasks.base import make_label_key

ClassWeight = Literal["none", "balanced", "auto"] | dict[str, float]
Solver = Literal["dual", "primal"]
Penalty = Literal["l2", "l1"]

_MAX_COPIES = 4.0


def merge_singleton_columns(matrix: Matrix) -> tuple[Matrix, Matrix | None]:
    """Return a narrower matrix, and the basis that maps its weights back (None if unchanged).

    Under an L2 penalty, the weights of columns that occur in only one row are proportional to their
    values, so one column with their joint norm gives exactly the same model.
    """
    if isinstance(matrix, np.ndarray):
        return matrix, None
    is_singleton = count_nonzero_rows(matrix) == 1
    if is_singleton.sum() <= max(matrix.nnz / 10, matrix.shape[0]):
        return matrix, None
    entries = is_singleton.take(matrix.indices).nonzero()[0]
    row, values = matrix.indptr.searchsorted(entries, side="right") - 1, matrix.data[entries]
    norms = np.sqrt(np.bincount(row, values**2, matrix.shape[0]))
    shared_count = int((~is_singleton).sum())
    column, scale = (~is_singleton).cumsum() - 1, np.ones(len(is_singleton), np.float32)
    column[matrix.indices[entries]] = shared_count + row
    scale[matrix.indices[entries]] = values / norms[row].clip(1e-30)
    basis = build_csr(
        scale, column, np.arange(len(is_singleton) + 1), shared_count + matrix.shape[0]
    )
    return matrix @ basis, basis


def compute_class_weights(fold: Fold, setting: ClassWeight) -> Array:
    """Return for each class the weight of its positive rows and of its negative rows."""
    # Rows are counted and not summed, so that balancing does not undo a class's sample weights.
    classes, row_count = fold.task.classes, fold.labels.present_count
    class_counts = count_nonzero_rows(fold.labels.matrix, fold.labels.presence).clip(1)
    weights = np.ones((len(classes), 2))
    if setting == "auto":  # balancing does not help ordinal or multi-label tasks
        setting = "balanced" if fold.task.shape == "single" else "none"
    if isinstance(setting, dict):
        keys = [make_label_key(name) for name in classes]
        for label, weight in setting.items():
            if make_label_key(label) not in keys:
                raise make_unknown_name_error("class", label, classes, "learner.class_weight")
            weights[keys.index(make_label_key(label)), 0] = weight
    elif setting == "balanced" and fold.task.exclusive:
        weights[:, 0] = row_count / (len(classes) * class_counts)
    elif setting == "balanced" and not fold.task.continuous:
        weights = row_count / (
            2 * np.column_stack([class_counts, (row_count - class_counts).clip(1)])
        )
    if fold.task.exclusive and len(classes) == 2:
        weights[:, 1] = weights[::-1, 0]
    return weights


def _repeat_weighted_rows(weights: Array) -> tuple[Array | slice, float]:
    """Return repeated row indices, and the number of copies for a weight of 1. This emulates sample
    weights, which LIBLINEAR does not support."""
    if not len(weights) or np.ptp(weights) == 0:
        return slice(None), 1.0
    copies = float(np.clip(1 / weights.min(), 1, _MAX_COPIES))
    if not np.allclose(weights * copies, (weights * copies).round()):
        copies = _MAX_COPIES
    return repeat_row_indices(weights * copies), copies


def _make_class_solver(
    fold: Fold, solver: int, c: float, class_weights: Array, matrices: list[Matrix], rows: Array
) -> Callable[[int, Array, Array], Array]:
    problem, (repeated_rows, copies) = Problem(matrices), _repeat_weighted_rows(fold.weights)
    repeat_counts = np.bincount(np.arange(len(fold.rows))[repeated_rows], minlength=len(fold.rows))[
        rows
    ]

    def solve_class(class_index: int, positives: Array, training_rows: Array) -> Array:
        targets = np.full(len(rows), -1.0)
        targets[positives] = 1
        selected_rows = training_rows.repeat(
            np.maximum(repeat_counts[training_rows], targets[training_rows] > 0)
        )
        return problem.fit_weights(
            solver, c / copies, targets, tuple(class_weights[class_index]), None, selected_rows
        )

    return solve_class


def _fit_liblinear(
    design: Design, fold: Fold, loss: str, c: float, solver_name: str, class_weight: ClassWeight
) -> Weights:
    solvers = SOLVERS["regression" if fold.task.continuous else loss]
    if solver_name not in solvers:
        raise TextmillError("learner.penalty: regression has no l1 penalty. Use l2.")
    if uses_hard_negatives(design, fold, loss == "svm"):
        make_solver = partial(
            _make_class_solver,
            fold,
            solvers[solver_name],
            c,
            compute_class_weights(fold, class_weight),
        )
        return fit_with_hard_negatives(design, fold, make_solver)
    reduced: list[Any] = [(matrix, None) for matrix in design.parts]
    if fold.is_reused and solver_name != "l1":
        reduced = [
            fold.get_or_compute(id(matrix), partial(merge_singleton_columns, matrix))
            for matrix in design.parts
        ]
    problem_key = ("problem", solver_name == "l1")
    if problem_key not in design.memo:
        design.memo[problem_key] = Problem([matrix for matrix, _ in reduced])
    block_ends = np.cumsum([matrix.shape[1] for matrix, _ in reduced])
    class_weights = compute_class_weights(fold, class_weight)
    rows, copies = _repeat_weighted_rows(fold.weights)

    def solve_class(column: Array, class_index: int) -> Array:
        offset = column[rows].mean() if fold.task.continuous else 0.0
        targets = column - offset if fold.task.continuous else 2.0 * column - 1
        warm_start_key = ("solution", solvers[solver_name], class_index)
        solution = design.memo[problem_key].fit_weights(
            solvers[solver_name],
            c / copies,
            targets,
            tuple(class_weights[class_index]),
            design.memo.get(warm_start_key),
            rows,
        )
        if fold.is_reused and solver_name == "primal":
            design.memo[warm_start_key] = solution
        *block_weights, bias = np.split(solution, block_ends)
        full_weights = [
            weights if basis is None else basis @ weights
            for weights, (_, basis) in zip(block_weights, reduced, strict=True)
        ]
        return np.concatenate([*full_weights, bias + offset])

    return fit_one_vs_rest(design, fold, solve_class)


@register("learner", "svm", shares_fold=True)
def fit_svm(
    design: Design,
    fold: Fold,
    *,
    c: C = 0.1,
    penalty: Penalty = "l2",
    class_weight: ClassWeight = "none",
    solver: Solver = "dual",
) -> Weights:
    """A linear support vector machine with squared hinge loss; least squares for regression."""
    return _fit_liblinear(design, fold, "svm", c, solver if penalty == "l2" else "l1", class_weight)


@register("learner", "logistic", c_start=1.0, shares_fold=True)
def fit_logistic(
    design: Design,
    fold: Fold,
    *,
    c: C = 1.0,
    penalty: Penalty = "l2",
    class_weight: ClassWeight = "none",
    solver: Solver = "dual",
) -> Weights:
    """One-vs-rest logistic regression."""
    return _fit_liblinear(
        design, fold, "logistic", c, solver if penalty == "l2" else "l1", class_weight
    )

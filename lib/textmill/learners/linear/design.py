"""Linear models: the design matrix of scaled blocks, and the method that runs an engine on it.

An engine is a function `(design, fold, **options) -> (weights, bias)`, registered as a learner.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from textmill.components.fingerprint import compute_digest
from textmill.core.archive import State
from textmill.core.arrays import stack_columns, to_dense
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.inference.learner_spec import Learner
from textmill.inference.predictors.linear import LinearPredictor
from textmill.learners.protocol import Fold, Method

# Dense or sparse weights of shape (features, scores), and one bias per score.
Weights = tuple[Matrix, Array]


@dataclass
class Design:
    """The design matrix, as one matrix per scaled block. `memo` is a cache for the engine."""

    parts: list[Matrix]
    memo: dict[Any, Any] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return sum(part.shape[1] for part in self.parts)

    def matrix(self) -> Matrix:
        """Return `parts` concatenated by columns."""
        return stack_columns(self.parts)


class LinearMethod(Method):
    """Adapts an engine to the Method protocol. Without an engine it can load but not fit."""

    def __init__(self, learner: Learner, engine: Callable[[Design, Fold], Weights] | None) -> None:
        super().__init__(learner)
        self._engine = engine

    def fit(self, fold: Fold) -> LinearPredictor:
        assert self._engine is not None
        scalers, matrices = zip(*map(fold.scaled, self.learner.inputs), strict=True)
        # Cache only the latest design: the engine's copy of it is the largest object in memory.
        design_cache, key = fold.get_or_compute("design", dict), compute_digest(self.learner.inputs)
        if key not in design_cache:
            design_cache.clear()
            design_cache[key] = Design(list(matrices))
        weights, bias = self._engine(design_cache[key], fold)
        if not sparse.issparse(weights):
            weights = np.ascontiguousarray(weights, np.float32)
        offsets = np.cumsum([0, *(scaler.width for scaler in scalers)])
        block_weights = [
            to_dense(weights[start:end]) if isinstance(matrix, np.ndarray) else weights[start:end]
            for matrix, start, end in zip(matrices, offsets, offsets[1:], strict=False)
        ]
        return LinearPredictor(list(scalers), block_weights, np.asarray(bias, float))

    def load(self, state: State) -> LinearPredictor:
        return LinearPredictor.from_state(self.learner, state)


def fit_one_vs_rest(design: Design, fold: Fold, fit: Callable[[Array, int], Array]) -> Weights:
    """Return the weights of one model per score. `fit(targets, class_index)` returns one model's
    weights, with the bias last."""
    target_matrix = fold.task.to_target_matrix(fold.targets)
    is_binary = fold.task.exclusive and target_matrix.shape[1] == 2
    # A binary task fits the first row's class, so that the result is independent of class names.
    class_indices = [int(target_matrix[0].argmax())] if is_binary else range(target_matrix.shape[1])
    weights = np.zeros((target_matrix.shape[1], design.width + 1), np.float32)
    for class_index in class_indices:
        targets = target_matrix[:, class_index]
        if fold.task.continuous or 0 < targets.sum() < len(targets):
            weights[class_index] = fit(targets, class_index)
        else:
            weights[class_index, -1] = get_constant_score(bool(targets.any()))
        if is_binary:
            weights[1 - class_index] = -weights[class_index]
    return weights[:, :-1].T, weights[:, -1]


def get_constant_score(is_always_positive: bool) -> float:
    """Return the score of a class that is positive for all training rows, or for none."""
    return 1.0 if is_always_positive else -2.0

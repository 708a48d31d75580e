"""Blending: a weight for each block, learnt on held-out rows.

A linear model's score is a sum of terms, one per block. Naive Bayes on each sparse block adds a
term that gives more weight to rare features. The weighted sum is again a linear model.
"""

from dataclasses import dataclass
from functools import partial

from textmill.core.archive import State
from textmill.core.lazy import Array, Matrix, np, special
from textmill.inference.predictor import Inputs, Predictor
from textmill.inference.predictors.linear import LinearPredictor
from textmill.learners.linear.design import LinearMethod
from textmill.learners.protocol import Fold, Method
from textmill.scale.base import ClassMembers, count_nonzero_rows, scale_rows, sum_by_class
from textmill.scale.scaler import Scaling
from textmill.scale.weights import normalise_weights
from textmill.tasks.base import LARGE_CLASS_COUNT, MIN_CALIBRATION_ROWS, Task
from textmill.tasks.probability_scaling import sample_competing_classes

_SMOOTHING = 0.3
_MAX_ROWS, _MAX_COMPETING_CLASSES = 6000, 6  # enough to estimate about a dozen weights
_WEIGHT_PENALTY, _BIAS_PENALTY = 5.0, 3.0
# The engine's intercept has one value per fold, so its weight is estimated from few numbers. A
# large weight would multiply the final fit's different intercept, and shift every prediction.
_MAX_INTERCEPT_WEIGHT = 2.0
_LOGITS_PER_SCORE = 2.0  # puts blended scores on about the scale of an SVM's


def can_blend(task: Task) -> bool:
    return task.shape == "single" and len(task.classes) <= LARGE_CLASS_COUNT


def _subtract_class_mean(by_class: Array) -> Array:
    """Remove the offset common to all classes, which is uninformative and varies across blends."""
    return by_class - by_class.mean(axis=-1, keepdims=True)


def has_bayes_term(is_dense: bool, scaling: Scaling) -> bool:
    """Return whether a block gets a naive Bayes term: it must be sparse and not derived."""
    return not is_dense and scaling.source.endswith(scaling.name)


def compute_bayes_sums(matrix: Matrix, weights: Array, labels: ClassMembers) -> tuple[Array, Array]:
    """Return for each column the total weight of its rows, and its sum in each class. The sums
    use `weights`, which also discount pseudo-labels."""
    weighted = scale_rows(matrix, weights) if (weights != 1).any() else matrix
    return count_nonzero_rows(matrix, labels.weights), sum_by_class(weighted, labels)


def compute_complement_bayes(
    counts: Array, sums: Array, total_weight: float, scaling: Scaling
) -> Array:
    """Return complement naive Bayes weights (Rennie et al., 2003), of shape (columns, classes).
    `counts` and `sums` are the result of `compute_bayes_sums`."""
    if not counts.any():
        return np.zeros(sums.shape, np.float32)
    idf = 1 + np.log((1 + total_weight) / (1 + counts), dtype=np.float32)
    idf = (idf * (counts.sum() / (idf @ counts))).astype(np.float32)[:, None]
    class_sums = np.abs(sums) * (idf / np.float32(scaling.weight or 1))
    complement_sums = class_sums.sum(axis=1, keepdims=True) - class_sums + np.float32(_SMOOTHING)
    return np.ascontiguousarray(
        _subtract_class_mean(np.log(complement_sums.sum(axis=0) / complement_sums)) * idf
    )


@dataclass
class UnblendedPredictor(Predictor):
    """A predictor whose scores have shape (rows, terms, classes), for a Blend to combine."""

    linear: LinearPredictor
    bayes: list[Array | None]  # for each block

    def scores(self, inputs: Inputs) -> Array:
        linear = self.linear
        matrices = list(map(inputs.scaled, linear.scalers))
        pairs = [
            *zip(matrices, linear.weights, strict=True),
            *zip(matrices, self.bayes, strict=True),
        ]
        terms = [matrix @ weights for matrix, weights in pairs if weights is not None]
        return np.stack([np.broadcast_to(linear.bias, terms[0].shape), *terms], 1, dtype=np.float32)

    def state(self) -> State:
        return self.linear.state() | {"bayes": self.bayes}


class BlendedMethod(Method):
    """Wraps a linear method, and adds a naive Bayes term for each of its sparse blocks."""

    def __init__(self, linear: LinearMethod) -> None:
        super().__init__(linear.learner)
        self._linear = linear

    def fit(self, fold: Fold) -> Predictor:
        predictor = self._linear.fit(fold)
        if not can_blend(fold.task):
            return predictor
        bayes_weights = []
        for scaling in self.learner.inputs:
            _, matrix = fold.scaled(scaling)
            fit_bayes = partial(_fit_bayes, matrix, scaling, fold)
            bayes_weights.append(fold.get_or_compute(("bayes", id(matrix)), fit_bayes))
        return UnblendedPredictor(predictor, bayes_weights)

    def load(self, state: State) -> Predictor:
        return self._linear.load(state)


def _fit_bayes(matrix: Matrix, scaling: Scaling, fold: Fold) -> Array | None:
    if not has_bayes_term(isinstance(matrix, np.ndarray), scaling):
        return None
    counts, sums = compute_bayes_sums(matrix, fold.weights, fold.labels)
    return compute_complement_bayes(counts, sums, fold.labels.total_weight, scaling)


@dataclass
class Blend:
    """A weight per term and a bias per class. Without them, scores are the engine's."""

    block_count: int = 0  # 0 if the learner's scores are not split into terms
    weights: Array | None = None  # for the engine's bias, its blocks, then the naive Bayes terms
    bias: Array | None = None

    @classmethod
    def fit(cls, terms: Array, gold: Array, block_count: int, row_weights: Array | None) -> Blend:
        """Return the blend whose non-negative weights maximise the penalised likelihood of `gold`.

        `terms` has shape (rows, terms, classes). With too few rows, the blend has no weights.
        """
        from scipy.optimize import minimize

        if len(terms) < MIN_CALIBRATION_ROWS:
            return cls(block_count)
        row_count, term_count, class_count = terms.shape
        engine_weights = (np.arange(term_count) <= block_count).astype(np.float32)
        sample = slice(None, None, row_count // _MAX_ROWS + 1)
        terms, gold = terms[sample], gold[sample]
        sample_weights = (
            np.ones(len(gold)) if row_weights is None else normalise_weights(row_weights[sample])
        )
        # Sampled softmax: the gold class comes first, and each candidate represents some classes.
        candidates, log_counts = sample_competing_classes(
            engine_weights @ terms, gold, _MAX_COMPETING_CLASSES
        )
        # The shape is (terms, candidates, rows), because NumPy is slow along a short last axis.
        values = (
            np.take_along_axis(terms, candidates[:, None], axis=2)
            .transpose(1, 2, 0)
            .astype(float, order="C")
        )
        values -= values.mean(axis=1, keepdims=True)
        std = values.std(axis=(1, 2))
        # The lower bound keeps standardisation from amplifying the noise of a near-constant term.
        std = std.clip(max(std[: block_count + 1].max() / 10, 1e-9))
        values = values.reshape(term_count, -1) / std[:, None]
        candidates = np.ascontiguousarray(candidates.T)
        log_counts = np.ascontiguousarray(log_counts.T)
        targets = (np.arange(len(candidates))[:, None] == 0) * sample_weights
        penalty = np.repeat([_WEIGHT_PENALTY, _BIAS_PENALTY], [term_count, class_count])

        def compute_objective(params: Array) -> tuple[float, Array]:
            weights, bias = params[:term_count], params[term_count:]
            logits = (weights @ values).reshape(candidates.shape) + bias[candidates]
            log_probabilities = special.log_softmax(logits + log_counts, axis=0)
            errors = (np.exp(log_probabilities) * sample_weights - targets).ravel()
            bias_gradient = np.bincount(candidates.ravel(), errors, class_count)
            gradient = np.append(values @ errors, bias_gradient)
            loss = penalty @ params**2 / 2 - (targets * log_probabilities).sum()
            return loss, gradient + penalty * params

        initial = np.append(_LOGITS_PER_SCORE * engine_weights * std, np.zeros(class_count))
        bounds: list[tuple[float | None, float | None]] = [(0, _MAX_INTERCEPT_WEIGHT * initial[0])]
        bounds += [(0, None)] * (term_count - 1)
        bounds += [(None, None)] * class_count
        options = {"maxiter": 100, "ftol": 1e-6}
        result = minimize(compute_objective, initial, jac=True, bounds=bounds, options=options)
        solution = result.x / _LOGITS_PER_SCORE
        term_weights = (solution[:term_count] / std).astype(np.float32)
        return cls(block_count, term_weights, solution[term_count:])

    def combine_terms(self, terms: Array) -> Array:
        """Return scores of shape (rows, classes). `terms` of that shape are unchanged."""
        if terms.ndim == 2:
            return terms
        if self.weights is None:
            return terms[:, : self.block_count + 1].sum(axis=1, dtype=float)
        return _subtract_class_mean(self.weights @ terms + self.bias)

    def merge_state(self, unblended_state: State) -> State:
        """Return an UnblendedPredictor's state as that of the blended LinearPredictor."""
        if not self.block_count:
            return unblended_state
        state = {name: unblended_state[name] for name in ("scalers", "weights", "bias")}
        if self.weights is None:
            return state
        bias_factor, *factors = self.weights
        bayes_factors = iter(factors[self.block_count :])
        weights = []
        for factor, linear, bayes in zip(
            factors, state["weights"], unblended_state["bayes"], strict=False
        ):
            block_weights = factor * linear
            if bayes is not None:
                block_weights = block_weights + next(bayes_factors) * bayes
            weights.append(block_weights)
        bias = _subtract_class_mean(bias_factor * state["bias"] + self.bias)
        return state | {"weights": list(map(_subtract_class_mean, weights)), "bias": bias}

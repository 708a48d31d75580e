"""Temperature and Platt scaling of held-out scores, fitted by Newton's method."""

from collections.abc import Callable
from functools import lru_cache

from textmill.core.lazy import Array, np, special

_MAX_CALIBRATION_SCORES = 600_000
_COMPETING_CLASS_COUNT = 16
_BIAS_PENALTY = 3.0
Objective = Callable[[Array], tuple[float, Array, Array]]  # returns loss, gradient and Hessian


def _minimise_objective(objective: Objective, initial_point: Array) -> Array:
    from scipy.optimize import minimize

    # SciPy requests the Hessian in a separate call, at the point that it has just evaluated.
    evaluate = lru_cache(2)(lambda point: objective(np.array(point)))

    def stop_if_converged(point: Array) -> None:
        # The Newton decrement bounds the remaining decrease in loss, at any scale of the scores.
        _, gradient, hessian = evaluate(tuple(point))
        if gradient @ np.linalg.solve(hessian + 1e-6 * np.eye(len(point)), gradient) < 1e-2:
            raise StopIteration

    return minimize(
        lambda point: evaluate(tuple(point))[:2],
        initial_point,
        jac=True,
        hess=lambda point: evaluate(tuple(point))[2],
        method="trust-exact",
        callback=stop_if_converged,
        options={"initial_trust_radius": 30, "maxiter": 50},
    ).x


def sample_competing_classes(scores: Array, gold: Array, count: int) -> tuple[Array, Array]:
    """Return class indices for a sampled softmax, and the log of each one's sampling weight.

    Each row has its gold class, the `count` other classes with the highest scores, and `count` of
    the rest. A sampled class's weight is the number of classes that it represents.
    """
    row_count, class_count = scores.shape
    if class_count <= 2 * count + 1:
        return (gold[:, None] + np.arange(class_count)) % class_count, np.zeros(scores.shape)
    competing_scores = scores.copy()
    competing_scores[np.arange(row_count), gold] = -np.inf
    # Sample by rank, so that the result does not depend on the class names.
    classes_by_rank = np.argsort(-competing_scores, axis=1)[:, :-1]
    bin_edges = np.geomspace(count, class_count - 1, count + 1)
    ranks = np.append(np.arange(count), ((bin_edges[:-1] + bin_edges[1:]) / 2).astype(int))
    weights = np.concatenate([np.ones(count + 1), np.diff(bin_edges)])
    class_indices = np.column_stack([gold, classes_by_rank[:, ranks]])
    return class_indices, np.broadcast_to(np.log(weights), class_indices.shape)


def fit_softmax(scores: Array, gold: Array, with_bias: bool) -> tuple[float, Array]:
    """Return the parameters of softmax(inverse_temperature * scores + biases) that fit `gold`.

    Without `with_bias`, the biases are zero.
    """
    stride = max(1, min(scores.size // _MAX_CALIBRATION_SCORES, len(scores) // 5000))
    scores, gold = scores[::stride], gold[::stride]
    zero_biases, log_weights = np.zeros(scores.shape[1]), np.zeros(1)
    if not with_bias:
        class_indices, log_weights = sample_competing_classes(scores, gold, _COMPETING_CLASS_COUNT)
        scores, gold = np.take_along_axis(scores, class_indices, axis=1), np.zeros_like(gold)
    row_count, class_count = scores.shape
    scaled_scores = scores - scores.mean(axis=1, keepdims=True)
    score_range = max(float(np.ptp(scaled_scores, axis=1).mean()), 1e-9)
    scaled_scores /= score_range
    # As in Platt scaling, smoothed targets keep the parameters finite on separable data.
    soft_targets = np.full_like(scaled_scores, 1 / (row_count + 2) / class_count)
    soft_targets[np.arange(row_count), gold] += 1 - 1 / (row_count + 2)
    free_count = 1 + class_count if with_bias else 1
    penalty = np.append(0, np.full(class_count, _BIAS_PENALTY))

    def evaluate_objective(free_params: Array) -> tuple[float, Array, Array]:
        params = np.append(free_params, np.zeros(1 + class_count - free_count))
        logits = params[0] * scaled_scores + params[1:] + log_weights
        probabilities = special.softmax(logits, axis=1)
        weighted_scores = probabilities * scaled_scores
        mean_scores = weighted_scores.sum(axis=1)
        residuals = probabilities - soft_targets
        hessian = np.diag(penalty[:free_count])
        hessian[0, 0] += (weighted_scores * scaled_scores).sum() - mean_scores @ mean_scores
        if with_bias:
            cross_terms = weighted_scores.sum(axis=0) - mean_scores @ probabilities
            hessian[0, 1:] = hessian[1:, 0] = cross_terms
            hessian[1:, 1:] += np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
        data_gradient = np.append((residuals * scaled_scores).sum(), residuals.sum(axis=0))
        gradient = data_gradient + penalty * params
        loss = -(soft_targets * np.log(probabilities + 1e-300)).sum() + penalty @ params**2 / 2
        return float(loss), gradient[:free_count], hessian

    initial_params = np.append(1 + np.log(class_count), np.zeros(free_count - 1))
    solution = _minimise_objective(evaluate_objective, initial_params)
    inverse_temperature = max(float(solution[0]), 0.1) / score_range
    return inverse_temperature, solution[1:] if with_bias else zero_biases


def fit_logistic(features: Array, is_positive: Array, penalty: Array) -> Array:
    """Return the weights of a logistic regression with smoothed targets, with the intercept last.

    `penalty` is the L2 penalty of each feature.
    """
    design = np.column_stack([features, np.ones(len(features))])
    soft_targets = (is_positive * len(is_positive) + 0.5) / (len(is_positive) + 1)
    penalty = np.append(penalty, 0)

    def evaluate_objective(weights: Array) -> tuple[float, Array, Array]:
        logits = design @ weights
        probabilities = special.expit(logits)
        loss = np.logaddexp(0, logits).sum() - soft_targets @ logits + penalty @ weights**2 / 2
        gradient = design.T @ (probabilities - soft_targets) + penalty * weights
        hessian = (design.T * (probabilities * (1 - probabilities))) @ design + np.diag(penalty)
        return float(loss), gradient, hessian

    return _minimise_objective(evaluate_objective, np.zeros(design.shape[1]))

"""Naive Bayes, the perceptron and multinomial logistic regression."""

from typing import Annotated, Literal

from msgspec import Meta

from textmill.components.registry import register
from textmill.core.arrays import replace_stored_values
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np, special
from textmill.learners.linear.design import Design, Weights, fit_one_vs_rest
from textmill.learners.protocol import Fold
from textmill.measures.base import CLASSIFICATION_SHAPES, EXCLUSIVE_SHAPES
from textmill.runtime.liblinear import C
from textmill.tasks.base import make_label_key


@register(
    "learner",
    "naive_bayes",
    shapes=CLASSIFICATION_SHAPES,
    binary=lambda options: options["model"] == "bernoulli",
)
def fit_naive_bayes(
    design: Design,
    fold: Fold,
    *,
    model: Literal["multinomial", "bernoulli"] = "multinomial",
    smoothing: Annotated[float, Meta(ge=0)] = 1.0,
    prior: Literal["data", "uniform"] | dict[str, float] = "data",
) -> Weights:
    """Naive Bayes over counts (multinomial) or presence (Bernoulli). Its scores are log joint
    probabilities. A custom `prior` affects predictions only if `learner.decision` is plain."""
    matrix = design.matrix()
    if matrix.nnz and matrix.data.min() < 0:
        raise TextmillError(
            "naive_bayes needs counts, and a block has negative values. Use --recipe naive-bayes, "
            "or add -S 'select.drop=[dense]'."
        )

    def fit_classes(label_indicator: Array, priors: Array | None) -> Weights:
        label_indicator = label_indicator * fold.weights[:, None]
        counts = matrix.T @ label_indicator + max(smoothing, 1e-10)
        class_totals = label_indicator.sum(axis=0)
        log_prior = np.log(
            (class_totals / class_totals.sum() if priors is None else priors) + 1e-12
        )
        if model == "multinomial":
            return np.log(counts / counts.sum(axis=0)), log_prior
        probabilities = counts / (class_totals + 2 * max(smoothing, 1e-10))
        return np.log(probabilities) - np.log1p(-probabilities), log_prior + np.log1p(
            -probabilities
        ).sum(axis=0)

    if fold.task.exclusive:
        return fit_classes(fold.labels.members, _resolve_priors(prior, fold.task.classes))

    def fit_log_odds(is_positive: Array, class_index: int) -> Array:
        positive_prior = None if prior == "data" else 0.5
        if isinstance(prior, dict):
            positive_prior = prior.get(fold.task.classes[class_index])
        priors = None if positive_prior is None else np.array([1 - positive_prior, positive_prior])
        class_weights = np.vstack(fit_classes(np.column_stack([~is_positive, is_positive]), priors))
        return class_weights[:, 1] - class_weights[:, 0]

    return fit_one_vs_rest(design, fold, fit_log_odds)


def _resolve_priors(prior: str | dict[str, float], classes: list[str]) -> Array | None:
    if isinstance(prior, str):
        return None if prior == "data" else np.full(len(classes), 1 / len(classes))
    priors_by_key = {make_label_key(name): value for name, value in prior.items()}
    if set(priors_by_key) != set(map(make_label_key, classes)) or min(priors_by_key.values()) < 0:
        raise TextmillError(
            f"learner.prior: set a non-negative value for each of {format_list(classes)}."
        )
    return np.array([priors_by_key[make_label_key(name)] for name in classes]) / sum(
        priors_by_key.values()
    )


@register("learner", "perceptron", shapes=CLASSIFICATION_SHAPES)
def fit_perceptron(design: Design, fold: Fold, *, epochs: int = 5, seed: int = 0) -> Weights:
    """The averaged perceptron."""
    matrix, targets = design.matrix(), fold.labels.members
    weights, weighted_updates = np.zeros((2, design.width + 1, targets.shape[1]))
    generator = np.random.default_rng(seed)
    order = np.concatenate([generator.permutation(len(targets)) for _ in range(epochs)])
    class_indices = np.arange(targets.shape[1])
    for step, row in enumerate(order):
        span = slice(matrix.indptr[row], matrix.indptr[row + 1])
        columns = np.concatenate([matrix.indices[span], [design.width]])
        values = np.concatenate([matrix.data[span], [1.0]])
        scores = values @ weights[columns]
        predicted = class_indices == scores.argmax() if fold.task.exclusive else scores > 0
        if (predicted != targets[row]).any():
            update = np.outer(values, targets[row].astype(float) - predicted) * fold.weights[row]
            weights[columns] += update
            # Averaging trick: the mean weights are the final ones minus this sum over the step
            # count.
            weighted_updates[columns] += step * update
    averaged = weights - weighted_updates / len(order)
    return averaged[:-1], averaged[-1]


@register("learner", "maxent", shapes=EXCLUSIVE_SHAPES, c_start=1.0)
def fit_maxent(design: Design, fold: Fold, *, c: C = 1.0, iterations: int = 150) -> Weights:
    """Multinomial logistic regression, equivalent to a CRF over sequences of length one."""
    from scipy.optimize import minimize

    matrix, targets = design.matrix(), fold.labels.members
    # Diagonal preconditioning (by the root of the curvature) cuts the iterations severalfold.
    squares = replace_stored_values(matrix, np.square(matrix.data)).T @ np.ones(len(targets))
    scale = (np.append(squares, len(targets))[:, None] / 16 + 1 / c) ** -0.5
    shape = (design.width + 1, targets.shape[1])

    def compute_objective(params: Array) -> tuple[float, Array]:
        weights = params.reshape(shape) * scale
        probabilities = special.softmax(matrix @ weights[:-1] + weights[-1], axis=1)
        error = (probabilities - targets) * fold.weights[:, None]
        gradient = np.vstack([matrix.T @ error + weights[:-1] / c, error.sum(axis=0)])
        log_likelihood = (fold.weights * np.log(probabilities[targets] + 1e-300)).sum()
        loss = np.square(weights[:-1]).sum() / (2 * c) - log_likelihood
        return float(loss), (gradient * scale).ravel()

    options = {"maxiter": iterations, "ftol": 1e-6, "maxcor": 4}
    result = minimize(
        compute_objective, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options
    )
    weights = result.x.reshape(shape) * scale
    return weights[:-1], weights[-1]

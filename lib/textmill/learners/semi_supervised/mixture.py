"""Class probabilities of texts, from class names, labelled rows and the cluster structure."""

from textmill.core.arrays import to_unit_rows
from textmill.core.lazy import Array, np, special
from textmill.learners.semi_supervised.embedding_space import EmbeddingSpace

_ITERATION_COUNT, _HOP_COUNT = 3, 3  # with more, clusters drift from their classes
_NAME_WEIGHT = 3.0  # a class name counts as this many labelled rows
_INITIAL_SCORE_WEIGHT = 0.5  # in each iteration
_INVERSE_TEMPERATURE = 3.0
_BALANCING_STRENGTH = 0.8  # 1 would enforce the expected prevalences exactly
_NEIGHBOUR_WEIGHT = 0.7
_LABELLED_WEIGHT_FRACTION, _MAX_LABEL_WEIGHT = 0.4, 10.0


def estimate_class_probabilities(
    space: EmbeddingSpace, name_indicator: Array, labelled_rows: Array, label_indicator: Array
) -> Array:
    """Return the class probabilities, of shape (texts, classes).

    `name_indicator` gives the class of each class name, and `label_indicator` the classes of each
    of `labelled_rows`. Linear discriminant analysis alternates with propagation over the graph.
    """
    texts, label_distributions = (
        space.text_vectors,
        _normalise_rows(label_indicator.astype(np.float32)),
    )
    class_vectors = to_unit_rows(name_indicator.T.astype(np.float32) @ space.name_vectors)
    name_weight = _compute_name_weight(texts[labelled_rows] @ class_vectors.T, label_indicator)
    seeds = name_weight * class_vectors + label_distributions.T @ texts[labelled_rows]
    initial_scores = _standardise_scores(texts @ to_unit_rows(seeds).T)
    prevalences = _estimate_prevalences(space, name_indicator, label_indicator)
    weights = np.ones((len(texts), 1), np.float32)
    weights[labelled_rows] = np.clip(
        _LABELLED_WEIGHT_FRACTION * len(texts) / max(len(labelled_rows), 1), 1, _MAX_LABEL_WEIGHT
    )

    def propagate_scores(scores: Array) -> Array:
        local_probabilities = _balance_classes(
            special.softmax(_INVERSE_TEMPERATURE * scores, axis=1), prevalences
        )
        local_probabilities[labelled_rows] = label_distributions
        probabilities = local_probabilities
        for _ in range(_HOP_COUNT):
            probabilities = (1 - _NEIGHBOUR_WEIGHT) * local_probabilities + _NEIGHBOUR_WEIGHT * (
                space.knn_graph @ probabilities
            )
            probabilities[labelled_rows] = label_distributions
        return probabilities

    probabilities = propagate_scores(initial_scores)
    for _ in range(_ITERATION_COUNT):
        lda_scores = _compute_lda_scores(space, probabilities * weights)
        scores = _standardise_scores(lda_scores + _INITIAL_SCORE_WEIGHT * initial_scores)
        probabilities = propagate_scores(scores)
    return probabilities


def _normalise_rows(values: Array) -> Array:
    return values / values.sum(axis=1, keepdims=True).clip(1e-9)


def _standardise_scores(scores: Array) -> Array:
    scores = scores - scores.mean(axis=1, keepdims=True)
    return scores / (scores.std() + np.float32(1e-9))


def _compute_name_weight(similarity: Array, label_indicator: Array) -> float:
    """Return the weight of a class name. It falls as the names' accuracy on the labelled rows
    approaches chance."""
    if not len(label_indicator):
        return _NAME_WEIGHT
    correct_count = label_indicator[
        np.arange(len(label_indicator)), similarity.argmax(axis=1)
    ].sum()
    gain_over_chance = (correct_count - label_indicator.mean(axis=1).sum() + 2) / (
        len(label_indicator) + 4
    )
    return _NAME_WEIGHT * float(np.clip(5 * gain_over_chance, 0.05, 1))


def _estimate_prevalences(
    space: EmbeddingSpace, name_indicator: Array, label_indicator: Array
) -> Array:
    """Return the labels' class prevalences, smoothed by a prior halfway between uniform and the
    prevalences of the nearest names."""
    class_count = name_indicator.shape[1]
    name_prevalences = np.bincount(
        name_indicator.argmax(axis=1), space.name_prevalences, class_count
    )
    counts = label_indicator.sum(axis=0) + class_count * name_prevalences + 1
    return (counts / counts.sum()).astype(np.float32)


def _balance_classes(probabilities: Array, prevalences: Array) -> Array:
    """Return `probabilities` moved towards `prevalences` by damped Sinkhorn scaling."""
    factors = np.ones_like(prevalences)
    for _ in range(8):
        marginals = (1 / (probabilities @ factors)) @ probabilities / len(probabilities)
        factors = (prevalences / (marginals + 1e-9)) ** _BALANCING_STRENGTH
    return _normalise_rows(probabilities * factors)


def _compute_lda_scores(space: EmbeddingSpace, probabilities: Array) -> Array:
    """Return each text's similarity to each class mean, whitened by within-class covariance."""
    class_sizes = probabilities.sum(axis=0).clip(1e-6)
    means = probabilities.T @ space.text_vectors / class_sizes[:, None]
    within_covariance = space.covariance - (means.T * class_sizes) @ means / class_sizes.sum()
    ridge = np.eye(len(within_covariance), dtype=np.float32) * np.float32(
        1 / len(within_covariance)
    )
    directions = np.linalg.solve(within_covariance + ridge, means.T)
    norms = np.sqrt((directions * means.T).sum(axis=0).clip(1e-12))
    return _standardise_scores(space.text_vectors @ (directions / norms))


def compute_margins(probabilities: Array) -> Array:
    """Return each row's relative margin between its two most probable classes, from 0 to 1."""
    if probabilities.shape[1] < 2:
        return np.zeros(len(probabilities))
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return (first - second) / (first + second).clip(1e-9)

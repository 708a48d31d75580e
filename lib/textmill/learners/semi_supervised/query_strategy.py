"""The query strategy for active learning: which texts to label next."""

from textmill.core.lazy import Array, np
from textmill.learners.semi_supervised.embedding_space import EmbeddingSpace
from textmill.learners.semi_supervised.mixture import compute_margins

_ROW_BATCH_SIZE = 1000


def select_queries(
    space: EmbeddingSpace,
    probabilities: Array,
    labelled_rows: Array,
    unseen_class_vectors: Array,
    candidates: Array,
    count: int,
) -> list[int]:
    """Return up to `count` of the row indices `candidates`, in the order to label them.

    First come the texts nearest to `unseen_class_vectors`, the names of classes without labels.
    Then come uncertain texts in dense regions that are dissimilar to each other and to
    `labelled_rows`. With few labels all texts are uncertain, so the queries cover the pool.
    """
    uncertainty = 1 - compute_margins(probabilities)
    uncertainty[labelled_rows] = 0
    density = np.asarray(space.knn_graph.sum(axis=0)).ravel()
    acquisition_scores = ((uncertainty + space.knn_graph @ uncertainty) * density)[candidates]
    vectors, max_similarity = space.text_vectors[candidates], np.zeros(len(candidates), np.float32)
    for start in range(0, len(labelled_rows), _ROW_BATCH_SIZE):
        labelled_vectors = space.text_vectors[labelled_rows[start : start + _ROW_BATCH_SIZE]]
        max_similarity = np.maximum(max_similarity, (vectors @ labelled_vectors.T).max(axis=1))
    selected: list[int] = []
    for index in range(min(count, len(candidates))):
        novelty = (1 - max_similarity).clip(0)
        # A class that is absent from the pool must not consume every query.
        targets_unseen_class = index < len(unseen_class_vectors) and (
            index % 4 < 3 or len(labelled_rows) < probabilities.shape[1]
        )
        if targets_unseen_class:
            relevance = (vectors @ unseen_class_vectors[index]).clip(0)
        else:
            relevance = acquisition_scores
        scores = relevance * novelty**0.5
        scores[selected] = -1
        selected.append(int(scores.argmax()))
        max_similarity = np.maximum(max_similarity, vectors @ vectors[selected[-1]])
    return candidates[selected].tolist()

"""Derived blocks: new columns learnt from the corpus, refitted in each fold."""

from textmill.components.registry import register
from textmill.core.archive import State
from textmill.core.arrays import replace_stored_values
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.scale.base import ClassMembers, scale_rows

_EPSILON = 1e-9


@register("scaler", "topics")
class Topics:
    """A topic model (non-negative matrix factorisation): a text's cosine similarity to each topic,
    and a one-hot encoding of the most similar topic."""

    def __init__(self, *, count: int = 20, iterations: int = 40, seed: int = 0) -> None:
        self.count, self.iterations, self.seed = count, iterations, seed

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        row_factors = None if labels.weights is None else np.sqrt(labels.weights)  # squared loss
        counts, generator = scale_rows(abs(matrix), row_factors), np.random.default_rng(self.seed)
        mixtures = generator.random((matrix.shape[0], self.count), np.float32)
        topics = generator.random((matrix.shape[1], self.count), np.float32)
        for _ in range(self.iterations):  # Lee and Seung's multiplicative updates
            mixtures *= (counts @ topics) / (mixtures @ (topics.T @ topics) + _EPSILON)
            topics *= (counts.T @ mixtures) / (topics @ (mixtures.T @ mixtures) + _EPSILON)
        names = [
            f"{kind}:{index}" for kind in ("similarity", "likeliest") for index in range(self.count)
        ]
        return {"topics": topics / (np.linalg.norm(topics, axis=0) + _EPSILON), "names": names}

    def transform(self, matrix: Matrix, state: State) -> Array:
        rows = sparse.csr_matrix(abs(matrix))
        norms = np.sqrt(np.asarray(rows.multiply(rows).sum(axis=1)))
        similarity = rows @ state["topics"] / (norms + _EPSILON)
        is_top_topic = similarity.argmax(axis=1)[:, None] == np.arange(self.count)
        return np.hstack([similarity, is_top_topic & (similarity > 0)], dtype=np.float32)


@register("scaler", "csa")
class ConciseSemanticAnalysis:
    """Concise Semantic Analysis: a word's vector is its relative weight in each class, and a text's
    vector is the mean over its words."""

    def fit(self, matrix: Matrix, labels: ClassMembers) -> State:
        frequencies = _to_term_frequencies(matrix)
        label_indicator = scale_rows(labels.members.astype(np.float32), labels.weights)
        word_vectors = (
            replace_stored_values(frequencies, np.log2(1 + frequencies.data)).T @ label_indicator
        )
        word_vectors /= word_vectors.sum(axis=0) + _EPSILON
        word_vectors /= word_vectors.sum(axis=1, keepdims=True) + _EPSILON
        return {"words": word_vectors, "names": [f"class:{name}" for name in labels.classes]}

    def transform(self, matrix: Matrix, state: State) -> Array:
        return _to_term_frequencies(matrix) @ state["words"]


def _to_term_frequencies(matrix: Matrix) -> Matrix:
    counts = sparse.csr_matrix(abs(matrix))
    row_sums = np.asarray(counts.sum(axis=1)).ravel().repeat(np.diff(counts.indptr))
    return replace_stored_values(counts, counts.data / (row_sums + _EPSILON))

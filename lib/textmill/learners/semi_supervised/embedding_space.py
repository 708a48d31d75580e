"""Texts and class names as unit vectors in one space, with a nearest-neighbour graph."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from textmill.core.arrays import build_csr, to_unit_rows
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, Matrix, np, sparse
from textmill.features.blocks import MIN_EMBEDDING_DIMENSIONS
from textmill.inference.learner_spec import Learner
from textmill.inference.predictor import Inputs
from textmill.scale.base import count_nonzero_rows
from textmill.scale.weighting import to_unit_length

_DIMENSION_COUNT, _NEIGHBOUR_COUNT, _ROW_BATCH_SIZE = 256, 10, 1000


class NoEmbeddingError(TextmillError):
    """The learner has no block from which to embed texts and class names."""


@dataclass
class EmbeddingSpace:
    text_vectors: Array  # centred, then scaled to unit length
    name_vectors: Array  # likewise, but centred separately: names are distributed differently
    name_prevalences: Array  # per name, the fraction of uncentred texts that are nearest to it
    knn_graph: Matrix  # between texts; each row sums to 1
    covariance: Array  # of `text_vectors`

    @classmethod
    def from_inputs(cls, learner: Learner, texts: Inputs, names: Inputs) -> EmbeddingSpace:
        """Return the space spanned by the principal components of the learner's dense blocks.
        Without an embedding block, latent semantic analysis of the sparse blocks is added."""
        views = list(_iter_dense_views(learner, texts, names))
        if not any(view.texts.shape[1] >= MIN_EMBEDDING_DIMENSIONS for view in views):
            views.append(_compute_lsa_view(learner, texts, names))
        text_vectors: Array = np.hstack(
            [view.weight * view.transform(_subtract_mean(view.texts)) for view in views]
        )
        name_vectors: Array = np.hstack(
            [view.weight * view.transform(_subtract_mean(view.names)) for view in views]
        )
        uncentred = np.hstack([view.weight * view.texts for view in views])
        nearest_names = (uncentred @ name_vectors.T).argmax(axis=1)
        text_vectors = to_unit_rows(text_vectors)
        components = np.linalg.eigh(text_vectors.T @ text_vectors)[1][:, -_DIMENSION_COUNT:]
        text_vectors, name_vectors = (
            to_unit_rows(matrix @ components).astype(np.float32)
            for matrix in (text_vectors, name_vectors)
        )
        prevalences = np.bincount(nearest_names, minlength=len(name_vectors)) / len(text_vectors)
        return cls(
            text_vectors,
            name_vectors,
            prevalences,
            _build_knn_graph(text_vectors),
            text_vectors.T @ text_vectors / len(text_vectors),
        )


@dataclass
class _View:
    """One block's vectors for the texts and for the class names."""

    texts: Array
    names: Array
    weight: float
    transform: Callable[[Array], Array] = to_unit_rows  # applied after centring


def _subtract_mean(values: Array) -> Array:
    return values - values.mean(axis=0)


def _iter_dense_views(learner: Learner, texts: Inputs, names: Inputs) -> Iterator[_View]:
    for scaling in learner.inputs:
        if not texts.is_dense(scaling.source):
            continue
        text_vectors, name_vectors = (
            texts.raw(scaling.source).matrix,
            names.raw(scaling.source).matrix,
        )
        if text_vectors.shape[1] >= MIN_EMBEDDING_DIMENSIONS:
            yield _View(to_unit_rows(text_vectors), to_unit_rows(name_vectors), scaling.weight)
        elif scaling.source in learner.lexicons:
            # A lexicon's relevance grows with the fraction of class names that it covers.
            relevance = float(name_vectors.any(axis=1).mean()) ** 2
            text_vectors, name_vectors = (
                np.sign(matrix) * np.log1p(abs(matrix)) for matrix in (text_vectors, name_vectors)
            )
            scale = text_vectors.std(axis=0).clip(1e-3) * text_vectors.shape[1] ** 0.5
            yield _View(
                text_vectors / scale, name_vectors / scale, scaling.weight * relevance, np.asarray
            )


def _compute_lsa_view(learner: Learner, texts: Inputs, names: Inputs) -> _View:
    """Return the top singular directions of the sparse blocks, for a recipe without embeddings."""
    sources = sorted(
        {scaling.source for scaling in learner.inputs if not texts.is_dense(scaling.source)}
    )
    if not sources:
        raise NoEmbeddingError("Learning from class names needs a block of n-grams or of vectors.")
    blocks: list[tuple[Any, Any]] = [(texts.raw(source), names.raw(source)) for source in sources]
    text_vectors = sparse.hstack([block.matrix for block, _ in blocks], "csr")
    name_vectors = sparse.hstack(
        [name_block.project(block.keys) for block, name_block in blocks], "csr"
    )
    document_frequencies = count_nonzero_rows(text_vectors)
    idf = sparse.diags(
        (np.log((1 + len(texts)) / (1 + document_frequencies)) * (document_frequencies > 1)).astype(
            np.float32
        )
    )
    text_vectors, name_vectors = (
        to_unit_length(matrix.sign() @ idf) for matrix in (text_vectors, name_vectors)
    )
    # Randomised range finder; two power iterations are accurate enough.
    basis = np.random.default_rng(0).standard_normal(
        (len(texts), _DIMENSION_COUNT // 2), np.float32
    )
    for _ in range(2):
        basis = np.linalg.qr(text_vectors @ (text_vectors.T @ basis))[0]
    components = to_unit_rows((text_vectors.T @ basis).T).T
    return _View(
        to_unit_rows(text_vectors @ components), to_unit_rows(name_vectors @ components), 1.0
    )


def _build_knn_graph(vectors: Array) -> Matrix:
    row_count = len(vectors)
    neighbour_count, nearest, edge_weights = min(_NEIGHBOUR_COUNT, row_count), [], []
    for start in range(0, row_count, _ROW_BATCH_SIZE):
        similarity = vectors[start : start + _ROW_BATCH_SIZE] @ vectors.T
        np.fill_diagonal(similarity[:, start:], 0)
        nearest.append(
            np.argpartition(similarity, -neighbour_count, axis=1)[:, -neighbour_count:].copy()
        )
        edge_weights.append(np.take_along_axis(similarity, nearest[-1], axis=1).clip(0) ** 3)
    indptr = np.arange(row_count + 1) * neighbour_count
    graph = build_csr(
        np.concatenate(edge_weights).ravel(), np.concatenate(nearest).ravel(), indptr, row_count
    )
    graph = graph + graph.T
    return sparse.diags(1 / np.asarray(graph.sum(axis=1)).ravel().clip(1e-9)) @ graph

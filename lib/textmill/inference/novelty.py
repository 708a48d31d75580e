"""Novelty detection, from n-gram counts and class centroids that contain no training text."""

from dataclasses import dataclass

from textmill.core.archive import State
from textmill.core.arrays import build_csr, find_keys, to_unit_rows
from textmill.core.lazy import Array, Matrix, np
from textmill.features.blocks import Block, Sparse
from textmill.inference.predictor import Inputs
from textmill.tasks.probability_scaling import fit_logistic

FLAGGED_FRACTION = 0.04  # of in-distribution texts
MIN_KNOWN_QUANTILE = 0.01  # of their known fractions; a text below half of it is flagged too
# With fewer classes, a low top score indicates an ambiguous text, not an out-of-distribution one.
_MIN_CLASSES_FOR_TOP_SCORE = 5
TOP_SCORE, KNOWN_FRACTION, CONTRAST, FIRST_EMBEDDING = range(4)  # novelty feature columns


@dataclass
class NoveltyStatistics:
    """The statistics of the training rows from which novelty features are computed."""

    sparse: str | None  # the block whose features are counted
    keys: Array
    idf: Array  # of each key; an unknown key has weight 1
    contrast: Array | None  # how much more frequent each key is in scope than out of scope
    centres: dict[str, list[Array]]  # of each embedding: the mean, and each class's direction

    def state(self) -> State:
        return {
            "sparse": self.sparse,
            "keys": self.keys,
            "rarity": self.idf,
            "contrast": self.contrast,
            "centres": self.centres,
        }

    @classmethod
    def load(cls, state: State) -> NoveltyStatistics:
        return cls(*(state[key] for key in ("sparse", "keys", "rarity", "contrast", "centres")))

    def compute_features(self, inputs: Inputs, scores: Array) -> Array:
        """Return rows by novelty features; higher is more familiar."""
        features = create_novelty_features(scores, len(self.centres))
        if self.sparse:
            word_features = self.compute_word_features(inputs.raw(self.sparse))
            features[:, KNOWN_FRACTION], features[:, CONTRAST] = word_features
        for column, name in enumerate(sorted(self.centres), FIRST_EMBEDDING):
            mean, directions = self.centres[name]
            vectors = to_unit_rows(inputs.raw(name).matrix - mean)
            features[:, column] = np.einsum("ij,ij->i", vectors, directions[scores.argmax(axis=1)])
        return features

    def compute_word_features(self, block: Block) -> tuple[Array, Array | float]:
        """Return the known fraction and the mean contrast of each row of the block `sparse`."""
        assert isinstance(block, Sparse)
        matrix, key_indices = block.matrix, find_keys(self.keys, block.keys)
        is_present = build_csr(np.ones(matrix.nnz), matrix.indices, matrix.indptr, len(key_indices))
        known_fractions = compute_known_fractions(is_present, get_values(self.idf, key_indices))
        if self.contrast is None:
            return known_fractions, 0.0
        contrast = get_values(self.contrast, key_indices)
        return known_fractions, compute_mean_contrasts(is_present, contrast)


def create_novelty_features(scores: Array, embedding_count: int) -> Array:
    """Return rows by novelty features, with the top score set and the others at their defaults."""
    features = np.zeros((len(scores), FIRST_EMBEDDING + embedding_count))
    features[:, TOP_SCORE], features[:, KNOWN_FRACTION] = scores.max(axis=1), 1
    return features


def compute_known_fractions(is_present: Matrix, idf: Array) -> Array:
    """Return each row's IDF-weighted fraction of n-grams that are in the vocabulary. A column
    whose `idf` is 0 is out of vocabulary, and has weight 1."""
    known, unknown = is_present @ idf, is_present @ (idf == 0)
    return known / (known + unknown).clip(1e-9)


def compute_mean_contrasts(is_present: Matrix, contrast: Array) -> Array:
    """Return the mean of `contrast` over each row's n-grams."""
    return (is_present @ contrast) / np.diff(is_present.indptr).clip(1)


def get_values(values: Array, indices: Array) -> Array:
    """Return `values[indices]`, with 0 where an index is -1."""
    return np.where(indices >= 0, values[indices], 0) if len(values) else np.zeros(len(indices))


@dataclass
class NoveltyThreshold:
    """Flags a text if the weighted sum of its novelty features is below `min_score`."""

    weights: Array
    min_score: float
    min_known_fraction: float  # flags a foreign-language text regardless of the other features

    def state(self) -> State:
        return {
            "weights": self.weights,
            "lowest": self.min_score,
            "least_known": self.min_known_fraction,
        }

    @classmethod
    def load(cls, state: State) -> NoveltyThreshold:
        return cls(*(state[key] for key in ("weights", "lowest", "least_known")))

    @classmethod
    def fit(
        cls, held_out_features: Array, out_of_scope_features: Array, class_count: int
    ) -> NoveltyThreshold:
        """Return a threshold that flags about `FLAGGED_FRACTION` of the held-out rows.

        Features are weighted by their inverse standard deviation. `out_of_scope_features`, which
        may be empty, adjust those weights.
        """
        if not len(held_out_features):
            return cls(np.zeros(held_out_features.shape[1]), -1.0, 1e-6)
        deviations = held_out_features.std(axis=0)
        weights = np.divide(1, deviations, where=deviations > 1e-9, out=np.zeros(len(deviations)))
        if class_count < _MIN_CLASSES_FOR_TOP_SCORE:
            weights[TOP_SCORE] = 0
        if len(out_of_scope_features):
            standardised = np.vstack([held_out_features, out_of_scope_features]) * weights
            weights *= _fit_feature_factors(standardised, len(held_out_features))
        scores = np.sort(held_out_features @ weights)
        min_score = scores[max(int(FLAGGED_FRACTION * (len(scores) + 1)) - 1, 0)] - 1e-9
        known_quantile = np.quantile(held_out_features[:, KNOWN_FRACTION], MIN_KNOWN_QUANTILE)
        return cls(weights, float(min_score), float(known_quantile / 2))

    def is_unfamiliar(self, features: Array) -> Array:
        """Return, for each row of novelty `features`, whether it is out of distribution."""
        has_low_score = features @ self.weights < self.min_score
        return has_low_score | (features[:, KNOWN_FRACTION] < self.min_known_fraction)


def _fit_feature_factors(features: Array, in_scope_count: int) -> Array:
    """Return non-negative column weights that separate the first `in_scope_count` rows.

    A logistic regression fits a weakly penalised coefficient that all columns share, and a strongly
    penalised offset for each, so a few out-of-scope examples leave the weights nearly equal.
    """
    design = np.column_stack([features.sum(axis=1), features])
    is_in_scope = np.arange(len(design)) < in_scope_count
    penalty = np.append(0.1, np.full(features.shape[1], 5.0))
    shared, *offsets, _ = fit_logistic(design - design.mean(axis=0), is_in_scope, penalty)
    return (shared + np.array(offsets)).clip(0)

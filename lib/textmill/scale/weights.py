"""Normalisation of sample weights."""

from textmill.core.lazy import Array, np

_MIN_FULL_WEIGHT = 0.1  # as a fraction of the mean weight


def compute_presence(weights: Array) -> Array:
    """Return how far each row counts as present, from 0 to 1, where rows are counted rather than
    summed. It is 1 for any ordinary weight, and falls to 0 with the weight."""
    return np.minimum(weights / _MIN_FULL_WEIGHT, 1)


def normalise_weights(weights: Array) -> Array:
    """Return `weights` with a mean of 1 over the rows that are present, so that regularisation and
    smoothing depend neither on their unit nor on rows of negligible weight."""
    relative = weights / weights.mean()
    return relative * compute_presence(relative).mean()

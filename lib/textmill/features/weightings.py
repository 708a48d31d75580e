"""Token weights. The product of a block's `weights` scales each token's contribution."""

from textmill.components.registry import register
from textmill.core.arrays import shift_within_segments
from textmill.core.lazy import Array, np
from textmill.features.selection import Selection
from textmill.preprocess.patterns import get_emoticon_polarity, is_all_caps, is_elongated


@register("weighting", "capitals")
def weight_capitals(selection: Selection, *, factor: float = 2.0) -> Array:
    """Multiply the weight of an all-caps word by `factor`."""
    return np.where(selection.text.per_token(is_all_caps), factor, 1.0)


@register("weighting", "elongation")
def weight_elongation(selection: Selection, *, factor: float = 2.0) -> Array:
    """Multiply the weight of an elongated word by `factor`."""
    return np.where(selection.text.per_token(is_elongated), factor, 1.0)


@register("weighting", "emoticon")
def weight_emoticons(
    selection: Selection, *, positive: float = 1.5, negative: float = 0.5
) -> Array:
    """Multiply by `positive` or `negative` for each adjacent emoticon of that polarity."""
    polarity = selection.text.per_token(get_emoticon_polarity, np.int8)
    factor = np.array([negative, 1.0, positive]).take(polarity + 1)
    left_factor = shift_within_segments(factor, 1, selection.segment, 1)
    right_factor = shift_within_segments(factor, -1, selection.segment, 1)
    return left_factor * right_factor


@register("weighting", "question", needs=["question"])
def weight_questions(selection: Selection, *, factor: float = 0.5) -> Array:
    """Multiply the weight of a token in a question by `factor`."""
    return np.where(selection["question"], factor, 1.0)

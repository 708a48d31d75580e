"""Flags for the predictions that need human review, with their reasons."""

from textmill.calibration.postprocessing import Predictions
from textmill.core.errors import format_list
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.inference.persistence import Model

EMPTY, UNFAMILIAR, UNSURE = "empty", "unfamiliar", "unsure"


def compute_review_reasons(model: Model, corpus: Corpus, predictions: Predictions) -> Array | None:
    """Return each row's reason for review, or "" if it has none.

    Return None if there are neither novelty flags nor a target precision.
    """
    thresholds = model.get_thresholds()
    if predictions.unfamiliar is None and thresholds is None:
        return None
    reasons = np.full(len(corpus), "", object)
    if thresholds:
        is_low_confidence = thresholds.flag_low_confidence(
            model.task, predictions.predicted_labels, predictions.probabilities
        )
        reasons[is_low_confidence] = UNSURE
    if predictions.unfamiliar is not None:
        reasons[predictions.unfamiliar] = UNFAMILIAR
        if not model.schema.roles.features:  # with feature columns, an empty text is valid input
            reasons[~corpus.has_text()] = EMPTY
    return reasons


def describe_thresholds(model: Model) -> list[str]:
    """Return notes on the held-out coverage at the target precision, and on classes below it."""
    if (thresholds := model.get_thresholds()) is None:
        return []
    bins, min_probabilities = model.postprocessor.precision_bins, thresholds.min_probabilities
    class_indices, probabilities, counts = bins[:, 0].astype(int), bins[:, 1], bins[:, 2]
    coverage = counts[probabilities >= min_probabilities[class_indices]].sum() / counts.sum()
    notes = [f"The precision that was asked for accepted {coverage:.1%} of the held-out answers."]
    unreachable_indices = np.isinf(min_probabilities).nonzero()[0]
    if names := [repr(model.task.classes[index]) for index in unreachable_indices]:
        notes.append(
            f"No confidence reaches it for {format_list(names, 10)}: those all need review."
        )
    return notes

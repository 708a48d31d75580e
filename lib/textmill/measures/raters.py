"""Comparison of a model's disagreement with raters to the disagreement between raters."""

from collections.abc import Sequence

from textmill.core.archive import State
from textmill.core.lazy import Array, np
from textmill.measures.resampling import compute_mean_interval
from textmill.tasks.base import Task


def compare_with_raters(
    task: Task, votes: Sequence[Sequence[str]], predicted_labels: Array
) -> State | None:
    """Return the mean disagreement between two raters, and between the model and a rater.

    Disagreement is the absolute difference on a numeric scale, and otherwise 0 or 1. Only rows with
    at least two `votes` count, and the result is None if there is no such row.
    """
    extended_task = task.with_unseen_classes(vote for row in votes for vote in row)
    is_numeric = "mae" in task.measures
    between_raters, model_to_raters = [], []
    for row, predicted_label in zip(
        votes, extended_task.pad_predictions(predicted_labels), strict=True
    ):
        if len(row) < 2:
            continue
        labels = np.concatenate([extended_task.encode_labels(row), [predicted_label]])
        if is_numeric:
            distances = np.abs(
                extended_task.to_scale_values(labels)[:, None]
                - extended_task.to_scale_values(labels)
            )
        else:
            distances = (
                (labels[:, None] != labels).reshape(len(labels), len(labels), -1).any(axis=2)
            )
        between_raters.append(distances[:-1, :-1].sum() / (len(row) * (len(row) - 1)))
        model_to_raters.append(distances[-1, :-1].mean())
    if not between_raters:
        return None
    low, high = compute_mean_interval(np.subtract(model_to_raters, between_raters))
    return {
        "rows": len(between_raters),
        "between_raters": float(np.mean(between_raters)),
        "model_to_raters": float(np.mean(model_to_raters)),
        "excess": [low, high],
        "worse_than_raters": low > 0,
    }

"""Classification measures, per-class metrics, the confusion matrix and the reliability curve."""

from collections.abc import Callable

from textmill.components.registry import register
from textmill.core.errors import make_unknown_name_error
from textmill.core.lazy import Array, Matrix, np
from textmill.measures.base import (
    CLASSIFICATION_SHAPES,
    EXCLUSIVE_SHAPES,
    EvalPrediction,
    Formula,
    build_mean_formula,
    divide_or_zero,
)
from textmill.measures.resampling import compute_percentile_intervals, compute_wilson_interval
from textmill.scale.base import count_nonzero_rows
from textmill.tasks.base import Task, make_label_key


def _build_count_formula(combine: Callable[[Array, Array, Array, Task], Array]) -> Formula:
    """Return a formula over per-class counts.

    `combine` receives `tp` (true positives), `pred` (predicted rows), `gold` (gold rows) and the
    task.
    """

    def combine_sums(sums: Array, task: Task) -> Array:
        class_count = len(task.classes)
        if task.ignored_classes:
            sums = sums * np.tile(~np.isin(np.arange(class_count), task.ignored_classes), 3)
        return combine(
            sums[..., :class_count],
            sums[..., class_count : 2 * class_count],
            sums[..., 2 * class_count :],
            task,
        )

    def tally(eval_prediction: EvalPrediction) -> Matrix:
        return eval_prediction.task.compute_class_tallies(
            eval_prediction.gold, eval_prediction.decisions
        )

    return Formula(tally, combine_sums)


def _compute_f_score(tp: Array, pred: Array, gold: Array, beta: float = 1.0) -> Array:
    return divide_or_zero((1 + beta**2) * tp, beta**2 * gold + pred)


def _compute_macro_average(values: Array, support: Array) -> Array:
    """Return the mean of `values` over the classes whose `support` is positive."""
    return divide_or_zero(values.sum(axis=-1), (support > 0).sum(axis=-1))


def _get_class_index(task: Task, label: str) -> int:
    return [make_label_key(name) for name in task.classes].index(make_label_key(label))


@register("measure", "accuracy", shapes=CLASSIFICATION_SHAPES)
def build_accuracy() -> Formula:
    """The fraction of texts whose prediction is entirely correct."""

    def is_correct(eval_prediction: EvalPrediction) -> Array:
        return eval_prediction.task.is_correct(eval_prediction.gold, eval_prediction.decisions)

    return build_mean_formula(is_correct)


@register("measure", "macro_f", shapes=CLASSIFICATION_SHAPES, prior="halve")
def build_macro_f(*, beta: float = 1.0) -> Formula:
    """The mean F-beta of the classes that are in the gold or the predicted labels."""
    return _build_count_formula(
        lambda tp, pred, gold, _: _compute_macro_average(
            _compute_f_score(tp, pred, gold, beta), pred + gold
        )
    )


@register("measure", "macro_f1", shapes=CLASSIFICATION_SHAPES, prior="halve")
def build_macro_f1() -> Formula:
    """The mean F1 of the classes that are in the gold or the predicted labels."""
    return build_macro_f()


@register("measure", "macro_precision", shapes=CLASSIFICATION_SHAPES)
def build_macro_precision() -> Formula:
    """The mean precision of the classes."""
    return _build_count_formula(
        lambda tp, pred, gold, _: _compute_macro_average(divide_or_zero(tp, pred), pred + gold)
    )


@register("measure", "macro_recall", shapes=CLASSIFICATION_SHAPES, prior="flatten")
def build_macro_recall() -> Formula:
    """The mean recall of the classes that are in the gold labels."""
    return _build_count_formula(
        lambda tp, pred, gold, _: _compute_macro_average(divide_or_zero(tp, gold), gold)
    )


@register("measure", "micro_f1", shapes=CLASSIFICATION_SHAPES)
def build_micro_f1() -> Formula:
    """F1 over the summed counts of all classes."""
    return _build_count_formula(
        lambda tp, pred, gold, _: _compute_f_score(tp.sum(-1), pred.sum(-1), gold.sum(-1))
    )


@register("measure", "micro_precision", shapes=CLASSIFICATION_SHAPES)
def build_micro_precision() -> Formula:
    """Precision over the summed counts of all classes."""
    return _build_count_formula(lambda tp, pred, gold, _: divide_or_zero(tp.sum(-1), pred.sum(-1)))


@register("measure", "micro_recall", shapes=CLASSIFICATION_SHAPES)
def build_micro_recall() -> Formula:
    """Recall over the summed counts of all classes."""
    return _build_count_formula(lambda tp, pred, gold, _: divide_or_zero(tp.sum(-1), gold.sum(-1)))


@register(
    "measure", "f1_pn", shapes=EXCLUSIVE_SHAPES, prior="search", classes=("positive", "negative")
)
def build_f1_pn(*, positive: str = "positive", negative: str = "negative") -> Formula:
    """The mean F1 of the positive and the negative class, counting errors with all classes."""

    def combine(tp: Array, pred: Array, gold: Array, task: Task) -> Array:
        class_indices = [_get_class_index(task, positive), _get_class_index(task, negative)]
        return _compute_f_score(tp, pred, gold)[..., class_indices].mean(-1)

    return _build_count_formula(combine)


@register("measure", "class_f", shapes=CLASSIFICATION_SHAPES, prior="search", classes=("label",))
def build_class_f(*, label: str = "positive", beta: float = 1.0) -> Formula:
    """One class's F-beta."""
    return _build_count_formula(
        lambda tp, pred, gold, task: _compute_f_score(tp, pred, gold, beta)[
            ..., _get_class_index(task, label)
        ]
    )


@register("measure", "jaccard", shapes=("multilabel",))
def build_jaccard() -> Formula:
    """The mean Jaccard index of the predicted and the gold labels; two empty sets score 1."""

    def compute_jaccard(eval_prediction: EvalPrediction) -> Array:
        union = (eval_prediction.gold | eval_prediction.decisions).sum(axis=1)
        return divide_or_zero(
            (eval_prediction.gold & eval_prediction.decisions).sum(axis=1), union
        ) + (union == 0)

    return build_mean_formula(compute_jaccard)


@register("measure", "credit", shapes=EXCLUSIVE_SHAPES, prior="search")
def build_credit(
    *, neutral: float = 0.5, matrix: dict[str, dict[str, float]] | None = None
) -> Formula:
    """Accuracy with partial credit: `neutral` for an error to or from the class "neutral", or the
    values in `matrix`, by gold and then predicted class."""

    def compute_credits(eval_prediction: EvalPrediction) -> Array:
        keys = [make_label_key(name) for name in eval_prediction.task.classes]
        credit_matrix = np.eye(len(keys))
        if matrix is None:
            is_neutral = np.array(keys) == "neutral"
            credit_matrix += neutral * (is_neutral[:, None] ^ is_neutral)
        for gold_name, row in (matrix or {}).items():
            for predicted_name, value in row.items():
                if unknown_keys := {
                    make_label_key(gold_name),
                    make_label_key(predicted_name),
                } - set(keys):
                    raise make_unknown_name_error(
                        "class", unknown_keys.pop(), keys, "measure.matrix"
                    )
                credit_matrix[
                    _get_class_index(eval_prediction.task, gold_name),
                    _get_class_index(eval_prediction.task, predicted_name),
                ] = value
        return credit_matrix[eval_prediction.gold, eval_prediction.decisions]

    return build_mean_formula(compute_credits)


PER_CLASS_F1 = _build_count_formula(lambda tp, pred, gold, _: _compute_f_score(tp, pred, gold))


def compute_class_metrics(
    eval_prediction: EvalPrediction, with_intervals: bool = False
) -> dict[str, dict[str, float]]:
    """Return each class's `precision`, `recall`, `f1` and `rows`, by class name.

    `with_intervals` adds `low` and `high`, the confidence bounds of F1. The result is empty for a
    regression.
    """
    if eval_prediction.task.continuous:
        return {}
    tp, pred, gold = _build_count_formula(
        lambda tp, pred, gold, _: np.array([tp, pred, gold])
    ).score(eval_prediction)
    columns = {"precision": divide_or_zero(tp, pred), "recall": divide_or_zero(tp, gold)}
    columns["f1"] = _compute_f_score(tp, pred, gold)
    if with_intervals:
        # The bootstrap interval has no width for a few correct rows, so it is widened to Wilson's
        # interval of the Jaccard index J, which is a proportion: F1 = 2J / (1 + J).
        low, high = (
            2 * jaccard / (1 + jaccard) for jaccard in compute_wilson_interval(tp, pred + gold - tp)
        )
        resampled = np.array(compute_percentile_intervals(PER_CLASS_F1, eval_prediction)).T
        columns["low"] = np.minimum(low, resampled[0]).clip(0)
        columns["high"] = np.maximum(high, resampled[1]).clip(max=1)
    columns["rows"] = count_nonzero_rows(
        eval_prediction.task.to_sparse_indicator(eval_prediction.gold)
    )
    return {
        name: {key: values[class_index].item() for key, values in columns.items()}
        for class_index, name in enumerate(eval_prediction.task.classes)
    }


def compute_confusion_matrix(eval_prediction: EvalPrediction) -> Matrix:
    """Return the sparse matrix of row counts, with gold classes by predicted classes."""
    gold = eval_prediction.task.to_sparse_indicator(eval_prediction.gold)
    predicted = eval_prediction.task.to_sparse_indicator(eval_prediction.decisions)
    return (gold.T @ predicted).tocsr().sorted_indices().astype(int)


def compute_reliability(
    eval_prediction: EvalPrediction, bin_count: int = 10
) -> tuple[float, list[dict[str, float]]]:
    """Return the expected calibration error, and each bin's mean confidence, accuracy and size."""
    assert eval_prediction.confidence is not None
    bin_indices = np.minimum(eval_prediction.confidence * bin_count, bin_count - 1).astype(int)
    row_counts = np.bincount(bin_indices)
    correct_counts = np.bincount(
        bin_indices,
        eval_prediction.task.is_correct(eval_prediction.gold, eval_prediction.decisions),
    )
    confidence_sums = np.bincount(bin_indices, eval_prediction.confidence)
    curve = [
        {
            "confidence": float(confidence_sums[index] / row_counts[index]),
            "accuracy": float(correct_counts[index] / row_counts[index]),
            "rows": int(row_counts[index]),
        }
        for index in row_counts.nonzero()[0]
    ]
    return float(np.abs(correct_counts - confidence_sums).sum() / row_counts.sum()), curve

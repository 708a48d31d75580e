"""Baseline scores that ignore the text: the better of a constant and a random prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from textmill.core.errors import format_list
from textmill.core.lazy import Array, np
from textmill.measures.base import EvalPrediction, Measure
from textmill.tasks.base import Task, make_label_key

RANDOM_GUESSING = "random guessing"
_MIN_RESAMPLE_SIZE = 10_000
_MAX_CELLS = 100_000  # of an expected confusion matrix


@dataclass(frozen=True)
class Baseline:
    score: float
    strategy: str  # RANDOM_GUESSING, or "always answering ..."


def compute_baselines(
    measures: Sequence[Measure], eval_prediction: EvalPrediction
) -> dict[str, Baseline]:
    """Return the baseline of each measure by name, under the row weights of `eval_prediction`."""
    constants = eval_prediction.task.list_constant_predictions(_resample_by_weight(eval_prediction))
    if eval_prediction.gold.ndim == 2 and not any(measure.traits.topics for measure in measures):
        eval_prediction = _merge_equal_label_sets(eval_prediction)
    baselines = {}
    for measure in measures:
        candidates = list(_score_strategies(measure, eval_prediction, constants))
        # Rounded, so that a tie goes to the first candidate, which is a constant.
        signed_scores = [round(measure.sign * candidate.score, 9) for candidate in candidates]
        baselines[measure.name] = candidates[int(np.argmax(signed_scores))]
    return baselines


def _resample_by_weight(eval_prediction: EvalPrediction) -> Array:
    """Return gold labels whose counts follow the row weights, by systematic resampling."""
    if eval_prediction.weights is None:
        return eval_prediction.gold
    size = max(len(eval_prediction.gold), _MIN_RESAMPLE_SIZE)
    cumulative_weights = eval_prediction.weights.cumsum()
    positions = (np.arange(size) + 0.5) / size * cumulative_weights[-1]
    return eval_prediction.gold[cumulative_weights.searchsorted(positions)]


def _merge_equal_label_sets(eval_prediction: EvalPrediction) -> EvalPrediction:
    """Return one row for each distinct set of gold labels, weighted by the rows that have it."""
    packed = np.ascontiguousarray(np.packbits(eval_prediction.gold, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first_rows, set_indices = np.unique(keys, return_index=True, return_inverse=True)
    gold = eval_prediction.gold[first_rows]
    weights = np.bincount(set_indices, eval_prediction.row_weights())
    return EvalPrediction(eval_prediction.task, gold, gold, weights=weights)


def _score_strategies(
    measure: Measure, eval_prediction: EvalPrediction, constants: Array
) -> Iterator[Baseline]:
    task = eval_prediction.task
    if not task.exclusive or measure.traits.topics:
        for constant in constants:
            predicted_labels = constant[None].repeat(len(eval_prediction.gold), axis=0)
            score = measure.score(eval_prediction.with_decisions(predicted_labels))
            yield Baseline(score, _describe_constant(task, constant))
        # For sets of labels and for numbers, random guessing does not beat the best constant.
        if task.exclusive:
            yield Baseline(_score_overall_prevalences(measure, eval_prediction), RANDOM_GUESSING)
        return

    row_weights = eval_prediction.row_weights()
    class_weights = np.bincount(
        eval_prediction.gold, row_weights / row_weights.mean(), len(task.classes)
    )
    # Measures such as `class_f` and `f1_pn` score only the classes that their options name.
    named_keys = {make_label_key(measure.step.options[option]) for option in measure.traits.classes}
    named_classes = [
        index
        for index, name in enumerate(task.classes if named_keys else ())
        if make_label_key(name) in named_keys
    ]
    for constant in np.array([*constants, *named_classes]):
        score = _score_random_predictions(measure, task, class_weights, constant[None], np.ones(1))
        yield Baseline(score, _describe_constant(task, constant))

    # Guessing in proportion to the classes maximises expected macro F, so uniform is not tried.
    # With very many classes only the largest are guessed, and the score is near 0 either way.
    largest_classes = np.argsort(-class_weights, kind="stable")
    predicted_classes = np.array(
        named_classes or largest_classes[: _MAX_CELLS // len(task.classes)]
    )
    if (
        not measure.traits.distance
        and (prediction_weights := class_weights[predicted_classes]).any()
    ):
        probabilities = prediction_weights / prediction_weights.sum()
        score = _score_random_predictions(
            measure, task, class_weights, predicted_classes, probabilities
        )
        yield Baseline(score, RANDOM_GUESSING)


def _score_random_predictions(
    measure: Measure,
    task: Task,
    class_weights: Array,
    predicted_classes: Array,
    probabilities: Array,
) -> float:
    """Return the score of the expected confusion matrix, when the rows of every class are assigned
    to `predicted_classes` with their `probabilities`."""
    gold, predicted = np.meshgrid(np.arange(len(class_weights)), predicted_classes)
    cell_weights, formula = np.outer(probabilities, class_weights).ravel(), measure.formula
    tallies = formula.tally(EvalPrediction(task, gold.ravel(), predicted.ravel()))
    return float(formula.combine(tallies.T @ cell_weights, task))


def _score_overall_prevalences(measure: Measure, eval_prediction: EvalPrediction) -> float:
    """Return the score of giving every topic the overall class prevalences, which is what random
    guessing gives on average."""
    assert eval_prediction.topics is not None
    class_counts = np.bincount(eval_prediction.gold, minlength=len(eval_prediction.task.classes))
    prevalences = np.tile(class_counts / class_counts.sum(), (eval_prediction.topics.max() + 1, 1))
    predicted = eval_prediction.with_decisions(
        np.random.default_rng(0).permutation(eval_prediction.gold)
    )
    return measure.score(replace(predicted, shares=prevalences))


def _describe_constant(task: Task, constant: Array) -> str:
    if task.continuous:
        return f"always answering {constant:.4g}"
    (label,) = task.decode_labels(constant[None])
    labels = [label] if isinstance(label, str) else label
    return f"always answering {format_list(map(repr, labels), 3) if labels else 'with no label'}"

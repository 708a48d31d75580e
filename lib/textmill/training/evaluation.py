"""The evaluate stage: scores against gold labels, with confidence intervals and baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from textmill.calibration.postprocessing import Postprocessor, Predictions, add_prevalences
from textmill.calibration.thresholds import PrecisionThresholds, resolve_class_targets
from textmill.core.archive import State
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.corpus.labels import has_label
from textmill.corpus.splits import compute_group_keys, compute_topic_indices
from textmill.inference.hierarchy import build_levels
from textmill.inference.persistence import Model, is_in_training_set
from textmill.measures.base import EvalPrediction, Measure, select_reported_measures
from textmill.measures.baselines import compute_baselines
from textmill.measures.classes import (
    compute_class_metrics,
    compute_confusion_matrix,
    compute_reliability,
)
from textmill.measures.raters import compare_with_raters
from textmill.measures.resampling import compute_confidence_interval, compute_wilson_interval
from textmill.tasks.base import LARGE_CLASS_COUNT
from textmill.tasks.single import SingleLabel
from textmill.training.fitting import TrainingResult
from textmill.training.runtime import Runtime
from textmill.training.splitting import SplitDataset

ALL_ROWS_TRAINED_ON = (
    "Every one of these texts was trained on: this score says nothing about new ones."
)
_LEVEL_MEASURES = ("macro_f1", "accuracy")  # reported for each level of a class hierarchy


@dataclass
class EvaluationResult:
    """The predictions and scores of one evaluation set."""

    corpus: Corpus
    predictions: Predictions
    eval_prediction: EvalPrediction
    scores: dict[str, float]  # by measure name, the main measure first
    details: State  # numbers and labels only, no texts
    notes: list[str] = field(default_factory=list)


def evaluate_splits(
    spec: None, runtime: Runtime, dataset: SplitDataset, training_result: TrainingResult
) -> dict[str, EvaluationResult]:
    """Return the results by name: first for the held-out training rows, then for each test set."""
    model, corpus, results = training_result.model, dataset.corpus, {}
    if len(training_result.held_out_rows):
        results[training_result.validation_name] = score_predictions(
            model, corpus.take(training_result.held_out_rows), training_result.held_out_predictions
        )
    for name, rows in dataset.test_sets.items():
        predictions = model.postprocessor.predict_from_scores(training_result.test_scores[name])
        predictions.unfamiliar = training_result.test_unfamiliar[name]
        results[name] = score_predictions(model, corpus.take(rows), predictions)
    return results


def evaluate_model(
    model: Model, corpus: Corpus, measure: Measure | None = None, notes: Sequence[str] = ()
) -> EvaluationResult:
    """Return the result of `model` on the evaluable rows of `corpus`.

    `measure` replaces the model's main measure. `notes` are prepended to the result's notes.
    """
    is_evaluable, exclusion_notes = find_evaluable_rows(corpus, [model])
    corpus = corpus.take(is_evaluable)
    result = score_predictions(model, corpus, model.predict(corpus, flag_unfamiliar=True), measure)
    result.notes[:0] = [*notes, *exclusion_notes]
    return result


def find_evaluable_rows(corpus: Corpus, models: list[Model]) -> tuple[Array, list[str]]:
    """Return a mask of the labelled rows that none of `models` was trained on, and notes on the
    excluded rows. If every labelled row was trained on, all of them are included, with a note."""
    is_labelled, is_seen = has_label(corpus["label"]), is_in_training_set(corpus, models)
    if not is_labelled.any():
        raise TextmillError("No row has a label to score against.")
    notes = []
    if not is_labelled.all():
        notes.append(f"{(~is_labelled).sum():,} rows have no label, and are not scored.")
    if is_seen[is_labelled].all():
        return is_labelled, [*notes, ALL_ROWS_TRAINED_ON]
    if seen_count := (is_seen & is_labelled).sum():
        notes.append(f"Left out {seen_count:,} rows whose text was trained on.")
    return is_labelled & ~is_seen, notes


def build_eval_prediction(
    postprocessor: Postprocessor, corpus: Corpus, predictions: Predictions
) -> EvalPrediction:
    """Return `predictions` paired with the gold labels of `corpus`.

    A gold label that is absent from the training data becomes a class that is never predicted.
    """
    labels = corpus["label"].tolist()
    task = postprocessor.task.with_unseen_classes(labels)
    eval_prediction = EvalPrediction(
        task,
        task.encode_labels(labels),
        task.pad_predictions(predictions.predicted_labels),
        predictions.confidence,
        compute_topic_indices(corpus),
        groups=compute_group_keys(corpus),
        weights=corpus.weights,
    )
    return add_prevalences(eval_prediction, predictions, postprocessor.quantifier)


def score_predictions(
    model: Model, corpus: Corpus, predictions: Predictions, main_measure: Measure | None = None
) -> EvaluationResult:
    """Return the scores and details of `predictions` against the labels of `corpus`.

    `main_measure` defaults to the model's measure.
    """
    eval_prediction = build_eval_prediction(model.postprocessor, corpus, predictions)
    task, has_topics = eval_prediction.task, eval_prediction.topics is not None
    if main_measure:
        main_measure.check_task(task, has_topics)
    measures = select_reported_measures(main_measure or Measure(model.measure), task, has_topics)

    scores: dict[str, float] = {}
    details: State = {
        "rows": len(corpus),
        "weighted": eval_prediction.weights is not None,
        "intervals": {},
        "baseline": {},
        "baseline_strategy": {},
        "classes": compute_class_metrics(eval_prediction, with_intervals=True),
    }

    def add_scores(prefix: str, measures: list[Measure], eval_prediction: EvalPrediction) -> None:
        baselines = compute_baselines(measures, eval_prediction)
        for measure in measures:
            name, baseline = prefix + measure.name, baselines[measure.name]
            scores[name] = measure.score(eval_prediction)
            details["intervals"][name] = compute_confidence_interval(measure, eval_prediction)
            details["baseline"][name] = baseline.score
            details["baseline_strategy"][name] = baseline.strategy

    add_scores("", measures, eval_prediction)
    level_predictions = _iter_level_predictions(model, eval_prediction, predictions)
    for depth, level_prediction in enumerate(level_predictions, 1):
        level_measures = [Measure.from_name(name) for name in _LEVEL_MEASURES]
        add_scores(f"level_{depth}_", level_measures, level_prediction)
    details |= _compute_diagnostics(model, corpus, eval_prediction, predictions)
    return EvaluationResult(corpus, predictions, eval_prediction, scores, details)


def _iter_level_predictions(
    model: Model, eval_prediction: EvalPrediction, predictions: Predictions
) -> Iterator[EvalPrediction]:
    """Yield the gold and most probable ancestors at each hierarchy level, from the top down."""
    if not model.levels:
        return
    for level in build_levels(eval_prediction.task.classes, model.schema.parents):
        task = SingleLabel()
        task.classes = level.names
        gold = level.index_by_class[eval_prediction.gold]
        predicted = level.aggregate_probabilities(predictions.probabilities).argmax(axis=1)
        yield replace(eval_prediction, task=task, gold=gold, decisions=predicted)


def _compute_diagnostics(
    model: Model, corpus: Corpus, eval_prediction: EvalPrediction, predictions: Predictions
) -> State:
    """Return the entries of `details` that apply only to some tasks, models or corpora."""
    task = eval_prediction.task
    details: State = {}
    if task.exclusive:
        counts = compute_confusion_matrix(eval_prediction).tocoo()
        details["confusions"] = np.column_stack([counts.row, counts.col, counts.data]).tolist()
        if len(task.classes) <= LARGE_CLASS_COUNT:
            details["confusion"] = counts.toarray().tolist()
    if not task.continuous:
        details["calibration_error"], details["reliability"] = compute_reliability(eval_prediction)
    if predictions.unfamiliar is not None:
        details["unfamiliar"] = float(predictions.unfamiliar.mean())
    if thresholds := model.get_thresholds():
        details["abstention"] = _evaluate_abstention(
            model, thresholds, eval_prediction, predictions
        )
    if model.recall:
        details["recall"] = _evaluate_recall_targets(model, eval_prediction, predictions)
    if "votes" in corpus:
        details["raters"] = compare_with_raters(
            model.task, corpus["votes"].tolist(), predictions.predicted_labels
        )
    trained_class_count = len(model.task.classes)
    if unseen_classes := task.classes[trained_class_count:]:
        unseen_indicator = task.to_sparse_indicator(eval_prediction.gold)[:, trained_class_count:]
        row_count = len(np.unique(unseen_indicator.nonzero()[0]))
        details["unseen"] = {"labels": unseen_classes, "rows": row_count}
    return details


def _evaluate_abstention(
    model: Model,
    thresholds: PrecisionThresholds,
    eval_prediction: EvalPrediction,
    predictions: Predictions,
) -> State:
    """Return the coverage and precision of the accepted predictions: overall, and for each class
    that has a target precision."""
    task, weights = eval_prediction.task, eval_prediction.row_weights()
    is_confident = ~thresholds.flag_low_confidence(
        model.task, predictions.predicted_labels, predictions.probabilities
    )
    gold = task.to_indicator(eval_prediction.gold)
    predicted = task.to_indicator(eval_prediction.decisions)
    class_metrics = {}
    for class_index in thresholds.target_precisions.nonzero()[0]:
        is_accepted = is_confident & predicted[:, class_index]
        min_probability = thresholds.min_probabilities[class_index]
        precision, interval = _estimate_rate(gold[:, class_index], is_accepted, weights)
        class_metrics[task.classes[class_index]] = {
            "asked": float(thresholds.target_precisions[class_index]),
            "threshold": float(min_probability) if min_probability <= 1 else None,
            "accepted": int(is_accepted.sum()),
            "coverage": _estimate_rate(is_confident, predicted[:, class_index], weights)[0],
            "precision": precision,
            "interval": interval,
        }
    is_correct = task.is_correct(eval_prediction.gold, eval_prediction.decisions)
    overall_precision, overall_interval = _estimate_rate(is_correct, is_confident, weights)
    return {
        "coverage": _estimate_rate(is_confident, np.ones(len(is_confident)), weights)[0],
        "precision": overall_precision,
        "interval": overall_interval,
        "classes": class_metrics,
    }


def _evaluate_recall_targets(
    model: Model, eval_prediction: EvalPrediction, predictions: Predictions
) -> State:
    """Return, for each class with a target recall, its recall and its precision with and without
    the recall threshold."""
    task, weights = eval_prediction.task, eval_prediction.row_weights()
    target_recalls = resolve_class_targets(model.task, model.recall, "recall")
    default_labels = model.task.predict_labels(
        predictions.probabilities, model.postprocessor.decision_params
    )
    gold = task.to_indicator(eval_prediction.gold)
    predicted = task.to_indicator(eval_prediction.decisions)
    predicted_by_default = task.to_indicator(task.pad_predictions(default_labels))
    class_metrics = {}
    for index in target_recalls.nonzero()[0]:
        is_gold = gold[:, index]
        recall, interval = _estimate_rate(predicted[:, index], is_gold, weights)
        default_precision = _estimate_rate(is_gold, predicted_by_default[:, index], weights)[0]
        class_metrics[task.classes[index]] = {
            "asked": float(target_recalls[index]),
            "recall": recall,
            "interval": interval,
            "precision": _estimate_rate(is_gold, predicted[:, index], weights)[0],
            "precision_unasked": default_precision,
        }
    return class_metrics


def _estimate_rate(is_success: Array, mask: Array, row_weights: Array) -> tuple[float, list[float]]:
    """Return the weighted rate of `is_success` among the rows in `mask`, and its Wilson interval
    at Kish's effective sample size."""
    weights = row_weights * mask
    rate = weights @ is_success / max(weights.sum(), 1e-300)
    effective_size = weights.sum() ** 2 / max(weights @ weights, 1e-300)
    bounds = compute_wilson_interval(rate * effective_size, effective_size)
    return float(rate), [float(np.clip(bound, 0, 1)) for bound in bounds]

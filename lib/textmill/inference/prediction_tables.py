"""Predictions as output columns, and as SemEval submission files."""

from collections.abc import Iterable, Iterator
from typing import Any

from textmill.calibration.postprocessing import Predictions
from textmill.core.arrays import to_object_array
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable
from textmill.core.spool import Spool
from textmill.corpus.corpus import Corpus
from textmill.inference.batch_prediction import PredictedBatch
from textmill.inference.hierarchy import select_confident_labels
from textmill.inference.persistence import Model
from textmill.inference.review import compute_review_reasons
from textmill.io.cells import Batch
from textmill.io.tables import Table
from textmill.io.workbook import check_sheet_limits
from textmill.tasks.base import LARGE_CLASS_COUNT, join_labels

_DECIMALS = 6
_TOP_CLASS_COUNT = 5


def build_prediction_columns(model: Model, corpus: Corpus, predictions: Predictions) -> Batch:
    """Return the output columns: id, prediction, confidence, probabilities and review flags."""
    columns: Batch = {"id": corpus["id"].tolist()}
    if "aspect" in corpus:
        columns |= {"aspect": corpus["aspect"].tolist(), "clause": corpus["text0"].tolist()}
    if model.task.continuous:
        columns["prediction"] = predictions.predicted_labels.round(_DECIMALS).tolist()
        columns["confidence"] = [None] * len(corpus)
    else:
        labels = model.task.decode_labels(predictions.predicted_labels)
        columns["prediction"] = list(map(join_labels, labels))
        columns["confidence"] = predictions.confidence.round(_DECIMALS).tolist()
        if model.levels:
            columns |= _build_hierarchy_columns(model, predictions)
        columns |= _build_probability_columns(model.task.classes, predictions.probabilities)
    if (reasons := compute_review_reasons(model, corpus, predictions)) is not None:
        columns |= {"needs_review": (reasons != "").tolist(), "review_reason": reasons.tolist()}
    return columns


def _build_hierarchy_columns(model: Model, predictions: Predictions) -> Batch:
    """Return the most specific confident label of each row, and its confidence."""
    task = model.task
    predicted, probabilities = predictions.predicted_labels, predictions.probabilities
    is_low_confidence, target_precision = None, None
    if thresholds := model.get_thresholds():
        is_low_confidence = thresholds.flag_low_confidence(task, predicted, probabilities)
        target_precision = thresholds.target_precisions.max()
    labels, confidence = select_confident_labels(
        task.classes, model.levels, predicted, probabilities, is_low_confidence, target_precision
    )
    return {"answer": labels.tolist(), "answer_confidence": confidence.round(_DECIMALS).tolist()}


def _build_probability_columns(classes: list[str], probabilities: Array) -> Batch:
    """Return a column for each class or, above `LARGE_CLASS_COUNT`, each row's top classes."""
    if len(classes) <= LARGE_CLASS_COUNT:
        class_columns = probabilities.round(_DECIMALS).T.tolist()
        return {f"score_{name}": cells for name, cells in zip(classes, class_columns, strict=True)}
    top_classes = probabilities.argpartition(-_TOP_CLASS_COUNT, axis=1)[:, -_TOP_CLASS_COUNT:]
    order = np.argsort(-np.take_along_axis(probabilities, top_classes, axis=1), axis=1)
    ranked_classes = np.take_along_axis(top_classes, order, axis=1)
    names, rows = to_object_array(classes), np.arange(len(probabilities))
    columns: Batch = {}
    for rank, indices in enumerate(ranked_classes.T, 1):
        columns[f"class_{rank}"] = names[indices].tolist()
        columns[f"probability_{rank}"] = probabilities[rows, indices].round(_DECIMALS).tolist()
    return columns


def join_input_columns(table: Table, prediction_columns: Batch) -> Batch:
    """Return the input columns, then the prediction columns, with `_new` added to a taken name."""
    columns: Batch = {} if "id" in table.columns else {"id": prediction_columns["id"]}
    columns.update(table.columns)
    for name, cells in prediction_columns.items():
        if name != "id":
            while name in columns:
                name += "_new"
            columns[name] = cells
    return columns


def iter_output_batches(
    model: Model, batches: Iterable[PredictedBatch], keep_columns: bool
) -> Iterator[Batch]:
    """Yield the output columns of each batch, after its input columns if `keep_columns`."""
    for batch in batches:
        columns = build_prediction_columns(model, batch.corpus, batch.predictions)
        yield join_input_columns(batch.table, columns) if keep_columns else columns


def format_submission_lines(model: Model, batches: Iterable[PredictedBatch]) -> Iterator[str]:
    """Yield tab-separated lines of id, topic (if any) and label.

    A multilabel task uses the format of SemEval-2018's E-c files instead.
    """
    is_multilabel = model.task.shape == "multilabel"
    if is_multilabel:
        yield "\t".join(["ID", "Tweet", *model.task.classes]) + "\n"
    for batch in batches:
        corpus, predicted_labels = batch.corpus, batch.predictions.predicted_labels
        columns: list[Any]
        if is_multilabel:
            columns = [corpus["text0"], *predicted_labels.T.astype(np.int8)]
        elif "topic" in corpus:
            columns = [corpus["topic"], model.task.decode_labels(predicted_labels)]
        else:
            columns = [model.task.decode_labels(predicted_labels)]
        for row in zip(corpus["id"], *columns, strict=True):
            yield "\t".join(" ".join(str(cell).split()) for cell in row) + "\n"


def format_prevalence_submission_lines(model: Model, prevalences: ResultTable) -> Iterator[str]:
    """Yield a line for each topic of `quantify`'s result, with its class prevalences.

    With two classes the positive one comes first (task D); otherwise they ascend (task E).
    """
    class_count = len(model.task.classes)
    for start in range(0, len(prevalences.rows), class_count):
        rows = prevalences.rows[start : start + class_count]
        if class_count == 2:
            rows = rows[::-1]
        yield "\t".join([rows[0]["topic"], *(f"{row['share']:.6f}" for row in rows)]) + "\n"


def spool_checked_batches(
    model: Model, batches: Iterable[tuple[Table, Corpus]], keep_columns: bool
) -> Iterable[tuple[Table, Corpus]]:
    """Return `batches`, spooled, after checking that their output fits an Excel sheet.

    An oversized input is thus rejected before any of its rows is predicted.
    """

    def iter_checked_batches() -> Iterator[tuple[Table, Corpus]]:
        row_count = 0
        for table, corpus in batches:
            row_count += len(table)
            empty_corpus = corpus.take(slice(0))
            predictions = model.predict(empty_corpus, flag_unfamiliar=True)
            columns = build_prediction_columns(model, empty_corpus, predictions)
            if keep_columns:
                columns = join_input_columns(table, columns)
            check_sheet_limits(row_count, len(columns), columns.values())
            yield table, corpus

    return Spool(iter_checked_batches())

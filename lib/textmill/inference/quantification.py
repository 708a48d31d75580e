"""Quantification: estimated class prevalences for each topic or group."""

from textmill.calibration.quantifiers import METHODS, build_quantifier_inputs
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable
from textmill.corpus.corpus import Corpus
from textmill.corpus.splits import compute_topic_indices
from textmill.inference.persistence import Model


def quantify(model: Model, corpus: Corpus, method: str | None = None) -> ResultTable:
    """Return the prevalence of each class in each topic, with its 95% confidence interval.

    `method` is a key of `METHODS`. The default is the one that was selected in training.
    """
    quantifier = model.postprocessor.quantifier
    if quantifier is None:
        raise TextmillError(
            f"Quantification needs one class per text, but this model's task is {model.task.shape}."
        )
    if (method := method or quantifier.method) not in METHODS:
        raise make_unknown_name_error("method", method, METHODS, "--method")
    if not len(corpus):
        raise TextmillError("There are no texts to quantify.")
    predictions = model.predict(corpus)
    inputs = build_quantifier_inputs(predictions.predicted_labels, predictions.posteriors)
    topics = next((corpus[column] for column in ("topic", "group") if column in corpus), None)
    table_rows = []
    for rows in _group_rows_by_topic(corpus):
        topic = "all" if topics is None else topics[rows[0]]
        mean_inputs = inputs[rows].mean(axis=0, keepdims=True)
        prevalences = quantifier.estimate_prevalences(mean_inputs, method)[0]
        bounds = quantifier.compute_intervals(inputs[rows], method)
        for name, prevalence, low, high in zip(
            model.task.classes, prevalences, *bounds, strict=True
        ):
            estimate = {"share": prevalence, "low": low, "high": high}
            table_rows.append({"topic": topic, "rows": len(rows), "class": name, **estimate})
    note = (
        f"Method: {method} ({METHODS[method]}). The 95% intervals cover the sampling of texts, not "
        "the model's bias."
    )
    overall = quantifier.estimate_prevalences(inputs.mean(axis=0, keepdims=True), method)[0]
    largest_class = int(overall.argmax())
    summary = (
        f"Over all {len(corpus):,} texts, the largest class is "
        f"{model.task.classes[largest_class]!r}, with an estimated share of "
        f"{overall[largest_class]:.1%}."
    )
    return ResultTable("Class shares", table_rows, [note], summary=summary)


def _group_rows_by_topic(corpus: Corpus) -> list[Array]:
    """Return the row indices of each topic, in order of first occurrence."""
    topic_indices = compute_topic_indices(corpus)
    if topic_indices is None:
        return [np.arange(len(corpus))]
    offsets = np.bincount(topic_indices).cumsum()[:-1]
    groups = np.split(topic_indices.argsort(kind="stable"), offsets)
    return sorted((rows for rows in groups if len(rows)), key=lambda rows: rows[0])

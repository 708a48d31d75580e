"""Reads a prediction file, and aligns it with the rows of a test set."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from textmill.analysis.compared_classes import rename_classes
from textmill.core.arrays import to_object_array
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np
from textmill.core.numbers import parse_number
from textmill.corpus.corpus import Corpus
from textmill.corpus.labels import has_label
from textmill.corpus.renaming import apply_renames
from textmill.corpus.splits import hash_normalised_texts
from textmill.io.formats import read_tables
from textmill.io.tables import Table, normalise_column_name
from textmill.measures.base import EvalPrediction, Measure
from textmill.tasks.base import Task, make_label_key

_TEXTMILL_COLUMN = re.compile(r"prediction(_new)*")  # as `predict --keep-columns` names it
_PREDICTION_COLUMN = re.compile(r"(y_?)?pred(s|icted|ictions?)?(_?(label|class|value)s?)?|y_?hat")
_PERMUTATION_COUNT, _MAX_PERMUTED_ROWS = 199, 2000
_ALIGNMENT_SIGNIFICANCE = 0.01


def read_predictions(
    path: Path, corpus: Corpus, task: Task, renames: Mapping[str, str]
) -> tuple[Array, str]:
    """Return the predicted label of each row of `corpus`, under the classes' new names, and a
    sentence that says how the file was read."""
    (table,) = read_tables(path, {}, ["prediction"])
    task = rename_classes(task, renames)
    column = _find_prediction_column(table, corpus, task)
    cells = table.get_texts(column)
    if task.continuous and "" in cells:
        raise table.create_row_error(cells.index(""), f"the column '{column}' has no prediction")
    labels = to_object_array([apply_renames(cell, renames) for cell in cells])
    predictions, method = _align_predictions(table, labels, corpus, task)
    if not _is_prediction_name(column):
        eval_prediction = _build_eval_prediction(predictions, corpus, task)
        if eval_prediction.task.is_correct(eval_prediction.gold, eval_prediction.decisions).all():
            raise TextmillError(
                f"{path}: the column '{column}' equals the test set's labels in every row. If it "
                "holds predictions, name it 'prediction'."
            )
    return predictions, f"{path}: predictions are in the column '{column}', matched by {method}."


def _is_prediction_name(column: str) -> bool:
    return any(
        pattern.fullmatch(normalise_column_name(column))
        for pattern in (_TEXTMILL_COLUMN, _PREDICTION_COLUMN)
    )


def _find_prediction_column(table: Table, corpus: Corpus, task: Task) -> str:
    """Return the column with a name for predictions; else the only one that holds labels."""
    if textmill_columns := [
        name for name in table.columns if _TEXTMILL_COLUMN.fullmatch(normalise_column_name(name))
    ]:
        return max(textmill_columns, key=len)
    candidates = list(filter(_is_prediction_name, table.columns))
    if not candidates and (len(table.columns) == 1 or not table.has_header):
        candidates = list(table.columns)[-1:] if len(table.columns) <= 2 else []
    elif not candidates:
        candidates = [
            name
            for name in table.columns
            if name != table.find_column("id") and _has_labels(table.get_texts(name), corpus, task)
        ]
    if len(candidates) != 1:
        cause = (
            f"any of {format_list(map(repr, candidates))} could hold the predictions"
            if candidates
            else "no column holds the test set's labels"
        )
        raise TextmillError(f"{table.source} needs a column named 'prediction': {cause}.")
    return candidates[0]


def _has_labels(cells: Sequence[str], corpus: Corpus, task: Task) -> bool:
    """Return whether `cells` are numbers, for a regression, or mostly labels of `corpus`."""
    if task.continuous:
        return all(parse_number(cell, ".") is not None for cell in set(cells) - {""})
    gold_keys = set(map(make_label_key, task.iter_class_names(filter(None, set(corpus["label"])))))
    matches = [
        make_label_key(name) in gold_keys for name in task.iter_class_names(filter(None, cells))
    ]
    return 2 * sum(matches) > len(matches)


def _align_predictions(
    table: Table, labels: Array, corpus: Corpus, task: Task
) -> tuple[Array, str]:
    """Return `labels` in the order of `corpus`, and the method that aligned them."""
    is_id_and_label = not table.has_header and len(table.columns) == 2  # as in a SemEval submission
    id_column = next(iter(table.columns)) if is_id_and_label else table.find_column("id")
    ids = table.get_texts(id_column) if id_column else []
    test_ids = corpus.get_strings("id")
    by_id = _match_keys(ids, test_ids, labels)
    has_row_numbers = set(ids) == set(map(str, range(1, len(table) + 1)))
    if by_id is not None and not (has_row_numbers or corpus["has_generated_id"].any()):
        return by_id, "id"
    if (by_text := _match_texts(table, labels, corpus)) is not None:
        return by_text, "text"
    by_order = labels if len(labels) == len(corpus) else None
    if by_order is not None and len(table.columns) == 1:
        return by_order, "order"

    # Row numbers identify nothing once either file is sorted, so verify against the gold labels.
    candidates = {
        tuple(predictions): (predictions, method)
        for predictions, method in ((by_id, "id"), (by_order, "order"))
        if predictions is not None
    }
    if not candidates:
        raise TextmillError(
            f"{table.source} has {len(labels):,} predictions for {len(corpus):,} rows, and its "
            "ids do not match."
        )
    matches = [match for match in candidates.values() if _is_aligned(match[0], corpus, task)]
    if len(matches) != 1:
        raise TextmillError(
            f"{table.source} has neither the test set's ids nor its texts, and its predictions do "
            "not show which row each is for. Was either file sorted? Write them beside their "
            "texts, as `textmill predict --keep-columns` does; or, to match by order, keep only "
            "the column of predictions."
        )
    return matches[0]


def _match_keys(keys: Sequence[object], test_keys: Sequence[object], labels: Array) -> Array | None:
    """Return the label for each of `test_keys`; None if one has no label, or several."""
    if list(keys) == list(test_keys):
        return labels
    labels_by_key = dict(zip(keys, labels, strict=False))
    label_counts = Counter(key for key, _ in set(zip(keys, labels, strict=False)))
    if any(label_counts[key] != 1 for key in test_keys):
        return None
    return to_object_array([labels_by_key[key] for key in test_keys])


def _match_texts(table: Table, labels: Array, corpus: Corpus) -> Array | None:
    """Return `labels` matched by the columns that hold the texts of `corpus`, if there are any."""
    keys_by_column = [
        hash_normalised_texts(table.get_texts(name)).tolist() for name in table.columns
    ]
    file_keys, test_keys = [], []
    for text_column in corpus.text_columns:
        expected_keys = hash_normalised_texts(corpus.get_strings(text_column)).tolist()
        distinct_keys = set(expected_keys)
        keys = max(keys_by_column, key=lambda keys: len(distinct_keys.intersection(keys)))
        if not distinct_keys <= set(keys):
            return None
        file_keys.append(keys)
        test_keys.append(expected_keys)
    file_rows, test_rows = (list(zip(*keys, strict=True)) for keys in (file_keys, test_keys))
    if (matched := _match_keys(file_rows, test_rows, labels)) is None and not table.find_column(
        "id"
    ):
        raise TextmillError(
            f"{table.source} is not in the order of the test set, and has different predictions "
            "for equal texts. Give both files a column 'id'."
        )
    return matched


def _build_eval_prediction(predictions: Array, corpus: Corpus, task: Task) -> EvalPrediction:
    """Return the predictions of the labelled rows of `corpus` with their labels."""
    is_labelled = has_label(corpus["label"])
    gold, predicted = corpus["label"][is_labelled].tolist(), predictions[is_labelled].tolist()
    task = task.with_unseen_classes([*gold, *predicted])
    return EvalPrediction(task, task.encode_labels(gold), task.encode_labels(predicted))


def _is_aligned(predictions: Array, corpus: Corpus, task: Task) -> bool:
    """Return whether a permutation test finds that `predictions` score better in their order than
    when shuffled, or their order makes no difference."""
    generator = np.random.default_rng(0)
    rows = generator.permutation(np.flatnonzero(has_label(corpus["label"])))[:_MAX_PERMUTED_ROWS]
    eval_prediction = _build_eval_prediction(predictions[rows], corpus.take(rows), task)
    measure = Measure.from_name(task.measures[0])
    score = measure.sign * measure.score(eval_prediction)
    shuffled_scores = measure.sign * np.array(
        [
            measure.score(
                eval_prediction.with_decisions(generator.permutation(eval_prediction.decisions))
            )
            for _ in range(_PERMUTATION_COUNT)
        ]
    )
    p_value = ((shuffled_scores >= score - 1e-12).sum() + 1) / (_PERMUTATION_COUNT + 1)
    is_perfect = eval_prediction.task.is_correct(
        eval_prediction.gold, eval_prediction.decisions
    ).all()
    return bool(p_value <= _ALIGNMENT_SIGNIFICANCE or is_perfect or len(set(predictions)) == 1)

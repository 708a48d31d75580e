"""The report's example texts, with the spans that contribute most to each wrong prediction."""

from textmill.core.archive import State
from textmill.core.arrays import expand_counts, mark_run_starts
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.corpus.locations import format_row_references
from textmill.inference.attribution import NO_CLASS, compute_word_attributions
from textmill.inference.inspection import truncate_texts
from textmill.inference.persistence import Model
from textmill.tasks.base import Task
from textmill.training.evaluation import EvaluationResult

MAX_ERRORS, MAX_TEXT_LENGTH = 2000, 400
_MAX_CORRECT_PER_CLASS, _MAX_CORRECT = 5, 500
_MAX_HIGHLIGHTS_PER_ROW = 4
_MIN_RELATIVE_ATTRIBUTION = 0.3  # as a fraction of the row's largest attribution

type _Span = tuple[int, int]  # start and end, in characters


def collect_examples(model: Model, result: EvaluationResult) -> State:
    """Return the data of the dialog in report.js: errors, then correct rows of each class.

    Errors are sorted by descending `magnitude`: the confidence, or a regression's absolute error.
    """
    task = result.eval_prediction.task
    gold, predicted = result.eval_prediction.gold, result.eval_prediction.decisions
    is_correct = task.is_correct(gold, predicted)
    magnitudes = np.abs(gold - predicted) if task.continuous else result.predictions.confidence
    order = np.argsort(-magnitudes, kind="stable")
    error_rows = order[~is_correct[order]][:MAX_ERRORS]
    correct_rows = _sample_per_stratum(is_correct.nonzero()[0], task.compute_strata(gold))
    rows = np.append(error_rows, correct_rows)

    corpus = result.corpus.take(rows)
    error_corpus = truncate_texts(corpus, MAX_TEXT_LENGTH).take(slice(len(error_rows)))
    highlights = _find_highlights(model, error_corpus, gold[error_rows], predicted[error_rows])
    columns = zip(
        format_row_references(corpus),
        zip(*map(corpus.get_strings, corpus.text_columns), strict=True),
        _list_classes(task, gold[rows]),
        _list_classes(task, predicted[rows]),
        magnitudes[rows],
        strict=False,
    )
    examples = [
        {
            "id": row_id,
            "segments": [
                _split_at_spans(text, highlights.get((index, column), []))
                for column, text in enumerate(texts)
            ],
            "gold": gold_classes,
            "predicted": predicted_classes,
            "magnitude": round(float(magnitude), 3),
            "is_error": index < len(error_rows),
        }
        for index, (row_id, texts, gold_classes, predicted_classes, magnitude) in enumerate(columns)
    ]
    return {
        "classes": task.classes,
        "continuous": task.continuous,
        "error_count": int((~is_correct).sum()),
        "examples": examples,
    }


def _list_classes(task: Task, targets: Array) -> list[list[int | str]]:
    """Return each row's class indices, or for a regression its formatted value."""
    if task.continuous:
        return [[f"{value:.4g}"] for value in targets]
    indicator = task.to_sparse_indicator(targets)
    return [indices.tolist() for indices in np.split(indicator.indices, indicator.indptr[1:-1])]


def _sample_per_stratum(rows: Array, strata: Array) -> Array:
    """Return the first few of `rows` in each stratum, in round-robin order."""
    sorted_rows = rows[strata[rows].argsort(kind="stable")]
    stratum_starts = mark_run_starts(strata[sorted_rows]).nonzero()[0]
    _, ranks = expand_counts(np.diff(np.append(stratum_starts, len(sorted_rows))))
    sample_size = min(_MAX_CORRECT, int((ranks < _MAX_CORRECT_PER_CLASS).sum()))
    return sorted_rows[ranks.argsort(kind="stable")][:sample_size]


def _select_contrast_classes(task: Task, gold: Array, predicted: Array) -> tuple[Array, Array]:
    """Return, for each error, the class that scored too high and the one that scored too low.

    Either can be `NO_CLASS`. A regression's single output is class 0.
    """
    if task.continuous:
        is_too_high = predicted > gold
        overscored = np.where(is_too_high, 0, NO_CLASS)
        underscored = np.where(is_too_high, NO_CLASS, 0)
    elif task.exclusive:
        overscored, underscored = predicted, gold.copy()
    else:
        false_positives, false_negatives = predicted & ~gold, gold & ~predicted
        overscored, underscored = (
            np.where(mask.any(axis=1), mask.argmax(axis=1), NO_CLASS)
            for mask in (false_positives, false_negatives)
        )
    underscored[underscored >= len(task.classes)] = NO_CLASS  # a class that is not in training
    return overscored, underscored


def _find_highlights(
    model: Model, corpus: Corpus, gold: Array, predicted: Array
) -> dict[tuple[int, int], list[_Span]]:
    """Return the spans that most favour `predicted` over `gold`, by row and text column."""
    overscored, underscored = _select_contrast_classes(model.task, gold, predicted)
    spans = compute_word_attributions(model, corpus, overscored, underscored)
    # Sort by row, then by descending attribution; `ranks` restarts at 0 in each row.
    order = np.lexsort((-spans.value, spans.row))
    _, ranks = expand_counts(np.bincount(spans.row))
    sorted_values = spans.value[order]
    row_maxima = sorted_values[np.arange(len(order)) - ranks]
    is_large = sorted_values > _MIN_RELATIVE_ATTRIBUTION * row_maxima.clip(0)
    is_highlighted = (ranks < _MAX_HIGHLIGHTS_PER_ROW) & is_large
    highlights: dict[tuple[int, int], list[_Span]] = {}
    for index in np.sort(order[is_highlighted]).tolist():
        text_key = spans.row[index], spans.column[index]
        highlights.setdefault(text_key, []).append((spans.start[index], spans.end[index]))
    return highlights


def _split_at_spans(text: str, spans: list[_Span]) -> list[str]:
    """Return the truncated `text` as alternating plain and highlighted segments."""
    offsets = [0]
    for start, end in spans:
        if offsets[-1] <= start and end <= MAX_TEXT_LENGTH:
            offsets += [start, end]
    truncated = text if len(text) <= MAX_TEXT_LENGTH else f"{text[:MAX_TEXT_LENGTH]}…"
    return [truncated[start:end] for start, end in zip(offsets, [*offsets[1:], None], strict=True)]

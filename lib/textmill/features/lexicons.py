"""Statistics of a lexicon's scores and categories."""

from typing import Literal

from textmill.components.registry import named
from textmill.core.arrays import (
    build_csr_from_entries,
    mark_run_ends,
    mark_run_starts,
    reduce_by_row,
    sum_by_row,
    take_last_by_row,
)
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.core.settings import Tree
from textmill.features.blocks import Dense
from textmill.features.extraction import columnar
from textmill.features.matching import match_lexicon
from textmill.features.selection import Selection
from textmill.preprocess.patterns import is_all_caps
from textmill.resources.lexicon import Lexicon

Statistic = Literal[
    "positive_count", "negative_count", "total", "positive_total", "negative_total", "max", "min",
    "last", "last_token_score", "last_token_positive", "last_token_negative",
    "last_token_emotion", "emotions",
]  # fmt: skip
Split = Literal["negation", "pos", "hashtag", "capitals"]
_WORD_CLASSES = {"noun": "N", "verb": "V", "adjective": "A", "adverb": "R", "interjection": "!"}


def _get_required_annotations(options: Tree) -> list[str]:
    return [*(name for name in options["split"] if name in ("negation", "pos")), *options["sums"]]


@columnar("lexicon", dense=True, needs=_get_required_annotations)
def compute_lexicon_statistics(
    selection: Selection,
    *,
    source: Lexicon = named("vader"),
    statistics: tuple[Statistic, ...] | None = None,
    split: tuple[Split, ...] = ("negation",),
    sums: tuple[Literal["sentence", "paragraph"], ...] = (),
) -> Dense:
    """Counts, totals, extremes and last scores of a lexicon's matches (all statistics by default).
    `split` repeats them for subsets of the tokens, and `sums` adds the maximum, minimum and last
    total per sentence or paragraph."""
    negated = selection["negation"] if "negation" in split else None
    matches = match_lexicon(selection, source, negated)
    positions, row_count = matches.position, selection.rows
    row, score = selection.row.take(positions), source.scores.take(matches.entry)
    emotions = source.memberships.take(matches.entry, axis=0)
    if selection.weight is not None:
        score, emotions = (
            score * selection.weight[positions],
            emotions * selection.weight[positions, None],
        )

    masks = {"": np.ones(len(positions), bool)}
    if negated is not None:
        masks = {"": ~negated[positions], ":negated": negated[positions]}
    if "pos" in split:
        masks |= {
            f":{name}": selection["pos"][positions].per_token(tag.__eq__)
            for name, tag in _WORD_CLASSES.items()
        }
    if "hashtag" in split:
        masks[":hashtag"] = selection.text[positions].per_token(lambda word: word[0] == "#")
    if "capitals" in split:
        masks[":capitals"] = selection.text[positions].per_token(is_all_caps)

    columns: dict[str, Array] = {}
    for suffix, mask in masks.items():
        subset_columns = (
            _compute_score_columns(row[mask], score[mask], row_count) if source.has_scores else {}
        )
        subset_columns |= _compute_emotion_columns(
            "emotions", source, row[mask], emotions[mask], row_count
        )
        columns |= {name + suffix: values for name, values in subset_columns.items()}
    is_last = mark_run_ends(selection.row).take(positions)
    columns |= _compute_emotion_columns(
        "last_token_emotion", source, row[is_last], emotions[is_last], row_count
    )
    if source.has_scores:
        last_score = sum_by_row(row[is_last], score[is_last], row_count)
        columns |= {"last_token_score": last_score, "last_token_emotion": np.sign(last_score)}
        columns |= {"last_token_positive": last_score > 0, "last_token_negative": last_score < 0}
    if statistics is not None:
        columns = {
            name: values for name, values in columns.items() if name.partition(":")[0] in statistics
        }
    if source.has_scores:
        for unit in sums:
            columns |= _compute_unit_columns(selection, unit, positions, score)
    if not columns:
        raise TextmillError(
            "lexicon: the requested `statistics` need scores, and `source` has none."
        )
    return Dense.of(columns)


def _compute_score_columns(row: Array, score: Array, row_count: int) -> dict[str, Array]:
    positive, negative = np.maximum(score, 0), np.minimum(score, 0)
    positive_total, negative_total = (
        sum_by_row(row, positive, row_count),
        sum_by_row(row, negative, row_count),
    )
    is_nonzero = score != 0
    return {
        "positive_count": sum_by_row(row, score > 0, row_count),
        "negative_count": sum_by_row(row, score < 0, row_count),
        "total": positive_total + negative_total,
        "positive_total": positive_total,
        "negative_total": negative_total,
        "max": reduce_by_row(np.maximum, row, positive, row_count),
        "min": reduce_by_row(np.minimum, row, negative, row_count),
        "last": take_last_by_row(row[is_nonzero], score[is_nonzero], row_count),
    }


def _compute_emotion_columns(
    name: str, source: Lexicon, row: Array, values: Array, row_count: int
) -> dict[str, Array]:
    if not source.categories:
        return {}
    match_count = len(row)
    indicator = build_csr_from_entries(
        row, np.arange(match_count), np.ones(match_count, np.float32), (row_count, match_count)
    )
    totals = indicator @ values
    return {
        f"{name}:{category}": totals[:, index] for index, category in enumerate(source.categories)
    }


def _compute_unit_columns(
    selection: Selection, unit: str, positions: Array, score: Array
) -> dict[str, Array]:
    is_start = mark_run_starts(selection.row) | mark_run_starts(selection[unit])
    row, row_count = selection.row[is_start], selection.rows
    total = sum_by_row((is_start.cumsum() - 1)[positions], score, len(row))
    return {
        f"{unit}_max": reduce_by_row(np.maximum, row, total, row_count),
        f"{unit}_min": reduce_by_row(np.minimum, row, total, row_count),
        f"{unit}_last": take_last_by_row(row, total, row_count),
    }

"""Detection of an unnamed time column along which the texts or their labels drift."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from textmill.core.arrays import factorize_keys
from textmill.core.arrow import encode_strings
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.corpus.near_duplicates import hash_words
from textmill.corpus.split_candidates import (
    CANDIDATE_PREFIX,
    MIN_TIME_COUNT,
    is_date_like,
    is_time_name,
    split_name_words,
)
from textmill.corpus.splits import find_latest
from textmill.corpus.values import find_time_parsers

_MIN_ROWS, _SAMPLE_SIZE, _SAMPLE_CHARACTERS = 100, 3000, 500
_MIN_DATED_FRACTION = 0.9
_LATEST_FRACTION, _MAX_LATEST_FRACTION = 0.2, 0.6
_PERIOD_COUNT, _PERMUTATION_COUNT, _MIN_Z_SCORE = 5, 20, 3.0
_MIN_EXPECTED_ROWS = 5
_EPOCH_RANGE = (6e8, 4e9)  # Unix seconds from 1989 to 2096
_MAX_CYCLE_LENGTH = 31  # a `day` or `month` with no more values may repeat in cycles


@dataclass
class _DriftTest:
    """A permutation test of whether the counts of (word, class) pairs differ between periods.

    They differ if the classes' rates, the vocabulary or the words' meanings change.
    """

    sample: Corpus
    strata: Array

    @cached_property
    def _occurrences(self) -> tuple[Array, Array]:
        """The row and the pair index of each occurrence of a pair that is in several rows."""
        rows, words, _ = hash_words(
            [text[:_SAMPLE_CHARACTERS] for text in self.sample.join_texts()]
        )
        pair_keys = combine_keys(words, self.strata[rows].astype(np.uint64))
        distinct = factorize_keys(combine_keys(pair_keys, rows.astype(np.uint64)))[1]
        rows, pairs = rows[distinct], factorize_keys(pair_keys[distinct])[0]
        is_repeated = np.bincount(pairs)[pairs] > 1
        return rows[is_repeated], np.unique(pairs[is_repeated], return_inverse=True)[1]

    def compute_z_score(self, times: Array) -> float:
        """Return by how many standard deviations the chi-squared statistic exceeds chance."""
        rows, pairs = self._occurrences
        pair_sizes = np.bincount(pairs)
        bounds = np.sort(times)[np.arange(1, _PERIOD_COUNT) * len(times) // _PERIOD_COUNT]
        periods = bounds.searchsorted(times, "right")
        period_sizes = np.bincount(periods, minlength=_PERIOD_COUNT).clip(1)

        def compute_statistic(row_periods: Array) -> float:
            cells = pairs * _PERIOD_COUNT + row_periods[rows]
            counts = np.bincount(cells, minlength=len(pair_sizes) * _PERIOD_COUNT)
            return (1 / pair_sizes) @ counts.reshape(-1, _PERIOD_COUNT) ** 2 @ (1 / period_sizes)

        generator = np.random.default_rng(0)
        null_statistics = [
            compute_statistic(generator.permutation(periods)) for _ in range(_PERMUTATION_COUNT)
        ]
        return float(
            (compute_statistic(periods) - np.mean(null_statistics))
            / max(np.std(null_statistics), 1e-12)
        )


@dataclass
class _TimeColumn:
    name: str
    parser: Callable[[str], float]
    sample_times: Array


def detect_time(
    corpus: Corpus,
    names: list[str],
    rows: Array,
    strata: Array,
    time_format: str | None,
    notes: list[str],
) -> tuple[set[str], Array | None]:
    """Return which of the candidate columns `names` hold times, and the times to split by, if any.

    `rows` are the independent labelled training rows in random order, and `strata` their classes.
    The decision is appended to `notes`.
    """
    sample, sample_strata = corpus.take(rows[:_SAMPLE_SIZE]), strata[:_SAMPLE_SIZE]
    columns = [column for name in names for column in _parse_column(sample, name, time_format)]
    time_names = {column.name for column in columns}
    columns = [
        column
        for column in columns
        if not re.search(r"birth|\bdob\b", split_name_words(column.name))
    ]
    if not columns or len(rows) < _MIN_ROWS:
        return time_names, None
    drift_test = _DriftTest(sample, sample_strata)
    usable = [
        column for column in columns if _can_hold_out_latest(column.sample_times, sample_strata)
    ]
    z_scores = [drift_test.compute_z_score(column.sample_times) for column in usable]
    if max(z_scores, default=0) < _MIN_Z_SCORE:
        name = (usable or columns)[0].name
        reason = "shows no drift" if usable else "follows the classes, or has too few values"
        notes.append(
            f"The time column '{name}' {reason}, so splits ignore it. To hold out the latest "
            f"rows: --time {name}"
        )
        return time_names, None
    best_column = usable[int(np.argmax(z_scores))]
    notes.append(
        f"Splitting by the time column '{best_column.name}', along which the rows drift: the "
        "latest are held out, so that scores hold for later dates. To turn that off: "
        "--random-split, or split.detect_time=false"
    )
    codes, values = encode_strings(corpus.table[CANDIDATE_PREFIX + best_column.name])
    return time_names, _parse_cells(values, best_column.parser)[codes]


def _parse_column(sample: Corpus, name: str, time_format: str | None) -> Iterator[_TimeColumn]:
    """Yield the column `name` as times, once for each format that fits it."""
    codes, values = encode_strings(sample.table[CANDIDATE_PREFIX + name])
    examples = [value.strip() for value in values[:5] if re.search(r"\d", value)]
    if not examples or len(values) < MIN_TIME_COUNT:
        return
    if not (is_date_like(examples[0]) or _is_numeric_time(name, examples[0], len(values))):
        return
    for parser in find_time_parsers(examples[0], time_format).values():
        times = _parse_cells(values, parser)[codes]
        if np.isfinite(times).mean() >= _MIN_DATED_FRACTION:
            yield _TimeColumn(name, parser, times)


def _is_numeric_time(name: str, example: str, distinct_count: int) -> bool:
    words = split_name_words(name)
    if words in ("time", "day", "week", "month"):
        return distinct_count > _MAX_CYCLE_LENGTH
    if "time" in words.split() and example.isdecimal():
        return any(_EPOCH_RANGE[0] < float(example) / unit < _EPOCH_RANGE[1] for unit in (1, 1000))
    return is_time_name(name)


def _parse_cells(cells: list[str], parser: Callable[[str], float]) -> Array:
    """Return the time of each cell. A cell without one counts as earliest, so is never held out."""
    times = np.full(len(cells), -math.inf)
    for index, cell in enumerate(cells):
        with suppress(ValueError):
            times[index] = parser(cell.strip())
    return np.where(np.isfinite(times), times, -math.inf)


def _can_hold_out_latest(times: Array, strata: Array) -> bool:
    """Return False if ties leave no latest rows, or the classes were collected one by one."""
    is_latest = find_latest(times, times, _LATEST_FRACTION)
    if not 0 < is_latest.mean() <= _MAX_LATEST_FRACTION:
        return False
    class_sizes = np.bincount(strata)
    latest_sizes = np.bincount(strata[is_latest], minlength=len(class_sizes))
    is_expected = class_sizes * is_latest.mean() >= _MIN_EXPECTED_ROWS
    absent_count = (latest_sizes[is_expected] == 0).sum()
    return bool(absent_count == 0 or absent_count < is_expected.sum() / 2)

"""Statistics of a column's cells, from which its role is detected."""

import re
from collections import Counter
from collections.abc import Collection
from functools import cached_property

from textmill.core.lazy import Array, np
from textmill.core.numbers import detect_decimal_mark
from textmill.io.tables import (
    SPLITS_BY_WORD,
    UNANNOTATED,
    Table,
    format_cell,
    is_split_name,
    normalise_column_name,
)

_SAMPLE_ROWS = 2000
FLAGS = dict.fromkeys(("1", "true", "yes", "x", "1.0"), True)
FLAGS |= dict.fromkeys(("0", "false", "no", "", "0.0"), False)
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}|\d\d?/\d\d?/\d\d|\d:\d\d")
_METADATA_NAME = re.compile(
    r"(.*[_.])?(id|uuid|hash|url|idx|index|count|confidence|annotator|fold|lead_time|\w+ed_(at|by))"
    r"|.*\.(system|developer)|(.*\.)?_[^.]*|unnamed:?_?\d*"
)
_WORKFLOW_STATES = frozenset({
    "new", "open", "pending", "todo", "in progress", "draft", "hold", "on hold", "submitted",
    "completed", "complete", "done", "solved", "resolved", "closed", "validated", "default",
    "edited", "discarded", "skipped", "archived", "deleted", "labeled", "labelled", "unlabeled",
    "unlabelled", "annotated", "reviewed",
})  # fmt: skip
_KEY_VALUE = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|[\da-f]{24,64}|https?://\S+|\S+@\S+"
)


class ColumnProfile:
    """Statistics of the column `name`, computed on an evenly spaced sample of the table's rows."""

    def __init__(self, table: Table, name: str) -> None:
        self.name = name
        self.key = normalise_column_name(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", name))
        cells = table.get_cells(name)[:: len(table) // _SAMPLE_ROWS + 1]
        cell_types = set(map(type, cells))
        self.is_nested = not cell_types.isdisjoint((dict, list))
        texts = cells if cell_types <= {str} else map(format_cell, cells)
        self.cells = [text[:500].strip() for text in texts]
        self.non_empty_cells = [cell for cell in self.cells if cell and cell != UNANNOTATED]
        self.counts = Counter(self.non_empty_cells)
        self.fill_fraction = len(self.non_empty_cells) / max(len(self.cells), 1)

    def is_named(self, names: Collection[str]) -> bool:
        """Return whether the last component of the normalised column name is in `names`."""
        return self.key.rpartition(".")[2] in names

    @cached_property
    def is_label_field(self) -> bool:
        """Whether this is a field of an object that is named as the label."""
        return self.key.rpartition(".")[0].rpartition(".")[2] in ("label", "labels")

    @cached_property
    def mean_word_count(self) -> float:
        """The mean number of words in a non-empty cell; 1.5 unspaced characters count as one."""
        joined_text = " ".join(self.non_empty_cells)
        word_count = len(joined_text.split()) + len(_UNSPACED.findall(joined_text)) / 1.5
        return word_count / max(len(self.non_empty_cells), 1)

    @cached_property
    def distinct_letter_count(self) -> int:
        """The number of letters in the distinct cells.

        Prose is long and rarely repeats, so this also separates it from labels that contain spaces.
        """
        return sum(sum(map(str.isalpha, cell)) for cell in self.counts)

    @cached_property
    def is_time(self) -> bool:
        """Whether over 80% of the non-empty cells contain a date or a time."""
        time_count = sum(
            count
            for cell, count in self.counts.items()
            if len(cell) < 40 and _DATE_OR_TIME.search(cell)
        )
        return time_count > 0.8 * len(self.non_empty_cells)

    @cached_property
    def is_numeric(self) -> bool:
        return detect_decimal_mark(self.counts) is not None

    @cached_property
    def is_prose(self) -> bool:
        """Whether the cells are varied natural-language text of several words."""
        min_distinct_fraction = 0.05 if self.mean_word_count >= 8 else 0.3
        is_varied = len(self.counts) >= min_distinct_fraction * len(self.non_empty_cells)
        is_container = self.is_nested or all(
            cell[0] + cell[-1] in ("[]", "{}") for cell in self.counts
        )
        return (
            self.mean_word_count >= 3
            and is_varied
            and not (is_container or self.is_time or self.is_numeric)
        )

    @cached_property
    def is_flag(self) -> bool:
        """Whether all cells are boolean values, as listed in FLAGS."""
        values = {FLAGS.get(cell.casefold()) for cell in set(self.cells)}
        return bool(self.non_empty_cells) and None not in values

    @cached_property
    def is_metadata(self) -> bool:
        """Whether the column holds splits or times, or has a name such as `id` or `created_at`."""
        are_splits = bool(self.counts) and all(
            len(cell) < 12 and is_split_name(cell) for cell in self.counts
        )
        return are_splits or self.is_time or bool(_METADATA_NAME.fullmatch(self.key))

    @cached_property
    def has_metadata_values(self) -> bool:
        """Whether the values are workflow states, splits, times, ids or addresses."""
        values = {cell.casefold().replace("_", " ") for cell in self.counts}
        are_splits = all(value in SPLITS_BY_WORD for value in values)
        are_keys = all(map(_KEY_VALUE.fullmatch, values))
        return bool(values) and (
            are_splits or are_keys or self.is_time or values <= _WORKFLOW_STATES
        )

    @cached_property
    def has_classes(self) -> bool:
        """Whether the values repeat, or their parts do where a cell holds several labels."""
        if len(set(self.cells)) < 2 or (self.is_prose and self.mean_word_count >= 8):
            return False
        if len(self.counts) <= max(len(self.non_empty_cells) / 2, 2):
            return True
        if self.is_numeric or self.is_prose:
            return False
        parts = Counter(
            part for cell in self.non_empty_cells for part in re.split(r"\s*[|;,#]\s*", cell)
        )
        return len(parts) <= parts.total() / 4

    @cached_property
    def is_measurement(self) -> bool:
        """Whether the cells are numbers other than row counters and ids."""
        if not self.is_numeric or len(self.counts) < 2:
            return False
        if not all(map(str.isdigit, self.counts)):
            return not any("E+" in cell.upper() for cell in self.counts)
        values = list(map(int, self.non_empty_cells))
        return values not in (sorted(values), sorted(values)[::-1]) and max(values) < 10**9

    @cached_property
    def is_key(self) -> bool:
        """Whether the cells are long integers, such as user ids."""
        return all(map(str.isdigit, self.counts)) and (
            sum(len(cell) >= 5 for cell in self.non_empty_cells) > 0.9 * len(self.non_empty_cells)
        )

    @cached_property
    def word_occurrences(self) -> tuple[Array, Array]:
        """The row index and the word index of each distinct word in each row."""
        row_words = [
            set(re.findall(r"\w+", _UNSPACED.sub(r" \g<0> ", cell.lower()))) for cell in self.cells
        ]
        rows = np.arange(len(row_words)).repeat(list(map(len, row_words)))
        words = [word for distinct_words in row_words for word in distinct_words]
        return rows, np.unique(words, return_inverse=True)[1]

    def format_examples(self) -> str:
        """Return the most frequent values and the fraction of non-empty cells, for a message."""
        if not self.counts:
            return "empty"
        examples = [
            cell if len(cell) <= 50 else f"{cell[:47]}..." for cell, _ in self.counts.most_common(3)
        ]
        description = f"such as {', '.join(map(repr, examples))}"
        if self.fill_fraction > 0.995:
            return description
        return f"filled in {self.fill_fraction:.0%} of the rows, {description}"


def is_predictable_from(flag: ColumnProfile, text: ColumnProfile) -> bool | None:
    """Return whether the words in `text` predict the boolean column `flag`.

    Each row is scored by leave-one-out means of the flag over its words, and the scores are tested
    for correlation with the flag. The result is None if either value has under 5 rows.
    """
    targets = np.array([FLAGS[cell.casefold()] for cell in flag.cells], float)
    if min(targets.sum(), len(targets) - targets.sum()) < 5:
        return None
    rows, words = text.word_occurrences
    centred = (targets - targets.mean())[rows]
    word_scores = (np.bincount(words, centred)[words] - centred) / (np.bincount(words)[words] + 1)
    row_scores = np.bincount(rows, word_scores, len(targets))
    return (
        bool(row_scores.std()) and np.corrcoef(row_scores, targets)[0, 1] * len(targets) ** 0.5 > 2
    )

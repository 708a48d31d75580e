"""Rows of a text and any number of labels, one a cell: `text,label,label,...`."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from textmill.io.tables import FileMetadata, Table, format_cell

_MAX_LABEL_WORDS = 5
_MIN_MULTILABEL_ROWS = 2


def find_first_label_column(rows: Sequence[Sequence[str]], named_count: int) -> int | None:
    """Return the index of the column in which each row's labels start, if their number varies.

    The columns after it have no name, so `named_count` is the header's width, or 0 without one. An
    unquoted delimiter also widens a row, but leaves a text fragment in the first label's column.
    """
    widths = [max((index + 1 for index, cell in enumerate(row) if cell), default=0) for row in rows]
    first_index = (named_count or min((width for width in widths if width > 1), default=0)) - 1
    label_lists = [row[first_index:width] for row, width in zip(rows, widths, strict=True)]
    long_lists = [labels for labels in label_lists if len(labels) > 1]
    if first_index < 1 or len(long_lists) < _MIN_MULTILABEL_ROWS:
        return None
    counts = Counter(label for labels in label_lists for label in labels)
    first_labels = {labels[0] for labels in label_lists if labels}
    later_labels = [label for labels in long_lists for label in labels[1:]]
    are_sets = all(all(labels) and are_labels(labels) for labels in long_lists)
    distinct_count = sum(len(set(labels)) == len(labels) for labels in long_lists)
    recurring_count = sum(counts[labels[0]] > 1 for labels in long_lists)
    shared_count = sum(label in first_labels for label in later_labels)
    is_ragged = (
        are_sets
        and min(distinct_count, recurring_count) >= 0.8 * len(long_lists)
        and shared_count >= 0.3 * len(later_labels)
    )
    return first_index if is_ragged else None


def are_labels(cells: Sequence[Any]) -> bool:
    """Return whether each of `cells` is short enough to be a label."""
    return all(len(format_cell(cell).split()) <= _MAX_LABEL_WORDS for cell in cells)


def describe_label_columns(source: str, names: list[str]) -> FileMetadata:
    """Return the metadata that gives the first of the columns `names` the labels of all."""
    return FileMetadata(
        notes=[f"{source}: read the cells from '{names[0]}' to the end of each row as its labels."],
        derived={names[0]: partial(_collect_labels, names)},
        merged_columns=set(names[1:]),
    )


def _collect_labels(names: list[str], table: Table) -> list[list[str]]:
    """Return the labels of each row. In an over-wide row, the last column lists the remainder."""
    return [
        [
            label
            for cell in row
            for item in (cell if isinstance(cell, list) else [cell])
            if (label := format_cell(item).strip())
        ]
        for row in zip(*(table.columns[name] for name in names), strict=True)
    ]

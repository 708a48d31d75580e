"""Reading of label columns, and application of the `cuts` and `labels` settings."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from textmill.core.arrow import to_arrow
from textmill.core.lazy import Array, np
from textmill.core.notes import Notes
from textmill.corpus.corpus import Corpus
from textmill.corpus.datasets import Cuts, LabelMap
from textmill.corpus.label_parsing import decode_labels
from textmill.corpus.label_spellings import count_names, find_aliases, replace_aliases
from textmill.corpus.profiles import FLAGS
from textmill.io.tables import Table
from textmill.tasks.base import Label, Task, join_labels, make_label_key, parse_numeric_labels


@dataclass
class LabelledRows:
    """A corpus with its raw labels. Only the task determines whether a cell is a set or a class."""

    corpus: Corpus
    labels: list[Label | None]

    def filter_rows(self, keep_mask: Array) -> LabelledRows:
        """Return the rows for which `keep_mask` is true."""
        if keep_mask.all():
            return self
        return LabelledRows(self.corpus.take(keep_mask), list(compress(self.labels, keep_mask)))

    def to_corpus(self, task: Task, allow_unlabelled: bool = False) -> Corpus:
        """Return the corpus with a `label` column that `task` has parsed.

        With `allow_unlabelled`, an empty cell is an unlabelled row instead of an empty label set.
        """
        parsed_labels = {label: task.parse_label(label) for label in set(self.labels)}
        if task.classes and not task.continuous:  # a fitted task: `billing.` becomes `billing`
            aliases = find_aliases(
                count_names((label, 1) for label in parsed_labels.values()), task.classes
            )
            parsed_labels = {
                label: replace_aliases(names, aliases) for label, names in parsed_labels.items()
            }
        if allow_unlabelled:
            parsed_labels[None] = None
        # A sentinel label sets the column's type even if all labels are missing.
        column = to_arrow([*map(parsed_labels.get, self.labels), task.parse_label(None)])[:-1]
        return self.corpus.with_columns({"label": column})


def read_labels(table: Table, names: list[str], decode: bool = True) -> list[Label | None]:
    """Return each row's label from the columns `names`, or None for an unlabelled row.

    Several columns hold either one label each, or 0/1 indicators of the classes that they are named
    for. With `decode`, lists and objects in a single column are parsed.
    """
    if not names:
        return [None] * len(table)
    if len(names) == 1:
        cells, texts = table.get_cells(names[0]), table.get_texts(names[0])
        values = [
            text if isinstance(cell, str) else cell for cell, text in zip(cells, texts, strict=True)
        ]
        if decode:
            return decode_labels(values, table.metadata.class_names.get(names[0], ()))
        return [text if text.strip() else None for text in texts]
    distinct_cells = {cell.strip().casefold() for name in names for cell in table.get_texts(name)}
    if distinct_cells.isdisjoint(FLAGS.keys() - {""}):  # each column holds a label, or none
        rows = zip(*(map(str.strip, table.get_texts(name)) for name in names), strict=True)
        return [tuple(dict.fromkeys(filter(None, row))) for row in rows]
    label_sets: list[list[str]] = [[] for _ in table.lines]
    for name in names:
        for row, cell in enumerate(table.get_texts(name)):
            if (flag := FLAGS.get(cell.strip().casefold())) is None:
                raise table.create_row_error(
                    row, f"with several label columns each holds 0 or 1, but '{name}' has '{cell}'"
                )
            if flag:
                label_sets[row].append(name)
    return list(map(tuple, label_sets))


def _apply_cuts(value: float, cuts: Cuts) -> str:
    is_above_middle = value > (cuts.at[0] + cuts.at[-1]) / 2
    return cuts.labels[(bisect_right if is_above_middle else bisect_left)(cuts.at, value)]


def map_labels(
    rows: LabelledRows, mapping: LabelMap, notes: Notes, cuts: Cuts | None = None
) -> LabelledRows:
    """Return `rows` with their labels binned by `cuts` and then replaced by `mapping`.

    A row whose label maps to an empty list is dropped. One that maps to several labels is repeated
    for each, and is excluded from evaluation.
    """
    if not (mapping or cuts):
        return rows
    targets_by_key = {
        make_label_key(source): list(map(str, target if isinstance(target, list) else [target]))
        for source, target in mapping.items()
    }

    votes = (vote for row in rows.corpus["votes"] for vote in row) if "votes" in rows.corpus else ()
    raw_labels = (join_labels(label) for label in set(rows.labels) if label)
    values = parse_numeric_labels([*raw_labels, *votes]) if cuts and cuts.at else {}

    def map_name(name: str) -> list[str]:
        name = _apply_cuts(values[name], cuts) if cuts and name in values else name
        return targets_by_key.get(make_label_key(name), [name])

    def map_names(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(mapped for name in names for mapped in map_name(name))

    def map_label(label: Label | None) -> Sequence[Label | None]:
        if isinstance(label, str):
            return map_name(label)
        set_targets = targets_by_key.get(make_label_key(join_labels(label or "")))
        if set_targets is None:
            return [label and map_names(label)]
        return [(name,) for name in set_targets] if label else set_targets

    mapped_labels = {label: map_label(label) for label in set(rows.labels)}
    copy_counts = np.array([len(mapped_labels[label]) for label in rows.labels], int)
    notes.add_count(
        "Left out {:,} rows whose label is mapped to nothing.", int((copy_counts == 0).sum())
    )
    corpus = rows.corpus.take(np.arange(len(copy_counts)).repeat(copy_counts))
    new_columns: dict[str, Any] = {
        "scored": (copy_counts == 1).repeat(copy_counts) & corpus.is_evaluable
    }
    if "votes" in corpus:
        new_columns["votes"] = list(map(map_names, corpus["votes"]))
    labels = [mapped for label in rows.labels for mapped in mapped_labels[label]]
    return LabelledRows(corpus.with_columns(new_columns), labels)


def has_label(labels: Array) -> Array:
    """Return whether each of `labels` is not None."""
    return np.fromiter((label is not None for label in labels), bool, len(labels))


def format_label_cells(corpus: Corpus) -> list[str | None]:
    """Return each row's label as a spreadsheet cell, or None for an unlabelled row."""
    return [None if label is None else join_labels(label) for label in corpus["label"]]

"""Normalisation of label spellings and detection of class hierarchies."""

import json
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import msgspec

from textmill.core.errors import TextmillError, format_list
from textmill.core.notes import Notes
from textmill.core.spool import Spool
from textmill.corpus.corpus import DEV, TRAIN
from textmill.corpus.label_spellings import (
    compute_undecorated_key,
    count_names,
    find_aliases,
    find_ambiguous_prefix,
    replace_aliases,
)
from textmill.corpus.labels import LabelledRows
from textmill.corpus.locations import format_locations
from textmill.corpus.plausibility import RAW_LABELS_HINT, is_json_or_xml
from textmill.corpus.schema import Schema
from textmill.tasks.base import MAX_CLASSES, Label, join_labels, make_label_key
from textmill.tasks.detection import find_separator
from textmill.tasks.label_paths import find_parents
from textmill.training.ingest_spec import IngestSpec

BatchesBySplit = Mapping[str, Iterable[LabelledRows]]
_MAX_MERGE_NOTES = 20
_MIN_SENTENCE_WORDS = 8
_MIN_SENTENCE_COUNT = 10


def interpret_labels(
    spec: IngestSpec, splits: BatchesBySplit, schema: Schema, notes: Notes
) -> tuple[BatchesBySplit, Schema]:
    """Return `splits` with one spelling for each label, and `schema` with the parents of paths.

    Raises if the labels cannot plausibly be classes. Labels that `labels.map` names are left to it.
    """
    if spec.dataset.reader.get("raw_labels") or (spec.task and spec.task.name == "regression"):
        return splits, schema
    row_counts = {split_name: Counter[Label | None]() for split_name in splits}
    for split_name, batches in splits.items():
        for rows in batches:
            row_counts[split_name].update(rows.labels)
    training_counts = row_counts.get(TRAIN, Counter()) + row_counts.get(DEV, Counter())
    mapped_keys = set(map(make_label_key, spec.label_map))
    name_counts = {
        name: row_count
        for name, row_count in count_names(training_counts.items()).items()
        if make_label_key(name) not in mapped_keys
    }
    if len(name_counts) > 2 * MAX_CLASSES:  # numbers, or an error that the task reports
        return splits, schema
    _check_labels_are_names(name_counts, splits.get(TRAIN, ()))

    aliases = find_aliases(name_counts)
    classes = list(dict.fromkeys(aliases.get(name, name) for name in name_counts))
    _check_prefixes(classes)
    if separator := find_separator(classes) or find_separator(
        set(map(compute_undecorated_key, classes))
    ):
        aliases = _find_aliases_in_cells(name_counts, separator, aliases)
    elif not spec.task or spec.task.name == "single":
        schema = _add_parents(schema, classes, training_counts, notes)
    for split_name in splits.keys() - {TRAIN, DEV}:
        aliases = find_aliases(count_names(row_counts[split_name].items()), classes) | aliases
    if not aliases:
        return splits, schema
    _describe_merges(aliases, notes)
    normalised_splits = {
        split_name: Spool(
            LabelledRows(rows.corpus, [replace_aliases(label, aliases) for label in rows.labels])
            for rows in batches
        )
        for split_name, batches in splits.items()
    }
    return normalised_splits, schema


def _find_aliases_in_cells(
    cell_counts: Mapping[str, int], separator: str, cell_aliases: Mapping[str, str]
) -> dict[str, str]:
    """Return the replacement for each cell that joins labels, one of which is an alias."""
    members = {
        cell: tuple(map(str.strip, cell_aliases.get(cell, cell).split(separator)))
        for cell in cell_counts
    }
    aliases = find_aliases(
        count_names((members[cell], count) for cell, count in cell_counts.items())
    )
    return dict(cell_aliases) | {
        cell: separator.join(aliases.get(name, name) for name in names)
        for cell, names in members.items()
        if aliases.keys() & names
    }


def _add_parents(
    schema: Schema, classes: Collection[str], labels: Iterable[Label | None], notes: Notes
) -> Schema:
    has_sets = any(isinstance(label, tuple) and len(label) > 1 for label in labels)
    if has_sets or not (parents := find_parents(classes)):
        return schema
    child = next(name for name in classes if make_label_key(name) in parents)
    parent = parents[make_label_key(child)]
    notes.add_messages(
        f"The labels are paths: '{child}' is one class, below '{parent}'. If a cell holds several "
        "labels instead: -S task=multilabel"
    )
    return msgspec.structs.replace(schema, parents=parents)


def _describe_merges(aliases: Mapping[str, str], notes: Notes) -> None:
    groups: dict[str, list[str]] = {}
    for alias, label in sorted(aliases.items(), key=lambda item: item[::-1]):
        groups.setdefault(label, []).append(repr(alias))
    for label in list(groups)[:_MAX_MERGE_NOTES]:
        notes.add_messages(f"Read {format_list(groups[label], 8)} as the label '{label}'.")
    notes.add_count(
        "Merged the spellings of {:,} more labels.", max(len(groups) - _MAX_MERGE_NOTES, 0)
    )
    notes.add_messages(RAW_LABELS_HINT)


def _check_prefixes(classes: Collection[str]) -> None:
    if prefixed := find_ambiguous_prefix(classes):
        label, bare_label = next(iter(prefixed.items()))
        assignment = shlex.quote(f"labels.map={json.dumps(prefixed, ensure_ascii=False)}")
        raise TextmillError(
            f"Are '{label}' and '{bare_label}' one class? {len(prefixed):,} labels add that prefix "
            f"to another label.\nTo merge them: -S {assignment}\n{RAW_LABELS_HINT}"
        )


def _check_labels_are_names(row_counts: Mapping[str, int], batches: Iterable[LabelledRows]) -> None:
    """Raise if a label is JSON or XML, or if most are sentences that only one row has."""
    if name := next(filter(is_json_or_xml, row_counts), None):
        raise TextmillError(
            f"{_locate_label(name, batches)} has the label {name[:100]!r}, which looks like JSON "
            "or XML. Correct the cell, or name the field that holds the class, as in --label "
            rf"COLUMN.FIELD.\count{RAW_LABELS_HINT}"
        )
    sentences = [
        name
        for name, row_count in row_counts.items()
        if row_count == 1 and len(name.split()) >= _MIN_SENTENCE_WORDS
    ]
    is_mostly_sentences = len(sentences) >= max(_MIN_SENTENCE_COUNT, len(row_counts) / 2)
    if is_mostly_sentences and not find_separator(row_counts):
        raise TextmillError(
            f"{_locate_label(sentences[0], batches)} has the label {sentences[0][:100]!r}, one of "
            f"{len(sentences):,} sentences that no other row has. Leave only the class in each "
            rf"cell, or name another column with --label.\count{RAW_LABELS_HINT}"
        )


def _locate_label(name: str, batches: Iterable[LabelledRows]) -> str:
    """Return the file and line of the first row with the label `name`, as a sentence's subject."""
    for rows in batches:
        for row, label in enumerate(rows.labels):
            if name in join_labels(label or ""):
                corpus = rows.corpus.take(slice(row, row + 1))
                return format_locations(corpus, True)[0] if "line" in corpus else f"Row {row + 1}"
    return "A row"

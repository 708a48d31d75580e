"""Application of the `labels` settings and the fix sheet to batches of rows."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain

from textmill.components.registry import Step
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.lazy import np
from textmill.core.notes import Notes
from textmill.corpus.corpus import DEV, TRAIN
from textmill.corpus.datasets import LabelMap
from textmill.corpus.label_corrections import FixSheet
from textmill.corpus.labels import LabelledRows, map_labels
from textmill.corpus.reading import DataSetReader
from textmill.corpus.schema import Schema
from textmill.resources.loader import ResourceLoader
from textmill.tasks.base import (
    Label,
    create_task,
    join_labels,
    make_label_key,
)
from textmill.training.distant import apply_distant_labels, label_by_lexicon
from textmill.training.ingest_spec import ExtraDataSet, IngestSpec

TRAINING_SPLITS = (TRAIN, DEV)


@dataclass
class BatchTransformer:
    """Applies the `labels` settings and the fix sheet to one batch at a time."""

    spec: IngestSpec
    schema: Schema
    multilabel_step: Step | None
    fixes: FixSheet | None
    notes: Notes

    def __post_init__(self) -> None:
        self._unmatched_keys = {make_label_key(key): key for key in self.spec.label_map}

    def transform_batch(self, split_name: str, rows: LabelledRows) -> LabelledRows:
        spec, notes = self.spec, self.notes
        if split_name in TRAINING_SPLITS:
            rows = _drop_zero_weights(rows, notes)
            rows = _drop_empty_texts(rows, self.schema, notes)
            if self.multilabel_step:
                rows = _split_label_cells(rows, self.multilabel_step)
        if split_name == TRAIN:
            if spec.distant_cues != "none":
                rows = apply_distant_labels(rows, spec.distant_cues, notes)
            if spec.sentiment_plan:
                rows = label_by_lexicon(rows, spec.sentiment_plan, ResourceLoader(), notes)
            rows = _apply_label_map(rows, spec.label_map, self._unmatched_keys, notes)
        if split_name in TRAINING_SPLITS and self.fixes:
            rows = self.fixes.apply_fixes(rows, notes)
        if spec.out_of_scope_label:
            rows = _mark_out_of_scope(rows, spec.out_of_scope_label)
        return rows

    def check_labels_exist(
        self, training_batches: Iterable[LabelledRows], raw_labels: Collection[Label | None]
    ) -> None:
        """Raise if `labels.map` or `labels.out_of_scope` names a label that none of the
        transformed `training_batches` had."""
        if raw_labels:
            _check_keys_matched("labels.map", self._unmatched_keys.values(), raw_labels)
        label = self.spec.out_of_scope_label
        if label and all(rows.corpus["in_scope"].all() for rows in training_batches):
            _check_keys_matched("labels.out_of_scope", [label], raw_labels)


def _drop_zero_weights(rows: LabelledRows, notes: Notes) -> LabelledRows:
    if (weights := rows.corpus.weights) is None:
        return rows
    notes.add_count("Left out {:,} rows whose weight is 0.", int((weights == 0).sum()))
    return rows.filter_rows(weights > 0)


def _drop_empty_texts(rows: LabelledRows, schema: Schema, notes: Notes) -> LabelledRows:
    if schema.roles.features:  # a row may consist of feature columns only
        return rows
    has_text = rows.corpus.has_text()
    notes.add_count("Left out {:,} rows whose text is empty.", int((~has_text).sum()))
    return rows.filter_rows(has_text)


def _split_label_cells(rows: LabelledRows, multilabel_step: Step) -> LabelledRows:
    parse_label = cache(create_task(multilabel_step).parse_label)
    return LabelledRows(rows.corpus, [label and parse_label(label) for label in rows.labels])


def _mark_out_of_scope(rows: LabelledRows, out_of_scope_label: str) -> LabelledRows:
    """Return `rows` with an `in_scope` column, and out-of-scope rows unlabelled: they form no
    class, and only train the novelty detector."""
    out_of_scope_key = make_label_key(out_of_scope_label)
    mask = [make_label_key(join_labels(label or "")) != out_of_scope_key for label in rows.labels]
    labels = [
        label if is_in_scope else None for label, is_in_scope in zip(rows.labels, mask, strict=True)
    ]
    return LabelledRows(rows.corpus.with_columns({"in_scope": np.array(mask, bool)}), labels)


def _apply_label_map(
    rows: LabelledRows, label_map: LabelMap, unmatched_keys: dict[str, str], notes: Notes
) -> LabelledRows:
    """Return `rows` with `label_map` applied, and remove their labels from `unmatched_keys`."""
    if unmatched_keys:
        for label in set(rows.labels):
            class_names = label if isinstance(label, tuple) else ()
            for name in (join_labels(label or ""), *class_names):
                unmatched_keys.pop(make_label_key(name), None)
    return map_labels(rows, label_map, notes)


def _check_keys_matched(
    location: str, unmatched_keys: Iterable[str], labels: Iterable[Label | None]
) -> None:
    """Raise for the first of `unmatched_keys`, if any, listing `labels` as the choices."""
    for key in unmatched_keys:
        choices = sorted({join_labels(label) for label in labels if label})
        raise make_unknown_name_error("label", key, choices, location)


def read_extra_dataset(
    extra: ExtraDataSet, schema: Schema, column_names: Collection[str], notes: Notes
) -> Iterator[LabelledRows]:
    """Yield the batches of `extra` as non-evaluable training rows with only `column_names`."""
    reader, seen_labels = DataSetReader(extra.dataset), set[Label | None]()
    unmatched_keys = {make_label_key(key): key for key in extra.label_map}
    for raw_rows in chain.from_iterable(map(reader.read_split, extra.parts)):
        seen_labels.update(raw_rows.labels)
        rows = _apply_label_map(raw_rows, extra.label_map, unmatched_keys, Notes())
        row_count, text_column_count = len(rows.corpus), len(rows.corpus.text_columns)
        if text_column_count != len(schema.roles.text):
            raise TextmillError(
                f"labels.also: '{extra.name}' has another number of text columns: "
                f"{text_column_count}, where the training data has {len(schema.roles.text)}."
            )
        notes.add_count(f"Also training on {{:,}} rows of {extra.name}.", row_count)
        corpus = rows.corpus.select(
            name for name in rows.corpus.column_types if name in column_names
        )
        overrides = {"part": [TRAIN] * row_count, "scored": np.zeros(row_count, bool)}
        yield LabelledRows(corpus.with_columns(overrides), rows.labels)
    _check_keys_matched(f"labels.also.{extra.name}.map", unmatched_keys.values(), seen_labels)

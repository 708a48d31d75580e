"""The ingest stage: read a data set's files into one corpus, and determine the task."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import msgspec

from textmill.components.registry import Step
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import pa
from textmill.core.notes import Notes
from textmill.core.spool import Spool
from textmill.corpus.corpus import TRAIN, Corpus
from textmill.corpus.datasets import Columns
from textmill.corpus.journal_state import JournalState
from textmill.corpus.label_corrections import FixSheet
from textmill.corpus.labels import LabelledRows, map_labels
from textmill.corpus.manual_labels import (
    build_class_name_rows,
    collect_sheet_labels,
    is_descriptive_name,
)
from textmill.corpus.precedence import (
    ManualLabels,
    count_conflicts,
    describe_conflicts,
    drop_superseded_rows,
)
from textmill.corpus.reading import DataSetReader
from textmill.corpus.renaming import read_class_parents, read_class_renames, rename_row_labels
from textmill.corpus.schema import Schema
from textmill.tasks.base import (
    Label,
    Task,
    create_task,
    group_label_variants,
    make_label_key,
)
from textmill.training.ingest_spec import IngestSpec
from textmill.training.label_interpretation import interpret_labels
from textmill.training.label_settings import (
    TRAINING_SPLITS,
    BatchTransformer,
    read_extra_dataset,
)
from textmill.training.runtime import Runtime
from textmill.training.task_inference import detect_multilabel_step, infer_task_step


@dataclass
class IngestResult:
    """The ingested rows, as batches, so that they can be saved without loading them all at once."""

    batches: Callable[[], Iterator[Corpus]]
    schema: Schema
    task: Step
    notes: list[str]

    @cached_property
    def corpus(self) -> Corpus:
        return Corpus.from_batches(self.batches())


def ingest_dataset(spec: IngestSpec, runtime: Runtime) -> IngestResult:
    """Read the files of `spec.dataset`, and return their rows with the schema and the task."""
    dataset = spec.dataset
    if not dataset.train and spec.needs_labels and not spec.extra_datasets:
        raise TextmillError(
            "There is nothing to train on. Give a file, or a data set with --dataset."
        )
    reader = DataSetReader(dataset, time_format=spec.time_format, applies_journal_renames=False)
    journal = reader.journal_state
    if journal.classes or journal.entries or not spec.needs_labels or spec.distant_cues != "none":
        reader.labels = None  # the label column is optional
    splits = {name: Spool(reader.read_split(name)) for name in dataset.list_files_by_split()}
    sheets = reader.sheet_tables
    sheet_labels = collect_sheet_labels(sheets, splits[TRAIN]) if sheets else None
    has_pool = dataset.classes is not None or dataset.find_journals() or sheet_labels
    schema = reader.schema or Schema(roles=Columns(text=["text"]))
    classes = journal.classes if has_pool else None
    return build_ingest_result(spec, splits, schema, reader.notes, classes, journal, sheet_labels)


def build_ingest_result(
    spec: IngestSpec,
    splits: Mapping[str, Iterable[LabelledRows]],
    schema: Schema,
    notes: Notes,
    classes: Mapping[str, str] | None,
    journal: JournalState | None = None,
    sheet_labels: Mapping[str, list[Label]] | None = None,
) -> IngestResult:
    """Resolve each row's label, apply the `labels` settings, infer the task, and return the result.

    `splits` holds the batches of each split by name, and is iterated several times. `classes` maps
    class names to descriptions; unless it is None, unlabelled rows form the unlabelled pool.
    """
    dataset, journal = spec.dataset, journal or JournalState()

    # 1. Resolve spellings, superseded rows, manual labels and class renames.
    splits, schema = interpret_labels(spec, splits, schema, notes)
    splits, manual_labels = _apply_manual_labels(spec, splits, schema, journal, sheet_labels, notes)
    raw_label_counts = Counter(
        label for name in TRAINING_SPLITS for rows in splits.get(name, ()) for label in rows.labels
    )

    # 2. Apply the `labels` settings and the fix sheet to each split.
    multilabel_step = detect_multilabel_step(spec, raw_label_counts)
    fixes = None
    if dataset.fixes:
        fixes = FixSheet(dataset.resolve_path(dataset.fixes), manual_labels.rename_label)
    transformer = BatchTransformer(spec, schema, multilabel_step, fixes, notes)
    empty_corpus = Corpus.from_columns({"text0": [], "id": [], "part": []})
    statistics = _CorpusStatistics(empty_corpus.column_types)

    def transform_split(name: str) -> Spool[LabelledRows]:
        batches = (transformer.transform_batch(name, rows) for rows in splits[name])
        return Spool(statistics.record_batches(name, batches))

    training_batches = transform_split(TRAIN)
    transformer.check_labels_exist(training_batches, raw_label_counts)
    other_splits = [transform_split(name) for name in splits if name != TRAIN]

    # 3. Read the additional training data sets.
    extra_splits = []
    for extra in spec.extra_datasets:
        extra_batches = read_extra_dataset(extra, schema, statistics.column_types, notes)
        extra_splits.append(Spool(statistics.record_batches(TRAIN, extra_batches)))
    notes.add_messages(*describe_conflicts(statistics.conflict_counts))
    if fixes:
        notes.add_messages(*fixes.describe_unapplied())

    # 4. Determine the task and the class hierarchy.
    task_step = infer_task_step(spec, multilabel_step, statistics.label_counts, schema, notes)
    if task_step.name == "single":
        classes_path = dataset.get_classes_path()
        parents = schema.parents | (read_class_parents(classes_path) if classes_path else {})
        schema = msgspec.structs.replace(schema, parents=journal.rename_parents(parents))

    # 5. Add class names and descriptions as training rows.
    class_name_batches = []
    has_pool = classes is not None or spec.uses_unlabelled_pool
    if has_pool and statistics.row_count and task_step.name != "regression":
        descriptions = _select_class_descriptions(
            spec, classes or {}, statistics.label_counts, create_task(task_step), notes
        )
        text_columns = (f"text{index}" for index in range(len(schema.roles.text)))
        name_rows = build_class_name_rows(descriptions, text_columns)
        mapped_rows = map_labels(name_rows, spec.label_map, Notes())
        class_name_batches = list(statistics.record_batches(TRAIN, [mapped_rows]))

    def iter_batches() -> Iterator[Corpus]:
        task = create_task(task_step)
        batches = chain(training_batches, *extra_splits, class_name_batches, *other_splits)
        for rows in batches if statistics.row_count else [LabelledRows(empty_corpus, [])]:
            allows_unlabelled = bool(class_name_batches) and rows.corpus["part"][0] == TRAIN
            aligned_corpus = rows.corpus.align_columns(statistics.column_types)
            yield LabelledRows(aligned_corpus, rows.labels).to_corpus(task, allows_unlabelled)

    return IngestResult(iter_batches, schema, task_step, notes.format_messages())


def _apply_manual_labels(
    spec: IngestSpec,
    splits: Mapping[str, Iterable[LabelledRows]],
    schema: Schema,
    journal: JournalState,
    sheet_labels: Mapping[str, list[Label]] | None,
    notes: Notes,
) -> tuple[dict[str, Iterable[LabelledRows]], ManualLabels]:
    """Return `splits` without superseded rows and with the labels and renames of the journal and
    the sheets applied, and the `ManualLabels` that applied them."""
    dataset, resolved = spec.dataset, dict(splits)
    if schema.roles.id and not dataset.authors:  # a published data set is left unchanged
        for name in TRAINING_SPLITS:
            if name in resolved:
                resolved[name] = drop_superseded_rows(resolved[name])
    classes_path = dataset.get_classes_path()
    manual_labels = ManualLabels(
        resolved[TRAIN],
        journal,
        sheet_labels,
        read_class_renames(classes_path) if classes_path else {},
        has_journal=bool(dataset.find_journals()),
    )
    resolved[TRAIN] = manual_labels.resolve_labels(notes)
    if journal.renames:
        for name in resolved.keys() - {TRAIN}:
            resolved[name] = Spool(
                rename_row_labels(rows, journal.renames) for rows in resolved[name]
            )
    return resolved, manual_labels


class _CorpusStatistics:
    """Totals over the batches that have passed through `record_batches`."""

    # Not a dataclass, which would evaluate the annotation and so import PyArrow with this module.
    def __init__(self, column_types: dict[str, pa.DataType]) -> None:
        self.column_types, self.row_count = column_types, 0
        self.label_counts = Counter[Label | None]()  # of the training splits
        self.conflict_counts = Counter[str]()

    def record_batches(
        self, split_name: str, batches: Iterable[LabelledRows]
    ) -> Iterator[LabelledRows]:
        """Update the totals, and yield the non-empty `batches`."""
        for rows in batches:
            self.row_count += len(rows.corpus)
            if split_name in TRAINING_SPLITS:
                self.label_counts.update(rows.labels)
                self.conflict_counts.update(count_conflicts(rows.corpus))
            if len(rows.corpus):
                self.column_types.update(rows.corpus.column_types)
                yield rows


def _select_class_descriptions(
    spec: IngestSpec,
    declared_classes: Mapping[str, str],
    label_counts: Counter[Label | None],
    task: Task,
    notes: Notes,
) -> dict[str, str]:
    """Return the descriptions, by name, of the classes whose names become training rows: all
    classes if there is an unlabelled pool, otherwise those without a labelled row."""
    observed_names = {
        make_label_key(name): name
        for name in group_label_variants(task.iter_class_names(filter(None, label_counts)))
    }
    out_of_scope_key = make_label_key(spec.out_of_scope_label or "")
    descriptions = {
        name: description
        for name, description in declared_classes.items()
        if make_label_key(name) != out_of_scope_key
    }
    if not (label_counts[None] or spec.dataset.find_journals()):
        return {
            name: description
            for name, description in descriptions.items()
            if make_label_key(name) not in observed_names
        }
    declared_keys = set(map(make_label_key, descriptions))
    undeclared_names = [name for key, name in observed_names.items() if key not in declared_keys]
    if undeclared_names and descriptions:
        formatted_names = format_list(map(repr, undeclared_names), 10)
        notes.add_messages(f"--classes does not list {formatted_names}, which some rows have.")
    opaque_names = [
        name
        for name, description in descriptions.items()
        if not (description or is_descriptive_name(name))
    ]
    if not observed_names and len(opaque_names) > len(descriptions) / 2:
        raise TextmillError(
            f"--classes: without labels, a name such as '{opaque_names[0]}' says nothing about its "
            "texts. Add a column 'description'."
        )
    return descriptions | dict.fromkeys(undeclared_names, "")

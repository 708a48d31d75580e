"""The divide stage: encode the labels, and split the corpus into training and test rows."""

from dataclasses import dataclass

import msgspec

from textmill.core.arrays import factorize_keys, to_object_array
from textmill.core.errors import TextmillError, format_list
from textmill.core.lazy import Array, np
from textmill.core.settings import Spec
from textmill.core.truncation import truncate_names
from textmill.corpus.corpus import DEV, TRAIN, Corpus
from textmill.corpus.labels import has_label
from textmill.corpus.near_duplicates import NearDuplicates
from textmill.corpus.schema import Schema
from textmill.corpus.split_candidates import CANDIDATE_PREFIX
from textmill.corpus.splits import (
    GROUP_PREFIX,
    Split,
    SplitMetadata,
    compute_group_keys,
    compute_row_keys,
    compute_topic_indices,
    is_among,
)
from textmill.inference.learner_spec import Learner, Search
from textmill.learners.methods import build_method
from textmill.learners.protocol import Method
from textmill.tasks.base import (
    LARGE_CLASS_COUNT,
    MAX_SCORES_IN_MEMORY,
    Task,
    create_task,
    make_label_key,
)
from textmill.training.encoded_labels import EncodedLabels
from textmill.training.folds import plan_splits
from textmill.training.group_detection import detect_groups
from textmill.training.ingestion import IngestResult
from textmill.training.leaks import check_feature_leaks
from textmill.training.runtime import Runtime
from textmill.training.time_detection import detect_time

HOLDOUT_NAME = "test"
_MAX_DISPLAYED_CLASSES = 20
_MIN_LABELS_TO_HOLD_OUT = 1000  # if the classes are also learnt from their names
_MAX_HELD_OUT_ROWS = 200_000
_TASK_DESCRIPTIONS = {"single": "one class a text", "multilabel": "any number of labels a text"}


class DivideSpec(Spec, frozen=True):
    test_fraction: float
    seed: int
    is_published: bool  # if so, test scores must stay comparable with published results
    labeller: Learner | None  # a `Method` may add classes or map labels; an engine cannot
    detect_groups: bool
    detect_time: bool
    time_format: str | None
    allow_features: list[str]


@dataclass
class SplitDataset:
    """The encoded corpus, with the row indices of its training and test sets."""

    corpus: Corpus  # with the labels mapped to the task's
    schema: Schema
    encoded_labels: EncodedLabels
    training_rows: Array  # for tuning and evaluation; excludes every test text
    final_rows: Array  # for the saved model
    test_sets: dict[str, Array]
    notes: list[str]
    near_duplicates: NearDuplicates
    is_repeated: Array  # whether the row is in a test file, and `final_rows` repeat its text

    def plan_validation_splits(self, search: Search) -> list[Split]:
        """Return the data set's development split if it has one, otherwise `plan_splits`."""
        metadata, rows = self.encoded_labels.split_metadata, self.training_rows
        development_rows = rows[(self.corpus["part"][rows] == DEV) & metadata.is_evaluable[rows]]
        if len(development_rows):
            return [metadata.make_split(rows, development_rows)]
        return plan_splits(self.encoded_labels, rows, search)


def split_dataset(spec: DivideSpec, runtime: Runtime, ingest_result: IngestResult) -> SplitDataset:
    """Return the corpus with encoded labels, split so that no test text is a training row."""
    method = build_method(spec.labeller) if spec.labeller else None
    needs_labels = method is None or method.needs_labels
    notes = list(ingest_result.notes)
    corpus, labels, near_duplicates = _encode_labels(ingest_result, method, notes)
    final_rows = corpus.find_split_rows(TRAIN, DEV)
    _check_classes(labels, final_rows, needs_labels, notes)
    notes.append(_describe_task(labels, final_rows))
    check_feature_leaks(corpus, labels, spec.allow_features)

    corpus, schema = _apply_detected_columns(spec, corpus, ingest_result.schema, labels, notes)
    metadata = labels.split_metadata
    corpus = corpus.with_columns({"unit": metadata.groups.view(np.int64)})

    # For a published test set only exact duplicates are excluded, to keep scores comparable.
    duplicate_keys = metadata.text_keys if spec.is_published else metadata.near_duplicate_keys
    if corpus.test_names:
        training_rows, test_sets = _split_by_test_files(corpus, labels, duplicate_keys)
    else:
        training_rows, test_sets = _split_by_holdout(corpus, labels, spec)
    if needs_labels and not labels.is_labelled[training_rows].any():
        raise TextmillError(
            "Every training text is also a test text, so no honest score is possible. "
            "Leave out --test, and a part of the file is held out."
        )

    is_repeated = np.zeros(len(corpus), bool)
    if corpus.test_names and (copy_count := len(final_rows) - len(training_rows)):
        test_rows = corpus.find_split_rows(*corpus.test_names)
        is_repeated[test_rows] = is_among(duplicate_keys[test_rows], duplicate_keys[final_rows])
        notes.append(
            f"{copy_count:,} training rows repeat a test text, or nearly. Such a test text is "
            "scored by a fit without them."
        )
    return SplitDataset(
        corpus=corpus,
        schema=schema,
        encoded_labels=labels,
        training_rows=training_rows,
        final_rows=final_rows,
        test_sets=test_sets,
        notes=notes,
        near_duplicates=near_duplicates,
        is_repeated=is_repeated,
    )


def _encode_labels(
    ingest_result: IngestResult, method: Method | None, notes: list[str]
) -> tuple[Corpus, EncodedLabels, NearDuplicates]:
    """Return the corpus with `method`'s label mapping applied, its encoded labels, and its
    near-duplicate clusters."""
    corpus, task = ingest_result.corpus, create_task(ingest_result.task)
    labels, training_rows = corpus["label"].copy(), corpus.find_split_rows(TRAIN, DEV)
    raw_labels = sorted(set(labels) - {None})
    index_by_label = {label: index for index, label in enumerate(raw_labels)}
    raw_label_indices = np.array([index_by_label.get(label, -1) for label in labels], np.int64)
    if method:
        task_labels = to_object_array([*map(method.task_label, raw_labels), None])
        labels[training_rows] = task_labels[raw_label_indices[training_rows]]
        corpus = corpus.with_columns({"label": labels})

    is_labelled = has_label(labels)
    training_labels = labels[training_rows][is_labelled[training_rows]]
    method_classes = _get_method_classes(method, task, training_labels) if method else []
    notes += task.fit_classes([*training_labels, *method_classes])
    in_unlabelled_pool = _find_unlabelled_pool(corpus, training_rows, raw_label_indices < 0, notes)

    text_keys = compute_row_keys(corpus)
    near_duplicates = NearDuplicates.from_corpus(corpus, text_keys)
    split_metadata = SplitMetadata(
        text_keys,
        near_duplicates.cluster_keys,
        compute_group_keys(corpus, near_duplicates.cluster_keys),
        corpus.is_evaluable & is_labelled,
        corpus.get("time"),
    )
    encoded_labels = EncodedLabels(
        task_step=ingest_result.task,
        task=task,
        targets=task.encode_labels(labels.tolist()),
        is_labelled=is_labelled,
        raw_labels=raw_labels,
        raw_label_indices=raw_label_indices,
        split_metadata=split_metadata,
        is_class_name=corpus.is_class_name,
        in_unlabelled_pool=in_unlabelled_pool,
        topics=compute_topic_indices(corpus),
        weights=corpus.weights,
    )
    return corpus, encoded_labels, near_duplicates


def _get_method_classes(method: Method, task: Task, training_labels: Array) -> list[str]:
    """Return the classes that `method` adds to those of `training_labels`."""
    classes = method.classes()
    if classes and len(training_labels) and method.calibrated:
        # A method that learns from the labels must not add its classes to an unrelated label set.
        training_keys = set(map(make_label_key, task.iter_class_names(set(training_labels))))
        if training_keys.isdisjoint(map(make_label_key, classes)):
            return []
    return classes


def _find_unlabelled_pool(
    corpus: Corpus, training_rows: Array, is_unlabelled: Array, notes: list[str]
) -> Array:
    """Return the mask of the unlabelled pool, and append the unlabelled row counts to `notes`."""
    out_of_scope_count = int((~corpus["in_scope"]).sum()) if "in_scope" in corpus else 0
    if out_of_scope_count:
        notes.append(
            f"{out_of_scope_count:,} rows are out of scope: they show what to flag as unfamiliar."
        )
    in_pool = np.zeros(len(corpus), bool)
    if corpus.is_class_name.any():
        in_pool[training_rows] = is_unlabelled[training_rows]
        if out_of_scope_count:
            in_pool &= corpus["in_scope"]
    if in_pool.any():
        notes.append(f"{in_pool.sum():,} rows have no label: they are the pool.")
    if unused_count := int(is_unlabelled.sum() - in_pool.sum()) - out_of_scope_count:
        notes.append(
            f"{unused_count:,} rows have no label, and are not scored or used as examples."
        )
    return in_pool


def _check_classes(
    labels: EncodedLabels, rows: Array, needs_labels: bool, notes: list[str]
) -> None:
    """Raise if `rows` have too few labels or classes, and note the classes with a single row."""
    task, targets = labels.task, labels.targets[rows[labels.is_labelled[rows]]]
    if needs_labels and not len(targets):
        raise TextmillError(
            "No training row has a label. Is the label column the right one? To start from "
            "the classes' names: --classes FILE"
        )
    if len(task.classes) < (2 if task.exclusive else 1):
        raise TextmillError(
            f"The training rows have only one class ({format_list(task.classes)}), and a "
            "classifier needs two."
        )
    if task.exclusive and not labels.is_class_name.any():
        class_sizes = np.bincount(targets, minlength=len(task.classes))
        if singletons := [repr(task.classes[index]) for index in np.flatnonzero(class_sizes == 1)]:
            notes.append(
                f"Only one row has the label {format_list(singletons, 10)}: too few to learn well."
            )


def _describe_task(labels: EncodedLabels, rows: Array) -> str:
    """Return a note with the task type, and the target range or class sizes in `rows`."""
    task, targets = labels.task, labels.targets[rows[labels.is_example[rows]]]
    if task.continuous:
        value_range = f", from {targets.min():g} to {targets.max():g}" if len(targets) else ""
        return f"Task: {task.shape}{value_range}."
    class_count = len(task.classes)
    sizes = np.bincount(targets, minlength=class_count) if task.exclusive else targets.sum(axis=0)
    names = truncate_names(task.classes, 40)
    entries = [f"{names[index]} {sizes[index]:,}" for index in np.argsort(-sizes, kind="stable")]
    if len(entries) > _MAX_DISPLAYED_CLASSES:
        entries[_MAX_DISPLAYED_CLASSES - 5 : -4] = ["..."]
    description = _TASK_DESCRIPTIONS.get(task.shape, task.shape)
    return f"Task: {description}. Rows in each of {class_count:,} classes: {', '.join(entries)}."


def _apply_detected_columns(
    spec: DivideSpec, corpus: Corpus, schema: Schema, labels: EncodedLabels, notes: list[str]
) -> tuple[Corpus, Schema]:
    """Set the groups and times of `labels.split_metadata` from columns that the user did not name.

    Return the corpus and the schema with the detected group columns replacing the candidates.
    """
    metadata, training_rows = labels.split_metadata, corpus.find_split_rows(TRAIN)
    candidates = [name for name in schema.split_candidates if CANDIDATE_PREFIX + name in corpus]
    groups: dict[str, Array] = {}
    if candidates and not _has_predefined_splits(spec, corpus):
        evaluable_rows = training_rows[metadata.is_evaluable[training_rows]]
        if len(evaluable_rows):
            # One row of each near-duplicate cluster, in hash order.
            rows = evaluable_rows[factorize_keys(metadata.near_duplicate_keys[evaluable_rows])[1]]
            if spec.detect_time and metadata.times is None:
                time_columns, metadata.times = detect_time(
                    corpus, candidates, rows, labels.strata[rows], spec.time_format, notes
                )
                candidates = [name for name in candidates if name not in time_columns]
            if spec.detect_groups and labels.topics is None:
                groups = detect_groups(corpus, candidates, rows, labels, notes)
    corpus = corpus.select(
        name for name in corpus.column_names if not name.startswith(CANDIDATE_PREFIX)
    )
    if groups:
        corpus = corpus.with_columns({GROUP_PREFIX + name: cells for name, cells in groups.items()})
        metadata.groups = compute_group_keys(corpus, metadata.near_duplicate_keys)
    return corpus, msgspec.structs.replace(schema, split_candidates=[], group_columns=list(groups))


def _has_predefined_splits(spec: DivideSpec, corpus: Corpus) -> bool:
    return spec.is_published or len(corpus.find_split_rows(DEV)) > 0


def _split_by_test_files(
    corpus: Corpus, labels: EncodedLabels, duplicate_keys: Array
) -> tuple[Array, dict[str, Array]]:
    """Return the training rows that duplicate no test text, and each test file's labelled rows."""
    test_sets = {}
    for name in corpus.test_names:
        rows = corpus.find_split_rows(name)
        test_sets[name] = rows[labels.is_labelled[rows]]
        if not len(test_sets[name]):
            raise TextmillError(f"No row of the test set '{name}' has a label to score against.")
    training_rows = corpus.find_split_rows(TRAIN, DEV)
    test_keys = duplicate_keys[np.concatenate(list(test_sets.values()))]
    return training_rows[~is_among(duplicate_keys[training_rows], test_keys)], test_sets


def _split_by_holdout(
    corpus: Corpus, labels: EncodedLabels, spec: DivideSpec
) -> tuple[Array, dict[str, Array]]:
    """Return the training rows and a held-out test set, or no test set if none can be spared."""
    metadata, training_rows = labels.split_metadata, corpus.find_split_rows(TRAIN, DEV)
    # With few labels, all of them are evaluated by cross-validation instead.
    has_few_labels = (
        labels.is_class_name.any() and metadata.is_evaluable.sum() < _MIN_LABELS_TO_HOLD_OUT
    )
    if not spec.test_fraction or has_few_labels:
        return training_rows, {}
    fraction = min(spec.test_fraction, _MAX_HELD_OUT_ROWS / max(len(training_rows), 1))
    if (class_count := len(labels.task.classes)) > LARGE_CLASS_COUNT:
        fraction = min(fraction, MAX_SCORES_IN_MEMORY / class_count / len(training_rows))
    holdout = metadata.make_holdout(
        corpus.find_split_rows(TRAIN), labels.strata, fraction, spec.seed
    )
    if not len(holdout.held_out):
        return training_rows, {}
    development_rows = metadata.make_split(corpus.find_split_rows(DEV), holdout.held_out).train
    return np.concatenate([holdout.train, development_rows]), {HOLDOUT_NAME: holdout.held_out}

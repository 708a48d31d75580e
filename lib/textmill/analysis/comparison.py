"""Compares models, DVC experiments and prediction files on the same test sets."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from textmill.analysis.compared_classes import ClassChanges, ComparedClasses, Entry
from textmill.analysis.prediction_files import read_predictions
from textmill.analysis.scoring import build_score_table
from textmill.analysis.verdicts import WORSE_CLASSES, OutcomePair, compare_outcomes, format_summary
from textmill.calibration.postprocessing import add_prevalences
from textmill.components.registry import configure_step
from textmill.config.loading import Config
from textmill.core.decoding import get_uncompressed_name
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.core.result_table import ResultTable
from textmill.corpus.corpus import Corpus
from textmill.corpus.manual_labels import load_class_descriptions
from textmill.corpus.reading import read_test_sets
from textmill.corpus.renaming import apply_renames, read_class_renames
from textmill.corpus.splits import compute_group_keys, compute_topic_indices
from textmill.inference.persistence import MODEL_FILE, Model, is_in_training_set, load_model
from textmill.measures.base import EvalPrediction, Measure
from textmill.tasks.base import Label, Task, create_task, make_label_key
from textmill.training.evaluation import find_evaluable_rows

EXPERIMENT_PREFIX = "exp:"
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json", ".jsonl", ".parquet")


def _load_entry(entry: str) -> Model | None:
    """Return the model at a path or in a DVC experiment, or None for a prediction file."""
    if entry.startswith(EXPERIMENT_PREFIX):
        return _load_experiment_model(entry)
    path = Path(entry)
    is_table = get_uncompressed_name(path).suffix in _TABLE_SUFFIXES and not path.is_dir()
    return None if is_table else load_model(path)


def _load_experiment_model(entry: str) -> Model:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    with tempfile.TemporaryDirectory() as temp_directory:
        try:
            DVCFileSystem(rev=entry.removeprefix(EXPERIMENT_PREFIX)).get_file(
                f"/work/{MODEL_FILE}", f"{temp_directory}/{MODEL_FILE}"
            )
        except (DvcException, OSError) as error:
            raise TextmillError(
                f"{entry}: DVC has no model for it ({error}). See: dvc exp show"
            ) from None
        return load_model(Path(temp_directory))


def compare_entries(entries: Sequence[str], config: Config) -> list[ResultTable]:
    """Return the tables that compare every entry with the first, on each test set of `config`.

    An entry is the path of a model or of a prediction file, or `exp:` and a DVC revision.
    """
    if len(entries) < 2:
        raise TextmillError("Give two or more models, experiments or prediction files to compare.")
    entry_models = [_load_entry(entry) for entry in entries]
    models = [model for model in entry_models if model]
    for loaded_model in models:
        loaded_model.worker_pool = config.run

    task = models[0].task if models else _create_default_task(config)
    measure = Measure(models[0].measure) if models else Measure.from_name(task.measures[0])
    if config.measure:
        measure = Measure(configure_step("measure", config.measure, "measure"))
    dataset = config.dataset
    # Each model reads the test files with its own schema.
    entry_test_sets = [
        read_test_sets(dataset, model.schema, task) if model else {} for model in entry_models
    ]
    unique_names = [
        f"{entry} ({index + 1})" if entry in entries[:index] else entry
        for index, entry in enumerate(entries)
    ]
    classes_path = dataset.get_classes_path()
    changes = ClassChanges(
        read_class_renames(classes_path) if classes_path else {},
        declared=set(map(make_label_key, load_class_descriptions(dataset))),
    )

    tables = []
    test_sets = next(filter(None, entry_test_sets), None) or read_test_sets(dataset, None, task)
    for test_name, (corpus, notes) in test_sets.items():
        entries_by_name: dict[str, Entry] = {}
        for name, entry, model, model_test_sets in zip(
            unique_names, entries, entry_models, entry_test_sets, strict=True
        ):
            if model:
                entries_by_name[name] = model, model_test_sets[test_name][0]
            else:
                labels, note = read_predictions(Path(entry), corpus, task, changes.renames)
                entries_by_name[name], notes = labels, [*notes, note]
        set_tables = compare_on_test_set(
            test_name, corpus, entries_by_name, task, measure, changes, len(test_sets)
        )
        set_tables[0].notes[:0] = notes
        tables += set_tables
    return tables


def compare_on_test_set(
    test_name: str,
    corpus: Corpus,
    entries: Mapping[str, Entry],
    task: Task,
    measure: Measure,
    changes: ClassChanges,
    test_set_count: int = 1,
) -> list[ResultTable]:
    """Return the table of `entries` on the labelled `corpus`, and the table of the classes in
    which the last is worse, if there are any.

    Only the first entry's classes are scored, without the retired ones: a new class cannot hide a
    loss, and the rows of a lost class are errors. p-values are corrected for `test_set_count`.
    """
    models = {name: entry[0] for name, entry in entries.items() if isinstance(entry, tuple)}
    if len({model.task.shape for model in models.values()}) > 1:
        raise TextmillError("These models are for different task shapes, and cannot be compared.")
    is_evaluable, notes = find_evaluable_rows(corpus, list(models.values()))
    if is_in_training_set(corpus.take(is_evaluable), models.values()).all():
        raise TextmillError(f"{test_name}: a model was trained on every one of these texts.")
    classes = ComparedClasses.from_entries(entries, corpus["label"][is_evaluable], task, changes)
    is_scored, row_notes = classes.select_rows(corpus["label"], is_evaluable, task)
    notes += [*classes.format_notes(), *row_notes]
    if not is_scored.any():
        raise TextmillError(
            f"{test_name}: no row has one of the classes of {next(iter(entries))}. If they were "
            "renamed, say so with --classes."
        )

    eval_predictions = _predict_entries(corpus, is_scored, entries, task, classes)
    baseline, *candidates = eval_predictions.values()
    measure.check_task(baseline.task, baseline.topics is not None)
    pairs = [
        OutcomePair(baseline, candidate, classes.lost_by_entry[name])
        for name, candidate in zip(list(entries)[1:], candidates, strict=True)
    ]
    results = compare_outcomes(measure, pairs, test_set_count)
    change_columns = [result.columns for result in results]
    table = build_score_table(
        f"Comparison on {test_name}", "model", measure, eval_predictions, change_columns
    )
    table.notes[:0] = notes
    table.details.append(WORSE_CLASSES)
    table.summary = format_summary(table, measure, baseline, test_name)
    if not (class_rows := results[-1].class_rows):
        return [table]
    note = (
        "The last entry against the first; p is corrected for the number of classes, and is 0 for "
        "a class that the last entry cannot predict."
    )
    return [table, ResultTable(f"Classes that got worse on {test_name}", class_rows, [note])]


def _predict_entries(
    corpus: Corpus,
    is_scored: Array,
    entries: Mapping[str, Entry],
    task: Task,
    classes: ComparedClasses,
) -> dict[str, EvalPrediction]:
    """Return each entry's predictions for the scored rows, in one encoding of the classes."""
    scored_corpus = corpus.take(is_scored)
    unit_column = {"unit": compute_group_keys(scored_corpus).view(np.int64)}
    scored_corpus = scored_corpus.with_columns(unit_column)
    labels_by_entry: dict[str, Sequence[Label]] = {}
    prevalences = {}
    for name, entry in entries.items():
        if not isinstance(entry, tuple):
            labels_by_entry[name] = entry[is_scored].tolist()
            continue
        model, model_corpus = entry
        inputs = model_corpus.take(is_scored).with_columns({"unit": scored_corpus["unit"]})
        predictions = model.predict(inputs)
        predicted = predictions.predicted_labels
        labels_by_entry[name] = [
            apply_renames(label, classes.renames) for label in model.task.decode_labels(predicted)
        ]
        if model.task.classes == task.classes:
            # Estimating prevalences needs no gold labels, so `predicted` is a placeholder for them.
            unlabelled = EvalPrediction(task, predicted, predicted)
            unlabelled.topics = compute_topic_indices(inputs)
            quantifier = model.postprocessor.quantifier
            prevalences[name] = add_prevalences(unlabelled, predictions, quantifier).shares
    gold_labels = scored_corpus["label"].tolist()
    shared_task = classes.build_task(task, chain(gold_labels, *labels_by_entry.values()))
    is_scored_class = ~np.isin(np.arange(len(shared_task.classes)), shared_task.ignored_classes)

    def encode_labels(labels: Sequence[Label]) -> Array:
        targets = shared_task.encode_labels(labels)
        return targets & is_scored_class if targets.ndim == 2 else targets

    gold, topics = encode_labels(gold_labels), compute_topic_indices(scored_corpus)
    groups, weights = compute_group_keys(scored_corpus), scored_corpus.weights
    template = EvalPrediction(shared_task, gold, gold, None, topics, None, groups, weights)
    return {
        name: replace(template, decisions=encode_labels(labels), shares=prevalences.get(name))
        for name, labels in labels_by_entry.items()
    }


def _create_default_task(config: Config) -> Task:
    """Return the configured task without classes, for a comparison of prediction files only."""
    task = create_task(configure_step("task", config.task or "single", "task"))
    task.fit_classes([])
    return task

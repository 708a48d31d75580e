"""A run of the stage graph on in-memory data."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from textmill.api.inputs import build_weight_column, parse_aligned_column, to_builtins
from textmill.config.loading import Config, load_config
from textmill.config.run import Run
from textmill.core.errors import TextmillError, format_list
from textmill.core.notes import Notes
from textmill.core.settings import convert_settings, expand_dotted_keys, merge_settings
from textmill.corpus.corpus import TRAIN, Corpus
from textmill.corpus.datasets import Columns
from textmill.corpus.frames import convert_labels, to_cell_list, to_table
from textmill.corpus.labels import LabelledRows
from textmill.corpus.mail import find_threads
from textmill.corpus.manual_labels import load_class_descriptions
from textmill.corpus.reading import MAIL_NOTE
from textmill.corpus.renaming import read_class_renames, rename_row_labels
from textmill.corpus.roles import describe_roles, find_roles, find_unused_columns
from textmill.corpus.schema import Schema, build_corpus_from_table
from textmill.corpus.values import parse_time_column
from textmill.io.tables import Table, format_cell
from textmill.training.ingest_spec import IngestSpec
from textmill.training.ingestion import IngestResult, build_ingest_result
from textmill.training.runtime import Runtime


def create_run(
    params: Mapping[str, Any], X: Any, y: Any, groups: Any, sample_weight: Any
) -> tuple[Run, str, Any]:
    """Return a run with the `Classifier` parameters `params` on `X` and `y`.

    Also return the container format of `y` and each label's original value by its text, as
    `convert_labels` does, so that predictions can be returned in the same types.
    """
    table = to_table(X)
    roles = _find_column_roles(params, table)
    config = _load_classifier_config(params)
    schema = Schema.from_table(table, roles, raw_mail=bool(config.dataset.reader.get("raw_mail")))
    if params["text"] is None and (unused_columns := find_unused_columns(table, roles)):
        warnings.warn(
            f"Reading the text from {format_list(map(repr, roles.text))}, and leaving out "
            f"{format_list(map(repr, unused_columns))}. Choose with text= and features=.",
            stacklevel=3,
        )
    labels, label_format, original_values = convert_labels([None] * len(table) if y is None else y)
    if len(labels) != len(table):
        raise TextmillError(f"There are {len(table):,} texts and {len(labels):,} labels.")

    config.dataset.columns = roles
    class_values = _set_classes(config, params["classes"])
    if label_format != "flags":
        original_values = class_values | original_values
    config.task = config.task or (None if label_format == "values" else "multilabel")
    corpus = _build_training_corpus(table, roles, schema, config, groups, sample_weight)
    rows = LabelledRows(corpus, labels)

    def ingest_rows(spec: IngestSpec, runtime: Runtime) -> IngestResult:
        notes = Notes()
        notes.add_messages(describe_roles(table, roles, len(table)))
        if schema.mail:
            notes.add_messages(MAIL_NOTE)
        classes_path = spec.dataset.get_classes_path()
        classes = None if spec.dataset.classes is None else load_class_descriptions(spec.dataset)
        renames = read_class_renames(classes_path) if classes_path else {}
        splits = {TRAIN: [rename_row_labels(rows, renames)]}
        return build_ingest_result(spec, splits, schema, notes, classes)

    return Run(config, ingest_function=ingest_rows), label_format, original_values


def _find_column_roles(params: Mapping[str, Any], table: Table) -> Columns:
    """Return the roles that `text`, `features` and `columns` assign, and infer the others."""
    user_roles: dict[str, Any] = {}
    for role in ("text", "features"):
        names = params[role]
        user_roles[role] = [names] if isinstance(names, str) else list(names or ())
    user_roles |= dict(params["columns"] or {})
    return find_roles(table, convert_settings(user_roles, Columns, "columns"), False)


def _load_classifier_config(params: Mapping[str, Any]) -> Config:
    """Return the configuration of `recipe` and `settings`. By default, no rows are held out."""
    recipe = params["recipe"]
    settings = merge_settings(
        {"recipe": str(recipe) if isinstance(recipe, Path) else recipe},
        to_builtins(expand_dotted_keys(params["settings"] or {})),
    )
    return load_config(merge_settings({"split": {"test": 0}}, settings))


def _set_classes(config: Config, classes: Any) -> dict[str, Any]:
    """Set `config.dataset.classes` from the parameter `classes`, and return the original value of
    each class that it lists, by its text."""
    if classes is None:
        return {}
    if isinstance(classes, str | Path):
        config.dataset.classes = str(classes)
        return {}
    descriptions = classes if isinstance(classes, Mapping) else dict.fromkeys(to_cell_list(classes))
    config.dataset.classes = {
        format_cell(name): description or "" for name, description in descriptions.items()
    }
    return {format_cell(name): name for name in descriptions}


def _build_training_corpus(
    table: Table, roles: Columns, schema: Schema, config: Config, groups: Any, sample_weight: Any
) -> Corpus:
    """Return `table` as training rows, with their times, mail threads, groups and weights."""
    columns: dict[str, Any] = {"part": [TRAIN] * len(table)}
    if roles.time:
        columns["time"] = parse_time_column(table, roles.time, config.split.time_format)
    if schema.mail:
        columns["thread"] = find_threads(table.get_texts(roles.text[schema.mail[0]]))
    if groups is not None:
        columns["group"] = parse_aligned_column(table, groups, "groups")
    columns |= build_weight_column(table, sample_weight)
    return build_corpus_from_table(table, roles, schema).with_columns(columns)

"""Inference of the task from the training labels, where the settings do not name one."""

from collections import Counter

from textmill.components.registry import Step, configure_step
from textmill.core.errors import TextmillError, format_list
from textmill.core.notes import Notes
from textmill.corpus.schema import Schema
from textmill.tasks.base import (
    LABEL_SEPARATOR,
    Label,
    join_labels,
)
from textmill.tasks.detection import are_values_continuous, find_inseparable_labels, find_separator
from textmill.training.ingest_spec import IngestSpec


def detect_multilabel_step(spec: IngestSpec, label_counts: Counter[Label | None]) -> Step | None:
    """Return the multi-label task that splits the label cells, or None if they stay unsplit."""
    if spec.task and spec.task.name != "multilabel":
        return None
    cell_counts = {cell: count for cell, count in label_counts.items() if isinstance(cell, str)}
    options = spec.task.options if spec.task else {}
    separator = options.get("separator") or find_separator(cell_counts)
    if spec.task and not separator:
        present = (char for char in "|;," if any(char in cell for cell in cell_counts))
        separator = next(present, LABEL_SEPARATOR)
    if not separator:
        return None
    inseparable_labels = options.get("whole") or find_inseparable_labels(cell_counts, separator)
    settings = {"type": "multilabel", "separator": separator, "whole": inseparable_labels}
    return configure_step("task", settings, "task")


def infer_task_step(
    spec: IngestSpec,
    multilabel_step: Step | None,
    label_counts: Counter[Label | None],
    schema: Schema,
    notes: Notes,
) -> Step:
    """Return the configured task, or else the one that the training labels imply."""
    label_columns = schema.roles.label
    if spec.task and spec.task.name != "multilabel":
        if len(label_columns) > 1:
            raise TextmillError(
                f"Several label columns ({format_list(label_columns)}) need task=multilabel."
            )
        return spec.task
    # If the classes are paths, a sheet's cell that contains LABEL_SEPARATOR is a single class.
    has_label_sets = not schema.parents and any(
        isinstance(label, tuple) and len(label) > 1 for label in label_counts
    )
    if spec.task or has_label_sets or len(label_columns) > 1:
        step = multilabel_step or configure_step(
            "task", {"type": "multilabel", "separator": LABEL_SEPARATOR}, "task"
        )
    else:
        cell_counts = {join_labels(label): count for label, count in label_counts.items() if label}
        is_continuous = are_values_continuous(cell_counts, "".join(label_columns))
        if is_continuous is None:
            raise TextmillError(
                f"The labels are {len(cell_counts):,} different numbers, such as "
                f"{format_list(list(cell_counts)[:4])}. If they are amounts, add "
                "-S task=regression; if they are codes, -S task=single."
            )
        step = configure_step("task", "regression" if is_continuous else "single", "task")
    if not spec.task and step.name != "single":
        notes.add_messages(f"Took this for a {step.name} task. To change that: -S task=single")
    return step

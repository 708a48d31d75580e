"""Exports of the annotation tools Label Studio and Prodigy, whose labels are nested."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

from textmill.core.spool import Spool
from textmill.io.tables import UNANNOTATED, FileMetadata, Rows, Table, format_cell

_SAMPLE_ROWS = 1000


def detect_export_format(rows: Iterator[tuple[int, dict[str, Any]]]) -> Rows:
    """Yield `rows` unchanged, preceded by an export's metadata on its text and label columns."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    records, all_rows = [record for _, record in sample], chain(sample, rows)
    first = records[0] if records else {}
    if isinstance(first.get("data"), dict) and first.keys() & {"annotations", "completions"}:
        yield 0, _describe_label_studio(records)
    elif records and all(
        record.get("answer") in ("accept", "reject", "ignore") for record in records
    ):
        spool = Spool(iter(lambda: list(islice(all_rows, 10 * _SAMPLE_ROWS)), []))
        yield 0, _describe_prodigy(record for batch in spool for _, record in batch)
        yield from chain.from_iterable(spool)
    yield from all_rows


def _describe_label_studio(records: list[dict[str, Any]]) -> FileMetadata:
    column = "annotations" if "annotations" in records[0] else "completions"
    fields = dict.fromkeys(
        name for record in records for name in _extract_choices(record.get(column)) or ()
    )
    derived = {f"{column}.{name}": partial(_get_choice_column, column, name) for name in fields}
    text_columns = dict.fromkeys(
        f"data.{key}" for record in records for key in record.get("data") or ()
    )
    roles = {"text": list(text_columns), "label": list(derived) or list(text_columns)}
    return FileMetadata("Label Studio", roles=roles, derived=dict(derived))


def _extract_choices(annotations: Any) -> dict[str, list[Any]] | None:
    """Return each field's choices in the ground-truth annotation, or else in the last one."""
    completed = [
        annotation
        for annotation in annotations or ()
        if isinstance(annotation, dict) and not annotation.get("was_cancelled")
    ]
    if not completed:
        return None
    choices: dict[str, list[Any]] = {}
    ground_truths = (annotation for annotation in completed if annotation.get("ground_truth"))
    selected = next(ground_truths, completed[-1])
    for result in selected.get("result") or ():
        value = result.get("value") or {}
        paths = ["/".join(path) for path in value.get("taxonomy", ())]
        scores = [value[key] for key in ("rating", "number") if key in value]
        if values := [*value.get("choices", ()), *paths, *scores]:
            choices.setdefault(str(result.get("from_name")), []).extend(values)
    return choices


def _get_choice_column(column: str, name: str, table: Table) -> list[Any]:
    row_choices = map(_extract_choices, table.columns[column])
    return [UNANNOTATED if choices is None else choices.get(name, []) for choices in row_choices]


def _describe_prodigy(records: Iterable[dict[str, Any]]) -> FileMetadata:
    candidate_labels, has_choices = set(), False
    for record in records:
        candidate_labels.add(format_cell(record.get("label")))
        has_choices |= "accept" in record
    if has_choices:
        column = "accept"
    elif len(candidate_labels) > 1:
        column = "label"
    else:  # with at most one candidate label, the answer is the class
        column = "answer"
    derived = {
        column: partial(_get_answer_column if column == "answer" else _get_accepted_labels, column)
    }
    return FileMetadata("Prodigy", roles={"label": [column]}, derived=dict(derived))


def _get_answer_column(column: str, table: Table) -> list[Any]:
    return [UNANNOTATED if answer == "ignore" else answer for answer in table.columns[column]]


def _get_accepted_labels(column: str, table: Table) -> list[Any]:
    pairs = zip(table.columns[column], table.columns["answer"], strict=True)
    return [label if answer == "accept" else UNANNOTATED for label, answer in pairs]

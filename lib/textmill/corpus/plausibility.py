"""Checks, before training, that a file was parsed as intended.

Each error names the option that confirms the interpretation, and the caller skips the check if that
option is set.
"""

import re
from collections import Counter
from collections.abc import Sequence

from textmill.core.errors import TextmillError
from textmill.corpus.datasets import Columns
from textmill.io.tables import (
    LABEL_NAMES,
    SPLITS_BY_WORD,
    TEXT_NAMES,
    Table,
    format_cell,
    normalise_column_name,
)
from textmill.tasks.base import Label

RAW_LABELS_HINT = "To take labels exactly as they are written: --raw-labels"
_MARKUP = re.compile(r"""[{\[]\s*(["'][^"']*["']\s*[:,]|[{\[]\s*["'])|^\s*<\w+[^<>]*>\s*<\w""")
_LARGE_INPUT_BYTES = 10_000
_MAX_SUSPECT_ROWS = 100
_MAX_IMPLAUSIBLE_ROWS = 3
_MIN_FRACTION_READ = 0.05
_LONG_TEXT_CHARACTERS = 500
_MIN_ROWS_FOR_A_UNIQUE_LABEL = 30


def is_json_or_xml(label: str) -> bool:
    """Return whether `label` holds a JSON object or list, even a truncated one, or nested XML."""
    return bool(_MARKUP.search(label))


def check_row_count(sample: Table, row_count: int) -> None:
    """Raise if a few rows came out of a large input, whose real rows then lie elsewhere in it."""
    byte_count = sample.metadata.byte_count
    if byte_count < _LARGE_INPUT_BYTES or not 0 < row_count <= min(len(sample), _MAX_SUSPECT_ROWS):
        return
    read_count = sum(len(format_cell(cell)) for cells in sample.columns.values() for cell in cells)
    if row_count <= _MAX_IMPLAUSIBLE_ROWS or read_count < _MIN_FRACTION_READ * byte_count:
        raise TextmillError(
            f"{sample.source} has {byte_count:,} bytes, but read as {sample.metadata.format} "
            f"it gives only {row_count:,} row(s). Name the key or file that holds the rows with "
            "--inside. If these are the rows, name their text column with --text."
        )


def check_texts_are_examples(sample: Table, roles: Columns) -> None:
    """Raise if each class has one long text, which then is probably a list of its examples."""
    if len(roles.label) != 1 or not 1 < len(sample) <= _MAX_SUSPECT_ROWS:
        return
    texts, labels = sample.get_texts(roles.text[0]), sample.get_texts(roles.label[0])
    is_long = sum(map(len, texts)) >= _LONG_TEXT_CHARACTERS * len(texts)
    is_list = isinstance(sample.get_cells(roles.text[0])[0], list)
    has_lines = is_long and all(text.count("\n") >= 5 for text in texts)
    are_files = sample.metadata.roles.get("text") == ["text"]
    is_one_per_class = len(set(labels)) == len(labels) or not any(labels)
    if (is_list or (are_files and has_lines)) and is_one_per_class:
        fix = "Save one text a row."
        if are_files:
            fix = "If each line of a file is a text, give a pattern, as in --inside '*.txt'."
        raise TextmillError(
            f"{sample.source} gives only {len(texts):,} rows, and each looks like a list of "
            f"a class's texts. {fix} If each is one text, add --text {roles.text[0]}."
        )


def check_classes_are_not_splits(sample: Table, roles: Columns) -> None:
    """Raise if all classes are names of splits, such as `train` and `test`."""
    labels = set(sample.get_texts(roles.label[0])) - {""} if len(roles.label) == 1 else set()
    if len(labels) > 1 and {label.casefold() for label in labels} <= SPLITS_BY_WORD.keys():
        raise TextmillError(
            f"{sample.source}: the classes would be {', '.join(sorted(labels))}, which name "
            f"splits. Select one with --inside. If they are classes: --label {roles.label[0]}"
        )


def check_first_row(table: Table, column: str) -> None:
    """Raise if, in a `table` without a header, only the first label in `column` never recurs."""
    if len(table) < _MIN_ROWS_FOR_A_UNIQUE_LABEL:
        return
    labels = table.get_texts(column)
    unique_labels = [label for label, count in Counter(labels).items() if count == 1]
    # A combination of several labels may well occur once.
    if unique_labels == labels[:1] and re.fullmatch(r"\s*[^|;,\s][^|;,]*", labels[0]):
        raise table.create_row_error(
            0,
            f"no other row has the label '{labels[0]}', so this row may be a header. If it is, add "
            "--header; if it is data, --no-header",
        )


def check_no_header_rows(table: Table, roles: Columns, labels: Sequence[Label | None]) -> None:
    """Raise if a row's label and text are both names of columns, as where files were joined."""
    if len(roles.label) != 1:
        return
    column_names = {*TEXT_NAMES, *LABEL_NAMES, *map(normalise_column_name, table.columns)}
    header_labels = {
        label
        for label in set(labels)
        if isinstance(label, str) and label.casefold().strip().replace(" ", "_") in column_names
    }
    texts = table.get_cells(roles.text[0]) if header_labels else ()
    for row, (text, label) in enumerate(zip(texts, labels, strict=False)):
        if (
            label in header_labels
            and normalise_column_name(format_cell(text).lstrip("\ufeff")) in column_names
        ):
            if labels.count(label) * 10 <= max(len(labels), 10):  # more rows make it a real class
                raise table.create_row_error(
                    row,
                    f"the row '{text}', '{label}' looks like a second header, so the columns "
                    "below it may differ. Remove it, or give its rows as a file of their own",
                )
            header_labels.remove(label)

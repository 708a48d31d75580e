"""Detects files that hold manual labels or corrections, which no command may overwrite."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from textmill.core.errors import TextmillError
from textmill.corpus.label_corrections import CORRECTION, KEY, find_edited_labels
from textmill.corpus.manual_labels import SHEET_COLUMNS
from textmill.io.formats import read_tables
from textmill.io.partitions import JOURNAL_SUFFIX
from textmill.io.spreadsheets import OUTPUT_SUFFIXES
from textmill.io.tables import LABEL_NAMES, TEXT_NAMES, Table, normalise_column_name

_BATCH_CHARACTERS = 100_000
_HEADER_BYTES = 4096
_AUDIT_SHEET_COLUMNS = {
    *("file", "line", "id", "text", "label", "prediction", "confidence", "finding"),
    KEY,
}
# A table with one of these is a result, and its labels are copies from the input.
_RESULT_COLUMNS = ("prediction", "table")


def describe_manual_input(path: Path) -> str | None:
    """Return what a person has entered in the file at `path`, or None if nothing is found."""
    if path.resolve().name.endswith(JOURNAL_SUFFIX):
        return "labels from textmill label"
    if path.suffix.lower() not in OUTPUT_SUFFIXES or not path.is_file() or not path.stat().st_size:
        return None
    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES).replace(b"\0", b"").lower()
    if path.suffix.lower() == ".json" and header.startswith(b"{"):
        return None  # results, such as an audit's tables; a sheet in JSON is a list of rows
    try:
        return _describe_tables(read_tables(path, {}, [CORRECTION, "label"], _BATCH_CHARACTERS))
    except TextmillError:  # such as a sheet in which an edit left a quote open
        is_sheet = b"label" in header and (b"correction" in header or b"suggestion" in header)
        return "an edited sheet" if is_sheet else None


def _describe_tables(tables: Iterator[Table]) -> str | None:
    first_table = next(tables)
    if columns := _find_input_columns(first_table):
        for table in chain([first_table], tables):
            if table.find_column(CORRECTION) and find_edited_labels(table):
                return "edits in the column 'label'"
            for column in columns:
                if any(map(str.strip, table.get_texts(column))):
                    is_label = normalise_column_name(column) in LABEL_NAMES
                    return f"{'labels' if is_label else 'your entries'} in the column '{column}'"
    return None


def _find_input_columns(table: Table) -> list[str]:
    """Return the columns of `table` that only a person fills in."""
    names = {normalise_column_name(name): name for name in table.columns}
    if CORRECTION in names and KEY in names:
        return [name for key, name in names.items() if key not in _AUDIT_SHEET_COLUMNS]
    if names.keys() >= set(SHEET_COLUMNS) and "prediction" not in names:
        return [name for key, name in names.items() if key not in SHEET_COLUMNS[:-1]]
    is_data_set = names.keys() & TEXT_NAMES and not names.keys() & _RESULT_COLUMNS
    input_keys = (CORRECTION, *LABEL_NAMES) if is_data_set else (CORRECTION,)
    return [name for key, name in names.items() if key in input_keys]

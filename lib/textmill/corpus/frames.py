"""Conversion of lists, arrays, and pandas and Polars objects to tables and labels."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

from textmill.core.errors import TextmillError
from textmill.corpus.label_parsing import decode_labels
from textmill.io.tables import FileMetadata, Table, format_cell
from textmill.tasks.base import Label

_COLLECTIONS = (list, tuple, set, frozenset)
_SAMPLE_ROWS = 1000
_MAX_MEAN_TOKEN_BYTES = 12


def to_cell_list(values: Any) -> list[Any]:
    """Return a sequence, array or series as a list. Missing values of pandas become None."""
    if isinstance(values, str | bytes):
        raise TextmillError("Give a list of texts, not one string: predict([text]).")
    if hasattr(values, "isna"):  # pandas has several kinds of missing value
        return [
            None if is_missing else value
            for value, is_missing in zip(values.tolist(), values.isna(), strict=True)
        ]
    return list(_to_python(values))


def _to_python(value: Any) -> Any:
    """Return a NumPy, Polars or Arrow array as a list, and any other `value` as it is."""
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _collect_lazy(data: Any) -> Any:
    """Return a Polars LazyFrame as a DataFrame, and any other `data` as it is."""
    return data.collect() if hasattr(data, "collect_schema") and hasattr(data, "collect") else data


def to_table(data: Any) -> Table:
    """Return the table of texts, a frame, a column mapping, or a list of records, rows or
    tokens."""
    columns: dict[str, Sequence[Any]]
    data = _collect_lazy(data)
    if isinstance(data, Mapping) or hasattr(data, "columns") or hasattr(data, "column_names"):
        names = (
            data.column_names
            if hasattr(type(data), "column_names")
            else getattr(data, "columns", data)
        )
        columns = {str(name): to_cell_list(data[name]) for name in names}
    elif (rows := to_cell_list(data)) and isinstance(rows[0], Mapping):
        columns = {
            name: [row.get(name) for row in rows]
            for name in dict.fromkeys(key for row in rows for key in row)
        }
    elif rows and isinstance(_to_python(rows[0]), _COLLECTIONS):
        return _build_table_from_lists(list(map(_to_python, rows)))
    else:
        columns = {"text": rows}
    if not columns:
        raise TextmillError("The input has no columns.")
    if len(sizes := set(map(len, columns.values()))) != 1:
        raise TextmillError("The input's columns must all have the same length.")
    return Table("the input", columns, range(1, sizes.pop() + 1))


def _build_table_from_lists(rows: list[Any]) -> Table:
    """Return the table of `rows`, each of which is a text's tokens or the cells of its columns."""
    if not all(row is None or isinstance(row, _COLLECTIONS) for row in rows):
        number = next(n for n, row in enumerate(rows, 1) if not isinstance(row, _COLLECTIONS))
        raise TextmillError(f"Row 1 of the input is a list, but row {number} is not.")
    lines = range(1, len(rows) + 1)
    widths = [len(row or ()) for row in rows]
    cells = [cell for row in rows[:_SAMPLE_ROWS] for cell in row or ()]
    are_words = all(isinstance(cell, str) for cell in cells) and (
        10 * sum(len(cell.split()) > 1 for cell in cells) <= len(cells)
    )
    if len(set(widths)) == 1 and widths[0]:
        columns = {f"column{n}": column for n, column in enumerate(zip(*rows, strict=True), 1)}
        # Equally long token lists keep their columns too, for a model that names those.
        if are_words and len("".join(cells).encode()) <= _MAX_MEAN_TOKEN_BYTES * len(cells):
            metadata = FileMetadata(derived={"text": _join_columns}, has_token_rows=True)
            return Table("the input", dict(columns), lines, False, metadata)
        return Table("the input", dict(columns), lines, False)
    if not are_words:
        index = next(n for n, width in enumerate(widths) if width != widths[0])
        raise TextmillError(
            f"Row 1 of the input has {widths[0]} items and row {index + 1} has {widths[index]}. "
            "Give texts, lists of tokens as strings, or rows with the same number of cells."
        )
    return Table("the input", {"text": list(map(_join_tokens, rows))}, lines)


def _join_tokens(tokens: Iterable[Any] | None) -> str | None:
    return None if tokens is None else " ".join(map(format_cell, tokens))


def _join_columns(table: Table) -> list[str | None]:
    return list(map(_join_tokens, zip(*table.columns.values(), strict=True)))


def convert_labels(raw_labels: Any) -> tuple[list[Label | None], str, dict[str, Any]]:
    """Return the labels as strings, the input format, and the original value of each class name.

    The format is "values" (one label per row), "sets" (collections of labels) or "flags" (an
    indicator matrix).
    """
    data = _collect_lazy(raw_labels)
    if hasattr(data, "toarray"):
        data = data.toarray()
    names = [str(name) for name in getattr(data, "columns", ())]
    if names:
        rows: list[Any] = list(
            zip(*(to_cell_list(data[name]) for name in data.columns), strict=True)
        )
    else:
        rows = to_cell_list(data)
    rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]

    has_collections = any(isinstance(row, _COLLECTIONS) for row in rows)
    if not has_collections or getattr(data, "shape", ())[1:] == (1,):
        values = [row[0] if isinstance(row, list | tuple) else row for row in rows]
        return decode_labels(values), "values", {format_cell(value): value for value in values}

    widths = {len(row or ()) for row in rows}
    is_matrix = len(widths) == 1 and not isinstance(rows[0], set | frozenset)
    if is_matrix and {cell for row in rows for cell in row} <= {0, 1}:
        names = names or [str(index) for index in range(len(rows[0]))]
        return (
            [tuple(compress(names, row)) for row in rows],
            "flags",
            {name: name for name in names},
        )

    originals = {format_cell(value): value for row in rows for value in row or ()}
    label_sets = [None if row is None else tuple(sorted(map(format_cell, row))) for row in rows]
    return list(label_sets), "sets", originals

"""The dotted columns that a table's nested cells give, for role detection to choose from."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from textmill.corpus.label_parsing import NAME_KEYS, are_scores
from textmill.io.nested import are_spans, find_segment_key, get_fields, parse_container
from textmill.io.tables import LABEL_NAMES, Table, normalise_column_name

_SAMPLE_ROWS = 500
_MAX_DEPTH = 8
_MAX_FIELDS = 200  # of one object; more are data, such as ids used as keys
_MIN_OBJECT_FRACTION = 0.8


def expand_column(table: Table, name: str) -> list[str]:
    """Return the dotted paths of the values in the column `name`; `[name]` if it is not nested."""
    cells = list(filter(_is_non_empty, table.get_cells(name)))
    return list(_iterate_paths(name, cells[:: len(cells) // _SAMPLE_ROWS + 1], 0))


def find_nested_paths(table: Table) -> list[str]:
    """Return the dotted paths of the values in all the nested columns of `table`."""
    return [path for name in table.columns for path in expand_column(table, name) if path != name]


def _is_non_empty(cell: Any) -> bool:
    """Return whether `cell` is neither missing nor an empty string."""
    return bool(cell) if isinstance(cell, str) else cell is not None


def _iterate_paths(path: str, cells: Sequence[Any], depth: int) -> Iterator[str]:
    values = list(map(parse_container, filter(_is_non_empty, cells)))
    is_label = normalise_column_name(path).rpartition(".")[2] in LABEL_NAMES
    objects = [fields for value in values if (fields := get_fields(value)) is not None]
    if any(map(are_spans, values)) and not is_label:
        return
    # A label column that mixes objects with plain labels is decoded cell by cell.
    required_count = len(values) * (1 if is_label else _MIN_OBJECT_FRACTION)
    is_nested = any(objects) and len(objects) >= required_count and depth < _MAX_DEPTH
    if not is_nested or _is_one_label(values, is_label):
        yield path
        return
    if not is_label and (key := next(filter(None, map(find_segment_key, values)), None)):
        yield f"{path}.{key}"  # the other fields describe a segment, and not the row
        return
    key_counts = Counter(key for fields in objects for key in fields if isinstance(key, str))
    frequent_keys = dict(key_counts.most_common(_MAX_FIELDS))
    for key in filter(frequent_keys.__contains__, key_counts):
        field_cells = [fields.get(key) for fields in objects]
        yield from _iterate_paths(f"{path}.{key}", field_cells, depth + 1)


def _is_one_label(values: Sequence[Any], is_label: bool) -> bool:
    """Return whether each value is a label's own form: scores by class, or `{"name": ...}`."""
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    objects = [item for item in items if isinstance(item, dict) and item]
    if all(map(are_scores, objects)):
        return True
    return is_label and all(not item.keys().isdisjoint(NAME_KEYS) for item in objects)

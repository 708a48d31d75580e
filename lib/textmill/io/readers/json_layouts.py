"""Locating the rows in a JSON or YAML document."""

import re
from pathlib import Path
from typing import Any

from textmill.core.errors import AmbiguousInputError, format_list, make_unknown_name_error
from textmill.io.tables import (
    ID_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    is_split_name,
    normalise_column_name,
)

_EXAMPLE_KEYS = ("patterns", "examples", "utterances", "phrases", "samples", "texts")
_CLASS_KEYS = ("tag", "intent", "label", "category", "class", "name")
_MIN_NESTED_ROWS = 10
_MAX_WRAPPER_KEYS = 20


def extract_rows(document: Any, path: Path, inside: str, notes: list[str]) -> list[Any]:
    """Return the rows of `document`, or of its value at the dotted key `inside`.

    `path` is used in messages, and notes for the user are appended to `notes`.
    """
    for key in inside.split(".") if inside else ():
        if not isinstance(document, dict) or key not in document:
            raise make_unknown_name_error(
                "key", key, document if isinstance(document, dict) else (), str(path)
            )
        document = document[key]
    if not isinstance(document, dict):
        return expand_examples(document) if isinstance(document, list) else [document]
    values = list(document.values())
    if {"columns", "data"} <= set(document) <= {"columns", "index", "data"}:  # pandas' `split`
        return [
            dict(zip(map(str, document["columns"]), row, strict=False)) for row in document["data"]
        ]
    if len(values) == 1 and isinstance(values[0], dict) and _contains_table(values[0]):
        return extract_rows(values[0], path, "", notes)
    if nested_tables := _find_nested_tables(document):
        tables = {key: rows for key, rows in document.items() if _is_table(rows)} | nested_tables
        return _merge_tables(tables, path, notes)
    if values and all(isinstance(value, dict) for value in values):
        return _convert_pandas_layout(document)
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = {key: rows for key, rows in lists.items() if isinstance(rows[0], dict | list)}
    if lists and len(lists) == len(values) and tables.keys() != lists.keys():
        return _convert_lists(lists) or _merge_tables(tables, path, notes) or [document]
    return _merge_tables(tables, path, notes) or [document]


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _find_nested_tables(wrapper: dict[str, Any], prefix: str = "") -> dict[str, list[Any]]:
    """Return the lists of rows below the top level, by dotted key, as an API's response has them.

    A list that is no longer than one above it is metadata, such as a table's schema.
    """
    if len(wrapper) > _MAX_WRAPPER_KEYS or any(map(str.isdigit, wrapper)):  # rows by index
        return {}
    tables = {prefix + key: rows for key, rows in wrapper.items() if _is_table(rows)}
    max_row_count = max([_MIN_NESTED_ROWS - 1, *map(len, tables.values())])
    nested_tables = {
        key: rows
        for name, child in wrapper.items()
        if isinstance(child, dict)
        for key, rows in _find_nested_tables(child, f"{prefix}{name}.").items()
        if len(rows) > max_row_count or _find_class_with_examples(rows)
    }
    return tables | nested_tables if prefix else nested_tables


def _contains_table(wrapper: dict[str, Any]) -> bool:
    return any(map(_is_table, wrapper.values()))


def _convert_pandas_layout(document: dict[str, dict[str, Any]]) -> list[Any]:
    """Return the rows of pandas' `columns` or `index` orientation.

    The row axis is the one with numeric keys, or else the one with more keys.
    """
    inner_keys = list(dict.fromkeys(key for value in document.values() for key in value))
    if all(map(str.isdigit, inner_keys)) or (
        len(inner_keys) > len(document) and not any(map(str.isdigit, document))
    ):
        return [
            {name: column.get(index) for name, column in document.items()} for index in inner_keys
        ]
    if all(map(str.isdigit, document)):
        return list(document.values())
    return [{"id": index} | row for index, row in document.items()]


def _convert_lists(lists: dict[str, list[Any]]) -> list[Any]:
    """Return the rows of an object of columns, or of an object of each class's texts."""
    has_known_name = any(
        normalise_column_name(key) in (*TEXT_NAMES, *LABEL_NAMES, *ID_NAMES) for key in lists
    )
    if len(lists) > 1 and not has_known_name and all(map(_are_texts, lists.values())):
        return [{"text": text, "label": key} for key, texts in lists.items() for text in texts]
    if len(set(map(len, lists.values()))) == 1:
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return []


def _are_texts(values: Any) -> bool:
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        return False
    return 2 * len(set(values)) > len(values) and any(" " in value for value in values)


def _merge_tables(tables: dict[str, list[Any]], path: Path, notes: list[str]) -> list[Any]:
    """Return the rows of one table or of several splits. Raise for unrelated tables."""
    if len(tables) > 1 and not all(map(is_split_name, tables)):
        sizes = {key: f"{len(rows):,} rows" for key, rows in tables.items()}
        raise AmbiguousInputError(
            f"{path} holds several lists of rows. Which one?", "inside", sizes
        )
    if len(tables) > 1:
        notes.append(f"{path}: read {format_list(tables)} as one. To take one alone, use --inside.")
    return expand_examples([row for rows in tables.values() for row in rows])


def has_examples(row: Any) -> bool:
    """Return whether `row` is a class with its examples: {"tag": "greet", "patterns": ["Hi"]}."""
    return all(_find_example_keys(row))


def _find_example_keys(row: Any) -> tuple[str | None, str | None]:
    """Return the keys of the examples and of the class's name."""
    if not isinstance(row, dict) or row.keys() & (set(TEXT_NAMES) - {"description", "texts"}):
        return None, None
    examples_key = next((key for key in _EXAMPLE_KEYS if _parse_examples(row.get(key))), None)
    return examples_key, next((key for key in _CLASS_KEYS if isinstance(row.get(key), str)), None)


def _find_class_with_examples(rows: list[Any]) -> Any:
    """Return the first of `rows` that lists examples, or None. A built-in intent may have none."""
    return next(filter(has_examples, rows[:_MAX_WRAPPER_KEYS]), None)


def expand_examples(rows: list[Any]) -> list[Any]:
    """Return a row for each example if `rows` list a class's examples, and else `rows`."""
    examples_key, class_key = _find_example_keys(_find_class_with_examples(rows))
    if examples_key is None or class_key is None:
        return rows
    return [
        (example if isinstance(example, dict) else {"text": example}) | {"label": row[class_key]}
        for row in rows
        if isinstance(row, dict) and class_key in row
        for example in _parse_examples(row.get(examples_key))
    ]


def _parse_examples(cell: Any) -> list[Any]:
    if isinstance(cell, str):  # Rasa's lines, with entities marked as in [Paris](city)
        lines = re.findall(r"(?m)^- (.*)", cell)
        return [re.sub(r"\[([^\]]*)\](?:\([^)]*\)|\{[^}]*\})", r"\1", line) for line in lines]
    return cell if isinstance(cell, list) else []

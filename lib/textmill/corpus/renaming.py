"""The class file, with the columns `name`, `description`, `parent` and `was` (former names)."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from textmill.corpus.labels import LabelledRows
from textmill.io.formats import read_tables
from textmill.io.tables import Table, format_cell, normalise_column_name
from textmill.tasks.base import Label, make_label_key

_NAME_COLUMNS = ("name", "class", "label", "category", "names", "classes", "labels", "categories")
_OTHER_COLUMNS = ("description", "parent", "was")
DELETED = ""  # the new name of a class that was deleted


def _read_class_file(path: Path) -> tuple[Table, list[str]]:
    """Return the table of the class file at `path`, and the class name in each row."""
    (table,) = read_tables(path, {}, [*_NAME_COLUMNS, *_OTHER_COLUMNS])
    if not any(map(table.find_column, (*_NAME_COLUMNS, *_OTHER_COLUMNS))):
        table = _convert_headerless_table(path, table)
    column = next(filter(None, map(table.find_column, _NAME_COLUMNS)), None)
    names = table.get_texts(column or table.require_column("name", "--classes"))
    return table, [name.strip() for name in names]


def _convert_headerless_table(path: Path, table: Table) -> Table:
    """Return the table of a class file without a header, as `name` and optional `description`."""
    columns: Iterable[Sequence[Any]] = table.columns.values()
    if list(table.columns) == ["text"]:  # a list or lines; the first may be a header
        columns = [
            [
                "" if normalise_column_name(name) == "name" else name
                for name in table.get_texts("text")
            ]
        ]
    elif table.metadata.format in ("JSON", "YAML"):
        if len(table) != 1:
            return table
        columns = list(table.columns), [cells[0] for cells in columns]
        table = replace(table, lines=[1] * len(table.columns))
    elif len(table.columns) > 2:
        return table
    elif table.has_header:
        (table,) = read_tables(path, {"header": False})
        columns = table.columns.values()
    return replace(table, columns=dict(zip(("name", "description"), columns, strict=False)))


def read_class_descriptions(path: Path) -> dict[str, str]:
    """Return the descriptions of the leaf classes in the class file at `path`, by class name."""
    table, names = _read_class_file(path)
    column = table.find_column("description")
    parent_keys = set(map(make_label_key, read_class_parents(path).values()))
    cells = table.get_texts(column) if column else [""] * len(names)
    descriptions: dict[str, str] = {}
    for row, (name, description) in enumerate(zip(names, cells, strict=True)):
        if description.strip() and not name:
            raise table.create_row_error(row, "this class has no name")
        if name and make_label_key(name) not in parent_keys:
            descriptions[name] = f"{descriptions.get(name, '')} {description}".strip()
    return descriptions


def read_class_renames(path: Path) -> dict[str, str]:
    """Return the current class names in the class file at `path`, by the key of each former
    name."""
    table, names = _read_class_file(path)
    column, renames = table.find_column("was"), dict[str, str]()
    current_keys = set(map(make_label_key, names))
    for row, cell in enumerate(table.get_cells(column) if column else ()):
        former_names = (
            map(str, cell) if isinstance(cell, list) else re.split("[|;]", format_cell(cell))
        )
        for key in filter(None, map(make_label_key, former_names)):
            if not names[row]:
                raise table.create_row_error(row, "this class has no name")
            if key in current_keys - {make_label_key(names[row])}:
                raise table.create_row_error(
                    row, f"'{key}' is both a former name and a current class"
                )
            if renames.setdefault(key, names[row]) != names[row]:
                raise table.create_row_error(row, f"'{key}' cannot have become two classes")
    return renames


def read_class_parents(path: Path) -> dict[str, str]:
    """Return the parent names in the class file at `path`, by the key of the child's name.

    A parent may have its own row and parent. A cycle or a second parent raises TextmillError.
    """
    table, names = _read_class_file(path)
    column = table.find_column("parent")
    cells = table.get_texts(column) if column else ()
    names_by_key = {make_label_key(name): name.strip() for name in names}
    parents: dict[str, str] = {}
    for row, (name, cell) in enumerate(zip(names, cells, strict=False)):
        child_key, parent_key = make_label_key(name), make_label_key(cell)
        if not parent_key or parent_key == child_key:
            continue
        parent = names_by_key.setdefault(parent_key, cell.strip())
        if make_label_key(parents.setdefault(child_key, parent)) != parent_key:
            raise table.create_row_error(row, f"'{name}' cannot have two parents")
        ancestor_key = parent_key
        while ancestor_key in parents:
            if (ancestor_key := make_label_key(parents[ancestor_key])) == child_key:
                raise table.create_row_error(
                    row, f"'{name}' would lie below itself in the class hierarchy"
                )
    return parents


def apply_renames(label: Label, renames: Mapping[str, str]) -> Label:
    """Return `label` with each of its classes renamed, or DELETED for a cell with none left."""
    if isinstance(label, tuple):
        names = (renames.get(make_label_key(name), name) for name in label)
        return tuple(dict.fromkeys(name for name in names if name != DELETED))
    parts = [label] if make_label_key(label) in renames else re.split(r"([|;])", label)
    new_parts = [renames.get(make_label_key(part), part) for part in parts]
    return "".join(new_parts) if any(new_parts[::2]) else DELETED


def rename_row_labels(rows: LabelledRows, renames: Mapping[str, str]) -> LabelledRows:
    """Return `rows` with their classes renamed. A row of a deleted class is unlabelled."""
    if not renames:
        return rows
    new_labels = {label: label and apply_renames(label, renames) for label in set(rows.labels)}
    new_labels = {old: None if new == DELETED else new for old, new in new_labels.items()}
    return LabelledRows(rows.corpus, [new_labels[label] for label in rows.labels])

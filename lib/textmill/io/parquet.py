"""Writing rows as Parquet. A column that was read from Parquet or Arrow keeps its type."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from textmill.core.arrow import ArrowCells, write_row_groups
from textmill.core.lazy import pa
from textmill.core.spool import Spool
from textmill.io.cells import Batch, format_cell_exactly, is_exact_as_float, replace_surrogates


def write_parquet(path: Path, batches: Iterable[Batch]) -> None:
    """Write `batches` to `path`. A column whose cells have no common type is written as text."""
    # Spool the batches, because a column's type depends on all of its cells.
    tables = Spool(
        pa.table({name: _to_typed_array(cells) for name, cells in batch.items()})
        for batch in batches
    )
    column_types: dict[str, pa.DataType] = {}
    for table in tables:
        for column in table.schema:
            column_types[column.name] = _find_common_type(
                column_types.get(column.name, column.type), column.type
            )
    for table in tables:
        for name in table.column_names:
            try:
                table[name].cast(column_types[name])
            except pa.ArrowException:  # such as a 19-digit integer in a column of floats
                column_types[name] = pa.string()
    write_row_groups(path, (_cast_table(table, column_types) for table in tables))


def _cast_table(table: pa.Table, column_types: Mapping[str, pa.DataType]) -> pa.Table:
    columns = {}
    for name, data_type in column_types.items():
        column = table[name] if name in table.column_names else pa.nulls(len(table))
        needs_formatting = data_type == pa.string() and column.type != data_type
        columns[name] = (
            _to_string_array(column.to_pylist()) if needs_formatting else column.cast(data_type)
        )
    return pa.table(columns)


def _to_typed_array(cells: Sequence[Any]) -> pa.Array:
    if isinstance(cells, ArrowCells):
        return cells.array
    values = [cell for cell in cells if cell is not None]
    value_types = set(map(type, values))
    if (
        value_types <= {int, float, Decimal}
        and value_types - {int}
        and all(map(is_exact_as_float, values))
    ):
        return pa.array([None if cell is None else float(cell) for cell in cells], pa.float64())
    if len(value_types) <= 1:
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            array = pa.array(cells)
            if "struct" not in str(array.type):  # a struct would add null fields to objects
                return array
    return _to_string_array(cells)


def _to_string_array(cells: Sequence[Any]) -> pa.Array:
    return pa.array(
        [None if cell is None else replace_surrogates(format_cell_exactly(cell)) for cell in cells],
        pa.string(),
    )


def _find_common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    schemas = [pa.schema([("column", data_type)]) for data_type in (first, second)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return pa.string()

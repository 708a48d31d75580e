"""Token tables in Parquet, with one row per token and one column per annotation."""

from pathlib import Path
from typing import Any

from textmill.core.arrow import to_arrow, to_dictionary_array, to_numpy
from textmill.core.lazy import pa, pq
from textmill.preprocess.documents.columns import Column, Documents, Tokens

_TOKEN_COLUMNS = ("row", "start", "end", "type", "text", "norm")


def write_tokens(path: Path, documents: Documents, first_row: int) -> None:
    """Write the tokens and annotations of one shard to `path`.

    `first_row` is added to the `row` column, so that all shards can be read as one table.
    """
    tokens = documents.tokens
    numeric_columns = (tokens.row + first_row, tokens.start, tokens.end, tokens.norm.codes)
    columns = dict(zip(_TOKEN_COLUMNS, (*numeric_columns, tokens.text, tokens.norm), strict=True))
    columns |= {name: documents.annotation(name) for name in documents.available}
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = [
        to_dictionary_array(column.codes, column.values)
        if isinstance(column, Column)
        else to_arrow(column)
        for column in columns.values()
    ]
    # Without the stored Arrow schema, other programs read the dictionary columns as strings.
    table = pa.Table.from_arrays(arrays, list(columns))
    pq.write_table(table, path, compression="zstd", store_schema=False)


def read_layer(path: Path, name: str, first_row: int) -> Any:
    """Return the shard's Tokens if `name` is "tokens", otherwise the annotation `name`."""
    names = ["row", "start", "end", "text", "norm"] if name == "tokens" else [name]
    with pq.ParquetFile(path, read_dictionary=names) as file:
        columns = list(map(_decode_column, file.read(names).unify_dictionaries().columns))
    if name != "tokens":
        return columns[0]
    row, start, end, text, norm = columns
    return Tokens(row - first_row, start, end, text, norm)


def _decode_column(column: pa.ChunkedArray) -> Any:
    if not pa.types.is_dictionary(column.type):
        return to_numpy(column)
    codes = to_numpy(pa.chunked_array([chunk.indices for chunk in column.chunks], pa.int32()))
    return Column.ordered(codes, column.chunks[0].dictionary.to_pylist() if column.chunks else [])

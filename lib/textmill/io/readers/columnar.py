"""Parquet and Arrow IPC files, a batch of columns at a time."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from textmill.components.registry import register
from textmill.core.arrow import ArrowCells
from textmill.core.decoding import open_bytes
from textmill.core.errors import TextmillError
from textmill.core.lazy import pa, pq
from textmill.io.tables import FileMetadata, Rows, Table

_BATCH_BYTES, _MAX_BATCH_ROWS = 4_000_000, 50_000
_ARROW_FILE_MAGIC = b"ARROW1"


@register("reader", "parquet", endings=(".parquet", ".pq"))
def read_parquet(path: Path) -> Rows:
    """A Parquet file. Class indices are replaced by the names in Hugging Face metadata."""
    try:
        with open_bytes(path) as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            schema, metadata = file.schema_arrow, file.metadata
            byte_count = sum(
                metadata.row_group(index).total_byte_size
                for index in range(metadata.num_row_groups)
            )
            batches = file.iter_batches(_compute_batch_rows(metadata.num_rows, byte_count))
            yield from _iterate_tables(path, "Parquet", schema, batches)
    except (pa.ArrowException, OSError) as error:
        raise TextmillError(f"{path} is not a readable Parquet file: {error}") from None


@register("reader", "arrow", endings=(".arrow", ".arrows", ".feather", ".ipc"))
def read_arrow(path: Path) -> Rows:
    """An Arrow IPC file or stream, or Feather. Class names are read as from Parquet."""
    try:
        with open_bytes(path) as stream:
            is_file_format = stream.read(len(_ARROW_FILE_MAGIC)) == _ARROW_FILE_MAGIC
            stream.seek(0)
            if is_file_format:
                reader = pa.ipc.open_file(stream)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            else:
                batches = reader = pa.ipc.open_stream(stream)
            yield from _iterate_tables(
                path, "Arrow", reader.schema, _normalise_batch_sizes(batches)
            )
    except (pa.ArrowException, OSError) as error:
        raise TextmillError(f"{path} is not a readable Arrow file: {error}") from None


def _compute_batch_rows(row_count: int, byte_count: int) -> int:
    return min(_BATCH_BYTES * row_count // max(byte_count, 1) + 1, _MAX_BATCH_ROWS)


def _normalise_batch_sizes(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Yield batches of about `_BATCH_BYTES`, whatever the sizes in which they were written."""
    pending, byte_count = [], 0
    for batch in batches:
        step = _compute_batch_rows(len(batch), batch.nbytes)
        for start in range(0, len(batch), step):
            pending.append(batch.slice(start, step))
            byte_count += pending[-1].nbytes
            if 2 * byte_count >= _BATCH_BYTES:
                yield pa.concat_batches(pending)  # copy: a slice pickles its whole batch
                pending, byte_count = [], 0
    if pending:
        yield pa.concat_batches(pending)


def _iterate_tables(
    path: Path, format_name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Rows:
    yield (
        0,
        FileMetadata(format_name, class_names=_read_class_names(schema), has_line_numbers=False),
    )
    row_count = 0
    for batch in batches:
        columns = dict(zip(schema.names, map(ArrowCells, batch.columns), strict=True))
        lines = range(row_count + 1, row_count + len(batch) + 1)
        yield row_count, Table(str(path), dict(columns), lines)
        row_count += len(batch)
    if not row_count:
        columns = dict(
            zip(schema.names, map(ArrowCells, schema.empty_table().columns), strict=True)
        )
        yield 0, Table(str(path), dict(columns), range(0))


def _read_class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """Return the names of each ClassLabel column in Hugging Face's schema metadata."""
    class_names = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"][
            "features"
        ].items():
            item_feature = (
                feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            )
            if isinstance(item_feature, dict) and item_feature.get("_type") == "ClassLabel":
                class_names[column] = list(map(str, item_feature["names"]))
    return class_names

"""Conversion of Arrow columns to and from Python and NumPy.

The conversions use raw buffers, because `pa.array` and `Array.to_numpy` import pandas if it is
installed, which takes longer than most predictions.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import xxhash

from textmill.core.arrays import compute_offsets, to_object_array
from textmill.core.lazy import Array, np, pa, pq

_MIN_ROWS_TO_INTERN = 100_000


def to_arrow(values: Any) -> pa.Array:
    """Return an Arrow array of `values`.

    `values` is a numeric or boolean array, or a sequence of strings or of tuples of strings, in
    which None is null.
    """
    if isinstance(values, pa.Array):
        return values
    if isinstance(values, np.ndarray) and values.dtype != object:
        if values.dtype == bool:
            data = _pack_bitmap(values)
        else:
            data = pa.py_buffer(np.ascontiguousarray(values))
        return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])
    value_types, validity = set(map(type, values)), None
    if type(None) in value_types:
        validity = _pack_bitmap(np.array([value is not None for value in values]))
        values = [value or "" for value in values]
    if tuple in value_types:
        list_type = pa.large_list(pa.large_string())
        items = to_arrow([item for row in values for item in row])
        buffers = [validity, _build_offset_buffer(values)]
        return pa.Array.from_buffers(list_type, len(values), buffers, children=[items])
    encoded = list(map(str.encode, values))
    buffers = [validity, _build_offset_buffer(encoded), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(values), buffers)


def _pack_bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _build_offset_buffer(items: Sequence[Any]) -> pa.Buffer:
    return pa.py_buffer(compute_offsets(np.fromiter(map(len, items), np.int64, len(items))))


def to_dictionary_array(codes: Array, values: Sequence[str | None]) -> pa.Array:
    """Return `values[codes]` as a dictionary-encoded array, without materialising the strings."""
    return pa.DictionaryArray.from_arrays(to_arrow(codes), to_arrow(values))


def to_numpy(column: pa.Array | pa.ChunkedArray) -> Array:
    """Return `column` as a NumPy array. Strings, and lists as tuples, have the object dtype."""
    if pa.types.is_large_string(column.type):
        return to_object_array(column.to_pylist())
    if pa.types.is_large_list(column.type):
        return to_object_array([None if row is None else tuple(row) for row in column.to_pylist()])
    if pa.types.is_boolean(column.type):
        return to_numpy(column.cast(pa.uint8())).astype(bool)
    type_code = "f" if pa.types.is_floating(column.type) else str(column.type)[0]  # "i" or "u"
    dtype = np.dtype(f"{type_code}{column.type.bit_width // 8}")
    arrays = [
        np.frombuffer(chunk.buffers()[1], dtype, len(chunk), chunk.offset * dtype.itemsize)
        for chunk in getattr(column, "chunks", [column])
        if len(chunk)
    ]
    return np.concatenate([np.zeros(0, dtype), *arrays])


def hash_arrow_column(column: pa.ChunkedArray) -> str:
    """Return a hash of a string or numeric column without nulls, independent of its chunking."""
    if not pa.types.is_large_string(column.type):
        return xxhash.xxh3_128_hexdigest(to_numpy(column).tobytes())
    length_hasher, data_hasher = xxhash.xxh3_128(), xxhash.xxh3_128()
    for chunk in filter(len, column.chunks):
        _, offset_buffer, data = chunk.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(chunk) + 1, 8 * chunk.offset)
        length_hasher.update(np.diff(offsets).tobytes())
        data_hasher.update(memoryview(data or b"")[offsets[0] : offsets[-1]])
    return length_hasher.hexdigest() + data_hasher.hexdigest()


def write_row_groups(path: Path, tables: Iterable[pa.Table]) -> None:
    """Write one or more tables with the same schema to a Parquet file."""
    table_iterator = iter(tables)
    first_table = next(table_iterator)
    with pq.ParquetWriter(path, first_table.schema, compression="zstd") as writer:
        writer.write_table(first_table)
        for table in table_iterator:
            writer.write_table(table)


class ArrowCells(Sequence[Any]):
    """A sequence backed by an Arrow array, so that the column can be written back losslessly.

    Values that Python's types cannot represent are returned as strings.
    """

    def __init__(self, array: pa.Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, index: Any) -> Any:
        return self._cells[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells)

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrowCells, (self.array,)

    @cached_property
    def _cells(self) -> list[Any]:
        data_type = self.array.type
        try:
            if getattr(data_type, "unit", None) == "ns":
                return self.array.cast(_to_microsecond_type(data_type)).to_pylist()
            return self.array.to_pylist()
        except ValueError, OverflowError:
            if pa.types.is_nested(data_type):
                return [str(self.array.slice(row, 1).flatten()) for row in range(len(self))]
            return self.array.cast(pa.string()).to_pylist()


def _to_microsecond_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(data_type):
        return pa.timestamp("us", data_type.tz)
    return pa.duration("us") if pa.types.is_duration(data_type) else pa.time64("us")


def encode_strings(column: pa.ChunkedArray) -> tuple[Array, list[Any]]:
    """Return each row's index among the distinct values of `column`, and those values."""
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return to_numpy(encoded.indices), encoded.dictionary.to_pylist()


def to_interned_numpy(column: pa.ChunkedArray) -> Array:
    """Return `to_numpy(column)`. In a large column, equal strings share one Python object."""
    if len(column) < _MIN_ROWS_TO_INTERN or not pa.types.is_large_string(column.type):
        return to_numpy(column)
    codes, values = encode_strings(column)
    return to_object_array(values)[codes]

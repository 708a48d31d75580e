"""The Arrow table that holds a data set's texts, labels and metadata."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from textmill.core.arrow import hash_arrow_column, to_arrow, to_interned_numpy, to_numpy
from textmill.core.lazy import Array, np, pa

TRAIN, DEV = "train", "development"
_INTERNED_COLUMNS = ("part", "label", "file")


class Corpus:
    """A table with the text columns `text0`, `text1`, ... and optional metadata columns.

    The optional columns are `id`, `label`, `part` (the split's name), `group`, `topic`, `thread`,
    `time`, `start`, `end`, `votes`, `weight`, `scored`, `in_scope`, `file`, `line`, `unit` (a key
    shared by dependent rows), `attested` (false for a label that textmill inferred), `is_text`
    (false for a class name), `column:NAME` and `number:NAME` (features), `candidate:NAME` (a
    possible group or time) and `group:NAME` (a detected group).

    `label` holds strings, or lists of strings in a multilabel task. Null means unlabelled.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._arrays: dict[str, Array] = {}

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any]) -> Corpus:
        """Return a corpus of `columns`, which maps names to lists or arrays of equal length."""
        return cls(pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns)))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @property
    def column_names(self) -> list[str]:
        return self.table.column_names

    def __contains__(self, name: str) -> bool:
        return name in self.column_names

    def __getitem__(self, name: str) -> Array:
        """Return a column as a NumPy array. It is cached, except for the large text columns."""
        if name in self.text_columns:
            return to_numpy(self.table[name])
        if name not in self._arrays:
            convert = to_interned_numpy if name in _INTERNED_COLUMNS else to_numpy
            self._arrays[name] = convert(self.table[name])
        return self._arrays[name]

    def get(self, name: str) -> Array | None:
        """Return the column `name`, or None if it is absent."""
        return self[name] if name in self.column_names else None

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickling an Arrow slice directly would serialise its whole parent table.
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, self.table.schema) as writer:
            writer.write_table(self.table)
        return _read_ipc_stream, (sink.getvalue(),)

    @cached_property
    def text_columns(self) -> list[str]:
        return [name for name in self.column_names if re.fullmatch(r"text\d+", name)]

    def get_strings(self, name: str) -> list[str]:
        """Return the string column `name` as a list."""
        return self.table[name].to_pylist()

    def join_texts(self) -> list[str]:
        """Return each row's texts joined with " | ", for display."""
        return list(map(" | ".join, zip(*map(self.get_strings, self.text_columns), strict=True)))

    def has_text(self) -> Array:
        """Return whether each row has a text that is not only whitespace."""
        texts = zip(*map(self.get_strings, self.text_columns), strict=True)
        return np.fromiter((any(map(str.strip, row)) for row in texts), bool, len(self))

    def count_characters(self) -> Array:
        """Return each row's number of characters, summed over its texts."""
        from pyarrow import compute

        lengths = [to_numpy(compute.utf8_length(self.table[name])) for name in self.text_columns]
        return np.sum(lengths, axis=0)

    def hash_column(self, name: str) -> str:
        """Return the content hash of the column `name`."""
        return hash_arrow_column(self.table[name])

    @property
    def is_evaluable(self) -> Array:
        """Whether each row may be held out for evaluation."""
        return self["scored"] if "scored" in self else np.ones(len(self), bool)

    @property
    def is_class_name(self) -> Array:
        """Whether each row was generated from a class's name or description."""
        return ~self["is_text"] if "is_text" in self else np.zeros(len(self), bool)

    @property
    def weights(self) -> Array | None:
        """The row weights, or None if there are none. A missing weight is 1."""
        return np.nan_to_num(self["weight"], nan=1.0) if "weight" in self else None

    def take(self, rows: Array | slice) -> Corpus:
        """Return the rows selected by `rows`: indices, a boolean mask or a slice."""
        if isinstance(rows, slice):
            return Corpus(self.table[rows])
        return Corpus(self.table.take(to_arrow(rows.nonzero()[0] if rows.dtype == bool else rows)))

    def select(self, names: Iterable[str]) -> Corpus:
        """Return a corpus of only the columns in `names`."""
        return Corpus(self.table.select(list(names)))

    def with_columns(self, columns: Mapping[str, Any]) -> Corpus:
        """Return a copy with `columns` added or replaced."""
        arrays = dict(zip(self.table.column_names, self.table.columns, strict=True))
        arrays |= {name: to_arrow(values) for name, values in columns.items()}
        return Corpus(pa.Table.from_arrays(list(arrays.values()), list(arrays)))

    def find_split_rows(self, *split_names: str) -> Array:
        """Return the indices of the rows in any of `split_names`."""
        return np.logical_or.reduce(
            [self["part"] == split_name for split_name in split_names]
        ).nonzero()[0]

    @cached_property
    def test_names(self) -> list[str]:
        """The names of the test sets, in order of first occurrence."""
        return [
            split_name
            for split_name in dict.fromkeys(self["part"])
            if split_name not in (TRAIN, DEV)
        ]

    @property
    def column_types(self) -> dict[str, pa.DataType]:
        return {column.name: column.type for column in self.table.schema}

    def align_columns(self, column_types: Mapping[str, pa.DataType]) -> Corpus:
        """Return a corpus with exactly the columns of `column_types`, in that order.

        Missing columns are filled with default values.
        """
        if not len(self):
            return Corpus(
                pa.table({name: pa.nulls(0, data_type) for name, data_type in column_types.items()})
            )
        missing_columns = {
            name: _make_default_column(column_types[name], len(self))
            for name in column_types
            if name not in self
        }
        return self.with_columns(missing_columns).select(column_types)

    @classmethod
    def from_batches(cls, batches: Iterable[Corpus]) -> Corpus:
        """Return the concatenation of `batches`, with the union of their columns.

        Chunks are combined one column at a time, so that unreferenced batches are freed instead of
        being held in memory twice.
        """
        corpora = list(batches)
        column_types = {
            name: data_type
            for corpus in sorted(corpora, key=bool)
            for name, data_type in corpus.column_types.items()
        }
        table = pa.concat_tables(corpus.align_columns(column_types).table for corpus in corpora)
        del corpora
        for index, name in enumerate(column_types):
            table = table.set_column(index, name, table[name].combine_chunks())
        pa.default_memory_pool().release_unused()
        return cls(table)


def _read_ipc_stream(stream: pa.Buffer) -> Corpus:
    return Corpus(pa.ipc.open_stream(stream).read_all())


def _make_default_column(data_type: pa.DataType, row_count: int) -> Any:
    if pa.types.is_large_string(data_type):
        return [""] * row_count
    if pa.types.is_large_list(data_type):
        return [()] * row_count
    if pa.types.is_boolean(data_type):
        return np.ones(row_count, bool)
    return np.full(row_count, np.nan if pa.types.is_floating(data_type) else -1)

"""A corpus without Arrow, for the small batches that programs pass to `predict`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from textmill.core.arrays import to_object_array
from textmill.core.lazy import Array, np, pa
from textmill.corpus.corpus import Corpus


class InMemoryCorpus(Corpus):
    """A corpus backed by lists and NumPy arrays.

    Arrow is a large dependency and has a high overhead for a single text, so `table` is built only
    when it is accessed.
    """

    def __init__(self, columns: Mapping[str, Any]) -> None:
        self.columns, self._arrays = dict(columns), {}

    @classmethod
    def concatenate_batches(cls, batches: Sequence[InMemoryCorpus]) -> InMemoryCorpus:
        """Return the concatenation of `batches`, which must all have the same columns."""
        return cls(
            {
                name: np.concatenate([batch[name] for batch in batches])
                for name in batches[0].column_names
            }
        )

    @cached_property
    def table(self) -> pa.Table:
        return Corpus.from_columns(self.columns).table

    @property
    def column_names(self) -> list[str]:
        return list(self.columns)

    def __len__(self) -> int:
        return len(self.columns["text0"])

    def __getitem__(self, name: str) -> Array:
        column = self.columns[name]
        return column if isinstance(column, np.ndarray) else to_object_array(column)

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemoryCorpus, (self.columns,)

    def get_strings(self, name: str) -> list[str]:
        return list(self.columns[name])

    def count_characters(self) -> Array:
        lengths = (
            np.fromiter(map(len, self.columns[name]), int, len(self)) for name in self.text_columns
        )
        return np.sum(list(lengths), axis=0)

    def take(self, rows: Array | slice) -> Corpus:
        columns = (
            self.columns if isinstance(rows, slice) else {name: self[name] for name in self.columns}
        )
        return InMemoryCorpus({name: column[rows] for name, column in columns.items()})

    def with_columns(self, columns: Mapping[str, Any]) -> Corpus:
        if columns.keys() <= self.columns.keys():
            return InMemoryCorpus(self.columns | dict(columns))
        return super().with_columns(columns)

"""Columnar storage of a shard's documents: token offsets, and one column per annotation."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from textmill.core.archive import State
from textmill.core.arrays import factorize_keys
from textmill.core.errors import TextmillError
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import Array, np


@dataclass
class Column:
    """A dictionary-encoded string column: token i is `values[codes[i]]`.

    Functions of a string are evaluated once per item of `values`, and then indexed by `codes`.
    """

    codes: Array
    values: list[str]
    _memo: dict[Any, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def ordered(cls, codes: Array, values: Sequence[str]) -> Column:
        """Return a column whose values are deduplicated and sorted by key.

        This order is independent of the other texts in the shard, and so are floating-point sums
        over the values.
        """
        keys = compute_word_keys(values)
        new_codes, first_indices = factorize_keys(keys)
        distinct_values = list(map(values.__getitem__, first_indices.tolist()))
        return cls(new_codes.take(codes), distinct_values, {"keys": keys[first_indices]})

    @classmethod
    def of(cls, strings: Sequence[str]) -> Column:
        """Return `strings` as a column with values in key order."""
        column = cls.numbered(strings)
        return cls.ordered(column.codes, column.values)

    @classmethod
    def numbered(cls, strings: Sequence[str]) -> Column:
        """Return `strings` as a column with values in order of first occurrence."""
        code_by_string: dict[str, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(code_by_string.__getitem__, strings), np.int32, len(strings))
        return cls(codes, list(code_by_string))

    @property
    def keys(self) -> Array:
        """The 64-bit hash of each value."""
        return self.once("keys", lambda: compute_word_keys(self.values))

    def once(self, name: Any, compute: Callable[[], Any]) -> Any:
        """Return `compute()`, cached under `name`. It must depend only on `values`, because all
        slices of this column share the cache."""
        if name not in self._memo:
            self._memo[name] = compute()
        return self._memo[name]

    def per_value(self, function: Callable[[str], Any], dtype: Any = bool) -> Array:
        """Return the cached array of `function(value)` for each of `values`."""
        value_count = len(self.values)
        return self.once(
            function, lambda: np.fromiter(map(function, self.values), dtype, value_count)
        )

    def per_token(self, function: Callable[[str], Any], dtype: Any = bool) -> Array:
        """Return the array of `function(value)` for each token."""
        return self.per_value(function, dtype).take(self.codes)

    def rewritten(self, function: Callable[[str], str]) -> Column:
        """Return a column with `function` applied to each value."""

        def rewrite_values() -> Column:
            return Column.of(list(map(function, self.values)))

        lookup_table: Column = self.once(("rewritten", function), rewrite_values)
        return lookup_table[self.codes]

    def strings(self) -> list[str]:
        """Return each token's string."""
        return [self.values[code] for code in self.codes.tolist()]

    def __getitem__(self, index: Any) -> Column:
        return Column(self.codes[index], self.values, self._memo)


Annotation = Any  # one item per token: a Column, or an array of numbers or booleans


@dataclass
class Tokens:
    row: Array  # each token's document index, ascending
    start: Array  # offsets into the original text, in characters
    end: Array
    text: Column  # before mutations
    norm: Column  # after mutations; empty for a masked token


@dataclass
class Documents:
    """Texts under one tokenizer. Tokens and annotations are computed on first access."""

    texts: Sequence[str]
    fetch: Callable[[str], Any]  # takes "tokens" or an annotation's name
    available: Sequence[str] = ()
    others: Mapping[str, Documents] = field(default_factory=dict)  # by tokenizer

    @property
    def tokens(self) -> Tokens:
        tokens: Tokens = self.fetch("tokens")
        return tokens

    def annotation(self, name: str) -> Annotation:
        """Return the annotation `name`, which must be among `available`."""
        if name not in self.available:
            raise TextmillError(f"The annotation '{name}' is not available. Add it to needs=[...].")
        return self.fetch(name)


def serialise_layer(layer: Tokens | Annotation) -> State:
    if isinstance(layer, Tokens):
        columns = {"text": serialise_layer(layer.text), "norm": serialise_layer(layer.norm)}
        return {"row": layer.row, "start": layer.start, "end": layer.end} | columns
    if isinstance(layer, Column):
        return {"codes": layer.codes, "values": layer.values}
    return {"array": layer}


def deserialise_layer(state: State) -> Tokens | Annotation:
    if "row" in state:
        text, norm = Column(**state["text"]), Column(**state["norm"])
        return Tokens(state["row"], state["start"], state["end"], text, norm)
    return Column(**state) if "codes" in state else state["array"]

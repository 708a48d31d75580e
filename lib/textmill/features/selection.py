"""A columnar feature's input (Selection) and output (Hits)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from textmill.core.arrays import build_csr_from_entries, mark_run_starts, reduce_by_row
from textmill.core.lazy import Array, Matrix, np
from textmill.preprocess.documents.columns import Annotation, Column, Documents

Scope = Literal["text", "span", "window", "before", "after", "clause"]
_ALL_TOKENS = slice(None)


@dataclass
class Hits:
    """Occurrences of hashed features, which `to_block` sums by row.

    `position` indexes the selected tokens, the values of `selection.norm` or the rows, according to
    `per`. `names` returns the readable names of the hits at the given indices, and is called only
    for display.
    """

    position: Array
    key: Array
    names: Callable[[Array], list[str]]
    value: Array | None = None  # None counts each hit once
    per: Literal["token", "word", "row"] = "token"
    length: int = 1  # in tokens, for weights and highlighting


@dataclass
class Selection:
    """The tokens that a block reads: unmasked, within its scope, and optionally weighted."""

    documents: Documents
    context: Mapping[str, Array] = field(default_factory=dict)  # columns of the corpus
    scope: Scope = "text"
    window: int | None = None
    weight: Array | None = None
    workers: int = 1  # thread count, for a feature that runs in parallel

    @property
    def rows(self) -> int:
        return len(self.documents.texts)

    @cached_property
    def index(self) -> Any:
        """The selected tokens of the shard, as a slice or an array of indices."""
        norm = self.documents.tokens.norm
        is_unmasked = norm.per_value(bool)
        index = _ALL_TOKENS if is_unmasked.all() else is_unmasked.take(norm.codes).nonzero()[0]
        if self.scope == "text":
            return index
        return np.arange(len(norm.codes))[index][self._compute_scope_mask(index)]

    @cached_property
    def row(self) -> Array:
        return self.documents.tokens.row[self.index]

    @cached_property
    def norm(self) -> Column:
        return self.documents.tokens.norm[self.index]

    @cached_property
    def text(self) -> Column:
        return self.documents.tokens.text[self.index]

    @cached_property
    def segment(self) -> Array:
        """Each token's segment ID. An n-gram stays within a segment: one text, on one side of the
        target span."""
        if self.scope != "window":
            return self.row
        is_after = self.documents.tokens.start[self.index] >= self.context["start"][self.row]
        return 2 * self.row + is_after

    @cached_property
    def texts(self) -> Sequence[str]:
        """The selected substring of each text, for features with a separate tokenizer."""
        texts = self.documents.texts
        if self.scope == "text":
            return texts
        tokens = self.documents.tokens
        starts = reduce_by_row(np.minimum, self.row, tokens.start[self.index], self.rows)
        ends = reduce_by_row(np.maximum, self.row, tokens.end[self.index], self.rows)
        return [text[start:end] for text, start, end in zip(texts, starts, ends, strict=True)]

    def __getitem__(self, name: str) -> Annotation:
        """Return `norm`, `text` or an annotation of the selected tokens."""
        if name in ("norm", "text"):
            return getattr(self, name)
        return self.documents.annotation(name)[self.index]

    def strings(self, name: str) -> Column:
        """Return `self[name]` as a Column, converting numbers and booleans to strings."""
        if isinstance(annotation := self[name], Column):
            return annotation
        values, codes = np.unique(annotation, return_inverse=True)
        return Column.ordered(codes, list(map(str, values.tolist())))

    def occurrences(self, column: Column) -> Matrix:
        """Return the weighted counts, of shape (rows, column values). Its product with a table of
        per-value vectors sums those vectors by row."""
        weight = np.ones(len(self.row), np.float32) if self.weight is None else self.weight
        return build_csr_from_entries(
            self.row, column.codes, weight, (self.rows, len(column.values))
        )

    def _compute_scope_mask(self, index: Any) -> Array:
        tokens = self.documents.tokens
        row = tokens.row[index]
        start, end = self.context["start"][row], self.context["end"][row]
        has_span = start >= 0
        is_before = has_span & (tokens.end[index] <= start)
        is_after = has_span & (tokens.start[index] >= end)
        is_inside = has_span & ~is_before & ~is_after
        if self.scope == "span":
            return is_inside
        if self.scope == "clause":
            clause_annotation = self.documents.annotation("clause")[index]
            clause_index = (mark_run_starts(row) | mark_run_starts(clause_annotation)).cumsum()
            return np.bincount(clause_index, is_inside).take(clause_index) > 0
        if self.window is not None:
            positions = np.arange(len(row))
            last_before = reduce_by_row(np.maximum, row, positions * is_before, self.rows)[row]
            first_after = reduce_by_row(
                np.minimum, row, np.where(is_after, positions, len(row)), self.rows
            )
            is_before &= last_before - positions < self.window
            is_after &= positions - first_after[row] < self.window
        return {"before": is_before, "after": is_after, "window": is_before | is_after}[self.scope]

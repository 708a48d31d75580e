"""Features of text pairs, such as a premise and a hypothesis."""

from dataclasses import dataclass

from textmill.components.registry import named
from textmill.core.arrays import (
    compute_offsets,
    expand_counts,
    factorize_keys,
    find_keys,
    reduce_by_row,
    sum_by_row,
    to_unit_rows,
)
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.features.extraction import columnar
from textmill.features.plan import SECOND_TEXT
from textmill.features.selection import Hits, Selection
from textmill.preprocess.documents.columns import Column
from textmill.resources.vectors import Vectors

# A row with more candidate word pairs than this has no identifiable substitution.
_MAX_SUBSTITUTIONS = 25
_BIN_COUNT = 10


@dataclass
class _Side:
    """The distinct words of one text of each pair, and whether the other text also has them."""

    selection: Selection
    row: Array
    words: Column
    is_shared: Array

    @property
    def keys(self) -> Array:
        return self.words.keys.take(self.words.codes)

    def count_words(self, mask: Array | None = None) -> Array:
        return sum_by_row(self.row, mask, self.selection.rows).astype(int)


def _build_sides(selection: Selection) -> list[_Side]:
    selections = selection, Selection(selection.documents.others[SECOND_TEXT])
    cell_keys = [
        combine_keys(side.norm.keys.take(side.norm.codes), side.row.astype(np.uint64))
        for side in selections
    ]
    sides = []
    for side, keys, other_keys in zip(selections, cell_keys, cell_keys[::-1], strict=True):
        first_indices = np.sort(factorize_keys(keys)[1])
        is_shared = find_keys(np.sort(other_keys), keys[first_indices]) >= 0
        sides.append(_Side(side, side.row[first_indices], side.norm[first_indices], is_shared))
    return sides


def _find_substitutions(first: _Side, second: _Side) -> tuple[Array, Array]:
    """Return index pairs: per row, the Cartesian product of the two texts' unshared words."""
    left, right = (~first.is_shared).nonzero()[0], (~second.is_shared).nonzero()[0]
    right_counts = second.count_words(~second.is_shared)
    is_eligible = first.count_words(~first.is_shared) * right_counts <= _MAX_SUBSTITUTIONS
    left_indices, offsets = expand_counts((right_counts * is_eligible)[first.row[left]])
    return left[left_indices], right[
        compute_offsets(right_counts)[first.row[left[left_indices]]] + offsets
    ]


@columnar("pair_words", pair=True)
def extract_pair_words(selection: Selection) -> list[Hits]:
    """The words that occur in only one of two texts, and the substitutions between them."""
    first, second = _build_sides(selection)

    def build_unshared_hits(side: _Side, text_number: int) -> Hits:
        unshared = (~side.is_shared).nonzero()[0]

        def format_names(indices: Array) -> list[str]:
            return [
                f"only in text {text_number}: {word}"
                for word in side.words[unshared[indices]].strings()
            ]

        return Hits(
            side.row[unshared],
            combine_keys(side.keys[unshared], text_number),
            format_names,
            per="row",
        )

    def format_substitutions(indices: Array) -> list[str]:
        pairs = zip(
            first.words[left[indices]].strings(),
            second.words[right[indices]].strings(),
            strict=True,
        )
        return [f"{old} -> {new}" for old, new in pairs]

    left, right = _find_substitutions(first, second)
    keys = combine_keys(first.keys[left], second.keys[right])
    return [
        build_unshared_hits(first, 1),
        build_unshared_hits(second, 2),
        Hits(first.row[left], keys, format_substitutions, per="row"),
    ]


@columnar("pair_likeness", pair=True, needs=["negation"], scaling=("unit",))
def compute_pair_similarity(
    selection: Selection, *, source: Vectors = named("wordllama")
) -> list[Hits]:
    """The lexical and semantic overlap of two texts, as cumulative bins. Pairs in which only one
    text is negated have separate features."""
    sides, row_count = _build_sides(selection), selection.rows
    tables = [source.lookup_words(side.words.values, side.words.keys)[0] for side in sides]
    substitutions = _find_substitutions(*sides)
    side_data = list(zip(sides, tables, substitutions, strict=True))
    unit_vectors = [
        to_unit_rows(table)[side.words.codes[indices]] for side, table, indices in side_data
    ]
    cosine = np.einsum("ij,ij->i", *unit_vectors).clip(0)
    similarities, text_vectors = {}, []
    for number, (side, table, indices) in enumerate(side_data, 1):
        # A word is weighted by its vector's norm. It matches fully if it is shared, and otherwise
        # by its highest cosine with a substitute.
        norms = np.linalg.norm(table, axis=1)[side.words.codes]
        match_scores = side.is_shared.astype(float)
        np.maximum.at(match_scores, indices, cosine)
        total_weight = sum_by_row(side.row, norms, row_count).clip(1e-9)
        matched_weight = sum_by_row(side.row, norms * match_scores, row_count)
        max_weight = reduce_by_row(np.maximum, side.row, norms, row_count).clip(1e-9)
        max_unmatched = reduce_by_row(np.maximum, side.row, norms * (1 - match_scores), row_count)
        shared_fraction = side.count_words(side.is_shared) / side.count_words().clip(1)
        similarities[f"words of text {number} shared"] = shared_fraction
        similarities[f"meaning of text {number} shared"] = matched_weight / total_weight
        similarities[f"weight of text {number}'s main own word"] = max_unmatched / max_weight
        text_vectors.append(to_unit_rows(side.selection.occurrences(side.selection.norm) @ table))
    similarities["likeness"] = np.einsum("ij,ij->i", *text_vectors)
    first_count, second_count = (side.count_words() for side in sides)
    similarities["text 1's share of the words"] = first_count / (first_count + second_count).clip(1)
    first_negated, second_negated = (
        sum_by_row(side.selection.row, side.selection["negation"], row_count) > 0 for side in sides
    )
    negation_differs = first_negated != second_negated

    def build_bin_hits(name: str, similarity: Array) -> Hits:
        row, bins = expand_counts((similarity * _BIN_COUNT).astype(int).clip(0, _BIN_COUNT) + 1)
        names = [
            f"{name} {index / _BIN_COUNT:.0%} or more{suffix}"
            for suffix in ("", ", one negated")
            for index in range(_BIN_COUNT + 1)
        ]
        column = Column(bins + negation_differs[row] * (_BIN_COUNT + 1), names)
        keys = column.keys.take(column.codes)
        return Hits(row, keys, lambda indices: column[indices].strings(), per="row")

    return [build_bin_hits(name, similarity) for name, similarity in similarities.items()]

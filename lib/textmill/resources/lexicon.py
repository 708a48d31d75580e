"""An array-backed lexicon of words, phrases, pairs and stems, with scores and categories."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

from textmill.components.registry import Resource
from textmill.core.archive import State
from textmill.core.arrays import find_keys
from textmill.core.errors import TextmillError, make_unknown_name_error
from textmill.core.hashing import combine_keys, compute_word_keys
from textmill.core.lazy import Array, np
from textmill.resources.lexicon_formats import FORMATS, FORMATS_BY_SUFFIX, Entries

PAIR_SEPARATOR = "---"
NEGATED, FIRST_NEGATED, _PAIRED = 1, 2, 3  # combined with a word's key to derive another key
_NEGATION_SUFFIXES = {"_NEG": NEGATED, "_NEGFIRST": FIRST_NEGATED}
_STEM_PATTERN = re.compile(r"\w{2,}\*")
_PAIR_PATTERN = re.compile(r"(.*?[^-].*?)---(.+)")
# Straighten apostrophes. Remove variation selectors and skin tones, which only restyle an emoji.
_CHARACTER_MAP = {0x2019: "'", 0xFE0E: None, 0xFE0F: None, **dict.fromkeys(range(0x1F3FB, 0x1F400))}


def to_standard_form(word: str) -> str:
    """Return `word` in NFKC form, with straight apostrophes and without emoji modifiers."""
    if word.isascii():
        return word
    return unicodedata.normalize("NFKC", word).translate(_CHARACTER_MAP) or word


def normalise_term(word: str) -> str:
    """Return the lowercase standard form, by which lexicons look up `word`."""
    return to_standard_form(word).lower()


def mark_negated_keys(keys: Array, negation_states: Array) -> Array:
    """Return word keys combined with their negation state: 0, NEGATED or FIRST_NEGATED."""
    marked_keys, indices = keys.copy(), negation_states.nonzero()[0]
    marked_keys[indices] = combine_keys(keys[indices], negation_states[indices].astype(np.uint64))
    return marked_keys


def combine_pair_keys(left: Array, right: Array) -> Array:
    """Return the key of each non-contiguous pair, which differs from that of the phrase."""
    return combine_keys(combine_keys(left, _PAIRED), right)


class Lexicon(Resource):
    """Terms with scores and categories. Entries are indexed in key order, followed by the stems."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self.keys: Array = state["keys"]
        self.scores: Array = state["scores"]
        self.categories: list[str] = state["categories"]
        self.memberships: Array = state["memberships"]  # shape (entries, categories)
        self.lengths: list[int] = state["lengths"]  # the distinct phrase lengths, in words
        self.has_scores = bool(self.scores.any())
        self.has_negated: bool = state["has_negated"]
        self.pair_sides: Array = state["pair_sides"]  # the keys of the phrases that occur in pairs
        self._entry_by_stem = {
            stem: index for index, stem in enumerate(state["stems"], len(self.keys))
        }
        self._stem_lengths = sorted({len(stem) for stem in self._entry_by_stem}, reverse=True)

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        file_format = file_format or FORMATS_BY_SUFFIX.get(paths[0].suffix.lower(), "table")
        if file_format not in FORMATS:
            raise make_unknown_name_error("lexicon format", file_format, FORMATS)
        try:
            lexicon = cls.from_entries(FORMATS[file_format](paths))
        except TextmillError:
            raise
        except (ValueError, LookupError) as error:
            raise TextmillError(
                f"{paths[0]} is not a lexicon in the {file_format} format: {error}"
            ) from None
        if not len(lexicon.scores):
            raise TextmillError(f"{paths[0]} holds no entries in the {file_format} format.")
        return lexicon

    @classmethod
    def from_entries(cls, entries: Entries) -> Self:
        """Return a lexicon of (term, category, value) entries. Duplicates' values are averaged."""
        rows = [
            (term.strip(), category, value) for term, category, value in entries if term.strip()
        ]
        keys, stems, entry_indices, term_metadata = _index_terms([term for term, _, _ in rows])

        # Average into a table with a row per entry. Column 0 is the score; the rest are categories.
        categories = sorted({category for _, category, _ in rows if category is not None})
        column_by_category = {name: index for index, name in enumerate([None, *categories])}
        column_count = len(column_by_category)
        columns = np.array([column_by_category[category] for _, category, _ in rows], np.int64)
        cell_indices = entry_indices * column_count + columns
        cell_count = (len(keys) + len(stems)) * column_count
        sums = np.bincount(cell_indices, [value for _, _, value in rows], cell_count)
        means = sums / np.bincount(cell_indices, minlength=cell_count).clip(1)
        table = means.reshape(-1, column_count).astype(np.float32)
        return cls(
            term_metadata
            | {"keys": keys, "stems": stems, "categories": categories}
            | {"scores": table[:, 0].copy(), "memberships": table[:, 1:].copy()}
        )

    def find_words(self, words: Sequence[str], keys: Array) -> Array:
        """Return each word's entry index, or -1. `keys` are the keys of `words`.

        A word that has no entry falls back to its form without `#`, then to its longest stem.
        """
        entries = find_keys(self.keys, keys)
        hashtag_indices = [i for i, word in enumerate(words) if word[:1] == "#" and entries[i] < 0]
        if hashtag_indices:
            stripped_keys = compute_word_keys([words[i][1:] for i in hashtag_indices])
            entries[hashtag_indices] = find_keys(self.keys, stripped_keys)
        if self._entry_by_stem:
            unmatched = (entries < 0).nonzero()[0]
            entries[unmatched] = [self._find_stem(words[i].lstrip("#")) for i in unmatched.tolist()]
        return entries

    def find_phrases(self, keys: Array) -> tuple[Array, Array]:
        """Return the indices of those `keys` that are in the lexicon, and their entry indices."""
        shift = 65 - len(self._prefix_filter).bit_length()
        candidates = self._prefix_filter.take(keys >> shift).nonzero()[0]
        entries = find_keys(self.keys, keys.take(candidates))
        return candidates[entries >= 0], entries[entries >= 0]

    @cached_property
    def _prefix_filter(self) -> Array:
        """A Bloom-style table of the keys' high bits, which rejects most absent keys cheaply."""
        bit_count = len(self.keys).bit_length() + 4
        has_prefix = np.zeros(1 << bit_count, bool)
        has_prefix[self.keys >> (64 - bit_count)] = True
        return has_prefix

    def _find_stem(self, word: str) -> int:
        for length in self._stem_lengths:
            if (entry := self._entry_by_stem.get(word[:length])) is not None:
                return entry
        return -1

    def sum_scores(self, words: Sequence[str]) -> float:
        """Return the sum of the scores of `words`, ignoring phrases and pairs."""
        terms = [normalise_term(word) for word in words]
        entries = self.find_words(terms, compute_word_keys(terms))
        return float(self.scores[entries[entries >= 0]].sum())


def _index_terms(terms: list[str]) -> tuple[Array, list[str], Array, State]:
    """Return the sorted unique keys and stems, each term's entry index, and the terms' metadata."""
    is_stem = np.array(
        [term[-1] == "*" and bool(_STEM_PATTERN.fullmatch(term)) for term in terms], bool
    )
    stem_terms = [normalise_term(terms[i][:-1]) for i in is_stem.nonzero()[0]]
    index_by_stem = {stem: index for index, stem in enumerate(sorted(set(stem_terms)))}
    term_keys, metadata = _compute_term_keys([terms[i] for i in (~is_stem).nonzero()[0]])
    unique_keys, key_indices = np.unique(term_keys, return_inverse=True)
    entry_indices = np.empty(len(terms), np.int64)
    entry_indices[~is_stem] = key_indices
    entry_indices[is_stem] = [len(unique_keys) + index_by_stem[stem] for stem in stem_terms]
    return unique_keys, list(index_by_stem), entry_indices, metadata


def _compute_term_keys(terms: list[str]) -> tuple[Array, State]:
    """Return the key of each phrase or pair, and the metadata that lookups need."""
    pairs = [_PAIR_PATTERN.fullmatch(term) if PAIR_SEPARATOR in term else None for term in terms]
    is_pair = np.array([pair is not None for pair in pairs], bool)
    # Hash each term, or its left phrase if it is a pair, followed by the pairs' right phrases.
    phrases = [pair[1] if pair else term for pair, term in zip(pairs, terms, strict=True)]
    phrases += [pair[2] for pair in pairs if pair]
    phrase_keys, lengths, has_negated = _compute_phrase_keys(phrases)
    term_keys, right_keys = phrase_keys[: len(terms)], phrase_keys[len(terms) :]
    pair_sides = np.unique(np.concatenate([term_keys[is_pair], right_keys]))
    term_keys[is_pair] = combine_pair_keys(term_keys[is_pair], right_keys)
    unique_lengths = np.unique(lengths[: len(terms)][~is_pair]).tolist()
    metadata = {"lengths": unique_lengths, "has_negated": has_negated, "pair_sides": pair_sides}
    return term_keys, metadata


def _compute_phrase_keys(phrases: list[str]) -> tuple[Array, Array, bool]:
    """Return each phrase's key and word count, and whether any word has a negation suffix."""
    word_lists = [phrase.split() or [phrase] for phrase in phrases]
    vocabulary: dict[str, int] = {}
    word_ids = np.array(
        [vocabulary.setdefault(word, len(vocabulary)) for words in word_lists for word in words],
        int,
    )
    suffixes = [next(filter(word.endswith, _NEGATION_SUFFIXES), "") for word in vocabulary]
    stripped_words = [
        normalise_term(word.removesuffix(suffix))
        for word, suffix in zip(vocabulary, suffixes, strict=True)
    ]
    negation_states = np.array([_NEGATION_SUFFIXES.get(suffix, 0) for suffix in suffixes], np.int8)
    token_keys = mark_negated_keys(compute_word_keys(stripped_words), negation_states)[word_ids]

    # Fold the token keys from left to right, one position at a time for all phrases.
    lengths = np.array([len(words) for words in word_lists], int)
    starts = lengths.cumsum() - lengths
    keys = token_keys[starts]
    active = np.arange(len(keys))
    for position in range(1, lengths.max(initial=1)):
        active = active[lengths[active] > position]
        keys[active] = combine_keys(keys[active], token_keys[starts[active] + position])
    return keys, lengths, bool(negation_states.any())

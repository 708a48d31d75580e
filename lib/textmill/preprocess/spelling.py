"""Spelling correction that skips slang, names and short words."""

import re
from functools import cached_property
from typing import Any

from textmill.components.registry import named, register
from textmill.core.hashing import compute_word_keys
from textmill.core.lazy import np
from textmill.preprocess.documents.columns import Column, Documents
from textmill.resources.lexicon import Lexicon
from textmill.resources.text_files import TextFile

# Nearly every short string is within one edit of a dictionary word.
_MIN_WORD_LENGTH, _MAX_WORD_LENGTH = 5, 25


class Dictionary(TextFile):
    """A text file with one word and its frequency per line."""

    @cached_property
    def speller(self) -> Any:
        from symspellpy import SymSpell

        speller = SymSpell(max_dictionary_edit_distance=1)
        for word, *count in filter(None, map(str.split, self.text.splitlines())):
            speller.create_dictionary_entry(word, int(count[0]) if count else 1)
        return speller

    def correct_word(self, word: str) -> str:
        """Return the most frequent word within one edit, after undoing elongation; or `word`."""
        from symspellpy import Verbosity

        if word in self.speller.words:
            return word
        for replacement in (r"\1\1", r"\1"):
            if (shorter := re.sub(r"(.)\1{2,}", replacement, word)) in self.speller.words:
                return shorter
        if not _MIN_WORD_LENGTH <= len(word) <= _MAX_WORD_LENGTH:
            return word
        suggestions = self.speller.lookup(word, Verbosity.TOP)
        return str(suggestions[0].term) if suggestions else word


@register("annotator", "spelling")
def annotate_spelling(
    documents: Documents,
    *,
    dictionary: Dictionary = named("dictionary-{language}"),
    protect: list[Lexicon] = named("slang", "vader"),
) -> Column:
    """Each token's norm or, if it is misspelt, the most frequent word within one edit."""
    tokens = documents.tokens
    words = tokens.text.values
    keys = compute_word_keys(words)
    is_candidate = tokens.text.per_value(str.isalpha) & tokens.text.per_value(str.islower)
    for lexicon in protect:
        is_candidate &= lexicon.find_words(words, keys) < 0
    corrected = list(words)
    for index in is_candidate.nonzero()[0].tolist():
        corrected[index] = dictionary.correct_word(words[index])
    is_changed = np.array([old != new for old, new in zip(words, corrected, strict=True)], bool)
    codes = np.where(
        is_changed.take(tokens.text.codes), tokens.text.codes, tokens.norm.codes + len(words)
    )
    return Column.ordered(codes, corrected + tokens.norm.values)

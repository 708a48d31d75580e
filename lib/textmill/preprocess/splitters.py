"""Paragraph, sentence and clause annotators: each token's unit index, from 0 in its document."""

import re

from textmill.components.registry import named, register
from textmill.core.arrays import mark_run_starts, shift_within_segments
from textmill.core.lazy import Array, np
from textmill.preprocess.documents.columns import Documents
from textmill.preprocess.patterns import get_emoticon_polarity
from textmill.resources.text_files import WordList

SENTENCE_ENDS = ".!?\u2026\u3002\uff01\uff1f\u061f\u0964"
CLAUSE_ENDS = SENTENCE_ENDS + ",;:\u060c\u061b\uff0c\uff1b"
_CLOSING_MARKS = ")]\u201d\u2019\u00bb"
_BLANK_LINE = re.compile(r"\n[ \t\r]{0,80}\n")
_BREAK_TAG = re.compile(r"</?(?:br|p|div|li)\b.*>", re.IGNORECASE)


def _is_sentence_end(word: str) -> bool:
    return not word.strip(SENTENCE_ENDS)


def _is_trailing_token(word: str) -> bool:
    return not word.strip(SENTENCE_ENDS + _CLOSING_MARKS) or bool(get_emoticon_polarity(word))


def _is_break_tag(word: str) -> bool:
    return word[0] == "<" and bool(_BREAK_TAG.fullmatch(word))


def _compute_unit_indices(is_start: Array, row: Array) -> Array:
    count = is_start.cumsum(dtype=np.int32)
    return count - np.maximum.accumulate(count * mark_run_starts(row))


@register("annotator", "paragraph")
def annotate_paragraphs(documents: Documents) -> Array:
    """A paragraph starts after a blank line or an HTML break."""
    tokens = documents.tokens
    is_break = tokens.text.per_token(_is_break_tag)
    is_start = np.append(shift_within_segments(is_break, 1, tokens.row, False) & ~is_break, False)
    blank_lines = [
        row << 32 | match.start()
        for row, text in enumerate(documents.texts)
        if "\n" in text
        for match in _BLANK_LINE.finditer(text)
    ]
    is_start[(tokens.row.astype(np.int64) << 32 | tokens.start).searchsorted(blank_lines)] = True
    return _compute_unit_indices(is_start[:-1], tokens.row)


@register("annotator", "sentence", needs=["paragraph"])
def annotate_sentences(documents: Documents) -> Array:
    """A sentence ends at . ! or ?, with the brackets, quotes and emoticons that follow."""
    tokens = documents.tokens
    is_adjacent = tokens.start == shift_within_segments(tokens.end, 1, tokens.row, -1)
    is_trailing = tokens.text.per_token(_is_trailing_token) | (
        tokens.text.per_token('"'.__eq__) & is_adjacent
    )
    # A non-trailing token starts a sentence if an end mark has occurred since the previous
    # non-trailing token.
    end_mark_counts = tokens.text.per_token(_is_sentence_end).cumsum()
    is_start = mark_run_starts(documents.annotation("paragraph"))
    is_start[~is_trailing] |= mark_run_starts(end_mark_counts[~is_trailing])
    return _compute_unit_indices(is_start, tokens.row)


@register("annotator", "clause", needs=["sentence"])
def annotate_clauses(
    documents: Documents,
    *,
    language: str = "en",
    contrasts: WordList = named("contrasts"),
) -> Array:
    """A clause starts with a sentence, after a comma or semicolon, or at a word like "but"."""
    tokens, contrast_words = documents.tokens, contrasts.get_words(language)
    is_separator = tokens.text.per_token(lambda word: word in ",;\u060c\uff0c")
    is_start = mark_run_starts(documents.annotation("sentence"))
    is_start |= shift_within_segments(is_separator, 1, tokens.row, False)
    is_start |= tokens.text.per_token(lambda word: word.lower() in contrast_words)
    return _compute_unit_indices(is_start, tokens.row)

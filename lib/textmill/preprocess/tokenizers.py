"""Tokenizers, which split texts into tokens with character offsets."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress

from textmill.components.registry import register
from textmill.core.arrays import compute_offsets, concatenate_ranges, factorize_keys
from textmill.core.hashing import compute_span_keys
from textmill.core.lazy import Array, np
from textmill.preprocess import patterns
from textmill.preprocess.characters import LETTER, replace_with_placeholders, to_code_points
from textmill.preprocess.documents.columns import Column


@dataclass
class Spans:
    """A tokenizer's output: each token's document index, character offsets and text."""

    row: Array
    start: Array
    end: Array
    text: Column

    @classmethod
    def from_offsets(
        cls, texts: Sequence[str], offsets: Iterable[Iterable[tuple[int, int]]]
    ) -> Spans:
        """Return the spans for a tokenizer that gives only each text's (start, end) pairs."""
        triples = [(row, start, end) for row, pairs in enumerate(offsets) for start, end in pairs]
        row, start, end = np.array(triples, np.int32).reshape(-1, 3).T.copy()
        return cls(row, start, end, Column.of([texts[r][s:e] for r, s, e in triples]))


# Fast paths for the most frequent tokens. Each matches only where the full patterns give the same
# token.
_FAST_PATH = (
    rf"[A-Za-z{LETTER}]++(?:'[a-z]++)?+(?=[^\w.+@:&'\u2019-]|-[\w-]{{0,64}}+[^.+@])"
    r"|[,\"']|\)(?![-:])|[(-](?=[A-Za-z])"
    r"|(?!M[rs]|Dr|Prof|St|vs|etc|(?i:www))[A-Za-z]{2,}+(?=\.++[^\w+@-])"
)
_TWEET = "|".join([
    _FAST_PATH,
    patterns.PUNCTUATION_RUN, patterns.MENTION, patterns.HASHTAG, patterns.TAG, patterns.URL,
    patterns.EMAIL, patterns.PHONE, patterns.EMOTICON, patterns.EMOJI, patterns.ABBREVIATION,
    patterns.NUMBER, patterns.WORD, patterns.ENTITY, patterns.UNSPACED_CHARACTER,
])  # fmt: skip
_PLAIN = "|".join([patterns.TAG, patterns.WORD, patterns.ENTITY, patterns.UNSPACED_CHARACTER])


@register("tokenizer", "tweet")
def tokenize_tweets(texts: Sequence[str]) -> Spans:
    """Words with their contractions, URLs, mentions, hashtags, emoticons and emoji sequences."""
    return split_by_pattern(_TWEET, texts, patterns.SPANNING)


@register("tokenizer", "plain")
def tokenize_plain(texts: Sequence[str]) -> Spans:
    """Words, HTML tags and entities; every other character is a separate token."""
    return split_by_pattern(_PLAIN, texts, [patterns.TAG])


def split_by_pattern(pattern: str, texts: Sequence[str], spanning: Sequence[str] = ()) -> Spans:
    """Return the tokens that match `pattern`. Any other visible character is a separate token.

    Texts are first split at whitespace into chunks, except inside matches of `spanning`. A chunk's
    tokens are independent of its context, so `pattern` runs once over the distinct chunks, and
    array indexing maps the result back to the texts.
    """
    joined = "\n".join([*texts, ""]).encode()
    starts, lengths = _split_at_whitespace(joined, spanning)
    chunk_codes, first_indices = factorize_keys(compute_span_keys(joined, starts, lengths))
    chunk_lines = _join_chunks(joined, starts[first_indices], lengths[first_indices])
    chunk_sizes, token_lines, token_offsets, token_lengths, tokens = _split_lines(
        pattern, chunk_lines
    )

    # Each chunk is followed by exactly one separator, so sizes add up to offsets in characters.
    chunk_start = compute_offsets(chunk_sizes.take(chunk_codes))
    text_start = compute_offsets(np.fromiter(map(len, texts), np.int32, len(texts)) + 1)
    line_bounds = token_lines.searchsorted(np.arange(len(chunk_sizes) + 1)).astype(np.int32)
    token_counts = (line_bounds[1:] - line_bounds[:-1]).take(chunk_codes)
    token_indices = concatenate_ranges(line_bounds.take(chunk_codes), token_counts)
    row_bounds = compute_offsets(token_counts).take(chunk_start.searchsorted(text_start))
    row_sizes = row_bounds[1:] - row_bounds[:-1]

    start = chunk_start[:-1].repeat(token_counts)
    start += token_offsets.take(token_indices)
    start -= text_start[:-1].repeat(row_sizes)
    words = Column.numbered(tokens)
    text = Column(words.codes.take(token_indices), words.values)
    row = np.arange(len(texts), dtype=np.int32).repeat(row_sizes)
    return Spans(row, start, start + token_lengths.take(token_indices), text)


def _split_at_whitespace(joined: bytes, spanning: Sequence[str]) -> tuple[Array, Array]:
    """Return each chunk's byte offset and byte length."""
    is_space = np.frombuffer(joined, np.uint8) <= 32
    for pattern in spanning:
        spans = [match.span() for match in re.finditer(pattern.encode(), joined)]
        if spans:
            begin, end = np.array(spans).T
            is_space[concatenate_ranges(begin, end - begin)] = False
    ends = is_space.nonzero()[0]
    starts = np.zeros_like(ends)
    np.add(ends[:-1], 1, out=starts[1:])
    return starts, ends - starts


def _join_chunks(joined: bytes, starts: Array, lengths: Array) -> str:
    """Return the given byte ranges of `joined` as text, one per line."""
    sizes = lengths + 1
    buffer = np.frombuffer(joined, np.uint8).take(concatenate_ranges(starts, sizes))
    buffer[sizes.cumsum() - 1] = ord("\n")
    return buffer.tobytes().decode()


def _split_lines(pattern: str, chunk_lines: str) -> tuple[Array, Array, Array, Array, list[str]]:
    """Return each line's length, newline included; and each token's line index, offset in the line,
    length and text."""
    placeholder_text, replaced_indices = replace_with_placeholders(chunk_lines)
    points = to_code_points(placeholder_text)
    line_start = np.concatenate([[0], (points == 10).nonzero()[0] + 1], dtype=np.int32)
    # The tokens cover the lines without gaps, so their offsets follow from their lengths.
    tokens = patterns.compile_pattern(rf"({pattern}|.)\n*+").findall(placeholder_text)
    lengths = np.fromiter(map(len, tokens), np.int32, len(tokens))
    preceding_lengths = compute_offsets(lengths)[:-1]
    line = (line_start - np.arange(len(line_start))).searchsorted(
        preceding_lengths, side="right"
    ) - 1
    start = preceding_lengths + line
    if len(replaced_indices):
        has_placeholder = np.zeros(len(tokens), bool)
        has_placeholder[start.searchsorted(replaced_indices, side="right") - 1] = True
        changed = has_placeholder.nonzero()[0]
        for index, token_start in zip(changed.tolist(), start[changed].tolist(), strict=True):
            tokens[index] = chunk_lines[token_start : token_start + len(tokens[index])]
    if not (is_visible := points.take(start) > 32).all():
        line, start, lengths = line[is_visible], start[is_visible], lengths[is_visible]
        tokens = list(compress(tokens, is_visible.tolist()))
    offset = (start - line_start.take(line)).astype(np.int32)
    return line_start[1:] - line_start[:-1], line, offset, lengths, tokens

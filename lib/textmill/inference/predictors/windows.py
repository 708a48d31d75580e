"""Encoder inputs: one window of subwords for a pair or a span, and several for a long text."""

import math
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import xxhash

from textmill.core.lazy import Array, np
from textmill.features.encoder import clean_text
from textmill.inference.predictor import Inputs

_MAX_CHARACTERS_PER_SUBWORD = 12  # bounds how much of a long text is tokenized

# The token id and type id of each special token, with None as the id of a text's placeholder.
type Template = list[tuple[int | None, int]]


@dataclass
class Window:
    ids: Array  # token ids, including the special tokens
    types: Array  # token type ids: which text of a pair each token belongs to

    @property
    def key(self) -> int:
        return xxhash.xxh3_64_intdigest(self.ids.tobytes() + self.types.tobytes())


def build_row_windows(
    tokenizer: Any, inputs: Inputs, has_spans: bool, window_size: int, max_windows: int
) -> list[list[Window]]:
    """Return each row's windows.

    A single text gets up to `max_windows` evenly spaced windows of `window_size` subwords. A pair
    of texts, or a span with its context, gets one window of up to twice that size.
    """
    columns = list(map(inputs.texts, range(inputs.text_count)))
    if has_spans:
        pairs = list(map(_mark_span, columns[0], *inputs.spans(), repeat(2 * window_size)))
        columns = [[context for context, _ in pairs], [span for _, span in pairs]]
    if len(columns) == 1:
        return _build_text_windows(tokenizer, columns[0], window_size, max_windows)
    second_texts = list(map(" ".join, zip(*columns[1:], strict=True)))
    return _build_pair_windows(tokenizer, columns[0], second_texts, window_size)


def _build_text_windows(
    tokenizer: Any, texts: list[str], window_size: int, max_windows: int
) -> list[list[Window]]:
    excerpt_length = window_size * _MAX_CHARACTERS_PER_SUBWORD
    excerpts = [_extract_excerpts(text, excerpt_length, max_windows) for text in texts]
    template = _build_template(tokenizer, "a")
    return [
        [
            _fill_template(template, ids[start : start + window_size])
            for start in _compute_window_starts(len(ids), window_size, max_windows)
        ]
        for ids in _encode_texts(tokenizer, excerpts)
    ]


def _build_pair_windows(
    tokenizer: Any, first_texts: list[str], second_texts: list[str], window_size: int
) -> list[list[Window]]:
    max_length = window_size * _MAX_CHARACTERS_PER_SUBWORD
    first_ids = _encode_texts(tokenizer, [text[:max_length] for text in first_texts])
    second_ids = _encode_texts(tokenizer, [text[:max_length] for text in second_texts])
    template = _build_template(tokenizer, ("a", "a"))
    return [
        [_fill_template(template, *_truncate_pair(first, second, 2 * window_size))]
        for first, second in zip(first_ids, second_ids, strict=True)
    ]


def _extract_excerpts(text: str, length: int, count: int) -> str:
    """Return `text` or, if it is longer than that, `count` excerpts of `length` characters."""
    if len(text) <= length * count:
        return text
    starts = _compute_window_starts(len(text), length, count)
    return " ".join(text[start : start + length] for start in starts)


def _mark_span(text: str, start: int, end: int, context_length: int) -> tuple[str, str]:
    """Return the span in brackets within its context, and the span's text."""
    if start < 0:
        return text, ""
    before, after = text[max(start - context_length, 0) : start], text[end : end + context_length]
    return f"{before}[ {text[start:end]} ]{after}", text[start:end]


def _encode_texts(tokenizer: Any, texts: list[str]) -> list[list[int]]:
    encodings = tokenizer.encode_batch(list(map(clean_text, texts)), add_special_tokens=False)
    return [encoding.ids for encoding in encodings]


def _compute_window_starts(length: int, window_size: int, max_windows: int) -> list[int]:
    """Return evenly spaced offsets of the windows that cover `length`, up to `max_windows`."""
    window_count = min(max(math.ceil(length / window_size), 1), max_windows)
    return [int(start) for start in np.linspace(0, max(length - window_size, 0), window_count)]


def _build_template(tokenizer: Any, sample: str | tuple[str, str]) -> Template:
    # Only `encode_batch` takes a pair in the same form in tokenizers 0.x and 1.x.
    (encoding,) = tokenizer.encode_batch([sample])
    text_id = _encode_texts(tokenizer, ["a"])[0][0]
    return [
        (None if token_id == text_id else token_id, type_id)
        for token_id, type_id in zip(encoding.ids, encoding.type_ids, strict=True)
    ]


def _fill_template(template: Template, *sequences: list[int]) -> Window:
    pending_sequences = iter(sequences)
    ids: list[int] = []
    type_ids: list[int] = []
    for token_id, type_id in template:
        segment = next(pending_sequences) if token_id is None else [token_id]
        ids += segment
        type_ids += [type_id] * len(segment)
    return Window(np.array(ids, np.int64), np.array(type_ids, np.int64))


def _truncate_pair(
    first: list[int], second: list[int], max_length: int
) -> tuple[list[int], list[int]]:
    """Return both sequences with at most `max_length` ids in total, cutting the longer first."""
    truncated_first = first[: max(max_length - len(second), max_length // 2)]
    return truncated_first, second[: max_length - len(truncated_first)]

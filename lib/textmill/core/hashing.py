"""Stable 64-bit hash keys of words and word sequences. Saved models depend on these values."""

from collections.abc import Sequence
from functools import cache

import xxhash

from textmill.core.arrays import expand_counts
from textmill.core.lazy import Array, np

# Both are odd, so multiplication modulo 2**64 is a bijection.
_COMBINE_MULTIPLIER = 0x9E3779B97F4A7C15
_MIX_MULTIPLIER = 0xD6E8FEB86659FD93


def mix_bits(keys: Array) -> Array:
    """Apply a bijective xorshift-multiply mix to `keys` in place, and return them."""
    keys ^= keys >> 32
    keys *= _MIX_MULTIPLIER
    keys ^= keys >> 29
    return keys


def combine_keys(first: Array, second: Array | int) -> Array:
    """Return the key of each ordered pair (`first`, `second`)."""
    keys = first * _COMBINE_MULTIPLIER
    keys += second
    return mix_bits(keys)


def compute_word_keys(words: Sequence[str]) -> Array:
    """Return the XXH3 hash of each word, as uint64."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, words)), np.uint64, len(words))


def compute_word_key(word: str) -> int:
    """Return the key that `compute_word_keys` gives `word`."""
    return xxhash.xxh3_64_intdigest(word.encode())


def compute_span_keys(buffer: bytes, starts: Array, lengths: Array) -> Array:
    """Return a key for each byte span of `buffer`. The keys differ from `compute_word_keys`'s.

    Spans are read in 8-byte chunks through an unaligned view, with the bytes past a span's end
    masked off. Most words fit in one chunk.
    """
    chunk_view = np.ndarray((len(buffer) + 1,), "<u8", buffer + bytes(8), strides=(1,))
    masks = _get_byte_masks()
    keys = combine_keys(chunk_view[starts] & masks.take(lengths, mode="clip"), 1)
    long_spans = (lengths > 8).nonzero()[0]
    if len(long_spans):
        extra_chunk_counts = (lengths[long_spans] - 1) >> 3
        group_indices, chunk_indices = expand_counts(extra_chunk_counts)
        spans, offsets = long_spans[group_indices], (chunk_indices + 1) << 3
        chunk_masks = masks.take(lengths[spans] - offsets, mode="clip")
        chunks = chunk_view[starts[spans] + offsets] & chunk_masks
        # Salting with the offset makes the sum depend on the order of the chunks.
        chunk_keys = combine_keys(combine_keys(chunks, 1), offsets.astype(np.uint64))
        group_starts = extra_chunk_counts.cumsum() - extra_chunk_counts
        keys[long_spans] += np.add.reduceat(chunk_keys, group_starts)
    return keys


@cache
def _get_byte_masks() -> Array:
    """Return the masks that select the low 0 to 8 bytes of a uint64."""
    return np.array([(1 << 8 * byte_count) - 1 for byte_count in range(9)], np.uint64)

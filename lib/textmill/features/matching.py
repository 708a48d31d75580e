"""Matching a lexicon's entries against a selection of tokens."""

from collections.abc import Iterator
from dataclasses import dataclass

from textmill.core.arrays import expand_counts, find_keys, shift_within_segments
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.features.selection import Selection
from textmill.preprocess.documents.columns import Column
from textmill.resources.lexicon import (
    FIRST_NEGATED,
    Lexicon,
    combine_pair_keys,
    mark_negated_keys,
    normalise_term,
)

MAX_PAIR_DISTANCE = 25  # in tokens; the bound keeps the cost linear in the text's length
_PAIR_BATCH_SIZE = 100_000


@dataclass
class Matches:
    position: Array  # of each match's last token in the selection, ascending
    entry: Array
    length: Array


def get_lookup_words(selection: Selection) -> Column:
    """Return the tokens' norms in the normal form of lexicon entries."""
    norm = selection.norm

    def is_normalised() -> bool:
        joined = " ".join(norm.values)
        return normalise_term(joined) == joined

    return norm if norm.once("is normalised", is_normalised) else norm.rewritten(normalise_term)


def match_lexicon(selection: Selection, lexicon: Lexicon, negated: Array | None = None) -> Matches:
    """Return the matches of words, phrases and non-contiguous pairs. Tokens in the mask `negated`
    match the lexicon's negated entries, if it has any."""
    words, segment = get_lookup_words(selection), selection.segment
    entry = lexicon.find_words(words.values, words.keys).take(words.codes)
    keys = words.keys.take(words.codes)
    if negated is not None and lexicon.has_negated:
        is_first_negated = negated & ~shift_within_segments(negated, 1, segment, False)
        first_entries = find_keys(
            lexicon.keys,
            mark_negated_keys(keys, is_first_negated * FIRST_NEGATED)[is_first_negated],
        )
        keys = mark_negated_keys(keys, negated)
        entry[negated] = find_keys(lexicon.keys, keys[negated])
        entry[is_first_negated] = np.where(
            first_entries >= 0, first_entries, entry[is_first_negated]
        )

    word_positions = (entry >= 0).nonzero()[0]
    groups = [(word_positions, entry.take(word_positions), 1)]
    phrase_keys = keys
    for length in range(2, max(lexicon.lengths, default=1) + 1):
        phrase_keys = combine_keys(phrase_keys[:-1], keys[length - 1 :])
        if length in lexicon.lengths:
            starts, entries = lexicon.find_phrases(phrase_keys)
            in_segment = segment[starts] == segment[starts + length - 1]
            groups.append((starts[in_segment] + length - 1, entries[in_segment], length))
    if len(lexicon.pair_sides):
        for left, right, ends in iter_pair_batches(keys, segment, lexicon.pair_sides):
            pair_indices, entries = lexicon.find_phrases(combine_pair_keys(left, right))
            groups.append((ends[pair_indices], entries, 1))
    group_positions, group_entries, group_lengths = zip(*groups, strict=True)
    positions = np.concatenate(group_positions)
    order = positions.argsort(kind="stable")
    lengths = np.repeat(group_lengths, list(map(len, group_positions)))
    return Matches(positions[order], np.concatenate(group_entries)[order], lengths[order])


def iter_pair_batches(
    keys: Array, segment: Array, sides: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield batches of left keys, right keys and end positions of candidate pairs. Each side is a
    word or bigram in the sorted keys `sides`, and at least one token lies between the two."""
    bigram_starts = (segment[:-1] == segment[1:]).nonzero()[0]
    start = np.concatenate([np.arange(len(keys)), bigram_starts])
    end = np.concatenate([np.arange(len(keys)), bigram_starts + 1])
    side_keys = np.concatenate([keys, combine_keys(keys[bigram_starts], keys[bigram_starts + 1])])
    candidates = (find_keys(sides, side_keys) >= 0).nonzero()[0]
    candidates = candidates[start[candidates].argsort(kind="stable")]
    start, end, side_keys = start[candidates], end[candidates], side_keys[candidates]

    segment_end = segment.searchsorted(segment[start], side="right")
    first_partner = start.searchsorted(end + 2)
    partner_end = start.searchsorted(np.minimum(end + MAX_PAIR_DISTANCE + 1, segment_end))
    partner_counts = (partner_end - first_partner).clip(0)
    for batch_start in range(0, len(side_keys), _PAIR_BATCH_SIZE):
        left, offset = expand_counts(partner_counts[batch_start : batch_start + _PAIR_BATCH_SIZE])
        right = first_partner[batch_start + left] + offset
        yield side_keys[batch_start + left], side_keys[right], end[right]

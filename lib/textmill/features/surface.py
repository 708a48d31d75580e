"""Surface features: capitals, punctuation, emoticons and length."""

from typing import Literal, get_args

from textmill.core.arrays import mark_run_ends, shift_within_segments, sum_by_row, take_last_by_row
from textmill.core.lazy import Array, np
from textmill.core.settings import Tree
from textmill.features.blocks import Dense
from textmill.features.extraction import build_named_hits, columnar
from textmill.features.selection import Hits, Selection
from textmill.preprocess import patterns

Group = Literal[
    "capitals", "hashtags", "elongated", "punctuation_runs", "last_token", "commonest_punctuation",
    "last_punctuation", "emoticons", "urls", "questions", "negated_contexts", "length", "emphasis",
]  # fmt: skip
_MARKS = ".,!?:;-\"'"
_FLAGS = [
    "word", "capitals", "hashtag", "elongated", "url", "happy", "sad", "exclamation", "question",
    "run:!", "run:?", "run:!?", "run:.", "punctuation", "dash", "star", *_MARKS,
]  # fmt: skip
_BIT = {flag: 1 << index for index, flag in enumerate(_FLAGS)}


def _compute_flags(word: str) -> int:
    """Return the bit mask of a token type's flags, except for elongation."""
    if word.isalpha() and word[:2] not in ("xD", "XD"):
        return _compute_word_flags(word)
    if word[0] == "@" and len(word) > 1:
        return 0
    if word[0] == "#" and len(word) > 1:
        return _BIT["hashtag"]
    if "." in word and word[0].isalnum() and patterns.compile_pattern(patterns.URL).fullmatch(word):
        return _BIT["url"]
    if polarity := patterns.get_emoticon_polarity(word):
        return _BIT["happy" if polarity > 0 else "sad"]
    if word[0].isalnum():
        return _compute_word_flags(word)
    if not patterns.is_punctuation(word):
        return 0
    flags = ["punctuation"]
    if word[0] in _MARKS:
        flags.append(word[0])
    if "!" in word:
        flags.append("exclamation")
    if "?" in word:
        flags.append("question")
    if word[0] in "-\u2013\u2014":
        flags.append("dash")
    if word == "*":
        flags.append("star")
    if len(word) > 1:
        flags.append(f"run:{''.join(sorted(set(word)))}")
    return sum(_BIT.get(flag, 0) for flag in flags)


def _compute_word_flags(word: str) -> int:
    return _BIT["word"] | _BIT["capitals"] if patterns.is_all_caps(word) else _BIT["word"]


def _get_required_annotations(options: Tree) -> list[str]:
    return ["negation"] if "negated_contexts" in options["groups"] else []


@columnar("surface", dense=True, needs=_get_required_annotations)
def compute_surface_features(
    selection: Selection, *, groups: tuple[Group, ...] = get_args(Group)
) -> Dense:
    """Counts of capitals, hashtags, elongation, punctuation, emoticons, URLs and negated contexts,
    the last token's kind, and length. Each column's name starts with its group."""
    text, row, row_count = selection.text, selection.row, selection.rows
    type_bits = text.per_value(_compute_flags, np.uint32).copy()
    for index in patterns.has_triple_character(text.values).nonzero()[0].tolist():
        if patterns.is_elongated(text.values[index]):
            type_bits[index] |= _BIT["elongated"]
    table = (type_bits[:, None] >> np.arange(len(_FLAGS), dtype=np.uint32) & 1).astype(np.float32)
    totals = selection.occurrences(text) @ table
    counts = dict(zip(_FLAGS, totals.T, strict=True))
    is_last = mark_run_ends(row)
    last_flags = take_last_by_row(row[is_last], table.take(text.codes[is_last], axis=0), row_count)
    last = dict(zip(_FLAGS, last_flags.T, strict=True))
    bits = type_bits.take(text.codes)
    is_word = bits & _BIT["word"] > 0

    mark_counts = totals[:, -len(_MARKS) :]
    is_most_frequent = (mark_counts.argmax(axis=1)[:, None] == np.arange(len(_MARKS))) & (
        mark_counts > 0
    )
    punctuation_indices = (bits & _BIT["punctuation"]).nonzero()[0]
    last_mark = take_last_by_row(row[punctuation_indices], bits[punctuation_indices], row_count)
    token_lengths = text.per_token(len, np.float32)
    word_counts = sum_by_row(row, is_word, row_count)
    columns = {
        "capitals": counts["capitals"],
        "hashtags": counts["hashtag"],
        "hashtags:any": counts["hashtag"] > 0,
        "elongated": counts["elongated"],
        **{f"punctuation_runs:{run}": counts[f"run:{run}"] for run in ("!", "?", "!?", ".")},
        "last_token:!": last["exclamation"],
        "last_token:?": last["question"],
        "last_token:.": last["."],
        "last_token:punctuation": last["punctuation"],
        **{
            f"commonest_punctuation:{mark}": is_most_frequent[:, index]
            for index, mark in enumerate(_MARKS)
        },
        **{f"last_punctuation:{mark}": last_mark & _BIT[mark] > 0 for mark in _MARKS},
        "emoticons:positive": counts["happy"] > 0,
        "emoticons:negative": counts["sad"] > 0,
        "emoticons:last_positive": last["happy"],
        "emoticons:last_negative": last["sad"],
        "emoticons:score": counts["happy"] - counts["sad"],
        "urls": counts["url"] > 0,
        "questions": counts["question"] > 0,
        "length:characters": np.fromiter(map(len, selection.texts), np.float32, row_count),
        "length:words": word_counts,
        "length:mean_word": sum_by_row(row, token_lengths * is_word, row_count)
        / np.maximum(word_counts, 1),
        "emphasis": sum_by_row(
            row[_find_emphasised_words(selection, bits, is_word)], None, row_count
        ),
    }
    if "negated_contexts" in groups:
        negated = selection["negation"]
        is_scope_start = negated & ~shift_within_segments(negated, 1, selection.segment, False)
        columns["negated_contexts"] = sum_by_row(row, is_scope_start, row_count)
    return Dense.of(
        {name: values for name, values in columns.items() if name.partition(":")[0] in groups}
    )


def _find_emphasised_words(selection: Selection, bits: Array, is_word: Array) -> Array:
    """Return the token indices of words like *this* or -this-."""
    is_enclosed = bits[:-2] & bits[2:] & (_BIT["dash"] | _BIT["star"]) > 0
    segment = selection.segment
    return (is_enclosed & is_word[1:-1] & (segment[:-2] == segment[2:])).nonzero()[0] + 1


@columnar("length_bins", scaling=())
def extract_length_bins(selection: Selection, *, edges: tuple[int, ...] = (12, 23)) -> Hits:
    """The token count as a category: binned from each of `edges`, or exact if there are none."""
    lengths = sum_by_row(selection.row, None, selection.rows)
    if not edges:
        return build_named_hits(
            np.arange(selection.rows), [f"length={length}" for length in lengths.tolist()]
        )
    bin_starts = np.array([0, *sorted(edges)])
    lower_bounds = bin_starts[bin_starts.searchsorted(lengths, side="right") - 1]
    return build_named_hits(
        np.arange(selection.rows), [f"length>={length}" for length in lower_bounds.tolist()]
    )

"""A positive and a negative strength for each text, from tables in SentiStrength's format."""

from textmill.components.registry import named
from textmill.core.arrays import reduce_by_row, shift_within_segments
from textmill.core.lazy import Array, np
from textmill.features.extraction import build_named_hits, columnar
from textmill.features.matching import get_lookup_words, match_lexicon
from textmill.features.selection import Hits, Selection
from textmill.preprocess.patterns import is_elongated
from textmill.resources.lexicon import Lexicon
from textmill.resources.text_files import WordList


@columnar("strengths", scaling=())
def extract_strengths(
    selection: Selection,
    *,
    language: str = "en",
    terms: Lexicon = named("sentistrength-{language}"),
    boosters: Lexicon = named("sentistrength-boosters-{language}"),
    negators: WordList = named("negators"),
) -> Hits:
    """The strongest positive (1 to 5) and negative (-1 to -5) term, their sum, and the sum on a
    scale of -2 to 2, each as a category. A booster before a term, elongation, and a ! after it add
    strength. A negator makes a positive term negative at half strength, and cancels a negative
    one."""
    words, segment = get_lookup_words(selection), selection.segment
    negator_words = negators.require_words(language, "strengths.negators")
    booster_entries = boosters.find_words(words.values, words.keys).take(words.codes)
    boost = np.where(booster_entries >= 0, boosters.scores.take(booster_entries), 0)
    is_negator = words.per_token(lambda word: word in negator_words or word.endswith("n't"))
    is_exclamation = words.per_token(lambda word: word[:1] == "!")

    def shift_tokens(values: Array, offset: int) -> Array:
        return shift_within_segments(values, offset, segment, 0)

    negated = shift_tokens(is_negator, 1) | (
        shift_tokens(is_negator, 2) & shift_tokens(boost != 0, 1)
    )
    emphasis = selection.text.per_token(is_elongated) | shift_tokens(is_exclamation, -1)
    matches = match_lexicon(selection, terms)
    score, match_starts = terms.scores.take(matches.entry), matches.position - matches.length + 1
    strength = np.abs(score) + shift_tokens(boost, 1)[match_starts] + emphasis[matches.position]
    signed_strength = np.sign(score) * strength.clip(1, 5)
    signed_strength = np.where(
        negated[match_starts], -np.ceil(signed_strength.clip(0) / 2), signed_strength
    )

    row, row_count = selection.row.take(matches.position), selection.rows
    positive = reduce_by_row(np.maximum, row, signed_strength, row_count).clip(1, 5).astype(int)
    negative = reduce_by_row(np.minimum, row, signed_strength, row_count).clip(-5, -1).astype(int)
    total = positive + negative
    mapped = np.sign(total) * ((np.abs(total) + 1) // 2)
    columns = {"positive": positive, "negative": negative, "sum": total, "mapped": mapped}
    names = [f"{name}={value}" for name, values in columns.items() for value in values.tolist()]
    return build_named_hits(np.tile(np.arange(row_count), len(columns)), names)

"""Evidence for each label from lexicons, words, phrases and patterns."""

from functools import lru_cache

from textmill.components.registry import named
from textmill.core.arrays import sum_by_row
from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.core.settings import Settings, Tree
from textmill.features.blocks import Dense
from textmill.features.extraction import columnar
from textmill.features.matching import match_lexicon
from textmill.features.selection import Selection
from textmill.preprocess.characters import compile_unicode_pattern
from textmill.preprocess.tokenizers import tokenize_tweets
from textmill.resources.lexicon import Lexicon

POSITIVE, NEGATIVE = "positive", "negative"


class Rule(Settings):
    label: str | int
    words: list[str] = []  # words, phrases, or stems ending in *
    pattern: str | None = None  # a regular expression, searched for in the original text
    weight: float = 1.0


def get_rule_labels(options: Tree) -> list[str]:
    """Return the distinct labels that a `rule_matches` feature with `options` counts."""
    labels = [str(rule["label"]) for rule in options["rules"]]
    if options["lexicons"]:
        labels += [POSITIVE, NEGATIVE]
    return list(dict.fromkeys(labels))


@columnar(
    "rule_matches",
    dense=True,
    scaling=(),
    needs=lambda options: ["negation"] if options["negation"] else [],
    labels=get_rule_labels,
)
def count_rule_matches(
    selection: Selection,
    *,
    lexicons: list[Lexicon] = named(),
    rules: tuple[Rule, ...] = (),
    ordered: bool = False,
    scored: bool = False,
    negation: bool = False,
) -> Dense:
    """The weighted count of matches for each label. `lexicons` are merged: a token counts once as
    positive if any lists it as positive, or by its score if `scored`; `negation` flips the sign of
    negated tokens. If `ordered`, only the first matching rule counts, and the lexicons come
    last."""
    evidence = [{str(rule.label): _count_matches(selection, rule)} for rule in rules]
    if lexicons:
        evidence.append(_count_by_polarity(selection, lexicons, scored, negation))
    if not evidence:
        raise TextmillError("rule_matches: set `lexicons`, `rules` or both.")
    totals: dict[str, Array] = {}
    is_unmatched = np.ones(selection.rows, bool)
    for counts in evidence:
        for label, count in counts.items():
            totals[label] = totals.get(label, 0) + count * is_unmatched
        if ordered:
            is_unmatched &= ~np.any(list(counts.values()), axis=0)
    return Dense.of(totals)


@lru_cache(maxsize=256)
def build_phrase_lexicon(phrases: tuple[str, ...]) -> Lexicon:
    """Return a lexicon of `phrases`, tokenized like texts: "e-mail" has three tokens."""
    tokenized = (
        phrase if phrase.endswith("*") else " ".join(tokenize_tweets([phrase]).text.strings())
        for phrase in phrases
    )
    return Lexicon.from_entries((phrase, None, 1.0) for phrase in tokenized)


def _count_matches(selection: Selection, rule: Rule) -> Array:
    count = np.zeros(selection.rows)
    if rule.words:
        matches = match_lexicon(selection, build_phrase_lexicon(tuple(rule.words)))
        count += sum_by_row(selection.row[matches.position], None, selection.rows)
    if rule.pattern:
        import regex

        try:
            find_all = compile_unicode_pattern(rule.pattern).findall
            count += [len(find_all(text, timeout=10)) for text in selection.texts]
        except (regex.error, TimeoutError) as error:
            raise TextmillError(f"The rule's pattern '{rule.pattern}' failed: {error}.") from None
    return count * rule.weight


def _count_by_polarity(
    selection: Selection, lexicons: list[Lexicon], scored: bool, negation: bool
) -> dict[str, Array]:
    positive, negative = np.zeros((2, len(selection.row)))
    for lexicon in lexicons:
        matches = match_lexicon(selection, lexicon)
        score = lexicon.scores.take(matches.entry)
        score = score if scored else np.sign(score)
        if negation:
            score = np.where(selection["negation"][matches.position], -score, score)
        np.maximum.at(positive, matches.position, score)
        np.maximum.at(negative, matches.position, -score)
    scores_by_label = {POSITIVE: positive, NEGATIVE: negative}
    return {
        label: sum_by_row(selection.row, scores, selection.rows)
        for label, scores in scores_by_label.items()
    }

"""Induces a sentiment lexicon from a stream of labelled texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from textmill.config.loading import Config
from textmill.config.planner import Planner
from textmill.core.arrays import factorize_keys, to_object_array
from textmill.core.errors import TextmillError
from textmill.core.hashing import combine_keys
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import TRAIN
from textmill.corpus.labels import LabelledRows
from textmill.corpus.reading import DataSetReader
from textmill.features.matching import get_lookup_words, iter_pair_batches
from textmill.features.plan import Plan
from textmill.features.selection import Selection
from textmill.features.shard import Extractor, Shard
from textmill.resources import lexicon_formats
from textmill.resources.lexicon import PAIR_SEPARATOR, combine_pair_keys, mark_negated_keys
from textmill.resources.loader import ResourceLoader
from textmill.tasks.base import join_labels, make_label_key
from textmill.training.distant import apply_distant_labels

LexiconEntry = tuple[str, float, int, int]  # term, score, positive count, negative count
# For each term: its key, the keys of its two components (none for a unigram), and its counts in
# positive and in negative texts.
_TermCounts = tuple[Array, Array, Array]
TERM_TYPES = ("unigrams", "bigrams", "pairs")
_BATCH_CHARACTERS = 1_000_000
_SMOOTHING = 0.5


@dataclass
class InductionSettings:
    """The options of `induce_lexicon`. `positive` and `negative` are the two labels."""

    grams: Sequence[str] = ("unigrams",)
    method: Literal["pmi", "llr"] = "pmi"  # PMI counts texts, and LLR counts tokens
    negation: bool = False
    min_count: int = 5
    above_mean: float = 0.0  # a second minimum count, as a multiple of the mean count
    top: int | None = None  # the maximum number of entries of each polarity
    positive: str = "positive"
    negative: str = "negative"


@dataclass
class _TermCounter:
    """Counts terms by key and polarity.

    Batches are merged only when they outgrow the merged total, so the amortised cost is linear.
    """

    once_per_text: bool
    batches: list[_TermCounts] = field(default_factory=list)

    def add_batch(
        self, keys: Array, component_keys: Array, rows: Array, is_positive: Array
    ) -> None:
        """`is_positive` has a value for each text, and the others one for each occurrence."""
        if self.once_per_text:
            _, first = factorize_keys(combine_keys(keys, rows.astype(np.uint64)))
            keys, component_keys, rows = keys[first], component_keys[first], rows[first]
        counts = np.column_stack([is_positive[rows], ~is_positive[rows]])
        self.batches.append(_sum_by_key(keys, component_keys, counts))
        if sum(len(batch[0]) for batch in self.batches) > 2 * len(self.batches[0][0]):
            self.batches = [self.merge_batches()]

    def merge_batches(self) -> _TermCounts:
        return _sum_by_key(*(np.concatenate(column) for column in zip(*self.batches, strict=True)))


def _sum_by_key(keys: Array, component_keys: Array, counts: Array) -> _TermCounts:
    codes, first_indices = factorize_keys(keys)
    totals = [
        np.bincount(codes, column, len(first_indices)).astype(np.int32) for column in counts.T
    ]
    return keys[first_indices], component_keys[first_indices], np.column_stack(totals)


def read_seeds(path: Path, positive: str, negative: str) -> dict[str, list[str]]:
    """Return the cues of the labels `positive` and `negative`, from the lexicon file at `path`.

    An alphabetic term is read as a hashtag.
    """
    seeds: dict[str, list[str]] = {positive: [], negative: []}
    for term, _, score in lexicon_formats.read_term_table([path]):
        if score:
            cue = f"#{term}" if term.isalpha() else term
            seeds[positive if score > 0 else negative].append(cue)
    return seeds


def _iter_labelled_batches(config: Config) -> Iterator[LabelledRows]:
    cues = config.labels.distant
    labels = True if cues == "none" else None
    reader = DataSetReader(config.dataset, labels=labels, batch_characters=_BATCH_CHARACTERS)
    for batch in reader.read_split(TRAIN):
        yield batch if cues == "none" else apply_distant_labels(batch, cues, reader.notes)


def _iter_token_batches(
    config: Config, settings: InductionSettings, terms_by_key: dict[int, str]
) -> Iterator[tuple[Array, Array, Array]]:
    """Yield each batch's token keys, each token's row, and whether each row is positive.

    The string of each token is added to `terms_by_key`.
    """
    plan = Plan()
    block = Planner(config, plan).plan_documents(["negation"] if settings.negation else [])
    extractor = Extractor(plan, ResourceLoader())
    positive, negative = make_label_key(settings.positive), make_label_key(settings.negative)
    for batch in _iter_labelled_batches(config):
        labels = to_object_array(
            [make_label_key(join_labels(label or "")) for label in batch.labels]
        )
        is_polar = (labels == positive) | (labels == negative)
        shard = Shard(extractor, batch.corpus.take(is_polar))
        selection = Selection(shard.get_documents(block.documents, block.annotations))
        words = get_lookup_words(selection)
        negated = selection["negation"] if settings.negation else np.zeros(len(words.codes), bool)
        keys = mark_negated_keys(words.keys.take(words.codes), negated)
        _, first = factorize_keys(keys)
        distinct_words = zip(words[first].strings(), negated[first].tolist(), strict=True)
        terms = (f"{word}_NEG" if is_negated else word for word, is_negated in distinct_words)
        terms_by_key.update(zip(keys[first].tolist(), terms, strict=True))
        yield keys, selection.row, labels[is_polar] == positive


def induce_lexicon(config: Config, settings: InductionSettings) -> list[LexiconEntry]:
    """Return the entries of a lexicon induced from the training texts, by descending score.

    Pairs take a second pass over the files, because a frequent pair needs two frequent components.
    """
    terms_by_key: dict[int, str] = {}
    unigrams, bigrams, pairs = (_TermCounter(settings.method == "pmi") for _ in TERM_TYPES)
    for keys, rows, is_positive in _iter_token_batches(config, settings, terms_by_key):
        unigrams.add_batch(keys, np.zeros((len(keys), 0), np.uint64), rows, is_positive)
        if set(settings.grams) != {"unigrams"}:
            starts = (rows[:-1] == rows[1:]).nonzero()[0]
            components = np.column_stack([keys[starts], keys[starts + 1]])
            bigrams.add_batch(combine_keys(*components.T), components, rows[starts], is_positive)
    if not terms_by_key or not unigrams.merge_batches()[2].any(axis=0).all():
        raise TextmillError(
            f"A lexicon needs texts labelled '{settings.positive}' and '{settings.negative}'. "
            "Name your labels with --positive and --negative, or give --seeds."
        )
    entries_by_type = {
        "unigrams": _score_terms(unigrams, " ", terms_by_key, settings),
        "bigrams": _score_terms(bigrams, " ", terms_by_key, settings),
    }
    if "pairs" in settings.grams:
        frequent_keys = np.sort(
            np.array([*entries_by_type["unigrams"], *entries_by_type["bigrams"]], np.uint64)
        )
        for keys, rows, is_positive in _iter_token_batches(config, settings, terms_by_key):
            for left, right, ends in iter_pair_batches(keys, rows, frequent_keys):
                components = np.column_stack([left, right])
                pairs.add_batch(combine_pair_keys(left, right), components, rows[ends], is_positive)
        entries_by_type["pairs"] = _score_terms(pairs, PAIR_SEPARATOR, terms_by_key, settings)

    entries = [
        entry for term_type in settings.grams for entry in entries_by_type[term_type].values()
    ]
    entries.sort(key=lambda entry: (-entry[1], entry[0]))
    if settings.top is None:
        return entries
    positive_entries = [entry for entry in entries if entry[1] > 0]
    negative_entries = [entry for entry in entries if entry[1] < 0]
    return positive_entries[: settings.top] + negative_entries[-settings.top :]


def _score_terms(
    counter: _TermCounter, separator: str, terms_by_key: dict[int, str], settings: InductionSettings
) -> dict[int, LexiconEntry]:
    """Return the entries of the frequent terms by key, and add their strings to `terms_by_key`.

    The score is the log ratio of a term's smoothed rates in positive and negative texts.
    """
    if not counter.batches:
        return {}
    keys, component_keys, counts = counter.merge_batches()
    totals = counts.sum(axis=1)
    min_count = max(settings.min_count, settings.above_mean * totals.sum() / max(len(totals), 1))
    rates = (counts + _SMOOTHING) / counts.sum(axis=0).clip(1)
    log = np.log2 if settings.method == "pmi" else np.log
    scores = log(rates[:, 0] / rates[:, 1])
    entries = {}
    for index in np.flatnonzero(totals >= min_count).tolist():
        key = int(keys[index])
        components = [terms_by_key[part] for part in component_keys[index].tolist() or [key]]
        # A lexicon file would parse these as a comment, a pair or several words.
        if any(text == "#" or PAIR_SEPARATOR in text or separator in text for text in components):
            continue
        term = terms_by_key[key] = separator.join(components)
        entries[key] = (term, float(scores[index]), int(counts[index, 0]), int(counts[index, 1]))
    return entries

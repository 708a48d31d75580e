"""Inspection of a linear model: feature names, top words and block importances.

A model stores only the hashes of sparse features, so names are recovered by extracting texts again.
"""

from collections.abc import Iterator, Mapping, Sequence
from heapq import nlargest

from textmill.core.arrays import factorize_keys, find_keys, get_row_columns, to_dense
from textmill.core.lazy import Array, np
from textmill.corpus.corpus import Corpus
from textmill.features.blocks import Block, Dense
from textmill.features.shard import Extractor, Shard
from textmill.features.sharding import compute_shard_bounds
from textmill.inference.attribution import NO_CLASS, SpanAttributions, compute_word_attributions
from textmill.inference.persistence import Model
from textmill.inference.predictor import Inputs
from textmill.inference.predictors.linear import LinearPredictor
from textmill.preprocess.characters import is_unspaced

# A wider dense block is treated as an embedding, whose columns are not interpretable.
MAX_NAMED_COLUMNS = 64
_TOP_WORD_COUNT = 10
_SAMPLE_ROWS = 300
_SAMPLE_CHARACTERS = 60_000
_MAX_SAMPLED_TEXT_LENGTH = 300
_MIN_ROWS_PER_CLASS = 5


def get_key_names(extractor: Extractor, corpus: Corpus, block: str, keys: Array) -> dict[int, str]:
    """Return the feature name of each of `keys` that occurs in `block` for `corpus`."""
    pending_keys = np.sort(keys)
    names: dict[int, str] = {}
    for rows in compute_shard_bounds(corpus):
        extracted, _ = Shard(extractor, corpus.take(rows)).extract_hits(block)
        for hits in () if isinstance(extracted, Dense) else extracted:
            _, first_indices = factorize_keys(hits.key)
            hit_indices = first_indices[find_keys(pending_keys, hits.key[first_indices]) >= 0]
            matched_keys = hits.key[hit_indices]
            names.update(zip(matched_keys.tolist(), hits.names(hit_indices), strict=True))
            pending_keys = pending_keys[find_keys(matched_keys, pending_keys) < 0]
        if not len(pending_keys):
            break
    return names


def truncate_texts(corpus: Corpus, max_length: int) -> Corpus:
    """Return `corpus` with texts of at most `max_length` characters, unless it has spans."""
    if "start" in corpus:
        return corpus
    return corpus.with_columns(
        {
            name: [text[:max_length] for text in corpus.get_strings(name)]
            for name in corpus.text_columns
        }
    )


def get_top_words(
    model: Model, corpus: Corpus, targets: Array, class_indices: Sequence[int]
) -> dict[str, list[str]]:
    """Return, by class name, the words that add most to its score in a sample of its texts."""
    rows_by_class = _sample_class_rows(model, corpus, targets, class_indices)
    rows = np.concatenate([np.zeros(0, int), *rows_by_class])
    sample = truncate_texts(corpus.take(rows), _MAX_SAMPLED_TEXT_LENGTH)
    row_classes = np.repeat(np.array(class_indices, int), list(map(len, rows_by_class)))
    spans = compute_word_attributions(model, sample, row_classes, np.full(len(sample), NO_CLASS))
    contributions: dict[int, dict[str, list[float]]] = {index: {} for index in class_indices}
    for row, word, contribution in _iter_words(spans, sample):
        contributions[row_classes[row]].setdefault(word, []).append(contribution)
    return {
        model.task.classes[class_index]: _select_top_words(contributions_by_word)
        for class_index, contributions_by_word in contributions.items()
        if contributions_by_word
    }


def _sample_class_rows(
    model: Model, corpus: Corpus, targets: Array, class_indices: Sequence[int]
) -> list[Array]:
    """Return evenly spaced rows of each class, with about `_SAMPLE_CHARACTERS` in total."""
    class_indicator = model.task.to_sparse_indicator(targets).T.tocsr()
    text_length = 1.0
    if len(corpus):
        text_length = min(float(corpus.count_characters().mean()), _MAX_SAMPLED_TEXT_LENGTH)
    row_budget = int(_SAMPLE_CHARACTERS / (text_length + 1) / max(len(class_indices), 1))
    max_row_count = max(row_budget, _MIN_ROWS_PER_CLASS)
    rows_by_class = [get_row_columns(class_indicator, index) for index in class_indices]
    return [rows[:: len(rows) // max_row_count + 1] for rows in rows_by_class]


def _select_top_words(contributions_by_word: dict[str, list[float]]) -> list[str]:
    # Dividing by the square root of the count favours frequent words, but sublinearly.
    importances = {
        word: sum(contributions) / len(contributions) ** 0.5
        for word, contributions in contributions_by_word.items()
    }
    min_importance = max(*importances.values(), 0) / 4
    top_words = nlargest(_TOP_WORD_COUNT, importances, importances.__getitem__)
    return [word for word in top_words if importances[word] > min_importance]


def _iter_words(spans: SpanAttributions, corpus: Corpus) -> Iterator[tuple[int, str, float]]:
    """Yield each token's row, text and contribution; character bigrams in unspaced scripts."""
    texts = list(map(corpus.get_strings, corpus.text_columns))
    is_contiguous = (spans.start[1:] == spans.end[:-1]) & (np.diff(spans.row) == 0)
    adjoins_next = np.append(is_contiguous, False)
    rows, columns, starts, ends, values = (array.tolist() for array in vars(spans).values())
    for index, row in enumerate(rows):
        text = texts[columns[index]][row]
        word = text[starts[index] : ends[index]]
        if not is_unspaced(word[:1]):
            if len(word) > 1 or word.isalnum() or not word.isascii():
                yield row, word.lower(), values[index]
        elif adjoins_next[index]:
            bigram = text[starts[index] : ends[index + 1]]
            if is_unspaced(bigram[len(word)]):
                yield row, bigram, values[index] + values[index + 1]


def compute_block_importances(
    model: Model, corpus: Corpus, blocks: Mapping[str, Block]
) -> dict[str, float]:
    """Return the standard deviation of each block's scores over texts, normalised to sum to 1."""
    if not isinstance(model.predictor, LinearPredictor):
        return {}
    inputs = Inputs(blocks, corpus, np.arange(0, len(corpus), len(corpus) // _SAMPLE_ROWS + 1))
    deviations = {
        scaler.scaling.name: float(to_dense(inputs.scaled(scaler) @ weights).std(axis=0).mean())
        for scaler, weights in zip(model.predictor.scalers, model.predictor.weights, strict=True)
    }
    total = sum(deviations.values()) or 1
    return {name: deviation / total for name, deviation in deviations.items()}

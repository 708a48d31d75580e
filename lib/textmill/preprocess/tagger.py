"""Part-of-speech tags for tweets: a linear-chain CRF, trained by CRFsuite and decoded in NumPy."""

import re
import tempfile
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import Self

from textmill.components.registry import Resource, named, register
from textmill.core.arrays import build_csr, expand_counts, mark_run_starts, shift_within_segments
from textmill.core.lazy import Array, np
from textmill.preprocess.documents.columns import Column, Documents
from textmill.preprocess.patterns import EMOTICON, compile_pattern
from textmill.resources.text_files import read_lines
from textmill.resources.vectors import Clusters

_MAX_SEQUENCE_LENGTH = 200
_CRF_PARAMS = {"c1": 0.05, "c2": 0.5, "max_iterations": 60}
_NEIGHBOUR_SHIFTS = {"-": 1, "+": -1}
_PADDING = ""  # the neighbour of a first or last token


def _get_character_shape(character: str) -> str:
    if character.isupper():
        return "A"
    if character.isalpha():
        return "a"
    return "9" if character.isdigit() else character


def _extract_token_features(
    words: Sequence[str], clusters: Clusters
) -> list[tuple[list[str], list[str]]]:
    """Return for each word the CRF features for its tag, and those for a neighbour's tag."""
    norms = [
        re.sub(r"^(@|https?:|www\.).+", r"\1", word.lower().replace("\u2019", "'"))
        for word in words
    ]
    is_emoticon = compile_pattern(EMOTICON).fullmatch
    token_features = []
    for word, norm, cluster in zip(words, norms, clusters.get_cluster_names(norms), strict=True):
        shape = "".join(symbol for symbol, _ in groupby(word[:12], _get_character_shape))[:5]
        context_features = [f"w={norm}", f"s={shape}"]
        context_features += [f"c{n}={cluster[:n]}" for n in (4, 8, 12)]
        word_features = context_features + [f"c{n}={cluster[:n]}" for n in (2, 6, 10, 16)]
        word_features += [f"p{n}={norm[:n]}" for n in (1, 2, 3)]
        word_features += [f"e{n}={norm[-n:]}" for n in (1, 2, 3, 4)]
        if is_emoticon(word):
            word_features.append("emoticon")
        token_features.append((word_features, context_features))
    return token_features


def _build_crf_items(words: Sequence[str], clusters: Clusters) -> list[list[str]]:
    """Return each token's features together with its neighbours' prefixed context features."""
    features = _extract_token_features([_PADDING, *words, _PADDING], clusters)
    items = []
    for index, (word_features, _) in enumerate(features[1:-1], 1):
        item = list(word_features)
        for prefix, shift in _NEIGHBOUR_SHIFTS.items():
            item += [prefix + name for name in features[index - shift][1]]
        items.append(item)
    return items


def read_tagged_tweets(path: Path) -> list[list[list[str]]]:
    """Return tweets as lists of [token, tag], from a file with a blank line between tweets."""
    runs = groupby(read_lines(path), lambda line: bool(line.strip()))
    return [[line.split("\t") for line in lines] for is_non_empty, lines in runs if is_non_empty]


class Tagger(Resource):
    """A CRF, trained from one file of Brown clusters followed by files of tagged tweets."""

    @classmethod
    def from_files(cls, paths: list[Path], file_format: str | None) -> Self:
        import pycrfsuite

        clusters = Clusters.from_files(paths[:1], None)
        trainer = pycrfsuite.Trainer(params=_CRF_PARAMS, verbose=False)
        for tweet in chain.from_iterable(map(read_tagged_tweets, paths[1:])):
            items = _build_crf_items([word for word, _ in tweet], clusters)
            trainer.append(items, [tag for _, tag in tweet])
        with tempfile.TemporaryDirectory() as temp_directory:
            trainer.train(f"{temp_directory}/crf")
            tagger = pycrfsuite.Tagger()
            with tagger.open(f"{temp_directory}/crf"):
                crf = tagger.info()
        tags = sorted(crf.labels)
        names = sorted({name for name, _ in crf.state_features})
        feature_indices = {name: index for index, name in enumerate(names)}
        weights = np.zeros((len(names), len(tags)), np.float32)
        for (name, tag), weight in crf.state_features.items():
            weights[feature_indices[name], tags.index(tag)] = weight
        transitions = np.array(
            [[crf.transitions.get((source, target), 0) for target in tags] for source in tags], "f4"
        )
        state = {"tags": tags, "clues": names, "weights": weights, "transitions": transitions}
        return cls(state | {"clusters": clusters.state})

    @cached_property
    def _feature_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.state["clues"])}

    def tag_tokens(self, words: Column, row: Array) -> Column:
        """Return each token's tag. `row` holds each token's document index."""
        features = _extract_token_features(
            [*words.values, _PADDING], Clusters(self.state["clusters"])
        )
        # A token's emission scores are the sum of three terms, each a function of one word type.
        emissions = self._sum_weights([names for names, _ in features], "").take(
            words.codes, axis=0
        )
        for prefix, shift in _NEIGHBOUR_SHIFTS.items():
            neighbour_codes = shift_within_segments(words.codes, shift, row, len(words.values))
            emissions += self._sum_weights([names for _, names in features], prefix).take(
                neighbour_codes, axis=0
            )
        tag_indices = find_best_paths(emissions, self.state["transitions"], row)
        return Column.ordered(tag_indices, self.state["tags"])

    def _sum_weights(self, features: list[list[str]], prefix: str) -> Array:
        feature_indices, weights = self._feature_indices, self.state["weights"]
        rows = [
            [index for name in names if (index := feature_indices.get(prefix + name)) is not None]
            for names in features
        ]
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        starts = np.cumsum([0, *map(len, rows)])
        return build_csr(np.ones(len(columns), np.float32), columns, starts, len(weights)) @ weights


def find_best_paths(emissions: Array, transitions: Array, row: Array) -> Array:
    """Return each token's tag index by Viterbi decoding. All sequences are decoded together: step t
    advances those with more than t tokens."""
    _, token_index = expand_counts(np.bincount(row))
    starts = (mark_run_starts(row) | (token_index % _MAX_SEQUENCE_LENGTH == 0)).nonzero()[0]
    lengths = np.diff(starts, append=len(row))
    scores = emissions.copy()
    for step in range(1, lengths.max(initial=0)):
        current = starts[lengths > step] + step
        previous_scores = scores[current - 1]
        max_scores = previous_scores[:, :1] + transitions[0]
        for tag in range(1, len(transitions)):
            np.maximum(
                max_scores, previous_scores[:, tag : tag + 1] + transitions[tag], out=max_scores
            )
        scores[current] += max_scores
    tag_indices = scores.argmax(axis=1)
    for step in range(lengths.max(initial=0) - 1, 0, -1):
        current = starts[lengths > step] + step
        tag_indices[current - 1] = (
            scores[current - 1] + transitions.T[tag_indices[current]]
        ).argmax(axis=1)
    return tag_indices


@register("annotator", "pos")
def annotate_pos(
    documents: Documents,
    *,
    tagger: Tagger = named("ark-tagger"),
) -> Column:
    """Twitter part-of-speech tags, from a CRF that is trained once and cached."""
    return tagger.tag_tokens(documents.tokens.text, documents.tokens.row)

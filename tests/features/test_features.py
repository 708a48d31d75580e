"""Each feature is compared with a reference loop or with precomputed values."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import textmill
from hypothesis import given, settings
from hypothesis import strategies as st
from support import extract_feature_values
from textmill.components.registry import COMPONENTS, load_components
from textmill.core.arrays import sort_keys
from textmill.features.blocks import count_cells

WORDS = st.lists(
    st.lists(st.sampled_from(["a", "b", "good", "bad", "not", "été", ","]), max_size=9),
    min_size=1,
    max_size=5,
)


def list_ngrams(items, sizes):
    return [items[i : i + n] for n in sizes for i in range(len(items) - n + 1)]


def mark_negated(words):
    inside, flags = False, []
    for word in words:
        flags.append(inside and word != ",")
        inside = word == "not" or (inside and word != ",")
    return flags


def join_words(rows):
    return [" ".join(words) for words in rows]


@settings(max_examples=40)
@given(WORDS)
def test_word_ngrams_mark_negation_and_boundaries(rows):
    def count_ngrams(words):
        marked = [
            f"{word}_NEG" if flag else word
            for word, flag in zip(words, mark_negated(words), strict=True)
        ]
        ngrams = list_ngrams(marked, [1]) + list_ngrams(
            ["<s>", *marked, "</s>"] if words else [], [2, 4]
        )
        return Counter(map(" ".join, ngrams))

    feature = {"type": "word_ngrams", "n": [1, 2, 4], "negation": True, "marks": True}
    assert extract_feature_values(join_words(rows), feature) == list(map(count_ngrams, rows))


@settings(max_examples=40)
@given(WORDS)
def test_wildcard_and_character_ngrams_match_the_reference(rows):
    def mask_middle(ngram):
        return " ".join([ngram[0], *"*" * (len(ngram) - 2), ngram[-1]])

    expected = [Counter(map(mask_middle, list_ngrams(words, [3, 4]))) for words in rows]
    feature = {"type": "word_ngrams", "n": [3, 4], "skip": "wildcard"}
    assert extract_feature_values(join_words(rows), feature) == expected
    expected = [
        Counter(ngram for word in words for ngram in list_ngrams(f"␣{word}␣", [3, 4, 5]))
        for words in rows
    ]
    assert extract_feature_values(join_words(rows), {"type": "char_ngrams"}) == expected


@settings(max_examples=40)
@given(WORDS)
def test_lexicon_statistics_match_the_reference(rows):
    ratings = {"good": 1.9, "bad": -2.5}

    def compute_statistics(words):
        columns = {}
        for suffix, is_negated in (("", False), (":negated", True)):
            scores = [
                ratings[word]
                for word, flag in zip(words, mark_negated(words), strict=True)
                if word in ratings and flag == is_negated
            ]
            positive, negative = (
                [score for score in scores if score > 0],
                [score for score in scores if score < 0],
            )
            statistics = {
                "positive_count": len(positive),
                "negative_count": len(negative),
                "total": sum(scores),
            }
            statistics |= {
                "positive_total": sum(positive),
                "negative_total": sum(negative),
                "last": sum(scores[-1:]),
            }
            statistics |= {"max": max(positive, default=0), "min": min(negative, default=0)}
            columns |= {name + suffix: value for name, value in statistics.items()}
        last = ratings.get("".join(words[-1:]), 0)
        columns |= {"last_token_score": last, "last_token_emotion": np.sign(last)}
        columns |= {"last_token_positive": float(last > 0), "last_token_negative": float(last < 0)}
        return pytest.approx({name: value for name, value in columns.items() if value}, abs=1e-5)

    assert extract_feature_values(join_words(rows), {"type": "lexicon"}) == list(
        map(compute_statistics, rows)
    )


def test_lexicon_matches_phrases_pairs_stems_and_negated_entries():
    Path("l.tsv").write_text(
        "so good\t1\nso---the end\t10\nhorr*\t100\nfun\t1000\nfun_NEG\t-1000\nfun_NEGFIRST\t-3000\n"
    )
    texts = [
        "so good",
        "so",
        "good",
        "so much to the end",
        "so the end",
        "horrible #horror",
        "fun",
        "not fun fun",
    ]
    actual = extract_feature_values(
        texts, {"type": "lexicon", "source": "l.tsv", "statistics": ["total"]}
    )
    assert [sum(row.values()) for row in actual] == [1, 0, 0, 10, 0, 200, 1000, -4000]


def test_lexicon_adds_columns_for_splits_sums_and_emotions():
    feature = {
        "type": "lexicon",
        "statistics": ["total"],
        "split": ["hashtag", "capitals"],
        "sums": ["sentence"],
    }
    expected = {"total": 1.3, "total:hashtag": 1.9, "total:capitals": -2.5}
    expected |= {"sentence_max": 3.8, "sentence_min": -2.5, "sentence_last": -2.5}
    assert extract_feature_values(["good #good. BAD"], feature) == [pytest.approx(expected)]
    assert extract_feature_values(
        ["😢 😢 😀"], {"type": "lexicon", "source": "emoji-emotions", "split": []}
    ) == [{"emotions:sad": 2, "emotions:happy": 1, "last_token_emotion:happy": 1}]


def test_surface_features_and_length_bins_have_the_expected_values():
    text = "WOW sooo *good* #a #b !!! not bad , ok ?? http://x.io :( :) :)"
    assert extract_feature_values([text, ""], {"type": "surface"}) == [
        {
            "capitals": 1, "hashtags": 2, "hashtags:any": 1, "elongated": 1, "emphasis": 1,
            "urls": 1,
            "punctuation_runs:!": 1, "punctuation_runs:?": 1, "questions": 1, "negated_contexts": 1,
            "commonest_punctuation:,": 1, "last_punctuation:?": 1, "emoticons:score": 1,
            "emoticons:positive": 1, "emoticons:negative": 1, "emoticons:last_positive": 1,
            "length:characters": len(text), "length:words": 6,
            "length:mean_word": pytest.approx(19 / 6),
        },
        {},
    ]  # fmt: skip
    assert extract_feature_values(["fine !"], {"type": "surface", "groups": ["last_token"]}) == [
        {"last_token:!": 1, "last_token:punctuation": 1}
    ]
    assert extract_feature_values(["a " * 11, "a " * 12, "a " * 23], {"type": "length_bins"}) == [
        {"length>=0": 1},
        {"length>=12": 1},
        {"length>=23": 1},
    ]


@pytest.mark.parametrize("header", ["", "2 2\n"])
def test_vectors_are_pooled_over_known_words(header):
    Path("v.txt").write_text(f"{header}up 1 4\ndown -3 2\n")
    feature = {"type": "vectors", "source": "v.txt", "pool": ["mean", "min", "max"]}
    pooled = {"mean:0": -1, "mean:1": 3, "min:0": -3, "min:1": 2, "max:0": 1, "max:1": 4}
    assert extract_feature_values(["none", "up other down"], feature) == [{}, pooled]


def test_subword_vectors_are_summed_and_normalised():
    from textmill.resources.loader import ResourceLoader
    from textmill.resources.vectors import Vectors, load_subword_tokenizer

    state = ResourceLoader().load(Vectors, "wordllama").state
    ids = (
        load_subword_tokenizer(state["tokenizer"].tobytes().decode())
        .encode("unfathomable cat", add_special_tokens=False)
        .ids
    )
    total = state["table"][ids].astype(float).sum(axis=0)
    (actual,) = extract_feature_values(["unfathomable cat"], {"type": "vectors"})
    assert list(actual.values()) == pytest.approx(total / np.linalg.norm(total), abs=1e-5)


def test_cluster_features_count_known_words():
    Path("c.txt").write_text("00\tcat\t5\n00\tdog\t5\n01\trun\t5\n")
    assert extract_feature_values(["Cat dog run zzz"], {"type": "clusters", "source": "c.txt"}) == [
        {"00": 2, "01": 1}
    ]
    assert extract_feature_values(
        ["Cat dog run zzz"], {"type": "cluster_share", "source": "c.txt"}
    ) == [{"share": 0.75}]


def test_any_annotation_can_be_counted():
    feature = {"type": "tag_counts", "annotation": "negation"}
    assert extract_feature_values(["not so good"], feature) == [{"False": 1, "True": 2}]


def test_token_weights_scale_ngram_counts():
    weights = dict.fromkeys(["capitals", "elongation", "emoticon", "question"], True)
    (actual,) = extract_feature_values(
        ["BIG sooo nice :) . why ?"], {"type": "word_ngrams", "n": [1], "weights": weights}
    )
    assert actual == {"big": 2, "sooo": 2, "nice": 1.5, ":)": 1, ".": 1.5, "why": 0.5, "?": 0.5}


@pytest.mark.parametrize(
    ("placement", "expected"),
    [
        ({"scope": "span"}, ["c d"]),
        ({"scope": "before"}, ["a b"]),
        ({"scope": "after", "window": 2}, ["e but"]),
        ({"scope": "window", "window": 2}, ["a b", "e but"]),
        ({"scope": "clause"}, ["a b", "b c", "c d", "d e"]),
    ],
)
def test_scopes_change_only_the_selection(placement, expected):
    actual = extract_feature_values(
        ["a b c d e but f", "x y"],
        {"type": "word_ngrams", "n": [2], **placement},
        [(4, 7), (-1, -1)],
    )
    assert actual == [dict.fromkeys(expected, 1), {}]


def test_strengths_apply_boosters_and_negation():
    Path("t.txt").write_text("good\t2\nhat*\t-4\tcomment\n")
    Path("b.txt").write_text("very 1\n")
    feature = {
        "type": "strengths",
        "terms": "sentistrength:t.txt",
        "boosters": "sentistrength:b.txt",
    }
    actual = extract_feature_values(
        ["very good but hateful", "not very good", "not hated", "good !"], feature
    )
    assert [sorted(row) for row in actual] == [
        ["mapped=-1", "negative=-4", "positive=3", "sum=-1"],
        ["mapped=-1", "negative=-2", "positive=1", "sum=-1"],
        ["mapped=0", "negative=-1", "positive=1", "sum=0"],
        ["mapped=1", "negative=-1", "positive=3", "sum=2"],
    ]


def test_a_users_annotator_and_tokenizer_feed_built_in_features():
    @textmill.register("annotator", "chain_parser", gives="dependency")
    def parse_as_chain(documents):
        return ["dep:+1", "dep:+1", "ROOT:+0"]

    @textmill.register("tokenizer", "letters")
    def split_characters(texts):
        return [[(n, n + 1) for n in range(len(text))] for text in texts]

    from textmill.config.loading import load_config
    from textmill.config.specs import resolve_specs

    recipe = {
        "features": {"dependencies": True},
        "preprocess": {"annotators": {"chain_parser": True}},
    }
    plan = resolve_specs(load_config({"recipe": recipe})).extract
    assert plan.documents["text0-tweet"].annotators["dependency"].name == "chain_parser"
    built_in = COMPONENTS.pop(("annotator", "dependency"))
    try:
        actual = extract_feature_values(["abc"], {"type": "dependencies", "tokenizer": "letters"})
    finally:
        COMPONENTS["annotator", "dependency"] = built_in
    assert actual == [{"a -dep-> b": 1, "b -dep-> c": 1, "a -dep-> b -dep-> c": 1}]


def test_a_per_document_feature_runs_and_its_errors_name_it():
    @textmill.feature(needs=["negation"])
    def count_negated_capitals(doc, *, each: float = 1.0):
        return {
            "count": each
            * sum(token.negated and token.text.isupper() for token in doc.tokens)
            / len(doc.text)
        }

    assert extract_feature_values(
        ["not OK", "OK"], {"type": "count_negated_capitals", "each": 6}
    ) == [
        {"count": 1},
        {},
    ]
    with pytest.raises(
        textmill.TextmillError, match="'count_negated_capitals' failed: ZeroDivisionError.*line"
    ):
        extract_feature_values([""], {"type": "count_negated_capitals"})


FEATURES_WITH_EXTRA_INPUTS = {
    "clusters",
    "cluster_share",
    "tag_counts",
    "strengths",
    "dependencies",
    "encoder",
    "model_scores",
    "category",
    "number",
    "pair_words",
    "pair_likeness",
}


@pytest.mark.parametrize(
    "name", sorted(set(load_components("feature")) - FEATURES_WITH_EXTRA_INPUTS)
)
def test_no_feature_depends_on_the_rest_of_the_batch(name):
    feature = {"type": name} | ({"lexicons": ["vader"]} if name == "rule_matches" else {})
    texts = ["", "Not good at all", "<br />", "GREAT :) 我", "not", "good"]
    assert extract_feature_values(texts, feature, mutations={"html": True}) == [
        extract_feature_values([text], feature, mutations={"html": True})[0] for text in texts
    ]


def test_keys_that_differ_only_in_their_low_bits_are_still_sorted():
    keys = np.random.default_rng(0).integers(0, 50_000, 5000).astype(np.uint64)
    assert (sort_keys(keys)[0] == keys.argsort(kind="stable")).all()


@pytest.mark.parametrize("width", [7, 2**30])
def test_count_cells_agrees_between_narrow_and_wide_matrices(width):
    row, column = np.array([3, 0, 3, 3, 0]), np.array([width - 1, 2, 0, width - 1, 1])
    counts = count_cells(row, column, None, (5, width))
    assert counts.indptr.tolist() == [0, 2, 2, 2, 4, 4]
    assert counts.indices.tolist() == [1, 2, 0, width - 1]
    assert counts.data.tolist() == [1, 1, 1, 2]

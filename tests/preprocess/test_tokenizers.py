import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from textmill.preprocess.patterns import SPANNING
from textmill.preprocess.tokenizers import (
    _FAST_PATH,
    _TWEET,
    split_by_pattern,
    tokenize_plain,
    tokenize_tweets,
)

FRAGMENTS = [
    "<br />",
    "&amp;",
    ":-)",
    "http://a.io/x",
    "+41 44 668 18 00",
    " ",
    "\n",
    "é",
    "👩‍🔬",
    "\xa0",
]
TEXTS = st.lists(
    st.lists(st.text(max_size=8) | st.sampled_from(FRAGMENTS), max_size=8).map("".join), max_size=6
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@ana don't miss #FunDay!!! :-) <3", "@ana|don't|miss|#FunDay|!!!|:-)|<3"),
        ("see https://x.org/a?b=1, or bit.ly/q.", "see|https://x.org/a?b=1|,|or|bit.ly/q|."),
        ("mail a.b@x.co.uk or +41 44 668 18 00", "mail|a.b@x.co.uk|or|+41 44 668 18 00"),
        ("call (555) 123-4567 at 10:30", "call|(555) 123-4567|at|10:30"),
        ("👨‍👩‍👧👍🏽🇨🇭1️⃣ok", "👨‍👩‍👧|👍🏽|🇨🇭|1️⃣|ok"),
        ("cafe\u0301 naïve l’été", "cafe\u0301|naïve|l’été"),
        ("مَرْحَبًا، بالعالم؟", "مَرْحَبًا|،|بالعالم|؟"),
        ("यह फ़िल्म अच्छी है।", "यह|फ़िल्म|अच्छी|है|।"),
        ("#फ़िल्म @José ٣٫٥ ١٢.٥ m²\xa0ก็ดี", "#फ़िल्म|@José|٣|٫|٥|١٢.٥|m²|ก็|ดี"),
        ("我爱iPhone手机。", "我|爱|iPhone|手|机|。"),
        ("a<br /><br />b &amp; don&#39;t &lt;3", "a|<br />|<br />|b|&amp;|don&#39;t|&lt;3"),
        ("if a <b and c> d", "if|a|<|b|and|c|>|d"),
        ("Dr. Who paid $3.50 in the U.S. today...", "Dr.|Who|paid|$|3.50|in|the|U.S.|today|..."),
        ("note:Details (see above): fine", "note|:|Details|(|see|above|)|:|fine"),
    ],
)
def test_tweet_tokenizer_splits_text(text, expected):
    assert tokenize_tweets([text]).text.strings() == expected.split("|")


def test_plain_tokenizer_splits_everything_except_words():
    assert tokenize_plain(["@ana don't :-)"]).text.strings() == ["@", "ana", "don't", ":", "-", ")"]


@pytest.mark.parametrize("tokenizer", [tokenize_tweets, tokenize_plain])
@given(TEXTS)
def test_offsets_match_tokens_and_cover_all_visible_characters(tokenizer, texts):
    spans = tokenizer(texts)
    joined_tokens, last_end = [""] * len(texts), [0] * len(texts)
    for row, start, end, token in zip(
        spans.row, spans.start, spans.end, spans.text.strings(), strict=True
    ):
        assert token and texts[row][start:end] == token and start >= last_end[row]
        joined_tokens[row], last_end[row] = joined_tokens[row] + token, end

    def get_visible_characters(text):
        return [character for character in text if character > " " and not character.isspace()]

    assert list(map(get_visible_characters, joined_tokens)) == list(
        map(get_visible_characters, texts)
    )


def test_fast_paths_match_the_full_pattern():
    fragments = [*"aDxoTé1_.,'’\"()<:;-+@#/! ", "word", "WWW", "com", "Mrs", "http://", "&eacute;"]
    generator = random.Random(0)
    texts = ["".join(generator.choices(fragments, k=7)) for _ in range(100_000)]
    full_pattern = _TWEET.removeprefix(f"{_FAST_PATH}|")
    expected = split_by_pattern(full_pattern, texts, SPANNING).text.strings()
    assert tokenize_tweets(texts).text.strings() == expected


@given(TEXTS)
def test_tokens_are_independent_of_the_batch(texts):
    expected = [token for text in texts for token in tokenize_tweets([text]).text.strings()]
    assert tokenize_tweets(texts).text.strings() == expected


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "a-",
        "1.",
        "<a b=",
        "&a",
        "+1",
        ":",
        "@",
        "a'",
        "é.",
        "www.",
        "👩\u200d",
        "^_",
        "_-",
    ],
)
def test_long_repeats_are_tokenized_without_quadratic_backtracking(unit):
    # A pattern that backtracked quadratically would need hours for this.
    text = unit * 100_000
    assert "".join(tokenize_tweets([text]).text.strings()).replace(" ", "") == text.replace(" ", "")

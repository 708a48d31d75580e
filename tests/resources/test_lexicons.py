"""Reading lexicons in each format, and inducing them from a corpus."""

import math
from pathlib import Path

import pytest
import textmill
from support import extract_feature_values, write_csv
from textmill.resources.catalogue import load_resource_catalogue

NON_LEXICON_PREFIXES = (
    "wordllama",
    "stop-words",
    "dictionary",
    "cmu",
    "ark",
    "glove",
    "negators",
    "contrasts",
    "sentiment-words",
)
ENGLISH_POLARITY_LEXICONS = (
    "mpqa",
    "bing-liu",
    "afinn",
    "sentiwordnet",
    "nrc-maxdiff",
    "nrc-emotion-en",
    "sentistrength-en",
    "sentiment140",
)


def compute_totals(source, texts):
    """Return each text's total score and category totals under the lexicon `source`."""
    block = {"type": "lexicon", "source": source, "split": [], "statistics": ["total", "emotions"]}
    return [
        {name.removeprefix("emotions:"): round(value, 3) for name, value in row.items()}
        for row in extract_feature_values(texts, block)
    ]


def induce_lexicon(cli, *arguments):
    """Write induced.tsv, and return each term's score and its counts in the two classes."""
    cli("lexicon", *arguments, "--min-count", 1, "--out", "induced.tsv")
    rows = (line.split("\t") for line in Path("induced.tsv").read_text().splitlines())
    return {term: (float(score), *map(int, counts)) for term, score, *counts in rows}


@pytest.mark.parametrize(
    "content",
    [
        "süß\t1\nno fun\t-1\n".encode(),
        'word,score\r\nSüß,1\r\n\r\n"no fun",-1\r\n'.encode("utf-8-sig"),
        "My list\nWort;Wert\nsüß;1,0\nno fun;-1,0\n;\n".encode("cp1252"),
        "term\tpolarity\nsüß\tPositive\nno fun\tnegative\n".encode("utf-16"),
        "süß 1\nno fun -1".encode(),
    ],
)
def test_two_column_lexicon_is_read_with_any_encoding_and_delimiter(content):
    Path("lexicon.csv").write_bytes(content)
    actual = compute_totals("lexicon.csv", ["süß", "no fun", "word term"])
    assert actual == [{"total": 1}, {"total": -1}, {}]


def test_invalid_score_error_gives_the_line_number():
    Path("lexicon.csv").write_text("a,1\nb,2\nc,high\n")
    with pytest.raises(textmill.TextmillError, match="line 3: 'c' has no number"):
        textmill.load_lexicon("lexicon.csv")


def test_general_inquirer_format_gives_polarities_and_categories():
    Path("inquirer.csv").write_text(
        "Entry,Source,Positiv,Negativ,Strong\nABLE#1,H4,Positiv,,Strong\nWOE,H4,,Negativ,\n"
    )
    actual = compute_totals("inquirer:inquirer.csv", ["able", "woe"])
    assert actual == [{"total": 1, "Strong": 1}, {"total": -1}]


def test_liwc_format_gives_categories_and_matches_stems():
    Path("liwc.dic").write_text("%\n1\tposemo\n2\twork\n%\nhapp*\t1\njob\t2\n")
    actual = compute_totals("liwc.dic", ["happily", "job"])
    assert actual == [{"total": 1, "posemo": 1}, {"work": 1}]


def test_every_catalogue_lexicon_loads(shared_data):
    for name, entry in load_resource_catalogue().items():
        if not name.startswith(NON_LEXICON_PREFIXES) and entry.find_local_file(entry.files[0]):
            assert len(textmill.load_lexicon(name).scores) >= 10, name
    for name in ENGLISH_POLARITY_LEXICONS:
        lexicon = textmill.load_lexicon(name)
        assert lexicon.sum_scores(["lovely"]) > 0 > lexicon.sum_scores(["horrible"]), name
    assert textmill.load_lexicon("sentistrength-es").sum_scores(["agonía"]) < 0


def test_induced_scores_match_their_formulas_and_load_as_a_lexicon(cli):
    texts = ["very good good film", "good plot", "not good film", "dull"]
    labels = ["positive", "positive", "negative", "negative"]
    rows = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
    write_csv("t.csv", rows)
    expected_pmi = round(math.log2((2.5 / 5) / (1.5 / 4)), 3)
    assert induce_lexicon(cli, "t.csv")["good"] == (expected_pmi, 2, 1)
    expected_llr = round(math.log((3.5 / 6) / (1.5 / 4)), 3)
    assert induce_lexicon(cli, "t.csv", "--method", "llr")["good"] == (expected_llr, 3, 1)
    assert len(induce_lexicon(cli, "t.csv", "--top", 1)) == 2

    terms = induce_lexicon(cli, "t.csv", "--negation", "--grams", "unigrams,bigrams,pairs")
    assert {"good_NEG", "not good_NEG", "very---film", "very good---film"} <= set(terms)
    expected_total = sum(terms[term][0] for term in ("very", "film", "very---film"))
    actual = compute_totals("induced.tsv", ["very odd film"])
    assert actual == [{"total": pytest.approx(expected_total, abs=2e-3)}]


def test_seeds_label_raw_texts_and_are_excluded_from_the_lexicon(cli):
    Path("raw.txt").write_text("sunny :)\nrainy :(\nboth :) :(\nfine #joy\nfoul #grr\n")
    assert set(induce_lexicon(cli, "raw.txt", "--seeds", "emoticons")) == {"sunny", "rainy"}
    Path("seeds.tsv").write_text("joy\tpositive\n#grr\tnegative\n")
    assert set(induce_lexicon(cli, "raw.txt", "--seeds", "seeds.tsv")) == {"fine", "foul"}

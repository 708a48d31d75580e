import itertools

import numpy as np
import pytest
import textmill
from support import extract_feature_values
from textmill.preprocess.documents.columns import Column
from textmill.preprocess.tagger import Tagger, find_best_paths, read_tagged_tweets
from textmill.resources.loader import ResourceLoader


def normalise_text(text, language="en", **mutations):
    recipe = {"preprocess": {"mutations": mutations}}
    return " ".join(
        token.norm
        for token in textmill.documents_of([text], recipe=recipe, language=language)[0].tokens
    )


@pytest.mark.parametrize(
    ("mutation", "text", "expected"),
    [
        ("urls", "see http://a.io/x", "see <url>"),
        ("users", "@ana hi @", "@user hi @"),
        ("emails", "to a@b.org", "to <email>"),
        ("phones", "555-123-4567 in 2012", "<phone> in 2012"),
        ("lowercase", "ÉTÉ Ok", "été ok"),
        ("elongation", "sooooo good 1000 !!!", "soo good 1000 !!!"),
        ("html", "a<br/>b &amp; caf&eacute;", "a b & café"),
        ("unicode", "cafe\u0301 it’s ＡＢ", "café it's AB"),
        ("digits", "5 cats 3.5", "cats"),
        ("dates", "on 12/03/2018 at 5", "on at 5"),
        ("hashtags", "#fun #", "fun #"),
        ("punctuation", "well , yes !! 😀", "well yes 😀"),
        ("stop_words", "this is not the best film and isn't good", "not best film isn't good"),
        ("stem", "running ponies", "run poni"),
        ("lemmatise", "mice ran", "mouse run"),
        ("emoji_emotions", "😢 ❤️ ok", "<sad> <love> ok"),
    ],
)
def test_mutation_rewrites_tokens(mutation, text, expected):
    assert normalise_text(text, **{mutation: True}) == expected


def test_mutations_support_arabic_and_spanish():
    assert normalise_text("أَحْمَد مدرسة", "ar", arabic=True) == "احمد مدرسه"
    assert normalise_text("المكتبات", "ar", stem={"algorithm": "isri"}) == "كتب"
    assert (
        normalise_text("los gatos no son felices", "es", stop_words=True, lemmatise=True)
        == "gato no feliz"
    )
    with pytest.raises(textmill.TextmillError, match="no stems for the language 'xx'"):
        normalise_text("a", "xx", stem=True)


def test_negation_scope_ends_at_punctuation_or_the_end_of_the_text():
    documents = textmill.documents_of(["I don't like it, but fine. Not", "good"], ["negation"])
    assert [[token.text for token in document.where(negation=True)] for document in documents] == [
        ["like", "it"],
        [],
    ]


def test_paragraphs_sentences_and_questions_are_annotated():
    (document,) = textmill.documents_of(
        ['Is it "good?" Yes! :)\n\nDr. No came.<br />Bye'], ["question"]
    )
    actual = [[item.text for item in paragraph.sentences] for paragraph in document.paragraphs]
    assert actual == [['Is it "good?"', "Yes! :)"], ["Dr. No came."], ["Bye"]]
    assert [token.text for token in document.where(question=True)] == [
        "Is",
        "it",
        '"',
        "good",
        "?",
        '"',
    ]


def test_views_expose_two_tokenizers_and_sum_lexicon_scores():
    (document,) = textmill.documents_of(["@Ana good. Bad bad."], ["plain"])
    assert [(token.text, token.norm, token.start) for token in document.tokens[:2]] == [
        ("@Ana", "@user", 0),
        ("good", "good", 5),
    ]
    assert [token.text for token in document.tokens_by("plain")[:2]] == ["@", "Ana"]
    vader = textmill.load_lexicon("vader")
    assert [sentence.score(vader) for sentence in document.sentences] == pytest.approx([1.9, -5.0])
    with pytest.raises(textmill.TextmillError, match="needs="):
        document.where(pos="N")


def test_spelling_is_corrected_but_slang_and_names_are_not():
    (document,) = textmill.documents_of(["definately goooood lol lmfao gonna Zorba"], ["spelling"])
    assert [token["spelling"] for token in document.tokens] == [
        "definitely",
        "good",
        "lol",
        "lmfao",
        "gonna",
        "zorba",
    ]


def test_viterbi_matches_exhaustive_search():
    generator = np.random.default_rng(0)
    emissions = generator.normal(size=(9, 3))
    transitions = generator.normal(size=(3, 3))
    row = np.repeat([0, 2, 3], [4, 1, 4])

    def find_best_path(scores):
        def score_path(path):
            emission_score = sum(scores[index, tag] for index, tag in enumerate(path))
            return emission_score + sum(transitions[pair] for pair in itertools.pairwise(path))

        return max(itertools.product(range(3), repeat=len(scores)), key=score_path)

    expected = [tag for index in (0, 2, 3) for tag in find_best_path(emissions[row == index])]
    assert find_best_paths(emissions, transitions, row).tolist() == expected


def test_tagger_reaches_90_percent_and_feeds_ngrams(shared_data):
    tweets = read_tagged_tweets(shared_data / "resources/ark-twpos/daily547.conll")
    words, gold = zip(*itertools.chain(*tweets), strict=True)
    row = np.repeat(np.arange(len(tweets)), list(map(len, tweets)))
    tags = ResourceLoader().load(Tagger, "ark-tagger").tag_tokens(Column.of(words), row).strings()
    assert np.mean(np.array(tags) == gold) >= 0.90

    def extract_values(name, **options):
        return extract_feature_values(["I love the beach"], {"type": name, **options})[0]

    assert extract_values("word_ngrams", n=[3], skip="pos") == {"i V the": 1, "love D beach": 1}
    assert extract_values("word_ngrams", n=[4], form="pos") == {"O V D N": 1}
    assert "love/V" in extract_values("word_ngrams", n=[1], tagged=True)
    assert extract_values("tag_counts") == dict.fromkeys("OVDN", 1)
    assert extract_values("lexicon", split=["pos"])["total:verb"] == pytest.approx(3.2)


@pytest.mark.extended
def test_spacy_parses_become_triples():
    pytest.importorskip("en_core_web_sm", reason="spaCy's English pipeline is not installed")
    (actual,) = extract_feature_values(["She loves old films"], {"type": "dependencies"})
    assert {"she -nsubj-> loves", "old -amod-> films -dobj-> loves"} <= set(actual)

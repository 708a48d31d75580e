"""Mutations and annotators that depend on the language: stop words, stems, lemmas, emoji."""

from typing import Literal

from textmill.components.registry import named, register
from textmill.core.errors import TextmillError
from textmill.core.hashing import compute_word_keys
from textmill.preprocess.documents.columns import Column, Documents
from textmill.resources.lexicon import Lexicon, normalise_term
from textmill.resources.text_files import WordList

_ARABIC_TRANSLATION = str.maketrans(
    "\u0623\u0625\u0622\u0671\u0649\u0629",  # alef with hamza, madda or wasla; maqsura; marbuta
    "\u0627\u0627\u0627\u0627\u064a\u0647",
    "".join(map(chr, [*range(0x064B, 0x0653), 0x0670, 0x0640])),  # vowel signs and tatweel
)


@register("mutation", "arabic", rank=52)
def normalise_arabic(words: list[str]) -> list[str]:
    """Unify the forms of alef, ya and ta marbuta, and drop vowel signs and tatweel."""
    return [word if word.isascii() else word.translate(_ARABIC_TRANSLATION) for word in words]


@register("mutation", "stop_words", rank=60)
def mask_stop_words(
    words: list[str],
    *,
    language: str = "en",
    source: WordList = named("stop-words"),
    keep: list[WordList] = named("negators", "sentiment-words"),
) -> list[str]:
    """Mask stop words, except negators and sentiment words."""
    source_words = source.require_words(language, "stop_words.source")
    exceptions = normalise_arabic(
        [word for word_list in keep for word in word_list.get_words(language)]
    )
    stop_words = set(normalise_arabic(list(source_words))).difference(exceptions)
    normalised_words = normalise_arabic([word.lower() for word in words])
    return [
        "" if form in stop_words and not form.endswith("n't") else word
        for word, form in zip(words, normalised_words, strict=True)
    ]


@register("mutation", "lemmatise", rank=70)
def lemmatise_words(words: list[str], *, language: str = "en") -> list[str]:
    """Replace words with their dictionary forms."""
    import simplemma

    def get_lemma(word: str) -> str:
        lemma: str = simplemma.lemmatize(word, language)
        return lemma.lower() if word.islower() else lemma

    try:
        return [get_lemma(word) if word.isalpha() and len(word) < 50 else word for word in words]
    except ValueError:
        raise TextmillError(
            f"There are no lemmas for the language '{language}'. Use the mutation 'stem'."
        ) from None


@register("mutation", "stem", rank=75)
def stem_words(
    words: list[str], *, language: str = "en", algorithm: Literal["snowball", "isri"] = "snowball"
) -> list[str]:
    """Replace words with their Snowball stems, or Arabic words with their ISRI roots."""
    if algorithm == "isri":
        from nltk.stem.isri import ISRIStemmer

        get_stem = ISRIStemmer().stem
    else:
        import Stemmer

        try:
            get_stem = Stemmer.Stemmer(language).stemWord
        except KeyError:
            raise TextmillError(f"Snowball has no stems for the language '{language}'.") from None
    return [(get_stem(word) or word) if word[:1].isalpha() else word for word in words]


@register("mutation", "emoji_emotions", rank=80)
def replace_emoji(
    words: list[str],
    *,
    source: Lexicon = named("emoji-emotions"),
) -> list[str]:
    """Replace common emoji with one of nine emotions, such as <sad>."""
    terms = list(map(normalise_term, words))
    entries = source.find_words(terms, compute_word_keys(terms)).tolist()
    tags = [f"<{source.categories[index]}>" for index in source.memberships.argmax(axis=1)]
    return [word if entry < 0 else tags[entry] for word, entry in zip(words, entries, strict=True)]


@register("annotator", "lemma")
def annotate_lemmas(documents: Documents, *, language: str = "en") -> Column:
    """Each token's lemma (dictionary form)."""
    norm = documents.tokens.norm
    return Column.ordered(norm.codes, lemmatise_words(norm.values, language=language))


@register("annotator", "stem")
def annotate_stems(
    documents: Documents,
    *,
    language: str = "en",
    algorithm: Literal["snowball", "isri"] = "snowball",
) -> Column:
    """Each token's stem."""
    norm = documents.tokens.norm
    return Column.ordered(
        norm.codes, stem_words(norm.values, language=language, algorithm=algorithm)
    )

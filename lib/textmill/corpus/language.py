"""Language identification of the training texts."""

import random
import re
from collections import Counter
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from textmill.core.archive import CorruptArchiveError, read_archive, write_archive
from textmill.core.files import get_cache_directory, make_private_directory
from textmill.core.lazy import np
from textmill.corpus.corpus import DEV, TRAIN, Corpus
from textmill.corpus.language_names import LANGUAGE_NAMES

AUTO, ENGLISH, MIXED = "auto", "en", "mul"
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 250, 300
_ENGLISH_TEST_ROWS = 100  # of the sample; chardet's time grows with each text
_MIN_TOTAL_CHARACTERS = 200
_MIN_DOMINANT_FRACTION = 0.85  # of the texts whose language is identified
_MIN_CONFIDENCE = 0.5
_TEXTS_PER_GROUP = 20
_NON_WORDS = re.compile(r"https?://\S+|[@#]\w+|[\W\d_]+(?= |$)")
_UNIDENTIFIED = ("und", "zxx")
# Varieties that recipes treat as their standard language.
_STANDARD_CODES = {"ary": "ar", "arz": "ar", "wuu": "zh", "yue": "zh", "pcm": "en"}


def compute_language_fractions(corpus: Corpus) -> dict[str, float]:
    """Return each language's fraction of a sample of the training texts, by ISO 639 code and in
    descending order. The result is empty if there is too little text."""
    rows = corpus.find_split_rows(TRAIN, DEV)
    indices = random.Random(0).sample(range(len(rows)), min(len(rows), _SAMPLE_ROWS))
    sample = corpus.take(rows[sorted(indices)]).join_texts() if len(rows) else []
    texts = [_NON_WORDS.sub("", text[:_SAMPLE_CHARACTERS]) for text in sample]
    if sum(map(len, texts)) < _MIN_TOTAL_CHARACTERS:
        return {}
    if _is_english(random.Random(0).sample(texts, min(len(texts), _ENGLISH_TEST_ROWS))):
        return {ENGLISH: 1.0}
    counts = _count_languages(texts)
    if 2 * counts.total() < len(texts):  # too short to identify one by one
        starts = range(0, len(texts), _TEXTS_PER_GROUP)
        counts = _count_languages(
            [" ".join(texts[start : start + _TEXTS_PER_GROUP]) for start in starts]
        )
    return {code: count / counts.total() for code, count in counts.most_common()}


def _is_english(texts: list[str]) -> bool:
    """Return whether `texts` are English, without loading py3langid's model.

    chardet is reliable only for English: it reports an unsupported language as another one, such as
    Hindi as Thai.
    """
    import chardet

    codes = [chardet.detect(text.encode(errors="ignore"))["language"] for text in texts if text]
    return codes.count(ENGLISH) >= _MIN_DOMINANT_FRACTION * len(codes)


def _count_languages(texts: list[str]) -> Counter[str]:
    codes = (_load_identifier().classify(text)[0] for text in texts)
    return Counter(_STANDARD_CODES.get(code, code) for code in codes if code not in _UNIDENTIFIED)


@cache
def _load_identifier() -> Any:
    """Return py3langid's identifier. Decompressing its model takes most of a second, so the
    arrays are cached."""
    from py3langid import langid, modelio

    path = get_cache_directory("downloads") / f"py3langid-{version('py3langid')}"
    try:
        arrays = read_archive(path)["arrays"]
    except OSError, CorruptArchiveError:
        arrays = list(map(np.asarray, modelio.load_model(langid.MODEL_DIR / langid.MODEL_FILE)))
        with suppress(OSError):  # the cache may be read-only
            make_private_directory(path.parent)
            write_archive(path, {"arrays": arrays})
    weights, priors, codes, transitions, state_rows, state_features = arrays
    return langid.LanguageIdentifier(
        weights,
        priors,
        codes.tolist(),
        transitions.data,
        state_features.data,
        norm_probs=True,
        min_confidence=_MIN_CONFIDENCE,
        tk_row=state_rows.tolist(),
    )


def get_dominant_language(fractions: dict[str, float]) -> str:
    """Return the most frequent language's code, MIXED if none dominates, or ENGLISH if
    `fractions` is empty."""
    code, fraction = next(iter(fractions.items()), (ENGLISH, 1.0))
    return code if fraction >= _MIN_DOMINANT_FRACTION else MIXED


def format_language_note(fractions: dict[str, float]) -> str:
    """Return the note that reports the detected language and the setting that overrides it."""
    if (code := get_dominant_language(fractions)) == MIXED:
        frequent = (
            f"{LANGUAGE_NAMES.get(code, code)} {fraction:.0%}"
            for code, fraction in fractions.items()
            if fraction >= 0.03
        )
        language = f"mixed ({', '.join(frequent) or 'many'})"
    else:
        language = f"{LANGUAGE_NAMES.get(code, code)} ({code})"
    return f"Language: {language}. To change that: -S language=CODE"

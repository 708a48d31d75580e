"""Language identification, on short sentences written for this test."""

import pytest
from textmill.corpus import language
from textmill.corpus.corpus import TRAIN, Corpus

SENTENCES = {
    "en": ["the parcel never came to my house", "why is the bill so high this month"],
    "de": ["das Paket ist nie bei mir angekommen", "warum ist die Rechnung diesen Monat so hoch"],
    "hi": ["पार्सल मेरे घर कभी नहीं पहुँचा", "इस महीने का बिल इतना ज़्यादा क्यों है"],
    "ar": ["لم يصل الطرد إلى منزلي أبدا", "لماذا الفاتورة مرتفعة جدا هذا الشهر"],
    "zh": ["包裹一直没有送到我家", "为什么这个月的账单这么高"],
}


def detect_language(texts):
    corpus = Corpus.from_columns({"text0": texts, "part": [TRAIN] * len(texts)})
    return language.get_dominant_language(language.compute_language_fractions(corpus))


@pytest.mark.parametrize("code", SENTENCES)
def test_detection_ignores_links_mentions_and_control_characters(code):
    texts = [
        f"@shop {text} \x00 https://example.invalid/the/english/page" for text in SENTENCES[code]
    ]
    assert detect_language(texts * 20) == code


def test_languages_that_alternate_in_a_long_file_are_mixed():
    assert detect_language([SENTENCES["en"][0], SENTENCES["de"][0]] * 499) == language.MIXED


def test_english_does_not_load_the_model(monkeypatch):
    monkeypatch.delattr(language, "_load_identifier")
    assert detect_language(SENTENCES["en"] * 20) == "en"


def test_a_corrupt_model_cache_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTMILL_CACHE", str(tmp_path))
    path = tmp_path / "downloads" / f"py3langid-{language.version('py3langid')}"
    path.parent.mkdir()
    path.write_text("truncated")
    for _ in ("decompressed", "cached"):
        assert language._load_identifier.__wrapped__().classify(SENTENCES["de"][0])[0] == "de"
        assert path.stat().st_size > 1_000_000

"""Language-independent mutations. Each maps the distinct words to new strings; an empty string
masks the token.

Mutations run in order of `rank`, regardless of their order in a recipe.
"""

import html

from textmill.components.registry import register
from textmill.preprocess import patterns
from textmill.resources.lexicon import to_standard_form


@register("mutation", "html", rank=10)
def strip_html(words: list[str]) -> list[str]:
    """Mask HTML tags, and decode entities such as &amp;."""
    is_tag = patterns.compile_pattern(patterns.TAG).fullmatch

    def convert_word(word: str) -> str:
        if word[:1] == "<" and is_tag(word):
            return ""
        return html.unescape(word).strip() if ";" in word else word

    return list(map(convert_word, words))


@register("mutation", "unicode", rank=15)
def normalise_unicode(words: list[str]) -> list[str]:
    """Normalise accents, apostrophes, full-width letters and emoji variants."""
    return [word if word.isascii() else to_standard_form(word) for word in words]


@register("mutation", "urls", rank=20)
def replace_urls(words: list[str], *, to: str = "<url>") -> list[str]:
    """Replace URLs with a placeholder."""
    is_url = patterns.compile_pattern(patterns.URL).fullmatch
    return [to if "." in word and is_url(word) else word for word in words]


@register("mutation", "users", rank=20)
def replace_mentions(words: list[str], *, to: str = "@user") -> list[str]:
    """Replace @mentions with a placeholder."""
    return [to if word[:1] == "@" and len(word) > 1 else word for word in words]


@register("mutation", "emails", rank=20)
def replace_emails(words: list[str], *, to: str = "<email>") -> list[str]:
    """Replace e-mail addresses with a placeholder."""
    is_email = patterns.compile_pattern(patterns.EMAIL).fullmatch
    return [to if "@" in word and word[0] != "@" and is_email(word) else word for word in words]


@register("mutation", "phones", rank=20)
def replace_phone_numbers(words: list[str], *, to: str = "<phone>") -> list[str]:
    """Replace phone numbers with a placeholder."""
    is_phone = patterns.compile_pattern(patterns.PHONE).fullmatch
    return [to if len(word) > 7 and word < ":" and is_phone(word) else word for word in words]


@register("mutation", "dates", rank=25)
def replace_dates(words: list[str], *, to: str = "") -> list[str]:
    """Mask dates written in digits, or replace them."""
    is_date = patterns.compile_pattern(patterns.DATE).fullmatch
    return [to if word[:1].isdigit() and is_date(word) else word for word in words]


@register("mutation", "digits", rank=30)
def replace_numbers(words: list[str], *, to: str = "") -> list[str]:
    """Mask numbers, or replace them."""
    is_number = patterns.compile_pattern(rf"{patterns.NUMBER}|\d+").fullmatch
    return [to if word[:1].isdigit() and is_number(word) else word for word in words]


@register("mutation", "hashtags", rank=30)
def strip_hashtags(words: list[str]) -> list[str]:
    """Remove the # from hashtags."""
    return [word[1:] if word[:1] == "#" and len(word) > 1 else word for word in words]


@register("mutation", "punctuation", rank=45)
def mask_punctuation(words: list[str]) -> list[str]:
    """Mask tokens that are only punctuation."""
    return ["" if not word.isalnum() and patterns.is_punctuation(word) else word for word in words]


@register("mutation", "lowercase", rank=50)
def to_lowercase(words: list[str]) -> list[str]:
    """Convert to lower case."""
    return list(map(str.lower, words))


@register("mutation", "elongation", rank=55)
def trim_elongation(words: list[str]) -> list[str]:
    """Shorten a letter that is repeated three times or more to two: sooooo becomes soo."""
    shortened = list(words)
    substitute = patterns.compile_pattern(patterns.ELONGATION).sub
    for index in patterns.has_triple_character(words).nonzero()[0].tolist():
        shortened[index] = substitute(r"\1\1", words[index])
    return shortened

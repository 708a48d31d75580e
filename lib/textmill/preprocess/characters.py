"""Unicode character classes for `re`, which is over twice as fast as `regex` but does not support
script or emoji properties.

Token patterns run on a copy of the text in which each non-ASCII character is replaced by the
placeholder character of its class.
"""

from functools import cache
from typing import Any

from textmill.core.lazy import Array, np

LETTER = "\xe9"
MARK = "\xaa"  # a letter for `re`, so that \w matches combining marks
DIGIT = "\u0663"
NUMERAL = "\xb2"
UNSPACED = "\u4e2d"
PICTURE = "\u263a"
_PLACEHOLDERS = {
    r"\s": "\t",
    r"[\p{M}\u200c--\ufe0e\ufe0f\u20e3]": MARK,
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]": UNSPACED,
    r"\p{Extended_Pictographic}": PICTURE,
    r"\p{L}": LETTER,
    r"\p{Nd}": DIGIT,
    r"\p{N}": NUMERAL,
}


@cache
def compile_unicode_pattern(pattern: str) -> Any:
    """Return a compiled `regex` pattern, which may use Unicode properties."""
    import regex

    return regex.compile(pattern, regex.V1)


@cache
def _get_placeholder(code_point: int) -> int:
    for pattern, placeholder in _PLACEHOLDERS.items():
        if compile_unicode_pattern(pattern).match(chr(code_point)):
            return ord(placeholder)
    return code_point


def to_code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def replace_with_placeholders(text: str) -> tuple[str, Array]:
    """Return `text` with placeholders for its non-ASCII characters, and their indices."""
    if text.isascii():
        return text, np.zeros(0, int)
    code_points = to_code_points(text).copy()
    indices = (code_points > 127).nonzero()[0]
    non_ascii = code_points.take(indices)
    distinct = np.unique(non_ascii)
    placeholders = np.fromiter(map(_get_placeholder, distinct.tolist()), np.uint32)
    code_points[indices] = placeholders.take(distinct.searchsorted(non_ascii))
    return code_points.tobytes().decode("utf-32-le"), indices


def is_unspaced(character: str) -> bool:
    """Return whether `character` belongs to a script without spaces between words."""
    return not character.isascii() and _get_placeholder(ord(character)) == ord(UNSPACED)

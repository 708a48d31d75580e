"""Regular expressions for URLs, mentions, emoticons and other token types.

Every quantifier that can backtrack is bounded, so that no text takes quadratic time. WORD,
UNSPACED_CHARACTER and EMOJI match the placeholders of `characters`.
"""

import re
from collections.abc import Sequence
from functools import cache
from unicodedata import category

from textmill.core.lazy import Array, np
from textmill.preprocess import characters as c

_LETTER = rf"[A-Za-z0-9_{c.LETTER}{c.MARK}{c.DIGIT}{c.NUMERAL}]"
_ACCENTED = r"&(?:[a-zA-Z](?:acute|grave|uml|circ|tilde|cedil|ring|slash)|szlig|#2[2-5]\d);"
_APOSTROPHE = r"(?:['\u2019]|&(?:\#0?39|apos|rsquo|\#x27|\#8217);)"
_LESS_THAN, _GREATER_THAN = "(?:<|&lt;)", "(?:>|&gt;)"
_RUN = rf"(?:{_LETTER}++|{_ACCENTED})++"

ENTITY = r"&\#?[a-zA-Z0-9]{1,8};"
WORD = rf"{_RUN}(?:{_APOSTROPHE}(?=[A-Za-z{c.LETTER}]){_RUN})*+"
UNSPACED_CHARACTER = f"{c.UNSPACED}{c.MARK}*+"
URL = (
    r"(?i:https?://|www\.)[^\s<>\"]*[^\s<>\".,;:!?)\]'\u2019\u201d\u2026]"
    r"|[a-zA-Z0-9][a-zA-Z0-9-]{0,62}+(?:\.[a-zA-Z0-9-]{1,63}){0,3}"
    r"\.(?:com|org|net|edu|gov|io|ly|co\.uk)\b(?:/[\w/?=&%#~-]*+)?"
)
EMAIL = r"[a-zA-Z0-9][\w.+-]{0,63}+@[a-zA-Z0-9-]{1,63}+(?:\.[a-zA-Z0-9-]{1,63}+){1,5}"
MENTION = r"@\w++"
HASHTAG = r"\#\w++"

# These three may contain spaces. Each starts with a literal, which makes the search fast.
TAG = (
    r"</?(?i:a|b|i|u|p|br|hr|em|div|span|img|ul|ol|li|h[1-6]|table|tbody|t[rdh]|strong|font|pre"
    r"|code|blockquote|html|head|body)(?: [a-zA-Z-]{1,30}=[^<>\n]{0,500})? ?/?>"
)
_INTERNATIONAL = r"\+[0-9]{1,3}(?:[ .-]?\(?[0-9]{2,4}\)?){3,5}(?![0-9])"
_AREA_CODE = r"\([0-9]{3}\) ?[0-9]{3}[ .-][0-9]{4}(?![0-9])"
SPANNING = (TAG, _INTERNATIONAL, _AREA_CODE)
PHONE = rf"{_INTERNATIONAL}|{_AREA_CODE}|(?:1-)?[0-9]{{3}}[.-][0-9]{{3}}[.-][0-9]{{4}}(?![0-9])"

_EYES = rf"{_GREATER_THAN}?[:;=]['\u2019]?[-^]?"
HAPPY = (
    rf"{_EYES}(?:[)\]}}*]++|(?:D++|[pP3])(?!\w))|(?<!\w)[xX]D++(?![\w'])|\(-?[:;=](?![\w()])"
    rf"|{_LESS_THAN}3++(?!\d)|\^[_.-]{{0,9}}\^|\\o/"
)
SAD = (
    rf"{_EYES}(?:[(\[{{]++|[/\\|@$sS](?![\w/]))|(?<!\w)(?:\)-?|D):(?![\w()])|{_LESS_THAN}/3"
    rf"|-_{{1,9}}-|-\.-|(?<!\w)T_T(?!\w)|{_GREATER_THAN}[._]{_LESS_THAN}"
)
EMOTICON = rf"{HAPPY}|{SAD}|{_EYES}[oO](?!\w)|(?<!\w)[oO][._][oO](?!\w)"
_PICTURE = rf"{c.PICTURE}[\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*+"
EMOJI = rf"{_PICTURE}(?:\u200d{_PICTURE})*+|[\U0001f1e6-\U0001f1ff]{{2}}|[0-9#*]\ufe0f?\u20e3"
NUMBER = r"\d++(?:[.,:/-]\d++)++"
DATE = r"\d{1,4}[./-]\d{1,2}(?:[./-]\d{1,4})?"
ABBREVIATION = r"(?:[A-Za-z]\.){2,}+(?!\w)|(?:Mr|Mrs|Ms|Dr|Prof|St|vs|etc)\."
PUNCTUATION_RUN = r"[!?]++|\.++|-{2,}+"
_PUNCTUATION_CATEGORIES = frozenset(["Pc", "Pd", "Pe", "Pf", "Pi", "Po", "Ps", "Sc", "Sk", "Sm"])
ELONGATION = r"([^\W\d_])\1{2,}"


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def is_punctuation(word: str) -> bool:
    return bool(word) and all(category(character) in _PUNCTUATION_CATEGORIES for character in word)


def get_emoticon_polarity(word: str) -> int:
    """Return 1 for a positive emoticon, -1 for a negative one, and 0 for any other token."""
    if word[:2].isalnum() and word[:2] not in ("xD", "XD"):
        return 0
    return bool(compile_pattern(HAPPY).fullmatch(word)) - bool(compile_pattern(SAD).fullmatch(word))


def is_elongated(word: str) -> bool:
    return word[:4] not in ("http", "www.") and compile_pattern(ELONGATION).search(word) is not None


def has_triple_character(words: Sequence[str]) -> Array:
    """Return a mask of words with three equal characters in a row: a prefilter for elongation."""
    points = c.to_code_points("".join(words))
    triple_starts = ((points[2:] == points[1:-1]) & (points[2:] == points[:-2])).nonzero()[0]
    mask = np.zeros(len(words), bool)
    if len(triple_starts):
        word_ends = np.fromiter(map(len, words), np.int64, len(words)).cumsum()
        word_index = word_ends.searchsorted(triple_starts, side="right")
        mask[word_index[triple_starts + 2 < word_ends[word_index]]] = True
    return mask


def is_all_caps(word: str) -> bool:
    return len(word) > 1 and word.isupper() and word[0].isalpha()

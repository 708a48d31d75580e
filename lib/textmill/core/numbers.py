"""Parsing of locale-formatted numbers. The decimal mark is detected from a whole column."""

import math
import re
from collections.abc import Iterable

MISSING_VALUES = frozenset({"", "na", "n/a", "nan", "null", "none", "-"})
_PATTERNS_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:\d{1,3}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}
_IGNORED_CHARACTERS = re.compile(r"[\s'$€£¥%]")
_NUMBER_PREFIX = re.compile(r"[-+.,]*\d")
_ZERO_AND_DECIMAL_MARK = re.compile(r"\s*[-+\u2212]?0([.,])\d")


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING_VALUES


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the value of `cell`, or None if it is not a finite number.

    Whitespace, thousands separators, and currency and percent signs are ignored.
    """
    stripped = _IGNORED_CHARACTERS.sub("", cell).replace("\u2212", "-")
    pattern = _PATTERNS_BY_DECIMAL_MARK[decimal_mark]
    if not pattern.fullmatch(stripped) or not _NUMBER_PREFIX.match(stripped):
        return None
    thousands_separator = "," if decimal_mark == "." else "."
    value = float(stripped.replace(thousands_separator, "").replace(",", "."))
    return value if math.isfinite(value) else None


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark with which every non-missing cell is a number, or None.

    If both marks are possible the result is ".", so 2,548 is read as 2548.
    """
    values = {cell for cell in cells if not is_missing(cell)}
    # After a leading zero, as in 0,125, the mark cannot be a thousands separator.
    certain_marks = {match[1] for cell in values if (match := _ZERO_AND_DECIMAL_MARK.match(cell))}
    if not values or len(certain_marks) > 1:
        return None
    for mark in certain_marks or _PATTERNS_BY_DECIMAL_MARK:
        if all(parse_number(cell, mark) is not None for cell in values):
            return mark
    return None


def has_leading_zeros(cells: Iterable[str]) -> bool:
    """Return whether any cell is zero-padded, as 007 is, which indicates a code."""
    return any(re.match(r"\s*0\d", cell) for cell in cells)

"""fastText's training files."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import open_lines
from textmill.core.errors import TextmillError
from textmill.io.tables import FileMetadata, Rows, describe_text_file

LABEL_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){LABEL_PREFIX}(\S+)")
_JOINED_LABEL = re.compile(
    rf"""(?P<before>[,;|])"?{LABEL_PREFIX}\S*"""
    rf"""|{LABEL_PREFIX}(?P<label>[^\s,;:|]+)(?P<after>[,;:|])(?P<word>\S+)"""
)
_SAMPLE_LINES = 200


@register("reader", "fasttext")
def read_fasttext(path: Path, *, encoding: str | None = None) -> Rows:
    """One text a line, with labels such as __label__spam."""
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines)
        yield from parse_fasttext(path, lines)


def parse_fasttext(path: Path, lines: Iterable[str]) -> Rows:
    """Yield the text and the list of labels of each non-empty line."""
    yield 0, FileMetadata("fastText")
    numbered_lines = (
        (line_number, line) for line_number, line in enumerate(lines, 1) if line.strip()
    )
    sample = list(islice(numbered_lines, _SAMPLE_LINES))
    _check_spaces(path, sample)
    for line_number, line in chain(sample, numbered_lines):
        yield line_number, {"text": _LABEL.sub("", line).strip(), "label": _LABEL.findall(line)}


def _check_spaces(path: Path, lines: list[tuple[int, str]]) -> None:
    """Raise if most of `lines` join a label to its text by a delimiter, and not by a space."""
    matches = [
        (line_number, match) for line_number, line in lines if (match := _JOINED_LABEL.search(line))
    ]
    # In `DESC:manner` the second part belongs to one first part; a text's first word does not.
    pairs = {(match["label"], match["word"]) for _, match in matches}
    label_counts = Counter(word for _, word in pairs)
    joined = [
        (line_number, match)
        for line_number, match in matches
        if match["before"] or match["after"] in ",;" or label_counts[match["word"]] > 1
    ]
    if 2 * len(joined) > len(lines):
        line_number, match = joined[0]
        delimiter = match["before"] or match["after"]
        raise TextmillError(
            f"{path}, line {line_number}: a space is missing in '{match[0][:60]}'. fastText's "
            f"format separates {LABEL_PREFIX}NAME from the text by a space, not by '{delimiter}'. "
            f"Add the space, or read the file as a table: --delimiter '{delimiter}'"
        )

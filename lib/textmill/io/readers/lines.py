"""One text a line."""

from collections.abc import Iterable
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import open_lines
from textmill.io.tables import LINE_FORMAT_NAME, FileMetadata, Rows, describe_text_file


@register("reader", "lines")
def read_lines(path: Path, *, encoding: str | None = None) -> Rows:
    """One text a line. An empty line is an empty text."""
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines)
        yield from parse_text_lines(lines)


def parse_text_lines(lines: Iterable[str]) -> Rows:
    """Yield a record with a `text` for each of `lines`, including empty ones."""
    yield 0, FileMetadata(LINE_FORMAT_NAME)
    for line_number, line in enumerate(lines, 1):
        yield line_number, {"text": line.rstrip("\r\n")}


@register("reader", "label_first")
def read_label_first(path: Path, *, encoding: str | None = None) -> Rows:
    """On each line a label, white space, and a text, as in TREC's questions."""
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines, "a label and a text a line")
        for line_number, line in enumerate(lines, 1):
            if words := line.strip().split(None, 1):
                yield line_number, {"label": words[0], "text": "".join(words[1:])}

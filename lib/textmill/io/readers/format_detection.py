"""Detecting the format of a text file from its content."""

from itertools import chain, islice
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import STANDARD_INPUT, open_lines
from textmill.io.mail_headers import has_mail_headers
from textmill.io.readers.delimited import SAMPLE_LINES, has_header, parse_delimited
from textmill.io.readers.fasttext import LABEL_PREFIX, parse_fasttext
from textmill.io.readers.json_records import parse_json_lines
from textmill.io.readers.lines import parse_text_lines
from textmill.io.readers.mail_files import parse_mailbox
from textmill.io.tables import Rows, describe_text_file


@register("reader", "text")
def read_unknown_format(
    path: Path,
    *,
    delimiter: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
) -> Rows:
    """A format detected from content: fastText, JSON Lines, mbox, a table, or one text a line."""
    with open_lines(path, encoding) as line_reader:
        yield describe_text_file(line_reader)
        sample = list(islice(lines := iter(line_reader), SAMPLE_LINES))
        non_empty, all_lines = (
            [line.strip() for line in sample if line.strip()],
            chain(sample, lines),
        )
        if not delimiter and 2 * sum(LABEL_PREFIX in line for line in non_empty) > len(non_empty):
            yield from parse_fasttext(path, all_lines)
        elif non_empty and all(line[:2] == '{"' and line[-1] == "}" for line in non_empty):
            yield from parse_json_lines(path, all_lines)
        elif (
            len(non_empty) > 1
            and non_empty[0].startswith("From ")
            and has_mail_headers("".join(sample[1:]))
        ):
            yield from parse_mailbox(
                (line.encode(line_reader.encoding) for line in all_lines),
                path,
                line_reader.encoding,
            )
        elif (
            delimiter
            or has_header(sample)
            or (path == STANDARD_INPUT and non_empty[:1] == ["text"])
        ):
            yield from parse_delimited(path, sample, lines, delimiter, quote)
        elif len(non_empty) > 1 and sum("\t" in line for line in non_empty) >= 0.8 * len(non_empty):
            yield from parse_delimited(path, sample, lines, "\t", quote)
        else:
            yield from parse_text_lines(all_lines)

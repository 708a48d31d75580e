"""CSV and TSV."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import MAX_TEXT_LENGTH, get_uncompressed_name, open_lines
from textmill.core.errors import TextmillError
from textmill.io.readers.quoting import parse_quoted_cells
from textmill.io.tables import (
    LABEL_NAMES,
    TEXT_NAMES,
    FileMetadata,
    Rows,
    describe_text_file,
    normalise_column_name,
)

_QUOTED_CELL = re.compile(r'"((?:[^"]++|"")*+)"(?=\t|\r?\n?\Z)')
_UNCLOSED_QUOTE = re.compile(r'(?:[^"\t]++|"")*+\Z')
SAMPLE_LINES, _SAMPLE_CHARACTERS = 30, 6000


@register("reader", "csv", endings=(".csv", ".tsv", ".tab"))
def read_delimited(
    path: Path,
    *,
    delimiter: str | None = None,
    quote: str | None = None,
    encoding: str | None = None,
) -> Rows:
    """Cells separated by commas, semicolons, tabs or pipes, with or without a header."""
    with open_lines(path, encoding) as line_reader:
        yield describe_text_file(line_reader)
        sample = list(islice(lines := iter(line_reader), SAMPLE_LINES))
        is_tsv = get_uncompressed_name(path).suffix != ".csv" and (
            "\t" in "".join(sample) or not has_header(sample)
        )
        yield from parse_delimited(
            path, sample, lines, delimiter or ("\t" if is_tsv else None), quote
        )


def has_header(sample: list[str]) -> bool:
    """Return whether the first line of `sample` names a text or label column, among others."""
    cells = [cell.strip('"') for cell in re.split("[,;\t]", "".join(sample[:1]).strip())]
    has_known_name = any(
        normalise_column_name(cell) in (*TEXT_NAMES, *LABEL_NAMES) for cell in cells
    )
    return has_known_name and len(cells) > 1 and all(len(cell.split()) <= 3 for cell in cells)


def parse_delimited(
    path: Path,
    sample: list[str],
    remaining_lines: Iterator[str],
    delimiter: str | None,
    quote: str | None,
) -> Rows:
    """Yield the rows of cells in `sample` and `remaining_lines`.

    A `delimiter` or `quote` of None is detected from `sample`, the first lines of the file.
    """
    if sample and sample[0].startswith("```"):  # pasted from a chat, with its code fence
        unfenced = (
            "\n" if line.startswith("```") else line for line in chain(sample, remaining_lines)
        )
        sample, remaining_lines = list(islice(unfenced, SAMPLE_LINES)), unfenced
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?\s*', sample[0])):  # Excel's convention
        delimiter, sample[0] = delimiter or declared[1], "\n"
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter) or _detect_delimiter(
        sample
    )
    if len(delimiter) > 1:
        raise TextmillError(f"--delimiter must be one character, or 'tab'; not '{delimiter}'.")
    if quote not in (None, "none") and len(quote or "") != 1:
        raise TextmillError(f"--quote must be one character, or 'none'; not '{quote}'.")
    format_names = {",": "CSV", "\t": "TSV", "": "one column"}
    yield 0, FileMetadata(format_names.get(delimiter, f"CSV with '{delimiter}'"))
    lines = chain(sample, remaining_lines)
    if quote == "none":
        rows = (line.rstrip("\r\n").split(delimiter or "\n") for line in lines)
        yield from enumerate(rows, 1)
    elif delimiter in ("\t", "") and quote in (None, '"'):
        yield from _parse_tsv(lines, is_single_column=not delimiter)
    else:
        yield from parse_quoted_cells(path, sample, lines, delimiter or "\n", quote)


def _detect_delimiter(sample: list[str]) -> str:
    """Return the delimiter of the lines `sample`, or "" for a file with one column."""
    if normalise_column_name("".join(sample[:1]).strip().strip('"')) in TEXT_NAMES:
        return ""
    # A header is better evidence than prose, which contains many commas and semicolons.
    starts_with_header = has_header(sample)
    text = sample[0] if starts_with_header else "".join(sample)[:_SAMPLE_CHARACTERS]
    candidates = [delimiter for delimiter in ",;\t|" if delimiter in text]
    if len(candidates) == 1 and starts_with_header:
        return candidates[0]
    import clevercsv

    dialect = clevercsv.Detector().detect(
        text.replace("\0", ""), delimiters=candidates or [","], method="consistency"
    )
    return str(dialect.delimiter) if dialect else ","


def _parse_tsv(lines: Iterator[str], is_single_column: bool) -> Rows:
    """Yield rows of tab-separated cells. Only a quote around a whole cell is syntax.

    A quoted cell may span lines, unless it then contains a tab: that indicates an unmatched quote
    that would merge the following rows. With `is_single_column`, tabs do not separate cells.
    """
    numbered_lines = enumerate(lines, 1)
    lookahead: deque[tuple[int, str]] = deque()
    while item := (lookahead.popleft() if lookahead else next(numbered_lines, None)):
        line_number, line = item
        if line[:1] != '"' and '\t"' not in line:
            yield line_number, line.rstrip("\r\n").split("\t", 0 if is_single_column else -1)
            continue
        cells, offset = [], 0
        while True:
            if line[offset : offset + 1] == '"' and _UNCLOSED_QUOTE.match(line, offset + 1):
                line = line[:offset] + _read_to_closing_quote(
                    line[offset:], lookahead, numbered_lines
                )
            if quoted := _QUOTED_CELL.match(line, offset):
                cell, end = quoted[1].replace('""', '"'), quoted.end()
            else:
                end = -1 if is_single_column else line.find("\t", offset)
                end = len(line) if end < 0 else end
                cell = line[offset:end].rstrip("\r\n")
            cells.append(cell)
            if line[end : end + 1] != "\t":
                break
            offset = end + 1
        yield line_number, cells


def _read_to_closing_quote(
    cell_start: str, lookahead: deque[tuple[int, str]], numbered_lines: Iterator[tuple[int, str]]
) -> str:
    """Return `cell_start` with the lines up to its closing quote.

    If there is no valid closing quote, return it unchanged and push the lines back to `lookahead`.
    """
    consumed: list[tuple[int, str]] = []
    character_count = 0
    while character_count < MAX_TEXT_LENGTH and (
        item := lookahead.popleft() if lookahead else next(numbered_lines, None)
    ):
        consumed.append(item)
        character_count += len(item[1])
        if not _UNCLOSED_QUOTE.match(item[1]):
            joined = cell_start + "".join(line for _, line in consumed)
            if (quoted := _QUOTED_CELL.match(joined)) and "\t" not in quoted[1]:
                return joined
            break
    lookahead.extendleft(reversed(consumed))
    return cell_start

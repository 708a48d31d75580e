"""JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

from textmill.components.registry import register
from textmill.core.decoding import MAX_LINE_LENGTH, get_uncompressed_name, open_lines
from textmill.core.errors import TextmillError
from textmill.io.readers.exports import detect_export_format
from textmill.io.readers.json_layouts import expand_examples, extract_rows, has_examples
from textmill.io.tables import MAX_JSON_DEPTH, FileMetadata, Rows, describe_text_file

_MAX_DOCUMENT_CHARACTERS = 500_000_000
_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)  # Decimal distinguishes 2.10 from 2.1


def _parse_json(path: Path, text: str, line_number: int) -> Any:
    """Return the value of `text`, which starts at `line_number` of `path`."""
    try:
        value = _JSON.decode(text)
        is_too_deep = text.count("[") + text.count("{") > MAX_JSON_DEPTH and _is_too_deep(value)
    except RecursionError:
        is_too_deep = True
    except ValueError as error:
        error_line = line_number + getattr(error, "lineno", 1) - 1
        raise TextmillError(
            f"{path}, line {error_line}: not valid JSON: {getattr(error, 'msg', error)}."
        ) from None
    if is_too_deep:
        raise TextmillError(
            f"{path}, line {line_number}: JSON nested deeper than the limit of {MAX_JSON_DEPTH}."
        )
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_JSON_DEPTH + 1):
        nested = [
            node.values() if isinstance(node, dict) else node
            for node in level
            if isinstance(node, dict | list)
        ]
        level = list(chain.from_iterable(nested))
    return bool(level)


def parse_json_lines(path: Path, lines: Iterable[str]) -> Rows:
    """Yield a record for each non-empty line, or for each example that a line lists."""
    yield 0, FileMetadata("JSON Lines")
    values: Iterator[tuple[int, Any]]
    values = (
        (number, _parse_json(path, line, number))
        for number, line in enumerate(lines, 1)
        if line.strip()
    )
    if (first := next(values, None)) is None:
        return
    values = chain([first], values)
    if has_examples(first[1]):
        values = ((number, row) for number, value in values for row in expand_examples([value]))
    yield from detect_export_format(to_record(path, number, value) for number, value in values)


def to_record(path: Path, row_number: int, value: Any) -> tuple[int, dict[str, Any]]:
    """Return `row_number` and `value` as a record. A list becomes numbered columns."""
    if isinstance(value, list):
        return row_number, {f"column{number}": cell for number, cell in enumerate(value, 1)}
    if not isinstance(value, dict | str):
        raise TextmillError(
            f'{path}, row {row_number}: expected an object such as {{"text": "..."}}.'
        )
    return row_number, {"text": value} if isinstance(value, str) else value


@register("reader", "json", endings=(".json", ".jsonl", ".ndjson"))
def read_json(path: Path, *, inside: str = "", encoding: str | None = None) -> Rows:
    """JSON Lines, or one document: a list of rows, any layout of pandas, or an object of lists, of
    which `inside` picks one."""
    return read_json_records(path, inside, encoding, object_is_record=False)


def read_json_records(
    path: Path, inside: str, encoding: str | None, object_is_record: bool
) -> Rows:
    """Return the rows. With `object_is_record`, a document that is an object is one row."""
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines, "JSON")
        lookahead, chunks = tee(lines.chunks)
        sample = list(islice(filter(str.strip, lookahead), 2))
        del lookahead  # otherwise `tee` buffers the whole file
        if _is_json_lines(path, sample):
            yield from parse_json_lines(path, lines.iter_complete_lines(chunks))
            return
        content = _join_chunks(path, lines.iter_delimited_chunks('"', chunks))
    document, character_count = _parse_json(path, content, 1), len(content)
    del content
    if object_is_record and isinstance(document, dict):
        document = [document]
    rows = extract_rows(document, path, inside, notes := list[str]())
    yield 0, FileMetadata(notes=notes, byte_count=character_count, has_line_numbers=False)
    yield from detect_export_format(
        to_record(path, number, row) for number, row in enumerate(rows, 1)
    )


def _is_json_lines(path: Path, sample: list[str]) -> bool:
    """Return whether a file whose first two non-empty lines are `sample` is JSON Lines."""
    if not sample:
        return True
    if get_uncompressed_name(path).suffix == ".json" and len(sample) == 1:
        return False
    first_line = sample[0].strip()
    brackets = first_line[0] + first_line[-1]
    is_complete_line = len(sample[0]) < MAX_LINE_LENGTH - 1
    if brackets == "[]":  # if it is the only line, this is a document that lists the rows
        return len(sample) > 1 and is_complete_line
    return brackets in ("{}", '""') and is_complete_line


def _join_chunks(path: Path, chunks: Iterable[str]) -> str:
    consumed, character_count = [], 0
    for chunk in chunks:
        consumed.append(chunk)
        if (character_count := character_count + len(chunk)) > _MAX_DOCUMENT_CHARACTERS:
            raise TextmillError(
                f"{path} is one JSON document, larger than the limit of "
                f"{_MAX_DOCUMENT_CHARACTERS:,} characters. Save it as JSON Lines."
            )
    return "".join(consumed)

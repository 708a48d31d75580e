"""Writing batches of rows in the format of a file's suffix, with formulas escaped."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import msgspec

from textmill.core.errors import TextmillError, format_list
from textmill.core.files import add_filename_to_errors, replace_atomically
from textmill.io.cells import Batch, format_cell_exactly
from textmill.io.parquet import write_parquet
from textmill.io.workbook import write_workbook

OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it. -1 is unchanged."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text.strip()) else text


def escape_controls(text: str) -> str:
    """Return `text` with terminal control characters escaped, as in `\\x1b`."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _escape_batch(batch: Batch) -> Batch:
    return {
        escape_controls(name): [escape_controls(format_cell_exactly(cell)) for cell in cells]
        for name, cells in batch.items()
    }


def check_output_suffix(path: Path | None) -> None:
    """Raise unless `path` is None or has a suffix that `write_rows` supports."""
    if path is not None and path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise TextmillError(
            f"--out {path}: the name must end in one of {format_list(OUTPUT_SUFFIXES)}."
        )


def write_rows(path: Path | None, batches: Iterable[Batch]) -> None:
    """Write `batches` in the format of the suffix of `path`, or as CSV to standard output."""
    if path is None:
        with add_filename_to_errors("standard output"):
            if sys.stdout.isatty():
                batches = map(_escape_batch, batches)
            write_delimited(sys.stdout, batches, ",")
            sys.stdout.flush()
        return
    check_output_suffix(path)
    suffix = path.suffix.lower()
    with replace_atomically(path) as temp_path:
        if suffix in (".csv", ".tsv"):
            with temp_path.open("w", encoding="utf-8", newline="") as stream:
                write_delimited(stream, batches, "," if suffix == ".csv" else "\t")
        elif suffix == ".xlsx":
            write_workbook(temp_path, _check_consistent_columns(batches))
        elif suffix == ".parquet":
            write_parquet(temp_path, batches)
        else:
            _write_json(temp_path, batches, as_list=suffix == ".json")


def _check_consistent_columns(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield `batches`, and raise if one has a column that the first does not."""
    names = None
    for batch in batches:
        names = names or list(batch)
        if new_names := set(batch) - set(names):
            raise TextmillError(
                f"The column '{new_names.pop()}' first appears late in the file. "
                "Write .jsonl instead."
            )
        yield batch


def write_delimited(stream: IO[str], batches: Iterable[Batch], delimiter: str) -> None:
    """Write a header and the rows of `batches` to `stream`, with formulas escaped."""
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    # The csv module quotes a bare carriage return only if it is part of the line end.
    quoting_writer = csv.writer(
        stream, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    for batch_index, batch in enumerate(_check_consistent_columns(batches)):
        if not batch_index:
            writer.writerow(map(escape_formula, batch))
        columns, has_carriage_return = [], False
        for cells in batch.values():
            if not set(map(type, cells)) <= {float, int}:
                cells = [
                    escape_formula(text) if text and not text[0].isalnum() else text
                    for text in map(format_cell_exactly, cells)
                ]
                has_carriage_return = has_carriage_return or "\r" in "".join(cells)
            columns.append(cells)
        (quoting_writer if has_carriage_return else writer).writerows(zip(*columns, strict=True))


def _write_json(path: Path, batches: Iterable[Batch], as_list: bool) -> None:
    encode = msgspec.json.Encoder(decimal_format="number", enc_hook=format_cell_exactly).encode
    with path.open("wb") as stream:
        if as_list:
            stream.write(b"[\n")
        separator = b""
        for batch in batches:
            for row in zip(*batch.values(), strict=True):
                record = dict(zip(batch, row, strict=True))
                try:
                    line = encode(record)
                except UnicodeEncodeError:  # an unpaired surrogate, which `json` escapes
                    line = json.dumps(record, default=format_cell_exactly).encode()
                stream.write(separator + line)
                separator = b",\n" if as_list else b"\n"
        stream.write(b"\n]\n" if as_list else separator)

"""The locations of a corpus's rows in their source files.

A generated id counts rows from 1, which differs from the line number if the file has a header,
empty lines or multiline texts.
"""

from pathlib import PurePath
from typing import Any

from textmill.core.lazy import np
from textmill.corpus.corpus import Corpus
from textmill.io.tables import Table


def build_location_columns(table: Table, file: str, has_generated_id: bool) -> dict[str, Any]:
    """Return the corpus columns that locate each row of `table` in `file`."""
    return {
        "file": [file] * len(table),
        "line": np.array(table.lines, np.int64),
        "is_line_number": np.full(len(table), table.metadata.has_line_numbers),
        "has_generated_id": np.full(len(table), has_generated_id),
    }


def format_row_references(corpus: Corpus, include_file: bool = False) -> list[str]:
    """Return, for each row, the id from its file; or, for a generated id, its location.

    A location is `line 12`, or `row 12` in a format without lines. It starts with the file's name
    if `include_file` is set or `corpus` has rows of several files.
    """
    ids = corpus.get_strings("id")
    if "has_generated_id" not in corpus:
        return ids
    locations = format_locations(corpus, include_file)
    rows = zip(ids, locations, corpus["has_generated_id"], strict=True)
    return [
        location if is_generated and location else row_id for row_id, location, is_generated in rows
    ]


def format_locations(corpus: Corpus, include_file: bool = False) -> list[str]:
    """Return each row's location; it is empty for a row from no file, such as a class's name."""
    paths = set(filter(None, corpus["file"]))
    names = {path: PurePath(path).name for path in paths}
    if len(set(names.values())) < len(paths):
        names = {path: path for path in paths}
    locations = []
    for path, line, is_line in zip(
        corpus["file"], corpus["line"], corpus["is_line_number"], strict=True
    ):
        prefix = f"{names[path]}, " if path and (include_file or len(paths) > 1) else ""
        locations.append(f"{prefix}{'line' if is_line else 'row'} {line}" if path else "")
    return locations

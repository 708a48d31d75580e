"""Reading a file of any supported format as tables."""

from collections.abc import Collection, Iterator
from pathlib import Path

from textmill.core.decoding import STANDARD_INPUT
from textmill.core.errors import TextmillError
from textmill.core.settings import Tree
from textmill.io import readers  # noqa: F401
from textmill.io.reader_selection import select_reader
from textmill.io.tables import FileMetadata, Table
from textmill.io.tabulation import build_tables


def read_tables(
    path: Path, settings: Tree, expected: Collection[str] = (), batch_characters: int | None = None
) -> Iterator[Table]:
    """Return the rows of `path` as one table, or as tables of about `batch_characters` each.

    `settings` are the reader settings. `expected` lists column names that help to detect the
    header.
    """
    if path != STANDARD_INPUT and not path.exists():
        raise TextmillError(f"There is no file {path}.")
    step = select_reader(path, settings)
    rows = step.component.target(path, **step.options)
    source = "standard input" if path == STANDARD_INPUT else str(path)
    metadata, header = FileMetadata(step.name), settings.get("header")
    return build_tables(source, iter(rows), metadata, expected, header, batch_characters)

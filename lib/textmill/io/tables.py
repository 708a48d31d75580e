"""A file's rows as named columns of cells, and cells as text."""

import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from itertools import chain, filterfalse
from typing import Any

from textmill.core.decoding import MAX_TEXT_LENGTH, LineReader, make_too_long_error
from textmill.core.errors import TextmillError, format_list
from textmill.io.nested import get_nested_value, parse_container

Rows = Iterator[tuple[int, Any]]

TEXT_NAMES = (
    "text", "tweet", "content", "message", "body", "review", "sentence", "comment", "description",
    "document", "utterance", "full_text", "texts",
)  # fmt: skip
LABEL_NAMES = (
    "label", "labels", "class", "category", "sentiment", "intent", "polarity", "tag", "tags",
    "target", "cats", "gold_label",
)  # fmt: skip
ID_NAMES = ("id", "tweetid", "tweet_id", "ticket_id")
SPLITS_BY_WORD = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS_BY_WORD |= dict.fromkeys(("val", "valid", "validation", "dev"), "validation")
MAX_JSON_DEPTH = 100
LINE_FORMAT_NAME = "one text a line"


UNANNOTATED = "\0not judged"  # a derived label: the row was rejected, skipped or never annotated


def normalise_column_name(name: str) -> str:
    """Return `name` case-folded and stripped, with underscores for spaces."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def is_split_name(name: str) -> bool:
    """Return whether `name` contains a word such as `train`, `dev` or `test`."""
    return not SPLITS_BY_WORD.keys().isdisjoint(re.split(r"[\W_]+", name.casefold()))


def format_cell(cell: Any) -> str:
    """Return `cell` as text. Missing values are empty, and list items are joined by `|`."""
    if isinstance(cell, str):
        return cell
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # pandas stores integer columns with missing values as floats
    if isinstance(cell, datetime):
        return (cell.date() if cell.time() == time() else cell).isoformat()
    if isinstance(cell, list | tuple | set):
        return "|".join(map(format_cell, cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, dict):
        return json.dumps(cell, default=str, ensure_ascii=False)
    return str(cell)


@dataclass
class FileMetadata:
    """What a reader reports about a file, in addition to its rows."""

    format: str = ""
    encoding: str = ""
    notes: list[str] = field(default_factory=list)
    roles: dict[str, list[str]] = field(default_factory=dict)  # candidate columns, by role
    derived: dict[str, Callable[[Table], Sequence[Any]]] = field(default_factory=dict)  # columns
    class_names: dict[str, list[str]] = field(default_factory=dict)  # by integer-coded column
    merged_columns: set[str] = field(default_factory=set)  # read as part of a derived column
    has_token_rows: bool = False  # the derived column `text` joins each row's cells, as tokens
    byte_count: int = 0  # of an input in which the reader had to find the rows
    mail: bool = False
    has_line_numbers: bool = True  # False if `Table.lines` counts records or a sheet's rows

    def merge_from(self, other: FileMetadata) -> None:
        """Add the fields of `other`, whose values take precedence."""
        self.format, self.encoding = other.format or self.format, other.encoding or self.encoding
        self.notes += other.notes
        self.roles |= other.roles
        self.derived |= other.derived
        self.class_names |= other.class_names
        self.merged_columns |= other.merged_columns
        self.byte_count = max(self.byte_count, other.byte_count)
        self.mail |= other.mail
        self.has_line_numbers &= other.has_line_numbers


def describe_text_file(lines: LineReader, format: str = "") -> tuple[int, FileMetadata]:
    """Return the item that a reader yields to report a text file's format and encoding."""
    return 0, FileMetadata(format, lines.encoding, lines.notes)


@dataclass
class Table:
    """Named columns of cells, with the line number of each row in `source`."""

    source: str
    columns: dict[str, Sequence[Any]]  # cells keep the types that the file gives them
    lines: Sequence[int]
    has_header: bool = True  # False if the names are generated
    metadata: FileMetadata = field(default_factory=FileMetadata)
    _parsed_columns: dict[str, list[Any]] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.lines)

    def take_every(self, step: int) -> Table:
        """Return a table of every `step`th row."""
        columns = {name: cells[::step] for name, cells in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[::step])

    @staticmethod
    def from_batches(batches: Iterable[Table]) -> Table:
        """Return the concatenation of `batches`, with the columns and metadata of the first."""
        first, *others = batches
        columns: dict[str, Sequence[Any]] = {
            name: list(chain(cells, *(other.columns[name] for other in others)))
            for name, cells in first.columns.items()
        }
        lines = list(chain(first.lines, *(other.lines for other in others)))
        return replace(first, columns=columns, lines=lines)

    def find_column(self, name: str) -> str | None:
        """Return the column that `name` selects by normalised name, number or dotted path."""
        if name in self.columns or name in self.metadata.derived:
            return name
        keys = {normalise_column_name(name), f"column{name}"}
        if matches := [column for column in self.columns if normalise_column_name(column) in keys]:
            return matches[0]
        is_path = self.find_root(name) is not None
        return name if is_path and any(cell is not None for cell in self.get_cells(name)) else None

    def find_root(self, path: str) -> str | None:
        """Return the column that the dotted `path` reaches into, or None."""
        while path := path.rpartition(".")[0]:
            if path in self.columns:
                return path
        return None

    def get_cells(self, name: str) -> Sequence[Any]:
        """Return the cells of a column, a derived column or a dotted path."""
        if name in self.metadata.derived:
            return self.metadata.derived[name](self)
        if name in self.columns:
            return self.columns[name]
        if (root := self.find_root(name)) is None:
            return [None] * len(self)
        cache = self._parsed_columns
        if root not in cache:
            cache[root] = list(map(parse_container, self.columns[root]))
        if name not in cache:
            cache[name] = [get_nested_value(cell, name[len(root) + 1 :]) for cell in cache[root]]
        return cache[name]

    def select_columns(self, names: Iterable[str]) -> Table:
        """Return a table of the columns `names`, with default metadata."""
        return Table(self.source, {name: self.get_cells(name) for name in names}, self.lines)

    def require_column(self, name: str, option: str) -> str:
        """Return `find_column(name)`, or raise an error that cites the user's `option`."""
        if (column_name := self.find_column(name)) is None:
            raise TextmillError(
                f"{self.source} has no column '{name}' ({option}). Its columns: "
                f"{format_list(self.columns)}."
            )
        return column_name

    def get_texts(self, name: str) -> list[str]:
        """Return the column `name` as valid Unicode strings, or raise if one is too long."""
        cells = self.get_cells(name)
        texts = list(cells) if set(map(type, cells)) <= {str} else list(map(format_cell, cells))
        if max(map(len, texts), default=0) > MAX_TEXT_LENGTH:
            row = next(index for index, text in enumerate(texts) if len(text) > MAX_TEXT_LENGTH)
            raise make_too_long_error(f"{self.source}, line {self.lines[row]}")
        try:
            deque(map(str.encode, filterfalse(str.isascii, texts)), 0)
        except UnicodeEncodeError:
            return list(map(_normalise_surrogates, texts))
        return texts

    def create_row_error(self, row: int, cause: str) -> TextmillError:
        """Return an error that gives the file and line of the row at index `row`."""
        return TextmillError(f"{self.source}, line {self.lines[row]}: {cause}.")


def _normalise_surrogates(text: str) -> str:
    # JSON can contain unpaired surrogates, which cannot be encoded as UTF-8.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")

"""Parsing of cells that hold numbers, weights, times and spans."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

from textmill.core.errors import TextmillError
from textmill.core.lazy import Array, np
from textmill.core.numbers import detect_decimal_mark, is_missing, parse_number
from textmill.io.tables import Table

_DATE_FORMATS = (
    "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%m-%Y", "%m-%d-%Y",
    "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y",
)  # fmt: skip
_TIME_OF_DAY_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_TIME_FORMATS = (
    *(date + clock for date in _DATE_FORMATS for clock in _TIME_OF_DAY_FORMATS),
    "%Y-%m",
    "%Y-%m-%d %H:%M:%S UTC",
    "%a %b %d %H:%M:%S %z %Y",  # Twitter's
    "%a, %d %b %Y %H:%M:%S %z",  # mail's
)


def parse_number_column(table: Table, column: str, mark: str) -> Array:
    """Return `column` as floats, with NaN for a missing value. `mark` is the decimal mark."""
    raw_cells, cells = table.get_cells(column), table.get_texts(column)
    parsed = {
        cell: math.nan if is_missing(cell) else parse_number(cell, mark) for cell in set(cells)
    }
    values = [
        raw_cell if isinstance(raw_cell, float) else parsed[cell]
        for raw_cell, cell in zip(raw_cells, cells, strict=True)
    ]
    if None in values:
        row = values.index(None)
        raise table.create_row_error(
            row, f"'{cells[row]}' in '{column}' is not a number with '{mark}' as its decimal mark"
        )
    return np.array(values, float)


def parse_weight_column(table: Table, column: str) -> Array:
    """Return `column` as weights, or raise TextmillError for a negative or missing one."""
    mark = detect_decimal_mark(set(table.get_texts(column))) or "."
    weights = parse_number_column(table, column, mark)
    is_valid = weights >= 0
    if not is_valid.all():
        raise table.create_row_error(
            int(is_valid.argmin()), f"a weight is a number, 0 or more, and '{column}' has none here"
        )
    return weights


def _compute_timestamp(timestamp: datetime) -> float:
    return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)).timestamp()


def _parse_iso_time(cell: str) -> float:
    return _compute_timestamp(datetime.fromisoformat(cell))


def _parse_formatted_time(time_format: str, cell: str) -> float:
    return _compute_timestamp(datetime.strptime(cell, time_format))


def find_time_parsers(example: str, time_format: str | None) -> dict[str, Callable[[str], float]]:
    """Return, by format, the parsers that accept the cell `example`; only `time_format` if given.

    A parser returns seconds or a plain number, and raises ValueError for a cell of another format.
    """
    parsers: dict[str, Callable[[str], float]] = {}
    time_formats = [time_format] if time_format else []
    if not time_format:
        parsers = {"number": float, "ISO": _parse_iso_time}
        # Compiling a format is slow, so those with other punctuation are not tried.
        time_formats = [
            candidate
            for candidate in _TIME_FORMATS
            if all((mark in candidate) == (mark in example) for mark in "/.,:")
        ]
    parsers |= {name: partial(_parse_formatted_time, name) for name in time_formats}
    for name in list(parsers):
        try:
            parsers[name](example)
        except ValueError:
            del parsers[name]
    return parsers


def parse_time_column(table: Table, column: str, time_format: str | None) -> Array:
    """Return `column` as POSIX timestamps, or as plain numbers if it holds those.

    Without `time_format` the format is detected, and TextmillError is raised if the matching
    formats order the rows differently.
    """
    cells = [cell.strip() for cell in table.get_texts(column)]
    if "" in cells:
        raise table.create_row_error(
            cells.index(""), f"'{column}' is empty, so the row cannot be ordered by time"
        )

    parsers = find_time_parsers(cells[0], time_format) if cells else {"number": float}
    times_by_format, failed_row = {}, 0
    for name, parse in parsers.items():
        values: list[float] = []
        try:
            values.extend(map(parse, cells))
            times_by_format[name] = np.array(values)
        except ValueError:
            failed_row = max(failed_row, len(values))
    if not times_by_format:
        raise table.create_row_error(
            failed_row,
            f"'{cells[failed_row]}' is not a time. Say how: -S 'split.time_format=\"%d.%m.%Y\"'",
        )
    times, *alternatives = times_by_format.values()
    if any(
        (alternative.argsort(kind="stable") != times.argsort(kind="stable")).any()
        for alternative in alternatives
    ):
        raise TextmillError(
            f"{table.source}, line {table.lines[0]}: '{cells[0]}' could be "
            f"{' or '.join(times_by_format)}. "
            f"Say which: -S 'split.time_format=\"{next(iter(times_by_format))}\"'"
        )
    return times


def parse_span_offsets(table: Table, start: str, end: str, texts: Sequence[str]) -> Array:
    """Return each row's start and exclusive end, as 0-based character offsets into `texts`."""
    spans = np.column_stack(
        [parse_number_column(table, start, "."), parse_number_column(table, end, ".")]
    )
    is_valid = (
        (spans[:, 0] >= 0) & (spans[:, 0] <= spans[:, 1]) & (spans[:, 1] <= list(map(len, texts)))
    )
    if not is_valid.all():
        raise table.create_row_error(
            int(is_valid.argmin()),
            "the span does not lie inside the text (offsets count characters from 0)",
        )
    return spans.astype(np.int64)


def find_mention(text: str, term: str) -> tuple[int, int]:
    """Return the span of the first match of `term` in `text`, or (-1, -1) if there is none.

    Case is ignored, and a whole-word match is preferred.
    """
    if not (words := term.split()):
        return -1, -1
    pattern = r"\s*".join(map(re.escape, words))
    match = re.search(rf"(?<!\w){pattern}(?!\w)", text, re.I) or re.search(pattern, text, re.I)
    return match.span() if match else (-1, -1)

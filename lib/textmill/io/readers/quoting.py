"""Parsing quoted cells, and detecting an unmatched quote that merges several rows."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from textmill.core.decoding import MAX_TEXT_LENGTH
from textmill.core.errors import TextmillError
from textmill.io.tables import Rows

_CR_PLACEHOLDER = "\udc00"  # masks a carriage return in a line; never occurs in decoded text
_RECENT_ROW_COUNT = 200


def parse_quoted_cells(
    path: Path, sample: list[str], lines: Iterable[str], delimiter: str, quote: str | None
) -> Rows:
    """Yield the rows of cells in `lines`, whose first lines are `sample`.

    If `quote` is None, it is detected, and a quoted cell that seems to contain rows is an error.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_LENGTH))
    # A space after every delimiter is formatting. Otherwise it is text, and span offsets count it.
    has_space_after_delimiter = all(
        f"{delimiter} " in line for line in sample[:5] if delimiter in line
    )
    dialect: dict[str, Any] = {
        "delimiter": delimiter,
        "skipinitialspace": has_space_after_delimiter,
    }
    has_masked_returns = False

    def mask_carriage_returns(line: str) -> str:
        nonlocal has_masked_returns
        body = line.rstrip("\r\n")
        if "\r" not in body:
            return line
        has_masked_returns = True
        return body.replace("\r", _CR_PLACEHOLDER) + line[len(body) :]

    stream = (mask_carriage_returns(line) if "\r" in line else line for line in lines)
    reader = csv.reader(
        stream, quotechar=quote or _detect_quote(sample, dialect), strict=True, **dialect
    )
    recent_rows: deque[list[str]] = deque(maxlen=_RECENT_ROW_COUNT)
    line_number = 1
    try:
        for row in reader:
            if has_masked_returns:
                row = [cell.replace(_CR_PLACEHOLDER, "\r") for cell in row]
                has_masked_returns = False
            is_multiline = reader.line_num > line_number
            if is_multiline and not quote and _contains_merged_rows(row, delimiter, recent_rows):
                raise TextmillError(
                    f"{path}, line {line_number}: a quote opens here and closes on line "
                    f"{reader.line_num}, but the lines between look like rows. Fix it, or "
                    """read quotes as text with --quote none. If it is one cell, say --quote '"'."""
                )
            recent_rows.append(row)
            yield line_number, row
            line_number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise TextmillError(
                f"{path}, line {line_number}: a quote is not closed, or a text is longer than "
                f"the limit of {MAX_TEXT_LENGTH:,} characters."
            ) from None
        raise TextmillError(
            f"{path}, line {line_number}: a quote is not closed, or text follows it. Inside a "
            'quoted cell, write a quote as "". If quotes are just text in this file: --quote none'
        ) from None


def _detect_quote(sample: list[str], dialect: dict[str, Any]) -> str:
    """Return a single quote if it gives more rows of equal width, and else a double quote."""

    def count_irregular_rows(quote: str) -> int:
        try:
            rows = list(csv.reader(sample, quotechar=quote, **dialect))
        except csv.Error:
            return len(sample)
        widths = Counter(map(len, filter(None, rows)))
        return widths.total() - max(widths.values(), default=0)

    quoted = re.compile(
        rf"(?:^|{re.escape(dialect['delimiter'])})'.*'(?:{re.escape(dialect['delimiter'])}|\s*$)"
    )
    return (
        "'"
        if any(map(quoted.search, sample)) and count_irregular_rows("'") < count_irregular_rows('"')
        else '"'
    )


def _contains_merged_rows(row: list[str], delimiter: str, recent_rows: Iterable[list[str]]) -> bool:
    """Return whether the lines of a multiline cell in `row` look like separate rows.

    They do if, at the position of another column, they have values that occur in that column.
    """
    cell_index = next((index for index, cell in enumerate(row) if "\n" in cell), None)
    if cell_index is None or len(row) < 2:
        return False
    lines = row[cell_index].split("\n")
    if not lines[0].strip() or not lines[-1].strip():  # an unmatched quote is adjacent to text
        return False
    if cell_index == len(row) - 1:  # compare the columns before the cell
        inner_lines, min_width, column_indices = lines[1:], len(row), range(cell_index)
    else:  # compare the columns after the cell, indexed from the end
        inner_lines, min_width = lines[:-1], len(row) - cell_index
        column_indices = range(cell_index + 1 - len(row), 0)
    inner_rows = [line.rstrip("\r").split(delimiter) for line in inner_lines]
    if any(len(cells) < min_width for cells in inner_rows):
        return False
    complete_rows = [cells for cells in (row, *recent_rows) if len(cells) == len(row)]
    for column_index in column_indices:
        column_values = {cells[column_index] for cells in complete_rows} - {""}
        match_count = sum(cells[column_index] in column_values for cells in inner_rows)
        # Near the start of a file few values have been seen, so one match is enough.
        if 2 * match_count > len(inner_rows) or (match_count and len(column_values) < 3):
            return True
    return False

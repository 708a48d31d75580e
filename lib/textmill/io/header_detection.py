"""Detecting the header and the data rows in a grid of cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from textmill.core.errors import TextmillError, format_list
from textmill.io.ragged import are_labels, find_first_label_column
from textmill.io.tables import (
    ID_NAMES,
    LABEL_NAMES,
    TEXT_NAMES,
    Rows,
    format_cell,
    normalise_column_name,
)

_MIN_ROWS_FOR_EVIDENCE = 20
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d.,:/TZ+ -]*")


def _find_non_empty_indices(row: Sequence[Any]) -> list[int]:
    return [index for index, cell in enumerate(row) if format_cell(cell).strip()]


@dataclass
class Header:
    """The column names of a grid, and the position at which its data starts."""

    names: list[str]
    row_count: int  # the number of rows before the data
    raw_cells: list[str] = field(default_factory=list)  # empty if the names are generated
    first_label_column: int | None = None  # if the rest of each row is labels


def detect_header(
    source: str,
    sample: list[tuple[int, Any]],
    expected: Collection[str],
    has_header: bool | None,
    notes: list[str],
) -> Header:
    """Return the header of a grid whose first `(line number, row)` pairs are `sample`.

    `expected` lists column names that indicate a header, in addition to the common ones. If
    `has_header` is None, it is detected. Skipped lines are reported in `notes`.
    """
    sample_indices = [
        index for index, (_, row) in enumerate(sample) if _find_non_empty_indices(row)
    ]
    rows = [[format_cell(cell).strip() for cell in sample[index][1]] for index in sample_indices]
    if not rows:
        return Header([], len(sample))
    line_numbers = [sample[index][0] for index in sample_indices]
    width_counts = Counter(_find_non_empty_indices(row)[-1] + 1 for row in rows)
    modal_width = max(width_counts, key=lambda width: (width_counts[width], width))
    known_names = {*TEXT_NAMES, *LABEL_NAMES, *ID_NAMES, *map(normalise_column_name, expected)}

    title_count = _count_title_rows(rows, modal_width, known_names, has_header)
    first_row, body = rows[title_count], rows[title_count + 1 :]
    extra_count = _count_extra_header_rows(first_row, body[:2])
    if has_header is None:
        has_known_name = _has_known_name(first_row, known_names)
        has_header = bool(extra_count) or _is_header(first_row, body, has_known_name)
    if not has_header:
        column_count = max(modal_width, Counter(map(len, rows)).most_common(1)[0][0])
        names = [f"column{index + 1}" for index in range(column_count)]
        generated_header = _add_label_columns(Header(names, sample_indices[0]), rows)
        if generated_header.first_label_column is None:
            return generated_header
    if title_lines := line_numbers[:title_count]:
        notes.append(f"{source}: took line {format_list(title_lines)} for a title, and skipped it.")
    if not has_header:  # in multilabel data, a title would be read as an example without labels
        return replace(generated_header, row_count=sample_indices[title_count])
    if extra_lines := line_numbers[title_count + 1 :][:extra_count]:
        notes.append(f"{source}: took line {format_list(extra_lines)} for more of the header.")
    row_count = sample_indices[title_count + extra_count] + 1
    header = Header(_deduplicate_names(first_row), row_count, first_row)
    return _add_label_columns(header, body[extra_count:])


def _has_known_name(row: list[str], known_names: Collection[str]) -> bool:
    return any(normalise_column_name(cell) in known_names for cell in row)


def _count_title_rows(
    rows: list[list[str]], modal_width: int, known_names: Collection[str], has_header: bool | None
) -> int:
    """Return the number of `rows` above the header, or above the data if there is no header.

    A title, or a note such as "Exported:, today", has fewer non-empty cells than the rows below.
    """
    cell_counts = [len(_find_non_empty_indices(row)) for row in rows]
    header_candidates = [
        index
        for index, row in enumerate(rows[:10])
        if _has_known_name(row, known_names)
        and len(row) >= modal_width
        and all(count < cell_counts[index] for count in cell_counts[:index])
    ]
    if header_candidates and has_header is not False:
        return header_candidates[-1]
    min_cell_count = min(modal_width, 2)
    return next((index for index, count in enumerate(cell_counts) if count >= min_cell_count), 0)


def _deduplicate_names(cells: list[str]) -> list[str]:
    """Return column names, with the column's number appended to empty and repeated ones."""
    names: dict[str, None] = {}
    for number, name in enumerate(cells, 1):
        while not name or name in names:
            name = f"{name or 'column'}{number}"
        names[name] = None
    return list(names)


def _add_label_columns(header: Header, body: list[list[str]]) -> Header:
    """Return `header` with a column for each label, if the rows of `body` end in several."""
    named_count = _find_non_empty_indices(header.raw_cells)[-1] + 1 if header.raw_cells else 0
    header.first_label_column = find_first_label_column(body, named_count)
    if header.first_label_column is not None:
        header.names += [
            f"column{index + 1}" for index in range(len(header.names), max(map(len, body)))
        ]
    return header


def _count_extra_header_rows(first_row: list[str], next_rows: list[list[str]]) -> int:
    """Return how many of `next_rows` continue the header `first_row`.

    Survey exports add a row of questions, which repeats some names with spaces. Qualtrics also adds
    a row of JSON.
    """

    def normalise_cell(cell: str) -> str:
        return re.sub(r"[\W_]", "", cell.casefold())

    for count, row in reversed(list(enumerate(next_rows, 1))):
        if all(row[index].startswith('{"ImportId"') for index in _find_non_empty_indices(row)):
            return count
    repeated_count = sum(
        normalise_cell(name) == normalise_cell(cell) and " " in cell and " " not in name
        for row in next_rows[:1]
        for name, cell in zip(first_row, row, strict=False)
    )
    return int(repeated_count >= 2)


def _is_header(first_row: list[str], body: list[list[str]], has_known_name: bool) -> bool:
    """Return whether `first_row` is a header, by comparing it with the rows of `body`."""
    if len(first_row) > 1:  # concatenated files repeat their header
        body = [
            row
            for row in body
            if row[1:] != first_row[1:] or row[0].lstrip("\ufeff") != first_row[0]
        ]
    columns = [
        [row[index].casefold() for row in body if index < len(row)]
        for index in range(len(first_row))
    ]
    is_repeated = [
        bool(cell) and cell.casefold() in column
        for cell, column in zip(first_row, columns, strict=True)
    ]
    has_prose = any(len(cell.split()) > 5 for cell in first_row)
    if has_known_name:  # unless it is a row of data whose label is a word such as "review"
        return not (any(is_repeated) and has_prose)
    if any(is_repeated) or any(re.fullmatch(r"[-+]?[\d.,]+", cell) for cell in first_row):
        return False
    if (
        len(first_row) == 1
        and columns[0]
        and all(cell.startswith(("[", "{")) for cell in columns[0])
    ):
        return not has_prose and not first_row[0].startswith(("[", "{"))  # a name above JSON
    # A long cell may be a survey question, or a text whose label is rare: require two outliers.
    outlier_count = sum(map(_is_outlier, first_row, columns, strict=True))
    if has_prose:
        return outlier_count > 1
    if (
        outlier_count
        and len(first_row) > 1
        and not any(cell.endswith((".", "!")) for cell in first_row)
    ):
        return True
    # Names are short, so above a column of prose there is a cell far shorter than any in it.
    for cell, column in zip(first_row, columns, strict=True):
        word_counts = sorted(len(text.split()) for text in column if text)
        if (
            word_counts
            and word_counts[len(word_counts) // 2] > 3
            and len(cell.split()) >= max(word_counts[0], 3)
        ):
            return False
    return len(first_row) > 1


def _is_outlier(cell: str, column: list[str]) -> bool:
    """Return whether `cell`, which `column` lacks, is unlikely to be another value of it.

    The fraction of values that occur once estimates the probability of a new one (Good-Turing).
    """
    values = list(filter(None, column))
    if not cell or len(values) < _MIN_ROWS_FOR_EVIDENCE:
        return False
    if all(map(_NUMBER_OR_DATE.fullmatch, values)):
        return not _NUMBER_OR_DATE.fullmatch(cell)
    return list(Counter(values).values()).count(1) < 0.02 * len(values)


def iter_data_rows(source: str, rows: Rows, header: Header, notes: list[str]) -> Rows:
    """Yield `rows` padded to the header's width, without repetitions of the header.

    Empty rows are skipped, except between the rows of a file with one column.
    """
    width, blank_lines = len(header.names), list[int]()
    header_cells = [*header.raw_cells, *[""] * (width - len(header.raw_cells))]
    has_header = bool(header.raw_cells) and width > 1
    for line_number, row in rows:
        if len(row) != width:
            first_label = header.first_label_column
            if len(row) > width and first_label and are_labels(row[first_label:]):
                row = [*row[: width - 1], list(row[width - 1 :])]
            if _find_non_empty_indices(row[width:]):
                raise TextmillError(
                    f"{source}, line {line_number}: {len(row)} cells, where the table has {width}. "
                    "A text may contain an unquoted tab or delimiter: put that cell in double "
                    "quotes. Several labels for one text must be the last cells of its row."
                )
            row = [*row[:width], *[""] * (width - len(row))]
        first_cell = row[0] if row else None
        if has_header and row[1] == header_cells[1] and _is_repeated_header(row, header_cells):
            if (note := f"{source}: skipped the rows that repeat the header.") not in notes:
                notes.append(note)
        elif (isinstance(first_cell, str) and first_cell.strip()) or _find_non_empty_indices(row):
            if blank_lines:
                yield from ((blank_line, [""]) for blank_line in blank_lines)
                blank_lines.clear()
            yield line_number, row
        elif width == 1:
            blank_lines.append(line_number)


def _is_repeated_header(row: Sequence[Any], header: list[str]) -> bool:
    """Return whether `row` equals `header`. In concatenated files, it may start with a BOM."""
    return [format_cell(row[0]).strip('\ufeff"'), *row[1:]] == [header[0].strip('"'), *header[1:]]

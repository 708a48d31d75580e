"""Formats result tables for a terminal, or as CSV, JSON, Markdown or LaTeX."""

import io
import re
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from textmill.core.result_table import ResultTable, Row
from textmill.core.truncation import truncate_names
from textmill.io.spreadsheets import write_delimited

_LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
} | {character: f"\\{character}" for character in "&%$#_{}"}
# By the column of an interval's lower bound: the column of its upper bound, and its heading.
_INTERVALS = {"low": ("high", "95% interval"), "change low": ("change high", "change interval")}
_MAX_TERMINAL_CELL_WIDTH = 80


def format_value(column: str, value: Any) -> str:
    """Return `value` for display. `column` selects the format of line numbers, p and changes."""
    if value is None:
        return ""
    if column in ("line", "other line"):
        return str(value)  # without a thousands separator, as in an editor
    if not isinstance(value, float):
        return f"{value:,}" if type(value) is int else str(value)
    if round(value, 3) == 0:
        return "below 0.001" if column == "p" else "0.000"
    return f"{value:+.3f}" if column.startswith("change") else f"{value:.3f}"


def list_displayed_columns(table: ResultTable) -> list[str]:
    """Return the columns of `table` without upper bounds, which share the lower bound's cell."""
    upper_columns = {upper_column for upper_column, _ in _INTERVALS.values()}
    return [column for column in table.columns if column not in upper_columns]


def get_heading(column: str) -> str:
    """Return the heading of `column`, which is its name unless it holds an interval."""
    return _INTERVALS[column][1] if column in _INTERVALS else column


def format_cell(row: Row, column: str) -> str:
    """Return the cell of `row` for display. A lower bound is formatted as the whole interval."""
    if column in _INTERVALS and column in row:
        upper_column, _ = _INTERVALS[column]
        return f"{format_value(column, row[column])} to {format_value(column, row[upper_column])}"
    return format_value(column, row.get(column))


def format_rows(
    table: ResultTable, excluded_columns: Collection[str] = ()
) -> tuple[list[str], list[list[str]]]:
    """Return the headings of `table`, and its rows of formatted cells."""
    columns = [column for column in list_displayed_columns(table) if column not in excluded_columns]
    rows = [[format_cell(row, column) for column in columns] for row in table.rows]
    return list(map(get_heading, columns)), rows


def replace_control_characters(text: str) -> str:
    """Return `text` with a space for each run of control characters, such as newlines and ESC."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def to_terminal(table: ResultTable) -> str:
    """Return the title, the aligned rows without their detail columns, and the notes."""
    headings, rows = format_rows(table, excluded_columns=table.details)
    columns = [
        truncate_names(list(map(replace_control_characters, column)), _MAX_TERMINAL_CELL_WIDTH)
        for column in zip(headings, *rows, strict=True)
    ]
    widths = [max(map(len, column)) for column in columns]
    grid = list(map(list, zip(*columns, strict=True))) or [[]]
    grid.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(map(str.ljust, cells, widths, strict=True)).rstrip() for cells in grid]
    title, *notes = map(replace_control_characters, [table.title, *table.notes])
    return "\n".join([title, *lines, *notes, ""])


def _escape_markdown(text: str) -> str:
    special_characters = r"([\\`*\[\]<>|&]|(?<!\w)_|_(?!\w))"
    return re.sub(special_characters, r"\\\1", replace_control_characters(text))


def to_markdown(table: ResultTable) -> str:
    """Return the title and summary, the rows as a GitHub-flavoured table, and the notes."""
    headings, rows = format_rows(table)
    body = _format_grid([list(map(_escape_markdown, row)) for row in (headings, *rows)], "github")
    title = f"**{_escape_markdown(table.title)}** {_escape_markdown(table.summary)}".rstrip()
    return "\n".join([title, "", body, "", *map(_escape_markdown, table.notes), ""])


def _escape_latex(text: str) -> str:
    # The braces keep a leading [ or * from being parsed as part of the preceding line break.
    return "{" + replace_control_characters(text).translate(str.maketrans(_LATEX_ESCAPES)) + "}"


def to_latex(table: ResultTable) -> str:
    """Return a LaTeX `table` environment, with the title and notes as its caption."""
    headings, rows = format_rows(table)
    body = _format_grid([list(map(_escape_latex, row)) for row in (headings, *rows)], "latex_raw")
    caption = _escape_latex(" ".join([f"{table.title}.", *table.notes]))
    return "\n".join([r"\begin{table}", body, rf"\caption{caption}", r"\end{table}", ""])


def _format_grid(rows: list[list[str]], table_format: str) -> str:
    from tabulate import tabulate

    return tabulate(rows, "firstrow", table_format, disable_numparse=True)


def _round_float(value: Any) -> Any:
    # Adding 0.0 turns -0.0 into 0.0.
    return round(float(value), 6) + 0.0 if isinstance(value, float) else value


def to_csv(tables: Sequence[ResultTable]) -> str:
    """Return the rows of all `tables` as CSV. With several, the first column holds the title."""
    rows = [
        {"table": table.title} | row if len(tables) > 1 else row
        for table in tables
        for row in table.rows
    ]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: [_round_float(row.get(name)) for row in rows] for name in names}
    stream = io.StringIO()
    write_delimited(stream, [dict(columns)], ",")
    return stream.getvalue()


def to_json(tables: Sequence[ResultTable]) -> str:
    """Return a JSON object with the summary, rows and notes of each table, keyed by its title."""
    tree = {
        table.title: {"summary": table.summary, "rows": table.rows, "notes": table.notes}
        for table in tables
    }
    encoded = msgspec.json.encode(tree, enc_hook=lambda numpy_value: numpy_value.tolist())
    return msgspec.json.format(encoded).decode()

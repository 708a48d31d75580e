"""Writing rows as xlsx."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any

from textmill.core.errors import TextmillError
from textmill.io.cells import Batch, format_cell_exactly, is_exact_as_float, replace_surrogates

_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH = 1_048_575, 16_384, 32_767
_MIN_DATE = date(1900, 3, 1)  # Excel treats 1900 as a leap year, so earlier dates are wrong
_NUMBER_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}


class _ExactFloat(float):
    """XlsxWriter formats 16 digits, and a float may need 17."""

    def __format__(self, spec: str) -> str:
        return float.__repr__(self)


def check_sheet_limits(
    row_count: int, column_count: int, cells: Iterable[Sequence[Any]] = ()
) -> None:
    """Raise if the rows, the columns or a text in `cells` exceed the limits of a worksheet."""
    max_length = max(
        (len(cell) for column in cells for cell in column if isinstance(cell, str)), default=0
    )
    for count, limit, unit in (
        (row_count, _MAX_ROWS, "rows"),
        (column_count, _MAX_COLUMNS, "columns"),
        (max_length, _MAX_CELL_LENGTH, "characters in a cell"),
    ):
        if count > limit:
            raise TextmillError(
                f"--out: a sheet holds at most {limit:,} {unit}, and this needs {count:,} or more. "
                "Write .csv or .parquet instead."
            )


def write_workbook(path: Path, batches: Iterable[Batch]) -> None:
    """Write a header and the rows of `batches` to the one worksheet of `path`."""
    import xlsxwriter

    with tempfile.TemporaryDirectory() as temp_directory:
        # Zip in memory, so that a full disk raises a plain OSError from `write_bytes`.
        workbook = xlsxwriter.Workbook(
            buffer := BytesIO(), {"constant_memory": True, "tmpdir": temp_directory}
        )
        sheet, row_index = workbook.add_worksheet("predictions"), 0
        formats = {
            cell_type: workbook.add_format({"num_format": number_format})
            for cell_type, number_format in _NUMBER_FORMATS.items()
        }
        sheet.freeze_panes(1, 0)
        for batch in batches:
            rows = list(zip(*batch.values(), strict=True))
            check_sheet_limits(max(row_index - 1, 0) + len(rows), len(batch))
            for row in rows if row_index else [tuple(batch), *rows]:
                for column, cell in enumerate(row):
                    _write_cell(sheet, row_index, column, cell, formats)
                row_index += 1
        try:
            workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
    path.write_bytes(buffer.getbuffer())


def _write_cell(
    sheet: Any, row_index: int, column: int, cell: Any, formats: dict[Any, Any]
) -> None:
    if isinstance(cell, bool):
        sheet.write_boolean(row_index, column, cell)
    elif type(cell) in formats and _is_sheet_time(cell):
        sheet.write_datetime(row_index, column, cell, formats[type(cell)])
    elif isinstance(cell, int | float | Decimal) and _is_sheet_number(cell):
        sheet.write_number(row_index, column, cell if isinstance(cell, int) else _ExactFloat(cell))
    elif text := format_cell_exactly(cell):
        if len(text) > _MAX_CELL_LENGTH:
            check_sheet_limits(0, 0, [[text]])
        sheet.write_string(row_index, column, replace_surrogates(text))


def _is_sheet_time(timestamp: Any) -> bool:
    """Return whether `timestamp` is naive, in whole milliseconds and not before `_MIN_DATE`."""
    day = timestamp.date() if isinstance(timestamp, datetime) else timestamp
    if isinstance(day, date) and day < _MIN_DATE:
        return False
    return (
        not getattr(timestamp, "tzinfo", None) and not getattr(timestamp, "microsecond", 0) % 1000
    )


def _is_sheet_number(number: int | float | Decimal) -> bool:
    """Return whether a sheet can store `number`. It has 15 digits, so longer ids would collide."""
    if isinstance(number, float):
        return math.isfinite(number)
    return -(10**15) < number < 10**15 and is_exact_as_float(number)

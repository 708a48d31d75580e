"""Excel and OpenDocument workbooks."""

from contextlib import suppress
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any

from textmill.components.registry import register
from textmill.core.decoding import open_bytes
from textmill.core.errors import (
    AmbiguousInputError,
    TextmillError,
    format_list,
    make_unknown_name_error,
)
from textmill.io.readers.workbook_gaps import remove_gaps
from textmill.io.tables import FileMetadata, Rows

_MIN_OUTLIER_GAP = 1000  # rows between a table and a cell that is not part of it


@register("reader", "xlsx", endings=(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))
def read_workbook(path: Path, *, sheet: str | None = None) -> Rows:
    """A workbook's named sheet, or its only visible sheet that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook, PasswordError, SheetVisibleEnum

    with open_bytes(path) as stream:
        content, original_row_numbers = remove_gaps(stream.read())
    try:
        workbook = CalamineWorkbook.from_filelike(BytesIO(content))
        names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
        if sheet is not None:
            names = [name for name in workbook.sheet_names if name.casefold() == sheet.casefold()]
            if not names:
                raise make_unknown_name_error("sheet", sheet, workbook.sheet_names, str(path))
        sheets = {name: _load_sheet(workbook, name) for name in names}
    except PasswordError:
        raise TextmillError(f"{path} has a password. Save a copy without one.") from None
    except CalamineError as error:
        raise TextmillError(f"{path} is not a readable workbook: {error}") from None
    # Notes and cover sheets are much smaller than the data; sheets of similar size are ambiguous.
    cell_counts = {name: worksheet.height * worksheet.width for name, worksheet in sheets.items()}
    table_names = [
        name
        for name, cell_count in cell_counts.items()
        if cell_count * 5 > max(cell_counts.values())
    ]
    if len(table_names) > 1:
        sizes = {name: f"{sheets[name].height:,} rows" for name in table_names}
        raise AmbiguousInputError(f"{path} has several sheets. Which one?", "sheet", sizes)
    for name in table_names:
        first_row_index = (sheets[name].start or (0, 0))[0]
        rows = [[_restore_integer(cell) for cell in row] for row in sheets[name].to_python()]
        _fill_merged_cells(rows, sheets[name])
        row_numbers = [
            original_row_numbers[first_row_index + index]
            if original_row_numbers
            else first_row_index + index + 1
            for index in range(len(rows))
        ]
        notes = _remove_outlier_cells(rows, row_numbers, path)
        yield 0, FileMetadata(f"workbook, sheet '{name}'", notes=notes, has_line_numbers=False)
        yield from zip(row_numbers, rows, strict=False)


def _load_sheet(workbook: Any, name: str) -> Any:
    from python_calamine import MergedCellsNotSupported

    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _restore_integer(cell: Any) -> Any:
    """Return an integral float as an int. A sheet stores all numbers as floats, even ids."""
    return int(cell) if type(cell) is float and cell.is_integer() and abs(cell) < 2**53 else cell


def _fill_merged_cells(rows: list[list[Any]], sheet: Any) -> None:
    """Copy the value of a merged cell to each of its rows, but not across its columns."""
    from python_calamine import MergedCellsNotSupported

    top, left = sheet.start or (0, 0)
    with suppress(MergedCellsNotSupported):
        for (first, column), (last, _) in sheet.merged_cell_ranges or ():
            if 0 <= first - top < len(rows) and 0 <= column - left < len(rows[0]):
                value = rows[first - top][column - left]
                for row in rows[first - top : last - top + 1]:
                    if any(cell != "" for cell in row):
                        row[column - left] = value


def _remove_outlier_cells(rows: list[list[Any]], row_numbers: list[int], path: Path) -> list[str]:
    """Remove isolated cells far below the table and empty trailing columns; return notes."""
    non_empty_indices = [index for index, row in enumerate(rows) if any(cell != "" for cell in row)]
    indices_after_gaps = [
        below
        for above, below in pairwise(non_empty_indices)
        if row_numbers[below] - row_numbers[above] > _MIN_OUTLIER_GAP
    ]
    notes = []
    for gap_end in indices_after_gaps:
        outlier_indices = [index for index in non_empty_indices if index >= gap_end]
        if len(outlier_indices) <= 3 and all(
            sum(cell != "" for cell in rows[index]) == 1 for index in outlier_indices
        ):
            skipped = format_list(row_numbers[index] for index in outlier_indices)
            notes.append(f"{path}: skipped a lone cell far below the table, in row {skipped}.")
            del rows[gap_end:]
            break
    while rows and rows[0] and all(row[-1] == "" for row in rows):
        for row in rows:
            row.pop()
    return notes

"""Removing the empty rows and columns of a sparse xlsx file.

Calamine allocates the bounding rectangle of a sheet's cells, so one distant cell costs gigabytes.
"""

import re
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from functools import reduce
from io import BytesIO

_CELL = re.compile(rb'(<(?:\w+:)?c\b[^>]*? r=")([A-Z]{1,3})(\d+)("[^>]*>)')
_MERGED = re.compile(rb'(<(?:\w+:)?mergeCell ref=")([A-Z]+)(\d+):([A-Z]+)(\d+)"')
_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]*\d*:?([A-Z]+)(\d+)"')
_ROW_NUMBER = re.compile(rb'(<(?:\w+:)?row\b[^>]*?) r="\d+"')
_MAX_EMPTY_CELLS = 1_000_000  # up to this many cost little memory


def remove_gaps(content: bytes) -> tuple[bytes, list[int]]:
    """Return the workbook without empty rows and columns, and each row's original number.

    A dense workbook, or one that is not xlsx, is returned unchanged with no row numbers.
    """
    try:
        archive = zipfile.ZipFile(BytesIO(content))
        names = [name for name in archive.namelist() if re.fullmatch(r"xl/worksheets/[^/]+", name)]
        sheets = {name: archive.read(name) for name in names}
    except zipfile.BadZipFile, zlib.error:
        return content, []
    if not any(map(_is_sparse, sheets.values())):
        return content, []
    cells = [cell.group(2, 3) for sheet in sheets.values() for cell in _CELL.finditer(sheet)]
    row_numbers = sorted({int(row) for _, row in cells})
    column_numbers = sorted({_parse_column_letters(column) for column, _ in cells})

    def map_reference(column: bytes, row: bytes, round_down: bool = False) -> bytes:
        """Return the new reference. An empty row maps to the next row, or else the previous."""
        if round_down:
            row_number = bisect_right(row_numbers, int(row))
        else:
            row_number = bisect_left(row_numbers, int(row)) + 1
        column_number = bisect_left(column_numbers, _parse_column_letters(column)) + 1
        return _format_column_letters(column_number) + b"%d" % row_number

    def rewrite_cell(match: re.Match[bytes]) -> bytes:
        return match[1] + map_reference(match[2], match[3]) + match[4]

    def rewrite_merged_range(match: re.Match[bytes]) -> bytes:
        start = map_reference(match[2], match[3])
        end = map_reference(match[4], match[5], round_down=True)
        return match[1] + start + b":" + end + b'"'

    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w") as output_archive:
        for name in archive.namelist():
            part = sheets.get(name) or archive.read(name)
            if name in sheets:
                part = _CELL.sub(rewrite_cell, _ROW_NUMBER.sub(rb"\1", part))
                part = _MERGED.sub(rewrite_merged_range, part)
                part = _EXTENT.sub(b'<dimension ref="A1"', part)
            output_archive.writestr(name, part)
    return buffer.getvalue(), row_numbers


def _is_sparse(sheet: bytes) -> bool:
    """Return whether `sheet` is mostly empty, by its declared dimension or else by its cells."""
    corners = _EXTENT.findall(sheet, 0, 2000)
    if corners in ([], [(b"A", b"1")]):
        corners = [cell.group(2, 3) for cell in _CELL.finditer(sheet)]
    width = max(map(_parse_column_letters, {column for column, _ in corners}), default=0)
    height = max((int(row) for _, row in corners), default=0)
    return width * height > _MAX_EMPTY_CELLS + 10 * sheet.count(b"c>")


def _parse_column_letters(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - 64, letters, 0)


def _format_column_letters(number: int) -> bytes:
    from xlsxwriter.utility import xl_col_to_name

    return xl_col_to_name(number - 1).encode()

"""Converting the items that a reader yields into tables.

A reader yields `(line number, row)`, where a row is a mapping of names to cells, or a list of cells
from a grid whose header is not yet detected. `FileMetadata` items may come first, and a columnar
format may yield `Table` items instead of rows.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from textmill.io.header_detection import detect_header, iter_data_rows
from textmill.io.ragged import describe_label_columns
from textmill.io.tables import FileMetadata, Rows, Table

_SAMPLE_ROWS = 200


def build_tables(
    source: str,
    rows: Rows,
    metadata: FileMetadata,
    expected: Collection[str] = (),
    header: bool | None = None,
    batch_characters: int | None = None,
) -> Iterator[Table]:
    """Yield `rows` as one table, or as at least one table of about `batch_characters` each.

    The reader's metadata is merged into `metadata`. For a grid, `expected` lists column names that
    indicate a header, and `header` says whether there is one; None means to detect it.
    """
    while (first := next(rows, None)) and isinstance(first[1], FileMetadata):
        metadata.merge_from(first[1])
    if first and isinstance(first[1], Table):
        tables = (replace(table, metadata=metadata) for _, table in chain([first], rows))
        yield from tables if batch_characters else [Table.from_batches(tables)]
        return
    sample = [first, *islice(rows, _SAMPLE_ROWS)] if first else []
    if sample and isinstance(sample[0][1], dict):
        names: dict[str, None] = {}
        for batch in _iter_batches(chain(sample, rows), batch_characters):
            names |= dict.fromkeys(name for _, record in batch for name in record)
            columns: dict[str, Sequence[Any]] = {
                name: [row.get(name) for _, row in batch] for name in names
            }
            yield Table(source, columns, [line for line, _ in batch], True, metadata)
        return
    detected_header = detect_header(source, sample, expected, header, metadata.notes)
    if detected_header.first_label_column is not None:
        metadata.merge_from(
            describe_label_columns(
                source, detected_header.names[detected_header.first_label_column :]
            )
        )
    body = iter_data_rows(
        source, chain(sample[detected_header.row_count :], rows), detected_header, metadata.notes
    )
    for batch in _iter_batches(body, batch_characters):
        cells = list(zip(*(row for _, row in batch), strict=True)) or [()] * len(
            detected_header.names
        )
        columns = dict(zip(detected_header.names, cells, strict=True))
        yield Table(
            source, columns, [line for line, _ in batch], bool(detected_header.raw_cells), metadata
        )


def _iter_batches(
    rows: Iterable[tuple[int, Any]], batch_characters: int | None
) -> Iterator[list[Any]]:
    if batch_characters is None:
        yield list(rows)
        return
    batch: list[Any] = []
    character_count = 0
    for row in rows:
        if character_count > batch_characters:
            yield batch
            batch, character_count = [], 0
        batch.append(row)
        cells = row[1].values() if isinstance(row[1], dict) else row[1]
        character_count += sum([len(cell) + 20 if isinstance(cell, str) else 20 for cell in cells])
    yield batch

"""YAML in the layouts of JSON, such as Rasa's training data."""

from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import open_lines
from textmill.core.settings import parse_yaml
from textmill.io.readers.json_layouts import extract_rows
from textmill.io.readers.json_records import to_record
from textmill.io.tables import FileMetadata, Rows, describe_text_file


@register("reader", "yaml", endings=(".yml", ".yaml"))
def read_yaml_records(path: Path, *, inside: str = "", encoding: str | None = None) -> Rows:
    """A YAML list of rows, or of intents with their examples."""
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines, "YAML")
        content = "".join(lines)
    document = parse_yaml(content, str(path), as_text=True)
    rows = extract_rows(document, path, inside, notes := list[str]())
    yield 0, FileMetadata(notes=notes, byte_count=len(content), has_line_numbers=False)
    yield from (to_record(path, row_number, row) for row_number, row in enumerate(rows, 1))

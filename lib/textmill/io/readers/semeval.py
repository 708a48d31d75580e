"""The SemEval shared tasks' files."""

import re
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import open_lines
from textmill.core.errors import TextmillError
from textmill.io.tables import Rows, describe_text_file


def _decode_escapes(text: str) -> str:
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    return re.sub(r'\\"+', '"', text).replace("\\n", "\n")


@register("reader", "semeval")
def read_semeval(
    path: Path,
    *,
    columns: tuple[str, ...] = (),
    lists: tuple[str, ...] = (),
    encoding: str | None = None,
) -> Rows:
    """Tab-separated lines whose texts may contain escapes such as those of JSON. Without `columns`,
    the first line after any `#` comments is the header. `first` and `last` give a span as word
    indices. The columns in `lists` contain comma-separated values.
    """
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines, "SemEval")
        names = list(columns)
        for line_number, line in enumerate(lines, 1):
            cells = line.rstrip("\r\n").split("\t")
            if not line.strip() or (line[0] == "#" and not names):
                continue
            if not names:
                names = cells
                continue
            if len(cells) < len(columns):
                raise TextmillError(
                    f"{path}, line {line_number}: expected the cells {', '.join(names)}."
                )
            record: dict[str, str | int] = dict(zip(names, cells, strict=False))
            if "first" in record:
                words = [_decode_escapes(word) for word in str(record["text"]).split(" ")]
                first, last = int(record.pop("first")), int(record.pop("last"))
                start = min(sum(len(word) + 1 for word in words[:first]), len(" ".join(words)))
                record |= {"start": start, "end": max(start, len(" ".join(words[: last + 1])))}
                yield line_number, record | {"text": " ".join(words)}
            else:
                cleaned = {name: _clean_cell(str(cell)) for name, cell in record.items()}
                yield (
                    line_number,
                    cleaned | {name: cleaned[name].split(",") for name in lists if name in cleaned},
                )


def _clean_cell(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] == '"':
        cell = cell[1:-1].replace('""', '"')
    return _decode_escapes(cell) if "\\" in cell else cell

"""Weka's ARFF."""

import re
from pathlib import Path

from textmill.components.registry import register
from textmill.core.decoding import open_lines
from textmill.core.errors import TextmillError, format_list
from textmill.io.tables import Rows, describe_text_file

_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)
_CELL = re.compile(r"""\s*(?:'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|([^,]*+))\s*+(?:,|$)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


@register("reader", "arff", endings=(".arff",))
def read_arff(path: Path, *, encoding: str | None = None) -> Rows:
    """Weka's ARFF, with the texts in a string attribute."""
    names: list[str] = []
    with open_lines(path, encoding) as lines:
        yield describe_text_file(lines, "ARFF")
        for line_number, line in enumerate(map(str.strip, lines), 1):
            if attribute := _ATTRIBUTE.match(line):
                names.append("".join(attribute.groups("")).strip("@"))
            elif line[:1] == "{":
                raise TextmillError(
                    f"{path}, line {line_number}: sparse ARFF holds counts, not texts."
                )
            elif line and line[0] not in "%@":
                cells = [_parse_cell(cell) for cell in _CELL.finditer(line)]
                if len(cells) < len(names) or any(cells[len(names) :]):
                    raise TextmillError(
                        f"{path}, line {line_number}: expected {format_list(names)}."
                    )
                yield line_number, dict(zip(names, cells, strict=False))


def _parse_cell(cell: re.Match[str]) -> str:
    if cell[3] is not None:
        return "" if cell[3].strip() == "?" else cell[3].strip()
    return re.sub(
        r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1] or cell[2] or ""
    )

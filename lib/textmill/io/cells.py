"""Formatting cells for output. A value that a format cannot represent exactly becomes text."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import msgspec

from textmill.io.tables import format_cell

Batch = dict[str, Sequence[Any]]


def format_cell_exactly(cell: Any) -> str:
    """Return `cell` as text, without loss of precision. Lists and objects become JSON."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | dict):
        return msgspec.json.Encoder(decimal_format="number", enc_hook=str).encode(cell).decode()
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, Decimal):
        return format(cell, "f") if abs(cell.adjusted()) < 100 else str(cell)
    return repr(cell) if isinstance(cell, float) else format_cell(cell)


def is_exact_as_float(number: int | float | Decimal) -> bool:
    """Return whether `number` is unchanged by a round trip through a float."""
    with suppress(OverflowError):
        return isinstance(number, float) or Decimal(repr(float(number))) == number
    return False


def replace_surrogates(text: str) -> str:
    """Return `text` with `?` for each unpaired surrogate, which only JSON can represent."""
    return text.encode(errors="replace").decode()

"""Features from the non-text columns of the user's table."""

from textmill.core.lazy import np
from textmill.features.blocks import Dense
from textmill.features.extraction import build_named_hits, columnar
from textmill.features.selection import Hits, Selection


@columnar(
    "category",
    tokens=False,
    context=lambda options: [f"column:{options['column']}"],
    scaling=(),
    min_count="auto",
)
def extract_category(selection: Selection, *, column: str) -> Hits:
    """A column's value as a category, ignoring case and surrounding whitespace."""
    values = [str(cell).strip().casefold() for cell in selection.context[f"column:{column}"]]
    rows = [row for row, value in enumerate(values) if value]
    return build_named_hits(np.array(rows, np.int32), [values[row] for row in rows])


@columnar(
    "number", dense=True, tokens=False, context=lambda options: [f"number:{options['column']}"]
)
def extract_number(selection: Selection, *, column: str) -> Dense:
    """A column's value as a number, and whether it is missing."""
    values = selection.context[f"number:{column}"]
    return Dense.of({"value": np.nan_to_num(values).clip(-1e38, 1e38), "missing": np.isnan(values)})

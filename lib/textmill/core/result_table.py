"""A titled table: the result type of studies and models, rendered by every output format."""

from dataclasses import dataclass, field
from typing import Any

Row = dict[str, Any]


@dataclass
class ResultTable:
    """Rows of results with their presentation metadata.

    `summary` states the conclusion, one paragraph per line. A page starts with the summaries of
    its tables, and the terminal prints them after the last table.
    """

    title: str
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    plot: tuple[str, str, str] | None = None  # the columns of a value and of its two bounds
    label: str = ""  # the column that identifies a row
    sign: int = 1  # -1 if a lower score is better
    details: list[str] = field(default_factory=list)  # columns displayed separately, or omitted
    terms: dict[str, str] = field(default_factory=dict)  # definitions of the terms in the table
    summary: str = ""

    @property
    def columns(self) -> list[str]:
        """The column names in order of first occurrence, with the `details` columns last."""
        column_names = dict.fromkeys(column for row in self.rows for column in row)
        return sorted(column_names, key=lambda column: column in self.details)

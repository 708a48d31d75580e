"""Heuristics that infer the task from the label column when the settings do not specify it."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

from textmill.core.numbers import detect_decimal_mark, has_leading_zeros, is_missing, parse_number
from textmill.tasks.base import LABEL_SEPARATOR
from textmill.tasks.label_paths import is_hierarchy

_CANDIDATE_SEPARATORS = "|;,#/+& "
_MAX_DISCRETE_VALUES = 10
_CONTINUOUS_COLUMN_PATTERN = re.compile(
    r"price|amount|cost|salary|revenue|score|rating|\bage\b|share|percent|value|count|total|hours|"
    r"minutes|days|duration|prob|intensity"
)
_CATEGORICAL_COLUMN_PATTERN = re.compile(r"code|class|categor|intent|\bid\b|type|topic")


def _split_cell(cell: str, separator: str) -> list[str]:
    return [name.strip() for name in cell.split(separator) if name.strip()]


def find_separator(cells: Collection[str]) -> str | None:
    """Return the character that separates multiple labels within `cells`, or None.

    The separated names must also occur independently. `Food, Drink` and `Sport/Golf` are single
    labels if their parts occur nowhere else.
    """
    return next((char for char in _CANDIDATE_SEPARATORS if _is_label_separator(cells, char)), None)


def _is_label_separator(cells: Collection[str], separator: str) -> bool:
    inseparable_labels = find_inseparable_labels(Counter(cells), separator)
    second_halves = {label.partition(", ")[2] for label in inseparable_labels}
    split_cells = [
        [name for name in _split_cell(cell, separator) if name not in second_halves]
        for cell in cells
    ]
    label_sets = [names for names in split_cells if len(names) > 1]
    standalone_names = {names[0] for names in split_cells if len(names) == 1}
    if not label_sets or not (standalone_names or separator in "|;"):
        return False
    if separator in "|;" and is_hierarchy(cells, separator):
        return False
    if separator == LABEL_SEPARATOR and standalone_names:
        return True

    leading_names = {names[0] for names in label_sets}
    trailing_occurrences = [name for names in label_sets for name in names[1:]]
    trailing_names = set(trailing_occurrences)
    combined_names = leading_names | trailing_names
    if separator == ",":  # it may be a decimal mark, as in 1,5 and 2,5
        is_rarely_standalone = len(combined_names & standalone_names) < 0.8 * len(combined_names)
        if (trailing_names <= {"0", "5"} or is_rarely_standalone) and detect_decimal_mark(cells):
            return False
    if separator in "/+& ":  # common inside a class name, so every part must also occur by itself
        return combined_names <= standalone_names and len(label_sets) > 1
    independent_names = standalone_names | (leading_names & trailing_names)
    independent_count = sum(name in independent_names for name in trailing_occurrences)
    return independent_count > len(trailing_occurrences) / 2


def find_inseparable_labels(cell_counts: Mapping[str, int], separator: str) -> list[str]:
    """Return labels such as `Food, Drink`, whose two parts never occur without each other.

    `cell_counts` maps each distinct cell to its row count. Only a comma `separator` has any.
    """
    if separator != ",":
        return []
    name_counts, pair_counts = Counter[str](), Counter[tuple[str, str]]()
    for cell, row_count in cell_counts.items():
        names = _split_cell(cell, separator)
        name_counts.update(dict.fromkeys(names, row_count))
        pair_counts.update({pair: row_count for pair in pairwise(names) if ", ".join(pair) in cell})
    return sorted(
        f"{left}, {right}"
        for (left, right), row_count in pair_counts.items()
        if 1 < row_count == name_counts[left] == name_counts[right]
    )


def are_values_continuous(cell_counts: Mapping[str, int], column_name: str) -> bool | None:
    """Return whether the labels are quantities, not class codes, or None if it is ambiguous.

    `cell_counts` maps each distinct cell to its row count.
    """
    cells = {cell: row_count for cell, row_count in cell_counts.items() if not is_missing(cell)}
    decimal_mark = detect_decimal_mark(cells)
    if not decimal_mark or has_leading_zeros(cells):
        return False
    values = sorted({parse_number(cell, decimal_mark) or 0.0 for cell in cells})
    has_fractions = any(not value.is_integer() for value in values)
    decimal_digits = max(len(cell.strip().partition(decimal_mark)[2]) for cell in cells)
    is_proportion = has_fractions and values[0] >= -1 and values[-1] <= 1
    if len(values) <= _MAX_DISCRETE_VALUES:
        return is_proportion and decimal_digits >= 4  # such as 0.2857, for 2 of 7 votes

    # Evidence from the notation and the column name.
    normalised_name = column_name.casefold().replace("_", " ")
    is_signed = values[0] < 0 and (has_fractions or len(values) > 2 * _MAX_DISCRETE_VALUES + 1)
    if is_proportion or is_signed or any(re.search(r"[$€£¥%]", cell) for cell in cells):
        return True
    thousands_separator = "," if decimal_mark == "." else "."
    if any(thousands_separator in cell for cell in cells):
        return True
    is_fine_grained = has_fractions or len(values) > 2 * _MAX_DISCRETE_VALUES
    if is_fine_grained and _CONTINUOUS_COLUMN_PATTERN.search(normalised_name):
        return True
    is_enumeration = not has_fractions and values[0] <= 1 and len(values) > 0.8 * values[-1]
    if is_enumeration or _CATEGORICAL_COLUMN_PATTERN.search(normalised_name):
        return False

    # Evidence from the distribution of the values.
    if 2 * len(values) > sum(cells.values()):  # measurements rarely repeat
        return True
    if len(values) < len(cells):  # distinct codes with equal values, such as 2.1 and 2.10
        return False
    grid_size = (values[-1] - values[0]) * 10**decimal_digits + 1
    is_dense_scale = values[-1] <= 10 and len(values) > 0.6 * grid_size
    if has_fractions and (decimal_digits > 3 or is_dense_scale):
        return True
    width_counts = Counter(len(str(int(value))) for value in values)
    has_fixed_width = max(width_counts.values()) >= 0.9 * len(values)
    return False if has_fixed_width or len(values) <= 50 else None

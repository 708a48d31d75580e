"""Parsing of label cells that hold lists, indicator vectors, votes or objects of scores."""

import ast
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

from textmill.io.nested import are_votes, find_majority, parse_container, select_counted_votes
from textmill.io.tables import LABEL_NAMES, format_cell
from textmill.tasks.base import Label, join_labels

_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)\"""")
NAME_KEYS = ("label", "name", "value", "choices", "labels")


def decode_labels(cells: Sequence[Any], class_names: Sequence[str] = ()) -> list[Label | None]:
    """Return the label in each of `cells`, or None for an unlabelled one.

    All cells together determine whether lists are score vectors, votes or label sets. `class_names`
    maps integer cells and vector indices to names.
    """
    values: Sequence[Any] = cells
    are_strings = set(map(type, cells)) <= {str}
    if not are_strings or any(cell.lstrip()[:1] in ("[", "{", "`") for cell in set(cells)):
        parse_cell = cache(_parse_cell)
        values = [parse_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    lists = [value for value in values if isinstance(value, list | tuple) and len(value)]
    are_vectors = (
        len(set(map(len, lists))) == 1 and len(lists[0]) > 1 and all(map(_are_fractions, lists))
    )
    are_vectors = are_vectors and len(class_names) in (0, len(lists[0]))

    # A label set has no duplicates, so if most lists do, they hold one vote per rater.
    has_duplicates = [len(set(map(repr, value))) < len(value) for value in lists if len(value) > 1]
    are_vote_lists = not are_vectors and 2 * sum(has_duplicates) > len(has_duplicates)

    def decode_name(value: Any) -> str:
        if isinstance(value, dict):
            return join_labels(decode_label(value) or "")
        if class_names and isinstance(value, int):  # -1 is unlabelled
            return class_names[value] if 0 <= value < len(class_names) else ""
        return format_cell(value)

    def decode_label(value: Any) -> Label | None:
        if isinstance(value, str):
            return value if value.strip() else None
        if isinstance(value, dict | list) and (scores := _get_ranked_scores(value)):
            return _select_by_score(scores)
        if isinstance(value, list | tuple):
            if are_vectors:
                return _select_by_score(
                    {decode_name(index): score for index, score in enumerate(value)}
                )
            if are_votes(value):
                return find_majority(list(map(decode_label, select_counted_votes(list(value)))))
            names = list(filter(None, map(decode_name, value)))
            return find_majority(names) if are_vote_lists else tuple(names)
        if isinstance(value, dict) and are_scores(value):
            return _select_by_score(value)
        if isinstance(value, dict):
            key = next((key for key in (*NAME_KEYS, *LABEL_NAMES) if key in value), None)
            return decode_label(value[key] if key else format_cell(value or None))
        return decode_name(value) or None

    return list(map(decode_label, values))


def _parse_cell(cell: str) -> Any:
    """Return the list or object in `cell`, in JSON, Python or NumPy syntax; otherwise `cell`."""
    if (container := parse_container(cell)) is not cell:
        return container
    text = cell.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_float=Decimal)
    content = text[1:-1]
    if text[0] == "{" and ":" in _QUOTED.sub("", content):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(text)
        return cell
    if not _QUOTED.sub("", content).strip(", \nu"):
        return [
            re.sub(r"\\(.)", r"\1", single_quoted or double_quoted)
            for single_quoted, double_quoted in _QUOTED.findall(content)
        ]
    if re.fullmatch(r"[\d.,\s]+", content):
        with suppress(ArithmeticError):
            return [Decimal(number).normalize() + 0 for number in content.replace(",", " ").split()]
    return [part.strip() for part in content.split(",")] if "," in content else cell


def _get_ranked_scores(value: Any) -> dict[str, Any]:
    """Return the scores by class from a classifier's output that ranks several, or nothing."""
    names: Any = ()
    scores: Any = ()
    if isinstance(value, dict):
        names, scores = value.get("labels"), value.get("scores")
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        names = [item.get("label", item.get("name")) for item in value]
        scores = [item.get("score") for item in value]
    are_lists = isinstance(names, list) and isinstance(scores, list)
    if are_lists and len(names) == len(scores) > 1 and all(names) and _are_fractions(scores):
        return dict(zip(map(format_cell, names), scores, strict=True))
    return {}


def _are_fractions(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float | Decimal) and 0 <= value <= 1 for value in values)


def are_scores(cell: dict[str, Any]) -> bool:
    """Return whether `cell` maps class names to scores in [0, 1]."""
    scores = [value for value in cell.values() if value is not None]
    return (
        bool(scores) and _are_fractions(scores) and not cell.keys() & {"label", "id", "confidence"}
    )


def _select_by_score(scores: Mapping[str, Any]) -> Label:
    """Return the classes that score at least 0.5, or the top class if the scores sum to 1."""
    scores_by_name = {str(name): float(score or 0) for name, score in scores.items()}
    if len(scores_by_name) == 1:
        ((name, score),) = scores_by_name.items()
        return name if score >= 0.5 else f"not {name}"
    if math.isclose(sum(scores_by_name.values()), 1, abs_tol=0.02):
        return (max(scores_by_name, key=scores_by_name.__getitem__),)
    return tuple(name for name, score in scores_by_name.items() if score >= 0.5)
